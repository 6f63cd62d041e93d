"""Did more than some share of the rows change?

The least share of rows that must be replaced to turn one distribution into the other is
their total variation distance. It is at least Q(S) − P(S) for any set S, so a set that is
learned from some rows and counted on others gives a lower bound.
"""

from typing import NamedTuple

import numpy as np

from .._backend.notes import note, recorded
from .._backend.parameters import check_between, is_real
from .._run.run import Run
from .equality import check_assumptions, equality
from .holdout import Holdout
from .result import MMDTestResult


class ChangedShare(NamedTuple):
    """The share of the rows that changed, with a lower confidence bound."""

    estimate: float
    lower: float

    @classmethod
    def of(cls, holdout: Holdout, alpha: float) -> "ChangedShare":
        proportions = holdout.proportions(alpha)
        return cls(max(0.0, proportions.gap), proportions.lower())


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
    if holdout is None:
        raise ValueError(
            "tolerance learns from half of the rows and tests the rest, and there are too "
            "few for that. It takes hundreds to show that a share of them changed."
        )
    alpha = float(run.chain.test.alpha)
    proportions = holdout.proportions(alpha)
    pvalue = proportions.pvalue(tolerance)
    note(
        "tolerance",
        f"The changed share was counted on {len(holdout.x):,} + {len(holdout.y):,} rows, in "
        "a region learned from others. A change that was not learned is not counted, so "
        "not rejecting does not show that the samples are close.",
    )
    return MMDTestResult(
        statistic=max(0.0, proportions.gap),
        pvalue=pvalue,
        reject=pvalue <= alpha,
        threshold=proportions.threshold(tolerance),
        null_distribution=np.empty(0),
        alpha=alpha,
        method=type(run.chain.test).__name__,
        sample_sizes=tuple(run.pool.sizes),
        calibration="binomial",
        refitted=run.refitted,
        notes=tuple(recorded()),
        hypothesis="tolerance",
        margin=float(tolerance),
    )
