"""One side of a comparison: where it is, how it was saved, and how large it may be."""

from dataclasses import dataclass
from pathlib import Path

from .._backend.device import refuse_if_too_large

MAX_ROWS = 20_000_000
MAX_COLUMNS = 20_000
MAX_CELL_LENGTH = 1_000_000
MAX_TEXT_LENGTH = 2**33  # of a file, once it is unzipped

FLAGS = "encoding", "delimiter", "decimal", "dates", "sheet"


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

    def __str__(self) -> str:
        return f"{self.side} ({self.path})"

    def advise(self, flag: str, value: str, usual: str) -> str:
        """Say how to give a flag a value for this side."""
        old, new = (value, usual) if self.side == "OLD" else (usual, value)
        return (
            f"pass --{flag} {value} if both files are so, or else one for each: "
            f"--{flag} {old} --{flag} {new}"
        )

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
                "limit. Shorten it, or leave its column out with --ignore."
            )
