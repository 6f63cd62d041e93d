"""How a value is stored never counts, and every cell does."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_encmmd import explain_difference, two_sample_test

from .oracles import make
from .test_notes import columns_by_code

# Each of these loses nothing of the column that it is listed for.
CASTS = {
    "count": [
        "int64",
        "int8",
        "uint16",
        "float32",
        "Int64",
        "category",
        "object",
        "str",
    ],
    "weight": ["float64", "float32", "Float64", "object", "str"],
    "gaps": ["float64", "float32", "Int32"],
    "flag": ["bool", "int8", "float64", "boolean", "category", "object"],
    "town": ["object", "string", "category"],
    "day": ["datetime64[s]", "datetime64[ns]", "str", "date", "period", "zone"],
}


def table(seed, shift):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "count": rng.integers(20, size=40),
            "weight": rng.normal(shift, 1, 40).astype("f4").astype("f8"),
            "gaps": np.where(rng.random(40) < 0.2, np.nan, rng.integers(99, size=40)),
            "flag": rng.random(40) < 0.4,
            "town": rng.choice(["Ayr", "Bath", "Cork"], 40),
            "day": pd.to_datetime(rng.integers(900, size=40), unit="D"),
        }
    )


def cast(column, dtype):
    special = {
        "date": lambda: column.dt.date,
        "period": lambda: column.dt.to_period("D"),
        "zone": lambda: column.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    }
    return special[dtype]() if dtype in special else column.astype(dtype)


@st.composite
def storages(draw):
    dtypes = {name: draw(st.sampled_from(own)) for name, own in CASTS.items()}
    containers = ["pandas"] + ["polars", "pyarrow"] * (dtypes["day"] != "period")
    return dtypes, draw(st.sampled_from(containers))


def stored(frame, storage, order=slice(None)):
    dtypes, container = storage
    frame = pd.DataFrame({name: cast(frame[name], dtypes[name]) for name in frame})
    convert = {"pandas": pd.DataFrame, "polars": pl.from_pandas, "pyarrow": pa.table}
    return convert[container](frame.iloc[:, order])


@given(storages(), storages(), st.permutations(range(6)))
def test_a_lossless_change_of_storage_leaves_the_result_the_same(first, second, order):
    X, Y = table(0, 0), table(1, 0.4)
    options = {"n_permutations": 99, "random_state": 0}
    expected = two_sample_test(X, Y, **options)
    result = two_sample_test(
        stored(X, first), stored(Y, second, list(order)), **options
    )
    assert (result.members, result.notes) == (expected.members, expected.notes)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, da.from_array])
@pytest.mark.parametrize(("coarse", "fine"), [("f2", "f4"), ("f2", "f8"), ("f4", "f8")])
def test_samples_are_compared_at_the_coarser_precision(container, coarse, fine, rng):
    X, Y = rng.integers(30, size=(2, 600, 1)) / 10
    X[:256] = Y[:256] = 0  # what is decided about a column depends on all of it
    expected = two_sample_test(X.astype(coarse), Y.astype(coarse), random_state=0)
    for own in X.astype(coarse), X.astype(coarse).astype(fine):
        result = two_sample_test(
            container(own), container(Y.astype(fine)), random_state=0
        )
        assert "precision" in columns_by_code(result)
        assert result.pvalue == pytest.approx(expected.pvalue, abs=0.01)


def test_rounding_to_halves_is_a_difference_and_not_storage(rng):
    X, Y = rng.normal(size=(2, 200, 2))
    result = two_sample_test(X, (2 * Y).round() / 2, random_state=0)
    assert result.pvalue == 0.001


@pytest.mark.parametrize(
    "container",
    [
        np.asarray,
        pd.DataFrame,
        lambda rows: pd.DataFrame([*rows, [None]], dtype="Int64"),
    ],
)
def test_integers_beyond_a_float(container, rng):
    X, Y = rng.integers(40, size=(2, 100, 1))
    small, huge = (
        two_sample_test(
            container(X + origin), container(Y + origin + 8), random_state=0
        )
        for origin in (0, 2**60)
    )
    assert huge.reject
    assert huge.pvalue == pytest.approx(small.pvalue, abs=0.002)


def test_rare_levels_that_were_renamed_are_found_and_named(rng):
    chances = 1 / np.arange(1, 201)
    x, y = rng.choice(200, (2, 2000), p=chances / chances.sum())
    X = pd.DataFrame({"shop": [f"shop {i}" for i in x]})
    Y = pd.DataFrame({"shop": [f"{'shop' if i < 100 else 'store'} {i}" for i in y]})
    for found in (
        explain_difference(X, Y),
        make("aggregated").fit(X[:300]).explain(X[300:], Y),
    ):
        assert found.result.pvalue == 0.001
        assert found.columns[0].summary.startswith("new levels ")
        assert "'store 1" in found.columns[0].summary


def test_identifiers_are_compared_by_their_patterns(rng):
    def orders(prefix, start):
        codes = [f"{prefix}-{start + i}" for i in range(100)]
        return pd.DataFrame({"code": codes, "noise": rng.normal(size=100)})

    same = two_sample_test(orders("ORD", 0), orders("ORD", 100), random_state=0)
    assert not same.reject
    assert columns_by_code(same)["unique_values"] == ("code",)
    found = explain_difference(orders("ORD", 0), orders("INV", 100))
    assert found.columns[0][:2] == ("code", "identifier")
    assert "new pattern 'INV-#': 100.0%" in found.columns[0].summary


@pytest.mark.slow
def test_twenty_ones_among_a_hundred_thousand_zeros(rng):
    X, Y = rng.normal(size=(2, 100_000, 3)) * [0, 1, 1]
    X[rng.choice(100_000, 20, replace=False), 0] = 1
    assert two_sample_test(X, Y, random_state=0).pvalue < 0.01


@pytest.mark.parametrize("kind", ["dates", "tenths"])
def test_natural_repeats_in_one_column_are_not_duplicates(kind, rng):
    x, y = rng.integers(300, size=(2, 200)) + np.array([[0], [1000]])
    X, Y = (
        pd.DataFrame(
            {"a": pd.to_datetime(own, unit="D") if kind == "dates" else own / 10}
        )
        for own in (x, y)
    )
    assert "duplicates" not in columns_by_code(two_sample_test(X, Y))


def test_kinds_override_what_the_values_suggest(rng):
    X, Y = (
        pd.DataFrame({"zip": rng.choice([10001, 60601, 94103], 50), "pad": "007"})
        for _ in "XY"
    )
    kinds = {"zip": "category", "pad": "number"}
    before, after = (
        explain_difference(X, Y, kinds=own).columns for own in (None, kinds)
    )
    assert {c.name: c.kind for c in before} == {"zip": "number", "pad": "category"}
    assert {c.name: c.kind for c in after} == kinds
    assert make("gaussian").fit(X[:2]).test(X[2:], Y, kinds=kinds).refitted


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ({"Town": "category"}, r"kinds has \['Town'\]"),
        ({"town": "words"}, "one of 'category'"),
        ({"town": "number"}, r"X has \['Ayr'"),
        (["town"], "takes a dict"),
    ],
)
def test_bad_kinds(kinds, message):
    with pytest.raises(ValueError, match=message):
        two_sample_test(table(0, 0), table(1, 0), kinds=kinds)


def test_columns_that_give_the_samples_away_are_named(rng):
    X, Y = table(0, 0), table(1, 0)
    X, Y = (pd.concat([own] * 2).assign(weight=rng.normal(size=80)) for own in (X, Y))
    X, Y = X.assign(row=range(80), file="old"), Y.assign(row=range(80, 160), file="new")
    found = columns_by_code(two_sample_test(X, Y))
    assert (found["separating"], found["identifiers"]) == (("row", "file"), ("row",))
