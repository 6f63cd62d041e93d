"""A table's columns, by what they hold rather than by how they are stored."""

import datetime as dt
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from numbers import Real
from typing import Literal, cast

import narwhals as nw
import numpy as np

Kind = Literal["number", "date", "duration", "category", "identifier", "text"]

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NUMBER = re.compile(
    r"\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*", re.IGNORECASE | re.ASCII
)
_PADDED = re.compile(r"0\d")  # a code such as 007 is not the number 7
_DIGITS = re.compile(r"\d+")
_NESTED = list | dict | set | np.ndarray | complex


@dataclass(frozen=True, eq=False)
class Column:
    """One column of one sample. Dates and durations are held as seconds."""

    label: Hashable
    sample: str
    kind: Kind | None  # None if the cells cannot be compared; `levels` names their type
    values: np.ndarray  # for a category, places in `levels`; NaN where missing
    levels: tuple[str, ...] = ()
    is_text: bool = False
    origin: int = 0  # has been taken from integers that a float could not hold
    forced: Kind | None = None  # the kind that the user has asked for

    @classmethod
    def read(cls, series: nw.Series, sample: str) -> "Column":
        values, label = series.to_numpy(), series.name
        if values.ndim > 1:  # polars spreads out arrays and structs
            return cls.of_objects(series.to_list(), label, sample)
        if values.dtype.kind == "M":
            seconds = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
            return cls(label, sample, "date", seconds)
        if values.dtype.kind == "m":
            return cls(label, sample, "duration", values / np.timedelta64(1, "s"))
        if values.dtype.kind in "biuf":
            if not (
                (series.dtype.is_integer() or values.dtype.kind in "iu")
                and is_huge(values)
            ):
                return cls(label, sample, "number", values)
            values = np.array(series.to_list(), object)
        cells = np.where(series.is_null().to_numpy(), np.array(None), values)
        return cls.of_objects(cells.tolist(), label, sample)

    @classmethod
    def of_objects(
        cls, cells: list[object], label: Hashable, sample: str, declared: bool = False
    ) -> "Column":
        """Read Python objects. If `declared`, even numbers among them are categories."""
        for kind in set(map(type, cells)):
            if issubclass(kind, _NESTED):
                name = "list" if kind is np.ndarray else kind.__name__
                return cls(label, sample, None, np.zeros(len(cells)), (name,))
        distinct = [c for c in dict.fromkeys(cells) if c is not None and c == c]
        measures = [_measure(cell) for cell in distinct]
        kinds: set[Kind] = {kind for kind, _ in measures} or {"number"}
        if len(kinds) > 1 or declared:
            kinds = {"category"}
        levels: list[str] = []
        numbers = [number for _, number in measures]
        if kinds == {"category"}:
            levels = sorted(set(map(_level, distinct)))
            places = {level: place for place, level in enumerate(levels)}
            numbers = [places[_level(cell)] for cell in distinct]
        origin = 0
        whole = kinds == {"number"} and all(isinstance(cell, int) for cell in distinct)
        if whole and is_huge(np.array(numbers)):
            integers = cast(list[int], distinct)
            origin = min(integers)
            numbers = [float(cell - origin) for cell in integers]
        lookup = dict(zip(distinct, numbers, strict=True))
        values = np.fromiter(map(lookup.get, cells, repeat(np.nan)), float, len(cells))
        is_text = any(isinstance(cell, str) for cell in distinct)
        return cls(label, sample, kinds.pop(), values, tuple(levels), is_text, origin)

    @cached_property
    def missing(self) -> np.ndarray:
        return np.isnan(self.values)

    @cached_property
    def as_category(self) -> "Column":
        if self.kind == "category":
            return self
        cells = self.values.tolist()
        if self.origin:
            cells = [v if v != v else self.origin + int(v) for v in cells]
        elif self.kind == "date":
            cells = [v if v != v else show_date(v) for v in cells]
        return Column.of_objects(cells, self.label, self.sample, declared=True)

    @cached_property
    def parsed(self) -> "Column":
        """Read text as numbers or ISO 8601 dates if all of it is, and else leave it alone."""
        if not self.is_text:
            return self
        padded = self.forced != "number" and any(map(_PADDED.match, self.levels))
        if all(map(_NUMBER.fullmatch, self.levels)) and not padded:
            cells = [int(s) if s.isdigit() else float(s) for s in self.levels]
            own = Column.of_objects(list(cells), self.label, self.sample)
            return replace(own, values=self.look_up(own.values.tolist()))
        if not all(map(_ISO_DATE.match, self.levels)):
            return self
        try:
            seconds = [_measure(dt.datetime.fromisoformat(s))[1] for s in self.levels]
        except ValueError:
            return self
        return Column(self.label, self.sample, "date", self.look_up(seconds))

    def forced_to(self, kind: Kind) -> "Column":
        column = replace(self, forced=kind)
        if kind == "number" and column.parsed.kind != "number":
            others = [s for s in self.levels if not _NUMBER.fullmatch(s)][
                :3
            ] or f"{self.kind}s"
            raise ValueError(
                f"kinds says that {self.label!r} holds numbers, but {self.sample} has "
                f"{others} there. Replace them with numbers or missing values."
            )
        return column

    def patterns(self, length: int) -> "Column":
        """Keep how each level begins, with # for each run of digits: ORD-# for ORD-0412."""
        own = [_DIGITS.sub("#", level[:64])[:length] for level in self.levels]
        levels, places = np.unique(np.array(own, object), return_inverse=True)
        return replace(self, values=self.look_up(places.tolist()), levels=tuple(levels))

    def look_up(self, values: Sequence[float]) -> np.ndarray:
        """Give each cell the value that goes with its level, or NaN if it is missing."""
        places = np.where(self.missing, -1, self.values).astype(int)
        return np.array([*values, np.nan])[places]


def is_huge(integers: np.ndarray) -> bool:
    """Tell whether whole numbers are beyond those that a float holds exactly."""
    return bool(((integers >= 2**53) | (integers <= -(2**53))).any())


def show_date(seconds: float) -> str:
    moment = np.datetime64(round(seconds), "s")
    return str(moment).removesuffix("T00:00:00").replace("T", " ")


def _measure(cell: object) -> tuple[Kind, float]:
    """Return the kind of a Python object, and its value on that kind's scale."""
    if isinstance(cell, Real | Decimal | np.bool_):
        return "number", float(cell)
    if hasattr(cell, "to_timestamp"):  # a pandas period counts as its start
        cell = cell.to_timestamp()
    if isinstance(cell, dt.date):
        if not isinstance(cell, dt.datetime):
            cell = dt.datetime.combine(cell, dt.time())
        aware = cell if cell.tzinfo else cell.replace(tzinfo=dt.UTC)
        return "date", (aware - _EPOCH).total_seconds()
    if isinstance(cell, dt.time):
        cell = dt.datetime.combine(_EPOCH, cell, dt.UTC) - _EPOCH
    if isinstance(cell, dt.timedelta):
        return "duration", cell.total_seconds()
    return "category", np.nan


def _level(cell: object) -> str:
    """Name a category, so that True, 1 and 1.0 are the same one."""
    whole = isinstance(cell, int) or (isinstance(cell, float) and cell.is_integer())
    return str(int(cell)) if whole else str(cell)  # type: ignore[call-overload]
