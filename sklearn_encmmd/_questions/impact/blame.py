"""Which change is to blame? Undo each, and see what the model then does."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

from ..._data.datasets import Dataset
from ..._explain.finding import Finding
from ..._seeds import Seed
from ..two_sample import explain_difference
from .inputs import Inputs, swapped
from .scoring import Predictions

_MAX_ROWS = 20_000  # of each sample
_MAX_COLUMNS = 50


class ColumnBlame(NamedTuple):
    """What the change in one column does to the model."""

    name: Hashable
    effect: float
    changed: bool


class FindingBlame(NamedTuple):
    """What one cause of the difference does to the model."""

    finding: Finding
    effect: float


@dataclass(frozen=True, eq=False)
class Undoing:
    """Replace cells with those of the old row that is most alike in the other columns.

    That makes no impossible rows, and leaves in place a change that the other columns
    explain. It also costs the model what the cells knew. So the same is done to the old
    rows, and only the difference between the samples counts.
    """

    predictions: Predictions
    inputs: Inputs
    y: np.ndarray  # of the old rows, and then of the new ones if they have any
    rng: np.random.Generator

    def effect(
        self,
        columns: Sequence[int],
        among: tuple[np.ndarray, np.ndarray] | None = None,
        ignored: Sequence[int] = (),
    ) -> float:
        """Return how much of the fall goes or, without new labels, how far predictions move.

        `among` limits this to some places in X and in Y. Rows need not be alike in the
        `ignored` columns.
        """
        predictions, n_old = self.predictions, self.inputs.n_old
        samples = np.split(np.arange(len(predictions.data)), [n_old])
        samples = [self.rng.permutation(rows)[:_MAX_ROWS] for rows in samples]
        flags = [np.ones(len(rows), bool) for rows in samples]
        if among:
            flags = [
                np.isin(samples[0], among[0]),
                np.isin(samples[1] - n_old, among[1]),
            ]
            # Random old rows make up the same share, so that both samples lose as much.
            lacking = round((flags[1].mean() - flags[0].mean()) * len(flags[0]))
            flags[0][np.flatnonzero(~flags[0])[: max(lacking, 0)]] = True
        gains, moves = [], []
        for rows, flagged in zip(samples, flags, strict=True):
            nearest, _ = self.inputs.nearest(rows, self.rng, [*columns, *ignored])
            donors = np.where(flagged, nearest[:, 0], rows)
            undone = swapped(predictions, rows, columns, donors)
            moves.append(undone.outputs - predictions.outputs[rows])
            if len(self.y) > n_old:
                score = undone.score_or_nan(np.arange(len(rows)), self.y[rows])
                gains.append(score - predictions.score_or_nan(rows, self.y[rows]))
        if gains:
            return gains[1] - gains[0]
        distance = sum(map(stats.wasserstein_distance, moves[0].T, moves[1].T))
        # What one class gains another loses, so it has been counted twice.
        return float(distance if predictions.classes is None else distance / 2)


def blame(
    undoing: Undoing, samples: Sequence[Dataset], seed: Seed, unexplained: float
) -> tuple[tuple[ColumnBlame, ...], tuple[FindingBlame, ...]]:
    """Find the changes in the columns that the model uses, and undo each.

    If they account for less than half of a clearly `unexplained` fall, a column that looks
    the same may have lost its bearing on the labels, so those are undone too.
    """
    table, importances = undoing.inputs.table, undoing.inputs.importances
    used = [int(i) for i in np.flatnonzero(importances) if i not in table.errors]
    places, changed, findings = {str(table.labels[i]): i for i in used}, set(), []
    if used:
        X, Y = (data.select(used) if data.width > 1 else data for data in samples)
        found = explain_difference(X, Y, groups=False, random_state=seed.entropy)  # type: ignore[arg-type]
        alpha = found.result.alpha
        changed = {places[c.name] for c in found.columns if c.adjusted_pvalue <= alpha}
        for finding in found.findings:
            columns = [places[name] for name in finding.columns]
            changed.update(columns)
            # A finding about rows that have gone does not say which have taken their place.
            has_grown = finding.share_y > finding.share_x
            among = (finding.rows_x, finding.rows_y) if has_grown else None
            findings.append(
                FindingBlame(finding, undoing.effect(columns or used, among))
            )
    suspects = sorted(changed, key=lambda i: -importances[i])
    effects = {i: undoing.effect([i]) for i in suspects[:_MAX_COLUMNS]}
    if sum(max(effect, 0) for effect in effects.values()) < unexplained / 2:
        suspects += sorted(set(used) - changed, key=lambda i: -importances[i])
        # Cells that suit a corrupted column could make up for it, and so take its blame.
        for i in suspects[len(changed) : _MAX_COLUMNS]:
            effects[i] = undoing.effect([i], ignored=list(changed))
    ranked = sorted(effects, key=lambda i: -effects[i])
    effects |= dict.fromkeys(suspects[_MAX_COLUMNS:], np.nan)
    order = dict.fromkeys([*ranked, *suspects, *range(len(importances))])
    blames = [
        ColumnBlame(table.labels[i], effects.get(i, 0.0), i in changed) for i in order
    ]
    return tuple(blames), tuple(sorted(findings, key=lambda f: -f.effect))
