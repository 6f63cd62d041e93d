"""Statistics and p-values against independent oracles."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import pdist, squareform

from sklearn_encmmd import pairwise_mmd

from .. import oracles
from ..oracles import ALL, SINGLE, make

single = pytest.mark.parametrize("kind", SINGLE)


@single
@pytest.mark.parametrize("bandwidth", ["median", 0.5, 30.0])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_statistic_matches_algorithm_1(kind, bandwidth, dtype, data):
    reference, X, Y = (part.astype(dtype) for part in data)
    test = make(kind, bandwidth=bandwidth).fit(reference)
    assert_allclose(test.test(X, Y).statistic, oracles.statistic(test, X, Y), rtol=1e-4)


@single
@pytest.mark.parametrize("size", [700, 2200], ids=["tiled", "streamed"])
def test_statistic_is_the_same_on_every_path(kind, size, data, rng):
    X, Y = rng.normal(size=(size, 6)), rng.normal(size=(size - 101, 6))
    expected = oracles.statistic(make(kind).fit(data[0]), X, Y)
    for calibration in "permutation", "binned", "asymptotic":
        test = make(kind, calibration=calibration, n_permutations=19).fit(data[0])
        assert_allclose(test.test(X, Y).statistic, expected, rtol=1e-4)


@single
def test_pvalue_matches_scipy(kind, data):
    reference, X, Y = data
    test = make(kind, n_permutations=9999).fit(reference)
    kernel = oracles.gram(test, np.r_[X, Y])
    expected = stats.permutation_test(
        (np.arange(30), np.arange(30, 55)),
        lambda x, y: oracles.mmd_of_gram(kernel, x, y),
        n_resamples=3999,
        alternative="greater",
        random_state=0,
    )
    result = test.test(X, Y)
    error = np.sqrt(expected.pvalue * (1 - expected.pvalue) * (1 / 4000 + 1 / 10_000))
    assert abs(result.pvalue - expected.pvalue) < 3.5 * error
    assert (
        stats.ks_2samp(result.null_distribution, expected.null_distribution).pvalue
        > 1e-3
    )


@single
def test_small_samples_agree_with_brute_force(kind, data):
    reference, X, Y = data[0], data[1][:5], data[2][:5]
    test = make(kind).fit(reference)
    kernel = oracles.gram(test, np.r_[X, Y])
    every = np.array(
        [
            oracles.mmd_of_gram(kernel, x, np.setdiff1d(range(10), x))
            for x in itertools.combinations(range(10), 5)
        ]
    )
    result = test.test(X, Y)
    assert result.exhaustive
    assert result.pvalue == np.mean(every >= every[0] * (1 - 1e-9))
    assert_allclose(np.sort(result.null_distribution), np.sort(every[1:]), rtol=1e-4)


@single
def test_three_samples_average_the_pairs(kind, data, rng):
    samples = [data[1], data[2], rng.normal(size=(11, 6))]
    test = make(kind).fit(data[0])
    pairs = list(itertools.combinations(samples, 2))
    expected = np.average(
        [oracles.statistic(test, a, b) for a, b in pairs],
        weights=[len(a) * len(b) for a, b in pairs],
    )
    assert_allclose(test.test(*samples).statistic, expected, rtol=1e-4)


@single
def test_pairwise_distances(kind, data, rng):
    samples = [rng.normal(i / 4, 1, (10 + 7 * i, 6)) for i in range(5)]
    test = make(kind).fit(data[0])
    squares = [
        oracles.statistic(test, a, b) for a, b in itertools.combinations(samples, 2)
    ]
    assert_allclose(
        pairwise_mmd(samples, test), squareform(np.sqrt(squares)), rtol=1e-4
    )


@pytest.mark.parametrize("kind", ["encoder", "anisotropic"])
def test_transform_gives_the_kernel(kind, data):
    test = make(kind, n_references=15).fit(data[0])
    features = test.transform(data[1])
    assert_allclose(features, oracles.affinities(test, data[1]) / 15**0.5, rtol=1e-4)
    assert_allclose(features @ features.T, oracles.gram(test, data[1]), rtol=1e-4)


def test_median_bandwidth_is_the_median_distance(data):
    assert_allclose(make("gaussian").fit(data[0]).bandwidth_, np.median(pdist(data[0])))


@pytest.mark.parametrize("spectral_filter", ["ridge", "truncate"])
def test_spectral_filters_match_their_formulas(spectral_filter, data):
    reference, X, Y = data
    test = make("encoder", spectral_filter=spectral_filter, n_references=20).fit(
        reference
    )
    features = oracles.affinities(test, np.r_[X, Y])
    features = np.minimum(features, np.sort(features, axis=0)[-2])
    gap = features[:30].mean(0) - features[30:].mean(0)
    values, vectors = np.linalg.eigh(np.cov(features.T, bias=True))
    terms, values = (gap @ vectors)[::-1] ** 2, values[::-1]
    expected = {
        "ridge": [np.sum(terms / (values + r * values[0])) for r in (1e-1, 1e-3)],
        "truncate": [np.sum((terms / values)[:rank]) for rank in (4, 16)],
    }[spectral_filter]
    assert_allclose(
        [m.statistic for m in test.test(X, Y).members[:2]], expected, rtol=1e-3
    )


def test_gaussian_ridge_is_the_kernel_fisher_discriminant(data):
    reference, X, Y = data
    test = make("gaussian", spectral_filter="ridge", bandwidth=2.0).fit(reference)
    centring = np.eye(55) - 1 / 55
    values, vectors = np.linalg.eigh(
        centring @ oracles.gram(test, np.r_[X, Y]) @ centring
    )
    terms = values * (vectors[:30].mean(0) - vectors[30:].mean(0)) ** 2
    expected = [np.sum(55 * terms / (values + r * values[-1])) for r in (1e-1, 1e-3)]
    assert_allclose([m.statistic for m in test.test(X, Y).members], expected, rtol=1e-3)


def test_local_pca_whitens_the_neighbours(rng):
    reference = rng.normal(size=(300, 2)) * [3, 1]
    test = make("anisotropic", encoder=None, covariance="local_pca", n_references=5)
    test.fit(reference)
    for point, matrix in zip(test.references_, test.jacobians_, strict=True):
        nearest = np.argsort(np.linalg.norm(reference - point, axis=1))[:30]
        covariance = np.cov(reference[nearest].T, bias=True)
        covariance += 0.01 * np.trace(covariance) * np.eye(2)
        assert_allclose(
            matrix.T @ matrix, np.linalg.inv(covariance), rtol=1e-6, atol=1e-9
        )


@single
def test_several_bandwidths_report_each_one(kind, data):
    reference, X, Y = data
    result = make(kind, bandwidth=[0.7, 2.0]).fit(reference).test(X, Y)
    for member, bandwidth in zip(result.members, [0.7, 2.0], strict=True):
        alone = make(kind, bandwidth=bandwidth).fit(reference).test(X, Y)
        assert_allclose(member.statistic, alone.statistic, rtol=1e-5)
        assert member.pvalue == alone.pvalue <= member.adjusted_pvalue
    assert result.pvalue == min(member.adjusted_pvalue for member in result.members)


def test_a_very_wide_gaussian_compares_the_means(data):
    reference, X, Y = data
    result = make("gaussian", bandwidth=1e8).fit(reference).test(X, Y)
    assert_allclose(
        result.statistic, np.sum((X.mean(0) - Y.mean(0)) ** 2) / 1e16, rtol=1e-4
    )


@pytest.mark.filterwarnings("ignore:The kernel is degenerate")
def test_a_narrow_kernel_does_not_underflow(data):
    reference, X, Y = data
    test = make("encoder", encoder="passthrough", bandwidth=0.06).fit(reference)
    expected = oracles.statistic(test, X, Y)
    assert 0 < expected < torch.finfo(torch.float32).tiny
    assert_allclose(test.test(X, Y).statistic, expected, rtol=1e-4)


@given(
    kind=st.sampled_from(ALL),
    n=st.integers(2, 30),
    m=st.integers(2, 30),
    alpha=st.sampled_from([0.05, 0.29, 0.6]),
    seed=st.integers(0, 2**32),
)
def test_result_is_consistent(kind, n, m, alpha, seed):
    reference, X, Y = (
        np.random.default_rng([seed, i]).normal(size=(k, 6))
        for i, k in enumerate([20, n, m])
    )
    test = make(kind, n_permutations=99, alpha=alpha).fit(reference)
    if (1 + (n == m)) / math.comb(n + m, n) > alpha:
        with pytest.raises(ValueError, match="can never reject"):
            test.test(X, Y + 0.3)
        return
    result = test.test(X, Y + 0.3)
    assert 1 / (len(result.null_distribution) + 1) <= result.pvalue <= 1
    assert (
        result.reject
        == (result.pvalue <= alpha)
        == (result.statistic > result.threshold)
    )
    assert result.statistic >= 0
    assert result.sample_sizes == (n, m)


@given(kind=st.sampled_from(SINGLE), seed=st.integers(0, 2**32))
def test_statistic_ignores_the_order_of_rows_and_samples(kind, seed):
    rng = np.random.default_rng(seed)
    reference, X, Y = (rng.normal(size=(n, 6)) for n in (20, 12, 17))
    test = make(kind, n_permutations=19).fit(reference)
    swapped = test.test(rng.permutation(Y), rng.permutation(X))
    assert_allclose(swapped.statistic, test.test(X, Y).statistic, rtol=1e-4)


@pytest.mark.parametrize("kind", ALL)
def test_result_is_frozen_and_readable(kind, data):
    result = make(kind).fit(data[0]).test(data[1], data[2] + 2)
    with pytest.raises(AttributeError):
        result.pvalue = 1
    with pytest.raises(ValueError, match="read-only"):
        result.null_distribution[0] = 0
    assert "the samples differ at alpha=0.05" in repr(result)
    assert "30 + 25" in repr(result)
    assert_array_equal(result.to_dict()["null_distribution"], result.null_distribution)
