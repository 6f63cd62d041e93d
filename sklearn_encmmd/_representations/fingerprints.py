"""Remember which rows were learned from, and find them again among tested rows."""

import enum
import operator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from scipy import stats
from scipy.spatial import KDTree

from .._backend.pool import Chunk, Pool
from .._backend.sample import Sample

_WIDTH = 8
_ONE_SIDED = 1e-3  # how often a label-blind draw is taken for a one-sided one


class Overlap(enum.Enum):
    """How the remembered rows fall among the tested ones."""

    NONE = enum.auto()
    BLIND = enum.auto()  # as a draw from the pool would
    ONE_SIDED = enum.auto()
    LABELLED = enum.auto()  # they came with a y that tells the samples apart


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

    @classmethod
    def of(
        cls, rows: np.ndarray, dtype: np.dtype, classes: np.ndarray | None = None
    ) -> "Fingerprints":
        some = rows[:: len(rows) // 128 + 1].astype(np.float64)
        origin = some.mean(axis=0)
        scale = np.abs(some - origin).mean(axis=0)
        # Without a floor, a column of mere rounding errors would count like any other.
        scale = np.maximum(scale, 1e-4 * scale.max() or 1.0)
        scale = np.maximum(scale, 100 * _epsilon(dtype) * np.abs(origin))
        constant = (some == some[0]).all(axis=0)
        scale[constant] = np.maximum(scale.max(), np.abs(origin[constant]))
        width = rows.shape[1]
        projection = np.eye(min(width, _WIDTH))
        if width > _WIDTH:
            projection = np.random.default_rng(0).normal(
                0, _WIDTH**-0.5, (width, _WIDTH)
            )
        prints = _project(origin, scale, projection, rows)
        distinct = _distinct(prints)
        spacing = 1.0
        if len(distinct) > 1:
            probes = distinct[:: len(distinct) // 64 + 1]
            spacing = float(np.median(KDTree(distinct).query(probes, [2])[0]))
        # An unrelated row then matches about one time in 500, whatever the width.
        radius = spacing * min(0.1, 0.002 ** (1 / width))
        return cls(origin, scale, projection, prints, radius, _epsilon(dtype), classes)

    def sorted(self, order: np.ndarray) -> "Fingerprints":
        """Restore the order in which the rows were given."""
        classes = None if self.classes is None else self.classes[order]
        return replace(self, prints=self.prints[order], classes=classes)

    def overlap(self, pool: Pool) -> Overlap:
        """Compare where the remembered rows fall with a label-blind draw."""
        epsilon = max(self.epsilon, *(_epsilon(s.data.dtype) for s in pool.samples))
        rounding = epsilon * np.linalg.norm(np.abs(self.origin) / self.scale + 2)
        radius = max(self.radius, float(rounding))
        find = partial(self._find, KDTree(self.prints, balanced_tree=False), radius)
        found = pool.fold(find, _add, pool.arrange(pool.labels), "Checking")
        labels, matches, totals = (np.concatenate(part) for part in found)
        sizes = np.array(pool.sizes)
        counts = np.bincount(labels, minlength=len(sizes))
        if self._were_labelled(labels, matches, totals, sizes, radius):
            return Overlap.LABELLED
        if _is_one_sided(counts, sizes) and self._beyond_chance(labels, matches, sizes):
            return Overlap.ONE_SIDED
        # In discrete data every row has a match, but a whole sample is still unmistakable.
        copies = [self._is_copy(sample) for sample in pool.samples]
        if any(copies) and not all(copies):
            return Overlap.ONE_SIDED
        return Overlap.BLIND if counts.sum() > 0.1 * len(self.prints) else Overlap.NONE

    def recognises(self, sample: Sample) -> bool:
        """Tell whether more of a sample's rows are remembered than chance explains."""
        tree, found = KDTree(self.prints), 0
        for index in sample.slices():
            prints = self._print(sample.read(index))
            distances, _ = tree.query(prints, distance_upper_bound=self.radius / 100)
            found += int(np.isfinite(distances).sum())
        chance = min(1, self._twins()[2] + 1e-3)
        return bool(stats.binom.sf(found - 1, len(sample), chance) < 1e-6)

    def _twins(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Number and count the distinct rows, and bound the chance that a fresh row matches."""
        _, value, repeats = np.unique(
            _keys(self.prints), return_inverse=True, return_counts=True
        )
        # Good and Turing: a fresh row matches as often as a remembered one has a twin.
        share = float(np.mean(repeats[value] > 1))
        return (
            value,
            repeats,
            min(1, share + 3 * (2 * share * (1 - share) / len(value)) ** 0.5),
        )

    def _print(self, rows: np.ndarray) -> np.ndarray:
        return _project(self.origin, self.scale, self.projection, rows)

    def _find(
        self, tree: KDTree, radius: float, chunk: Chunk, labels: np.ndarray
    ) -> list[list[np.ndarray]]:
        """Return the matched rows' labels and matches, and each label's total print."""
        prints = self._print(chunk.rows)
        distances, matches = tree.query(prints, distance_upper_bound=radius)
        hit = np.isfinite(distances)
        totals = [
            np.r_[label, prints[labels == label].sum(0)] for label in np.unique(labels)
        ]
        return [[labels[hit]], [matches[hit]], [np.array(totals)]]

    def _beyond_chance(
        self, labels: np.ndarray, matches: np.ndarray, sizes: np.ndarray
    ) -> bool:
        """Tell whether some sample matches more than fresh rows of discrete data would."""
        value, repeats, chance = self._twins()
        for label, size in enumerate(sizes):
            found = np.bincount(value[matches[labels == label]], minlength=len(repeats))
            contains_all = (found >= repeats).all()
            if (
                contains_all
                or stats.binom.sf(found.sum() - 1, size, chance) < _ONE_SIDED
            ):
                return True
        return False

    def _is_copy(self, sample: Sample) -> bool:
        """Tell whether a sample is the remembered rows in order, even if perturbed."""
        if len(sample) != len(self.prints) or len(sample) < 10:
            return False
        prints = self._print(sample.read(slice(0, 128)))
        own = self.prints[: len(prints)]
        in_step = np.linalg.norm(prints - own, axis=1).mean()
        out_of_step = np.linalg.norm(prints[1:] - own[:-1], axis=1).mean()
        return bool(in_step < 0.1 * out_of_step)

    def _were_labelled(
        self,
        labels: np.ndarray,
        matches: np.ndarray,
        totals: np.ndarray,
        sizes: np.ndarray,
        radius: float,
    ) -> bool:
        if self.classes is None or not len(labels):
            return False
        table = np.zeros((self.classes.max() + 1, len(sizes)))
        np.add.at(table, (self.classes[matches], labels), 1)
        if (
            table.max(1).sum() >= 0.9 * table.sum()
            and np.count_nonzero(table.sum(0) >= 4) > 1
        ):
            purity_by_chance = table.sum(0).max() / table.sum()
            if table.max(1).sum() / table.sum() > (1 + purity_by_chance) / 2:
                return True
        # Equal rows of discrete data match either class, so compare whole samples too.
        for label, size in enumerate(sizes):
            total = totals[totals[:, 0] == label, 1:].sum(0)
            same = (
                np.linalg.norm(self.prints[self.classes == own].sum(0) - total) < radius
                for own in np.flatnonzero(np.bincount(self.classes) == size)
            )
            if not any(same):
                return False
        return True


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


def _distinct(prints: np.ndarray) -> np.ndarray:
    return prints[np.unique(_keys(prints), return_index=True)[1]]


def _add(
    a: list[list[np.ndarray]], b: list[list[np.ndarray]]
) -> list[list[np.ndarray]]:
    return list(map(operator.add, a, b))


def _epsilon(dtype: np.dtype) -> float:
    return float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0


def _is_one_sided(counts: np.ndarray, sizes: np.ndarray) -> bool:
    found, total = counts.sum(), sizes.sum()
    if found in (0, total):
        return False
    chance = stats.hypergeom.sf(counts - 1, total, found, sizes).min()
    # A handful of reference points, all from a small sample, is enough to force a rejection.
    limit = 0.05 if counts.max() == found > 1 else _ONE_SIDED / len(sizes)
    return bool(chance < limit)
