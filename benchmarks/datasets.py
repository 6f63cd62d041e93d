"""MNIST (LeCun, Cortes and Burges) and Fashion-MNIST (Xiao, Rasul and Vollgraf)."""

import gzip
import os
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import torch
from sklearn.datasets import fetch_openml
from torch import nn

from sklearn_encmmd import Autoencoder

CACHE = Path(__file__).parent / ".cache"
_OPENML = {"mnist": "mnist_784", "fashion": "Fashion-MNIST"}


def add_data_options(parser, *names):
    """Add --data-dir for MNIST and --fashion-dir for Fashion-MNIST."""
    for name in names:
        parser.add_argument(
            "--data-dir" if name == "mnist" else "--fashion-dir",
            dest=name,
            metavar="FOLDER",
            help=f"gzipped IDX files of {_OPENML[name]} (default: fetch from OpenML)",
        )


def use_data_options(args):
    """Pass the folders on through the environment, which worker processes inherit."""
    for name in _OPENML:
        if folder := getattr(args, name, None):
            os.environ[f"ENCMMD_{name.upper()}"] = str(Path(folder).resolve())


@cache
def load(name):
    """Return all 70,000 images as uint8, the 60,000 for training first, and labels."""
    folder = os.environ.get(f"ENCMMD_{name.upper()}")
    if folder is None:
        X, y = fetch_openml(_OPENML[name], version=1, return_X_y=True, as_frame=False)
        return X.astype(np.uint8).reshape(-1, 28, 28), y.astype(int)

    def read(kind, header):
        files = [Path(folder, f"{part}-{kind}-ubyte.gz") for part in ("train", "t10k")]
        data = b"".join(gzip.decompress(file.read_bytes())[header:] for file in files)
        return np.frombuffer(data, np.uint8)

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)


def unit(images):
    """Scale uint8 pixels to 0-1."""
    return images.astype(np.float32) / 255


def _order(count):
    return np.random.default_rng(0).permutation(count)


@cache
def split(name):
    """Return 20,000 images for pretraining, and the other 50,000 with their labels."""
    images, labels = load(name)
    order = _order(len(images))
    return images[order[:20_000]], images[order[20_000:]], labels[order[20_000:]]


@cache
def pretrained(dataset):
    """Return a 16-dimensional autoencoder, trained on the 20,000 images set aside."""
    path = CACHE / f"autoencoder-{dataset}.joblib"
    if not path.exists():
        images = unit(split(dataset)[0])
        path.parent.mkdir(exist_ok=True)
        joblib.dump(Autoencoder(16, max_epochs=15, random_state=0).fit(images), path)
    return joblib.load(path)


@cache
def classifier(dataset):
    """Return a small convolutional classifier, trained on the 20,000 images set aside."""
    path = CACHE / f"classifier-{dataset}.joblib"
    if not path.exists():
        images, labels = load(dataset)
        aside = _order(len(images))[:20_000]
        images, labels = torch.tensor(unit(images[aside])), torch.tensor(labels[aside])
        torch.manual_seed(0)
        network = nn.Sequential(
            nn.Unflatten(1, (1, 28)),
            *(nn.Conv2d(1, 16, 4, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(1152, 64), nn.ReLU(), nn.Linear(64, 10)),
        )
        optimiser = torch.optim.Adam(network.parameters(), 3e-3)
        for _ in range(4):
            for batch in torch.randperm(len(images)).split(100):
                optimiser.zero_grad()
                scores = network(images[batch])
                nn.functional.cross_entropy(scores, labels[batch].long()).backward()
                optimiser.step()
        path.parent.mkdir(exist_ok=True)
        joblib.dump(network, path)
    return joblib.load(path)
