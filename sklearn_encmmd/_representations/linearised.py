"""A pretrained model of images, in the two halves that its Jacobians need."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .._backend.device import Resources
from .._backend.encoders import Encoder, require_finite
from .._backend.notes import note
from .._backend.pool import Chunk
from .._backend.sample import Sample
from .._backend.seeds import Seed
from .._data.datasets import Dataset
from .._data.streams import spool
from .._kernels.local_pca import leading_axes
from .jacobians import batched_jacobians
from .pretrained import PretrainedEncoder

_MAX_JACOBIAN_VALUES = 2**26
_MIN_CODES = 8
_PROJECTION_ROWS = 128


@dataclass(frozen=True, eq=False)
class ModelInputs:
    """Images as the model's own preprocessing leaves them."""

    encoder: PretrainedEncoder

    def encode(
        self, datasets: Sequence[Dataset], seed: Seed, resources: Resources
    ) -> list[Sample]:
        encoder = self.encoder._within(resources)
        return [
            Sample(
                data.name, spool(map(Tensor.numpy, encoder._pixels(data)), data.name)
            )
            for data in datasets
        ]

    def covers(self, datasets: Sequence[Dataset]) -> bool:
        return True

    def describe(self, datasets: Sequence[Dataset]) -> None:
        """Make no notes, as the user has decided."""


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
        with torch.inference_mode(False), torch.enable_grad():
            rows = torch.from_numpy(points.rows).to(self._device(points))
            stack = batched_jacobians(
                self._forward, rows, verbose or self.encoder.verbose
            )
        require_finite(stack, points, "Jacobian")
        return stack

    @torch.no_grad()
    def _encode(self, chunk: Chunk) -> Tensor:
        batches = torch.from_numpy(chunk.rows).split(self.encoder.batch_size)
        parts = [self._forward(batch.to(self._device(chunk))) for batch in batches]
        return torch.cat(parts).to(chunk.device)

    def _forward(self, rows: Tensor) -> Tensor:
        codes = self.encoder._model.embed_pixels(rows.reshape(-1, *self.shape))
        return codes if self.axes is None else codes @ self.axes.to(codes).clone()

    def _device(self, chunk: Chunk) -> torch.device:
        return torch.device(self.encoder.device or chunk.networks)
