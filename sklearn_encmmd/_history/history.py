"""Every period's measures and its place in time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._data.clock import find_clock
from .._data.table import Table
from .._notes import note
from .findings import PeriodFinding, write_findings
from .forecast import neighbours, surprises
from .measures import Measure, of_cells, of_deliveries, of_form
from .ranking import deviations, rarity
from .relations import of_relations
from .stream import Column, Stream

_HOUR, _DAY = 3600, 86400
# A measure's spread between periods already holds the noise of its rows. This share of that
# noise is added as a floor, for a measure that has never varied and for a tiny period.
_NOISE = 0.25
_BLOCKS, _CLOCK_ROWS = 8, 8192  # in which the clock is looked for


@dataclass(frozen=True)
class History:
    names: Sequence[str]
    times: np.ndarray  # in usual steps between periods
    phases: np.ndarray  # the place of each in the week, or in the day
    measures: Sequence[Measure]

    @classmethod
    def of(
        cls, stream: Stream, moments: np.ndarray, keep: Collection[str]
    ) -> "History":
        """Take when each period starts, in seconds, or NaN where that is not known."""
        free = [column for column in stream.columns if column.heading.name not in keep]
        clocks = [
            c for c in free if c.heading.type.kind == "date" and c.follows_periods
        ]
        if clocks:
            moments = _completed(moments, clocks[0].quantile(0.5))
        times, phases, starts = _in_steps(moments)
        if np.isnan(starts).any():
            clocks = []
        aside = [c for c in _calendar(stream) if c in free and c not in clocks]
        if aside:
            said = (
                "These follow the calendar, so only their missing cells were compared."
            )
            note("calendar", said, [column.heading.name for column in aside])

        moving = {c: c.counted_from(starts, "the period's start") for c in clocks}
        for column in (
            c for c in free if c.follows_periods and c not in [*aside, *clocks]
        ):
            if not column.heading.type.has_levels:
                middles = _of_last_period(column.quantile(0.5), times)
                moving[column] = column.counted_from(
                    middles, "the last period's median"
                )
        columns = [moving.get(c, c) for c in stream.columns if c not in aside]
        compared = replace(stream, columns=columns)
        measures = [*of_deliveries(compared), *of_relations(compared)]
        measures += (
            m for column in stream.columns for m in of_form(column, stream.counts)
        )
        measures += (m for column in columns for m in of_cells(column))
        # A measure that is the same in every period can show nothing.
        varying = [
            m for m in measures if np.fmax.reduce(m.values) > np.fmin.reduce(m.values)
        ]
        return cls(stream.names, times, phases, varying or measures[:1])

    @cached_property
    def values(self) -> np.ndarray:
        return np.column_stack([measure.values for measure in self.measures])

    @cached_property
    def noise(self) -> np.ndarray:
        each = [np.broadcast_to(m.noise, len(self.names)) for m in self.measures]
        return _NOISE * np.column_stack(each)

    @cached_property
    def deviations(self) -> np.ndarray:
        """How far each measure of each period is from its forecast, as others' usually are."""
        return deviations(surprises(self.values, self.times, self.phases), self.noise)

    def judge(
        self, period: int, alpha: float
    ) -> tuple[float, tuple[PeriodFinding, ...]]:
        """Return a period's p-value among the others, and what is that rare about it."""
        pvalues, others = (
            rarity(self.deviations, period),
            neighbours(self.times, period),
        )
        alike = others[self.phases[others] == self.phases[period]][:3]
        sides = alike if len(alike) == 3 else others[:7], np.array([period])
        sizes = np.abs(self.deviations[period])
        return float(pvalues.min()), write_findings(
            self.measures, sizes, pvalues, alpha, sides
        )


def _calendar(stream: Stream) -> list[Column]:
    """Find the columns that only tell the date, such as a year or a weekday."""
    # Every period lends rows, so a column that is wrong in one of them is still compared.
    starts = stream.counts.cumsum() - stream.counts
    places = np.arange(len(stream.periods)) - starts[stream.periods]
    steps = stream.counts * len(stream.names) // _CLOCK_ROWS + 1
    rows = np.flatnonzero(places % steps[stream.periods] == 0)
    blocks = stream.periods[rows] * _BLOCKS // len(stream.names)
    headings = [column.heading for column in stream.columns]
    table = Table(
        [heading.name for heading in headings],
        [heading.type for heading in headings],
        np.column_stack([_filled(column)[rows] for column in stream.columns]),
    )
    tables = [table.take(blocks == block) for block in np.unique(blocks)]
    roles = find_clock(tables) if len(tables) > 1 else {}
    return [
        stream.columns[place]
        for place, role in roles.items()
        if role == "calendar"
        or (role == "clock" and headings[place].type.kind != "date")
    ]


def _filled(column: Column) -> np.ndarray:
    return np.where(column.known, column.cells, column.quantile(0.5)[column.periods])


def _completed(moments: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """Date periods by the middle of their clock, where their names do not."""
    low, high = np.nanquantile(clock, [0.1, 0.9])
    clock = np.where(abs(clock - (low + high) / 2) < 2 * (high - low), clock, np.nan)
    if not _are_distinct(moments) or np.isnan(moments - clock).all():
        return clock
    return np.where(np.isnan(moments), clock + np.nanmedian(moments - clock), moments)


def _are_distinct(moments: np.ndarray) -> bool:
    return len(set(moments[~np.isnan(moments)])) >= max(2, 0.8 * (len(moments) - 1))


def _in_steps(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each period's time in steps, its phase, and its start in seconds."""
    places, known = np.arange(len(moments)), ~np.isnan(moments)
    if not _are_distinct(moments):
        return places.astype(float), places % 7, np.full(len(moments), np.nan)
    moments, step = moments.copy(), np.median(np.diff(np.unique(moments[known])))
    for place in np.flatnonzero(~known):
        moments[place] = (
            moments[place - 1] + step if place else np.nanmin(moments) - step
        )
    unit = next((unit for unit in (_DAY, _HOUR) if step > 0.75 * unit), step)
    # The middles of days cluster about some hour, and are rounded to that hour.
    angle = np.angle(np.exp(2j * np.pi * moments / unit).mean()) / (2 * np.pi)
    slots = np.round(moments / unit - angle)
    cycle = 7 if unit == _DAY else round(_DAY / unit)
    starts = (slots + np.floor(angle + 0.02)) * unit
    return (slots - np.median(slots)) * unit / step, slots % cycle, starts


def _of_last_period(values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Give each period the value of the last one that has any. The first gets NaN."""
    order = times.argsort(kind="stable")
    order = order[~np.isnan(values[order])]
    last = np.full(len(values), np.nan)
    last[order[1:]] = values[order[:-1]]
    return last
