"""Statistics whose features are affinities to reference points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from .._backend.encoders import Encoder
from .._backend.pool import Chunk, Pool
from .._kernels.affinity import Affinity
from .._kernels.bandwidth import median_bandwidth
from .._kernels.euclidean import EuclideanKernel, Kernel
from .features import FeatureStatistic
from .readouts import Readout

_BLOCK_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class Distances:
    """An encoder and a kernel: squared distances from rows to the reference points."""

    encoder: Encoder
    kernel: Kernel
    resolution: float  # the narrowest bandwidth in use, in the kernel's unit

    def __call__(self, chunk: Chunk) -> Tensor:
        return chunk.once(self, lambda: self._compute(chunk))

    def _compute(self, chunk: Chunk) -> Tensor:
        if not (self.encoder.is_cheap and chunk.rows.size > _BLOCK_VALUES):
            return self.kernel(self.encoder.codes(chunk), self.resolution)
        # The codes of wide rows are as large as the rows, and not worth keeping.
        blocks = np.array_split(
            chunk.rows, min(len(chunk.rows), 1 + chunk.rows.size // _BLOCK_VALUES)
        )
        codes = (self.encoder.codes(Chunk(rows, chunk.device)) for rows in blocks)
        return torch.cat([self.kernel(own, self.resolution) for own in codes])

    def resolving(self, resolution: float) -> "Distances":
        return replace(self, resolution=resolution)


@dataclass(frozen=True, eq=False)
class Mollified(Distances):
    """The same, plus a multiple of the squared distance between the rows themselves.

    That multiplies each affinity by a Gaussian window around its point (the thesis's Remark
    16), so that it decays even in directions that the encoder or its Jacobian discards.
    """

    inputs: Distances
    weight: float

    @classmethod
    def of(
        cls, plain: Distances, points: Chunk, rows: Chunk, strength: float
    ) -> "Mollified":
        """At a `strength` of 1, the two squared distances have the same median in `rows`."""
        identity = Encoder()
        inputs = Distances(identity, EuclideanKernel.at(identity.codes(points)), 0.0)
        own, other = (median_bandwidth(part(rows)) ** 2 for part in (plain, inputs))
        return cls(plain.encoder, plain.kernel, 0.0, inputs, strength * own / other)

    def resolving(self, resolution: float) -> "Mollified":
        inputs = self.inputs.resolving(resolution / max(1.0, self.weight) ** 0.5)
        return replace(self, resolution=resolution, inputs=inputs)

    def unmollified(self, chunk: Chunk) -> Tensor:
        return super().__call__(chunk)

    def __call__(self, chunk: Chunk) -> Tensor:
        return self.unmollified(chunk) + self.weight * self.inputs(chunk)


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
