"""Dask frames and arrays, whose partitions are read on the workers that hold them."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, TypeVar

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike

from .._extras import import_extra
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


class OnWorkers(Dataset):
    """Rows that are summarised where they live, so that only the last merge travels."""

    @abstractmethod
    def partitions(self) -> tuple[Sequence["Delayed"], Sequence[int]]:
        """Return the parts, each of which gives a frame or an array, and their lengths."""

    def fold(
        self,
        summarise: Callable[[Dataset, np.ndarray], T],
        merge: Callable[[T, T], T],
        tags: np.ndarray,
        n_jobs: int | None = None,
    ) -> T:
        from dask import delayed

        name = self.name  # The tasks must not hold on to the whole sample.

        def fold(part: "pandas.DataFrame | np.ndarray", tags: np.ndarray) -> T:
            if len(part) != len(tags):
                raise unrepeatable(name)
            return _in_memory(name, part).fold(summarise, merge, tags, n_jobs=1)

        parts, lengths = self.partitions()
        pairs = zip(parts, np.split(tags, np.cumsum(lengths)[:-1]), strict=True)
        tasks = [delayed(fold)(part, piece) for part, piece in pairs if len(piece)]
        while len(tasks) > 1:
            starts = range(0, len(tasks), _FAN_IN)
            tasks = [delayed(reduce)(merge, tasks[i : i + _FAN_IN]) for i in starts]
        return tasks[0].compute()


@dataclass(frozen=True, eq=False)
class Partitioned(Batched, OnWorkers):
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
        dtype, width = self.dtype, self.width
        blocks = [
            dask.array.from_delayed(part.to_numpy(dtype), (n, width), dtype)
            for part, n in zip(self.parts, self.lengths, strict=True)
        ]
        return Blocks(self.name, dask.array.concatenate(blocks), self.names)

    def partitions(self) -> tuple[Sequence["Delayed"], Sequence[int]]:
        return self.parts, self.lengths


@dataclass(frozen=True, eq=False)
class Blocks(Array, OnWorkers):
    """A Dask array with rows and columns. With `names`, it stands for a frame of numbers."""

    data: "dask.array.Array"
    names: Labels | None = None

    @property
    def labels(self) -> Labels | None:
        return self.names

    @property
    def native(self) -> ArrayLike:
        return self.fetched().native if self.names else self.data

    def select(self, places: Sequence[int]) -> "Blocks":
        names = self.names and [self.names[place] for place in places]
        return replace(self, data=self.data[:, list(places)], names=names)

    def fetched(self) -> Dataset:
        require_room(self)
        rows = np.asarray(self.data)
        if self.names:
            rows = import_extra("pandas", "dask").DataFrame(rows, columns=self.names)
        return _in_memory(self.name, rows)

    def partitions(self) -> tuple[Sequence["Delayed"], Sequence[int]]:
        return self.data.rechunk({1: -1}).to_delayed().ravel(), self.data.chunks[0]


def _in_memory(name: str, rows: "pandas.DataFrame | np.ndarray") -> Dataset:
    if isinstance(rows, np.ndarray):
        return Array(name, rows)
    return RawTable(name, nw.from_native(rows, eager_only=True))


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
