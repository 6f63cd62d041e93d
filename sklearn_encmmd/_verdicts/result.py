"""The outcome of a test."""

import html
import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, NoReturn

import numpy as np

from .._engine.comparison import MemberResult
from .._notes import Note, printable, recorded
from .._run.run import Run

_MAX_NAMED_COLUMNS = 20
_VERDICTS = {  # if the test does not reject, and if it does
    "equality": ("no difference found", "the samples differ"),
    "tolerance": (
        "no change found in more than {percent:g}% of the rows",
        "more than {percent:g}% of the rows changed",
    ),
    "equivalence": (
        "the samples are not shown to be within {margin:g}",
        "the samples are within {margin:g} of each other",
    ),
    "relative": (
        "A is not shown to be closer than B",
        "A is closer to the target than B",
    ),
    "copying": ("no copying shown", "the generator copies training rows"),
}


@dataclass(frozen=True, repr=False, eq=False)
class MMDTestResult:
    """The outcome of a two-sample test.

    Attributes
    ----------
    statistic : float
        The biased MMD². With more than two samples, its mean over the pairs of samples,
        weighted by the product of their sizes. Where several statistics are combined,
        it is the strongest member's evidence, roughly −log p. With a `tolerance`, it is the
        changed share.
    pvalue : float
        The probability of so large a statistic if the samples share one distribution.
    reject : bool
        Whether ``pvalue <= alpha``.
    threshold : float
        The test rejects for a statistic above this; inf if it never can.
    null_distribution : ndarray of shape (n_draws,)
        The statistic on each permuted split; empty if nothing was permuted.
        Read-only.
    alpha : float
        The level of the test.
    method : str
        The name of the test's class.
    sample_sizes : tuple of int
        The rows tested in each sample.
    calibration : {"permutation", "binned", "asymptotic", "binomial", "exact"}
        How the null distribution was made. A comparison by `key` is "exact", and has none.
    exhaustive : bool
        Whether every possible split was evaluated, so that the p-value has no Monte
        Carlo error.
    refitted : bool
        Whether a copy of the estimator was refitted, as when the original had learned
        from the tested rows in a way that would bias the p-value. `notes` says why.
    members : tuple of named tuples
        For a combined test, each member's ``name``, ``statistic``, own ``pvalue``, and
        ``adjusted_pvalue``, which allows for the search over all members. The smallest
        adjusted value is `pvalue`. ``pandas.DataFrame(result.members)`` makes a table.
    notes : tuple of named tuples
        What was decided, dropped, refitted or approximated, every warning included. Each
        has a ``code`` for programs, a ``message``, and the ``columns`` that it is about.
        :doc:`/notes` lists the codes.
    hypothesis : {"equality", "tolerance", "equivalence", "relative", "copying"}
        What was tested: see :doc:`/questions`.
    margin : float or None
        The `tolerance`, or the `margin` of :func:`equivalence_test`.
    shared_rows : int
        How many rows both samples hold, if those are more than chance would give. The test
        is then of the other rows: see :ref:`shared-rows`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import GaussianMMDTest
    >>> reference, X, Y = np.random.default_rng(0).normal(size=(3, 50, 2))
    >>> result = GaussianMMDTest(random_state=0).fit(reference).test(X, Y + 2)
    >>> result.pvalue, result.reject
    (0.001, True)
    >>> result.to_dict()["sample_sizes"]
    [50, 50]
    """

    statistic: float
    pvalue: float
    reject: bool
    threshold: float
    null_distribution: np.ndarray
    alpha: float
    method: str
    sample_sizes: tuple[int, ...]
    calibration: str
    exhaustive: bool = False
    refitted: bool = False
    members: tuple[MemberResult, ...] = ()
    notes: tuple[Note, ...] = ()
    hypothesis: str = "equality"
    margin: float | None = None
    shared_rows: int = 0

    def __post_init__(self) -> None:
        self.null_distribution.flags.writeable = False

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "A test's result is neither true nor false. Use its .reject, as in "
            "`assert not result.reject`."
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the result as strict JSON types.

        Returns
        -------
        dict
            One entry for each attribute. An infinite threshold becomes None.
        """
        return as_plain(self)

    def __repr__(self) -> str:
        lines = [self._headline()]
        lines += [f"  {name:<12}{value}" for name, value in self._facts()]
        lines += self._table_as_text()
        lines += ["Notes"] if self.notes else []
        for sentence in map(note_as_sentence, self.notes):
            lines += textwrap.wrap(
                sentence, 88, initial_indent="  - ", subsequent_indent="    "
            )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        parts = [f"<p><b>{html.escape(self._headline())}</b></p>"]
        parts.append(_html_table(self._facts(), header=False))
        if table := self._table():
            parts.append(_html_table(table, header=True))
        if self.notes:
            items = _tagged("li", map(note_as_sentence, self.notes))
            parts.append(f"<p>Notes</p><ul>{items}</ul>")
        return f"<div>{''.join(parts)}</div>"

    def _headline(self) -> str:
        return f"{self.method}: {self._verdict()} at alpha={self.alpha:g}"

    def _verdict(self) -> str:
        words, margin = _VERDICTS[self.hypothesis][self.reject], self.margin or 0.0
        return words.format(margin=margin, percent=100 * margin)

    def _facts(self) -> list[tuple[str, str]]:
        count = len(self.null_distribution)
        extent = f"all {count + 1} splits" if self.exhaustive else f"{count} draws"
        facts = [
            ("p-value", f"{self.pvalue:.4g}"),
            ("statistic", f"{self.statistic:.4g} (threshold {self.threshold:.4g})"),
            ("rows", " + ".join(map(str, self.sample_sizes))),
            ("calibration", self.calibration + f", {extent}" * bool(count)),
        ]
        if self.shared_rows:
            facts.append(("shared", f"{self.shared_rows:,} rows are in both samples"))
        return facts

    def _strongest_first(self) -> list[MemberResult]:
        return sorted(self.members, key=lambda m: (m.adjusted_pvalue, m.pvalue))

    def _table(self) -> list[tuple[str, ...]]:
        """Return a header and a row for each member, or nothing if there are none."""
        ranked = self._strongest_first()
        rows = [(m.name, f"{m.pvalue:.4g}", f"{m.adjusted_pvalue:.4g}") for m in ranked]
        return [("member", "p-value", "adjusted"), *rows] if rows else []

    def _table_as_text(self) -> list[str]:
        table = self._table()
        width = max((len(row[0]) for row in table), default=0)
        return [f"  {a:<{width}}{b:>10}{c:>12}" for a, b, c in table]


def result_of(
    run: Run, statistic: float, pvalue: float, threshold: float, **details: Any
) -> MMDTestResult:
    """Make a result. The `details` are its fields that the run cannot tell."""
    alpha = float(run.chain.test.alpha)
    return MMDTestResult(
        statistic=statistic,
        pvalue=pvalue,
        reject=pvalue <= alpha,
        threshold=threshold,
        alpha=alpha,
        method=type(run.chain.test).__name__,
        sample_sizes=run.sizes,
        refitted=run.refitted,
        notes=tuple(recorded()),
        shared_rows=run.overlap.n_shared if run.overlap else 0,
        **{"null_distribution": np.empty(0), **details},
    )


def as_plain(value: object) -> Any:
    """Turn a result, an explanation or a part of one into strict JSON types."""
    if is_dataclass(value):
        names = [f.name for f in fields(value) if not f.name.startswith("_")]
        return {name: as_plain(getattr(value, name)) for name in names}
    if isinstance(value, tuple):
        parts, keys = list(map(as_plain, value)), getattr(value, "_fields", None)
        return dict(zip(keys, parts, strict=True)) if keys else parts
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value.tolist() if isinstance(value, np.ndarray) else value


def note_as_sentence(note: Note) -> str:
    names = ", ".join(map(repr, note.columns[:_MAX_NAMED_COLUMNS]))
    if len(note.columns) > _MAX_NAMED_COLUMNS:
        names += f" and {len(note.columns) - _MAX_NAMED_COLUMNS:,} more"
    return printable(f"{names}: {note.message}" if names else note.message)


def _html_table(rows: Sequence[Sequence[str]], header: bool) -> str:
    tags = ["th" if header else "td"] + ["td"] * len(rows)
    lines = "".join(f"<tr>{cells}</tr>" for cells in map(_tagged, tags, rows))
    return f"<table>{lines}</table>"


def _tagged(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)
