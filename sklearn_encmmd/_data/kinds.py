"""Decide once, from all the samples, how a column is read."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .columns import Column, Kind

_PREFIXES = 12, 6, 3, 1
_MIN_IDENTIFIERS = 20


@dataclass(frozen=True)
class ColumnType:
    """How a column is read in every sample."""

    kind: Kind
    levels: tuple[
        str, ...
    ] = ()  # sorted, as their order of appearance shows the sample
    origin: int = 0  # is taken from integers that a float could not hold
    prefix: int = 0  # of an identifier, how many characters of its pattern count

    @classmethod
    def of(cls, columns: Sequence[Column]) -> "ColumnType":
        """Take the same column of each sample."""
        filled = [column for column in columns if not column.missing.all()]
        forced = next((column.forced for column in columns if column.forced), None)
        if forced not in ("category", "identifier") and "category" not in (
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
        """Return floats: numbers, seconds, or each level's `key`. NaN is a missing cell."""
        where = f"Column {column.label!r} of {column.sample}"
        if column.kind is None:
            raise ValueError(
                f"Column {column.label!r} holds values of type {column.levels[0]}. Spread "
                "them over numeric columns, or leave the column out with ignore=."
            )
        if column.missing.all():
            return np.full(len(column.values), np.nan)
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


def key(level: str) -> float:
    """Number a level by its name alone, so that any sample, at any time, agrees on it."""
    text = level.encode(errors="backslashreplace")
    return float(zlib.crc32(text) * 2**20 + zlib.crc32(text[::-1] + b"\0") % 2**20)


def _levels(columns: Sequence[Column]) -> tuple[str, ...]:
    return tuple(sorted({level for column in columns for level in column.levels}))
