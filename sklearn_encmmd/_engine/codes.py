"""Encoders as the kernels see them: flat rows in, and codes or Jacobians out."""

import hashlib
import math
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from .._memory import refuse_if_too_large
from .pool import Chunk

_MAX_KEPT_VALUES = 2**24  # The cheap codes of a larger chunk are made again each time.
# With more rows than this, looking each up can cost more than encoding it again.
_MAX_STORED_ROWS = 200_000
_MAX_STORED_BYTES = 2**28


class NoJacobiansError(ValueError):
    """The encoder cannot be differentiated."""


class Encoder:
    """The identity, and the base of the other encoders."""

    # Whether codes are quicker to make again than to keep.
    is_cheap: ClassVar[bool] = False

    def codes(self, chunk: Chunk) -> Tensor:
        """Return the finite codes of a chunk, shape (n, latent), computed once."""
        if self.is_cheap and chunk.rows.size > _MAX_KEPT_VALUES:
            return self._checked(chunk)
        return chunk.once(self, lambda: self._checked(chunk))

    def jacobians(self, points: Chunk, verbose: int) -> Tensor:
        """Return J(r) for each point, or one J for all: (R or 1, latent, d)."""
        width = points.rows.shape[1]
        refuse_if_too_large(
            3 * 8 * width**2,
            f"The identity's Jacobian for {width:,} columns",
            "With no encoder the kernel is that of EncoderKernelMMDTest, which needs none.",
        )
        return torch.eye(width, dtype=torch.float64)[None]

    def _encode(self, chunk: Chunk) -> Tensor:
        return torch.from_numpy(chunk.rows).to(chunk.device)

    def _checked(self, chunk: Chunk) -> Tensor:
        codes = self._encode(chunk)
        if type(self) is not Encoder:  # the rows were checked as they were read
            require_finite(codes, chunk, "latent code")
        return codes


class AlreadyEncoded(Encoder):
    """The codes of an encoder that has read the raw rows.

    They come beside the chunk's rows, or else they are its rows.
    """

    def _encode(self, chunk: Chunk) -> Tensor:
        codes = chunk.rows if chunk.codes is None else chunk.codes
        return torch.from_numpy(codes).to(chunk.device)

    def jacobians(self, points: Chunk, verbose: int) -> Tensor:
        raise NoJacobiansError(
            "The anisotropic kernel needs Jacobians, and an encoder of text or categories "
            "has none. Put it before the test in a Pipeline, pass covariance='local_pca', "
            "or use EncoderKernelMMDTest."
        )


def require_finite(values: Tensor, chunk: Chunk, what: str) -> None:
    """Name the first row of `chunk` for which the encoder gave NaN or inf."""
    if math.isfinite(values.sum()):  # far quicker than looking at each value
        return
    bad = ~values.flatten(1).isfinite().all(1)
    if bad.any():
        raise ValueError(
            f"The encoder gives NaN or inf in the {what} of "
            f"{chunk.locate(np.flatnonzero(bad.cpu()))}. Check its weights, and that "
            "the data is scaled as it was in training."
        )


@dataclass(eq=False)
class FunctionEncoder(Encoder):
    """A NumPy function of flat rows. It has Jacobians only if it is affine."""

    function: Callable[[np.ndarray], np.ndarray]

    def _encode(self, chunk: Chunk) -> Tensor:
        rows = chunk.rows
        keys = row_keys(rows)
        codes = encode_once(self, keys, lambda i: self.function(rows[i].copy()))
        return torch.from_numpy(codes).to(chunk.device)

    def check_rows_stand_alone(self, sample: Chunk) -> None:
        """Refuse a function whose codes change with the rest of the batch."""
        codes = self.codes(sample).cpu().numpy()
        alone, together = self.function(sample.rows[:3].copy()), codes[:3]
        # The tolerance is for transforms that iterate until a whole batch has converged.
        tolerance = 0.1 * np.ptp(codes, axis=0).max() + 1e-5 * np.abs(codes).max()
        is_comparable = alone.shape == together.shape
        if not (is_comparable and np.allclose(alone, together, 0, tolerance)):
            raise ValueError(
                f"The encoder, {self.function}, is random or couples rows: a row's code "
                "depends on the rest of its batch. Use a transformer that learns its "
                "statistics in fit, such as StandardScaler."
            )

    def jacobians(self, points: Chunk, verbose: int) -> Tensor:
        """Take a step along each column, and check that the slopes hold everywhere."""
        rows = points.rows.astype(np.float64)
        origin = rows.mean(axis=0)
        spans = np.ptp(rows, axis=0)
        steps = np.where(spans > 0, spans, spans.max() or 1.0)
        centre = self.function(origin[None].copy())
        slopes = []
        for block in np.array_split(np.arange(len(steps)), len(steps) // 512 + 1):
            probes = np.tile(origin, (len(block), 1))
            probes[np.arange(len(block)), block] += steps[block]
            slopes.append((self.function(probes) - centre) / steps[block, None])
        slope = np.concatenate(slopes).astype(np.float64)
        # Midpoints expose a curved map where each column has only two values.
        checks = np.concatenate([rows, (2 * rows + origin) / 3])
        actual = self.function(checks.copy()) - centre
        error = np.abs(actual - (checks - origin) @ slope).max()
        if not error <= 1e-4 * np.abs(actual).max() + 1e-6 * np.abs(centre).max():
            raise NoJacobiansError(
                f"The anisotropic kernel needs Jacobians, and {self.function} is not "
                "linear, so it has none that we can compute. Use a torch module, an "
                "Autoencoder or a linear map such as PCA; put other steps before the "
                "test in a Pipeline; or use EncoderKernelMMDTest."
            )
        return torch.from_numpy(slope.T.copy())[None]


@dataclass
class _Store:
    """The codes that each encoder has made in one call, by their rows' keys."""

    codes: dict[Hashable, dict[Hashable, np.ndarray]] = field(default_factory=dict)
    n_bytes: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


_STORE: ContextVar[_Store | None] = ContextVar("codes", default=None)


@contextmanager
def reusing_codes(n_rows: int) -> Iterator[None]:
    """Let encoders remember their codes within the block, unless the rows are too many.

    A code's last digits depend on the batch that it was made in. So codes never outlive a
    call: a batch of an earlier call may have held one sample only, and so reveal the label.
    """
    token = _STORE.set(_Store() if n_rows <= _MAX_STORED_ROWS else None)
    try:
        yield
    finally:
        _STORE.reset(token)


def encode_once(
    encoder: Hashable,
    keys: Iterator[Hashable],
    encode: Callable[[np.ndarray | slice], np.ndarray],
) -> np.ndarray:
    """Return a code for each row's key. `encode` makes those of the rows at some places."""
    if (store := _STORE.get()) is None:
        return encode(slice(None))
    wanted = list(keys)
    known = store.codes.setdefault(encoder, {})
    places = {key: place for place, key in enumerate(wanted) if key not in known}
    fresh: dict[Hashable, np.ndarray] = {}
    if places:
        codes = encode(np.fromiter(places.values(), int, len(places)))
        fresh = dict(zip(places, codes, strict=True))
        with store.lock:
            if store.n_bytes + codes.nbytes <= _MAX_STORED_BYTES:
                store.n_bytes += codes.nbytes
                known.update(fresh)
    return np.stack([fresh[key] if key in fresh else known[key] for key in wanted])


def row_keys(rows: np.ndarray) -> Iterator[bytes]:
    """Name each row of numbers by its contents."""
    for row in np.ascontiguousarray(rows):
        yield hashlib.sha256(row.data).digest()
