"""Every period's measures, and how unusual each of them is."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from .findings import PeriodFinding, write_findings
from .forecast import neighbours, surprises
from .measures import Measure, of_cells, of_form
from .ranking import GROSS, are_gross, deviations, rarity
from .relations import of_relations
from .rows import of_gaps, of_rows
from .schedule import Schedule
from .stream import Stream

# A measure's spread between periods already holds the noise of a usual period's rows.
# This share of it is added as a floor, for a measure that has never varied.
_NOISE = 0.25


@dataclass(frozen=True)
class History:
    names: Sequence[str]
    schedule: Schedule
    measures: Sequence[Measure]
    counts: np.ndarray  # of each period's rows that were kept
    is_sampled: np.ndarray  # whether only a part of each period was kept

    @classmethod
    def of(
        cls,
        stream: Stream,
        moments: np.ndarray,
        keep: Collection[str],
        *,
        looks_back: bool,
    ) -> "History":
        """Take when each period starts, in seconds, or NaN where that is not known.

        The newest period has no later ones, so to judge it, every period `looks_back` alone.
        To be permuted, periods must instead be measured with no regard to their order.
        """
        schedule = Schedule.of(stream, moments)
        steady = replace(stream, columns=schedule.steadied(stream, keep))
        measures = [*of_rows(steady, looks_back), *of_relations(steady)]
        for column in stream.columns:
            measures += of_form(column, stream.counts)
        for column in steady.columns:
            measures += of_cells(column, looks_back)
        if not looks_back:
            measures.append(of_gaps(schedule.times))
        # A measure that is the same in every period can show nothing.
        varying = [
            m for m in measures if np.fmax.reduce(m.values) > np.fmin.reduce(m.values)
        ]
        return cls(
            stream.names,
            schedule,
            varying or measures[:1],
            stream.counts,
            stream.counts < stream.sizes,
        )

    @cached_property
    def values(self) -> np.ndarray:
        return np.column_stack([measure.values for measure in self.measures])

    @cached_property
    def noise(self) -> np.ndarray:
        each = [np.broadcast_to(m.noise, len(self.names)) for m in self.measures]
        noise, counts = np.column_stack(each), self.counts.clip(1)[:, None]
        usual = np.nanmedian(noise, 0)
        # Only its small size excuses a period, and never the spread of its own cells.
        extra = np.minimum(noise - usual, usual * (np.median(counts) / counts - 1))
        floor = _NOISE * noise + (1 - _NOISE) * extra.clip(0)
        # Our own draw differs afresh whenever a snapshot's size or order does.
        return np.where(self.is_sampled[:, None], noise, floor)

    @cached_property
    def deviations(self) -> np.ndarray:
        """How far each measure of each period is from its forecast, as others' usually are."""
        errors = surprises(self.values, self.schedule.times, self.schedule.phases)
        return deviations(errors, self.noise, are_gross(errors, self.noise))

    def judge(
        self, period: int, alpha: float
    ) -> tuple[float, tuple[PeriodFinding, ...]]:
        """Return a period's p-value among the others, and what is that rare about it."""
        sizes = np.abs(self.deviations[period])
        # An earlier gross event, such as a new column, must not make every fault look tame.
        strangeness = np.abs(np.delete(self.deviations, period, 0)).max(1)
        is_record = sizes > max(strangeness[strangeness < GROSS], default=GROSS)
        pvalues = np.where(
            is_record, 1 / len(self.names), rarity(self.deviations, period)
        )
        # However still the history is, what a draw of rows would explain is no finding.
        pvalues = np.maximum(pvalues, 2 * len(sizes) * special.ndtr(-sizes)).clip(max=1)

        others, phases = neighbours(self.schedule.times, period), self.schedule.phases
        alike = others[phases[others] == phases[period]][:3]
        sides = alike if len(alike) == 3 else others[:7], np.array([period])
        return float(pvalues.min()), write_findings(
            self.measures, sizes, pvalues, alpha, sides
        )
