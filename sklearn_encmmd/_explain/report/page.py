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
from ..._extras import import_extra
from ..summaries import percent
from .outline import Outline, measures, short

if TYPE_CHECKING:
    from jinja2 import Template

    from ..explanation import Explanation


def as_page(found: "Explanation", names: tuple[str, str]) -> str:
    script = _source("sort.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return _filled(found, names, whole=True, script=script, script_hash=digest)


def as_fragment(found: "Explanation") -> str:
    """Return the top of the page for a notebook, with the rest folded away."""
    return _filled(found, ("X", "Y"), whole=False)


def _filled(found: "Explanation", names: tuple[str, str], **parts: object) -> str:
    charts = zip(found.columns, found._histograms, strict=False)
    page = _template().render(
        found=found,
        result=found.result,
        outline=Outline(found),
        names=names,
        columns=[(c, h) for c, h in charts if c.adjusted_pvalue <= found.result.alpha],
        version=__version__,
        style=_source("page.css"),
        **parts,
    )
    # A file name that is not UTF-8 holds surrogates, which could not be written.
    return page.lstrip().encode(errors="replace").decode()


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
        "short": short,
        "dots": _dots,
        "measures": measures,
        "basename": lambda path: PurePath(path).name,
    }
    return environment.from_string(_source("page.html"))


def _source(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _steps(shares: np.ndarray, tallest: float) -> str:
    """Trace a histogram as an SVG path in a box of 240 by 50."""
    heights = 50 - 48 * shares / (tallest or 1)
    edges = np.linspace(0, 240, len(shares) + 1)[1:]
    steps = (f"V{y:.1f}H{x:.0f}" for y, x in zip(heights, edges, strict=True))
    return f"M0 50{''.join(steps)}V50"


def _dots(points: np.ndarray) -> str:
    """Trace points of the unit square as an SVG path in a box of 240 by 150."""
    places = np.nan_to_num(points).clip(0, 1) * [232, -142] + [4, 146]
    return "".join(f"M{x:.1f} {y:.1f}h0" for x, y in places)


def _png(pixels: np.ndarray) -> str:
    image, file = import_extra("PIL.Image", "report").fromarray(pixels), io.BytesIO()
    image.save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
