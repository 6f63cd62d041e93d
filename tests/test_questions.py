"""Tolerances, equivalence, relative tests and distances."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import sklearn_encmmd as mmd
from sklearn_encmmd._statistics import named_kernels
from sklearn_encmmd._statistics.proportions import Proportions

from .models import WORDS, sentences
from .oracles import assert_level, make, simulate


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


@pytest.mark.parametrize(("sizes", "null"), [((5, 7), 0.1), ((9, 4), 0.3)])
def test_the_gap_of_proportions_is_exact_at_every_rate(sizes, null):
    outcomes = list(itertools.product(*(range(n + 1) for n in sizes)))
    tests = [Proportions(counts, sizes, 0.1) for counts in outcomes]
    rejected = np.array([test.pvalue(null) <= 0.1 for test in tests])
    assert [test.gap > test.threshold(null) for test in tests] == rejected.tolist()
    assert [test.lower() > null for test in tests] == rejected.tolist()
    rates = [
        stats.binom.pmf(outcomes, sizes, [rate, rate + null]).prod(1) @ rejected
        for rate in np.linspace(0, 1 - null, 200)
    ]
    assert 0.04 < max(rates) <= 0.1


def test_the_changed_share_of_clearly_different_rows(rng):
    X, Y = contaminated(rng, 1000, 0.2)
    found = mmd.explain_difference(X, Y, tolerance=0.1, random_state=0)
    assert 0.13 < found.changed_share.lower < 0.2
    assert found.changed_share.estimate == pytest.approx(0.2, abs=0.04)
    assert "more than 10% of the rows changed" in repr(found)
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
        return mmd.two_sample_test(
            *samples, test, tolerance=0.3, random_state=seed
        ).pvalue

    pvalues = simulate(trial, 400)
    assert_level(pvalues)
    assert np.mean(pvalues < 0.5) > 0.25  # so the witness does find the changed rows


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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distances_are_their_formulas_in_any_tiles(dtype, data, monkeypatch):
    monkeypatch.setattr(named_kernels, "_TILE", 7)
    reference, X, Y = (own.astype(dtype) + 1 for own in data)
    for kernel, formula in [
        ("kid", lambda a, b: (a @ b.T / 6 + 1) ** 3),
        ("cmmd", lambda a, b: 1000 * gaussian(10)(a, b)),
        (make("gaussian", bandwidth=2).fit(reference), gaussian(2)),
    ]:
        expected = unbiased(formula, X.astype(float), Y.astype(float))
        assert mmd.mmd_distance(X, Y, kernel).estimate == pytest.approx(
            expected, rel=1e-4
        )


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
    target, X, Y = data
    for call, message in [
        (lambda: mmd.equivalence_test(X, Y, margin=0), "margin must be"),
        (
            lambda: mmd.equivalence_test(X, Y, make("aggregated"), margin=1),
            "single kernel",
        ),
        (lambda: mmd.equivalence_test(X * 0, Y * 0, margin=1), "do not vary"),
        (lambda: mmd.relative_test(target, X, Y[:5]), "B has 5 sample"),
        (lambda: mmd.mmd_distance(X, Y, "fid"), "'kid', 'cmmd'"),
        (lambda: mmd.mmd_distance(X * 1e200, Y), "overflowed"),
        (lambda: mmd.mmd_distance(np.r_[X[:1] * 1e32, X], Y), "overflowed"),
        (lambda: mmd.mmd_distance(WORDS[:2] * 9, WORDS[:2] * 9), "takes embeddings"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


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
