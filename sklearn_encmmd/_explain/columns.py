"""Which columns differ, each by itself, and in what way."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._backend.forms import FeatureForm
from .._backend.notes import note
from .._backend.pool import Chunk, Pool
from .._designs.permutation import evaluate_splits
from .._representations.text import MAX_TERMS
from .._representations.views.columns import NormalScores
from .._representations.views.events import MISSING, Conditions, Multiples, Ordered
from .._representations.views.plans import (
    MAX_SCANNED_COLUMNS,
    Sources,
    chosen_terms,
    counts,
    levels,
    missing,
    ordered_cells,
    repeats,
    tails,
)
from .._representations.views.terms import Terms
from .._run.run import Run
from .._statistics.aggregation import Draws
from .._statistics.base import build_forms
from .._statistics.comparison import Plan
from .._statistics.counts import CountForm
from .._statistics.features import FeatureStatistic
from .._statistics.readouts import standardised_max
from .histograms import Histogram, histogram
from .summaries import Clue, summarise
from .table import Heading

_SUMMARY_VALUES = 2**24
_MAX_DRAWN = 250


class ColumnChange(NamedTuple):
    """How one column differs between the samples."""

    name: str
    kind: str
    adjusted_pvalue: float
    size: float
    summary: str


def compare_columns(
    run: Run, headings: list[Heading], gate: float
) -> tuple[tuple[ColumnChange, ...], list[Histogram]]:
    """Test every column, and draw the clearest. No p-value is below `gate`.

    A column's score is the largest χ² among its location, spread, values, tails, rounding
    and terms. It is compared with the largest score of any column, on each split.
    """
    pool = run.pool
    statistics: list[FeatureStatistic] = []
    if len(headings) <= MAX_SCANNED_COLUMNS:
        plans = [
            view(pool, Sources(None, None, None))
            for view in (missing, levels, repeats, tails)
        ]
        statistics += [
            s
            for plan in plans
            for s in plan.statistics
            if isinstance(s, FeatureStatistic)
        ]
    for unit in MAX_TERMS:
        statistics += counts(unit, chosen_terms(pool, unit), pool)
    moments = _Moments.learn(cells := ordered_cells(pool), pool.pilot)
    statistics.append(FeatureStatistic.learn("", moments, pool.pilot, standardised_max))
    comparison = run.comparing("columns", Plan(statistics))
    design = comparison.permuted
    forms = build_forms(statistics, pool, design)
    blocks = evaluate_splits(
        forms, design, comparison.n_permutations, pool.seed, pool.resources
    )
    largest = Draws.of_form(np.concatenate(blocks, axis=1).max(1))

    observed = design.contrasts(design.labels[None], pool.resources.device)
    best = [(-np.inf, Clue("location"))] * len(headings)

    def offer(columns: np.ndarray, scores: Tensor, clues: list[Clue]) -> None:
        for column, score, clue in zip(
            columns.tolist(), scores[0].tolist(), clues, strict=True
        ):
            if score > best[column][0]:
                best[column] = score, clue

    for statistic, form in zip(statistics, forms, strict=True):
        events = statistic.feature_map
        if isinstance(form, CountForm) and isinstance(events, Conditions | Multiples):
            each, together = form.scores(observed)
            offer(events.columns, each, _clues(events, pool.categorical))
            if together is not None:
                places = np.flatnonzero(pool.categorical)
                offer(places, together, [Clue("levels")] * len(places))
        elif isinstance(form, CountForm) and isinstance(events, Terms):
            in_x = form.sums[torch.from_numpy(design.labels == 0)].sum(0)
            shares = in_x / pool.sizes[0], (form.totals - in_x) / pool.sizes[1]
            found = zip(events.names, *(own.tolist() for own in shares), strict=True)
            clues = [Clue("term", term=term) for term in found]
            offer(events.columns, form.scores(observed)[0], clues)
        elif isinstance(form, FeatureForm):
            squares = (
                observed[:, 0] @ form.sums
            ).square() * statistic.readout.filters.T
            # A change of unit also changes the digits, but the shift is what to report.
            shifted = squares[0, : len(headings)] > largest.threshold(
                run.chain.test.alpha
            )
            for i in shifted.nonzero().flatten().tolist():
                if best[i][1].aspect == "rounding":
                    best[i] = best[i][0], Clue("location")
            for part, name in zip(
                squares.chunk(2, 1), ("location", "spread"), strict=True
            ):
                offer(np.arange(len(headings)), part, [Clue(name)] * len(headings))

    scores = np.array([score for score, _ in best])
    pvalues = np.maximum(
        largest.share_at_least(np.minimum(scores, largest.values[0])), gate
    )
    order = np.argsort(-scores, kind="stable").tolist()
    x, y = _cells_to_summarise(pool)
    changes, histograms = [], list[Histogram]()
    for i in order:
        a, b = (np.sort(cells.rounded_column(own[:, i], i)) for own in (x, y))
        size, summary = summarise(headings[i], a, b, best[i][1])
        name, kind = headings[i].name, headings[i].type.kind
        changes.append(ColumnChange(name, kind, float(pvalues[i]), size, summary))
        if len(histograms) < _MAX_DRAWN:
            histograms.append(histogram(headings[i], a, b))
    return tuple(changes), histograms


def _cells_to_summarise(pool: Pool) -> list[np.ndarray]:
    """Return all of a table's cells, or as many of an array's as are quick to read."""
    if tables := [sample.cells.values for sample in pool.samples if sample.cells]:
        return tables
    count = max(64, _SUMMARY_VALUES // len(pool.categorical))
    if count < max(pool.sizes):
        note(
            "subsampled",
            f"The columns' summaries are of at most {count:,} rows a side.",
        )
    return [pool.cells(own) for own in pool.choose_from_each(count, "summaries")]


def _clues(events: Conditions | Multiples, categorical: np.ndarray) -> list[Clue]:
    if isinstance(events, Multiples):
        return [Clue("rounding", step) for step in events.steps.tolist()]
    clues = []
    for column, low, high in zip(events.columns, events.low, events.high, strict=True):
        if high == MISSING:
            clues.append(Clue("missing"))
        elif categorical[column]:
            clues.append(Clue("levels"))
        elif low == high:
            clues.append(Clue("value", low))
        elif high == np.inf:
            clues.append(Clue("above", np.nextafter(low, -np.inf)))
        else:
            clues.append(Clue("below", np.nextafter(high, np.inf)))
    return clues


@dataclass(frozen=True, eq=False)
class _Moments:
    """Each number's normal score, and then its square. Other cells count as the mean."""

    cells: Ordered
    scores: NormalScores
    means: Tensor  # (2, columns)

    @classmethod
    def learn(cls, cells: Ordered, pilot: Chunk) -> "_Moments":
        scores = NormalScores.learn(cells, pilot)
        known = scores.codes(pilot).masked_fill(
            cells.codes(pilot) == MISSING, torch.nan
        )
        mean = known.nanmean(0)
        return cls(
            cells, scores, torch.stack([mean, (known - mean).square().nanmean(0)])
        )

    def __call__(self, chunk: Chunk) -> Tensor:
        unknown = self.cells.codes(chunk) == MISSING
        unknown[:, list(self.cells.keys)] = True
        centred = self.scores.codes(chunk) - self.means[0]
        both = torch.stack([centred, centred.square() - self.means[1]], 1)
        return both.masked_fill_(unknown[:, None], 0).nan_to_num_().flatten(1)
