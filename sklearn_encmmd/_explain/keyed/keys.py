"""Match the rows of two tables by their keys."""

from collections import Counter
from collections.abc import Sequence
from itertools import count

import narwhals as nw
import numpy as np

from ..._data.datasets import RawTable
from ..._data.spellings import BLANKS, CONVENTIONS, find_convention, read_word
from ..._notes import note
from .cells import as_written


def match_rows(x: RawTable, y: RawTable, places: Sequence[int]) -> list[np.ndarray]:
    """Return the positions in each table of the rows whose keys both hold, pair by pair."""
    ids = np.zeros(len(x) + len(y), int)
    for place in places:
        codes = _codes([x, y], place)
        ids = np.unique(ids * len(ids) + codes, return_inverse=True)[1]
    parts = np.split(ids, [len(x)])
    for data, part in zip((x, y), parts, strict=True):
        if len(repeated := np.flatnonzero(np.bincount(part)[part] > 1)):
            rows = np.flatnonzero(part == part[repeated[0]])
            cells = (
                (data.labels[i], as_written(data.frame[rows[:1], i])[0]) for i in places
            )
            key = (
                f"{k}={cell[:60]!r}" if cell else f"{k} missing" for k, cell in cells
            )
            raise ValueError(
                f"{len(repeated):,} rows of {data.name} share their key with another: rows "
                f"{rows[0]} and {rows[1]} both have {', '.join(key)}. Remove the repeats, or "
                "add a column that tells them apart to key=."
            )
    partners = np.full(len(ids), -1)
    partners[parts[1]] = np.arange(len(y))
    rows = np.flatnonzero(partners[parts[0]] >= 0)
    return [rows, partners[parts[0][rows]]]


def _codes(tables: Sequence[RawTable], place: int) -> np.ndarray:
    """Number one column's cells in both tables, so that only equal ones share a number."""
    label, (x, y) = tables[0].labels[place], (data.frame[:, place] for data in tables)
    is_exact = x.dtype == y.dtype and (x.dtype.is_integer() or x.dtype == nw.Datetime)
    if is_exact and not (x.null_count() or y.null_count()):
        return np.unique(np.r_[x.to_numpy(), y.to_numpy()], return_inverse=True)[1]
    # Keys are matched as they are written first, since 1.1 and 1.10 may be two sections.
    # A word's number is the place where it first occurs.
    words, places = as_written(x) + as_written(y), dict[str, int]()
    codes = np.fromiter(map(places.setdefault, words, count()), int)
    old, new = np.split(codes, [len(x)])
    lost, gained = old[~np.isin(old, new)], new[new >= len(x)]
    if len(lost) and len(gained) and tables[0].kinds.get(label) != "text":
        unmatched = ({words[i] for i in part.tolist()} for part in (lost, gained))
        a, b = map(_by_value, unmatched, tables)
        if pairs := [(a[value], b[value]) for value in a.keys() & b.keys()]:
            places.update((after, places[before]) for before, after in pairs)
            codes = np.fromiter(map(places.__getitem__, words), int)
            message = "Keys such as {!r} and {!r} were matched by their values."
            note("reading", message.format(*min(pairs)), [label])
    return codes


def _by_value(words: set[str], data: RawTable) -> dict[object, str]:
    """Index words by the number or the time that they spell, unless two spell the same."""
    values: dict[str, object] = dict.fromkeys(words & BLANKS, "")
    for kind in "number", "date", "duration":
        unread = words - values.keys()
        stated = next((c for c in data.stated if c in CONVENTIONS.get(kind, ())), None)
        convention, doubtful = find_convention(unread, kind)
        for word in unread if convention or stated or not doubtful else ():
            value, pattern = read_word(word, kind, convention or stated)
            if pattern in ("#", "0#"):
                # A fraction may have been stored as a float32.
                is_fraction = kind == "number" and value % 1
                values[word] = kind, np.float32(value) if is_fraction else value
    counts = Counter(values.values())
    return {value: word for word, value in values.items() if counts[value] == 1}
