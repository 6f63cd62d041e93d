"""False alarms of each valid recipe, with its power beside them.

Rows have 4 columns, and the alternative shifts each of Y's. Every cell has its own draws.
"""

import argparse
import copy
import warnings
import zlib
from dataclasses import dataclass
from functools import partial

import joblib
import numpy as np
import torch
from scipy import signal, stats
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import sklearn_encmmd as mmd

from .report import cached, publish

TESTS = ["encoder", "anisotropic", "Gaussian", "aggregated"]
WIDTH = 4


def rows(n, m):
    def draw(rng, shift):
        return [rng.normal(size=(n, WIDTH)), rng.normal(shift, 1, (m, WIDTH))], {}

    return draw


def three(rng, shift):
    return [
        rng.normal(mean, 1, (n, WIDTH)) for mean, n in [(0, 30), (0, 60), (shift, 40)]
    ], {}


def discrete(rng, shift):
    return [rng.normal(mean, 1, (50, WIDTH)) > 0.5 for mean in (0, shift)], {}


def grouped(overlap):
    def draw(rng, shift):
        ids = [
            np.repeat(np.arange(25) + start, rng.integers(1, 6, 25))
            for start in (0, 25 - overlap)
        ]
        effects = rng.normal(size=(50, WIDTH))
        X, Y = (effects[own] + rng.normal(0, 0.3, (len(own), WIDTH)) for own in ids)
        return [X, Y + 1.5 * shift], {"groups": ids}

    return draw


def paired(rng, shift):
    X, Y = rng.normal(size=(50, WIDTH)) + rng.normal(0, 0.5, (2, 50, WIDTH))
    return [X, Y + shift / 2], {"paired": True}


def series(block_size, correlation=0.5):
    def draw(rng, shift):
        X, Y = signal.lfilter(
            [(1 - correlation**2) ** 0.5],
            [1, -correlation],
            rng.normal(size=(2, 420, WIDTH)),
            axis=1,
        )
        return [X[20:], Y[20:] + shift / 2], {"block_size": block_size}

    return draw


@dataclass(frozen=True)
class Recipe:
    draw: object = rows(50, 50)
    reference: str = "pooled"
    bandwidth: object = "median"
    encoder: str = "given"
    wrapper: str = ""
    calibration: str = "auto"
    trials: int = 100  # of the null in each block, beside a fifth as many of a shift
    tests: tuple = tuple(TESTS)


UNEQUAL, SINGLE = rows(20, 200), tuple(TESTS[:3])
RECIPES = {
    "50 + 50, separate reference": Recipe(reference="separate"),
    "50 + 50, pooled reference": Recipe(),
    "20 + 200, separate reference": Recipe(UNEQUAL, "separate"),
    "20 + 200, pooled, narrow": Recipe(UNEQUAL, bandwidth=0.25),
    "20 + 200, pooled, wide": Recipe(UNEQUAL, bandwidth=100.0),
    "20 + 200, fit(X), narrow": Recipe(UNEQUAL, "X", bandwidth=0.25),
    "fit(X), PCA in a Pipeline": Recipe(reference="X", wrapper="pipeline"),
    "fit(X), trained encoder": Recipe(rows(30, 60), "X", encoder="trained", trials=10),
    "pooled, trained encoder": Recipe(encoder="trained", trials=10),
    "search on the tested rows": Recipe(wrapper="search", trials=10, tests=SINGLE),
    "discrete, with ties": Recipe(discrete),
    "groups of unequal size": Recipe(grouped(0)),
    "groups that span samples": Recipe(grouped(10)),
    "paired": Recipe(paired),
    "three samples": Recipe(three),
}
APPROXIMATE = {
    **{
        f"series, block_size={size}": Recipe(series(size), trials=300, tests=SINGLE[:1])
        for size in (5, 20, 40)
    },
    **{
        f"slower series, block_size={size}": Recipe(
            series(size, 0.6), trials=300, tests=SINGLE[:1]
        )
        for size in (20, 54)
    },
    **{
        f"asymptotic, {n} + {n}": Recipe(
            rows(n, n), calibration="asymptotic", tests=SINGLE
        )
        for n in (10, 30, 100)
    },
}


def build(name, recipe, seed):
    torch.manual_seed(0)
    encoder = torch.nn.Sequential(
        torch.nn.Linear(WIDTH, 16), torch.nn.ELU(), torch.nn.Linear(16, WIDTH)
    )
    for layer in encoder[::2]:
        torch.nn.init.orthogonal_(layer.weight)
    if recipe.encoder == "trained":
        encoder = mmd.Autoencoder(3, max_epochs=10)
    elif recipe.wrapper == "pipeline":
        encoder = "passthrough"
    common = {
        "n_permutations": 99,
        "calibration": recipe.calibration,
        "random_state": seed,
    }
    kernel = {"bandwidth": recipe.bandwidth, **common}
    tests = {
        "encoder": mmd.EncoderKernelMMDTest(encoder, n_references=50, **kernel),
        "anisotropic": mmd.AnisotropicMMDTest(encoder, n_references=50, **kernel),
        "Gaussian": mmd.GaussianMMDTest(
            encoder if recipe.encoder == "trained" else "passthrough", **kernel
        ),
    }
    if name in tests:
        return tests[name]
    if recipe.bandwidth != "median":  # the default members choose their own
        return mmd.AggregatedMMDTest(list(tests.items()), **common)
    return mmd.AggregatedMMDTest(
        encoder=encoder if recipe.encoder == "trained" else None, **common
    )


def trial(name, recipe, rng, shift):
    samples, options = recipe.draw(rng, shift)
    test = build(name, recipe, seed := int(rng.integers(2**31)))
    reference = {
        "pooled": np.concatenate(samples),
        "separate": rng.normal(size=(50, WIDTH)),
        "X": samples[0],
    }[recipe.reference]
    if recipe.wrapper == "pipeline":
        pipeline = make_pipeline(PCA(3), test).fit(reference)
        return mmd.two_sample_test(*samples, pipeline).pvalue
    if recipe.wrapper == "search":
        search = GridSearchCV(test, {"bandwidth": [0.5, 2]}, cv=2)
        search.fit(*mmd.stack_samples(*samples))
        return mmd.two_sample_test(*samples, search, random_state=seed).pvalue
    return test.fit(reference).test(*samples, **options).pvalue


def cell(title, recipe, name, n_blocks):
    """Return the p-values under the null, and those under the shift."""

    def compute(block):
        rng = np.random.default_rng([zlib.crc32(f"{title} {name}".encode()), block])
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return [
                [trial(name, recipe, rng, shift) for _ in range(count)]
                for shift, count in [(0, recipe.trials), (0.5, recipe.trials // 5)]
            ]

    blocks = [
        cached(f"calibration/{title}/{name} {block}", partial(compute, block))
        for block in range(n_blocks)
    ]
    return list(map(np.concatenate, zip(*blocks, strict=True)))


def table(label, recipes, args, totals=False):
    cells = [
        (title, recipe, name)
        for title, recipe in recipes.items()
        for name in recipe.tests
    ]
    results = joblib.Parallel(args.n_jobs)(
        joblib.delayed(cell)(*c, args.blocks) for c in cells
    )
    # One cell has too few trials to judge, so a row pools a recipe's cells, or a test's.
    pools = {title: [] for title in recipes}
    for (title, _, name), result in zip(cells, results, strict=True):
        for key in [title, f"*{name}, all recipes*"] if totals else [title]:
            pools.setdefault(key, []).append(result)
    body, excesses = [], []
    for title, found in (pools | {"**all**": results} if totals else pools).items():
        null, shifted = map(np.concatenate, zip(*found, strict=True))
        rates = (f"{np.mean(null <= alpha):.3f}" for alpha in (0.01, 0.05))
        body.append(
            [title, f"{len(null):,}", *rates, f"{np.mean(shifted <= 0.05):.2f}"]
        )
    for (title, _, name), (null, _) in zip(cells, results, strict=True):
        excess = stats.binom.sf(np.sum(null <= 0.05) - 1, len(null), 0.05)
        excesses.append((float(excess), title, name))
    print(f"Of {len(cells)} cells, the smallest p-value for an excess:", min(excesses))
    publish(label, ["recipe", "null trials", "α = 0.01", "α = 0.05", "power"], body)


def trained_encoders(kind, images, classes, epochs):
    """Train a small network, and yield its encoder after each of some numbers of epochs."""
    nn = torch.nn
    encoder = nn.Sequential(
        nn.Flatten(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 16)
    )
    inputs = torch.from_numpy(images)
    if kind == "autoencoder":
        head = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 64))
        targets, loss = inputs.flatten(1), nn.MSELoss()
    else:
        head = nn.Sequential(nn.ReLU(), nn.Linear(16, 10))
        targets, loss = torch.from_numpy(classes), nn.CrossEntropyLoss()
    network = nn.Sequential(encoder, head)
    optimiser = torch.optim.Adam(network.parameters(), 3e-3, fused=True)
    for epoch in range(1, max(epochs) + 1):
        for batch in torch.randperm(len(inputs)).split(50):
            optimiser.zero_grad()
            loss(network(inputs[batch]), targets[batch]).backward()
            optimiser.step()
        if epoch in epochs:
            yield epoch, copy.deepcopy(encoder)


def leak_trial(kind, seed, size=200, epochs=(10, 200)):
    """Return each test's p-value on a true null, by what the module was trained on."""
    digits = load_digits()
    rng = np.random.default_rng([seed, zlib.crc32(kind.encode())])
    index = rng.permutation(len(digits.target))[: 3 * size].reshape(3, size)
    X, Y, Z = np.float32(digits.images[index] / 16)
    torch.manual_seed(seed)
    pvalues = {}
    for epoch, encoder in trained_encoders(kind, X, digits.target[index[0]], epochs):
        cases = {"X": (X, Y)} | ({"other rows": (Y, Z)} if epoch == max(epochs) else {})
        tests = mmd.EncoderKernelMMDTest, mmd.AnisotropicMMDTest, mmd.AggregatedMMDTest
        for trained_on, samples in cases.items():
            pvalues[f"{kind}|{trained_on}|{epoch}"] = [
                mmd.two_sample_test(
                    *samples,
                    test(encoder=encoder, n_permutations=99),
                    random_state=seed,
                ).pvalue
                for test in tests
            ]
    return pvalues


def leaks(args, n_trials=40):
    """False alarms with a torch module that was trained on X, which no test can see."""
    body = []
    for kind in "autoencoder", "classifier":
        trials = joblib.Parallel(args.n_jobs)(
            joblib.delayed(cached)(
                f"calibration/leaks/{kind} {seed}", partial(leak_trial, kind, seed)
            )
            for seed in range(n_trials)
        )
        for case in trials[0]:
            alarms = np.sum([np.array(trial[case]) <= 0.05 for trial in trials], axis=0)
            body.append([*case.split("|"), *(f"{n} of {n_trials}" for n in alarms)])
    header = ["module", "trained on", "epochs", "encoder", "anisotropic", "default"]
    publish("calibration-leaks", header, body)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, default=2, help="of trials in each cell")
    parser.add_argument("--n-jobs", type=int, default=-1)
    parts = {
        "calibration": partial(table, "calibration", RECIPES, totals=True),
        "calibration-approximate": partial(
            table, "calibration-approximate", APPROXIMATE
        ),
        "calibration-leaks": leaks,
    }
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    args = parser.parse_args()
    for part in args.parts:
        parts[part](args)


if __name__ == "__main__":
    main()
