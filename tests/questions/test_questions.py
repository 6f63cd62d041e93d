"""Tolerances and distances."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import sklearn_encmmd as mmd
from sklearn_encmmd._questions import kernel as named_kernels

from ..models import WORDS, sentences
from ..oracles import assert_level, make, simulate


def contaminated(rng, n, share, shift=6, width=3):
    X, Y = rng.normal(size=(2, n, width))
    return X, Y + shift * (rng.random((n, 1)) < share)


def unbiased(kernel, X, Y):
    def within(rows):
        gram = kernel(rows, rows)
        return (gram.sum() - gram.trace()) / (len(rows) * (len(rows) - 1))

    return within(X) + within(Y) - 2 * kernel(X, Y).mean()


def gaussian(sigma):
    return lambda a, b: np.exp(-cdist(a, b, "sqeuclidean") / (2 * sigma**2))


def test_the_changed_share_of_clearly_different_rows(rng):
    X, Y = contaminated(rng, 1000, 0.2)
    found = mmd.explain_difference(X, Y, tolerance=0.1, random_state=0)
    assert 0.13 < found.changed_share.lower < 0.2
    assert found.changed_share.estimate == pytest.approx(0.2, abs=0.04)
    assert "more than 10% of the rows changed" in repr(found).lower()
    assert found.columns[0].adjusted_pvalue == 0.001
    result = mmd.two_sample_test(X, Y, tolerance=0.1, random_state=0)
    assert (result.pvalue, result.statistic) == (
        found.result.pvalue,
        found.changed_share[0],
    )
    assert result.statistic > result.threshold > 0.1
    assert not mmd.two_sample_test(X, Y, tolerance=0.25, random_state=0).reject


def test_a_tolerance_on_tables_images_and_text(digits, rng):
    table = pd.DataFrame({"a": rng.random(800), "b": rng.choice(list("xyz"), 800)})
    table.loc[600:, "b"] = None
    images = digits[0][:800].copy()
    images[600:] = 16 - images[600:]
    texts = sentences(rng, 600) + sentences(rng, 200, WORDS[10:])
    for rows in table, images, texts:  # half of the second sample has changed
        for tolerance, reject in (0.3, True), (0.6, False):
            test = make("aggregated", encoder="passthrough", n_permutations=99)
            result = mmd.two_sample_test(
                rows[:400], rows[400:], test, tolerance=tolerance
            )
            assert result.reject == reject


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tolerance": 5}, "a share of the rows such as 0.05"),
        ({"tolerance": 0.1, "paired": True}, "independent rows"),
        ({"tolerance": 0.1, "given": 0}, "independent rows"),
    ],
)
@pytest.mark.parametrize("call", [mmd.two_sample_test, mmd.explain_difference])
def test_bad_tolerances(call, options, message, data):
    with pytest.raises(ValueError, match=message):
        call(data[1][:25], data[2], make("gaussian"), **options)
    with pytest.raises(ValueError, match="too few"):
        call(data[1][:5], data[2], make("gaussian"), tolerance=0.1)


@pytest.mark.slow
def test_the_level_at_the_tolerance():
    def trial(rng, seed):
        samples = contaminated(rng, 90, 0.3, shift=20)
        test = make("encoder", encoder="passthrough", n_references=40)
        result = mmd.two_sample_test(*samples, test, tolerance=0.3, random_state=seed)
        return result.pvalue, result.statistic

    pvalues, estimates = simulate(trial, 400).T
    assert_level(pvalues)
    assert estimates.mean() == pytest.approx(
        0.3, abs=0.015
    )  # so every changed row is found


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distances_are_their_formulas_in_any_tiles(dtype, data, monkeypatch):
    monkeypatch.setattr(named_kernels, "_TILE", 7)
    reference, X, Y = (own.astype(dtype) + 1 for own in data)
    for kernel, formula in [
        ("kid", lambda a, b: (a @ b.T / 6 + 1) ** 3),
        (make("gaussian", bandwidth=2).fit(reference), gaussian(2)),
    ]:
        expected = unbiased(formula, X.astype(float), Y.astype(float))
        assert mmd.mmd_distance(X, Y, kernel).estimate == pytest.approx(
            expected, rel=1e-4
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_cmmd_is_biased_and_of_rows_of_length_one(dtype, data, monkeypatch):
    monkeypatch.setattr(named_kernels, "_TILE", 7)
    X, Y = (30 * own.astype(dtype) for own in data[1:])
    x, y = (own / np.linalg.norm(own, axis=1, keepdims=True) for own in data[1:])
    kernel = gaussian(10)
    expected = kernel(x, x).mean() + kernel(y, y).mean() - 2 * kernel(x, y).mean()
    found = mmd.mmd_distance(X, Y, "cmmd").estimate
    assert found == pytest.approx(1000 * expected, rel=1e-4)
    assert mmd.mmd_distance(X, 2 * X, "cmmd").estimate == pytest.approx(0, abs=1e-5)
    X[3] = 0
    with pytest.raises(ValueError, match="a row is all zeros"):
        mmd.mmd_distance(X, Y, "cmmd")


@pytest.mark.slow
def test_the_interval_of_the_kid_covers():
    # For unit Gaussians in one dimension, the moments are known.
    truth = 3 * 0.5**2 + 3 * 0.25**2 + (0.5**3 + 3 * 0.5) ** 2

    def trial(rng, seed):
        X, Y = rng.normal(size=(2, 300, 1))
        low, high = mmd.mmd_distance(X, Y + 0.5, random_state=seed).interval
        return low <= truth <= high

    assert simulate(trial, 300).sum() >= stats.binom.ppf(0.001, 300, 0.95)


def test_bad_questions(data):
    _, X, Y = data
    for call, message in [
        (lambda: mmd.mmd_distance(X, Y, "fid"), "'kid', 'cmmd'"),
        (lambda: mmd.mmd_distance(X * 1e200, Y), "overflowed"),
        (lambda: mmd.mmd_distance(np.r_[X[:1] * 1e32, X], Y), "overflowed"),
        (lambda: mmd.mmd_distance(WORDS[:2] * 9, WORDS[:2] * 9), "takes embeddings"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def priced(rng, n):
    table = pd.DataFrame(rng.lognormal(size=(n, 5)).round(2)).add_prefix("size ")
    return table.assign(cut=rng.choice(list("abcde"), n))


def test_rows_that_both_samples_hold_are_not_a_change(rng):
    rows = priced(rng, 1020)
    for new, unshared in (rows[:1000], 0), (rows, 0.02):
        found = mmd.explain_difference(rows[:1000], new, tolerance=0.05)
        assert not found.result.reject
        assert found.changed_share.estimate <= unshared
        assert found.changed_share.lower == 0


def test_rows_that_both_samples_hold_neither_add_to_a_change_nor_hide_it(rng):
    rows = priced(rng, 1400)
    assert not mmd.two_sample_test(rows[:1000], rows[400:], tolerance=0.05).reject
    spoiled = rows.copy()
    spoiled.loc[:279, "size 0"] += 100
    share = mmd.explain_difference(rows, spoiled).changed_share
    assert 0.1 < share.lower < share.estimate <= 0.2 + 1e-9


@pytest.mark.parametrize("n", [37, 2500])
def test_pairs_of_the_same_rows_do_not_differ(n, rng):
    table = priced(rng, n)
    result = mmd.two_sample_test(table, table, paired=True, n_permutations=199)
    assert {member.pvalue for member in result.members} == {1}
    # Swapping the one pair that differs gives the same statistic, so all splits tie.
    changed = table.copy()
    changed.loc[0, "size 0"] += 1
    for view in "means", "correlations":
        test = mmd.ViewMMDTest(view)
        assert mmd.two_sample_test(table, changed, test, paired=True).pvalue == 1


def test_the_users_own_test_decides_a_tolerance(rng):
    X, Y = rng.normal(size=(2, 500, 2))
    Y[:, 1] += 10
    for column in 0, 1:
        test = make("gaussian", encoder=lambda rows, i=column: rows[:, [i]])
        assert mmd.two_sample_test(X, Y, test, tolerance=0.3).reject == bool(column)
