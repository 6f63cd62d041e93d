"""The default test as the rows, columns and pixels grow. Run it on an idle machine."""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import joblib
import numpy as np
import torch
from scipy import sparse, stats

import sklearn_encmmd as mmd

from .command import orders
from .report import FIGURES, cached, publish

LONG = 10**5, 10**6, 10**7


def timed(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def _peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def _measure(make, run):
    samples = make()
    before = _peak()
    return timed(partial(run, *samples)), _peak() - before, _peak()


def in_a_fresh_process(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def measure(make, run=mmd.two_sample_test):
    """Return the seconds, and the peak MB beyond the input and in all, in a fresh process."""
    return in_a_fresh_process(_measure, make, run)


def uniform(n):
    return np.random.default_rng(0).random((2, n, 32), "f4")


def ks_loop(X, Y):
    return [stats.ks_2samp(x, y).pvalue for x, y in zip(X.T, Y.T, strict=True)]


def on_threads(X, Y, n_jobs=2, estimator=None):
    torch.set_num_threads(1)
    mmd.two_sample_test(X, Y, estimator, n_jobs=n_jobs)


def long():
    encoder = mmd.EncoderKernelMMDTest("passthrough", bandwidth="median")
    runs = {
        "``ks_2samp`` on each column": ks_loop,
        "default": mmd.two_sample_test,
        "encoder, at the median": partial(mmd.two_sample_test, estimator=encoder),
    }
    rows, peers = [], None
    for name, run in runs.items():
        found = [measure(partial(uniform, n), run) for n in LONG]
        times = np.array([seconds for seconds, *_ in found])
        peers = times if peers is None else peers
        cells = [
            f"{t:.1f} ({t / peer:.2f})" for t, peer in zip(times, peers, strict=True)
        ]
        rows.append([name, *cells, f"{found[-1][1]:,.0f}"])
    # Later processes would inherit the cluster's peak of memory, and its limit on threads.
    rows.append(in_a_fresh_process(on_a_cluster))
    header = ["test", *(f"{n:,} rows" for n in LONG), "MB beyond the input"]
    publish("speed-large", header, rows)


def on_a_cluster():
    """Time Dask frames of 20 mixed columns, whose partitions the workers make and keep."""
    import dask.dataframe as dd
    from dask.distributed import Client, wait

    def frame(n, side):
        def part(i):
            return orders(np.random.default_rng([side, i]), 100_000, 0)

        return dd.from_map(part, range(n // 100_000), meta=part(0)[:0]).persist()

    times = []
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        for n in LONG:
            wait(samples := [frame(n, side) for side in (0, 1)])
            times.append(f"{timed(partial(mmd.two_sample_test, *samples)):.1f}")
    return ["default, mixed Dask frames", *times, ""]


def broad(width, density=None):
    rng = np.random.default_rng(0)
    if density is None:
        return [rng.normal(size=(500, width)) for _ in "XY"]
    return [
        sparse.random_array((500, width), density=density, format="csr", rng=rng)
        for _ in "XY"
    ]


def photographs():
    return np.random.default_rng(0).integers(
        256, size=(2, 200, 224, 224, 3), dtype="u1"
    )


def wide():
    rows = []
    for name, make in [
        ("500 rows of 3,000 columns", partial(broad, 3000)),
        ("500 rows of 30,000 columns", partial(broad, 30_000)),
        ("the same, sparse and 1% filled", partial(broad, 30_000, 0.01)),
        ("200 colour images of 224 × 224", photographs),
    ]:
        seconds, growth, peak = measure(make)
        rows.append([name, f"{seconds:.1f}", f"{growth:,.0f}", f"{peak:,.0f}"])
    publish(
        "speed-wide", ["each side", "seconds", "MB beyond the input", "MB in all"], rows
    )


def jobs():
    rows, threads = [], torch.get_num_threads()
    for name, n, test in [
        (
            "default, 9,999 permutations",
            1000,
            mmd.AggregatedMMDTest(n_permutations=9999),
        ),
        (
            "encoder",
            2_000_000,
            mmd.EncoderKernelMMDTest("passthrough", bandwidth="median"),
        ),
        ("Gaussian", 25_000, mmd.GaussianMMDTest()),
    ]:
        X, Y = uniform(n)
        # In turns, so that a slow spell of the machine falls on both alike.
        turns = [
            [timed(partial(on_threads, X, Y, j, test)) for j in (1, 2)]
            for _ in range(3)
        ]
        one, two = np.median(turns, axis=0)
        rows.append([name, f"{n:,}", f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}"])
    torch.set_num_threads(threads)
    publish(
        "speed-jobs", ["test", "rows a side", "1 job, s", "2 jobs, s", "speed-up"], rows
    )


# The test changes its method between the sizes in each pair.
PAIRS = [(999, 1000), (1024, 1025), (1536, 1537), (2048, 2049)]
SIZES = sorted([500, 4000, 8000, *np.ravel(PAIRS).tolist()])


def changed(change, n, seed):
    """Draw 30 columns. The change shrinks as the rows grow, to keep the power near a half."""
    rng = np.random.default_rng(seed)
    X, Y = rng.normal(size=(2, 8000, 30))
    if change == "shift of all columns":
        Y += 0.75 / n**0.5
    else:
        Y[rng.random(8000) < 0.9 / n**0.5] *= 0.55
    return X[:n], Y[:n]


def _rejects(change, n):
    def compute():
        return [
            mmd.two_sample_test(*changed(change, n, seed), random_state=seed).reject
            for seed in range(60)
        ]

    return np.mean(cached(f"scale/{change} {n}", compute))


def steps():
    from matplotlib import pyplot as plt

    changes, sizes = (
        ["shift of all columns", "a tight cluster"],
        np.ravel(PAIRS[1:]).tolist(),
    )
    powers = joblib.Parallel(-1)(
        joblib.delayed(_rejects)(c, n) for c in changes for n in sizes
    )
    calls = [partial(mmd.two_sample_test, *changed(changes[0], n, 0)) for n in SIZES]
    times = np.median([[timed(call) for call in calls] for _ in range(5)], axis=0)
    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 2.8), layout="constrained")
    left.plot(SIZES, times, "o-", markersize=4)
    left.set(xscale="log", xlabel="rows a side", ylabel="seconds", ylim=0)
    left.set_xticks(ticks := [500, 1000, 2000, 4000, 8000], map(str, ticks))
    left.minorticks_off()
    powers = np.reshape(powers, (2, -1))
    for change, own, style in zip(changes, powers, ("o-", "s--"), strict=True):
        right.plot(sizes, own, style, markersize=4, label=change)
    right.set(xlabel="rows a side", ylabel="power", ylim=(0, 1))
    right.legend()
    figure.savefig(FIGURES / "speed-steps.png", dpi=100)
    rows = [
        [
            f"{a:,} to {b:,}",
            " to ".join(f"{times[SIZES.index(n)]:.2f}" for n in (a, b)),
            *(
                " to ".join(f"{own[sizes.index(n)]:.2f}" for n in (a, b))
                for own in powers
            ),
        ]
        for a, b in PAIRS[1:]
    ]
    publish("speed-steps", ["rows a side", "seconds", *changes], rows)


def main():
    parts = {part.__name__: part for part in (long, wide, jobs, steps)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    for part in parser.parse_args().parts:
        parts[part]()


if __name__ == "__main__":
    main()
