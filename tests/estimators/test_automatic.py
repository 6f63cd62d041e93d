"""bandwidth="auto", the default of the thesis's two tests, and bandwidth_scale."""

import cProfile

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from torch import nn

import sklearn_encmmd as package
from sklearn_encmmd import (
    AnisotropicMMDTest,
    EncoderKernelMMDTest,
    mmd,
    stack_samples,
    two_sample_test,
)
from sklearn_encmmd._engine.anisotropic import JacobianKernel

from ..oracles import SINGLE, assert_uniform, make, simulate, statistic

KINDS = ["encoder", "anisotropic"]


def auto(kind, **params):
    return make(kind, bandwidth="auto", **params)


def members(result):
    return {member.name: member for member in result.members}


@pytest.mark.parametrize("kind", KINDS)
def test_the_members_median_and_window_are_their_formulas(kind, data):
    _, X, Y = data
    pool = np.r_[X, Y]
    test = auto(kind).fit(pool)
    found = members(test.test(X, Y))
    assert list(found) == ["median", "window", "neighbours", "density", "regions"]
    assert found["median"].statistic == pytest.approx(statistic(test, X, Y), rel=1e-4)
    # With every row as a reference point, the projection is the Gaussian MMD² itself.
    distances = cdist(pool, pool)
    gram = np.exp(-0.5 * (distances / np.median(distances[distances > 0])) ** 2)
    weights = np.repeat([1 / len(X), -1 / len(Y)], [len(X), len(Y)])
    assert found["window"].statistic == pytest.approx(
        weights @ gram @ weights, rel=2e-3
    )


def test_orthonormal_jacobians_project_on_their_row_spaces(rng):
    points, rows, maps = rng.normal(size=(5, 6)), rng.normal(size=(9, 6)), []
    for rank in 1, 2, 3, 3, 0:
        maps.append(40 * rng.normal(size=(3, rank)) @ rng.normal(size=(rank, 6)))
    kernel = JacobianKernel.at(torch.tensor(points), torch.tensor(np.array(maps)))
    expected = [
        np.square((rows - point) @ np.linalg.pinv(own, 1e-9) @ own).sum(1)
        for point, own in zip(points, maps, strict=True)
    ]
    along = kernel.orthonormal()
    found = along(torch.tensor(rows), 0.0) * along.unit**2
    assert_allclose(found.T, expected, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_whatever_needs_one_kernel_uses_the_median_one(kind, data):
    reference, X, Y = data

    def answers(test):
        fitted = test.fit(reference)
        return np.hstack(
            [
                fitted.bandwidth_,
                fitted.transform(X).ravel(),
                package.kernel_spectrum(X, fitted)[:5],
                package.pairwise_mmd([X, Y], fitted)[0],
                package.predict_power(X, Y, fitted).power,
                package.mmd_distance(X, Y, fitted).estimate,
                package.equivalence_test(X, Y, fitted, margin=0.5).pvalue,
                package.relative_test(X + 1, X[::-1], Y, fitted).statistic,
                fitted.set_params(calibration="asymptotic").test(X, Y).pvalue,
                two_sample_test(X, Y, make(kind, **fitted.get_params(False))).pvalue,
            ]
        )

    assert_allclose(answers(auto(kind)), answers(make(kind)), rtol=1e-3, atol=1e-7)


def test_one_kernel_that_reaches_no_row_is_still_reported(data):
    test = auto("encoder", encoder="passthrough").fit(data[0])
    with pytest.warns(UserWarning, match="degenerate"):
        package.equivalence_test(data[1] + 15, data[2] - 15, test, margin=0.5)


@pytest.mark.parametrize("test", [EncoderKernelMMDTest, AnisotropicMMDTest])
def test_the_defaults_reject_months_that_the_reference_never_saw(test, rng):
    def month(number):
        return pd.DataFrame(
            {
                "month": number,
                "delay": rng.pareto(1.5, 300),
                "carrier": rng.choice(list("abcdefgh"), 300),
                **{f"x{i}": rng.normal(size=300) for i in range(8)},
            }
        )

    fitted = test(random_state=0).fit(month(3))
    assert fitted.test(month(1), month(2)).pvalue == 0.001


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_mollifier_sees_what_the_encoder_discards(kind, rng):
    first = nn.Linear(6, 1, bias=False)
    first.weight.data = torch.eye(1, 6)
    X = rng.normal(size=(100, 6))
    Y = X + [0, 1, 1, 1, 1, 1]
    assert two_sample_test(X, Y, auto(kind, encoder=first)).reject
    alone = two_sample_test(X, Y, auto(kind, encoder=first, mollifier=0))
    assert (alone.pvalue > 0.5, "window" in members(alone)) == (True, False)


@pytest.mark.parametrize("kind", KINDS)
def test_clusters_find_a_rare_topic_among_embeddings(kind, rng):
    topics = rng.normal(size=(11, 200))
    X, Y = topics[rng.integers(10, size=(2, 500))] + rng.normal(0, 1.5, (2, 500, 200))
    Y[:25] = topics[10] + rng.normal(0, 1.5, (25, 200))
    result = two_sample_test(X, Y, auto(kind, encoder=PCA(4)))
    assert members(result)["clusters"].adjusted_pvalue <= 0.05


@pytest.mark.parametrize("width", [1, 130, (4, 4)])
@pytest.mark.parametrize("kind", KINDS)
def test_ties_tiny_samples_units_and_outliers(kind, width, rng):
    shape, test = np.ravel(width), auto(kind, encoder="passthrough")
    assert two_sample_test(*np.ones((2, 9, *shape)), test).pvalue == 1
    with pytest.raises(ValueError, match="Too few rows"):
        two_sample_test(*rng.normal(size=(2, 2, *shape)), test)
    assert (
        two_sample_test(*rng.normal(size=(2, 2, *shape)), test, alpha=0.4).pvalue > 0.3
    )
    assert two_sample_test(
        *(rng.random((200, *shape)) < p for p in (0.3, 0.6)), test
    ).reject
    X, Y = rng.normal(size=(2, 40, *shape))
    expected = two_sample_test(X, Y, test).pvalue
    for unit in 1e-20, 1e20:
        scaled = two_sample_test(unit * X, unit * Y, test).pvalue
        assert scaled == pytest.approx(expected, abs=0.01)
    X[0] = 1e20
    assert two_sample_test(X, Y + 3, test).reject


@pytest.mark.parametrize("kind", KINDS)
def test_automatic_tests_explain_save_and_monitor(kind, rng, tmp_path):
    reference, X, Y = rng.normal(size=(3, 200, 6))
    Y[:, 2] *= 2.5
    test = auto(kind, n_references=64).fit(reference)
    found = test.explain(X, Y)
    assert (found.result.reject, found.attributions.argmax()) == (True, 2)
    package.save(test, tmp_path / "test")
    loaded = package.load(tmp_path / "test", test.encoder)
    assert loaded.test(X, Y).statistic == found.result.statistic
    monitor = package.DriftMonitor(test, random_state=0).fit(reference)
    assert (monitor.update(X).alarm, monitor.update(Y + 2).alarm) == (False, True)


@pytest.mark.parametrize("kind", KINDS)
def test_the_estimators_run_the_code_in_mmd(kind, data):
    steps = ["gaussian", "mmd_of_splits", "pvalue"]
    steps += ["squared_distances" if kind == "encoder" else "linearised_distances"]
    test = make(kind).fit(data[0])
    with cProfile.Profile() as profile:
        test.test(*data[1:])
    called = {entry.code for entry in profile.getstats()}
    assert {getattr(mmd, step).__code__ for step in steps} <= called


@pytest.mark.parametrize("kind", SINGLE)
@pytest.mark.parametrize(
    "bandwidth", [0.8, [0.5, 2.0], "median", "multiscale"], ids=str
)
def test_the_scale_multiplies_any_bandwidth(kind, bandwidth, data):
    reference, X, Y = data
    sigmas = 1.5 * make(kind, bandwidth=bandwidth).fit(reference).bandwidth_
    scaled = make(kind, bandwidth=bandwidth, bandwidth_scale=1.5).fit(reference)
    assert_allclose(scaled.bandwidth_, sigmas)
    expected = make(kind, bandwidth=sigmas).fit(reference).test(X, Y)
    assert scaled.test(X, Y).statistic == expected.statistic


@pytest.mark.parametrize("rule", ["auto", "local"])
def test_the_scale_reaches_the_bandwidths_that_the_samples_set(rule, data):
    tests = [make("encoder", bandwidth=rule, bandwidth_scale=s) for s in (1, 0.5)]
    usual, narrow = (test.fit(data[0]).test(*data[1:]).members for test in tests)
    assert_allclose(tests[1].bandwidth_, tests[0].bandwidth_ / 2)
    assert all(a.statistic != b.statistic for a, b in zip(usual, narrow, strict=True))


@pytest.mark.parametrize("scale", [0, -1, "auto", np.nan, True])
def test_a_bad_scale(scale, data):
    with pytest.raises(ValueError, match="bandwidth_scale must be a number"):
        make("encoder", bandwidth_scale=scale).fit(data[0])


def test_a_search_that_stops_at_the_edge_of_its_grid_says_so(rng):
    X, Y = 10 * rng.normal([[[0]], [[0.6]]], 1, (2, 300, 8))  # about 40 apart
    pipeline = make_pipeline(make("encoder", encoder="passthrough"))

    def notes(name, grid, fit=False):
        search = GridSearchCV(pipeline, {f"encoderkernelmmdtest__{name}": grid}, cv=2)
        if fit:
            search.fit(*stack_samples(X[:150], Y[:150]))
        result = two_sample_test(X[150:], Y[150:], search, random_state=0)
        return [note.message for note in result.notes if note.code == "grid_edge"]

    for fit in False, True:
        with pytest.warns(
            UserWarning, match=r"=10, the largest.*\d apart.*bandwidth_scale"
        ):
            assert notes("bandwidth", [6, 8, 10], fit)
    assert "=1, the largest" in notes("bandwidth_scale", [0.15, 0.2, 1])[0]
    # Rules have no place in the order of a grid.
    assert not notes("bandwidth", ["median", 50])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The estimator was fitted on rows")
@pytest.mark.parametrize("shape", [(6,), (130,), (4, 4)], ids=str)
@pytest.mark.parametrize("test", [EncoderKernelMMDTest, AnisotropicMMDTest])
def test_the_level_at_the_defaults(test, shape):
    def trial(rng, seed):
        X, Y = rng.normal(size=(15, *shape)), rng.normal(size=(45, *shape))
        if seed % 2:
            X, Y = X > 0.7, Y > 0.7
        own = test(n_permutations=99, random_state=seed)
        if seed % 3 == 0:  # some reference points are tested rows
            return (
                own.fit(np.r_[rng.normal(size=(30, *shape)), X[:2]]).test(X, Y).pvalue
            )
        return two_sample_test(X, Y, own).pvalue

    assert_uniform(simulate(trial, 400))


@pytest.mark.slow
def test_the_level_where_discrete_samples_are_read_one_by_one():
    """Rounding then goes with the sample, and no member may magnify it."""
    module = make("anisotropic").encoder

    def trial(rng, seed):
        X, Y = (np.float32(rng.random((n, 6)) < 0.3) for n in (333, 3900))
        test = AnisotropicMMDTest(module, n_references=24, n_permutations=99)
        return two_sample_test(X, Y, test, random_state=seed).pvalue

    assert_uniform(simulate(trial, 300))
