"""`save` and `load`: an npz archive of arrays, with a JSON manifest among them."""

import hashlib
import json
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sklearn
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._writing import replacing
from . import to_format_3, to_format_4
from .graph import Node, Reader, Writer, digest
from .networks import RefusalError

FORMAT = "sklearn_encmmd"
VERSION = 4

_FOREIGN = (
    "{} is empty, or was not written by sklearn_encmmd.save. If it is a pickle that you "
    "trust, open it with joblib.load."
)
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, LookupError),
    *(AssertionError, AttributeError, RuntimeError, TypeError, ValueError),
)


def save(estimator: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted test, autoencoder or monitor to a file that is safe to load.

    The file holds only arrays and JSON, and every later release will open it. It
    includes the reference points, which are rows of your data. The write is atomic: a
    failure leaves any earlier file at `path` as it was.

    Parameters
    ----------
    estimator : test, Autoencoder, DriftMonitor or Pipeline
        The fitted estimator. Of your own torch module, only the weights are stored.
        Other transformers within it may be scikit-learn's usual encoders, imputers and
        scalers; :doc:`/saving` lists them.
    path : str or path-like
        The file to write. No suffix is added.

    Raises
    ------
    TypeError
        If a part of the estimator cannot be stored without code. Pickle still works.

    Examples
    --------
    >>> import numpy as np, tempfile
    >>> from sklearn_encmmd import GaussianMMDTest, load, save
    >>> test = GaussianMMDTest().fit(np.random.default_rng(0).normal(size=(50, 3)))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(test, f"{folder}/test.npz")
    ...     load(f"{folder}/test.npz").bandwidth_ == test.bandwidth_
    True
    """
    if not isinstance(estimator, BaseEstimator):
        raise TypeError(
            "save takes a fitted estimator and then a path; got a "
            f"{type(estimator).__name__} as the estimator. For a result, use to_dict()."
        )
    check_is_fitted(estimator)
    writer = Writer()
    root = writer.write(estimator, type(estimator).__name__)
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "scikit-learn": sklearn.__version__,
        "root": root,
        "instances": writer.instances,
    }
    text = json.dumps(manifest, allow_nan=False, separators=(",", ":"))
    arrays: dict[str, Any] = {
        "manifest": np.frombuffer(text.encode(), np.uint8),
        **writer.arrays,
    }
    arrays["checksum"] = np.array(_checksum(arrays))
    with replacing(path) as file:
        np.savez_compressed(file, **arrays)


def load(
    path: str | os.PathLike[str],
    encoder: torch.nn.Module | Sequence[torch.nn.Module] | None = None,
) -> Any:
    """Read an estimator written by :func:`save`. No code from the file is run.

    Parameters
    ----------
    path : str or path-like
        The file to read.
    encoder : torch.nn.Module, a list of them, or None, default=None
        If the estimator used your own module, an instance of the same architecture; or
        one of each, if its members used several. The saved weights go into a copy.

    Returns
    -------
    estimator
        The fitted estimator, with its state on the CPU. A monitor resumes where it was.

    Raises
    ------
    ValueError
        If the file is damaged, altered, foreign or from a newer release, or if `encoder` is
        missing or does not match it.

    Examples
    --------
    >>> import numpy as np, tempfile, torch
    >>> from sklearn_encmmd import EncoderKernelMMDTest, load, save
    >>> rows = np.random.default_rng(0).normal(size=(50, 3))
    >>> test = EncoderKernelMMDTest(torch.nn.Linear(3, 2)).fit(rows)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(test, f"{folder}/test.npz")
    ...     loaded = load(f"{folder}/test.npz", encoder=torch.nn.Linear(3, 2))
    >>> np.array_equal(loaded.transform(rows), test.transform(rows))
    True
    """
    architectures: Any = [] if encoder is None else encoder
    if not isinstance(architectures, list | tuple):
        architectures = [encoder]
    if not all(isinstance(module, torch.nn.Module) for module in architectures):
        raise ValueError(
            f"encoder must be an instance of a torch module; got {encoder!r}."
        )
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise ValueError(_FOREIGN.format(path))
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as archive:
                arrays = dict(archive) if "manifest" in archive else {}
                manifest = _manifest(arrays, path)
                reader = Reader(manifest["instances"], arrays, architectures)
                return reader.read(manifest["root"])
        except RefusalError as error:
            raise ValueError(str(error)) from None
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is truncated or damaged ({type(error).__name__}: {error}). Copy "
                "it again, or save the estimator again."
            ) from error


def _manifest(arrays: Mapping[str, np.ndarray], path: str | os.PathLike[str]) -> Node:
    """Return the manifest of a sound file, in the current format."""
    manifest = json.loads(arrays["manifest"].tobytes()) if arrays else None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise RefusalError(_FOREIGN.format(path))
    if manifest["version"] > VERSION:
        raise RefusalError(
            f"{path} has format version {manifest['version']}, which is newer than this "
            f"release reads ({VERSION}). Upgrade sklearn_encmmd."
        )
    if manifest["version"] < 3:
        to_format_3.upgrade(manifest["instances"], arrays)
    elif str(arrays["checksum"]) != _checksum(arrays):
        raise ValueError("its contents do not match their checksum")
    if manifest["version"] < 4:
        to_format_4.upgrade(manifest["instances"])
    return manifest


def _checksum(arrays: Mapping[str, np.ndarray]) -> str:
    names = sorted(arrays.keys() - {"checksum"})
    lines = [f"{name} {digest(arrays[name])}\n" for name in names]
    return hashlib.sha256("".join(lines).encode()).hexdigest()
