"""An exact lower bound on the changed share, from regions that two folds learn for each other.

Distributions within a total variation distance τ are mixtures (1 − τ)R + τP and
(1 − τ)R + τQ. So when each row of X is paired with one of Y, a binomial number of the pairs
are *changed*, and in the others a fair coin has decided which row is whose. That stays true
given the unordered pool and the other fold's labels, which is all that a fold's region
depends on.

Each count b of changed pairs therefore has two p-values: that so many changed, and that the
coins did the rest. The second is Bonferroni's over the folds' sign tests, as those depend on
each other. It is valid whichever pairs changed, so the two combine as independent p-values
do. We take the largest combination over b.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, special

_PRECISION = 1e-6


@dataclass(frozen=True)
class Discordance:
    """In each fold, how many pairs have only Y's row in the region, and how many only X's."""

    folds: Sequence[tuple[int, int]]
    n_pairs: int

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, folds: np.ndarray) -> "Discordance":
        """Take flags on the pairs' rows that lie in the region, and each pair's fold."""
        towards, against = (
            np.bincount(folds[a > b], minlength=2) for a, b in [(y, x), (x, y)]
        )
        return cls(list(zip(towards.tolist(), against.tolist(), strict=True)), len(x))

    def pvalue(self, share: float) -> float:
        """Test that at most this `share` of the rows changed."""
        counts, by_coins = self._by_coins
        by_change = special.bdtrc(counts - 1, self.n_pairs, share)
        least = float(np.min(_evidence(by_coins) + _evidence(by_change)))
        # A sum of two squared positive parts of normal variables is a mixture of χ².
        tail = special.chdtrc(1, least) / 2 + special.chdtrc(2, least) / 4
        return float(tail) if least else 1.0

    def lower(self, alpha: float) -> float:
        """Return the largest share that is rejected at `alpha`, or 0."""
        if self.pvalue(0) > alpha:
            return 0.0
        root = optimize.brentq(lambda t: self.pvalue(t) - alpha, 0, 1, xtol=_PRECISION)
        return max(0.0, root - _PRECISION)

    def clearest(self) -> "Discordance":
        """Return the outcome in which every pair points to a change."""
        half = self.n_pairs // 2
        return Discordance([(half, 0), (self.n_pairs - half, 0)], self.n_pairs)

    @cached_property
    def _by_coins(self) -> tuple[np.ndarray, np.ndarray]:
        """List counts of changed pairs, and for each the p-value of the other pairs."""
        # At worst, each changed pair is one of those that point to a change.
        tails = [
            special.bdtr(against, against + np.arange(towards + 1), 0.5)
            for towards, against in self.folds
        ]
        # It also lies in the fold that is then the more significant, so the tails merge.
        pvalues = len(tails) * np.sort(np.concatenate(tails))
        # Past a p-value of a half there is no evidence left to explain away.
        last = int(pvalues.searchsorted(0.5))
        return np.arange(last + 1), pvalues[: last + 1]


def _evidence(pvalues: np.ndarray) -> np.ndarray:
    """Return the square of each p-value's normal score, or 0 if it is above a half."""
    return special.ndtri(pvalues.clip(1e-300, 0.5)) ** 2
