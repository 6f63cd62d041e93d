"""Changes to MNIST and Fashion-MNIST."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage

from .. import datasets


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


def places(rng, count, fixed, low, high):
    """Return a row and a column for each image: `fixed`, or else at random."""
    return rng.integers(low, high, (count, 2)) if fixed is None else [fixed] * count


def dead_pixels(rng, images, fixed):
    images = images.copy()
    for at in (9, 11), (17, 18):
        chosen = places(rng, len(images), at if fixed else None, 2, 26)
        images[np.arange(len(images)), *np.transpose(chosen)] = 1
    return images


def small_stamp(rng, images, fixed):
    images = images.copy()
    corners = places(rng, len(images), (18, 8) if fixed else None, 1, 24)
    for image, (top, left) in zip(images, corners, strict=True):
        image[top : top + 3, left : left + 3] = 1
    return images


def scratch(rng, images, fixed):
    images, steps = images.copy(), np.arange(-5, 6)[:, None]
    centres = places(rng, len(images), (10, 16) if fixed else None, 6, 22)
    for image, centre in zip(images, centres, strict=True):
        angle = 0.6 if fixed else rng.uniform(0, np.pi)
        image[
            *np.rint(centre + steps * [np.sin(angle), np.cos(angle)]).astype(int).T
        ] = 0.9
    return images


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
    *(
        Images(f"{data} {name}, {place}", "defects", 0.1, partial(edit, fixed=fixed))
        for data in ("mnist", "fashion")
        for name, edit in [
            ("dead", dead_pixels),
            ("stamp", small_stamp),
            ("scratch", scratch),
        ]
        for place, fixed in [("fixed", True), ("anywhere", False)]
    ),
]
