"""What the default test's budget of rows costs in power, and what it still finds."""

import time
from functools import cache, partial

import numpy as np
import pandas as pd
import torch

import sklearn_encmmd as mmd

from .command import orders
from .report import FIGURES, cached, publish
from .scale import ks_loop

SIZES, N_TRIALS = (30_000, 100_000, 300_000, 1_000_000), 20
CHANGES = "a shift of 0.008", "100 far-out rows in a million", "a correlation of 0.015"
TESTS = {
    "default": mmd.AggregatedMMDTest(),
    "max_rows=None": mmd.AggregatedMMDTest(max_rows=None),
    "KS on each column": None,
}


def changed(change, n, seed):
    rng = np.random.default_rng([seed, n, CHANGES.index(change)])
    X, Y = rng.standard_normal((2, n, 8), "f4")
    if change == CHANGES[0]:
        Y[:, 0] += 0.008
    elif change == CHANGES[1]:
        Y[rng.random(n) < 1e-4, 0] += 8
    else:
        Y[:, 0] = (1 - 0.015**2) ** 0.5 * Y[:, 0] + 0.015 * Y[:, 1]
    return X, Y


def trial(name, change, n, seed):
    X, Y = changed(change, n, seed)
    start = time.process_time()
    if TESTS[name] is None:
        rejects = 8 * min(ks_loop(X, Y)) <= 0.05
    else:
        rejects = mmd.two_sample_test(X, Y, TESTS[name], random_state=seed).reject
    return [time.process_time() - start, bool(rejects)]


def repeated(key, function, n_trials):
    def compute():
        return list(map(function, range(n_trials)))

    return np.array(cached(f"budget/{key}", compute))


def plot():
    from matplotlib import pyplot as plt

    figure, axes = plt.subplots(
        1, 3, figsize=(9, 2.9), sharey=True, layout="constrained"
    )
    for axis, change in zip(axes, CHANGES, strict=True):
        for name, style in zip(TESTS, ("o-", "s--", "^:"), strict=True):
            found = [
                repeated(
                    f"{name} {change} {n}", partial(trial, name, change, n), N_TRIALS
                )
                for n in (SIZES[:-1] if name == "max_rows=None" else SIZES)
            ]
            points = [(np.median(each[:, 0]), each[:, 1].mean()) for each in found]
            axis.plot(*np.transpose(points), style, markersize=4, label=name)
        axis.set(title=change, xscale="log", xlabel="seconds", ylim=(-0.03, 1.03))
    axes[0].set(ylabel="power")
    axes[0].legend(fontsize="small")
    figure.savefig(FIGURES / "budget.png", dpi=100)


@cache
def two_million():
    return orders(np.random.default_rng(0), 2 * 10**6, 0)


def rare(column, count, seed):
    rng = np.random.default_rng([seed, count])
    in_y = rng.permutation(2 * 10**6) < 10**6
    X, Y = (two_million()[rows].reset_index(drop=True) for rows in (~in_y, in_y))
    rows = rng.choice(len(Y), count, replace=False)
    Y.loc[rows, column] = "new" if column == "one of 30" else Y.loc[rows, column] + 8
    found = mmd.explain_difference(X, Y, random_state=seed).findings
    return bool(found) and found[0].columns == (column,)


def false_alarm(design, seed):
    rng, n = np.random.default_rng([seed, len(design)]), 3000
    groups = {"groups": np.arange(2 * n) // 2, "pairs": np.arange(2 * n) % n}
    ids = groups.get(design, np.arange(2 * n))
    cells = (
        rng.normal(size=(2 * n, 3))[ids] + 0.3 * rng.normal(size=(2 * n, 3))
    ).round(1)
    table = pd.DataFrame(np.where(cells > 1.5, np.nan, cells))
    table[2] = table[2].round().astype("category")
    options = {"groups": {"groups": np.split(ids, 2)}, "pairs": {"paired": True}}
    test = mmd.AggregatedMMDTest(max_rows=200, n_permutations=199, random_state=seed)
    return mmd.two_sample_test(
        table[:n], table[n:], test, **options.get(design, {})
    ).reject


def main():
    torch.set_num_threads(1)
    rows = []
    for name, column, count in [
        ("40 far-out rows, found and named first", "measure 1", 40),
        ("20 rows of a new level, likewise", "one of 30", 20),
    ]:
        rows.append([name, repeated(name, partial(rare, column, count), N_TRIALS)])
    for design, count in ("rows", 400), ("groups", 2000), ("pairs", 400):
        name = f"false alarms, {design}"
        rows.append([name, repeated(name, partial(false_alarm, design), count)])
    table = [[name, f"{found.mean():.3f}", len(found)] for name, found in rows]
    publish("budget", ["case", "share", "trials"], table)
    plot()


if __name__ == "__main__":
    main()
