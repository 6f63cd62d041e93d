"""The caller's own columns, ready to be tested one by one and written about."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._data.columns import show_date
from .._data.datasets import Text, by_column
from .._data.kinds import ColumnType, key
from .._data.sample import Sample
from .._data.table import Table, read_tables
from .._encoders.representations import AsNumbers
from .._encoders.tables import TableEncoding
from .._engine.pool import Pool
from .._run.run import Run

_MAX_LOADED_VALUES = 2**26
_NUMBER = ColumnType("number")


@dataclass(frozen=True)
class Heading:
    """A column's name and type, and the way to write its values."""

    name: str
    type: ColumnType = _NUMBER

    @property
    def title(self) -> str:
        """The name, as a sentence has it."""
        return f"column {self.name}" if self.name.isdigit() else self.name

    @cached_property
    def _levels(self) -> dict[float, str]:
        return {key(level): level for level in self.type.levels}

    def level(self, cell: float) -> str:
        return self._levels[cell]

    def quote(self, cell: float) -> str:
        return repr(self.level(cell)) if self.type.has_levels else self.show(cell, 12)

    def span(self, gap: float) -> str:
        """Write the distance between two cells."""
        if self.type.kind not in ("date", "duration"):
            return f"{gap:.8g}"
        units = {86400: "days", 3600: "hours", 60: "minutes", 0: "seconds"}
        length = next(length for length in units if gap >= length)
        count = f"{gap / (length or 1):.3g}"
        return f"{count} {units[length][:-1] if count == '1' else units[length]}"

    def show(self, cell: float, digits: int = 4) -> str:
        cell = float(cell)
        if self.type.kind == "date":
            return show_date(cell)
        if self.type.kind == "duration":
            length = dt.timedelta(seconds=round(abs(cell), 3))
            return f"-{length}" if cell < 0 else str(length)
        if self.type.origin or 10**digits <= abs(cell) < 1e15:
            return str(self.type.origin + round(cell))
        return f"{cell + 0.0:.{digits}g}"


def over_cells(run: Run) -> Run | None:
    """Return a run over the cells that the caller gave, unless they are not a table."""
    first, chain = run.datasets[0], run.chain
    # Otherwise the test has seen only what a transformer made of the cells.
    encoding = None if chain.steps else chain.memory.representation
    saw_cells = isinstance(encoding, AsNumbers | TableEncoding)
    if first.table:
        tables = [data.table.readable() for data in run.datasets if data.table]
        is_text = first.table.types[0].kind == "text"
        is_prose = isinstance(first, Text) and (is_text or not saw_cells)
        return _over(run, tables) if tables[0].types and not is_prose else None
    is_flat = all(len(data.row_shape) == 1 and data.is_numeric for data in run.datasets)
    if not is_flat or chain.memory.schema.kind == "images":
        return None
    if saw_cells:
        return run
    if sum(map(len, run.datasets)) * first.width > _MAX_LOADED_VALUES:
        return None
    # The numbers are loaded unchecked, as a pipeline may have imputed missing ones.
    parts = [data.numbers().load() for data in run.datasets]
    return _over(run, [Table.of_numbers(column_names(run), part) for part in parts])


def over_texts(run: Run) -> Run | None:
    """Return a run over the caller's strings, if each row is one."""
    if not all(isinstance(data, Text) for data in run.datasets):
        return None
    tables = [data.table for data in run.datasets if data.table and data.table.texts]
    if not tables:
        strings = by_column(run.datasets)
        tables = read_tables(strings, [ColumnType("text")], revise=False)
    return _over(run, tables) if tables[0].texts else None


def described_part(run: Run) -> Run:
    """With `given`, keep only matched rows, so that the samples' mixes do not show."""
    return run.matched() if run.dependence.given else run


def places_in(whole: Pool, part: Pool) -> np.ndarray:
    """Return the number that each row of a part has in the whole pool."""
    found, starts = [], whole.starts[:-1]
    for start, sample, kept in zip(starts, whole.samples, part.samples, strict=True):
        if len(kept) == len(sample):
            found.append(start + np.arange(len(sample)))
        else:
            every, some = (np.asarray(s.places_at(slice(None))) for s in (sample, kept))
            order = every.argsort(kind="stable")
            found.append(start + order[every.searchsorted(some, sorter=order)])
    return np.concatenate(found)


def headings_of(run: Run) -> list[Heading]:
    """List the headings of a run from `over_cells` or `over_texts`."""
    if table := run.pool.samples[0].table:
        return list(map(Heading, map(str, table.labels), table.types))
    return list(map(Heading, column_names(run)))


def column_names(run: Run) -> list[str]:
    """Name the columns of flat rows by their labels, or by their original places."""
    first, ignored = run.datasets[0], set(run.ignored)
    places = [i for i in range(first.width + len(ignored)) if i not in ignored]
    return list(map(str, first.labels or places[: first.width]))


def _over(run: Run, tables: Sequence[Table]) -> Run:
    if all(s.table is t for s, t in zip(run.everything.samples, tables, strict=True)):
        return run  # Its pool remembers what the members have learned of the cells.
    pairs = zip(run.datasets, tables, strict=True)
    samples = [Sample(data.name, table.cells, table=table) for data, table in pairs]
    return replace(run, everything=Pool(samples, run.pool.seed, run.pool.resources))
