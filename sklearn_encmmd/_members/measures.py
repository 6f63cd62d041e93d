"""Measures of an image that a person would name, and the images that are extreme in each.

The member "measures" tests those of the pixels, and "sizes" those of the files.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._data.schema import ImageLayout
from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.pool import Chunk, Pool
from .events import (
    MIN_EVENT_ROWS,
    Conditions,
    Interval,
    above,
    count_statistics,
    in_codes,
)
from .groups import WIDEST
from .member import MEMBERS, Member, Sources, has_images
from .shared import once_a_pool
from .summaries import Summaries, summary_view

_GREY = 0.004  # An image with less colour is within one 8-bit step of grey.
_GRID = 2**14  # Rounding keeps equal images equal, whatever their batches.


class Measure(NamedTuple):
    """A number for each row, and the words for the rows in which it is low and high."""

    name: str
    low: str
    high: str
    is_exact: bool = False  # whether it is a fact of the file, whatever the image shows


_OF_PIXELS = (
    Measure("brightness", "darker", "brighter"),
    Measure("brightest pixel", "darker", "brighter"),
    Measure("contrast", "washed out", "higher in contrast"),
    Measure("sharpness", "blurred", "grainier"),
    Measure("fine detail", "blurred", "grainier"),
    Measure("grain", "blurred", "grainier"),
)
_OF_COLOURS = (
    Measure("", "in colour", "greyscale", is_exact=True),
    Measure("saturation", "paler", "more colourful"),
    Measure("red less blue", "bluer", "redder"),
)
_OF_FILES = (
    Measure("number of pixels", "smaller", "larger", is_exact=True),
    Measure("width over height", "narrower", "wider", is_exact=True),
)


@dataclass(eq=False)
class ImageMeasures(Encoder):
    """The measures of each image. Only those of brightness change when it is dimmed."""

    summaries: Summaries
    has_sizes: bool

    @property
    def measures(self) -> tuple[Measure, ...]:
        return _OF_PIXELS + _OF_COLOURS * self._is_rgb + _OF_FILES * self.has_sizes

    @property
    def _is_rgb(self) -> bool:
        return self.summaries.layout.channels in (3, 4)

    def _encode(self, chunk: Chunk) -> Tensor:
        view = self.summaries
        of = dict(zip(view.names, view.codes(chunk).double().T, strict=True))
        black = min(0.0, -view.low / view.span)
        mean, brightest = of["brightness"] - black, of["brightest pixel"] - black
        scale = brightest.clamp_min(0.01)
        contrast = (of["brightest pixel"] - of["darkest pixel"]) / scale
        values = [mean / (1 - black), brightest / (1 - black), contrast]
        values += [of["sharpness"], of["fine detail"], of["grain"].exp()]
        if self._is_rgb:
            tints, spreads = (
                torch.stack([of[f"{what} of channel {i}"] for i in range(3)])
                for what in ("tint", "contrast")
            )
            colour = (tints.var(0) + spreads.square().mean(0)).sqrt() / scale
            values += [(colour < _GREY).double(), colour, (tints[0] - tints[2]) / scale]
        if chunk.image_sizes is not None:
            height, width = torch.from_numpy(chunk.image_sizes).to(mean).T
            values += [width * height, width / height]
        return torch.stack(values, 1).mul_(_GRID).round_().div_(_GRID)


def _both_tails(column: int, values: np.ndarray) -> list[Interval]:
    """Cut sorted values at many places, and on both sides of one that several rows share."""
    sizes = np.geomspace(1, max(1, WIDEST * len(values)), 32).astype(int) - 1
    lows, highs = values[sizes].tolist(), values[-1 - sizes].tolist()
    tails = [(-np.inf, cut) for cut in lows] + [(cut, np.inf) for cut in highs]
    below = [(-np.inf, float(np.nextafter(cut, -np.inf))) for cut in lows]
    return tails + below + list(map(above, highs))


@once_a_pool
def extreme_images(pool: Pool, layout: ImageLayout) -> Conditions:
    """Return events such as that an image is dark. Their `source` is an `ImageMeasures`."""
    view = ImageMeasures(summary_view(pool, layout), pool.pilot.image_sizes is not None)
    events = in_codes(view, pool, _both_tails)
    least = (MIN_EVENT_ROWS - 1) / len(pool.pilot_index)
    return events.subset((events.rates > least) & (events.rates <= WIDEST))


def _scan(name: str, wanted: tuple[Measure, ...], pool: Pool, sources: Sources) -> Plan:
    if sources.layout is None:
        return Plan()
    events = extreme_images(pool, sources.layout)
    assert isinstance(events.source, ImageMeasures)
    is_wanted = np.array([measure in wanted for measure in events.source.measures])
    return Plan(count_statistics(name, events.subset(is_wanted[events.columns]), pool))


MEMBERS["measures"] = Member(
    weights={"images": 2},
    plan=partial(_scan, "measures", _OF_PIXELS + _OF_COLOURS),
    applies=has_images,
)
MEMBERS["sizes"] = Member(
    weights={"images": 1},
    plan=partial(_scan, "sizes", _OF_FILES),
    applies=lambda reference: reference.chunk.image_sizes is not None,
)
