"""Notes on what becomes of each column of a table."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from .._backend.notes import note, warn
from .._data.columns import Column
from .._data.datasets import Dataset, Text, by_column
from .._data.kinds import ColumnType

# Also as a spreadsheet shows them: $1,200.50, (3.10) or 45 %.
_NUMBER = re.compile(r"[-+\s($€£¥]*[\d.,]*\d(e[-+]?\d+)?[-\s)%$€£¥]*", re.IGNORECASE)
_IMAGE_FILE = re.compile(r"\.(jpe?g|png|gif|bmp|tiff?|webp)$", re.IGNORECASE)
_SCALED = ", in units of their standard deviations"
_MESSAGES = {
    "numbers": "Compared as numbers{}.",
    "dates": "Compared as points in time{}.",
    "durations": "Compared as lengths of time{}.",
    "categories": "Compared as categories, with an indicator for each level.",
    "missing": "Whether a cell is missing is compared too. A missing number counts as the "
    "column's median.",
    "empty": "These columns have no values in any sample.",
    "text": "Compared as free text: by its length, and by the words and runs of characters "
    "that are commonest in the pooled samples.",
    "unique_values": "Hardly any value repeats, as in identifiers, so only how the values "
    "begin was compared, with any digits masked. To compare all of each value, name the "
    "column as 'text' in kinds=.",
}
_CODES = {"number": "numbers", "date": "dates", "duration": "durations", "text": "text"}


def describe_table(
    datasets: Sequence[Dataset], types: Sequence[ColumnType], rescaled: bool
) -> None:
    """Put every column in a note, which is a warning if hardly anything is compared."""
    found: dict[str, list[Hashable]] = defaultdict(list)
    merged, warned = [], False
    for columns, type_ in zip(by_column(datasets), types, strict=True):
        label = columns[0].label
        if all(column.missing.all() for column in columns):
            found["empty"].append(label)
            continue
        if any(column.missing.any() for column in columns):
            found["missing"].append(label)
        if not type_.has_levels:
            found[_CODES[type_.kind]].append(label)
            continue
        found["unique_values" if type_.prefix else "categories"].append(label)
        counts = _count_levels([type_.categories(column) for column in columns])
        others = [counts[level] for level in counts.keys() - set(type_.levels)]
        if len(others) > 1 and not type_.prefix:
            merged.append((label, len(others), sum(others) / counts.total()))
        if not columns[0].forced:
            levels = {level for column in columns for level in column.levels}
            if not type_.prefix:
                _note_spellings(label, columns)
            warned |= _warn_if_numbers_as_text(label, sorted(levels))

    warned |= _warn_if_file_names(datasets[0])
    blind = len(found["unique_values"]) + len(found["empty"]) == len(types)
    for code, message in _MESSAGES.items():
        if found[code]:
            report = warn if blind and not warned and code != "missing" else note
            report(code, message.format(_SCALED * rescaled), found[code])
    for label, count, share in merged:
        note(
            "merged_levels",
            f"{count:,} levels that are rare, or new since fit, count as one in the kernels. "
            f"They hold {share:.1%} of the values. Only the view 'levels', which the default "
            "test has, tells them apart.",
            [label],
        )


def _count_levels(columns: Sequence[Column]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for column in columns:
        own = np.bincount(column.values[~column.missing].astype(int))
        counts.update(dict(zip(column.levels, own.tolist(), strict=True)))
    return counts


def _note_spellings(label: Hashable, columns: Sequence[Column]) -> None:
    """Name a level that one sample has only in another spelling than the first has."""
    first, *others = (set(column.levels) for column in columns)
    for own in others:
        folded = {_fold(level): level for level in sorted(first)}
        for level in sorted(own - first):
            if (twin := folded.get(_fold(level))) is not None:
                note(
                    "spellings",
                    f"{level!r} and {twin!r} count as different levels, although they differ "
                    "only in letter case, spaces or a final full stop. If they mean the same, "
                    "spell them alike in both samples.",
                    [label],
                )
                return


def _fold(level: str) -> str:
    return unicodedata.normalize("NFKC", level).strip().removesuffix(".").casefold()


def _warn_if_file_names(data: Dataset) -> bool:
    levels = data.columns[0].levels[:16] if isinstance(data, Text) else ()
    if are_names := bool(levels) and all(map(_IMAGE_FILE.search, levels)):
        warn(
            "file_names",
            "The strings look like the names of image files, but were compared as strings. "
            "To compare the images, pass each name as a pathlib.Path.",
        )
    return are_names


def _warn_if_numbers_as_text(label: Hashable, levels: list[str]) -> bool:
    if len(levels) <= 64:
        return False
    others = sorted(level for level in levels if not _NUMBER.fullmatch(level))
    if len(others) <= 0.1 * len(levels):
        beside = f" beside {others[:3]}" if others else ""
        warn(
            "numbers_as_text",
            f"Column {label!r} holds numbers as text{beside}, so it is taken for "
            "categories, and a shift in it would be missed. Convert it to numbers, or say "
            "with kinds= that it holds categories or identifiers.",
            [label],
        )
        return True
    return False
