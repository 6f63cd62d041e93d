"""P-values from the statistics of a set of splits, alone or combined.

Every array here has one row a split, the observed one first. Whatever is computed treats
all rows alike, so under the null the observed row's rank stays uniform.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .. import mmd

# Float32 products leave errors near 1e-6 of a form's typical value.
_ROUNDING = 1e-5
_SMOOTHED_SHARE = 0.1


@dataclass(frozen=True)
class Draws:
    """One statistic on every split. Values within `tolerance` are ties."""

    values: np.ndarray
    tolerance: float

    @classmethod
    def of_form(cls, values: np.ndarray) -> "Draws":
        """Take a form's values, whose rounding sets the tolerance."""
        if not np.isfinite(values).all():
            raise ValueError(
                "The statistic overflowed. Look for extreme values in the data, and "
                "scale or clip them."
            )
        return cls(values, _ROUNDING * float(np.abs(values).mean()))

    @cached_property
    def _sorted(self) -> np.ndarray:
        return np.sort(self.values)

    def share_at_least(self, value: np.ndarray | float) -> np.ndarray:
        below = np.searchsorted(self._sorted, value - self.tolerance)
        return np.asarray((len(self.values) - below) / len(self.values))

    @property
    def pvalue(self) -> float:
        """(1 + #{T_b ≥ T}) / (B + 1)."""
        return mmd.pvalue(self.values, self.tolerance)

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
        count = max(3, round(_SMOOTHED_SHARE * len(self.values)))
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


@dataclass(frozen=True)
class Scan:
    """Many scores, each judged against the largest of them all on every split.

    This is Westfall and Young's method. If the samples share one distribution, the chance that
    any adjusted p-value is at most alpha is at most alpha, however the scores go together.
    """

    largest: Draws

    @classmethod
    def of(cls, scores: Sequence[np.ndarray], tolerance: float | None = None) -> "Scan":
        """Take arrays with a row for each split, and a column for each score."""
        values = np.column_stack(scores).max(1)
        return cls(Draws(values, tolerance) if tolerance else Draws.of_form(values))

    def adjusted(self, scores: ArrayLike, floor: float = 0.0) -> np.ndarray:
        """Return the p-values of observed scores, none of them below `floor`."""
        # A score that is computed again may exceed the largest by its rounding.
        capped = np.minimum(scores, self.largest.values[0])
        return np.maximum(self.largest.share_at_least(capped), floor)
