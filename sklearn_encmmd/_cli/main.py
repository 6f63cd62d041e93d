"""Arguments and exit codes. Nothing slow is imported until the arguments are good."""

import argparse
import codecs
import contextlib
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from .. import __version__
from .terminal import in_flags, printable

_DESCRIPTION = """\
Test whether two files come from one distribution, and say what changed. Each is a CSV or
TSV file, JSON lines or text with one item a line (any of these also gzipped), Parquet,
Excel, .npy, or a folder of images or of table files.
The exit status is 0 if no difference is found, 1 if one is, and 2 on an error.
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"encmmd: {printable(message)}. See encmmd compare --help.\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    args = _parser().parse_args(argv)
    try:
        from .compare import compare

        output, differs = compare(args)
    except KeyboardInterrupt:
        print("encmmd: interrupted.", file=sys.stderr)
        return 130
    except Exception as error:  # Python's own status, 1, would mean a difference
        expected = isinstance(error, ValueError | OSError | ImportError | MemoryError)
        message = str(error) if expected and str(error) else repr(error)
        print(
            f"encmmd: {printable(in_flags(' '.join(message.split())))}", file=sys.stderr
        )
        return 2
    try:
        print(output, flush=True)
    except BrokenPipeError:  # a reader such as `head` has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return int(differs)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="encmmd", description="Compare two samples of data.")
    parser.add_argument("--version", action="version", version=__version__)
    compare = parser.add_subparsers(dest="command", required=True).add_parser(
        "compare", help="compare two files or folders", description=_DESCRIPTION
    )
    compare.add_argument("old", metavar="OLD", type=Path, help="the earlier sample")
    compare.add_argument("new", metavar="NEW", type=Path, help="the later sample")

    add = compare.add_argument_group("the test").add_argument
    for flag, purpose in {
        "--ignore": "leave out a column, such as a date or an id",
        "--given": "compare only rows that are alike in this column",
    }.items():
        add(
            flag,
            action="append",
            default=[],
            metavar="COLUMN",
            help=f"{purpose}; repeatable",
        )
    add(
        "--kind",
        action="append",
        default=[],
        type=_kind,
        metavar="COLUMN=KIND",
        help="read a column as category, identifier, number or text; repeatable",
    )
    add(
        "--tolerance",
        type=_share,
        metavar="SHARE",
        help="report a difference only if more than this share of the rows changed, as 0.05",
    )
    add(
        "--alpha",
        type=_share,
        default=0.05,
        metavar="A",
        help="the level (default: 0.05)",
    )
    add(
        "--seed",
        type=_seed,
        default=0,
        metavar="N",
        help="the random seed (default: 0)",
    )
    add(
        "--encoder",
        metavar="NAME",
        help="for images or text, a model's folder or its name on the Hugging Face hub",
    )

    add = compare.add_argument_group("the output").add_argument
    add("--html", type=Path, metavar="PAGE", help="also write a report to this file")
    add(
        "--no-examples",
        dest="examples",
        action="store_false",
        help="show no rows, texts or images of the data",
    )
    add(
        "--json",
        action="store_true",
        help="print one JSON object in place of the summary",
    )

    add = compare.add_argument_group(
        "how the files were saved",
        "Give each of these once for both files, or twice: for OLD, and then for NEW.",
    ).add_argument
    add(
        "--encoding",
        action="append",
        type=_encoding,
        help="such as cp1252 (default: utf-8)",
    )
    add(
        "--delimiter",
        action="append",
        type=_delimiter,
        help="the character between cells, or 'tab' (default: found from the file)",
    )
    add(
        "--decimal",
        action="append",
        choices=["point", "comma"],
        help="the decimal mark",
    )
    add(
        "--dates",
        action="append",
        choices=["day-first", "month-first"],
        help="how to read dates such as 01/02/2024",
    )
    add("--sheet", action="append", help="the name of a workbook's sheet")
    return parser


def _share(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (share := float(text)) < 1:
            return share
    raise argparse.ArgumentTypeError(f"{text!r} is not a share below 1, such as 0.05")


def _seed(text: str) -> int:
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
