"""Warnings about data and kernels that would give a misleading p-value."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import torch
from sklearn.base import BaseEstimator
from torch import Tensor

from .._checks import is_real
from .._engine.codes import AlreadyEncoded, Encoder
from .._engine.kernels import (
    EuclideanKernel,
    median_bandwidth,
    multiscale_bandwidths,
    second_nearest,
)
from .._engine.pool import Chunk, Pool
from .._engine.references import FittedKernel, Mollified
from .._notes import note, warn

_COLLAPSED = (
    "The encoder maps all of {} to one point, so the test cannot see any difference. Check "
    "its weights, and the scale of the data."
)
_SCALE_RATIO = 20
# With this many rows in each sample, chance separates only 1 column in 10**8.
_TELLTALE_ROWS = 15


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
        scale = Scale.of(pool.pilot.rows[rows])
        if not (scale.size and scale.spread and reference.size and reference.spread):
            continue
        ratios = scale.size / reference.size, scale.spread / reference.spread
        if min(ratios) > _SCALE_RATIO or max(ratios) < 1 / _SCALE_RATIO:
            warn(
                "scale",
                f"{sample.name} is on a different scale from the reference: its values "
                f"reach about {scale.size:.3g}, against {reference.size:.3g}. The kernel "
                "suits the reference's scale, so scale all the data alike.",
            )
            return


def warn_if_collapsed(encoder: Encoder, chunk: Chunk, where: str) -> bool:
    codes = encoder.codes(chunk)
    noise = 2 * torch.finfo(codes.dtype).eps * codes[0].abs()
    # The first few rows usually settle it.
    for some in codes[:8], codes:
        if type(encoder) is Encoder or ((some - codes[0]).abs() > noise).any():
            return False
    if (chunk.rows == chunk.rows[0]).all() and type(encoder) is not AlreadyEncoded:
        return False
    warn("collapsed", _COLLAPSED.format(where))
    return True


def check_kernel(kernel: FittedKernel, pool: Pool, is_member: bool) -> None:
    """Warn if a fitted kernel cannot tell the rows apart, or reach between them."""
    distances, unit = kernel.distances, kernel.distances.kernel.unit
    is_collapsed = warn_if_collapsed(distances.encoder, pool.pilot, "the rows")
    has_help = is_member or kernel.is_adaptive or isinstance(distances, Mollified)
    if is_collapsed and not has_help:  # Its p-value would rank only rounding errors.
        raise ValueError(_COLLAPSED.format("the rows"))
    if is_collapsed or kernel.is_adaptive:
        return
    if kernel.pairwise:
        # This kernel joins the tested rows to each other, and not to the reference.
        codes = distances.encoder.codes(pool.pilot)
        nearby = EuclideanKernel.at(codes[:32])
        unit = nearby.unit
        squares = nearby(codes[:512], min(kernel.bandwidths) / unit)
    else:
        squares = distances(pool.pilot)
    bandwidth = max(kernel.bandwidths)
    nearest = float(second_nearest(squares).double().quantile(0.05)) ** 0.5 * unit
    if nearest > 5 * bandwidth:  # Even near neighbours then have an affinity of 4e-6.
        usable = unit * multiscale_bandwidths(squares[:256])
        warn(
            "bandwidth",
            f"The kernel is degenerate: the bandwidth is {bandwidth:.3g}, but even close "
            f"neighbours are {nearest:.3g} apart, so nearly all affinities are 0. For "
            f"this data use a bandwidth from {usable[0]:.3g} to {2 * usable[-1]:.3g}, or "
            "bandwidth='median' with a reference that resembles the samples.",
        )


def report_grid_edges(
    search: BaseEstimator, kernel: FittedKernel | None, pool: Pool
) -> None:
    """Note each bandwidth or scale that was the smallest or largest that a search tried."""
    for key, chosen in search.best_params_.items():
        name = key.rpartition("__")[2]
        if name not in ("bandwidth", "bandwidth_scale") or not is_real(chosen):
            continue
        candidates = (params.get(key) for params in search.cv_results_["params"])
        tried = sorted(set(filter(is_real, candidates)))
        if len(tried) == 1 or tried[0] < chosen < tried[-1]:
            continue
        edge = "largest" if chosen == tried[-1] else "smallest"
        message = (
            f"The search chose {name}={chosen:g}, the {edge} that it tried, so a better value "
            "may lie beyond its grid."
        )
        if name == "bandwidth" and kernel:
            squares = kernel.distances(pool.pilot)[:512]
            apart = kernel.distances.kernel.unit * median_bandwidth(squares)
            ratio = apart / max(kernel.bandwidths)
            # Where the whole grid is on the wrong scale, the search has probably cost power.
            if ratio > 2 if edge == "largest" else ratio < 0.5:
                warn(
                    "grid_edge",
                    f"{message} The codes are about {apart:.3g} apart. Search bandwidth_scale "
                    "instead, over values such as [0.25, 0.5, 1, 2], which suit any encoder.",
                )
                continue
        note("grid_edge", message)


def warn_if_flat(jacobians: Tensor) -> None:
    if not jacobians.any():
        warn(
            "collapsed",
            "The encoder maps every row to one point: its Jacobian is zero, so the test "
            "cannot see any difference. Check its weights.",
        )


def note_telltale_columns(pool: Pool, labels: Sequence[Hashable]) -> None:
    """Name the columns that tell the samples apart by themselves, and running numbers."""
    cells, samples = pool.pilot.cells, pool.labels[pool.pilot_index]
    if len(pool.sizes) > 2 or np.bincount(samples, minlength=2).min() < _TELLTALE_ROWS:
        return
    x, y = cells[samples == 0], cells[samples == 1]
    lows, highs = ([f.reduce(part) for part in (x, y)] for f in (np.fmin, np.fmax))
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
