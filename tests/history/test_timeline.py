"""Change points, and the ways to name a table's periods."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sklearn_encmmd import find_changes
from sklearn_encmmd._data.reading import read
from sklearn_encmmd._history.changes import _scan
from sklearn_encmmd._history.periods import Periods

from ..oracles import assert_level
from .streams import START, day


@pytest.fixture(scope="module")
def orders():
    rng = np.random.default_rng(0)
    table = pd.concat([day(place, rng) for place in range(70)], ignore_index=True)
    hit = (table.shop == "web") & (table.time >= "2024-01-03")
    return table.assign(weight=table.weight.mask(hit, 2.2 * table.weight))


def test_the_scan_is_the_largest_standardised_sum(rng):
    scores = rng.normal(size=(50, 4))
    scores -= scores.mean(0)
    windows = [(0, stop) for stop in range(1, 50)]
    for n, step in (3, 1), (7, 1), (14, 2):
        windows += [(start, start + n) for start in range(1, 51 - n, step)]
    sums = [
        abs(scores[a:b].sum(0)) / np.sqrt((b - a) * (1 - (b - a) / 50))
        for a, b in windows
    ]
    np.testing.assert_allclose(_scan(scores), np.max(sums, 0))


def test_a_unit_error_in_a_segment_is_dated_and_named_beside_a_trend(orders):
    found = find_changes(orders, random_state=0)
    (change,) = found.changes
    assert change.period == dt.date(2024, 1, 3)
    assert change.adjusted_pvalue <= 0.05
    assert change.findings[0].columns == ("weight", "shop")
    assert "the mean of weight where shop is 'web'" in repr(found)
    assert {f.columns for f in found.trends} <= {("price",), ()}
    assert found.trends
    for same in pl.from_pandas(orders), pa.table(orders), orders[::-1]:
        assert repr(find_changes(same, random_state=0)) == repr(found)


def test_a_fault_that_is_mended_has_two_changes_and_one_bad_day_none(rng):
    batch = np.arange(3000) // 50
    table = pd.DataFrame({"x": rng.normal(size=3000), "y": rng.normal(size=3000)})
    table.loc[(batch >= 20) & (batch < 35), "x"] = np.nan
    table.loc[batch == 50, "y"] *= 100
    found = find_changes(table, batch, random_state=0)
    assert [change.period for change in found.changes] == [20, 35]
    assert found.changes[1].findings[0].summary == "x is missing: 100.0% -> 0%"
    assert (found.outliers[0].period, found.outliers[0].findings[0].columns) == (
        50,
        ("y",),
    )


def test_days_with_no_rows_are_told(orders):
    found = find_changes(orders[~orders.time.between("2023-12-01", "2023-12-15")])
    assert "periods with no rows just before: 0 -> 14" in repr(found)


def test_the_page_keeps_text_as_text_and_can_hide_single_values(rng, tmp_path):
    name, batch = "<script>\x1b[2J", np.arange(1500) // 50
    table = pd.DataFrame(
        {name: rng.normal(size=1500) + 3 * (batch > 14), "pay": rng.random(1500)}
    )
    table.loc[200, "pay"] = 987654
    found = find_changes(table, batch, random_state=0)
    page = found.to_html(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text("utf-8") == page
    assert "&lt;script&gt;" in page
    assert "<script>" not in page + found._repr_html_()
    assert "\x1b" not in repr(found)
    assert "987654" in page
    assert "987654" not in found.to_html(examples=False)


DATES = pd.Series(START + pd.to_timedelta(np.arange(0, 24 * 70, 7), "h"))
MONDAYS = DATES.dt.to_period("W").dt.start_time.dt.date
PARTS = {"Year": DATES.dt.year, "Month": DATES.dt.month, "Day": DATES.dt.day}


@pytest.mark.parametrize(
    ("columns", "periods", "expected"),
    [
        ({"t": DATES}, "day", DATES.dt.date),
        ({"t": DATES.dt.strftime("%d/%m/%Y")}, "t", DATES.dt.date),
        ({"t": DATES, "u": DATES[::-1].to_numpy()}, "t:week", MONDAYS),
        (PARTS, "month", DATES.dt.to_period("M").dt.start_time.dt.date),
        (PARTS, "day", DATES.dt.date),
        ({"t": DATES, "day": DATES.dt.day_name()}, "day", DATES.dt.date),
        ({"born": DATES, "day": DATES.index // 4}, "day", DATES.index // 4),
        ({"x": DATES.index}, DATES.to_numpy(), DATES.dt.date),
        ({"x": DATES.index}, list(DATES.index // 20), DATES.index // 20),
    ],
)  # fmt: skip
def test_periods(columns, periods, expected):
    found = Periods.of(read(pd.DataFrame(columns), "data"), periods)
    assert [found.labels[i] for i in found.of_rows] == list(expected)
    assert list(found.labels) == sorted(set(expected))


@pytest.mark.parametrize(
    "labels", [["lot 9", "lot 10", "lot 11"], ["spring", "summer", "autumn"]]
)
def test_named_periods_are_put_in_order(labels):
    table = pd.DataFrame({"when": np.repeat(labels, 5)})
    assert Periods.of(read(table, "data"), "when").labels == labels


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda t: t, {"periods": "month"}, "3 period.*at least 12"),
        (lambda t: t, {"periods": "tme"}, "The columns are"),
        (lambda t: t, {"periods": "shop"}, "have no order"),
        (lambda t: t, {"periods": "price:week"}, "holds no dates"),
        (lambda t: t, {"periods": "id"}, "limit is 4,000"),
        (lambda t: t, {"periods": [1, 2]}, "a label for each"),
        (lambda t: t, {"ignore": "cost"}, "ignore has"),
        (lambda t: t, {"kinds": {"cost": "text"}}, "kinds has"),
        (lambda t: t, {"alpha": 1e-4}, "at least 0.001"),
        (lambda t: t.assign(sent=t.time), {}, "'time:day'"),
        (lambda t: t.drop(columns="time"), {}, "no column of dates"),
        (lambda t: t.assign(time=t.time.mask(t.index < 2)), {}, "2 row.*no period"),
        (lambda t: t[["price"]].to_numpy(), {}, "must be a data frame"),
    ],
)
def test_bad_input(orders, change, arguments, message):
    with pytest.raises(ValueError, match=message):
        find_changes(change(orders), **arguments)


@pytest.mark.slow
@pytest.mark.parametrize("digits", [2, -1])  # The coarse days have rows in common.
def test_level_on_days_that_differ_but_have_no_order(digits):
    def pvalue(seed):
        rng = np.random.default_rng(seed)
        tables = [day(0, rng, 30, rhythm=False).round(digits) for _ in range(30)]
        periods = np.repeat(range(30), list(map(len, tables)))
        found = find_changes(pd.concat(tables), periods, random_state=seed)
        return min((p.adjusted_pvalue for p in found.changes + found.trends), default=1)

    assert_level(np.array(list(map(pvalue, range(400)))), alphas=(0.05,))
