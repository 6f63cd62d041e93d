"""What every statistic provides, and the single pass that feeds them all."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol, Self

import numpy as np

from .._backend.device import Resources
from .._backend.forms import Form
from .._backend.pool import Chunk, Pool
from .._designs.design import Design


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
        return [form for own in statistics for form in build_forms([own], pool, design)]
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
    summarise = partial(_summarise, statistics)
    return pool.fold(summarise, _merge, design.unit_of_row, "Encoding")


def _summarise(
    statistics: Sequence[Statistic], chunk: Chunk, units: np.ndarray
) -> list[Summary]:
    return [statistic.summarise(chunk, units) for statistic in statistics]


def _merge(earlier: list[Summary], later: list[Summary]) -> list[Summary]:
    return [a.merge(b) for a, b in zip(earlier, later, strict=True)]
