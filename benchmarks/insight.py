"""The coverage of intervals, predicted power, and the gap between the two kernels."""

import argparse

import numpy as np
from sklearn.frozen import FrozenEstimator

import sklearn_encmmd as mmd

from . import datasets
from .report import publish


def coverage(n_trials=200):
    """Unit Gaussians, whose MMD² has a closed form; σ² is twice their dimension."""
    rows = []
    for width, n in (1, 30), (1, 200), (20, 100):
        rows.append([width, n])
        sigma2 = 2 * width
        for distance in 0, 0.2, 0.5, 1.5:
            factor = 2 * (sigma2 / (sigma2 + 2)) ** (width / 2)
            truth = factor * -np.expm1(-(distance**2) / (2 * (sigma2 + 2)))
            rng = np.random.default_rng([width, n, int(10 * distance)])
            test = mmd.GaussianMMDTest(
                bandwidth=sigma2**0.5, n_permutations=19, random_state=0
            )
            test.fit(rng.normal(size=(8, width)))
            hits = []
            for _ in range(n_trials):
                X, Y = rng.normal(size=(2, n, width))
                low, high = test.explain(
                    X, Y + distance / width**0.5
                ).effect.mmd2_interval
                hits.append(low <= truth <= high)
            rows[-1].append(f"{np.mean(hits):.3f}")
    publish(
        "insight-coverage",
        [
            "columns",
            "rows a side",
            "means equal",
            "0.2 apart",
            "0.5 apart",
            "1.5 apart",
        ],
        rows,
    )


def prediction():
    """A pilot of 1,000 a side predicts; 200 trials on other rows measure."""
    aside, images, labels = datasets.split("fashion")
    rng = np.random.default_rng(0)
    X, Y = images[:20_000], images[20_000:40_000].copy()
    Y[:2500] = images[40_000:][labels[40_000:] == 8][rng.integers(900, size=2500)]
    X, Y = datasets.unit(X), datasets.unit(rng.permutation(Y))
    encoder = FrozenEstimator(datasets.pretrained("fashion"))
    rows, sizes = [], [50, 150, 400]
    for name, test in {
        "Gaussian": mmd.GaussianMMDTest(n_permutations=199, random_state=0),
        "encoder": mmd.EncoderKernelMMDTest(
            encoder, bandwidth="median", n_permutations=199, random_state=0
        ),
    }.items():
        test.fit(datasets.unit(aside[:500]))
        predicted = mmd.predict_power(X[:1000], Y[:1000], test, sample_sizes=sizes)
        measured = mmd.power_curve(
            X[1000:], Y[1000:], test, sample_sizes=sizes, n_trials=200, random_state=0
        )
        for size, power, (low, high), actual in zip(
            sizes, predicted.power, predicted.interval, measured.power, strict=True
        ):
            rows.append(
                [name, size, f"{power:.2f} ({low:.2f} to {high:.2f})", f"{actual:.2f}"]
            )
    publish(
        "insight-prediction", ["test", "rows a side", "predicted", "measured"], rows
    )


def approximation():
    images, labels = datasets.split("mnist")[1:]
    X, Y = (datasets.unit(images[labels == digit][:250]) for digit in (8, 3))
    test = mmd.AnisotropicMMDTest(
        FrozenEstimator(datasets.pretrained("mnist")), n_references=51
    )
    gaps = mmd.approximation_gaps(X, Y, test, random_state=0)
    print(gaps)
    pairs = [
        [getattr(gaps, f"{n}_{kind}") for kind in ("gap", "bound")]
        for n in ("affinity", "mmd2", "eigenvalue")
    ]
    rows = [
        [
            f"{sigma / gaps.bandwidths[4]:g}",
            *(f"{a[i]:.1e} ≤ {b[i]:.1e}" for a, b in pairs),
            f"{gaps.mmd2[i]:.1e}",
        ]
        for i, sigma in enumerate(gaps.bandwidths)
    ]
    publish(
        "insight-approximation",
        ["σ / median", "affinities", "MMD²", "eigenvalues", "the MMD² itself"],
        rows,
    )


def main():
    parts = {f.__name__: f for f in [coverage, prediction, approximation]}
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_options(parser, "mnist", "fashion")
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    args = parser.parse_args()
    datasets.use_data_options(args)
    for part in args.parts:
        parts[part]()


if __name__ == "__main__":
    main()
