"""Notes on what becomes of each column of a table."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import compress

import numpy as np

from .._data.datasets import Dataset, Text
from .._data.kinds import ColumnType, key
from .._data.table import Table
from .._notes import note, warn

_IMAGE_FILE = re.compile(r"\.(jpe?g|png|gif|bmp|tiff?|webp)$", re.IGNORECASE)
_SCALED = ", in units of their standard deviations"
# The code and the message for each kind of column.
_NOTES = {
    "number": ("numbers", "Compared as numbers{}."),
    "date": ("dates", "Compared as points in time{}."),
    "duration": ("durations", "Compared as lengths of time{}."),
    "category": (
        "categories",
        "Compared as categories, with an indicator for each level.",
    ),
    "missing": (
        "missing",
        "Whether a cell is missing, or a word such as NA, is compared too. A missing number "
        "counts as the column's median.",
    ),
    "empty": ("empty", "These columns have no values in any sample."),
    "text": (
        "text",
        "Compared as free text: by its length, and by the words and runs of characters that "
        "are commonest in the pooled samples.",
    ),
    "identifier": (
        "unique_values",
        "Few values repeat, as in identifiers. They were compared by their patterns, such as "
        "ORD-#, and by their digits unless kinds= had those masked.",
    ),
}


def describe_table(
    tables: Sequence[Table], fitted: Sequence[ColumnType], rescaled: bool
) -> None:
    """Put every column in a note, which is a warning if nothing is compared."""
    found: dict[str, list[Hashable]] = defaultdict(list)
    labels, types = tables[0].labels, tables[0].types
    for i, (label, type_) in enumerate(zip(labels, types, strict=True)):
        missing = np.concatenate([np.isnan(table.cells[:, i]) for table in tables])
        if missing.any() and not missing.all():
            found["missing"].append(label)
        found["empty" if missing.all() else type_.kind].append(label)
    report = warn if len(found["empty"]) == len(types) else note
    for kind, (code, message) in _NOTES.items():
        if found[kind]:
            report(code, message.format(_SCALED * rescaled), found[kind])
    for i, (label, type_) in enumerate(zip(labels, types, strict=True)):
        if type_.kind == "category":
            cells = [table.cells[:, i] for table in tables]
            _note_merged_levels(label, np.concatenate(cells), fitted[i])
            _note_spellings(label, cells, type_)
        elif type_.has_texts and type_.kind != "text":
            note(
                "numbers_as_text" if type_.kind != "identifier" else "reading",
                f"Some cells are of the form {[level[:60] for level in type_.levels[:3]]}. "
                "Those forms were compared as words, and any that holds no value is also "
                "counted among the missing cells.",
                [label],
            )


def _note_merged_levels(label: Hashable, cells: np.ndarray, fitted: ColumnType) -> None:
    cells = cells[~np.isnan(cells)]
    others = cells[~np.isin(cells, list(map(key, fitted.levels)))]
    if (count := len(np.unique(others))) > 1:
        note(
            "merged_levels",
            f"{count:,} levels that are rare, or new since fit, count as one in the kernels. "
            f"They hold {len(others) / len(cells):.1%} of the values. Only the view 'levels', "
            "which the default test has, tells them apart.",
            [label],
        )


def _note_spellings(
    label: Hashable, cells: Sequence[np.ndarray], type_: ColumnType
) -> None:
    """Name a level that one sample has only in another spelling than the first has."""
    keys = list(map(key, type_.levels))
    first, *others = (set(compress(type_.levels, np.isin(keys, c))) for c in cells)
    folded = {_fold(level): level for level in sorted(first)}
    for level in sorted(set().union(*others) - first):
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


def refuse_file_names(data: Dataset) -> None:
    levels = data.columns[0].levels[:16] if isinstance(data, Text) else ()
    if levels and all(map(_IMAGE_FILE.search, levels)):
        raise ValueError(
            "The strings look like the names of image files. To compare the images, pass each "
            "name as a pathlib.Path. To compare the names, put them in a data frame."
        )
