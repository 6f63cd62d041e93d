"""Split a file of text into rows of cells."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import pyarrow as pa

from .._notes import note
from .grids import as_table
from .source import MAX_CELL_LENGTH, Source

_DELIMITERS = "\t;|,"  # commas come last, as they may also be decimal ones
_HEAD = 200
# Where quotes are doubled, a quote after a backslash ends its cell or is one of a pair.
_ESCAPED_QUOTE = re.compile(r'\\"[^"\t;|,\n]')
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')


def read_delimited(source: Source) -> pa.Table:
    return as_table(_split_rows(source), source)


def _split_rows(source: Source) -> Iterator[tuple[int, list[str]]]:
    """Yield the cells of each row, after the number of its last line."""
    csv.field_size_limit(MAX_CELL_LENGTH)
    head = list(itertools.islice(source.lines(), _HEAD))
    delimiter = source.delimiter or _find_delimiter(head, source)
    if delimiter == "\t" and _has_one_row_a_line(source.lines()):
        # Such a file needs no quotes, so one that does not enclose its cell is text.
        for number, line in enumerate(source.lines(), 1):
            cells = line.removesuffix("\n").split("\t")
            yield number, list(map(_unquoted, cells)) if '"' in line else cells
        return
    is_escaped = any(
        _ESCAPED_QUOTE.search(line) for line in source.lines() if "\\" in line
    )
    reader = csv.reader(
        source.lines(),
        delimiter=delimiter,
        escapechar="\\" if is_escaped else None,
        skipinitialspace=all(f"{delimiter} " in s for s in head if delimiter in s),
        strict=True,
    )
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        raise ValueError(
            f"{source} cannot be read at line {reader.line_num:,}: {error}. Look there and "
            "above for a quotation mark that is not closed, or not doubled within a cell."
        ) from error


def _find_delimiter(head: list[str], source: Source) -> str:
    """Choose the character that splits the most rows into one number of cells."""
    usual = "\t" if source.suffix == ".tsv" else ","
    scores = {}
    for delimiter in _DELIMITERS:
        rows = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        widths = [len(row) for row in rows if row]
        for width, count in Counter(widths).most_common(1):
            if width > 1:
                scores[delimiter] = count / len(widths)
    delimiter = max(scores, key=scores.__getitem__, default=usual)
    if delimiter != usual:
        note("reading", f"{source.side} was read with {delimiter!r} between its cells.")
    return delimiter


def _has_one_row_a_line(lines: Iterable[str]) -> bool:
    counts = (line.count("\t") for line in lines if line != "\n")
    below_title = itertools.dropwhile(lambda count: not count, counts)
    return len(set(below_title)) == 1


def _unquoted(cell: str) -> str:
    match = _QUOTED_CELL.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell
