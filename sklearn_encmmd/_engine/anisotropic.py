"""Distances through a different linear map at each reference point."""

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ..mmd import linearised_distances, squared_distances
from .kernels import Frame

_BLOCK_VALUES = 2**21  # of the Jacobians, that are cast at a time
_GAP_VALUES = 2**18  # of J(r)(x − r), that are made at a time and so stay in cache
_KEPT_VALUES = 2**22  # larger Jacobians are cast again on each call
_MAX_COMPONENTS = 16
_MAX_NEIGHBOURS = 100

_Block = tuple[slice, Tensor, Tensor]  # some points, their maps, and J(r)r
_Prepared = tuple[torch.dtype, Tensor | None, list[_Block]]  # with any common axes


@dataclass(frozen=True, eq=False)
class JacobianKernel:
    """‖J(r)(x − r)‖², as ‖J(r)x − J(r)r‖²: one matrix product, and never JᵀJ."""

    frame: Frame
    points: Tensor  # (R, d), in the frame
    jacobians: Tensor  # (R, latent, d), or (1, latent, d) if J is the same everywhere
    gain: float  # the typical size of J's entries

    @classmethod
    def at(cls, points: Tensor, jacobians: Tensor) -> "JacobianKernel":
        frame = Frame.around(points)
        gain = float(jacobians.abs().max()) or 1.0
        return cls(frame, frame(points).cpu(), jacobians.cpu(), gain)

    @property
    def unit(self) -> float:
        return self.frame.unit * self.gain

    def orthonormal(self) -> "JacobianKernel":
        """Return the kernel whose maps project on these maps' row spaces."""
        maps = self.jacobians / self.gain
        values, vectors = torch.linalg.eigh((maps @ maps.mT).double())
        # Directions that a map hardly sees are lost in rounding.
        floor = 1000 * torch.finfo(maps.dtype).eps * values[:, -1:]
        gains = torch.where(values > floor, values.rsqrt(), 0.0)
        maps = (vectors * gains[:, None]).mT.to(maps) @ maps
        return JacobianKernel(self.frame, self.points, maps, 1.0)

    def __call__(self, codes: Tensor, resolution: float) -> Tensor:
        if len(self.jacobians) == 1:
            shared = (self.jacobians[0].double() / self.gain).T.to(codes.device)
            points = self.points.to(codes.device)
            return squared_distances(self.frame(codes) @ shared, points @ shared)
        prepared, key = _PREPARED.setdefault(self, {}), (codes.device, resolution)
        if key not in prepared:
            prepared[key] = self._prepare(*key)
        dtype, basis, blocks = prepared[key]
        rows = self.frame(codes, dtype)
        rows = rows if basis is None else rows @ basis
        squares = rows.new_empty(len(rows), len(self.jacobians))
        for block, maps, anchors in blocks or self._blocks(None, rows.device, dtype):
            step = max(64, _GAP_VALUES // anchors.numel())
            for start in range(0, len(rows), step):
                part = slice(start, start + step)
                squares[part, block] = linearised_distances(rows[part], maps, anchors)
        return squares

    def _prepare(self, device: torch.device, resolution: float) -> _Prepared:
        # Here we subtract before squaring, so float32 goes much further.
        radius = float(self.points.norm(dim=1).max())
        dtype = torch.float32 if radius < 1000 * resolution else torch.float64
        if self.jacobians.numel() > _KEPT_VALUES:
            return dtype, None, []
        basis = self._common_axes()
        blocks = list(self._blocks(basis, device, dtype))
        return dtype, None if basis is None else basis.to(device, dtype), blocks

    def _common_axes(self) -> Tensor | None:
        """Return the few axes along which all the maps look, as those of local PCA do."""
        basis = torch.linalg.qr(self.jacobians[0].double().T).Q
        if len(basis.T) == len(basis):
            return None
        maps = self.jacobians.double() / self.gain
        return basis if (maps @ basis @ basis.T - maps).abs().max() <= 1e-10 else None

    def _blocks(
        self, basis: Tensor | None, device: torch.device, dtype: torch.dtype
    ) -> Iterator[_Block]:
        step = max(1, _BLOCK_VALUES // self.jacobians[0].numel())
        for start in range(0, len(self.jacobians), step):
            block = slice(start, start + step)
            maps = self.jacobians[block].to(device, dtype) / self.gain
            anchors = maps @ self.points[block, :, None].to(device, dtype)
            maps = maps if basis is None else maps @ basis.to(device, dtype)
            yield block, maps.contiguous(), anchors


# This is kept out of the kernel, so that using a test does not change what is saved.
_PREPARED: WeakKeyDictionary[
    JacobianKernel, dict[tuple[torch.device, float], _Prepared]
] = WeakKeyDictionary()


def local_whitening(points: Tensor, codes: Tensor) -> Tensor:
    """Return a map A(r) for each point, with A(r)ᵀA(r) = (Σ(r) + εI)⁻¹.

    Σ(r) is the covariance of the tenth of `codes` nearest r, within their leading
    principal components: neighbourhoods are too small to estimate more.
    """
    frame = Frame.around(codes)
    points, codes = frame(points), frame(codes)
    if codes.shape[1] > _MAX_COMPONENTS:
        axes = leading_axes(codes - codes.mean(0), _MAX_COMPONENTS)
    else:
        axes = torch.eye(codes.shape[1], dtype=codes.dtype, device=codes.device)
    points, codes = points @ axes, codes @ axes

    width = codes.shape[1]
    count = min(len(codes), max(2 * width + 4, min(len(codes) // 10, _MAX_NEIGHBOURS)))
    nearest = squared_distances(points, codes).topk(count, largest=False).indices
    neighbours = codes[nearest] - codes[nearest].mean(1, keepdim=True)
    variances, directions = torch.linalg.eigh(neighbours.mT @ neighbours / count)
    size = variances.mean(1, keepdim=True)
    # Neighbours that are all the same row have no spread of their own.
    size = size.clamp_min(1e-3 * float(size.median()) or 1e-3)
    spreads = (variances.clamp_min(0) + 0.01 * width * size).sqrt()
    return (directions / spreads[:, None]).mT @ axes.T / frame.unit


def leading_axes(centred: Tensor, count: int) -> Tensor:
    """Return orthonormal columns near the leading principal axes, by subspace iteration."""
    count = min(count, *centred.shape)
    generator = torch.Generator().manual_seed(0)
    size = (len(centred), min(count + 8, *centred.shape))
    scores = torch.randn(size, generator=generator, dtype=centred.dtype).to(centred)
    for _ in range(3):
        axes = torch.linalg.qr(centred.T @ scores).Q
        scores = centred @ axes
    return axes @ torch.linalg.eigh(scores.T @ scores).eigenvectors.flip(1)[:, :count]
