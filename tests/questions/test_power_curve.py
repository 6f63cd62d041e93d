"""Several tests compared in one call."""

import time

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_encmmd import PowerCurveDisplay, power_curve

from ..oracles import make

OPTIONS = {"sample_sizes": [30, 10], "n_trials": 8, "random_state": 0}


def t_test(X, Y):
    return stats.ttest_ind(X[:, 0], Y[:, 0])


@pytest.fixture
def samples(rng):
    return rng.normal([[[0]], [[0.6]]], 1, (2, 500, 2))


def test_a_comparison_holds_what_separate_calls_give(samples):
    X, Y = samples
    tests = {"kernel": make("gaussian", alpha=0.2, n_permutations=49), "t": t_test}
    curves = power_curve(X, Y, tests, **OPTIONS)
    frame = curves.to_frame()
    assert frame[["test", "sample_size"]].values.tolist() == [
        [name, size] for name in tests for size in (30, 10)
    ]
    for (name, test), alpha in zip(tests.items(), (0.2, 0.05), strict=True):
        alone, null = (power_curve(X, own, test, **OPTIONS) for own in (Y, None))
        assert_array_equal(curves[name].pvalues, alone.pvalues)
        rows, rejected = frame[frame.test == name], alone.pvalues <= alpha
        assert_allclose(rows.power, rejected.mean(1))
        assert_allclose(rows.standard_error, stats.sem(1.0 * rejected, axis=1, ddof=0))
        assert_allclose(rows.level, (null.pvalues <= alpha).mean(1))
        assert alone.to_frame().level.isna().all()


def test_seconds_are_those_of_each_test(samples, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def taking(rate):
        def test(X, Y):
            clock[0] += rate * len(X)
            return 1

        return test

    curves = power_curve(*samples, {"slow": taking(5), "quick": taking(1)}, **OPTIONS)
    assert curves.to_frame().seconds.tolist() == [150, 50, 30, 10]


def test_the_display_has_each_power_and_level(samples):
    curves = power_curve(*samples, {"t": t_test, "always": lambda X, Y: 0}, **OPTIONS)
    ax = PowerCurveDisplay(curves).plot().ax_
    labels = [text.get_text() for text in ax.get_legend().texts]
    assert labels == ["t", "always", "false alarms"]
    expected = [curves["t"].power[::-1], curves["t"].level[::-1], [1, 1], [1, 1]]
    assert_allclose([line.get_ydata() for line in ax.lines[:4]], expected)
    pyplot.close("all")


def test_bad_comparisons(samples):
    with pytest.raises(ValueError, match="dict of tests is empty"):
        power_curve(*samples, {})
    with pytest.raises(ValueError, match="only 250, as the level is measured"):
        power_curve(*samples, {"t": t_test}, sample_sizes=[300])
    with pytest.raises(ValueError, match="one of this package's tests"):
        power_curve(*samples, {"t": t_test, "typo": np.ones(3)})
