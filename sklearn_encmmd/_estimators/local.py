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

from .. import mmd
from .._encoders.scores import NormalScores
from .._engine.codes import Encoder
from .._engine.features import FeatureStatistic
from .._engine.kernels import SAME_ROW
from .._engine.pool import Chunk, Pool
from .._engine.readouts import Readout, ridge, standardised_max
from .._engine.references import Distances, Mollified

_NEIGHBOURS = 4, 16, 64
_DENSITY_RATES = 0.5, 2.0, 8.0
_REGION_RATE = 5.0
_SAME = 1e-4  # of a typical squared distance, below which a row is the point itself
_FAR = 1e6

Squares = Callable[[Chunk], Tensor]

_whitened = partial(ridge, ridges=(1e-3,))


@dataclass(frozen=True, eq=False)
class LocalScales:
    """Each point's squared distances to its neighbours, among the rows that differ from it."""

    squares: Squares
    scales: Tensor  # (len(_NEIGHBOURS), points)
    floor: Tensor  # the distance to the nearest; 0 if the point is a repeated row
    same: float  # a row within this squared distance is the point itself

    @classmethod
    def learn(
        cls, squares: Squares, chunk: Chunk, factor: float = 1.0
    ) -> "LocalScales":
        """`factor` multiplies the bandwidths."""
        values = squares(chunk)
        ordered = np.sort(values.cpu().numpy().T.astype(float))
        nearest = ordered[:, min(len(values) - 1, _NEIGHBOURS[1])]
        same = _SAME * (float(np.median(nearest)) or float(np.median(ordered[:, -1])))
        same = max(same, SAME_ROW)
        copies = (ordered <= same).sum(1, keepdims=True)
        places = np.minimum(copies + np.array([1, *_NEIGHBOURS]) - 1, len(values) - 1)
        found = np.take_along_axis(ordered, places, 1).T
        scales = factor**2 * np.where(found[1:] > same, found[1:], 1.0)
        floor = np.where(copies[:, 0] == 1, found[0], 0.0)
        tensors = [torch.from_numpy(part).to(values) for part in (scales, floor)]
        return cls(squares, tensors[0], tensors[1], same)

    def to_others(self, chunk: Chunk) -> Tensor:
        """Return d², with a point out of its own reach."""
        squares = self.squares(chunk)
        itself = (squares <= self.same) & (self.floor > 0)
        return squares.maximum(self.floor).masked_fill_(itself, torch.inf)


def local_statistics(
    distances: Distances,
    whitening: Callable[[Tensor], Readout] | None,
    factor: float,
    pool: Pool,
) -> list[FeatureStatistic]:
    """Learn the bandwidths and the statistics of bandwidth="local" from the pool."""
    pilot, sources = pool.pilot, list[Squares]([distances])
    if isinstance(distances, Mollified):
        sources += [distances.inputs, distances.unmollified]
    scales = [LocalScales.learn(source, pilot, factor) for source in sources]
    return [
        *neighbours(scales[0], whitening, pilot),
        density(scales, pool),
        regions(scales[-1:], pilot),
    ]


def neighbours(
    scales: LocalScales, whitening: Callable[[Tensor], Readout] | None, pilot: Chunk
) -> list[FeatureStatistic]:
    """Compare the standardised affinities, at each neighbour's distance."""
    statistics, readout = [], whitening or _whitened
    for k, widths in zip(_NEIGHBOURS, scales.scales, strict=True):
        deviations = _affinities(scales, widths, 1.0, pilot).std(0)
        gains = torch.where(deviations > 1e-5, 1 / deviations, 0.0)
        phi = partial(_affinities, scales, widths, gains)
        statistics.append(FeatureStatistic.learn(f"neighbour={k}", phi, pilot, readout))
    return statistics


def _affinities(
    scales: LocalScales, widths: Tensor, gains: Tensor | float, chunk: Chunk
) -> Tensor:
    """exp(−d² / 2σ²), with a point as far from itself as from its nearest neighbour."""
    ratios = scales.squares(chunk).maximum(scales.floor) / widths
    return mmd.gaussian(ratios.clamp_max_(60).float(), 1.0).mul_(gains)


def density(kernels: list[LocalScales], pool: Pool) -> FeatureStatistic:
    """Compare the normal scores of the rows' densities."""
    scores = NormalScores.learn(_Density(kernels), pool.pilot, pool.tolerance)
    return FeatureStatistic.learn("density", scores.codes, pool.pilot, _whitened)


@dataclass(eq=False)
class _Density(Encoder):
    """The logarithm of a row's total affinity, at several widths of each kernel."""

    kernels: list[LocalScales]

    def _encode(self, chunk: Chunk) -> Tensor:
        densities = []
        for kernel in self.kernels:
            squares = kernel.to_others(chunk)
            for widths in kernel.scales:
                ratios = (squares / widths).clamp_max_(_FAR).float()
                # With the nearest point's term factored out, the sum cannot underflow.
                nearest = ratios.amin(1)
                gaps = ratios.sub_(nearest[:, None])
                for rate in _DENSITY_RATES:  # they rise, so that each clamp is tighter
                    terms = mmd.gaussian(gaps.clamp_max_(30 / rate), (2 * rate) ** -0.5)
                    densities.append(terms.sum(1).log_() - rate * nearest)
        return torch.stack(densities, 1)


def regions(kernels: list[LocalScales], pilot: Chunk) -> FeatureStatistic:
    """Compare shares of affinity, spread over the points that share rows with each other."""
    overlaps = [shares.T @ shares for shares in (_shares(k, pilot) for k in kernels)]
    phi = partial(_spread_shares, kernels, overlaps)
    return FeatureStatistic.learn("regions", phi, pilot, standardised_max)


def _shares(kernel: LocalScales, chunk: Chunk) -> Tensor:
    ratios = (kernel.to_others(chunk) / kernel.scales[1]).clamp_max_(_FAR).float()
    exponents = ratios.sub_(ratios.amin(1, keepdim=True)).mul_(-_REGION_RATE)
    return exponents.clamp_min_(-20).softmax(1)


def _spread_shares(
    kernels: list[LocalScales], overlaps: list[Tensor], chunk: Chunk
) -> Tensor:
    pairs = zip(kernels, overlaps, strict=True)
    return torch.cat([_shares(kernel, chunk) @ overlap for kernel, overlap in pairs], 1)
