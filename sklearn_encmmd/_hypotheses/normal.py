"""What the tests share whose statistic is about normal."""

import numpy as np
from scipy import stats

from .._backend.notes import note, recorded
from .._run import diagnostics
from .._run.run import Run
from .._statistics.embedding import Embedding, embed
from .result import MMDTestResult

MIN_ROWS = 20
_MAX_PAIRWISE_ROWS = 10_000  # of each sample


def kernel_of(run: Run) -> tuple[Run, Embedding]:
    """Return a run that the test's one kernel can afford, and that kernel."""
    kernel = run.chain.kernels[""]
    if (
        run.held is not None
    ):  # with no permutations, holding their labels would do nothing
        run = run.part(~run.held)
        note("held", "Those rows were left out, as this test permutes nothing.")
    diagnostics.warn_if_duplicated(run.pool)
    run.diagnose()
    if kernel.pairwise and max(run.pool.sizes) > _MAX_PAIRWISE_ROWS:
        run = run.with_rows(run.pool.choose_from_each(_MAX_PAIRWISE_ROWS, "subset"))
        note(
            "subsampled",
            f"At most {_MAX_PAIRWISE_ROWS:,} random rows of each sample were compared, as the "
            "Gaussian kernel's time is quadratic. EncoderKernelMMDTest uses them all.",
        )
    return run, embed(kernel.plain_statistic(run.pool))


def normal_result(
    run: Run,
    hypothesis: str,
    statistic: float,
    z: float,
    threshold: float,
    margin: float | None = None,
) -> MMDTestResult:
    """Make the result of a test that rejects for a large standard normal `z`."""
    note("asymptotic", "The p-value is approximate, as it comes from a normal limit.")
    pvalue, alpha = float(stats.norm.sf(z)), float(run.chain.test.alpha)
    return MMDTestResult(
        statistic=statistic,
        pvalue=pvalue,
        reject=pvalue <= alpha,
        threshold=threshold,
        null_distribution=np.empty(0),
        alpha=alpha,
        method=type(run.chain.test).__name__,
        sample_sizes=tuple(run.pool.sizes),
        calibration="asymptotic",
        refitted=run.refitted,
        notes=tuple(recorded()),
        hypothesis=hypothesis,
        margin=margin,
    )
