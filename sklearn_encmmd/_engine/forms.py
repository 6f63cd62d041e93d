"""Statistics, and the forms wᵀKw that one pass over the pool makes of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from ..mmd import mmd_of_splits
from .designs import Design
from .devices import Resources
from .pool import Chunk, Pool


class Form(Protocol):
    """One or more statistics of the pool, waiting only for the labels."""

    def evaluate(self, weights: Tensor) -> Tensor:
        """Map weights (B, contrasts, units) to float64 statistics (B, columns)."""


@dataclass(frozen=True)
class AffinityForm:
    """The thesis's Algorithm 1, on the sum of the affinities over each unit."""

    sums: Tensor  # (units, reference points)

    def evaluate(self, weights: Tensor) -> Tensor:
        return mmd_of_splits(weights, self.sums).double().sum(1, keepdim=True)


@dataclass(frozen=True)
class FeatureForm:
    """K = ΦΦᵀ, held as the sum of Φ over each unit."""

    sums: Tensor  # (units, features)
    readout: Callable[[Tensor], Tensor]  # squared gaps (B, features) to (B, columns)

    def evaluate(self, weights: Tensor) -> Tensor:
        # A few splits at a time keep the float64 copies small.
        blocks = (weights @ self.sums).split(max(1, 2**19 // self.sums.shape[1]))
        squares = (gaps.double().square_().sum(1) for gaps in blocks)
        return torch.cat([self.readout(block) for block in squares])


class Summary(Protocol):
    """What a statistic keeps of some rows."""

    def merge(self, later: Self) -> Self: ...


class Statistic(Protocol):
    """A family of statistics that share their arithmetic, one for each name.

    It is made from the pilot alone, and so knows nothing of the labels.
    """

    @property
    def names(self) -> Sequence[str]: ...

    def reserve(self, design: Design) -> None:
        """Raise at once if the summary could not fit in memory."""

    def summarise(self, chunk: Chunk, units: np.ndarray) -> Summary: ...

    def form(self, summary: Any, design: Design, resources: Resources) -> Form: ...

    def restore(self, values: np.ndarray, n_contrasts: int) -> np.ndarray:
        """Undo the shift and scale that kept the form's values accurate."""


def build_forms(
    statistics: Sequence[Statistic], pool: Pool, design: Design
) -> list[Form]:
    """Return a form for each statistic, over the design's units."""
    if pool.whole and len(statistics) > 1:  # one summary at a time is then enough
        return [build_forms([each], pool, design)[0] for each in statistics]
    summaries = summarise_pool(statistics, pool, design)
    return [
        statistic.form(summary, design, pool.resources)
        for statistic, summary in zip(statistics, summaries, strict=True)
    ]


def summarise_pool(
    statistics: Sequence[Statistic], pool: Pool, design: Design
) -> list[Any]:
    """Read and encode each row once, and return each statistic's summary."""
    for statistic in statistics:
        statistic.reserve(design)

    def summarise(chunk: Chunk, units: np.ndarray) -> list[Summary]:
        return [statistic.summarise(chunk, units) for statistic in statistics]

    def merge(earlier: list[Summary], later: list[Summary]) -> list[Summary]:
        return [a.merge(b) for a, b in zip(earlier, later, strict=True)]

    return pool.fold(summarise, merge, design.unit_of_row, "Encoding")
