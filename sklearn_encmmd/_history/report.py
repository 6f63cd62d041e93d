"""What is said of a history, on a terminal or on a page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import __version__
from .._explain.report.outline import short
from .._explain.report.page import template
from .._explain.report.text import note_section, section, wrapped
from .._notes import Note, printable
from .findings import PeriodFinding
from .history import History

_SHADES = 4, 8, 16, 32  # the deviations at which the map gets darker
_MAP_ROWS = 60


class Section(NamedTuple):
    title: str
    findings: Sequence[PeriodFinding]
    period: int | None = None  # which is marked on its charts
    is_change: bool = True  # Then it is marked on the map too.


@dataclass(frozen=True)
class Report:
    subject: str
    verdict: str
    sections: Sequence[Section]
    notes: Sequence[Note]
    names: Sequence[str]  # of the periods
    deviations: dict[str, np.ndarray]  # of each column, in each period
    legend: str

    def as_text(self, most: int) -> str:
        """Show at most so many findings in a section."""
        lines = [self.subject, "", self.verdict]
        for title, findings, *_ in self.sections:
            entries = [wrapped(short(f.summary, 400), "  - ") for f in findings]
            lines += section(title, entries, most)
        return "\n".join(map(printable, [*lines, *note_section("Notes", self.notes)]))

    def as_page(self, whole: bool = True) -> str:
        rows = sorted(
            self.deviations.items(), key=lambda row: -row[1].clip(max=64).sum()
        )
        page = template("history.html").render(
            report=self,
            rows=[
                (name, [_runs(z >= s) for s in _SHADES]) for name, z in rows[:_MAP_ROWS]
            ],
            shades=_SHADES,
            line=_line,
            whole=whole,
            version=__version__,
        )
        # A file name that is not UTF-8 holds surrogates, which could not be written.
        return page.lstrip().encode(errors="replace").decode()


def by_column(history: History, deviations: np.ndarray) -> dict[str, np.ndarray]:
    """Take (periods, measures), and keep the largest deviation of each column."""
    largest: dict[str, np.ndarray] = {}
    for measure, sizes in zip(history.measures, np.abs(deviations).T, strict=True):
        if measure.kind != "link":
            name = measure.columns[0] if measure.columns else "(rows)"
            largest[name] = np.fmax(largest.get(name, 0), sizes)
    return largest


def _runs(flags: np.ndarray) -> str:
    """Trace the flagged periods as an SVG path, in a box of one unit a period."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return "".join(f"M{a} 0H{b}V1H{a}z" for a, b in edges.reshape(-1, 2))


def _line(finding: PeriodFinding) -> str:
    """Trace a finding's measure as an SVG path, in a box that is 50 high."""
    places = np.flatnonzero(~np.isnan(finding._values))
    values = finding._values[places]
    heights = 48 - 46 * (values - values.min()) / (np.ptp(values) or 1)
    return "M" + " ".join(
        f"{x}.5 {y:.0f}" for x, y in zip(places, heights, strict=True)
    )
