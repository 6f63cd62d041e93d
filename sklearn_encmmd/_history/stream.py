"""The digests of many periods as one typed table."""

from collections.abc import Sequence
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
from .._notes import note
from .digest import Digest


@dataclass(frozen=True, eq=False)
class Column:
    """One column, in the randomly kept rows of every period."""

    heading: Heading
    cells: np.ndarray  # as a `Table` has them
    strings: np.ndarray | None  # the key of a free text or of a stray pattern, or 0
    periods: np.ndarray  # of each row, in rising order
    present: np.ndarray  # whether each period has the column
    ends: np.ndarray  # (2, periods): the least and greatest cell, of all the rows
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
            raw = [
                replace(each[label], forced=forced) for each in held if label in each
            ]
            has = [label in each for each in held]
            rows = np.repeat(has, [len(digest.periods) for digest in digests])
            heading, cells, strings = _read(raw, rows)
            ends = np.full((2, len(names)), np.nan)
            np.fmin.at(ends[0], periods, cells)
            np.fmax.at(ends[1], periods, cells)
            strings = None if strings is None else strings[random]
            present = np.repeat(has, np.diff(starts))
            columns.append(
                Column(heading, cells[random], strings, periods[random], present, ends)
            )
        sizes = np.concatenate([digest.sizes for digest in digests])
        return cls(names, sizes, periods[random], columns)

    @cached_property
    def counts(self) -> np.ndarray:
        """How many rows were kept at random of each period."""
        return np.bincount(self.periods, minlength=len(self.names))


def _read(
    raw: Sequence[RawColumn], rows: np.ndarray
) -> tuple[Heading, np.ndarray, np.ndarray | None]:
    """Type one column of several digests, and lay its cells in the flagged `rows`."""
    tables = read_tables([raw])
    stored = {c.parsed.kind for c in raw if not c.parsed.missing.all()}
    if tables[0].errors and len(stored) > 1 and not raw[0].forced:
        # Numbers that became dates are a fault to be found, and no reason to stop.
        tables = read_tables([[replace(column, forced="text") for column in raw]])
        message = (
            "The periods hold values of different kinds, which are compared as text."
        )
        note("mixed_kinds", message, [raw[0].label])
    table = tables[0].followed_by(tables[1:])
    table.require_readable()
    cells, strings = np.full(len(rows), np.nan), None
    cells[rows] = table.cells[:, 0]
    if table.texts:
        strings = np.zeros(len(rows))
        strings[rows] = [key(text) if text else 0 for text in table.texts[0]]
    return Heading(str(raw[0].label), table.types[0]), cells, strings
