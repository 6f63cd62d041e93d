"""The time of `explain_difference` against that of the test. Run it on an idle machine."""

import argparse
import time
from functools import partial

import numpy as np

from sklearn_encmmd import explain_difference, two_sample_test

from . import datasets
from .command import orders
from .report import publish


def table(rng, n):
    X, Y = orders(rng, n, 0), orders(rng, n, 0)
    Y.loc[: n // 10, "amount 1"] *= 100
    return X, Y


def numbers(rng, n):
    X, Y = rng.normal(size=(2, n, 10))
    Y[: n // 5, 0] += 3
    return X, Y


def embeddings(rng, n):
    """Draw from 12 clusters in 384 dimensions, the last of which is only in Y."""
    centres = rng.normal(size=(12, 384))
    return [
        np.float32(centres[rng.integers(count, size=n)] + rng.normal(size=(n, 384)))
        for count in (11, 12)
    ]


def texts(rng, n):
    """Draw from 12 topics of 200 words, the last of which is only in Y."""
    words = np.array(["".join(w) for w in rng.choice([*"aeioubdklmnprst"], (2400, 6))])
    weights = 1 / np.arange(1, 201)
    places = rng.choice(200, (2, n, 12), p=weights / weights.sum())
    places += 200 * rng.integers([[[11]], [[12]]], size=(2, n, 1))
    return [list(map(" ".join, sample)) for sample in words[places]]


def images(rng, n):
    """Draw digits, and make a tenth of Y negatives."""
    digits = datasets.load("mnist")[0]
    X, Y = np.split(datasets.unit(digits[rng.choice(len(digits), 2 * n, False)]), 2)
    Y[: n // 10] = 1 - Y[: n // 10]
    return X, Y


PROBLEMS = {
    "table of 20 mixed columns": (table, (100, 500, 5000, 50_000, 500_000)),
    "10 columns of numbers": (numbers, (100, 500, 5000, 50_000)),
    "embeddings of 384 numbers": (embeddings, (100, 500, 5000)),
    "texts": (texts, (100, 500, 5000)),
    "MNIST images": (images, (100, 500, 5000)),
}


def explain_and_print(X, Y, **options):
    return repr(explain_difference(X, Y, **options))


def seconds(call):
    start = time.process_time()
    call(random_state=0)
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--most-rows", type=int, default=500_000)
    parser.add_argument("--repeats", type=int, default=3)
    datasets.add_data_options(parser, "mnist")
    datasets.use_data_options(args := parser.parse_args())
    rows = []
    for name, (draw, sizes) in PROBLEMS.items():
        # The first call on each kind of data pays for what is imported late.
        explain_and_print(*draw(np.random.default_rng(0), 100))
        for n in (size for size in sizes if size <= args.most_rows):
            X, Y = draw(np.random.default_rng(0), n)
            calls = [partial(f, X, Y) for f in (two_sample_test, explain_and_print)]
            times = [list(map(seconds, calls)) for _ in range(args.repeats)]
            test, whole = np.min(times, axis=0)
            figures = (f"{value:.2f}" for value in (test, whole, whole / test))
            rows.append([name, f"{n:,}", *figures])
    header = ["data", "rows a side", "test, CPU s", "explained, CPU s", "ratio"]
    publish("explaining-speed", header, rows)


if __name__ == "__main__":
    main()
