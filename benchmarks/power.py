"""Power of the default test and of baselines, on the same draws.

Each cell draws populations of 8 times the sample size, and `power_curve` runs 20 trials
on subsamples of each. Cells are saved in benchmarks/.cache; delete it to start afresh.
"""

import argparse
import re
import zlib
from functools import partial

import joblib
import numpy as np
from scipy import stats
from sklearn.frozen import FrozenEstimator

from sklearn_encmmd import (
    AggregatedMMDTest,
    AnisotropicMMDTest,
    EncoderKernelMMDTest,
    GaussianMMDTest,
    power_curve,
    two_sample_test,
)

from . import baselines, datasets
from .peers import add_peers_option, ask
from .problems.images import IMAGES, Images
from .problems.tables import PUBLISHED, TABLES
from .report import cached, column, publish

BLOCK = 20
# Blocks in a cell: for tables, for images, and where every trial trains a network.
BLOCKS = {
    "suite": (10, 10, 3),
    "held out": (10, 5, 3),
    "tuning": (5, 2, 1),
    "few columns": (5, 0, 0),
    "defects": (0, 2, 2),
    "level": (3, 5, 3),
}
OURS = ["default", "pretrained", "pool only"]
THESIS = ["encoder", "anisotropic"]


def methods(problem):
    """Return each method by name. Unfitted estimators are fitted on each trial's pool."""
    others = {
        "Gaussian": GaussianMMDTest(),
        "FUSE": baselines.mmd_fuse,
        "classifier": baselines.classifier_test,
    }
    if not isinstance(problem, Images):
        return {"default": AggregatedMMDTest(), **others}
    autoencoder = datasets.pretrained(problem.dataset)
    encoder = FrozenEstimator(autoencoder)
    return {
        "pretrained": AggregatedMMDTest(encoder=encoder),
        "pool only": AggregatedMMDTest(),
        **others,
        "Gaussian codes": GaussianMMDTest(encoder),
        "FUSE codes": partial(baselines.on_codes, autoencoder, baselines.mmd_fuse),
        "encoder": EncoderKernelMMDTest(encoder, bandwidth="median", n_references=64),
        "anisotropic": AnisotropicMMDTest(encoder, bandwidth="median", n_references=64),
    }


def find_method(problem, name):
    if name == "without defects":
        return methods(problem)["pretrained"].set_params(weights={"defects": 0})
    return methods(problem)[name]


def n_blocks(problem, method, null, scale):
    part = "level" if null else problem.part
    slow = method in ("pool only", "classifier", *THESIS)
    return max(
        1, round(scale * BLOCKS[part][2 if slow else isinstance(problem, Images)])
    )


def block_name(problem, method, null, block):
    return f"power/{f'null {problem.twin}' if null else problem.name}/{method} {block}"


def run_trials(problem, test, null, block):
    rng = np.random.default_rng([zlib.crc32(problem.name.encode()), block])
    X, Y = problem.draw(rng, 8 * problem.n)
    options = {"sample_sizes": [problem.n], "n_trials": BLOCK, "random_state": block}
    return power_curve(X, None if null else Y, test, **options).pvalues[0].tolist()


def run_block(problem, method, null, block):
    return cached(
        block_name(problem, method, null, block),
        lambda: run_trials(problem, find_method(problem, method), null, block),
    )


def measure(cells, null, args):
    """Return the p-values of each (problem, method)."""
    tasks = [
        (problem, method, null, block)
        for problem, method in cells
        for block in range(n_blocks(problem, method, null, args.scale))
    ]
    blocks = joblib.Parallel(args.n_jobs, batch_size=1)(
        joblib.delayed(run_block)(*t) for t in tasks
    )
    pvalues = {}
    for (problem, method, *_), block in zip(tasks, blocks, strict=True):
        pvalues.setdefault((problem.name, method), []).extend(block)
    return {cell: np.array(values) for cell, values in pvalues.items()}


def power_table(name, problems, args, names=None):
    names = names or [
        m
        for m in methods(problems[0])
        if (m not in THESIS or problems[0].part == "suite")
        and (m != "classifier" or problems[0].part != "few columns")
    ]
    kept = {m: column(name, m) for m in names if args.methods and m not in args.methods}
    header, names = names, [m for m in names if m not in kept]
    pvalues = measure([(p, method) for p in problems for method in names], False, args)
    power, trials = (
        np.array([[f(pvalues[p.name, method]) for method in names] for p in problems])
        for f in (lambda values: np.mean(values <= 0.05), len)
    )
    errors = np.sqrt(power * (1 - power) / trials)
    rows = [
        [
            problem.name,
            *(f"{value:.2f}" for value in row),
            f"{count.min()}–{count.max()}",
            f"{error.max():.2f}",
        ]
        for problem, row, count, error in zip(
            problems, power, trials, errors, strict=True
        )
    ]
    error = np.linalg.norm(errors, axis=0).max() / len(problems)
    rows.append(
        ["**mean**", *(f"**{v:.2f}**" for v in power.mean(0)), "", f"{error:.2f}"]
    )
    for method, cells in kept.items():
        for row, cell in zip(rows, cells, strict=True):
            row.insert(1 + header.index(method), cell)
    if kept:  # their trials are not all the same as the others'
        earlier = column(name, "trials"), column(name, "largest s.e.")
        for row, counts, error in zip(rows, *earlier, strict=True):
            if found := list(map(int, re.findall(r"\d+", f"{counts} {row[-2]}"))):
                row[-2] = f"{min(found)}–{max(found)}"
            row[-1] = max(error, row[-1])
    publish(name, ["problem", *header, "trials", "largest s.e."], rows)


def defects_table(args):
    for dataset in "mnist", "fashion":
        datasets.pretrained(dataset)
    problems = [problem for problem in IMAGES if problem.part == "defects"]
    names = ["pretrained", "without defects", "Gaussian"]
    power_table("power-images-defects", problems, args, names)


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
        blocks = range(max(1, round(10 * args.scale)))
        found = joblib.Parallel(args.n_jobs)(
            joblib.delayed(fresh_block)(problems[name], b) for b in blocks
        )
        power, trials = np.mean(np.less_equal(found, 0.05)), np.size(found)
        error = np.sqrt(power * (1 - power) / trials)
        rows.append([name, f"{power:.3f}", f"{best:.3f}", trials, f"{error:.2f}"])
    publish(
        "power-published",
        ["problem", "default", "best published", "trials", "s.e."],
        rows,
    )


def level_table(problems, args):
    twins = {problem.twin: problem for problem in reversed(problems)}
    cells = [
        (p, method) for p in twins.values() for method in methods(p) if method in OURS
    ]
    pvalues = measure(cells, True, args)
    rows = []
    for method in dict.fromkeys(method for _, method in cells):
        found = {p.twin: pvalues[p.name, m] <= 0.05 for p, m in cells if m == method}
        pooled = np.concatenate(list(found.values()))
        worst = max(found, key=lambda twin: found[twin].mean())
        trials = len(found[worst])
        limit = stats.binom.ppf(0.95 ** (1 / len(found)), trials, 0.05)
        most = f"{found[worst].sum()} ({worst})"
        rows.append(
            [method, len(found), trials, f"{pooled.mean():.3f}", most, int(limit)]
        )
    header = ["test", "twins", "trials each", "rate", "most rejections", "limit"]
    earlier = zip(*(column("power-level", title) for title in header), strict=True)
    rows = {row[0]: row for row in [*earlier, *rows]}.values()
    publish("power-level", header, rows)


def alibi_pvalues(problem, python):
    """Run alibi-detect's two detectors on the draws that "pool only" has."""
    draws = []

    def record(X, Y):
        draws.append([X, Y])
        return 1

    def compute():
        for block in range(BLOCKS["suite"][2]):
            run_trials(problem, record, False, block)
        return ask(python, "alibi_pvalues", samples=np.float32(draws))

    return np.array(cached(f"power/{problem.name}/alibi-detect", compute))


def alibi_table(problems, args):
    theirs = joblib.Parallel(args.n_jobs)(
        joblib.delayed(alibi_pvalues)(problem, args.peers) for problem in problems
    )
    power = []
    for problem, pvalues in zip(problems, theirs, strict=True):
        method = "pool only" if isinstance(problem, Images) else "default"
        ours = [run_block(problem, method, False, b) for b in range(BLOCKS["suite"][2])]
        power.append(np.mean(np.c_[np.ravel(ours), pvalues] <= 0.05, axis=0))
    rows = [
        [problem.name, *(f"{value:.2f}" for value in row)]
        for problem, row in zip(problems, power, strict=True)
    ]
    rows.append(["**mean**", *(f"**{v:.2f}**" for v in np.mean(power, axis=0))])
    publish(
        "power-alibi", ["problem", "default", "MMDDrift", "LearnedKernelDrift"], rows
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_options(parser, "mnist", "fashion")
    add_peers_option(parser, required=False)
    parts = ["suite", "held out", "level", "tuning", "few columns", "published"]
    parts += ["defects"]
    parser.add_argument("--parts", nargs="+", default=parts, choices=parts)
    parser.add_argument("--kinds", nargs="+", default=["tables", "images"])
    parser.add_argument(
        "--methods", nargs="+", help="rerun these, and keep the other columns"
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies the trials")
    parser.add_argument("--n-jobs", type=int, default=-1)
    args = parser.parse_args()
    datasets.use_data_options(args)
    kinds = {kind: {"tables": TABLES, "images": IMAGES}[kind] for kind in args.kinds}
    for part in args.parts:
        if part == "level":
            level_table([problem for kind in kinds.values() for problem in kind], args)
            continue
        if part == "published":
            published_table(args)
            continue
        if part == "defects":
            defects_table(args)
            continue
        for kind, problems in kinds.items():
            if not (
                chosen := [problem for problem in problems if problem.part == part]
            ):
                continue
            for dataset in {p.dataset for p in chosen if isinstance(p, Images)}:
                datasets.pretrained(dataset)
            power_table(f"power-{kind}-{part.replace(' ', '-')}", chosen, args)
    if args.peers:
        alibi_table(
            [p for kind in kinds.values() for p in kind if p.part == "suite"], args
        )


if __name__ == "__main__":
    main()
