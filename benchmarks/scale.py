"""The default test as the rows, columns and pixels grow. Run it on an idle machine."""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from scipy import sparse, stats

import sklearn_encmmd as mmd

from .command import orders
from .report import publish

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


def main():
    parts = {part.__name__: part for part in (long, wide)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    for part in parser.parse_args().parts:
        parts[part]()


if __name__ == "__main__":
    main()
