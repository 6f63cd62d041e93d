"""Warnings about data and kernels that would give a misleading p-value."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from .._backend.encoders import AlreadyEncoded, Encoder
from .._backend.notes import note, warn
from .._backend.pool import Chunk, Pool
from .._designs.design import Design
from .._kernels.bandwidth import multiscale_bandwidths
from .._representations.views.columns import Standardised
from .._statistics.features import UnitSums
from .._statistics.references import second_nearest

_SCALE_RATIO = 20
_TELLTALE_ROWS = 15  # with so many in each sample, chance separates 1 column in 10**8


@dataclass(frozen=True)
class Scale:
    """How large a typical row's values are, and how far they are from other rows'."""

    size: float
    spread: float

    @classmethod
    def of(cls, rows: np.ndarray) -> "Scale":
        rows = rows[:64]
        gaps = rows[1:] / 2 - rows[:-1] / 2
        return cls(*(float(np.median(np.abs(a).max(axis=1))) for a in (rows, gaps)))


def warn_if_rescaled(pool: Pool, reference: Scale) -> None:
    labels = pool.labels[pool.pilot_index]
    for label, sample in enumerate(pool.samples):
        rows = np.flatnonzero(labels == label)[:64]
        if len(rows) < 5:
            continue
        own = Scale.of(pool.pilot.rows[rows])
        if not (own.size and own.spread and reference.size and reference.spread):
            continue
        ratios = own.size / reference.size, own.spread / reference.spread
        if min(ratios) > _SCALE_RATIO or max(ratios) < 1 / _SCALE_RATIO:
            warn(
                "scale",
                f"{sample.name} is on a different scale from the reference: its values "
                f"reach about {own.size:.3g}, against {reference.size:.3g}. The kernel "
                "suits the reference's scale, so scale all the data alike.",
            )
            return


def warn_if_duplicated(pool: Pool) -> None:
    """Spot rows that repeat within a sample, but hardly ever across samples.

    Repeats in discrete data fall on both sides alike. Copies of one record do not.
    """
    rows, labels = pool.pilot.rows, pool.labels[pool.pilot_index]
    checksums = rows.view(np.uint32).sum(axis=1, dtype=np.uint32)
    if len(np.unique(checksums)) > len(rows) - 5:
        return
    keys = np.fromiter((hash(row.tobytes()) for row in rows), np.int64, len(rows))
    _, first, value = np.unique(keys, return_index=True, return_inverse=True)
    counts = np.zeros((len(first), len(pool.samples)))
    np.add.at(counts, (value, labels), 1)
    totals = counts.sum(1)
    confined = (totals > 1) & (counts.max(1) == totals)
    repeated = int(confined.sum())
    if repeated < max(4, 0.8 * np.sum(totals > 1)):
        return
    chances = ((counts.sum(0) / len(rows)) ** totals[confined, None]).sum(1)
    # Where only some rows were rounded, it is the repeated ones that lie on a grid.
    distinct = rows[first], rows[first[confined]]
    if chances.prod() < 1e-4 and not any(map(_is_lattice, distinct)):
        warn(
            "duplicates",
            f"At least {repeated} rows have exact duplicates within their own sample, "
            "and hardly any across samples. Copies are not independent, and make the "
            "p-value too small. Drop them, or pass groups= to say which belong together.",
        )


def _is_lattice(distinct: np.ndarray) -> bool:
    """Tell whether distinct rows fill a small grid, as discrete data does anywhere."""
    gaps = np.diff(np.sort(distinct.astype(float), axis=0), axis=0)
    steps = gaps / np.where(gaps > 0, gaps, np.inf).min(0, initial=np.inf)
    levels = 1 + (gaps > 0).sum(0)
    if (distinct % 1 == 0).all():
        levels = 1 + np.ptp(distinct, axis=0)
    elif (np.abs(steps - steps.round()) < 0.01).all():  # dates, or tenths, in any unit
        levels = 1 + steps.sum(0)
    elif levels.max() > len(distinct) / 2:
        return False
    return bool(np.log(levels).sum() < np.log(100 * len(distinct)))


def warn_if_parts_are_clusters(pool: Pool, groups: np.ndarray) -> None:
    """Spot groups whose rows are alike within each sample, but not across samples."""
    ids, labels = groups[pool.pilot_index], pool.labels[pool.pilot_index]
    n_samples = len(pool.samples)
    spans = np.bincount(np.unique(ids * n_samples + labels) // n_samples) > 1
    if spans.sum() < 5:
        return
    ids, labels, rows = (a[spans[ids]] for a in (ids, labels, pool.pilot.rows))
    parts = ids * n_samples + labels
    n_parts = len(np.unique(parts))
    freedom = n_parts - spans.sum() - n_samples + 1, len(rows) - n_parts
    if min(freedom) < 4:
        return
    # Two-way analysis of variance: what sample and group leave, against what parts do.
    additive = values = Standardised.learn(chunk := Chunk(rows)).codes(chunk)
    for keys in [labels, ids] * 3:
        additive = _less_means(additive, keys)
    within = float(_less_means(values, parts).square().sum())
    between = float(additive.square().sum()) - within
    ratio = max(3, stats.f.isf(1e-4, *freedom))
    if between / freedom[0] > ratio * within / freedom[1] + 1e-6:
        warn(
            "clusters",
            "Rows with the same group id are alike within a sample, but not across the "
            "samples, so shuffling within groups makes the p-value too small. If each "
            "sample numbers its own subjects, make the ids distinct. If they are visits "
            "of the same subjects, pass paired=True as well.",
        )


def _less_means(values: Tensor, keys: np.ndarray) -> Tensor:
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    means = UnitSums.of(places, values).sums / torch.from_numpy(counts)[:, None]
    return values - means[places]


def warn_if_collapsed(encoder: Encoder, chunk: Chunk, where: str) -> bool:
    codes = encoder.codes(chunk)
    noise = 2 * torch.finfo(codes.dtype).eps * codes[0].abs()
    # Most encoders pass on the first few rows.
    for some in codes[:8], codes:
        if type(encoder) is Encoder or ((some - codes[0]).abs() > noise).any():
            return False
    if (chunk.rows == chunk.rows[0]).all() and type(encoder) is not AlreadyEncoded:
        return False
    warn(
        "collapsed",
        f"The encoder maps all of {where} to one point, so the test cannot see any "
        "difference. Check its weights, and the scale of the data.",
    )
    return True


def warn_if_too_narrow(squares: Tensor, unit: float, bandwidth: float) -> None:
    """Warn if next to no row is within reach of a reference point other than itself."""
    nearest = float(second_nearest(squares).double().quantile(0.05)) ** 0.5 * unit
    if nearest > 5 * bandwidth:  # an affinity of 4e-6
        usable = unit * multiscale_bandwidths(squares[:256])
        warn(
            "bandwidth",
            f"The kernel is degenerate: the bandwidth is {bandwidth:.3g}, but even close "
            f"neighbours are {nearest:.3g} apart, so nearly all affinities are 0. For "
            f"this data use a bandwidth from {usable[0]:.3g} to {2 * usable[-1]:.3g}, or "
            "bandwidth='median' with a reference that resembles the samples.",
        )


def warn_if_flat(jacobians: Tensor) -> None:
    if not jacobians.any():
        warn(
            "collapsed",
            "The encoder maps every row to one point: its Jacobian is zero, so the test "
            "cannot see any difference. Check its weights.",
        )


def warn_if_sizes_tell_samples_apart(design: Design) -> None:
    """Groups are exchangeable only if their sizes, too, are alike across samples."""
    for strata in design.strata:
        sizes = design.sizes[strata.units]
        if sizes.min() == sizes.max():
            continue
        ends = np.cumsum(strata.counts)[:-1]
        parts = [part.ravel() for part in np.split(sizes, ends, axis=1) if part.size]
        means = [part.mean() for part in parts]
        if max(means) > 1.25 * min(means) and stats.kruskal(*parts).pvalue < 1e-3:
            warn(
                "group_sizes",
                "The samples' groups differ in size (on average "
                f"{' and '.join(f'{mean:.3g}' for mean in means)} rows), so they are not "
                "exchangeable and the p-value is only approximate. Keep the same number "
                "of rows from each group to make it exact.",
            )
            return


def note_telltale_columns(pool: Pool, labels: Sequence[Hashable]) -> None:
    """Name the columns that tell the samples apart by themselves, and running numbers."""
    cells, samples = pool.pilot.cells, pool.labels[pool.pilot_index]
    if len(pool.sizes) > 2 or np.bincount(samples, minlength=2).min() < _TELLTALE_ROWS:
        return
    x, y = cells[samples == 0], cells[samples == 1]
    lows, highs = ([f.reduce(own) for own in (x, y)] for f in (np.fmin, np.fmax))
    apart = (highs[0] < lows[1]) | (highs[1] < lows[0])
    for column in np.flatnonzero(pool.categorical):
        apart[column] = not np.isin(x[:, column], y[:, column]).any()
    apart &= np.isnan(cells).mean(0) < 0.5
    if apart.any():
        note(
            "separating",
            "The samples do not overlap here, so this alone makes the test reject. If that is "
            "expected, as of a date or a running number, leave it out with ignore=.",
            compress(labels, apart),
        )
    dense = np.fmax(*highs) - np.fmin(*lows) < 20 * len(pool)
    unique = dense & ~pool.categorical & (cells == cells.round()).all(0)
    unique[list(pool.pilot.texts)] = False
    unique[unique] = (np.diff(np.sort(cells[:, unique], axis=0), axis=0) > 0).all(0)
    if unique.any() and len(cells) >= 100:
        note(
            "identifiers",
            "No number repeats, as in an identifier. It was compared all the same; ignore= "
            "leaves it out.",
            compress(labels, unique),
        )
