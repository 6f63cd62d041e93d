"""One sample's rows, read a few at a time from wherever they are stored."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from .notes import note

ROUNDED = (
    "Values that have been through float32 in one sample were rounded to it in all, so "
    "that storage is not taken for a difference."
)


class NonFiniteError(ValueError):
    """A sample holds NaN or inf."""


class Rows(Protocol):
    """Whatever gives rows by index: a NumPy, memory-mapped, SciPy CSR or Dask array."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, index: Any, /) -> Any: ...


@dataclass(frozen=True)
class Sample:
    """A named array of numbers."""

    name: str
    data: Rows
    first_row: int = 0  # where `data` starts in the caller's array, for messages
    single: np.ndarray | None = None  # flags the columns to round to float32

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
        rows = rows.reshape(len(rows), self.width)
        return rows if self.single is None else round_to_single(rows, self.single)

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


def round_to_single(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        rounded = rows.astype(np.float32)
    return np.where(columns & np.isfinite(rounded), rounded, rows)


def single_precision_columns(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Flag the columns that have been through float32 in some samples and not in others.

    To ranks and ties, 0.1 and its float32 would be different values, and so a difference
    between the samples. Whole numbers are the same in both, and show nothing.
    """
    kept, rounded = [], []
    for rows in parts:
        same = ((round_to_single(rows, np.array(True)) == rows) | np.isnan(rows)).all(0)
        fractions = (np.floor(rows) < rows).any(0)
        kept.append(same.all())
        rounded.append(same & (fractions.any() if same.all() else fractions))
    return np.any(rounded, axis=0) & (not all(kept))


def at_common_precision(samples: Sequence[Sample]) -> list[Sample]:
    """Round all samples to float32 where any of them has been."""
    if len(samples) > 1 and any(sample.dtype == np.float64 for sample in samples):
        count = max(2, min(256, 2**20 // samples[0].width))
        single = single_precision_columns([s.load(slice(0, count)) for s in samples])
        if single.any():
            note("precision", ROUNDED)
            return [
                replace(s, single=single) if s.dtype == np.float64 else s
                for s in samples
            ]
    return list(samples)
