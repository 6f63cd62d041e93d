"""A fitted estimator with its samples: what a hypothesis is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._data.datasets import Dataset, Labels
from .._engine.comparison import Comparison, Outcome, Plan
from .._engine.dependence import Dependence
from .._engine.designs import Design
from .._engine.pool import Pool
from .._engine.tallies import TallyScan
from .budget import Counted
from .chain import Chain
from .diagnostics import check_kernel
from .learning import walk_tests
from .overlap import Overlap


@dataclass(frozen=True)
class Run:
    """A fitted estimator, and the rows and splits on which it is to be evaluated."""

    chain: Chain
    datasets: list[Dataset]  # the samples as given, less any ignored columns
    inputs: list[Dataset]  # the same after the steps
    everything: Pool  # the same as floats, including any rows that are not tested
    dependence: Dependence  # of the tested rows
    # Flags on the rows to test, if some were used for tuning or are in both samples.
    tested: np.ndarray | None = None
    held: np.ndarray | None = None  # flags the tested rows whose labels may not move
    # The plan once its learners are trained, and flags on the rows that trained them.
    trained: tuple[Plan, np.ndarray] | None = None
    refitted: bool = False
    overlap: Overlap | None = None
    counted: Counted | None = None  # set if only some of the rows are tested here
    unread: Sequence[Dataset] = ()  # the samples with their ignored columns
    ignored: Labels = field(default_factory=list)
    seed: int = 0  # as `random_state`, it repeats the call

    @cached_property
    def pool(self) -> Pool:
        """The tested rows."""
        if self.tested is None:
            return self.everything
        return self.everything.keep(self.tested)

    @cached_property
    def design(self) -> Design:
        design = self.dependence.design(self.pool.labels, self.pool.order)
        if self.held is None:
            return design
        return design.holding(self.pool.arrange(self.held))

    @cached_property
    def plan(self) -> Plan:
        return self.chain.test._plan(self.pool)

    @cached_property
    def comparison(self) -> Comparison:
        """The test's own statistics, on its splits."""
        plan, design = self.plan, self.design
        if self.trained:
            plan, training_rows = self.trained
            design = design.holding(self.pool.arrange(training_rows))
        if not plan.leaves():
            raise ValueError(
                f"{self.chain.test!r} finds nothing to compare, as the samples have no cells "
                "of the kind that it looks at. Choose another view."
            )
        return replace(self.comparing(plan), design=design)

    @cached_property
    def counts(self) -> TallyScan | None:
        return self.counted.scan(self.comparison) if self.counted else None

    @cached_property
    def outcome(self) -> Outcome:
        """What the members make of the tested rows, and the counts of all rows."""
        outcome = self.comparison.outcome
        if not (self.counted and self.counts):
            return outcome
        # The counts are one more member. The fewer rows the others see, the more it weighs.
        weight = sum(outcome.weights) * (1 - self.counted.share_held)
        parts = [*outcome.parts, self.counts.outcome("counts")]
        return Outcome.combine(outcome.name, parts, [*outcome.weights, weight])

    @property
    def sizes(self) -> tuple[int, ...]:
        """How many rows of each sample count in the verdict."""
        samples = self.counted.samples if self.counted else self.pool.samples
        return tuple(map(len, samples))

    def at_most(self, count: int) -> "Run":
        """Keep a random `count` of the tested rows, and some of each sample."""
        if len(self.pool) <= count:
            return self
        kept = np.zeros(len(self.pool), bool)
        # A small sample keeps more than its share, as it limits the power.
        kept[np.concatenate(self.pool.choose_from_each(count // 2, "subset"))] = True
        if self.dependence.groups is not None:
            groups = self.dependence.groups
            order = self.pool.seed.rng("subset").permutation(groups.max() + 1)
            kept = np.isin(groups, order[np.bincount(groups)[order].cumsum() <= count])
        fewest = min(flags.sum() for flags in self.pool.by_sample(kept))
        return self.part(kept) if fewest > 1 else self

    def matched(self) -> "Run":
        """Keep pairs of rows from the same stratum, so that the samples have one mix."""
        assert self.dependence.given is not None
        rng = self.pool.seed.rng("pairs")
        pairs = self.dependence.given.pairs(self.pool.labels, rng)
        dependence = Dependence(pairs[pairs >= 0], paired=True)
        return replace(self.part(pairs >= 0), dependence=dependence)

    def with_rows(self, index: list[np.ndarray]) -> "Run":
        return self.part(np.isin(np.arange(len(self.pool)), np.concatenate(index)))

    def part(self, kept: np.ndarray) -> "Run":
        """Keep the flagged ones of the tested rows. `datasets` and `inputs` stay whole."""
        return replace(
            self,
            everything=self.pool.keep(kept),
            dependence=self.dependence.subset(kept),
            tested=None,
            trained=None,
            counted=None,
            held=None if self.held is None else self.held[kept],
        )

    def comparing(self, plan: Plan) -> Comparison:
        """Set up other statistics than the test's own, with its settings."""
        test = self.chain.test
        return Comparison(
            type(test).__name__,
            plan,
            self.pool,
            self.design,
            test.calibration,
            int(test.n_permutations),
            test._most_permuted,
        )

    def diagnose(self) -> None:
        """Warn if the kernel does not suit the tested rows."""
        # One default member with a poor kernel does no harm, as the others make up for it.
        for name, test in walk_tests(self.chain.test, defaults=False):
            if test._kernel:
                check_kernel(test._kernel, self.pool, is_member=bool(name))
