"""Witnesses that are learned by parts, so that none scores a row of a part that taught it.

The rows are dealt into parts, which alternate between two folds. Everything is learned three
times: for each fold from the other's parts, and then from all of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .._engine.features import FeatureStatistic
from .._engine.pool import Chunk

N_PARTS = 8
FOLDS = np.arange(N_PARTS) % 2
TEACHERS = np.array([FOLDS == 1, FOLDS == 0, FOLDS >= 0])  # (times, parts)
_OTHERS = TEACHERS[:, None, :] & ~np.eye(N_PARTS, dtype=bool)
_MIXES = _OTHERS / _OTHERS.sum(2, keepdims=True)  # (times, taught parts, teachers)


@dataclass(frozen=True)
class Direction:
    """A statistic's witness, which tends to be larger in Y."""

    statistic: FeatureStatistic
    weights: Tensor  # (features, parts), which give it a deviation of about 1
    merit: float  # how well it sorts the rows of the parts that teach it


def contrasts(in_y: np.ndarray, parts: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Weigh the `used` rows so that each part sums to its mean in Y less that in X."""
    counts = np.bincount((2 * parts + in_y)[used], minlength=2 * N_PARTS)
    return used * np.where(in_y, 1, -1) / counts.clip(1)[2 * parts + in_y]


def learn_directions(
    statistics: Sequence[FeatureStatistic],
    chunk: Chunk,
    parts: np.ndarray,
    weights: np.ndarray,
) -> list[list[Direction]]:
    """Learn each statistic's witness for each time, and list the best first."""
    in_part = parts == np.arange(N_PARTS)[:, None]
    mixes, by_part, signs = (
        torch.from_numpy(array).to(chunk.device, torch.float32)
        for array in (_MIXES, in_part * weights, TEACHERS[:, parts] * weights)
    )
    own = torch.from_numpy(parts).to(chunk.device).long()[None, None, None]
    found: list[list[Direction]] = [[] for _ in TEACHERS]
    for statistic in statistics:
        features, readout = statistic.features(chunk).float(), statistic.readout
        gaps = mixes @ readout.rotate(by_part @ features)
        filters = readout.filters / readout.filters.amax(0).clamp_min(1e-300)
        choices = [gaps * each.float() for each in filters.T]
        if readout.largest:
            # The features may differ all together, or only a few of them.
            terms = choices[0] * gaps
            choices[1:] = [choices[0] * (terms >= terms.amax(2, keepdim=True) / 2)]
        axes = torch.stack(choices, 1)  # (times, choices, parts, features)
        if readout.basis is not None:
            axes = axes @ readout.basis.T
        axes = torch.nn.functional.normalize(axes, dim=3, eps=1e-30)
        scores = (axes @ features.T).take_along_dim(own, 2)[:, :, 0]
        lengths = (scores * (signs != 0)[:, None]).norm(dim=2).clamp_min(1e-30)
        merits = (scores * signs[:, None]).sum(2) / lengths
        for i, best in enumerate(merits.argmax(1).tolist()):
            scaled = axes[i, best].T * (len(parts) ** 0.5 / lengths[i, best])
            found[i].append(Direction(statistic, scaled, float(merits[i, best])))
    return [sorted(each, key=lambda direction: -direction.merit) for each in found]


def value_leanings(
    cells: np.ndarray, parts: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Score the rows by how their exact values lean: (times, columns with repeats, rows).

    Intervals and kernels take near values for alike, and so miss that 1,400 has become 1,401,
    or that many levels have each moved a little.
    """
    found = [np.empty((len(TEACHERS), 0, len(parts)))]
    for values in cells.T:
        distinct = np.unique(values)
        if 3 < len(distinct) < len(values) / 2:
            places = distinct.searchsorted(values)
            keys, size = parts * len(distinct) + places, N_PARTS * len(distinct)
            gaps, totals = (
                _MIXES @ np.bincount(keys, each, size).reshape(N_PARTS, -1)
                for each in (weights, np.abs(weights))
            )
            # A value that few rows have is drawn towards no leaning.
            leanings = gaps / (totals + 2 / len(values))
            found.append(leanings[:, None, parts, places].round(6))
    return np.concatenate(found, axis=1)
