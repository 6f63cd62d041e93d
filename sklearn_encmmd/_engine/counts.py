"""Statistics of how often each of many events happens in each sample."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from .designs import Design
from .devices import Resources
from .features import FeatureStatistic, UnitSums

Numbers = TypeVar("Numbers", float, np.ndarray, Tensor)


def normal_deviate(chi_square: Numbers, freedom: Numbers) -> Numbers:
    """Make a χ² nearly standard normal, by Wilson and Hilferty's cube root."""
    variance = 2 / (9 * freedom)
    return ((chi_square / freedom) ** (1 / 3) - 1 + variance) / variance**0.5


def pearson(gaps: Tensor, totals: Tensor, sizes: np.ndarray) -> Tensor:
    """Return each event's χ², from its gaps (B, contrasts, events) and its pooled count."""
    n_rows = float(sizes.sum())
    variances = totals * (n_rows - totals) / n_rows**2
    return gaps.square().sum(1) * torch.where(variances > 0, 1 / variances, 0.0)


def likelihood_ratio(gaps: Tensor, totals: Tensor, sizes: np.ndarray) -> Tensor:
    """Return the same for two samples as a likelihood ratio, or else Pearson's χ².

    The two agree on common events. Of rare ones, the ratio makes more of an event that one
    sample lacks, as faults cause, and less of a few rows in a small sample, as chance does.
    """
    if len(sizes) > 2 or gaps.shape[1] > 1:
        return pearson(gaps, totals, sizes)
    n_rows = float(sizes.sum())
    # This is how many more times the first sample has the event than is expected of it.
    excess = gaps[:, 0] * float(np.sqrt(sizes.prod() / n_rows))
    # An event and its opposite are one test, and the rarer is the one to count.
    excess = excess * torch.where(2 * totals > n_rows, -1.0, 1.0)
    totals = totals.minimum(n_rows - totals)
    ratio = torch.zeros_like(excess)
    for size, sign in zip(sizes.tolist(), (1, -1), strict=True):
        expected = (totals * size / n_rows).clamp_min(1e-9)
        # Each sample adds 2E (q log q − q + 1), where q is its observed count over E.
        q = (excess * (sign / expected)).add_(1).clamp_min_(1e-9)
        ratio += q.log().sub_(1).mul_(q).add_(1).mul_(2 * expected)
    # Where the samples nearly agree, the terms above are lost to rounding.
    near = excess.abs() < 0.1 * totals * float(sizes.min()) / n_rows
    exact = ratio.mul_((totals > 0) * n_rows / (n_rows - totals))
    return torch.where(near, pearson(gaps, totals, sizes), exact)


@dataclass(frozen=True)
class CountForm:
    """The largest χ² of any event, and of the events of any one column together."""

    sums: Tensor  # (units, events)
    unit_sizes: Tensor | None  # None if the pool's rates have been taken from the sums
    totals: Tensor  # of each event, in the pool
    sizes: np.ndarray  # of the samples
    penalties: Tensor | float
    partition: Tensor | None  # (events, columns): flags events that exclude each other

    def scores(self, weights: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the χ² of each event and, on the same scale, of each column."""
        gaps = self._gaps(weights)
        each = likelihood_ratio(gaps, self.totals, self.sizes) - self.penalties
        if self.partition is None:
            return each, None
        squares = pearson(gaps, self.totals, self.sizes)
        rates = self.totals / float(self.sizes.sum())
        freedom = (len(self.sizes) - 1) * ((1 - rates) @ self.partition).clamp_min(0.5)
        together = (squares * (1 - rates)) @ self.partition
        return each, normal_deviate(together, freedom).clamp_min(0).square()

    def _gaps(self, weights: Tensor) -> Tensor:
        if self.unit_sizes is None:
            return weights @ self.sums
        # Sums of whole numbers are exact, so splits with the same counts tie on any machine.
        in_first = (weights > 0).float()
        shares = in_first @ self.unit_sizes[:, None] / float(self.sizes.sum())
        excess = (in_first @ self.sums).sub_(shares * self.totals)
        weight_gap = weights.amax(2, keepdim=True) - weights.amin(2, keepdim=True)
        return excess.mul_(weight_gap)

    def evaluate(self, weights: Tensor) -> Tensor:
        parts = [part.amax(1) for part in self.scores(weights) if part is not None]
        return torch.stack(parts, 1).double()


@dataclass(frozen=True)
class CountStatistic(FeatureStatistic):
    """A scan over features that are 0 or 1. Their rates come from the whole pool."""

    penalties: Tensor | float = 0.0  # taken from each event's χ², to favour the others
    partition: Tensor | None = None

    def form(
        self, summary: UnitSums, design: Design, resources: Resources
    ) -> CountForm:
        totals = summary.sums.sum(0, dtype=torch.float64).float()
        sums, sizes = summary.sums, torch.tensor(design.sizes).to(totals)
        unit_sizes: Tensor | None = sizes
        if design.n_samples > 2 or design.contexts is not None:
            # These weights take many values, so the gaps cannot be made of whole counts.
            sums = torch.addr(sums, sizes / sizes.sum(), totals, alpha=-1)
            unit_sizes = None
        scoring = design.sample_sizes, self.penalties, self.partition
        return CountForm(sums, unit_sizes, totals, *scoring)
