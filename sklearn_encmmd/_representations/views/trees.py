"""Boosted trees that learn to tell the samples apart, on rows that are then not tested."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from torch import Tensor

from ..._backend.pool import Chunk
from .events import Ordered

_MAX_LEVELS = 64


@dataclass(frozen=True, eq=False)
class Trees:
    """For each sample, how much denser the trees find it than the later samples."""

    cells: Ordered
    model: HistGradientBoostingClassifier
    shares: np.ndarray  # of the training rows, in each sample

    @classmethod
    def learn(
        cls, cells: Ordered, chunk: Chunk, labels: np.ndarray, seed: int
    ) -> "Trees":
        model = HistGradientBoostingClassifier(
            max_iter=60,
            max_leaf_nodes=16,
            min_samples_leaf=max(2, min(10, len(labels) // 20)),
            l2_regularization=5.0,
            max_bins=127,
            categorical_features=list(cells.keys) or None,
            early_stopping=False,
            random_state=seed,
        )
        trees = cls(cells, model, np.bincount(labels) / len(labels))
        model.fit(trees._inputs(chunk), labels)
        return trees

    def _inputs(self, chunk: Chunk) -> np.ndarray:
        values = self.cells.codes(chunk).cpu().numpy().clip(-1e200, 1e200)
        levels = list(self.cells.keys)
        values[:, levels] = values[:, levels].clip(-1, _MAX_LEVELS) + 1
        return values

    def __call__(self, chunk: Chunk) -> Tensor:
        chances = self.model.predict_proba(self._inputs(chunk))
        later, shares = 1 - chances.cumsum(1), 1 - self.shares.cumsum()
        gaps = (chances / self.shares)[:, :-1] - later[:, :-1] / shares[:-1]
        return torch.from_numpy(gaps).float().to(chunk.device)
