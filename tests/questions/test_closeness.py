"""Equivalence and relative tests."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sklearn_encmmd as mmd

from ..models import WORDS, sentences
from ..oracles import assert_level, make, simulate
from .test_questions import gaussian, unbiased


def size_of_shift(shift, sigma, width):
    """The standardised MMD between N(0, I) and N(shift · e, I), in closed form."""
    alike = (sigma**2 / (sigma**2 + 2)) ** (width / 2)
    return np.sqrt(
        2 * alike * -np.expm1(-(shift**2) / (2 * sigma**2 + 4)) / (1 - alike)
    )


def test_equivalence_is_in_the_units_of_the_effect(rng):
    X, Y = rng.normal(size=(2, 1500, 2))
    Y[:, 0] += 0.5
    test, truth = make("gaussian", bandwidth=2), size_of_shift(0.5, 2, 2)
    result = mmd.equivalence_test(X, Y, test, margin=1.4 * truth)
    assert result.statistic == pytest.approx(
        mmd.explain_difference(X, Y, test).effect.size
    )
    assert result.statistic == pytest.approx(truth, rel=0.2)
    assert result.reject
    assert result.statistic < result.threshold < result.margin
    assert "are within" in repr(result)
    assert not mmd.equivalence_test(X, Y, test, margin=0.8 * truth).reject


@pytest.mark.slow
@pytest.mark.parametrize("n", [30, 150])
def test_the_level_at_the_margin(n):
    def trial(rng, seed):
        X, Y = rng.normal(size=(2, n, 2))
        test, margin = make("gaussian", bandwidth=2), size_of_shift(0.8, 2, 2)
        return mmd.equivalence_test(X, Y + [0.8, 0], test, margin=margin).pvalue

    assert_level(simulate(trial, 300), (0.01, 0.05))


def parcels(rng, n):
    """Skewed columns that go together, among many that do not."""
    sides = rng.lognormal(0, 0.3, (n, 3)) * rng.lognormal(0, 0.3, (n, 1))
    route, tilt = rng.integers(60, size=n), rng.normal(size=n)
    return (
        pd.DataFrame(np.c_[sides, rng.normal(size=(n, 12))])
        .add_prefix("c")
        .assign(
            volume=sides.prod(1),
            tilt=tilt,
            strain=tilt**2,
            torque=lambda table: table.c3 * table.c4,
            route=[f"route {'abcdef'[i // 10]}{'abcdefghij'[i % 10]}" for i in route],
            miles=100 + 7 * route,
            items=rng.poisson(20, n),
        )
    )


def shuffled(table, rng, columns):
    return table.assign(**{c: rng.permutation(table[c].to_numpy()) for c in columns})


def test_a_second_sample_is_signed_off_unless_its_columns_are_shuffled(rng):
    X, Y = parcels(rng, 1000), parcels(rng, 1000)
    result = mmd.equivalence_test(X, Y, margin=0.15, random_state=0)
    assert result.reject
    assert result.statistic < result.threshold < 0.15
    assert result.pvalue == max(member.pvalue for member in result.members)
    for columns in X.columns, ["volume"], ["strain"], ["torque"], ["route"]:
        result = mmd.equivalence_test(
            X, shuffled(Y, rng, columns), margin=0.15, random_state=0
        )
        assert not result.reject
        assert result.statistic > result.threshold
        assert max(result.members, key=lambda m: m.pvalue).name.endswith("the others")


@pytest.mark.parametrize(
    ("column", "damage"),
    [
        ("c5", lambda cells: 100 * np.sign(cells)),
        ("c5", lambda cells: np.nan),
        ("c5", lambda cells: 0),
        ("items", lambda cells: cells + 0.5),
        ("route", lambda cells: "old " + cells),
    ],
    ids=["both tails", "missing", "a default", "between values", "new levels"],
)
def test_a_fifth_of_one_column_spoiled_is_not_signed_off(column, damage, rng):
    X, Y = parcels(rng, 1000), parcels(rng, 1000)
    Y[column] = np.where(np.arange(1000) % 5, Y[column], damage(Y[column]))
    for samples in (X, Y), (Y, X):
        result = mmd.equivalence_test(*samples, margin=0.15, random_state=0)
        assert not result.reject
        assert result.members[1].name == f"column {column!r}"


@pytest.mark.parametrize("test", [None, make("gaussian")])
def test_a_table_is_as_close_to_itself_as_any_margin_asks(test, rng):
    table = parcels(rng, 40)
    assert mmd.equivalence_test(table, table[::-1], test, margin=0.01).reject
    flips = np.arange(40)[:, None] % 2  # two samples of a coin can be equal by chance
    assert not mmd.equivalence_test(flips, flips[::-1], test, margin=0.01).reject


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "sizes"),
    [("tail", (600, 600)), ("flag", (1000, 300)), ("between values", (300, 1000))],
)
def test_the_level_where_one_column_is_at_the_margin(fault, sizes):
    def trial(rng, seed):
        X, Y = (rng.normal(size=(n, 8)) for n in sizes)
        moved = rng.random(len(Y)) < 0.2
        if fault == "tail":
            Y[moved, 0] = 4 + rng.random(moved.sum()) / 10
        elif fault == "flag":
            X[:, 0], Y[:, 0] = rng.random(len(X)) < 0.4, rng.random(len(Y)) < 0.6
        else:
            X[:, 0], Y[:, 0] = (rng.integers(30, size=n) for n in sizes)
            Y[moved, 0] += 0.5
        return mmd.equivalence_test(X, Y, margin=0.2, random_state=seed).pvalue

    pvalues = simulate(trial, 150)
    assert_level(pvalues, (0.01, 0.05))


def test_the_relative_statistic_is_a_difference_of_unbiased_estimates(data):
    target, A, B = data
    result = mmd.relative_test(target, A, B, make("gaussian", bandwidth=2))
    expected = unbiased(gaussian(2), target, B) - unbiased(gaussian(2), target, A)
    assert result.statistic == pytest.approx(expected)
    swapped = mmd.relative_test(target, B, A, make("gaussian", bandwidth=2))
    assert swapped.pvalue == pytest.approx(1 - result.pvalue)


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0, 1])
def test_the_level_where_two_models_are_equally_far(shift):
    def trial(rng, seed):
        target, A, B = (rng.normal(size=(n, 2)) for n in (60, 40, 90))
        test = make("gaussian", bandwidth=2)
        return mmd.relative_test(target, A + [shift, 0], B - [0, shift], test).pvalue

    pvalues = simulate(trial, 300)
    assert_level(pvalues, (0.01, 0.05))
    assert not shift or stats.kstest(pvalues, "uniform").pvalue > 0.001


def test_closeness_of_tables_images_and_text(digits, rng):
    table = pd.DataFrame(
        {"a": 1e6 * rng.random(1200), "b": rng.choice(list("xyz"), 1200)}
    )
    changed = table[900:].assign(b="x")
    texts = sentences(rng, 900)
    for rows, far in [
        (table, changed),
        (digits[0], digits[0][900:1200, ::-1]),
        (texts, sentences(rng, 300, WORDS[5:])),
    ]:
        target, near = rows[:300], rows[300:600]
        assert mmd.relative_test(target, near, far, random_state=0).reject
        assert mmd.equivalence_test(target, near, margin=0.25, random_state=0).reject
        assert not mmd.equivalence_test(target, far, margin=0.25, random_state=0).reject


@pytest.mark.slow
def test_rare_events_are_not_signed_off_too_often():
    rates = np.array([0.001, 0.004])
    margin = np.ptp(rates) / np.mean(rates * (1 - rates)) ** 0.5
    test = mmd.EncoderKernelMMDTest("passthrough", n_references=8, bandwidth=1)
    test.fit(np.arange(8)[:, None] % 2 + 1e-3)

    def trial(rng, seed):
        X, Y = 1.0 * (rng.random((2, 2500, 1)) < rates[:, None, None])
        alike = 1.0 * (rng.random((2, 700, 1)) < 0.004)
        return [
            mmd.equivalence_test(X, Y, test, margin=margin).reject,
            mmd.mmd_distance(*alike, random_state=seed).interval[0] > 0,
        ]

    assert (simulate(trial, 200).sum(0) <= stats.binom.ppf(0.99, 200, 0.05)).all()


def test_rows_that_the_kernel_has_seen_are_left_out_of_a_normal_limit(rng):
    X, Y, others = rng.normal(size=(3, 200, 3))
    test = mmd.GaussianMMDTest().fit(np.r_[X[:20], others])
    assert mmd.equivalence_test(X, Y, test, margin=0.3).sample_sizes == (180, 200)


def test_bad_questions(data):
    target, X, Y = data
    for call, message in [
        (lambda: mmd.equivalence_test(X, Y, margin=0), "margin must be"),
        (
            lambda: mmd.equivalence_test(X, Y, make("aggregated"), margin=1),
            "single kernel",
        ),
        (lambda: mmd.equivalence_test(X * 0, Y * 0, margin=1), "do not vary"),
        (lambda: mmd.relative_test(target, X, Y[:5]), "B has 5 sample"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_samples_that_repeat_their_own_rows_are_refused(rng):
    X, Y, Z = rng.normal(size=(3, 100, 3)).repeat(3, axis=1)
    with pytest.raises(ValueError, match="drop the copies"):
        mmd.equivalence_test(X, Y, margin=0.2)
    with pytest.raises(ValueError, match="drop the copies"):
        mmd.relative_test(X, Y, Z)
