"""From the two sides and the flags that name columns to the arguments of a test."""

from argparse import Namespace
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .._data.datasets import Dataset, RawTable, by_column
from .._data.reading import Kinds, read, with_kinds
from .._data.table import read_tables
from .headers import find_columns, named_like, shared_columns
from .readers import Contents, read_source
from .source import Source


class Samples(NamedTuple):
    datasets: list[Dataset]
    ignore: Sequence[Hashable] = ()
    given: Sequence[Hashable] = ()
    kinds: Kinds = None
    groups: list[np.ndarray] | None = None


def read_sides(sources: list[Source], args: Namespace) -> Samples:
    contents = [read_source(source) for source in sources]
    old, new = map(_describe, contents)
    if old != new:
        raise ValueError(
            f"{sources[0]} is {old}, but {sources[1]} is {new}. Both must be of one kind."
        )
    if old == "a table":
        return _of_tables(contents, sources, args)
    asked = [*args.ignore, *args.given]
    by_number = not asked or (old == "an array" and all(map(str.isdecimal, asked)))
    if args.kind or args.groups or not by_number:
        raise ValueError(
            f"{sources[0]} is {old}, which has no named columns for --ignore, --given, --kind "
            "or --groups. The first two take an array's columns by their numbers, from 0."
        )
    datasets = list(map(_as_dataset, contents, sources))
    return Samples(datasets, list(map(int, args.ignore)), list(map(int, args.given)))


def _describe(contents: Contents) -> str:
    names = {pa.Table: "a table", list: "lines of text", np.memmap: "an array"}
    return names.get(type(contents), "a folder of images")


def _of_tables(
    tables: list[pa.Table], sources: list[Source], args: Namespace
) -> Samples:
    if args.encoder and tables[0].num_columns > 1:
        raise ValueError(
            "--encoder takes images or lines of text, and these are tables."
        )
    tables = [named_like(table, tables[0]) for table in tables]
    old, new = (table.column_names for table in tables)
    given = find_columns(args.given, "--given", old + new)
    named = find_columns([name for name, _ in args.kind], "--kind", old + new)
    kinds: Kinds = dict(zip(named, (kind for _, kind in args.kind), strict=True))
    grouping = find_columns([args.groups] if args.groups else [], "--groups", old + new)
    ignored = find_columns(args.ignore, "--ignore", old + new) + grouping
    names = shared_columns(old, new, ignored)
    datasets = list(
        map(_as_dataset, (table.select(names) for table in tables), sources)
    )
    groups = _group_ids(datasets, names, grouping[0]) if grouping else None
    ignored = [name for name in dict.fromkeys(ignored) if name in names]
    return Samples(datasets, ignored, given, kinds, groups)


def _as_dataset(contents: Contents, source: Source) -> Dataset:
    data = read(contents, source.side, min_rows=0)
    if len(data) < 2:
        raise ValueError(
            f"{source} has {len(data)} row(s) of data, and needs at least 2."
        )
    stated = tuple(filter(None, (source.decimal, source.dates)))
    return replace(data, stated=stated) if isinstance(data, RawTable) else data


def _group_ids(
    datasets: list[Dataset], names: list[str], name: str
) -> list[np.ndarray]:
    """Read a column as a category, so that an id is the same in any format."""
    if name in names:
        columns = [data.select([names.index(name)]) for data in datasets]
        tables = read_tables(by_column(with_kinds(columns, {name: "category"})))
        if not any(np.isnan(table.cells).any() for table in tables):
            return [table.cells[:, 0] for table in tables]
    raise ValueError(f"--groups needs a value of {name!r} in every row of both files.")
