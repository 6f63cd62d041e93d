"""Deal the rows of two large samples: some to be held, and the rest into bins."""

from dataclasses import replace

import numpy as np

from .dependence import Dependence
from .designs import N_BINS, Design, Strata, coarsen

HELD = 0  # the tag of a held row; each sample's bins are numbered from 1

_MAX_IMBALANCE = 4  # More rows of the larger sample than this would add little power.
_MIN_GROUPS = 1000  # This many are held, as power depends on groups and not on rows.


# The tags of each sample's rows, and a design whose units are the bins, in the tags' order.
Dealt = tuple[list[np.ndarray], Design]


def deal(
    sizes: list[int], dependence: Dependence, max_rows: int, rng: np.random.Generator
) -> Dealt | None:
    """Return None if all the rows are to be held."""
    if dependence.edits is not None:  # An edited row stays beside its original.
        dependence = Dependence(dependence.edits, paired=True)
    if dependence.groups is None:
        return _deal_rows(np.array(sizes), max_rows, rng)
    n_groups = np.count_nonzero(np.bincount(dependence.groups))
    share = min(1, max(max_rows / min(sizes), _MIN_GROUPS / n_groups))
    labels = np.repeat(np.arange(2, dtype=np.int16), sizes)
    is_rest = ~replace(dependence, serial=False).part(labels, share, rng)
    held = np.unique((2 * dependence.groups + labels)[~is_rest]) % 2
    # A sample of a few large groups must keep them all.
    has_few = np.bincount(held, minlength=2).min() < _MIN_GROUPS / 10
    if has_few or not np.bincount(labels[is_rest], minlength=2).all():
        return None
    design = coarsen(dependence.subset(is_rest).design(labels[is_rest]), rng)
    in_second = design.labels == 1
    numbers = np.where(in_second, in_second.cumsum(), (~in_second).cumsum())
    tags = np.full(len(labels), HELD, np.int32)
    tags[is_rest] = numbers[design.unit_of_row]
    design = replace(design, unit_of_row=np.arange(design.n_units))
    return np.split(tags, sizes[:1]), design


def _deal_rows(
    sizes: np.ndarray, max_rows: int, rng: np.random.Generator
) -> Dealt | None:
    """Deal independent rows, in two bytes for each.

    `coarsen` would need several integers for each row, and the rows may be billions.
    """
    most = max_rows * np.minimum(sizes / sizes.min(), _MAX_IMBALANCE)
    n_held = np.minimum(sizes, most).astype(int)
    if not (n_rest := sizes - n_held).any():
        return None
    each = N_BINS // 2
    size = max(1, n_rest.min() // each)
    n_bins = np.minimum(n_rest // size, _MAX_IMBALANCE * each) * n_rest.all()
    tags = []
    for held, rest, count in zip(n_held, n_rest, n_bins.tolist(), strict=True):
        # What does not fill a bin stays in one more, which never moves.
        repeats = [held, *[size] * count, rest - size * count]
        tags.append(np.arange(count + 2, dtype=np.uint16).repeat(repeats))
        rng.shuffle(tags[-1])
    labels = np.repeat(np.arange(2, dtype=np.int16), n_bins + 1)
    moving = np.delete(np.arange(len(labels)), [n_bins[0], -1])
    strata = [Strata(moving[None], n_bins)] if n_rest.all() else []
    return tags, Design(np.arange(len(labels)), labels, strata)
