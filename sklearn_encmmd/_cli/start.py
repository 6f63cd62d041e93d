"""Check and read the files before the slow imports, so that bad input is refused at once."""

import gc
import importlib
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from .._extras import import_extra
from .._notes import recording

if TYPE_CHECKING:
    from .source import Source


def start(args: Namespace) -> tuple[str, bool]:
    """Run a subcommand. Return what to print, and whether it found a difference."""
    for module in "pyarrow", "python_calamine", "jinja2", "PIL":
        import_extra(module, "cli")
    # Every warning of ours is also a note, which is shown with the result.
    with warnings.catch_warnings(action="ignore"):
        return _COMMANDS[args.command](args)


def _compare(args: Namespace) -> tuple[str, bool]:
    with _status("Reading"), recording() as notes:
        from .samples import read_sides, sources_of

        sources = sources_of(args, OLD=args.old, NEW=args.new)
        samples = read_sides(sources, args)
    with _status("Comparing"):
        import_test()
        from .compare import compare

        return compare(sources, samples, notes, args)


def _check(args: Namespace) -> tuple[str, bool]:
    with _status("Checking"), recording():
        from .samples import sources_of

        sources = sources_of(args, HISTORY=args.history, NEW=args.new)
        _prepare(sources)
        from .nightly import check

        return check(sources[0], sources[1], args)


def _timeline(args: Namespace) -> tuple[str, bool]:
    with _status("Searching"), recording():
        from .samples import sources_of

        sources = sources_of(args, DATA=args.data)
        _prepare(sources)
        from .nightly import timeline

        return timeline(sources[0], args)


def _prepare(sources: "list[Source]") -> None:
    from .readers import check_source

    for source in sources:
        check_source(source)
    import_test()


_COMMANDS = {"compare": _compare, "check": _check, "timeline": _timeline}


def import_test() -> None:
    """Import torch and scikit-learn, whose many objects the collector need never visit."""
    if (name := f"{__package__}.compare") in sys.modules:
        return
    gc.disable()
    try:
        importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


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
