"""The outcome of a test."""

import html
import math
import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NoReturn

import numpy as np

from .._engine.comparison import MemberResult
from .._notes import Note, printable

_MAX_NAMED_COLUMNS = 20
_DOUBTS = {  # These notes change how a result should be read.
    *("shared_rows", "no_counterpart", "duplicates", "separating", "spellings"),
    *("numbers_as_text", "scale", "bandwidth", "collapsed"),
    *("confounded", "labelled", "unconfirmed"),
}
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
    calibration : {"permutation", "binned", "asymptotic", "binomial"}
        How the null distribution was made.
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
        return asdict(self) | {
            "threshold": self.threshold if math.isfinite(self.threshold) else None,
            "null_distribution": self.null_distribution.tolist(),
            "sample_sizes": list(self.sample_sizes),
            "members": [member._asdict() for member in self.members],
            "notes": [n._asdict() | {"columns": list(n.columns)} for n in self.notes],
        }

    def __repr__(self) -> str:
        lines = [self._headline()]
        lines += [f"  {name:<12}{value}" for name, value in self._facts()]
        if self.members:
            table = self._member_table()
            width = max(len(row[0]) for row in table)
            lines += [f"  {a:<{width}}{b:>10}{c:>12}" for a, b, c in table]
        return "\n".join(lines + notes_as_text(self.notes))

    def _repr_html_(self) -> str:
        tables = [html_table(self._facts(), header=False)]
        if self.members:
            tables.append(html_table(self._member_table(), header=True))
        title = html.escape(self._headline())
        return f"<div><p><b>{title}</b></p>{''.join(tables)}{notes_as_html(self.notes)}</div>"

    def _headline(self) -> str:
        return f"{self.method}: {self._verdict()} at alpha={self.alpha:g}"

    def _verdict(self) -> str:
        margin = self.margin or 0.0
        return _VERDICTS[self.hypothesis][self.reject].format(
            margin=margin, percent=100 * margin
        )

    def _doubts(self) -> list[Note]:
        return [note for note in self.notes if note.code in _DOUBTS]

    def _facts(self) -> list[tuple[str, ...]]:
        count = len(self.null_distribution)
        extent = f"all {count + 1} splits" if self.exhaustive else f"{count} draws"
        facts: list[tuple[str, ...]] = [
            ("p-value", f"{self.pvalue:.4g}"),
            ("statistic", f"{self.statistic:.4g} (threshold {self.threshold:.4g})"),
            ("rows", " + ".join(map(str, self.sample_sizes))),
            ("calibration", self.calibration + f", {extent}" * bool(count)),
        ]
        return facts + self._overlap()

    def _overlap(self) -> list[tuple[str, ...]]:
        count = self.shared_rows
        return [("shared", f"{count:,} rows are in both samples")] if count else []

    def _strongest_first(self) -> list[MemberResult]:
        return sorted(self.members, key=lambda m: (m.adjusted_pvalue, m.pvalue))

    def _member_table(self) -> list[tuple[str, ...]]:
        ranked = self._strongest_first()
        rows = [(m.name, f"{m.pvalue:.4g}", f"{m.adjusted_pvalue:.4g}") for m in ranked]
        return [("member", "p-value", "adjusted"), *rows]


def html_table(rows: list[tuple[str, ...]], header: bool) -> str:
    """Lay out rows of text, escaped, as an HTML table."""
    lines = []
    for index, row in enumerate(rows):
        tag = "th" if header and index == 0 else "td"
        cells = "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
        lines.append(f"<tr>{cells}</tr>")
    return f"<table>{''.join(lines)}</table>"


def notes_as_text(notes: Sequence[Note]) -> list[str]:
    """Lay out notes as a list, under a heading."""
    indents = {"initial_indent": "  - ", "subsequent_indent": "    "}
    items = [textwrap.fill(note_as_sentence(note), 88, **indents) for note in notes]  # type: ignore[arg-type]
    return ["Notes", *items] if notes else []


def notes_as_html(notes: Sequence[Note]) -> str:
    items = "".join(f"<li>{html.escape(note_as_sentence(note))}</li>" for note in notes)
    return f"<p>Notes</p><ul>{items}</ul>" if notes else ""


def note_as_sentence(note: Note) -> str:
    names = ", ".join(map(repr, note.columns[:_MAX_NAMED_COLUMNS]))
    if len(note.columns) > _MAX_NAMED_COLUMNS:
        names += f" and {len(note.columns) - _MAX_NAMED_COLUMNS:,} more"
    return printable(f"{names}: {note.message}" if names else note.message)
