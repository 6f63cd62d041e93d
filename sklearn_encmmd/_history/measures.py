"""Reduce each period to numbers that ordinary periods roughly agree on.

Every period is measured in the same way, whichever of them is to be judged.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._explain.summaries import percent
from .stream import Column

_QUANTILES = {
    0.5: "median",
    0.25: "lower quartile",
    0.75: "upper quartile",
    0.05: "5th percentile",
    0.95: "95th percentile",
    0.01: "1st percentile",
    0.99: "99th percentile",
}
# So many of a category's values have a measure of their own, and so many of a number's.
_LEVELS, _REPEATS = 32, 8
CERTAIN = 1e-8  # the noise of a measure that the draw of the rows cannot move
_RECENT = 14  # periods
MIN_NAMED = 10  # A value that fewer rows hold is never named as a group.


@dataclass(frozen=True, eq=False)
class Measure:
    """One number for each period, or NaN where it has none."""

    kind: str
    columns: tuple[str, ...]
    values: np.ndarray
    noise: np.ndarray | float  # the variance that the draw of the rows alone would give
    # Takes the usual periods and the unusual ones, and says how they differ.
    words: Callable[[np.ndarray, np.ndarray], str]
    # For a segment, takes the same, and says how much of the change is in it alone.
    confinement: Callable[[np.ndarray, np.ndarray], float] | None = None


def of_form(column: Column, n_rows: np.ndarray) -> Iterator[Measure]:
    """Measure whether a column is there, and whether its cells are."""
    name, title = (column.heading.name,), column.heading.title

    def presence(_: np.ndarray, odd: np.ndarray) -> str:
        is_there = column.present[odd].mean() > 0.5
        return f"{title} is a new column" if is_there else f"the column {title} is gone"

    yield Measure(
        "schema", name, np.where(n_rows, column.present, np.nan), CERTAIN, presence
    )
    n_rows, is_stray = n_rows * column.present, np.zeros(len(column.cells), bool)
    if column.strings is not None and column.heading.type.kind != "text":
        strays = column.count(is_stray := column.strings != 0)
        yield share_of("form", name, f"{title} is written unusually", strays, n_rows)
    missing = n_rows - column.count(column.known | is_stray)
    yield share_of("missing", name, f"{title} is missing", missing, n_rows)


def of_cells(column: Column, looks_back: bool) -> Iterator[Measure]:
    if column.known.any():
        yield from _of_values(column, looks_back)
        if not column.heading.type.has_levels:
            yield from _of_numbers(column)
    for trait, flags in column.traits.items():
        subject, found = f"{column.heading.title} has {trait}", column.count(flags)
        yield share_of(
            "characters", (column.heading.name,), subject, found, column.counts
        )


def _of_values(column: Column, looks_back: bool) -> Iterator[Measure]:
    """Measure how often the common values come, and any others."""
    heading, (periods, cells, counts) = column.heading, column.runs
    name, n_periods = (heading.name,), len(column.counts)
    title = column.title
    values, places = np.unique(cells, return_inverse=True)
    totals, spans = np.bincount(places, counts), np.bincount(places)
    is_regular = (spans > max(2, n_periods / 10)) & (totals >= 3 * spans.clip(4))
    most = _LEVELS if heading.type.has_levels else _REPEATS
    common = np.argsort(-spans - totals / totals.sum(), kind="stable")
    common = common[is_regular[common]][:most]
    if column.follows_periods:
        common = common[:0]

    def per_period(flags: np.ndarray) -> np.ndarray:
        return np.bincount(periods[flags], counts[flags], n_periods)

    for place in common:
        subject = f"{title} is {heading.quote(values[place])}"
        yield share_of(
            "value", name, subject, per_period(places == place), column.counts
        )

    def with_example(
        kind: str, subject: str, flags: np.ndarray, found: np.ndarray
    ) -> Measure:
        def words(usual: np.ndarray, odd: np.ndarray) -> str:
            theirs = flags & np.isin(periods, odd)
            held = np.bincount(places[theirs], counts[theirs], len(values))
            example = f", such as {heading.quote(values[held.argmax()])}"
            told = subject + example if held.max() >= MIN_NAMED else subject
            return share_of(kind, name, told, found, column.counts).words(usual, odd)

        return replace(share_of(kind, name, subject, found, column.counts), words=words)

    is_other = ~np.isin(places, common)
    pile = np.zeros(n_periods)
    np.maximum.at(pile, periods[is_other], counts[is_other] - 1)
    yield with_example("pile", f"{title} repeats one value", is_other, pile)
    if heading.type.has_levels:
        is_unseen, where = spans[places] == 1, "no other period has"
        if looks_back:
            is_unseen, where = _are_new(periods, places), "the latest periods lack"
        unseen = per_period(is_unseen).astype(float)
        if looks_back:  # The first periods have too few before them.
            unseen[: min(_RECENT, n_periods // 3)] = np.nan
        yield with_example("new", f"{title} has levels that {where}", is_unseen, unseen)
        yield with_example(
            "rare", f"{title} has rare levels", is_other, per_period(is_other)
        )

    ties = np.bincount(periods, counts * (counts - 1) / 2, n_periods)
    if np.median(ties) == 0:
        repeats = np.bincount(periods, counts - 1, n_periods)
        yield share_of(
            "ties", name, f"{title} repeats another row's", repeats, column.counts
        )
        return
    # Unlike the number of distinct values, the chance of a tie does not depend on the size.
    pairs = np.where(column.counts > 1, column.counts * (column.counts - 1) / 2, np.nan)
    words = change_in(f"two rows have the same {title}", ties / pairs, percent)
    noise = 1 / (ties + 1) + 4 / (column.counts + 1)
    yield Measure("ties", name, np.log((ties + 1) / (pairs + 1)), noise, words)


def _are_new(periods: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Take distinct pairs, and flag the levels that none of the recent periods before had."""
    order, is_new = levels.argsort(kind="stable"), np.ones(len(levels), bool)
    is_new[order[1:]] = (np.diff(levels[order]) > 0) | (
        np.diff(periods[order]) > _RECENT
    )
    return is_new


def _of_numbers(column: Column) -> Iterator[Measure]:
    """Measure the cells themselves and not their ranks, so that a trend stays a line."""
    heading, title, counts = column.heading, column.title, column.counts
    name, n = (heading.name,), np.where(counts, counts, np.nan)
    if len(values := np.unique(column.runs[1])) < 2:
        return
    low, centre, high = np.quantile(values, [0.25, 0.5, 0.75])
    spread = high - low or abs(centre) or 1

    def squeezed(cells: np.ndarray) -> np.ndarray:
        """Keep a long tail from drowning all else."""
        return np.arcsinh((cells - centre) / spread)

    periods, cells = column.periods[column.known], column.cells[column.known]

    def mean(terms: np.ndarray) -> np.ndarray:
        return np.bincount(periods, terms, len(n)) / n

    means = mean(scores := squeezed(cells))
    variances = mean((scores - means[periods]) ** 2)
    # In a column that is nearly always zero, one row moves the mean and the variance alike.
    noise = (np.maximum(variances, np.nanmedian(variances)) + 0.01**2) / n
    shown = mean(cells).round() if column.since else mean(cells)
    words = change_in(f"the mean of {title}", shown, heading.show)
    yield Measure("location", name, means, noise, words)
    # The cells of a coarse column, such as a count, move by a whole step or not at all.
    grain = np.median(np.diff(squeezed(values))) ** 2
    for share, word in _QUANTILES.items():
        if min(share, 1 - share) * np.nanmedian(n) < 2:
            continue  # It would be the extreme.
        reach = 2 * np.sqrt(share * (1 - share) / (counts + 1)) + 1 / (counts + 1)
        below, at, above = (column.quantile(share + s * reach) for s in (-1, 0, 1))
        error = (squeezed(above) - squeezed(below)) / 2
        words = change_in(f"the {word} of {title}", at, heading.show)
        yield Measure("quantile", name, squeezed(at), noise + error**2 + grain, words)
    # The extremes of a few rows lie several deviations further in than those of many.
    end_noise = 0.25**2 + grain + 3**2 * np.nanmedian(variances) / n
    for word, ends in zip(("least", "greatest"), column.ends, strict=True):
        words = change_in(f"the {word} {title}", ends, partial(heading.show, digits=6))
        yield Measure("extreme", name, squeezed(ends), end_noise, words)
    if heading.type.kind == "number" and not column.since:
        # Zero is the usual filling for a lost cell, and may lie close to the ordinary range.
        for word, flags in ("negative", cells < 0), ("zero", cells == 0):
            yield share_of("sign", name, f"{title} is {word}", mean(flags) * n, counts)
        step = 10.0 ** np.floor(np.log10(spread))
        for unit in sorted({1.0, step / 10, step}):
            is_multiple = np.abs(cells / unit - np.round(cells / unit)) < 1e-4
            what = "whole number" if unit == 1 else f"multiple of {unit:g}"
            subject = f"{title} is a {what}"
            yield share_of("rounded", name, subject, mean(is_multiple) * n, counts)


def share_of(
    kind: str,
    columns: tuple[str, ...],
    subject: str,
    found: np.ndarray,
    counts: np.ndarray,
) -> Measure:
    """The arcsine of a share's root is equally noisy whatever the share."""
    counts = np.where(counts, counts, np.nan)
    shares = np.clip(found / counts, 0, 1)
    words = change_in(subject, shares, percent)
    return Measure(kind, columns, 2 * np.arcsin(np.sqrt(shares)), 1 / counts, words)


def change_in(
    subject: str, shown: np.ndarray, show: Callable[[float], str]
) -> Callable[[np.ndarray, np.ndarray], str]:
    def middle(periods: np.ndarray) -> str:
        known = np.sort(shown[periods][~np.isnan(shown[periods])])
        return show(known[len(known) // 2]) if len(known) else "none"

    def words(usual: np.ndarray, odd: np.ndarray) -> str:
        if middle(usual) == middle(odd):
            # Then the surprise is against the period before.
            usual = odd[:1] - 1
        return f"{subject}: {middle(usual)} -> {middle(odd)}"

    return words
