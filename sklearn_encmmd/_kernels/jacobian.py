"""Distances through a different linear map at each reference point."""

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from .euclidean import Frame, squared_distances

_BLOCK_VALUES = 2**21
_CACHED_VALUES = 2**18
_KEPT_VALUES = 2**22

_Block = tuple[slice, Tensor, Tensor]
_Prepared = tuple[torch.dtype, Tensor | None, list[_Block]]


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
        n_points, latent, _ = self.jacobians.shape
        squares = rows.new_empty(n_points, len(rows))
        for block, maps, anchors in blocks or self._blocks(None, rows.device, dtype):
            step = max(64, _CACHED_VALUES // len(maps))
            for start in range(0, len(rows), step):
                part = slice(start, start + step)
                gaps = torch.addmm(anchors, maps, rows[part].T, alpha=-1)
                squares[block, part] = gaps.square_().unflatten(0, (-1, latent)).sum(1)
        return squares.T.contiguous()

    def _prepare(self, device: torch.device, resolution: float) -> _Prepared:
        # Here we subtract before squaring, so float32 goes much further.
        radius = float(self.points.norm(dim=1).max())
        dtype = torch.float32 if radius < 1000 * resolution else torch.float64
        if self.jacobians.numel() > _KEPT_VALUES:
            return dtype, None, []
        # The maps of local PCA all look along the same few axes, so those come first.
        maps = self.jacobians.double() / self.gain
        basis: Tensor | None = torch.linalg.qr(maps[0].T).Q
        assert basis is not None
        if (
            len(basis.T) == len(basis)
            or (maps @ basis @ basis.T - maps).abs().max() > 1e-10
        ):
            basis = None
        blocks = list(self._blocks(basis, device, dtype))
        return dtype, None if basis is None else basis.to(device, dtype), blocks

    def _blocks(
        self, basis: Tensor | None, device: torch.device, dtype: torch.dtype
    ) -> Iterator[_Block]:
        """Yield some points, their maps one above the other, and J(r)r."""
        step = max(1, _BLOCK_VALUES // self.jacobians[0].numel())
        for start in range(0, len(self.jacobians), step):
            block = slice(start, start + step)
            maps = self.jacobians[block].to(device, dtype) / self.gain
            anchors = maps @ self.points[block, :, None].to(device, dtype)
            maps = maps if basis is None else maps @ basis.to(device, dtype)
            yield block, maps.flatten(0, 1), anchors.flatten(0, 1)


# As for the Euclidean kernel, this is kept apart from what is pickled or saved.
_PREPARED: WeakKeyDictionary[
    JacobianKernel, dict[tuple[torch.device, float], _Prepared]
] = WeakKeyDictionary()
