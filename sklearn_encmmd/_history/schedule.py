"""Place the periods in time, and take the passing of time out of their columns."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from .._data.clock import find_clock
from .._data.table import Table
from .._notes import note
from .stream import Column, Stream

_HOUR, _DAY = 3600, 86400
_BLOCKS, _CLOCK_ROWS = 8, 8192  # in which the calendar's columns are looked for
# Ids may advance by so many times their usual pace, as when days were skipped.
_LEAP = 10


@dataclass(frozen=True)
class Schedule:
    times: np.ndarray  # in usual steps between periods
    phases: np.ndarray  # the place of each period in the week, or in the day
    starts: np.ndarray | None = None  # in seconds

    @classmethod
    def of(cls, stream: Stream, moments: np.ndarray) -> "Schedule":
        """Take the dates that the periods' names give, in seconds, with NaN for none."""
        if clock := next(filter(_is_clock, stream.columns), None):
            moments = _completed(moments, clock.quantile(0.5))
        if not _are_distinct(moments):
            moments = _spread_over_days(moments)
        if not _are_distinct(moments):
            places = np.arange(len(moments))
            return cls(places.astype(float), places % 7)
        known = moments[~np.isnan(moments)]
        step = np.median(np.diff(np.unique(known)))
        unit = next((unit for unit in (_DAY, _HOUR) if step > 0.75 * unit), step)
        cycle = 7 if unit == _DAY else round(_DAY / unit)
        # The middles of days cluster about some hour, and are rounded to that hour.
        angle = np.angle(np.exp(2j * np.pi * known / unit).mean()) / (2 * np.pi)
        slots, stride = np.round(moments / unit - angle), round(step / unit)
        usual = set(slots[~np.isnan(slots)] % cycle)
        for place in np.flatnonzero(np.isnan(slots)):
            # After a Friday comes a Monday, if nothing ever came at a weekend.
            last = slots[place - 1] if place else np.nanmin(slots) - 2 * stride
            later = last + stride * np.arange(1, cycle + 1)
            slots[place] = next((s for s in later if s % cycle in usual), later[0])
        starts = (slots + np.floor(angle + 0.02)) * unit
        return cls((slots - np.median(slots)) / stride, slots % cycle, starts)

    def steadied(self, stream: Stream, keep: Collection[str]) -> list[Column]:
        """Count dates and running ids from their own periods, and drop the calendar."""
        calendar, columns, dropped = _calendar(stream), [], []
        for column in stream.columns:
            if column.heading.name in keep:
                columns.append(column)
            elif _is_clock(column) and self.starts is not None:
                columns.append(column.counted_from(self.starts, "the period's start"))
            elif column in calendar:
                dropped.append(column.heading.name)
            elif column.follows_periods and not column.heading.type.has_levels:
                middles = self._expected(column.quantile(0.5))
                columns.append(column.counted_from(middles, "where it should be"))
            else:
                columns.append(column)
        if dropped:
            said = (
                "These follow the calendar, so only their missing cells were compared."
            )
            note("calendar", said, dropped)
        return columns

    def _expected(self, middles: np.ndarray) -> np.ndarray:
        """Accept each period's middle id if it follows the last, and else give that one."""
        order = self.times.argsort(kind="stable")
        order = order[~np.isnan(middles[order])]
        paces = np.diff(middles[order]) / np.diff(self.times[order]).clip(1)
        is_astray = (paces <= 0) | (paces > _LEAP * np.median(paces))
        expected = middles.copy()
        expected[order[1:][is_astray]] = middles[order[:-1][is_astray]]
        return expected


def _is_clock(column: Column) -> bool:
    return column.heading.type.kind == "date" and column.follows_periods


def _completed(moments: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """Date periods by the middle of their clock, where their names do not."""
    low, high = np.nanquantile(clock, [0.1, 0.9])
    clock = np.where(abs(clock - (low + high) / 2) < 2 * (high - low), clock, np.nan)
    if not _are_distinct(moments) or np.isnan(moments - clock).all():
        return clock
    return np.where(np.isnan(moments), clock + np.nanmedian(moments - clock), moments)


def _spread_over_days(moments: np.ndarray) -> np.ndarray:
    """Space out the periods of each date evenly, as hourly files with dated names need."""
    _, firsts, dates, counts = np.unique(
        moments, return_index=True, return_inverse=True, return_counts=True
    )
    return moments + (np.arange(len(moments)) - firsts[dates]) * _DAY / counts.max()


def _are_distinct(moments: np.ndarray) -> bool:
    return len(set(moments[~np.isnan(moments)])) >= max(2, 0.8 * (len(moments) - 1))


def _calendar(stream: Stream) -> list[Column]:
    """Find the columns that only tell the date, such as a year or a weekday."""
    # Every period lends rows, so a column that is wrong in one of them is still compared.
    starts = stream.counts.cumsum() - stream.counts
    places = np.arange(len(stream.periods)) - starts[stream.periods]
    steps = stream.counts * len(stream.names) // _CLOCK_ROWS + 1
    rows = np.flatnonzero(places % steps[stream.periods] == 0)
    periods = stream.periods[rows]
    cells = [
        np.where(column.known[rows], column.cells[rows], column.quantile(0.5)[periods])
        for column in stream.columns
    ]
    types = [column.heading.type for column in stream.columns]
    names = [column.heading.name for column in stream.columns]
    table, blocks = (
        Table(names, types, np.column_stack(cells)),
        periods * _BLOCKS // len(steps),
    )
    tables = [table.take(blocks == block) for block in np.unique(blocks)]
    roles = find_clock(tables) if len(tables) > 1 else {}
    return [
        stream.columns[place]
        for place, role in roles.items()
        if role == "calendar" or (role == "clock" and types[place].kind != "date")
    ]
