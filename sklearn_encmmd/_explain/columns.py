"""Which columns differ, each by itself, and in what way."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from .._engine.pool import Pool
from .._notes import note
from .causes.sheet import Sheet
from .causes.signals import Signal
from .histograms import Histogram, histogram
from .measures import Measures, measure
from .summaries import Clue, summarise

_SUMMARY_ROWS = 2**18
_SUMMARY_VALUES = 2**24
_ALWAYS_DRAWN, _MAX_DRAWN = 32, 250


class ColumnChange(NamedTuple):
    """How one column differs between the samples."""

    name: str
    kind: str
    adjusted_pvalue: float
    size: float
    summary: str


def compare_columns(
    pool: Pool, sheet: Sheet, signals: Iterable[Signal], clues: Mapping[int, Clue]
) -> tuple[tuple[ColumnChange, ...], list[Histogram], tuple[Measures, ...]]:
    """Describe and draw each column by its clearest signal, unless `clues` has a better one."""
    best: dict[int, Signal] = {}
    for signal in sorted(signals, key=lambda signal: -signal.score):
        best.setdefault(signal.columns[0], signal)
    samples = _cells_to_summarise(pool)
    changes, histograms, measures = [], list[Histogram](), []
    for i, signal in best.items():
        heading = sheet.headings[i]
        x, y = (np.sort(sheet.ordered.rounded_column(s[:, i], i)) for s in samples)
        clue = clues.get(i, signal.clue)
        if signal.clue.aspect == "missing" and not clue.term:
            clue = signal.clue
        size, summary = summarise(heading, x, y, clue)
        kind = heading.type.kind
        changes.append(ColumnChange(heading.name, kind, signal.pvalue, size, summary))
        measures.append(measure(heading, x, y))
        # Of a wide table, only the columns that may differ are ever shown.
        if len(histograms) < (_MAX_DRAWN if signal.pvalue < 0.5 else _ALWAYS_DRAWN):
            histograms.append(histogram(heading, x, y))
    return tuple(changes), histograms, tuple(measures)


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
