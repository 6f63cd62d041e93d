"""Arguments and exit codes. Nothing slow is imported until the arguments are good."""

import argparse
import codecs
import contextlib
import io
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn, TextIO

from .. import __version__
from .._notes import printable
from .start import start
from .terminal import in_flags

_DESCRIPTION = """\
Test whether two files come from one distribution, and say what changed. Each is a CSV or
TSV file, JSON records or text with one item a line (any of these also gzipped), Parquet,
Excel, .npy, or a folder of images or of table files.
The exit status is 0 if no difference is found, 1 if one is, and 2 on an error.
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_fail(f"{message}. See encmmd compare --help."))


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    args = _parser().parse_args(argv)
    try:
        output, differs = start(args)
        with contextlib.suppress(BrokenPipeError):  # `head` has read all that it wants
            _write(output, sys.stdout)
    except KeyboardInterrupt:
        return _fail("interrupted.", 130)
    except Exception as error:  # Python's own status, 1, would mean a difference
        expected = isinstance(error, ValueError | OSError | ImportError | MemoryError)
        message = str(error) if expected and str(error) else repr(error)
        return _fail(in_flags(" ".join(message.split())))
    return int(differs)


def _fail(message: str, status: int = 2) -> int:
    with contextlib.suppress(OSError):
        _write(f"encmmd: {printable(message)}", sys.stderr)
    return status


def _write(text: str, stream: TextIO | None) -> None:
    if stream is None:
        raise OSError("The output is closed, so the result cannot be written.")
    try:
        print(text, file=stream, flush=True)
    except OSError:
        # Python would try again as it exits, and then replace our status with its own.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="encmmd", description="Compare two samples of data.")
    parser.add_argument("--version", action="version", version=__version__)
    compare = parser.add_subparsers(dest="command", required=True).add_parser(
        "compare", help="compare two files or folders", description=_DESCRIPTION
    )
    compare.add_argument("old", metavar="OLD", type=Path, help="the earlier sample")
    compare.add_argument("new", metavar="NEW", type=Path, help="the later sample")

    test = compare.add_argument_group("the test")
    add = test.add_argument
    repeat = partial(add, action="append", default=[], metavar="COLUMN")
    repeat("--ignore", help="leave out a column, such as a date or an id; repeatable")
    repeat("--given", help="compare only rows that are alike in it; repeatable")
    kinds = "read a column as category, identifier, number or text; repeatable"
    repeat("--kind", type=_kind, metavar="COLUMN=KIND", help=kinds)
    tolerance = "report a difference only if more than this share of the rows changed"
    add("--tolerance", type=_share, metavar="SHARE", help=tolerance)
    add("--alpha", type=_alpha, default=0.05, help="the level (default: 0.05)")
    add("--seed", type=_whole_number, default=0, help="the random seed (default: 0)")
    encoder = "for images or text, a model's folder or its name on the Hugging Face hub"
    add("--encoder", metavar="NAME", help=encoder)
    add = test.add_mutually_exclusive_group().add_argument
    add("--groups", metavar="COLUMN", help="rows with one value here belong together")
    add("--independent", action="store_true", help="every row stands alone")

    add = compare.add_argument_group("the output").add_argument
    add("--html", type=Path, metavar="PAGE", help="also write a report to this file")
    discreet = "show no rows, texts or images of the data, and no rare values"
    add("--no-examples", dest="examples", action="store_false", help=discreet)
    add("--json", action="store_true", help="print one JSON object, not the summary")
    add("--verbose", action="store_true", help="also print notes on the method")

    each = (
        "Give each of these once for both files, or twice: for OLD, and then for NEW."
    )
    saved = compare.add_argument_group("how the files were saved", each)
    add = partial(saved.add_argument, action="append")
    add("--encoding", type=_encoding, help="such as cp1252 (default: utf-8)")
    add("--delimiter", type=_delimiter, help="the character between cells, or 'tab'")
    add("--decimal", choices=["point", "comma"], help="how to read 1,234 or 1.234")
    add("--dates", choices=["day-first", "month-first"], help="how to read 01/02/2024")
    add("--sheet", help="the name of a workbook's sheet")
    add("--header", type=_whole_number, help="the line of the header, or 0 for none")
    return parser


def _share(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (share := float(text)) < 1:
            return share
    raise argparse.ArgumentTypeError(f"{text!r} is not a share below 1, such as 0.05")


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
