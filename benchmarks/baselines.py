"""Other two-sample tests, written from their formulas. Each returns a p-value."""

import warnings

import numpy as np
import torch
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier


def _rng(X):
    """Seed a test from its data, so that a rerun gives the same p-values."""
    return np.random.default_rng(
        np.frombuffer(X[:4].astype(float).tobytes(), np.uint32)
    )


def mmd_fuse(X, Y, n_permutations=499):
    """MMD-FUSE (Biggs, Schrab and Gretton, 2023), for samples of equal size."""
    n = len(X)
    pool = torch.from_numpy(np.concatenate([X, Y]).reshape(2 * n, -1)).float()
    signs = np.tile(np.repeat(np.float32([1, -1]), n), (n_permutations + 1, 1))
    signs[1:] = _rng(X).permuted(signs[1:], axis=1)
    signs = torch.from_numpy(signs)
    upper = tuple(torch.triu_indices(2 * n, 2 * n, 1))
    scores = []
    for norm in 1, 2:
        pairs = torch.pdist(pool, norm)
        distances = torch.zeros(2 * n, 2 * n).index_put_(upper, pairs)
        distances = distances + distances.T
        low, high = np.quantile(pairs[pairs > 0], [0.05, 0.95])
        for h in np.linspace(low / 2, 2 * high, 10):
            exponent = (
                distances * (2**0.5 / h) if norm == 1 else distances**2 / (2 * h * h)
            )
            gram = exponent.clamp_max_(40).neg_().exp_().fill_diagonal_(0)
            # With within + across = total and within - across = signed, the unbiased
            # MMD² is within / (n (n - 1)) - across / n².
            total = gram.sum(dtype=torch.float64)
            signed = (signs @ gram).mul_(signs).sum(1).double()
            mmd = (total + signed) / (2 * n * (n - 1)) - (total - signed) / (2 * n * n)
            scores.append(mmd / gram.norm())
    # At the published temperature its soft maximum is, in effect, the maximum.
    fused = torch.stack(scores).amax(0)
    return float((fused >= fused[0]).double().mean())


def classifier_test(X, Y):
    """Train an MLP on half of the rows, and rank its scores on the rest."""
    X, Y = (rows.reshape(len(rows), -1).astype(np.float32) for rows in (X, Y))
    half = len(X) // 2
    training = np.concatenate([X[:half], Y[:half]])
    mean, deviation = training.mean(0), training.std(0)
    deviation = deviation + 0.1 * np.median(deviation) + 1e-6
    seed = int(_rng(X).integers(2**31))
    network = MLPClassifier(
        (64,), max_iter=40, learning_rate_init=0.003, random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit((training - mean) / deviation, np.repeat([0, 1], half))
    x, y = (network.predict_proba((r[half:] - mean) / deviation)[:, 1] for r in (X, Y))
    return stats.mannwhitneyu(y, x, alternative="greater").pvalue


def each_column(X, Y):
    """KS or chi-square on each column of two frames and on its missingness, with Bonferroni."""
    in_y, pvalues = np.arange(len(X) + len(Y)) >= len(X), []

    def chi_square(values):
        places = np.unique(values, return_inverse=True)[1]
        counts = np.array(
            [np.bincount(places[own], None, places.max() + 1) for own in (in_y, ~in_y)]
        )
        return stats.chi2_contingency(counts).pvalue

    for name in X:
        values = _as_numbers(X[name], Y[name])
        known = ~np.isnan(values)
        if not known.all():
            pvalues.append(chi_square(known))
        if X[name].dtype.kind == "f":
            parts = values[known & in_y], values[known & ~in_y]
            pvalues.append(stats.ks_2samp(*parts, method="asymp").pvalue)
        else:
            pvalues.append(chi_square(np.nan_to_num(values, nan=-1)))
    return min(1.0, len(pvalues) * min(pvalues))


def boosted_trees(X, Y):
    """Train scikit-learn's trees on half of two frames, and rank their scores on the rest."""
    rows = np.column_stack([_as_numbers(X[name], Y[name]) for name in X])
    levels = np.array([X[name].dtype.kind != "f" for name in X])
    rows[:, levels] = rows[:, levels].clip(max=250)
    in_y, training = np.arange(len(rows)) >= len(X), np.arange(len(rows)) % 2 == 0
    model = HistGradientBoostingClassifier(categorical_features=levels, random_state=0)
    scores = model.fit(rows[training], in_y[training]).decision_function(
        rows[~training]
    )
    y, x = scores[in_y[~training]], scores[~in_y[~training]]
    return stats.mannwhitneyu(y, x, alternative="greater").pvalue


def _as_numbers(x, y):
    """Pool a column. Levels are ranked by their pooled counts, which is blind to the labels."""
    if x.dtype.kind == "f":
        return np.concatenate([x, y])
    missing = np.concatenate([x.isna(), y.isna()])
    names = np.concatenate([x.fillna(""), y.fillna("")]).astype(str)
    _, places, counts = np.unique(names, return_inverse=True, return_counts=True)
    return np.where(
        missing, np.nan, np.argsort(-counts, kind="stable").argsort()[places]
    )
