"""Squared Euclidean distances, computed without cancellation or overflow."""

from dataclasses import dataclass
from typing import Protocol
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

_FAR = 1e15  # in frame units; its square still fits float32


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


class Kernel(Protocol):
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
        prepared, key = _PREPARED.setdefault(self, {}), (codes.device, resolution)
        if key not in prepared:
            points = self.points.to(codes.device, dtype_for(self.points, resolution))
            prepared[key] = points, points.square().sum(1)
        points, norms = prepared[key]
        return squared_distances(self.frame(codes, points.dtype), points, norms)


# Casting the points costs several times a single row's distances. The casts are kept out
# of the kernel, so that using an estimator does not change what is pickled or saved.
_PREPARED: WeakKeyDictionary[
    EuclideanKernel, dict[tuple[torch.device, float], tuple[Tensor, Tensor]]
] = WeakKeyDictionary()


def dtype_for(points: Tensor, resolution: float) -> torch.dtype:
    """Choose float32 if it gets distances of about `resolution` to five digits."""
    radius = float(points[:256].norm(dim=1).max())
    return torch.float32 if radius < 16 * resolution else torch.float64


def squared_distances(a: Tensor, b: Tensor, norms: Tensor | None = None) -> Tensor:
    """Return ‖aᵢ − bⱼ‖² for rows near the origin. `norms` is ‖bⱼ‖², if it is known."""
    norms = b.square().sum(1) if norms is None else norms
    squares = torch.addmm(norms, a, b.T, alpha=-2)
    return squares.add_(a.square().sum(1, keepdim=True)).clamp_min_(0)
