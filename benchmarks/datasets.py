"""MNIST (LeCun, Cortes and Burges) and Fashion-MNIST (Xiao, Rasul and Vollgraf)."""

import copy
import gzip
import os
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import torch
from sklearn.datasets import fetch_openml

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


@cache
def split(name):
    """Return 20,000 images for pretraining, and the other 50,000 with their labels."""
    images, labels = load(name)
    order = np.random.default_rng(0).permutation(len(images))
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
def isometric(dataset):
    """Train the pretrained autoencoder further, so that J Jᵀ is near the identity.

    Theorem 15 asks that no Jacobian has a small singular value. The penalty is
    (‖Jᵀu‖ − 1)² for a random unit vector u.
    """
    path = CACHE / f"autoencoder-{dataset}-isometric.joblib"
    if not path.exists():
        autoencoder = copy.deepcopy(pretrained(dataset))
        networks = torch.nn.ModuleList([autoencoder.encoder_, autoencoder.decoder_])
        images = torch.from_numpy(unit(split(dataset)[0])).flatten(1)
        optimiser = torch.optim.Adam(networks.parameters(), 1e-3)
        torch.manual_seed(0)
        for _ in range(4):
            for batch in images[torch.randperm(len(images))].split(64):
                codes = autoencoder.encoder_(rows := batch.clone().requires_grad_())
                error = (autoencoder.decoder_(codes).flatten(1) - batch).square().mean()
                u = torch.nn.functional.normalize(torch.randn_like(codes))
                (slopes,) = torch.autograd.grad(codes, rows, u, create_graph=True)
                optimiser.zero_grad()
                (error + 0.01 * (slopes.norm(dim=1) - 1).square().mean()).backward()
                optimiser.step()
        joblib.dump(autoencoder, path)
    return joblib.load(path)
