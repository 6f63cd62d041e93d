"""False alarms and detection delay on Fashion-MNIST streams, beside alibi-detect.

Both get a baseline of 2,000 images and are asked for an average run length of 200 rows.
Each changed stream starts with 20 unchanged rows, which fill alibi-detect's window.
"""

import argparse
import time

import numpy as np

import sklearn_encmmd as mmd

from . import datasets
from .peers import add_peers_option, ask
from .problems.images import blur, noise, upside_down
from .report import publish

RUN_LENGTH, WINDOW, AFTER, NULL_ROWS, N_STREAMS = 200, 20, 300, 1500, 100
BATCH_SIZES = (1, 32, 500)
CHANGES = {
    "only shirts": (1, 6),
    "30% shirts": (0.3, 6),
    "20% bags": (0.2, 8),
    "noise on 25%": (0.25, noise),
    "blur on all": (1, blur),
    "50% upside down": (0.5, upside_down),
}


def make_streams(rng):
    """Return uint8 streams by name, each of shape (streams, rows, 28, 28)."""
    _, images, labels = datasets.split("fashion")

    def draw(length):
        return images[
            [rng.choice(len(images), length, replace=False) for _ in range(N_STREAMS)]
        ]

    streams = {"no change": draw(NULL_ROWS)}
    for name, (share, change) in CHANGES.items():
        streams[name] = draw(WINDOW + AFTER)
        changed = rng.random((N_STREAMS, WINDOW + AFTER)) < share
        changed[:, :WINDOW] = False
        if callable(change):
            edited = change(rng, datasets.unit(streams[name][changed]))
            streams[name][changed] = (255 * edited.clip(0, 1)).round()
        else:
            streams[name][changed] = rng.choice(images[labels == change], changed.sum())
    return streams


def evidence_paths(monitor, streams):
    def path(stream):
        monitor.reset().update(datasets.unit(stream))
        return monitor.history_[:, 1]

    return {
        name: np.array([path(stream) for stream in group])
        for name, group in streams.items()
    }


def first_alarms(paths, threshold):
    crossed = paths >= threshold
    return np.where(crossed.any(axis=1), crossed.argmax(axis=1) + 1, np.inf)


def run_length(alarms):
    """The rows watched for each false alarm, which allows for streams that had none."""
    return np.minimum(alarms, NULL_ROWS).sum() / max(1, np.isfinite(alarms).sum())


def column(alarms):
    cells = [f"{run_length(alarms['no change']):,.0f}"]
    for name in CHANGES:
        delays = alarms[name][alarms[name] > WINDOW] - WINDOW
        cells.append(f"{np.minimum(delays, AFTER).mean():.1f}")
    return cells


def rows_a_second(monitor, stream, batch_size):
    rows = datasets.unit(stream)
    monitor.reset()
    start = time.perf_counter()
    for i in range(0, len(rows), batch_size):
        monitor.update(rows[i : i + batch_size])
    return f"{len(rows) / (time.perf_counter() - start):,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_options(parser, "fashion")
    add_peers_option(parser)
    args = parser.parse_args()
    datasets.use_data_options(args)
    baseline = datasets.unit(datasets.split("fashion")[0][:2000])
    streams = make_streams(np.random.default_rng(0))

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
    columns = {
        "alibi-detect": [*column(theirs), f"{peer['rows_a_second']:,.0f}", "", ""]
    }
    for name, test in {"default": None, "Gaussian": mmd.GaussianMMDTest()}.items():
        monitor = mmd.DriftMonitor(
            test, average_run_length=RUN_LENGTH, random_state=0
        ).fit(baseline)
        paths = evidence_paths(monitor, streams)
        speeds = [
            rows_a_second(monitor, streams["no change"][0], size)
            for size in BATCH_SIZES
        ]
        alarms = {key: first_alarms(group, RUN_LENGTH) for key, group in paths.items()}
        columns[name] = [*column(alarms), *speeds]
    names = [
        "measured run length",
        *(f"delay, {name}" for name in CHANGES),
        *(f"rows a second, {size} at once" for size in BATCH_SIZES),
    ]
    publish(
        "monitor",
        ["measure", *columns],
        list(zip(names, *columns.values(), strict=True)),
    )


if __name__ == "__main__":
    main()
