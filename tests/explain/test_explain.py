"""Explanations of planted changes, and the thesis's theory against simulation."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, special, stats
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_encmmd import (
    Autoencoder,
    approximation_gaps,
    explain_difference,
    kernel_spectrum,
    power_curve,
    predict_power,
    two_sample_test,
)

from .. import oracles
from ..models import WORDS, sentences
from ..oracles import ALL, SINGLE, assert_level, assert_uniform, make, simulate

every = pytest.mark.parametrize("kind", ALL)
single = pytest.mark.parametrize("kind", SINGLE)


@single
def test_witness_and_effect_match_their_formulas(kind, data):
    reference, X, Y = data
    test = make(kind).fit(reference)
    found = test.explain(X, Y)
    kernel = oracles.gram(test, np.r_[X, Y, reference])
    expected = kernel[:, :30].mean(1) - kernel[:, 30:55].mean(1)
    if kind != "gaussian":
        expected -= expected[:55].mean()
    witness = np.r_[found.witness_x, found.witness_y, found.witness(reference)]
    assert_allclose(witness, expected, atol=1e-6)
    assert found.result.pvalue == test.test(X, Y).pvalue

    x, y = kernel[:30, :30], kernel[30:55, 30:55]
    within = [
        (block.sum() - block.trace()) / (len(block) ** 2 - len(block))
        for block in (x, y)
    ]
    unbiased = sum(within) - 2 * kernel[:30, 30:55].mean()
    variance = (x.diagonal().mean() + y.diagonal().mean() - sum(within)) / 2
    assert_allclose(found.effect.mmd2, unbiased, rtol=1e-4)
    assert_allclose(found.effect.size, np.sqrt(max(unbiased, 0) / variance), rtol=1e-4)


def test_effect_size_of_a_wide_kernel_is_cohens_d(rng):
    X, Y = rng.normal(size=(2, 3000))
    effect = explain_difference(X, Y + 0.5, make("gaussian", bandwidth=1e6)).effect
    d = (Y.mean() + 0.5 - X.mean()) / np.sqrt((X.var() + Y.var()) / 2)
    assert_allclose(effect.size, d, rtol=0.01)
    assert_allclose(
        np.ptp(effect.size_interval), 2 * 1.96 * np.sqrt(2 / 3000), rtol=0.05
    )


@pytest.fixture(scope="module")
def enlarged(digits):
    """Return some images, and an autoencoder that was trained on others."""
    images = ndimage.zoom(digits[0][:900] / 16, (1, 2, 2), order=1)
    autoencoder = Autoencoder(8, max_epochs=20, random_state=0).fit(images[600:])
    return images[:600], FrozenEstimator(autoencoder)


@every
def test_a_planted_patch_is_found(kind, enlarged):
    images, encoder = enlarged
    X, Y = images[:300], images[300:].copy()
    Y[:150, 2:6, 10:14] = 1
    params = {} if kind == "gaussian" else {"encoder": encoder}
    found = explain_difference(X, Y, make(kind, n_permutations=99, **params))
    assert found.attributions.shape == (16, 16)
    top = found.attributions >= np.sort(found.attributions, axis=None)[-16]
    assert top[2:6, 10:14].sum() >= 12
    assert np.mean(found.typical_of_y[:50] < 150) >= 0.85


@every
def test_shifted_columns_rank_first_behind_a_pipeline(kind, rng):
    X, Y = (pd.DataFrame(rng.normal(size=(300, 12))).add_prefix("c") for _ in range(2))
    Y[["c3", "c8"]] += 0.8
    X["c0"], Y["c0"] = (
        X["c0"].where(X["c0"] < 1) * 1e5,
        Y["c0"].where(Y["c0"] < 1) * 1e5,
    )
    test = make(
        kind, n_permutations=99, **({"encoder": PCA(8)} if kind in SINGLE else {})
    )
    found = explain_difference(
        X, Y, make_pipeline(SimpleImputer(), StandardScaler(), test)
    )
    assert {found.feature_names[i] for i in found.attributions.argsort()[-2:]} == {
        "c3",
        "c8",
    }
    assert_allclose(
        found.witness(Y.iloc[:3, ::-1]), found.witness_y[:3], rtol=1e-3, atol=1e-5
    )


def test_categories_missing_cells_and_names_in_html(rng):
    def table(north, missing):
        region = np.where(rng.random(300) < north, "north", "south")
        age = np.where(rng.random(300) < missing, np.nan, rng.normal(size=300))
        ids = [f"c{number}" for number in rng.integers(10**9, size=300)]
        return pd.DataFrame(
            {"<b>region": region, "id": ids, "age": age, "x": rng.random(300)}
        )

    X, Y = table(0.3, 0.05), table(0.6, 0.35)
    found = explain_difference(X, Y, random_state=0)
    assert set(found.attributions.argsort()[-2:]) == {0, 2}
    assert found.result.pvalue == two_sample_test(X, Y, random_state=0).pvalue
    assert_allclose(
        pickle.loads(pickle.dumps(found)).witness(X[:5]), found.witness_x[:5], atol=1e-4
    )
    assert "&lt;b&gt;region" in found._repr_html_()
    assert "<b>region" in repr(found)
    assert (
        json.loads(json.dumps(found.to_dict(), allow_nan=False))["result"]["reject"]
        is True
    )


def test_the_frame_has_each_columns_measures(rng, digits):
    X, Y = (pd.DataFrame(rng.normal(size=(80, 3)), columns=[*"abc"]) for _ in range(2))
    Y["c"] += 2
    frame = explain_difference(X, Y, make("gaussian")).to_frame()
    assert " ".join(frame) == "name kind adjusted_pvalue size summary psi ks smd"
    assert frame.name[0] == "c"
    expected = [stats.ks_2samp(X[name], Y[name]).statistic for name in frame.name]
    assert_allclose(frame.ks, expected)
    with pytest.raises(ValueError, match=r"Read \.findings"):
        explain_difference(
            digits[0][:20], digits[0][20:40], make("gaussian")
        ).to_frame()


def test_attributions_to_words_match_their_formula(rng):
    X, Y = sentences(rng, 40), sentences(rng, 50, WORDS[4:])
    found = explain_difference(X, Y, make("gaussian"))
    witness = pd.Series(np.r_[found.witness_x, found.witness_y])
    for name, share in list(zip(found.feature_names, found.attributions, strict=True))[
        ::9
    ]:
        holds = [bool(re.search(rf"\b{name}\b", text)) for text in [*X, *Y]]
        means = witness.groupby(holds).transform("mean")
        gaps = [values[:40].mean() - values[40:].mean() for values in (means, witness)]
        assert_allclose(share, np.clip(gaps[0] / gaps[1], 0, 1), atol=1e-6)


def test_a_search_explains_all_rows(data):
    search = GridSearchCV(make("gaussian"), {"bandwidth": [1, 3]}, cv=2)
    found = explain_difference(data[1], data[2] + 2, search, random_state=0)
    assert found.result.sample_sizes == (15, 13)
    assert_array_equal(np.sort(found.typical_of_x), range(30))


@every
def test_regions_are_where_the_samples_differ(kind, rng):
    X, Y = rng.uniform(-3, 3, (2, 400, 2))
    Y[:60] = rng.normal(2, 0.2, (60, 2))
    test = make(
        kind, **({"encoder": "passthrough", "bandwidth": 0.4} if kind in SINGLE else {})
    )
    found = explain_difference(X, Y, test)
    flagged = (found.reference_pvalues <= 0.05) & (found.reference_scores < 0)
    assert flagged.any()
    assert np.abs(found.references[np.argmin(found.reference_scores)] - 2).max() < 1


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.slow
def test_regions_are_seldom_flagged_under_the_null(grouped):
    def trial(rng, seed):
        subjects = np.arange(90) // (3 if grouped else 1)
        rows = rng.normal(size=(90, 6))[subjects] + rng.normal(0, 0.1, (90, 6))
        test = make(
            "encoder", bandwidth=[0.2, 0.6], n_permutations=99, random_state=seed
        )
        groups = np.split(subjects, [30]) if grouped else None
        found = explain_difference(rows[:30], rows[30:], test, groups=groups)
        assert (found.effect is None) == grouped
        return found.reference_pvalues.min()

    assert_uniform(simulate(trial, 100))


def gaussian_mmd2(shift, width, sigma):
    """The MMD² between unit Gaussians whose means differ by `shift` in each coordinate."""
    spread = sigma**2 + 2
    return (
        2
        * (sigma**2 / spread) ** (width / 2)
        * -np.expm1(-width * shift**2 / (2 * spread))
    )


@pytest.mark.parametrize("shift", [0, 0.15, 0.6])
@pytest.mark.slow
def test_intervals_cover_the_true_mmd(shift):
    truth, n_trials = gaussian_mmd2(shift, 4, 2.0), 500

    def trial(rng, seed):
        X, Y = rng.normal(size=(60, 4)), rng.normal(shift, 1, (120, 4))
        effect = explain_difference(
            X, Y, make("gaussian", bandwidth=2, n_permutations=19)
        ).effect
        return effect.mmd2, *effect.mmd2_interval

    estimates, low, high = simulate(trial, n_trials).T
    assert np.sum((truth < low) | (high < truth)) <= stats.binom.ppf(
        0.999, n_trials, 0.05
    )
    assert abs(estimates.mean() - truth) < 4 * stats.sem(estimates)
    assert np.mean(high - low) < 6 * estimates.std()


@single
def test_spectrum_matches_the_centred_gram_matrix(kind, data):
    test = make(kind).fit(data[0])
    centring = np.eye(30) - 1 / 30
    expected = (
        np.linalg.eigvalsh(centring @ oracles.gram(test, data[1]) @ centring)[::-1] / 29
    )
    assert_allclose(kernel_spectrum(data[1], test)[:10], expected[:10], rtol=1e-3)


@pytest.mark.parametrize("kind", ["gaussian", "encoder"])
@pytest.mark.slow
def test_predicted_power_matches_simulation(kind, rng):
    X, Y = rng.normal(size=(2, 2000, 6))
    params = {"encoder": "passthrough", "n_permutations": 199}
    test = make(kind, **params).fit(rng.normal(size=(60, 6)))
    prediction = predict_power(X, Y + 0.25, test, sample_sizes=[25, 60])
    sizes = [25, 60, prediction.required_size]
    measured = power_curve(
        X, Y + 0.25, test, sample_sizes=sizes, n_trials=150, random_state=0
    )
    assert_allclose([*prediction.power, 0.8], measured.power, atol=0.13)


def test_without_a_difference_no_size_is_enough(data):
    assert predict_power(data[1], data[1]).required_size == np.inf


@given(seed=st.integers(0, 2**32), latent=st.integers(1, 5), gain=st.floats(0.1, 10))
def test_the_true_bounds_hold(seed, latent, gain):
    torch.manual_seed(seed)
    module = torch.nn.Sequential(torch.nn.Linear(3, latent), torch.nn.Tanh()).double()
    X, Y = gain * np.random.default_rng(seed).normal(size=(2, 25, 3))
    gaps = approximation_gaps(
        X, Y + 1, make("anisotropic", encoder=module, n_references=10)
    )
    for name in "affinity", "mmd2", "eigenvalue":
        assert (
            getattr(gaps, f"{name}_gap") <= getattr(gaps, f"{name}_bound") + 1e-12
        ).all()
    assert gaps.null_dimensions >= 3 - latent


def test_gaps_match_the_two_tests(data):
    reference, X, Y = data
    tests = [
        make(kind, bandwidth=0.5).fit(reference) for kind in ("encoder", "anisotropic")
    ]
    gaps = approximation_gaps(X, Y, tests[1], bandwidths=[0.5])
    exact, linear = (oracles.statistic(test, X, Y) for test in tests)
    assert_allclose(
        [gaps.mmd2[0], gaps.mmd2_gap[0]], [exact, abs(exact - linear)], rtol=1e-3
    )
    assert "blind in 3 directions" in repr(gaps)


@pytest.mark.parametrize("function", [predict_power, approximation_gaps])
def test_theory_needs_a_single_kernel(function, data):
    with pytest.raises(ValueError, match=f"{function.__name__} needs"):
        function(*data[1:], make("aggregated"))


def t_test(x, y):
    """This is scipy's ttest_ind for samples of one size, without its overhead."""
    t = (x.mean() - y.mean()) / np.sqrt((x.var(ddof=1) + y.var(ddof=1)) / len(x))
    return 2 * special.stdtr(2 * len(x) - 2, -abs(t))


def test_power_curve_matches_the_t_test_and_measures_false_alarms(rng):
    X, Y = stats.zscore(rng.normal(size=(2, 20_000)), axis=1)
    options = {"sample_sizes": [10, 40], "n_trials": 300, "random_state": 0}
    curve = power_curve(X, Y + 0.6, t_test, **options)
    freedom = 2 * curve.sample_sizes - 2
    exact = stats.nct.sf(
        stats.t.isf(0.025, freedom), freedom, 0.6 * np.sqrt(curve.sample_sizes / 2)
    )
    assert_allclose(curve.power, exact, atol=0.08)
    assert (
        (curve.interval[:, 0] < curve.power) & (curve.power < curve.interval[:, 1])
    ).all()
    assert_level(power_curve(X, None, t_test, **options).pvalues.ravel())
    with pytest.raises(ValueError, match="only 10000"):
        power_curve(X, None, sample_sizes=[10_001])


def test_sizes_and_levels_at_which_no_test_could_reject(data):
    with pytest.warns(UserWarning, match="below 20 rows"):
        assert predict_power(data[1], data[2] + 9, alpha=0.001).required_size >= 7
    test = make("gaussian", n_permutations=99)
    with pytest.raises(ValueError, match="never reject"):
        power_curve(*data[1:], test, sample_sizes=[20], n_trials=1, alpha=1e-4)
    with pytest.raises(ValueError, match="one p-value"):
        power_curve(*data[1:], lambda X, Y: np.nan)
