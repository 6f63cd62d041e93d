"""P-values from the statistics of a set of splits, alone or combined.

Every array here has one row a split, the observed one first. Whatever is computed treats
all rows alike, so under the null the observed row's rank stays uniform.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

# Float32 products leave errors near 1e-6 of a form's typical value.
_ROUNDING = 1e-5
_EVIDENCE_ROUNDING = 2e-3
_TAIL = 0.1


@dataclass(frozen=True)
class Draws:
    """One statistic on every split. Values within `tolerance` are ties."""

    values: np.ndarray
    tolerance: float

    @classmethod
    def of_form(cls, values: np.ndarray) -> "Draws":
        if not np.isfinite(values).all():
            raise ValueError(
                "The statistic overflowed. Look for extreme values in the data, and "
                "scale or clip them."
            )
        return cls(values, _ROUNDING * float(np.abs(values).mean()))

    @classmethod
    def strongest(cls, evidence: Sequence[np.ndarray]) -> "Draws":
        """Combine several statistics by the largest evidence on each split."""
        return cls(np.max(evidence, axis=0), _EVIDENCE_ROUNDING)

    @cached_property
    def _sorted(self) -> np.ndarray:
        return np.sort(self.values)

    def share_at_least(self, value: np.ndarray | float) -> np.ndarray:
        below = np.searchsorted(self._sorted, value - self.tolerance)
        return np.asarray((len(self.values) - below) / len(self.values))

    @property
    def pvalue(self) -> float:
        """(1 + #{T_b ≥ T}) / (B + 1)."""
        return float(self.share_at_least(self.values[0]))

    def threshold(self, alpha: float) -> float:
        """Return the value above which the p-value is at most `alpha`."""
        total = len(self.values)
        allowed = int(np.count_nonzero(np.arange(1, total + 1) / total <= alpha))
        if not allowed:
            return math.inf
        return float(np.sort(self.values[1:])[-allowed] + self.tolerance)

    def evidence(self) -> np.ndarray:
        """Estimate −log p for every split, on a scale common to all statistics.

        Ranks alone would leave each statistic's best split tied with every other's, so
        the top tenth is smoothed by an exponential tail. Its slope leaves out the
        largest value, which under an alternative is the observed one.
        """
        evidence = -np.log(self.share_at_least(self.values))
        count = max(3, round(_TAIL * len(self.values)))
        if len(self.values) <= count:
            return evidence
        edge, *tail, _ = self._sorted[-count - 1 :]
        excess = np.array(tail) - edge
        beyond = self.values > edge + self.tolerance
        if beyond.any():
            slope = (excess.sum() + excess[-1]) / max(1, np.count_nonzero(beyond) - 1)
            slope = max(slope, 100 * self.tolerance)
            steps = (self.values[beyond] - edge) / slope
            evidence[beyond] = steps - math.log(beyond.mean())
        return evidence
