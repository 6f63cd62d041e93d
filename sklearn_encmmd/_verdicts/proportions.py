"""Exact inference on the gap between two binomial proportions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, stats

_GRID = 17
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Proportions:
    """Of each sample's `sizes` independent rows, `counts` lie in a set fixed beforehand.

    The p-value is Berger and Boos's: the largest over a confidence interval for the first
    proportion, plus the chance that the interval misses. That chance is `alpha` / 50.
    """

    counts: tuple[int, int]
    sizes: tuple[int, int]
    alpha: float

    @property
    def gap(self) -> float:
        """The second sample's share less the first's."""
        return self.counts[1] / self.sizes[1] - self.counts[0] / self.sizes[0]

    def pvalue(self, null: float) -> float:
        """Test that the true gap is at most `null`."""
        return min(1.0, self._tail(self.gap, null))

    def lower(self) -> float:
        """Return the largest gap that is rejected at `alpha`, or 0."""
        if self.pvalue(0) > self.alpha:
            return 0.0
        root = optimize.brentq(lambda t: self.pvalue(t) - self.alpha, 0, 1, xtol=1e-6)
        return max(0.0, root - 1e-6)

    def threshold(self, null: float) -> float:
        """Return the observed gap above which `null` is rejected; inf if there is none."""
        if self._tail(1, null) > self.alpha:
            return np.inf
        # A step past the root is still short of the next gap that the counts allow.
        step = max(1e-9, 0.1 / (self.sizes[0] * self.sizes[1]))
        root = optimize.bisect(
            lambda gap: self._tail(gap, null) - self.alpha, -1, 1, xtol=step
        )
        return root + step

    @cached_property
    def _first_rate(self) -> tuple[float, float]:
        """Clopper and Pearson's interval."""
        interval = stats.binomtest(self.counts[0], self.sizes[0]).proportion_ci
        return tuple(interval(1 - self.alpha / 50))

    def _tail(self, gap: float, null: float) -> float:
        (n, m), miss = self.sizes, self.alpha / 50
        low, high = self._first_rate
        # Where the first rate is above 1 - null, the second is at most 1.
        rates = np.append(np.linspace(low, high, _GRID), np.clip(1 - null, low, high))[
            :, None
        ]
        first = np.arange(
            stats.binom.ppf(_NEGLIGIBLE, n, low),
            stats.binom.isf(_NEGLIGIBLE, n, high) + 1,
        )
        needed = np.ceil(m * (gap + first / n) - 1e-7)
        beyond = stats.binom.sf(needed - 1, m, np.minimum(rates + null, 1))
        tails = (stats.binom.pmf(first, n, rates) * beyond).sum(1)
        return float(tails.max()) + miss + 2 * _NEGLIGIBLE
