"""Short rules that pick out the rows in which the samples differ."""

from collections.abc import Sequence
from typing import NamedTuple

from .causes.cause import Remainder
from .causes.search import Explained
from .causes.signals import Signal


class Segment(NamedTuple):
    """Rows that are commoner in one sample than in the other."""

    rule: str
    share_x: float
    share_y: float
    adjusted_pvalue: float


def list_segments(
    start: Remainder, causes: Sequence[Explained], leads: Sequence[Signal]
) -> tuple[Segment, ...]:
    """List the clearest rule of each cause or, if none has one, the `leads`."""
    rules, segments = start.rules, []
    ruled = [[s for s in each.signals if s.clue.rule] for each in causes]
    chosen = [signals[0] for signals in ruled if signals] or leads
    for signal in sorted(chosen, key=lambda signal: -signal.score):
        rule = rules.narrowed(signal.clue.rule, start.kept, start.noise)
        shares = start.sheet.shares(rules.flags(rule))
        segments.append(
            Segment(rules.words(rule, quoted=False), *shares, signal.pvalue)
        )
    return tuple(segments)
