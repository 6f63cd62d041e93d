"""The images that are extreme in each plain measure, and the words for them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from .._data.images import Pictures
from .._data.schema import ImageLayout
from .._encoders.pixels import SIDE, PictureEncoding
from .._engine.pool import Pool
from .._members.measures import ImageMeasures, Measure, extreme_images
from .._run.run import Run
from .subsets import Subsets


class Tail(NamedTuple):
    """One end of a measure."""

    measure: Measure
    column: int
    is_low: bool

    def kind(self, sign: float = 1) -> str:
        """Say what its images are or, for a negative sign, what the others are."""
        return self.measure.low if self.is_low == (sign > 0) else self.measure.high


@dataclass(frozen=True, eq=False)
class Tails:
    each: list[Tail]
    subsets: Subsets
    values: np.ndarray  # (rows, measures)

    @classmethod
    def of(cls, run: Run) -> "Tails | None":
        """Return None unless the run's datasets are images."""
        pool, layout = run.everything, run.chain.memory.schema.layout
        if layout is None and isinstance(run.datasets[0], Pictures):
            # The test has seen only their codes.
            size = PictureEncoding.learn(run.datasets, SIDE)
            samples = size.encode(run.datasets, pool.seed, pool.resources)
            pool = Pool(samples, pool.seed, pool.resources)
            layout = ImageLayout(size.channels, size.height, size.width)
        if layout is None or min(layout.height, layout.width) < 4:
            return None
        events = extreme_images(pool, layout)
        view = events.source
        assert isinstance(view, ImageMeasures)
        values = torch.cat(pool.collect(view.codes)).cpu().numpy()
        ends = zip(events.columns.tolist(), np.isinf(events.low).tolist(), strict=True)
        each = [Tail(view.measures[column], column, is_low) for column, is_low in ends]
        subsets = Subsets.of_intervals(values, events.columns, events.low, events.high)
        return cls(each, subsets, values)

    def depths(self, tail: Tail) -> np.ndarray:
        """Return a number for each row, which grows toward the end of a tail."""
        return self.values[:, tail.column] * (-1 if tail.is_low else 1)

    def describe(self, tail: Tail, rows: np.ndarray) -> str:
        if not tail.measure.name:
            return tail.kind()
        values = self.values[rows, tail.column]
        bound, edge = ("most", values.max()) if tail.is_low else ("least", values.min())
        number = f"{edge:,.0f}" if abs(edge) >= 100 else f"{edge + 0.0:.2g}"
        return f"{tail.kind()} ({tail.measure.name} at {bound} {number})"

    def typical_of(self, rows: np.ndarray) -> list[str]:
        """Name the tail that is most nearly the same as some rows, if any is near."""
        for i in self.subsets.typical_of(rows)[:1]:
            own = self.subsets.rows(i)
            if 2 * np.sum(own & rows) > max(own.sum(), rows.sum()):
                return [self.each[i].kind()]
        return []
