"""The statistics of a kernel: on reference points, or between all rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from .codes import Encoder
from .features import FeatureStatistic
from .forms import Statistic
from .gram import GramStatistic
from .kernels import (
    Affinity,
    EuclideanKernel,
    Kernel,
    median_bandwidth,
    second_nearest,
    typical_square,
)
from .pool import Chunk, Pool
from .readouts import Readout, mean_square, nystroem

_BLOCK_VALUES = 2**22
_STAND_IN_POINTS = 128


@dataclass(frozen=True, eq=False)
class Distances:
    """An encoder and a kernel: squared distances from rows to the reference points."""

    encoder: Encoder
    kernel: Kernel
    resolution: float  # the narrowest bandwidth in use, in the kernel's unit

    def __call__(self, chunk: Chunk) -> Tensor:
        # With this key, a mollified copy shares the work.
        key = self.encoder, self.kernel, self.resolution
        return chunk.once(key, lambda: self._compute(chunk))

    def _compute(self, chunk: Chunk) -> Tensor:
        if not (self.encoder.is_cheap and chunk.rows.size > _BLOCK_VALUES):
            return self.kernel(self.encoder.codes(chunk), self.resolution)
        # The codes of wide rows are as large as the rows, and not worth keeping.
        n_blocks = min(len(chunk.rows), 1 + chunk.rows.size // _BLOCK_VALUES)
        blocks = np.array_split(chunk.rows, n_blocks)
        codes = (self.encoder.codes(Chunk(rows, chunk.device)) for rows in blocks)
        return torch.cat([self.kernel(block, self.resolution) for block in codes])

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
        coded, raw = (median_bandwidth(part(rows)) ** 2 for part in (plain, inputs))
        weight = strength * coded / raw
        mollified = cls(plain.encoder, plain.kernel, 0.0, inputs, weight)
        return mollified.resolving(plain.resolution)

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
    floor: Tensor | None = None  # the least squared distance to each point

    def __call__(self, chunk: Chunk) -> Tensor:
        squares = self.distances(chunk)
        if self.floor is not None:
            squares = squares.maximum(self.floor)
        return self.affinity(squares)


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
        name = f"bandwidth={bandwidth:.3g}"
        phi = Affinities(distances, affinity, floor)
        statistics.append(
            FeatureStatistic.learn(name, phi, pool.pilot, make_readout, affinity.scale)
        )
    return statistics


def gaussian_statistics(
    encoder: Encoder,
    bandwidths: Sequence[float],
    pool: Pool,
    spectral_filter: str | None = None,
    n_landmarks: int | None = None,
) -> Sequence[Statistic]:
    """Use the whole Gram matrix, or the pilot's first `n_landmarks` rows."""
    if n_landmarks is None:
        return [GramStatistic.learn(encoder, bandwidths, pool)]
    kernel = EuclideanKernel.at(encoder.codes(pool.pilot)[:n_landmarks])
    distances = Distances(encoder, kernel, min(bandwidths) / kernel.unit)
    readout = partial(nystroem, spectral_filter=spectral_filter)
    return reference_statistics(distances, bandwidths, readout, pool)


@dataclass(frozen=True)
class FittedKernel:
    """A test's kernel by itself, from which explanations and monitors are made."""

    distances: Distances
    bandwidths: list[float]
    points: np.ndarray  # the reference points, in the shape of the rows
    pairwise: bool = False  # whether it joins rows to each other, and not to the points
    is_adaptive: bool = False  # whether a test also takes bandwidths from the samples

    @classmethod
    def stand_in(
        cls, encoder: Encoder, chunk: Chunk, shape: tuple[int, ...]
    ) -> "FittedKernel":
        """Make a kernel at the median bandwidth, for a test that has none of its own."""
        codes = encoder.codes(chunk)
        kernel = EuclideanKernel.at(codes[:_STAND_IN_POINTS])
        sigma = median_bandwidth(kernel(codes[:512], 0.0))
        points = chunk.rows[:_STAND_IN_POINTS].reshape(-1, *shape)
        return cls(Distances(encoder, kernel, sigma), [sigma * kernel.unit], points)

    def plain_statistic(self, pool: Pool) -> Statistic:
        """Return the unfiltered MMD² at the widest bandwidth."""
        widest = [max(self.bandwidths)]
        if self.pairwise:
            return GramStatistic.learn(self.distances.encoder, widest, pool)
        return reference_statistics(self.distances, widest, mean_square, pool)[0]
