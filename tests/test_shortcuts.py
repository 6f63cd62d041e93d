"""Each quick way to compute something, against the plain way."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_encmmd import AggregatedMMDTest
from sklearn_encmmd._backend.search import first_true, smallest
from sklearn_encmmd._run.runner import answer
from sklearn_encmmd._statistics.features import FeatureStatistic, Summing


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


@pytest.mark.parametrize("shape", [(3, 9), (300, 200)])
def test_searches_along_rows(shape, rng):
    values = rng.integers(20, size=shape).astype(np.float32)
    found = smallest(torch.from_numpy(values), 4)
    assert_array_equal(np.sort(found), np.sort(values)[:, :4])
    flags = torch.from_numpy(values == values.min(1, keepdims=True))
    assert_array_equal(first_true(flags), values.argmin(1))
