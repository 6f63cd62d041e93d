"""Tables that differ in location, scale, shape, dependence or fine structure."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import stats
from sklearn import datasets as bundled

from .. import datasets


@dataclass(frozen=True)
class Table:
    """`sample(rng, n, changed)` draws rows from X's distribution, or from Y's."""

    name: str
    part: str
    n: int
    sample: Callable

    def draw(self, rng, size):
        return self.sample(rng, size, False), self.sample(rng, size, True)


def mixture(sd):
    def mixture(rng, n, changed):
        centres = rng.choice([-20.0, 20.0], (n, 2))
        odd = changed & (centres > 0).all(axis=1, keepdims=True)
        return centres + np.where(odd, sd, 1) * rng.normal(size=(n, 2))

    return mixture


def blob(rng, n, changed):
    cell = rng.integers(9, size=n)
    off_diagonal = np.array([-20, -22, -24, -26, 0, 20, 22, 24, 26]) / 1000
    rho = changed * off_diagonal[cell] / 0.03
    a, b = rng.normal(size=(2, n))
    offsets = np.c_[a, rho * a + np.sqrt(1 - rho**2) * b]
    return np.c_[cell // 3, cell % 3] + np.sqrt(0.03) * offsets


def arc(rng, n, changed):
    angle = rng.uniform(0, np.pi / 2, n)
    circle = np.c_[np.cos(angle), np.sin(angle)]
    return (1.008 if changed else 1) * circle + rng.normal(0, 0.02, (n, 2))


def mnist7(rng, n, changed, absent=(8,)):
    images, labels = datasets.load("mnist")
    rows = rng.choice(np.flatnonzero(~np.isin(labels, absent) | (not changed)), n)
    return (
        datasets.unit(images[rows]).reshape(n, 7, 4, 7, 4).mean((2, 4)).reshape(n, 49)
    )


def shift(rng, n, changed):
    return rng.normal(0.055 * changed, 1, (n, 50))


def mixed_signs(rng, n, changed):
    return rng.normal(0.07 * changed * (-1) ** np.arange(50), 1, (n, 50))


def one_of_many(rng, n, changed):
    return rng.normal(0.33 * changed * (np.arange(40) == 0), 1, (n, 40))


def scale(rng, n, changed):
    return rng.normal(0, 1 + 0.04 * changed, (n, 20))


def tails(rng, n, changed):
    if changed:
        return rng.standard_t(7, (n, 5)) * np.sqrt(5 / 7)
    return rng.normal(size=(n, 5))


def correlation(rng, n, changed):
    rows = rng.normal(size=(n, 10))
    rho = 0.33 * changed
    rows[:, 1] = rho * rows[:, 0] + np.sqrt(1 - rho**2) * rows[:, 1]
    return rows


def subgroup(rng, n, changed):
    rows = rng.normal(size=(n, 8))
    rare = changed & (rng.random(n) < 0.07)
    rows[rare] = 0.3 * rows[rare] + (-1) ** np.arange(8)
    return rows


def ripple(rng, n, changed):
    rows = rng.random((4 * n, 2))
    density = 1 + 0.65 * changed * np.sin(4 * np.pi * rows).prod(axis=1)
    return rows[2 * rng.random(4 * n) < density][:n]


def skewed(rng, n, changed):
    return rng.lognormal(0.1 * changed * (-1) ** np.arange(10), 1, (n, 10))


def factors(rng, n, changed):
    loadings = np.random.default_rng(1).normal(size=(3, 30))
    return rng.normal(0.17 * changed, 1, (n, 3)) @ loadings + rng.normal(size=(n, 30))


@cache
def _bundled(name):
    return getattr(bundled, f"load_{name}")(return_X_y=True)


def _reweighted(rng, n, name, label, weight):
    rows, labels = _bundled(name)
    weights = np.where(labels == label, weight, 1.0)
    return rows[rng.choice(len(rows), n, p=weights / weights.sum())]


def cancer(rng, n, changed):
    return _reweighted(rng, n, "breast_cancer", 0, 1.9 if changed else 1)


def digits(rng, n, changed):
    return _reweighted(rng, n, "digits", 3, 2.5 if changed else 1)


def cauchy(rng, n, changed):
    return rng.standard_cauchy((n, 6)) + 0.22 * changed


def skewness(rng, n, changed):
    if changed:
        return (rng.gamma(9, size=(n, 4)) - 9) / 3
    return rng.normal(size=(n, 4))


def binary(rng, n, changed):
    return rng.random((n, 25)) < 0.3 + 0.1 * changed * (np.arange(25) < 3)


def shared_scale(rng, n, changed):
    spread = rng.lognormal(0, 0.4, (n, 1 if changed else 6))
    return spread * rng.normal(size=(n, 6))


def spiral(rng, n, changed):
    turn = rng.uniform(1, 10, n)
    curve = np.c_[turn * np.cos(turn), turn * np.sin(turn), rng.uniform(0, 10, n)]
    return curve + rng.normal(0, 0.42 if changed else 0.3, (n, 3))


def rounded(rng, n, changed):
    rows = rng.normal(size=(n, 2))
    coarse = changed & (rng.random(n) < 0.2)
    rows[coarse] = rows[coarse].round()
    return rows


def clusters(rng, n, changed):
    centres = np.random.default_rng(2).normal(0, 3, (8, 12))
    cluster = rng.integers(8, size=n)
    return centres[cluster] + rng.normal(
        0.5 * changed * (cluster[:, None] == 0), 1, (n, 12)
    )


def all_correlated(rng, n, changed):
    rho = 0.3 + 0.12 * changed
    return np.sqrt(1 - rho) * rng.normal(size=(n, 15)) + np.sqrt(rho) * rng.normal(
        size=(n, 1)
    )


def one_spread(rng, n, changed):
    return rng.normal(0, 1 + 0.3 * changed * (np.arange(20) == 0), (n, 20))


def outliers(rng, n, changed):
    return rng.normal(0, 1 + changed * (rng.random((n, 1)) < 0.05), (n, 10))


def bimodal(rng, n, changed):
    rows = rng.normal(size=(n, 5))
    if changed:
        rows[:, 0] = 0.85 * rng.choice([-1, 1], n) + 0.527 * rows[:, 0]
    return rows


def parabola(rng, n, changed):
    rows = rng.normal(size=(n, 6))
    source = rows[:, 0] if changed else rng.normal(size=n)
    rows[:, 1] += 0.45 * source**2
    return rows


def categories(rng, n, changed):
    weights = 1 / np.arange(2, 22) * (1 + 0.35 * changed * (-1) ** np.arange(20))
    return np.c_[
        np.eye(20)[rng.choice(20, n, p=weights / weights.sum())],
        rng.normal(size=(n, 3)),
    ]


def counts(rng, n, changed):
    rates = np.geomspace(0.05, 5, 30)
    return rng.poisson(rates * (1 + 0.06 * changed * (-1) ** np.arange(30)), (n, 30))


def embeddings(rng, n, changed):
    topics = np.random.default_rng(3).normal(size=(30, 128))
    weights = 1 + 0.35 * changed * (-1) ** np.arange(30)
    rows = topics[rng.choice(30, n, p=weights / weights.sum())] + 1.5 * rng.normal(
        size=(n, 128)
    )
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def imputed(rng, n, changed):
    rows = rng.normal(size=(n, 8))
    rows[changed & (rng.random(n) < 0.08), 0] = 0
    return rows


def off_plane(rng, n, changed):
    loadings = np.random.default_rng(4).normal(size=(3, 12))
    offset = 0.04 * changed * (-1) ** np.arange(12)
    return rng.normal(size=(n, 3)) @ loadings + rng.normal(offset, 0.4, (n, 12))


def decoupled(rng, n, changed):
    rows = _bundled("diabetes")[0]
    rows = rows[rng.integers(len(rows), size=n)] + rng.normal(0, 0.01, (n, 10))
    chosen = changed & (rng.random(n) < 0.25)
    rows[chosen, 4] = rng.permutation(rows[chosen, 4])
    return rows


def new_covariance(rng, n, changed):
    twist = np.random.default_rng(5).normal(size=(12, 12))
    return rng.normal(size=(n, 12)) @ (np.eye(12) + 0.05 * changed * twist)


def low_shift(rng, n, changed):
    return rng.normal(0.15 * changed * np.array([1, -1, 1]), 1, (n, 3))


def ten_of_a_hundred(rng, n, changed):
    signs = np.r_[np.tile([1, -1], 5), np.zeros(90)]
    return rng.laplace(0.19 * changed * signs, 1, (n, 100))


def wine(rng, n, changed):
    rows = _reweighted(rng, n, "wine", 1, 1.9 if changed else 1)
    return rows * rng.lognormal(0, 0.03, rows.shape)


def memory(rng, n, changed):
    lags = np.abs(np.subtract.outer(np.arange(24), np.arange(24)))
    covariance = (0.6 if changed else 0.5) ** lags
    return rng.normal(size=(n, 24)) @ np.linalg.cholesky(covariance).T


def directions(rng, n, changed):
    rows = rng.normal(size=(n, 5)) + (1.3 if changed else 1) * np.array(
        [1, -1, 0, 0, 0]
    )
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def selection(rng, n, changed):
    rows = rng.normal(size=(2 * n, 6))
    return rows[(rows[:, 0] - rows[:, 1] < 1.8) | (not changed)][:n]


def turned_square(rng, n, changed):
    cos, sin = np.cos(0.45 * changed), np.sin(0.45 * changed)
    return rng.uniform(-1, 1, (n, 2)) @ [[cos, sin], [-sin, cos]]


def shares(rng, n, changed):
    return rng.dirichlet(np.linspace(0.3, 3, 8) * (0.8 if changed else 1), n)


def moons(rng, n, changed):
    angle, side = rng.uniform(0, np.pi, n), rng.choice([-1, 1], (n, 1))
    arcs = np.c_[np.cos(angle) - 0.5, np.sin(angle) - (0.33 if changed else 0.25)]
    return side * arcs + rng.normal(0, 0.1, (n, 2))


def survey(rng, n, changed):
    opinions = rng.normal(size=(n, 12)) + rng.normal(size=(n, 1))
    opinions[:, :4] *= 1.35 if changed else 1
    return np.digitize(opinions, [-1.5, -0.5, 0.5, 1.5])


def joint_crashes(rng, n, changed):
    """Uniform columns with the same Kendall's tau: a Gaussian copula, or Clayton's."""
    if changed:
        return (1 + rng.exponential(size=(n, 4)) / rng.gamma(1, size=(n, 1))) ** -1.0
    return stats.norm.cdf((rng.normal(size=(n, 4)) + rng.normal(size=(n, 1))) / 2**0.5)


def lost_modes(rng, n, changed):
    mode = rng.integers(2 * changed, 25, n)
    return np.c_[mode // 5, mode % 5] + rng.normal(0, 0.1, (n, 2))


def sketches(rng, n, changed):
    images, labels = datasets.load("fashion")
    weights = np.where(labels == 5, 2.2 if changed else 1, 1.0)
    rows = datasets.unit(images[rng.choice(len(images), n, p=weights / weights.sum())])
    return rows.reshape(n, -1) @ np.random.default_rng(6).normal(size=(784, 40))


def ripples(width, cells, height):
    """The perturbed uniform distributions of Schrab et al. (MMDAgg)."""

    def bump(t):
        return np.exp(1 - 1 / np.maximum(1 - t**2, 1e-9))

    def ripples(rng, n, changed):
        rows = rng.random((3 * n, width))
        cell, within = np.divmod(rows * cells, 1)
        waves = np.where(
            within < 0.5, bump(4 * within - 1), -bump(4 * within - 3)
        ).prod(1)
        signs = rng.choice([-1, 1], (cells,) * width)[tuple(cell.astype(int).T)]
        return rows[2 * rng.random(3 * n) < 1 + changed * height * signs * waves][:n]

    return ripples


def mnist7_two(rng, n, changed):
    return mnist7(rng, n, changed, absent=(6, 8))


def notch(rng, n, changed):
    rows = rng.normal(size=(3 * n, 1))
    return rows[
        (np.abs(rows[:, 0] - 0.5) > 0.25) | (rng.random(3 * n) > 0.6 * changed)
    ][:n]


def laplace(rng, n, changed):
    return rng.laplace(0, 0.5**0.5, (n, 1)) if changed else rng.normal(size=(n, 1))


def second_peak(rng, n, changed):
    late = changed & (rng.random((n, 1)) < 0.07)
    return np.where(late, rng.normal(2, 0.2, (n, 1)), rng.exponential(size=(n, 1)))


def ring(rng, n, changed):
    rows = rng.normal(size=(n, 2))
    on_ring = changed & (rng.random(n) < 0.22)
    rows[on_ring] *= 1.2 / np.linalg.norm(rows[on_ring], axis=1, keepdims=True)
    return rows


def chequers(rng, n, changed):
    rows = rng.random((3 * n, 2))
    black = (3 * rows).astype(int).sum(1) % 2 == 0
    return rows[black | (rng.random(3 * n) > 0.48 * changed)][:n]


def stripes(rng, n, changed):
    rows = rng.normal(size=(4 * n, 3))
    density = 1 + 0.6 * changed * np.sin(3 * (rows[:, 0] + rows[:, 1]))
    return rows[2 * rng.random(4 * n) < density][:n]


def parity(rng, n, changed):
    rows = rng.normal(size=(n, 4))
    flipped = changed & (rng.random(n) < 0.4) & (rows[:, :3].prod(1) < 0)
    rows[flipped, 0] *= -1
    return rows


def hollow(rng, n, changed):
    rows = rng.normal(size=(2 * n, 5))
    return rows[(np.linalg.norm(rows, axis=1) > 1.15) | (not changed)][:n]


def heavy_column(rng, n, changed):
    rows = rng.normal(size=(n, 6))
    if changed:
        rows[:, 2] = rng.standard_t(2.5, n) / 1.15
    return rows


def fanning(rng, n, changed):
    rows = rng.normal(size=(n, 7))
    rows[:, 1] *= np.exp(0.4 * (rows[:, 0] if changed else rng.normal(size=n)))
    return rows


def waiting_times(rng, n, changed):
    return rng.weibull(1.1 if changed else 1, (n, 8))


def tight_cluster(rng, n, changed):
    rows = rng.random((n, 10))
    rows[changed & (rng.random(n) < 0.06), :4] = rng.normal(0.3, 0.02, 4)
    return rows + rng.normal(0, 0.02, rows.shape)


# The best power in the papers on MMDAgg, MMD-FUSE and AutoTST, at 500 rows a side.
PUBLISHED = {
    "ripples 1d, 2 cells": 0.605,
    "ripples 1d, 3 cells": 0.622,
    "ripples 2d, .6": 0.485,
    "ripples 2d, .8": 0.885,
    "mixture .7": 0.51,
    "mixture 1.6": 0.675,
    "mnist7": 0.312,
    "mnist7, two digits": 0.934,
}

TABLES = [
    Table("ripples 1d, 2 cells", "published", 500, ripples(1, 2, 0.3)),
    Table("ripples 1d, 3 cells", "published", 500, ripples(1, 3, 0.331)),
    Table("ripples 2d, .6", "published", 500, ripples(2, 2, 0.6)),
    Table("ripples 2d, .8", "published", 500, ripples(2, 2, 0.8)),
    Table("mnist7, two digits", "published", 500, mnist7_two),
    Table("mixture .7", "suite", 500, mixture(0.7)),
    Table("mixture 1.6", "suite", 500, mixture(1.6)),
    Table("blob", "suite", 180, blob),
    Table("arc", "suite", 200, arc),
    Table("mnist7", "suite", 500, mnist7),
    Table("shift", "suite", 250, shift),
    *(
        Table(sample.__name__.replace("_", " "), part, 250, sample)
        for part, samples in {
            "tuning": [
                *(
                    low_shift,
                    mixed_signs,
                    one_of_many,
                    skewed,
                    cauchy,
                    factors,
                    off_plane,
                ),
                *(binary, counts, categories, cancer, digits, embeddings),
                *(scale, one_spread, outliers, tails, skewness, bimodal),
                *(correlation, all_correlated, new_covariance, decoupled),
                *(parabola, shared_scale, subgroup, clusters, ripple, spiral),
                *(rounded, imputed),
            ],
            "held out": [
                *(ten_of_a_hundred, wine, memory, directions, selection, turned_square),
                *(shares, moons, survey, joint_crashes, lost_modes, sketches),
            ],
            "few columns": [
                *(notch, laplace, second_peak, ring, chequers, stripes),
                *(parity, hollow, heavy_column, fanning, waiting_times, tight_cluster),
            ],
        }.items()
        for sample in samples
    ),
]
