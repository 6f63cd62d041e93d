"""Did more than some share of the rows change?"""

from typing import NamedTuple

import numpy as np

from .._checks import check_between, is_real
from .._notes import note
from .._run.run import Run
from .dependence import confirm_rejection
from .equality import check_assumptions, equality
from .holdout import Holdout
from .result import MMDTestResult, result_of


class ChangedShare(NamedTuple):
    """The share of the rows that changed, with a lower confidence bound."""

    estimate: float
    lower: float

    @classmethod
    def of(cls, holdout: Holdout, alpha: float) -> "ChangedShare":
        lower = holdout.discordance.lower(alpha)
        # No more rows can have changed than lack a copy in the other sample.
        shares = np.minimum([max(holdout.gap, lower), lower], holdout.unshared)
        return cls(*(holdout.weight * shares).round(12).tolist())


def check_tolerance(tolerance: float | None) -> None:
    if not (tolerance is None or (is_real(tolerance) and tolerance == 0)):
        check_between("tolerance, a share of the rows such as 0.05,", tolerance, 0, 1)


def difference(run: Run, tolerance: float | None) -> MMDTestResult:
    """Test for any difference or, given a `tolerance`, for one of more than that."""
    if not tolerance:
        return equality(run)
    require_independent_rows(run)
    check_assumptions(run)
    return beyond_tolerance(run, Holdout.of(run), tolerance)


def require_independent_rows(run: Run) -> None:
    if len(run.pool.sizes) > 2 or not run.dependence.is_free:
        raise ValueError(
            "tolerance needs two samples of independent rows, so it cannot be combined with "
            "groups, paired, block_size or given. Keep one row of each group, or compare "
            "each part of the data by itself."
        )


def beyond_tolerance(
    run: Run, holdout: Holdout | None, tolerance: float
) -> MMDTestResult:
    alpha = float(run.chain.test.alpha)
    weight = run.overlap.weight if run.overlap else 1.0
    share, lower = ChangedShare.of(holdout, alpha) if holdout else (0.0, 0.0)
    # Samples that differ in only a handful of rows leave nothing to learn from.
    if weight * run.pool.unshared <= tolerance or (weight < 1 and holdout is None):
        pvalue, threshold = 1.0, tolerance
    elif holdout is None:
        raise ValueError(
            "tolerance learns from some rows and counts the others, and there are too few "
            "for that. It takes hundreds to show that a share of them changed."
        )
    else:
        pvalue = holdout.discordance.pvalue(tolerance / weight)
        # The estimate must clear the tolerance by as much as it stands above its bound.
        threshold = tolerance + share - lower
        if holdout.discordance.clearest().pvalue(tolerance / weight) > alpha:
            threshold = np.inf
        note(
            "tolerance",
            f"The changed share was counted on {len(holdout.x):,} + {len(holdout.y):,} rows. "
            "A change that was not learned is not counted, so not rejecting does not show "
            "that the samples are close.",
        )
    if pvalue <= alpha:
        confirm_rejection(run)
    details = {"hypothesis": "tolerance", "margin": float(tolerance)}
    return result_of(run, share, pvalue, threshold, calibration="binomial", **details)
