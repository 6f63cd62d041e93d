"""Independent random streams from one seed."""

import zlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Seed:
    """A seed whose streams are named, so that none depends on another's use."""

    entropy: int

    def rng(self, purpose: str, index: int = 0) -> np.random.Generator:
        """Return the `index`-th stream for `purpose`, from its start."""
        # The key also keeps us apart from data drawn with default_rng(entropy).
        key = (zlib.crc32(purpose.encode()), index)
        return np.random.default_rng(
            np.random.SeedSequence(self.entropy, spawn_key=key)
        )

    def integer(self, purpose: str, index: int = 0) -> int:
        """Return a `random_state` for another estimator."""
        return int(self.rng(purpose, index).integers(2**31 - 1))
