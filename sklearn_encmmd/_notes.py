"""Notes on what was decided, dropped or approximated. Some are warnings too."""

import sys
import warnings
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

_INTERNAL = (__name__.partition(".")[0], "contextlib", "functools")


class Note(NamedTuple):
    """One thing that the package did on the user's behalf."""

    code: str
    message: str
    columns: tuple[str, ...] = ()


_RECORD: ContextVar[list[Note]] = ContextVar("notes")


@contextmanager
def recording() -> Iterator[list[Note]]:
    """Gather the notes that this thread makes within the block."""
    notes: list[Note] = []
    token = _RECORD.set(notes)
    try:
        yield notes
    finally:
        _RECORD.reset(token)


def recorded() -> list[Note]:
    """Return the notes of the innermost recording so far."""
    return _RECORD.get([])


def note(code: str, message: str, columns: Iterable[Hashable] = ()) -> None:
    """Add a note to the innermost recording, unless it is there already."""
    new = Note(code, message, tuple(map(str, columns)))
    if new not in recorded():
        recorded().append(new)


def warn(code: str, message: str, columns: Iterable[Hashable] = ()) -> None:
    """Make a note, and issue it as a UserWarning from the caller's own line."""
    note(code, message, columns)
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_INTERNAL):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def printable(text: str) -> str:
    """Spell out control characters, so that data cannot move the cursor or hide text."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
