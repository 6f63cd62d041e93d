"""Independent random streams from one seed."""

import copy
import secrets
import zlib
from dataclasses import dataclass

import numpy as np

from ._checks import is_integer

RandomStateLike = int | np.random.RandomState | np.random.Generator | None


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


def make_seed(random_state: RandomStateLike, *, advance: bool = True) -> Seed:
    """Derive a seed. None takes fresh entropy, and leaves the global generator alone."""
    if random_state is None:
        return Seed(secrets.randbits(63))
    if is_integer(random_state) and random_state >= 0:
        return Seed(int(random_state))
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        generator = random_state if advance else copy.deepcopy(random_state)
        return Seed(int.from_bytes(generator.bytes(8), "little"))
    raise ValueError(
        "random_state must be None, a non-negative integer, or a NumPy RandomState or "
        f"Generator; got {random_state!r}."
    )
