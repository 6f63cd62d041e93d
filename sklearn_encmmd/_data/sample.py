"""One sample's rows, read a few at a time from wherever they are stored."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from .precision import Precision
from .table import Table

Index = slice | np.ndarray  # of some rows


class NonFiniteError(ValueError):
    """A sample holds NaN or inf."""


class Rows(Protocol):
    """Whatever gives rows by index: a NumPy, memory-mapped, SciPy CSR or Dask array.

    Rows that are made as they are read may have a method `part`, which keeps them so.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, index: Any, /) -> Any: ...


@dataclass(frozen=True, eq=False)
class Shaped(ABC):
    """One sample's rows, before or after they have become numbers."""

    name: str

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.shape[1:]

    @property
    def width(self) -> int:
        return math.prod(self.row_shape)


@dataclass(frozen=True, eq=False)
class Sample(Shaped):
    """A named array of numbers."""

    data: Rows
    # The caller's own number for each row, for messages, if these are only some of the rows.
    places: range | np.ndarray | None = None
    precision: Precision | None = None  # the one that it shares with other samples
    table: Table | None = None  # what the numbers were made from
    codes: np.ndarray | None = None  # what a pretrained model made of the same rows
    image_sizes: np.ndarray | None = None  # each file's own height and width

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def dtype(self) -> np.dtype:
        """The smaller of float32 and float64 that holds the values."""
        narrow = np.can_cast(self.data.dtype, np.float32)
        return np.dtype(np.float32 if narrow else np.float64)

    @property
    def is_dask(self) -> bool:
        return hasattr(self.data, "dask")

    def read(self, index: Index = slice(None)) -> np.ndarray:
        """Return a flat, finite copy of some rows."""
        rows = self.load(index)
        # A table's cells were checked as they were read, and may be missing.
        if self.table is None and not np.isfinite(rows).all():
            self.require_finite()
        return rows

    def part(self, index: Index) -> "Sample":
        """Return a sample of some of the rows."""
        table = self.table and self.table.take(index)
        data = self.data.part(index) if hasattr(self.data, "part") else self.data[index]
        codes, sizes = rows_at(self.codes, index), rows_at(self.image_sizes, index)
        places = self.places_at(index)
        return Sample(self.name, data, places, self.precision, table, codes, sizes)

    def places_at(self, index: Index) -> range | np.ndarray:
        places = range(len(self)) if self.places is None else self.places
        if isinstance(index, slice):
            return places[index]
        return places.start + index if isinstance(places, range) else places[index]

    def slices(self) -> Iterator[slice]:
        """Cut the rows into chunks that stay small in memory, features included."""
        step = min(2048, max(1, 2**22 // self.width))
        for start in range(0, len(self), step):
            yield slice(start, min(start + step, len(self)))

    def load(self, index: Index = slice(None)) -> np.ndarray:
        """Return a flat copy of some rows, unchecked."""
        rows = self.data[index]
        if self.is_dask:
            rows = rows.compute()
        if sparse.issparse(rows):
            rows = rows.toarray()
        # A slice is a view of the caller's array; an index has already copied.
        rows = np.asarray(rows).astype(self.dtype, "C", copy=isinstance(index, slice))
        rows = rows.reshape(len(rows), self.width)
        return self.precision(rows) if self.precision else rows

    def require_finite(self) -> None:
        """Raise, naming the first row that holds NaN or inf."""
        slices = self.slices()
        if self.is_dask:  # one pass where the blocks live
            axes = tuple(range(1, len(self.data.shape)))
            first = int(np.isfinite(self.data[:]).all(axes).argmin().compute())
            slices = iter([slice(first, first + 1)])
        for index in slices:
            rows = self.load(index)
            for row in np.flatnonzero(~np.isfinite(rows).all(axis=1)):
                kind = "NaN" if np.isnan(rows[row]).any() else "inf (infinity)"
                raise NonFiniteError(
                    f"{self.name} contains {kind}, first in row "
                    f"{self.places_at(index)[row]}. Drop or impute such "
                    "values. Data frames may have missing cells, unless the encoder "
                    "is already trained."
                )


def rows_at(values: np.ndarray | None, index: Index) -> np.ndarray | None:
    return None if values is None else values[index].copy()
