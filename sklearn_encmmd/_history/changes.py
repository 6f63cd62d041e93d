"""Find where a history's measures step to a new level, by binary segmentation.

A stretch of periods is cut only if its order matters, which permuting whole periods tests.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from .._seeds import Seed
from .findings import PeriodFinding, write_findings
from .history import History

MIN_PERIODS = 12  # With fewer, even a gross step could be a chance order too often.
_SHORTEST = 2  # periods between two changes
_WINDOWS = 3, 7, 14, 28, 56, 112  # In whole weeks, a weekly rhythm cancels.
_NEARBY = 28  # periods on each side, by which a change is described
_CLEAR = 4  # standard errors that a measure must move by, to count as part of a change


@dataclass
class Segmentation:
    history: History
    alpha: float
    seed: Seed
    # For the first period after each change, its measure and every measure's p-value.
    cuts: dict[int, tuple[int, np.ndarray]] = field(default_factory=dict)
    trends: tuple[PeriodFinding, ...] = ()

    def __post_init__(self) -> None:
        waiting = [(0, len(self.history.names))]
        while waiting:
            start, stop = waiting.pop()
            if stop - start >= MIN_PERIODS and (cut := self._cut(start, stop)):
                waiting += (start, cut), (cut, stop)

    def changes(self) -> Iterator[tuple[int, float, tuple[PeriodFinding, ...]]]:
        """Describe each change by the periods between it and its neighbours."""
        edges = [0, *sorted(self.cuts), len(self.history.names)]
        for (start, cut), (_, stop) in pairwise(pairwise(edges)):
            before = np.arange(max(start, cut - _NEARBY), cut)
            after = np.arange(cut, min(stop, cut + _NEARBY))
            measure, pvalues = self.cuts[cut]
            sizes = self._sizes(before, after)
            error = math.sqrt(1 / len(before) + 1 / len(after))
            is_clear = (sizes >= max(2, _CLEAR * error)) & self._are_steps(
                before, after
            )
            is_clear[measure] = True
            findings = self._findings(
                sizes, np.where(is_clear, pvalues, 1), before, after
            )
            yield cut, float(pvalues[measure]), findings

    def _cut(self, start: int, stop: int) -> int | None:
        values = _filled(self.history.values[start:stop])
        pvalues = self._test(values, start)
        if pvalues.min() > self.alpha:
            return None
        # A steady drift is no step, but a step may hide in it.
        times = (
            self.history.schedule.times[start:stop]
            - self.history.schedule.times[start:stop].mean()
        )
        tame = self._tamed(values, start)
        by_line = np.abs(times @ tame) / (np.linalg.norm(times) or 1)
        if (drifts := (pvalues <= self.alpha) & (by_line > _scan(tame))).any():
            if len(values) == len(self.history.names):
                self._describe_trends(np.where(drifts, pvalues, 1))
            lines = np.outer(times, times @ values) / (times @ times)
            values = values - drifts * lines
            pvalues = np.maximum(self._test(values, start), pvalues.min())
            tame = self._tamed(values, start)
        fits = np.where(pvalues <= self.alpha, _scan(tame), 0)
        if not fits.any():
            return None
        cut = start + _best_cut(tame[:, fits.argmax()])
        self.cuts[cut] = int(fits.argmax()), pvalues
        return cut

    def _test(self, values: np.ndarray, start: int) -> np.ndarray:
        """Return each measure's p-value, adjusted for all measures, dates and stretches."""
        # With no bound on the scores, two odd periods would look like a step when they met.
        bound = 2 / 3 * math.log(len(values))
        scores = _standardised(_trimmed(values)).clip(-bound, bound)
        scores = (scores - scores.mean(0)).astype(np.float32)
        observed = _scan(scores) * (1 - 1e-5)
        # The stretches between changes share alpha in proportion to their lengths.
        share = len(values) / len(self.history.names)
        n_orders = math.ceil(5 / (self.alpha * share))
        rng = self.seed.rng(f"periods from {start}", len(values))
        exceeded = np.ones(len(observed))
        for _ in range(n_orders - 1):
            exceeded += _scan(rng.permutation(scores)).max() >= observed
            if exceeded.min() > 5:  # No p-value can then be as small as alpha.
                return np.ones(len(observed))
        return np.minimum(exceeded / n_orders / share, 1)

    def _tamed(self, values: np.ndarray, start: int) -> np.ndarray:
        """Take the odd period and the weekly rhythm out of each measure, and scale it."""
        values = _standardised(_trimmed(values))
        phases = self.history.schedule.phases[start : start + len(values)]
        for phase, count in zip(*np.unique(phases, return_counts=True), strict=True):
            if count >= 4:
                values[phases == phase] -= values[phases == phase].mean(0)
        return _standardised(values)

    def _describe_trends(self, pvalues: np.ndarray) -> None:
        places = np.arange(len(self.history.names))
        length = min(_NEARBY, len(places) // 4)
        sides = places[:length], places[-length:]
        self.trends = self._findings(self._sizes(*sides), pvalues, *sides)

    def _sizes(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Say how far each measure's median moved, in its spread from period to period."""
        rows = np.append(before, after)
        sides = np.split(_filled(self.history.values[rows]), [len(before)])
        middles = [np.median(side, 0) for side in sides]
        gaps = np.vstack(
            [side - middle for side, middle in zip(sides, middles, strict=True)]
        )
        noise = np.median(_filled(self.history.noise[rows]), 0)
        spread = np.sqrt(np.pi / 2 * np.abs(gaps).mean(0) ** 2 + noise + 1e-12)
        return np.abs(middles[1] - middles[0]) / spread

    def _are_steps(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Flag the measures that a step fits better than a line does."""
        rows = np.append(before, after)
        shapes = _standardised(np.column_stack([rows >= after[0], rows])).T
        by_step, by_line = np.abs(shapes @ _filled(self.history.values[rows]))
        return by_step > by_line

    def _findings(
        self,
        sizes: np.ndarray,
        pvalues: np.ndarray,
        before: np.ndarray,
        after: np.ndarray,
    ) -> tuple[PeriodFinding, ...]:
        return write_findings(
            self.history.measures, sizes, pvalues, self.alpha, (before, after)
        )


def _filled(values: np.ndarray) -> np.ndarray:
    """Give a period that lacks a measure the median of those that have it."""
    is_missing = np.isnan(values)
    medians = np.nanmedian(np.where(is_missing.all(0), 0, values), 0)
    return np.where(is_missing, medians, values)


def _trimmed(values: np.ndarray) -> np.ndarray:
    """Draw each measure's two extremes in to the next values."""
    ordered = np.sort(values, 0)
    return values.clip(ordered[1], ordered[-2])


def _standardised(values: np.ndarray) -> np.ndarray:
    """Scale each measure. One that varies by rounding alone becomes zero."""
    spread = values.std(0)
    return (values - values.mean(0)) / np.where(spread > 1e-9, spread, np.inf)


def _scan(scores: np.ndarray) -> np.ndarray:
    """Take centred (periods, measures), and give each measure's largest standardised sum.

    The sums are over every start of the history, and over windows of a few lengths.
    """
    n, sums = len(scores), scores.cumsum(0)
    lengths = np.arange(1, n, dtype=scores.dtype)[:, None]
    largest = (np.abs(sums[:-1]) / np.sqrt(lengths * (1 - lengths / n))).max(0)
    for length in (length for length in _WINDOWS if 2 * length < n):
        step = length // 7 or 1
        windows = np.abs(sums[length::step] - sums[:-length:step]).max(0)
        largest = np.maximum(largest, windows / math.sqrt(length * (1 - length / n)))
    return largest


def _best_cut(values: np.ndarray) -> int:
    """Find the window that differs most from the rest, and return the sharper of its ends."""
    n, sums = len(values), np.append(0, values.cumsum())
    edges = np.r_[0, _SHORTEST : n - _SHORTEST + 1, n]

    def best_window(start: int) -> tuple[float, int, int]:
        stops = edges[(edges >= start + _SHORTEST) & (edges < start + n)]
        fits = (sums[stops] - sums[start]) ** 2 / (
            (stops - start) * (n - stops + start)
        )
        return fits.max(), start, stops[fits.argmax()]

    def sharpness(first: int, cut: int, last: int) -> float:
        if cut in (0, n):
            return -1
        gap = values[first:cut].mean() - values[cut:last].mean()
        return float(gap**2 / (1 / (cut - first) + 1 / (last - cut)))

    _, start, stop = max(map(best_window, edges[:-1]))
    return int(start if sharpness(0, start, stop) > sharpness(start, stop, n) else stop)
