"""Statistics of a pool, evaluated on the splits of a design and combined."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._backend.pool import WHOLE_ROWS, Pool
from .._designs.binned import coarsen
from .._designs.design import Design
from .._designs.permutation import evaluate_splits, is_exhaustive
from .aggregation import Draws
from .base import Statistic, build_forms

CALIBRATIONS = ("auto", "permutation", "binned", "asymptotic")


class Member(NamedTuple):
    """One statistic's part in a combined test."""

    name: str
    statistic: float
    pvalue: float
    adjusted_pvalue: float


@dataclass(frozen=True)
class Outcome:
    """A statistic on every split. One that combines others lists them as `parts`."""

    name: str
    draws: Draws
    reported: np.ndarray  # the draws in the units that users see
    parts: Sequence["Outcome"] = ()
    evidence: Sequence[np.ndarray] = ()
    source: tuple[Statistic, int] | None = None  # a single statistic, and its column

    @classmethod
    def combine(
        cls, name: str, parts: Sequence["Outcome"], weights: Sequence[float] = ()
    ) -> "Outcome":
        shifts = np.log(weights) - np.log(max(weights)) if weights else [0] * len(parts)
        evidence = [p.draws.evidence() + s for p, s in zip(parts, shifts, strict=True)]
        draws = Draws.strongest(evidence)
        return cls(name, draws, draws.values, parts, evidence)

    def members(self) -> tuple[Member, ...]:
        """Adjust each part's p-value by the largest evidence (Westfall and Young)."""
        adjusted = [float(self.draws.share_at_least(e[0])) for e in self.evidence]
        return tuple(
            Member(part.name, float(part.reported[0]), part.draws.pvalue, p)
            for part, p in zip(self.parts, adjusted, strict=True)
        )

    def strongest(self) -> "Outcome":
        """Follow the largest observed evidence down to a single statistic."""
        if not self.parts:
            return self
        return self.parts[int(np.argmax([e[0] for e in self.evidence]))].strongest()


@dataclass(frozen=True)
class Plan:
    """A named test's statistics, or the plans and weights of the tests it combines."""

    statistics: Sequence[Statistic] = ()
    members: Mapping[str, "Plan"] | None = None
    weights: Sequence[float] = ()

    def leaves(self) -> list[Statistic]:
        if self.members is None:
            return list(self.statistics)
        return [leaf for plan in self.members.values() for leaf in plan.leaves()]

    def outcome(self, name: str, columns: Mapping[int, list[Outcome]]) -> Outcome:
        if self.members is not None:
            parts = [plan.outcome(own, columns) for own, plan in self.members.items()]
            return Outcome.combine(name, parts, self.weights)
        parts = [part for leaf in self.statistics for part in columns[id(leaf)]]
        if len(parts) > 1:
            return Outcome.combine(name, parts)
        return Outcome(name, parts[0].draws, parts[0].reported, source=parts[0].source)


@dataclass(frozen=True)
class Comparison:
    """Everything that a test of one pool needs, none of it learned from the labels."""

    method: str
    plan: Plan
    pool: Pool
    design: Design
    calibration: str
    n_permutations: int

    @cached_property
    def binned(self) -> bool:
        many = self.design.n_units > WHOLE_ROWS
        return self.calibration == "binned" or (
            self.calibration != "permutation" and many
        )

    @cached_property
    def permuted(self) -> Design:
        """The design whose units are permuted."""
        if self.binned:
            return coarsen(self.design, self.pool.seed.rng("bins"))
        return self.design

    @property
    def exhaustive(self) -> bool:
        return is_exhaustive(self.permuted, self.n_permutations)

    @cached_property
    def gain(self) -> float:
        """The factor from the sum of squares between samples to the mean MMD²."""
        sizes = self.design.sample_sizes
        return float(2 * sizes.sum() / (sizes.sum() ** 2 - (sizes**2).sum()))

    @cached_property
    def outcome(self) -> Outcome:
        return self.plan.outcome(self.method, self.evaluate(self.plan.leaves()))

    def evaluate(self, statistics: Sequence[Statistic]) -> dict[int, list[Outcome]]:
        """Evaluate statistics on this comparison's splits; the keys are their ids."""
        pool, design = self.pool, self.permuted
        forms = build_forms(statistics, pool, design)
        blocks = evaluate_splits(
            forms, design, self.n_permutations, pool.seed, pool.resources
        )
        if pool.whole and (pool.pilot.rows == pool.pilot.rows[0]).all():
            # Identical rows may still get codes that differ in their last digit.
            blocks = [np.broadcast_to(values.min(0), values.shape) for values in blocks]
        outcomes = {}
        for statistic, values in zip(statistics, blocks, strict=True):
            reported = self.gain * statistic.restore(values, design.n_samples - 1)
            outcomes[id(statistic)] = [
                Outcome(
                    name,
                    Draws.of_form(values[:, i]),
                    reported[:, i],
                    source=(statistic, i),
                )
                for i, name in enumerate(statistic.names)
            ]
        return outcomes
