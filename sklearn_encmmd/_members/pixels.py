"""The pixel of a thumbnail that differs most."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
from torch import Tensor

from .._data.schema import ImageLayout
from .._encoders.networks import shrink
from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.pool import Chunk, Pool
from .._notes import note
from .member import MEMBERS, Member, Sources, has_images
from .shared import largest_gap, once_a_pool


@dataclass(eq=False)
class ImageView(Encoder):
    """A description of each image, once its pixels are scaled to about 0–1."""

    layout: ImageLayout
    low: float
    span: float

    @classmethod
    def learn(cls, layout: ImageLayout, pilot: Chunk) -> Self:
        # Medians, as one faulty image must not flatten all the others.
        rows = torch.from_numpy(pilot.rows[:256])
        low = float(rows.amin(1).median())
        span = float(rows.amax(1).median()) - low or float(rows.max()) - low or 1.0
        return cls(layout, low, span)

    def describe(self, images: Tensor) -> Tensor:
        return shrink(images, self.layout.coarsening).flatten(1)

    def _encode(self, chunk: Chunk) -> Tensor:
        batches = super()._encode(chunk).split(max(1, 2**16 // chunk.rows.shape[1]))
        return torch.cat([self.describe(self.scaled(batch)) for batch in batches])

    def scaled(self, rows: Tensor) -> Tensor:
        """Turn flat rows into images of shape (n, C, H, W), with values near 0–1."""
        rows = (rows - self.low).div_(self.span).clamp_(-1e4, 1e4)
        return self.layout.unflatten(rows.float())


@once_a_pool
def pixel_view(pool: Pool, layout: ImageLayout) -> ImageView:
    if (factor := layout.coarsening) > 1:
        note(
            "resized",
            f"The views 'gaussian' and 'pixels' saw the means of {factor} × {factor} pixels. "
            "The views 'summaries' and 'defects' see every pixel.",
        )
    return ImageView.learn(layout, pool.pilot)


def _thumbnail(pixels: ImageView, chunk: Chunk) -> Tensor:
    layout = pixels.layout.shrunk(pixels.layout.coarsening)
    shape = layout.channels, layout.height, layout.width
    images = pixels.codes(chunk).unflatten(1, shape)
    size = (min(layout.height, 16), min(layout.width, 16))
    return torch.nn.functional.adaptive_avg_pool2d(images, size).flatten(1)


def pixels(pool: Pool, sources: Sources) -> Plan:
    assert sources.layout is not None
    view = pixel_view(pool, sources.layout)
    return largest_gap(pool, pixels=partial(_thumbnail, view))


MEMBERS["pixels"] = Member(weights={"images": 0.5}, plan=pixels, applies=has_images)
