"""Whatever boosted trees learn from some of the rows, which then keep their labels."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from torch import Tensor

from .._engine.comparison import Plan
from .._engine.designs import Design
from .._engine.devices import Resources
from .._engine.features import FeatureStatistic, UnitSums
from .._engine.pool import Chunk, Pool
from .._engine.readouts import mean_square
from .events import Ordered, ordered_cells
from .member import MEMBERS, Member, Sources, is_scannable

_MAX_LEVELS = 64


@dataclass(frozen=True, eq=False)
class Trees:
    """For each sample, how much denser the trees find it than the later samples."""

    cells: Ordered
    model: HistGradientBoostingClassifier
    shares: np.ndarray  # of the training rows, in each sample

    def inputs(self, chunk: Chunk) -> np.ndarray:
        """Return the cells, with levels numbered from 1 and a missing level as 0."""
        values = self.cells.codes(chunk).cpu().numpy().clip(-1e200, 1e200)
        levels = list(self.cells.keys)
        values[:, levels] = values[:, levels].clip(-1, _MAX_LEVELS) + 1
        return values

    def __call__(self, chunk: Chunk) -> Tensor:
        chances = self.model.predict_proba(self.inputs(chunk))
        later, shares = 1 - chances.cumsum(1), 1 - self.shares.cumsum()
        gaps = (chances / self.shares)[:, :-1] - later[:, :-1] / shares[:-1]
        return torch.from_numpy(gaps).float().to(chunk.device)


def learn_trees(pool: Pool, chunk: Chunk, labels: np.ndarray) -> Trees:
    cells = ordered_cells(pool)
    model = HistGradientBoostingClassifier(
        max_iter=60,
        max_leaf_nodes=16,
        min_samples_leaf=max(2, min(10, len(labels) // 20)),
        l2_regularization=5.0,
        max_bins=127,
        categorical_features=list(cells.keys) or None,
        early_stopping=False,
        random_state=pool.seed.integer("trees"),
    )
    trees = Trees(cells, model, np.bincount(labels) / len(labels))
    model.fit(trees.inputs(chunk), labels)
    return trees


@dataclass(frozen=True)
class AlignedForm:
    """The gap in feature c along contrast c, summed. It has a sign, unlike wᵀKw."""

    sums: Tensor  # (units, contrasts)

    def evaluate(self, weights: Tensor) -> Tensor:
        return torch.einsum("bcu,uc->b", weights, self.sums).double()[:, None]


@dataclass(frozen=True)
class AlignedStatistic(FeatureStatistic):
    """A one-sided test of features that were trained to be larger in one sample each."""

    def form(
        self, summary: UnitSums, design: Design, resources: Resources
    ) -> AlignedForm:
        return AlignedForm(design.within_pairs(summary.sums))


def trees(pool: Pool, sources: Sources) -> Plan:
    def learn(chunk: Chunk, labels: np.ndarray) -> AlignedStatistic:
        model = learn_trees(pool, chunk, labels)
        return AlignedStatistic.learn("", model, chunk, mean_square)

    return Plan(learner=learn)


# It has no weight by default, as it cost the other members more power than it brought.
MEMBERS["trees"] = Member(weights={}, plan=trees, applies=is_scannable, min_rows=2000)
