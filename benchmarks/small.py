"""Small samples: the shifts of "Failing Loudly", at 10 to 200 images a side.

Every trial draws afresh, and all methods see the same draws. Cells are saved in
benchmarks/.cache.
"""

import argparse
import itertools
import zlib

import joblib
import numpy as np
import pandas as pd
import torch
from scipy import stats

from sklearn_encmmd import GaussianMMDTest, two_sample_test

from . import datasets
from .problems.shifts import SHIFTS, draw
from .report import cached, publish

SIZES, SHARES = (10, 20, 50, 100, 200), (0.1, 0.5, 1)
METHODS = ["default", "Gaussian", "KS on softmax"]
# In a round, each shift and share has one trial at each size, and the null has these.
N_NULL = 10


def softmax_ks(dataset, X, Y):
    """The paper's best detector: a KS test of each class's probability, with Bonferroni."""
    with torch.no_grad():
        x, y = (datasets.classifier(dataset)(torch.tensor(s)).double() for s in (X, Y))
    return min(1.0, 10 * stats.ks_2samp(x.softmax(1), y.softmax(1)).pvalue.min())


def trial(dataset, shift, share, n, seed):
    rng = np.random.default_rng([zlib.crc32(f"{shift} {share} {n}".encode()), seed])
    X, Y = draw(rng, dataset, shift, share, n)
    state = int(rng.integers(2**31))
    ours = (
        two_sample_test(X, Y, test, random_state=state).pvalue
        for test in (None, GaussianMMDTest())
    )
    return [shift, share, n, *ours, softmax_ks(dataset, X, Y)]


def run_round(dataset, n, index):
    cases = [(*case, n, index) for case in itertools.product(SHIFTS, SHARES)]
    cases += [("knock-out", 0, n, N_NULL * index + i) for i in range(N_NULL)]
    return cached(
        f"small/{dataset} {n} {index}",
        lambda: [trial(dataset, *case) for case in cases],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_options(parser, "mnist")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--n-jobs", type=int, default=-1)
    args = parser.parse_args()
    datasets.use_data_options(args)
    datasets.classifier("mnist")
    rounds = joblib.Parallel(args.n_jobs)(
        joblib.delayed(run_round)("mnist", n, index)
        for index in range(args.rounds)
        for n in SIZES
    )
    trials = pd.DataFrame(
        itertools.chain(*rounds), columns=["shift", "share", "n", *METHODS]
    )
    trials[METHODS] = trials[METHODS] <= 0.05
    shifted, null = trials[trials.share > 0], trials[trials.share == 0]

    def row(name, own):
        return [name, *(f"{rate:.2f}" for rate in own[METHODS].mean()), len(own)]

    rows = [row(f"{n} rows a side", own) for n, own in shifted.groupby("n")]
    rows += [row(f"a share of {s:.0%}", own) for s, own in shifted.groupby("share")]
    rows += [row(*group) for group in shifted.groupby("shift", sort=False)]
    rows.append(row("**false alarms**", null))
    publish("power-small", ["trials with", *METHODS, "trials"], rows)


if __name__ == "__main__":
    main()
