"""The caller's own columns, ready to be tested one by one and written about."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .._backend.pool import Pool
from .._backend.sample import Cells, Sample
from .._data.columns import Column, show_date
from .._data.datasets import Text, by_column
from .._data.kinds import ColumnType, key
from .._representations.raw import AsNumbers
from .._representations.tables import TableEncoding, read_table
from .._run.run import Run

_MAX_LOADED_VALUES = 2**26


@dataclass(frozen=True)
class Heading:
    """A column's name and type, and the way to write its values."""

    name: str
    type: ColumnType = field(default=ColumnType("number"))

    def level(self, cell: float) -> str:
        return next(level for level in self.type.levels if key(level) == cell)

    def show(self, cell: float, digits: int = 4) -> str:
        cell = float(cell)
        if self.type.kind == "date":
            return show_date(cell)
        if self.type.kind == "duration":
            return "-" * (cell < 0) + str(dt.timedelta(seconds=round(abs(cell), 3)))
        if self.type.origin or 10**digits <= abs(cell) < 1e15:
            return str(self.type.origin + round(cell))
        return f"{cell + 0.0:.{digits}g}"


def as_table(run: Run) -> tuple[Run, list[Heading]] | None:
    """Return a run over the cells that the caller gave, unless they are not a table."""
    first, chain = run.datasets[0], run.chain
    representation = chain.memory.representation
    if isinstance(first, Text) and (
        chain.steps
        or not isinstance(representation, TableEncoding)
        or representation.topics
    ):
        return None
    if all(data.columns is not None for data in run.datasets):
        readable = [own for own in by_column(run.datasets) if _is_readable(own)]
        types = list(map(ColumnType.of, readable))
        headings = [
            Heading(str(own[0].label), t)
            for own, t in zip(readable, types, strict=True)
        ]
        if not types:
            return None
        cells = _cells_read(run, headings) or read_table(readable, types)
        return _over(run, cells), headings
    is_flat = all(len(data.row_shape) == 1 and data.is_numeric for data in run.datasets)
    if not is_flat or any(sources.layout for sources in chain.view_sources):
        return None
    headings = list(map(Heading, column_names(run)))
    if not chain.steps and isinstance(representation, AsNumbers):
        return run, headings
    if sum(map(len, run.datasets)) * first.width > _MAX_LOADED_VALUES:
        return None
    # Not `read`: a pipeline may have imputed missing values for the test.
    parts = [data.numbers().load().astype(float) for data in run.datasets]
    numeric = np.zeros(first.width, bool)
    return _over(run, [Cells(part, numeric) for part in parts]), headings


def column_names(run: Run) -> list[str]:
    """Name the columns of flat rows by their labels, or by their original places."""
    first, ignored = run.datasets[0], set(run.ignored)
    places = [i for i in range(first.width + len(ignored)) if i not in ignored]
    return list(map(str, first.labels or places[: first.width]))


def as_text(run: Run) -> tuple[Run, list[Heading]] | None:
    """Return a run over the caller's strings, if each row is one."""
    if not all(isinstance(data, Text) for data in run.datasets):
        return None
    columns, type_ = by_column(run.datasets), ColumnType("text")
    if any(column.kind is None for column in columns[0]):
        return None
    return _over(run, read_table(columns, [type_])), [Heading("text", type_)]


def _cells_read(run: Run, headings: list[Heading]) -> list[Cells]:
    """Return the test's own cells, if it has read the same columns in the same way."""
    encoding = run.chain.memory.representation
    if run.chain.steps or not isinstance(encoding, TableEncoding):
        return []
    # A level's cell depends on its name alone, whichever levels the test knows.
    wanted, read = (
        [(own.name, replace(own.type, levels=())) for own in columns]
        for columns in (headings, map(Heading, encoding.names, encoding.types))
    )
    cells = [sample.cells for sample in run.everything.samples if sample.cells]
    return cells if wanted == read else []


def _is_readable(columns: Sequence[Column]) -> bool:
    """Tell whether we can read a column. The user's own steps may read more."""
    try:
        list(map(ColumnType.of(columns).cells, columns))
    except ValueError:
        return False
    return True


def _over(run: Run, parts: list[Cells]) -> Run:
    samples = [
        Sample(data.name, np.zeros((len(data), 1)), cells=cells)
        for data, cells in zip(run.datasets, parts, strict=True)
    ]
    return replace(run, everything=Pool(samples, run.pool.seed, run.pool.resources))
