"""One permutation scan over every event of a table, and the signals that stand out of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..._engine.comparison import Comparison, Plan
from ..._engine.counts import likelihood_ratio, pearson
from ..._engine.designs import coarsen
from ..._engine.draws import Draws, Scan
from ..._run.run import Run
from ..summaries import Clue

_BINS = 128
_LOWEST_TIER = 8.0  # the χ² above which events are stepped down

Score = Callable[[Tensor], Tensor]  # from the weights of splits to each event's χ²


@dataclass(frozen=True, eq=False)
class Family:
    """Events that were chosen without the labels, and are scored together."""

    score: Score
    columns: np.ndarray  # (events, 0 to 2): those that each event is about
    clue: Callable[[int], Clue]
    read: Callable[[int, frozenset[int]], np.ndarray]  # an event's value in every row


@dataclass(frozen=True, eq=False)
class Signal:
    """An event, with how clearly it differs between the samples."""

    columns: tuple[int, ...]
    clue: Clue
    score: float
    pvalue: float
    read: Callable[[frozenset[int]], np.ndarray]  # without looking at these columns


def binned(run: Run) -> Comparison:
    """Permute a few random bins of rows, which is exact and makes many events affordable."""
    comparison = replace(run.comparing(Plan()), calibration="permutation")
    if run.design.n_units <= 2 * _BINS:
        return comparison
    design = coarsen(run.design, run.pool.seed.rng("bins"), _BINS)
    return replace(comparison, design=design)


def of_counts(
    comparison: Comparison, counts: np.ndarray, penalties: np.ndarray
) -> Score:
    """Score events by how often they happen in each unit, less a χ² for each."""
    design, device = comparison.permuted, comparison.pool.resources.device
    sums, less = (
        torch.tensor(a, dtype=torch.float32).to(device) for a in (counts, penalties)
    )
    totals, sizes = sums.sum(0), design.sample_sizes
    sums = design.within_pairs(sums)
    # Pearson's χ² is far cheaper, but overrates a few rows of a small sample.
    if sizes.max() >= 1.5 * sizes.min():
        return partial(_ratios, sums, totals, sizes, less)
    scales = pearson(torch.ones_like(totals)[None, None], totals, sizes).sqrt()
    return partial(squares, sums * scales, less)


def squares(sums: Tensor, penalties: Tensor | float, weights: Tensor) -> Tensor:
    """Return the χ² of features whose variances are 1, from their sums in each unit."""
    return (weights[:, 0] @ sums).square_().sub_(penalties)


def _ratios(
    sums: Tensor, totals: Tensor, sizes: np.ndarray, penalties: Tensor, weights: Tensor
) -> Tensor:
    return likelihood_ratio(weights @ sums, totals, sizes).sub_(penalties)


@dataclass(frozen=True)
class Scanned:
    """The observed score and adjusted p-value of each event of each family."""

    events: dict[Family, tuple[np.ndarray, np.ndarray]]
    threshold: float  # the score above which an event is significant

    @classmethod
    def of(
        cls,
        comparison: Comparison,
        families: Sequence[Family],
        alpha: float,
        floor: float,
    ) -> "Scanned":
        """Step down as Westfall and Young do, by tiers in each of which the score halves.

        An event is compared with the largest score, on each split, of its own tier and the
        lower ones. So a gross change does not raise the bar for a faint one beside it. No
        p-value is below `floor`.
        """
        families = [family for family in families if len(family.columns)]
        scores = [f.score(comparison.observed)[0].cpu().numpy() for f in families]
        tiers = [np.log2((2 * s / _LOWEST_TIER).clip(1)).astype(int) for s in scores]
        steps = np.union1d(0, np.concatenate(tiers)).tolist()
        forms = [
            _Largest(family.score, [np.flatnonzero(tier == step) for step in steps[1:]])
            for family, tier in zip(families, tiers, strict=True)
        ]
        largest = np.maximum.accumulate(np.max(comparison.on_splits(forms), 0), 1)
        pvalues, highest, threshold = [np.ones(len(s)) for s in scores], floor, np.inf
        for step, values in zip(steps[::-1], largest.T[::-1], strict=True):
            scan, of_upper = Scan(Draws.of_form(values)), highest
            if of_upper <= alpha:
                threshold = scan.largest.threshold(alpha)
            for found, score, tier in zip(pvalues, scores, tiers, strict=True):
                found[tier == step] = scan.adjusted(score[tier == step], of_upper)
                highest = found[tier == step].max(initial=highest)
        events = zip(scores, pvalues, strict=True)
        return cls(dict(zip(families, events, strict=True)), threshold)

    def best(
        self, family: Family, alpha: float = 1, most: int | None = None
    ) -> list[Signal]:
        """List a family's clearest event in each set of columns, up to the p-value `alpha`."""
        scores, pvalues = self.events.get(family, np.empty((2, 0)))
        order = np.argsort(-scores, kind="stable")
        order = order[pvalues[order] <= alpha]
        # Each set of columns gets one number.
        sets = family.columns[order] @ 2 ** (31 * np.arange(family.columns.shape[1]))
        firsts = order[np.sort(np.unique(sets, return_index=True)[1])]
        return [
            Signal(
                tuple(dict.fromkeys(family.columns[i].tolist())),
                family.clue(i),
                float(scores[i]),
                float(pvalues[i]),
                partial(family.read, i),
            )
            for i in firsts[:most].tolist()
        ]


@dataclass(frozen=True)
class _Largest:
    """The largest score outside the upper tiers, and then that within each of them."""

    score: Score
    upper: list[np.ndarray]

    def evaluate(self, weights: Tensor) -> Tensor:
        scores = self.score(weights)
        largest = scores.new_zeros(len(scores), 1 + len(self.upper))
        for tier, events in enumerate(self.upper, 1):
            if len(events):
                largest[:, tier] = scores[:, events].amax(1)
                scores[:, events] = 0
        largest[:, 0] = scores.amax(1)
        return largest.clamp_min(0).double()
