"""Count the rows that were added, removed and changed, and write them as findings."""

from collections.abc import Iterator, Sequence
from itertools import compress, takewhile
from typing import NamedTuple

import numpy as np

from ..._data.datasets import RawTable
from ..._data.reading import (
    Ignored,
    Kinds,
    as_labels,
    check_ignored,
    read_samples,
    with_kinds,
    wrap_samples,
)
from ..._notes import recording
from ..._verdicts.result import MMDTestResult
from ..._verdicts.tolerance import ChangedShare
from ..columns import ColumnChange
from ..examples import Examples
from ..explanation import Explanation, RowCounts
from ..finding import Finding
from ..report.outline import short
from ..summaries import listed, percent
from ..table import Heading
from .cells import as_written, column_of, compare_as_stored, read_cells
from .edits import find_edits
from .keys import match_rows
from .segments import locate, some_of, typed_rows

_PILOT = 2048  # rows, which stand for those that have not changed
_LOCATED = 10  # findings
_EXAMPLES = 4
_TOGETHER = 0.7  # the share of their rows that two changes of one cause have in common


class Change(NamedTuple):
    """Rows that were added or removed, or cells that were edited alike."""

    kind: str
    what: str
    places: list[int]  # of the columns
    rows: list[np.ndarray]  # in each table
    others: np.ndarray  # some rows that it might have been about, and is not

    @property
    def size(self) -> int:
        return max(map(len, self.rows))


@np.errstate(all="ignore")
def explain_by_key(
    samples: Sequence[object],
    key: Ignored,
    ignore: Ignored = None,
    kinds: Kinds = None,
    tolerance: float | None = None,
) -> Explanation:
    with recording() as notes:
        tables, keys = _read(samples, key, ignore, kinds)
        pairs, (x, y) = match_rows(tables[0], tables[1], keys), tables
        n_pairs = len(pairs[0])
        pilot = np.random.default_rng(0).permutation(n_pairs)[:_PILOT]
        # Keys that are not integers may have been matched despite an edit, such as lost zeros.
        exact = [
            i for i in keys if any(d.frame[:, i].dtype.is_integer() for d in tables)
        ]
        places = [place for place in range(x.width) if place not in exact]
        changes = [c for place in places for c in _edits(tables, place, pairs, pilot)]
    is_changed, n_cells = np.zeros(len(x), bool), np.zeros(x.width, int)
    for change in changes:
        is_changed[change.rows[0]] = True
        n_cells[change.places] += change.size
    changes = _gathered(changes, len(x))
    for side, kind in enumerate(["removed", "added"]):
        rows = [np.empty(0, int), np.empty(0, int)]
        rows[side] = np.delete(np.arange(len(tables[side])), pairs[side])
        changes.append(Change(kind, f"rows {kind}", [], rows, pairs[side][pilot]))
    changes = sorted((c for c in changes if c.size), key=lambda change: -change.size)

    n_changed = int(is_changed.sum())
    counts = RowCounts(
        len(y) - n_pairs, len(x) - n_pairs, n_changed, n_pairs - n_changed
    )
    share = (sum(counts) - counts.unchanged) / max(1, sum(counts))
    reject = share > (tolerance or 0)
    with recording():  # Its notes would be of a part of the rows.
        findings = tuple(
            _finding(tables, keys, change, sum(counts), is_located=rank < _LOCATED)
            for rank, change in enumerate(changes)
        )
        types = typed_rows(x, some_of(np.arange(len(x)))).types
    columns = [
        ColumnChange(
            str(label), type_.kind, float(not n), n / max(1, n_pairs), f"{n:,} changed"
        )
        for i, (label, type_, n) in enumerate(
            zip(x.labels, types, n_cells.tolist(), strict=True)
        )
        if n or i not in keys
    ]
    return Explanation(
        MMDTestResult(
            statistic=share,
            pvalue=float(not reject),
            reject=reject,
            threshold=float(tolerance or 0),
            null_distribution=np.empty(0),
            alpha=0.0,
            method="Comparison by key",
            sample_sizes=(len(x), len(y)),
            calibration="exact",
            notes=tuple(notes),
            hypothesis="tolerance" if tolerance else "equality",
            margin=float(tolerance) if tolerance else None,
            shared_rows=counts.unchanged,
        ),
        findings=findings,
        columns=tuple(sorted(columns, key=lambda column: -column.size)),
        changed_share=ChangedShare(share, share),
        row_counts=counts,
        _n_rows=(len(x), len(y)),
        _n_described=(len(x), len(y)),
    )


def _read(
    samples: Sequence[object], key: Ignored, ignore: Ignored, kinds: Kinds
) -> tuple[list[RawTable], list[int]]:
    """Return the tables, and the places of the key's columns."""
    whole, ignored = wrap_samples(samples, None, None, None), as_labels(ignore)
    check_ignored(whole, ignored, None)
    labels = list(dict.fromkeys(as_labels(key)))
    for data in whole:
        choices = [label for label in data.labels or () if label not in ignored]
        if not labels or any(label not in choices for label in labels):
            raise ValueError(
                f"key= has {labels}, but must name columns that both tables have, and that are "
                f"neither ignored nor an index. Those of {data.name} are {choices[:50]}."
            )
    datasets = with_kinds(
        read_samples(whole, ignore=ignored, min_rows=0), kinds, ignored
    )
    tables = [table for d in datasets if isinstance(table := d.fetched(), RawTable)]
    return tables, list(map(tables[0].labels.index, labels))


def _edits(
    tables: list[RawTable], place: int, pairs: list[np.ndarray], pilot: np.ndarray
) -> Iterator[Change]:
    """Yield the changes in one column."""
    sides = [column_of(d, place, rows) for d, rows in zip(tables, pairs, strict=True)]
    differs, is_sure = compare_as_stored(*sides)
    if not differs.any():
        return
    # The pilot is read too, as the cells that differ may not show what the column holds.
    read = np.r_[
        pilot, np.setdiff1d(np.flatnonzero(differs), pilot, assume_unique=True)
    ]
    old, new = read_cells([column_of(data, 0, read) for data in sides])
    differs = differs[read] & (is_sure | ~old.equal(new))
    changed, same = np.flatnonzero(differs), np.flatnonzero(~differs[: len(pilot)])
    for edit, rows in find_edits(old, new, changed[read[changed].argsort()]):
        others = pairs[0][pilot[same[edit.applies(old[same])]]]
        yield Change(
            edit.kind, edit.what, [place], [p[read[rows]] for p in pairs], others
        )


def _gathered(changes: list[Change], n_rows: int) -> list[Change]:
    """Merge the columns that were edited alike in much the same rows."""
    left, gathered = sorted(changes, key=lambda change: -change.size), []
    while left:
        first, is_first = left[0], np.zeros(n_rows, bool)
        is_first[first.rows[0]] = True
        are_alike = [
            c.what == first.what
            and is_first[some_of(c.rows[0])].mean() * c.size >= _TOGETHER * first.size
            for c in left
        ]
        group = list(compress(left, are_alike))
        left = [c for c, is_alike in zip(left, are_alike, strict=True) if not is_alike]
        rows = list(first.rows)
        for change in group[1:]:
            extra = ~is_first[change.rows[0]]
            is_first[change.rows[0]] = True
            rows = [np.r_[a, b[extra]] for a, b in zip(rows, change.rows, strict=True)]
        places, others = sorted(c.places[0] for c in group), first.others
        gathered.append(
            Change(first.kind, first.what, places, rows, others[~is_first[others]])
        )
    return gathered


def _finding(
    tables: list[RawTable],
    keys: list[int],
    change: Change,
    n_rows: int,
    is_located: bool,
) -> Finding:
    headings = [Heading(str(label)) for label in tables[0].labels]
    # Rows are described as they were, unless they were added. A key says least about why.
    side, order = (
        int(change.kind == "added"),
        sorted(range(len(headings)), key=keys.__contains__),
    )
    where = (
        locate(tables[side], change.rows[side], change.others, order)
        if is_located
        else {}
    )
    words = f"{listed([headings[j].title for j in change.places], 5)} {change.what}"
    words += " together" * (len(change.places) > 1)
    words += f" where {' and '.join(where.values())}" * bool(where)
    count = f"{change.size:,} row{'s' * (change.size > 1)}"

    side, first = (
        int(change.kind != "removed"),
        [rows[:_EXAMPLES] for rows in change.rows],
    )
    places = dict.fromkeys([*change.places, *where])
    cells: list[dict[str, str]] = [{} for _ in first[side]]
    for j in list(dict.fromkeys([*keys, *places, *order]))[:10]:
        written = [
            as_written(d.frame[rows, j]) for d, rows in zip(tables, first, strict=True)
        ]
        shown = map(_as_edit, *written) if j in change.places else written[side]
        for row, cell in zip(cells, shown, strict=True):
            row[headings[j].name] = cell
    return Finding(
        f"{words.strip()}: {count} ({percent(change.size / n_rows)})",
        change.kind,
        tuple(headings[j].name for j in places),
        len(change.rows[0]) / max(1, len(tables[0])),
        len(change.rows[1]) / max(1, len(tables[1])),
        0.0,
        change.rows[0],
        change.rows[1],
        _examples=Examples(side, first[side].tolist(), cells=cells, n_keys=len(keys)),
        _is_keyed=True,
    )


def _as_edit(old: str, new: str) -> str:
    """Write a cell before and after, and of a long one the part where the two diverge."""
    words = [repr(w) if w != w.strip() else w or "(missing)" for w in (old, new)]
    n_same = sum(takewhile(bool, map(str.__eq__, *words)))
    start = n_same - 10 if max(map(len, words)) > 28 else 0
    return " -> ".join(short(w if start < 4 else f"...{w[start:]}", 28) for w in words)
