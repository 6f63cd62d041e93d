"""Tables that are read a batch at a time, and so may be larger than memory."""

import operator
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike

from .._extras import import_extra
from .._memory import refuse_if_too_large
from .arrays import require_rows
from .datasets import BATCH_CELLS, Dataset, Labels, RawTable, stack
from .sample import Index, Sample

if TYPE_CHECKING:
    import pyarrow as pa

Batches: TypeAlias = "Iterable[pa.RecordBatch | pa.Table]"


@dataclass(frozen=True, eq=False)
class Batched(Dataset):
    """A table of which only the shape is known until its rows are asked for."""

    n_rows: int
    names: Labels

    @property
    def shape(self) -> tuple[int, ...]:
        return self.n_rows, len(self.names)

    @property
    def labels(self) -> Labels:
        return self.names

    @property
    def native(self) -> ArrayLike:
        return self.fetched().native

    def numbers(self) -> Sample:
        return self.fetched().numbers()

    def opened(self) -> Dataset:
        return self.fetched()

    def fetched(self) -> Dataset:
        require_rows(self.shape, self.name, 1)
        require_room(self)
        return self._flagged(np.ones(self.n_rows, bool))

    def _take(self, index: Index) -> Dataset:
        if isinstance(index, slice):
            index = np.arange(*index.indices(self.n_rows))
        distinct, order = np.unique(index, return_inverse=True)
        flags = np.zeros(self.n_rows, bool)
        flags[distinct] = True
        return self._flagged(flags).take(order)

    def _flagged(self, flags: np.ndarray) -> Dataset:
        return stack(self.fold(_keep_flagged, operator.add, flags))


def require_room(data: Dataset) -> None:
    refuse_if_too_large(
        32 * len(data) * data.width,
        f"Bringing the {len(data):,} rows of {data.name} into memory",
        "Only the default test reads a table a batch at a time, and only if nothing is given "
        "and the samples share few rows. Compare a random part of it, or the unshared rows.",
    )


def _keep_flagged(batch: Dataset, flags: np.ndarray) -> list[Dataset]:
    return [batch if flags.all() else batch.take(np.flatnonzero(flags))]


@dataclass(frozen=True, eq=False)
class Streamed(Batched):
    """Arrow batches, which `open` must give in the same order each time that it is called."""

    open: Callable[[], Batches]
    stated: tuple[str, ...] = ()  # the command's --decimal and --dates

    @classmethod
    def spooled(cls, name: str, schema: "pa.Schema", batches: Batches) -> "Streamed":
        """Copy batches that come only once to a temporary file.

        A query then runs once, and may give its rows in any order.
        """
        import pyarrow as pa

        folder, n_rows = tempfile.TemporaryDirectory(ignore_cleanup_errors=True), 0
        path = Path(folder.name, "rows.arrow")
        options = pa.ipc.IpcWriteOptions(compression="lz4")
        with pa.ipc.new_stream(path, schema, options=options) as writer:
            for batch in batches:
                writer.write(batch)
                n_rows += batch.num_rows
        weakref.finalize(reopen := partial(_read_spool, path), folder.cleanup)
        return cls(name, n_rows, list(schema.names), reopen)

    def select(self, places: Sequence[int]) -> "Streamed":
        return replace(self, names=[self.names[place] for place in places])

    def batches(self) -> Iterator[RawTable]:
        n_rows = 0
        for table in _regrouped(self.open(), max(1, BATCH_CELLS // self.width)):
            if (n_rows := n_rows + len(table)) > self.n_rows:
                break
            table = _without_views(table.select(self.names))
            frame = nw.from_native(table, eager_only=True)
            yield RawTable(self.name, frame, stated=self.stated)
        if n_rows != self.n_rows:
            raise ValueError(
                f"{self.name} changed while it was read: it no longer has {self.n_rows:,} "
                "rows. Compare a copy that nothing writes to."
            )


def _read_spool(path: Path) -> Batches:
    import pyarrow as pa

    with path.open("rb") as file:
        yield from pa.ipc.open_stream(file)


def _without_views(table: "pa.Table") -> "pa.Table":
    """Store the strings of polars in a way that Arrow can take rows from."""
    import pyarrow as pa

    def plain(type_: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(type_):
            return pa.dictionary(pa.int32(), plain(type_.value_type))
        return pa.large_string() if type_ == pa.string_view() else type_

    return table.cast(pa.schema(f.with_type(plain(f.type)) for f in table.schema))


def _regrouped(batches: Batches, size: int) -> Iterator["pa.Table"]:
    """Cut and join batches to `size` rows, so that their own sizes cannot matter."""
    import pyarrow as pa

    waiting, n_waiting = list[pa.Table](), 0
    for batch in batches:
        waiting.append(pa.table(batch))
        n_waiting += batch.num_rows
        while n_waiting >= size:
            joined = pa.concat_tables(waiting)
            yield joined[:size]
            waiting, n_waiting = [joined[size:]], n_waiting - size
    if n_waiting:
        yield pa.concat_tables(waiting)


def read_arrow(value: object, name: str) -> Streamed | None:
    """Wrap a source of Arrow batches, or return None if `value` is not one."""
    datasets = sys.modules.get("pyarrow.dataset")
    if datasets and isinstance(value, datasets.Dataset):
        # Unless it is held back, the scanner reads far ahead of a slow consumer.
        scan = partial(value.to_batches, batch_readahead=1, fragment_readahead=1)
        return Streamed(name, value.count_rows(), value.schema.names, scan)
    if nw.dependencies.is_polars_lazyframe(value):
        value = value.collect_batches()
    if not hasattr(value, "__arrow_c_stream__"):
        return None
    reader = import_extra("pyarrow", "cli").RecordBatchReader.from_stream(value)
    return Streamed.spooled(name, reader.schema, reader)
