"""Which columns differ, each by itself, and in what way."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._encoders.scores import NormalScores
from .._encoders.text import MAX_TERMS
from .._engine.comparison import Comparison, Plan
from .._engine.draws import Scan
from .._engine.features import FeatureStatistic
from .._engine.pool import Chunk, Pool
from .._engine.readouts import standardised_max
from .._members.events import MISSING, Ordered, count_statistics, ordered_cells
from .._members.levels import Forms, levels
from .._members.member import MAX_SCANNED_COLUMNS, Sources
from .._members.missing import missing
from .._members.repeats import Multiples, repeats
from .._members.tails import tails
from .._members.terms import Terms, chosen_terms
from .._notes import note
from .._run.run import Run
from .histograms import Histogram, histogram
from .measures import Measures, measure
from .summaries import Clue, summarise
from .table import headings_of
from .terms import shares_of_events

_SUMMARY_VALUES = 2**24
_MAX_DRAWN = 250

Aspects = Iterator[tuple[int, float, Clue]]  # a column's place, a χ², and what it is of


class ColumnChange(NamedTuple):
    """How one column differs between the samples."""

    name: str
    kind: str
    adjusted_pvalue: float
    size: float
    summary: str


def compare_columns(
    run: Run, gate: float
) -> tuple[tuple[ColumnChange, ...], list[Histogram], tuple[Measures, ...]]:
    """Test every column, and draw the clearest. No p-value is below `gate`."""
    scan, scores, clues = _scan_columns(run)
    pvalues, headings = scan.adjusted(scores, gate).tolist(), headings_of(run)
    cells, samples = ordered_cells(run.pool), _cells_to_summarise(run.everything)
    changes, histograms, measures = [], list[Histogram](), []
    for i in np.argsort(-scores, kind="stable").tolist():
        x, y = (np.sort(cells.rounded_column(sample[:, i], i)) for sample in samples)
        size, summary = summarise(headings[i], x, y, clues[i])
        name, kind = headings[i].name, headings[i].type.kind
        changes.append(ColumnChange(name, kind, pvalues[i], size, summary))
        measures.append(measure(headings[i], x, y))
        if len(histograms) < _MAX_DRAWN:
            histograms.append(histogram(headings[i], x, y))
    return tuple(changes), histograms, tuple(measures)


def _scan_columns(run: Run) -> tuple[Scan, np.ndarray, list[Clue]]:
    """Return the scan of all columns, each column's score, and what earned that score.

    A column's score is the largest χ² among its location, spread, values, tails, rounding
    and terms. It is compared with the largest score of any column, on each split.
    """
    pool, comparison = run.pool, run.comparing(Plan())
    moments = _Moments.learn(ordered_cells(pool), pool.pilot)
    of_moments = FeatureStatistic.learn("", moments, pool.pilot, standardised_max)
    counts = _counts(pool)
    forms = comparison.forms([*counts, of_moments])
    scan = Scan.of(comparison.on_splits(forms))
    threshold = scan.largest.threshold(run.chain.test.alpha)

    scores = np.full(len(pool.categorical), -np.inf)
    clues = [Clue("location")] * len(scores)
    aspects = chain(
        *map(partial(_aspects_counted, run, comparison), counts, forms),
        _aspects_of_moments(comparison, of_moments, forms[-1]),
    )
    best_terms: dict[int, tuple[float, Clue]] = {}
    for column, score, clue in aspects:
        if clue.term and score > best_terms.get(column, (threshold,))[0]:
            best_terms[column] = score, clue
        if score > scores[column]:
            scores[column], clues[column] = score, clue
        # A change of unit also changes the digits, but the shift is what to report.
        is_shift = clue.aspect == "location" and score > threshold
        if is_shift and clues[column].aspect == "rounding":
            clues[column] = clue
    # A word among numbers leaves its cell without a number, but the word is what to report.
    for column, (_, clue) in best_terms.items():
        if clues[column].aspect == "missing" and headings_of(run)[column].type.levels:
            clues[column] = clue
    return scan, scores, clues


def _counts(pool: Pool) -> list[Any]:
    """List the statistics of the members that count events in single columns."""
    members = [missing, levels] if pool.pilot.table is not None else []
    if len(pool.categorical) <= MAX_SCANNED_COLUMNS:
        members += [repeats, tails]
    statistics = [s for plan in members for s in plan(pool, Sources()).statistics]
    for unit in MAX_TERMS:
        statistics += count_statistics(unit, chosen_terms(pool, unit), pool)
    return statistics


def _aspects_of_moments(comparison: Comparison, statistic: Any, form: Any) -> Aspects:
    gaps = comparison.observed[0, 0] @ form.sums
    squares = gaps.square() * statistic.readout.filters[:, 0]
    for aspect, scores in zip(("location", "spread"), squares.chunk(2), strict=True):
        for column, score in enumerate(scores.tolist()):
            yield column, score, Clue(aspect)


def _aspects_counted(
    run: Run, comparison: Comparison, statistic: Any, form: Any
) -> Aspects:
    events, categorical = statistic.feature_map, comparison.pool.categorical
    if isinstance(events, Terms):
        terms = zip(
            events.names,
            shares_of_events(run, comparison, statistic, form),
            strict=True,
        )
        clues = [Clue("term", term=(name, *shares)) for name, shares in terms]
    elif isinstance(events, Multiples):
        clues = [Clue("rounding", step) for step in events.steps.tolist()]
    elif isinstance(events.source, Forms):
        clues = [Clue("form", value) for value in events.low.tolist()]
    else:
        clues = list(map(_clue, categorical[events.columns], events.low, events.high))
    each, together = form.scores(comparison.observed)
    yield from zip(events.columns, each[0].tolist(), clues, strict=True)
    if together is not None:  # All the levels of a column are also scored together.
        columns = np.flatnonzero(categorical)
        yield from zip(columns, together[0].tolist(), repeat(Clue("levels")))


def _clue(has_levels: bool, low: float, high: float) -> Clue:
    """Say what the event low ≤ cell ≤ high is about."""
    if high == MISSING:
        return Clue("missing")
    if has_levels:
        return Clue("levels")
    if low == high:
        return Clue("value", low)
    if high == np.inf:
        return Clue("above", np.nextafter(low, -np.inf))
    return Clue("below", np.nextafter(high, np.inf))


def _cells_to_summarise(pool: Pool) -> list[np.ndarray]:
    """Return all of a table's cells, or as many of an array's as are quick to read."""
    if pool.samples[0].table:
        return [sample.table.cells for sample in pool.samples if sample.table]
    count = max(64, _SUMMARY_VALUES // len(pool.categorical))
    if count < max(pool.sizes):
        note(
            "subsampled",
            f"The columns' summaries are of at most {count:,} rows a side.",
        )
    return [pool.cells(rows) for rows in pool.choose_from_each(count, "summaries")]


@dataclass(frozen=True, eq=False)
class _Moments:
    """Each number's normal score, and then its square. Other cells count as the mean."""

    cells: Ordered
    scores: NormalScores
    mean: Tensor
    variance: Tensor

    @classmethod
    def learn(cls, cells: Ordered, pilot: Chunk) -> "_Moments":
        scores = NormalScores.learn(cells, pilot)
        is_missing = cells.codes(pilot) == MISSING
        known = scores.codes(pilot).masked_fill(is_missing, torch.nan)
        mean = known.nanmean(0)
        variance = (known - mean).square().nanmean(0)
        return cls(cells, scores, mean, variance)

    def __call__(self, chunk: Chunk) -> Tensor:
        unknown = self.cells.codes(chunk) == MISSING
        unknown[:, list(self.cells.keys)] = True
        centred = self.scores.codes(chunk) - self.mean
        both = torch.stack([centred, centred.square() - self.variance], 1)
        return both.masked_fill_(unknown[:, None], 0).nan_to_num_().flatten(1)
