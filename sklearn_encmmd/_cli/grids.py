"""From the rows of a delimited file or a sheet to a table of text under its header."""

import itertools
import math
import re
import statistics
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from .._data.spellings import BLANKS, read_word
from .._notes import note
from .source import Source

# A row's number in its file, its cells, and how many empty rows come just before it.
Line = tuple[int, list[str], int]

_HEAD = 50  # the header is among so many rows, and is judged by so many columns
_BATCH_ROWS = 4096
_TOTAL = re.compile(r"\W*(grand |sub)?(totals?|sum)\W*", re.IGNORECASE)


def as_table(lines: Iterable[tuple[int, list[str]]], source: Source) -> pa.Table:
    """Leave out empty rows, a title, units and totals, and refuse a row of the wrong length."""
    filled = _filled(line for line in lines if line[0] >= (source.header or 0))
    head = list(itertools.islice(filled, _HEAD))
    if not head:
        raise ValueError(f"{source} is empty.")
    source.check_size(0, max(len(row) for _, row, _ in head))
    header, head = _take_header(head, source)
    if source.header != 0 and _starts_with_units([row for _, row, _ in head]):
        note("reading", f"Line {head.pop(0)[0]} of {source.side} was taken for units.")
    rows = _of_one_length(itertools.chain(head, filled), header, source)
    chunks, n_rows = [list[pa.Array]() for _ in header], 0
    while batch := list(itertools.islice(rows, _BATCH_ROWS)):
        source.check_size(n_rows := n_rows + len(batch), len(header))
        for column, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            column.append(pa.array(cells, pa.large_string()))
    columns = [pa.chunked_array(column, pa.large_string()) for column in chunks]
    table = pa.table(columns, header)
    if n_rows > 2 and _ends_with_totals(columns):
        note("reading", f"The row of totals that ends {source.side} was left out.")
        return table[:-1]
    return table


def _filled(lines: Iterable[tuple[int, list[str]]]) -> Iterator[Line]:
    n_empty = 0
    for number, row in lines:
        if "".join(row).strip():
            yield number, row, n_empty
            n_empty = 0
        else:
            n_empty += 1


def _extent(row: list[str]) -> int:
    return max(place for place, cell in enumerate(row, 1) if cell.strip())


def _take_header(head: list[Line], source: Source) -> tuple[list[str], list[Line]]:
    """Return the names of the columns, and the lines below them."""
    rows = [row for _, row, _ in head]
    place = _find_header(rows) if source.header is None else 0
    is_data = source.header is None and _starts_with_data(rows[place:])
    if place and is_data:
        raise ValueError(
            f"{source} has no header that fits line {head[place][0]}. Name its line with "
            "--header, and pass --delimiter if the cells were split at the wrong character."
        )
    if is_data or source.header == 0:
        note("reading", f"{source.side} has no header. Its columns count from 0.")
        return list(map(str, range(len(rows[0])))), head
    if place:
        title = " ".join(rows[0]).strip()[:60]
        note(
            "reading",
            f"{source.side}'s header is on line {head[place][0]}. What is above it, starting "
            f"with {title!r}, was taken for a title.",
        )
    return rows[place], head[place + 1 :]


def _find_header(rows: list[list[str]]) -> int:
    """Return the place of the first row that is about as full as the data below it."""
    extent = statistics.median_high(map(_extent, rows))
    counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = statistics.median_high(counts)
    for place, row in enumerate(rows):
        if _extent(row) >= extent and 2 * counts[place] >= usual:
            return place
    return 0


def _number(cell: str) -> float:
    """Return the number in a cell, with either decimal mark, or else NaN."""
    for mark in "point", "comma":
        value, pattern = read_word(cell, "number", mark)
        if pattern == "#":
            return value
    return math.nan


def _over_numbers(rows: list[list[str]]) -> list[str]:
    """Return the cells of the first row that have only numbers and blanks below them."""
    found = []
    for top, *below in itertools.islice(zip(*rows, strict=False), _HEAD):
        filled = [cell for cell in below if cell.strip() not in BLANKS]
        if filled and not any(math.isnan(_number(cell)) for cell in filled):
            found.append(top.strip())
    return found


def _starts_with_data(rows: list[list[str]]) -> bool:
    """Tell whether the first row has numbers that name no columns, as places and years do."""
    numbers = [_number(cell) for cell in _over_numbers(rows) if cell]
    if not numbers or any(map(math.isnan, numbers)):
        return False
    are_places = numbers == sorted(set(numbers)) and all(
        cell.isdecimal() and int(cell) <= len(rows[0]) for cell in rows[0] if cell
    )
    return not (are_places or all(number in range(1800, 2101) for number in numbers))


def _starts_with_units(rows: list[list[str]]) -> bool:
    """Tell whether the first row has words, and no numbers, above the columns of numbers."""
    tops = [cell for cell in _over_numbers(rows) if cell not in BLANKS]
    if not tops or not all(math.isnan(_number(cell)) for cell in tops):
        return False
    is_alone = len(rows[0]) > 1 and sum(map(bool, rows[0])) == 1
    return len(tops) > 1 or is_alone


def _ends_with_totals(columns: list[pa.ChunkedArray]) -> bool:
    """Tell whether the last row says so, and one of its numbers is the sum of its column."""
    last = [column[-1].as_py() for column in columns]
    for column in columns if any(map(_TOTAL.fullmatch, last)) else ():
        *numbers, total = map(_number, column.to_pylist())
        if total and math.isclose(np.nansum(numbers), total, rel_tol=1e-3):
            return True
    return False


def _of_one_length(
    lines: Iterable[Line], header: list[str], source: Source
) -> Iterator[list[str]]:
    width, named = len(header), _extent(header)
    for number, row, n_empty in lines:
        if width == 1:  # A single column has no other way to hold a missing cell.
            yield from [[""]] * n_empty
        # A delimiter at the end of a line adds an empty cell, which does no harm.
        if len(row) != width and (len(row) < named or _extent(row) > width):
            raise ValueError(
                f"{source} is ragged or truncated: line {number:,} has {len(row)} cell(s), and "
                f"the header has {width}. Mend or remove that line; if the cells were split "
                "at the wrong character, pass --delimiter."
            )
        yield row if len(row) == width else (row + [""] * width)[:width]
