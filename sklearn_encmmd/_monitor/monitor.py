"""Watch a stream for drift, with a bound on false alarms."""

import threading
from typing import ClassVar, Self, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, metadata_routing
from sklearn.utils.validation import check_is_fitted

from .._checks import check_between
from .._data.arrays import require_row_shape
from .._data.columns import RawColumn
from .._data.datasets import Dataset, typed
from .._data.reading import read
from .._data.sample import Sample
from .._data.schema import Schema
from .._encoders.transformers import all_or_nothing, parts, record_input, seed_unseeded
from .._engine.pool import Chunk
from .._estimators.aggregated import AggregatedMMDTest
from .._explain.explanation import Explanation
from .._questions.two_sample import explain_difference
from .._run.chain import Chain
from .._seeds import RandomStateLike, Seed, make_seed
from .._torch_modes import full_precision
from . import run_length
from .baseline import (
    Checksums,
    beside,
    checksums,
    keep_rows,
    learned_rows,
    refuse_leaks,
    replay_error,
)
from .martingale import Cells, Martingale
from .order import is_sorted
from .periods import Periods, require_periods, split_periods
from .scorer import Scorer, by_cell
from .scores import watched_views
from .stream import MonitorState, Rule, Stream

_MAX_KERNEL_ROWS = 2048
_MAX_CALIBRATION_ROWS = 50_000  # in all, or of each period

# All monitors share one lock, as a lock in an attribute could not be pickled.
_COMMIT = threading.Lock()


class DriftMonitor(BaseEstimator):
    """Watch a stream of rows for a change from a baseline.

    Repeating a test on every batch raises a false alarm sooner or later. The monitor
    instead bets against the ranks of new rows among the baseline's, on scores made from
    the test's distances to its reference points. Its guarantees hold for a baseline of any
    size, if the baseline and the stream are independent draws from one distribution and
    no encoder was trained on the baseline beforehand. Time and memory for each row are
    bounded.

    Real days differ from each other, which is a change to this monitor. Given the baseline's
    `periods`, it instead asks whether each new period is unusual among those.

    Parameters
    ----------
    test : test, Pipeline or None, default=None
        Gives the encoder and reference points; its bandwidth, filter and weights play no
        part. A clone is fitted on a part of the baseline, unless it is in a
        ``FrozenEstimator``. None is an :class:`AggregatedMMDTest`.
    alpha : float, default=0.05
        Without a change, the chance of ever raising an alarm is at most this. With
        periods, this is the chance for each period.
    average_run_length : float or None, default=None
        If given, this replaces `alpha`: without a change, an alarm takes about this many
        rows (or periods) on average, and rather more than fewer. Use it for endless
        streams, as a late change is then caught as quickly as an early one.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the split of the baseline, the test and the breaking of ties.

    Attributes
    ----------
    test_ : test or Pipeline
        The fitted test.
    state_ : MonitorState
        The conclusion after the latest batch.
    explanation_ : Explanation or None
        If the latest period raised an alarm, its columns, segments and terms against up to
        4,096 rows of the baseline. It is not saved.
    history_ : ndarray of shape (n_points, 2)
        Row counts and the evidence at them. Beyond 2,048 rows, each point is the largest
        evidence in a run of rows.
    n_features_in_ : int
        The number of values in a row.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if `fit` saw any.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import DriftMonitor, GaussianMMDTest
    >>> baseline, same, moved = np.random.default_rng(0).normal(size=(3, 1000, 4))
    >>> monitor = DriftMonitor(GaussianMMDTest(), random_state=0).fit(baseline)
    >>> monitor.update(same).alarm
    False
    >>> monitor.update(moved[:100] + 1).alarm
    True
    """

    __metadata_request__fit: ClassVar = {"baseline": metadata_routing.UNUSED}

    _stream: Stream
    _calibration: np.ndarray | None  # cells, from which to simulate the gain
    _checksums: Checksums | None
    _periods: Periods | None
    _kept: list[RawColumn] | np.ndarray
    _explanation: Explanation | None = None

    def __init__(
        self,
        test: BaseEstimator | None = None,
        alpha: float = 0.05,
        *,
        average_run_length: float | None = None,
        random_state: RandomStateLike = None,
    ):
        self.test = test
        self.alpha = alpha
        self.average_run_length = average_run_length
        self.random_state = random_state

    def fit(
        self, baseline: ArrayLike, y: object = None, *, periods: ArrayLike | None = None
    ) -> Self:
        """Learn the scores from a part of the baseline, and their ranks from the rest.

        Parameters
        ----------
        baseline : array-like of shape (n_rows, ...)
            Rows from before any change; a thousand or more give the quickest alarms. A
            random half, up to 2,048, builds the kernel. A data frame may hold categories,
            dates and missing cells.
        y : ignored
            Accepted for scikit-learn's sake.
        periods : array-like of shape (n_rows,), default=None
            The day, batch or other period of each row. Each `update` is then one period.
            There must be at least ``1 / alpha`` of them, and many more are better. Up to a
            quarter of them build the kernel, and new ones are ranked among the rest.

        Returns
        -------
        self
        """
        self._threshold()
        seed = make_seed(self.random_state)
        test = AggregatedMMDTest() if self.test is None else clone(self.test)
        chain = Chain.of(test)
        if chain.uses_labels and not chain.is_fitted:
            raise ValueError(
                "A monitor has no labels for a search or a supervised step. Leave it out, "
                "or fit the estimator on other data and pass it in a FrozenEstimator."
            )
        data = read(
            baseline, "baseline", chain.labels, min_rows=4, allow_1d=False, seed=seed
        )
        (data,) = [data] if chain.steps else typed([data])
        if data.is_numeric and not chain.steps:
            # Before the split, a bad row is still named by its true place.
            data.numbers().require_finite()
        first, others = self._split(len(data), periods, seed.rng("split"))
        kernel_rows = data.take(first)
        with all_or_nothing(self):
            record_input(self, data)
            self._schema, frozen = Schema.of([data]), chain.is_fitted
            if not isinstance(test, FrozenEstimator):
                # The typed rows know of missing cells in the rest of the baseline.
                rows = kernel_rows.native if chain.steps else kernel_rows
                seed_unseeded(test, seed).fit(rows)
            self.test_, chain = test, Chain.of(test)
            if any(isinstance(part, FrozenEstimator) for part in parts(test)):
                refuse_leaks(chain, data, frozen, seed)
            self._learn_scores(chain, sample := chain.encode(kernel_rows), seed)
            samples = (chain.encode(data.take(index)) for index in others)
            self._ties = seed.integer("ties")
            self._periods = self._checksums = self._calibration = None
            if periods is None:
                calibration = next(samples)
                cells = self._cells_of(calibration)
                self._checksums = Checksums.of([sample, calibration])
                step = len(cells) // run_length.MAX_ROWS + 1
                self._calibration = cells[::step].astype(np.uint8)
            else:
                cells = self._cells_of(sample)
                self._periods = Periods.learn(cells, map(self._cells_of, samples))
                self._kept = keep_rows(data, chain, seed)
            self._start = Martingale.start(cells)
            self._stream = Stream.start(self._rule(), self._start, n_draws=0)
            self._explanation = None
        return self

    def update(self, batch: ArrayLike) -> MonitorState:
        """Take the next rows of the stream.

        How the stream is cut into batches does not matter, unless each is a period or is
        sorted. If the batch is refused, as rows of the baseline are, the monitor stays as it
        was. Several threads may call this at once.

        Parameters
        ----------
        batch : array-like of shape (n_rows, ...)
            One or more rows, in the order of their arrival or sorted by one of their columns.

        Returns
        -------
        MonitorState
            Whether there is an alarm, and the evidence for it.
        """
        check_is_fitted(self)
        if not self._asks_for(self._stream.rule):
            raise ValueError(
                "alpha or average_run_length changed in mid-stream, which would void the "
                "guarantee. Call reset() to start again with the new value."
            )
        chain = Chain.of(self.test_)
        data = self._read_batch(batch, chain)
        sample = chain.encode(data)
        if self._periods is not None:
            return self._take_period(self._periods, data, sample)
        return self._take_rows(sample, is_sorted(data), chain.resources.device)

    def _take_rows(
        self, sample: Sample, shuffle: bool, device: torch.device
    ) -> MonitorState:
        scores, keys = [], []
        for index in sample.slices():
            chunk = Chunk.read(sample, index, device)
            scores.append(self._scorer(chunk))
            keys += checksums(chunk.rows)
        cells = self._cells(np.concatenate(scores))
        replayed, chance = np.zeros(len(cells), bool), 1.0
        if self._checksums is not None:
            replayed, chance = self._checksums.find(keys)
        options = self._names, self._ties, shuffle
        with _COMMIT:
            stream = self._stream.after_rows(cells, *options)
            # New rows equal old ones now and then, so a few matches stop only an alarm. An
            # alarm that the other rows would raise by themselves stands.
            if chance < (1e-2 if stream.state.alarm else 1e-9):
                without = self._stream.after_rows(cells[~replayed], *options)
                if not without.state.alarm:
                    raise replay_error(replayed)
            self._stream = stream
        return stream.state

    def _take_period(
        self, periods: Periods, data: Dataset, sample: Sample
    ) -> MonitorState:
        chain, explanation = Chain.of(self.test_), None
        # A p-value of exactly alpha raises an alarm.
        alpha = (1 + 1e-12) / self._stream.rule.threshold
        pvalue, score = periods.judge(cells := self._cells_of(sample))
        alarm = pvalue <= alpha
        if alarm and (replayed := learned_rows(chain, sample)).any():
            others = cells[~replayed]
            if not len(others) or periods.judge(others)[0] > alpha:
                raise replay_error(replayed)
        if alarm and len(data) > 1:
            X, Y = cast(list[ArrayLike], beside(self._kept, data, chain))
            explanation = explain_difference(
                X, Y, groups=False, random_state=self._ties
            )
        name = self._names[score] if alarm else None
        with _COMMIT:
            self._stream = self._stream.after_period(len(data), 1 / pvalue, name)
            self._explanation = explanation
            return self._stream.state

    def reset(self) -> Self:
        """Forget the stream and any alarm, and keep the baseline.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        rule = self._stream.rule if self._asks_for(self._stream.rule) else self._rule()
        with _COMMIT:
            self._stream = Stream.start(rule, self._start, self._stream.n_draws)
            self._explanation = None
        return self

    @property
    def state_(self) -> MonitorState:
        check_is_fitted(self)
        return self._stream.state

    @property
    def history_(self) -> np.ndarray:
        check_is_fitted(self)
        return self._stream.history.points

    @property
    def explanation_(self) -> Explanation | None:
        check_is_fitted(self)
        return self._explanation

    def _rule(self) -> Rule:
        threshold, endless = self._threshold(), self.average_run_length is not None
        if self._periods is not None:
            require_periods(len(self._periods.sizes), threshold)
        gain = 1.0
        if endless and self._calibration is not None:
            rng = Seed(self._ties).rng("run length")
            gain = run_length.evidence_gain(self._calibration, threshold, rng)
        return Rule(threshold, endless, gain)

    def _asks_for(self, rule: Rule) -> bool:
        """Tell whether the parameters are still those from which a rule was made."""
        endless = self.average_run_length is not None
        return (self._threshold(), endless) == (rule.threshold, rule.endless)

    def _split(
        self, n_rows: int, periods: ArrayLike | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the rows that build the kernel, and the others by period or all together."""
        order = rng.permutation(n_rows)
        if periods is None:
            first, *others = np.split(order, [min(n_rows // 2, _MAX_KERNEL_ROWS)])
        else:
            first, others = split_periods(order, periods, self._threshold(), rng)
        others = [np.sort(index[:_MAX_CALIBRATION_ROWS]) for index in others]
        return np.sort(first[:_MAX_KERNEL_ROWS]), others

    def _threshold(self) -> float:
        check_between("alpha", self.alpha, 0, 1)
        if self.average_run_length is None:
            return 1 / float(self.alpha)
        check_between("average_run_length", self.average_run_length, 1)
        return float(self.average_run_length)

    def _learn_scores(self, chain: Chain, sample: Sample, seed: Seed) -> None:
        order = seed.rng("scores").permutation(len(sample))
        chunk = Chunk.read(sample, order, chain.resources.device)
        with full_precision(chunk.device):
            views = list(watched_views(chain, chunk, self._schema.labels))
        self._scorer = Scorer([view for view, _ in views])
        self._names = [name for _, names in views for name in names]
        self._cells = Cells.learn(
            self._scorer.of_sample(sample, chain.resources.device)
        )

    def _read_batch(self, batch: ArrayLike, chain: Chain) -> Dataset:
        shape = self._schema.row_shape
        if getattr(batch, "shape", None) == shape and shape and shape[0] > 1:
            raise ValueError(
                f"batch has shape {shape}, that of a single row. Reshape your data with "
                "row[None], or pass rows[[i]] or frame.iloc[[i]]."
            )
        data = read(batch, "batch", self._schema.labels, min_rows=1)
        if not chain.steps:
            require_row_shape(data, chain.memory.schema.row_shape, "DriftMonitor")
        return by_cell(data)

    def _cells_of(self, sample: Sample) -> np.ndarray:
        device = Chain.of(self.test_).resources.device
        return self._cells(self._scorer.of_sample(sample, device))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags
