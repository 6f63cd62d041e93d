"""Match the rows of two tables by their keys."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..._data.datasets import RawTable
from ..._data.spellings import CONVENTIONS, find_convention, read_word
from ..._notes import note
from .cells import as_written


def match_rows(x: RawTable, y: RawTable, places: Sequence[int]) -> list[np.ndarray]:
    """Return the positions in each table of the rows whose keys both hold, pair by pair."""
    ids = np.zeros(len(x) + len(y), int)
    for place in places:
        codes = _codes([x, y], place)
        ids = np.unique(ids * 2 * len(ids) + codes, return_inverse=True)[1]
    parts = np.split(ids, [len(x)])
    for data, part in zip((x, y), parts, strict=True):
        if len(repeated := np.flatnonzero(np.bincount(part)[part] > 1)):
            rows = np.flatnonzero(part == part[repeated[0]])
            cells = [
                (data.labels[i], as_written(data.frame[rows, i])[0]) for i in places
            ]
            raise ValueError(
                f"{len(repeated):,} rows of {data.name} share their key with another: rows "
                f"{rows[0]} and {rows[1]} both have "
                f"{', '.join(f'{label}={cell[:60]!r}' for label, cell in cells)}. Remove the "
                "repeats, or add a column that tells them apart to key=."
            )
    partners = np.full(len(ids), -1)
    partners[parts[1]] = np.arange(len(y))
    rows = np.flatnonzero(partners[parts[0]] >= 0)
    return [rows, partners[parts[0][rows]]]


def _codes(tables: Sequence[RawTable], place: int) -> np.ndarray:
    """Number one column's cells in both tables, so that only equal ones share a number."""
    label = tables[0].labels[place]
    old, new = sides = [as_written(data.frame[:, place]) for data in tables]
    for data, words in zip(tables, sides, strict=True):
        if "" in words:
            raise ValueError(
                f"The key {label!r} is missing in {words.count(''):,} row(s) of {data.name}, "
                f"such as row {words.index('')}. Remove those rows, or name other columns in "
                "key=."
            )
    codes = {word: code for code, word in enumerate(old)}
    others = dict(zip(new, range(len(old), len(old) + len(new)), strict=True))
    # Keys are matched as they are written first, since 1.1 and 1.10 may be two sections.
    lost, gained = codes.keys() - others.keys(), others.keys() - codes.keys()
    if lost and gained and tables[0].kinds.get(label) != "text":
        a, b = map(_by_value, (lost, gained), tables)
        if pairs := [(a[value], b[value]) for value in a.keys() & b.keys()]:
            others.update((after, codes[before]) for before, after in pairs)
            message = "Keys such as {!r} and {!r} were matched by their values."
            note("reading", message.format(*min(pairs)), [label])
    return np.fromiter(map((others | codes).__getitem__, old + new), int)


def _by_value(words: set[str], data: RawTable) -> dict[object, str]:
    """Index words by the number or the time that they spell, unless two spell the same."""
    values: dict[str, object] = {}
    for kind in "number", "date":
        unread = words - values.keys()
        stated = next((c for c in data.stated if c in CONVENTIONS[kind]), None)
        convention, doubtful = find_convention(unread, kind)
        for word in unread if convention or stated or not doubtful else ():
            value, pattern = read_word(word, kind, convention or stated)
            if pattern in ("#", "0#"):
                # A fraction may have been stored as a float32.
                is_fraction = kind == "number" and value % 1
                values[word] = kind, np.float32(value) if is_fraction else value
    counts = Counter(values.values())
    return {value: word for word, value in values.items() if counts[value] == 1}
