"""One side of a comparison: where it is, how it was saved, and how large it may be."""

import errno
import gzip
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TextIO

import pyarrow as pa
from python_calamine import CalamineError

from .._data.batches import Streamed
from .._memory import refuse_if_too_large

MAX_ROWS = 200_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 10**10
MAX_CELL_LENGTH = 1_000_000
MAX_LINE_LENGTH = 2**30
MAX_TEXT_LENGTH = 2**36  # of a file, once it is unzipped

BLOCK_LENGTH = 2**22  # so many characters are parsed at a time

_DAMAGE = (
    *(pa.ArrowException, CalamineError, zlib.error),
    *(OSError, EOFError, RecursionError),
)

FLAGS = "encoding", "delimiter", "decimal", "dates", "sheet", "header"


@dataclass(frozen=True)
class Source:
    """A file or folder, with the values of `FLAGS` for it."""

    side: str  # "OLD" or "NEW"
    path: Path
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None
    header: int | None = None  # its line, or 0 if there is none

    def __str__(self) -> str:
        return f"{self.side} ({self.path})"

    @property
    def suffix(self) -> str:
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Name the file in whatever goes wrong while it is read."""
        try:
            yield
        except UnicodeError as error:
            old, new = ("cp1252", "utf-8")[:: -1 if self.side == "NEW" else 1]
            raise ValueError(
                f"{self} is not in the encoding {self.encoding or 'utf-8'}. Spreadsheets often "
                f"save in cp1252 or utf-16: pass --encoding cp1252 if both files are so, or "
                f"else one for each: --encoding {old} --encoding {new}."
            ) from error
        except _DAMAGE as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EFBIG):
                raise OSError(
                    f"There is no room in {tempfile.gettempdir()} for a copy of {self}. Set "
                    "TMPDIR to a folder with more room, or save the table as Parquet."
                ) from error
            raise ValueError(
                f"{self} cannot be read as {self.suffix}, and may be truncated or "
                f"damaged: {str(error)[:300]}"
            ) from error

    @contextmanager
    def text(self) -> Iterator["Text"]:
        opener = gzip.open if self.path.suffix.lower() == ".gz" else open
        encoding = "utf-8-sig" if self.encoding in (None, "utf-8") else self.encoding
        with opener(self.path, "rt", encoding=encoding) as file:
            yield Text(self, file)

    def blocks(self) -> Iterator[str]:
        """Read a file of text, many whole lines at a time."""
        with self.text() as text:
            while block := text.read(BLOCK_LENGTH):
                yield block

    def check_size(self, n_rows: int, n_columns: int) -> None:
        self.check_limit(n_rows, MAX_ROWS, "rows")
        self.check_limit(n_columns, MAX_COLUMNS, "columns")
        self.check_limit(n_rows * n_columns, MAX_CELLS, "cells")

    def check_limit(self, count: int, limit: int, what: str) -> None:
        if count > limit:
            raise ValueError(
                f"{self} has more than {limit:,} {what}, which is the limit. Compare a "
                "part of it, or use the Python functions."
            )

    def check_room(self, n_rows: int, n_columns: int) -> None:
        """Check the size of rows that are about to be in memory all at once."""
        self.check_size(n_rows, n_columns)
        refuse_if_too_large(
            32 * n_rows * n_columns,
            f"{n_rows:,} rows of {n_columns:,} columns in {self}",
            "Compare a random part of the rows.",
        )

    def check_cell_length(self, length: int) -> None:
        self.check_limit(length, MAX_CELL_LENGTH, "characters in a cell")


@dataclass
class Text:
    """An open file of text, whatever its line ends, and how much of it has been read."""

    source: Source
    file: TextIO
    n_lines: int = 0
    length: int = 0

    def read(self, length: int = 0) -> str:
        """Return so many characters, and the rest of the line that they end in."""
        start, rest = self.file.read(length), self.file.readline(MAX_LINE_LENGTH + 1)
        self.source.check_limit(len(rest), MAX_LINE_LENGTH, "characters in a line")
        text = start + rest
        if (place := text.find("\0")) >= 0:
            line = self.n_lines + 1 + text.count("\n", 0, place)
            raise ValueError(
                f"{self.source} has a NUL character on line {line:,}. Remove it, or if the "
                "file is in UTF-16, pass --encoding utf-16-le or utf-16-be."
            )
        self.n_lines += text.count("\n", 0, -1) + bool(text)
        self.length += len(text)
        self.source.check_limit(self.length, MAX_TEXT_LENGTH, "characters")
        return text

    def __iter__(self) -> Iterator[str]:
        return iter(self.read, "")


class Stored(NamedTuple):
    """The table in one file, whose batches may each store a column in another type."""

    names: list[str]
    n_rows: int
    open: Callable[[], Iterable[pa.Table]]

    @classmethod
    def spooled(cls, schema: pa.Schema, batches: Iterable[pa.Table]) -> "Stored":
        """Keep what was parsed in a temporary file, which is far quicker to read again."""
        spool = Streamed.spooled("", schema, batches)
        return cls(schema.names, len(spool), lambda: map(pa.table, spool.open()))
