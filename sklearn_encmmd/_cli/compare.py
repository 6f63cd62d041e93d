"""``encmmd compare``: read both sides, explain their difference, and lay it out."""

import json
import sys
import warnings
from argparse import Namespace
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import torch

from .._backend.extras import import_extra
from .._backend.notes import recording
from .._backend.writing import check_target
from .._data.datasets import Dataset
from .._data.reading import Kinds, read
from .._estimators.aggregated import AggregatedMMDTest
from .._explain.explain import explain
from .._explain.explanation import Explanation
from .._representations.pretrained import PretrainedEncoder
from .._run.runner import answer
from .screen import as_json, as_text
from .source import FLAGS, Source
from .terminal import in_flags

_SHOWN_ROWS = 20_000  # the typical rows are chosen among so many


class _Samples(NamedTuple):
    datasets: list[Dataset]
    ignore: Sequence[Hashable] = ()
    given: Sequence[Hashable] = ()
    kinds: Kinds = None


def compare(args: Namespace) -> tuple[str, bool]:
    """Return what to print, and whether the two sides differ."""
    for module in "duckdb", "pyarrow", "python_calamine", "jinja2", "PIL":
        import_extra(module, "cli")
    sources = _sources(args)
    if args.html and check_target(args.html) in (s.path.resolve() for s in sources):
        raise ValueError(f"--html would overwrite {args.html}. Name another file.")
    # Every warning of ours is also a note, which is shown with the result.
    with warnings.catch_warnings(action="ignore"):
        with _status("Reading"), recording() as notes:
            samples = _read(sources, args)
        with _status("Comparing"):
            found = _explain(samples, args)
    notes = [
        own._replace(message=in_flags(own.message))
        for own in dict.fromkeys([*notes, *found.result.notes])
    ]
    found = replace(found, result=replace(found.result, notes=tuple(notes)))
    names = _names(sources)
    if args.html:
        found.to_html(args.html, names=names, examples=args.examples)
    differs = found.result.reject or any(own.code == "unshared" for own in notes)
    if args.json:
        return json.dumps(as_json(found, differs), allow_nan=False), differs
    return as_text(found, names, args.examples), differs


@contextmanager
def _status(text: str) -> Iterator[None]:
    """Show a word on a terminal while the block runs. Progress bars write over it."""
    if shown := sys.stderr.isatty():
        print(f"{text}...", end="\r", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        if shown:
            print(" " * 20, end="\r", file=sys.stderr, flush=True)


def _sources(args: Namespace) -> list[Source]:
    values = {flag: getattr(args, flag) or [None] for flag in FLAGS}
    for flag, own in values.items():
        if len(own) > 2:
            raise ValueError(f"Give --{flag} once for both files, or twice; got {own}.")
    return [
        Source(side, path, **{flag: own[place] for flag, own in values.items()})
        for side, path, place in (("OLD", args.old, 0), ("NEW", args.new, -1))
    ]


def _names(sources: list[Source]) -> tuple[str, str]:
    """Name the sides without their folders, unless only those tell them apart."""
    old, new = (source.path for source in sources)
    distinct = old.name and new.name and old.name != new.name
    return (old.name, new.name) if distinct else (str(old), str(new))


def _read(sources: list[Source], args: Namespace) -> _Samples:
    from .readers import Tables, read_source
    from .schema import Side, find_columns, shared_tables

    contents = [read_source(source) for source in sources]
    old, new = map(_describe, contents)
    if old != new:
        raise ValueError(
            f"{sources[0]} is {old}, but {sources[1]} is {new}. Both must be of one kind."
        )
    if (
        args.encoder
        and isinstance(contents[0], Tables)
        and len(contents[0][0][1].schema) > 1
    ):
        raise ValueError(
            "--encoder takes images or lines of text, and these are tables."
        )
    ignore: Sequence[Hashable] = ()
    if isinstance(contents[0], Tables):
        sides = [Side(cast(Tables, own)) for own in contents]
        del contents
        given: Sequence[Hashable] = find_columns(args.given, "--given", sides)
        named = find_columns([name for name, _ in args.kind], "--kind", sides)
        kinds = dict(zip(named, (kind for _, kind in args.kind), strict=True))
        as_written = [name for name, kind in kinds.items() if kind != "number"]
        contents = shared_tables(
            sides, find_columns(args.ignore, "--ignore", sides), as_written
        )
    else:
        asked = [*args.ignore, *args.given]
        if (
            args.kind
            or (asked and old != "an array")
            or not all(map(str.isdecimal, asked))
        ):
            raise ValueError(
                f"{sources[0]} is {old}, which has no named columns for --ignore, --given or "
                "--kind. The first two take an array's columns by their numbers, from 0."
            )
        ignore, given, kinds = (
            list(map(int, args.ignore)),
            list(map(int, args.given)),
            {},
        )
    datasets = []
    for own, source in zip(contents, sources, strict=True):
        datasets.append(data := read(own, source.side, min_rows=0))
        if len(data) < 2:
            raise ValueError(
                f"{source} has {len(data)} row(s) of data, and needs at least 2."
            )
    return _Samples(datasets, ignore, given, cast(Kinds, kinds))


def _describe(contents: object) -> str:
    from .readers import Tables

    if isinstance(contents, list):
        return "a table" if isinstance(contents, Tables) else "lines of text"
    return "an array" if hasattr(contents, "shape") else "a folder of images"


def _explain(samples: _Samples, args: Namespace) -> Explanation:
    test = AggregatedMMDTest(encoder=args.encoder and PretrainedEncoder(args.encoder))
    if not args.encoder and sum(map(len, samples.datasets)) > _SHOWN_ROWS:
        # Chunks of rows share the cores better than products do.
        torch.set_num_threads(1)
    return answer(
        partial(explain, tolerance=args.tolerance, most_rows=_SHOWN_ROWS),
        samples.datasets,
        test,
        ignore=samples.ignore,
        given=samples.given or None,
        kinds=samples.kinds,
        random_state=args.seed,
        options={
            "alpha": args.alpha,
            "n_jobs": -1,
            "verbose": int(sys.stderr.isatty()),
        },
    )
