"""The subcommands and their flags. Each subcommand is a function listed in `_COMMANDS`."""

import argparse
import codecs
import contextlib
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

from .. import __version__
from .config import parse_with_config


def _compare(parser: ArgumentParser) -> None:
    parser.description = """\
Test whether two files come from one distribution, and say what changed. Each is a CSV or
TSV file, JSON records or text with one item a line (any of these also gzipped), Parquet,
Excel, .npy, or a folder of images or of table files.
The exit status is 0 if no difference is found, 1 if one is, and 2 on an error."""
    parser.add_argument("old", metavar="OLD", type=Path, help="the earlier sample")
    parser.add_argument("new", metavar="NEW", type=Path, help="the later sample")

    test = _test_flags(parser)
    add = test.add_argument
    given = "compare only rows that are alike in it; repeatable"
    add("--given", action="append", default=[], metavar="COLUMN", help=given)
    key = "match rows by it, and count those added, removed and changed; repeatable"
    add("--key", action="append", default=[], metavar="COLUMN", help=key)
    tolerance = "report a difference only if more than this share of the rows changed"
    add("--tolerance", type=_share, metavar="SHARE", help=tolerance)
    own = "judge a column by itself, and let this share of it change; repeatable"
    repeat = partial(add, action="append", default=[], metavar="COLUMN=SHARE")
    repeat("--column-tolerance", type=_column_share, help=own)
    encoder = "for images or text, a model's folder or its name on the Hugging Face hub"
    add("--encoder", metavar="NAME", help=encoder)
    add = partial(test.add_mutually_exclusive_group().add_argument, dest="groups")
    add("--groups", metavar="COLUMN", help="rows with one value here belong together")
    alone = "every row stands alone"
    add("--independent", action="store_const", const=False, help=alone)

    _output_flags(parser)
    each = "Give each of these once for both files, or twice: for OLD, then for NEW."
    _saving_flags(parser, each)


def _check(parser: ArgumentParser) -> None:
    parser.description = """\
Say whether a delivery is unusual, given how the earlier ones differ from each other: in its
rows, its columns or their values. Summaries of the history are kept in FOLDER/.encmmd.
The exit status is 0 if it is ordinary, 1 if it is unusual, and 2 on an error."""
    add = parser.add_argument
    add(
        "new",
        metavar="NEW",
        type=Path,
        help="the delivery: a table, or a folder of its parts",
    )
    history = "a file or a partition for each earlier period, or one table with --by"
    add("--history", metavar="FOLDER", type=Path, required=True, help=history)
    _by_flag(_test_flags(parser))
    _output_flags(parser)
    _saving_flags(
        parser,
        "Give each of these once for all, or twice: for the history, then for NEW.",
    )


def _timeline(parser: ArgumentParser) -> None:
    parser.description = """\
Find when a long table changed, and what changed each time.
The exit status is 0 if no change is found, 1 if one is, and 2 on an error."""
    data = "one table, or a folder with a file or a partition for each period"
    parser.add_argument("data", metavar="DATA", type=Path, help=data)
    _by_flag(_test_flags(parser))
    _output_flags(parser)
    _saving_flags(parser)


def _by_flag(group: argparse._ArgumentGroup) -> None:
    by = "the column that says which period a row is in; dates take :day, :week or :month"
    group.add_argument("--by", metavar="COLUMN[:UNIT]", help=by)


_COMMANDS: dict[str, tuple[Callable[[ArgumentParser], None], str]] = {
    "compare": (_compare, "compare two files or folders"),
    "check": (_check, "judge a delivery against the earlier ones"),
    "timeline": (_timeline, "find what changed when in a long table"),
}


def _test_flags(parser: ArgumentParser) -> argparse._ArgumentGroup:
    """Add the flags that every test has, and return their group."""
    group = parser.add_argument_group("the test")
    add = group.add_argument
    repeat = partial(add, action="append", default=[], metavar="COLUMN")
    repeat("--ignore", help="leave out a column; repeatable")
    repeat("--keep", help="compare it even if it is a clock or an id; repeatable")
    kinds = "read a column as category, identifier, number or text; repeatable"
    repeat("--kind", type=_kind, metavar="COLUMN=KIND", help=kinds)
    add("--alpha", type=_alpha, default=0.05, help="the level (default: 0.05)")
    add("--seed", type=_whole_number, default=0, help="the random seed (default: 0)")
    return group


def _output_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the output").add_argument
    add("--html", type=Path, metavar="PAGE", help="also write a report to this file")
    discreet = "show no rows, texts or images of the data, and no rare values"
    add("--no-examples", dest="examples", action="store_false", help=discreet)
    add("--json", action="store_true", help="print one JSON object, not the summary")
    add("--verbose", action="store_true", help="also print notes on the method")


def _saving_flags(parser: ArgumentParser, description: str | None = None) -> None:
    group = parser.add_argument_group("how the files were saved", description)
    add = partial(group.add_argument, action="append", default=[])
    add("--encoding", type=_encoding, help="such as cp1252 (default: utf-8)")
    add("--delimiter", type=_delimiter, help="the character between cells, or 'tab'")
    add("--decimal", choices=["point", "comma"], help="how to read 1,234 or 1.234")
    add("--dates", choices=["day-first", "month-first"], help="how to read 01/02/2024")
    add("--sheet", help="the name of a workbook's sheet")
    add("--header", type=_whole_number, help="the line of the header, or 0 for none")


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}. See {self.prog} --help.")


def parse(argv: Sequence[str]) -> Namespace:
    """Return the flags' values, and the subcommand's name as `command`."""
    parser = _Parser(prog="encmmd", description="Find what changed in your data.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (add_flags, summary) in _COMMANDS.items():
        # An abbreviation in someone's script would break when a flag is added.
        command = commands.add_parser(name, help=summary, allow_abbrev=False)
        config = "read flags from this TOML file; those on the command line win"
        command.add_argument("--config", type=Path, metavar="FILE", help=config)
        command.set_defaults(command=name)
        add_flags(command)
    if not argv or argv[0] not in _COMMANDS:
        return parser.parse_args(argv)  # This gives the help, the version or an error.
    return parse_with_config(
        commands.choices[argv[0]], argv[1:], commands.choices.values()
    )


def _share(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (share := float(text)) < 1:
            return share
    raise argparse.ArgumentTypeError(f"{text!r} is not a share below 1, such as 0.05")


def _column_share(text: str) -> tuple[str, float]:
    column, _, share = text.rpartition("=")
    if not column:
        raise argparse.ArgumentTypeError(f"{text!r} is not a column, '=' and a share")
    return column, _share(share)


def _alpha(text: str) -> float:
    if (alpha := _share(text)) < 1e-6:
        raise argparse.ArgumentTypeError(f"{text!r} is below 1e-6, which is the limit")
    return alpha


def _whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def _kind(text: str) -> tuple[str, str]:
    column, _, kind = text.rpartition("=")
    if not column or kind not in ("category", "identifier", "number", "text"):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a column, '=', and category, identifier, number or text"
        )
    return column, kind


def _encoding(text: str) -> str:
    try:
        return codecs.lookup(text).name
    except LookupError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not an encoding, such as utf-8, utf-16 or cp1252"
        ) from None


def _delimiter(text: str) -> str:
    if text in ("tab", r"\t"):
        return "\t"
    if len(text) != 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not one character, or 'tab'")
    return text
