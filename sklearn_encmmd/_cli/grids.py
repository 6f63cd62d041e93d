"""From the rows of a delimited file or a sheet to a table of text under its header."""

import itertools
import math
import re
import statistics
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._data.spellings import BLANKS, read_word
from .._notes import note
from .source import Source, Stored

Line = tuple[int, list[str]]  # a row's number in its file, and its cells
_Filled = tuple[int, list[str], int]  # and how many empty rows come just before it

_HEAD = 50  # the header is among so many rows, and is judged by so many columns
_TOTAL = re.compile(r"\W*(grand |sub)?(totals?|sum)\W*", re.IGNORECASE)


def text_schema(names: Iterable[str]) -> pa.Schema:
    return pa.schema((name, pa.large_string()) for name in names)


def take_head(lines: Iterator[Line], source: Source) -> pa.Table:
    """Use up the first lines, and put them under their header, less a title and units."""
    filled = _filled(line for line in lines if line[0] >= (source.header or 0))
    head = list(itertools.islice(filled, _HEAD))
    if not head:
        raise ValueError(f"{source} is empty.")
    source.check_size(0, max(len(row) for _, row, _ in head))
    header, head = _take_header(head, source)
    if source.header != 0 and _starts_with_units([row for _, row, _ in head]):
        note("reading", f"Line {head.pop(0)[0]} of {source.side} was taken for units.")
    rows = ((number, own) for number, row, n in head for own in [*[[""]] * n, row])
    return as_batch(rows, header, source)


def as_batch(lines: Iterable[Line], header: list[str], source: Source) -> pa.Table:
    """Put rows under the header, and refuse one of the wrong length."""
    rows, width, named = [], len(header), _extent(header)
    for number, row in lines:
        if len(row) != width:
            # A delimiter at the end of a line adds an empty cell, which does no harm.
            if "".join(row).strip() and (len(row) < named or _extent(row) > width):
                raise ValueError(
                    f"{source} is ragged or truncated: line {number:,} has {len(row)} cell(s), "
                    f"and the header has {width}. Mend or remove that line; if the cells were "
                    "split at the wrong character, pass --delimiter."
                )
            row = (row + [""] * width)[:width]
        rows.append(row)
    columns = list(zip(*rows, strict=True)) or [()] * width
    return pa.table(columns, schema=text_schema(header))


def as_stored(top: pa.Table, below: Iterable[pa.Table], source: Source) -> Stored:
    """Keep the rows, but for empty lines and a last row of totals."""
    n_rows, last = 0, list[str]()  # up to the last row that is not empty, and that row

    def batches() -> Iterator[pa.Table]:
        nonlocal n_rows, last
        n_above = 0
        for batch in itertools.chain([top], below):
            filled = rows_with_any(batch, _is_written)
            if batch.num_columns == 1:  # It has no other way to hold a missing cell.
                batch = pa.table([pc.if_else(filled, batch[0], "")], schema=top.schema)
            elif not filled.all():
                batch, filled = batch.filter(filled), filled[filled]
            for place in np.flatnonzero(filled)[-1:].tolist():
                n_rows = n_above + place + 1
                last = [column[place].as_py() for column in batch.columns]
            source.check_size(n_above := n_above + len(batch), batch.num_columns)
            yield batch

    stored = Stored.spooled(top.schema, batches())
    if n_rows > 2 and _are_totals(last, but_last := _first(stored, n_rows - 1)):
        note("reading", f"The row of totals that ends {source.side} was left out.")
        return but_last
    return _first(stored, n_rows)


def rows_with_any(
    batch: pa.Table, has: Callable[[pa.ChunkedArray], pa.ChunkedArray]
) -> np.ndarray:
    """Flag the rows in which some cell passes a test. The first column mostly settles it."""
    found = np.zeros(len(batch), bool)
    for column in batch.itercolumns():
        if found.all():
            break
        found |= has(column).to_numpy()
    return found


def _is_written(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.not_equal(pc.utf8_ltrim_whitespace(column), "")


def _first(stored: Stored, n_rows: int) -> Stored:
    def batches() -> Iterator[pa.Table]:
        n_left = n_rows
        for batch in stored.open():
            yield (kept := batch[:n_left])
            n_left -= len(kept)

    return Stored(stored.names, n_rows, batches)


def _filled(lines: Iterable[Line]) -> Iterator[_Filled]:
    n_empty = 0
    for number, row in lines:
        if "".join(row).strip():
            yield number, row, n_empty
            n_empty = 0
        else:
            n_empty += 1


def _extent(row: list[str]) -> int:
    return max(place for place, cell in enumerate(row, 1) if cell.strip())


def _take_header(
    head: list[_Filled], source: Source
) -> tuple[list[str], list[_Filled]]:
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


def _are_totals(row: list[str], above: Stored) -> bool:
    """Tell whether a row says so, and one of its numbers is the sum of its column."""
    for place, total in enumerate(
        map(_number, row) if any(map(_TOTAL.fullmatch, row)) else ()
    ):
        if abs(total) > 0:
            parts = (list(map(_number, b[place].to_pylist())) for b in above.open())
            if math.isclose(sum(map(np.nansum, parts)), total, rel_tol=1e-3):
                return True
    return False
