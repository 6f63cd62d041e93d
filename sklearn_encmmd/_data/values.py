"""A column as values of one kind, each with the pattern in which it is written."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .columns import Kind, RawColumn, less_origin
from .spellings import CONVENTIONS, CURRENCIES, find_convention, read_word


@dataclass(frozen=True, eq=False)
class Values:
    """One sample's numbers, seconds or digits, with NaN where a cell holds none."""

    numbers: np.ndarray
    origin: int
    patterns: RawColumn
    doubtful: str | None = None  # a word that another convention would read otherwise

    @classmethod
    def read(cls, column: RawColumn, kind: Kind, usual: str | None) -> "Values":
        """Follow the convention that a column shows, or was stated, or else the `usual`."""
        if column.parsed.kind == kind and column.parsed.is_plain:
            column = column.parsed
            places = np.where(column.missing, np.nan, 0.0)
            patterns = replace(column, kind="category", values=places, levels=("#",))
            return cls(column.values.astype(float), column.origin, patterns)
        words = column.as_category
        shown, doubtful = find_convention(words.levels if column.is_text else (), kind)
        stated = (c for c in column.stated if c in CONVENTIONS.get(kind, ()))
        convention = shown or next(stated, usual)
        pairs = [read_word(level, kind, convention) for level in words.levels]
        numbers, origin = less_origin([number for number, _ in pairs])
        if column.forced == "number":  # Units and leading zeros then do not count.
            pairs = [(n, "#" if n == n else pattern) for n, pattern in pairs]
        patterns = words.renamed([pattern for _, pattern in pairs])
        doubtful = None if convention else doubtful
        return cls(words.look_up(numbers), origin, patterns, doubtful)

    @cached_property
    def units(self) -> set[str]:
        """The patterns of the cells that hold a value."""
        places = self.patterns.values[~np.isnan(self.numbers)]
        return set(replace(self.patterns, values=places).counts)

    def strays(self, unit: str) -> RawColumn:
        """Return the patterns, with those that mean the same as `unit` as missing."""
        usual = {
            pattern for pattern in self.units if plain_unit(pattern) == plain_unit(unit)
        }
        if self.units == {"#"} and plain_unit(unit) in CURRENCIES:
            usual = self.units  # The sample was saved without its currency.
        held = self.patterns.counts.keys() - usual
        names = [pattern if pattern in held else "" for pattern in self.patterns.levels]
        return self.patterns.renamed(names)


def plain_unit(pattern: str) -> str:
    """Drop a pattern's spaces, and write both "$#" and "# $" as "$"."""
    pattern = "".join(pattern.split())
    return pattern.strip("#") if pattern.strip("#") in CURRENCIES else pattern
