"""Do the samples come from one distribution?"""

import math

import numpy as np

from .._engine import asymptotic
from .._engine.comparison import Comparison, MemberResult
from .._notes import note, recorded
from .._run import diagnostics
from .._run.overlap import row_ids
from .._run.run import Run
from .dependence import confirm_rejection
from .result import MMDTestResult


def equality(run: Run, is_verdict: bool = True) -> MMDTestResult:
    """Test the null hypothesis that all samples share one distribution."""
    check_assumptions(run)
    comparison, alpha = run.comparison, float(run.chain.test.alpha)
    members: tuple[MemberResult, ...] = ()
    if comparison.calibration == "asymptotic":
        calibration, exhaustive = comparison.calibration, False
        statistic, pvalue, threshold, null = _asymptotic(comparison, alpha)
    else:
        _require_power(comparison, alpha)
        calibration = "binned" if comparison.binned else "permutation"
        outcome, exhaustive = run.outcome, comparison.exhaustive
        statistic, null = float(outcome.reported[0]), outcome.reported[1:].copy()
        pvalue, members = outcome.draws.pvalue, outcome.members()
        threshold = _in_reported_units(comparison, outcome.draws.threshold(alpha))
    if calibration == "binned":
        note(
            "binned",
            f"{comparison.permuted.n_units:,} random bins of rows were permuted, and not "
            "single rows. The p-value stays exact." + _left_over(comparison),
        )
    if pvalue <= alpha:
        _note_copies(run)
    if pvalue <= alpha and is_verdict:
        confirm_rejection(run)
    return MMDTestResult(
        statistic=statistic,
        pvalue=pvalue,
        reject=pvalue <= alpha,
        threshold=threshold,
        null_distribution=null,
        alpha=alpha,
        method=comparison.method,
        sample_sizes=run.sizes,
        calibration=calibration,
        exhaustive=exhaustive,
        refitted=run.refitted,
        members=members,
        shared_rows=run.overlap.n_shared if run.overlap else 0,
        notes=tuple(recorded()),
    )


def separation(run: Run) -> float:
    """Return the statistic, in standard deviations above its mean under permutation."""
    draws = run.comparison.outcome.draws
    null = draws.values[1:]
    if len(null) < 2 or np.ptp(draws.values) <= draws.tolerance:
        return 0.0
    return float((draws.values[0] - null.mean()) / max(null.std(), draws.tolerance))


def check_assumptions(run: Run) -> None:
    """Note what is approximate, and warn of a kernel that cannot see the rows."""
    dependence = run.dependence
    if run.chain.test.calibration == "asymptotic" and not dependence.is_free:
        raise ValueError(
            "calibration='asymptotic' needs independent rows. With groups, paired, "
            "block_size or given, use calibration='auto'."
        )
    if dependence.serial:
        note(
            "blocks",
            "The p-value is approximate: correlation across the ends of blocks makes it too "
            "small. At alpha=0.05, blocks 15 times as long as the lag at which the "
            "autocorrelation halves give about 7% false alarms, and 40 times about 6%.",
        )
    if labels := run.chain.cell_labels:
        diagnostics.note_telltale_columns(run.everything, labels)
    run.diagnose()


def _left_over(comparison: Comparison) -> str:
    """Count the rows that fill no bin. Within strata, only rows that move can count."""
    if comparison.design.contexts is None:
        return ""
    count = int(
        sum(comparison.design.movable_rows() - comparison.permuted.movable_rows())
    )
    return f" {count:,} rows filled no bin, and do not count." * bool(count)


def _note_copies(run: Run) -> None:
    """Say so if repeated rows are what differs, as no single column would show that."""
    outcome = run.outcome if run.chain.test._is_default else None
    members = {member.name: member for member in outcome.members()} if outcome else {}
    if (
        "copies" not in members
        or members["copies"].adjusted_pvalue > run.chain.test.alpha
    ):
        return
    if (ids := row_ids(run.datasets)) is not None:
        parts = np.split(ids, run.everything.starts[1:-1])
        shares = [f"{1 - len(np.unique(part)) / len(part):.1%}" for part in parts]
        if len(set(shares)) > 1:
            note(
                "duplicates",
                f"Rows that repeat an earlier one exactly: {' -> '.join(shares)}.",
            )


def _asymptotic(
    comparison: Comparison, alpha: float
) -> tuple[float, float, float, np.ndarray]:
    note(
        "asymptotic",
        "The p-value is approximate, as it comes from the limiting distribution.",
    )
    (statistic,) = comparison.plan.leaves()
    squares, pvalue, threshold, null = asymptotic.calibrate(
        statistic, comparison.pool, comparison.n_permutations, alpha
    )
    gain = comparison.gain
    return gain * squares, pvalue, gain * threshold, gain * null


def _in_reported_units(comparison: Comparison, value: float) -> float:
    if comparison.outcome.source is None or math.isinf(value):
        return value
    statistic, column = comparison.outcome.source
    row = np.full((1, len(statistic.names)), value)
    restored = statistic.restore(row, comparison.design.n_samples - 1)
    return comparison.gain * float(restored[0, column])


def _require_power(comparison: Comparison, alpha: float) -> None:
    design, count = comparison.permuted, comparison.n_permutations
    # Samples of the same make-up can trade names without changing the statistic.
    smallest = design.n_symmetries() / design.n_splits()
    if smallest > alpha:
        raise ValueError(
            f"Too few rows, groups or blocks: they allow {design.n_splits():g} splits, so "
            f"the p-value cannot fall below {smallest:.3g} and the test can never reject "
            f"at alpha={alpha:g}. Collect more of them.",
        )
    if not comparison.exhaustive and 1 / (count + 1) > alpha:
        raise ValueError(
            f"With n_permutations={count} the p-value cannot fall below "
            f"{1 / (count + 1):.3g}, so the test can never reject at alpha={alpha:g}. Use "
            f"at least {math.ceil(10 / alpha) - 1}.",
        )
    # Where other members or the mollifier still see the rows, a warning is enough.
    collapsed = [made.message for made in recorded() if made.code == "collapsed"]
    draws = comparison.outcome.draws
    if collapsed and np.ptp(draws.values) <= draws.tolerance:
        raise ValueError(collapsed[-1])
