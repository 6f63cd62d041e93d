"""False alarms and detection delay on Fashion-MNIST streams, beside alibi-detect.

Both get a baseline of 2,000 images and are asked for an average run length of 200 rows.
Each changed stream starts with 20 unchanged rows, which fill alibi-detect's window.
Rates are rows for each CPU second, on one thread.
"""

import argparse
import os
import time
from functools import partial

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import sklearn_encmmd as mmd

from . import datasets, report
from .peers import add_peers_option, ask
from .problems.images import blur, noise, upside_down

RUN_LENGTH, WINDOW, AFTER, NULL_ROWS, N_STREAMS = 200, 20, 300, 1500, 100
BATCH_SIZES = (1, 32, 500)
N_TIMED = 10  # unchanged streams, of which alibi-detect reads each up to its alarm
CHANGES = {
    "only shirts": (1, 6),
    "30% shirts": (0.3, 6),
    "20% bags": (0.2, 8),
    "noise on 25%": (0.25, noise),
    "blur on all": (1, blur),
    "50% upside down": (0.5, upside_down),
}


def make_streams(rng, count):
    """Return uint8 streams by name, each of shape (streams, rows, 28, 28)."""
    _, images, labels = datasets.split("fashion")

    def draw(length):
        return images[
            [rng.choice(len(images), length, replace=False) for _ in range(count)]
        ]

    streams = {"no change": draw(NULL_ROWS)}
    for name, (share, change) in CHANGES.items():
        streams[name] = draw(WINDOW + AFTER)
        changed = rng.random((count, WINDOW + AFTER)) < share
        changed[:, :WINDOW] = False
        if callable(change):
            edited = change(rng, datasets.unit(streams[name][changed]))
            streams[name][changed] = (255 * edited.clip(0, 1)).round()
        else:
            streams[name][changed] = rng.choice(images[labels == change], changed.sum())
    return streams


def first_alarms(monitor, streams, name):
    states = (monitor.reset().update(datasets.unit(rows)) for rows in streams[name])
    return np.array([state.alarm_at or np.inf for state in states])


def run_length(alarms):
    """The rows watched for each false alarm, which allows for streams that had none."""
    return np.minimum(alarms, NULL_ROWS).sum() / max(1, np.isfinite(alarms).sum())


def column(alarms):
    cells = [f"{run_length(alarms['no change']):,.0f}"]
    for name in CHANGES:
        delays = alarms[name][alarms[name] > WINDOW] - WINDOW
        cells.append(f"{np.minimum(delays, AFTER).mean():.1f}")
    return cells


def rows_a_second(monitor, streams, batch_size):
    seconds = 0.0
    for rows in map(datasets.unit, streams):
        monitor.reset()
        start = time.process_time()
        for i in range(0, len(rows), batch_size):
            monitor.update(rows[i : i + batch_size])
        seconds += time.process_time() - start
    return f"{streams.shape[0] * streams.shape[1] / seconds:,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_options(parser, "fashion")
    add_peers_option(parser)
    parser.add_argument(
        "--rates-only",
        action="store_true",
        help="time a few streams, and keep the published run lengths and delays",
    )
    args = parser.parse_args()
    datasets.use_data_options(args)
    os.environ["OMP_NUM_THREADS"] = "1"  # for the peer's process
    torch.set_num_threads(1)
    threadpool_limits(1)
    baseline = datasets.unit(datasets.split("fashion")[0][:2000])
    rng = np.random.default_rng(0)
    streams = make_streams(rng, N_TIMED if args.rates_only else N_STREAMS)
    if args.rates_only:
        streams = {"no change": streams["no change"]}
    names = ["measured run length", *(f"delay, {name}" for name in CHANGES)]

    def cells(title, find_alarms):
        if args.rates_only:
            return report.column("monitor", title)[: len(names)]
        return column({name: find_alarms(name) for name in streams})

    arguments = {name: s.reshape(*s.shape[:2], -1) for name, s in streams.items()}
    peer = ask(
        args.peers,
        "alibi_online",
        baseline=baseline.reshape(2000, -1),
        run_length=RUN_LENGTH,
        window=WINDOW,
        **arguments,
    )
    theirs = {
        name: np.array([alarm or np.inf for alarm in found])
        for name, found in zip(streams, peer["alarms"], strict=True)
    }
    rate = f"{peer['rows_a_second']:,.0f}"
    columns = {"alibi-detect": [*cells("alibi-detect", theirs.get), rate, "", ""]}
    for title, test in {"default": None, "Gaussian": mmd.GaussianMMDTest()}.items():
        monitor = mmd.DriftMonitor(
            test, average_run_length=RUN_LENGTH, random_state=0
        ).fit(baseline)
        quality = cells(title, partial(first_alarms, monitor, streams))
        timed = streams["no change"][:2]
        rates = [rows_a_second(monitor, timed, size) for size in BATCH_SIZES]
        columns[title] = [*quality, *rates]
    measures = [*names, *(f"rows a second, {size} at once" for size in BATCH_SIZES)]
    report.publish(
        "monitor",
        ["measure", *columns],
        list(zip(measures, *columns.values(), strict=True)),
    )


if __name__ == "__main__":
    main()
