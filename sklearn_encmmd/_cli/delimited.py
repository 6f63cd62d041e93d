"""Split a file of text into rows of cells."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .._notes import note
from .grids import Line, as_batch, as_stored, take_head, text_schema
from .source import BLOCK_LENGTH, MAX_CELL_LENGTH, Source, Stored, Text

_DELIMITERS = "\t;|,"  # commas come last, as they may also be decimal ones
_HEAD = 200
# Where quotes are doubled, a quote after a backslash ends its cell or is one of a pair.
_ESCAPED_QUOTE = re.compile(r'\\"[^"\t;|,\n]')
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')


def read_delimited(source: Source) -> Stored:
    csv.field_size_limit(MAX_CELL_LENGTH)
    try:
        dialect = Dialect.of(source)
    except csv.Error as error:
        raise OSError(error) from error
    with source.text() as text:
        top = take_head(dialect.split(text, 0), source)
        return as_stored(top, _batches(text, dialect, top.column_names), source)


def _batches(text: Text, dialect: "Dialect", header: list[str]) -> Iterator[pa.Table]:
    """Leave to Python only the blocks that Arrow might misread, or that it refuses."""
    above = text.n_lines
    # Each column of a batch has a fixed cost, so a wide table takes longer blocks.
    while block := text.read(BLOCK_LENGTH * (1 + len(header) // 1000)):
        if (batch := dialect.parse(block, header)) is None:
            lines, last = [], text.n_lines
            # The last row may go on below the block, within a quoted cell.
            for line in dialect.split(itertools.chain(io.StringIO(block), text), above):
                lines.append(line)
                if line[0] >= last:
                    break
            batch = as_batch(lines, header, text.source)
        above = text.n_lines
        yield batch


@dataclass(frozen=True)
class Dialect:
    """How the cells of a file are set apart."""

    source: Source
    delimiter: str
    is_bare: bool = False  # no row needs quotes, so one that encloses no cell is text
    is_escaped: bool = False  # by backslashes
    is_spaced: bool = False  # a space follows each delimiter

    @classmethod
    def of(cls, source: Source) -> "Dialect":
        with source.text() as text:
            head = list(itertools.islice(text, _HEAD))
        delimiter = source.delimiter or _find_delimiter(head, source)
        if delimiter == "\t" and _has_one_row_a_line(source.blocks()):
            return cls(source, delimiter, is_bare=True)
        suspects = (block for block in source.blocks() if "\\" in block)
        return cls(
            source,
            delimiter,
            is_escaped=any(map(_ESCAPED_QUOTE.search, suspects)),
            is_spaced=all(f"{delimiter} " in s for s in head if delimiter in s),
        )

    def split(self, lines: Iterable[str], above: int) -> Iterator[Line]:
        """Yield the cells of each row, after the number in the file of its last line."""
        if self.is_bare:
            for number, line in enumerate(lines, above + 1):
                cells = line.removesuffix("\n").split("\t")
                yield number, list(map(_unquoted, cells)) if '"' in line else cells
            return
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            escapechar="\\" if self.is_escaped else None,
            skipinitialspace=self.is_spaced,
            strict=True,
        )
        try:
            for row in reader:
                yield above + reader.line_num, row
        except csv.Error as error:
            raise ValueError(
                f"{self.source} cannot be read at line {above + reader.line_num:,}: {error}. "
                "Look there and above for a quotation mark that is not closed, or not "
                "doubled within a cell."
            ) from error

    def parse(self, block: str, header: list[str]) -> pa.Table | None:
        """Return the cells that `split` would, far more quickly, or else None."""
        if not self._is_regular(block):
            return None
        schema = text_schema(map(str, range(len(header))))
        # Arrow's threads would abort the process if they freed Python's bytes as it exits.
        data = pa.scalar(block, pa.large_string()).as_buffer()
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=schema.names, block_size=len(data), use_threads=False
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                ),
                pyarrow.csv.ConvertOptions(column_types=schema, check_utf8=False),
            ).rename_columns(header)
        except pa.ArrowInvalid:
            return None

    def _is_regular(self, block: str) -> bool:
        """Tell whether a block is plain CSV. Arrow would pass over a misplaced quote."""
        if (
            self.delimiter not in _DELIMITERS
            or block.startswith("\ufeff")
            or (self.is_escaped and "\\" in block)
            or (self.is_spaced and " " in block)
        ):
            return False
        if '"' not in block:
            return True
        ends = f"{self.delimiter}\n"
        cell = f'(?:"(?:[^"{ends * self.is_bare}]|"")*"|[^"{ends}][^{ends}]*|)'
        text, rows = pa.scalar(block, pa.large_string()), f"^(?:{cell}[{ends}])*{cell}$"
        return bool(pc.match_substring_regex(text, rows).as_py())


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


def _has_one_row_a_line(blocks: Iterable[str]) -> bool:
    counts = (s.count("\t") for block in blocks for s in block.split("\n") if s)
    below_title = itertools.dropwhile(lambda count: not count, counts)
    return len(set(below_title)) == 1


def _unquoted(cell: str) -> str:
    match = _QUOTED_CELL.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell
