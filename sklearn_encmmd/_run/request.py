"""The samples and options of one call, and the ways to get an estimator ready for them."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, clone

from .._backend.notes import note
from .._backend.seeds import Seed
from .._data.datasets import Dataset, stack
from .._designs.dependence import Dependence
from .._representations.fitting import seed_unseeded
from .._representations.raw import shuffled
from .chain import Chain
from .run import Run
from .test import MAX_POOLED_ROWS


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
