"""The samples and options of one call, and the ways to get an estimator ready for them."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, clone

from .._backend.notes import note
from .._backend.pool import Pool
from .._backend.seeds import Seed
from .._data.datasets import Dataset, Labels, stack
from .._designs.dependence import Dependence
from .._designs.design import Design
from .._representations.fitting import seed_unseeded
from .._representations.raw import shuffled
from .._statistics.comparison import Comparison, Learner, Plan
from .chain import Chain
from .test import MAX_POOLED_ROWS

_LEARNER_ROWS = 20_000, 100_000  # to train on, and to test


@dataclass(frozen=True)
class Run:
    """A fitted estimator, and the rows and splits on which it is to be evaluated."""

    chain: Chain
    datasets: list[Dataset]  # the samples as given, less any ignored columns
    inputs: list[Dataset]  # the same after the steps
    everything: Pool  # the same as floats
    dependence: Dependence  # of the tested rows
    tested: np.ndarray | None = (
        None  # flags the rows that tuning has left, if it took any
    )
    held: np.ndarray | None = None  # flags the tested rows whose labels may not move
    refitted: bool = False
    ignored: Labels = field(default_factory=list)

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
        learned = [
            (self._learn(name, learner), share)
            for name, (learner, share) in self.plan.learners().items()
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
        return self._part(halves[0]), self._part(halves[1])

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
        return self._part(kept) if enough else self

    def _part(self, kept: np.ndarray) -> "Run":
        return replace(
            self,
            everything=self.pool.keep(kept),
            dependence=self.dependence.subset(kept),
            tested=None,
            held=None if self.held is None else self.held[kept],
        )

    def _learn(self, name: str, learner: Learner) -> Comparison:
        """Train a statistic on one half of the rows, and test it on the other."""
        if (halves := self.halves(_LEARNER_ROWS)) is None:
            raise ValueError(
                "A view that learns from labels trains on half of the rows (or groups) and "
                "tests the rest, and there are too few for that. Choose another view."
            )
        training, testing = halves[0].pool, halves[1]
        index = training.choose(_LEARNER_ROWS[0], "training")
        statistic = learner(training.take(index), training.labels[index])
        subject = f"The member {name!r}" if name else "The test"
        note(
            "trained",
            f"{subject} was trained on {len(index):,} "
            f"rows with their labels, and tested on {len(testing.pool):,} others.",
        )
        return testing.comparing(name, Plan([statistic]))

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
        )

    def diagnose(self) -> None:
        """Warn if the kernel does not suit the tested rows."""
        self.chain.test._diagnose(self.pool)


@dataclass(frozen=True)
class Request:
    """The samples, and what the caller asked for."""

    datasets: list[Dataset]
    dependence: Dependence
    seed: Seed
    options: Mapping[str, object]  # these replace parameters of the test

    def attach(self, chain: Chain, inputs: list[Dataset] | None = None) -> Run:
        """Use a fitted estimator as it is."""
        inputs = inputs or chain.transform(self.datasets, self.seed)
        test = copy.copy(chain.test)
        test.__dict__.update(self.options)
        pool = test._pool(inputs)
        return Run(
            replace(chain, test=test), self.datasets, inputs, pool, self.dependence
        )

    def fit(self, estimator: BaseEstimator, with_labels: bool | None) -> Run:
        """Fit a clone: on the pool without labels, or with them on half of the rows.

        Where it is not known whether labels are needed, none are given unless that fails.
        """
        if with_labels:
            return self._tune(*self._unfitted(estimator))
        unfitted, chain = self._unfitted(estimator)
        if not chain.steps:
            pool = chain.test._learn_from_pool(self.datasets)
            return Run(chain, self.datasets, self.datasets, pool, self.dependence)
        try:
            # Steps see every row, so that no category is new to them.
            unfitted.fit(shuffled(self.datasets, self.seed, "pool")[0].native)
        except (TypeError, ValueError, IndexError, AttributeError):
            if with_labels is not None:
                raise
            return self.fit(estimator, with_labels=True)
        return self._attach_own(unfitted)

    def _unfitted(self, estimator: BaseEstimator) -> tuple[BaseEstimator, Chain]:
        estimator = seed_unseeded(clone(estimator), self.seed)
        chain = Chain.of(estimator)
        if chain.is_fitted:
            raise ValueError(
                "The test is frozen, so it cannot be refitted, but it has learned from the "
                "rows that it is to test, or from other columns. Fit it on separate rows."
            )
        chain.test.__dict__.update(self.options)
        return estimator, chain

    def _tune(self, estimator: BaseEstimator, chain: Chain) -> Run:
        sizes = list(map(len, self.datasets))
        labels = np.repeat(np.arange(len(sizes)), sizes)
        tuning = self.dependence.half(labels, self.seed.rng("half"))
        for half in tuning, ~tuning:
            if np.bincount(labels[half], minlength=len(sizes)).min() < 2:
                raise ValueError(
                    "An estimator that learns from labels is tuned on half of the rows "
                    "(or groups) and tests the rest, and there are too few for that. Fit "
                    "it on separate data first, or use a test that needs no tuning."
                )
        order = self.seed.rng("pool").permutation(np.flatnonzero(tuning))[
            :MAX_POOLED_ROWS
        ]
        extras = {}
        if self.dependence.groups is not None and _splits_by_group(estimator):
            extras["groups"] = self.dependence.groups[order]
            if get_config()["enable_metadata_routing"]:
                chain.test.set_score_request(groups=True)
        estimator.fit(stack(self.datasets).take(order).native, labels[order], **extras)
        note(
            "tuned",
            f"The estimator learns from labels, so {tuning.sum():,} rows were set aside "
            "to tune it, and only the others were tested.",
        )
        run = self._attach_own(estimator)
        return replace(run, tested=~tuning, dependence=self.dependence.subset(~tuning))

    def _attach_own(self, estimator: BaseEstimator) -> Run:
        """Attach an estimator that we have just fitted, whose rows need no looking for."""
        chain = Chain.of(estimator)
        chain.test._remember(replace(chain.memory, fingerprints=None))
        inputs = chain.transform(self.datasets, self.seed)
        if not chain.memory.representation.covers(inputs):
            # Rows that tuning did not see have missing cells. The kernel reads no labels.
            chain.test._learn_from_pool(inputs)
        return self.attach(chain, inputs)


def _splits_by_group(search: BaseEstimator) -> bool:
    splitter = getattr(search, "cv", None)
    routing = getattr(splitter, "get_metadata_routing", None)
    return routing is not None and bool(routing().consumes("split", ["groups"]))
