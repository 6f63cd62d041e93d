"""Do the samples come from one distribution?"""

import math

import numpy as np

from .._engine import asymptotic
from .._engine.comparison import Comparison
from .._notes import note, recorded
from .._run import diagnostics
from .._run.overlap import row_ids
from .._run.run import Run
from .dependence import confirm_rejection
from .result import MMDTestResult, result_of


def equality(run: Run, is_verdict: bool = True) -> MMDTestResult:
    """Test the null hypothesis that all samples share one distribution."""
    check_assumptions(run)
    alpha = float(run.chain.test.alpha)
    if run.chain.test.calibration == "asymptotic":
        result = _by_limit(run, alpha)
    else:
        result = _by_permutation(run, alpha)
    if result.reject and is_verdict:
        confirm_rejection(run)
    return result


def _by_permutation(run: Run, alpha: float) -> MMDTestResult:
    _require_power(comparison := run.comparison, alpha)
    outcome = run.outcome
    if comparison.binned:
        note(
            "binned",
            f"{comparison.permuted.n_units:,} random bins of rows were permuted, and not "
            "single rows. The p-value stays exact." + _left_over(comparison),
        )
    _note_copies(run)
    return result_of(
        run,
        float(outcome.reported[0]),
        outcome.draws.pvalue,
        _in_reported_units(comparison, outcome.draws.threshold(alpha)),
        null_distribution=outcome.reported[1:].copy(),
        calibration="binned" if comparison.binned else "permutation",
        exhaustive=comparison.exhaustive,
        members=outcome.members(),
    )


def _by_limit(run: Run, alpha: float) -> MMDTestResult:
    note(
        "asymptotic",
        "The p-value is approximate, as it comes from the limiting distribution.",
    )
    comparison, gain = run.comparison, run.comparison.gain
    (statistic,) = comparison.plan.leaves()
    squares, pvalue, threshold, null = asymptotic.calibrate(
        statistic, run.pool, comparison.n_permutations, alpha
    )
    details = {"null_distribution": gain * null, "calibration": "asymptotic"}
    return result_of(run, gain * squares, pvalue, gain * threshold, **details)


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
    unmoved = comparison.design.movable_rows() - comparison.permuted.movable_rows()
    count = int(unmoved.sum())
    return f" {count:,} rows filled no bin, and do not count." * bool(count)


def _note_copies(run: Run) -> None:
    """Say so if repeated rows are what differs, as no single column would show that."""
    test = run.chain.test
    clear = [m.name for m in run.outcome.members() if m.adjusted_pvalue <= test.alpha]
    is_flagged = test._is_default and "copies" in clear
    if is_flagged and (ids := row_ids(run.datasets)) is not None:
        parts = np.split(ids, run.everything.starts[1:-1])
        shares = [f"{1 - len(np.unique(part)) / len(part):.1%}" for part in parts]
        if len(set(shares)) > 1:
            change = " -> ".join(shares)
            note("duplicates", f"Rows that repeat an earlier one exactly: {change}.")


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
