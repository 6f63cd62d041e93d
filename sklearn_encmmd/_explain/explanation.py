"""The outcome of `explain`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from .._checks import check_flag
from .._extras import import_extra
from .._verdicts.result import MMDTestResult, as_plain
from .._verdicts.tolerance import ChangedShare
from .._writing import replacing
from .columns import ColumnChange, Measures
from .discreet import without_rare_values
from .effect import Effect
from .finding import Finding
from .histograms import Histogram
from .report.page import as_fragment, as_page
from .report.text import as_text
from .rows import ScoredRows
from .tabular import Segment
from .traits import Term

if TYPE_CHECKING:
    import pandas as pd

_NOTHING = partial(np.empty, 0)
_OF_ROWS = "witness", "typical_of", "embedding"


class RowCounts(NamedTuple):
    """What became of the rows of two tables that were matched by a key."""

    added: int
    removed: int
    changed: int
    unchanged: int


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """Where, and by how much, two samples differ.

    Start with `findings`, as printing does. Witnesses and attributions describe whatever
    gap there is, even one due to chance: read them when ``result.reject`` is true.

    Attributes
    ----------
    result : MMDTestResult
        The test itself.
    findings : tuple of records
        One for each cause of the difference, the largest first. Each has a ``summary`` that
        reads from X to Y, its ``kind``, the ``columns`` that it is about, and an
        ``adjusted_pvalue``, which allows for the whole search and is at most `alpha`.
        ``rows_x`` and ``rows_y`` are the positions of its rows, the clearest examples first,
        and ``share_x`` and ``share_y`` are their shares of the samples.
    changed_share : named tuple or None
        The least share of the rows that would have to be replaced to turn one distribution
        into the other: its ``estimate``, and a ``lower`` bound at the confidence
        ``1 - alpha``. Only change that can be learned from the rows is counted, so both
        understate a faint one. None for dependent or very few rows, or with `given`.
    row_counts : named tuple or None
        With a `key`, how many rows were ``added``, ``removed``, ``changed`` and left
        ``unchanged``. Nothing is then estimated: every p-value is 0 or 1, `changed_share` is
        the first three's share of all four, and a column's ``size`` is the share of the
        matched rows in which it changed. There is no witness, nor anything made of it.
    columns : tuple of named tuples
        For a table, each column's ``name``, ``kind``, ``adjusted_pvalue``, ``size`` and
        ``summary``, the clearest change first. The chance that any unchanged column has a
        p-value of at most `alpha` is at most `alpha`. The size is a share of the rows: the
        largest gap between the samples in how many are missing, have some level, or lie
        below some value. The summary reads from X to Y.
    segments : tuple of named tuples
        For a table on which the test rejects, each ``rule`` of up to three conditions that
        picks out rows where the samples differ, with its ``share_x``, ``share_y`` and
        ``adjusted_pvalue``, which allows for the whole search. The first is listed even if
        it is not significant.
    terms : tuple of named tuples
        For text, the 50 words or pairs of words that differ most clearly. Each has the
        ``term``, the ``share_x`` and ``share_y`` of the texts that hold it, and an
        ``adjusted_pvalue``, which allows for the whole vocabulary. In a table with several
        columns of text, a term starts with its column's name.
    items_x, items_y : tuple of str or None
        Each row's file name or text, if it has one or `items` gave it one.
    witness_x, witness_y : ndarray of shape (n_rows,)
        The witness at each row: positive where X is denser, negative where Y is. For a
        combined test, the mean of its strongest members' witnesses, each standardised.
        For tables beyond `max_rows`, the samples are read again when it is first used.
    typical_of_x, typical_of_y : ndarray of shape (n_rows,)
        The row numbers of each sample, the most over-represented first.
    attributions : ndarray, the shape of one row
        The share of the gap in the witness that each pixel or column predicts by itself.
        A change only in how columns relate to each other leaves all shares near 0.
    feature_names : tuple of str or None
        The names of the columns, if the samples were data frames; for text, those of a
        vectoriser's features, or else words.
    references : ndarray of shape (n_references, ...)
        The reference points of the test or of its first member, after any pipeline steps.
    reference_scores : ndarray of shape (n_references,)
        How much denser X is than Y around each point, as a z-score.
    reference_pvalues : ndarray of shape (n_references,)
        Their p-values, adjusted so that if the samples share one distribution, the chance
        that any is below `alpha` is at most `alpha`.
    effect : named tuple or None
        ``mmd2``, the unbiased MMD², and ``size``, the MMD in within-sample standard
        deviations of the kernel's features, like Cohen's d; and for each a 95%
        ``mmd2_interval`` and ``size_interval``. The kernel is the test's (or its first
        member's), unfiltered and at its widest bandwidth. For an aggregated test or a view,
        ``size`` is instead Cohen's d of the whole test's witness, learned from half of the
        rows and measured on the others. None for dependent rows, or with `given`.
    embedding_x, embedding_y : ndarray of shape (n_rows, 2)
        The first two principal components of each row's codes, for pictures.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import GaussianMMDTest
    >>> reference, X, Y = np.random.default_rng(0).normal(size=(3, 300, 4))
    >>> test = GaussianMMDTest(random_state=0).fit(reference)
    >>> explanation = test.explain(X, Y + [0, 0, 1, 0])
    >>> int(explanation.attributions.argmax())
    2
    >>> (explanation.witness([[0, 0, -1, 0], [0, 0, 2, 0]]) > 0).tolist()
    [True, False]
    """

    result: MMDTestResult
    attributions: np.ndarray = field(default_factory=_NOTHING)
    feature_names: tuple[str, ...] | None = None
    references: np.ndarray = field(default_factory=_NOTHING)
    reference_scores: np.ndarray = field(default_factory=_NOTHING)
    reference_pvalues: np.ndarray = field(default_factory=_NOTHING)
    effect: Effect | None = None
    findings: tuple[Finding, ...] = ()
    columns: tuple[ColumnChange, ...] = ()
    segments: tuple[Segment, ...] = ()
    terms: tuple[Term, ...] = ()
    items_x: tuple[str, ...] | None = None
    items_y: tuple[str, ...] | None = None
    changed_share: ChangedShare | None = None
    row_counts: RowCounts | None = None
    _scored: ScoredRows | None = None
    _histograms: Mapping[str, Histogram] = field(default_factory=dict)
    _measures: Mapping[str, Measures] = field(default_factory=dict)
    _lead: Finding | None = None  # is shown in place of findings
    _n_rows: tuple[int, ...] = ()  # tested or not
    _n_described: tuple[int, ...] = ()  # the rows that the shares are of
    _seed: int = 0

    @property
    def _rows(self) -> ScoredRows:
        if self._scored is None:
            raise ValueError(
                "A comparison by key has no witness. Its findings list the rows that differ."
            )
        return self._scored

    @property
    def witness_x(self) -> np.ndarray:
        return self._rows[0][:, 0]

    @property
    def witness_y(self) -> np.ndarray:
        return self._rows[1][:, 0]

    @property
    def typical_of_x(self) -> np.ndarray:
        return np.argsort(-self.witness_x, kind="stable")

    @property
    def typical_of_y(self) -> np.ndarray:
        return np.argsort(self.witness_y, kind="stable")

    @property
    def embedding_x(self) -> np.ndarray:
        return self._rows[0][:, 1:]

    @property
    def embedding_y(self) -> np.ndarray:
        return self._rows[1][:, 1:]

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "An explanation is neither true nor false. Use its .result.reject, as in "
            "`assert not explanation.result.reject`."
        )

    def witness(self, rows: ArrayLike) -> np.ndarray:
        """Evaluate the witness at new rows.

        Parameters
        ----------
        rows : array-like of shape (n_rows, ...)
            Rows like those of the samples.

        Returns
        -------
        ndarray of shape (n_rows,)
            Positive where X is denser, negative where Y is.
        """
        return self._rows.of_new(rows)[:, 0]

    def to_dict(self) -> dict[str, Any]:
        """Return the explanation as strict JSON types.

        Returns
        -------
        dict
            One entry for each attribute. Infinite values become None.
        """
        names = [f"{part}_{side}" for part in _OF_ROWS for side in "xy"]
        names = [] if self.row_counts else names
        return as_plain(self) | {name: getattr(self, name).tolist() for name in names}

    def to_frame(self) -> "pd.DataFrame":
        """Return the measures that people report for the columns of a table.

        Returns
        -------
        pandas.DataFrame
            A row for each of `columns`, with its fields and three more. ``psi`` is the
            population stability index, with a bin for the missing cells and one for each
            level or each tenth of X; no bin counts as less than 0.01% of the rows. ``ks`` is
            the Kolmogorov-Smirnov distance, and ``smd`` is Y's mean less X's over the root
            of their mean variance. Those two skip missing cells, are NaN for levels, and
            for text are of its length. With a `key`, all three are left out.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn_encmmd import explain_difference
        >>> X, Y = np.random.default_rng(0).normal(size=(2, 300, 3))
        >>> frame = explain_difference(X, Y + [0, 2, 0], random_state=0).to_frame()
        >>> frame.query("psi > 0.25")["name"].tolist()
        ['1']
        """
        if not self.columns:
            raise ValueError(
                "to_frame has a row for each column of a table, and these rows were compared "
                "as wholes, as texts, images and embeddings are. Read .findings instead."
            )
        measures = {name: each._asdict() for name, each in self._measures.items()}
        rows = [c._asdict() | measures.get(c.name, {}) for c in self.columns]
        return import_extra("pandas", "plot").DataFrame(rows)

    def to_html(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        names: tuple[str, str] = ("X", "Y"),
        examples: bool = True,
    ) -> str:
        """Make a report that can be sent to a colleague: one page, which works offline.

        This needs the extra ``report``.

        Parameters
        ----------
        path : str or path-like, default=None
            A file to write the page to. A failure leaves any earlier file as it was.
        names : pair of str, default=("X", "Y")
            What to call the samples.
        examples : bool, default=True
            Whether to show each finding's rows, texts or images. Without them, the page
            also leaves out scatter plots and the levels and words that fewer than 10 rows
            share, and rounds long numbers.
            It still has histograms and medians.

        Returns
        -------
        str
            The page.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn_encmmd import explain_difference
        >>> X, Y = np.random.default_rng(0).normal(size=(2, 100, 3))
        >>> page = explain_difference(X, Y + 1).to_html(names=("March", "April"))
        >>> "The samples differ." in page
        True
        """
        check_flag("examples", examples)
        if isinstance(names, str) or np.shape(names) != (2,):
            raise ValueError(f"names must be two strings, for X and Y; got {names!r}.")
        shown = self if examples else without_rare_values(self)
        page = as_page(shown, (str(names[0]), str(names[1])))
        if path is not None:
            with replacing(path) as file:
                file.write(page.encode())
        return page

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str | None:
        try:
            return as_fragment(self)
        except ImportError:  # The notebook then shows the text.
            return None
