"""Distances to reference points, the Gaussian of them, and its bandwidths."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ..mmd import gaussian, squared_distances

_FAR = 1e15  # in a frame's unit; its square still fits float32
SAME_ROW = 1e-11  # a smaller squared distance, in a kernel's unit, is only rounding
# e⁻⁴⁰ is negligible, and far above the subnormals that slow products 100-fold.
_MAX_EXPONENT = 40.0
_MIN_EXPONENT = 1e-12  # below this, exp(−t) − 1 is a straight line
_MAX_BANDWIDTHS = 6


@dataclass(frozen=True)
class Frame:
    """An origin and a unit of length that bring codes to order one.

    ‖a‖² + ‖b‖² − 2ab loses its digits far from the origin, and squares overflow long
    before the data does.
    """

    origin: Tensor
    unit: float

    @classmethod
    def around(cls, codes: Tensor) -> "Frame":
        # Medians resist outliers, and are exact where a column is constant.
        codes = codes[:255]
        # On a GPU, deterministic algorithms forbid a median along an axis.
        origin = codes[:63].cpu().median(0).values.to(codes.device)
        reach = (codes - origin).abs().amax(1)
        reach = reach[reach > 0]
        return cls(origin.double().cpu(), float(reach.median()) if len(reach) else 1.0)

    def __call__(self, codes: Tensor, dtype: torch.dtype = torch.float64) -> Tensor:
        exact = torch.promote_types(codes.dtype, dtype)
        if not 1e-30 < self.unit < 1e30:
            exact = torch.float64
        moved = codes.to(exact, copy=True).sub_(self.origin.to(codes.device, exact))
        return moved.div_(self.unit).clamp_(-_FAR, _FAR).to(dtype)


class Kernel(Hashable, Protocol):
    """Squared distances from rows to fixed reference points, at any bandwidth."""

    @property
    def unit(self) -> float:
        """The length, in the bandwidth's units, that a distance of 1 stands for."""

    def __call__(self, codes: Tensor, resolution: float) -> Tensor:
        """Return (n, R) squared distances, accurate next to `resolution` squared."""


@dataclass(frozen=True, eq=False)
class EuclideanKernel:
    """‖z − r‖², for codes z and the codes r of the reference points."""

    frame: Frame
    points: Tensor

    @classmethod
    def at(cls, points: Tensor) -> "EuclideanKernel":
        frame = Frame.around(points)
        return cls(frame, frame(points).cpu())

    @property
    def unit(self) -> float:
        return self.frame.unit

    def __call__(self, codes: Tensor, resolution: float) -> Tensor:
        dtype = dtype_for(self.points, resolution)
        points = self.points.to(codes.device, dtype)
        return squared_distances(self.frame(codes, dtype), points)


def dtype_for(points: Tensor, resolution: float) -> torch.dtype:
    """Choose float32 if it gets distances of about `resolution` to five digits."""
    radius = float(points[:256].norm(dim=1).max())
    return torch.float32 if radius < 16 * resolution else torch.float64


@dataclass(frozen=True)
class Affinity:
    """exp(−d² / 2σ²) = `level` + `scale` · self(d²), with self(d²) of order one.

    A narrow kernel would underflow, so its largest value is factored out. A wide one
    would round to 1, so we take away the 1, which weights that sum to zero ignore.
    """

    sigma: float
    nearest: float  # the squared distance whose affinity is factored out
    level: float
    scale: float
    stretch: float = 1.0  # brings a wide kernel, less its 1, to order one

    @classmethod
    def at(cls, sigma: float, typical: float, nearest: float = 0.0) -> "Affinity":
        """Suit squared distances that are about `typical`, and at least `nearest`."""
        sigma = min(max(sigma, 1e-15), 1e100)
        rate = 0.5 / sigma**2
        exponent = rate * typical
        if 0 < exponent < 0.1:  # the kernel is wide
            held = max(exponent, _MIN_EXPONENT)
            return cls(math.sqrt(0.5 * typical / held), 0.0, 1.0, exponent, 1 / held)
        nearest = nearest if rate * nearest > 5 else 0.0
        return cls(min(sigma, 1e15), nearest, 0.0, math.exp(-rate * nearest))

    def __call__(self, squares: Tensor) -> Tensor:
        width = 2 * self.sigma**2
        if self.level:
            exponents = (squares * (-1 / width)).clamp_min_(-_MAX_EXPONENT)
            return exponents.float().expm1_().mul_(self.stretch)
        if self.nearest:
            squares = squares - self.nearest
        limit = _MAX_EXPONENT * width
        return gaussian(squares.clamp(-limit, limit).float(), self.sigma)


def _between_distinct_rows(squares: Tensor) -> np.ndarray:
    values = squares.flatten().double().cpu().numpy()
    return values[values > SAME_ROW]


def median_bandwidth(squares: Tensor) -> float:
    """Return the median distance between distinct rows, or 1 if there are none."""
    values = _between_distinct_rows(squares)
    return float(np.median(np.sqrt(values))) if len(values) else 1.0


def multiscale_bandwidths(squares: Tensor) -> np.ndarray:
    """Return bandwidths that about double, from near neighbours' distances to the median."""
    values = _between_distinct_rows(squares)
    if not len(values):
        return np.ones(1)
    near, median = np.quantile(values, [0.02, 0.5])
    low = near / 8
    steps = int(np.ceil(np.log(median / low) / np.log(4)))
    return np.sqrt(np.geomspace(low, median, min(steps + 1, _MAX_BANDWIDTHS)))


def second_nearest(squares: Tensor) -> Tensor:
    """Return each column's second smallest value; the smallest may be a self-match."""
    others = squares.scatter(0, squares.min(0, keepdim=True).indices, torch.inf)
    return others.amin(0)


def typical_square(squares: Tensor) -> float:
    """Return a rough median of the positive squared distances, or 0."""
    values = squares[:: len(squares) // 64 + 1].flatten().cpu().numpy()
    values = values[values > 0]
    return float(np.median(values)) if len(values) else float(squares.max())
