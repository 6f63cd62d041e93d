"""The rows that a test learns its kernel from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from sklearn.base import BaseEstimator

from .._backend.device import Resources
from .._backend.encoders import Encoder
from .._backend.images import ImageLayout
from .._backend.notes import note
from .._backend.pool import Chunk
from .._backend.seeds import Seed
from .._data.datasets import Labels

EncoderLike: TypeAlias = (
    torch.nn.Module | BaseEstimator | Callable[..., object] | str | None
)

_MIN_SIDE = 4


class FittedEncoder(NamedTuple):
    """An encoder as users see it in `encoder_`, and as the kernels run it."""

    public: EncoderLike
    engine: Encoder


@dataclass(frozen=True)
class Reference:
    """Rows as floats, in random order, and the means to learn from them."""

    chunk: Chunk
    index: np.ndarray  # each row's place in the data given to fit
    row_shape: tuple[int, ...]
    labels: Labels | None
    seed: Seed
    resources: Resources
    is_raw: bool  # whether the floats are the user's own numbers or pixels
    categorical: np.ndarray  # flags each of the user's columns that holds levels
    shared: FittedEncoder | None = None  # is used in place of the test's own encoder

    @property
    def rows(self) -> np.ndarray:
        return self.chunk.rows

    @property
    def layout(self) -> ImageLayout | None:
        """How the rows are laid out as images, or None if they are a table."""
        return self.chunk.once(ImageLayout, self._find_layout) if self.is_raw else None

    def select(self, places: np.ndarray) -> Chunk:
        """Return a chunk of some of the rows."""

        locate = self.chunk.locate  # a link to the chunk itself would keep it in memory
        return Chunk(
            self.rows[places], self.chunk.device, lambda rows: locate(places[rows])
        )

    def head(self, count: int) -> Chunk:
        """Return a random subset, the same for all that ask."""
        if count >= len(self.rows):
            return self.chunk
        return self.chunk.once(count, lambda: self.select(np.arange(count)))

    def first(self, count: int) -> "Reference":
        return replace(self, chunk=self.head(count), index=self.index[:count])

    def for_member(self, name: str, shared: FittedEncoder | None) -> "Reference":
        return replace(self, seed=Seed(self.seed.integer(name)), shared=shared)

    def _find_layout(self) -> ImageLayout | None:
        layout, how = ImageLayout.from_shape(self.row_shape), ""
        if len(self.row_shape) == 1:
            layout = ImageLayout.guess(torch.from_numpy(self.rows[:128]))
            how = ", although they are flat, as neighbouring pixels are alike"
        if layout is None or min(layout.height, layout.width) < _MIN_SIDE:
            return None
        note(
            "images",
            f"The rows were taken for images of {layout.height} × {layout.width} pixels "
            f"with {layout.channels} channel(s){how}.",
        )
        return layout
