"""Statistics of how often each of many events happens in each sample."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._backend.device import Resources
from .._designs.design import Design
from .features import FeatureMap, FeatureStatistic, UnitSums
from .readouts import Readout

_IMBALANCE = 1.5


def pearson(gaps: Tensor, totals: Tensor, sizes: np.ndarray) -> Tensor:
    """Return each event's χ², from its gaps (B, contrasts, events) and its count in the pool.

    A few rows of a small sample would give a χ² far beyond their evidence. So between two
    samples of unlike sizes, it is capped by the likelihood ratio, which they would not.
    """
    n_rows = float(sizes.sum())
    variances = totals * (n_rows - totals) / n_rows**2
    squares = gaps.square().sum(1) * torch.where(variances > 0, 1 / variances, 0.0)
    if len(sizes) > 2 or sizes.max() < _IMBALANCE * sizes.min():
        return squares
    excess = gaps[:, 0] * float(np.sqrt(sizes.prod() / n_rows))
    ratio = torch.zeros_like(squares)
    for size, sign in zip(sizes.tolist(), (1, -1), strict=True):
        expected = (totals * size / n_rows).clamp_min(1e-9)
        # Each term is about excess² / expected, so none cancels another.
        relative = (sign * excess / expected).clamp_min_(-1)
        ratio += (
            2 * expected * (torch.special.xlog1py(1 + relative, relative) - relative)
        )
    return squares.minimum(ratio * n_rows / (n_rows - totals).clamp_min(1))


@dataclass(frozen=True)
class CountForm:
    """The largest χ² of any event, and of the events of any one column together."""

    sums: Tensor  # (units, events), less the pool's rates
    totals: Tensor
    sizes: np.ndarray
    partition: Tensor | None  # (events, columns): flags events that exclude each other

    def scores(self, weights: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the χ² of each event and, on the same scale, of each column."""
        squares = pearson(weights @ self.sums, self.totals, self.sizes)
        if self.partition is None:
            return squares, None
        rates = self.totals / float(self.sizes.sum())
        freedom = weights.shape[1] * ((1 - rates) @ self.partition).clamp_min(0.5)
        # Wilson and Hilferty: the cube root of a mean χ² is nearly normal.
        means = (squares * (1 - rates)) @ self.partition / freedom
        variances = 2 / (9 * freedom)
        return squares, (means ** (1 / 3) - 1 + variances).clamp_min(
            0
        ).square() / variances

    def evaluate(self, weights: Tensor) -> Tensor:
        parts = [part.amax(1) for part in self.scores(weights) if part is not None]
        return torch.stack(parts, 1).double()


@dataclass(frozen=True)
class CountStatistic(FeatureStatistic):
    """A scan over features that are 0 or 1. Their rates come from the whole pool."""

    partition: Tensor | None = None

    @classmethod
    def of(
        cls,
        name: str,
        events: FeatureMap,
        rates: Tensor,
        partition: Tensor | None = None,
    ) -> "CountStatistic":
        """Take rough `rates`, by which a witness weighs the events."""
        names = [name] if partition is None else [name, f"{name} together"]
        filters = (1 / (rates * (1 - rates)).double())[:, None].expand(-1, len(names))
        readout = Readout(names, filters, largest=True)
        return cls(
            names, events, torch.zeros_like(rates).float(), readout, 1.0, partition
        )

    def form(
        self, summary: UnitSums, design: Design, resources: Resources
    ) -> CountForm:
        totals = summary.sums.sum(0, dtype=torch.float64).float()
        shares = torch.from_numpy(design.sizes / design.sizes.sum()).to(totals)
        centred = torch.addr(summary.sums, shares, totals, alpha=-1)
        return CountForm(centred, totals, design.sample_sizes, self.partition)
