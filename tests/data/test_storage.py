"""How a value is stored never counts, and every cell does."""

import unicodedata
import uuid
from itertools import cycle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_encmmd import DriftMonitor, explain_difference, load, save, two_sample_test
from sklearn_encmmd._data.datasets import typed
from sklearn_encmmd._data.reading import read_samples
from sklearn_encmmd._data.sample import Sample
from sklearn_encmmd._engine.devices import make_resources
from sklearn_encmmd._engine.pool import Pool
from sklearn_encmmd._seeds import make_seed

from ..oracles import QUICKLY, make
from ..run.test_notes import columns_by_code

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


@pytest.fixture(scope="module")
def as_drawn():
    return two_sample_test(
        table(0, 0), table(1, 0.4), n_permutations=99, random_state=0
    )


@given(first=storages(), second=storages(), order=st.permutations(range(6)))
def test_a_lossless_change_of_storage_leaves_the_result_the_same(
    as_drawn, first, second, order
):
    X, Y = stored(table(0, 0), first), stored(table(1, 0.4), second, list(order))
    result = two_sample_test(X, Y, n_permutations=99, random_state=0)
    assert (result.members, result.notes) == (as_drawn.members, as_drawn.notes)


@pytest.mark.parametrize(("coarse", "fine"), [("f2", "f4"), ("f2", "f8"), ("f4", "f8")])
def test_samples_are_compared_at_the_coarser_precision(coarse, fine, rng):
    X, Y = rng.integers(30, size=(2, 450, 1)) / 10
    X[:256] = Y[:256] = 0  # what is decided about a column depends on all of it
    expected = two_sample_test(X.astype(coarse), Y.astype(coarse), **QUICKLY)
    for container in np.asarray, pd.DataFrame, da.from_array:
        x, y = container(X.astype(coarse)), container(Y.astype(fine))
        result = two_sample_test(x, y, **QUICKLY)
        assert "precision" in columns_by_code(result)
        assert result.pvalue == pytest.approx(expected.pvalue, abs=0.01)


def beside_numbers(values):
    return pd.DataFrame({"value": values, "other": np.arange(len(values)) % 7})


def beside_levels(values):
    return beside_numbers(values).astype({"other": "str"}).replace({"0": "none"})


def in_arrays_and_tables(cases):
    """Pair each case with one array and one table, which share precision in different code."""
    kinds = cycle([(np.asarray, beside_levels), (da.from_array, beside_numbers)])
    return [(case, container) for case in cases for container in next(kinds)]


SAVED = {
    "ten decimals": lambda x: x.round(10),
    "15 digits": lambda x: np.array([float(f"{v:.15g}") for v in x]),
    "7 digits": lambda x: np.array([float(f"{v:.7g}") for v in x]),
    "through float32": lambda x: x.astype("f4").astype("f8"),
    "arithmetic": lambda x: x * 0.1 * 10,
    "float16": lambda x: x.astype("f2"),
}


@pytest.mark.parametrize(("way", "container"), in_arrays_and_tables(SAVED))
def test_thirds_are_the_same_however_they_are_saved(way, container, rng):
    x, write = rng.integers(1, 16, 150) / 3, SAVED[way]
    assert (write(x) != x).any()
    assert two_sample_test(container(x), container(write(x))).pvalue == 1


STEPS = [
    ([5000.0], 1),
    ([2500.0, 5000.0, 10000.0], -0.01),
    ([250_000.0, 500_000.0], -0.01),
    ([2.0**25], 1),
    ([0.5, 0.25, 1.0], 1e-5),
    ([1e9 + 0.25, 1e9 + 1.25], 0.5),
]


@pytest.mark.parametrize(("case", "container"), in_arrays_and_tables(STEPS))
def test_a_small_step_from_round_numbers_is_found(case, container, rng):
    values, step = case
    x, y = rng.choice(values, (2, 100))
    assert two_sample_test(container(x), container(y + step)).pvalue == 0.001


def test_which_numbers_are_equal_does_not_depend_on_their_samples(rng):
    thirds = rng.integers(1, 16, (200, 2)) / 3
    rows = np.concatenate([thirds, thirds.astype("f4").astype("f8")])

    def read(order):
        samples = [Sample("", own) for own in np.split(rows[order], [200])]
        pool = Pool(samples, make_seed(0), make_resources(None, None, 0))
        return pool.take(order.argsort()).rows

    apart, mixed = read(np.arange(400)), read(rng.permutation(400))
    assert np.array_equal(apart, mixed)
    assert len(np.unique(apart)) == 15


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


def test_identifiers_by_request_are_compared_by_their_patterns(rng):
    def orders(prefix, start):
        codes = [f"{prefix}-{start + i}" for i in range(100)]
        return pd.DataFrame({"code": codes, "noise": rng.normal(size=100)})

    options = {"kinds": {"code": "identifier"}, "random_state": 0}
    same = two_sample_test(orders("ORD", 0), orders("ORD", 100), **options)
    assert not same.reject
    assert columns_by_code(same)["unique_values"] == ("code",)
    found = explain_difference(orders("ORD", 0), orders("INV", 100), **options)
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


def weights(rng, factor=1.0):
    return factor * rng.normal(70, 8, 300).clip(40, 90)


DAMAGED_STRINGS = {
    "a unit, slightly": lambda rng, new: [
        f"{w:.2f} kg" for w in weights(rng, 1.05**new)
    ],
    "another unit": lambda rng, new: [f"{w:.2f} {'kl'[new]}g" for w in weights(rng)],
    "dollars": lambda rng, new: [f"${w - 20 + 8 * new:,.2f}" for w in weights(rng)],
    "brackets": lambda rng, new: [
        f"({w:.3f})" if w < 70 else f"{w:.3f}" for w in weights(rng, 1 + 999 * new)
    ],
    "stray words": lambda rng, new: [
        *("tbc", "none", "?", "ask"),
        *(f"{w:.3f}" for w in weights(rng, 10**new)),
    ],
    "URLs of one length": lambda rng, new: [
        f"https://example.com/{('product', 'missing')[new]}/{i:06}"
        for i in rng.integers(10**6, size=300)
    ],
    "cut ids": lambda rng, new: [
        f"C{i:010}"[: 5 if new else 11] for i in rng.integers(10**10, size=300)
    ],
}


@pytest.mark.parametrize("draw", DAMAGED_STRINGS.values(), ids=DAMAGED_STRINGS)
def test_damage_inside_strings_is_found_and_named(draw, rng):
    X, same, Y = (pd.DataFrame({"value": draw(rng, new)}) for new in (0, 0, 1))
    X, same, Y = (own.assign(other=rng.normal(size=len(own))) for own in (X, same, Y))
    first = explain_difference(X, Y).columns[0]
    assert (first.name, first.adjusted_pvalue) == ("value", 0.001)
    assert two_sample_test(X, same, n_permutations=99).pvalue > 0.01


def test_a_fitted_test_reads_amounts_only_in_the_unit_that_it_knows(rng, tmp_path):
    def prices(shown):
        return pd.DataFrame({"price": [shown.format(w) for w in weights(rng, 20)]})

    save(make("aggregated").fit(prices("-${:,.2f}")), tmp_path / "test")
    test = load(tmp_path / "test")
    found = test.explain(prices("-${:,.2f}"), prices("${:,.2f}"))
    assert not found.result.refitted
    assert found.columns[0].summary.startswith("median -1")
    result = test.test(prices("${:,.2f}"), prices("£{:,.2f}"))
    assert (result.reject, result.refitted) == (True, True)


def test_composed_and_decomposed_accents_are_the_same(rng):
    X = pd.DataFrame({"town": rng.choice(["Köln", "Nîmes", "Ayr"], 100)})
    X["text"] = [f"un café à {town} numéro {i}" for i, town in enumerate(X.town)]
    Y = X.map(lambda cell: unicodedata.normalize("NFD", cell))
    assert two_sample_test(X, Y).pvalue == 1


def test_a_trip_through_float32_is_not_taken_for_rounding(rng):
    x, y = rng.normal(180, 5, (2, 300)).round(2)
    assert two_sample_test(x, SAVED["through float32"](y)).pvalue > 0.01
    constant = np.full(300, 123456.7)
    assert two_sample_test(constant, SAVED["through float32"](constant)).pvalue == 1


def test_rounding_of_large_whole_numbers_is_found(rng):
    x, y = 1.7e9 + rng.integers(10**4, size=(2, 300))
    assert two_sample_test(x, y.round(-1)).pvalue == 0.001


@pytest.mark.parametrize("form", ["ORD-2024-{}", "img_{}.png.bak", "u{}@x.org", "{}-A"])
def test_running_numbers_are_named_as_separating_whatever_surrounds_them(form, rng):
    table = pd.DataFrame({"id": map(form.format, range(1, 601)), "v": rng.random(600)})
    result = two_sample_test(table[:300], table[300:], **QUICKLY)
    found = columns_by_code(result)
    assert found["unique_values"] == found["separating"] == ("id",)


def read_column(x, y):
    samples = read_samples([pd.DataFrame({"a": x}), pd.DataFrame({"a": y})])
    first, second = (data.table for data in typed(samples))
    first.require_readable()
    return first, second


DAYS = pd.Series(pd.date_range("2021-01-01 15:30", periods=40, freq="9D"))
MONTHS = pd.Series(pd.date_range("2021-01-01", periods=40, freq="QS"))
AMOUNTS = pd.Series(np.arange(-20, 20) * 321.25)
SPELLINGS = {
    "months": (MONTHS.dt.strftime("%Y-%m"), MONTHS.dt.strftime("%B %Y")),
    "quarters": (MONTHS.dt.to_period("Q"), MONTHS.dt.to_period("Q").astype(str)),
    "afternoons": (DAYS, DAYS.dt.strftime("%m/%d/%Y %I:%M %p")),
    "dotted dates": (DAYS, DAYS.dt.strftime("%d.%m.%y %H:%M")),
    "truths": ([True, False] * 20, ["true", "FALSE"] * 20),
    "truths among words": ([True, False, "unknown"], ["1", "false", "unknown"]),
    "few numbers among words": ([2.5, 1, "many"], ["2.50", "1.0", "many"]),
    "blanks": (["a", None, None, "b"], ["a ", "NA", "", "b "]),
    "losses": (AMOUNTS, [f"({-a:,.2f})" if a < 0 else f"{a:,.2f}" for a in AMOUNTS]),
    "commas": (
        AMOUNTS,
        [f"{a:_.2f}".replace(".", ",").replace("_", ".") for a in AMOUNTS],
    ),
    "euros": (AMOUNTS.map("€{}".format), AMOUNTS.map("{} €".format)),
    "few dollars": ([50, 58] * 20, ["$50", "$58"] * 20),
    "infinity": ([*AMOUNTS, np.inf, -np.inf], [*map(str, AMOUNTS), "Inf", "-Infinity"]),
    "clocks": (pd.to_timedelta(["1h", "13h30m"]), ["1:00 AM", "13:30:00"]),
}


@pytest.mark.parametrize("pair", SPELLINGS.values(), ids=SPELLINGS)
def test_two_spellings_give_the_same_cells(pair):
    first, second = read_column(*pair)
    assert np.array_equal(first.cells, second.cells, equal_nan=True)
    assert all((first.texts[i] == second.texts[i]).all() for i in first.texts)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (["01/02/2024", "03/04/2024"], ["05/06/2024"] * 2, "Convert it to dates"),
        (["1,234", "987"], ["2,345", "12"], "Convert it to numbers"),
        ([45, 50], ["45%", "50%"], "as 'number' to drop the unit"),
        ([7, 120], ["007", "120"], "as 'category' to drop the zeros"),
    ],
)
def test_a_column_with_two_readings_says_what_to_do(x, y, message):
    with pytest.raises(ValueError, match=message):
        read_column(x, y)


def test_one_sample_settles_the_order_of_dates_for_the_other():
    first, second = read_column(["02/01/2024", "25/01/2024"], ["02/01/2024"] * 2)
    assert first.cells[0] == second.cells[0]


def codes(rng, form, top=10**9):
    return [form.format(number) for number in rng.integers(top, size=300).tolist()]


# Each gives a column, or with `bad` one that it could not have held.
FOREIGN = {
    "words in numbers": lambda rng, bad: ["error"] * 300 if bad else weights(rng),
    "words in gaps": lambda rng, bad: np.where(
        rng.random(300) < 0.5 + bad / 2,
        "error" if bad else "NA",
        weights(rng).astype(str),
    ),
    "numbers in words": lambda rng, bad: (
        weights(rng) if bad else codes(rng, "type {}", 4)
    ),
    "infinity": lambda rng, bad: weights(rng, np.inf if bad else 1),
    "many stray words": lambda rng, bad: np.where(
        rng.random(300) < 0.4, codes(rng, "see {:x}"), weights(rng, 10**bad).astype(str)
    ),
    "another decade": lambda rng, bad: codes(rng, f"May 2{bad}, 20{2 - bad}{{}}", 10),
    "shorter ids": lambda rng, bad: codes(rng, "C{}", 10**5 if bad else 10**9),
    "lost padding": lambda rng, bad: codes(rng, "C{}" if bad else "C{:012}"),
    "another prefix": lambda rng, bad: codes(rng, "D{}" if bad else "C{}"),
    "ids that repeat": lambda rng, bad: codes(rng, "D{}" if bad else "C{}", 500),
    "UUIDs of another version": lambda rng, bad: [
        str(uuid.UUID(bytes=bytes(4 * bad) + rng.bytes(16 - 4 * bad)))
        for _ in range(300)
    ],
    "hashes": lambda rng, bad: codes(rng, "{:015X}" if bad else "{:015x}", 2**60),
}


@pytest.mark.parametrize("draw", FOREIGN.values(), ids=FOREIGN)
def test_a_fifth_of_foreign_values_is_found_and_named(draw, rng):
    old, same, bad = (list(draw(rng, bad)) for bad in (0, 0, 1))
    X, same, Y = (
        pd.DataFrame({"value": cells, "other": rng.normal(size=300)})
        for cells in (old, same, bad[:60] + same[60:])
    )
    first = explain_difference(X, Y, **QUICKLY).columns[0]
    assert (first.name, first.adjusted_pvalue <= 0.01) == ("value", True)
    assert two_sample_test(X, same, n_permutations=99, random_state=0).pvalue > 0.01


def test_a_monitor_counts_cells_of_a_new_form_and_says_so(rng):
    def orders(form):
        return pd.DataFrame({"id": codes(rng, form), "price": weights(rng)})

    monitor = DriftMonitor(random_state=0).fit(orders("C{}"))
    with pytest.warns(UserWarning, match="'D#' are unlike any"):
        assert monitor.update(orders("D{}")).alarm


@pytest.mark.parametrize(
    ("pad", "differs"),
    [
        (lambda towns: " " + towns, False),
        (lambda towns: towns.str.ljust(7), False),
        (lambda towns: towns.where(towns.index % 5 > 0, towns + " "), True),
    ],
)
def test_padding_is_a_format_only_if_all_the_values_have_it(pad, differs, rng):
    X = pd.DataFrame({"town": rng.choice(["Oslo", "Bergen", "Tromsoe"], 300)})
    assert two_sample_test(X, X.assign(town=pad(X.town)), **QUICKLY).reject == differs
