"""Cheap permutations (Domingo-Enrich, Dwivedi and Mackey): move bins, not rows.

Bins hold equally many units of one sample, chosen at random. Exchanging them is a
subgroup of the full permutations, so the level stays exact.
"""

import numpy as np

from .design import Design, Strata

N_BINS = 512
_MAX_IMBALANCE = 16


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
        if design.contexts is not None:  # its many kinds of strata share the bins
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
