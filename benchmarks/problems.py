"""Two-sample problems with a known answer.

`problem.draw(rng, size)` returns X and Y. Problems with the same `twin` share X's
distribution. The "suite" and "tuning" problems guided the choice of the default
test. The "held out" ones were first run after that choice was final.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage
from sklearn import datasets as bundled

from . import datasets


@dataclass(frozen=True)
class Table:
    """`sample(rng, n, changed)` draws rows from X's distribution, or from Y's."""

    name: str
    part: str
    n: int
    sample: Callable

    def draw(self, rng, size):
        return self.sample(rng, size, False), self.sample(rng, size, True)

    @property
    def twin(self):
        return self.sample.__name__.replace("_", " ")


@dataclass(frozen=True)
class Images:
    """Images drawn without replacement; a `share` of Y is changed.

    X has the `classes`. The changed images have the `other` classes, or go through
    `edit(rng, images)`.
    """

    name: str
    part: str
    share: float
    edit: Callable | None = None
    classes: tuple = tuple(range(10))
    other: tuple | None = None
    n = 250

    @property
    def dataset(self):
        return self.name.split()[0]

    @property
    def twin(self):
        return f"{self.dataset} {'all' if len(self.classes) > 1 else self.classes[0]}"

    def draw(self, rng, size):
        _, images, labels = datasets.split(self.dataset)
        rows = rng.choice(
            np.flatnonzero(np.isin(labels, self.classes)), 2 * size, False
        )
        start = 2 * size - round(self.share * size)
        if self.other is not None:
            allowed = np.isin(labels, self.other)
            allowed[rows[:start]] = False
            rows[start:] = rng.choice(np.flatnonzero(allowed), 2 * size - start, False)
        pool = datasets.unit(images[rows])
        if self.edit is not None:
            pool[start:] = np.clip(self.edit(rng, pool[start:]), 0, 1)
        return pool[:size], rng.permutation(pool[size:])


def noise(rng, images):
    return images + rng.normal(0, 0.1, images.shape)


def rotate(rng, images):
    return ndimage.rotate(images, 10, axes=(1, 2), reshape=False, order=1)


def blur(rng, images):
    return ndimage.gaussian_filter(images, (0, 0.4, 0.4))


def move(rng, images):
    return np.roll(images, 1, axis=2)


def gamma(rng, images):
    return images**0.85


def occlude(rng, images):
    images = images.copy()
    for image, (top, left) in zip(
        images, rng.integers(4, 18, (len(images), 2)), strict=True
    ):
        image[top : top + 6, left : left + 6] = 0
    return images


def mirror(rng, images):
    return images[:, :, ::-1]


def upside_down(rng, images):
    return images[:, ::-1]


def thicken(rng, images):
    return ndimage.grey_dilation(images, (1, 2, 2))


def zoom(rng, images):
    scale = np.array([1, 1.08, 1.08])
    offset = 13.5 * (1 - scale)
    return ndimage.affine_transform(images, scale, offset, order=0)


def dim(rng, images):
    return images * 0.8


def stamp(rng, images):
    images = images.copy()
    images[:, 12:15, 12:15] = 1
    return images


def blend(rng, images):
    return 0.75 * images + 0.25 * rng.permutation(images)


def without(label):
    return tuple(other for other in range(10) if other != label)


IMAGES = [
    Images("mnist drop", "suite", 1, other=without(8)),
    Images("mnist contam", "suite", 0.1, classes=(8,), other=(3,)),
    Images("mnist noise", "suite", 0.25, noise),
    Images("mnist rot", "suite", 0.5, rotate),
    Images("mnist blur", "suite", 1, blur),
    Images("fashion drop", "suite", 1, other=without(8)),
    Images("fashion contam", "suite", 0.2, classes=(6,), other=(0,)),
    Images("fashion noise", "suite", 0.25, noise),
    Images("fashion rot", "suite", 0.2, rotate),
    Images("fashion blur", "suite", 1, blur),
    Images("mnist move", "tuning", 0.3, move),
    Images("mnist mirror", "tuning", 0.2, mirror),
    Images("mnist more 4s", "tuning", 0.15, other=(4,)),
    Images("fashion gamma", "tuning", 1, gamma),
    Images("fashion occlude", "tuning", 0.3, occlude),
    Images("fashion more shirts", "tuning", 0.2, other=(6,)),
    Images("mnist thicken", "held out", 0.15, thicken),
    Images("mnist stamp", "held out", 0.25, stamp),
    Images("mnist 9s among 4s", "held out", 0.15, classes=(4,), other=(9,)),
    Images("mnist blend", "held out", 0.08, blend),
    Images("fashion zoom", "held out", 0.25, zoom),
    Images("fashion dim", "held out", 0.25, dim),
    Images("fashion upside down", "held out", 0.12, upside_down),
    Images("fashion no trousers", "held out", 1, other=without(1)),
]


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


def mnist7(rng, n, changed):
    images, labels = datasets.load("mnist")
    rows = rng.choice(np.flatnonzero((labels != 8) | (not changed)), n)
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


TABLES = [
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
                *(mixed_signs, one_of_many, scale, tails, correlation),
                *(subgroup, ripple, skewed, factors, cancer),
            ],
            "held out": [
                *(digits, cauchy, skewness, binary),
                *(shared_scale, spiral, rounded, clusters),
            ],
        }.items()
        for sample in samples
    ),
]
