"""Seeded results of every public entry point, so that no change moves one unnoticed.

These are records, not oracles. After a deliberate change, ``python -m tests.pinned NAME``
writes the named ones again, and the commit says why they moved.
"""

import json
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_encmmd as mmd

from .oracles import ALL, SINGLE, make

RECORD = Path(__file__).parent / "fixtures" / "pinned.json"


def vectors(n=60):
    reference, X, Y = np.random.default_rng(1).normal(size=(3, n, 6))
    return reference, X, Y[: n - 10] + 1.2 / n**0.5


def images():
    return (
        np.random.default_rng(2)
        .permutation(load_digits().images)[:150]
        .reshape(3, 50, 8, 8)
    )


def tables():
    rng = np.random.default_rng(3)
    table = pd.DataFrame(
        {
            "income": np.where(
                rng.random(300) < 0.1, np.nan, rng.lognormal(10, 1, 300)
            ),
            "region": rng.choice(np.array(["north", "south", "east", None]), 300),
            "shop": [f"shop {number}" for number in rng.integers(120, size=300)],
            "member": rng.random(300) < 0.3,
            "joined": pd.to_datetime(rng.integers(900, size=300), unit="D"),
        }
    )
    return table[:160], table[160:]


def numbers(result):
    members = sorted(member.pvalue for member in result.members)
    null = result.null_distribution.mean()
    return [result.pvalue, result.statistic, null, *result.sample_sizes, *members]


def fit_and_test(kind, n=60, design=None, **params):
    reference, X, Y = vectors(n)
    return numbers(make(kind, **params).fit(reference).test(X, Y, **design or {}))


def one_call(samples, estimator=None, **options):
    return numbers(mmd.two_sample_test(*samples, estimator, random_state=0, **options))


def explained(found):
    parts = (
        found.witness_x[:3],
        found.attributions.ravel()[:6],
        found.reference_scores[:3],
    )
    return [*numbers(found.result), *np.concatenate(parts), found.effect.mmd2]


def refitted(kind):
    _, X, Y = vectors()
    with warnings.catch_warnings(action="ignore"):
        return numbers(make(kind).fit(X).test(X, Y))


def monitored(test, rows):
    monitor = mmd.DriftMonitor(test, random_state=0).fit(rows[0])
    # Rounding decides the sign of a principal component, and with it the evidence on an
    # unchanged stream. Rows that are far away raise the alarm by their remoteness alone.
    return [monitor.update(10 * rows[1]).alarm_at]


def autoencoder():
    return mmd.Autoencoder(3, max_epochs=1, random_state=0)


def _of_kind(kind):
    reference, X, Y = vectors()

    def fitted():
        return make(kind).fit(reference)

    return {
        "test": partial(fit_and_test, kind),
        "test, large": partial(fit_and_test, kind, 2100),
        "test, three samples": lambda: numbers(fitted().test(X[:30], X[30:], Y)),
        "test, refitted": partial(refitted, kind),
        "score": lambda: [fitted().score(*mmd.stack_samples(X, Y))],
        "explain": lambda: explained(fitted().explain(X, Y)),
        "two_sample_test": lambda: one_call([X, Y], make(kind)),
        "monitor": lambda: monitored(make(kind), vectors()),
    }


def _cases():
    reference, X, Y = vectors()
    groups = [np.arange(60) // 2, 20 + np.arange(50) // 2]
    scaled = make_pipeline(StandardScaler(), PCA(3), make("gaussian"))
    selected = make_pipeline(SelectKBest(k=2), make("gaussian"))
    search = GridSearchCV(make("gaussian"), {"bandwidth": [1, 3]}, cv=2)
    members = [("a", make("gaussian")), ("b", make("encoder", encoder=None))]
    # Equally common shops give principal components of equal variance, and rounding decides
    # their axes. So the member that reads those axes is pinned only on vectors.
    no_axes = mmd.AggregatedMMDTest(weights={"correlations": 0})
    seeded = {"random_state": 0}
    return {
        **{f"{kind}: {name}": f for kind in ALL for name, f in _of_kind(kind).items()},
        **{
            f"{kind}: {value}": partial(fit_and_test, kind, **{name: value})
            for kind in SINGLE
            for name, value in [
                ("bandwidth", "multiscale"),
                ("spectral_filter", "ridge"),
                ("calibration", "asymptotic"),
            ]
        },
        "local PCA": partial(fit_and_test, "anisotropic", covariance="local_pca"),
        "members": partial(fit_and_test, "aggregated", tests=members, encoder=PCA(2)),
        "default with an encoder": partial(fit_and_test, "aggregated", encoder=PCA(2)),
        "groups": lambda: one_call([X, Y], groups=groups),
        "pairs": lambda: one_call([X[:50], Y], paired=True),
        "blocks": lambda: one_call([X, Y], block_size=5),
        "one column": lambda: one_call([X[:, 0], Y[:, 0]]),
        "images": lambda: one_call(
            images()[1:], make("aggregated", encoder=autoencoder())
        ),
        "flat images": lambda: one_call(
            images()[1:].reshape(2, 50, 64), make("aggregated", encoder=PCA(4))
        ),
        "table": lambda: one_call(tables(), no_axes),
        "table, Gaussian": lambda: one_call(tables(), make("gaussian")),
        "table, explained": lambda: explained(
            mmd.explain_difference(*tables(), no_axes, **seeded)
        ),
        "pipeline": lambda: one_call([X, Y], scaled),
        "fitted pipeline": lambda: one_call(
            [X, Y], make_pipeline(PCA(3), make("gaussian")).fit(reference)
        ),
        "frozen step": lambda: one_call(
            [X, Y],
            make_pipeline(FrozenEstimator(PCA(3).fit(reference)), make("gaussian")),
        ),
        "supervised step": lambda: one_call([X, Y], selected),
        "search": lambda: one_call([X, Y], search),
        "search, explained": lambda: explained(
            mmd.explain_difference(X, Y, search, **seeded)
        ),
        "given": lambda: one_call([X, Y], given=[X[:, 0] > 0, Y[:, 0] > 0]),
        "tolerance": lambda: [
            mmd.two_sample_test(X, Y + 3, scaled, tolerance=0.5, **seeded).pvalue
        ],
        "equivalence_test": lambda: [
            mmd.equivalence_test(X, Y, margin=0.3, **seeded).pvalue
        ],
        "relative_test": lambda: [mmd.relative_test(reference, X, Y, **seeded).pvalue],
        "mmd_distance": lambda: np.hstack(mmd.mmd_distance(X, Y, **seeded)),
        "transform": lambda: make("anisotropic").fit(reference).transform(X)[0, :5],
        "Autoencoder": lambda: autoencoder().fit(images()[0]).transform(images()[1])[0],
        "image monitor": lambda: monitored(
            make("aggregated", encoder=PCA(4)), images()
        ),
        "stack_samples": lambda: mmd.stack_samples(X, Y)[0][:5, 0],
        "pairwise_mmd": lambda: mmd.pairwise_mmd([reference, X, Y], **seeded)[0],
        "kernel_spectrum": lambda: mmd.kernel_spectrum(X, **seeded)[:5],
        "predict_power": lambda: mmd.predict_power(X, Y + 0.2, **seeded).power,
        "power_curve": lambda: mmd.power_curve(
            X, Y, make("gaussian"), sample_sizes=[20], n_trials=4, **seeded
        ).pvalues[0],
        "approximation_gaps": lambda: (
            mmd.approximation_gaps(X, Y, make("anisotropic"), **seeded).affinity_gap
        ),
    }


CASES = _cases()

if __name__ == "__main__":
    record = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    for name in sys.argv[1:] or CASES.keys() - record.keys():
        record[name] = [float(f"{value:.6g}") for value in CASES[name]()]
    lines = [f"{json.dumps(name)}: {json.dumps(record[name])}" for name in CASES]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
