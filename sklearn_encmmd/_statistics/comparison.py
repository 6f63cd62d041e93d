"""Statistics of a pool, evaluated on the splits of a design and combined."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from torch import Tensor

from .._backend.pool import WHOLE_ROWS, Chunk, Pool
from .._designs.binned import N_BINS, coarsen
from .._designs.design import Design
from .._designs.permutation import evaluate_splits, is_exhaustive
from .aggregation import Draws
from .base import Statistic, build_forms
from .learned import joint_rank

Learner = Callable[[Chunk, np.ndarray], Statistic]  # takes rows with their labels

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
    adjusted: Sequence[float] = ()  # each part's p-value, allowing for the others
    means: Tensor | None = None  # of a single statistic's features, in each sample

    @classmethod
    def combine(
        cls, name: str, parts: Sequence["Outcome"], weights: Sequence[float] = ()
    ) -> "Outcome":
        shifts = np.log(weights) - np.log(max(weights)) if weights else [0] * len(parts)
        evidence = [p.draws.evidence() + s for p, s in zip(parts, shifts, strict=True)]
        draws = Draws.strongest(evidence)
        # Westfall and Young: each part is judged against the largest evidence.
        adjusted = [float(draws.share_at_least(own[0])) for own in evidence]
        return cls(name, draws, draws.values, parts, evidence, adjusted=adjusted)

    def joined(self, others: Sequence[tuple["Outcome", float]]) -> "Outcome":
        """Add outcomes that have splits of their own, each with its share of alpha."""
        own = self if self.parts else Outcome.combine(self.name, [self])
        values, shares = own.draws.values.copy(), [0.0, *(share for _, share in others)]
        pvalues = [(0, p) for p in own.adjusted]
        pvalues += [(i, other.draws.pvalue) for i, (other, _) in enumerate(others, 1)]
        count = len(values)
        ranks = [
            joint_rank(math.ceil(p * count - 1e-9), i, shares, count)
            for i, p in pvalues
        ]
        if min(ranks) != round(own.draws.pvalue * count):
            # The statistic moves to the place among the draws that has the joint p-value.
            values[0] = np.sort(values[1:])[count - min(ranks)]
        draws = replace(own.draws, values=values)
        evidence = [other.draws.evidence() + math.log(share) for other, share in others]
        adjusted = [
            draws.pvalue if r == min(ranks) else max(draws.pvalue, r / count)
            for r in ranks
        ]
        parts = [*own.parts, *(other for other, _ in others)]
        return Outcome(
            self.name, draws, values, parts, [*own.evidence, *evidence], None, adjusted
        )

    def members(self) -> tuple[Member, ...]:
        return tuple(
            Member(part.name, float(part.reported[0]), part.draws.pvalue, p)
            for part, p in zip(self.parts, self.adjusted, strict=True)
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
    learner: Learner | None = None  # makes a statistic from labelled rows

    def learners(self) -> dict[str, tuple[Learner, float]]:
        """Return the learners at any depth, each with its share of the weight."""
        if self.members is None:
            return {"": (self.learner, 1.0)} if self.learner else {}
        return {
            f"{name}, {inner}" if inner else name: (
                learner,
                share * weight / sum(self.weights),
            )
            for (name, plan), weight in zip(
                self.members.items(), self.weights, strict=True
            )
            for inner, (learner, share) in plan.learners().items()
        }

    def leaves(self) -> list[Statistic]:
        if self.members is None:
            return list(self.statistics)
        return [leaf for plan in self.members.values() for leaf in plan.leaves()]

    def outcome(self, name: str, columns: Mapping[int, list[Outcome]]) -> Outcome:
        if self.members is not None:
            used = [plan.leaves() for plan in self.members.values()]
            members = compress(self.members.items(), used)
            parts = [plan.outcome(own, columns) for own, plan in members]
            return Outcome.combine(name, parts, list(compress(self.weights, used)))
        parts = [part for leaf in self.statistics for part in columns[id(leaf)]]
        if len(parts) > 1:
            return Outcome.combine(name, parts)
        return replace(parts[0], name=name)


@dataclass(frozen=True)
class Comparison:
    """Everything that a test of one pool needs, none of it learned from the labels."""

    method: str
    plan: Plan
    pool: Pool
    design: Design
    calibration: str
    n_permutations: int
    most_permuted: int  # the units beyond which calibration="auto" means "binned"
    # On other rows, with their shares.
    learned: Sequence[tuple["Comparison", float]] = ()

    @cached_property
    def binned(self) -> bool:
        many = self.design.n_units > self.most_permuted
        return self.calibration == "binned" or (
            self.calibration != "permutation" and many
        )

    @cached_property
    def permuted(self) -> Design:
        """The design whose units are permuted."""
        if self.binned:
            # Just above the limit there are more bins, so that nothing changes abruptly.
            near = self.calibration == "auto" and self.design.n_units <= WHOLE_ROWS
            n_bins = 3 * N_BINS // 2 if near else N_BINS
            return coarsen(self.design, self.pool.seed.rng("bins"), n_bins)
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
        others = [(comparison.outcome, share) for comparison, share in self.learned]
        if leaves := self.plan.leaves():
            own = self.plan.outcome(self.method, self.evaluate(leaves))
        else:
            (own, _), *others = others
        return own.joined(others) if others else own

    def evaluate(self, statistics: Sequence[Statistic]) -> dict[int, list[Outcome]]:
        """Evaluate statistics on this comparison's splits; the keys are their ids."""
        pool, design = self.pool, self.permuted
        forms = build_forms(statistics, pool, design)
        blocks = evaluate_splits(
            forms, design, self.n_permutations, pool.seed, pool.resources
        )
        if pool.whole and pool.pilot.is_constant:
            # Identical rows may still get codes that differ in their last digit.
            blocks = [np.broadcast_to(values.min(0), values.shape) for values in blocks]
        outcomes = {}
        for statistic, form, values in zip(statistics, forms, blocks, strict=True):
            means = _means(form.sums, design) if hasattr(form, "sums") else None
            reported = self.gain * statistic.restore(values, design.n_samples - 1)
            outcomes[id(statistic)] = [
                Outcome(
                    name,
                    Draws.of_form(values[:, i]),
                    reported[:, i],
                    source=(statistic, i),
                    means=means,
                )
                for i, name in enumerate(statistic.names)
            ]
        return outcomes


def _means(sums: Tensor, design: Design) -> Tensor:
    flags = design.labels == np.arange(design.n_samples)[:, None]
    return sums.new_tensor(flags / design.sample_sizes[:, None]) @ sums
