"""Local bandwidths, and the mollifier."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from torch import nn

import sklearn_encmmd as mmd

from ..oracles import assert_uniform, encode, finite_differences, make, simulate

KINDS = ["encoder", "anisotropic"]


def squares(kind, test, rows, reference, strength):
    """The mollified squared distances to the reference points, from their formula."""

    def parts(rows):
        points = test.references_
        if kind == "encoder":
            own = cdist(encode(test.encoder, rows), encode(test.encoder, points)) ** 2
        else:
            gaps = [(rows - r) @ finite_differences(test.encoder, r).T for r in points]
            own = np.square(gaps).sum(2).T
        return own, cdist(rows, points) ** 2

    medians = [np.median(part[part > 1e-12]) for part in parts(reference)]
    own, plain = parts(rows)
    return own + strength * medians[0] / medians[1] * plain


@pytest.mark.parametrize("kind", KINDS)
def test_the_mollified_statistic_is_its_formula(kind, data):
    reference, X, Y = data
    test = make(kind, mollifier=0.7, bandwidth=1.3).fit(reference)
    x, y = (
        np.exp(-squares(kind, test, rows, reference, 0.7) / (2 * 1.3**2)).mean(0)
        for rows in (X, Y)
    )
    assert test.test(X, Y).statistic == pytest.approx(np.mean((x - y) ** 2), rel=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_local_bandwidths_are_distances_to_neighbours(kind, data):
    reference, X, Y = data
    test = make(kind, bandwidth="local", n_references=10).fit(reference)
    # Each point is its own nearest row, and has only 39 others.
    ordered = np.sort(squares(kind, test, reference, reference, 2), axis=0)
    assert_allclose(test.bandwidth_**2, ordered[[4, 16, 39]], rtol=1e-4)
    own = squares(kind, test, X, reference, 2)
    expected = np.hstack([np.exp(-own / (2 * sigmas**2)) for sigmas in test.bandwidth_])
    assert_allclose(test.transform(X), expected / np.sqrt(30), rtol=1e-3, atol=1e-7)

    pooled = squares(kind, test, np.r_[X, Y], reference, 2)
    features = np.exp(-pooled / (2 * np.sort(pooled, axis=0)[15]))
    features = (features - features.mean(0)) / features.std(0)
    covariance, gap = (
        np.cov(features.T, ddof=0),
        features[:30].mean(0) - features[30:].mean(0),
    )
    ridge = 1e-3 * np.linalg.eigvalsh(covariance)[-1] * np.eye(10)
    member = test.test(X, Y).members[1]
    assert member.name.startswith("neighbour=16")
    assert member.statistic == pytest.approx(
        gap @ np.linalg.solve(covariance + ridge, gap), 1e-3
    )


@pytest.mark.parametrize("kind", KINDS)
def test_the_mollifier_sees_along_the_null_space(kind, rng):
    first = nn.Linear(6, 1, bias=False)
    first.weight.data = torch.eye(1, 6)
    X = rng.normal(size=(100, 6))
    Y = X + [0, 1, 1, 1, 1, 1]  # the encoder sees only the first column
    for options, reject in [
        ({}, False),
        ({"mollifier": 1}, True),
        ({"bandwidth": "local"}, True),
        ({"bandwidth": "local", "mollifier": 0}, False),
    ]:
        assert (
            mmd.two_sample_test(X, Y, make(kind, encoder=first, **options)).reject
            == reject
        )


@pytest.mark.parametrize("kind", KINDS)
def test_local_tests_search_explain_save_and_monitor(kind, rng, tmp_path):
    reference, X, Y = rng.normal(size=(3, 200, 6))
    Y[:, 2] *= 2.5
    test = make(kind, bandwidth="local", n_references=64)
    search = GridSearchCV(
        test, {"bandwidth": ["local", 1e3], "mollifier": [0, 2]}, cv=2
    )
    assert search.fit(*mmd.stack_samples(X, Y)).best_params_["mollifier"] == 2
    found = test.fit(reference).explain(X, Y)
    assert (found.result.reject, found.attributions.argmax()) == (True, 2)
    mmd.save(test, tmp_path / "test")
    loaded = mmd.load(tmp_path / "test", test.encoder)
    assert loaded.test(X, Y).statistic == found.result.statistic
    monitor = mmd.DriftMonitor(test, random_state=0).fit(reference)
    assert (monitor.update(X).alarm, monitor.update(Y).alarm) == (False, True)


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_local_tests_ignore_the_unit(scale, data):
    test = make("encoder", encoder="passthrough", bandwidth="local")
    expected = mmd.two_sample_test(*data[1:], test).pvalue
    scaled = mmd.two_sample_test(*(scale * own for own in data[1:]), test).pvalue
    assert scaled == pytest.approx(expected, abs=0.005)


def test_local_tests_take_ties_and_tiny_samples(rng):
    test = make("encoder", encoder="passthrough", bandwidth="local")
    assert mmd.two_sample_test(np.ones((9, 2)), np.ones((9, 2)), test).pvalue == 1
    assert mmd.two_sample_test(
        *(rng.random((200, 2)) < p for p in (0.05, 0.3)), test
    ).reject
    assert mmd.two_sample_test(*rng.normal([[[0]], [[9]]], 1, (2, 6, 2)), test).reject


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("gaussian", {"bandwidth": "local"}, "'median', 'multiscale', a positive"),
        ("encoder", {"mollifier": -1}, "mollifier must be"),
        ("encoder", {"mollifier": True}, "mollifier must be"),
        (
            "encoder",
            {"bandwidth": "local", "calibration": "asymptotic"},
            "single bandwidth",
        ),
    ],
)
def test_bad_options(kind, options, message, data):
    with pytest.raises(ValueError, match=message):
        make(kind, **options).fit(data[0])


@pytest.mark.slow
@pytest.mark.filterwarnings(
    "ignore:The estimator was fitted on rows"
)  # binary rows repeat
@pytest.mark.parametrize("kind", KINDS)
def test_the_level_of_local_tests(kind):
    def trial(rng, seed):
        X, Y = rng.normal(size=(15, 6)), rng.normal(size=(70, 6))
        if seed % 2:
            X, Y = X > 0.7, Y > 0.7
        test = make(kind, bandwidth="local", n_permutations=99, random_state=seed)
        if seed % 3 == 0:  # some reference points are tested rows
            return test.fit(np.r_[rng.normal(size=(30, 6)), X[:2]]).test(X, Y).pvalue
        return mmd.two_sample_test(X, Y, test).pvalue

    assert_uniform(simulate(trial, 500))
