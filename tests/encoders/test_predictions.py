"""A fitted model's predictions as the encoder of raw frames."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression

from sklearn_encmmd import GaussianMMDTest, explain_difference, two_sample_test

from ..oracles import make
from ..questions.test_impact import diamonds, pipeline


def fitted(method, rng):
    X, price = diamonds(rng, 300)
    if method == "regressor":
        return pipeline(LinearRegression()).fit(X, price).predict
    model = pipeline(LogisticRegression(solver="liblinear"))
    return getattr(model.fit(X, np.where(price > 3000, "dear", "cheap")), method)


@pytest.mark.parametrize("method", ["regressor", "predict_proba", "decision_function"])
def test_the_statistic_is_that_of_the_predictions(method, rng):
    encoder, (X, _), (Y, _) = fitted(method, rng), diamonds(rng, 40), diamonds(rng, 40)
    bandwidth = float(encoder(X).std())
    direct = two_sample_test(
        encoder(X), encoder(Y), GaussianMMDTest(bandwidth=bandwidth)
    )
    result = two_sample_test(X, Y, GaussianMMDTest(encoder, bandwidth=bandwidth))
    assert_allclose(result.statistic, direct.statistic, rtol=1e-3)


@pytest.mark.parametrize("kind", ["gaussian", "encoder", "aggregated"])
def test_a_fitted_test_sees_changes_in_named_classes(kind, rng):
    (reference, _), (X, _), (Y, _) = (diamonds(rng, 100) for _ in range(3))
    test = make(kind, encoder=fitted("predict", rng)).fit(reference)
    assert not test.test(X, Y).reject
    assert test.test(X, Y.assign(carat=Y["carat"] * 3)).reject


def test_explanations_name_the_raw_column(rng):
    (X, _), (Y, _) = diamonds(rng, 150), diamonds(rng, 150)
    test = GaussianMMDTest(fitted("regressor", rng))
    explanation = explain_difference(X, Y.assign(carat=Y["carat"] * 3), test)
    assert explanation.findings[0].columns == ("carat",)
