"""One sample's rows, read a few at a time from wherever they are stored."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from .precision import Digits, common_bits, round_to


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


@dataclass(frozen=True)
class Cells:
    """A table with one float for each cell. NaN is missing, and a level is any number."""

    values: np.ndarray
    categorical: np.ndarray  # flags the columns of levels
    # The strings of each column of free text, by its place. Its values are their lengths.
    texts: Mapping[int, np.ndarray] = field(default_factory=dict)

    def part(self, index: slice | np.ndarray) -> "Cells":
        texts = {place: own[index] for place, own in self.texts.items()}
        return Cells(self.values[index], self.categorical, texts)


@dataclass(frozen=True)
class Sample:
    """A named array of numbers."""

    name: str
    data: Rows
    first_row: int = 0  # where `data` starts in the caller's array, for messages
    bits: np.ndarray | None = None  # how many to keep of each column, if any is rounded
    cells: Cells | None = None  # the table that the numbers were made from

    def __len__(self) -> int:
        return self.data.shape[0]

    @property
    def row_shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape[1:])

    @property
    def width(self) -> int:
        return math.prod(self.row_shape)

    @property
    def dtype(self) -> np.dtype:
        """The smaller of float32 and float64 that holds the values."""
        narrow = np.can_cast(self.data.dtype, np.float32)
        return np.dtype(np.float32 if narrow else np.float64)

    @property
    def is_dask(self) -> bool:
        return hasattr(self.data, "dask")

    def read(self, index: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Return a flat, finite copy of some rows."""
        rows = self.load(index)
        if not np.isfinite(rows).all():
            self.require_finite()
        return rows

    def part(self, index: slice | np.ndarray, first_row: int = 0) -> "Sample":
        """Return a sample of some of the rows."""
        cells = self.cells and self.cells.part(index)
        data = self.data.part(index) if hasattr(self.data, "part") else self.data[index]
        return replace(self, data=data, cells=cells, first_row=first_row)

    def digits(self) -> Digits:
        """Find out what precision each whole column has."""
        first = self.load(slice(0, max(2, min(32, 2**16 // self.width))))
        if not self.is_dask:
            return Digits.scan(chain([first], map(self.load, self.slices())))
        if (found := Digits.of(first)).settles(self.dtype):
            return found
        from dask import compute, delayed

        flat = self.data[:].reshape(len(self), -1).rechunk({1: -1}).astype(self.dtype)
        blocks = zip(flat.to_delayed().ravel(), flat.chunks[0], strict=True)
        parts = compute(*(delayed(Digits.of)(block) for block, size in blocks if size))
        return reduce(Digits.merge, parts)

    def slices(self) -> Iterator[slice]:
        """Cut the rows into chunks that stay small in memory, features included."""
        step = min(2048, max(1, 2**22 // self.width))
        for start in range(0, len(self), step):
            yield slice(start, min(start + step, len(self)))

    def load(self, index: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Return a flat copy of some rows, unchecked."""
        rows = self.data[index]
        if self.is_dask:
            rows = rows.compute()
        if sparse.issparse(rows):
            rows = rows.toarray()
        # A slice is a view of the caller's array; an index has already copied.
        rows = np.asarray(rows).astype(self.dtype, "C", copy=isinstance(index, slice))
        rows = rows.reshape(len(rows), self.width)
        return rows if self.bits is None else round_to(rows, self.bits)

    def require_finite(self) -> None:
        """Raise, naming the first row that holds NaN or inf."""
        slices = self.slices()
        if self.is_dask:  # one pass where the blocks live
            finite = np.isfinite(self.data[:]).all(
                tuple(range(1, len(self.data.shape)))
            )
            first = int(finite.argmin().compute())
            slices = iter([slice(first, first + 1)])
        for index in slices:
            rows = self.load(index)
            for row in np.flatnonzero(~np.isfinite(rows).all(axis=1)):
                kind = "NaN" if np.isnan(rows[row]).any() else "inf (infinity)"
                raise NonFiniteError(
                    f"{self.name} contains {kind}, first in row "
                    f"{self.first_row + index.start + row}. Drop or impute such "
                    "values. Data frames may have missing cells, unless the encoder "
                    "is already trained."
                )


def at_common_precision(samples: Sequence[Sample]) -> list[Sample]:
    """Round all samples to float32 or float16 where any of them has been."""
    floats = [sample for sample in samples if sample.data.dtype.kind == "f"]
    # A table's cells were rounded before they were encoded.
    if len(samples) < 2 or not floats or samples[0].cells is not None:
        return list(samples)
    wide = [s for s in samples if s.data.dtype.kind == "f" or s.data.dtype.itemsize > 1]
    bits = common_bits([sample.digits() for sample in wide])
    return [replace(sample, bits=bits) for sample in samples]
