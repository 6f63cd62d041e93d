"""Power of the default test and of baselines, on the same draws.

Each block draws populations of 8 times the sample size, and `power_curve` runs 20 trials
on subsamples of each. Blocks are saved in benchmarks/.cache; delete it to start afresh.
"""

import argparse
import zlib

import joblib
import numpy as np
from sklearn.frozen import FrozenEstimator

from sklearn_encmmd import (
    AggregatedMMDTest,
    GaussianMMDTest,
    power_curve,
    two_sample_test,
)

from . import baselines, datasets
from .peers import add_peers_option, ask
from .problems.images import IMAGES
from .problems.tables import PUBLISHED, TABLES
from .report import cached, column, publish

BLOCK = 20
ALIBI = {"MMDDrift": 3, "LearnedKernelDrift": 3}
# The tuning problems on which a baseline did best.
LOSSES = ["low shift", "mixed signs", "binary", "counts", "digits", "embeddings"]
# The problems of each table, and the blocks of trials for each of its methods.
PARTS = {
    "images-suite": (
        [p for p in IMAGES if p.part == "suite"],
        {"default": 2, "Gaussian": 10, "codes": 5, "FUSE": 10, "classifier": 3} | ALIBI,
    ),
    "images-held-out": (
        [p for p in IMAGES if p.part == "held out"],
        {"default": 1, "Gaussian": 5, "codes": 5, "FUSE": 5, "classifier": 3},
    ),
    "images-defects": (
        [p for p in IMAGES if p.part == "defects" and "anywhere" in p.name],
        {"default": 1, "Gaussian": 2},
    ),
    "tables-suite": (
        [p for p in TABLES if p.part == "suite"],
        {"default": 3, "Gaussian": 10, "FUSE": 10, "classifier": 3} | ALIBI,
    ),
    "tables-held-out": (
        [p for p in TABLES if p.part == "held out"],
        {"default": 3, "Gaussian": 10, "FUSE": 10, "classifier": 3},
    ),
    "tables-few-columns": (
        [p for p in TABLES if p.part == "few columns"],
        {"default": 3, "Gaussian": 3, "FUSE": 3},
    ),
    "tables-losses": (
        [p for p in TABLES if p.name in LOSSES],
        {"default": 5, "Gaussian": 5, "FUSE": 5},
    ),
}


def estimator(problem, method):
    """Unfitted estimators are fitted on each trial's pool."""
    if method == "codes":
        return GaussianMMDTest(FrozenEstimator(datasets.pretrained(problem.dataset)))
    return {
        "default": AggregatedMMDTest(),
        "Gaussian": GaussianMMDTest(),
        "FUSE": baselines.mmd_fuse,
        "classifier": baselines.classifier_test,
    }[method]


def run_trials(problem, test, block):
    rng = np.random.default_rng([zlib.crc32(problem.name.encode()), block])
    X, Y = problem.draw(rng, 8 * problem.n)
    options = {"sample_sizes": [problem.n], "n_trials": BLOCK, "random_state": block}
    return power_curve(X, Y, test, **options).pvalues[0].tolist()


def run_block(problem, method, block):
    return cached(
        f"power/{problem.name}/{method} {block}",
        lambda: run_trials(problem, estimator(problem, method), block),
    )


def alibi_pvalues(problem, n_blocks, python):
    """Run both of alibi-detect's detectors on the draws that the others have."""
    draws = []

    def record(X, Y):
        draws.append([X, Y])
        return 1

    def compute():
        for block in range(n_blocks):
            run_trials(problem, record, block)
        return ask(python, "alibi_pvalues", samples=np.float32(draws))

    found = cached(f"power/{problem.name}/alibi-detect {n_blocks}", compute)
    return dict(zip(ALIBI, np.transpose(found), strict=True))


def measure(problems, method, n_blocks, args):
    """Return one method's column: the powers, their mean, its error and the trials."""
    if method in ALIBI:
        pvalues = [alibi_pvalues(p, n_blocks, args.peers)[method] for p in problems]
    else:
        for problem in problems:  # An autoencoder is trained before the workers start.
            estimator(problem, method)
        pvalues = joblib.Parallel(args.n_jobs, batch_size=1)(
            joblib.delayed(run_block)(problem, method, block)
            for problem in problems
            for block in range(n_blocks)
        )
    trials = BLOCK * n_blocks
    power = np.mean(np.reshape(pvalues, (len(problems), trials)) <= 0.05, axis=1)
    error = np.sqrt(np.sum(power * (1 - power) / trials)) / len(problems)
    cells = [f"{value:.2f}" for value in power]
    return [*cells, f"**{power.mean():.2f}**", f"{error:.3f}", trials]


def power_table(part, args):
    problems, methods = PARTS[part]
    rerun = args.methods or [m for m in methods if args.peers or m not in ALIBI]
    columns = [
        measure(problems, method, max(1, round(args.scale * n_blocks)), args)
        if method in rerun
        else column(f"power-{part}", method)
        for method, n_blocks in methods.items()
    ]
    names = [p.name for p in problems]
    names += ["**mean**", "s.e. of the mean", "trials a cell"]
    publish(f"power-{part}", ["problem", *methods], zip(names, *columns, strict=True))


def fresh_block(problem, block):
    """Draw each trial's samples afresh, as the papers do."""

    def trial(seed):
        rng = np.random.default_rng([zlib.crc32(problem.name.encode()), seed])
        return two_sample_test(*problem.draw(rng, problem.n), random_state=seed).pvalue

    seeds = range(BLOCK * block, BLOCK * (block + 1))
    return cached(f"published/{problem.name}/{block}", lambda: list(map(trial, seeds)))


def published_table(args):
    problems = {p.name: p for p in TABLES}
    rows = []
    for name, best in PUBLISHED.items():
        blocks = range(max(1, round(3 * args.scale)))
        found = joblib.Parallel(args.n_jobs)(
            joblib.delayed(fresh_block)(problems[name], b) for b in blocks
        )
        power, trials = np.mean(np.less_equal(found, 0.05)), np.size(found)
        error = np.sqrt(power * (1 - power) / trials)
        rows.append([name, f"{power:.2f}", f"{best:.2f}", trials, f"{error:.2f}"])
    publish(
        "power-published",
        ["problem", "default", "best published", "trials", "s.e."],
        rows,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_options(parser, "mnist", "fashion")
    add_peers_option(parser, required=False)
    parts = [*PARTS, "published"]
    parser.add_argument("--parts", nargs="+", default=parts, choices=parts)
    parser.add_argument(
        "--methods", nargs="+", help="rerun these, and keep the other columns"
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies the trials")
    parser.add_argument("--n-jobs", type=int, default=-1)
    args = parser.parse_args()
    datasets.use_data_options(args)
    for part in args.parts:
        published_table(args) if part == "published" else power_table(part, args)


if __name__ == "__main__":
    main()
