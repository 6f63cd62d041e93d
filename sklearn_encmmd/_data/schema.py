"""What a row of the data is: its columns or its pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from .datasets import Dataset, Labels

if TYPE_CHECKING:
    from torch import Tensor

MAX_TABLE_COLUMNS = 128  # Rows of more numbers may be embeddings.
_MAX_CHANNELS = 4
_MIN_SIDE = 4
_COARSE_SIDE = 64


@dataclass(frozen=True)
class ImageLayout:
    """The axes of one image, and the order in which a flat row holds them."""

    channels: int
    height: int
    width: int
    channels_last: bool = False

    @classmethod
    def from_shape(cls, shape: tuple[int, ...]) -> "ImageLayout | None":
        """Read (H, W), (C, H, W) or (H, W, C); anything else is not an image."""
        if len(shape) == 2:
            return cls(1, shape[0], shape[1])
        if len(shape) != 3:
            return None
        if shape[2] <= _MAX_CHANNELS < shape[0]:
            return cls(shape[2], shape[0], shape[1], channels_last=True)
        return cls(shape[0], shape[1], shape[2])

    @classmethod
    def squares(cls, size: int) -> "list[ImageLayout]":
        """List the grey and colour square images that have `size` values."""
        layouts = []
        for channels, last in [(1, False), (3, False), (3, True)]:
            side = math.isqrt(size // channels)
            if channels * side * side == size:
                layouts.append(cls(channels, side, side, last))
        return layouts

    @classmethod
    def guess(cls, rows: np.ndarray) -> "ImageLayout | None":
        """Recognise flat square images by the likeness of neighbouring pixels."""
        layouts = [square for square in cls.squares(rows.shape[1]) if square.width >= 8]
        if not layouts or (rows == rows[0]).all():
            return None
        centred = rows / np.abs(rows).max().astype(float)
        centred -= centred.mean(0)
        best, best_likeness = None, 0.2
        for layout in layouts:
            images = centred.reshape(-1, *layout.shape)
            down, across = (1, 2) if layout.channels_last else (2, 3)
            near = min(_likeness(images, 1, down), _likeness(images, 1, across))
            # In a smooth series, or a table with a common factor, values half a line apart
            # are as alike as neighbours. In an image they are not.
            far = _likeness(images, layout.width // 2, across)
            if near > max(best_likeness, far + 0.15):
                best, best_likeness = layout, near
        return best

    @property
    def shape(self) -> tuple[int, int, int]:
        if self.channels_last:
            return self.height, self.width, self.channels
        return self.channels, self.height, self.width

    def unflatten(self, rows: "Tensor") -> "Tensor":
        """Turn flat rows into images of shape (n, C, H, W)."""
        if self.channels_last:
            images = rows.reshape(-1, self.height, self.width, self.channels)
            return images.permute(0, 3, 1, 2)
        return rows.reshape(-1, self.channels, self.height, self.width)

    def grey(self, row: np.ndarray) -> np.ndarray:
        """Average one image over its channels."""
        return row.reshape(self.shape).mean(2 if self.channels_last else 0)

    def flatten(self, images: "Tensor") -> "Tensor":
        """Undo `unflatten`."""
        if self.channels_last:
            images = images.permute(0, 2, 3, 1)
        return images.flatten(1)

    @property
    def coarsening(self) -> int:
        """The least factor that brings the longer side down to 64 pixels."""
        return math.ceil(max(self.height, self.width) / _COARSE_SIDE)

    def shrunk(self, factor: int) -> "ImageLayout":
        """Return the layout of the images that `shrink` makes."""
        height, width = (math.ceil(side / factor) for side in (self.height, self.width))
        return ImageLayout(self.channels, height, width)


@dataclass(frozen=True)
class Schema:
    """What a row of the data looks like, and whether it is an image."""

    labels: Labels | None
    row_shape: tuple[int, ...]
    layout: ImageLayout | None = None  # of the floats that a test sees, if pixels

    @classmethod
    def of(cls, datasets: Sequence[Dataset]) -> "Schema":
        # Images may also come flat, so the shape with the most axes is the true one.
        shape = max((data.row_shape for data in datasets), key=len)
        return cls(next((data.labels for data in datasets if data.labels), None), shape)

    def looking_at(self, rows: np.ndarray, shape: tuple[int, ...]) -> "Schema":
        """Decide whether flat `rows`, each of which had this `shape`, are images."""
        if len(shape) == 1:
            layout = ImageLayout.guess(rows[:128])
        else:
            layout = ImageLayout.from_shape(shape)
        if layout is None or min(layout.height, layout.width) < _MIN_SIDE:
            return self
        return replace(self, layout=layout)

    @property
    def kind(self) -> Literal["images", "table"]:
        """Text is a table of one column, and embeddings are a table of many."""
        return "images" if self.layout else "table"


def _likeness(images: np.ndarray, lag: int, axis: int) -> float:
    return float(np.sum(images * np.roll(images, lag, axis)) / np.sum(images**2))
