"""Views of images that need no training."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Self

import torch
from torch import Tensor, nn

from ..._backend.encoders import Encoder
from ..._backend.images import ImageLayout, shrink
from ..._backend.pool import Chunk
from ..modules import on_device
from ..networks import ScaledEncoder
from .columns import Components

_TINY = 1e-6
_DIRECTIONS = 8
_CELLS = 6
_MAX_SIDE = 32
_SUMMARIES = (
    *("darkest pixel", "brightest pixel", "brightness", "contrast"),
    *("share of black", "share of white", "mid-tones", "shadows"),
    *("sharpness", "fine detail", "horizontal detail", "vertical detail", "roughness"),
    *("evenness of detail", "grain", "direction of edges", "slant of edges"),
    *(
        "vertical position",
        "horizontal position",
        "height",
        "width",
        "tilt",
        "asymmetry",
    ),
)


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
        # An edge counts toward the directions within 45 degrees of its own.
        slopes = torch.cat([across, down, across.hypot(down)], 1).flatten(2)
        strengths = (_directions().to(grey) @ slopes).clamp_min_(0)
        rows, columns = (_windows(side).to(grey) for side in (height, width))
        cells = rows.T @ (strengths.unflatten(2, (height, width)) @ columns)
        return nn.functional.normalize(cells.flatten(1).sqrt_())


def edge_components(layout: ImageLayout, pilot: Chunk) -> Encoder:
    """Return the edges in few enough dimensions for neighbours to be alike."""
    return Components.learn(Edges.learn(layout, pilot), pilot, 30)


@cache
def _directions() -> Tensor:
    angles = torch.arange(_DIRECTIONS).float() * (2 * math.pi / _DIRECTIONS)
    return torch.stack([angles.cos(), angles.sin(), torch.full_like(angles, -0.7)], 1)


@cache
def _windows(side: int) -> Tensor:
    """Return overlapping Gaussian weights, shape (side, cells)."""
    cells = min(_CELLS, side)
    places = (torch.arange(side).float() + 0.5) * cells / side - 0.5
    gaps = places[:, None] - torch.arange(cells).float()
    return torch.where(gaps.abs() < 2.5, (-2 * gaps.square()).exp(), 0.0)


class Summaries(ImageView):
    """About two dozen numbers on tone, texture and geometry: how the image was made."""

    @property
    def names(self) -> list[str]:
        channels = range(self.layout.channels) if self._has_colour else ()
        tints = [
            f"{what} of channel {i}" for what in ("tint", "contrast") for i in channels
        ]
        return [*_SUMMARIES, *tints]

    @property
    def _has_colour(self) -> bool:
        return 1 < self.layout.channels <= 4

    def describe(self, images: Tensor) -> Tensor:
        grey = images.mean(1)
        low, high = grey.amin((1, 2), keepdim=True), grey.amax((1, 2), keepdim=True)
        unit = (grey - low) / (high - low + _TINY)
        measures = [low.flatten(), high.flatten(), _mean(grey), grey.std((1, 2))]
        measures += [*_tone(unit), *_texture(unit), *_geometry(unit)]
        if self._has_colour:
            tints = images - grey[:, None]
            measures += [*tints.mean((2, 3)).T, *tints.std((2, 3)).T]
        return torch.stack(measures, 1)


def _mean(values: Tensor) -> Tensor:
    return values.float().mean((1, 2))


def _ratio(top: Tensor, bottom: Tensor) -> Tensor:
    return top / (bottom + _TINY)


def _tone(unit: Tensor) -> list[Tensor]:
    """The shares of darkest and brightest pixels, and of mid-tones."""
    return [
        _mean(unit < 0.003),
        _mean(unit > 0.97),
        _ratio(_mean(unit * (1 - unit)), _mean(unit)),
        _ratio(_mean(unit.sqrt()), _mean(unit)),
    ]


def _texture(unit: Tensor) -> list[Tensor]:
    """Ratios of energy at fine scales, which noise, blur and resampling all move."""
    across, down = unit.diff(dim=2), unit.diff(dim=1)
    corner = across.diff(dim=1)
    horizontal, vertical, diagonal = (_mean(d.square()) for d in (across, down, corner))
    slopes, corners = horizontal + vertical, _mean(corner.abs())
    slant = (across[:, 1:] + across[:, :-1]) * (down[:, :, 1:] + down[:, :, :-1])
    return [
        _ratio(slopes, unit.var((1, 2))),
        _ratio(diagonal, slopes),
        _ratio(_mean(across.diff(dim=2).square()), horizontal),
        _ratio(_mean(down.diff(dim=1).square()), vertical),
        _ratio(corners, _mean(across.abs()) + _mean(down.abs())),
        _ratio(corners, diagonal.sqrt()),
        _mean((corner.abs() + 1e-3).log()),
        _ratio(horizontal, vertical),
        _ratio(_mean(slant), slopes),
    ]


def _geometry(unit: Tensor) -> list[Tensor]:
    """The centre, extent and tilt of the brightness, and its left-right symmetry."""
    mass = _ratio(unit, unit.sum((1, 2), keepdim=True))
    y = torch.linspace(-1, 1, unit.shape[1]).to(unit)
    x = torch.linspace(-1, 1, unit.shape[2]).to(unit)
    by_y, by_x = mass.sum(2), mass.sum(1)
    centre_y, centre_x = by_y @ y, by_x @ x
    extent_y, extent_x = by_y @ y**2 - centre_y**2, by_x @ x**2 - centre_x**2
    tilt = _ratio(
        mass @ x @ y - centre_x * centre_y, (extent_x * extent_y).abs().sqrt()
    )
    asymmetry = _ratio(_mean((unit - unit.flip(2)).square()), unit.var((1, 2)))
    return [centre_y, centre_x, extent_y, extent_x, tilt, asymmetry]


@dataclass(eq=False)
class ReconstructionError(Encoder):
    """What an autoencoder's codes leave out of each row."""

    codes_of: Encoder
    encoder: ScaledEncoder
    decoder: nn.Module

    @torch.no_grad()
    def _encode(self, chunk: Chunk) -> Tensor:
        step = max(1, 2**17 // chunk.rows.shape[1])
        rows, codes = super()._encode(chunk), self.codes_of.codes(chunk)
        encoder, decoder = (
            on_device(n, chunk.device) for n in (self.encoder, self.decoder)
        )
        errors = [
            (decoder(z) - encoder.normalise(x))
            .flatten(1)
            .abs()
            .clamp_max(1e9)
            .square()
            .mean(1)
            for x, z in zip(rows.split(step), codes.split(step), strict=True)
        ]
        return torch.cat(errors)[:, None]
