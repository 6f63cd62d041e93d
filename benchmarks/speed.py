"""The Gaussian test against its peers, in CPU seconds on one thread."""

import argparse
import time

import numpy as np
import torch

import sklearn_encmmd as mmd

from . import datasets
from .peers import add_peers_option, ask
from .report import publish


def seconds(function, repeats=10):
    """Return the median time of `function`, after one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return float(np.median(times[1:]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_options(parser, "fashion")
    add_peers_option(parser)
    args = parser.parse_args()
    datasets.use_data_options(args)
    torch.set_num_threads(1)
    aside, images, _ = datasets.split("fashion")
    reference, X, Y = (
        datasets.unit(part).reshape(-1, 784)
        for part in (aside[:1000], images[:1000], images[1000:2000])
    )
    test = mmd.GaussianMMDTest(random_state=0).fit(reference)

    def ours():
        mmd.two_sample_test(X, Y, mmd.GaussianMMDTest())

    # Ours is timed before and after each peer, as the machine's speed wanders.
    rounds, peers = [seconds(ours)], {}
    for name, label in {"alibi": "alibi-detect", "torchdrift": "TorchDrift"}.items():
        peers[label] = ask(
            args.peers, name, X=X, Y=Y, n_permutations=999, sigma=test.bandwidth_
        )
        rounds.append(seconds(ours))
    unit = np.median(rounds)
    # The peers report the unbiased MMD².
    statistic = test.explain(X, Y).effect.mmd2
    rows = [["ours, with ``fit``", f"{unit:.3f}", "1", f"{statistic:.4e}"]]
    for label, peer in peers.items():
        time_ = peer["seconds"]
        rows.append(
            [label, f"{time_:.1f}", f"{time_ / unit:.0f}", f"{peer['statistic']:.4e}"]
        )
    publish("speed-peers", ["library", "CPU seconds", "ratio", "unbiased MMD²"], rows)


if __name__ == "__main__":
    main()
