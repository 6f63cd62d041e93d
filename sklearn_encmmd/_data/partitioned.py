"""Dask data frames: plain numbers stay on their workers, and other tables are fetched."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike

from .._backend.device import refuse_if_too_large
from .._backend.notes import note
from .columns import is_huge
from .datasets import Array, Labels, Table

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

    def fetched(self) -> Table:
        import pandas

        _require_room(self.name, *self.shape)
        frame = pandas.DataFrame(np.asarray(self.data), columns=self.names)
        return Table(self.name, nw.from_native(frame, eager_only=True))


def read_partitions(
    frame: "dask.dataframe.DataFrame", name: str
) -> "Partitioned | pandas.DataFrame":
    """Look through a Dask frame once, and fetch it unless it holds only plain numbers."""
    import dask

    found = dask.compute(*map(dask.delayed(_survey), frame.to_delayed()))
    lengths, plain = zip(*found, strict=True)
    if all(plain) and frame.columns.is_unique:
        rows = frame.astype(np.result_type(*frame.dtypes)).to_dask_array(lengths)
        return Partitioned(name, rows, list(frame.columns))
    _require_room(name, sum(lengths), len(frame.columns))
    note(
        "fetched",
        "A Dask frame with categories, dates or missing cells is brought into memory.",
    )
    return frame.compute()


def _survey(part: "pandas.DataFrame") -> tuple[int, bool]:
    """Return a partition's length, and whether all its cells are plain numbers."""
    if not all(isinstance(t, np.dtype) and t.kind in "iuf" for t in part.dtypes):
        return len(part), False
    whole = part.select_dtypes("integer").to_numpy()
    huge = whole.size and is_huge(np.array([whole.min(), whole.max()]))
    return len(part), not huge and bool(np.isfinite(part.to_numpy()).all())


def _require_room(name: str, n_rows: int, n_columns: int) -> None:
    refuse_if_too_large(
        32 * n_rows * n_columns,
        f"Bringing the {n_rows:,} rows of {name} into memory",
        "Pass frame.sample(frac=...), or only columns of numbers with no missing cell.",
    )
