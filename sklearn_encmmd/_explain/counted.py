"""Findings that only the counts of all rows can show: rare events and slight changes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._data.codebook import BY_LENGTH, MISSING, UNREADABLE, Codebook, Levels
from .._data.datasets import Dataset
from .._run.run import Run
from .examples import take_examples
from .finding import Finding, largest_first
from .summaries import from_to, listed
from .table import Heading, column_names
from .tabular import TableChanges

_MAX_COLUMNS = 32
_MAX_ROWS = 10_000  # whose positions a finding lists
_EXAMPLES = 4
_FEW_ROWS = 1000  # Fewer are given as a number, and not as a share.
# A finding of one of these kinds would also show in the counts of its column.
_COUNTABLE = "missing", "scaled", "shifted", "spread", "mix", "new level", "lost level"


@dataclass(frozen=True)
class _Event:
    """The cells of one column whose codes are from `low` to `high`."""

    column: int
    low: int
    high: int
    pvalue: float


@dataclass(frozen=True)
class _Seen:
    """The rows of an event, among some consecutive ones."""

    n_rows: int
    count: int
    positions: np.ndarray
    ends: np.ndarray  # the least and the greatest value
    words: Counter[str]
    examples: Dataset

    def merge(self, later: "_Seen") -> "_Seen":
        return _Seen(
            self.n_rows + later.n_rows,
            self.count + later.count,
            np.r_[self.positions, self.n_rows + later.positions][:_MAX_ROWS],
            _ends(np.r_[self.ends, later.ends]),
            Counter(dict((self.words + later.words).most_common(_MAX_ROWS))),
            self.examples.followed_by([later.examples])
            if self.count < _EXAMPLES
            else self.examples,
        )


def with_counted_rows(
    run: Run, findings: list[Finding], table: TableChanges, floor: float
) -> tuple[list[Finding], TableChanges]:
    """Drop the findings that the counts refute, and add what they show of other columns.

    The held rows and the counts are two looks at the table, so each gets half of alpha.
    """
    assert run.counts is not None
    names, alpha = column_names(run), run.chain.test.alpha
    pvalues, ranges = run.counts.columns()
    findings = [replace(f, adjusted_pvalue=2 * f.adjusted_pvalue) for f in findings]
    refuted = [f for f in findings if _is_refuted(run, f, names, pvalues > alpha)]
    findings = [f for f in findings if f.adjusted_pvalue <= alpha and f not in refuted]
    pvalues = np.clip(2 * pvalues, floor, 1)
    covered = {name for finding in findings for name in finding.columns}
    events = [
        _Event(i, ranges[i][0], ranges[i][1], float(pvalues[i]))
        for i in np.argsort(pvalues, kind="stable").tolist()
        if pvalues[i] <= alpha and names[i] not in covered
    ]
    added = _look_again(run, names, events[:_MAX_COLUMNS]) if events else []

    revised = {finding.columns[0] for finding in refuted} - covered
    revised |= {names[event.column] for event in events}
    summaries = {
        f.columns[0]: f"{f.summary}: {from_to(f.share_x, f.share_y)}" for f in added
    }
    columns = [
        column._replace(
            adjusted_pvalue=float(pvalues[names.index(column.name)]),
            summary=summaries.get(column.name, column.summary),
        )
        if column.name in revised
        else column._replace(adjusted_pvalue=min(1, 2 * column.adjusted_pvalue))
        for column in table.columns
    ]
    columns.sort(key=lambda column: column.adjusted_pvalue > alpha)
    gone = {(finding.share_x, finding.share_y) for finding in refuted}
    segments = [
        segment._replace(adjusted_pvalue=min(1, 2 * segment.adjusted_pvalue))
        for segment in table.segments
        if (segment.share_x, segment.share_y) not in gone
    ]
    table = table._replace(columns=tuple(columns), segments=tuple(segments))
    return findings + list(map(_as_sentence, _merged(added))), table


def _is_refuted(
    run: Run, finding: Finding, names: list[str], are_alike: np.ndarray
) -> bool:
    """Tell whether far more rows show nothing, where they would have shown this plainly."""
    assert run.counted is not None
    if len(finding.columns) != 1 or finding.kind not in _COUNTABLE:
        return False
    column = names.index(finding.columns[0])
    is_lumped = run.counted.codebook.coders[column].lumps
    is_counted = finding.kind == "missing" or not is_lumped
    return is_counted and run.counted.share_held < 0.25 and bool(are_alike[column])


def _look_again(run: Run, names: list[str], events: list[_Event]) -> list[Finding]:
    """Read the samples once more, for the rows and the values of some events."""
    assert run.counted is not None
    codebook = run.counted.codebook
    samples = run.datasets if run.overlap else run.counted.samples
    x, y = (
        data.fold(
            partial(_look, codebook, places, events),
            _merge,
            np.broadcast_to(np.int8(0), len(data)),
            run.chain.test.n_jobs,
        )
        for data, places in zip(samples, codebook.places, strict=True)
    )
    return list(map(partial(_finding, run, names), events, x, y))


def renumbered(finding: Finding, places: Sequence[np.ndarray]) -> Finding:
    """Turn positions among the held rows into positions among all rows."""
    if examples := finding._examples:
        examples = examples._replace(rows=places[examples.side][examples.rows].tolist())
    x, y = places[0][finding.rows_x], places[1][finding.rows_y]
    return replace(finding, rows_x=x, rows_y=y, _examples=examples)


def _look(
    codebook: Codebook,
    places: Sequence[int],
    events: list[_Event],
    batch: Dataset,
    _: np.ndarray,
) -> list[_Seen]:
    seen = []
    columns = codebook.read(batch, [places[event.column] for event in events])
    for event, column in zip(events, columns, strict=True):
        coder = codebook.coders[event.column]
        codes = coder(column)
        rows = np.flatnonzero((codes >= event.low) & (codes <= event.high))
        cells = replace(column, values=column.values[rows])
        if isinstance(coder, Levels):
            ends, words = np.empty(0), coder.type.categories(cells).counts
        elif event.low == UNREADABLE:
            ends, words = np.empty(0), cells.as_category.counts
        else:
            ends, words = _ends(coder.numbers(column)[rows]), Counter()
        examples = batch.take(rows[:_EXAMPLES]).select(places)
        positions = rows[:_MAX_ROWS]
        seen.append(_Seen(len(batch), len(rows), positions, ends, words, examples))
    return seen


def _merge(earlier: list[_Seen], later: list[_Seen]) -> list[_Seen]:
    return list(map(_Seen.merge, earlier, later))


def _ends(values: np.ndarray) -> np.ndarray:
    return np.array([values.min(), values.max()]) if len(values) else values


def _finding(run: Run, names: list[str], event: _Event, x: _Seen, y: _Seen) -> Finding:
    """Its summary says only what the cells are, until `_as_sentence` completes it."""
    assert run.counts is not None
    name = names[event.column]
    coder = run.counts.tally.codebook.coders[event.column]
    words, ends = x.words + y.words, _ends(np.r_[x.ends, y.ends])
    if event.high == MISSING:
        kind, what = "missing", "missing"
    elif words:
        shown = ", ".join(repr(word) for word, _ in words.most_common(3))
        kind = "lost level" if not y.count else "mix" if x.count else "new level"
        kind = "words" if event.low == UNREADABLE else kind
        what = shown + f" or {len(words) - 3:,} more" * (len(words) > 3)
    else:
        is_length = coder.type.kind in BY_LENGTH
        heading = Heading(name) if is_length else Heading(name, coder.type)
        low, high = (heading.show(value, 6) for value in ends)
        is_rare = 10 * min(x.count, y.count) < max(x.count, y.count)
        kind = "outliers" if is_rare else "distribution"
        what = low if low == high else f"from {low} to {high}"
        if low != high and not is_rare:
            used = run.counts.tally.value_codes(event.column)
            what = f"at least {low}" if event.high == used[-1] else what
            what = f"at most {high}" if event.low == used[0] else what
        what += " characters long" * is_length
    shares = x.count / x.n_rows, y.count / y.n_rows
    side = int(shares[1] >= shares[0])
    seen = (x, y)[side]
    first = np.arange(len(seen.examples))
    examples = take_examples(run, seen.examples, side, first, [name])
    examples = examples._replace(rows=seen.positions[: len(examples.rows)].tolist())
    positions = x.positions, y.positions
    return Finding(
        what, kind, (name,), *shares, event.pvalue, *positions, None, examples
    )


def _merged(findings: list[Finding]) -> list[Finding]:
    """Put the largest first, and fold into each the later ones that are on its rows."""
    kept: list[Finding] = []
    for finding in largest_first(findings):
        # X's rows are numbered below zero, to keep them apart from Y's.
        rows = np.r_[-1 - finding.rows_x, finding.rows_y]
        for place, earlier in enumerate(kept):
            others = np.r_[-1 - earlier.rows_x, earlier.rows_y]
            if 4 * np.isin(rows, others).sum() > 3 * max(len(rows), len(others)):
                columns = earlier.columns + finding.columns
                kept[place] = replace(earlier, columns=columns)
                break
        else:
            kept.append(finding)
    return kept


def _as_sentence(finding: Finding) -> Finding:
    title, *others = (Heading(name).title for name in finding.columns)
    words = f"{title} is {finding.summary}"
    if others:
        verb = "changes" if len(others) == 1 else "change"
        words += f" (and {listed(others, 3)} {verb} in the same rows)"
    n, m = len(finding.rows_x), len(finding.rows_y)
    shares = from_to(finding.share_x, finding.share_y)
    amounts = f"{n} -> {m} rows" if max(n, m) < _FEW_ROWS else shares
    return replace(finding, summary=f"{words}: {amounts}")
