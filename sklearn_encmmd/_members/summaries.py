"""How an image was made: its tone, texture, geometry and reconstruction error."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from .._data.schema import ImageLayout
from .._encoders.modules import on_device
from .._encoders.networks import ScaledEncoder
from .._encoders.scores import Joined, NormalScores
from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.pool import Chunk, Pool
from .._engine.readouts import ridge
from .columns import shape_of_each
from .member import MEMBERS, Member, Sources, has_images
from .pixels import ImageView
from .shared import feature_plan, largest_gap, once_a_pool

_TINY = 1e-6
_SUMMARIES = (
    *("darkest pixel", "brightest pixel", "brightness", "contrast"),
    *("share of black", "share of white", "mid-tones", "shadows"),
    *("sharpness", "fine detail", "horizontal detail", "vertical detail", "roughness"),
    *("evenness of detail", "grain", "direction of edges", "slant of edges"),
    *("vertical position", "horizontal position", "height", "width"),
    *("tilt", "asymmetry"),
)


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
        # In float32, the tilt of a thin line would be rounding error, which varies by batch.
        measures += [*_tone(unit), *_texture(unit), *_geometry(unit.double())]
        if self._has_colour:
            tints = images - grey[:, None]
            measures += [*tints.mean((2, 3)).T, *tints.std((2, 3)).T]
        return torch.stack(measures, 1).float()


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
        encoder = on_device(self.encoder, chunk.device)
        decoder = on_device(self.decoder, chunk.device)
        errors = []
        for x, z in zip(rows.split(step), codes.split(step), strict=True):
            gaps = (decoder(z) - encoder.normalise(x)).flatten(1)
            errors.append(gaps.clamp(-1e9, 1e9).square().mean(1, keepdim=True))
        return torch.cat(errors)


@once_a_pool
def summary_view(pool: Pool, layout: ImageLayout) -> Summaries:
    return Summaries.learn(layout, pool.pilot)


def summaries(pool: Pool, sources: Sources) -> Plan:
    assert sources.layout is not None
    measures: list[Encoder] = [summary_view(pool, sources.layout)]
    if sources.error:
        measures.append(sources.error)
    scores = NormalScores.learn(Joined(measures), pool.pilot, pool.tolerance)
    scans = largest_gap(
        pool, location=scores.codes, shape=partial(shape_of_each, scores)
    )
    together = feature_plan(ridge, pool, together=scores.codes)
    return Plan([*together.statistics, *scans.statistics])


MEMBERS["summaries"] = Member(
    weights={"images": 2}, plan=summaries, applies=has_images, needs_encoder=has_images
)
