"""The verdict on the last of many periods."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sklearn_encmmd._history.forecast import surprises
from sklearn_encmmd._history.ranking import deviations, periods_needed, rarity

from ..oracles import assert_level
from .streams import check, day, history_of


@pytest.fixture(scope="module")
def days():
    rng = np.random.default_rng(0)
    return [day(place, rng) for place in range(43)]  # The last is New Year's Day.


def test_deviations_are_those_from_the_other_periods(rng):
    values, noise = rng.normal(size=(12, 3)), rng.uniform(size=(12, 3))
    values[4, 1] = np.nan
    others = [np.delete(values, i, 0) for i in range(12)]
    means, variances = np.nanmean(others, 1), np.nanvar(others, 1)
    expected = np.nan_to_num((values - means) / np.sqrt(variances + noise))
    np.testing.assert_allclose(deviations(values, noise), expected)


@given(st.integers(0, 1000), st.integers(2, 40))
def test_exchangeable_periods_take_every_rank(seed, n):
    found = np.random.default_rng(seed).standard_t(2, (n, 5))
    pvalues = sorted(rarity(found, period).min() for period in range(n))
    np.testing.assert_allclose(pvalues, np.arange(1, n + 1) / n)


def test_periods_needed():
    assert [periods_needed(alpha) for alpha in (0.05, 0.01, 0.03, 0.1)] == [
        19,
        99,
        33,
        9,
    ]


def test_a_trend_and_a_rhythm_are_no_surprise():
    times = np.arange(70.0)
    values = np.column_stack([3 * times, 5.0 * (times % 7 > 4)])
    values[-1] += 2
    found = surprises(values, times, times % 7)
    np.testing.assert_allclose(found[:-1], 0, atol=1e-4)
    np.testing.assert_allclose(found[-1], 2, atol=1e-4)


def test_busy_and_quiet_hours_are_no_surprise(rng):
    hours = np.arange(96.0)
    values = 10.0 * (hours % 24 < 12) + rng.normal(0, 0.1, 96)
    assert np.abs(surprises(values[:, None], hours, hours % 24)).max() < 1


def test_measures_agree_with_pandas(days):
    history = history_of(days)
    of_price = [m for m in history.measures if m.columns == ("price",)]
    old, new = (days[i].price for i in (0, 42))
    said = {m.words(np.array([0]), np.array([42])) for m in of_price}
    assert f"the mean of price: {old.mean():.4g} -> {new.mean():.4g}" in said
    assert f"the greatest price: {old.max():g} -> {new.max():g}" in said
    (rows,) = (m for m in history.measures if m.kind == "rows")
    assert stats.spearmanr(rows.values, list(map(len, days)))[0] == pytest.approx(1)


def test_a_new_year_is_ordinary(days):
    assert days[-1].year[0] > days[-2].year[0]
    assert not check(days).differs


def masked(table, name, rows, value):
    return table.assign(**{name: table[name].mask(rows, value)})


FAULTS = {
    "the number of rows": lambda t, _: t[:8],
    "rows that are copies": lambda t, _: pd.concat([t[::2], t[::2]]),
    "the rows repeat those of 35": lambda t, old: old[35].assign(
        time=t.time[0], year=2024
    ),
    "the least price": lambda t, _: masked(t, "price", t.index < 3, -999999),
    "the mean of weight": lambda t, _: t.assign(weight=2.2 * t.weight),
    "the mean of price where shop is 'web'": lambda t, _: masked(
        t, "price", t.shop == "web", 100 * t.price
    ),
    "shop is missing": lambda t, _: masked(t, "shop", t.index % 5 == 0, None),
    "shop has levels that the latest": lambda t, _: t.replace({"web": "WEB"}),
    "time (from the period's start)": lambda t, _: masked(
        t, "time", t.index % 5 == 0, pd.Timestamp(0)
    ),
    "id (from where it should be)": lambda t, _: t.assign(id=t.index),
    "year is missing": lambda t, _: masked(t, "year", t.index % 5 == 0, np.nan),
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_fault_is_named_first(days, words):
    found = check([*days[:-1], FAULTS[words](days[-1], days)])
    assert found.differs
    assert words in found.findings[0].summary


@pytest.mark.parametrize(
    "event",
    [lambda t, i: t.assign(tax=1) if i > 9 else t, lambda t, i: t[:1] if i == 9 else t],
)
def test_an_earlier_event_does_not_blind_the_check(days, event):
    *history, new = (event(table, i) for i, table in enumerate(days[:30]))
    assert check([*history, new[:1]]).findings[0].kind == "rows"
    assert check([*history, new.assign(price=np.nan)]).findings[0].kind == "missing"


def test_a_few_ordinary_rows_are_odd_only_in_their_number(rng):
    sizes = [1, 2, 3, 5, *[200] * 36]
    tables = [pd.DataFrame(rng.normal(size=(n, 6))).add_prefix("x") for n in sizes]
    history = history_of(tables)
    of_cells = [measure.kind != "rows" for measure in history.measures]
    assert np.abs(history.deviations[:4, of_cells]).max() < 4


@pytest.mark.parametrize("centre", [0, 2])
def test_zeros_within_the_usual_range_are_named_as_zeros(rng, centre):
    tables = [pd.DataFrame({"x": rng.normal(centre, 1.5, 40)}) for _ in range(30)]
    tables[-1].loc[:11, "x"] = 0
    assert check(tables).findings[0].summary == "x is zero: 0% -> 30.0%"


def test_levels_that_come_every_day_and_stay_are_ordinary(rng):
    def products(place):
        return pd.DataFrame(
            {"product": [f"p{k}" for k in rng.integers(60 + 3 * place, size=300)]}
        )

    tables = list(map(products, range(50)))
    assert sum(check(tables[:stop]).differs for stop in range(31, 51)) <= 3


def test_a_column_that_is_nearly_always_zero_does_not_drown_the_others(rng):
    tables = [pd.DataFrame({"x": rng.normal(size=40), "rare": 0}) for _ in range(30)]
    for place in 5, 29:
        tables[place].loc[0, "rare"] = place // 20 + 1
    assert np.abs(history_of(tables).deviations).max() < 6


def test_ids_may_skip_a_day(days):
    assert not check([*days[:-3], days[-1]]).differs


def test_a_text_that_lost_its_letters(rng):
    words = np.array(["late", "fine", "parcel", "never", "came", "good", "very"])
    texts = [[" ".join(row) for row in rng.choice(words, (50, 6))] for _ in range(20)]
    texts[-1][:10] = ["?" * len(text) for text in texts[-1][:10]]
    found = check([pd.DataFrame({"note": each}) for each in texts])
    assert found.findings[0].kind == "characters"


def test_a_weekday_is_judged_as_one(days):
    """A Monday that is like a Sunday is within the range of all days."""
    sunday = day(41, np.random.default_rng(1))
    monday = sunday.assign(
        time=sunday.time + pd.Timedelta(days=1), year=2024, id=sunday.id + 1000
    )
    assert check([*days[:-1], monday]).differs


def test_one_extreme_row_of_a_large_period_is_kept(rng):
    tables = [pd.DataFrame({"x": rng.normal(size=9000)}) for _ in range(20)]
    tables[-1].loc[rng.integers(9000), "x"] = 1e6
    assert check(tables).findings[0].summary.endswith("-> 1000000")
    assert "repeat those of 3" in check([*tables[:-1], tables[3]]).findings[0].summary


def test_a_large_snapshot_in_another_order_is_ordinary(rng):
    tables = [
        pd.DataFrame({"x": rng.normal(size=6000), "k": rng.integers(5, size=6000)})
    ]
    for _ in range(20):
        tables.append(
            masked(tables[-1], "x", rng.random(6000) < 0.01, rng.normal(size=6000))
        )
    assert not check([*tables[:-1], tables[-1].sample(frac=1, random_state=0)]).differs


@pytest.mark.slow
@pytest.mark.parametrize(("rhythm", "n_periods"), [(False, 20), (True, 20), (True, 40)])
def test_level(rhythm, n_periods):
    def pvalue(seed):
        rng = np.random.default_rng(seed)
        return check(
            [day(seed % 7 + i, rng, 40, rhythm) for i in range(n_periods)]
        ).pvalue

    assert_level(np.array(list(map(pvalue, range(400)))), alphas=(0.05, 0.25))
