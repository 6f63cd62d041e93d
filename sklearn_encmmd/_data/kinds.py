"""Decide once, from all the samples, how a column is read."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .columns import Column, Kind

_PREFIXES = 12, 6, 3, 1
_MIN_IDENTIFIERS = 20
_MAX_CATEGORIES = 512  # of sentences; with more, they are free text
_SENTENCE = re.compile(r"([^\W\d]\S{0,40}\s+\S{0,40}?){2}[^\W\d]")  # three words
_NAME = re.compile(r"^\D*[^\W\d]\D*$|[^\W\d]{2}\S{0,40}\s+[^\W\d]{2}")


@dataclass(frozen=True)
class ColumnType:
    """How a column is read in every sample."""

    kind: Kind
    # Sorted, as their order of appearance shows the sample.
    levels: tuple[str, ...] = ()
    origin: int = 0  # is taken from integers that a float could not hold
    prefix: int = 0  # of an identifier, how many characters of its pattern count

    @classmethod
    def of(cls, columns: Sequence[Column]) -> "ColumnType":
        """Take the same column of each sample."""
        filled = [column for column in columns if not column.missing.all()]
        forced = next((column.forced for column in columns if column.forced), None)
        if forced in (None, "number") and "category" not in (
            column.parsed.kind for column in filled
        ):
            parsed = [column.parsed for column in filled]
            origin = min(
                (column.origin for column in parsed if column.origin), default=0
            )
            return cls((parsed[0].kind if parsed else None) or "number", origin=origin)
        if not forced and len({column.is_text for column in filled}) > 1:
            holders = [column.sample for column in filled if column.is_text]
            raise ValueError(
                f"Column {columns[0].label!r} holds text in one sample ({holders[0]}) and "
                "not in another, which alone would tell them apart. Convert it to one type."
            )
        filled = [column.as_category for column in filled]
        levels, count = _levels(filled), sum(np.sum(~c.missing) for c in filled)
        unique = count >= _MIN_IDENTIFIERS and len(levels) > 0.9 * count
        if forced == "text" or (not forced and _is_text(levels, count, unique)):
            return cls("text")
        if forced == "category" or not (forced or unique):
            return cls("category", levels)
        for prefix in _PREFIXES:  # the longest at which the patterns repeat
            levels = _levels([column.patterns(prefix) for column in filled])
            if len(levels) <= max(2, min(63, count / 10)):
                break
        return cls("identifier", levels, prefix=prefix)

    @property
    def has_levels(self) -> bool:
        return self.kind in ("category", "identifier")

    def categories(self, column: Column) -> Column:
        """Return a column of this type as the levels that are compared."""
        return (
            column.as_category.patterns(self.prefix)
            if self.prefix
            else column.as_category
        )

    def cells(self, column: Column) -> np.ndarray:
        """Return numbers, seconds, levels' keys or texts' lengths. NaN is a missing cell."""
        where = f"Column {column.label!r} of {column.sample}"
        if column.kind is None:
            raise ValueError(
                f"Column {column.label!r} holds values of type {column.levels[0]}. Spread "
                "them over numeric columns, as numpy.stack does with embeddings, or leave "
                "the column out with ignore=."
            )
        if column.missing.all():
            return np.full(len(column.values), np.nan)
        if self.kind == "text":
            column = column.as_category
            return column.look_up(list(map(len, column.levels)))
        if self.has_levels:
            column = self.categories(column)
            return column.look_up(list(map(key, column.levels)))
        if column.parsed.kind != self.kind:
            held = "text" if column.is_text else f"a {column.kind}"
            raise ValueError(
                f"{where} holds {held} where the other data has a {self.kind}, which "
                "alone would tell them apart. Convert it to one type."
            )
        values = column.parsed.values.astype(float) + float(
            column.parsed.origin - self.origin
        )
        if np.isinf(values).any():
            raise ValueError(
                f"{where} contains inf (infinity), first in row "
                f"{np.isinf(values).argmax()}. Replace it with a number or a missing value."
            )
        return values


def texts(column: Column) -> np.ndarray:
    """Return a column of text as strings. A missing one is empty."""
    column = column.as_category
    places = np.where(column.missing, -1, column.values).astype(int)
    return np.array([*column.levels, ""], object)[places]


def key(level: str) -> float:
    """Number a level by its name alone, so that any sample, at any time, agrees on it."""
    text = level.encode(errors="backslashreplace")
    return float(zlib.crc32(text) * 2**20 + zlib.crc32(text[::-1] + b"\0") % 2**20)


def _levels(columns: Sequence[Column]) -> tuple[str, ...]:
    return tuple(sorted({level for column in columns for level in column.levels}))


def _is_text(levels: Sequence[str], count: int, unique: bool) -> bool:
    """Recognise sentences that seldom repeat, and names or words that hardly ever do."""

    def mostly(pattern: re.Pattern[str]) -> bool:
        some = levels[:: len(levels) // 256 + 1]
        return 2 * sum(bool(pattern.search(level[:256])) for level in some) > len(some)

    varied = len(levels) > min(count / 2, _MAX_CATEGORIES)
    return (varied and mostly(_SENTENCE)) or (unique and mostly(_NAME))
