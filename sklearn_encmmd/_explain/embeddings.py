"""Whether a wide array holds embeddings or a table. Only the way that it changes can tell."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import stats

from .._data.datasets import Array
from .._data.schema import MAX_TABLE_COLUMNS
from .._members.shared import standardised
from .._run.run import Run
from .finding import Finding

_ROWS = 2048
# A topic moves the dimensions of real embeddings less evenly than chance would, by this much.
_UNEVENNESS = 8


def is_wide_array(run: Run) -> bool:
    first = run.datasets[0]
    is_floats = isinstance(first, Array) and first.data.dtype.kind == "f"
    # The columns are looked at as the test saw them.
    is_kept = not run.chain.steps and run.pool.samples[0].row_shape == first.row_shape
    return is_floats and is_kept and first.width > MAX_TABLE_COLUMNS


def is_about_rows(run: Run, findings: Sequence[Finding]) -> bool:
    """Tell whether groups of rows explain the change, and no column does.

    No axis of an embedding means anything by itself. So none sets a group apart, and none
    differs much more than the others in the rows that the groups leave.
    """
    n_first, n_rows = run.everything.sizes[0], len(run.everything)
    groups = [np.r_[f.rows_x, n_first + f.rows_y] for f in findings]
    if not groups:
        return False
    rest = np.setdiff1d(np.arange(n_rows), np.concatenate(groups))
    others = (np.setdiff1d(np.arange(n_rows), rows) for rows in groups)
    limit = stats.chi2.isf(1e-4 / run.datasets[0].width, 1)
    return _standing(run, rest[rest < n_first], rest[rest >= n_first]) < limit and all(
        _standing(run, *pair) < _UNEVENNESS * limit
        for pair in zip(groups, others, strict=True)
    )


def _standing(run: Run, some: np.ndarray, others: np.ndarray) -> float:
    """Return the largest χ² of a column's place or spread, in units of the typical one's."""
    if min(len(some), len(others)) < 2:
        return 0.0
    pool, moments = run.everything, []
    for rows in some, others:
        chosen = pool.seed.rng("columns").permutation(rows)[:_ROWS]
        scores = standardised(pool).codes(pool.take(chosen)).clamp(-4, 4)
        moments.append(torch.stack([scores, scores.abs()], 1))
    x, y = moments
    variances = torch.cat(moments).var(0) * (1 / len(x) + 1 / len(y))
    squares = (x.mean(0) - y.mean(0)).square() / (variances + 1e-12)
    typical = (squares.median(1).values / stats.chi2.median(1)).clamp_min(1)
    return float((squares.amax(1) / typical).max())
