"""Time and memory, as ratios within one run. Run it on an idle machine."""

import argparse
import time

import numpy as np
import torch
from sklearn.frozen import FrozenEstimator
from torch import nn

import sklearn_encmmd as mmd
from sklearn_encmmd._run.runner import answer

from . import datasets
from .peers import add_peers_option, ask
from .report import publish


def seconds(function, repeats=5):
    """Return the median time of `function`, after one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))


def fashion(n):
    """Return a reference of 1,000 flat images, and two samples of `n`."""
    aside, images, _ = datasets.split("fashion")
    parts = aside[:1000], images[:n], images[n : 2 * n]
    return [datasets.unit(part).reshape(-1, 784) for part in parts]


def encoder():
    return FrozenEstimator(datasets.pretrained("fashion"))


def stages(test, X, Y):
    """Return functions that run a fitted test's feature step and its permutation step."""

    def features():
        comparison = answer(lambda run: run.comparison, [X, Y], test, verify=False)
        return comparison, comparison.forms(comparison.plan.leaves())

    def permutations():
        return comparison.on_splits(forms)

    comparison, forms = features()
    return features, permutations


def against_peers(python):
    reference, X, Y = fashion(1000)
    test = mmd.GaussianMMDTest(random_state=0).fit(reference)
    calls = [
        lambda: test.test(X, Y),
        lambda: mmd.two_sample_test(X, Y, mmd.GaussianMMDTest()),
    ]
    # Ours is timed before and after each peer, as the machine's speed wanders.
    rounds, peers = [[seconds(call, 15) for call in calls]], {}
    for name, label in {"alibi": "alibi-detect", "torchdrift": "TorchDrift"}.items():
        peers[label] = ask(
            python, name, X=X, Y=Y, n_permutations=999, sigma=test.bandwidth_
        )
        rounds.append([seconds(call, 15) for call in calls])
    ours, with_fit = np.median(rounds, axis=0)
    # The peers report the unbiased MMD².
    statistic = test.explain(X, Y).effect.mmd2
    rows = [
        ["ours, ``test``", f"{ours:.3f}", "1", f"{statistic:.4e}"],
        ["ours, with ``fit``", f"{with_fit:.3f}", f"{with_fit / ours:.1f}", ""],
    ]
    for label, peer in peers.items():
        time_ = peer["seconds"]
        rows.append(
            [label, f"{time_:.1f}", f"{time_ / ours:.0f}", f"{peer['statistic']:.4e}"]
        )
    publish("speed-peers", ["library", "seconds", "ratio", "unbiased MMD²"], rows)


def against_products(_):
    def row(n):
        reference, X, Y = fashion(n)
        pool = torch.from_numpy(np.r_[X, Y])
        gram, weights = pool @ pool.T, torch.randn(1000, 2 * n)
        out = torch.empty_like(weights)
        products = seconds(
            lambda: (
                torch.mm(pool, pool.T, out=gram),
                torch.mm(weights, gram, out=out),
            ),
            2,
        )
        tests = [
            mmd.GaussianMMDTest(calibration=c).fit(reference)
            for c in ("permutation", "auto")
        ]
        times = [seconds(lambda test=test: test.test(X, Y), 3) for test in tests]
        return [
            n,
            f"{products:.3f}",
            *(f"{t:.3f} ({t / products:.2f}×)" for t in times),
        ]

    header = ["rows a side", "full products, s", '"permutation", s', '"auto", s']
    publish("speed-products", header, [row(n) for n in (1000, 2000, 5000)])


def against_ctt(python, n=5000, n_trials=40, levels=(0, 1, 2)):
    """Y has 5% of its rows replaced by shirts."""
    aside, images, labels = datasets.split("fashion")
    pixels, rng = images.reshape(-1, 784), np.random.default_rng(0)
    trials = np.array(
        [rng.choice(len(images), (2, n), replace=False) for _ in range(n_trials)]
    )
    for rows in trials:
        shirts = np.setdiff1d(np.flatnonzero(labels == 6), rows)
        rows[1, : n // 20] = rng.choice(shirts, n // 20, replace=False)
        rng.shuffle(rows[1])
    reference = datasets.unit(aside[:1000]).reshape(-1, 784)
    tests = {
        "encoder": mmd.EncoderKernelMMDTest(
            encoder(), bandwidth="median", random_state=0
        ),
        "encoder, on pixels": mmd.EncoderKernelMMDTest(
            "passthrough", bandwidth="median", random_state=0
        ),
        "anisotropic": mmd.AnisotropicMMDTest(
            encoder(), bandwidth="median", n_references=64, random_state=0
        ),
        "Gaussian": mmd.GaussianMMDTest(random_state=0),
    }
    table = []
    for name, test in tests.items():
        test.fit(reference)
        times, rejections = [], []
        for rows in trials:
            X, Y = datasets.unit(pixels[rows])
            start = time.perf_counter()
            rejections.append(test.test(X, Y).reject)
            times.append(time.perf_counter() - start)
        table.append([name, f"{np.median(times):.2f}", f"{np.mean(rejections):.2f}"])
    sigma = tests["Gaussian"].bandwidth_
    for g in levels:
        peer = ask(python, "ctt", pixels=pixels, trials=trials, sigma=sigma, g=g)
        table.append(
            [
                f"goodpoints CTT, g = {g}",
                f"{peer['seconds']:.2f}",
                f"{peer['power']:.2f}",
            ]
        )
    publish("speed-ctt", ["test", "seconds", "power"], table)


def calibration_cost(_):
    reference, X, Y = fashion(25_000)
    autoencoder = datasets.pretrained("fashion")
    rows = [
        [
            "the encoder alone",
            f"{seconds(lambda: [autoencoder.transform(s) for s in (X, Y)], 2):.2f}",
            "",
        ]
    ]
    for name, test in {
        "encoder": mmd.EncoderKernelMMDTest(encoder(), bandwidth="median"),
        "encoder, ``calibration='permutation'``": mmd.EncoderKernelMMDTest(
            encoder(), bandwidth="median", calibration="permutation"
        ),
        "anisotropic": mmd.AnisotropicMMDTest(
            encoder(), bandwidth="median", n_references=64
        ),
    }.items():
        times = [seconds(stage, 3) for stage in stages(test.fit(reference), X, Y)]
        rows.append([name, *(f"{t:.3f}" for t in times)])
    publish(
        "speed-calibration", ["25,000 a side", "features, s", "calibration, s"], rows
    )


class _Residual(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        stride = after // before
        self.body = nn.Sequential(
            *(nn.Conv2d(before, after, 3, stride, 1), nn.BatchNorm2d(after), nn.ReLU()),
            *(nn.Conv2d(after, after, 3, 1, 1), nn.BatchNorm2d(after)),
        )
        self.skip = (
            nn.Identity() if stride == 1 else nn.Conv2d(before, after, 1, stride)
        )

    def forward(self, images):
        return (self.body(images) + self.skip(images)).relu()


def resnet18(latent):
    """ResNet-18's layers. The weights are random, which does not affect the time."""
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    return nn.Sequential(
        *(
            nn.Conv2d(3, 64, 7, 2, 3),
            nn.BatchNorm2d(64),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, 1),
        ),
        *map(_Residual, widths, widths[1:]),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, latent)),
    )


def section_6_2(_):
    def row(name, network, shape, n_references):
        reference, X, Y = np.random.default_rng(0).random((3, 256, *shape), np.float32)
        fits, tests = [], []
        for kind in mmd.EncoderKernelMMDTest, mmd.AnisotropicMMDTest:
            test = kind(network, bandwidth="median", n_references=n_references)
            start = time.perf_counter()
            test.fit(reference)
            fits.append(time.perf_counter() - start)
            tests.append(seconds(lambda test=test: test.test(X, Y)))
        saving = (tests[0] - tests[1]) / 512
        even = f"{max(0, fits[1] - fits[0]) / saving:,.0f}" if saving > 0 else "never"
        return [
            name,
            n_references,
            *(f"{a:.2f} + {b:.3f}" for a, b in zip(fits, tests, strict=True)),
            even,
        ]

    rows = [
        row("our autoencoder, 28 × 28, 16 codes", encoder(), (28, 28), 256),
        row("ResNet-18, 64 × 64, 6 codes", resnet18(6), (3, 64, 64), 51),
        row("ResNet-18, 64 × 64, 64 codes", resnet18(64), (3, 64, 64), 51),
    ]
    header = [
        "encoder",
        "points",
        "encoder: fit + test, s",
        "anisotropic: fit + test, s",
        "rows to break even",
    ]
    publish("speed-linearised", header, rows)


def main():
    parts = [against_peers, against_products, against_ctt]
    parts = {f.__name__: f for f in [*parts, calibration_cost, section_6_2]}
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_options(parser, "fashion")
    add_peers_option(parser)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    args = parser.parse_args()
    datasets.use_data_options(args)
    for part in args.parts:
        parts[part](args.peers)


if __name__ == "__main__":
    main()
