"""A pretrained model of preprocessed images, as an encoder that has Jacobians."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .._engine.anisotropic import leading_axes
from .._engine.codes import Encoder
from .._engine.pool import Chunk
from .._notes import note
from .modules import batched_jacobians
from .pretrained import PretrainedEncoder

_MAX_JACOBIAN_VALUES = 2**26
_MIN_CODES = 8
_PROJECTION_ROWS = 128


@dataclass(eq=False)
class ModelCodes(Encoder):
    """The model on preprocessed images, and then a projection on `axes` if it has any."""

    encoder: PretrainedEncoder
    shape: tuple[int, ...]
    axes: Tensor | None = None

    def affordable(self, rows: Chunk, n_points: int) -> tuple["ModelCodes", int]:
        """Cut the codes, and then the points, until the Jacobians fit in 256 MB."""
        budget = _MAX_JACOBIAN_VALUES // math.prod(self.shape)
        codes = self.codes(Chunk(rows.rows[:_PROJECTION_ROWS], rows.networks))
        if n_points * codes.shape[1] <= budget:
            return self, n_points
        axes = leading_axes(codes - codes.mean(0), max(_MIN_CODES, budget // n_points))
        n_points = min(n_points, max(2, budget // axes.shape[1]))
        note(
            "projected",
            f"To keep the Jacobians small, they were taken at {n_points} reference points, "
            f"of the leading {axes.shape[1]} principal components of the {len(axes)} codes.",
        )
        return replace(self, axes=axes.cpu()), n_points

    def jacobians(self, points: Chunk, verbose: int) -> Tensor:
        device, verbose = self._device(points), verbose or self.encoder.verbose
        return batched_jacobians(self._forward, points, device, None, verbose)

    @torch.no_grad()
    def _encode(self, chunk: Chunk) -> Tensor:
        batches = torch.from_numpy(chunk.rows).split(self.encoder.batch_size)
        parts = [self._forward(batch.to(self._device(chunk))) for batch in batches]
        return torch.cat(parts).to(chunk.device)

    def _forward(self, rows: Tensor) -> Tensor:
        pixels = rows.reshape(-1, *self.shape)
        codes = self.encoder._model(text=False).embed(pixels, pixels.device)
        return codes if self.axes is None else codes @ self.axes.to(codes).clone()

    def _device(self, chunk: Chunk) -> torch.device:
        return torch.device(self.encoder.device or chunk.networks)
