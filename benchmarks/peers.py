"""Other libraries' tests, run in an environment of their own.

The benchmarks call `ask`, which runs this file with that environment's Python.
"""

import json
import subprocess
import sys
import tempfile
import time

import numpy as np
import torch
from torch import nn


def add_peers_option(parser, required=True):
    parser.add_argument(
        "--peers",
        metavar="PYTHON",
        required=required,
        help="the Python of an environment with the peers that docs/benchmarks.rst lists",
    )


def ask(python, function, **arguments):
    """Return the result of one of the functions below."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/arguments.npz", **arguments)
        subprocess.run(
            [python, "-I", "-W", "ignore", __file__, function, folder], check=True
        )
        with open(f"{folder}/result.json") as file:
            return json.load(file)


def alibi(X, Y, n_permutations, sigma=None):
    from alibi_detect.cd import MMDDrift

    torch.set_num_threads(1)
    start = time.process_time()
    sigma = None if sigma is None else np.array([sigma])
    detector = MMDDrift(
        X, backend="pytorch", sigma=sigma, n_permutations=n_permutations
    )
    statistic = float(detector.predict(Y)["data"]["distance"])
    return {"seconds": time.process_time() - start, "statistic": statistic}


def alibi_pvalues(samples):
    """The p-values of MMDDrift and of LearnedKernelDrift, for each pair of samples."""
    from alibi_detect.cd import LearnedKernelDrift, MMDDrift
    from alibi_detect.utils.pytorch import DeepKernel

    def network(shape):
        if len(shape) == 1:
            return nn.Sequential(nn.Linear(*shape, 64), nn.ReLU(), nn.Linear(64, 16))
        layers = [nn.Unflatten(1, (1, -1))]
        for before, after in (1, 8), (8, 16), (16, 32):
            layers += [nn.Conv2d(before, after, 4, 2), nn.ReLU()]
        return nn.Sequential(*layers, nn.Flatten())

    torch.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002
    pvalues, options = [], {"backend": "pytorch", "device": "cpu"}
    for X, Y in samples:
        kernel = DeepKernel(network(X.shape[1:]), eps=0.01)
        learned = LearnedKernelDrift(X, kernel, epochs=10, **options)
        plain = MMDDrift(X.reshape(len(X), -1), **options)
        results = plain.predict(Y.reshape(len(Y), -1)), learned.predict(Y)
        pvalues.append([float(result["data"]["p_val"]) for result in results])
    return pvalues


def alibi_context(samples, known):
    """The p-values of ContextMMDDrift at its defaults, and its CPU seconds for each."""
    from alibi_detect.cd import ContextMMDDrift

    torch.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002
    start, pvalues = time.process_time(), []
    for (X, Y), (before, after) in zip(samples, known, strict=True):
        detector = ContextMMDDrift(X, before, backend="pytorch", device="cpu")
        pvalues.append(float(detector.predict(Y, after)["data"]["p_val"]))
    return pvalues, (time.process_time() - start) / len(samples)


def torchdrift(X, Y, n_permutations, sigma):
    from torchdrift.detectors import mmd

    torch.set_num_threads(1)
    start = time.process_time()
    kernel = mmd.GaussianKernel(lengthscale=sigma)
    statistic, _ = mmd.kernel_mmd(
        torch.tensor(X), torch.tensor(Y), n_permutations, kernel
    )
    # It leaves the Gram matrices' diagonals in the unbiased estimator.
    unbiased = float(statistic) - 1 / (len(X) - 1) - 1 / (len(Y) - 1)
    return {"seconds": time.process_time() - start, "statistic": unbiased}


def alibi_online(baseline, run_length, window, **groups):
    """The row at which MMDDriftOnline first alarms on each uint8 stream, or None."""
    from alibi_detect.cd import MMDDriftOnline

    torch.manual_seed(0)
    detector = MMDDriftOnline(
        baseline,
        run_length,
        window,
        backend="pytorch",
        n_bootstraps=5000,
        verbose=False,
    )
    alarms, n_rows, seconds = [], 0, 0.0
    for stream in (stream for group in groups.values() for stream in group):
        # reset_state alone would start every stream from the same window of baseline
        # rows. A new detector draws its own, and so does this.
        detector._detector._configure_ref_subset()
        detector.reset_state()
        rows, alarm = stream.astype(np.float32) / 255, None
        start = time.process_time()
        for count, row in enumerate(rows, 1):
            if detector.predict(row)["data"]["is_drift"]:
                alarm = count
                break
        seconds += time.process_time() - start
        n_rows += alarm or len(rows)
        alarms.append(alarm)
    by_group = np.reshape(alarms, (len(groups), -1)).tolist()
    return {"alarms": by_group, "rows_a_second": n_rows / seconds}


if __name__ == "__main__":
    _, name, directory = sys.argv
    with np.load(f"{directory}/arguments.npz") as stored:
        given = {
            key: value if value.ndim else value.item() for key, value in stored.items()
        }
    with open(f"{directory}/result.json", "w") as output:
        json.dump(globals()[name](**given), output)
