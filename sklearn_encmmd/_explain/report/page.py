"""Fill the template. All that comes from the user's data is escaped by Jinja."""

import base64
import hashlib
import io
from functools import cache
from importlib.resources import files
from pathlib import PurePath
from typing import TYPE_CHECKING

import numpy as np

from ... import __version__
from ..._data.schema import ImageLayout
from ..._extras import import_extra
from ..summaries import percent

if TYPE_CHECKING:
    from jinja2 import Template

    from ..explanation import Explanation


def render(found: "Explanation", names: tuple[str, str], examples: bool) -> str:
    script = _source("sort.js")
    page = _template().render(
        found=found,
        result=found.result,
        names=names,
        examples=found._examples if examples else None,
        items=_typical_items(found),
        columns=list(zip(found.columns, found._histograms, strict=False)),
        heat_map=_heat_map(found.attributions),
        version=__version__,
        style=_source("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    # A file name that is not UTF-8 holds surrogates, which could not be written.
    return page.encode(errors="replace").decode()


@cache
def _template() -> "Template":
    jinja = import_extra("jinja2", "report")
    environment = jinja.Environment(
        autoescape=True,
        undefined=jinja.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "steps": _steps,
        "png": _png,
        "short": _short,
        "basename": lambda path: PurePath(path).name,
    }
    return environment.from_string(_source("page.html"))


def _source(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _typical_items(found: "Explanation") -> list[list[str]]:
    sides = (found.items_x, found.typical_of_x), (found.items_y, found.typical_of_y)
    return [[items[i] for i in order[:8]] if items else [] for items, order in sides]


def _short(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _steps(shares: np.ndarray, tallest: float) -> str:
    """Trace a histogram as an SVG path in a box of 240 by 50."""
    heights = 50 - 48 * shares / (tallest or 1)
    edges = np.linspace(0, 240, len(shares) + 1)[1:]
    steps = (f"V{y:.1f}H{x:.0f}" for y, x in zip(heights, edges, strict=True))
    return f"M0 50{''.join(steps)}V50"


def _heat_map(attributions: np.ndarray) -> np.ndarray | None:
    """Return an image that is dark where the pixels predict the difference."""
    layout = ImageLayout.from_shape(attributions.shape)
    if layout is None or not attributions.any():
        return None
    shares = layout.grey(attributions)
    return np.rint(255 - 255 * shares / shares.max()).astype(np.uint8)


def _png(pixels: np.ndarray) -> str:
    image, file = import_extra("PIL.Image", "report").fromarray(pixels), io.BytesIO()
    image.thumbnail((256, 256))
    image.save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
