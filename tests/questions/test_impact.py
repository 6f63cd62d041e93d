"""model_impact: scores against scikit-learn's, estimates against the truth, and blame."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import check_scoring, get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

from sklearn_encmmd import model_impact
from sklearn_encmmd._data.datasets import Array
from sklearn_encmmd._data.table import Table
from sklearn_encmmd._questions.impact.checks import require_held_out
from sklearn_encmmd._questions.impact.inputs import Inputs
from sklearn_encmmd._questions.impact.matching import balance, expected_score, match
from sklearn_encmmd._questions.impact.scoring import Predictions, measured_fall

MAE = "neg_mean_absolute_error"


def diamonds(rng, n):
    """Stones whose price comes from their weight and cut, and hardly from their table."""
    carat, cut = rng.lognormal(-0.4, 0.5, n), rng.choice(["fair", "good", "ideal"], n)
    table, length = (
        rng.normal(57, 2, n).round(),
        carat ** (1 / 3) * rng.normal(6, 0.2, n),
    )
    price = 4000 * carat**1.5 * np.where(cut == "ideal", 1.3, 1) - 10 * (table - 57)
    rows = pd.DataFrame({"table": table, "cut": cut, "carat": carat, "length": length})
    return rows, price * rng.normal(1, 0.08, n)


def pipeline(last):
    levels = OneHotEncoder(handle_unknown="ignore"), ["cut"]
    return make_pipeline(make_column_transformer(levels, remainder="passthrough"), last)


@pytest.fixture(scope="module")
def pricing():
    last = HistGradientBoostingRegressor(max_iter=15, learning_rate=0.3)
    return pipeline(last).fit(*diamonds(np.random.default_rng(1), 3000))


def noisy(rng, n, shift=0.0):
    """The noise grows with the second column, which the best model does not use."""
    X = rng.normal(size=(n, 2))
    X[:, 1] += shift
    return X, 2 * X[:, 0] + np.exp(X[:, 1] / 2) * rng.normal(size=n)


def classes(rng, n, shift=0.0):
    X = rng.normal(size=(n, 2))
    X[:, 0] += shift
    return X, (rng.random(n) < special.expit(2 * X[:, 0])) * 1


LINE = LinearRegression().fit(np.eye(3)[:, :2], [2, 0, 0])
LOGIT = LogisticRegression().fit(*classes(np.random.default_rng(1), 500))


def prepared(model, rows, n_old, scorer, rng):
    predictions = Predictions(model, Array("X", rows), scorer)
    table = Table.of_numbers(range(rows.shape[1]), rows)
    return predictions, Inputs.learn(predictions, table, n_old, rng)


def mae(model, X, y):
    return -np.abs(model.predict(X) - y).mean()


@pytest.mark.parametrize("labelled", [True, False])
def test_a_rare_harmful_fault_is_blamed_before_a_common_harmless_one(
    pricing, labelled, rng
):
    (X, y_x), (clean, y_y) = diamonds(rng, 600), diamonds(rng, 600)
    harmless = clean.assign(table=clean["table"] + 2)
    Y = harmless.assign(carat=clean["carat"] * np.where(np.arange(600) < 24, 10, 1))
    impact = model_impact(
        pricing, X, Y, y_x=y_x, y_y=y_y if labelled else None, scoring=MAE
    )
    assert impact.columns[0].name == "carat"
    assert impact.findings[0].finding.columns == ("carat",)
    assert {c.name for c in impact.columns if c.changed} == {"carat", "table"}
    assert set(impact.novel_rows) <= set(range(24))
    assert impact.novel_share > 0.03
    harm = mae(pricing, harmless, y_y) - mae(pricing, Y, y_y)
    assert impact.columns[0].effect == pytest.approx(harm, rel=0.3)
    assert impact.columns[1].effect < harm / 4
    low, high = impact.after.interval
    assert low < mae(pricing, Y, y_y) < high
    assert impact.reject == labelled
    assert ("assumes that labels depend" in repr(impact)) != labelled
    if labelled:
        assert impact.unexplained.interval[0] > 0


@pytest.mark.slow
def test_a_harmless_change_is_no_fall(pricing, rng):
    (X, y_x), (Y, y_y) = diamonds(rng, 400), diamonds(rng, 400)
    Y["table"] += 2
    impact = model_impact(pricing, X, Y, y_x=y_x, y_y=y_y, scoring=MAE, tolerance=200)
    assert not impact.reject
    assert repr(impact).startswith("A fall by more than 200 is ruled out.")


@pytest.mark.parametrize(
    "scoring", ["f1", "roc_auc", "neg_log_loss", check_scoring(LOGIT), mae]
)
def test_stored_predictions_score_as_the_model_does(scoring, rng):
    (X, y), rows, scorer = (
        classes(rng, 50),
        rng.integers(50, size=30),
        get_scorer(scoring),
    )
    stored = Predictions(LOGIT, Array("X", X), scorer).score(rows, y[rows])
    assert stored == pytest.approx(scorer(LOGIT, X[rows], y[rows]))


def test_the_weights_minimise_their_objective(rng):
    gaps = rng.normal(0.3, 1, (12, 3))

    def objective(logits):
        weights = special.softmax(logits)
        return np.square(weights @ gaps).sum() / 2 - 0.2 * special.entr(weights).sum()

    direct = special.softmax(optimize.minimize(objective, np.zeros(12)).x)
    assert_allclose(balance(gaps, 0.2), direct, atol=1e-3)


@pytest.mark.slow
def test_the_fall_is_split_between_the_mix_and_the_rest(rng):
    (X, y_x), (Y, y_y) = noisy(rng, 3000), noisy(rng, 1500, shift=1)
    # The mean of |N(0, 1)| exp(N(shift, 1) / 2) is this times exp(shift / 2).
    error = np.sqrt(2 / np.pi) * np.exp(1 / 8)
    for labels in y_y, y_y + 3:
        impact = model_impact(LINE, X, Y, y_x=y_x, y_y=labels, scoring=MAE)
        assert impact.reject
        assert impact.before.estimate == pytest.approx(mae(LINE, X, y_x))
        assert impact.after.estimate == pytest.approx(mae(LINE, Y, labels))
        assert impact.explained.estimate == pytest.approx(
            error * np.expm1(0.5), abs=0.15
        )
        parts = impact.explained.estimate + impact.unexplained.estimate
        assert parts == pytest.approx(impact.fall.estimate)
        assert (impact.unexplained.interval[0] > 0) == (labels is not y_y)


@pytest.mark.parametrize(
    ("model", "draw", "scoring"), [(LINE, noisy, mae), (LOGIT, classes, mae)]
)
def test_novel_rows_widen_the_interval(model, draw, scoring, rng):
    (X, y), widths = draw(rng, 300), []
    for count in 0, 30, 150:
        rows = np.r_[X, draw(rng, 300)[0]]
        rows[300 : 300 + count, 0] += 12
        predictions, inputs = prepared(model, rows, 300, get_scorer(scoring), rng)
        novel, weights = inputs.novel_rows(rng), match(predictions, inputs, y, rng)
        assert len(novel) == pytest.approx(count, abs=3)
        widths.append(
            np.ptp(expected_score(predictions, y, weights, novel, rng).interval)
        )
    assert widths[2] > 1.5 * widths[1] > 2 * widths[0]


@pytest.mark.slow
def test_a_new_level_is_novel_however_little_the_old_ones_matter(rng):
    (X, _), (Y, _) = diamonds(rng, 200), diamonds(rng, 200)
    model = pipeline(LinearRegression()).fit(X, X["carat"] + rng.normal(0, 0.01, 200))
    X, y = diamonds(rng, 200)
    Y.loc[:49, "cut"] = "rough"
    impact = model_impact(model, X, Y, y_x=y)
    assert set(impact.novel_rows) >= set(range(50))
    assert impact.novel_share == pytest.approx(0.25, abs=0.02)


@pytest.mark.slow
def test_labels_name_a_column_that_looks_the_same(rng):
    train, X, Y = rng.normal(size=(3, 300, 3))
    model = LinearRegression().fit(train, train.sum(1))
    y_x, y_y = (rows.sum(1) + rng.normal(0, 0.3, 300) for rows in (X, Y))
    Y[:, 2] = rng.permutation(Y[:, 2])
    first = model_impact(model, X, Y, y_x=y_x, y_y=y_y, scoring=mae).columns[0]
    assert (first.name, first.changed) == (2, False)


def test_a_few_right_answers_leave_doubt(rng):
    X, Y = rng.normal(size=(2, 20, 2))
    labels = {"y_x": LOGIT.predict(X), "y_y": LOGIT.predict(Y)}
    impact = model_impact(LOGIT, X, Y, **labels, scoring=mae, tolerance=0.05)
    assert impact.after.interval[0] <= -0.1
    assert "neither shown nor ruled out" in repr(impact)


@pytest.mark.slow
def test_the_same_rows_are_no_fall_in_any_library(pricing, rng):
    X, y = diamonds(rng, 100)
    frame = pl.DataFrame(X.to_dict("list"))
    first, second = (
        model_impact(pricing, rows, rows[::-1], y_x=y, y_y=y[::-1], random_state=0)
        for rows in (X.set_axis([7] * 100), frame)
    )
    assert repr(first) == repr(second)
    assert first.fall.estimate == pytest.approx(0, abs=1e-12)
    assert (first.reject, first.findings, first.novel_share) == (False, (), 0)


@pytest.mark.slow
def test_categories_stay_categories(rng):
    class Strict(HistGradientBoostingRegressor):
        def predict(self, X):
            assert X["cut"].dtype == "category"
            return super().predict(X)

    (train, y), (X, y_x), (Y, _) = (diamonds(rng, 200) for _ in range(3))
    train, X, Y = (r.astype({"cut": "category"}) for r in (train, X, Y[Y["cut"] < "i"]))
    impact = model_impact(Strict(max_iter=10).fit(train, y), X, Y, y_x=y_x)
    assert impact.columns[0].name == "cut"


@pytest.mark.slow
def test_texts_with_three_named_classes_and_no_probabilities(rng):
    def reviews(words):
        y = rng.choice(["bad", "fine", "good"], 60)
        extras = rng.choice(["the", "film", "was", "very", "plot", "so"], (60, 6))
        return [
            f"{' '.join(e)} {words.get(c, c)}" for e, c in zip(extras, y, strict=True)
        ], y

    model = make_pipeline(CountVectorizer(), LinearSVC()).fit(*reviews({}))
    (X, y_x), (Y, y_y) = reviews({}), reviews({"good": "sick", "bad": "mid"})
    impact = model_impact(model, X, Y, y_x=y_x, y_y=pd.Series(y_y), scoring="f1_macro")
    assert impact.reject
    assert impact.after.estimate == get_scorer("f1_macro")(model, Y, y_y)


def test_training_rows_are_recognised(rng):
    (X, y), (Y, _) = noisy(rng, 800), noisy(rng, 50)
    with pytest.raises(ValueError, match=r"trained on X.*held out"):
        model_impact(RandomForestRegressor(10, random_state=0).fit(X, y), X, Y, y_x=y)
    with pytest.warns(UserWarning, match="labels of X exactly"):
        model_impact(DecisionTreeRegressor().fit(X, y), X, Y, y_x=y)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"model": KMeans()}, TypeError, "classifier or regressor"),
        ({"model": LOGIT.predict}, TypeError, "classifier or regressor"),
        ({"model": LogisticRegression()}, NotFittedError, "not fitted"),
        ({"y_x": [0, 1]}, ValueError, "y_x must have a label for each of the 20 rows"),
        ({"y_y": [None, 1] * 10}, ValueError, "y_y has missing labels"),
        ({"y_y": ["no", "yes"] * 10}, ValueError, r"classes are \[0, 1\]"),
        ({"tolerance": -1}, ValueError, "tolerance must be"),
        ({"scoring": ["f1", "accuracy"]}, ValueError, "one scorer"),
        ({"Y": np.ones((3, 2))}, ValueError, "at least 10"),
    ],
)
def test_bad_input(arguments, error, message, rng):
    X, y = classes(rng, 20)
    with pytest.raises(error, match=message):
        model_impact(**{"model": LOGIT, "X": X, "Y": X + 1, "y_x": y} | arguments)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_old", "n_new", "old_spread", "new_spread"),
    [(200, 15, 1.5, 1.5), (15, 200, 1.5, 1.5), (200, 15, 0.2, 1.0)],
)
def test_level_with_heavy_tailed_errors(n_old, n_new, old_spread, new_spread, rng):
    """The errors are lognormal, with a mean of 1 in both samples."""
    spreads, rejections = np.repeat([old_spread, new_spread], [n_old, n_new]), 0
    model = LinearRegression().fit([[0]], [0])
    predictions = Predictions(model, Array("X", np.zeros((len(spreads), 1))), mae)
    for _ in range(200):
        y = rng.lognormal(-(spreads**2) / 2, spreads)
        rejections += measured_fall(predictions, n_old, y, rng)[2].interval[0] > 0
    assert rejections <= 10


@pytest.mark.slow
def test_intervals_cover_under_covariate_shift_and_fresh_rows_pass(rng):
    def f1(model, X, y):
        guesses = model.predict(X)
        return 2 * (guesses @ y) / (guesses.sum() + y.sum())

    covered = []
    for model, draw, scorer in [(LINE, noisy, mae), (LOGIT, classes, f1)] * 60:
        (X, y_x), (Y, y_y) = draw(rng, 500), draw(rng, 250, shift=0.8)
        predictions, inputs = prepared(model, np.r_[X, Y], 500, scorer, rng)
        require_held_out(predictions, inputs, y_x, rng)
        weights, novel = match(predictions, inputs, y_x, rng), inputs.novel_rows(rng)
        low, high = expected_score(predictions, y_x, weights, novel, rng).interval
        covered.append(low <= scorer(model, Y, y_y) <= high)
    assert np.mean(covered) >= 0.9
