"""Remember which rows were learned from, and find them again among tested rows."""

import operator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from scipy import stats
from scipy.spatial import KDTree

from .._data.sample import Sample
from .._engine.pool import Chunk, Pool

_WIDTH = 8
_UNLIKELY = 1e-3  # how often matches by chance are taken for rows that were seen

Hits = list[tuple[np.ndarray, np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Sighting:
    """Which rows of a pool something has learned from."""

    rows: np.ndarray  # a flag for each pooled row
    whole: bool = False  # whether it saw all rows alike, and so learned of no label
    labelled: bool = False  # whether they came with a y that tells the samples apart


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """Rows reduced to a few random projections, which survive rounding as a hash cannot."""

    origin: np.ndarray
    scale: np.ndarray
    projection: np.ndarray
    prints: np.ndarray
    radius: float  # well inside the distance between distinct rows
    epsilon: float  # of the dtype that the rows came in
    classes: np.ndarray | None  # the y given with the rows, as 0, 1, 2, ...
    n_rows: int  # how many were given; of very many, the prints are a random subset

    @classmethod
    def of(
        cls,
        rows: np.ndarray,
        dtype: np.dtype,
        n_rows: int,
        classes: np.ndarray | None = None,
    ) -> "Fingerprints":
        width, epsilon = rows.shape[1], _epsilon(dtype)
        origin, scale = _origin_and_scale(rows, epsilon)
        projection = np.eye(min(width, _WIDTH))
        if width > _WIDTH:
            rng = np.random.default_rng(0)
            projection = rng.normal(0, _WIDTH**-0.5, (width, _WIDTH))
        prints = _project(origin, scale, projection, rows)
        radius = _spacing(prints) * _closeness(width)
        return cls(origin, scale, projection, prints, radius, epsilon, classes, n_rows)

    def sorted(self, order: np.ndarray) -> "Fingerprints":
        """Restore the order in which the rows were given."""
        classes = None if self.classes is None else self.classes[order]
        return replace(self, prints=self.prints[order], classes=classes)

    @property
    def is_complete(self) -> bool:
        return self.n_rows == len(self.prints)

    def find(self, pool: Pool) -> Sighting:
        """Look for the remembered rows among the pool's."""
        epsilon = max(self.epsilon, *(_epsilon(s.data.dtype) for s in pool.samples))
        rounding = epsilon * float(np.linalg.norm(np.abs(self.origin) / self.scale + 2))
        tree = KDTree(self.prints, balanced_tree=False)
        search = partial(self._hits, tree, max(self.radius, rounding))
        places = pool.arrange(np.arange(len(pool)))
        hits = pool.fold(search, operator.add, places, "Checking")
        rows, matches, distances = map(np.concatenate, zip(*hits, strict=True))
        seen = np.zeros(len(pool), bool)
        all_found, labelled, even = False, False, True
        if len(rows):
            labels, sizes = pool.labels[rows], np.array(pool.sizes)
            # Number the remembered rows, so that equal ones share a number.
            ids = np.unique(_keys(self.prints), return_inverse=True)[1]
            all_found, even = _coverage(ids, matches, labels)
            labelled = self._agree_with(labels, matches, ids, sizes)
            # In discrete data, most rows have a match whether they were seen or not.
            few = len(rows) <= len(pool) / 4
            seen[rows] = (
                labelled
                or (all_found and (few or _is_one_sided(labels, sizes)))
                or self._beyond_chance(tree, labels, distances, sizes, rounding)
            )
        for label, sample in enumerate(pool.samples):
            seen[pool.labels == label] |= self._is_copy(sample)
        # If all of a random subset are here, then so are the other rows.
        if all_found and not self.is_complete and self.n_rows == len(pool):
            seen[:] = True
        return Sighting(seen, bool(seen.all() and even), labelled)

    def _print(self, rows: np.ndarray) -> np.ndarray:
        return _project(self.origin, self.scale, self.projection, rows)

    def _hits(
        self, tree: KDTree, radius: float, chunk: Chunk, places: np.ndarray
    ) -> Hits:
        """Return the places of the rows that match, their matches and the distances."""
        prints = self._print(chunk.rows)
        distances, matches = tree.query(prints, distance_upper_bound=radius)
        hit = np.isfinite(distances)
        return [(places[hit], matches[hit], distances[hit])]

    def _beyond_chance(
        self,
        tree: KDTree,
        labels: np.ndarray,
        distances: np.ndarray,
        sizes: np.ndarray,
        rounding: float,
    ) -> bool:
        """Tell whether some sample has more exact or near matches than fresh rows would."""
        spacing = self.radius / _closeness(len(self.origin))
        near = max(self.radius, rounding)
        exact = min(near, max(rounding, 1e-9 * spacing))
        apart = tree.query(self.prints, [2], distance_upper_bound=near)[0]
        for radius, least in (exact, 2 * exact / spacing), (near, 0.004):
            # Good and Turing: a fresh row matches as often as a remembered one has a twin.
            twins = float(np.mean(apart <= radius))
            chance = least + twins + 3 * (2 * twins * (1 - twins) / len(apart)) ** 0.5
            counts = np.bincount(labels[distances <= radius], minlength=len(sizes))
            if stats.binom.sf(counts - 1, sizes, min(chance, 1)).min() < _UNLIKELY:
                return True
        return False

    def _is_copy(self, sample: Sample) -> bool:
        """Tell whether a sample is the remembered rows in order, even if perturbed."""
        if len(sample) != len(self.prints) or len(sample) < 10:
            return False
        prints = self._print(sample.read(slice(0, 128)))
        kept = self.prints[: len(prints)]
        in_step = np.linalg.norm(prints - kept, axis=1).mean()
        out_of_step = np.linalg.norm(prints[1:] - kept[:-1], axis=1).mean()
        return bool(in_step < 0.1 * out_of_step)

    def _agree_with(
        self,
        labels: np.ndarray,
        matches: np.ndarray,
        ids: np.ndarray,
        sizes: np.ndarray,
    ) -> bool:
        """Tell whether the remembered y is the samples' labels, by whatever names."""
        if self.classes is None:
            return False
        table = _crosstab(self.classes[matches], labels)
        purity = table.max(1).sum() / len(labels)
        by_chance = table.sum(0).max() / len(labels)
        n_matched_samples = np.count_nonzero(table.sum(0) >= 4)
        if n_matched_samples > 1 and purity >= max(0.9, (1 + by_chance) / 2):
            return True
        if (np.bincount(labels, minlength=len(sizes)) < 0.95 * sizes).any():
            return False
        # Equal rows of discrete data match either class. But a sample that was seen has
        # nearly the same count of each value as its class, which a fresh one has not.
        samples = _crosstab(labels, ids[matches], ids.max() + 1)
        classes = _crosstab(self.classes, ids)
        chances = [min(_so_alike(a, b) for b in classes if b.any()) for a in samples]
        return bool(np.prod(chances) < _UNLIKELY / 100 and max(chances) < 0.05)


def _origin_and_scale(
    rows: np.ndarray, epsilon: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and mean deviation, in a few of the rows."""
    count = min(128, max(16, 2**21 // rows.shape[1]))
    some = rows[:: len(rows) // count + 1].astype(np.float64)
    origin = some.mean(axis=0)
    scale = np.abs(some - origin).mean(axis=0)
    # Without a floor, a column of mere rounding errors would count like any other.
    scale = np.maximum(scale, 1e-4 * scale.max() or 1.0)
    scale = np.maximum(scale, 100 * epsilon * np.abs(origin))
    constant = (some == some[0]).all(axis=0)
    scale[constant] = np.maximum(scale.max(), np.abs(origin[constant]))
    return origin, scale


def _spacing(prints: np.ndarray) -> float:
    """Return the median distance from a print to the nearest one that differs."""
    distinct = prints[np.unique(_keys(prints), return_index=True)[1]]
    if len(distinct) == 1:
        return 1.0
    probes = distinct[:: len(distinct) // 64 + 1]
    return float(np.median(KDTree(distinct).query(probes, [2])[0]))


def _coverage(
    ids: np.ndarray, matches: np.ndarray, labels: np.ndarray
) -> tuple[bool, bool]:
    """Tell whether all remembered rows were found, and each sample's about as often."""
    repeats = np.bincount(ids)
    found = np.bincount(ids[matches], minlength=len(repeats))
    # A reference that holds one sample twice has seen every row, but not all alike.
    copies = (repeats / found.clip(1))[ids[matches]]
    means = [copies[labels == label].mean() for label in np.unique(labels)]
    return bool((found >= repeats).all()), max(means) < 1.2 * min(means)


def _crosstab(rows: np.ndarray, columns: np.ndarray, width: int = 0) -> np.ndarray:
    table = np.zeros((rows.max() + 1, width or columns.max() + 1))
    np.add.at(table, (rows, columns), 1)
    return table


def _so_alike(a: np.ndarray, b: np.ndarray) -> float:
    """Return the chance that independent samples have counts as alike as these."""
    a, totals = a[a + b > 0], (a + b)[a + b > 0]
    share = a.sum() / totals.sum()
    # Counts can be equal by chance, so no gap is taken to be exactly 0.
    gaps = np.maximum(np.abs(a - share * totals), 0.25)
    squares = np.sum(gaps**2 / (totals * share * (1 - share)))
    return float(stats.chi2.cdf(squares, len(a) - 1)) if len(a) > 1 else 1.0


def _closeness(width: int) -> float:
    """Return the share of the rows' spacing within which 1 unrelated row in 500 comes."""
    return min(0.1, 0.002 ** (1 / width))


def _project(
    origin: np.ndarray, scale: np.ndarray, projection: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    # In torch, as NumPy's BLAS threads would go on spinning through the next product.
    directions = torch.from_numpy(projection / scale[:, None])
    blocks = torch.from_numpy(rows).split(max(1, 2**17 // rows.shape[1]))
    prints = torch.cat([block.double() @ directions for block in blocks])
    prints -= torch.from_numpy(np.array(origin)) @ directions
    return prints.nan_to_num_().clamp_(-1e100, 1e100).numpy()


def _keys(prints: np.ndarray) -> np.ndarray:
    """Return a number for each row, the same for equal rows."""
    return (prints * np.sqrt(np.arange(2, 2 + prints.shape[1]))).sum(1).round(9)


def _epsilon(dtype: np.dtype) -> float:
    return float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0


def _is_one_sided(labels: np.ndarray, sizes: np.ndarray) -> bool:
    """Tell whether more of the matches are in one sample than chance would put there."""
    counts = np.bincount(labels, minlength=len(sizes))
    found, total = counts.sum(), sizes.sum()
    if found in (0, total):
        return False
    chance = stats.hypergeom.sf(counts - 1, total, found, sizes).min()
    # A handful of reference points, all from a small sample, is enough to force a rejection.
    limit = 0.05 if counts.max() == found > 1 else _UNLIKELY / len(sizes)
    return bool(chance < limit)
