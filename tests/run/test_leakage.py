"""Nothing learned may depend on which sample a row came from."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn import config_context
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder

from sklearn_encmmd import Autoencoder, stack_samples, two_sample_test

from ..oracles import ALL, assert_level, assert_uniform, make, simulate

REFITTED = "refitted on the pooled samples"
RETUNED = "tuned on half of the rows"


def search(**params):
    return GridSearchCV(
        make("gaussian", n_permutations=99), {"bandwidth": [1, 3]}, **{"cv": 2} | params
    )


@pytest.mark.parametrize("kind", ALL)
def test_fitting_on_one_sample_refits_a_copy(kind, data):
    _, X, Y = data
    test = make(kind).fit(X)
    for samples in (X, Y), (Y, X[::-1]), (Y, X[:12]), (Y[:9], Y[9:], X):
        with pytest.warns(UserWarning, match=REFITTED) as caught:
            assert test.test(*samples).refitted
        assert caught[0].filename == __file__
    assert not test.test(Y[:12], Y[12:]).refitted


@pytest.mark.parametrize("width", [1, 2, 6, 300])
@pytest.mark.parametrize(
    ("fitted", "tested"), [("f8", "f4"), ("f4", "f8"), ("f8", "f2"), ("f2", "f4")]
)
def test_detection_survives_a_cast(width, fitted, tested, rng):
    X, Y = rng.normal(3, 1, (2, 60, width))
    test = make("gaussian").fit(X[:40].astype(fitted))
    with pytest.warns(UserWarning, match=REFITTED):
        test.test(rng.permutation(X).astype(tested), Y.astype(tested))


def test_detection_in_discrete_data_and_of_a_few_points(rng):
    X, Y = rng.integers(2, size=(2, 100, 2))
    with pytest.warns(UserWarning, match=REFITTED):
        make("gaussian").fit(X).test(X, Y)
    X, Y = rng.normal(size=(20, 6)), rng.normal(size=(200, 6))
    result = make("encoder").fit(X[:2]).test(X, Y)
    assert not result.refitted
    assert "2 of the tested rows" in {n.code: n.message for n in result.notes}["held"]


def test_held_rows_keep_their_labels_in_every_split(rng):
    X, Y = rng.normal(size=(2, 5, 6))
    result = make("gaussian").fit(np.r_[X[:1], rng.normal(size=(30, 6))]).test(X, Y)
    assert result.exhaustive
    assert len(result.null_distribution) + 1 == math.comb(9, 4)


@pytest.mark.parametrize("width", [1, 2, 6])
def test_separate_and_pooled_references_are_used_as_they_are(width, rng):
    reference, X, Y = rng.normal(size=(3, 500, width))
    pool = np.r_[X, Y + 2]
    for rows in reference, pool, rng.permutation(pool)[:51]:
        assert not make("gaussian").fit(rows).test(X, Y + 2).refitted


@pytest.mark.filterwarnings(f"ignore:.*{REFITTED}")
def test_level_after_fitting_on_one_sample():
    def trial(rng, seed):
        X, Y = rng.normal(size=(20, 6)), rng.normal(size=(100, 6))
        test = make(
            "anisotropic" if seed % 2 else "encoder",
            encoder="passthrough",
            bandwidth=0.4,
            n_permutations=99,
            random_state=seed,
        )
        valid = test.fit(X).test(X, Y).pvalue
        test._memory = replace(test._memory, fingerprints=None)
        return valid, test.test(X, Y).pvalue

    valid, naive = simulate(trial, 100).T
    assert_uniform(valid)
    assert np.mean(naive <= 0.05) > 0.9


def test_a_pipeline_is_refitted_whole():
    def trial(rng, seed):
        # Components fitted on X alone give X the larger variance.
        X, Y = rng.normal(size=(2, 40, 100)).astype(np.float32)
        pca = PCA(5, svd_solver=["full", "randomized"][seed % 2], random_state=seed)
        pipeline = make_pipeline(
            StandardScaler(), pca, make("gaussian", n_permutations=99)
        )
        with pytest.warns(UserWarning, match=REFITTED):
            result = two_sample_test(X, Y, pipeline.fit(X), random_state=seed)
        assert result.refitted
        return result.pvalue

    assert_uniform(simulate(trial, 50))


@pytest.mark.parametrize("where", ["encoder", "step", "member"])
def test_a_frozen_autoencoder_trained_on_one_sample_is_retrained(where, data):
    reference, X, Y = data
    frozen = FrozenEstimator(Autoencoder(2, max_epochs=2, random_state=0).fit(X))
    estimator = {
        "encoder": make("encoder", encoder=frozen),
        "step": make_pipeline(frozen, make("gaussian")),
        "member": make("aggregated", tests=[("a", make("encoder", encoder=frozen))]),
    }[where]
    with pytest.warns(UserWarning, match=REFITTED):
        assert two_sample_test(X, Y, estimator).refitted
    with pytest.warns(UserWarning, match=REFITTED):
        assert two_sample_test(X, Y, estimator.fit(reference)).refitted
    assert not two_sample_test(Y[:12], Y[12:], estimator).refitted


@pytest.mark.parametrize("discrete", [False, True])
def test_a_search_is_not_tested_on_the_rows_that_it_scored(discrete, rng):
    X, Y = rng.integers(3, size=(2, 60, 2)) if discrete else rng.normal(size=(2, 60, 2))
    fitted = search().fit(*stack_samples(X, Y))
    with pytest.warns(UserWarning, match=RETUNED):
        result = two_sample_test(X, Y, fitted)
    assert result.refitted
    assert result.sample_sizes == (30, 30)
    with pytest.warns(UserWarning, match="with bandwidth as before the search"):
        result = fitted.best_estimator_.test(X, Y)
    untuned = two_sample_test(X, Y, fitted.estimator)
    assert (result.statistic, result.pvalue) == (untuned.statistic, untuned.pvalue)
    with pytest.warns(UserWarning, match="together with their sample labels"):
        assert not make("gaussian").fit(*stack_samples(X, Y)).test(X, Y).refitted


def test_an_unrelated_target_is_no_leak(data, rng):
    pool = np.r_[data[1], data[2]]
    for y in rng.integers(2, size=55), rng.normal(size=55):
        assert not make("gaussian").fit(pool, y).test(*data[1:]).refitted


def test_a_supervised_step_is_tuned_on_other_rows():
    def trial(rng, seed):
        X, Y = rng.normal(size=(2, 30, 200))
        pipeline = make_pipeline(SelectKBest(k=3), make("gaussian", n_permutations=99))
        return two_sample_test(X, Y, pipeline, random_state=seed).pvalue

    assert_uniform(simulate(trial, 100))


@pytest.mark.parametrize(
    "design", ["groups", "paired", pytest.param("block_size", marks=pytest.mark.slow)]
)
def test_an_unfitted_search_splits_between_dependent_rows(design):
    def trial(rng, seed):
        subjects = np.repeat(np.arange(48), 3)
        X, Y = np.split(
            rng.normal(size=(48, 2))[subjects] + rng.normal(0, 0.1, (144, 2)), 2
        )
        options = {
            "groups": {"groups": np.split(subjects, 2)},
            "paired": {"paired": True, "block_size": 3},
            "block_size": {"block_size": 3},
        }[design]
        result = two_sample_test(
            X, Y, search(cv=GroupKFold(2)), random_state=seed, **options
        )
        assert result.sample_sizes == (36, 36)
        return result.pvalue

    assert_level(simulate(trial, 30))


def test_a_large_constant_column_does_not_hide_a_leak(rng):
    X, Y = rng.normal(size=(2, 60, 6)).astype(np.float32)
    X[:, 0] = Y[:, 0] = 10_000.1
    for dtype in "f4", "f8":
        with pytest.warns(UserWarning, match=REFITTED):
            make("gaussian").fit(X[:50].astype(dtype)).test(X, Y)


@pytest.mark.parametrize("width", [3, 6])
def test_drift_in_counts_is_not_taken_for_a_leak(width, rng):
    reference, X = rng.poisson(2, (2, 300, width))
    Y = rng.poisson(3, (300, width))
    assert not make("gaussian").fit(reference).test(X, Y).refitted
    with pytest.warns(UserWarning, match=REFITTED):
        make("gaussian").fit(X[:200]).test(X, Y)


@pytest.mark.parametrize("where", ["pca", "pipeline", "steps", "member named encoder"])
def test_other_frozen_transformers_fitted_on_one_sample(where, data):
    reference, X, Y = data
    scaler = StandardScaler().fit(reference)
    autoencoder = Autoencoder(2, max_epochs=2, random_state=0).fit(scaler.transform(X))
    pca = FrozenEstimator(PCA(2).fit(X))
    estimator = {
        "pca": make("gaussian", encoder=pca),
        "pipeline": make(
            "gaussian", encoder=FrozenEstimator(make_pipeline(scaler, autoencoder))
        ),
        "steps": make_pipeline(
            *map(FrozenEstimator, (scaler, autoencoder)), make("gaussian")
        ),
        "member named encoder": make(
            "aggregated", tests=[("encoder", make("gaussian", encoder=pca))]
        ),
    }[where].fit(reference)
    with pytest.warns(UserWarning, match=REFITTED):
        assert two_sample_test(X, Y, estimator).refitted
    assert not two_sample_test(-X, Y, estimator).refitted


@pytest.mark.parametrize("step", [SelectKBest(k=1), TargetEncoder()])
def test_a_fitted_supervised_step_is_retuned(step, rng):
    X, Y = rng.integers(100, size=(2, 80, 2))
    pipeline = make_pipeline(step, make("gaussian")).fit(*stack_samples(X, Y))
    with pytest.warns(UserWarning, match=RETUNED):
        assert two_sample_test(X, Y, pipeline).sample_sizes == (40, 40)


def test_a_step_that_couples_rows_sees_the_whole_pool(data):
    standardise = FunctionTransformer(stats.zscore)
    assert two_sample_test(
        data[1], data[2] + 2, make_pipeline(standardise, make("gaussian"))
    ).reject
    with pytest.raises(ValueError, match="couples rows"):
        make("gaussian", encoder=standardise).fit(data[0])


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_with_any_splitter_gives_one_answer(routing, data):
    groups = [np.arange(30), np.arange(30, 55)]
    with config_context(enable_metadata_routing=routing):
        for cv in GroupKFold(2), StratifiedKFold(2, shuffle=True):
            before = np.random.get_state()[2]  # noqa: NPY002
            results = [
                two_sample_test(*data[1:], search(cv=cv), groups=groups, random_state=0)
                for _ in range(2)
            ]
            assert results[0].statistic == results[1].statistic
            assert np.random.get_state()[2] == before  # noqa: NPY002
