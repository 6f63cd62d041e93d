"""What may be permuted: the units that carry a label, their strata, and bins of them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

MAX_OWN_CONTEXTS = 8
_WAVE_WEIGHTS = 0.8, 0.3, 0.15

N_BINS = 512
_MAX_IMBALANCE = 16


@dataclass(frozen=True)
class Strata:
    """Strata with the same counts of each label. Each is shuffled by itself."""

    units: np.ndarray  # (n_strata, size), each row sorted by observed label
    counts: np.ndarray  # (n_samples,), units of each label in one stratum

    def log_splits(self) -> float:
        ways = math.lgamma(self.counts.sum() + 1)
        return len(self.units) * (ways - sum(math.lgamma(c + 1) for c in self.counts))


@dataclass(frozen=True)
class Design:
    """Rows gathered into units, whose labels are exchangeable within strata."""

    unit_of_row: np.ndarray
    labels: np.ndarray  # the observed label of each unit
    strata: list[Strata]  # a unit that is in none keeps its label
    # Set if the samples are compared only within strata: each unit's set of like strata.
    contexts: np.ndarray | None = None

    @classmethod
    def of_rows(cls, labels: np.ndarray) -> "Design":
        """Let every row move freely."""
        units = np.argsort(labels, kind="stable").astype(np.int32)
        rows = np.arange(len(labels), dtype=np.int32)
        return cls(rows, labels, [Strata(units[None], np.bincount(labels))])

    @classmethod
    def of_groups(cls, labels: np.ndarray, groups: np.ndarray, swap: bool) -> "Design":
        """Move groups that lie in one sample whole, and shuffle within the others.

        With `swap`, a group that spans samples trades its parts whole, not row by row.
        """
        n_samples = int(labels.max()) + 1
        parts, part_of_row = np.unique(groups * n_samples + labels, return_inverse=True)
        spans = np.bincount(parts // n_samples)[groups] > 1
        loose = spans & (not swap)
        keys = np.where(loose, len(parts) + np.arange(len(labels)), part_of_row)
        _, first, unit_of_row = np.unique(keys, return_index=True, return_inverse=True)
        stratum = np.unique(np.where(spans, groups, -1)[first], return_inverse=True)[1]
        return cls(unit_of_row, labels[first], _stratify(labels[first], stratum))

    @classmethod
    def of_strata(
        cls, labels: np.ndarray, stratum: np.ndarray, contexts: np.ndarray
    ) -> "Design":
        """Shuffle rows within strata, and compare the samples only within them."""
        rows = np.arange(len(labels), dtype=np.int32)
        return cls(rows, labels, _stratify(labels, stratum, contexts), contexts)

    @classmethod
    def of_samples(cls, labels: np.ndarray) -> "Design":
        """Make each sample one unit, where only the observed split is wanted."""
        return cls(labels, np.arange(labels.max() + 1, dtype=labels.dtype), [])

    def holding(self, rows: np.ndarray) -> "Design":
        """Fix the labels of the units that some rows belong to."""
        stratum, count = np.full(self.n_units, -1), 0
        for strata in self.strata:
            stratum[strata.units] = count + np.arange(len(strata.units))[:, None]
            count += len(strata.units)
        stratum[self.unit_of_row[rows]] = -1
        return replace(self, strata=_stratify(self.labels, stratum, self.contexts))

    def movable_rows(self) -> np.ndarray:
        """Count the rows of each sample whose labels can change."""
        counts = np.zeros(self.n_samples)
        for strata in self.strata:
            units = strata.units.ravel()
            counts += np.bincount(self.labels[units], self.sizes[units], len(counts))
        return counts

    @property
    def n_units(self) -> int:
        return len(self.labels)

    @cached_property
    def n_samples(self) -> int:
        return int(self.labels.max()) + 1

    @cached_property
    def sizes(self) -> np.ndarray:
        """Rows in each unit."""
        return np.bincount(self.unit_of_row)

    @cached_property
    def sample_sizes(self) -> np.ndarray:
        return np.bincount(self.labels, self.sizes)

    @property
    def n_contrasts(self) -> int:
        return self.n_samples - 1 if self.contexts is None else len(self._by_context)

    def within_pairs(self, sums: Tensor) -> Tensor:
        """Measure each unit's sums from its pair's first, where that changes no contrast.

        Twins then cancel exactly. Otherwise their rounding errors would remain, and be
        largest on the observed split, whose labels alternate.
        """
        if len(self.strata) != 1 or (self.strata[0].counts != 1).any():
            return sums
        units = self.strata[0].units
        if np.ptp(self.sample_sizes) or np.ptp(self.sizes[units], axis=1).any():
            return sums
        sums = sums.clone()
        sums[units.ravel()] -= sums[units[:, 0].repeat(self.n_samples)]
        return sums

    def n_splits(self) -> float:
        """Count the labellings that the design allows; inf if over a trillion."""
        log = sum(strata.log_splits() for strata in self.strata)
        return round(math.exp(log)) if log < 27 else math.inf

    def n_symmetries(self) -> int:
        """Count the allowed labellings that only rename the observed samples."""
        if sum(strata.units.size for strata in self.strata) < self.n_units:
            return 1
        counts = np.array([strata.counts for strata in self.strata]).T
        alike = np.unique(counts, axis=0, return_counts=True)[1]
        return math.prod(math.factorial(min(count, 20)) for count in alike)

    def contrasts(self, labels: np.ndarray, device: torch.device) -> Tensor:
        """Turn labellings (B, units) into row weights (B, n_contrasts, units).

        Contrast c compares sample c with all later ones, and has unit length over the
        rows. The contrasts are orthogonal, so their wᵀKw add up to the sum of squares
        between samples; for two samples that is MMD² · nm / (n + m).
        """
        if self.contexts is not None:
            surplus = torch.from_numpy((labels == 0) - self._rates).to(device)
            return surplus[:, None] * torch.from_numpy(self._by_context).to(device)
        shape = (len(labels), self.n_samples - 1, self.n_units)
        weights = torch.empty(shape, dtype=torch.float32, device=device)
        sizes = torch.from_numpy(self.sizes).to(device, torch.float64)
        equal = self.sizes.min() == self.sizes.max()
        rest = sizes.sum()
        for c in range(self.n_samples - 1):
            # NumPy compares small integers several times faster than torch on a CPU.
            member = weights[:, c].copy_(torch.from_numpy((labels == c).view(np.uint8)))
            # Units of unequal size make the sample sizes differ between labellings.
            size = (member[:1] if equal else member).double() @ sizes[:, None]
            rest = rest - size
            length = (size * rest / (size + rest)).sqrt()
            member.mul_((length / size + length / rest).float())
            member.sub_((length / rest).float())
            if c:
                member.mul_(torch.from_numpy(labels >= c).to(device))
        return weights

    @cached_property
    def _rates(self) -> np.ndarray:
        """The chance that each unit is in the first sample.

        With that taken from its weight, the samples' mixes of strata cancel.
        """
        rates = (self.labels == 0).astype(np.float32)
        for strata in self.strata:
            rates[strata.units] = strata.counts[0] / strata.counts.sum()
        return rates

    @cached_property
    def _by_context(self) -> np.ndarray:
        """Factors for one contrast over all units, and for some that vary with the context.

        The latter see changes that differ between contexts, and cancel in the first. A few
        contexts get one each. More are in order, and share slow waves along that order. The
        contrasts' squared lengths add up to 1.
        """
        assert self.contexts is not None
        squares = self.sizes * self._rates * (1 - self._rates)
        totals = np.bincount(self.contexts, squares)
        contexts = np.flatnonzero(totals)
        if len(contexts) > MAX_OWN_CONTEXTS:
            places = ((totals.cumsum() - totals / 2) / totals.sum())[self.contexts]
            local = [
                weight**0.5 * np.cos(np.pi * j * places)
                for j, weight in enumerate(_WAVE_WEIGHTS, 1)
            ]
        else:
            local = [self.contexts == c for c in contexts if len(contexts) > 1]
        factors = np.array([np.ones(self.n_units), *(2**0.5 * each for each in local)])
        return (factors / np.sqrt((factors**2 @ squares).sum() or 1)).astype(np.float32)


def _stratify(
    labels: np.ndarray, stratum: np.ndarray, contexts: np.ndarray | None = None
) -> list[Strata]:
    """Gather units by their stratum's number. Those numbered -1 are in none."""
    counts = np.zeros((stratum.max() + 2, labels.max() + 2), int)
    np.add.at(counts, (stratum, labels), 1)
    counts[stratum, -1] = 0 if contexts is None else contexts  # keeps contexts apart
    counts[-1] = 0
    distinct, kind = np.unique(counts, axis=0, return_inverse=True)
    kind = kind.ravel()[stratum]
    order = np.lexsort((labels, stratum, kind))
    members = np.split(order, np.bincount(kind, minlength=len(distinct)).cumsum()[:-1])
    return [
        Strata(units.reshape(-1, per_label.sum()), per_label)
        for units, per_label in zip(members, distinct[:, :-1], strict=True)
        if np.count_nonzero(per_label) > 1
    ]


def coarsen(design: Design, rng: np.random.Generator, n_wanted: int = N_BINS) -> Design:
    """Merge a design's units into about `n_wanted` bins for each kind of stratum."""
    n_samples = design.n_samples
    # What does not fill a bin stays in one unit a sample, which never moves.
    bin_of_unit = design.labels.astype(np.int32)
    labels = [np.arange(n_samples)]
    binned = []
    n_bins = n_samples
    for strata in design.strata:
        budget = n_wanted
        if design.contexts is not None:  # The many kinds of strata share the bins.
            budget = max(1, n_wanted * strata.units.size // design.n_units)
        # Many small strata, such as pairs, are batched, and move in step.
        n_batches = min(len(strata.units), budget)
        batch = rng.permutation(len(strata.units)) % n_batches
        present = strata.counts[strata.counts > 0]
        wanted = max(16, budget // len(present))
        each = max(1, wanted // n_batches)
        size = max(1, present.min() // each)
        counts = np.minimum(strata.counts // size, _MAX_IMBALANCE * each)
        bins = n_bins + np.arange(n_batches * counts.sum()).reshape(n_batches, -1)
        for label, count in enumerate(counts):
            start, first = strata.counts[:label].sum(), counts[:label].sum()
            units = strata.units[:, start : start + strata.counts[label]]
            units = rng.permuted(units, axis=1)[:, : count * size]
            own_bins = bins[batch, first : first + count, None]
            bin_of_unit[units.reshape(len(units), count, size)] = own_bins
        labels.append(np.tile(np.repeat(np.arange(n_samples), counts), n_batches))
        binned.append(Strata(bins, counts))
        n_bins += bins.size

    used = np.bincount(bin_of_unit, minlength=n_bins) > 0
    renumber = (np.cumsum(used) - 1).astype(np.int32)
    contexts = None
    if design.contexts is not None:
        contexts = np.zeros(used.sum(), int)
        contexts[renumber[bin_of_unit]] = design.contexts
    return Design(
        renumber[bin_of_unit][design.unit_of_row],
        np.concatenate(labels)[used].astype(design.labels.dtype),
        [Strata(renumber[strata.units], strata.counts) for strata in binned],
        contexts,
    )
