"""Which columns differ, each by itself, and in what way."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from .._engine.pool import Pool
from .._notes import note
from .causes.sheet import Sheet
from .causes.signals import Signal
from .histograms import Histogram, histogram
from .summaries import (
    Clue,
    count_each,
    distinct_values,
    ks_distance,
    summarise,
    without_missing,
)
from .table import Heading

_SUMMARY_ROWS = 2**18
_SUMMARY_VALUES = 2**24
_ALWAYS_DRAWN, _MAX_DRAWN = 32, 250
_PSI_BINS = 10
_LEAST_SHARE = 1e-4  # An empty bin would make the index infinite.


class ColumnChange(NamedTuple):
    """How one column differs between the samples."""

    name: str
    kind: str
    adjusted_pvalue: float
    size: float
    summary: str


class Measures(NamedTuple):
    """The measures that people are asked to report. `Explanation.to_frame` defines them."""

    psi: float
    ks: float
    smd: float


def compare_columns(
    pool: Pool, sheet: Sheet, signals: Iterable[Signal], clues: Mapping[int, Clue]
) -> tuple[tuple[ColumnChange, ...], dict[str, Histogram], dict[str, Measures]]:
    """Describe and draw each column by its clearest signal, unless `clues` has a better one."""
    best: dict[int, Signal] = {}
    for signal in sorted(signals, key=lambda signal: -signal.score):
        best.setdefault(signal.columns[0], signal)
    samples = _cells_to_summarise(pool)
    changes, histograms, measures = [], dict[str, Histogram](), {}
    for i, signal in best.items():
        heading = sheet.headings[i]
        x, y = (np.sort(sheet.ordered.rounded_column(s[:, i], i)) for s in samples)
        clue = clues.get(i, signal.clue)
        if signal.clue.aspect == "missing" and not clue.term:
            clue = signal.clue
        size, summary = summarise(heading, x, y, clue)
        kind = heading.type.kind
        changes.append(ColumnChange(heading.name, kind, signal.pvalue, size, summary))
        measures[heading.name] = measure(heading, x, y)
        # Of a wide table, only the columns that may differ are ever shown.
        if len(histograms) < (_MAX_DRAWN if signal.pvalue < 0.5 else _ALWAYS_DRAWN):
            histograms[heading.name] = histogram(heading, x, y)
    return tuple(changes), histograms, measures


def _cells_to_summarise(pool: Pool) -> list[np.ndarray]:
    """Return as many of each sample's cells as are quick to read."""
    count = min(_SUMMARY_ROWS, max(64, _SUMMARY_VALUES // len(pool.categorical)))
    if count < max(pool.sizes):
        note(
            "subsampled",
            f"The columns' summaries are of at most {count:,} rows a side.",
        )
    elif pool.samples[0].table:
        return [sample.table.cells for sample in pool.samples if sample.table]
    return [pool.cells(rows) for rows in pool.choose_from_each(count, "summaries")]


def measure(heading: Heading, x: np.ndarray, y: np.ndarray) -> Measures:
    """Measure a column's change, from each sample's sorted cells."""
    known = without_missing(x, y)
    starts = distinct_values(known)
    if not heading.type.has_levels and len(starts) > _PSI_BINS and len(known[0]):
        places = np.arange(1, _PSI_BINS) * (len(known[0]) - 1) // _PSI_BINS
        starts = np.append(-np.inf, np.nextafter(known[0][places], np.inf))
    counts, sizes = count_each(starts, known), np.array([len(x), len(y)])
    shares = np.column_stack([counts, sizes - counts.sum(1)]) / sizes[:, None]
    before, after = np.maximum(shares, _LEAST_SHARE)
    psi = float((after - before) @ np.log(after / before))
    if heading.type.has_levels or not all(map(len, known)):
        return Measures(psi, np.nan, np.nan)
    return Measures(psi, ks_distance(*known), _smd(*known))


def _smd(x: np.ndarray, y: np.ndarray) -> float:
    if min(len(x), len(y)) < 2:
        return np.nan
    # Dividing by the reach first keeps the squares from overflowing.
    reach = np.abs([x[0], x[-1], y[0], y[-1]]).max() or 1.0
    x, y = x / reach, y / reach
    gap, spread = y.mean() - x.mean(), np.sqrt((x.var(ddof=1) + y.var(ddof=1)) / 2)
    return float(gap / spread if spread else gap and np.sign(gap) * np.inf)
