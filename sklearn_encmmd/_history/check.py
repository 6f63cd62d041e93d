"""Is the last period unusual, given how the earlier ones differ from each other?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from .._notes import Note
from .findings import PeriodFinding, discreet
from .history import History
from .report import Report, Section, by_column


@dataclass(frozen=True)
class Check:
    """The verdict on the last period. Its fields are the keys of the command's JSON."""

    differs: bool
    pvalue: float
    alpha: float
    n_periods: int  # that it was ranked among
    findings: tuple[PeriodFinding, ...]
    notes: tuple[Note, ...]
    _history: History = field(repr=False)

    @classmethod
    def of(cls, history: History, alpha: float, notes: Sequence[Note] = ()) -> "Check":
        last = len(history.names) - 1
        pvalue, findings = history.judge(last, alpha)
        return cls(
            pvalue <= alpha, pvalue, alpha, last, findings, tuple(notes), history
        )

    def discreet(self) -> "Check":
        return replace(self, findings=discreet(self.findings))

    def report(self) -> Report:
        history, last = self._history, self.n_periods
        first, latest, new = (history.names[place] for place in (0, -2, -1))
        return Report(
            f"{new} against {last:,} periods, from {first} to {latest}",
            f"This delivery is {'unusual' if self.differs else 'ordinary'} "
            f"(p = {self.pvalue:.3g}, alpha = {self.alpha:g}).",
            [Section("What is unusual, most of all first", self.findings, last)],
            self.notes,
            history.names,
            by_column(history, history.deviations),
            "How far each period is from what the periods before it foretold:",
        )


def periods_used(alpha: float) -> int:
    """Return how many of the latest periods to go by. About ten may then be alarms."""
    return max(200, min(2000, math.ceil(10 / alpha)), math.ceil(1 / alpha))
