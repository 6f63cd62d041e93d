"""Do the samples come from one distribution?"""

import math

import numpy as np

from .._backend.notes import note, recorded, warn
from .._run import diagnostics
from .._run.run import Run
from .._statistics import asymptotic
from .._statistics.comparison import Comparison, Member
from .result import MMDTestResult


def equality(run: Run) -> MMDTestResult:
    """Test the null hypothesis that all samples share one distribution."""
    check_assumptions(run)
    comparison, alpha = run.comparison, float(run.chain.test.alpha)
    members: tuple[Member, ...] = ()
    if comparison.calibration == "asymptotic":
        calibration, exhaustive = comparison.calibration, False
        statistic, pvalue, threshold, null = _asymptotic(comparison, alpha)
    else:
        calibration = "binned" if comparison.binned else "permutation"
        outcome, exhaustive = comparison.outcome, comparison.exhaustive
        statistic, null = float(outcome.reported[0]), outcome.reported[1:].copy()
        pvalue, members = outcome.draws.pvalue, outcome.members()
        threshold = _in_reported_units(comparison, outcome.draws.threshold(alpha))
        _warn_if_powerless(comparison, alpha)
    if calibration == "binned":
        note(
            "binned",
            f"{comparison.permuted.n_units:,} random bins of rows were permuted, and not "
            "single rows. The p-value stays exact." + _left_over(comparison),
        )
    return MMDTestResult(
        statistic=statistic,
        pvalue=pvalue,
        reject=pvalue <= alpha,
        threshold=threshold,
        null_distribution=null,
        alpha=alpha,
        method=comparison.method,
        sample_sizes=tuple(run.pool.sizes),
        calibration=calibration,
        exhaustive=exhaustive,
        refitted=run.refitted,
        members=members,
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
    """Warn of rows that do not look exchangeable, and of a kernel that cannot see them."""
    pool, dependence = run.pool, run.dependence
    if run.chain.test.calibration == "asymptotic" and not dependence.is_free:
        raise ValueError(
            "calibration='asymptotic' needs independent rows. With groups, paired, "
            "block_size or given, use calibration='auto'."
        )
    if dependence.groups is None:
        diagnostics.warn_if_duplicated(pool)
    elif not dependence.paired:
        diagnostics.warn_if_parts_are_clusters(pool, dependence.groups)
    if dependence.serial:
        note(
            "blocks",
            "The p-value is approximate: correlation across the ends of blocks makes it too "
            "small. At alpha=0.05, blocks 15 times as long as the lag at which the "
            "autocorrelation halves give about 7% false alarms, and 40 times about 6%.",
        )
    elif dependence.groups is not None:
        diagnostics.warn_if_sizes_tell_samples_apart(run.design)
    if labels := run.chain.cell_labels:
        diagnostics.note_telltale_columns(pool, labels)
    run.diagnose()


def _left_over(comparison: Comparison) -> str:
    """Count the rows that fill no bin. Within strata, only rows that move can count."""
    if comparison.design.contexts is None:
        return ""
    count = int(
        sum(comparison.design.movable_rows() - comparison.permuted.movable_rows())
    )
    return f" {count:,} rows filled no bin, and do not count." * bool(count)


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


def _warn_if_powerless(comparison: Comparison, alpha: float) -> None:
    design, count = comparison.permuted, comparison.n_permutations
    # Samples of the same make-up can trade names without changing the statistic.
    smallest = design.n_symmetries() / design.n_splits()
    if smallest > alpha:
        warn(
            "powerless",
            f"Too few rows, groups or blocks: they allow {design.n_splits():g} splits, so "
            f"the p-value cannot fall below {smallest:.3g} and the test can never reject "
            f"at alpha={alpha:g}. Collect more of them.",
        )
    elif not comparison.exhaustive and 1 / (count + 1) > alpha:
        warn(
            "powerless",
            f"With n_permutations={count} the p-value cannot fall below "
            f"{1 / (count + 1):.3g}, so the test can never reject at alpha={alpha:g}. Use "
            f"at least {math.ceil(10 / alpha) - 1}.",
        )
