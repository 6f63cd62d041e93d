"""The public function and its result."""

import textwrap
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.metrics import get_scorer
from sklearn.utils.validation import check_is_fitted

from ..._checks import is_real
from ..._data.datasets import by_column
from ..._data.reading import read_samples
from ..._data.table import read_tables
from ..._explain.summaries import percent
from ..._notes import printable
from ..._seeds import RandomStateLike, make_seed
from .blame import ColumnBlame, FindingBlame, Undoing, blame
from .checks import pooled, read_labels, require_held_out, with_columns
from .inputs import Inputs
from .matching import expected_score, match
from .scoring import Estimate, Predictions, Scorer, bootstrap, measured_fall

_MIN_ROWS = 10


@dataclass(frozen=True, repr=False, eq=False)
class ModelImpact:
    """The outcome of :func:`model_impact`, which prints as a few sentences.

    Scores are scikit-learn's, so greater is better. The first five attributes are named
    tuples of an ``estimate`` and its 95% ``interval``.

    Attributes
    ----------
    before, after : named tuple
        The score on `X` and on `Y`. Without new labels, `after` is what the old labels
        predict, and its interval is for the score that the new ones will give.
    fall : named tuple
        `before` less `after`.
    explained : named tuple
        The fall that the new mix of inputs would cause by itself. Without new labels, this
        is `fall`.
    unexplained : named tuple or None
        The rest of the fall, if there are new labels. Above 0, the model does worse than it
        did on the old rows that are most alike, which calls for repair or retraining.
    reject : bool
        Whether the whole interval of `fall` lies above the tolerance. False does not show
        that the model is unharmed: for that, see whether the interval lies below it.
    scoring, tolerance
        The scorer or its name, and the tolerance.
    novel_share : float
        The share of the new rows that resemble no old one in the columns that the model uses.
    novel_rows : ndarray
        Their positions in `Y`, the strangest first.
    columns : tuple of named tuples
        Each column's ``name``, ``effect`` and whether the model uses it and it ``changed``,
        the most to blame first. With new labels, the effect is how much of the fall goes if
        the change is undone. Without them, it is how far that moves a prediction, or a
        probability, on average. A column that looks unchanged has 0, unless the changed
        ones fail to account for a clearly unexplained fall. Only the 50 that the model uses
        most are undone, and any others have NaN.
    findings : tuple of named tuples
        Each ``finding`` of :func:`explain_difference` in the columns that the model uses,
        with the ``effect`` of undoing it on its own rows, the most to blame first.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> from sklearn_encmmd import model_impact
    >>> train, X, Y = np.random.default_rng(0).normal(size=(3, 200, 2))
    >>> model = LinearRegression().fit(train, train[:, 0])
    >>> Y[:20, 0] += 100
    >>> model_impact(model, X, Y, y_x=np.sin(X[:, 0]), random_state=0).novel_share
    0.1
    """

    before: Estimate
    after: Estimate
    fall: Estimate
    explained: Estimate
    unexplained: Estimate | None
    reject: bool
    scoring: str | Scorer
    tolerance: float
    novel_share: float
    novel_rows: np.ndarray
    columns: tuple[ColumnBlame, ...]
    findings: tuple[FindingBlame, ...]

    def __repr__(self) -> str:
        limit = f" by more than {self.tolerance:.4g}" * bool(self.tolerance)
        fell = "is expected to fall" if self.unexplained is None else "fell"
        if self.reject:
            lines = [f"The score {fell}{limit}."]
        elif self.fall.interval[1] <= self.tolerance:
            verdict = "not expected" if self.unexplained is None else "ruled out"
            lines = [f"A fall{limit} is {verdict}."]
        else:
            lines = [f"A fall{limit} is neither shown nor ruled out."]
        after = "expected" if self.unexplained is None else "after"
        name = self.scoring if isinstance(self.scoring, str) else "your own"
        lines += [f"  scoring      {name}", f"  before       {self.before}"]
        lines += [f"  {after:13}{self.after}", f"  fall         {self.fall}"]
        notes = []
        if self.novel_share:
            notes += [
                f"{percent(self.novel_share)} of the new rows resemble no old one."
            ]
        if self.unexplained is None:
            notes += ["The interval lets them have any labels."] * bool(
                self.novel_share
            )
            notes += [
                "Without new labels, this assumes that labels depend on inputs as they did, "
                "which a corrupted column breaks."
            ]
        else:
            lines += [f"    from the new mix of inputs  {self.explained}"]
            lines += [f"    unexplained                 {self.unexplained}"]
            if self.unexplained.interval[0] > 0:
                notes += [
                    "The model does worse than on similar old rows. Inputs are corrupted or "
                    "novel, labels follow them in a new way, or it was trained on X."
                ]
        lines += textwrap.wrap(" ".join(notes), 88)
        if self.findings:
            moved = (
                "move predictions" if self.unexplained is None else "raise the score"
            )
            lines.append(f"Undoing each change would {moved} by:")
        for finding, effect in self.findings[:5]:
            lines.append(f"{effect:>10.4g}  {printable(finding.summary)}")
        return "\n".join(lines)


def model_impact(
    model: BaseEstimator,
    X: ArrayLike,
    Y: ArrayLike,
    *,
    y_x: ArrayLike,
    y_y: ArrayLike | None = None,
    scoring: str | Scorer | None = None,
    tolerance: float = 0,
    random_state: RandomStateLike = None,
) -> ModelImpact:
    """Say whether a model does worse on new rows than on old ones, and what is to blame.

    Parameters
    ----------
    model : fitted classifier, regressor or Pipeline
        It is never refitted or changed.
    X, Y : data frame, 2-D array or list of texts
        The old rows and the new ones, as the model takes them. The model must not have
        been trained on `X`, or its score there is too good. Rows count as independent.
    y_x : array-like
        The labels of `X`, in the order of its rows.
    y_y : array-like, default=None
        The labels of `Y`. Without them, the new score is estimated by weighting the old
        rows to match the new, which assumes that labels depend on inputs as they did.
    scoring : str, scorer or None, default=None
        As for :func:`sklearn.model_selection.cross_val_score`. None is accuracy for a
        classifier, and R² for a regressor.
    tolerance : float, default=0
        Reject only if the score fell by more than this, in the score's own units.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the resampling.

    Returns
    -------
    ModelImpact
        The scores with their intervals, the decision, and the changes to blame.

    See Also
    --------
    explain_difference : How the samples differ, whatever that does to a model.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> from sklearn_encmmd import model_impact
    >>> rows = np.random.default_rng(0).normal(size=(3, 200, 3))
    >>> (train, X, Y), (y, y_x, y_y) = rows[..., :2], rows @ [2, 0, 1]
    >>> model = LinearRegression().fit(train, y)
    >>> impact = model_impact(model, X, Y + [1, 3], y_x=y_x, y_y=y_y, random_state=0)
    >>> impact.reject, impact.columns[0].name
    (True, 0)
    """
    has_tags = hasattr(model, "__sklearn_tags__")
    if not (has_tags and (is_classifier(model) or is_regressor(model))):
        raise TypeError(
            f"model must be a scikit-learn classifier or regressor; got {model!r}."
        )
    check_is_fitted(model)
    if not (is_real(tolerance) and 0 <= tolerance < np.inf):
        raise ValueError(
            f"tolerance must be a number of at least 0; got {tolerance!r}."
        )
    if scoring is None:
        scoring = "accuracy" if is_classifier(model) else "r2"
    if not (isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must be one scorer or its name; got {scoring!r}.")
    seed = make_seed(random_state)
    old, new = (d.fetched() for d in read_samples([X, Y], min_rows=_MIN_ROWS))
    samples = [with_columns(old), with_columns(new)]
    predictions = Predictions(model, pooled(old, new), get_scorer(scoring))
    y = y_x = read_labels(y_x, "y_x", old, predictions)
    if y_y is not None:
        y = np.concatenate([y_x, read_labels(y_y, "y_y", new, predictions)])
    tables = read_tables(by_column(samples))
    table = tables[0].followed_by(tables[1:])
    inputs = Inputs.learn(predictions, table, len(old), seed.rng("inputs"))
    require_held_out(predictions, inputs, y_x, seed.rng("held out"))

    novel = inputs.novel_rows(seed.rng("novelty"))
    # New labels measure what novel rows cost, and no mix of the old rows explains that.
    is_apart = y_y is not None and len(new) - len(novel) >= _MIN_ROWS
    skipped, rng = novel if is_apart else None, seed.rng("scores")
    weights = match(predictions, inputs, y_x, seed.rng("match"), skipped)
    if y_y is None:
        before, _ = bootstrap(predictions, np.arange(len(old)), y, rng)
        after = expected = expected_score(predictions, y_x, weights, novel, rng)
        fall, unexplained = _difference(before.estimate, after), None
    else:
        before, after, fall = measured_fall(predictions, len(old), y, rng)
        expected = expected_score(predictions, y_x, weights, novel[:0], rng)
        # The luck of the new rows is in both intervals, so each end takes the wider one.
        gap, (low, high) = _difference(expected.estimate, after)
        least, most = (end - after.estimate for end in expected.interval)
        unexplained = Estimate(gap, (min(low, least), max(high, most)))
    undoing = Undoing(predictions, inputs, y, seed.rng("blame"))
    rest = unexplained.estimate if unexplained and unexplained.interval[0] > 0 else 0
    columns, findings = blame(undoing, samples, seed, rest)
    return ModelImpact(
        before=before,
        after=after,
        fall=fall,
        explained=_difference(before.estimate, expected),
        unexplained=unexplained,
        reject=bool(fall.interval[0] > tolerance),
        scoring=scoring,
        tolerance=tolerance,
        novel_share=len(novel) / len(new),
        novel_rows=novel,
        columns=columns,
        findings=findings,
    )


def _difference(score: float, other: Estimate) -> Estimate:
    low, high = other.interval
    return Estimate(score - other.estimate, (score - high, score - low))
