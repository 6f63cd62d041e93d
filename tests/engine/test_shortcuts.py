"""Each quick way to compute something, against the plain way."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats

from sklearn_encmmd import AggregatedMMDTest, GaussianMMDTest, ViewMMDTest
from sklearn_encmmd._engine.features import FeatureStatistic, Summing
from sklearn_encmmd._engine.forms import summarise_pool
from sklearn_encmmd._explain.histograms import histogram
from sklearn_encmmd._explain.summaries import Clue, summarise
from sklearn_encmmd._explain.table import Heading, over_cells
from sklearn_encmmd._members.defects import _box_sums
from sklearn_encmmd._members.rows import _smallest
from sklearn_encmmd._run.runner import answer


@pytest.mark.parametrize("n_units", [1, 7, 300])
def test_sums_over_units_are_those_of_each_rows_features(n_units, rng):
    table = pd.DataFrame(rng.normal(size=(400, 4)), columns=list("abcd"))
    table = table.assign(
        b=table.b.round(1).mask(table.a > 1),
        c=table.c + table.a,
        flag=table.d > 0,
        town=rng.choice(list("uvwxyz"), 400),
    )
    plan, chunk = answer(
        lambda run: (run.plan, run.pool.take(np.arange(400))),
        [table[:200], table[200:]],
        AggregatedMMDTest(),
        random_state=0,
    )
    units = rng.integers(n_units, size=400)
    statistics = [s for s in plan.leaves() if isinstance(s, FeatureStatistic)]
    assert sum(isinstance(s.feature_map, Summing) for s in statistics) >= 5
    for statistic in statistics:
        found = statistic.summarise(chunk, units)
        rows = pd.DataFrame(statistic.features(chunk).double().numpy())
        assert_array_equal(found.units, np.unique(units))
        assert_allclose(found.sums, rows.groupby(units).sum(), rtol=1e-4, atol=2e-3)


@pytest.mark.parametrize("n_groups", [6, 700, 9000])
def test_sums_over_units_that_span_chunks_and_samples(n_groups, rng):
    X, Y = rng.normal(size=(5000, 3)), rng.normal(size=(36_000, 3))
    groups = [rng.integers(n_groups, size=len(rows)) for rows in (X, Y)]

    def both_ways(run):
        statistic = run.plan.leaves()[0]
        (found,) = summarise_pool([statistic], run.pool, run.design)
        rows = statistic.features(run.pool.take(np.arange(len(run.pool))))
        return found, pd.DataFrame(rows.numpy(), dtype=float).groupby(
            run.design.unit_of_row
        ).sum()

    found, expected = answer(
        both_ways, [X, Y], ViewMMDTest("columns"), groups=groups, random_state=0
    )
    assert_array_equal(found.units, expected.index)
    assert_allclose(found.sums, expected, rtol=1e-4, atol=2e-3)


@pytest.mark.parametrize("digits", [0, 1, 12])
def test_summaries_of_sorted_cells(digits, rng):
    known = rng.normal(size=300).round(digits), rng.normal(0.2, 2, 170).round(digits)
    x, y = (np.sort(np.r_[cells, [np.nan] * 3]) for cells in known)
    for pair in (x, y), (y, x):
        size, _ = summarise(Heading("a"), *pair, Clue("location"))
        assert size == pytest.approx(stats.ks_2samp(*known).statistic)
    drawn = histogram(Heading("a"), x, y)
    low, high = np.quantile(np.concatenate(known), [0.005, 0.995], method="nearest")
    edges = np.linspace(low, high, 25) if digits else np.arange(low - 0.5, high + 1)
    for bins, cells in zip(drawn.bins, known, strict=True):
        counts, _ = np.histogram(cells.clip(low, high), edges)
        assert_allclose(bins, counts / (len(cells) + 3))


def test_an_explanation_shares_the_cells_that_the_test_has_read(rng):
    table = pd.DataFrame(rng.normal(size=(90, 2)), columns=["a", "b"])
    table["town"] = rng.choice(list("uvw"), 90)
    X, Y = table[30:60][["b", "a", "town"]], table[60:][["town", "b", "a"]]
    for test in GaussianMMDTest(), GaussianMMDTest().fit(table[:30]):
        run, over = answer(lambda run: (run, over_cells(run)), [X, Y], test)
        samples = zip(over.pool.samples, run.pool.samples, (X, Y), strict=True)
        for shown, tested, frame in samples:
            assert shown.table is tested.table
            found = pd.DataFrame(shown.table.cells, columns=shown.table.labels)
            assert_array_equal(found[["a", "b"]], frame[["a", "b"]])


@pytest.mark.parametrize("side", [3, 5])
def test_sums_over_squares_of_pixels(side, rng):
    images, edge = rng.random((2, 1, 9, 12)), side // 2
    expected = ndimage.correlate(images, np.ones((1, 1, side, side)))
    found = _box_sums(torch.from_numpy(images), side)
    assert_allclose(found, expected[..., edge:-edge, edge:-edge])


@pytest.mark.parametrize("shape", [(3, 9), (300, 200)])
def test_searches_along_rows(shape, rng):
    values = rng.integers(20, size=shape).astype(np.float32)
    found = _smallest(torch.from_numpy(values), 4)
    assert_array_equal(np.sort(found), np.sort(values)[:, :4])
