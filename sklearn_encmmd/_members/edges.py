"""What an image shows: the Gaussian MMD of histograms of its edges' directions."""

import math

import torch
from torch import Tensor, nn

from .._data.schema import ImageLayout
from .._encoders.scores import Components
from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.pool import Chunk, Pool
from .gaussian import gaussian_plan
from .member import MEMBERS, Member, Sources, has_images
from .pixels import ImageView
from .shared import once_a_pool

_DIRECTIONS = 8
_CELLS = 6
_MAX_SIDE = 32
_COMPONENTS = 30


class Edges(ImageView):
    """The strength of edges in 8 directions, on a 6 × 6 grid: what the image shows."""

    def describe(self, images: Tensor) -> Tensor:
        grey = images.mean(1, keepdim=True)
        height, width = (min(side, _MAX_SIDE) for side in grey.shape[2:])
        if (height, width) != grey.shape[2:]:
            grey = nn.functional.adaptive_avg_pool2d(grey, (height, width))
        padded = nn.functional.pad(grey, (1, 1, 1, 1), mode="replicate")
        across = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
        down = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
        slopes = torch.cat([across, down, across.hypot(down)], 1).flatten(2)
        # An edge counts toward the directions within 45 degrees, whose cosines exceed 0.7.
        angles = torch.arange(_DIRECTIONS).float() * (2 * math.pi / _DIRECTIONS)
        filters = [angles.cos(), angles.sin(), torch.full_like(angles, -0.7)]
        strengths = (torch.stack(filters, 1).to(grey) @ slopes).clamp_min_(0)
        rows, columns = (_windows(side).to(grey) for side in (height, width))
        cells = rows.T @ (strengths.unflatten(2, (height, width)) @ columns)
        return nn.functional.normalize(cells.flatten(1).sqrt_())


def _windows(side: int) -> Tensor:
    """Return overlapping Gaussian weights, shape (side, cells)."""
    cells = min(_CELLS, side)
    places = (torch.arange(side).float() + 0.5) * cells / side - 0.5
    gaps = places[:, None] - torch.arange(cells).float()
    return torch.where(gaps.abs() < 2.5, (-2 * gaps.square()).exp(), 0.0)


def edge_components(layout: ImageLayout, pilot: Chunk) -> Encoder:
    """Return the edges in few enough dimensions for neighbours to be alike."""
    return Components.learn(Edges.learn(layout, pilot), pilot, _COMPONENTS)


@once_a_pool
def edge_view(pool: Pool, layout: ImageLayout) -> Encoder:
    return edge_components(layout, pool.pilot)


def edges(pool: Pool, sources: Sources) -> Plan:
    assert sources.layout is not None
    return gaussian_plan(edge_view(pool, sources.layout), pool)


MEMBERS["edges"] = Member(weights={"images": 1.5}, plan=edges, applies=has_images)
