"""An assertion for test suites, which decides as ``encmmd compare`` does."""

from collections.abc import Hashable, Mapping

from numpy.typing import ArrayLike

from ._checks import check_between
from ._cli.aside import select
from ._cli.gate import judge
from ._cli.headers import shared_columns
from ._data.reading import Ignored, Kinds, as_labels, wrap_samples
from ._engine.dependence import Groups
from ._notes import recording
from ._seeds import RandomStateLike, make_seed
from ._verdicts.tolerance import check_tolerance

__all__ = ["assert_no_drift"]


def assert_no_drift(
    X: ArrayLike,
    Y: ArrayLike,
    *,
    ignore: Ignored = None,
    keep: Ignored = None,
    kinds: Kinds = None,
    given: Ignored = None,
    groups: Groups | None = None,
    tolerance: float | None = None,
    column_tolerance: Mapping[Hashable, float] | None = None,
    alpha: float = 0.05,
    random_state: RandomStateLike = 0,
) -> None:
    """Fail, with the findings in the message, if a later sample differs from an earlier one.

    Unlike :func:`~sklearn_encmmd.two_sample_test`, this sets aside a table's clock and running
    ids, and takes a column that only one table has for a difference. :doc:`/command` has the
    rules. Samples from one distribution fail with a chance of at most `alpha`.

    Parameters
    ----------
    X, Y : array-like of shape (n_rows, ...)
        The earlier sample and the later one, as for :func:`~sklearn_encmmd.two_sample_test`.
    ignore : column label or list of them, default=None
        Columns to leave out.
    keep : column label or list of them, default=None
        Columns to compare even if they are a clock or an id.
    kinds, given, groups, tolerance : optional
        As for :func:`~sklearn_encmmd.two_sample_test`, but `given` only takes columns.
    column_tolerance : dict, default=None
        Columns to judge each by itself, with the share of its cells that may change.
    alpha : float, default=0.05
        The level of the whole decision.
    random_state : int, RandomState, Generator or None, default=0
        The seed. It is fixed by default, so that the same samples always fare alike.

    Raises
    ------
    AssertionError
        If the samples differ.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sklearn_encmmd.testing import assert_no_drift
    >>> prices = np.random.default_rng(0).lognormal(3, 0.3, 400)
    >>> orders = pd.DataFrame({"id": range(400), "price": prices})
    >>> assert_no_drift(orders[:200], orders[200:])
    >>> assert_no_drift(orders[:200], orders[200:] * [1, 100])
    Traceback (most recent call last):
    AssertionError: ...price multiplied by...
    """
    __tracebackhide__ = True  # This makes pytest show the caller's line.
    ignored, kept, known = as_labels(ignore), as_labels(keep), as_labels(given)
    shares = dict(column_tolerance or {})
    check_between("alpha", alpha, 0, 1)
    for share in tolerance, *shares.values():
        check_tolerance(share)
    with recording():
        datasets = wrap_samples([X, Y], None, None, make_seed(random_state))
        old, new = (data.labels or [] for data in datasets)
        named = [*kept, *shares, *(kinds or ()), *(ignored + known if old else ())]
        if unknown := [label for label in named if label not in [*old, *new]]:
            raise ValueError(f"No column is named {unknown[0]!r}. X has {old[:50]}.")
        if old and new:
            labels = shared_columns(old, new, ignored)
            datasets = [select(data, labels) for data in datasets]
            ignored = [label for label in ignored if label in labels]
        found, differs = judge(
            datasets,
            ignore=ignored,
            keep=kept,
            given=known,
            kinds=kinds,
            groups=groups,
            tolerance=tolerance,
            column_tolerance=shares,
            alpha=alpha,
            seed=random_state,
        )
    if differs:
        raise AssertionError(f"Drift from {found!r}")
