"""Which of a folder's files or partitions are the periods, and in what order."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._data.images import visible_files
from .._data.spellings import find_convention, read_date
from .._history.periods import by_numbers, pattern_of
from .readers import table_files
from .source import Source

_YEAR = r"(?:19|20)\d\d"
_DATES = [
    (re.compile(rf"(?<!\d){pattern}"), spelling)
    for pattern, spelling in [
        (rf"({_YEAR})\D{{1,7}}(\d\d?)\D{{1,5}}(\d\d?)(?!\d)", "{}-{:0>2}-{:0>2}"),
        (rf"({_YEAR})([01]\d)([0-3]\d)", "{}-{}-{}"),
        (rf"(\d\d?)[-._](\d\d?)[-._]({_YEAR})(?!\d)", "{}/{}/{}"),
        (rf"({_YEAR})(?:-|/|_|/month=)(\d\d?)(?![\d/=])", "{}-{:0>2}"),
    ]
]


def list_periods(folder: Source, new: Path | None = None) -> list[Path]:
    """Return the periods' paths within a folder. If `new` is one, return those before it."""
    if not folder.path.is_dir():
        raise ValueError(
            f"{folder} is one file. Give a folder with a file for each period, or name the "
            "column that says which period a row is in with --by."
        )
    found = table_files(folder, visible_files(folder.path))
    files = [file.path.relative_to(folder.path) for file in found]
    if new:
        new, root = new.parent.resolve() / new.name, folder.path.resolve()
        new = new.relative_to(root) if new.is_relative_to(root) else new
    paths = {_period_of(file, new) for file in files}
    others = _in_order(paths - {new}, folder)
    if new in paths and others and _style(new) == _style(others[0]):
        return (everything := _in_order(paths, folder))[: everything.index(new)]
    return others


def moments_of(paths: Sequence[Path], source: Source) -> np.ndarray:
    """Read the dates in some paths as seconds, with NaN for a path that has none."""
    words = list(map(_date_in, paths))
    order, doubtful = find_convention(words, "date")
    if doubtful and not (order := order or source.dates):
        raise ValueError(
            f"The names in {source} have dates such as {doubtful}, which could start with the "
            "day or with the month. Pass --dates day-first or --dates month-first."
        )
    return np.array([read_date(word, order)[0] for word in words])


def _in_order(paths: set[Path], folder: Source) -> list[Path]:
    ordered = sorted(paths, key=lambda path: by_numbers(path.as_posix()))
    if odd := next(
        (path for path in ordered if _style(path) != _style(ordered[0])), None
    ):
        raise ValueError(
            f"In {folder}, the names {ordered[0]} and {odd} do not say which came first. Put a "
            "date such as 2024-03-01 in every name and move other tables out, or use --by."
        )
    moments = moments_of(ordered, folder)
    places = set(zip(moments, (path.parent for path in ordered), strict=True))
    if not np.isnan(moments).any() and len(places) >= 2 * len(set(moments)) > 0:
        raise ValueError(
            f"{folder} has each date in several folders, such as {ordered[0].parent}. Give one "
            "of them, or read them as one table with --by."
        )
    return [ordered[place] for place in moments.argsort(kind="stable")]


def _style(path: Path) -> str:
    """Return what names must share to have an order: a date, or all but their numbers."""
    return "" if _date_in(path) else pattern_of(path.as_posix().partition(".")[0])


def _date_in(path: Path) -> str:
    found = (
        (pattern.search(path.as_posix()), spelling) for pattern, spelling in _DATES
    )
    return next((spelling.format(*m.groups()) for m, spelling in found if m), "")


def _period_of(file: Path, new: Path | None) -> Path:
    """Cut a file's path where the delivery's ends, or else where its date does."""
    starts = [*reversed(file.parents), file][1:]
    if new and file.is_relative_to(new):
        return new
    keys = {
        part.partition("=")[0] for part in (new.parts if new else ()) if "=" in part
    }
    alike = (start for start in starts[::-1] if start.name.partition("=")[0] in keys)
    dated = (start for start in starts if _date_in(start) == _date_in(file))
    return next(alike, None) or next(dated)
