"""Take the clock, its parts and running ids out of two tables, but not their damage."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import narwhals as nw
import numpy as np

from .._data.batches import Streamed
from .._data.clock import CONDITIONS, Role, conditions, find_clock
from .._data.datasets import BATCH_CELLS, Dataset, Labels, RawTable, by_column
from .._data.reading import Kinds, with_kinds
from .._data.table import Table, read_tables
from .._notes import note, recording

if TYPE_CHECKING:
    import pyarrow as pa

_SURVEYED_ROWS = 2**15
_WORDS = np.array(CONDITIONS, object)


def set_aside(
    datasets: list[Dataset], labels: Labels, keep: Collection[Hashable], kinds: Kinds
) -> tuple[list[Dataset], Labels]:
    """Look among the columns `labels`. Return the tables, and the columns that were set aside.

    One that has faulty cells is replaced by a word on each cell, so that the same test as for
    any other column decides whether the faults have become more common.
    """
    with recording():  # The test makes its own notes on how columns are read.
        tables, roles = _survey(datasets, labels, kinds)
    aside = {
        tables[0].labels[place]: (place, role)
        for place, role in sorted(roles.items())
        if tables[0].labels[place] not in keep
    }
    # Tables that hold nothing else can only have been given to compare these.
    if len(aside) in (0, len(labels)):
        return datasets, []
    note("set_aside", "Set aside as clock or id (see keep=).", aside)
    found = {
        label: conditions(tables, place, role)
        for label, (place, role) in aside.items()
        if role != "calendar"
    }
    faulty = [label for label, sides in found.items() if any(map(np.any, sides))]
    kept = [c for c in datasets[0].labels or () if c in faulty or c not in aside]
    return [
        _in_words(select(data, kept), {label: found[label][side] for label in faulty})
        for side, data in enumerate(datasets)
    ], list(aside)


def select(data: Dataset, labels: Sequence[Hashable]) -> Dataset:
    places = {label: place for place, label in enumerate(data.labels or ())}
    return data.select([places[label] for label in labels])


def _survey(
    datasets: list[Dataset], labels: Labels, kinds: Kinds
) -> tuple[list[Table], dict[int, Role]]:
    """Of long tables, read whole only the columns that some of the rows point to."""

    def read(parts: list[Dataset]) -> tuple[list[Table], dict[int, Role]]:
        tables = read_tables(by_column(with_kinds(parts, kinds, list(kinds or ()))))
        return tables, find_clock(tables)

    most = min(_SURVEYED_ROWS, BATCH_CELLS // len(labels))
    # Two snapshots of one table mostly get the same step, and so show the same rows.
    steps = [2 ** (len(data) // most).bit_length() for data in datasets]
    pairs = zip(datasets, steps, strict=True)
    tables, roles = read(
        [select(d, labels).take(np.arange(0, len(d), step)) for d, step in pairs]
    )
    if not roles or max(steps) == 1:
        return tables, roles
    return read([select(d, [labels[i] for i in sorted(roles)]) for d in datasets])


def _in_words(data: Dataset, faults: Mapping[Hashable, np.ndarray]) -> Dataset:
    """Replace some columns by the conditions of their cells."""

    def replaced(frame: nw.DataFrame, start: int = 0) -> nw.DataFrame:
        for label, codes in faults.items():
            words = _WORDS[codes[start : start + len(frame)]].tolist()
            frame = frame.with_columns(
                nw.new_series(cast(str, label), words, backend=frame.implementation)
            )
        return frame

    def batches() -> Iterator["pa.Table"]:
        start = 0
        for batch in cast(Streamed, data).batches():
            yield replaced(batch.frame, start).to_native()
            start += len(batch)

    if not faults:
        return data
    if isinstance(data, Streamed):
        return replace(data, open=batches)
    table = cast(RawTable, data.fetched())
    return replace(table, frame=replaced(table.frame))
