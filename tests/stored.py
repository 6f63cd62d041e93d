"""Estimators that between them use every part of the file format.

``python -m tests.stored`` writes the fixtures of the current format version. Those of a
released version are never written again.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from sklearn_encmmd import (
    Autoencoder,
    DriftMonitor,
    PretrainedEncoder,
    ViewMMDTest,
    save,
    two_sample_test,
)
from sklearn_encmmd._io.files import VERSION

from .oracles import make, mlp

FIXTURES = Path(__file__).parent / "fixtures"
MODEL = "tests/fixtures/model"  # from models.image_model; files hold its relative path


def rows(name, part):
    """Return a reference (0) or a sample (1, 2), by a formula that no library can change."""
    shape = (4, 4) if "image" in name else (130,) if "wide" in name else (6,)
    size = 24 * int(np.prod(shape))
    values = (
        np.sin((np.arange(size) + part * size) ** 1.5).reshape(24, *shape) + 0.1 * part
    )
    if "table" in name:
        return pd.DataFrame(
            {
                "size": np.where(values[:, 0] > 0.8, np.nan, values[:, 1]),
                "colour": np.where(values[:, 2] > 0, "red", "blue"),
                "shape": np.where(values[:, 3] > 0, "round", None),
                "weight": values[:, 4],
            }
        )
    if "levels" in name:
        levels = np.where(values > 0, "up", "down")
        return pd.DataFrame({f"day {i}": levels[:, i % 6] for i in range(40)})
    if "files" in name:
        return [Image.fromarray(np.uint8(100 + 90 * row)) for row in values]
    if "text" in name:
        return [" ".join(f"w{3 * value:.0f}x" for value in row + 2) for row in values]
    return pd.DataFrame(values, columns=list("abcdef")) if "frame" in name else values


def unfitted(name):
    autoencoder = Autoencoder(2, max_epochs=1, random_state=0)
    members = [
        ("pca", make("anisotropic", encoder=PCA(2), bandwidth=[1, 2.0])),
        ("local", make("anisotropic", encoder=None, covariance="local_pca")),
        ("shared", make("encoder", encoder=None, spectral_filter="ridge")),
    ]
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["size"]),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector("colour")),
        (OrdinalEncoder(encoded_missing_value=-1), slice(2, 3)),
        remainder="passthrough",
    )
    return {
        "table": make("aggregated", weights={"shapes": 0}),
        "table pipeline": make_pipeline(columns, make("gaussian")),
        "text": make("gaussian", encoder=TfidfVectorizer()),
        "text topics": make("gaussian"),
        "image files": make("encoder", encoder=PCA(2), bandwidth="local"),
        "image files model": make(
            "anisotropic", encoder=PretrainedEncoder(MODEL), n_references=3
        ),
        "automatic": make("anisotropic", bandwidth="auto", bandwidth_scale=0.5),
        "image files beside": make("aggregated", encoder=PretrainedEncoder(MODEL)),
        "table periods": DriftMonitor(make("gaussian"), alpha=0.5, random_state=0),
        "view monitor": DriftMonitor(
            ViewMMDTest("codes", encoder=mlp()), random_state=0
        ),
        "levels monitor": DriftMonitor(random_state=0),
        "image autoencoder": autoencoder,
        "module": make("anisotropic", random_state=np.random.RandomState(0)),
        "frame pipeline": make_pipeline(
            StandardScaler(), make("gaussian", device=torch.device("cpu"))
        ),
        "members": make("aggregated", tests=members, encoder=mlp(), weights=[1, 2, 1]),
        "image monitor": DriftMonitor(
            make("aggregated", encoder=autoencoder), random_state=0
        ),
        "wide monitor": DriftMonitor(
            average_run_length=50, random_state=np.random.default_rng(0)
        ),
        "frozen monitor": DriftMonitor(
            FrozenEstimator(make("gaussian").fit(rows("", 3))), random_state=0
        ),
    }[name]


NAMES = [
    *("image autoencoder", "module", "frame pipeline", "members"),
    *("image monitor", "wide monitor", "frozen monitor", "levels monitor"),
    *("table", "table pipeline", "text", "text topics"),
    *("image files", "image files model", "table periods"),
    *("automatic", "image files beside", "view monitor"),
]


def fitted(name):
    options = {"periods": np.arange(24) // 4} if "periods" in name else {}
    estimator = unfitted(name).fit(rows(name, 0), **options)
    if "monitor" in name:
        estimator.update(rows(name, 1))
    return estimator


def answer(name, estimator):
    """Return numbers that depend on all of an estimator's state, and not on its seed."""
    X, Y = rows(name, 1), rows(name, 2)
    if "autoencoder" in name:
        return estimator.inverse_transform(estimator.transform(X))[0].ravel().tolist()
    if "monitor" in name or "periods" in name:
        estimator.update(Y)
        return estimator.history_[:, 1].tolist()
    if name == "members":
        return [
            test.transform(X).sum().item() for test in estimator.named_tests_.values()
        ]
    if name == "automatic":
        return [member.statistic for member in estimator.test(X, Y).members[:2]]
    if name == "image files beside":
        return [estimator.named_tests_.encoder.transform(X).sum().item()]
    if name == "table":
        return [
            member.statistic
            for member in estimator.test(X, Y).members
            if member.name == "ranks"
        ] + [estimator.named_tests_.encoder.transform(X).sum().item()]
    return [two_sample_test(X, Y, estimator).statistic]


if __name__ == "__main__":
    folder = FIXTURES / f"version-{VERSION}"
    folder.mkdir(parents=True)
    answers = {}
    for name in NAMES:
        save(estimator := fitted(name), folder / f"{name.replace(' ', '-')}.npz")
        answers[name] = answer(name, estimator)
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")
