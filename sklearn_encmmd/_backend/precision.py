"""Compare samples at the coarsest precision that any of them has been through.

To ranks and ties, 0.1 and its float32 are different values, and so would be a difference
between the samples. The values themselves tell what they have been through, so a cast that
loses nothing changes nothing.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from .notes import note

_BITS = {np.float16: 11, np.float32: 24}  # of the significand


@dataclass(frozen=True)
class Digits:
    """What the values in each column of one sample need, in order to be stored."""

    bits: np.ndarray  # the most significant bits in any value
    fractions: np.ndarray  # whether any value is not a whole number
    largest: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "Digits":
        kind = np.finfo(rows.dtype)
        used = np.bitwise_or.reduce(rows.view(f"i{rows.itemsize}"), axis=0).astype(
            np.int64
        )
        used = used & (2**kind.nmant - 1) | 2**kind.nmant
        bits = kind.nmant + 1 - np.log2(used & -used)
        sizes = np.fmax(np.fmax.reduce(rows, axis=0), -np.fmin.reduce(rows, axis=0))
        return cls(bits, (np.floor(rows) < rows).any(0), np.nan_to_num(sizes))

    @classmethod
    def scan(cls, blocks: Iterable[np.ndarray]) -> "Digits":
        """Read blocks of rows, until no later one could change what is decided."""
        rest = iter(blocks)
        found = cls.of(rows := next(rest))
        while not found.settles(rows.dtype) and (later := next(rest, None)) is not None:
            found = found.merge(cls.of(later))
        return found

    def settles(self, dtype: np.dtype) -> bool:
        narrower = _BITS[np.float32 if dtype == np.float64 else np.float16]
        return bool((self.bits > narrower).all() and self.fractions.any())

    def merge(self, later: "Digits") -> "Digits":
        return Digits(
            np.maximum(self.bits, later.bits),
            self.fractions | later.fractions,
            np.maximum(self.largest, later.largest),
        )

    def have_been_through(self, bits: int) -> np.ndarray:
        """Flag the columns that look rounded to so many bits."""
        fit, full = self.bits <= bits, self.bits >= bits - 2
        # Small whole numbers are the same at any precision, and so show nothing. Halves and
        # quarters are too common to be a sign of float16.
        signs = (self.fractions & (full | (bits > 11))) | (
            full & (self.largest > 2**bits)
        )
        return fit & (signs.any() if fit.all() else signs)


def common_bits(
    samples: Sequence[Digits], labels: Sequence[Hashable] = ()
) -> np.ndarray | None:
    """Return the bits to keep of each column, with 0 for all; None if none is to be rounded."""
    kept, needed = (
        np.zeros(len(samples[0].bits), int),
        np.max([s.bits for s in samples], 0),
    )
    for bits in sorted(_BITS.values(), reverse=True):
        through = np.any([s.have_been_through(bits) for s in samples], axis=0)
        kept[through & (needed > bits)] = bits
    if not kept.any():
        return None
    note(
        "precision",
        f"Values that have been through float{16 if 11 in kept else 32} in one sample were "
        "rounded to it in all, so that storage is not taken for a difference.",
        [label for label, bits in zip(labels, kept, strict=False) if bits],
    )
    return kept


def round_to(rows: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Round each column to its number of bits, but for values that would overflow."""
    for dtype, bits in _BITS.items():
        if bits in kept:
            with np.errstate(over="ignore"):
                rounded = rows.astype(dtype)
            rows = np.where((kept == bits) & np.isfinite(rounded), rounded, rows)
    return rows
