"""Count the rows that were added, removed and changed, and write them as findings."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

import narwhals as nw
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
from .cells import Cells, as_written, may_differ, read_cells
from .edits import find_edits
from .keys import match_rows
from .segments import locate, typed_rows

_PILOT = 2048  # rows, which stand for those that have not changed
_SOME = 256  # of a finding's rows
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
    examples: list[dict[str, str]]  # of the first rows
    followers: Sequence[int] = ()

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
        (x, y), keys = _read(samples, key, ignore, kinds)
        pairs, rng = match_rows(x, y, keys), np.random.default_rng(0)
        pilot = rng.choice(len(pairs[0]), min(len(pairs[0]), _PILOT), replace=False)
        changes, n_cells = [], {}
        is_changed = np.zeros(len(x), bool)
        for place in range(x.width) if len(pilot) else ():
            # A key that is text in both may have been matched despite another spelling.
            if place not in keys or all(
                d.frame[:, place].dtype == nw.String for d in (x, y)
            ):
                edits = list(_edits([x, y], place, pairs, pilot))
                n_cells[place] = sum(change.size for change in edits)
                changes += edits
    for change in changes:
        is_changed[change.rows[0]] = True
    changes = _gathered(changes, is_changed)
    lone = [
        np.delete(np.arange(len(d)), rows)
        for d, rows in zip((x, y), pairs, strict=True)
    ]
    for side, kind in enumerate(["removed", "added"]):
        if len(lone[side]):
            rows = [part if i == side else part[:0] for i, part in enumerate(lone)]
            changes.append(
                Change(kind, f"rows {kind}", [], rows, pairs[side][pilot], [])
            )
    changes.sort(key=lambda change: -change.size)

    n_changed, n_pairs = int(is_changed.sum()), len(pairs[0])
    counts = RowCounts(len(lone[1]), len(lone[0]), n_changed, n_pairs - n_changed)
    share = (sum(counts) - counts.unchanged) / max(1, sum(counts))
    reject = share > (tolerance or 0)
    with recording():  # Its notes would be of a part of the rows.
        findings = tuple(_findings([x, y], keys, changes, sum(counts)))
        types = typed_rows(x, pairs[0][pilot]).types if n_cells else ()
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
        columns=tuple(
            ColumnChange(
                str(x.labels[i]),
                types[i].kind,
                float(not n),
                n / n_pairs,
                f"{n:,} changed",
            )
            for i, n in sorted(n_cells.items(), key=lambda item: -item[1])
            if n or i not in keys
        ),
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
        if not data.labels:
            raise ValueError(
                f"key= needs tables with named columns; {data.name} has none."
            )
        choices = [label for label in data.labels if label not in ignored]
        if not labels or any(label not in choices for label in labels):
            raise ValueError(
                f"key= has {labels}, but the compared columns of {data.name} are {choices}."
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
    sides = [
        d.select([place]).take(rows) for d, rows in zip(tables, pairs, strict=True)
    ]
    if not (is_read := may_differ(*sides)).any():
        return
    is_read[pilot] = False
    read = np.r_[pilot, np.flatnonzero(is_read)]
    old, new = read_cells([data.take(read) for data in sides])
    is_equal, first = old.equal(new), slice(len(pilot))
    changed = np.flatnonzero(~is_equal)
    for edit, rows in find_edits(old, new, changed[read[changed].argsort()]):
        others = pairs[0][pilot[is_equal[first] & edit.applies(old[first])]]
        examples = [{old.heading.name: _show(old, new, i)} for i in rows[:_EXAMPLES]]
        positions = [part[read[rows]] for part in pairs]
        yield Change(edit.kind, edit.what, [place], positions, others, examples)


def _show(old: Cells, new: Cells, i: int) -> str:
    """Write a cell before and after, and of a long one the part where the two diverge."""
    words = old.show(i), new.show(i)
    same = takewhile(bool, map(str.__eq__, *words))
    start = sum(same) - 10 if max(map(len, words)) > 28 else 0
    parts = (word if start < 4 else f"...{word[start:]}" for word in words)
    return " -> ".join(short(part, 28) for part in parts)


def _gathered(changes: list[Change], is_changed: np.ndarray) -> list[Change]:
    """Merge the columns that were edited alike in the same rows, and name the others."""
    changes = sorted(changes, key=lambda change: -change.size)
    flags = np.zeros((len(changes), len(is_changed)), bool)
    for row, change in zip(flags, changes, strict=True):
        row[change.rows[0]] = True
    sizes, is_free, gathered = flags.sum(1), np.ones(len(changes), bool), []
    for i, change in enumerate(changes):
        if not is_free[i]:
            continue
        common = flags[:, _some(change.rows[0])].mean(1) * change.size
        near = np.flatnonzero(common >= _TOGETHER * np.maximum(sizes, change.size))
        alike = [j for j in near if is_free[j] and changes[j].what == change.what]
        is_free[alike] = False
        group = [changes[j] for j in alike]
        both = np.concatenate([each.rows for each in group], axis=1)
        rows = both[:, np.sort(np.unique(both[0], return_index=True)[1])]
        others = change.others[~np.isin(change.others, rows[0])]
        places = sorted(each.places[0] for each in group)
        # Changes to most of the rows have those in common whatever their causes.
        is_telling = 2 * change.size <= len(is_changed)
        followers = [
            changes[j].places[0] for j in near if j not in alike and is_telling
        ]
        gathered.append(
            change._replace(
                places=places, rows=list(rows), others=others, followers=followers
            )
        )
    return gathered


def _findings(
    tables: list[RawTable], keys: list[int], changes: list[Change], n_rows: int
) -> Iterator[Finding]:
    headings = [Heading(str(label)) for label in tables[0].labels]
    wheres: dict[int, dict[int, str]] = {}
    for side, data in enumerate(tables):
        # Rows are described as they were, unless they were added.
        own = {
            i: c
            for i, c in enumerate(changes[:_LOCATED])
            if (c.kind == "added") == side
        }
        if own:
            parts = [np.r_[_some(c.rows[side]), c.others] for c in own.values()]
            table = typed_rows(data, known := np.unique(np.concatenate(parts)))
        for i, c in own.items():
            wheres[i] = locate(data, c.rows[side], c.others, c.places, known, table)
    for i, change in enumerate(changes):
        where, side = wheres.get(i, {}), int(change.kind != "removed")
        words = f"{listed([headings[j].title for j in change.places], 5)} {change.what}"
        words += " together" * (len(change.places) > 1)
        words += f" where {' and '.join(where.values())}" * bool(where)
        if followers := [headings[j].title for j in change.followers]:
            words += f" (and {listed(followers, 3)} changed with it)"
        count = f"{change.size:,} row{'s' * (change.size > 1)}"
        places = dict.fromkeys([*change.places, *where, *change.followers])
        rows = change.rows[side][:_EXAMPLES]
        shown = list(dict.fromkeys([*keys, *places, *range(len(headings))]))[:10]
        columns = {
            headings[j].name: as_written(tables[side].frame[rows, j]) for j in shown
        }
        cells = [
            {name: c[row] for name, c in columns.items()} for row in range(len(rows))
        ]
        for row, edited in zip(cells, change.examples, strict=False):
            row.update(edited)
        yield Finding(
            f"{words.strip()}: {count} ({percent(change.size / n_rows)})",
            change.kind,
            tuple(headings[j].name for j in places),
            *(
                len(r) / max(1, len(d))
                for r, d in zip(change.rows, tables, strict=True)
            ),
            0.0,
            *change.rows,
            _examples=Examples(side, rows.tolist(), cells=cells, n_keys=len(keys)),
            _is_keyed=True,
        )


def _some(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // _SOME + 1]
