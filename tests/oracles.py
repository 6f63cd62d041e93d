"""The formulas, in float64 and without shortcuts, and tools for simulations."""

import copy

import numpy as np
import pandas as pd
import torch
from scipy import stats
from scipy.spatial.distance import cdist
from torch import nn

from sklearn_encmmd import (
    AggregatedMMDTest,
    AnisotropicMMDTest,
    EncoderKernelMMDTest,
    GaussianMMDTest,
)

SINGLE = ["encoder", "anisotropic", "gaussian"]
ALL = [*SINGLE, "aggregated"]
# These options halve the time of a small default test, whose p-value can still be 0.005.
QUICKLY = {"n_permutations": 199, "random_state": 0}


def mlp(width=6, latent=3):
    with torch.random.fork_rng():
        torch.manual_seed(width)
        return nn.Sequential(nn.Linear(width, 12), nn.Tanh(), nn.Linear(12, latent))


def make(kind, width=6, **params):
    """Return a seeded test that needs no training, and by default has a formula here."""
    params.setdefault("random_state", 0)
    if kind in ("encoder", "anisotropic"):
        params = {"encoder": mlp(width), "bandwidth": "median"} | params
    return {
        "encoder": EncoderKernelMMDTest,
        "anisotropic": AnisotropicMMDTest,
        "gaussian": GaussianMMDTest,
        "aggregated": AggregatedMMDTest,
    }[kind](**params)


def encode(module, rows):
    if not isinstance(module, nn.Module):
        return np.asarray(rows, float)
    with torch.no_grad():
        exact = copy.deepcopy(module).double().eval()
        return exact(torch.tensor(np.asarray(rows, float))).flatten(1).numpy()


def finite_differences(module, point, step=1e-5):
    nudges = step * np.eye(point.size).reshape(-1, *point.shape)
    return (encode(module, point + nudges) - encode(module, point - nudges)).T / (
        2 * step
    )


def affinities(test, rows):
    """φ(r, x) for a fitted reference-kernel test, shape (rows, references)."""
    points = test.references_.astype(float)
    if isinstance(test, AnisotropicMMDTest):
        squares = np.transpose(
            [
                (((rows - r) @ finite_differences(test.encoder, r).T) ** 2).sum(1)
                for r in points
            ]
        )
    else:
        squares = cdist(encode(test.encoder, rows), encode(test.encoder, points)) ** 2
    return np.exp(-squares / (2 * test.bandwidth_**2))


def gram(test, rows):
    if isinstance(test, GaussianMMDTest):
        codes = encode(test.encoder, rows)
        return np.exp(-(cdist(codes, codes) ** 2) / (2 * test.bandwidth_**2))
    features = affinities(test, rows)
    return features @ features.T / features.shape[1]


def mmd_of_gram(kernel, x, y):
    within = kernel[np.ix_(x, x)].mean() + kernel[np.ix_(y, y)].mean()
    return within - 2 * kernel[np.ix_(x, y)].mean()


def statistic(test, X, Y):
    """The thesis's Algorithm 1, or its Remark 5."""
    if isinstance(test, GaussianMMDTest):
        index = np.arange(len(X) + len(Y))
        return mmd_of_gram(gram(test, np.r_[X, Y]), index[: len(X)], index[len(X) :])
    return np.mean((affinities(test, X).mean(0) - affinities(test, Y).mean(0)) ** 2)


def simulate(trial, n_trials, first=0):
    """Return the outcomes of `trial(rng, seed)`."""
    return np.array(
        [
            trial(np.random.default_rng([7, i]), i)
            for i in range(first, first + n_trials)
        ]
    )


def assert_level(pvalues, alphas=(0.01, 0.05, 0.25)):
    """Fail if rejections are more than a valid test gives 999 times in 1,000."""
    for alpha in alphas:
        assert np.sum(pvalues <= alpha) <= stats.binom.ppf(0.999, len(pvalues), alpha)


def assert_uniform(pvalues):
    """Fail if the test is liberal, or so conservative that it could be doing nothing."""
    assert_level(pvalues)
    assert np.sum(pvalues <= 0.25) >= stats.binom.ppf(0.001, len(pvalues), 0.25)


def orders(n, seed):
    """Draw a table with ties, missing cells, levels, dates, ids and amounts as text."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "weight": rng.normal(size=n),
            "price": np.where(
                rng.random(n) < 0.1, np.nan, rng.lognormal(size=n).round(1)
            ),
            "count": rng.poisson(2, n),
            "shop": rng.choice(["north", "south", "east", None], n),
            "day": pd.to_datetime(rng.integers(400, size=n), unit="D"),
            "id": [f"A-{number}" for number in rng.integers(10**9, size=n)],
            "fee": [f"${amount:.2f}" for amount in rng.exponential(9, n)],
        }
    )
