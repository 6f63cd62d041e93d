"""The thesis's two tests at their defaults, against the Gaussian test on the same draws.

Every trial draws afresh. Cells are saved in benchmarks/.cache; delete it to start afresh.
"""

import argparse
import time
import zlib

import joblib
import numpy as np
import torch
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.frozen import FrozenEstimator

from sklearn_encmmd import (
    AggregatedMMDTest,
    AnisotropicMMDTest,
    EncoderKernelMMDTest,
    GaussianMMDTest,
    two_sample_test,
)

from . import datasets
from .problems.images import IMAGES
from .problems.tables import TABLES
from .problems.topics import TOPICS
from .report import cached, publish

BLOCK = 10
TESTS = {"encoder": EncoderKernelMMDTest, "anisotropic": AnisotropicMMDTest}
PRETRAINED = ["encoder, pretrained", "anisotropic, pretrained"]
OWN = ["encoder, own", "anisotropic, own"]
# The problems of each table, and the blocks of trials for each of its methods.
PARTS = {
    "images": (
        [p for p in IMAGES if p.part == "suite"],
        {**dict.fromkeys(PRETRAINED, 20), **dict.fromkeys(OWN, 2), "Gaussian": 20},
    ),
    "images-held-out": (
        [p for p in IMAGES if p.part == "held out"],
        dict.fromkeys([*PRETRAINED, "Gaussian"], 3),
    ),
    "jacobians": (
        [p for p in IMAGES if p.part == "suite"],
        dict.fromkeys(["anisotropic, pretrained", "encoder, pixels"], 5),
    ),
    "tables": (
        [p for p in TABLES if p.part == "held out"],
        dict.fromkeys([*OWN, "Gaussian"], 4),
    ),
    "topics": (TOPICS, dict.fromkeys([*OWN, "Gaussian", "k-means"], 2)),
}


def k_means(X, Y, seed):
    """Fisher's test of each of 50 clusters of the pool, with Bonferroni's correction."""
    order = np.random.default_rng(seed).permutation(len(X) + len(Y))
    clusters = KMeans(50, random_state=seed).fit_predict(np.r_[X, Y][order])
    x, y = (np.bincount(clusters[(order < len(X)) == own], None, 50) for own in (1, 0))
    tables = [[[a, len(X) - a], [b, len(Y) - b]] for a, b in zip(x, y, strict=True)]
    return min(1.0, 50 * min(stats.fisher_exact(table).pvalue for table in tables))


def estimator(problem, method):
    if method == "Gaussian":
        return GaussianMMDTest()
    test, encoder = method.split(", ")
    if encoder == "pretrained":
        return TESTS[test](FrozenEstimator(datasets.pretrained(problem.dataset)))
    return TESTS[test]({"own": None, "pixels": "passthrough"}[encoder])


def run_block(problem, method, block):
    def trial(seed):
        rng = np.random.default_rng([zlib.crc32(problem.name.encode()), seed])
        X, Y = problem.draw(rng, problem.n)
        if method == "k-means":
            return k_means(X, Y, seed)
        return two_sample_test(
            X, Y, estimator(problem, method), random_state=seed
        ).pvalue

    seeds = range(BLOCK * block, BLOCK * (block + 1))
    return cached(
        f"named/{problem.name}/{method} {block}", lambda: list(map(trial, seeds))
    )


def power_table(part, args):
    problems, methods = PARTS[part]
    # What is slow to make is made once, before the workers start.
    for problem in problems:
        problem.draw(np.random.default_rng(0), problem.n)
        for method in methods.keys() - {"k-means"}:
            estimator(problem, method)
    blocks = {method: max(1, round(args.scale * n)) for method, n in methods.items()}
    tasks = [(p, m, b) for m in blocks for b in range(blocks[m]) for p in problems]
    found = joblib.Parallel(args.n_jobs)(joblib.delayed(run_block)(*t) for t in tasks)
    power = np.zeros((len(problems), len(blocks)))
    for (problem, method, _), pvalues in zip(tasks, found, strict=True):
        cell = problems.index(problem), list(blocks).index(method)
        power[cell] += np.mean(np.less_equal(pvalues, 0.05)) / blocks[method]
    trials = BLOCK * np.array(list(blocks.values()))
    errors = np.sqrt((power * (1 - power) / trials).clip(0).sum(0)) / len(problems)
    rows = [
        [problem.name, *(f"{value:.2f}" for value in row)]
        for problem, row in zip(problems, power, strict=True)
    ]
    rows += [
        ["**mean**", *(f"**{value:.2f}**" for value in power.mean(0))],
        ["s.e. of the mean", *(f"{value:.3f}" for value in errors)],
        ["trials a cell", *trials],
    ]
    publish(f"named-{part}", ["problem", *blocks], rows)


def time_table():
    """Time whole calls in turns, so that a busy spell of the machine slows them all alike."""
    tests = {
        "default test": AggregatedMMDTest(),
        **{name: test() for name, test in TESTS.items()},
    }
    torch.set_num_threads(1)
    rng, rows = np.random.default_rng(0), []
    for name, (X, Y), repeats in [
        ("250 images", IMAGES[0].draw(rng, 250), 3),
        ("100,000 rows of 32 columns", rng.random((2, 100_000, 32), np.float32), 3),
    ]:
        seconds = np.zeros((repeats, len(tests)))
        for seed, place in np.ndindex(seconds.shape):
            start = time.process_time()
            two_sample_test(X, Y, [*tests.values()][place], random_state=seed)
            seconds[seed, place] = time.process_time() - start
        rows.append([name, *(f"{value:.2f}" for value in np.median(seconds, axis=0))])
    publish("named-seconds", ["each side", *tests], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_options(parser, "mnist", "fashion")
    parts = [*PARTS, "seconds"]
    parser.add_argument("--parts", nargs="+", default=parts, choices=parts)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the trials")
    parser.add_argument("--n-jobs", type=int, default=-1)
    args = parser.parse_args()
    datasets.use_data_options(args)
    for part in args.parts:
        time_table() if part == "seconds" else power_table(part, args)


if __name__ == "__main__":
    main()
