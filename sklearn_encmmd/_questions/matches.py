"""None"""

from typing import NamedTuple

import numpy as np
from scipy import stats
from sklearn.neighbors import NearestNeighbors

from .._encoders.likeness import View, locate
from .._engine.pool import Pool

_NEIGHBOURS = 10
_PROBES = 2000  # real rows that show how close a fresh row comes by chance
_ALWAYS_SUSPECT, _NEVER_SUSPECT = 0.2, 0.8  # as relative distances
_MIN_SURPLUS = 8  # generated rows


class Matches(NamedTuple):
    """Each generated row with its nearest real one, the most unusual match first."""

    generated: np.ndarray  # numbers of the pool's rows
    real: np.ndarray
    distance: np.ndarray  # relative to the next nearest real rows
    rarity: np.ndarray  # the share of the probes that are as close to another real row
    candidates: np.ndarray  # the real rows, with a random one of any that are equal
    repeated: float  # the share of the real rows that equal another

    @classmethod
    def find(cls, pool: Pool, views: list[View]) -> "Matches":
        # In a random order, neither ties nor rounding can favour the training rows.
        order = pool.choose(len(pool), "order")
        hashes, spaces = locate(pool, order, views)
        is_real = pool.labels[order] > 0
        _, firsts, counts = np.unique(
            hashes[is_real], return_index=True, return_counts=True
        )
        if len(firsts) < 3:
            raise ValueError(
                f"train and held_out have only {len(firsts)} distinct row(s), so a copy cannot "
                "be told from a fresh row. Compare more of their columns."
            )
        real = np.flatnonzero(is_real)[np.sort(firsts)]
        generated = np.flatnonzero(~is_real)
        found = [_nearest(points, generated, real) for points in spaces]
        nearest, distances, scores = map(np.array, zip(*found, strict=True))

        # Each row is judged in the view where it is most unusual, and so is each probe.
        n = len(generated)
        shares = np.array([_share_as_low(score, n) for score in scores])
        best = np.lexsort((scores, shares), axis=0)[0], np.arange(shares.shape[1])
        is_generated = np.arange(shares.shape[1]) < n
        ranked = np.lexsort((is_generated, scores[best], shares[best]))
        rarity = np.cumsum(ranked >= n)[ranked < n] / (len(ranked) - n)
        ranked = ranked[ranked < n]
        return cls(
            order[generated[ranked]],
            order[real[nearest[best][ranked]]],
            distances[best][ranked],
            rarity,
            order[real],
            float(counts[counts > 1].sum() / counts.sum()),
        )

    @property
    def chance(self) -> np.ndarray:
        """The share of fresh rows that would come as close. It is never estimated at 0."""
        n_probes = min(_PROBES, len(self.candidates))
        rarity = (n_probes * self.rarity + 1) / (n_probes + 1)
        return self.repeated + (1 - self.repeated) * rarity

    def suspects(self) -> np.ndarray:
        """Return the places of the matches that are more likely copies than coincidences."""
        n, is_near = len(self.rarity), self.distance <= _NEVER_SUSPECT
        surplus = is_near.cumsum() - 2 * n * self.rarity
        # Chance leaves a small surplus, in which a merely good fit to train would show.
        count = surplus.argmax() + 1 if surplus.max() >= _MIN_SURPLUS else 0
        is_unusual = is_near & (np.arange(n) < count)
        # Real rows may have near twins, which are no excuse for a generator's.
        return np.flatnonzero(is_unusual | (self.distance <= _ALWAYS_SUSPECT))

    def beyond_chance(self) -> np.ndarray:
        """Return the closest suspects, if they are far too many for a sample of fresh rows."""
        suspects, n = self.suspects(), len(self.rarity)
        closest = suspects[self.rarity[suspects] <= 0.01]
        n_probes = min(_PROBES, len(self.candidates))
        counts = np.arange(len(closest), 0, -(1 + len(closest) // 32))
        probes = np.rint(n_probes * self.chance[closest[counts - 1]])
        pvalues = stats.hypergeom.sf(counts - 1, n + n_probes, n, counts + probes)
        return closest if pvalues.min(initial=1) < 1e-4 else closest[:0]


def _nearest(
    points: np.ndarray, generated: np.ndarray, real: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Match the generated rows, and then the probes, with other real rows.

    Return each match's place in `real`, its relative distance, and a score to rank it by.
    """
    # Distances are computed from products, which lose their digits far from the origin.
    points -= np.median(points[real[:255]], axis=0)
    count, probes = min(_NEIGHBOURS + 2, len(real)), real[:_PROBES]
    search = NearestNeighbors(n_neighbors=count).fit(points[real])
    distances, places = search.kneighbors(points[np.r_[generated, probes]])
    # A probe's nearest row is itself.
    is_probe = (np.arange(len(places)) >= len(generated))[:, None]
    distances, places = (
        np.where(is_probe, a[:, 1:], a[:, :-1]) for a in (distances, places)
    )
    gaps, reach = distances[:, 0], distances[:, 1:].mean(1)
    # Of equal matches, the one in the emptiest region is the least likely by chance.
    slack = 0.01 * np.median(reach[len(generated) :])
    relative, scores = (
        np.divide(gaps + extra, reach + extra, np.ones(len(gaps)), where=reach > 0)
        for extra in (0, slack)
    )
    return places[:, 0], relative.round(4), scores


def _share_as_low(scores: np.ndarray, n_generated: int) -> np.ndarray:
    """Return, for each score, the share of the other probes' scores that are as low."""
    probes = np.sort(scores[n_generated:])
    is_probe = np.arange(len(scores)) >= n_generated
    return (probes.searchsorted(scores, "right") - is_probe) / len(probes)
