"""Samples in which each row of Y has been altered with a known chance.

Each problem takes a generator, the rows a side and that chance. The trees were developed on
other tables, texts and images than these.
"""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import ndimage, special
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d

from .. import datasets
from .faults import load
from .topics import texts

# For each table: an amount that is never 0, another number, and a category.
_TABLES = {
    "diamonds": ("price", "depth", "cut"),
    "lending_club": ("funded_amnt", "int_rate", "term"),
    "hotel_rates": ("avg_price_per_room", "lead_time", "meal"),
    "flights": ("distance", "hour", "origin"),
}


def _table(alter, rng, n, share):
    name = str(rng.choice(list(_TABLES)))
    rows = load(name).sample(2 * n, random_state=rng, ignore_index=True)
    return rows[:n], alter(rows[n:], rng.random(n) < share, rng, *_TABLES[name])


def _ten_times(rows, hit, rng, amount, *_):
    return rows.assign(**{amount: rows[amount].mask(hit, 10 * rows[amount])})


def _three_faults(rows, hit, rng, *columns):
    kinds = np.where(hit, rng.integers(3, size=len(rows)), -1)
    faults = enumerate(zip(columns, [-1, np.nan, "unknown"], strict=True))
    return rows.assign(**{c: rows[c].mask(kinds == i, new) for i, (c, new) in faults})


def _duplicated(rows, hit, rng, *_):
    return pd.concat([rows[~hit], rows[~hit].sample(hit.sum(), random_state=rng)])


def edited_copy(rng, n, share):
    X = load("diamonds").sample(n, random_state=rng)
    return X, X.assign(price=X.price + (rng.permutation(n) < share * n))


def _tweets(alter, rng, n, share):
    rows = rng.choice(texts("tweets"), 2 * n, replace=False).tolist()
    return rows[:n], [alter(t, rng) if rng.random() < share else t for t in rows[n:]]


@cache
def _pictures(source):
    if source == "clothes":
        return datasets.load("fashion")[0]
    cut = partial(extract_patches_2d, max_patches=10_000, random_state=0)
    photographs = load_sample_images().images
    return np.concatenate([cut(photograph, (24, 24)) for photograph in photographs])


def _images(source, alter, rng, n, share):
    images = _pictures(source)
    rows = datasets.unit(images[rng.choice(len(images), 2 * n, replace=False)])
    hit = n + np.flatnonzero(rng.random(n) < share)
    rows[hit] = alter(rows[hit])
    return rows[:n], rows[n:]


def replaced_normals(rng, n, share):
    X, Y = rng.normal(size=(2, n, 8))
    return X, Y + 4 * (rng.random((n, 1)) < share)


def shifted_normals(rng, n, share):
    """Every row moves a little, so far that the total variation distance is `share`."""
    X, Y = rng.normal(size=(2, n, 8))
    return X, Y + 2 * special.ndtri((1 + share) / 2) / 8**0.5


TABLES = {
    "tables: ten times too large": partial(_table, _ten_times),
    "tables: three faults": partial(_table, _three_faults),
    "tables: duplicated": partial(_table, _duplicated),
    "a copy: price + 1": edited_copy,
}
TEXTS = {
    "tweets: a new word": partial(_tweets, lambda text, _: f"{text} unsubscribe"),
    "tweets: lower case": partial(_tweets, lambda text, _: text.lower()),
    "tweets: replaced by reviews": partial(
        _tweets, lambda _, rng: str(rng.choice(texts("reviews")))
    ),
}
IMAGES = {
    "clothes: blurred": partial(
        _images, "clothes", partial(ndimage.gaussian_filter, sigma=(0, 1, 1))
    ),
    "clothes: upside down": partial(_images, "clothes", lambda rows: rows[:, ::-1]),
    "photographs: greyscale": partial(
        _images, "photographs", lambda rows: rows.mean(3, keepdims=True)
    ),
}
