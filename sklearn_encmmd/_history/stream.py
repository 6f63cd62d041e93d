"""The digests of many periods as one typed table."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._data.columns import RawColumn
from .._data.datasets import by_column
from .._data.kinds import ColumnType, key
from .._data.reading import Kinds
from .._data.table import read_tables
from .._explain.table import Heading
from .._memory import refuse_if_too_large
from .digest import Digest

_TRAITS = {
    "small letters": re.compile("[a-z]"),
    "capitals": re.compile("[A-Z]"),
    "digits": re.compile("[0-9]"),
    "spaces": re.compile(" "),
    "characters beyond ASCII": re.compile(r"[^\x00-\x7f]"),
    "a sign of a wrong encoding": re.compile(r"\?\?|\ufffd|[ÃÂ][\x80-\xbf]|â€"),
}


@dataclass(frozen=True, eq=False)
class Column:
    """One column, in the randomly kept rows of every period."""

    heading: Heading
    cells: np.ndarray  # as a `Table` has them
    strings: np.ndarray | None  # the key of a free text or of a stray pattern, or 0
    periods: np.ndarray  # of each row, in rising order
    present: np.ndarray  # whether each period has the column
    ends: np.ndarray  # (2, periods): the least and greatest cell, of all the rows
    traits: Mapping[str, np.ndarray]  # which free texts have each kind of character
    since: str = ""  # what the cells are counted from, if not from zero

    @property
    def title(self) -> str:
        """What the cells are, as a sentence has it."""
        if self.since:
            return f"{self.heading.title} (from {self.since})"
        return "length of " * (self.heading.type.kind == "text") + self.heading.title

    def counted_from(self, starts: np.ndarray, since: str) -> "Column":
        kind = self.heading.type.kind
        type_ = ColumnType("duration" if kind == "date" else kind)
        return replace(
            self,
            heading=replace(self.heading, type=type_),
            cells=self.cells - starts[self.periods],
            ends=self.ends - starts,
            since=since,
        )

    @cached_property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.cells)

    @cached_property
    def counts(self) -> np.ndarray:
        """How many known cells each period has."""
        return self.count(self.known)

    def count(self, rows: np.ndarray | slice) -> np.ndarray:
        return np.bincount(self.periods[rows], minlength=len(self.present))

    @cached_property
    def order(self) -> np.ndarray:
        """The rows with a known cell, by period and then by that cell."""
        rows = np.flatnonzero(self.known)
        return rows[np.lexsort((self.cells[rows], self.periods[rows]))]

    def quantile(self, share: float | np.ndarray) -> np.ndarray:
        """Return a cell of each period, or NaN where it has none."""
        places = (np.clip(share, 0, 1) * (self.counts - 1)).round().astype(int)
        places = np.where(self.counts, self.counts.cumsum() - self.counts + places, -1)
        return self._sorted[places]

    @cached_property
    def _sorted(self) -> np.ndarray:
        return np.append(self.cells[self.order], np.nan)

    @cached_property
    def runs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The period, the cell and the count of each distinct pair of the first two."""
        periods, cells = self.periods[self.order], self._sorted[:-1]
        is_new = (np.diff(periods, prepend=-1) != 0) | (np.diff(cells, prepend=0) != 0)
        starts = np.flatnonzero(is_new)
        return periods[starts], cells[starts], np.diff(starts, append=len(cells))

    @cached_property
    def follows_periods(self) -> bool:
        """Whether the cells move on with every period, as dates and running ids do."""
        if self.since or (has_cells := self.counts > 0).sum() < 3:
            return bool(self.since)
        low, middle, high = (self.quantile(q)[has_cells] for q in (0.1, 0.5, 0.9))
        if self.heading.type.has_levels:
            return bool(np.mean(low == high) > 0.9 and len(set(middle)) > 2)
        if self.heading.type.kind != "date":
            is_whole = not (self.runs[1] % 1).any()
            return bool(is_whole and np.mean(low[1:] > high[:-1]) > 0.7)
        # Dates such as those of delivery overlap from one period to the next.
        between = np.subtract(*np.quantile(middle, [0.9, 0.1]))
        rises = np.mean(np.diff(middle) > 0) > 0.7
        return bool(rises and between > 2 * np.median(high - low))


@dataclass(frozen=True)
class Stream:
    names: Sequence[str]
    sizes: np.ndarray
    periods: np.ndarray  # of each randomly kept row
    columns: Sequence[Column]

    @classmethod
    def of(
        cls, digests: Sequence[Digest], names: Sequence[str], kinds: Kinds
    ) -> "Stream":
        """Decide each column's type from all the periods that have it."""
        refuse_if_too_large(
            96 * sum(len(digest.rows) * digest.rows.width for digest in digests),
            f"A history of {len(names):,} periods",
            "Take fewer periods or columns.",
        )
        starts = np.cumsum([0, *(len(digest.sizes) for digest in digests)])
        periods = np.concatenate(
            [d.periods + start for d, start in zip(digests, starts, strict=False)]
        )
        is_random = np.concatenate(
            [np.arange(len(d.periods)) < d.n_random for d in digests]
        )
        random = np.flatnonzero(is_random)
        random = random[periods[random].argsort(kind="stable")]
        held = [
            {column.label: column for (column,) in by_column([digest.rows])}
            for digest in digests
        ]
        labels = dict.fromkeys(label for each in held for label in each)
        columns = []
        for label in labels:
            forced = (kinds or {}).get(label)
            raw = {
                i: replace(h[label], forced=forced)
                for i, h in enumerate(held)
                if label in h
            }
            heading, cells, texts = _read(
                raw, [len(digest.periods) for digest in digests]
            )
            ends = np.full((2, len(names)), np.nan)
            np.fmin.at(ends[0], periods, cells)
            np.fmax.at(ends[1], periods, cells)
            strings, traits = None, {}
            if texts is not None:
                strings = np.array([key(text) if text else 0 for text in texts[random]])
            if texts is not None and heading.type.kind == "text":
                for trait, pattern in _TRAITS.items():
                    traits[trait] = np.array(
                        [bool(pattern.search(t)) for t in texts[random]]
                    )
            present = np.repeat([label in each for each in held], np.diff(starts))
            columns.append(
                Column(
                    heading,
                    cells[random],
                    strings,
                    periods[random],
                    present,
                    ends,
                    traits,
                )
            )
        sizes = np.concatenate([digest.sizes for digest in digests])
        return cls(names, sizes, periods[random], columns)

    @cached_property
    def counts(self) -> np.ndarray:
        """How many rows were kept at random of each period."""
        return np.bincount(self.periods, minlength=len(self.names))


def _read(
    raw: Mapping[int, RawColumn], lengths: Sequence[int]
) -> tuple[Heading, np.ndarray, np.ndarray | None]:
    """Type one column of the digests that have it, and return every row's cell and text."""
    tables = dict(zip(raw, read_tables([list(raw.values())]), strict=True))
    kinds = {i: c.parsed.kind for i, c in raw.items() if not c.parsed.missing.all()}
    strays = []
    if next(iter(tables.values())).errors and len(set(kinds.values())) > 1:
        # Numbers that became dates in a few files are a fault to be found, and no error.
        ((usual, _),) = Counter(kinds.values()).most_common(1)
        strays = [place for place, kind in kinds.items() if kind != usual]
        raw = {place: column for place, column in raw.items() if place not in strays}
        tables = dict(zip(raw, read_tables([list(raw.values())]), strict=True))
    first = next(iter(tables.values()))
    first.require_readable()
    cells = [
        tables[i].cells[:, 0] if i in tables else np.full(n, np.nan)
        for i, n in enumerate(lengths)
    ]
    heading = Heading(str(first.labels[0]), first.types[0])
    if not (first.texts or strays):
        return heading, np.concatenate(cells), None
    texts = [
        np.full(n, "?" if i in strays else "", object) for i, n in enumerate(lengths)
    ]
    for place, table in tables.items():
        texts[place] = table.texts.get(0, texts[place])
    return heading, np.concatenate(cells), np.concatenate(texts)
