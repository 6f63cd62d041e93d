"""A small tree that finds where two samples differ, by counting rows in bins."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse, special

_MAX_QUANTILES = 128
_WIDTHS = 1, 2, 4, 8, 16, 32  # of inner intervals, in bins
_DISTINCT_TAILS = 24  # Tails overlap so much that they count as this many tests.
_FEW_ROWS = 12  # Fewer could not make a split significant.
_SIGNIFICANT = 3.5  # the log-likelihood that a split must gain, beyond its cost
_MAX_SPLITS = 24
# Parts whose witnesses were trained on each other agree by chance more often than independent
# rows do, so a split on a witness must gain more.
_LEARNED_DISCOUNT = 0.75


@dataclass(frozen=True)
class Bins:
    """The bins that each row is in, and the runs of bins that a tree may split off."""

    flags: sparse.csr_array  # (rows, bins)
    starts: np.ndarray
    stops: np.ndarray
    costs: np.ndarray  # for each run, the logarithm of the number of its rivals
    is_learned: np.ndarray

    @classmethod
    def of_events(cls, flags: sparse.csr_array | np.ndarray) -> "Bins":
        flags = sparse.csr_array(flags)
        starts = np.flatnonzero(np.bincount(flags.indices))
        n_rivals = max(1, int(np.sum(np.bincount(flags.indices) >= _FEW_ROWS)))
        costs = np.full(len(starts), np.log(n_rivals))
        return cls(flags, starts, starts + 1, costs, np.zeros(len(starts), bool))

    @classmethod
    def of_measures(
        cls,
        measures: np.ndarray,
        edges: Sequence[np.ndarray] = (),
        is_learned: bool = False,
    ) -> "Bins":
        """Cut each measure at its quantiles, into tails.

        Measures that come with `edges` are cut there too, and also into inner intervals.
        """
        n_measures, n_rows = measures.shape
        # The quantiles crowd into the tails, so that a small region has sharp ends too.
        angles = np.linspace(0, np.pi / 2, _MAX_QUANTILES)
        ranks = (np.sin(angles) ** 2 * (n_rows - 1)).round().astype(int)
        codes = np.empty(measures.shape, np.int32)
        runs, n_bins = [np.empty((3, 0), int)], 0
        for i, values in enumerate(measures):
            quantiles = np.sort(values)[ranks]
            cuts = np.unique(np.append(quantiles, edges[i] if edges else []))
            cuts = cuts[(cuts > quantiles[0]) & (cuts <= quantiles[-1])]
            codes[i] = n_bins + cuts.searchsorted(values, "right")
            runs.append(_runs(len(cuts) + 1, bool(edges)).copy())
            runs[-1][:2] += n_bins
            n_bins += len(cuts) + 1
        pointers = np.arange(n_rows + 1, dtype=np.int32) * n_measures
        entries = np.ones(codes.size, bool), codes.T.ravel(), pointers
        flags = sparse.csr_array(entries, (n_rows, n_bins))
        starts, stops, n_rivals = np.concatenate(runs, axis=1)
        costs = np.log(n_measures * n_rivals)
        return cls(flags, starts, stops, costs, np.full(len(starts), is_learned))

    @classmethod
    def joined(cls, parts: Sequence["Bins"]) -> "Bins":
        widths = np.cumsum([0, *(part.flags.shape[1] for part in parts[:-1])])
        offsets = np.repeat(widths, [len(part.starts) for part in parts])
        return cls(
            sparse.hstack([part.flags for part in parts], "csr"),
            offsets + np.concatenate([part.starts for part in parts]),
            offsets + np.concatenate([part.stops for part in parts]),
            np.concatenate([part.costs for part in parts]),
            np.concatenate([part.is_learned for part in parts]),
        )

    def count(self, rows: np.ndarray) -> np.ndarray:
        """Count the flagged rows in each run."""
        counts = np.bincount(self.flags[rows].indices, minlength=self.flags.shape[1])
        below = np.append(0, counts.cumsum())
        return below[self.stops] - below[self.starts]

    def members(self, run: int) -> np.ndarray:
        """Flag the rows in a run."""
        return np.diff(self.flags[:, self.starts[run] : self.stops[run]].indptr) > 0


@cache
def _runs(n_bins: int, has_inner: bool) -> np.ndarray:
    """List the start, stop and number of rivals of each upper tail and inner interval."""
    runs = [(i, n_bins, min(n_bins, _DISTINCT_TAILS)) for i in range(1, n_bins)]
    for width in _WIDTHS if has_inner else ():
        # A single bin is a level or a repeated value, which is likelier to have changed.
        n_rivals = n_bins if width == 1 else 2 * len(_WIDTHS) * n_bins
        starts = range(1, n_bins - width, max(1, width // 2))
        runs += [(start, start + width, n_rivals) for start in starts]
    return np.array(runs, int).reshape(-1, 3).T


def leaf_leanings(bins: Bins, in_y: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Grow a tree on the `training` rows, and return how each row's leaf leans towards Y.

    Each split must be significant. But if other rows are left to judge it, the first is made
    in any case.
    """
    sides = training & ~in_y, training & in_y
    sizes = np.sum(sides, axis=1)
    counts = np.arange(sizes.sum() + 1)
    xlogx = special.xlogy(counts, counts)
    # A needless split adds noise that grows with the root of its size.
    size_costs = np.log(np.maximum(1, counts / _FEW_ROWS)) / 2

    def count(rows: np.ndarray) -> np.ndarray:
        return np.array([bins.count(rows & side) for side in sides])

    def likelihood(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return xlogx[x] + xlogx[y] - xlogx[x + y]

    leanings, root = np.zeros(len(in_y)), np.ones(len(in_y), bool)
    nodes, n_splits = deque([(root, sizes, count(root))]), 0
    while nodes:
        rows, totals, inside = nodes.popleft()
        shares = totals / sizes
        leanings[rows] = (shares[1] - shares[0]) / shares.sum()
        if n_splits == _MAX_SPLITS or not totals.all() or not inside.size:
            continue
        outside = totals[:, None] - inside
        gains = likelihood(*inside) + likelihood(*outside) - likelihood(*totals)
        # A witness is never read the other way. Rows that both samples hold lean against
        # their twins, and would pass for a change.
        is_towards_y = inside[1] * totals[0] > inside[0] * totals[1]
        gains *= np.where(bins.is_learned, _LEARNED_DISCOUNT * is_towards_y, 1)
        costs = bins.costs + size_costs[np.minimum(inside.sum(0), outside.sum(0))]
        merits = np.where(gains > 1e-6, gains - costs, -np.inf)
        best, is_forced = int(merits.argmax()), n_splits == 0 and not training.all()
        if merits[best] <= (-np.inf if is_forced else _SIGNIFICANT):
            continue
        members, n_splits = bins.members(best), n_splits + 1
        children = [
            (rows & members, inside[:, best]),
            (rows & ~members, outside[:, best]),
        ]
        # Only the smaller child is counted, as the larger has the rest.
        small, large = sorted(children, key=lambda child: child[1].sum())
        counted = count(small[0])
        nodes += [(*small, counted), (*large, inside - counted)]
    return leanings
