"""Name what happened to one column: first to its missing cells, then to the others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..histograms import bars
from .cause import Cause, Remainder
from .levels import of_levels
from .numbers import of_numbers
from .signals import Signal


def of_column(left: Remainder, column: int, signals: Sequence[Signal]) -> Cause:
    """Take the signals that remain, the clearest first. Some are of this column alone."""
    type_, aspects = left.sheet.headings[column].type, dict[str, Signal]()
    for signal in filter(is_single, signals):
        if signal.columns == (column,):
            aspects.setdefault(signal.clue.aspect, signal)
    # A word among numbers leaves its cell without a number, but the word is what to report.
    if "term" in aspects and (type_.kind != "text" or "missing" not in aspects):
        return _words(left, column, aspects["term"])
    if "missing" in aspects:
        return of_missing(left, column, signals)
    if type_.has_levels:
        return of_levels(left, column, aspects.get("form"))
    return of_numbers(left, column, aspects)


def is_single(signal: Signal) -> bool:
    return len(signal.columns) == 1 and signal.clue.aspect != "relation"


def _words(left: Remainder, column: int, signal: Signal) -> Cause:
    sheet, flags = left.sheet, signal.read(frozenset())
    assert signal.clue.term
    what = f"contains {signal.clue.term[0]!r}"
    chart = bars({"with the term": sheet.shares(flags)})
    cause = Cause("words", (column,), what, "", flags, clue=signal.clue, chart=chart)
    if sheet.headings[column].type.kind == "text":
        return cause
    strays = np.isnan(sheet.cells[column]) | (sheet.chunk.texts[column] != "")
    return replace(cause, cells=strays)


def of_missing(left: Remainder, column: int, signals: Sequence[Signal]) -> Cause:
    """Gather the columns that have gained or lost their missing cells in the same rows."""
    sheet, rows = left.sheet, left.rows([column])
    flags = cells = np.isnan(sheet.cells[column])
    columns, gap = [column], sheet.gap(flags)
    for signal in signals:
        if signal.clue.aspect == "missing" and (other := signal.columns[0]) != column:
            own = np.isnan(sheet.cells[other])
            alone, both = sheet.gap(own), sheet.gap(own & flags)
            if both * gap > 0.7 * gap**2 and abs(both) > 0.7 * abs(alone):
                columns, flags, cells = [*columns, other], flags & own, cells | own
    cause = Cause("missing", tuple(sorted(columns)), "missing", "", flags, cells)
    if len(columns) > 1:
        names = [sheet.headings[i].name for i in cause.columns]
        shares = map(sheet.shares, np.isnan(sheet.cells[list(cause.columns)]))
        chart = bars(dict(zip(names, shares, strict=True)))
        cause = replace(cause, what="missing together", chart=chart)
    return left.located(cause, rows)
