"""One word or run of characters, or all of them together."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from .._encoders.text import MAX_TERMS, MAX_TEXTS, Unit, Vocabulary, label_blind, tf_idf
from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.pool import Chunk, Pool
from .events import count_statistics
from .member import MEMBERS, Member, Sources
from .shared import once_a_pool


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms of every column of text, side by side."""

    vocabularies: dict[int, Vocabulary]  # by the column's place

    @property
    def names(self) -> list[str]:
        return [term for each in self.vocabularies.values() for term in each.terms]

    @property
    def columns(self) -> np.ndarray:
        counts = [len(each.terms) for each in self.vocabularies.values()]
        return np.repeat(list(self.vocabularies), counts).astype(int)

    @property
    def rates(self) -> np.ndarray:
        return np.hstack([[], *(each.rates for each in self.vocabularies.values())])

    def __call__(self, chunk: Chunk) -> Tensor:
        return torch.from_numpy(self.flags(chunk).toarray()).to(chunk.device)

    def flags(self, chunk: Chunk) -> sparse.csr_array:
        return chunk.once((self, "flags"), lambda: self._flags(chunk))

    def _flags(self, chunk: Chunk) -> sparse.csr_array:
        parts = [find(chunk.texts[i].tolist()) for i, find in self.vocabularies.items()]
        return sparse.hstack(parts, "csr")


@once_a_pool
def chosen_terms(pool: Pool, unit: Unit) -> Terms:
    """Learn each column's vocabulary from a random part of the pool."""
    table = pool.table(pool.choose(MAX_TEXTS, "terms")) if pool.pilot.texts else None
    texts = table.texts if table else {}
    return Terms({i: Vocabulary.learn(label_blind(texts[i]), unit) for i in texts})


@dataclass(eq=False)
class Topics(Encoder):
    """Latent semantic analysis of the terms, with room for topics that few texts are on."""

    terms: list[Terms]
    axes: np.ndarray  # (terms, topics)

    @classmethod
    def learn(cls, pool: Pool, count: int) -> "Topics | None":
        """Return None if no term is in more than one text."""
        found = [chosen_terms(pool, unit) for unit in MAX_TERMS]
        if not (found := [each for each in found if each.names]):
            return None
        weights = _weights(found, pool.pilot)
        count = min(count, max(2, weights.shape[0] // 8), *weights.shape)
        return cls(found, randomized_svd(weights, count, n_iter=2, random_state=0)[2].T)

    def _encode(self, chunk: Chunk) -> Tensor:
        topics = _weights(self.terms, chunk) @ self.axes
        return torch.from_numpy(topics).to(chunk.device)


def _weights(terms: list[Terms], chunk: Chunk) -> sparse.csr_array:
    parts = [tf_idf(each.flags(chunk), each.rates) for each in terms]
    return sparse.hstack(parts, "csr", np.float32)


def terms(pool: Pool, sources: Sources) -> Plan:
    statistics = []
    for unit in MAX_TERMS:
        events = chosen_terms(pool, unit)
        partition = events.columns[:, None] == np.unique(events.columns)
        statistics += count_statistics(unit, events, pool, partition)
    return Plan(statistics)


MEMBERS["terms"] = Member(
    weights={"mixed": 4, "text": 8},
    plan=terms,
    applies=lambda reference: bool(reference.chunk.texts),
)
