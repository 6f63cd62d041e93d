"""Section 7 of Yu's thesis on MNIST: its autoencoder, sizes and bandwidths."""

import argparse
import warnings

import joblib
import matplotlib.pyplot as plt
import numpy as np
from sklearn.frozen import FrozenEstimator

from sklearn_encmmd import (
    AnisotropicMMDTest,
    Autoencoder,
    EncoderKernelMMDTest,
    GaussianMMDTest,
    NullDistributionDisplay,
)

from . import datasets
from .report import FIGURES, publish

# The digits of X and Y, their sizes, and the number of reference points.
EXPERIMENTS = {
    "8 against 3": ((8, 3), (224, 237), 51),
    "8 against 8": ((8, 8), (347, 289), 144),
    "5 against 8": ((5, 8), (224, 237), 51),
}
# The thesis writes both σ and σ² for these powers of two, and shows results at σ² = 2.
BANDWIDTHS = {f"σ² = {2.0**i:g}": 2 ** (i / 2) for i in range(-3, 4)} | {
    "σ² = 16": 4.0,
    "σ² = 64": 8.0,
    "gamma = 1/784": (784 / 2) ** 0.5,
    "median": "median",
}
KERNELS = ["encoder", "anisotropic", "Gaussian"]


def thesis_autoencoder():
    path = datasets.CACHE / "autoencoder-thesis.joblib"
    if not path.exists():
        autoencoder = Autoencoder(
            6,
            max_epochs=50,
            batch_size=256,
            learning_rate=0.001,
            early_stopping=False,
            random_state=0,
            verbose=1,
        )
        autoencoder.fit(datasets.unit(datasets.load("mnist")[0][:60_000]))
        path.parent.mkdir(exist_ok=True)
        joblib.dump(autoencoder, path)
    return joblib.load(path)


def draw(experiment, trial):
    """Draw X, Y and reference points, all different, from the 10,000 test images."""
    digits, sizes, n_references = EXPERIMENTS[experiment]
    images, labels = (array[60_000:] for array in datasets.load("mnist"))
    rng = np.random.default_rng([trial, *digits])
    unused = {
        d: iter(rng.permutation(np.flatnonzero(labels == d))) for d in set(digits)
    }
    wanted = [[d] * n for d, n in zip(digits, sizes, strict=True)]
    wanted.append(rng.choice(digits, n_references))
    return [datasets.unit(images[[next(unused[d]) for d in part]]) for part in wanted]


def run(encoder, kernel, bandwidth, X, Y, reference, seed):
    """Return the result, and whether fit or test warned."""
    options = {"bandwidth": bandwidth, "n_permutations": 250, "random_state": seed}
    test = {
        "encoder": EncoderKernelMMDTest(encoder, **options),
        "anisotropic": AnisotropicMMDTest(encoder, **options),
        "Gaussian": GaussianMMDTest(**options),
    }[kernel]
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = test.fit(reference).test(X, Y)
    return result, bool(caught)


def single_runs(encoder):
    figure, axes = plt.subplots(4, 3, figsize=(10, 9), layout="constrained")
    settings = [(e, b) for e in list(EXPERIMENTS)[:2] for b in ("σ² = 2", "median")]
    for (experiment, bandwidth), line in zip(settings, axes, strict=True):
        samples = draw(experiment, 0)
        for kernel, ax in zip(KERNELS, line, strict=True):
            result, _ = run(encoder, kernel, BANDWIDTHS[bandwidth], *samples, 0)
            NullDistributionDisplay(result).plot(ax=ax)
            if ax is not axes[0, 0]:
                ax.get_legend().remove()
            ax.set_title(f"{experiment}: {kernel}, {bandwidth}", fontsize="medium")
    figure.savefig(FIGURES / "thesis-nulls.png", dpi=80)


def rejection_rates(encoder, experiment, n_trials):
    outcomes = np.zeros((len(BANDWIDTHS), len(KERNELS), 2))
    for trial in range(n_trials):
        samples = draw(experiment, trial)
        for i, bandwidth in enumerate(BANDWIDTHS.values()):
            for j, kernel in enumerate(KERNELS):
                result, warned = run(encoder, kernel, bandwidth, *samples, trial)
                outcomes[i, j] += result.reject, warned
    return [
        [f"{rate:.2f}{' !' * bool(warned > 0.5)}" for rate, warned in row]
        for row in outcomes / n_trials
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_options(parser, "mnist")
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--parts", nargs="+", default=["runs", "rates"])
    args = parser.parse_args()
    datasets.use_data_options(args)
    autoencoder = thesis_autoencoder()
    held_out = datasets.unit(datasets.load("mnist")[0][60_000:])
    print(f"Test-set mean squared error: {-autoencoder.score(held_out):.4f}")
    encoder = FrozenEstimator(autoencoder)
    median = (
        EncoderKernelMMDTest(encoder, bandwidth="median", random_state=0)
        .fit(held_out)
        .bandwidth_
    )
    print(f"Median squared distance between codes: {median**2:.3g}")
    FIGURES.mkdir(exist_ok=True)
    if "runs" in args.parts:
        single_runs(encoder)
    if "rates" in args.parts:
        rates = [rejection_rates(encoder, e, args.trials) for e in EXPERIMENTS]
        rows = [
            [name, *(" / ".join(table[i]) for table in rates)]
            for i, name in enumerate(BANDWIDTHS)
        ]
        publish("thesis-rates", ["bandwidth", *EXPERIMENTS], rows)


if __name__ == "__main__":
    main()
