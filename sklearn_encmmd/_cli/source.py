"""One side of a comparison: where it is, how it was saved, and how large it may be."""

import gzip
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .._memory import refuse_if_too_large

MAX_ROWS = 20_000_000
MAX_COLUMNS = 20_000
MAX_CELL_LENGTH = 1_000_000
MAX_TEXT_LENGTH = 2**33  # of a file, once it is unzipped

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

    def lines(self) -> Iterator[str]:
        """Read a file of text, whatever its line ends."""
        opener = gzip.open if self.path.suffix.lower() == ".gz" else open
        encoding = "utf-8-sig" if self.encoding in (None, "utf-8") else self.encoding
        with opener(self.path, "rt", encoding=encoding) as file:
            length = 0
            while line := file.readline(MAX_TEXT_LENGTH + 1 - length):
                if "\0" in line:  # as in UTF-16, or in what is not text at all
                    raise UnicodeError
                if (length := length + len(line)) > MAX_TEXT_LENGTH:
                    raise ValueError(
                        f"{self} holds more than {MAX_TEXT_LENGTH:,} characters, which is "
                        "the limit. Compare a part of it."
                    )
                yield line

    def check_size(self, n_rows: int, n_columns: int) -> None:
        for count, limit, what in (
            (n_rows, MAX_ROWS, "rows"),
            (n_columns, MAX_COLUMNS, "columns"),
        ):
            if count > limit:
                raise ValueError(
                    f"{self} has more than {limit:,} {what}, which is the limit. Compare a "
                    "part of them, or use the Python functions."
                )
        refuse_if_too_large(
            32 * n_rows * n_columns,
            f"{n_rows:,} rows of {n_columns:,} columns in {self}",
            "Compare a random part of the rows.",
        )

    def check_cell_length(self, length: int) -> None:
        if length > MAX_CELL_LENGTH:
            raise ValueError(
                f"{self} has a cell of more than {MAX_CELL_LENGTH:,} characters, which is the "
                "limit. Shorten it, or remove its column."
            )
