"""Statistics of a pool, evaluated on the splits of a design and combined."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from torch import Tensor

from .designs import N_BINS, Design, coarsen
from .draws import Draws, Scan
from .forms import Form, Statistic, build_forms
from .pool import WHOLE_ROWS, Chunk, Pool
from .splits import evaluate_splits, is_exhaustive

Learner = Callable[[Chunk, np.ndarray], Statistic]  # takes rows with their labels

_EVIDENCE_ROUNDING = 2e-3
CALIBRATIONS = ("auto", "permutation", "binned", "asymptotic")


class MemberResult(NamedTuple):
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
    weights: Sequence[float] = ()  # of the parts, if they are not all alike
    evidence: Sequence[np.ndarray] = ()  # of each part, on every split
    adjusted: Sequence[float] = ()  # each part's p-value, allowing for the others
    source: tuple[Statistic, int] | None = None  # a single statistic, and its column
    means: Tensor | None = None  # of a single statistic's features, in each sample

    @classmethod
    def combine(
        cls, name: str, parts: Sequence["Outcome"], weights: Sequence[float] = ()
    ) -> "Outcome":
        shifts = np.log(weights) - np.log(max(weights)) if weights else [0] * len(parts)
        evidence = [p.draws.evidence() + s for p, s in zip(parts, shifts, strict=True)]
        scan = Scan.of(evidence, _EVIDENCE_ROUNDING)
        adjusted = scan.adjusted([values[0] for values in evidence]).tolist()
        draws = scan.largest
        return cls(name, draws, draws.values, parts, weights, evidence, adjusted)

    def members(self) -> tuple[MemberResult, ...]:
        return tuple(
            MemberResult(part.name, float(part.reported[0]), part.draws.pvalue, p)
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

    @property
    def learns(self) -> bool:
        """Whether any part has yet to be trained on labelled rows."""
        members = (self.members or {}).values()
        return self.learner is not None or any(plan.learns for plan in members)

    def trained(self, chunk: Chunk, labels: np.ndarray) -> "Plan":
        if self.members is None:
            return Plan([self.learner(chunk, labels)]) if self.learner else self
        plans = self.members.items()
        return replace(self, members={n: p.trained(chunk, labels) for n, p in plans})

    def leaves(self) -> list[Statistic]:
        if self.members is None:
            return list(self.statistics)
        return [leaf for plan in self.members.values() for leaf in plan.leaves()]

    def outcome(self, name: str, columns: Mapping[int, list[Outcome]]) -> Outcome:
        if self.members is not None:
            used = [plan.leaves() for plan in self.members.values()]
            members = compress(self.members.items(), used)
            parts = [plan.outcome(member, columns) for member, plan in members]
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

    @cached_property
    def binned(self) -> bool:
        if self.calibration in ("binned", "permutation"):
            return self.calibration == "binned"
        return self.design.n_units > self.most_permuted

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
        return self.plan.outcome(self.method, self.evaluate(self.plan.leaves()))

    @cached_property
    def observed(self) -> Tensor:
        """The weights of the observed split, as a form takes them."""
        design = self.permuted
        return design.contrasts(design.labels[None], self.pool.resources.device)

    def forms(self, statistics: Sequence[Statistic]) -> list[Form]:
        return build_forms(statistics, self.pool, self.permuted)

    def on_splits(self, forms: Sequence[Form]) -> list[np.ndarray]:
        """Return each form's values, with a row for each split and the observed one first."""
        pool, count = self.pool, self.n_permutations
        return evaluate_splits(forms, self.permuted, count, pool.seed, pool.resources)

    def evaluate(self, statistics: Sequence[Statistic]) -> dict[int, list[Outcome]]:
        """Evaluate statistics on this comparison's splits; the keys are their ids."""
        pool, design = self.pool, self.permuted
        blocks = self.on_splits(forms := self.forms(statistics))
        if pool.whole and pool.pilot.is_constant:
            # Identical rows may still get codes that differ in their last digit.
            blocks = [np.broadcast_to(values.min(0), values.shape) for values in blocks]
        elif pool.whole and design.contexts is None and not pool.unshared:
            # The samples are copies, so no split may come out below the observed one. Yet a
            # row that is a landmark has slightly other features than its copy.
            blocks = [np.vstack([values.min(0), values[1:]]) for values in blocks]
        outcomes = {}
        for statistic, form, values in zip(statistics, forms, blocks, strict=True):
            means = _means(form.sums, design) if hasattr(form, "sums") else None
            reported = self.gain * statistic.restore(values, design.n_samples - 1)
            draws = list(map(Draws.of_form, values.T))
            outcomes[id(statistic)] = [
                Outcome(
                    name, draws[i], reported[:, i], source=(statistic, i), means=means
                )
                for i, name in enumerate(statistic.names)
            ]
        return outcomes


def _means(sums: Tensor, design: Design) -> Tensor:
    flags = design.labels == np.arange(design.n_samples)[:, None]
    return sums.new_tensor(flags / design.sample_sizes[:, None]) @ sums
