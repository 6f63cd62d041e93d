"""Say which period each row of a table is in, and put the periods in order."""

import datetime as dt
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from .._data.clock import assembled_dates
from .._data.columns import RawColumn
from .._data.datasets import Dataset, by_column
from .._data.kinds import ColumnType, key
from .._data.table import Table, read_tables
from .._notes import note

MAX_PERIODS = 4000
_DAY = 86400
# For each unit, the most that a column of its name holds if it is a part of the calendar.
UNITS = {"day": 31, "week": 53, "month": 12}


@dataclass(frozen=True)
class Periods:
    labels: Sequence[Hashable]  # in their order: dates, numbers or strings
    moments: np.ndarray  # when each starts, in seconds, or NaN
    of_rows: np.ndarray  # places in `labels`
    column: Hashable = None  # that holds the labels, and so is not to be compared

    @classmethod
    def of(cls, data: Dataset, periods: Hashable | ArrayLike) -> "Periods":
        """Take a column's label, that and a unit, a unit alone, or a label for each row."""
        labels = list(data.labels or ())
        if not isinstance(periods, Hashable) or np.ndim(cast(ArrayLike, periods)):
            return cls._of_column(_given(cast(ArrayLike, periods), len(data)), None)
        if periods in UNITS:
            return cls._of_unit(data, str(periods))
        name, _, unit = str(periods).rpartition(":")
        if periods in labels:
            return cls._of_column(_typed(data, [periods]), None)
        if name in labels and unit in UNITS:
            return cls._of_column(_typed(data, [name]), unit)
        raise ValueError(
            f"periods= is {periods!r}. Give a column, 'day', 'week' or 'month', or both as in "
            f"'date:week'. The columns are {labels[:50]}."
        )

    @classmethod
    def _of_unit(cls, data: Dataset, unit: str) -> "Periods":
        """Find the dates that a unit alone is meant of."""
        head = read_tables(
            by_column([next(data.batches()).take(np.arange(min(len(data), 100)))])
        )[0]
        names = {str(label).lower(): label for label in head.labels}
        dates = [
            n for n, t in zip(head.labels, head.types, strict=True) if t.kind == "date"
        ]
        parts = [names[name] for name in ("year", "month", "day") if name in names]
        if names.get(unit) in dates:
            return cls._of_column(_typed(data, [names[unit]]), unit)
        if len(parts) == 3 or (unit == "month" and {"year", "month"} <= names.keys()):
            days = assembled_dates(_typed(data, parts))
            if not np.isnan(days).all():
                label = "-".join(map(str, parts))
                return cls._of_column(
                    Table([label], [ColumnType("date")], days[:, None]), unit
                )
        if unit in names:
            column = _typed(data, [names[unit]])
            is_part = (
                column.types[0].has_levels or np.nanmax(column.cells) <= UNITS[unit]
            )
            if not is_part or not (dates or len(parts) > 1):
                return cls._of_column(column, None)
        if len(dates) != 1:
            found = f"the columns of dates {dates}" if dates else "no column of dates"
            raise ValueError(
                f"{data.name} has {found}. Name the column that says which period a row is in "
                f"with periods=, as in '{dates[0] if dates else 'COLUMN'}:{unit}'."
            )
        return cls._of_column(_typed(data, dates), unit)

    @classmethod
    def _of_column(cls, table: Table, unit: str | None) -> "Periods":
        (label,), (type_,), cells = table.labels, table.types, table.cells[:, 0]
        if table.texts and type_.kind != "text":  # These cells hold no date or number.
            cells = np.where(table.texts[0] == "", cells, np.nan)
        if n_missing := np.isnan(cells).sum():
            raise ValueError(
                f"{n_missing:,} row(s) have no period, as {label!r} is missing or unreadable "
                "there. Fill it in, or leave those rows out."
            )
        if type_.kind == "date":
            cells = _floored(cells, unit := unit or "day")
            note("periods", f"Each {unit} of this is one period.", [label])
        elif unit or type_.kind == "text":
            raise ValueError(
                f"{label!r} holds {'no dates' if unit else 'free text'}, so it cannot be cut "
                f"into {unit or 'period'}s. Convert it to dates, or give the column alone."
            )
        values, of_rows = np.unique(cells, return_inverse=True)
        require_few(len(values))
        if type_.kind == "date":
            days = values.astype("M8[s]").astype("M8[D]").tolist()
            return cls(days, values, of_rows)
        moments = np.full(len(values), np.nan)
        if not type_.has_levels:
            numbers = [
                type_.origin + int(v) if v % 1 == 0 else v for v in values.tolist()
            ]
            return cls(numbers, moments, of_rows, label)
        levels = {key(level): level for level in type_.levels}
        names = [levels[value] for value in values]
        order = _in_order(names, of_rows, label)
        return cls(
            [names[i] for i in order], moments, np.argsort(order)[of_rows], label
        )


def require_few(n_periods: int) -> None:
    if n_periods > MAX_PERIODS:
        raise ValueError(
            f"There are {n_periods:,} periods, and the limit is {MAX_PERIODS:,}. Take longer "
            "ones, such as weeks, or a part of the data."
        )


def by_numbers(name: str) -> tuple[list[int], str]:
    """Sort "batch 9" before "batch 10", and "Q4 2023" before "Q1 2024"."""
    numbers = sorted(
        re.findall(r"\d+", name), key=lambda n: not re.fullmatch(r"(19|20)\d\d", n)
    )
    return list(map(int, numbers)), name


def pattern_of(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def _in_order(names: Sequence[str], of_rows: np.ndarray, label: Hashable) -> list[int]:
    if len(set(map(pattern_of, names))) == 1:
        return sorted(range(len(names)), key=lambda i: by_numbers(names[i]))
    runs = of_rows[np.diff(of_rows, prepend=-1) != 0]
    if len(runs) > len(names):
        raise ValueError(
            f"The periods in {label!r}, such as {names[:3]}, have no order. Give dates or "
            "numbers, or sort the rows by time."
        )
    return list(runs)


def _given(periods: ArrayLike, n_rows: int) -> Table:
    if (cells := np.asarray(periods)).shape != (n_rows,):
        raise ValueError(
            f"periods must name a column, or hold a label for each of the {n_rows:,} rows; got "
            f"shape {cells.shape}."
        )
    # Only the distinct labels are made into Python objects, where NumPy can find them.
    places = np.arange(n_rows)
    if cells.dtype != object:
        cells, places = np.unique(cells, return_inverse=True)
    objects = (cells.astype("M8[us]") if cells.dtype.kind == "M" else cells).tolist()
    column = RawColumn.of_objects(objects, "periods", "data")
    return read_tables([[replace(column, values=column.values[places])]])[0]


def _typed(data: Dataset, labels: Sequence[Hashable]) -> Table:
    places = [(data.labels or []).index(label) for label in labels]
    (table,) = read_tables(by_column([data.select(places)]))
    table.require_readable()
    return table


def _floored(seconds: np.ndarray, unit: str) -> np.ndarray:
    days = (seconds // _DAY).astype(int)
    if unit == "week":
        days -= (days + dt.date(1970, 1, 1).weekday()) % 7
    elif unit == "month":
        days = days.astype("M8[D]").astype("M8[M]").astype("M8[D]").astype(int)
    return days * float(_DAY)
