"""Decide once, from all the samples, how a column is read."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._notes import warn
from .columns import Kind, RawColumn, as_word
from .spellings import BLANKS, CONVENTIONS, CURRENCIES, find_convention, read_word
from .values import Values, plain_unit

_PREFIXES = 64, 12, 6, 3, 1
_MIN_IDENTIFIERS = 20
_MIN_AMOUNTS = 20  # Fewer amounts, such as "36 months" and "60 months", are levels.
_MANY_LEVELS = 64
_MAX_CATEGORIES = 512  # More distinct sentences than this are free text.
_N_TYPICAL = 256
_SENTENCE = re.compile(r"([^\W\d]\S{0,40}\s+\S{0,40}?){2}[^\W\d]")  # three words
_PADDED = re.compile(r"(?<!\d)0\d+\D*$")
_DIGITS = re.compile(r"\d+")
_PLAIN_UNITS = {"#", "#%", *CURRENCIES}  # Values with these are never levels.
_DOUBTS = {
    "number": "whose mark may be decimal or group thousands. Convert it to numbers first",
    "date": "which could start with the day or with the month. Convert it to dates first",
}


@dataclass(frozen=True)
class ColumnType:
    """How a column is read in every sample."""

    kind: Kind
    # A category's levels, or the commonest patterns that stand beside the usual one. They
    # are sorted, as their order of appearance would reveal the sample.
    levels: tuple[str, ...] = ()
    origin: int = 0  # is subtracted from integers that a float could not hold
    prefix: int = 0  # of a masked identifier, how many characters of its pattern count
    # How values are usually written as text, such as "$#", "ORD-####" or "day-first".
    unit: str | None = None

    @classmethod
    def of(cls, columns: Sequence[RawColumn]) -> "ColumnType":
        """Take the same column of each sample."""
        filled = [column for column in columns if not column.parsed.missing.all()]
        forced = next((column.forced for column in columns if column.forced), None)
        stored = [column.parsed for column in filled]
        if forced is None and all(column.is_plain for column in stored):
            origin = min((c.origin for c in stored if c.origin), default=0)
            return cls((stored[0].kind if stored else None) or "number", origin=origin)
        if forced == "number":
            return cls("number")._with_patterns_of(filled)
        counts = _pooled_counts(column.as_category for column in filled)
        if forced == "text":
            return cls("text")
        if forced == "identifier":
            return _masked(filled, counts.total())
        if forced == "category" and all(column.is_text for column in filled):
            return cls("category", tuple(sorted(counts)))
        found = None if forced else _recognise(filled, counts)
        return found or cls("category")._with_levels_of(filled)

    def revised(self, columns: Sequence[RawColumn]) -> "ColumnType":
        """Keep a type that was found in other rows, unless these show that it is wrong."""
        forced = columns[0].forced
        is_unmasked = forced == "identifier" and not self.prefix
        if is_unmasked or forced not in (None, self.kind):
            return ColumnType.of(columns)
        if self.kind == "category" and not forced:
            # The earlier rows may have been too few to show that they are free text.
            counts = _pooled_counts(column.as_category for column in columns)
            if _are_sentences(counts) or _seldom_repeat(counts):
                return ColumnType.of(columns)
        if self.has_levels:
            return self._with_levels_of(columns)
        if self.kind == "text" or not any(self._strays(c).levels for c in columns):
            return self
        return ColumnType.of(columns)

    def reads_like(self, other: "ColumnType") -> bool:
        """Tell whether two types give the same cells, whichever levels each has met."""
        alike = replace(self, levels=()) == replace(other, levels=())
        return alike and self.has_texts == other.has_texts

    @property
    def has_levels(self) -> bool:
        return self.kind == "category" or bool(self.prefix)

    @property
    def has_texts(self) -> bool:
        """Whether there is more to the strings than their cells hold."""
        return self.kind == "text" or (bool(self.levels) and not self.has_levels)

    @property
    def is_number(self) -> bool:
        return self.kind == "number" and not self.levels

    def categories(self, column: RawColumn) -> RawColumn:
        """Return a column of this type as the levels that are compared."""
        column, known = column.as_category, set(self.levels)
        if self.prefix:
            words = [_without_blanks(level) for level in column.levels]
            masked = [_DIGITS.sub("#", word[:64]) for word in words]
            return column.renamed([pattern[: self.prefix] for pattern in masked])
        names = [level if level in known else level.strip() for level in column.levels]
        names = [name if name in known else _level_name(name, column) for name in names]
        return column.renamed(names)

    def cells(self, column: RawColumn) -> np.ndarray:
        """Return numbers, seconds, levels' keys or texts' lengths. NaN is a missing cell."""
        if column.kind is None:
            raise ValueError(
                f"Column {column.label!r} holds values of type {column.levels[0]}. Spread "
                "them over numeric columns, as numpy.stack does with embeddings, or leave "
                "the column out with ignore=."
            )
        if self.kind == "text":
            column = column.as_category
            words = map(_without_blanks, column.levels)
            return column.look_up([len(word) or np.nan for word in words])
        if self.has_levels:
            column = self.categories(column)
            return column.look_up(list(map(key, column.levels)))
        numbers, strays = self.measure(column)
        if strays is not None and strays.levels and not self.has_texts:
            warn(
                "numbers_as_text",
                f"Cells such as {strays.levels[0][:60]!r} are unlike any that were given to "
                "fit, and count as missing.",
                [column.label],
            )
            numbers[~strays.missing] = np.nan
        return numbers

    def measure(self, column: RawColumn) -> tuple[np.ndarray, RawColumn | None]:
        """Return the values of a column, and any patterns that are not the usual one."""
        stored = column.parsed
        if stored.kind == self.kind and stored.is_plain and not self.unit:
            offset = float(stored.origin - self.origin)
            return stored.values.astype(float) + offset, None
        values = self._values(column)
        return values.numbers + float(values.origin - self.origin), self._strays(column)

    def texts(self, column: RawColumn) -> np.ndarray:
        """Return free texts, or the patterns that are not the usual one."""
        return texts(column if self.kind == "text" else self._strays(column))

    @property
    def _convention(self) -> str | None:
        """What the unit says about how to read a string."""
        if self.kind != "identifier":
            return self.unit if self.kind == "date" else None
        unit = (self.unit or "").lower()
        return "hash" if "x" * 8 in unit else "padded" if "##" in unit else None

    def _with_levels_of(self, columns: Sequence[RawColumn]) -> "ColumnType":
        padded = [level for column in columns for level in _oddly_padded(column)]
        known = replace(self, levels=(*self.levels, *padded))
        levels = {level for c in columns for level in known.categories(c).levels}
        return replace(self, levels=tuple(sorted(levels)))

    def _with_patterns_of(self, columns: Sequence[RawColumn]) -> "ColumnType":
        """Find the usual pattern of some values, and list the commonest others."""
        found, unit = list(map(self._values, columns)), self.unit
        if self.kind == "number":
            _refuse_two_readings(found)
        if self.kind != "date":
            counts = _pooled_counts(values.patterns for values in found)
            # A sample of bare numbers may have lost its currency, so the others decide.
            units = [v.units for v in found if v.units and "#" not in v.units]
            usual = set[str]().union(*units or [values.units for values in found])
            unit = max(sorted(usual), key=counts.__getitem__, default="#")
        origin = min((values.origin for values in found if values.origin), default=0)
        type_ = replace(self, origin=origin, unit=None if unit == "#" else unit)
        strays = _pooled_counts(map(type_._strays, columns))
        levels = sorted(sorted(strays), key=strays.__getitem__)[-_MANY_LEVELS:]
        return replace(type_, levels=tuple(sorted(levels)))

    def _values(self, column: RawColumn) -> Values:
        stored = column.parsed
        kinds = "category", "number" if self.kind == "identifier" else self.kind
        if stored.kind not in kinds and not stored.missing.all():
            raise ValueError(
                f"Column {column.label!r} of {column.sample} holds a {stored.kind} where the "
                f"other data has a {self.kind}, which alone would tell them apart. Convert it "
                "to one type, or leave it out with ignore=."
            )
        usual = self._convention
        if (self.kind, usual) not in column.readings:
            column.readings[self.kind, usual] = Values.read(column, self.kind, usual)
        values: Values = column.readings[self.kind, usual]
        if values.doubtful and (self.kind == "date" or "," in values.doubtful):
            raise _doubt(values, self.kind)
        return values

    def _strays(self, column: RawColumn) -> RawColumn:
        unit = None if self.kind == "date" else self.unit
        strays = self._values(column).strays(unit or "#")
        words = sorted(set(strays.levels) - {"inf", "-inf"})
        if words and column.forced == "number":
            raise ValueError(
                f"kinds says that {column.label!r} holds numbers, but {column.sample} has "
                f"{words[:3]} there. Replace them with numbers or missing values."
            )
        return strays


def texts(column: RawColumn) -> np.ndarray:
    """Return a column of text as strings. A missing one is empty."""
    column = column.as_category
    places = np.where(column.missing, -1, column.values).astype(int)
    return np.array([*map(_without_blanks, column.levels), ""], object)[places]


def key(level: str) -> float:
    """Number a level by its name alone, so that any sample, at any time, agrees on it."""
    text = level.encode(errors="backslashreplace")
    return float(zlib.crc32(text) * 2**20 + zlib.crc32(text[::-1] + b"\0") % 2**20)


def find_keys(keys: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return each cell's place among some keys, or `len(keys)` if it is none of them."""
    order = np.append(keys.argsort(), len(keys))
    ordered = np.append(np.sort(keys), np.nan)
    places = ordered[:-1].searchsorted(cells)
    return np.where(ordered[places] == cells, order[places], len(keys))


def _recognise(columns: Sequence[RawColumn], counts: Counter[str]) -> ColumnType | None:
    """Find the kind of a column that holds strings, unless it is a category."""
    typical = _typical(counts)
    if not typical:
        return ColumnType("number")
    if kind := _kind_of_values(typical):
        order = find_convention(counts, kind)[0] if kind == "date" else None
        type_ = ColumnType(kind, unit=order)._with_patterns_of(columns)
        numbers = np.concatenate([type_._values(column).numbers for column in columns])
        is_bare = not type_.levels and plain_unit(type_.unit or "#") in _PLAIN_UNITS
        if kind != "number" or is_bare or len(np.unique(numbers)) > _MIN_AMOUNTS:
            return type_
    _refuse_lost_zeros(columns)
    if _are_sentences(counts):
        return ColumnType("text")
    if not _seldom_repeat(counts):
        return None
    is_padded = any(_PADDED.search(word[-64:]) for word in counts)
    for unit in "##" if is_padded else "#", "x" * 8:
        type_ = ColumnType("identifier", unit=unit)
        pairs = {read_word(word, "identifier", type_._convention) for word in typical}
        patterns_repeat = 4 * len({pattern for _, pattern in pairs}) <= len(pairs)
        is_lossless = len(pairs) == len(set(typical))
        if patterns_repeat and is_lossless:
            return type_._with_patterns_of(columns)
    return ColumnType("text")


def _kind_of_values(typical: Sequence[str]) -> Kind | None:
    """Return the kind of value that a third of the rows hold, in one unit."""
    for kind in "date", "duration", "number":
        for convention in CONVENTIONS.get(kind, [None]):
            pairs = [read_word(word, kind, convention) for word in typical]
            units = Counter(pattern for value, pattern in pairs if value == value)
            if "0#" not in units and 3 * max(units.values(), default=0) >= len(typical):
                return kind
    return None


def _masked(columns: Sequence[RawColumn], n_rows: int) -> ColumnType:
    """Keep the longest start at which the patterns repeat: ORD-# for ORD-0412."""
    for prefix in _PREFIXES:
        type_ = ColumnType("identifier", prefix=prefix)._with_levels_of(columns)
        if len(type_.levels) <= max(2, min(63, n_rows / 10)):
            break
    return type_


def _doubt(values: Values, kind: Kind) -> ValueError:
    return ValueError(
        f"Column {values.patterns.label!r} of {values.patterns.sample} has {kind}s such as "
        f"{values.doubtful!r}, {_DOUBTS[kind]}."
    )


def _refuse_two_readings(found: Sequence[Values]) -> None:
    """Refuse numbers whose meaning the other samples put in doubt.

    If another sample has whole numbers, 2.787 may mean 2787. If one has 45%, a bare 45 may
    mean 45% or 4500%.
    """
    has_whole = any(v.units and not (v.numbers % 1 > 0).any() for v in found)
    has_bare = any(values.units == {"#"} for values in found)
    for values in found:
        if values.doubtful and has_whole:
            raise _doubt(values, "number")
        units, column = set(map(plain_unit, values.units)), values.patterns
        if has_bare and len(units) == 1 and not units <= {"#", *CURRENCIES}:
            raise ValueError(
                f"Column {column.label!r} has values such as {min(values.units)!r} in "
                f"{column.sample}, but bare numbers elsewhere. Save both alike, or name it in "
                "kinds=: as 'number' to drop the unit, or as 'text' to compare it."
            )


def _refuse_lost_zeros(columns: Sequence[RawColumn]) -> None:
    """Refuse codes such as 007 if a sample that is stored as numbers has them as 7."""
    numbers = [c.as_category for c in columns if c.kind == "number" and not c.is_text]
    bare = {level for column in numbers for level in column.levels}
    for column in columns if bare else ():
        for word in column.levels:
            if word.startswith("0") and word.lstrip("0") in bare:
                raise ValueError(
                    f"Column {column.label!r} has codes such as {word!r} in {column.sample}, "
                    "but numbers elsewhere. Save both alike, or name it in kinds=: as "
                    "'category' to drop the zeros, or as 'text' to compare them."
                )


def _without_blanks(level: str) -> str:
    return "" if level.strip() in BLANKS else level


def _oddly_padded(column: RawColumn) -> list[str]:
    """List the levels with spaces at their ends, unless a format has padded all alike."""
    levels = [level for level in column.levels if _without_blanks(level)]
    pads = {level.replace(level.strip(), "#", 1) for level in levels}
    if len(pads) == 1 or len(set(map(len, levels))) == 1:
        return []
    return [level for level in levels if level != level.strip()]


def _level_name(word: str, column: RawColumn) -> str:
    """Write a number among levels in one way, so that "2.50" is 2.5 and "TRUE" is 1."""
    decimal = "comma" if "comma" in column.stated else None
    value, pattern = read_word(word, "number", decimal)
    if pattern == "#" or (pattern == "0#" and column.forced):
        return as_word(round(value, 9) if abs(value) > 1e-3 else value)
    return _without_blanks(word)


def _pooled_counts(columns: Iterable[RawColumn]) -> Counter[str]:
    """Count the rows of each string, less the spaces at its ends and all blanks."""
    counts = Counter[str]()
    for column in columns:
        for level, count in column.counts.items():
            if (word := level.strip()) not in BLANKS:
                counts[word] = counts.get(word, 0) + count
    return counts


def _typical(counts: Counter[str]) -> list[str]:
    """Choose rows evenly from the sorted pool, which says nothing of their samples."""
    words = sorted(counts)
    ends = np.cumsum([counts[word] for word in words])
    rows = np.arange(0, counts.total(), counts.total() // _N_TYPICAL + 1)
    return [words[place] for place in ends.searchsorted(rows, "right").tolist()]


def _are_sentences(counts: Counter[str]) -> bool:
    if len(counts) <= min(counts.total() / 2, _MAX_CATEGORIES):
        return False
    some = sorted(counts)[:: len(counts) // _N_TYPICAL + 1]
    return 2 * sum(bool(_SENTENCE.search(word[:256])) for word in some) > len(some)


def _seldom_repeat(counts: Counter[str]) -> bool:
    """Tell whether so many strings are rare that counting levels would miss a change."""
    n_rows, frequencies = counts.total(), Counter(counts.values())
    # A string that is unique in its table occurs twice beside a copy of that table.
    n_once, n_rare = frequencies[1], frequencies[1] + 2 * frequencies[2]
    if len(counts) >= _MIN_IDENTIFIERS and n_rare > 0.9 * n_rows:
        return True
    return len(counts) > _MANY_LEVELS and (n_once > n_rows / 4 or n_rare > 0.6 * n_rows)
