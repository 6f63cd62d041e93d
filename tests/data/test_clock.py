"""Which columns only tell the time, and what is wrong with their cells."""

import numpy as np
import pandas as pd
import pytest

from sklearn_encmmd._data.clock import CONDITIONS, conditions, find_clock
from sklearn_encmmd._data.datasets import typed
from sklearn_encmmd._data.reading import read_samples

N = 300


def period(start, days=28, first_id=0):
    rng = np.random.default_rng(first_id)
    seconds = np.sort(rng.integers(0, days * 86400, N))
    return pd.DataFrame(
        {
            "at": pd.Timestamp(start, tz="UTC") + pd.to_timedelta(seconds, "s"),
            "n": first_id + np.arange(N),
            "price": rng.lognormal(3, 1, N).round(2),
        }
    )


OLD, NEW = period("2024-01-01"), period("2024-02-01", first_id=N)
USUAL = {"at": "clock", "n": "id"}


def tables(*frames):
    return [data.table for data in typed(read_samples(frames))]


def roles(*frames):
    found = find_clock(tables(*frames))
    return {frames[0].columns[place]: role for place, role in found.items()}


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Asia/Kolkata"])
def test_parts_are_known_by_their_values_in_any_zone(zone):
    def with_parts(frame):
        local = frame["at"].dt.tz_convert(zone).dt
        parts = [local.day, local.day_of_year, local.day_of_week, local.day_name()]
        parts += [local.isocalendar().week.astype(int), local.strftime("%w")]
        named = {"month": local.month_name(), "quarter": local.quarter}
        parts += [local.year + (local.day_of_year - 1) / 366]
        unnamed = dict(zip("abcdefg", parts, strict=True))
        return frame.assign(**unnamed, **named, hour=local.hour, due_day=local.day + 3)

    old, new = period("2024-03-02"), period("2024-04-02", first_id=N)
    parts = dict.fromkeys([*"abcdefg", "month", "quarter"], "calendar")
    assert roles(with_parts(old), with_parts(new)) == USUAL | parts


def test_other_spellings_of_a_clock_and_an_id():
    def spelled(frame):
        day = frame["at"].dt.strftime("%Y%m%d").astype(int)
        return frame.assign(at=day, n=frame.n.map("ORD-{:06}".format))

    def in_pieces(frame):
        at = frame["at"].dt
        return frame[["price"]].assign(Year=at.year, Month=at.month, Day=at.day)

    assert roles(spelled(OLD), spelled(NEW)) == USUAL
    old, new = in_pieces(OLD), in_pieces(NEW)
    assert list(roles(old, new)) == ["Year", "Month", "Day"]
    assert not roles(old, new.assign(Day=new.Day.mask(new.index < 60, 0)))


def test_snapshots_and_histories():
    both = pd.concat([OLD, NEW])
    assert roles(OLD, both[: N + 20]) == roles(OLD, both[50 : N + 50]) == USUAL
    days = [period(f"2024-01-{day:02}", 1, N * day) for day in range(1, 8)]
    assert roles(*days, days[-1]) == USUAL
    assert not roles(NEW, OLD)
    assert not roles(OLD, OLD)


def test_exchangeable_rows_have_no_clock():
    both = pd.concat([OLD, NEW])
    both["date"] = both["at"].dt.floor("30D")
    for seed in range(30):
        rows = both.sample(frac=1, random_state=seed)
        assert not roles(rows[: 20 * (seed % 15 + 1)], rows[N:])


def test_other_columns_that_separate_the_samples_are_no_clock(rng):
    cents = np.sort(rng.choice(10**6, 2 * N, replace=False))
    born = pd.to_datetime(rng.integers(-9000, 9000, N), unit="D")
    changes = {
        "sorted": np.split(cents, 2),
        "scaled": (np.arange(N, 2 * N), 100 * np.arange(N, 2 * N)),
        "age": np.split(np.sort(rng.integers(18, 90, 2 * N)), 2),
        "version": (1, 2),
        "month": (1, 99),
        "born": (born, born + pd.Timedelta(days=36525)),
        "joined": (born, born + pd.Timedelta(days=1000)),
    }
    old, new = ({name: pair[i] for name, pair in changes.items()} for i in (0, 1))
    assert roles(OLD.assign(**old), NEW.assign(**new)) == USUAL


def test_ids_that_are_given_out_again_are_not_set_aside():
    assert roles(OLD, NEW.assign(n=NEW.n - 60)) == {"at": "clock"}


@pytest.mark.parametrize(
    ("column", "value", "condition"),
    [
        ("at", None, ""),
        ("at", "1970-01-01", "far from the others"),
        ("at", "2024-12-02", "far from the others"),
        ("at", "yesterday", "in another form"),
        ("n", "-99999", "far from the others"),
        ("n", str(N), "a repeat"),
    ],
)
def test_damage_is_found_row_by_row(column, value, condition):
    is_damaged = np.arange(N) % 5 == 4
    new = NEW.astype(str)
    new[column] = new[column].mask(is_damaged, value)
    assert roles(OLD, new) == USUAL
    found = conditions(tables(OLD, new), list(OLD).index(column), USUAL[column])
    assert not found[0].any()
    assert (found[1] == is_damaged * CONDITIONS.index(condition)).all()
