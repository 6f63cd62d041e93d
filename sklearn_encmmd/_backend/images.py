"""How a row of numbers is laid out as an image."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn.functional import avg_pool2d

_MAX_CHANNELS = 4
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
    def guess(cls, rows: Tensor) -> "ImageLayout | None":
        """Recognise flat square images by the likeness of neighbouring pixels."""
        centred = (rows - rows.mean(0)).double()
        centred /= centred.abs().max()
        best, best_likeness = None, 0.2
        for layout in cls.squares(rows.shape[1]):
            if layout.width < 8:
                continue
            images = layout.unflatten(centred)

            def likeness(lag: int, axis: int, images: Tensor = images) -> float:
                return float(
                    (images * images.roll(lag, axis)).sum() / images.square().sum()
                )

            near = min(likeness(1, 2), likeness(1, 3))
            # In a smooth series, or a table with a common factor, half a line away is
            # as alike as the line below.
            if near > max(best_likeness, likeness(layout.width // 2, 3) + 0.15):
                best, best_likeness = layout, near
        return best

    @property
    def shape(self) -> tuple[int, int, int]:
        if self.channels_last:
            return self.height, self.width, self.channels
        return self.channels, self.height, self.width

    def unflatten(self, rows: Tensor) -> Tensor:
        """Turn flat rows into images of shape (n, C, H, W)."""
        if self.channels_last:
            images = rows.reshape(-1, self.height, self.width, self.channels)
            return images.permute(0, 3, 1, 2)
        return rows.reshape(-1, self.channels, self.height, self.width)

    def grey(self, row: np.ndarray) -> np.ndarray:
        """Average one image over its channels."""
        return row.reshape(self.shape).mean(2 if self.channels_last else 0)

    def flatten(self, images: Tensor) -> Tensor:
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


def shrink(images: Tensor, factor: int) -> Tensor:
    """Average square blocks of pixels. Those on the far edges may be smaller."""
    return avg_pool2d(images, factor, ceil_mode=True) if factor > 1 else images
