"""A history on disk: a file or a partition for each period, or one table with ``--by``."""

import re
from argparse import Namespace
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import narwhals as nw
import numpy as np
import pyarrow as pa

from .._data.datasets import RawTable
from .._data.images import visible_files
from .._data.reading import Kinds
from .._data.spellings import find_convention, read_date
from .._history.digest import Digest
from .._history.periods import UNITS, Periods, by_numbers, require_few
from .._notes import note, recording
from .headers import find_columns, match_key, named_like
from .parts import Parts
from .readers import check_source, read_source, table_files
from .source import Source
from .summaries import Summaries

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


@dataclass(frozen=True)
class Deliveries:
    """Some periods, in their order."""

    labels: Sequence[Hashable]
    moments: np.ndarray  # when each starts, in seconds, or NaN
    digests: Sequence[Digest]
    column: Hashable = None  # that holds the labels

    def as_asked(self, args: Namespace) -> tuple[list[Digest], Kinds, list[str]]:
        """Spell the columns alike, and return the digests, --kind and --keep."""
        known: list[str] = []
        digests = []
        for digest in self.digests:
            names = named_like(map(str, digest.rows.labels or ()), known)
            known += (name for name in names if name not in known)
            rows = cast(RawTable, digest.rows)
            frame = nw.from_native(rows.frame.to_arrow().rename_columns(names))
            digests.append(replace(digest, rows=replace(rows, frame=frame)))
        named = find_columns([name for name, _ in args.kind], "--kind", known)
        if ignored := find_columns(args.ignore, "--ignore", known):
            note("ignored", "These columns were left out, as asked.", ignored)
        return (
            [digest.without([*ignored, self.column]) for digest in digests],
            dict(zip(named, (kind for _, kind in args.kind), strict=True)),
            find_columns(args.keep, "--keep", known),
        )


def cut_up(source: Source, args: Namespace) -> Deliveries:
    """Read one table, and cut it into periods as --by says."""
    table, by = _table(source), args.by or "day"
    data = table.streamed(table.names)
    if not len(data):
        raise ValueError(f"{source} has no rows.")
    name, _, unit = (
        by.rpartition(":") if by.rpartition(":")[2] in UNITS else (by, "", "")
    )
    by = ":".join(filter(None, [*named_like([name], table.names), unit]))
    found = Periods.of(data, by)
    digest = Digest.of(data, found.of_rows, _kinds(table, args))
    return Deliveries(found.labels, found.moments, [digest], found.column)


def list_periods(folder: Source, new: Path | None = None) -> list[Path]:
    """Return the files or folders that are periods. If `new` is one, return those before it."""
    check_source(folder)
    if not folder.path.is_dir():
        raise ValueError(
            f"{folder} is one file. Give a folder with a file for each period, or name the "
            "column that says which period a row is in with --by."
        )
    root, depth = folder.path.resolve(), None
    if new and (new := new.parent.resolve() / new.name).is_relative_to(root):
        depth = len((new := new.relative_to(root)).parts)
    files = table_files(folder, visible_files(folder.path))
    paths = {_period_of(file.path.relative_to(folder.path), depth) for file in files}
    ordered = sorted(paths, key=lambda path: by_numbers(path.as_posix()))
    moments = moments_of(ordered, folder)
    if not np.isnan(moments).any():
        ordered = [ordered[i] for i in moments.argsort(kind="stable")]
        if (
            len(set(zip(moments, (p.parent for p in ordered), strict=True)))
            > 2 * len(set(moments)) - 1
        ):
            raise ValueError(
                f"{folder} has each date in several folders, such as {ordered[0]} and "
                f"{ordered[1]}. Give one of them, or read them as one table with --by."
            )
    return ordered[: ordered.index(new)] if new in paths else ordered


def read_periods(folder: Source, paths: Sequence[Path], args: Namespace) -> Deliveries:
    """Read each period from its stored summary, unless that is stale."""
    require_few(len(paths))
    summaries, digests = Summaries(folder, args.kind), []
    for path in paths:
        source = replace(folder, path=folder.path / path)
        with (
            recording()
        ):  # What was said of an old file must not depend on its summary.
            digests.append(
                summaries.fetch(source, lambda source: digest_of(source, args))
            )
    summaries.finish()
    labels = [path.as_posix() for path in paths]
    return Deliveries(labels, moments_of(paths, folder), digests)


def digest_of(source: Source, args: Namespace) -> Digest:
    """Read a file or a folder as one period. It may have a header and no rows."""
    table = _table(source)
    if len(data := table.streamed(table.names)):
        return Digest.of(data, np.zeros(len(data), int), _kinds(table, args))
    empty = pa.table({name: pa.array([], pa.float64()) for name in table.names})
    return Digest(
        [0], RawTable(source.side, nw.from_native(empty)), np.zeros(0, int), 0
    )


def moments_of(paths: Sequence[Path], source: Source) -> np.ndarray:
    """Read the dates in some paths as seconds, with NaN for a path that has none."""
    words = [_date_in(path.as_posix()) for path in paths]
    order, doubtful = find_convention(words, "date")
    if doubtful and not (order := order or source.dates):
        raise ValueError(
            f"The names in {source} have dates such as {doubtful}, which could start with the "
            "day or with the month. Pass --dates day-first or --dates month-first."
        )
    return np.array([read_date(word, order)[0] for word in words])


def _date_in(name: str) -> str:
    found = ((pattern.search(name), spelling) for pattern, spelling in _DATES)
    return next((spelling.format(*m.groups()) for m, spelling in found if m), "")


def _period_of(file: Path, depth: int | None) -> Path:
    """Cut a path where its date ends, or else after its first part."""
    starts = [*reversed(file.parents), file][1:]
    date = _date_in(file.as_posix())
    dated = (start for start in starts if _date_in(start.as_posix()) == date)
    return Path(*file.parts[:depth]) if depth else next(dated)


def _table(source: Source) -> Parts:
    check_source(source)
    if not isinstance(table := read_source(source), Parts) or not table.names:
        raise ValueError(
            f"{source} is not a table with named columns, which this needs."
        )
    return table


def _kinds(table: Parts, args: Namespace) -> Kinds:
    asked = {match_key(name): kind for name, kind in args.kind}
    return {n: asked[match_key(n)] for n in table.names if match_key(n) in asked}
