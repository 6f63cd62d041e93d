"""One sample's rows, read a few at a time from wherever they are stored."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse


class NonFiniteError(ValueError):
    """A sample holds NaN or inf."""


@dataclass(frozen=True)
class Sample:
    """A named array of rows: NumPy, memory-mapped, SciPy CSR or Dask."""

    name: str
    data: Any
    first_row: int = 0  # where `data` starts in the caller's array, for messages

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
        return rows.reshape(len(rows), self.width)

    def require_finite(self) -> None:
        """Raise, naming the first row that holds NaN or inf."""
        slices = self.slices()
        if self.is_dask:  # one pass where the blocks live
            finite = np.isfinite(self.data).all(axis=tuple(range(1, self.data.ndim)))
            first = int(finite.argmin().compute())
            slices = iter([slice(first, first + 1)])
        for index in slices:
            rows = self.load(index)
            for row in np.flatnonzero(~np.isfinite(rows).all(axis=1)):
                kind = "NaN" if np.isnan(rows[row]).any() else "inf (infinity)"
                raise NonFiniteError(
                    f"{self.name} contains {kind}, first in row "
                    f"{self.first_row + index.start + row}. Drop or impute such "
                    "values. two_sample_test handles missing cells in data frames."
                )
