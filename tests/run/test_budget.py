"""Large tables: some rows are held, and all are counted, wherever they are stored."""

import pickle

import dask.array as da
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone

from sklearn_encmmd import (
    AggregatedMMDTest,
    GaussianMMDTest,
    _memory,
    explain_difference,
    two_sample_test,
)
from sklearn_encmmd._data import batches, datasets
from sklearn_encmmd._data.codebook import FIRST, MISSING, UNREADABLE, Codebook
from sklearn_encmmd._data.reading import read_samples
from sklearn_encmmd._data.sample import Sample
from sklearn_encmmd._engine.comparison import Comparison, Plan
from sklearn_encmmd._engine.dependence import Dependence
from sklearn_encmmd._engine.devices import Resources
from sklearn_encmmd._engine.pool import Pool
from sklearn_encmmd._engine.tallies import Tally
from sklearn_encmmd._run.budget import Budget
from sklearn_encmmd._seeds import Seed

from ..oracles import assert_level, assert_uniform, orders, simulate

TEST = AggregatedMMDTest(max_rows=150, n_permutations=199, random_state=0)


def codes_of(result):
    return [note.code for note in result.notes]


def codebook_of(*samples):
    held = datasets.typed(read_samples(samples))
    return Codebook.learn(held, [range(held[0].width)] * 2), held


@pytest.fixture(scope="module")
def tables():
    return orders(5000, 0), orders(4000, 1)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.integers(-200, 200),
    st.sampled_from([0, 1, -1e3, 1e9]),
    st.sampled_from([0, 1, 12]),
)
def test_codes_keep_the_order_of_numbers_at_any_scale(power, offset, digits):
    rng = np.random.default_rng(0)
    X, Y, later = (rng.standard_t(3, (3, 900, 1)).round(digits) + offset) * 10.0**power
    codebook, _ = codebook_of(X, Y)
    later = np.r_[np.sort(later, axis=0), [[np.nan], [np.inf], [-np.inf]]]
    (column,) = codebook.read(datasets.Array("later", later), [0])
    *codes, missing, high, low = codebook.coders[0](column).tolist()
    assert codes == sorted(codes)
    assert codes[0] >= FIRST
    assert (missing, high, low) == (MISSING, UNREADABLE, UNREADABLE)
    # No code lumps together more than a few hundredths of the rows, unless they are equal.
    for code in np.flatnonzero(np.bincount(codes) > 0.1 * len(codes)):
        assert np.ptp(later[:-3][np.equal(codes, code)]) == 0


def test_ratios_and_chi_squares_agree_with_scipy(tables):
    X, Y = (table[["count", "shop"]] for table in tables)
    codebook, held = codebook_of(X, Y)
    counts = [codebook.count([0, 1], 1, data, np.zeros(len(data))) for data in held]
    tally = Tally(codebook, np.hstack(counts), np.arange(2))
    excess = tally.excess(tally.labels[None])
    sides, both = np.repeat([0, 1], [len(X), len(Y)]), pd.concat([X, Y]).fillna("")
    crossed = [pd.crosstab(sides, both[name].to_numpy()) for name in both]
    expected = [stats.chi2_contingency(table) for table in crossed]
    squares, freedom = tally.chi_squares(excess)
    assert_allclose(squares[0], [test.statistic for test in expected])
    assert freedom.tolist() == [test.dof for test in expected]
    tail = pd.crosstab(sides, both["count"].to_numpy() >= 7)
    ratio = stats.chi2_contingency(tail, False, "log-likelihood").statistic
    is_tail = tally.of_events(tally.totals[tally.used]) == tail[True].sum()
    assert_allclose(tally.ratios(excess)[0, is_tail], [ratio], rtol=0.02)


def on_disk(table, path):
    pyarrow.dataset.write_dataset(
        pa.table(table), path, format="parquet", basename_template="{i}.parquet",
        max_rows_per_file=1100, max_rows_per_group=300, use_threads=False,
    )  # fmt: skip
    return path


SOURCES = {
    "polars": lambda table, path: pl.from_pandas(table),
    "lazy": lambda table, path: pl.scan_parquet(on_disk(table, path)),
    "dataset": lambda table, path: pyarrow.dataset.dataset(on_disk(table, path)),
    "query": lambda table, path: duckdb.connect().from_arrow(pa.table(table)),
    "reader": lambda table, path: pa.table(table).to_reader(77),
    "dask": lambda table, path: dd.from_pandas(table, npartitions=9),
    "reordered": lambda table, path: table[table.columns[::-1]],
}


@pytest.fixture(scope="module")
def in_memory(tables):
    return two_sample_test(*tables, TEST, ignore="weight")


@pytest.mark.parametrize("source", SOURCES)
def test_one_seed_gives_one_verdict(source, tables, in_memory, tmp_path, monkeypatch):
    for module in datasets, batches:
        monkeypatch.setattr(module, "BATCH_CELLS", 9000)
    Y = SOURCES[source](tables[1], tmp_path)
    result = two_sample_test(tables[0], Y, TEST, ignore="weight", n_jobs=2)
    assert "counted" in codes_of(result)
    assert result.sample_sizes == (5000, 4000)
    assert result.members[-1] == in_memory.members[-1]
    assert result.pvalue == in_memory.pvalue


def test_dask_arrays_are_counted_like_local_ones(rng):
    X, Y = rng.normal(size=(2, 3000, 3))
    result = two_sample_test(da.from_array(X, chunks=(700, 2)), Y, TEST)
    assert result.members == two_sample_test(X, Y, TEST).members


def test_other_tests_fetch_a_stream(tables):
    X, Y = (table[:200] for table in tables)
    test = GaussianMMDTest(random_state=0)
    result = two_sample_test(pl.from_pandas(X).lazy(), pa.table(Y).to_reader(), test)
    assert result.pvalue == two_sample_test(X, Y, test).pvalue


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("weight", 40.0, "weight is 40"),
        ("weight", np.nan, "weight is missing"),
        ("count", 2.5, "count is 2.5"),
        ("shop", "west", "shop is 'west'"),
        ("fee", "free", "fee is 'free'"),
        ("day", pd.Timestamp("1900-01-01"), "day is 1900-01-01"),
    ],
)
def test_rare_events_are_found_and_named(column, value, words, tables):
    X, Y = (table.astype({"count": float}) for table in tables)
    Y.loc[2000:2023, column] = value
    found = explain_difference(X, pa.table(Y).to_reader(), TEST)
    (finding,) = found.findings
    assert finding.summary.startswith(words)
    assert (finding.share_x, finding.share_y) == (0, 24 / 4000)
    assert finding.rows_y.tolist() == list(range(2000, 2024))
    assert found.columns[0].name == column
    assert found.columns[0].adjusted_pvalue <= 0.05


@pytest.mark.parametrize(("usual", "rare"), [(0, 1), ("no", "yes"), (np.nan, 2.5)])
def test_a_rare_flag_is_named_and_not_its_absence(usual, rare, tables):
    X, Y = (table[["weight"]].assign(flag=usual) for table in tables)
    Y.loc[2000:2023, "flag"] = rare
    (finding,) = explain_difference(X, Y, TEST).findings
    assert finding.rows_y.tolist() == list(range(2000, 2024))


def test_findings_of_the_held_rows_give_the_callers_positions(tables):
    X, Y = tables[0], tables[1].copy()
    Y.loc[3000:, "weight"] = np.nan
    finding = explain_difference(X, Y, TEST).findings[0]
    assert finding.columns == ("weight",)
    assert finding.rows_y.min() >= 3000


def test_the_counts_refute_what_only_the_held_rows_show(tables):
    X, Y = tables[0], tables[1].assign(weight=tables[1].weight + 1)
    every = Budget(150, Seed(0), 1).spend(
        read_samples([X, Y]), Dependence(), datasets.typed, []
    )
    # Swapping cells between held and other rows leaves the whole column as it was.
    order = np.r_[every.places[1], np.setdiff1d(np.arange(len(Y)), every.places[1])]
    Y.loc[order, "price"] = Y.price.to_numpy()[
        np.argsort(Y.price.notna(), kind="stable")
    ]
    found = explain_difference(X, Y, TEST)
    assert [finding.columns for finding in found.findings] == [("weight",)]
    assert [c.name for c in found.columns if c.adjusted_pvalue <= 0.05] == ["weight"]


def test_every_row_has_a_witness_when_it_is_asked_for(tables):
    X, Y = tables[0], tables[1].assign(weight=tables[1].weight + 1)
    found = explain_difference(X, pa.table(Y).to_reader(), TEST, ignore="id")
    copy = pickle.loads(pickle.dumps(found))
    assert_allclose(copy.witness_y, found.witness(Y))
    assert Y.weight[found.typical_of_y[:50]].mean() > 2
    assert found.embedding_x.shape == (5000, 2)


def test_a_slight_shift_needs_all_the_rows(rng):
    X, Y = rng.normal(size=(2, 30_000, 4))
    assert two_sample_test(X, Y + [0, 0.05, 0, 0], TEST).reject


def test_the_budget_can_be_lifted(tables):
    X, Y = (table[:300] for table in tables)
    result = two_sample_test(X, Y, AggregatedMMDTest(max_rows=None))
    assert "counts" not in [member.name for member in result.members]
    with pytest.raises(ValueError, match="max_rows must be an integer of at least 100"):
        two_sample_test(X, Y, AggregatedMMDTest(max_rows=0.5))


@pytest.mark.parametrize("columns", [slice(None), slice(2, 4)], ids=["all", "discrete"])
def test_the_same_rows_are_never_a_change(columns, tables):
    X = tables[0].iloc[:, columns]
    copy = pa.table(X.sample(frac=1, random_state=0).reset_index(drop=True))
    assert two_sample_test(X, copy.to_reader(), TEST).pvalue == 1


def test_shared_rows_hide_no_change(tables):
    X, Y = tables[0], pd.concat([tables[0][:4000], orders(1000, 2)], ignore_index=True)
    Y.loc[4500:4523, "shop"] = "west"
    found = explain_difference(X, Y, AggregatedMMDTest(max_rows=500, random_state=0))
    assert found.result.shared_rows == 4000
    assert "counted" in codes_of(found.result)
    assert found.findings[0].rows_y.tolist() == list(range(4500, 4524))


def test_storage_is_no_change(tables):
    X, Y = tables[0], tables[1].astype({"price": "float32", "count": str, "day": str})
    Y = Y.assign(shop=Y.shop.fillna("NA"), fee=Y.fee.str[1:].astype(float))
    counts, expected = (two_sample_test(X, y, TEST).members[-1] for y in (Y, tables[1]))
    assert counts.pvalue == pytest.approx(expected.pvalue, abs=0.05)


@pytest.mark.parametrize(
    "values",
    [[0.1], (40.7 + np.random.default_rng(0).random(25) / 20).round(5)],
    ids=["constant", "latitudes"],
)
def test_numbers_that_have_been_through_float32_are_counted_alike(values, rng):
    X, Y = (
        pd.DataFrame({"a": rng.normal(size=3000), "b": rng.choice(values, 3000)})
        for _ in "XY"
    )
    widened = Y.assign(b=Y.b.astype("f4").astype(float))
    counts, expected = (two_sample_test(X, y, TEST).members[-1] for y in (widened, Y))
    assert counts.pvalue == pytest.approx(expected.pvalue, abs=0.05)


def test_a_column_that_no_held_row_fills_is_counted_at_one_precision():
    empty, filled = (pd.DataFrame({"a": [value] * 2}) for value in (np.nan, 0.1))
    codebook, _ = codebook_of(empty, empty.astype("f4"))
    samples = read_samples([filled, filled.astype("f4")])
    assert_array_equal(*(codebook.count([0], 1, d, np.zeros(2)) for d in samples))


def test_one_huge_fill_value_leaves_the_other_integers_as_they_are(tables):
    X, Y = (table[["weight", "count"]].copy() for table in tables)
    expected = two_sample_test(X, Y, TEST).members[-1]
    Y.loc[1234, "count"] = np.iinfo(np.int64).min
    counts = two_sample_test(X, Y, TEST).members[-1]
    assert counts.pvalue == pytest.approx(expected.pvalue, abs=0.1)


def test_a_frame_beside_an_array_is_counted_in_the_fitted_order(tables):
    X, Y = (table[["weight", "count"]] for table in tables)
    test = clone(TEST).fit(orders(300, 5)[X.columns])
    reordered, expected = (test.test(X.to_numpy(), y) for y in (Y[Y.columns[::-1]], Y))
    assert reordered.members == expected.members


def test_the_counts_do_not_refute_a_change_within_their_codes(rng):
    X, Y = (
        pd.DataFrame(
            {"a": rng.normal(size=4000), "b": 20 * rng.integers(100, size=4000)}
        )
        for _ in "XY"
    )
    found = explain_difference(X, Y + [0, 0.01], clone(TEST).set_params(max_rows=400))
    assert found.result.members[-1].pvalue > 0.05
    assert [finding.columns for finding in found.findings] == [("b",)]


def test_a_doubt_that_only_the_held_rows_were_asked_about_says_so(rng):
    ids = rng.permutation(200).repeat(30)
    table = pd.DataFrame({"id": ids, "a": rng.normal(size=6000), "b": ids % 1})
    table.loc[3000::100, "b"] = 1
    with pytest.raises(ValueError, match=r"'id' repeat .* held rows alone"):
        two_sample_test(table[:3000], table[3000:], TEST, ignore="id")


def test_a_short_batch_is_read_as_the_held_rows_were(monkeypatch, rng):
    monkeypatch.setattr(datasets, "BATCH_CELLS", 2 * 500)
    amounts = rng.integers(8 * 10**5, 9 * 10**5, (2, 2030)) / 100
    amounts[:, 2000:] = amounts[:, 2000:].round()
    X, Y = (pd.DataFrame({"amount": cells, "closed": pd.NaT}) for cells in amounts)
    X.loc[7, "closed"] = Y.loc[9, "closed"] = pd.Timestamp("2024-01-01")
    written = Y.amount.map("{:,.2f}".format).str.translate({44: ".", 46: ","})
    found = two_sample_test(X, Y.assign(amount=written.str.removesuffix(",00")), TEST)
    assert found.members[-1] == two_sample_test(X, Y, TEST).members[-1]


def test_an_empty_stream_is_refused(tables):
    with pytest.raises(ValueError, match="Y has 0 sample"):
        two_sample_test(tables[0], pa.table(tables[1][:0]).to_reader(), TEST)


def test_a_fitted_test_keeps_its_budget(tables):
    X, Y = tables
    for reference in orders(500, 5), pd.concat(tables):
        result = clone(TEST).fit(reference).test(X, Y)
        assert "counted" in codes_of(result)
        assert not result.refitted


def test_a_bad_row_that_is_only_counted_is_named(rng):
    X, Y = rng.normal(size=(2, 9000, 2))
    Y[7001, 1] = np.inf
    with pytest.raises(ValueError, match=r"Y contains inf .* row 7001"):
        two_sample_test(X, Y, TEST)


def test_a_frame_that_changes_between_readings_is_refused(tables):
    rng = np.random.default_rng(0)
    frame = dd.from_pandas(tables[1], npartitions=2)
    restless = frame.map_partitions(lambda part: part.sample(frac=1, random_state=rng))
    with pytest.raises(ValueError, match="Call its persist"):
        two_sample_test(tables[0], restless, TEST)


def test_only_the_default_test_reads_a_stream_that_does_not_fit(monkeypatch, rng):
    monkeypatch.setattr(_memory, "_main_memory", lambda: 2e8)
    X, Y = (pa.table(pd.DataFrame(rows)) for rows in rng.normal(size=(2, 500_000, 8)))
    result = two_sample_test(X.to_reader(), Y.to_reader(), TEST)
    assert result.sample_sizes == (500_000, 500_000)
    with pytest.raises(MemoryError, match="Only the default test reads"):
        two_sample_test(X.to_reader(), Y.to_reader(), GaussianMMDTest())


def null_of(design, rng):
    """Return two tables with ties and missing cells, and how their rows are tied."""
    sizes = (3000, 400 if design == "unequal" else 3000)
    groups = {
        "groups": np.repeat(np.arange(3000), 2),
        "pairs": np.tile(np.arange(3000), 2),
    }.get(design, np.arange(sum(sizes)))
    cells = rng.normal(size=(groups.max() + 1, 3))[groups]
    cells = (cells + 0.3 * rng.normal(size=cells.shape)).round(1)
    table = pd.DataFrame(np.where(cells > 1.5, np.nan, cells))
    # Exports are often sorted, which bins of consecutive rows would take for a change.
    samples = [table[: sizes[0]], table[sizes[0] :]]
    if design in ("groups", "pairs"):
        return samples, Dependence(groups, paired=design == "pairs")
    return [sample.sort_values(0) for sample in samples], Dependence()


def pvalue_of_counts(design, seed):
    samples, dependence = null_of(design, np.random.default_rng(seed))
    counted = Budget(150, Seed(seed), 1).spend(
        read_samples(samples), dependence, datasets.typed, []
    )
    rows = [
        Sample(data.name, data.table.cells, table=data.table) for data in counted.held
    ]
    pool = Pool(rows, Seed(seed), Resources())
    held = counted.dependence.design(pool.labels, pool.order)
    comparison = Comparison("", Plan(), pool, held, "binned", 99, 0)
    return counted.scan(comparison).outcome("").draws.pvalue


@pytest.mark.slow
@pytest.mark.parametrize("design", ["rows", "unequal", "groups", "pairs"])
def test_the_counts_keep_the_level(design):
    assert_uniform(simulate(lambda rng, seed: pvalue_of_counts(design, seed), 400))


@pytest.mark.slow
def test_the_counts_and_the_members_together_keep_the_level():
    def trial(rng, seed):
        samples, _ = null_of("rows", rng)
        return two_sample_test(
            *samples, TEST, n_permutations=99, random_state=seed
        ).pvalue

    assert_level(simulate(trial, 300))


def test_every_row_is_dealt_once():
    samples, dependence = null_of("groups", np.random.default_rng(0))
    counted = Budget(150, Seed(0), 1).spend(
        read_samples(samples), dependence, datasets.typed, []
    )
    n_binned = counted.counts[: counted.codebook.starts[1]].sum(0)
    n_held = list(map(len, counted.held))
    assert_array_equal(
        np.bincount(counted.design.labels, n_binned) + n_held, [3000, 3000]
    )
    assert set(np.bincount(counted.dependence.groups)) <= {0, 2}
