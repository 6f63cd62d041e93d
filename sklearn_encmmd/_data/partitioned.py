"""Dask frames and arrays, whose partitions are read on the workers that hold them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, TypeVar

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike

from .._notes import note
from .batches import Batched, require_room
from .columns import is_huge
from .datasets import Array, Dataset, Labels, RawTable

if TYPE_CHECKING:
    import dask.array
    import dask.dataframe
    import pandas
    from dask.delayed import Delayed

T = TypeVar("T")

_FAN_IN = 8


@dataclass(frozen=True, eq=False)
class Partitioned(Batched):
    """A Dask frame with columns of any kind."""

    parts: list["Delayed"]  # each gives a pandas frame
    lengths: list[int]
    dtype: np.dtype | None  # that of all the cells, if they are plain numbers

    @classmethod
    def read(cls, frame: "dask.dataframe.DataFrame", name: str) -> "Partitioned":
        import dask

        parts = frame.to_delayed()  # these need not be the frame's own partitions
        surveys = dask.compute(*map(dask.delayed(_survey), parts))
        lengths, dtypes = map(list, zip(*surveys, strict=True))
        is_plain = all(dtype is not None for dtype in dtypes)
        dtype = np.result_type(*dtypes) if is_plain else None
        return cls(name, sum(lengths), list(frame.columns), parts, lengths, dtype)

    def select(self, places: Sequence[int]) -> "Partitioned":
        names = [self.names[place] for place in places]
        return replace(self, names=names, parts=[part[names] for part in self.parts])

    def opened(self) -> Dataset:
        """Leave plain numbers on their workers, where every test can read them."""
        import dask.array

        if self.dtype is None:
            note(
                "fetched",
                "A Dask frame with categories, dates or missing cells was brought into memory.",
            )
            return self.fetched()
        blocks = [
            dask.array.from_delayed(
                part.to_numpy(self.dtype), (n, self.width), self.dtype
            )
            for part, n in zip(self.parts, self.lengths, strict=True)
        ]
        return Labelled(self.name, dask.array.concatenate(blocks), self.names)

    def fold(
        self,
        summarise: Callable[[Dataset, np.ndarray], T],
        merge: Callable[[T, T], T],
        tags: np.ndarray,
        n_jobs: int | None = None,
    ) -> T:
        return _fold(self.parts, self.lengths, self.name, summarise, merge, tags)


@dataclass(frozen=True, eq=False)
class Blocks(Array):
    """A Dask array with rows and columns."""

    data: "dask.array.Array"

    def fetched(self) -> Dataset:
        require_room(self)
        return Array(self.name, np.asarray(self.data))

    def fold(
        self,
        summarise: Callable[[Dataset, np.ndarray], T],
        merge: Callable[[T, T], T],
        tags: np.ndarray,
        n_jobs: int | None = None,
    ) -> T:
        parts = self.data.rechunk({1: -1}).to_delayed().ravel()
        return _fold(parts, self.data.chunks[0], self.name, summarise, merge, tags)


def _fold(
    parts: Sequence["Delayed"],
    lengths: Sequence[int],
    name: str,
    summarise: Callable[[Dataset, np.ndarray], T],
    merge: Callable[[T, T], T],
    tags: np.ndarray,
) -> T:
    import dask

    pieces = np.split(tags, np.cumsum(lengths)[:-1])
    fold = partial(_fold_partition, name, summarise, merge)
    tasks = [
        dask.delayed(fold)(part, piece)
        for part, piece in zip(parts, pieces, strict=True)
        if len(piece)
    ]
    while len(tasks) > 1:  # Only the last sum travels to the client.
        starts = range(0, len(tasks), _FAN_IN)
        tasks = [dask.delayed(reduce)(merge, tasks[i : i + _FAN_IN]) for i in starts]
    total: T = tasks[0].compute()
    return total


def _fold_partition(
    name: str,
    summarise: Callable[[Dataset, np.ndarray], T],
    merge: Callable[[T, T], T],
    part: "pandas.DataFrame | np.ndarray",
    tags: np.ndarray,
) -> T:
    if len(part) != len(tags):
        raise unrepeatable(name)
    if isinstance(part, np.ndarray):
        return Array(name, part).fold(summarise, merge, tags, n_jobs=1)
    table = RawTable(name, nw.from_native(part, eager_only=True))
    return table.fold(summarise, merge, tags, n_jobs=1)


def unrepeatable(name: str) -> ValueError:
    return ValueError(
        f"{name} gives other rows, or another order of them, each time that it is computed. "
        "Call its persist() first, or write it to Parquet."
    )


def _survey(part: "pandas.DataFrame") -> tuple[int, np.dtype | None]:
    """Return a partition's length and, if all its cells are plain numbers, their dtype."""
    if not all(isinstance(t, np.dtype) and t.kind in "iuf" for t in part.dtypes):
        return len(part), None
    cells, whole = part.to_numpy(), part.select_dtypes("integer").to_numpy()
    huge = whole.size and is_huge(np.array([whole.min(), whole.max()]))
    return len(part), cells.dtype if not huge and np.isfinite(cells).all() else None


@dataclass(frozen=True, eq=False)
class Labelled(Array):
    """A Dask frame of plain numbers, as a Dask array that keeps its labels."""

    names: Labels

    @property
    def labels(self) -> Labels:
        return self.names

    @property
    def native(self) -> ArrayLike:
        return self.fetched().native

    def select(self, places: Sequence[int]) -> "Labelled":
        names = [self.names[place] for place in places]
        return replace(self, data=self.data[:, list(places)], names=names)

    def fetched(self) -> Dataset:
        import pandas

        require_room(self)
        frame = pandas.DataFrame(np.asarray(self.data), columns=self.labels)
        return RawTable(self.name, nw.from_native(frame, eager_only=True))
