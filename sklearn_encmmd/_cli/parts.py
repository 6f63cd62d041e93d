"""The files of one side as one table, which is never in memory whole."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._data.batches import Streamed
from .._data.columns import as_word, is_huge
from .._data.spellings import BLANKS
from .._notes import note
from .grids import rows_with_any
from .headers import distinct_names, named_like
from .source import Source, Stored

_TEXT = pa.large_string()
_STRINGS = pa.string(), _TEXT, pa.string_view()


@dataclass(frozen=True)
class Part:
    """One file of a table."""

    source: Source
    stored: Stored
    # For each name, the place of its column in the file, or the word that fills it.
    columns: dict[str, int | str]

    @classmethod
    def of(cls, source: Source, stored: Stored, constants: dict[str, str]) -> "Part":
        source.check_size(stored.n_rows, len(stored.names))
        columns: dict[str, int | str] = {
            name: place for place, name in distinct_names(stored.names, source).items()
        }
        for name, word in zip(
            named_like(constants, columns), constants.values(), strict=True
        ):
            columns.setdefault(name, word)
        return cls(source, stored, columns)

    def named_like(self, first: Iterable[str]) -> "Part":
        pairs = zip(named_like(self.columns, first), self.columns.values(), strict=True)
        return replace(self, columns=dict(pairs))

    def batches(self) -> Iterator[pa.Table]:
        """Leave out rows with no value, but in a single column they are missing cells."""
        with self.source.reading():
            for batch in self.stored.open() if self.columns else ():
                table = pa.table(
                    {
                        name: pa.repeat(pa.scalar(origin, _TEXT), len(batch))
                        if isinstance(origin, str)
                        else _unwrapped(batch[origin])
                        for name, origin in self.columns.items()
                    }
                )
                filled = rows_with_any(table, _has_value)
                yield (
                    table
                    if table.num_columns < 2 or filled.all()
                    else table.filter(filled)
                )


@dataclass(frozen=True)
class Parts:
    """The files of a table, which have the same columns."""

    source: Source
    parts: list[Part]

    @classmethod
    def of(cls, source: Source, found: Iterable[Part]) -> "Parts":
        parts, n_rows = list[Part](), 0
        for part in found:
            first = parts[0] if parts else part
            parts.append(part := part.named_like(first.columns))
            if odd := sorted(part.columns.keys() ^ first.columns.keys()):
                raise ValueError(
                    f"{part.source} and {first.source.path} differ in the columns {odd[:10]}. "
                    "The files of one folder must have the same columns."
                )
            source.check_size(n_rows := n_rows + part.stored.n_rows, len(part.columns))
        return cls(source, parts)

    @property
    def names(self) -> list[str]:
        return list(self.parts[0].columns)

    def named_like(self, first: list[str]) -> "Parts":
        return replace(self, parts=[part.named_like(first) for part in self.parts])

    def streamed(self, names: list[str]) -> Streamed:
        """Read every row once, to find damage, the number of rows and each column's type."""
        found, n_rows = {name: _Types() for name in names}, 0
        for part in self.parts:
            for batch in part.batches():
                n_rows += len(batch)
                for name, types in found.items():
                    types.add(batch[name], part.source)
        if n_rows < sum(part.stored.n_rows for part in self.parts):
            note("reading", "Rows with no value at all were left out.")
        common = {name: types.common() for name, types in found.items()}

        def batches() -> Iterator[pa.Table]:
            for part in self.parts:
                for batch in part.batches():
                    yield pa.table({n: _as_type(batch[n], common[n]) for n in names})

        stated = tuple(filter(None, (self.source.decimal, self.source.dates)))
        return Streamed(self.source.side, n_rows, list(names), batches, stated=stated)


class _Types:
    """The types in which the batches store one column's values."""

    def __init__(self) -> None:
        self.types = set[pa.DataType]()
        self.fit_floats = True

    def add(self, column: pa.ChunkedArray, source: Source) -> None:
        if column.null_count == len(column):
            return
        self.types.add(column.type)
        if column.type == _TEXT:
            source.check_cell_length(pc.max(pc.utf8_length(column)).as_py())
        if pa.types.is_integer(column.type):
            ends = pc.min_max(column).as_py().values()
            self.fit_floats &= not is_huge(np.array(list(ends), float))
        else:
            self.fit_floats &= pa.types.is_floating(column.type)

    def common(self) -> pa.DataType:
        """Return a type that loses nothing, which is text if there is no other."""
        if len(self.types) == 1:
            return next(iter(self.types))
        return pa.float64() if self.fit_floats else _TEXT


def _as_type(column: pa.ChunkedArray, type_: pa.DataType) -> pa.ChunkedArray | pa.Array:
    if column.type == type_:
        return column
    if column.null_count == len(column):
        return pa.nulls(len(column), type_)
    return as_words(column.to_pylist()) if type_ == _TEXT else column.cast(type_)


def as_words(cells: list[object]) -> pa.Array:
    return pa.array([cell if cell is None else as_word(cell) for cell in cells], _TEXT)


def _unwrapped(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Undo Arrow's several ways of storing strings."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if getattr(column.type, "extension_name", None) == "arrow.uuid":
        return as_words(column.to_pylist())
    return column.cast(_TEXT) if column.type in _STRINGS else column


def _has_value(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type == _TEXT:
        return pc.invert(pc.is_in(column, pa.array([None, *BLANKS], _TEXT)))
    if column.type == pa.float16():  # Older pyarrows cannot look for NaN in these.
        column = column.cast(pa.float32())
    return pc.invert(pc.is_null(column, nan_is_null=True))
