"""Where a monitor is in its stream, and how new rows move it on."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._seeds import Seed
from .martingale import Martingale


class MonitorState(NamedTuple):
    """What a :class:`DriftMonitor` has concluded so far.

    Attributes
    ----------
    alarm : bool
        Whether the evidence has ever reached the threshold. It stays on until `reset`. With
        periods, it is of the latest period alone.
    n_rows : int
        The rows seen since `fit` or `reset`.
    evidence : float
        The evidence of a change after the latest row. With periods, it is the reciprocal of
        the latest one's p-value.
    threshold : float
        ``1 / alpha``, or `average_run_length`.
    alarm_at : int or None
        How many rows had been seen when the alarm was raised.
    alarm_score : str or None
        The score that raised it.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import DriftMonitor
    >>> baseline = np.random.default_rng(0).normal(size=(200, 2))
    >>> DriftMonitor(random_state=0).fit(baseline).state_
    MonitorState(alarm=False, n_rows=0, evidence=0.0, threshold=20.0, ...)
    """

    alarm: bool
    n_rows: int
    evidence: float
    threshold: float
    alarm_at: int | None = None
    alarm_score: str | None = None


@dataclass(frozen=True)
class History:
    """The largest evidence in each run of `stride` rows; the runs double to stay few."""

    peaks: np.ndarray
    stride: int = 1
    n_rows: int = 0

    def extend(self, evidence: np.ndarray) -> "History":
        peaks, stride, n_rows = self.peaks, self.stride, self.n_rows + len(evidence)
        while n_rows > 2048 * stride:
            if len(peaks):
                peaks = np.maximum.reduceat(peaks, range(0, len(peaks), 2))
            stride *= 2
        extended = np.zeros(-(-n_rows // stride))
        extended[: len(peaks)] = peaks
        np.maximum.at(extended, np.arange(self.n_rows, n_rows) // stride, evidence)
        return History(extended, stride, n_rows)

    @property
    def points(self) -> np.ndarray:
        """The row count at the end of each run, beside its peak."""
        ends = self.stride * np.arange(1, len(self.peaks) + 1)
        return np.column_stack([np.minimum(ends, self.n_rows), self.peaks])


@dataclass(frozen=True)
class Rule:
    """How ranks become evidence, and evidence an alarm."""

    threshold: float
    endless: bool  # whether it is a run length, and not 1 / alpha
    gain: float  # see `evidence_gain`


@dataclass(frozen=True)
class Stream:
    """All that changes with each batch, so that one assignment commits it."""

    rule: Rule
    martingale: Martingale
    history: History
    state: MonitorState
    n_draws: int  # how many random tie-breaks have been used, across resets too

    @classmethod
    def start(cls, rule: Rule, martingale: Martingale, n_draws: int) -> "Stream":
        state = MonitorState(False, 0, 0.0, rule.threshold)
        return cls(rule, martingale, History(np.empty(0)), state, n_draws)

    def after_rows(
        self, cells: np.ndarray, names: list[str], seed: int, shuffle: bool
    ) -> "Stream":
        """Return the stream as it would be after rows with these cells of the named scores."""
        if not len(cells):
            return self
        rule, state = self.rule, self.state
        rng = np.random.Generator(np.random.PCG64(seed).advance(self.n_draws))
        ties = rng.random(len(cells))
        martingale, evidence = self.martingale.advance(cells, ties, rule.endless)
        if shuffle:
            # The evidence is the lesser of that in the given order and in a random one. It
            # cannot exceed either, so the guarantee holds whichever of them is exchangeable.
            order = Seed(seed).rng("order", self.n_draws).permutation(len(cells))
            other, shuffled = self.martingale.advance(cells[order], ties, rule.endless)
            wealth = np.minimum(martingale.wealth, other.wealth)
            martingale = replace(martingale, wealth=wealth)
            evidence = np.minimum(evidence, shuffled)
        largest = rule.gain * evidence.max(axis=1)
        if not state.alarm and (crossed := largest >= rule.threshold).any():
            row = int(crossed.argmax())
            name = names[evidence[row].argmax()]
            state = state._replace(
                alarm=True, alarm_at=state.n_rows + row + 1, alarm_score=name
            )
        state = state._replace(n_rows=martingale.n_rows, evidence=float(largest[-1]))
        history = self.history.extend(largest)
        return Stream(rule, martingale, history, state, self.n_draws + len(cells))

    def after_period(
        self, n_rows: int, evidence: float, alarm_score: str | None
    ) -> "Stream":
        """Return the stream after a period, which has raised an alarm if a score is named."""
        history = self.history.extend(np.full(n_rows, evidence))
        state = MonitorState(False, history.n_rows, evidence, self.rule.threshold)
        if alarm_score is not None:
            state = state._replace(
                alarm=True, alarm_at=history.n_rows, alarm_score=alarm_score
            )
        return replace(self, history=history, state=state)
