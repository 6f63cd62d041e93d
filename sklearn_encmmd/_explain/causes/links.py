"""Name a change that takes two columns or more to see."""

from dataclasses import replace

import numpy as np
from scipy import stats

from ..finding import Scatter
from ..histograms import bars, histogram
from .cause import Cause, Remainder
from .numbers import refitted
from .sheet import Sheet
from .signals import Signal
from .whole_rows import SIDES, Relations, on_side

_POINTS = 400
_RANKED_ROWS = 5000


def of_segment(left: Remainder, signal: Signal) -> Cause | None:
    """Recognise that the rows of a pair of conditions differ in number, and no others do.

    A broken link moves rows between the four corners, and leaves each condition as common
    as it was.
    """
    rules, rows, rule = left.rules, left.rows(signal.columns), signal.clue.rule
    first, second = (rules.flags((i,)) for i in rule)
    margins = [left.sheet.chi_square(flags, rows) for flags in (first, second)]
    others = sum(
        left.sheet.chi_square(f, rows & ~(first & second)) for f in (first, second)
    )
    if (
        others > max(8 * left.noise, signal.score / 10)
        or min(margins) < others + 2 * left.noise
    ):
        return None
    rule = rules.narrowed(rule, rows, left.noise)
    flags, what = rules.flags(rule), f"rows where {rules.words(rule)}"
    chart = bars({"such rows": left.sheet.shares(flags)})
    strata = 2 * flags + first + 4 * second
    return Cause(
        "mix", rules.columns(rule), "", what, flags, chart=chart, strata=strata
    )


def of_link(
    left: Remainder, signal: Signal, column: int, relations: list[Relations]
) -> Cause:
    """Describe how a column, which by itself is as it was, now goes with the others."""
    sheet, rules = left.sheet, left.rules
    flags, rule, clarity = signal.read(left.spoiled), signal.clue.rule, None
    errors = [each.errors(column, left.spoiled) for each in relations[:1]]
    if sheet.headings[column].type.kind in ("number", "duration", "date"):
        for values in sheet.scores[column], *errors:
            if cause := refitted(left, column, values):
                # A shuffle also moves the mean of a segment, but does not stop at its edge.
                rows = left.rows(signal.columns)
                outside = sheet.chi_square(flags, rows & ~rules.flags(cause.where))
                if (
                    outside < sheet.chi_square(flags, rows) / 6
                    and cause.kind != "distribution"
                ):
                    return cause
    if rule:
        (other,) = set(signal.columns) - {column}
        rule = rules.narrowed(rule, left.rows(signal.columns), left.noise)
        flags, event = rules.flags(rule), rules.words(rule)
    else:
        partners = [i for i in relations[0].partners(column) if i not in left.spoiled]
        other, side = next(iter(partners), column), int(signal.clue.value)
        clarity = on_side(errors[0], side)
        event = "far from what" if SIDES[side] == "astray" else f"{SIDES[side]} than"
        event += " the other columns predict"
    what = f"goes differently with {sheet.headings[other].title}"
    cause = Cause("link", (column, other), what, event, flags, clarity=clarity)
    rows = left.rows([column, other]) & ~np.isnan(sheet.cells[[column, other]]).any(0)
    levelled = [i for i in rule if rules.columns((i,))[0] in sheet.ordered.keys]
    if levelled and len(rule) == 2:
        (shown,) = set(signal.columns) - set(rules.columns((levelled[0],)))
        cells = sheet.samples(shown, rules.flags((levelled[0],)))
        if all(map(len, cells)):
            return replace(cause, chart=histogram(sheet.headings[shown], *cells))
    parts = [np.flatnonzero(rows & own) for own in (~sheet.in_y, sheet.in_y)]
    if {column, other} & sheet.ordered.keys.keys() or min(map(len, parts)) < 3:
        return replace(cause, chart=bars({"such rows": sheet.shares(flags)}))
    parts = [part[sheet.luck[part].argsort()[:_RANKED_ROWS]] for part in parts]
    before, after = (
        _correlation(sheet.cells[[column, other]][:, part]) for part in parts
    )
    if (
        abs(before - after)
        > 4 * np.sqrt(2 / min(map(len, parts))) * (1 - before**2) + 0.02
    ):
        what = what.replace(
            "differently", "less closely", int(0 <= after / (before or 1) < 1)
        )
        if abs(after) < abs(before) / 4:
            what = f"no longer goes with {sheet.headings[other].title}"
        what += f" (rank correlation {before:.2f} -> {after:.2f})"
    return replace(cause, what=what, chart=_scatter(sheet, (other, column), parts))


def _correlation(pair: np.ndarray) -> float:
    ranks = stats.rankdata(pair, axis=1)
    return float(np.corrcoef(ranks)[0, 1]) if np.ptp(ranks, axis=1).all() else 0.0


def _scatter(
    sheet: Sheet, columns: tuple[int, int], parts: list[np.ndarray]
) -> Scatter:
    count = min(_POINTS, *map(len, parts))
    x, y = (sheet.cells[list(columns)][:, part[:count]].T for part in parts)
    low, high = np.quantile(np.r_[x, y], [0.005, 0.995], 0, method="nearest")
    spans = np.where(high > low, high - low, 1)
    x, y = (((points - low) / spans).clip(0, 1) for points in (x, y))
    first, second = (sheet.headings[i] for i in columns)
    ends = (
        (first.show(low[0], 3), first.show(high[0], 3)),
        (second.show(low[1], 3), second.show(high[1], 3)),
    )
    return Scatter((first.name, second.name), x, y, ends)
