"""Codes that are kept for the length of one call, so that no row is encoded twice."""

import hashlib
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np

MAX_ROWS = 200_000  # of more rows, looking each up can cost more than encoding it again
_MAX_BYTES = 2**28


@dataclass
class _Store:
    codes: dict[Hashable, dict[Hashable, np.ndarray]] = field(default_factory=dict)
    n_bytes: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


_STORE: ContextVar[_Store | None] = ContextVar("codes", default=None)


@contextmanager
def reusing_codes(n_rows: int) -> Iterator[None]:
    """Let encoders remember their codes within the block, unless the rows are too many.

    A code's last digits depend on the batch that it was made in. So codes never outlive a
    call: a batch of an earlier one may have held a single sample.
    """
    token = _STORE.set(_Store() if n_rows <= MAX_ROWS else None)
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
    wanted: Sequence[Hashable] = list(keys)
    known = store.codes.setdefault(encoder, {})
    places = {key: place for place, key in enumerate(wanted) if key not in known}
    fresh: dict[Hashable, np.ndarray] = {}
    if places:
        codes = encode(np.fromiter(places.values(), int, len(places)))
        fresh = dict(zip(places, codes, strict=True))
        with store.lock:
            if store.n_bytes + codes.nbytes <= _MAX_BYTES:
                store.n_bytes += codes.nbytes
                known.update(fresh)
    return np.stack([fresh[key] if key in fresh else known[key] for key in wanted])


def row_keys(rows: np.ndarray) -> Iterator[bytes]:
    """Name each row of numbers by its contents."""
    for row in np.ascontiguousarray(rows):
        yield hashlib.sha256(row.data).digest()
