"""The columns that tell consecutive samples apart only because time has passed.

Whatever is in doubt is no clock. It then stays in the comparison, and is a finding.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from .kinds import key
from .table import Table

Role = Literal["clock", "calendar", "id"]
CONDITIONS = "as usual", "", "in another form", "far from the others", "a repeat"

_HOUR, _DAY = 3600, 86400
_LONGEST_STEP = 11 * 365 * _DAY  # A census still follows the last one.
_PIECES = "year|yr", "month|mon|mnth", "day|day.?of.?month"
_CALENDAR_WORD = re.compile(
    r"(?i)year|yr|quarter|qtr|mon|mnth|week|wk|day(?!s)|dow|date"
)
_NAMES = (
    "jan feb mar apr may jun jul aug sep oct nov dec",
    "mon tue wed thu fri sat sun",
)
_NUMBERS = {
    name: number
    for names in (*_NAMES, "q1 q2 q3 q4")
    for number, name in enumerate(names.split(), 1)
}


def find_clock(tables: Sequence[Table]) -> dict[int, Role]:
    """Take samples in their order in time, and give such columns' roles by their places.

    Some cells of a clock or an id may be damaged, which `conditions` shows.
    """
    roles: dict[int, Role] = {}
    clocks = []
    for place in range(len(tables[0].types)):
        if _is_clock(times := [_times(table, place) for table in tables]):
            roles[place] = "clock"
            clocks.append(times)
        elif _mostly([_ids_continue(*pair, place) for pair in pairwise(tables)]):
            roles[place] = "id"
    if not clocks and _is_clock(times := list(map(assembled_dates, tables))):
        clocks.append(times)
    for times in clocks:
        is_sound = ~np.isnan(np.concatenate(times)) & ~np.concatenate(_are_far(times))
        calendar = _Calendar(np.concatenate(times)[is_sound])
        # With no column of dates, there is none whose conditions would show damage.
        is_watched = is_sound.all() or "clock" in roles.values()
        for place, label in enumerate(tables[0].labels):
            if is_watched and place not in roles:
                values = np.concatenate([_numbered(table, place) for table in tables])
                if calendar.has_part(values[is_sound], str(label)):
                    roles[place] = "calendar"
    return roles


def conditions(tables: Sequence[Table], place: int, role: Role) -> list[np.ndarray]:
    """Say what is wrong with each cell of a clock or an id, as places in `CONDITIONS`."""
    found = []
    columns = [(_values if role == "id" else _times)(table, place) for table in tables]
    for table, values, is_far in zip(tables, columns, _are_far(columns), strict=True):
        is_repeat = np.full(len(values), role == "id")
        if role == "id":
            is_repeat[np.unique(values, return_index=True)[1]] = False
        is_blank = np.isnan(table.cells[:, place]) & ~_are_stray(table, place)
        faults = [is_blank, np.isnan(values), is_far, is_repeat]
        found.append(np.select(faults, np.arange(1, 5, dtype=np.uint8)))
    return found


def _mostly(flags: Sequence[bool]) -> bool:
    """A long history may hold a few deliveries that were repeated or damaged."""
    return 2 * sum(flags) > len(flags)


def _are_stray(table: Table, place: int) -> np.ndarray:
    return np.asarray(table.texts.get(place, "") != "")


def _values(table: Table, place: int) -> np.ndarray:
    return np.where(_are_stray(table, place), np.nan, table.cells[:, place])


def _are_far(samples: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Flag values that lie well outside their own sample's period, such as those of 1970."""
    known = [values[~np.isnan(values)] for values in samples]
    centres = np.array([np.median(v) if len(v) else np.nan for v in known])
    pairs = zip(known, centres, strict=True)
    spread = max(
        (np.median(abs(v - centre)) for v, centre in pairs if len(v)), default=0
    )
    steps = abs(np.diff(centres[~np.isnan(centres)]))
    step = np.median(steps) if len(steps) else np.inf
    if step < 2 * spread:  # These are snapshots, and a row must fare alike in them all.
        centres[:] = np.nanmedian(centres)
        step = steps.sum()
    pairs = zip(samples, centres, strict=True)
    return [abs(values - centre) > 6 * spread + 2 * step for values, centre in pairs]


def _follows(old: np.ndarray, new: np.ndarray, longest: float = np.inf) -> bool:
    """Tell whether the values that `new` adds to those of `old` come after them."""
    old, new = (
        np.sort(values[~np.isnan(values) & ~is_far])
        for values, is_far in zip((old, new), _are_far([old, new]), strict=True)
    )
    n_held = old.searchsorted(new, "right") - old.searchsorted(new)
    added = new[np.arange(len(new)) - new.searchsorted(new) >= n_held]
    if not (len(old) and len(added)):
        return False
    end = old[-1 - len(old) // 10]  # A tenth of either sample may be out of turn.
    return end <= added[len(added) // 10] <= end + longest and end < np.median(added)


def _is_clock(times: Sequence[np.ndarray]) -> bool:
    return _mostly([_follows(*pair, _LONGEST_STEP) for pair in pairwise(times)])


def _times(table: Table, place: int) -> np.ndarray:
    """Return a column as seconds, if it has dates or numbers such as 20130131."""
    values, kind = _values(table, place), table.types[place].kind
    if kind == "number" and (values > 1e7).any():
        dates = _date(values // 10_000, values // 100 % 100, values % 100)
        if np.isnan(dates).mean() < 0.5:  # A few running ids look like dates by chance.
            return dates
    return values if kind == "date" else np.full(len(values), np.nan)


def assembled_dates(table: Table) -> np.ndarray:
    """Make dates of a year, a month and a day. Only their names can show which is which."""
    pieces = [np.full(len(table.cells), default) for default in (2000.0, 1.0, 1.0)]
    for place, label in enumerate(table.labels):
        for i, pattern in enumerate(_PIECES):
            if re.fullmatch(pattern, str(label), re.IGNORECASE):
                values = _numbered(table, place)
                # A "day" may be the name of a weekday.
                if i < 2 or table.types[place].is_number:
                    pieces[i] = values
    return _date(*pieces)


def _date(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    is_valid = np.isin(year, range(1800, 2200)) & np.isin(month, range(1, 13))
    months = np.where(is_valid, 12 * (year - 1970) + month - 1, 0).astype(int)
    first, last = (_first_day(months + i, "M") for i in (0, 1))
    is_valid &= np.isin(day, range(1, 32)) & (first + day <= last)
    return np.where(is_valid, _DAY * (first + day - 1), np.nan)


def _first_day(count: np.ndarray, unit: str) -> np.ndarray:
    return count.astype(f"M8[{unit}]").astype("M8[D]").astype(int)


def _numbered(table: Table, place: int) -> np.ndarray:
    """Return a column's values, with numbers for the names of months, weekdays and quarters."""
    values, type_ = _values(table, place), table.types[place]
    if not type_.has_levels:
        return values
    numbers = np.full(len(values), np.nan)
    for level in type_.levels if len(type_.levels) <= 53 else ():
        number = int(level) if level.isdecimal() else _NUMBERS.get(level[:3].lower())
        numbers[values == key(level)] = number
    return numbers


class _Calendar:
    """The parts of some times, and those of the days before and after them."""

    def __init__(self, times: np.ndarray):
        days, self.rows = np.unique(times // _DAY, return_inverse=True)
        self.hours = (times % _DAY // _HOUR).astype(int)
        self.years = 1970 + days / 365.2425
        days = days.astype(int) + np.array([[-1], [0], [1]])
        months = days.astype("M8[D]").astype("M8[M]").astype(int)
        year, month = 1970 + months // 12, months % 12 + 1
        day, weekday = days - _first_day(months, "M") + 1, (days + 3) % 7
        day_of_year = days - _first_day(months // 12, "Y")
        thursday = (days - weekday + 3).astype("M8[D]")  # It decides a week's year.
        week = (thursday - thursday.astype("M8[Y]")).astype(int) // 7 + 1
        self.parts = [
            *(year, (month + 2) // 3, month, week, day_of_year // 7 + 1),
            *(day, day_of_year + 1, 100 * year + month, weekday >= 5),
            *(weekday, weekday + 1, (weekday + 1) % 7, (weekday + 1) % 7 + 1),
            *(_DAY * (days - day + 1), _DAY * (days - weekday)),
        ]

    def has_part(self, values: np.ndarray, name: str) -> bool:
        """Tell whether the values are one of the parts, in some time zone."""
        if (values % 1 != 0).any():  # R keeps dates as years with fractions.
            return bool((abs(values - self.years[self.rows]) < 0.01).all())
        if not values.any():
            return False
        # A version that goes from 1 to 2 as January ends is the month only by chance.
        if len(np.unique(values)) < 3 and not _CALENDAR_WORD.search(name):
            return False
        return any(
            self._in_one_zone(part[:, self.rows] == values)
            for part in self.parts
            if values[0] in part[:, self.rows[0]]
        )

    def _in_one_zone(self, matches: np.ndarray) -> bool:
        # Each case is an hour, with a bit for each of the three days that a row matches.
        bits = np.packbits(matches, axis=0, bitorder="little")[0]
        hours, bits = np.divmod(np.flatnonzero(np.bincount(8 * self.hours + bits)), 8)
        holds = bits >> ((hours + np.arange(-12, 15)[:, None]) // 24 + 1) & 1
        # An hour's play allows for summer time, and for zones between the whole hours.
        return bool((holds[:-1] | holds[1:]).all(1).any())


def _ids_continue(old: Table, new: Table, place: int) -> bool:
    type_ = old.types[place]
    if type_.kind not in ("number", "identifier") or type_.has_levels:
        return False
    ids = [_values(table, place) for table in (old, new)]
    known = ids[0][~np.isnan(ids[0])]
    if (known % 1).any() or not _follows(ids[0], ids[1]):
        return False
    before, after = (np.diff(np.unique(each[~np.isnan(each)])) for each in ids)
    n_repeats = len(known) - len(before) - 1
    if not (len(before) and len(after)) or n_repeats > len(known) / 20:
        return False
    if type_.kind == "number":
        # Measurements as close together as these would often be equal by chance.
        spacing = np.median(before)
        by_chance = len(known) * np.gcd.reduce(before.astype(int)) / spacing / 3
        if by_chance < 5 + 10 * n_repeats or np.median(after) > 8 * spacing:
            return False
    return _are_same_records(old, new, place)


def _are_same_records(old: Table, new: Table, place: int) -> bool:
    """Tell ids that two snapshots share from ids that were given out again."""
    ids = _values(old, place), _values(new, place)
    _, i, j = np.intersect1d(*ids, return_indices=True)
    if len(i) < 3:  # These may be fill values.
        return True
    x, y = (np.delete(np.nan_to_num(c), place, 1) for c in (old.cells[i], new.cells[j]))
    return 2 * np.sum(x != y) <= np.sum(x != np.roll(y, len(y) // 2, axis=0))
