"""A sample's raw rows, behind one interface whatever their container."""

import importlib.util
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, TypeVar

import narwhals as nw
import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from scipy import sparse

from .arrays import require_numbers
from .columns import Kind, RawColumn, is_huge
from .kinds import ColumnType
from .sample import Index, Rows, Sample, Shaped
from .table import Table, read_tables

Labels = list[Hashable]

T = TypeVar("T")

BATCH_CELLS = 2**22
_MAX_KEPT_SPELLINGS = 4096


@dataclass(frozen=True, eq=False)
class Dataset(Shaped):
    """The rows of one sample."""

    table: Table | None = field(default=None, kw_only=True)  # set by `typed`

    @property
    @abstractmethod
    def native(self) -> ArrayLike:
        """The rows in a container that scikit-learn's transformers take."""

    @property
    def labels(self) -> Labels | None:
        """The labels of the columns, if they have any."""
        return None

    @property
    def columns(self) -> list[RawColumn] | None:
        """The columns as they are stored, unless the rows are a plain array."""
        return None

    @property
    def items(self) -> tuple[str, ...] | None:
        """What the user knows each row by, if not by its number: a file name or a text."""
        return None

    @property
    def is_numeric(self) -> bool:
        """Whether the rows are to be used as the numbers that they are."""
        return False

    @abstractmethod
    def numbers(self) -> Sample:
        """Return the rows as numbers, or say why they are not."""

    def take(self, index: Index) -> "Dataset":
        """Keep the rows at some places."""
        return replace(self._take(index), table=self.table and self.table.take(index))

    @abstractmethod
    def _take(self, index: Index) -> "Dataset": ...

    @abstractmethod
    def select(self, places: Sequence[int]) -> "Dataset":
        """Keep the columns at some places."""

    def followed_by(self, others: Sequence["Dataset"]) -> "Dataset":
        """Lay samples with the same columns end to end, in memory."""
        datasets = [self, *others]
        tables = [data for data in datasets if isinstance(data, RawTable)]
        if len(tables) == len(datasets):
            frame = _concatenate([table.frame for table in tables])
            return RawTable(self.name, frame, stated=tables[0].stated)
        parts = [d.data if isinstance(d, Array) else d.numbers().data for d in datasets]
        if any(map(sparse.issparse, parts)):
            rows = sparse.vstack(list(map(sparse.csr_array, parts)), "csr")
            return Array(self.name, rows)
        shape = max((data.row_shape for data in datasets), key=len)
        rows = np.concatenate([np.asarray(part).reshape(-1, *shape) for part in parts])
        return (Array if shape else Text)(self.name, rows)

    def fetched(self) -> "Dataset":
        """Return a table that lives elsewhere as one in memory, and else itself."""
        return self

    def opened(self) -> "Dataset":
        """Return the rows in a form from which any of them can be read at will."""
        return self

    def batches(self) -> Iterator["Dataset"]:
        size = max(1, BATCH_CELLS // self.width)
        return (self.take(slice(i, i + size)) for i in range(0, len(self), size))

    def fold(
        self,
        summarise: Callable[["Dataset", np.ndarray], T],
        merge: Callable[[T, T], T],
        tags: np.ndarray,
        n_jobs: int | None = None,
    ) -> T:
        """Summarise each batch of rows with their `tags`, and merge the results in order."""

        def tasks() -> Iterator[object]:
            stop = 0
            for batch in self.batches():
                start, stop = stop, stop + len(batch)
                yield delayed(summarise)(batch, tags[start:stop])

        threads = Parallel(n_jobs, "threading", return_as="generator", batch_size=1)
        return reduce(merge, threads(tasks()))

    def named(self, name: str) -> "Dataset":
        return replace(self, name=name)


@dataclass(frozen=True, eq=False)
class Array(Dataset):
    """Vectors or images: a NumPy, memory-mapped, SciPy CSR or Dask array."""

    data: Rows

    @property
    def native(self) -> ArrayLike:
        return self.data  # type: ignore[return-value]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def is_numeric(self) -> bool:
        return self.data.dtype.kind in "biuf" and self.columns is None

    @cached_property
    def columns(self) -> list[RawColumn] | None:
        """Read integers that a float could not hold as a table, which gives them an origin."""
        data = self.data
        if not isinstance(data, np.ndarray) or data.dtype.str[1:] not in ("i8", "u8"):
            return None
        if data.ndim != 2 or not is_huge(np.array([data.min(), data.max()])):
            return None
        return _columns_of_objects(data, self.name)

    def numbers(self) -> Sample:
        require_numbers(self.data.dtype, self.name)
        return Sample(self.name, self.data)

    def _take(self, index: Index) -> "Array":
        return replace(self, data=self.data[index])

    def select(self, places: Sequence[int]) -> "Array":
        return replace(self, data=self.data[:, list(places)], table=None)


@dataclass(frozen=True, eq=False)
class Text(Array):
    """One string a row: documents to an encoder of text, and else a table of one column."""

    @property
    def items(self) -> tuple[str, ...]:
        cells = np.asarray(self.data).tolist()
        return tuple("" if c is None or c != c else str(c) for c in cells)

    @cached_property
    def columns(self) -> list[RawColumn]:
        cells = np.asarray(self.data).tolist()
        return [RawColumn.of_objects(cells, "value", self.name)]


class _Tabular(Dataset):
    """Rows that come as named columns."""

    @property
    @abstractmethod
    def columns(self) -> list[RawColumn]: ...

    @cached_property
    def _typed(self) -> Table:
        return self.table or read_tables(by_column([self]))[0]

    @property
    def is_numeric(self) -> bool:
        return self._typed.dtype is not None

    def numbers(self) -> Sample:
        table = self._typed
        pairs = zip(table.labels, table.types, strict=True)
        if others := [label for label, type_ in pairs if not type_.is_number]:
            raise ValueError(
                f"{self.name} has columns that are not real numbers: {others}. They can be "
                "encoded for you only in a test whose data is all data frames, and whose "
                "encoder is not already trained. Encode them first, in a Pipeline."
            )
        table.require_readable()
        if table.dtype is not None:
            return Sample(self.name, table.cells.astype(table.dtype, copy=False))
        return Sample(self.name, table.cells + [float(t.origin) for t in table.types])


@dataclass(frozen=True, eq=False)
class Columns(_Tabular):
    """A table of which only the columns, as they were read, have been kept."""

    kept: list[RawColumn]

    @property
    def native(self) -> ArrayLike:
        return self.numbers().load()

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.kept[0].values), len(self.kept)

    @property
    def labels(self) -> Labels:
        return [column.label for column in self.kept]

    @property
    def columns(self) -> list[RawColumn]:
        return self.kept

    def _take(self, index: Index) -> "Columns":
        kept = [replace(column, values=column.values[index]) for column in self.kept]
        return replace(self, kept=kept)

    def select(self, places: Sequence[int]) -> "Columns":
        return replace(self, kept=[self.kept[place] for place in places], table=None)


@dataclass(frozen=True, eq=False)
class RawTable(_Tabular):
    """A data frame of any library that narwhals knows."""

    frame: nw.DataFrame
    kinds: Mapping[Hashable, Kind] = field(default_factory=dict)  # as asked for
    stated: tuple[str, ...] = ()  # the command's --decimal and --dates

    @property
    def native(self) -> ArrayLike:
        return self.frame.to_native()

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.frame.shape

    @cached_property
    def labels(self) -> Labels:
        return list(self.frame.columns)

    @cached_property
    def columns(self) -> list[RawColumn]:
        return list(map(self._read_column, self.frame.iter_columns()))

    def _read_column(self, series: nw.Series) -> RawColumn:
        column, forced = RawColumn.read(series, self.name), self.kinds.get(series.name)
        if not forced and len(column.levels) > _MAX_KEPT_SPELLINGS:
            column = column.parsed  # as strings, numbers take ten times the memory
        return replace(column, forced=forced, stated=self.stated)

    def _take(self, index: Index) -> "RawTable":
        return replace(self, frame=self.frame[index])

    def select(self, places: Sequence[int]) -> "RawTable":
        return replace(self, frame=self.frame[:, list(places)], table=None)


def columns_of(data: Dataset) -> list[RawColumn]:
    """Return the columns of a table, or those of an array as if it were one."""
    if data.columns is not None:
        return data.columns
    native: Any = data.native
    rows = native.toarray() if sparse.issparse(native) else np.asarray(native)
    rows = rows.reshape(len(data), data.width)
    if not data.is_numeric:
        return _columns_of_objects(rows, data.name)
    cells = np.empty(rows.shape[::-1], rows.dtype)
    for start in range(0, len(rows), 256):  # Transposing is quick if it stays in cache.
        cells[:, start : start + 256] = rows[start : start + 256].T
    return [RawColumn(i, data.name, "number", column) for i, column in enumerate(cells)]


def _columns_of_objects(rows: np.ndarray, name: str) -> list[RawColumn]:
    return [RawColumn.of_objects(c.tolist(), i, name) for i, c in enumerate(rows.T)]


def by_column(datasets: Sequence[Dataset]) -> list[tuple[RawColumn, ...]]:
    """Gather each column of a table from all the samples."""
    datasets = [data.fetched() for data in datasets]
    for data in datasets:
        if data.columns is None:
            raise ValueError(f"{data.name} must be a data frame, as the other data is.")
    return list(zip(*(data.columns or () for data in datasets), strict=True))


def typed(
    datasets: Sequence[Dataset], known: Sequence[ColumnType | None] = ()
) -> list[Dataset]:
    """Give samples that come as columns their typed tables, unless they have them."""
    if all(d.table for d in datasets) or any(d.columns is None for d in datasets):
        return list(datasets)
    columns = by_column(datasets)
    tables = read_tables(columns, known if len(known) == len(columns) else ())
    return [replace(d, table=table) for d, table in zip(datasets, tables, strict=True)]


def stack(datasets: Sequence[Dataset]) -> Dataset:
    """Lay samples with the same columns end to end, in memory."""
    return datasets[0].followed_by(datasets[1:]) if datasets[1:] else datasets[0]


def _concatenate(frames: list[nw.DataFrame]) -> nw.DataFrame:
    libraries = [str(frame.implementation) for frame in frames]
    if len(set(libraries)) > 1:
        raise ValueError(f"The samples must be frames of one library; got {libraries}.")
    # narwhals.concat would refuse a column that is integer in one frame only.
    options: dict[str, tuple[str, dict[str, object]]] = {
        "polars": ("concat", {"how": "vertical_relaxed"}),
        "pyarrow": ("concat_tables", {"promote_options": "permissive"}),
    }
    function, keywords = options.get(libraries[0], ("concat", {"ignore_index": True}))
    concatenate = getattr(nw.get_native_namespace(frames[0]), function)
    stacked = concatenate([frame.to_native() for frame in frames], **keywords)
    return nw.from_native(stacked, eager_only=True)


def as_frame(rows: np.ndarray, names: Sequence[str]) -> ArrayLike:
    """Name the columns of an array, in whichever library of frames is installed."""
    library = next(filter(importlib.util.find_spec, ("pandas", "polars", "pyarrow")))
    return nw.from_numpy(rows, list(names), backend=library).to_native()  # type: ignore[arg-type]
