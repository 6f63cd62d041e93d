"""Judge a period, such as a day, against how much the baseline's periods differ.

Each period is reduced to the mean and the mean square of each score's normal scores. Its
strangeness is its largest deviation from all the periods in any of those. The new period is
treated exactly as the baseline's are, so if periods are exchangeable, its rank is uniform.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import special

from .martingale import count_below


@dataclass(frozen=True)
class Periods:
    """What is kept of each period of the baseline."""

    normal_scores: np.ndarray  # (scores, cells)
    summaries: np.ndarray  # (periods, 2, scores)
    sizes: np.ndarray

    @classmethod
    def learn(cls, other_rows: np.ndarray, periods: Iterable[np.ndarray]) -> "Periods":
        """Take the cells of some rows that set the scale, and those of each period's rows."""
        below = count_below(other_rows)
        table = special.ndtri(
            (below[:, :-1] + below[:, 1:] + 1) / (2 * len(other_rows) + 2)
        )
        summaries, sizes = zip(
            *((_summary(table, p), len(p)) for p in periods), strict=True
        )
        return cls(table, np.array(summaries), np.array(sizes))

    def judge(self, cells: np.ndarray) -> tuple[float, int]:
        """Return a new period's p-value, and the score in which it stands out most."""
        summaries = np.concatenate(
            [self.summaries, [_summary(self.normal_scores, cells)]]
        )
        # A score that hardly varies between periods is judged by the noise of the rows.
        noise = np.array([[1], [2]]) / np.append(self.sizes, len(cells))[:, None, None]
        deviations = (summaries - summaries.mean(0)) ** 2 / (summaries.var(0) + noise)
        strangeness = deviations.max((1, 2))
        pvalue = np.mean(strangeness >= strangeness[-1] * (1 - 1e-9))
        return float(pvalue), int(deviations[-1].max(0).argmax())


def _summary(table: np.ndarray, cells: np.ndarray) -> np.ndarray:
    shares = np.diff(count_below(cells)) / len(cells)
    return np.array([(shares * table).sum(1), (shares * table**2).sum(1)])
