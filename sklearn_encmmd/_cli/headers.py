"""Match the columns of all the files by their headers."""

import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

from .._data.reading import numbered
from .._notes import note

if TYPE_CHECKING:  # It needs the command's extras, which `assert_no_drift` does not.
    from .source import Source

Label = TypeVar("Label", bound=Hashable)

_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


def match_key(name: str) -> str:
    """Drop what does not tell headers apart: letter case, and how words are spaced."""
    words = unicodedata.normalize("NFKC", name).lstrip("\ufeff").replace("_", " ")
    return " ".join(words.split()).casefold()


def distinct_names(headers: Iterable[str], source: "Source") -> dict[int, str]:
    """Name the columns by their places, numbering repeats and leaving out the unnamed."""
    names = [" ".join(header.split()) for header in headers]
    kept = [place for place, name in enumerate(names) if not _UNNAMED.fullmatch(name)]
    if len(kept) < len(names):
        note("reading", f"Columns of {source.side} that have no name were left out.")
    first = {match_key(name): name for name in reversed(names)}
    distinct = numbered(first[match_key(names[place])] for place in kept)
    return dict(zip(kept, map(str, distinct), strict=True))


def named_like(names: Iterable[str], first: Iterable[str]) -> list[str]:
    """Spell the names of a table's columns as the first table does."""
    spellings = {match_key(name): name for name in first}
    return [spellings.get(match_key(name), name) for name in names]


def find_columns(asked: Iterable[str], flag: str, known: Iterable[str]) -> list[str]:
    """Return the names that the result will use for columns that a flag names."""
    names = {match_key(name): name for name in known}
    if unknown := [name for name in asked if match_key(name) not in names]:
        raise ValueError(
            f"{flag} names {unknown[0]!r}, which is in neither file. The columns are "
            f"{list(names.values())[:50]}."
        )
    return [names[match_key(name)] for name in asked]


def shared_columns(
    old: Sequence[Label], new: Sequence[Label], ignored: Collection[Hashable]
) -> list[Label]:
    """Return the shared columns, in an order that does not depend on either file's."""
    if not (shared := set(old) & set(new)):
        raise ValueError(
            f"The tables share no column: OLD has {old[:5]}, and NEW has {new[:5]}. For a "
            "file, pass --header 0 if it has no header, or --delimiter if it was split wrongly."
        )
    for side, names in ("OLD", old), ("NEW", new):
        if alone := [
            name for name in names if name not in shared and name not in ignored
        ]:
            note("unshared", f"Only in {side}, and so not compared.", alone)
    return sorted(shared, key=lambda name: (match_key(str(name)), repr(name)))
