"""Statistics of a table of counts, with a row for each unit and a column for each code."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse, special

from .._data.codebook import FIRST, Codebook, Levels
from .comparison import Outcome
from .counts import likelihood_ratio, normal_deviate
from .draws import Draws, Scan

_MIN_ROWS = 4  # An event that fewer pooled rows have is not tested.
# This is added to the ratio of an event that has unused codes on both sides.
_GAP_BONUS = 10.0


@dataclass(frozen=True, eq=False)
class Tally:
    """Two samples' counts. All that is derived here from `totals` is the same on any split."""

    codebook: Codebook
    counts: np.ndarray  # (codes, units)
    labels: np.ndarray  # of the units, as observed

    @cached_property
    def totals(self) -> np.ndarray:
        return self.counts.sum(1)

    @cached_property
    def unit_sizes(self) -> np.ndarray:
        return self.counts[: self.codebook.starts[1]].sum(0)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.labels, self.unit_sizes, 2)

    @cached_property
    def used(self) -> np.ndarray:
        """The codes that any row has."""
        return np.flatnonzero(self.totals)

    @cached_property
    def column_of(self) -> np.ndarray:
        """The column of each used code."""
        return self.codebook.starts.searchsorted(self.used, "right") - 1

    def value_codes(self, column: int) -> np.ndarray:
        """List the codes of a column's values that any row has."""
        codes = self.used[self.column_of == column] - self.codebook.starts[column]
        return codes[codes >= FIRST]

    @cached_property
    def events(self) -> np.ndarray:
        """Each event's start and stop among the used codes. Single codes come first."""
        ranges = [(i, i + 1) for i in range(len(self.used))]
        below = np.r_[0, self.totals[self.used].cumsum()]
        bounds = pairwise(self.codebook.starts)
        for coder, (start, stop) in zip(self.codebook.coders, bounds, strict=True):
            if isinstance(coder, Levels):
                others = start + coder.first_other, stop
                ranges.append(tuple(self.used.searchsorted(others)))
                continue
            low, high = self.used.searchsorted([start + FIRST, stop])
            median = (below[low] + below[high]) / 2
            cuts = range(low + 1, high)
            ranges += [(low, i) if below[i] < median else (i, high) for i in cuts]
        return np.array([(start, stop) for start, stop in ranges if start < stop]).T

    @cached_property
    def _scores(self) -> sparse.csr_array:
        """Each code's normal score in its column, and then the square of that."""
        n_columns, totals = len(self.codebook.coders), self.totals[self.used]
        scores = sparse.lil_array((2 * n_columns, len(self.used)))
        for column, coder in enumerate(self.codebook.coders):
            is_value = self.used >= self.codebook.starts[column] + FIRST
            codes = np.flatnonzero(is_value & (self.column_of == column))
            if len(codes) > 1 and not isinstance(coder, Levels):
                shares = totals[codes] / totals[codes].sum()
                normal = special.ndtri(shares.cumsum() - shares / 2)
                scores[column, codes] = normal - shares @ normal
                scores[n_columns + column, codes] = normal**2 - shares @ normal**2
        return scores.tocsr()

    @cached_property
    def _used_counts(self) -> np.ndarray:
        return self.counts[self.used].astype(float)

    def excess(self, labels: np.ndarray) -> np.ndarray:
        """Count how many more rows of the first sample have each code than is expected.

        Sums of whole numbers are exact, so splits with the same counts tie on any machine.
        """
        in_first = (labels == 0).astype(float)
        shares = in_first @ self.unit_sizes / self.sizes.sum()
        return in_first @ self._used_counts.T - np.outer(shares, self.totals[self.used])

    def of_events(self, by_code: np.ndarray) -> np.ndarray:
        """Add up values over each event's codes, along the last axis."""
        sums = np.insert(by_code, 0, 0, -1).cumsum(-1)
        return sums[..., self.events[1]] - sums[..., self.events[0]]

    def ratios(self, excess: np.ndarray) -> np.ndarray:
        """Return each event's likelihood ratio, on each split."""
        totals = self.of_events(self.totals[self.used])
        gaps = self.of_events(excess) / np.sqrt(self.sizes.prod() / self.sizes.sum())
        gaps, counts = (torch.from_numpy(a).float() for a in (gaps[:, None], totals))
        is_event = np.minimum(totals, self.sizes.sum() - totals) >= _MIN_ROWS
        return np.where(is_event, likelihood_ratio(gaps, counts, self.sizes).numpy(), 0)

    def chi_squares(self, excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return Pearson's χ² of each column on each split, and their degrees of freedom."""
        variances = self.totals[self.used] * self.sizes.prod() / self.sizes.sum() ** 2
        firsts = np.flatnonzero(np.diff(self.column_of, prepend=-1))
        squares = np.add.reduceat(excess**2 / variances, firsts, axis=1)
        return squares, np.bincount(self.column_of) - 1

    @property
    def is_too_alike(self) -> bool:
        """Whether all columns agree far better than independent samples would."""
        squares, freedom = self.chi_squares(self.excess(self.labels[None]))
        chances = special.chdtr(freedom[freedom > 0], squares[0, freedom > 0])
        return bool(len(chances) and chances.max() < 0.01 and chances.min() < 1e-6)

    def on_splits(self, blocks: Iterable[np.ndarray]) -> "TallyScan":
        """Take blocks of labellings, which start with the observed one."""
        parts = []
        for labels in blocks:
            ratios = self.ratios(excess := self.excess(labels))
            squares, freedom = self.chi_squares(excess)
            shapes = normal_deviate(squares, freedom.clip(1))
            cells, tails = np.split(ratios, [len(self.used)], axis=1)
            maxima = [part.max(1, initial=0) for part in (cells, tails, shapes)]
            parts.append((np.column_stack(maxima), (self._scores @ excess.T).T))
        largest, gaps = map(np.concatenate, zip(*parts, strict=True))
        # The splits themselves give the variances, which then allow for dependent rows.
        return TallyScan(self, largest, gaps**2 / ((gaps**2).mean(0) + 1e-6))


@dataclass(frozen=True, eq=False)
class TallyScan:
    """A tally's statistics, with a row for each split."""

    tally: Tally
    largest: np.ndarray  # of any single code, any tail, and any column's codes together
    moments: np.ndarray  # χ² of each column's location, and then of each one's spread

    def outcome(self, name: str) -> Outcome:
        location, spread = np.split(self.moments, 2, axis=1)
        statistics = [*self.largest.T, location.max(1), location.sum(1), spread.max(1)]
        parts = [Outcome(name, Draws.of_form(values), values) for values in statistics]
        return Outcome.combine(name, parts)

    def columns(self) -> tuple[np.ndarray, list[list[int]]]:
        """Return each column's adjusted p-value, and the codes that show its change best."""
        tally = self.tally
        (ratios,) = tally.ratios(tally.excess(tally.labels[None]))
        columns = tally.column_of[tally.events[0]]
        # Prefer an event that is set apart to a wider one, which may win by a few chance rows.
        steps = np.diff(tally.used + 2 * tally.column_of, prepend=-2, append=np.inf)
        is_apart = (steps > 1)[tally.events].all(0)
        merits = ratios + _GAP_BONUS * (is_apart & (ratios > _GAP_BONUS))
        # An event ties with its complement, and the rarer one has the rows that changed.
        is_usual = 2 * tally.of_events(tally.totals[tally.used]) > tally.sizes.sum()
        merits = np.where(is_usual, 0.9 * ratios, merits)
        order = np.lexsort((-merits, columns))
        best = order[np.flatnonzero(np.diff(columns[order], prepend=-1))]
        scores = self.moments[0].reshape(2, -1).max(0)
        np.maximum.at(scores, columns, ratios)
        first_and_last = tally.events[:, best] - [[0], [1]]
        codes = tally.used[first_and_last] - tally.codebook.starts[:-1]
        pvalues = Scan.of([self.largest[:, :2], self.moments]).adjusted(scores)
        return pvalues, codes.T.tolist()
