"""Dask data frames: plain numbers stay on their workers, and other tables are fetched."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike

from .._memory import refuse_if_too_large
from .._notes import note
from .columns import is_huge
from .datasets import Array, Labels, RawTable

if TYPE_CHECKING:
    import dask.dataframe
    import pandas


@dataclass(frozen=True, eq=False)
class Partitioned(Array):
    """A Dask frame of numbers with no missing cell, as a Dask array with labels."""

    names: Labels

    @property
    def labels(self) -> Labels:
        return self.names

    @property
    def native(self) -> ArrayLike:
        return self.fetched().native

    def select(self, places: Sequence[int]) -> "Partitioned":
        names = [self.names[place] for place in places]
        return replace(self, data=self.data[:, list(places)], names=names)

    def fetched(self) -> RawTable:
        import pandas

        _require_room(self.name, *self.shape)
        frame = pandas.DataFrame(np.asarray(self.data), columns=self.names)
        return RawTable(self.name, nw.from_native(frame, eager_only=True))


def read_partitions(
    frame: "dask.dataframe.DataFrame", name: str
) -> "Partitioned | pandas.DataFrame":
    """Look through a Dask frame once, and fetch it unless it holds only plain numbers."""
    import dask.array

    parts = frame.to_delayed()  # these need not be the frame's own partitions
    lengths, dtypes = zip(
        *dask.compute(*map(dask.delayed(_survey), parts)), strict=True
    )
    if all(dtype is not None for dtype in dtypes) and frame.columns.is_unique:
        dtype, width = np.result_type(*dtypes), len(frame.columns)
        blocks = [
            dask.array.from_delayed(part.to_numpy(dtype), (length, width), dtype)
            for part, length in zip(parts, lengths, strict=True)
        ]
        return Partitioned(name, dask.array.concatenate(blocks), list(frame.columns))
    _require_room(name, sum(lengths), len(frame.columns))
    note(
        "fetched",
        "A Dask frame with categories, dates or missing cells is brought into memory.",
    )
    return frame.compute()


def _survey(part: "pandas.DataFrame") -> tuple[int, np.dtype | None]:
    """Return a partition's length and, if all its cells are plain numbers, their dtype."""
    if not all(isinstance(t, np.dtype) and t.kind in "iuf" for t in part.dtypes):
        return len(part), None
    cells, whole = part.to_numpy(), part.select_dtypes("integer").to_numpy()
    huge = whole.size and is_huge(np.array([whole.min(), whole.max()]))
    return len(part), cells.dtype if not huge and np.isfinite(cells).all() else None


def _require_room(name: str, n_rows: int, n_columns: int) -> None:
    refuse_if_too_large(
        32 * n_rows * n_columns,
        f"Bringing the {n_rows:,} rows of {name} into memory",
        "Pass frame.sample(frac=...), or only columns of numbers with no missing cell.",
    )
