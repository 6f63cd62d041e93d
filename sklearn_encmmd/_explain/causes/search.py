"""Explain the clearest signal, set aside what that accounts for, and repeat.

Only the scan decides that something differs. All that is done here is to name its signals and
to merge them, so it cannot raise the chance of a false alarm.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._members.events import MISSING
from ..histograms import bars
from .cause import Cause, Remainder
from .levels import of_levels
from .links import of_link, of_segment
from .numbers import of_numbers
from .signals import Signal
from .whole_rows import Relations

_MAX_CAUSES = 10
_MAX_RELATIONS = 8
# Like a change within a segment, these add or lose no rows.
_OF_CELLS = "link", "renamed"
_OF_WHOLE_ROWS = "relation", "copies"
# These signals are often the symptoms of another, which should be explained first.
_DISCOUNTS = {"relation": 0.01, "copies": 0.5, "missing": 0.85}


class Explained(NamedTuple):
    cause: Cause
    signals: list[Signal]  # those that it accounts for, the clearest first
    followers: list[int]  # the other columns that differ only through it


def find_causes(
    left: Remainder, signals: Sequence[Signal], relations: list[Relations]
) -> Iterator[Explained]:
    """Take the significant signals, the clearest first, and yield their causes in turn."""
    gauge, named, n_found = _Gauge(left), set[int](), 0
    # These are costly to measure again, and one wrong cell raises those of many columns.
    related = {s.columns: s for s in signals[::-1] if s.clue.aspect == "relation"}
    clearest = sorted(related.values(), key=lambda s: -s.score)[:_MAX_RELATIONS]
    signals = [s for s in signals if s.clue.aspect != "relation" or s in clearest]
    for _ in range(_MAX_CAUSES):
        if not signals:
            return
        lead = max(signals, key=lambda signal: gauge.priority(signal, left))
        cause = _diagnose(left, lead, signals, relations, gauge)
        blamed = cause.columns[:1] if cause.kind == "link" else cause.columns
        left = left.without(blamed, cause.cells)
        rest = [signal for signal in signals if gauge.remains(signal, left)]
        followers: list[int] = []
        if not (cause.where or cause.kind in _OF_CELLS):
            left, rest, followers = _rebalance(left, cause, rest, gauge)
        if len(rest) == len(signals):
            rest.remove(lead)
        # An earlier cause that fitted only roughly leaves faint ones, which are not reported.
        clarity = left.sheet.chi_square(cause.flags, gauge.start.kept)
        is_faint = clarity < left.threshold / 2
        is_trace = cause.kind == "distribution" and cause.columns[0] in named
        if not (n_found and (is_faint or is_trace)):
            yield Explained(cause, [s for s in signals if s not in rest], followers)
            named.update(followers, cause.columns if cause.kind != "missing" else ())
            n_found += 1
        signals = rest


def _rebalance(
    left: Remainder, cause: Cause, signals: list[Signal], gauge: "_Gauge"
) -> tuple[Remainder, list[Signal], list[int]]:
    """Give both samples as many of a cause's rows, and see which signals go with them.

    Return what is left, its signals, and the other columns that followed the cause.
    """
    balanced = left.balanced(cause.flags if cause.strata is None else cause.strata)
    if cause.kind == "duplicated":
        # Copies make every count less certain than the scan took it to be.
        rest = [s for s in signals if gauge.score(s, balanced) > left.threshold]
        return balanced, rest, []
    gone = {signal for signal in signals if gauge.has_gone(signal, left, balanced)}
    # A column's surplus is negative if balancing has taken away most of its signals' scores.
    surplus: dict[int, float] = defaultdict(float)
    for signal in filter(_is_single, signals):
        effect = gauge.effect(signal, left, balanced)
        surplus[signal.columns[0]] += gauge.score(signal, left) * (effect - 0.5)
    moved = {s.columns[0] for s in gone if _is_single(s)} - set(cause.columns)
    followers = [i for i, value in surplus.items() if value < 0 and i in moved]
    if not followers:
        return left, [s for s in signals if s not in gone], []
    following = {s for s in signals if set(s.columns) & set(followers)}
    gone |= {s for s in following if gauge.effect(s, left, balanced) <= 0.7}
    rest = [s for s in signals if s not in gone]
    # Where cells were damaged rather than rows lost, balancing would distort other columns.
    if balanced.imbalance() <= left.imbalance():
        return balanced, [s for s in rest if gauge.remains(s, balanced)], followers
    return left, rest, followers


def _diagnose(
    left: Remainder,
    lead: Signal,
    signals: Sequence[Signal],
    relations: list[Relations],
    gauge: "_Gauge",
) -> Cause:
    """Name the cause of the `lead`. Of two columns, blame the one with more signals."""
    if lead.clue.aspect == "copies":
        flags, event = lead.read(frozenset()), "rows that have an exact copy"
        return Cause("duplicated", (), "", event, flags, label="copied")
    if _is_single(lead):
        return _of_column(left, lead.columns[0], signals)
    changed = {signal.columns[0] for signal in signals if _is_single(signal)}

    def blame(column: int) -> tuple[float, bool]:
        scores = (gauge.score(s, left) for s in signals if column in s.columns)
        return sum(scores), column in changed

    column = max(lead.columns, key=blame)
    if any(s.clue.aspect == "missing" and s.columns == (column,) for s in signals):
        return _of_column(left, column, signals)
    for condition in lead.clue.rule:
        if left.rules.conditions.high[condition] == MISSING:
            return _of_missing(left, left.rules.columns((condition,))[0], signals)
    if lead.clue.rule and (cause := of_segment(left, lead)):
        return cause
    if column in changed:
        return _of_column(left, column, signals)
    return of_link(left, lead, column, relations)


def _of_column(left: Remainder, column: int, signals: Sequence[Signal]) -> Cause:
    """Name what happened to a column, from the signals that remain, the clearest first."""
    type_, aspects = left.sheet.headings[column].type, dict[str, Signal]()
    for signal in filter(_is_single, signals):
        if signal.columns == (column,):
            aspects.setdefault(signal.clue.aspect, signal)
    # A word among numbers leaves its cell without a number, but the word is what to report.
    if "term" in aspects and (type_.kind != "text" or "missing" not in aspects):
        return _words(left, column, aspects["term"])
    if "missing" in aspects:
        return _of_missing(left, column, signals)
    if type_.has_levels:
        return of_levels(left, column, aspects.get("form"))
    return of_numbers(left, column, aspects)


def _is_single(signal: Signal) -> bool:
    return len(signal.columns) == 1 and signal.clue.aspect != "relation"


def _words(left: Remainder, column: int, signal: Signal) -> Cause:
    sheet, flags = left.sheet, signal.read(frozenset())
    assert signal.clue.term
    what, label = f"contains {signal.clue.term[0]!r}", "with the term"
    cause = Cause("words", (column,), what, "", flags, clue=signal.clue, label=label)
    if sheet.headings[column].type.kind == "text":
        return cause
    strays = np.isnan(sheet.cells[column]) | (sheet.chunk.texts[column] != "")
    return replace(cause, cells=strays)


def _of_missing(left: Remainder, column: int, signals: Sequence[Signal]) -> Cause:
    """Gather the columns that have gained or lost their missing cells in the same rows."""
    sheet, rows = left.sheet, left.rows([column])
    flags = cells = np.isnan(sheet.cells[column])
    columns, gap = [column], sheet.gap(flags)
    for signal in signals:
        if signal.clue.aspect == "missing" and (other := signal.columns[0]) != column:
            is_missing = np.isnan(sheet.cells[other])
            alone, both = sheet.gap(is_missing), sheet.gap(is_missing & flags)
            if both * gap > 0.7 * gap**2 and abs(both) > 0.7 * abs(alone):
                columns, flags, cells = (
                    [*columns, other],
                    flags & is_missing,
                    cells | is_missing,
                )
    cause = Cause("missing", tuple(sorted(columns)), "missing", "", flags, cells)
    if len(columns) > 1:
        names = [sheet.headings[i].name for i in cause.columns]
        shares = map(sheet.shares, np.isnan(sheet.cells[list(cause.columns)]))
        chart = bars(dict(zip(names, shares, strict=True)))
        cause = replace(cause, what="missing together", chart=chart)
    return left.located(cause, rows)


class _Gauge:
    """Measures how much of a signal is left."""

    def __init__(self, start: Remainder):
        self.start = start
        self._values: dict[tuple[Signal, frozenset[int]], np.ndarray] = {}
        self._measured: dict[tuple[Signal, Remainder], tuple[float, float]] = {}

    def _measure(self, signal: Signal, left: Remainder) -> tuple[float, float]:
        """Return the χ² in what is left, and the size of the samples that it is from."""
        if (signal, left) not in self._measured:
            columns, spoiled = set(signal.columns), frozenset[int]()
            if signal.clue.aspect in _OF_WHOLE_ROWS:
                spoiled = left.spoiled
                columns |= left.explained.keys() - spoiled
            rows, sheet = left.rows(columns), left.sheet
            n, m = (int(np.count_nonzero(f)) for f in (rows, rows & sheet.in_y))
            if n and (signal, spoiled) not in self._values:
                self._values[signal, spoiled] = signal.read(spoiled)
            square = sheet.chi_square(self._values[signal, spoiled], rows) if n else 0.0
            self._measured[signal, left] = square, m * (n - m) / max(n, 1)
        return self._measured[signal, left]

    def _kept(
        self, signal: Signal, before: Remainder, after: Remainder
    ) -> tuple[float, float]:
        """Return the shares of a signal's χ², and of the size behind it, that are left."""
        old, new = self._measure(signal, before), self._measure(signal, after)
        return min(1, new[0] / (old[0] + 1e-12)), min(1, new[1] / (old[1] + 1e-12))

    def score(self, signal: Signal, left: Remainder) -> float:
        return signal.score * self._kept(signal, self.start, left)[0]

    def priority(self, signal: Signal, left: Remainder) -> float:
        return self.score(signal, left) * _DISCOUNTS.get(signal.clue.aspect, 1)

    def _fall(self, signal: Signal, before: Remainder, after: Remainder) -> float:
        """Return how far a signal fell, in deviations of what losing random rows would do."""
        square, size = self._kept(signal, before, after)
        z = np.sqrt(self._measure(signal, before)[0] / before.noise)
        return float(z * (np.sqrt(size) - np.sqrt(square)) / np.sqrt(1.02 - size))

    def remains(self, signal: Signal, left: Remainder) -> bool:
        """Tell whether a signal is still significant, or has only lost some of its rows."""
        square, size = self._kept(signal, self.start, left)
        if signal.score * square > left.threshold:
            return square > size / 10
        # A signal that read the cells of another cause may have owed its significance to them.
        reads_all = signal.clue.aspect == "relation"
        if any(reads_all or column in signal.columns for column in left.explained):
            return False
        is_strong = size > 0.3 and square > size / 3
        return is_strong and self._fall(signal, self.start, left) < 2.5

    def effect(self, signal: Signal, before: Remainder, after: Remainder) -> float:
        """Return the share of a signal that is left in each row."""
        square, size = self._kept(signal, before, after)
        return square / size if size else 0.0

    def has_gone(self, signal: Signal, before: Remainder, after: Remainder) -> bool:
        is_faint = self.effect(signal, before, after) < 0.35
        return is_faint and self._fall(signal, before, after) > 3
