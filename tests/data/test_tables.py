"""Data frames as they come."""

import datetime as dt
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_encmmd import stack_samples, two_sample_test

from ..oracles import QUICKLY, assert_level, make, simulate

arrow = SimpleNamespace(DataFrame=pa.table)
libraries = pytest.mark.parametrize("library", [pd, pl, arrow], ids=["pd", "pl", "pa"])
# scikit-learn itself can index a pyarrow table only from 1.7 on.
indexable = pytest.mark.parametrize(
    "library", [pd, pl, *[arrow] * (not sklearn.__version__.startswith("1.6"))]
)


def customers(rng, library, n=200, shift=0.0, north=0.5, missing=0.05, days=0):
    def with_gaps(values, share):
        return [None if rng.random() < share else value for value in values.tolist()]

    start = dt.date(2020, 1, 1)
    return library.DataFrame(
        {
            "income": with_gaps(rng.lognormal(11, 1, n), missing),
            "score": rng.normal(shift, 1, n),
            "region": with_gaps(
                np.where(rng.random(n) < north, "north", "south"), 0.05
            ),
            "member": with_gaps(rng.random(n) < 0.3, 0.05),
            "joined": [
                start + dt.timedelta(days + int(d)) for d in rng.integers(900, size=n)
            ],
            "id": [f"c{number:09}" for number in rng.integers(10**9, size=n)],
            "unused": [None] * n,
        }
    )


@pytest.mark.parametrize(
    ("library", "change"),
    [
        (pd, {"shift": 3}),
        (pl, {"north": 0.75}),
        (arrow, {"missing": 0.25}),
        (pd, {"days": 200}),
    ],
)
def test_each_kind_of_change_is_found(library, change, rng):
    X, Y = customers(rng, library), customers(rng, library, **change)
    assert two_sample_test(X, Y, **QUICKLY).pvalue < 0.01


@pytest.mark.slow
def test_level_on_mixed_tables():
    def trial(rng, seed):
        X, Y = customers(rng, pd, 15), customers(rng, pl, 45)
        return two_sample_test(X, Y, n_permutations=99, random_state=seed).pvalue

    assert_level(simulate(trial, 100))


def test_mixed_scales_in_a_plain_array(rng):
    X, Y = rng.normal(size=(2, 100, 2)) * [1e6, 1]
    assert two_sample_test(X, Y + [0, 1], random_state=0).pvalue == 0.001


def test_storage_types_are_not_drift(rng):
    values = rng.integers(3, size=(2, 100))
    X = pd.DataFrame(
        {
            "a": pd.Categorical(values[0], [2, 1, 0]),
            "b": pd.Categorical(values[0].astype(str)),
        }
    )
    Y = pd.DataFrame({"a": values[1].astype(float), "b": values[1].astype(str)})
    assert not two_sample_test(X, Y, **QUICKLY).reject
    assert not two_sample_test(X, Y.assign(b=values[1]), **QUICKLY).reject
    assert two_sample_test(X.assign(b="none"), Y.assign(b=values[1])).reject
    with pytest.raises(ValueError, match="'b' of Y holds a number where"):
        two_sample_test(X.assign(b="2020-01-31"), Y.assign(b=values[1]))


def test_time_zones_and_units_are_not_drift(rng):
    times = pd.to_datetime(rng.integers(3600, size=(200)), unit="s", utc=True)
    X = pd.DataFrame({"time": times[:100].as_unit("ns")})
    Y = pd.DataFrame({"time": times[100:].tz_convert("Etc/GMT+5").as_unit("ms")})
    assert not two_sample_test(X, Y, **QUICKLY).reject


@libraries
def test_lists_are_compared_by_their_lengths_and_items(library, rng):
    def baskets(most, top):
        lists = [rng.integers(top, size=n).tolist() for n in rng.integers(1, most, 100)]
        return library.DataFrame({"a": lists, "b": rng.random(100)})

    X = baskets(5, 30)
    assert not two_sample_test(X, baskets(5, 30), **QUICKLY).reject
    for Y in baskets(9, 30), baskets(5, 60):
        assert two_sample_test(X, Y, **QUICKLY).reject


def test_embeddings_in_a_column_are_named_and_can_be_ignored():
    X = pl.DataFrame({"a": np.ones((4, 32)), "b": [1.0, 2.0, 3.0, 4.0]})
    with pytest.raises(ValueError, match="'a' holds values of type list"):
        two_sample_test(X, X)
    Y = X.with_columns(pl.col("b") + 100)
    found = two_sample_test(X, Y, ignore="a", random_state=0)
    expected = two_sample_test(X.drop("a"), Y.drop("a"), random_state=0)
    assert (found.statistic, found.pvalue) == (expected.statistic, expected.pvalue)


@indexable
def test_series_and_pipelines_get_the_frames_themselves(library, rng):
    X, Y = customers(rng, library), customers(rng, library, north=0.8)
    assert two_sample_test(X["region"], Y["region"], **QUICKLY).reject
    one_hot = make_column_transformer((OneHotEncoder(), ["region"]))
    assert two_sample_test(X, Y, make_pipeline(one_hot, make("gaussian"))).reject
    rows, labels = stack_samples(X, Y)
    assert type(rows) is type(X)
    assert set(rows["id"].to_numpy()[labels == 1]) == set(Y["id"].to_numpy())


def test_text_goes_through_a_pipeline(rng):
    words = [f"word{i}" for i in range(30)]
    X, Y = ([" ".join(rng.choice(words[:k], 12)) for _ in range(60)] for k in (30, 20))
    assert two_sample_test(
        X, Y, make_pipeline(TfidfVectorizer(), make("gaussian"))
    ).reject
    assert two_sample_test(
        pd.Series(X), pd.Series(Y), make_pipeline(TfidfVectorizer(), make("gaussian"))
    ).reject


@libraries
def test_times_of_day_fill_values_and_float32(library, rng):
    def table(hours=12, shift=0.0, dtype="f8"):
        level = rng.normal(shift, 1, 150)
        level[:2] = 1e20, np.nan
        times = [dt.time(h, m) for h, m in rng.integers([hours, 60], size=(150, 2))]
        return library.DataFrame(
            {"at": times, "level": level, "rate": np.full(150, 0.1, dtype)}
        )

    assert not two_sample_test(table(), table(dtype="f4"), **QUICKLY).reject
    for changed in table(hours=18), table(shift=1):
        assert two_sample_test(table(), changed, **QUICKLY).reject


def test_a_word_among_numbers_is_named(rng):
    X, Y = (pd.DataFrame({"price": [*rng.normal(size=60), "?"]}) for _ in range(2))
    notes = {note.code: note for note in two_sample_test(X, Y).notes}
    assert notes["numbers"].columns == notes["numbers_as_text"].columns == ("price",)
    assert "['?']" in notes["numbers_as_text"].message


@pytest.mark.parametrize("shown", ["${:,.2f}", "{:.2f} %", "({:.2f})", "{:.2f} €"])
def test_numbers_as_a_spreadsheet_shows_them_are_numbers(shown, rng):
    X, Y = (
        pd.DataFrame(
            {"price": map(shown.format, rng.uniform(1, 2000, 60)), "other": 1.0}
        )
        for _ in range(2)
    )
    plain = [
        own.assign(price=own.price.str.replace(r"[^\d.]", "", regex=True).astype(float))
        for own in (X, Y)
    ]
    found, expected = (
        two_sample_test(*own, make("gaussian")) for own in ((X, Y), plain)
    )
    assert found.statistic == pytest.approx(expected.statistic, rel=1e-4)


def test_a_missing_number_leaves_the_columns_in_their_units(data):
    X, Y = (pd.DataFrame(rows * [1, 1, 1, 1, 1, 100]) for rows in data[1:])
    clean = two_sample_test(X, Y, make("gaussian", bandwidth=200.0))
    X.iloc[4, 0] = np.nan
    result = two_sample_test(X, Y, make("gaussian", bandwidth=200.0))
    assert result.statistic == pytest.approx(clean.statistic, rel=0.01)
    with pytest.raises(ValueError, match="X contains NaN, first in row 4"):
        two_sample_test(X, Y, make("encoder"))  # its module knows six columns
