"""What changed when, in a table of many periods."""

import os
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._checks import check_between, check_flag
from .._data.reading import (
    Ignored,
    Kinds,
    as_labels,
    check_ignored,
    with_kinds,
    wrap_samples,
)
from .._notes import Note, recorded, recording
from .._seeds import RandomStateLike, Seed, make_seed
from .._writing import replacing
from .changes import MIN_PERIODS, Segmentation
from .digest import Digest
from .findings import PeriodFinding, discreet
from .history import History
from .periods import Periods
from .report import Report, Section, by_column
from .stream import Stream

_OUTLIERS, _FAR = 3, 10  # how many single periods are shown, and from what deviation


class Change(NamedTuple):
    period: Hashable
    adjusted_pvalue: float
    findings: tuple[PeriodFinding, ...]


class Outlier(NamedTuple):
    period: Hashable
    findings: tuple[PeriodFinding, ...]


@dataclass(frozen=True, repr=False)
class Timeline:
    """What changed when, as `find_changes` returns it.

    Print it for a summary. A notebook shows the page.

    Attributes
    ----------
    changes : tuple of named tuples
        The lasting changes, in their order in time. Each has ``period``, the first after the
        change; ``adjusted_pvalue``; and ``findings``, the largest first. A finding has
        ``summary``, ``kind``, ``columns``, ``adjusted_pvalue`` and ``deviation``, which is its
        size in units of the usual variation between periods.
    trends : tuple of findings
        What drifts steadily from the first period to the last, and so has no date.
    outliers : tuple of named tuples
        Up to three single periods that stand far out, each with ``period`` and ``findings``.
        Permuting the periods cannot test these, so they are leads.
    periods : tuple
        Every period's label, in order. Days, weeks and months are the dates of their starts.
    alpha : float
        The level.
    notes : tuple of Note
        What was decided on your behalf.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from sklearn_encmmd import find_changes
    >>> rng = np.random.default_rng(0)
    >>> rows = pd.DataFrame({"batch": np.arange(2000) // 50, "x": rng.normal(size=2000)})
    >>> rows.loc[rows["batch"] >= 25, "x"] += 2
    >>> timeline = find_changes(rows, periods="batch", random_state=0)
    >>> [(change.period, change.findings[0].columns) for change in timeline.changes]
    [(25, ('x',))]
    """

    changes: tuple[Change, ...]
    trends: tuple[PeriodFinding, ...]
    outliers: tuple[Outlier, ...]
    periods: tuple[Hashable, ...]
    alpha: float
    notes: tuple[Note, ...]
    _deviations: dict[str, np.ndarray] = field(compare=False)

    def to_html(
        self, path: str | os.PathLike[str] | None = None, *, examples: bool = True
    ) -> str:
        """Make a page with a map of columns by periods. It needs the extra ``report``.

        Parameters
        ----------
        path : str or path-like, default=None
            A file to write the page to. A failure leaves any earlier file as it was.
        examples : bool, default=True
            Whether findings may quote values that could be a single row's.

        Returns
        -------
        str
            The page.
        """
        check_flag("examples", examples)
        page = (self if examples else self._discreet())._report().as_page()
        if path is not None:
            with replacing(path) as file:
                file.write(page.encode())
        return page

    def __repr__(self) -> str:
        return self._report().as_text(3)

    def _repr_html_(self) -> str | None:
        try:
            return self._report().as_page(whole=False)
        except ImportError:  # The notebook then shows the text.
            return None

    def _discreet(self) -> "Timeline":
        return replace(
            self,
            changes=tuple(
                c._replace(findings=discreet(c.findings)) for c in self.changes
            ),
            trends=discreet(self.trends),
            outliers=tuple(
                o._replace(findings=discreet(o.findings)) for o in self.outliers
            ),
        )

    def _report(self) -> Report:
        names, place = list(map(str, self.periods)), self.periods.index
        # A long history has many faint changes, which must not bury a gross one.
        changes = sorted(
            self.changes, key=lambda c: -max(f.deviation for f in c.findings)
        )
        sections = [
            *(
                Section(f"From {p} (p = {q:.2g})", found, place(p))
                for p, q, found in changes
            ),
            Section("Gradually, from the first periods to the last", self.trends),
            *(
                Section(f"In {p} alone (not tested)", f, place(p), False)
                for p, f in self.outliers
            ),
        ]
        verdict = f"{len(changes):,} changes were found, and the largest comes first"
        if len(changes) < 2:
            verdict = (
                "One change was found" if changes else "No lasting change was found"
            )
        if self.trends and not changes:
            verdict = "The table drifts, with no sudden change"
        return Report(
            f"{len(names):,} periods, from {names[0]} to {names[-1]}",
            f"{verdict} (alpha = {self.alpha:g}).",
            sections,
            self.notes,
            names,
            self._deviations,
            "How far each period is from the typical one, with a line at each change:",
        )


def find_changes(
    data: ArrayLike,
    periods: Hashable | ArrayLike = "day",
    *,
    ignore: Ignored = None,
    kinds: Kinds = None,
    alpha: float = 0.05,
    random_state: RandomStateLike = None,
) -> Timeline:
    """Find when a long table changed, and what changed each time.

    Periods may differ from each other in any way, as real days do. A change is a step that
    lasts. If the order of the periods means nothing, the chance of reporting any change or
    trend is at most `alpha`. See :ref:`timeline`.

    Parameters
    ----------
    data : data frame
        The rows of 12 to 4,000 periods, in any order, with up to 1,000 columns. It may also be
        a table that is :doc:`read a batch at a time </scale>`.
    periods : str or array-like of shape (n_rows,), default="day"
        ``"day"``, ``"week"`` or ``"month"`` cuts up the table's one column of dates, or its
        columns named year, month and day. ``"shipped:week"`` names the column too. A column
        alone, or a label for each row, gives the periods as they are, or as days if it holds
        times. Times with a zone are cut at midnight in UTC.
    ignore : label or list of labels, default=None
        Columns to leave out.
    kinds : dict, default=None
        How to read some columns, as in `two_sample_test`.
    alpha : float, default=0.05
        The level, from 0.001 up. The time grows as its inverse.
    random_state : int, RandomState or Generator, default=None
        Seeds the permutations.

    Returns
    -------
    Timeline

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from sklearn_encmmd import find_changes
    >>> rng = np.random.default_rng(0)
    >>> times = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.uniform(0, 60, 3000), "D")
    >>> trips = pd.DataFrame({"time": times, "distance": rng.gamma(9, size=len(times))})
    >>> trips.loc[times >= "2024-02-10", "distance"] *= 1.609
    >>> (change,) = find_changes(trips, random_state=0).changes
    >>> print(change.period, change.findings[0].summary)
    2024-02-10 the mean of distance: 9... -> 14...
    """
    check_between("alpha", alpha, 0, 1)
    seed, ignored = make_seed(random_state), as_labels(ignore)
    with recording():
        (rows,) = wrap_samples([data], ["data"], None, seed)
        if rows.labels is None or not len(rows):
            raise ValueError(
                "data must be a data frame with rows. Wrap an array as pandas.DataFrame(array)."
            )
        check_ignored([rows], ignored, None)
        if kinds:  # Only its checks are wanted, as the table may not fit in memory.
            with_kinds([rows.take(np.arange(1))], kinds)
        found = Periods.of(rows, periods)
        require_enough(len(found.labels), alpha)
        digest = Digest.of(rows, found.of_rows, kinds, is_alone=True).without(
            [*ignored, found.column]
        )
        stream = Stream.of([digest], list(map(str, found.labels)), kinds)
        history = History.of(stream, found.moments, (), looks_back=False)
        return timeline_of(history, found.labels, alpha, seed)


def require_enough(n_periods: int, alpha: float) -> None:
    if n_periods < MIN_PERIODS:
        raise ValueError(
            f"There are {n_periods} period(s), and a timeline needs at least {MIN_PERIODS}. "
            "Take shorter ones with periods=, or compare two samples."
        )
    if alpha < 0.001:
        raise ValueError(f"A timeline needs an alpha of at least 0.001; got {alpha:g}.")


def timeline_of(
    history: History, labels: Sequence[Hashable], alpha: float, seed: Seed
) -> Timeline:
    found = Segmentation(history, alpha, seed)
    return Timeline(
        tuple(Change(labels[cut], p, findings) for cut, p, findings in found.changes()),
        found.trends,
        tuple(
            Outlier(labels[p], findings)
            for p, findings in _outliers(history, found.cuts)
        ),
        tuple(labels),
        alpha,
        tuple(recorded()),
        by_column(history, _from_typical(history)),
    )


def _outliers(
    history: History, cuts: Iterable[int]
) -> Iterable[tuple[int, tuple[PeriodFinding, ...]]]:
    """Judge the strangest periods as a nightly check would, but for the first of a change."""
    strangeness = np.abs(history.deviations).max(1)
    for cut in cuts:
        strangeness[cut - 1 : cut + 3] = 0
    for period in np.argsort(-strangeness, kind="stable")[:_OUTLIERS].tolist():
        if strangeness[period] > _FAR:
            findings = [f for f in history.judge(period, 1)[1] if f.deviation > _FAR]
            yield period, tuple(findings)


def _from_typical(history: History) -> np.ndarray:
    """Scale each measure by its steps between periods, which a lasting change hardly moves."""
    values = np.nan_to_num(history.values - np.nanmedian(history.values, 0))
    spread = np.abs(np.diff(values, axis=0)).mean(0)
    return values / np.sqrt(spread**2 + np.nan_to_num(history.noise, nan=1))
