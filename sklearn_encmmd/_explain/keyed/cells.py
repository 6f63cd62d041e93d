"""One column's cells in matched rows, read so that no edit is lost and no storage shows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import narwhals as nw
import numpy as np

from ..._data.columns import as_word
from ..._data.datasets import RawTable
from ..._data.kinds import ColumnType, texts
from ..._data.spellings import BLANKS, read_word
from ..._notes import note
from ..table import Heading

_TYPING_ROWS = 4096


@dataclass(frozen=True)
class Cells:
    """Each cell's number or NaN, and its word, which is empty if the number says all."""

    heading: Heading
    numbers: np.ndarray
    words: np.ndarray
    is_float32: bool = False  # in either table

    def __getitem__(self, index: np.ndarray | list[int]) -> "Cells":
        return replace(self, numbers=self.numbers[index], words=self.words[index])

    @property
    def missing(self) -> np.ndarray:
        return np.isnan(self.numbers) & (self.words == "")

    def are_near(self, numbers: np.ndarray) -> np.ndarray:
        """Compare times to a microsecond, whole numbers exactly, and others as stored."""
        gaps, sizes = np.abs(self.numbers - numbers), np.abs(numbers)
        if self.heading.type.kind != "number":
            return gaps <= np.maximum(5e-7, np.spacing(sizes))
        is_whole = (numbers % 1 == 0) & (self.numbers % 1 == 0) & (sizes < 2**53)
        # However large the number, a float32 must keep its cents, and a float64 its
        # thousandths as far as 15 digits reach.
        error, most = (2e-7, 5e-3) if self.is_float32 else (1e-11, 5e-4)
        return gaps <= ~is_whole * np.clip(most, 5e-15 * sizes, error * sizes)

    def equal(self, other: "Cells") -> np.ndarray:
        are_nan = np.isnan(self.numbers) & np.isnan(other.numbers)
        return (self.are_near(other.numbers) | are_nan) & (self.words == other.words)

    def show(self, i: int) -> str:
        if self.words[i] or np.isnan(self.numbers[i]):
            return repr(self.words[i]) if self.words[i] else "(missing)"
        return self.heading.show(self.numbers[i], 7 if self.is_float32 else 13)


def column_of(data: RawTable, place: int, rows: np.ndarray) -> RawTable:
    return replace(data, frame=data.frame[:, [place]][rows], table=None)


def as_written(series: nw.Series) -> list[str]:
    """Write each cell with all its digits. A missing one is empty."""
    words = list(map(str if series.dtype.is_integer() else as_word, series.to_list()))
    is_missing = series.is_null().to_numpy()
    if series.dtype.is_float():
        is_missing = np.isnan(series.to_numpy())
    for row in np.flatnonzero(is_missing).tolist():
        words[row] = ""
    return words


def compare_as_stored(x: RawTable, y: RawTable) -> tuple[np.ndarray, bool]:
    """Flag the pairs of cells that may differ, and tell whether they surely do."""
    a, b = x.frame[:, 0], y.frame[:, 0]
    is_text = all(s.dtype in (nw.String, nw.Categorical, nw.Enum) for s in (a, b))
    is_plain = a.dtype.is_numeric() or a.dtype in (nw.String, nw.Datetime)
    if is_text and x.stated != y.stated:
        return np.ones(len(a), bool), False
    if is_plain and (a.implementation, a.dtype) == (b.implementation, b.dtype):
        is_same = (a == b).fill_null(False) | (a.is_null() & b.is_null())
        return ~is_same.to_numpy().astype(bool), not (is_text or a.dtype.is_float())
    if is_text:
        return np.fromiter(map(str.__ne__, as_written(a), as_written(b)), bool), False
    return np.ones(len(a), bool), False


def read_cells(tables: Sequence[RawTable]) -> list[Cells]:
    """Read two tables of one column, which start with a random part of their rows."""
    filled_first = (
        d.frame[:, 0].is_null().to_numpy().argsort(kind="stable") for d in tables
    )
    pairs = zip(tables, filled_first, strict=True)
    columns = [
        column_of(data, 0, rows[:_TYPING_ROWS]).columns[0] for data, rows in pairs
    ]
    is_nested = any(column.kind is None for column in columns)
    type_ = ColumnType("text") if is_nested else ColumnType.of(columns)
    heading = Heading(str(columns[0].label), type_)
    if type_.kind in ("number", "date", "duration"):
        are_floats = all(data.frame[:, 0].dtype.is_float() for data in tables)
        found = [_as_numbers(heading, data, are_floats) for data in tables]
        is_float32 = any(cells.is_float32 for cells in found)
        return [replace(cells, is_float32=is_float32) for cells in found]
    old, new = (np.array(as_written(data.frame[:, 0]), object) for data in tables)
    if columns[0].forced != "text":
        _respell(old, new, heading, without_zeros=bool(columns[0].forced))
    return [Cells(heading, np.full(len(old), np.nan), words) for words in (old, new)]


def _as_numbers(heading: Heading, data: RawTable, are_floats: bool) -> Cells:
    series, (numbers, strays) = data.frame[:, 0], heading.type.measure(data.columns[0])
    if isinstance(series.dtype, nw.Datetime) and series.dtype.time_unit == "ns":
        # Dates in text are cut off at the microsecond as they are read, so these must be too.
        numbers = series.dt.timestamp("us").cast(nw.Float64).to_numpy() / 1e6
    words = texts(strays) if strays else np.full(len(numbers), "", object)
    # A float does not hold all of a huge number, nor a pattern all of a stray one.
    has_origin = heading.type.origin or data.columns[0].origin
    is_lossy = (np.abs(numbers) >= (0 if has_origin else 2**53)) | (words != "")
    rows = np.flatnonzero(is_lossy & ~np.isnan(numbers) & (not are_floats))
    words[rows] = list(map(_as_value, as_written(series[rows])))
    # A float32 may have been widened since. Any float holds halves and quarters, so those
    # are no sign of it.
    fits = np.array_equal(numbers.astype("f4"), numbers, equal_nan=True)
    is_float32 = series.dtype == nw.Float32 or (fits and (numbers % 2**-10 > 0).any())
    return Cells(heading, np.where(words == "", numbers, np.nan), words, is_float32)


def _respell(
    old: np.ndarray, new: np.ndarray, heading: Heading, without_zeros: bool
) -> None:
    """Write blanks alike in both, and numbers too if they are among levels."""
    rows = np.flatnonzero(old != new)
    # A blank such as 'NA' is a word like any other if both tables write it.
    names = dict.fromkeys(BLANKS - BLANKS.intersection(old).intersection(new), "")
    if heading.type.kind == "category":
        words = {*old[rows], *new[rows]} - BLANKS
        names |= {word: _as_value(word, without_zeros) for word in words}
    a, b = (np.array([names.get(w, w) for w in s[rows]], object) for s in (old, new))
    for row in rows[a == b][:1]:
        note(
            "spellings",
            f"Cells such as {old[row]!r} and {new[row]!r} count as equal. To compare them as "
            "they are written, name the column in kinds= as 'text'.",
            [heading.name],
        )
    for side, named in (old, a), (new, b):
        is_settled = (a == b) | (named == "")
        side[rows[is_settled]] = named[is_settled]


def _as_value(word: str, without_zeros: bool = False) -> str:
    value, pattern = read_word(word, "number")
    is_number = pattern == "#" or (without_zeros and pattern == "0#")
    return as_word(value) if is_number else word
