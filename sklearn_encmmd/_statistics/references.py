"""Statistics whose features are affinities to reference points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._backend.encoders import Encoder
from .._backend.pool import Chunk, Pool
from .._kernels.affinity import Affinity
from .._kernels.euclidean import Kernel
from .features import FeatureStatistic
from .readouts import Readout


@dataclass(frozen=True, eq=False)
class Distances:
    """An encoder and a kernel: squared distances from rows to the reference points."""

    encoder: Encoder
    kernel: Kernel
    resolution: float  # the narrowest bandwidth in use, in the kernel's unit

    def __call__(self, chunk: Chunk) -> Tensor:
        return chunk.once(
            self, lambda: self.kernel(self.encoder.codes(chunk), self.resolution)
        )


@dataclass(frozen=True, eq=False)
class Affinities:
    """The feature map φ(r, x), up to the level and scale of its `affinity`."""

    distances: Distances
    affinity: Affinity
    floor: Tensor | None = None

    def __call__(self, chunk: Chunk) -> Tensor:
        squares = self.distances(chunk)
        if self.floor is None:
            return self.affinity(squares)
        return self.affinity(squares.maximum(self.floor), overwrite=True)


def reference_statistics(
    distances: Distances,
    bandwidths: Sequence[float],
    make_readout: Callable[[Tensor], Readout],
    pool: Pool,
    cap_self: bool = False,
) -> list[FeatureStatistic]:
    """Prepare a statistic for each bandwidth.

    A reference point that is also a row has an affinity of 1 to itself, a spike that
    whitening would chase. `cap_self` caps each point's affinities at their second
    largest, which leaves the repeated values of discrete data alone.
    """
    squares = distances(pool.pilot)
    floor, nearest = None, 0.0
    if pool.whole:  # otherwise rows outside the pilot may come nearer than any in it
        floor = second_nearest(squares) if cap_self else None
        nearest = float((squares if floor is None else floor).min())
    typical = typical_square(squares)
    statistics = []
    for bandwidth in bandwidths:
        affinity = Affinity.at(bandwidth / distances.kernel.unit, typical, nearest)
        statistics.append(
            FeatureStatistic.learn(
                f"bandwidth={bandwidth:.3g}",
                Affinities(distances, affinity, floor),
                pool.pilot,
                make_readout,
                affinity.scale,
            )
        )
    return statistics


def second_nearest(squares: Tensor) -> Tensor:
    """Return each column's second smallest value; the smallest may be a self-match."""
    others = squares.scatter(0, squares.min(0, keepdim=True).indices, torch.inf)
    return others.amin(0)


def typical_square(squares: Tensor) -> float:
    """Return a rough median of the positive squared distances, or 0."""
    values = squares[:: len(squares) // 64 + 1].flatten().cpu().numpy()
    values = values[values > 0]
    return float(np.median(values)) if len(values) else float(squares.max())
