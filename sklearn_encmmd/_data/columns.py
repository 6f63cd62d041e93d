"""A table's columns, by what they hold rather than by how they are stored."""

import datetime as dt
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Literal

import narwhals as nw
import numpy as np

Kind = Literal["number", "date", "duration", "category"]

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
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

    @classmethod
    def read(cls, series: nw.Series, sample: str) -> "Column":
        values, label = series.to_numpy(), series.name
        if values.dtype.kind == "M":
            seconds = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
            return cls(label, sample, "date", seconds)
        if values.dtype.kind == "m":
            return cls(label, sample, "duration", values / np.timedelta64(1, "s"))
        declared = series.dtype in (nw.Categorical, nw.Enum)
        if values.dtype.kind in "biuf" and not declared:
            return cls(label, sample, "number", values)
        cells = np.where(series.is_null().to_numpy(), np.array(None), values)
        return cls.of_objects(cells.tolist(), label, sample, declared)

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
        if len(kinds) > 1 or (declared and kinds == {"number"}):
            kinds = {"category"}
        levels: list[str] = []
        numbers = [number for _, number in measures]
        if kinds == {"category"}:
            levels = sorted(set(map(_level, distinct)))
            places = {level: place for place, level in enumerate(levels)}
            numbers = [places[_level(cell)] for cell in distinct]
        lookup = dict(zip(distinct, numbers, strict=True))
        values = np.array([lookup.get(cell, np.nan) for cell in cells], float)
        is_text = any(isinstance(cell, str) for cell in distinct)
        return cls(label, sample, kinds.pop(), values, tuple(levels), is_text)

    @cached_property
    def missing(self) -> np.ndarray:
        return np.isnan(self.values)

    @cached_property
    def as_category(self) -> "Column":
        if self.kind == "category":
            return self
        cells = self.values.tolist()
        return Column.of_objects(cells, self.label, self.sample, declared=True)

    @cached_property
    def as_dates(self) -> "Column":
        """Read text as dates if all of it is in ISO 8601, and else leave it alone."""
        if not (self.is_text and all(map(_ISO_DATE.match, self.levels))):
            return self
        try:
            seconds = [_measure(dt.datetime.fromisoformat(s))[1] for s in self.levels]
        except ValueError:
            return self
        return Column(self.label, self.sample, "date", self.look_up(seconds))

    def look_up(self, values: Sequence[float]) -> np.ndarray:
        """Give each cell the value that goes with its level, or NaN if it is missing."""
        places = np.where(self.missing, -1, self.values).astype(int)
        return np.array([*values, np.nan])[places]


@dataclass(frozen=True)
class ColumnType:
    """How a column is read in every sample."""

    kind: Kind
    levels: tuple[
        str, ...
    ] = ()  # sorted, as their order of appearance shows the sample

    @classmethod
    def of(cls, columns: Sequence[Column]) -> "ColumnType":
        """Decide once, from the same column of all the samples."""
        filled = [column for column in columns if not column.missing.all()]
        kinds = {column.as_dates.kind for column in filled}
        if "category" not in kinds:
            return cls((filled[0].as_dates.kind if filled else None) or "number")
        if any(c.is_text for c in filled) and not all(c.is_text for c in filled):
            holders = [c.sample for c in filled if c.is_text]
            raise ValueError(
                f"Column {columns[0].label!r} holds text in one sample ({holders[0]}) and "
                "not in another, which alone would tell them apart. Convert it to one type."
            )
        levels = {level for c in filled for level in c.as_category.levels}
        return cls("category", tuple(sorted(levels)))

    def cells(self, column: Column) -> np.ndarray:
        """Return floats: numbers, seconds, or places in `levels` with -1 for any other."""
        where = f"Column {column.label!r} of {column.sample}"
        if column.kind is None:
            raise ValueError(
                f"Column {column.label!r} holds values of type {column.levels[0]}. Spread "
                "them over numeric columns, or leave the column out with ignore=."
            )
        if column.missing.all():
            return np.full(len(column.values), np.nan)
        if self.kind == "category":
            places = {level: place for place, level in enumerate(self.levels)}
            column = column.as_category
            return column.look_up([places.get(level, -1) for level in column.levels])
        if column.as_dates.kind != self.kind:
            held = "text" if column.is_text else f"a {column.kind}"
            raise ValueError(
                f"{where} holds {held} where the other data has a {self.kind}, which "
                "alone would tell them apart. Convert it to one type."
            )
        values = column.as_dates.values.astype(float)
        if np.isinf(values).any():
            raise ValueError(
                f"{where} contains inf (infinity), first in row "
                f"{np.isinf(values).argmax()}. Replace it with a number or a missing value."
            )
        return values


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
