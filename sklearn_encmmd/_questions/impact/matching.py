"""The score to expect of new rows, from old labelled rows that are weighted to match them."""

import numpy as np
from scipy import optimize, special, stats
from sklearn.linear_model import RidgeCV
from sklearn.tree import ExtraTreeRegressor

from .inputs import Inputs
from .scoring import N_RESAMPLES, Estimate, Predictions, central

_N_TREES = 40
_ROWS_PER_TREE = 10_000
_REFERENCES = np.linspace(0, 1, 8)  # in quantiles of each code
_N_DRAWS = 60  # for a mean over draws, which needs fewer than an interval does


def match(
    predictions: Predictions,
    inputs: Inputs,
    y: np.ndarray,
    rng: np.random.Generator,
    skipped: np.ndarray | None = None,
) -> np.ndarray:
    """Weight the old rows, whose labels are `y`, to match the new ones that are not `skipped`.

    This is kernel mean matching. The weights need only balance what predicts the loss, so
    the codes are the model's outputs and predictions of its loss, and few weights are large.
    """
    n_old, outputs, features = len(y), predictions.outputs, []
    losses = np.abs(predictions.as_numbers(y) - outputs[:n_old]).sum(1)
    expected = _predicted_losses(inputs, outputs, losses, rng)
    if predictions.classes is not None:
        features = [predictions.as_numbers(predictions.of("predict"))]
        outputs = outputs[:, 1] if outputs.shape[1] == 2 else outputs.max(1)
    for code in np.column_stack([outputs, expected]).T:
        gaps = stats.rankdata(code)[:, None] / len(code) - _REFERENCES
        inside = code.clip(code[:n_old].min(), code[:n_old].max())
        features += [np.exp(-((gaps * len(_REFERENCES)) ** 2) / 2)]
        features += [inside / (inside.std() or np.inf)]
    # The forest is noisy, so matching on it alone would make up only part of a trend.
    trend = _trend_of_losses(inputs, losses)
    rows = np.column_stack([*features, trend / (trend.std() or np.inf)])
    new = rows[n_old:] if skipped is None else np.delete(rows[n_old:], skipped, axis=0)
    return balance(rows[:n_old] - new.mean(0), 10 / n_old)


def balance(gaps: np.ndarray, penalty: float) -> np.ndarray:
    """Minimise half the squared MMD, plus `penalty` times the weights' negative entropy.

    Each row of `gaps` is an old row's features less the new rows' mean. This is the dual.
    """

    def objective(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        logits = gaps @ slopes
        total = np.logaddexp.reduce(logits)
        gradient = np.exp(logits - total) @ gaps + penalty * slopes
        return total + penalty * slopes @ slopes / 2, gradient

    start = np.zeros(gaps.shape[1])
    slopes = optimize.minimize(objective, start, jac=True, method="L-BFGS-B").x
    return special.softmax(gaps @ slopes)


def _predicted_losses(
    inputs: Inputs, outputs: np.ndarray, losses: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Predict every row's loss, with the trees of a forest that have not seen that row."""
    rows = np.hstack([stats.rankdata(outputs, axis=0), *inputs.codes], dtype=np.float32)
    losses = losses / (losses.max() or 1.0)  # Trees take tiny differences for none.
    totals, counts = np.zeros((2, len(rows)))
    for seed in rng.integers(2**31, size=_N_TREES):
        # New rows skip as many trees as old ones, or their predictions would be smoother.
        unseen = rng.random(len(rows)) < 0.5
        seen = rng.permutation(np.flatnonzero(~unseen[: len(losses)]))[:_ROWS_PER_TREE]
        if len(seen):
            tree = ExtraTreeRegressor(
                min_samples_leaf=5, max_features=0.5, random_state=seed
            )
            totals += unseen * tree.fit(rows[seen], losses[seen]).predict(rows)
            counts += unseen
    return totals / counts.clip(1)


def _trend_of_losses(inputs: Inputs, losses: np.ndarray) -> np.ndarray:
    """Predict every row's loss as a linear function of its inputs, within the old range."""
    rows, n_old = np.hstack(inputs.codes, dtype=float), len(losses)
    rows = rows.clip(rows[:n_old].min(0), rows[:n_old].max(0))
    ridge = RidgeCV(n_old * np.logspace(-2, 2, 5))
    return rows @ ridge.fit(rows[:n_old], losses).coef_


def expected_score(
    predictions: Predictions,
    y: np.ndarray,
    weights: np.ndarray,
    novel: np.ndarray,
    rng: np.random.Generator,
) -> Estimate:
    """Predict the score that new labels will give, whatever those of the `novel` rows are.

    Rows are drawn by their weights, so the scorer need not take weights, or be a mean.
    """
    n_old, n_new, size = len(y), len(predictions.data) - len(y), 1 / (weights @ weights)

    def draw(chances: np.ndarray) -> np.ndarray:
        return rng.choice(n_old, n_new, p=chances / chances.sum())

    draws = (draw(weights) for _ in range(_N_DRAWS))
    usual = np.ma.masked_invalid([predictions.score_or_nan(d, y[d]) for d in draws])
    estimate = float(usual.mean()) if usual.count() else np.nan
    # The exponentials stand for the luck of the old sample, and the draw for the new one's.
    draws = (draw(weights * rng.exponential(size=n_old)) for _ in range(N_RESAMPLES))
    low, high = central([predictions.score_smoothed(d, y[d], size, rng) for d in draws])
    changes, places = [], n_old + novel
    for rows in (draw(weights) for _ in range(10 if len(novel) else 0)):
        kept, score = rows[len(novel) :], predictions.score_or_nan(rows, y[rows])
        for labels in _extreme_labels(predictions, y, places, rng):
            mixed = np.r_[kept, places], np.concatenate([y[kept], labels])
            changes.append(predictions.score_or_nan(*mixed) - score)
    low, high = low + np.nanmin([0, *changes]), high + np.nanmax([0, *changes])
    return Estimate(estimate, (float(min(low, estimate)), float(max(high, estimate))))


def _extreme_labels(
    predictions: Predictions, y: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return labellings, within the old range, that suit the predictions worst and best."""
    outputs, classes = predictions.outputs[rows], predictions.classes
    # These two are for scores such as roc_auc, which depend on the predictions' order.
    ranks = outputs[:, -1].argsort().argsort()
    ordered = np.sort(rng.choice(y, len(rows)), axis=0)
    labellings = [ordered[ranks], ordered[::-1][ranks]]
    if classes is not None:
        return [*labellings, classes[outputs.argmin(1)], classes[outputs.argmax(1)]]
    values, least, most = outputs.reshape(ordered.shape), y.min(0), y.max(0)
    farthest = np.where(values < least / 2 + most / 2, most, least)
    return [*labellings, farthest, values.clip(least, most)]
