"""Check and read the files before the slow imports, so that bad input is refused at once."""

import gc
import importlib
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from .._extras import import_extra
from .._notes import recording
from .._writing import check_target


def start(args: Namespace) -> tuple[str, bool]:
    """Return what to print, and whether the two sides differ."""
    with _status("Reading"):
        for module in "pyarrow", "python_calamine", "jinja2", "PIL":
            import_extra(module, "cli")
        from .samples import read_sides, sources_of

        sources = sources_of(args)
        if args.html and check_target(args.html) in (s.path.resolve() for s in sources):
            raise ValueError(f"--html would overwrite {args.html}. Name another file.")
        # Every warning of ours is also a note, which is shown with the result.
        with warnings.catch_warnings(action="ignore"), recording() as notes:
            samples = read_sides(sources, args)
    with _status("Comparing"):
        import_test()
        from .compare import compare

        return compare(sources, samples, notes, args)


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
