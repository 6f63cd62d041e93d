"""From the rows of a delimited file or a sheet to a table of text under its header."""

import itertools
import statistics
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from .._backend.notes import note
from .source import Source

Line = tuple[int, list[str]]  # a row's number in its file, and its cells

_HEAD = 50  # the header is among so many rows
_BATCH_CELLS = 2**19


def as_table(lines: Iterable[Line], source: Source) -> pa.Table:
    """Leave out empty rows and any title, and refuse a row of the wrong length."""
    filled = (line for line in lines if any(line[1]) and any(map(str.strip, line[1])))
    head = list(itertools.islice(filled, _HEAD))
    if not head:
        raise ValueError(f"{source} is empty.")
    place = _find_header([row for _, row in head])
    if place:
        title = " ".join(head[0][1]).strip()[:60]
        note(
            "reading",
            f"{source.side}'s header is on line {head[place][0]}. What is above it, starting "
            f"with {title!r}, was taken for a title.",
        )
    header = head[place][1]
    source.check_size(0, width := len(header))
    rows = _of_one_length(itertools.chain(head[place + 1 :], filled), header, source)
    batches, n_rows = [], 0
    while batch := list(itertools.islice(rows, _BATCH_CELLS // width)):
        source.check_size(n_rows := n_rows + len(batch), width)
        batches.append(pa.array(itertools.chain.from_iterable(batch), pa.string()))
    columns = [
        pa.chunked_array(
            [b.take(np.arange(i, len(b), width)) for b in batches], pa.string()
        )
        for i in range(width)
    ]
    return pa.Table.from_arrays(columns, header)


def _extent(row: list[str]) -> int:
    return max(place for place, cell in enumerate(row, 1) if cell.strip())


def _find_header(rows: list[list[str]]) -> int:
    """Return the place of the first row that is about as full as the data below it."""
    extent = statistics.median_high(map(_extent, rows))
    counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = statistics.median_high(counts)
    return next(
        (
            place
            for place, (row, count) in enumerate(zip(rows, counts, strict=True))
            if _extent(row) >= extent and 2 * count >= usual
        ),
        0,
    )


def _of_one_length(
    lines: Iterable[Line], header: list[str], source: Source
) -> Iterator[list[str]]:
    width, named = len(header), _extent(header)
    for number, row in lines:
        # A delimiter at the end of a line adds an empty cell, which does no harm.
        if len(row) != width and (len(row) < named or _extent(row) > width):
            raise ValueError(
                f"{source} is ragged or truncated: line {number:,} has {len(row)} cell(s), and "
                f"the header has {width}. Mend or remove that line; if the cells were split "
                "at the wrong character, pass --delimiter."
            )
        yield row if len(row) == width else (row + [""] * width)[:width]
