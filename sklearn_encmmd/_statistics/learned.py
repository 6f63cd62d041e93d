"""Statistics that were learned from labels, and how they join the others.

Such a statistic is tested on rows that it has not seen, so it has splits of its own. Its
p-value is joined to the others' by Bonferroni's rule, and they keep all of their rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._backend.device import Resources
from .._designs.design import Design
from .features import FeatureStatistic, UnitSums


@dataclass(frozen=True)
class AlignedForm:
    """The gap in feature c along contrast c, summed. It has a sign, unlike wᵀKw."""

    sums: Tensor  # (units, contrasts)

    def evaluate(self, weights: Tensor) -> Tensor:
        return torch.einsum("bcu,uc->b", weights, self.sums).double()[:, None]


@dataclass(frozen=True)
class AlignedStatistic(FeatureStatistic):
    """A one-sided test of features that were trained to be larger in one sample each."""

    def form(
        self, summary: UnitSums, design: Design, resources: Resources
    ) -> AlignedForm:
        return AlignedForm(summary.sums)


def joint_rank(rank: int, place: int, shares: Sequence[float], n_splits: int) -> int:
    """Turn one test's rank among its splits into a rank for several tests together.

    At the level k / n_splits, each test after the first may reject on floor(share · k) ranks,
    and the first on the rest. So together they use no more than k, and the first test's
    smallest p-value stays 1 / n_splits.
    """
    levels = np.arange(1, n_splits + 1)
    allowed = np.floor(np.outer(shares[1:], levels) + 1e-9)
    # With several others, what they leave can dip as k grows, and may never be counted on.
    rest = np.minimum.accumulate((levels - allowed.sum(0))[::-1])[::-1]
    own = allowed[place - 1] if place else rest
    return min(n_splits, int(np.searchsorted(own, rank)) + 1)
