"""A mixed table from any library works wherever a sample is taken."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import OneHotEncoder

import sklearn_encmmd as mmd

from ..data.test_tables import arrow, customers, indexable, libraries
from ..oracles import ALL, make


def samples(library):
    """Return a reference and two samples, of which the second has more of the north."""
    rng = np.random.default_rng(0)
    return [customers(rng, library, 150, north=north) for north in (0.5, 0.5, 0.95)]


def own(kind):
    encoders = {
        "encoder": mmd.Autoencoder(4, max_epochs=2),
        "anisotropic": "passthrough",
    }
    params = {"encoder": encoders[kind]} if kind in encoders else {}
    return make(kind, n_permutations=99, **params)


def saved(test, tmp_path):
    mmd.save(test, tmp_path / "saved")
    return mmd.load(tmp_path / "saved")


@pytest.mark.parametrize("kind", ALL)
def test_methods_give_the_answers_that_they_give_on_pandas(kind, tmp_path):
    def answers(reference, X, Y):
        test = own(kind).fit(reference)
        result = saved(test, tmp_path).test(X, Y)
        return [result.pvalue, result.statistic, test.score(*mmd.stack_samples(X, Y))]

    expected = answers(*samples(pd))
    for library in pl, arrow:
        assert_allclose(answers(*samples(library)), expected)


@libraries
def test_explanations_name_the_column(library):
    reference, X, Y = samples(library)
    for found in (
        mmd.explain_difference(X, Y, n_permutations=99),
        own("aggregated").fit(reference).explain(X, Y),
    ):
        assert found.feature_names[found.attributions.argmax()] == "region"
        assert_allclose(found.witness(Y), found.witness_y, atol=1e-4)


@indexable
def test_searches(library):
    reference, X, Y = samples(library)
    search = GridSearchCV(
        make("gaussian"), {"bandwidth": [0.01, 3]}, cv=2, error_score="raise"
    )
    assert mmd.two_sample_test(X, Y, search, random_state=0).reject
    assert search.fit(*mmd.stack_samples(reference, Y)).best_params_ == {"bandwidth": 3}


@libraries
def test_planning_functions(library):
    reference, X, Y = samples(library)
    distances = mmd.pairwise_mmd([reference, X, Y], random_state=0)
    assert distances[0, 1] < distances[0, 2]
    test = own("aggregated")
    curve = mmd.power_curve(X, Y, test, sample_sizes=[80], n_trials=2, random_state=0)
    assert curve.power[0] == 1
    assert mmd.predict_power(X, Y, random_state=0).required_size < 150
    assert mmd.kernel_spectrum(X)[0] > 0


@libraries
def test_the_monitor_names_the_column(library, rng):
    monitor = mmd.DriftMonitor(random_state=0).fit(customers(rng, library, 600))
    assert not monitor.update(customers(rng, library, 200)).alarm
    state = monitor.update(customers(rng, library, 200, shift=3))
    assert state.alarm_score == "column score"


@indexable
def test_an_encoder_for_tables_gets_the_table(library):
    reference, X, Y = samples(library)
    for column, differs in ("region", True), ("member", False):
        encoder = make_column_transformer((OneHotEncoder(), [column]))
        test = make("gaussian", encoder=encoder).fit(reference)
        assert test.test(X, Y).reject == differs


def test_levels_and_missing_cells_that_fit_did_not_see_count(rng):
    def table(colours, missing=0):
        sizes = np.where(rng.random(200) < missing, np.nan, rng.normal(size=200))
        return pd.DataFrame({"colour": rng.choice(colours, 200), "size": sizes})

    test = make("gaussian").fit(table(["red", "blue"]))
    X = table(["red", "blue"])
    assert test.test(X, table(["red", "blue", "green"])).reject
    assert test.test(X, table(["red", "blue"], missing=0.3)).reject
    assert not test.test(X, table(["red", "blue"])).reject
