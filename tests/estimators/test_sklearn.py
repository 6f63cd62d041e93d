"""The estimators inside scikit-learn's machinery."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_encmmd import (
    AggregatedMMDTest,
    AnisotropicMMDTest,
    Autoencoder,
    DriftMonitor,
    EncoderKernelMMDTest,
    GaussianMMDTest,
    ViewMMDTest,
    stack_samples,
    two_sample_test,
)

from ..oracles import ALL, make

TESTS = [EncoderKernelMMDTest, AnisotropicMMDTest, GaussianMMDTest, AggregatedMMDTest]
every = pytest.mark.parametrize("kind", ALL)


class AnyWidth(torch.nn.Module):
    def __init__(self):
        super().__init__()
        weights = torch.randn(64, 3, generator=torch.Generator().manual_seed(0))
        self.weights = torch.nn.Parameter(weights / 20)

    def forward(self, rows):
        return torch.nn.functional.elu(rows @ self.weights[: rows.shape[1]])


@parametrize_with_checks(
    [
        Autoencoder(max_epochs=2),
        DriftMonitor(),
        ViewMMDTest(),
        *(test() for test in TESTS),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@parametrize_with_checks(
    # All tests adopt a module alike, and these two also differentiate it or share it.
    [AnisotropicMMDTest(AnyWidth()), AggregatedMMDTest(encoder=AnyWidth())],
    expected_failed_checks=lambda _: {
        "check_estimators_overwrite_params": "a deep copy of a tensor hashes differently, "
        "even if untouched; test_encoders.py checks that the module is unchanged"
    },
)
def test_estimator_checks_with_a_weighted_module(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "estimator",
    [
        Autoencoder(max_epochs=1),
        AnisotropicMMDTest(
            PCA(2)
        ),  # It has the same `transform` as EncoderKernelMMDTest.
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
def test_feature_names_and_set_output(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


@pytest.mark.slow  # Each worker process imports torch.
@pytest.mark.parametrize("kind", ["encoder", "anisotropic"])
def test_parallel_search_over_a_pipeline(kind, rng):
    X, Y = rng.normal(size=(2, 400, 6))
    pipeline = make_pipeline(
        StandardScaler(), make(kind, encoder=torch.nn.Linear(6, 6))
    )
    name = f"{pipeline.steps[-1][0]}__bandwidth"
    searches = [
        GridSearchCV(
            pipeline, {name: [0.05, 1.0]}, cv=3, n_jobs=n_jobs, error_score="raise"
        )
        for n_jobs in (1, 2)
    ]
    for search in searches:
        search.fit(*stack_samples(X[:200], 1.5 * Y[:200]))
        assert search.best_params_ == {name: 1.0}
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in searches), rtol=1e-4)
    result = two_sample_test(X[200:], 1.5 * Y[200:], searches[1])
    assert result.reject
    assert not result.refitted


def test_score_prefers_the_powerful_bandwidth_not_the_largest_mmd(rng):
    reference, X, Y = rng.normal(size=(3, 200, 6))
    narrow, wide = (make("gaussian", bandwidth=b).fit(reference) for b in (0.5, 30.0))
    assert narrow.test(X, Y + 0.2).statistic > wide.test(X, Y + 0.2).statistic
    rows, labels = stack_samples(X, Y + 0.2)
    assert wide.score(rows, labels) > narrow.score(rows, labels) + 3


@every
@pytest.mark.parametrize("routing", [False, True])
def test_cross_validation(kind, routing, rng):
    X, Y = rng.normal(size=(2, 60, 6))
    pipeline = make_pipeline(StandardScaler(), make(kind, n_permutations=99))
    with sklearn.config_context(enable_metadata_routing=routing):
        same, different = (
            cross_validate(
                pipeline, *stack_samples(X, Y + shift), cv=2, error_score="raise"
            )
            for shift in (0, 2)
        )
    assert same["test_score"].max() < 4 < different["test_score"].min()


def test_groups_are_routed_to_score(rng):
    subjects = np.repeat(np.arange(40), 10)
    rows = rng.normal(size=(40, 6))[subjects] + rng.normal(0, 0.01, (400, 6))
    scores = []
    with sklearn.config_context(enable_metadata_routing=True):
        for request in False, True:
            test = make("gaussian").set_score_request(groups=request)
            folds = cross_validate(
                test,
                rows,
                subjects // 20,
                cv=GroupKFold(2),
                params={"groups": subjects},
            )
            scores.append(folds["test_score"].mean())
    assert scores[0] > 10
    assert abs(scores[1]) < 3


def test_a_fold_with_one_label_names_the_fix(data):
    with pytest.raises(ValueError, match="stack_samples"):
        make("gaussian").fit(data[0]).score(data[1], np.zeros(30))


@every
def test_clone_pickle_and_freezing_keep_the_answer(kind, data):
    reference, X, Y = data
    test = make(kind).fit(reference)
    expected = test.test(X, Y).null_distribution
    frozen = FrozenEstimator(test).fit(X, None)
    for same in clone(test).fit(reference), pickle.loads(pickle.dumps(test)), frozen:
        assert_array_equal(same.test(X, Y).null_distribution, expected)
    assert two_sample_test(X, Y, frozen).statistic == test.test(X, Y).statistic


@pytest.mark.parametrize("kind", ["gaussian", "aggregated"])
def test_testing_leaves_the_estimator_unchanged(kind, data):
    test = make(kind, random_state=np.random.RandomState(0)).fit(data[0])
    before = joblib.hash(test)
    assert test.test(*data[1:]).pvalue == two_sample_test(*data[1:], test).pvalue
    assert joblib.hash(test) == before


def test_transformer_encoders_are_cloned_unless_frozen(data):
    pca = PCA(2).fit(pd.DataFrame(data[1], columns=list("abcdef")))
    fitted = EncoderKernelMMDTest(pca).fit(data[0])
    frozen = EncoderKernelMMDTest(FrozenEstimator(pca)).fit(data[0])
    assert_allclose(fitted.encoder_.mean_, data[0].mean(0))
    assert_allclose(frozen.encoder_.mean_, data[1].mean(0))


@every
def test_unfitted(kind, data):
    with pytest.raises(NotFittedError):
        make(kind).test(*data[1:])


@every
def test_a_failed_fit_keeps_the_earlier_one(kind, data):
    test = make(kind).fit(data[0])
    expected = test.test(*data[1:]).statistic
    with pytest.raises(ValueError, match="NaN"):
        test.fit(np.full((9, 2), np.nan))
    assert test.test(*data[1:]).statistic == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[
            ("bandwidth", bad)
            for bad in (0, -1.0, np.nan, np.inf, "silverman", [], [1, 0], None)
        ],
        *[("n_references", bad) for bad in (0, 2.5, True)],
        *[("alpha", bad) for bad in (0, 1, 5, "0.05")],
        *[("encoder", bad) for bad in ("pca", PCA, np.sin)],
        *[("device", bad) for bad in ("tpu", "cuda:99")],
        ("n_permutations", 0),
        ("spectral_filter", "whiten"),
        ("covariance", "full"),
        ("calibration", None),
        ("n_jobs", 0),
        ("random_state", -1),
        ("verbose", "yes"),
    ],
)
def test_bad_parameters_are_named(name, value, data):
    with pytest.raises(ValueError, match=name):
        make("anisotropic", **{name: value}).fit(data[0])
