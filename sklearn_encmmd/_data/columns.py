"""A table's columns, by what they hold rather than by how they are stored."""

import datetime as dt
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from numbers import Real
from typing import Any, Literal, cast

import narwhals as nw
import numpy as np

from .spellings import BLANKS, EPOCH, seconds_since_epoch

Kind = Literal["number", "date", "duration", "category", "identifier", "text"]

_NESTED = list | tuple | dict | set | np.ndarray
_WORDS = nw.String, nw.Categorical, nw.Enum
_MIN_EMBEDDING = 16
_NOT_IN_NUMBERS = re.compile(r"[^-+.0-9eE\n]")
_PADDED = re.compile(r"\n0\d")
_ISO_DATES = re.compile(r"(?:\n\d{4}-\d\d-\d\d(?:[T ][\d:.]+Z?)?)*+\n", re.ASCII)
_NO_THOUSANDS = re.compile(r"\.(?!\d{3}\n)|\d{4}\.|\n-?0?\.")


@dataclass(frozen=True, eq=False)
class RawColumn:
    """One column of one sample. Dates and durations are held as seconds."""

    label: Hashable
    sample: str
    kind: Kind | None  # None if the cells cannot be compared; `levels` names their type
    values: np.ndarray  # for a category, places in `levels`; NaN where missing
    levels: tuple[str, ...] = ()
    is_text: bool = False
    origin: int = 0  # was subtracted from integers that a float could not hold
    forced: Kind | None = None  # the kind that the user has asked for
    stated: tuple[str, ...] = ()  # the command's --decimal and --dates; never saved

    @classmethod
    def read(cls, series: nw.Series, sample: str) -> "RawColumn":
        label = series.name
        if series.dtype in _WORDS and (coded := _factorised(series.to_native())):
            places, words = coded
            column = cls(label, sample, "category", places, tuple(words), True)
            joined = "".join(words)
            is_normal = joined.isascii() and "\r" not in joined
            return column if is_normal else column.renamed(list(map(as_word, words)))
        values = series.to_numpy()
        if values.ndim > 1:  # polars spreads out arrays and structs
            return cls.of_objects(series.to_list(), label, sample)
        if values.dtype.kind == "M":
            return cls(label, sample, "date", _seconds(values))
        if values.dtype.kind == "m":
            return cls(label, sample, "duration", values / np.timedelta64(1, "s"))
        if values.dtype.kind in "biuf":
            is_whole = series.dtype.is_integer() or values.dtype.kind in "iu"
            if not (is_whole and is_huge(values)):
                return cls(label, sample, "number", values)
            values = np.array(series.to_list(), object)
        cells = np.where(series.is_null().to_numpy(), np.array(None), values)
        return cls.of_objects(cells.tolist(), label, sample)

    @classmethod
    def of_objects(
        cls, cells: list[object], label: Hashable, sample: str, declared: bool = False
    ) -> "RawColumn":
        """Read Python objects. If `declared`, even numbers among them are categories."""
        types = set(map(type, cells)) - {type(None)}
        has_lists = any(issubclass(type_, _NESTED) for type_ in types)
        if complex in types or (has_lists and _are_embeddings(cells)):
            name = "list" if has_lists else "complex"
            return cls(label, sample, None, np.zeros(len(cells)), (name,))
        if has_lists:
            cells = [as_word(c) if isinstance(c, _NESTED) else c for c in cells]
        is_text = has_lists or any(issubclass(type_, str) for type_ in types)
        distinct = [c for c in dict.fromkeys(cells) if c is not None and c == c]
        measures = [] if is_text or declared else list(map(_measure, distinct))
        kinds: set[Kind] = {kind for kind, _ in measures} or {"number"}
        numbers: Sequence[float] = [number for _, number in measures]
        levels, origin = tuple[str, ...](), 0
        if is_text or declared or len(kinds) > 1 or "category" in kinds:
            kinds, numbers = {"category"}, range(len(distinct))
            levels = tuple(map(as_word, distinct))
        elif all(isinstance(cell, int) for cell in distinct):
            numbers, origin = less_origin(cast(list[float], distinct))
        lookup = dict(zip(distinct, numbers, strict=True))
        values = np.fromiter(map(lookup.get, cells, repeat(np.nan)), float, len(cells))
        column = cls(label, sample, kinds.pop(), values, levels, is_text, origin)
        return column.renamed(levels) if len(set(levels)) < len(levels) else column

    @cached_property
    def missing(self) -> np.ndarray:
        return np.isnan(self.values)

    @cached_property
    def is_plain(self) -> bool:
        """Whether every cell is a finite number, a date, a duration or missing."""
        return self.kind != "category" and not np.isinf(self.values).any()

    @cached_property
    def readings(self) -> dict[Hashable, Any]:
        """A cache of the parsed strings, which both the type and the cells are made from."""
        return {}

    @cached_property
    def as_category(self) -> "RawColumn":
        if self.kind == "category":
            return self
        cells = self.values.tolist()
        if self.origin:
            cells = [v if v != v else self.origin + int(v) for v in cells]
        elif self.kind == "date":
            cells = [v if v != v else show_date(v) for v in cells]
        elif self.kind == "duration":
            cells = [v if v != v else dt.timedelta(seconds=v) for v in cells]
        named = RawColumn.of_objects(cells, self.label, self.sample, declared=True)
        return replace(named, forced=self.forced)

    @cached_property
    def parsed(self) -> "RawColumn":
        """Read text quickly if it is plain numbers or ISO dates, and else leave it alone."""
        if self.kind != "category":
            return self
        lines = "\n".join(["", *(s for s in self.levels if s not in BLANKS), ""])
        is_dated = bool(lines.strip() and _ISO_DATES.fullmatch(lines))
        if not is_dated and (_NOT_IN_NUMBERS.search(lines) or _PADDED.search(lines)):
            return self
        if "." in lines and not (is_dated or _NO_THOUSANDS.search(lines)):
            return self  # The point in 2.787 may group thousands.
        try:
            if is_dated:
                words = ["NaT" if s in BLANKS else s.rstrip("Z") for s in self.levels]
                numbers = _seconds(np.array(words, "datetime64[us]")).tolist()
            else:
                numbers = [np.nan if s in BLANKS else float(s) for s in self.levels]
        except ValueError:
            return self
        if is_huge(values := self.look_up(numbers)):
            return self
        kind: Kind = "date" if is_dated else "number"
        return replace(self, kind=kind, values=values, levels=())

    @property
    def counts(self) -> Counter[str]:
        """How many rows hold each level, less those that none does."""
        places = self.values[~self.missing].astype(int)
        counts = np.bincount(places, minlength=len(self.levels)).tolist()
        return Counter({s: n for s, n in zip(self.levels, counts, strict=True) if n})

    def renamed(self, names: Sequence[str]) -> "RawColumn":
        """Give each level a new name, which several may share. An empty one means missing."""
        places = {name: i for i, name in enumerate(dict.fromkeys(filter(None, names)))}
        values = self.look_up([places.get(name, np.nan) for name in names])
        return replace(self, values=values, levels=tuple(places))

    def look_up(self, values: Sequence[float]) -> np.ndarray:
        """Give each cell the value that goes with its level, or NaN if it is missing."""
        places = np.where(self.missing, -1, self.values).astype(int)
        return np.append(values, np.nan)[places]


def _factorised(native: Any) -> tuple[np.ndarray, list[str]] | None:
    """Let Arrow or pandas find the distinct strings, several times as quickly as Python."""
    if hasattr(native, "dictionary_encode"):
        plain = getattr(native.type, "value_type", native.type)
        coded = native.cast(plain).combine_chunks().dictionary_encode()
        places = coded.indices.to_numpy(zero_copy_only=False).astype(float)
        words = coded.dictionary.to_pylist()
    elif hasattr(native, "factorize") and native.dtype != object:
        places, distinct = native.factorize()
        places, words = np.where(places < 0, np.nan, places), distinct.tolist()
    else:
        return None
    return (places, words) if set(map(type, words)) == {str} else None


def is_huge(integers: np.ndarray) -> bool:
    """Tell whether whole numbers are beyond those that a float holds exactly."""
    return bool(((integers >= 2**53) | (integers <= -(2**53))).any())


def less_origin(numbers: Sequence[float]) -> tuple[Sequence[float], int]:
    """Count from the least of some ints, if a float could not hold them. NaN stays."""
    known = [number for number in numbers if number == number]
    if not (all(isinstance(n, int) for n in known) and is_huge(np.array(known, float))):
        return numbers, 0
    # Counting from a fill value such as -2**63 would round all the small numbers to one.
    if not is_huge(np.sort(np.array(known, float))[len(known) // 2]):
        return [float(number) for number in numbers], 0
    origin = int(min(known))
    return [float(number - origin) for number in numbers], origin


def show_date(seconds: float) -> str:
    moment = np.datetime64(round(seconds), "s")
    return str(moment).removesuffix("T00:00:00").replace("T", " ")


def _seconds(dates: np.ndarray) -> np.ndarray:
    return (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _measure(cell: object) -> tuple[Kind, float]:
    """Return the kind of a Python object, and its value on that kind's scale."""
    if isinstance(cell, Real | Decimal | np.bool_):
        return "number", float(cell)
    if hasattr(cell, "to_timestamp"):  # a pandas period counts as its start
        cell = cell.to_timestamp()
    if isinstance(cell, dt.date):
        if not isinstance(cell, dt.datetime):
            cell = dt.datetime.combine(cell, dt.time())
        return "date", seconds_since_epoch(cell)
    if isinstance(cell, dt.time):
        cell = dt.datetime.combine(EPOCH, cell, dt.UTC) - EPOCH
    if isinstance(cell, dt.timedelta):
        return "duration", cell.total_seconds()
    return "category", np.nan


def _are_embeddings(cells: list[object]) -> bool:
    """Recognise long rows of floats, whose digits would say little as text."""
    rows = [cell for cell in cells if isinstance(cell, list | np.ndarray)]
    lengths = set(map(len, rows))
    is_long = len(lengths) == 1 and min(lengths) >= _MIN_EMBEDDING
    return is_long and isinstance(rows[0][0], float | np.floating)


def as_word(cell: object) -> str:
    """Write a cell, so that True, 1 and 1.0 are the same, as are NFC and NFD."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.replace("\r\n", "\n"))
    if isinstance(cell, np.ndarray | np.generic):
        return as_word(cell.tolist())
    if isinstance(cell, dict):
        pairs = [f"{k!r}: {_as_item(v)}" for k, v in cell.items() if v is not None]
        return f"{{{', '.join(sorted(pairs))}}}"
    if isinstance(cell, list | tuple | set):
        items = list(map(_as_item, cell))
        return f"[{', '.join(sorted(items) if isinstance(cell, set) else items)}]"
    whole = isinstance(cell, int) or (isinstance(cell, float) and cell.is_integer())
    return str(int(cell)) if whole else str(cell)  # type: ignore[call-overload]


def _as_item(cell: object) -> str:
    """Write what a list holds as Python does, but with no more digits than float32 has."""
    if isinstance(cell, float | np.floating) and not float(cell).is_integer():
        return f"{cell:.7g}"
    return repr(as_word(cell)) if isinstance(cell, str) else as_word(cell)
