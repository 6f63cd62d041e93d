"""Small local defects in a minority of the images: dead pixels, stamps and scratches."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from .._data.schema import ImageLayout
from .._engine.comparison import Plan
from .._engine.pool import Chunk, Pool
from .events import MIN_EVENT_ROWS, Conditions, count_statistics, in_upper_tails
from .member import MEMBERS, Member, Sources, has_images
from .pixels import ImageView

_PATCH = 5
_PATCHES = 2**16  # to learn their covariance from
_MAX_CELLS = 32  # along each side of an image
_SIDES = [(0, 1), (1, 0), (0, -1), (-1, 0)]
_CORNERS = [(1, 1), (1, -1), (-1, 1), (-1, -1)]


@dataclass(eq=False)
class Blemishes(ImageView):
    """How much the worst spot, block and patch of an image stand out, wherever they are."""

    whitening: Tensor | None = None  # filters that make the pool's patches white

    @classmethod
    def learn(cls, layout: ImageLayout, pilot: Chunk) -> Self:
        view = super().learn(layout, pilot)
        count = max(16, _PATCHES // (layout.height * layout.width))
        images = view.scaled(torch.from_numpy(pilot.rows[:count]))
        patches = nn.functional.unfold(
            _padded_grey(images), _PATCH, stride=layout.coarsening
        ).transpose(0, 1)
        variances, axes = torch.linalg.eigh(patches.flatten(1).double().cov())
        gains = (variances.clamp_min(0) + 1e-4 * variances[-1] + 1e-9).rsqrt()
        filters = (axes * gains).T.float().unflatten(1, (1, _PATCH, _PATCH))
        return replace(view, whitening=filters)

    def describe(self, images: Tensor) -> Tensor:
        assert self.whitening is not None
        grey = _padded_grey(images)
        ring = (_box_sums(grey, _PATCH) - _box_sums(grey[..., 1:-1, 1:-1], 3)) / 16
        # Dark blemishes are bright ones in the negative.
        maps = [*_contrasts(grey, ring), *_contrasts(-grey, -ring)]
        white = nn.functional.conv2d(grey, self.whitening.to(grey.device))
        maps.append(white.square_().sum(1).add_(1e-6).log_() / 8)
        worst = torch.stack([scores.flatten(1).amax(1) for scores in maps], 1)
        # Rounding to a coarse grid keeps equal images equal, whatever their batches.
        return worst.mul_(512).round_()


class Saturation(ImageView):
    """Whether each place holds a white pixel, and then whether it holds a black one."""

    def describe(self, images: Tensor) -> Tensor:
        flags = torch.stack([images.amax(1) > 0.998, images.amin(1) < 0.002], 1).float()
        cells = [min(side, _MAX_CELLS) for side in flags.shape[2:]]
        return nn.functional.adaptive_max_pool2d(flags, cells).flatten(1)


def _padded_grey(images: Tensor) -> Tensor:
    grey = images.mean(1, keepdim=True)
    return nn.functional.pad(grey, [_PATCH // 2] * 4, "replicate")


def _box_sums(images: Tensor, side: int) -> Tensor:
    """Sum each square of pixels, one axis at a time, which is quicker than pooling."""
    return images.unfold(2, side, 1).sum(-1).unfold(3, side, 1).sum(-1)


def _contrasts(padded: Tensor, ring: Tensor) -> list[Tensor]:
    """Map how much brighter than their surroundings a pixel and a 3 × 3 block are.

    `ring` is the mean of the 16 pixels around each block.
    """
    height, width = (side - _PATCH + 1 for side in padded.shape[2:])

    def moved(steps: list[tuple[int, int]]) -> list[Tensor]:
        return [
            padded[..., 2 + a : 2 + a + height, 2 + b : 2 + b + width] for a, b in steps
        ]

    (centre,), sides, corners = moved([(0, 0)]), moved(_SIDES), moved(_CORNERS)
    beside = reduce(torch.maximum, sides)
    block = reduce(torch.minimum, [centre, *sides, *corners])
    return [
        centre - beside,
        centre - reduce(torch.maximum, [beside, *corners]),
        block - ring,
        block,
    ]


def _flagged(view: ImageView, pilot: Chunk) -> Conditions:
    """Take each column of a view of zeros and ones, unless it is nearly constant."""
    totals, n_rows = view.codes(pilot).sum(0).double().cpu().numpy(), len(pilot.rows)
    columns = np.flatnonzero(np.minimum(totals, n_rows - totals) >= MIN_EVENT_ROWS)
    ones = np.ones(len(columns))
    return Conditions(view, columns, ones, ones, totals[columns] / n_rows)


def defects(pool: Pool, sources: Sources) -> Plan:
    layout, pilot = sources.layout, pool.pilot
    assert layout is not None
    kinds = {
        "anywhere": in_upper_tails(Blemishes.learn(layout, pilot), pool, widest=0.2),
        "saturated": _flagged(Saturation.learn(layout, pilot), pilot),
    }
    plans = {name: Plan(count_statistics(name, kinds[name], pool)) for name in kinds}
    return Plan(members=plans, weights=[3, 1])


MEMBERS["defects"] = Member(weights={"images": 2}, plan=defects, applies=has_images)
