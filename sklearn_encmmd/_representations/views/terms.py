"""The events that a text holds a word, or a run of characters."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..._backend.pool import Chunk, Pool
from ..text import MAX_TEXTS, Unit, Vocabulary, label_blind


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms of every column of text, side by side."""

    vocabularies: dict[int, Vocabulary]  # by the column's place

    @classmethod
    def choose(cls, pool: Pool, unit: Unit) -> "Terms":
        texts = pool.texts(pool.choose(MAX_TEXTS, "terms"))
        return cls(
            {i: Vocabulary.learn(label_blind(own), unit) for i, own in texts.items()}
        )

    @property
    def names(self) -> list[str]:
        return [term for own in self.vocabularies.values() for term in own.terms]

    @property
    def columns(self) -> np.ndarray:
        counts = [len(own.terms) for own in self.vocabularies.values()]
        return np.repeat(list(self.vocabularies), counts).astype(int)

    @property
    def rates(self) -> np.ndarray:
        return np.concatenate([[], *(own.rates for own in self.vocabularies.values())])

    def __call__(self, chunk: Chunk) -> Tensor:
        flags = chunk.once((self, "flags"), lambda: self._flags(chunk))
        return torch.from_numpy(flags.toarray()).to(chunk.device)

    def _flags(self, chunk: Chunk) -> sparse.csr_array:
        parts = [own(chunk.texts[i].tolist()) for i, own in self.vocabularies.items()]
        return sparse.hstack(parts, "csr")
