"""What each public class stores. The keys of these records are the file format."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Record = dict[str, Any]  # of numbers, strings, arrays, estimators and further records

_Live = TypeVar("_Live")


@dataclass(frozen=True)
class Shared:
    """Stands for `describe(source)`, which is stored once however many refer to it."""

    source: object
    describe: Callable[[Any], Record]


class SharedRecord:
    """The same as it is read. All that refer to it get one restored object."""

    def __init__(self, record: Record):
        self._record = record
        self._restored: Any = None

    def restore(self, restore: Callable[..., _Live], *context: object) -> _Live:
        if self._restored is None:
            self._restored = restore(self._record, *context)
        return self._restored


def pick(source: object, names: str) -> Record:
    """Make a record of some attributes, for as long as they have the format's names."""
    return {name: getattr(source, name) for name in names.split()}
