"""The command on two large Parquet files. Run it on an idle machine."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from .report import publish


def orders(rng, n, shift):
    """Return 20 columns: measurements, counts, categories, dates, flags and missing cells."""
    table = pd.DataFrame({f"measure {i}": rng.normal(size=n) for i in range(6)})
    for i in range(3):
        table[f"amount {i}"] = rng.lognormal(3, 1, n).round(2)
        table[f"count {i}"] = rng.poisson(3 * 4**i, n)
    for size in 3, 8, 30, 200:
        names = np.array([f"level {i}" for i in range(size)])
        weights = 1 / np.arange(1, size + 1)
        places = rng.choice(size, n, p=weights / weights.sum())
        table[f"one of {size}"] = pd.Categorical.from_codes(places, names).astype(str)
    for i in range(2):
        table[f"date {i}"] = pd.to_datetime(rng.integers(10**8, size=n), unit="s")
        table[f"flag {i}"] = rng.random(n) < 0.3
    table["measure 0"] += shift
    return table.assign(**{"amount 0": table["amount 0"].mask(rng.random(n) < 0.05)})


def write(folder, n):
    rng, paths = np.random.default_rng(0), []
    for name, shift in ("old", 0), ("new", 0.05):
        paths.append(Path(folder, f"{name}.parquet"))
        orders(rng, n, shift).to_parquet(paths[-1])
    return paths


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10**4, 10**5, 10**6])
    rows = []
    for n in parser.parse_args().rows:
        with tempfile.TemporaryDirectory() as folder:
            command = [
                sys.executable,
                "-m",
                "sklearn_encmmd",
                "compare",
                *write(folder, n),
            ]
            start = time.perf_counter()
            process = subprocess.Popen([*command, "--html", Path(folder, "page.html")])
            *_, usage = os.wait4(process.pid, 0)
            elapsed = time.perf_counter() - start
        rows.append([f"{n:,}", f"{elapsed:.0f}", f"{usage.ru_maxrss / 1000:,.0f}"])
    publish("command", ["rows a side", "seconds", "peak MB"], rows)


if __name__ == "__main__":
    main()
