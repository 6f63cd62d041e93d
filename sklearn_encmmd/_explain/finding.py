"""One cause of a difference, as a person would say it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .examples import Examples
from .histograms import Histogram


class Scatter(NamedTuple):
    """Two columns against each other, for a change that neither shows by itself."""

    names: tuple[str, str]
    x: np.ndarray  # (points, 2) of the first sample, each axis scaled to [0, 1]
    y: np.ndarray
    ends: tuple[tuple[str, str], tuple[str, str]]  # the values at each axis's ends


@dataclass(frozen=True, eq=False)
class Finding:
    """One cause of a difference. `Explanation.findings` describes the fields."""

    summary: str
    kind: str
    columns: tuple[str, ...]
    share_x: float
    share_y: float
    adjusted_pvalue: float
    rows_x: np.ndarray = field(repr=False)
    rows_y: np.ndarray = field(repr=False)
    _chart: Histogram | Scatter | None = field(default=None, repr=False)
    _examples: Examples | None = field(default=None, repr=False)
    _is_keyed: bool = field(default=False, repr=False)  # It holds in each of its rows.


def largest_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Sort findings by the share of the rows that has moved."""
    return tuple(sorted(findings, key=lambda f: -abs(f.share_y - f.share_x)))
