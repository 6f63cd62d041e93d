"""The shifts of Rabanser, Günnemann and Lipton's "Failing Loudly" (2019).

Each is a function of a generator, the data set's name, images, their labels and a share.
It returns the shifted images, of which there may be fewer.
"""

from functools import partial

import numpy as np
import torch
from scipy import ndimage

from .. import datasets

# The largest turn in degrees, move and zoom, and the axes that may be flipped.
SMALL, MEDIUM, LARGE = (10, 0.05, 0.1, ()), (40, 0.2, 0.2, (1,)), (90, 0.4, 0.4, (0, 1))


def noise(deviation, rng, images):
    return np.clip(images + rng.normal(0, deviation / 255, images.shape), 0, 1)


def warp(limits, rng, images):
    degrees, move, zoom, flips = limits

    def one(image):
        angle = np.radians(rng.uniform(-degrees, degrees))
        turn = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        matrix = turn * rng.uniform(1 - zoom, 1 + zoom, 2)
        offset = 13.5 * (1 - matrix.sum(1)) + 28 * rng.uniform(-move, move, 2)
        image = ndimage.affine_transform(image, matrix, offset, order=1, mode="nearest")
        return np.flip(image, [axis for axis in flips if rng.random() < 0.5])

    return np.reshape([one(image) for image in images], images.shape)


def edited(edit, rng, dataset, images, labels, share):
    hit, images = rng.random(len(images)) < share, images.copy()
    images[hit] = edit(rng, images[hit])
    return images


def adversarial(rng, dataset, images, labels, share):
    """Take one step of 0.1 along the sign of the classifier's gradient (FGSM)."""
    inputs = torch.from_numpy(images).requires_grad_()
    scores = datasets.classifier(dataset)(inputs)
    loss = torch.nn.functional.cross_entropy(scores, torch.tensor(labels).long())
    steps = 0.1 * torch.autograd.grad(loss, inputs)[0].sign().numpy()
    return np.clip(images + steps * (rng.random((len(images), 1, 1)) < share), 0, 1)


def knock_out(rng, dataset, images, labels, share):
    return images[(labels != 0) | (rng.random(len(images)) >= share)]


def warp_and_knock_out(rng, dataset, images, labels, share):
    images = edited(partial(warp, MEDIUM), rng, dataset, images, labels, 0.5)
    return knock_out(rng, dataset, images, labels, share)


SHIFTS = {
    "small noise": partial(edited, partial(noise, 1)),
    "medium noise": partial(edited, partial(noise, 10)),
    "large noise": partial(edited, partial(noise, 100)),
    "small warp": partial(edited, partial(warp, SMALL)),
    "medium warp": partial(edited, partial(warp, MEDIUM)),
    "large warp": partial(edited, partial(warp, LARGE)),
    "adversarial": adversarial,
    "knock-out": knock_out,
    "medium warp and knock-out": warp_and_knock_out,
    "only zeros, medium warp": partial(edited, partial(warp, MEDIUM)),
}


def draw(rng, dataset, shift, share, n):
    """Return n clean images and n shifted ones, all different, with 256 grey levels."""
    _, images, labels = datasets.split(dataset)
    order = rng.permutation(len(images))
    first, rest = order[:n], order[n:]
    if shift.startswith("only zeros"):
        rest = rest[labels[rest] == 0]
    rest = rest[: n + n // 4 + 10]  # enough to outlast a knock-out
    Y = SHIFTS[shift](rng, dataset, datasets.unit(images[rest]), labels[rest], share)
    # Values between the grey levels would give away every image that was touched.
    return datasets.unit(images[first]), datasets.unit(np.rint(255 * Y[:n]))
