"""A fitted estimator with its samples: what a hypothesis is given."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._backend.notes import note
from .._backend.pool import Pool
from .._data.datasets import Dataset, Labels
from .._designs.dependence import Dependence
from .._designs.design import Design
from .._statistics.comparison import Comparison, Learner, Plan
from .chain import Chain

_LEARNER_ROWS = 20_000, 100_000  # to train on, and to test


@dataclass(frozen=True)
class Run:
    """A fitted estimator, and the rows and splits on which it is to be evaluated."""

    chain: Chain
    datasets: list[Dataset]  # the samples as given, less any ignored columns
    inputs: list[Dataset]  # the same after the steps
    everything: Pool  # the same as floats
    dependence: Dependence  # of the tested rows
    # Flags the rows that tuning has left, if it took any.
    tested: np.ndarray | None = None
    held: np.ndarray | None = None  # flags the tested rows whose labels may not move
    refitted: bool = False
    ignored: Labels = field(default_factory=list)
    seed: int = 0  # as `random_state`, it repeats the call

    @cached_property
    def pool(self) -> Pool:
        """The tested rows."""
        return (
            self.everything
            if self.tested is None
            else self.everything.keep(self.tested)
        )

    @cached_property
    def design(self) -> Design:
        design = self.dependence.design(self.pool)
        return (
            design
            if self.held is None
            else design.holding(self.pool.arrange(self.held))
        )

    @cached_property
    def plan(self) -> Plan:
        return self.chain.test._plan(self.pool)

    @cached_property
    def comparison(self) -> Comparison:
        # A learner would learn the samples' mixes of strata, which are not to count.
        learners = {} if self.dependence.given else self.plan.learners()
        halves = self.halves(_LEARNER_ROWS) if learners else None
        if learners and not (halves or self.plan.leaves()):
            raise ValueError(
                "A view that learns from labels trains on half of the rows (or groups) and "
                "tests the rest, and there are too few for that. Choose another view."
            )
        learned = [
            (_learn(name, learner, *halves), share)
            for name, (learner, share) in learners.items()
            if halves
        ]
        if not (learned or self.plan.leaves()):
            raise ValueError(
                f"{self.chain.test!r} finds nothing to compare, as the samples have no cells "
                "of the kind that it looks at. Choose another view."
            )
        comparison = self.comparing(type(self.chain.test).__name__, self.plan)
        if len(learned) == 1 and not self.plan.leaves():
            return replace(learned[0][0], method=comparison.method)
        return replace(comparison, learned=learned)

    def halves(self, most: tuple[int, int]) -> tuple["Run", "Run"] | None:
        """Split the tested rows in two, with dependent rows together, if they are enough.

        Of independent rows, each half has at `most` so many.
        """
        pool, rng = self.pool, self.pool.seed.rng("halves")
        first = self.dependence.half(pool.labels, rng)
        halves = [first, ~first]
        for half, count in zip(halves, most, strict=True):
            if self.dependence.groups is None and half.sum() > count:
                for label, size in enumerate(pool.sizes):
                    own = rng.permutation(np.flatnonzero(half & (pool.labels == label)))
                    half[own[max(count // 8, count * size // len(pool)) :]] = False
            if np.bincount(pool.labels[half], minlength=len(pool.sizes)).min() < 2:
                return None
        return self.part(halves[0]), self.part(halves[1])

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
        enough = (
            np.bincount(self.pool.labels[kept], minlength=len(self.pool.sizes)).min()
            > 1
        )
        return self.part(kept) if enough else self

    def split(self, share: float) -> tuple["Run", "Run"] | None:
        """Split independent rows in two, with a `share` of each sample in the first part."""
        rng, first = self.pool.seed.rng("split"), []
        for size in self.pool.sizes:
            if size < 4:
                return None
            first.append(rng.permutation(size) < min(size - 2, max(2, share * size)))
        return self.part(np.concatenate(first)), self.part(~np.concatenate(first))

    def matched(self) -> "Run":
        """Keep pairs of rows from the same stratum, so that the samples have one mix."""
        assert self.dependence.given is not None
        pairs = self.dependence.given.pairs(
            self.pool.labels, self.pool.seed.rng("pairs")
        )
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
            held=None if self.held is None else self.held[kept],
        )

    def comparing(self, name: str, plan: Plan) -> Comparison:
        """Set up other statistics than the test's own, with its settings."""
        test = self.chain.test
        return Comparison(
            name,
            plan,
            self.pool,
            self.design,
            test.calibration,
            int(test.n_permutations),
            test._most_permuted,
        )

    def diagnose(self) -> None:
        """Warn if the kernel does not suit the tested rows."""
        self.chain.test._diagnose(self.pool)


def _learn(name: str, learner: Learner, training: Run, testing: Run) -> Comparison:
    """Train a statistic on one half of the rows, and test it on the other."""
    index = training.pool.choose(_LEARNER_ROWS[0], "training")
    statistic = learner(training.pool.take(index), training.pool.labels[index])
    subject = f"The member {name!r}" if name else "The test"
    note(
        "trained",
        f"{subject} was trained on {len(index):,} rows with their labels, and tested on "
        f"{len(testing.pool):,} others.",
    )
    return testing.comparing(name, Plan([statistic]))
