"""One column's cells in matched rows, read so that no edit is lost and no storage shows."""

from collections.abc import Sequence
from dataclasses import dataclass

import narwhals as nw
import numpy as np

from ..._data.columns import RawColumn, as_word
from ..._data.datasets import RawTable
from ..._data.kinds import ColumnType, texts
from ..._data.precision import float_size
from ..._data.spellings import BLANKS, read_word
from ..._notes import note
from ..table import Heading

_TYPING_ROWS = 4096
_MEASURES = "number", "date", "duration"


@dataclass(frozen=True)
class Cells:
    """Each cell's number or NaN, and its word, which is empty if the number says all."""

    heading: Heading
    numbers: np.ndarray
    words: np.ndarray

    def __getitem__(self, index: np.ndarray | slice) -> "Cells":
        return Cells(self.heading, self.numbers[index], self.words[index])

    @property
    def missing(self) -> np.ndarray:
        return np.isnan(self.numbers) & (self.words == "")

    def are_near(self, numbers: np.ndarray) -> np.ndarray:
        """Compare times to a microsecond, whole numbers exactly, and others to 12 digits."""
        gaps, sizes = np.abs(self.numbers - numbers), np.abs(numbers)
        if self.heading.type.kind != "number":
            return gaps <= np.maximum(5e-7, np.spacing(sizes))
        is_whole = (numbers % 1 == 0) & (self.numbers % 1 == 0) & (sizes < 2**53)
        # The cents of a large sum count, though they are beyond its twelfth digit.
        return gaps <= ~is_whole * np.clip(1e-3, 5e-15 * sizes, 1e-11 * sizes)

    def equal(self, other: "Cells") -> np.ndarray:
        are_nan = np.isnan(self.numbers) & np.isnan(other.numbers)
        return (self.are_near(other.numbers) | are_nan) & (self.words == other.words)

    def show(self, i: int) -> str:
        if self.words[i] or np.isnan(self.numbers[i]):
            return repr(self.words[i]) if self.words[i] else "(missing)"
        micro = self.numbers[i] % 1 if self.heading.type.kind == "date" else 0
        return self.heading.show(self.numbers[i], 13) + f" {micro:+.6f} s" * bool(micro)


def as_written(series: nw.Series) -> list[str]:
    """Write each cell with all its digits. A missing one is empty."""
    cells = zip(series.to_list(), series.is_null().to_list(), strict=True)
    return [
        "" if is_null or (type(cell) is float and cell != cell) else as_word(cell)
        for cell, is_null in cells
    ]


def may_differ(x: RawTable, y: RawTable) -> np.ndarray:
    """Flag the pairs of cells that need reading, which is slow for strings."""
    a, b = x.frame[:, 0], y.frame[:, 0]
    is_alike = a.implementation == b.implementation and x.stated == y.stated
    if (
        is_alike
        and a.dtype == b.dtype
        and (a.dtype == nw.String or a.dtype.is_integer())
    ):
        return ~(a == b).fill_null(False).to_numpy().astype(bool)
    return np.ones(len(a), bool)


def read_cells(tables: Sequence[RawTable]) -> list[Cells]:
    """Read two tables of one column, which start with a random part of their rows."""
    filled = (
        data.frame[:, 0].is_null().to_numpy().argsort(kind="stable") for data in tables
    )
    columns = [
        d.take(i[:_TYPING_ROWS]).columns[0] for d, i in zip(tables, filled, strict=True)
    ]
    is_nested = any(column.kind is None for column in columns)
    type_ = ColumnType("text") if is_nested else ColumnType.of(columns)
    heading = Heading(str(columns[0].label), type_)
    if type_.kind in _MEASURES:
        return _as_numbers(heading, tables)
    old, new = (np.array(as_written(data.frame[:, 0]), object) for data in tables)
    if columns[0].forced != "text":
        _respell(old, new, type_, columns[0])
    return [Cells(heading, np.full(len(old), np.nan), words) for words in (old, new)]


def _as_numbers(heading: Heading, tables: Sequence[RawTable]) -> list[Cells]:
    type_, found = heading.type, []
    are_floats = all(data.frame[:, 0].dtype.is_float() for data in tables)
    measured = [type_.measure(data.columns[0]) for data in tables]
    size = min(map(_float_size, tables, (numbers for numbers, _ in measured)))
    if size < max(float_size(data.columns[0].values.dtype) for data in tables):
        note(
            "precision",
            f"Compared as float{8 * size}, as one table is.",
            [heading.name],
        )
    for data, (numbers, strays) in zip(tables, measured, strict=True):
        words = texts(strays) if strays else np.full(len(numbers), "", object)
        # Neither a float nor a pattern holds all of a huge number or of a stray one.
        is_huge = np.abs(numbers) >= (0 if type_.origin else 2**53)
        is_huge |= bool(data.columns[0].origin) & ~np.isnan(numbers)
        is_huge &= size == 8 and not are_floats
        rows = np.flatnonzero(is_huge | (words != "") & ~np.isnan(numbers))
        words[rows] = list(map(_as_value, as_written(data.frame[rows, 0])))
        rounded = numbers.astype(f"f{size}")
        numbers = np.where(np.isinf(rounded), numbers, rounded)
        found.append(Cells(heading, np.where(words == "", numbers, np.nan), words))
    return found


def _float_size(data: RawTable, numbers: np.ndarray) -> int:
    """Count the bytes of the floats that a column is stored in, or was widened from."""
    fits = np.array_equal(numbers.astype("f4"), numbers, equal_nan=True)
    was_widened = (
        fits and (numbers % 2**-10 > 0).any()
    )  # Halves and quarters fit anyway.
    return min(float_size(data.columns[0].values.dtype), 4 if was_widened else 8)


def _respell(
    old: np.ndarray, new: np.ndarray, type_: ColumnType, column: RawColumn
) -> None:
    """Write blanks alike in both, and numbers too if they are among levels."""
    rows = np.flatnonzero(old != new)
    # A blank such as 'NA' is a word like any other if both tables write it.
    blanks = BLANKS - BLANKS.intersection(old).intersection(new)
    names = dict.fromkeys(blanks, "")
    if type_.kind == "category":
        words = {*old[rows], *new[rows]} - BLANKS
        names |= {word: _as_value(word, bool(column.forced)) for word in words}
    a, b = (np.array([names.get(w, w) for w in s[rows]], object) for s in (old, new))
    for row in rows[a == b][:1]:
        note(
            "spellings",
            f"Cells such as {old[row]!r} and {new[row]!r} count as equal. To compare them as "
            "they are written, name the column in kinds= as 'text'.",
            [column.label],
        )
    for side, named in (old, a), (new, b):
        is_settled = (a == b) | (named == "")
        side[rows[is_settled]] = named[is_settled]


def _as_value(word: str, without_zeros: bool = False) -> str:
    value, pattern = read_word(word, "number")
    is_number = pattern == "#" or (without_zeros and pattern == "0#")
    return as_word(value) if is_number else word
