"""From the two sides and the flags that name columns to the arguments of a test."""

from argparse import Namespace
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from .._checks import refuse_with_key
from .._data.datasets import Dataset, by_column
from .._data.images import Pictures
from .._data.reading import Kinds, read, with_kinds
from .._data.table import read_tables
from .._writing import check_target
from .headers import find_columns, shared_columns
from .parts import Parts
from .readers import Contents, check_source, read_source
from .source import FLAGS, Source

T = TypeVar("T")


class Samples(NamedTuple):
    datasets: list[Dataset]
    ignore: Sequence[Hashable] = ()
    given: Sequence[Hashable] = ()
    kinds: Kinds = None
    groups: list[np.ndarray] | Literal[False] | None = None
    key: Sequence[Hashable] = ()
    keep: Sequence[Hashable] = ()
    column_tolerance: Mapping[Hashable, float] = {}


def sources_of(args: Namespace, **paths: Path) -> list[Source]:
    """Say how each side was saved. Of a flag given twice, the first is the first side's."""
    if args.html and check_target(args.html) in map(Path.resolve, paths.values()):
        raise ValueError(f"--html would overwrite {args.html}. Name another file.")
    values = {flag: getattr(args, flag) or [None] for flag in FLAGS}
    for flag, given in values.items():
        if len(given) > 2:
            raise ValueError(
                f"Give --{flag} once for both files, or twice; got {given}."
            )
    return [
        Source(side, path, **{flag: given[place] for flag, given in values.items()})
        for (side, path), place in zip(paths.items(), (0, -1), strict=False)
    ]


def read_sides(sources: list[Source], args: Namespace) -> Samples:
    _check_together(args)
    for source in sources:
        check_source(source)
    contents = [read_source(source) for source in sources]
    old, new = map(_describe, contents)
    if old != new:
        raise ValueError(
            f"{sources[0]} is {old}, but {sources[1]} is {new}. Both must be of one kind."
        )
    if tables := [table for table in contents if isinstance(table, Parts)]:
        return _of_tables(tables, args)
    by_name = {"--kind": args.kind, "--groups": args.groups, "--key": args.key}
    by_name |= {"--keep": args.keep, "--column-tolerance": args.column_tolerance}
    for flag, asked in ("--ignore", args.ignore), ("--given", args.given):
        by_name[flag] = asked and not (old == "an array" and "".join(asked).isdecimal())
    for flag in filter(by_name.get, by_name):
        raise ValueError(
            f"{sources[0]} is {old}, which has no named columns for {flag}. Only --ignore "
            "and --given take an array's columns, by their numbers from 0."
        )
    datasets = list(map(_as_dataset, contents, sources))
    ignore, given = (list(map(int, asked)) for asked in (args.ignore, args.given))
    return Samples(datasets, ignore, given, groups=args.groups)


def _check_together(args: Namespace) -> None:
    """Refuse flags that do not go together, before any file is read."""
    if args.key:
        test = {"--alpha": args.alpha != 0.05, "--encoder": args.encoder}
        test |= {"--given": args.given, "--column-tolerance": args.column_tolerance}
        test["--groups or --independent"] = args.groups is not None
        refuse_with_key({flag: value or None for flag, value in test.items()})
    if args.given and args.groups:
        raise ValueError("--given cannot be combined with --groups. Leave one out.")
    tolerance = "--tolerance" if args.tolerance else "--column-tolerance"
    if (args.tolerance or args.column_tolerance) and args.given:
        raise ValueError(
            f"{tolerance} cannot be combined with --given. To allow any change in the mix of "
            f"{args.given[0]!r}, use --given alone. To allow a little, use --tolerance alone, "
            "which counts that change too."
        )
    if (args.tolerance or args.column_tolerance) and args.groups:
        raise ValueError(
            f"{tolerance} counts independent rows, so it cannot be combined with --groups. Use "
            f"--groups alone, or {tolerance} on files with one row for each {args.groups!r}."
        )


def _describe(contents: Contents) -> str:
    names = {Parts: "a table", list: "lines of text", np.memmap: "an array"}
    return names.get(type(contents), "a folder of images")


def _of_tables(tables: list[Parts], args: Namespace) -> Samples:
    if args.encoder and len(tables[0].names) > 1:
        raise ValueError(
            "--encoder takes images or lines of text, and these are tables."
        )
    tables = [table.named_like(tables[0].names) for table in tables]
    old, new = (table.names for table in tables)

    def find(flag: str, asked: list[str]) -> list[str]:
        return find_columns(asked, flag, old + new)

    def by_name(flag: str, pairs: list[tuple[str, T]]) -> dict[Hashable, T]:
        return {find(flag, [name])[0]: value for name, value in pairs}

    given, keep = find("--given", args.given), find("--keep", args.keep)
    kinds: Kinds = by_name("--kind", args.kind)
    shares: dict[Hashable, float] = by_name("--column-tolerance", args.column_tolerance)
    grouping = find("--groups", [args.groups] if args.groups else [])
    ignored = find("--ignore", args.ignore) + grouping
    names = shared_columns(old, new, ignored)
    ignored = [name for name in dict.fromkeys(ignored) if name in names]
    if key := find("--key", args.key):
        return Samples(
            [t.streamed(names) for t in tables], ignored, kinds=kinds, key=key
        )
    datasets = [_with_rows(table.streamed(names), table.source) for table in tables]
    groups = _group_ids(datasets, names, grouping[0]) if grouping else args.groups
    return Samples(datasets, ignored, given, kinds, groups, (), keep, shares)


def _as_dataset(contents: Contents, source: Source) -> Dataset:
    data = _with_rows(read(contents, source.side, min_rows=0), source)
    if isinstance(data, Pictures):
        _ = data.headers  # A file that is no image is refused now.
    return data


def _with_rows(data: Dataset, source: Source) -> Dataset:
    if len(data) < 2:
        raise ValueError(
            f"{source} has {len(data)} row(s) of data, and needs at least 2."
        )
    return data


def _group_ids(
    datasets: list[Dataset], names: list[str], name: str
) -> list[np.ndarray]:
    """Read a column as a category, so that an id is the same in any format."""
    if name in names:
        columns = [data.select([names.index(name)]).fetched() for data in datasets]
        tables = read_tables(by_column(with_kinds(columns, {name: "category"})))
        if not any(np.isnan(table.cells).any() for table in tables):
            return [table.cells[:, 0] for table in tables]
    raise ValueError(f"--groups needs a value of {name!r} in every row of both files.")
