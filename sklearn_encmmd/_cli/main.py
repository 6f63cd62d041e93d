"""The output and the exit status. Nothing slow is imported until the arguments are good."""

import contextlib
import io
import os
import sys
from collections.abc import Sequence
from typing import TextIO

from .._notes import printable
from .arguments import parse
from .start import start
from .terminal import in_flags


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        output, differs = start(parse(sys.argv[1:] if argv is None else argv))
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
