"""Fill the template. All that comes from the user's data is escaped by Jinja."""

import base64
import hashlib
import io
import math
from functools import cache
from importlib.resources import files
from pathlib import PurePath
from typing import TYPE_CHECKING

import numpy as np

from ... import __version__
from ..._extras import import_extra
from ..finding import Finding, Scatter
from ..histograms import Histogram, bars
from ..summaries import percent
from .outline import Outline, in_two_lines, short

if TYPE_CHECKING:
    from jinja2 import Template

    from ..explanation import Explanation


def as_page(found: "Explanation", names: tuple[str, str]) -> str:
    script = _source("sort.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return _filled(found, names, whole=True, script=script, script_hash=digest)


def as_fragment(found: "Explanation") -> str:
    """Return the top of the page for a notebook, with the rest folded away."""
    # A notebook styles tables too, in white if its theme is dark. Its rules are undone, and
    # ours outweigh them by naming an id.
    style = ".encmmd :where(:not(svg *)) { all: revert; }\n" + _source("page.css")
    style = style.replace(".encmmd", ".encmmd:not(#_)")
    return _filled(found, ("X", "Y"), whole=False, style=style)


def _filled(found: "Explanation", names: tuple[str, str], **parts: object) -> str:
    outline, charts = Outline(found), found._histograms
    page = template("page.html").render(
        found=found,
        result=found.result,
        outline=outline,
        findings=zip(outline.findings, _charts(outline.findings), strict=True),
        names=names,
        columns=[(c, charts[c.name]) for c in outline.columns if c.name in charts],
        version=__version__,
        **parts,
    )
    # A file name that is not UTF-8 holds surrogates, which could not be written.
    return page.lstrip().encode(errors="replace").decode()


def _charts(findings: list[Finding]) -> list[Histogram | Scatter | None]:
    """Give each finding its own chart, or else bars of its shares on a common scale."""
    bare = [
        f for f in findings if not (f._chart or f._is_keyed or math.isnan(f.share_y))
    ]
    full = max((max(f.share_x, f.share_y) or 1.0 for f in bare), default=1.0)
    drawn = {f: bars({"such rows": (f.share_x, f.share_y)}) for f in bare}
    return [drawn[f]._replace(full=full) if f in drawn else f._chart for f in findings]


@cache
def template(name: str) -> "Template":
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
        "in_two_lines": in_two_lines,
        "basename": lambda path: PurePath(path).name,
    }
    return environment.from_string(_source(name), {"style": _source("page.css")})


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
