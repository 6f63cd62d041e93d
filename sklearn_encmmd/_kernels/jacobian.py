"""Distances through a different linear map at each reference point."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .euclidean import Frame, squared_distances

_BLOCK_VALUES = 2**21


@dataclass(frozen=True)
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
        # Here we subtract before squaring, so float32 goes much further.
        radius = float(self.points.norm(dim=1).max())
        dtype = torch.float32 if radius < 1000 * resolution else torch.float64
        rows = self.frame(codes, dtype)
        n_points, latent, width = self.jacobians.shape
        step = max(1, _BLOCK_VALUES // (latent * max(len(rows), width)))
        squares = rows.new_empty(n_points, len(rows))
        for start in range(0, n_points, step):
            block = slice(start, start + step)
            maps = self.jacobians[block].to(rows.device, dtype) / self.gain
            anchors = maps @ self.points[block, :, None].to(rows.device, dtype)
            gaps = torch.addmm(
                anchors.flatten(0, 1), maps.flatten(0, 1), rows.T, alpha=-1
            )
            squares[block] = gaps.square_().unflatten(0, (-1, latent)).sum(1)
        return squares.T.contiguous()
