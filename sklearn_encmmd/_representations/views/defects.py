"""Small local defects in a minority of the images: dead pixels, stamps and scratches."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import torch
from torch import Tensor, nn

from ..._backend.images import ImageLayout
from ..._backend.pool import Chunk
from .pictures import ImageView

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
        return replace(
            view, whitening=(axes * gains).T.float().unflatten(1, (1, _PATCH, -1))
        )

    def describe(self, images: Tensor) -> Tensor:
        assert self.whitening is not None
        grey = _padded_grey(images)
        ring = (_box_sums(grey, _PATCH) - _box_sums(grey[..., 1:-1, 1:-1], 3)) / 16
        maps = [*_contrasts(grey, ring), *_contrasts(-grey, -ring)]
        white = nn.functional.conv2d(grey, self.whitening.to(grey.device))
        maps.append(white.square_().sum(1).add_(1e-6).log_() / 8)
        # Rounding to a coarse grid keeps equal images equal, whatever their batches.
        return (
            torch.stack([own.flatten(1).amax(1) for own in maps], 1).mul_(512).round_()
        )


class Saturation(ImageView):
    """Whether each place holds a white pixel, and then whether it holds a black one."""

    def describe(self, images: Tensor) -> Tensor:
        flags = torch.stack([images.amax(1) > 0.998, images.amin(1) < 0.002], 1).float()
        cells = [min(side, _MAX_CELLS) for side in flags.shape[2:]]
        return nn.functional.adaptive_max_pool2d(flags, cells).flatten(1)


def _padded_grey(images: Tensor) -> Tensor:
    return nn.functional.pad(
        images.mean(1, keepdim=True), [_PATCH // 2] * 4, "replicate"
    )


def _box_sums(images: Tensor, side: int) -> Tensor:
    """Sum each square of pixels, one axis at a time, which is quicker than pooling."""
    for axis in 2, 3:
        length = images.shape[axis] - side + 1
        images = reduce(
            torch.add, (images.narrow(axis, i, length) for i in range(side))
        )
    return images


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
