"""Affinities whose bandwidth, at each reference point, is the distance to a neighbour.

Three kinds of statistic read them. The whitened affinities find a shift in any direction.
A row's mean affinity, its density, finds rows that have moved off the data, as by noise or
blur. Its shares of affinity in each region find a class that has grown or shrunk.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..._backend.encoders import Encoder
from ..._backend.pool import Chunk, Pool
from ..._statistics.features import FeatureStatistic
from ..._statistics.readouts import Readout, ridge, standardised_max
from ..._statistics.references import Distances, Mollified
from .columns import NormalScores

NEIGHBOURS = 4, 16, 64

_RIDGE = (1e-3,)
_DENSITY_RATES = 0.5, 2.0, 8.0
_REGION_RATE = 5.0
_SAME = 1e-4  # of a typical squared distance, below which a row is the point itself
_FAR = 1e6

Squares = Callable[[Chunk], Tensor]


@dataclass(frozen=True, eq=False)
class LocalScales:
    """Each point's squared distances to its neighbours, among the rows that differ from it."""

    squares: Squares
    scales: Tensor  # (len(NEIGHBOURS), points)
    floor: Tensor  # the distance to the nearest; 0 if the point is a repeated row
    same: float

    @classmethod
    def learn(cls, squares: Squares, chunk: Chunk) -> "LocalScales":
        values = squares(chunk)
        ordered = np.sort(values.cpu().numpy().T.astype(float))
        nearest = ordered[:, min(len(values) - 1, NEIGHBOURS[1])]
        same = _SAME * (float(np.median(nearest)) or float(np.median(ordered[:, -1])))
        same = max(same, 1e-11)  # a kernel's unit makes typical ones about 1
        copies = (ordered <= same).sum(1, keepdims=True)
        places = np.minimum(copies + np.array([1, *NEIGHBOURS]) - 1, len(values) - 1)
        found = np.take_along_axis(ordered, places, 1).T
        scales = np.where(found[1:] > same, found[1:], 1.0)
        floor = np.where(copies[:, 0] == 1, found[0], 0.0)
        tensors = [torch.from_numpy(part).to(values) for part in (scales, floor)]
        return cls(squares, tensors[0], tensors[1], same)

    def capped(self, chunk: Chunk, scale: int) -> Tensor:
        """Return d² / σ², with a point as far from itself as from its nearest neighbour."""
        ratios = self.squares(chunk).maximum(self.floor) / self.scales[scale]
        return ratios.clamp_max_(_FAR).float()

    def of_others(self, chunk: Chunk, scale: int) -> Tensor:
        """Return d² / σ², with a point out of its own reach."""
        itself = (self.squares(chunk) <= self.same) & (self.floor > 0)
        return self.capped(chunk, scale).masked_fill_(itself, _FAR)


def local_statistics(
    distances: Distances, readout: Callable[[Tensor], Readout] | None, pool: Pool
) -> list[FeatureStatistic]:
    """Learn the bandwidths and the statistics from the pool. `readout` does the whitening."""
    pilot, sources = pool.pilot, list[Squares]([distances])
    if isinstance(distances, Mollified):
        sources += [distances.inputs, distances.unmollified]
    scales = [LocalScales.learn(source, pilot) for source in sources]
    whitened = partial(ridge, ridges=_RIDGE)
    statistics = [
        FeatureStatistic.learn(
            f"neighbour={k}",
            _Affinities.learn(scales[0], place, pilot),
            pilot,
            readout or whitened,
        )
        for place, k in enumerate(NEIGHBOURS)
    ]
    density = NormalScores.learn(_Density(scales), pilot, pool.tolerance)
    regions = _Regions.learn(scales[-1], pilot)
    return [
        *statistics,
        FeatureStatistic.learn("density", density.codes, pilot, whitened),
        FeatureStatistic.learn("regions", regions, pilot, standardised_max),
    ]


@dataclass(frozen=True, eq=False)
class _Affinities:
    """exp(−d² / 2σ²), over its standard deviation in the pool."""

    scales: LocalScales
    place: int
    gains: Tensor | float = 1.0

    @classmethod
    def learn(cls, scales: LocalScales, place: int, pilot: Chunk) -> "_Affinities":
        deviations = cls(scales, place)(pilot).std(0)
        return cls(scales, place, torch.where(deviations > 1e-5, 1 / deviations, 0.0))

    def __call__(self, chunk: Chunk) -> Tensor:
        exponents = self.scales.capped(chunk, self.place).mul_(-0.5).clamp_min_(-30)
        return exponents.exp_().mul_(self.gains)


@dataclass(eq=False)
class _Density(Encoder):
    """The logarithm of a row's total affinity, at several widths of each kernel."""

    scales: list[LocalScales]

    def _encode(self, chunk: Chunk) -> Tensor:
        densities = []
        for own in self.scales:
            for place in range(len(NEIGHBOURS)):
                ratios = own.of_others(chunk, place)
                nearest = ratios.amin(1)
                gaps = ratios.sub_(nearest[:, None])
                for rate in _DENSITY_RATES:
                    total = (gaps * -rate).clamp_min_(-30).exp_().sum(1)
                    densities.append(total.log_() - rate * nearest)
        return torch.stack(densities, 1)


@dataclass(frozen=True, eq=False)
class _Regions:
    """A row's shares of affinity, spread over the points that share rows with each other."""

    scales: LocalScales
    overlaps: Tensor  # (points, points)

    @classmethod
    def learn(cls, scales: LocalScales, pilot: Chunk) -> "_Regions":
        shares = _shares(scales, pilot)
        return cls(scales, shares.T @ shares)

    def __call__(self, chunk: Chunk) -> Tensor:
        return _shares(self.scales, chunk) @ self.overlaps


def _shares(scales: LocalScales, chunk: Chunk) -> Tensor:
    ratios = scales.of_others(chunk, 1)
    exponents = ratios.sub_(ratios.amin(1, keepdim=True)).mul_(-_REGION_RATE)
    return exponents.clamp_min_(-20).softmax(1)
