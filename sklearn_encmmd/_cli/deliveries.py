"""A history on disk: a file or a partition for each period, or one table with ``--by``."""

from argparse import Namespace
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import cast

import narwhals as nw
import numpy as np
import pyarrow as pa

from .._data.datasets import RawTable
from .._data.reading import Kinds
from .._history.digest import Digest
from .._history.periods import UNITS, Periods, require_few
from .._notes import note, recording
from .folders import moments_of
from .headers import find_columns, match_key, named_like
from .parts import Parts
from .readers import check_source, read_source
from .source import Source
from .summaries import Summaries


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


def cut_up(source: Source, args: Namespace, latest: int | None = None) -> Deliveries:
    """Read one table, cut it into periods as --by says, and keep the `latest` so many."""
    table, by = _table(source), args.by or "day"
    data = table.streamed(table.names)
    if not len(data):
        raise ValueError(f"{source} has no rows.")
    name, _, unit = by.rpartition(":")
    words = [name, unit] if name and unit in UNITS else [by]
    found = Periods.of(data, ":".join(named_like(words[:1], table.names) + words[1:]))
    first = max(0, len(found.labels) - latest) if latest else 0
    digest = Digest.of(
        data, found.of_rows - first, _kinds(table, args), is_alone=not latest
    )
    return Deliveries(
        found.labels[first:], found.moments[first:], [digest], found.column
    )


def read_periods(folder: Source, paths: Sequence[Path], args: Namespace) -> Deliveries:
    """Read each period from its stored summary, unless that is stale."""
    require_few(len(paths))
    summaries, digests = Summaries(folder, args.kind), []
    for path in paths:
        source = replace(folder, path=folder.path / path)
        # What is said of an old file must not depend on whether it had a summary.
        with recording():
            digests.append(summaries.fetch(source, partial(digest_of, args=args)))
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
