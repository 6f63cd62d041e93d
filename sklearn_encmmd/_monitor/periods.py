"""Judge a period, such as a day, against how much the baseline's periods differ.

Each period is reduced to the mean and the mean square of each score's normal scores, and is
ranked by those as the nightly check ranks a delivery.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .._engine.dependence import number_groups
from .._history.ranking import deviations, periods_needed, rarity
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
        noise = np.broadcast_to(noise, summaries.shape)
        found = deviations(
            *(each.reshape(len(summaries), -1) for each in (summaries, noise))
        )
        sizes = np.abs(found[-1]).reshape(2, -1)
        return float(rarity(found, -1).min()), int(sizes.max(0).argmax())


def split_periods(
    order: np.ndarray, periods: ArrayLike, threshold: float, rng: np.random.Generator
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Share out shuffled row numbers: those that build the kernel, and each other period's.

    The kernel takes whole periods. One that had lent it rows would be closer to the
    reference points than any new period, which would then look strange.
    """
    if np.ndim(periods) != 1 or np.shape(periods) != order.shape:
        raise ValueError(
            f"periods must hold a label for each of the baseline's {len(order):,} rows, "
            f"such as baseline['day']; got shape {np.shape(periods)}."
        )
    numbers = number_groups(periods, "periods")[order]
    count = int(numbers.max()) + 1
    spare = 1 + require_periods(count - 1, threshold)
    numbers = rng.permutation(count)[numbers]
    lent = min(spare, max(1, count // 4))
    by_period = order[numbers.argsort(kind="stable")]
    groups = np.split(by_period, np.bincount(numbers).cumsum()[:-1])
    if len(first := order[numbers < lent]) < 2:
        raise ValueError(
            "Each period needs several rows. For single rows, leave periods out."
        )
    return first, groups[lent:]


def require_periods(ranked: int, threshold: float) -> int:
    """Return how many more periods there are to rank among than an alarm needs."""
    if ranked < (needed := periods_needed(1 / threshold)):
        raise ValueError(
            f"A new period is ranked among {ranked} of the baseline's, so it can be no rarer "
            f"than 1 in {ranked + 1}, and no alarm could be raised. Fit on at least "
            f"{needed + 1} periods, or allow more false alarms."
        )
    return ranked - needed


def _summary(table: np.ndarray, cells: np.ndarray) -> np.ndarray:
    shares = np.diff(count_below(cells)) / len(cells)
    return np.array([(shares * table).sum(1), (shares * table**2).sum(1)])
