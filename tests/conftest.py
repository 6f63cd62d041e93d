import os
import random
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
import torch
from hypothesis import settings
from sklearn.datasets import load_digits

collect_ignore = ["simulated_gpu.py"]  # importing it would change torch for all tests
pytest.register_assert_rewrite("tests.oracles")
os.environ["HF_HUB_OFFLINE"] = "1"  # no test downloads anything
os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # deterministic algorithms need it
matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seed_everything(monkeypatch):
    """Calls with no random_state get different seeds, but the same ones in every run."""
    torch.manual_seed(0)
    entropy = SimpleNamespace(randbits=random.Random(0).getrandbits)
    monkeypatch.setattr("sklearn_encmmd._seeds.secrets", entropy)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def data(rng):
    """A reference and two samples, the second slightly shifted."""
    return (
        rng.normal(size=(40, 6)),
        rng.normal(size=(30, 6)),
        rng.normal(0.3, 1, (25, 6)),
    )


@pytest.fixture(scope="session")
def digits():
    bunch = load_digits()
    order = np.random.default_rng(0).permutation(len(bunch.images))
    return bunch.images[order], bunch.target[order]
