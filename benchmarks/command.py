"""The command on large files and folders. Run it on an idle machine, under Linux."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from .report import publish

PART_ROWS = 500_000
CASES = [
    *("parquet:10_000", "parquet:100_000", "parquet:1_000_000"),
    *("csv:1_000_000", "folder:50_000_000"),
]
TITLES = {"parquet": "Parquet", "csv": "CSV", "folder": "partitioned Parquet"}

# Unlike ru_maxrss, the peak in this file owes nothing to the parent process.
MEASURED = """
import sys
{}
print(open("/proc/self/status").read(), file=sys.stderr)
"""
IMPORTS = """
import jinja2, PIL, sklearn_encmmd._cli.samples, sklearn_encmmd._cli.start
sklearn_encmmd._cli.start.import_test()
"""
COMMAND = """
from sklearn_encmmd._cli.main import main
assert main(sys.argv[1:]) != 2
"""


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


def write(stem, form, n, rng, shift):
    """Save n orders. A folder is written a part at a time, and partitioned by a column."""
    path = stem.with_suffix(f".{form}")
    if form == "parquet":
        orders(rng, n, shift).to_parquet(path)
    elif form == "csv":
        orders(rng, n, shift).to_csv(path, index=False)
    else:
        for start in range(0, n, PART_ROWS):
            orders(rng, min(PART_ROWS, n - start), shift).to_parquet(
                path,
                index=False,
                partition_cols=["one of 3"],
                basename_template=f"part-{start:010}-{{i}}.parquet",
                preserve_order=True,
            )
    return path


def measure(code, *args):
    """Return the seconds and the peak megabytes of a new process."""
    command = [sys.executable, "-c", MEASURED.format(code), *args]
    start = time.perf_counter()
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False)
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(done.stderr)
    return seconds, 1024 * int(re.search(r"VmHWM:\s*(\d+)", done.stderr)[1]) / 1e6


def row(title, n, repeats, code, *args):
    runs = [measure(code, *args) for _ in range(repeats)]
    seconds, peak = np.median(runs, axis=0)
    return [title, f"{n:,}", f"{seconds:.1f}", f"{peak:,.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", default=CASES, metavar="FORM:ROWS", help=" ".join(CASES))
    add("--repeats", type=int, default=3, help="runs of each case up to a million rows")
    args = parser.parse_args()
    rows = [row("the imports alone", 0, args.repeats, IMPORTS)]
    for case in args.cases:
        form, n, rng = (
            case.split(":")[0],
            int(case.split(":")[1]),
            np.random.default_rng(0),
        )
        with tempfile.TemporaryDirectory() as folder:
            old = write(Path(folder, "old"), form, n, rng, 0)
            new = write(Path(folder, "new"), form, n, rng, 0.05)
            flags = "compare", old, new, "--html", Path(folder, "page.html")
            repeats = args.repeats if n <= 10**6 else 1
            rows.append(row(TITLES[form], n, repeats, COMMAND, *flags))
    publish("command", ["files", "rows a side", "seconds", "peak MB"], rows)


if __name__ == "__main__":
    main()
