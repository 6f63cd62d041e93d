"""Find the test inside a Pipeline, a search or a FrozenEstimator."""

from collections.abc import Sequence
from dataclasses import dataclass

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._backend.device import Resources
from .._backend.sample import Sample
from .._backend.seeds import Seed
from .._data.datasets import Dataset, Labels
from .._data.reading import read
from .._representations.declarations import uses_labels
from .._representations.raw import ByTransformer, transform_together
from .._representations.tables import TableEncoding
from .._representations.views.plans import Sources
from .._statistics.fitted import FittedKernel
from .test import Memory, Test


@dataclass(frozen=True)
class Chain:
    """An estimator, as the steps that transform the rows and the test that follows."""

    steps: list[BaseEstimator]
    test: Test
    searches: list[BaseEstimator]

    @classmethod
    def of(cls, estimator: BaseEstimator) -> "Chain":
        steps, searches, part = [], [], estimator
        while not isinstance(part, Test):
            if isinstance(part, FrozenEstimator):
                part = part.estimator
            elif isinstance(part, Pipeline):
                steps += active_steps(part.steps[:-1])
                part = part.steps[-1][1]
            elif hasattr(part, "refit") and hasattr(part, "estimator"):
                if not part.refit:
                    raise ValueError(
                        "A search needs refit=True, to have an estimator to test."
                    )
                searches.append(part)
                part = getattr(part, "best_estimator_", part.estimator)
            else:
                raise ValueError(
                    "estimator must be one of this package's tests, or a Pipeline or "
                    f"search that ends in one; got {part!r}. To test more than two "
                    "samples, call test(X, Y, Z) on a fitted test."
                )
        return cls(steps, part, searches)

    @property
    def is_fitted(self) -> bool:
        searched = all(hasattr(search, "best_estimator_") for search in self.searches)
        return searched and hasattr(self.test, "_memory")

    @property
    def memory(self) -> Memory:
        return self.test._memory

    @property
    def resources(self) -> Resources:
        return self.test._resources()

    @property
    def tests(self) -> list[Test]:
        """The fitted test, and all within it."""
        return [self.test, *self.test._members()]

    @property
    def kernels(self) -> dict[str, FittedKernel]:
        return self.test._kernels()

    @property
    def view_sources(self) -> list[Sources]:
        return self.test._view_sources()

    @property
    def uses_labels(self) -> bool | None:
        """Whether fitting reads y. None means that some step has not said."""
        return bool(self.searches) or uses_labels(self.steps)

    @property
    def labels(self) -> Labels | None:
        """The labels of the columns that the estimator was fitted on, if any."""
        if not self.is_fitted:
            return None
        if not self.steps:
            return self.memory.schema.labels
        names = getattr(self.steps[0], "feature_names_in_", None)
        return None if names is None else list(names)

    @property
    def cell_labels(self) -> Labels | None:
        """The labels of the pool's cells, if those are the caller's own."""
        made = self.steps or isinstance(self.memory.representation, ByTransformer)
        return None if made else self.memory.schema.labels

    def transform(self, datasets: Sequence[Dataset], seed: Seed) -> list[Dataset]:
        """Pass samples through the steps, and match their columns to the test's."""
        outputs = transform_together(self.steps, datasets, seed)
        labels = self.memory.schema.labels
        return [read(data, data.name, labels, min_rows=1) for data in outputs]

    def encode(self, data: Dataset) -> Sample:
        """Turn rows like the caller's into the floats that the kernel takes."""
        seed = Seed(0)  # one sample by itself is not shuffled
        return self.test._encode(self.transform([data], seed), seed)[0]

    def feature_names(self, labels: Labels | None) -> list[str] | None:
        """Name those floats, given the labels of the caller's columns, if they have names."""
        representation = self.memory.representation
        if isinstance(representation, TableEncoding):
            return representation.feature_names
        steps = list(self.steps)
        if isinstance(representation, ByTransformer):
            steps.append(representation.transformer)
        names = None if labels is None else list(map(str, labels))
        try:
            for step in steps:
                names = list(step.get_feature_names_out(names))
        except (AttributeError, ValueError):  # a step does not name its output
            return None
        # Without labels to start from, only a vectoriser has names of its own.
        has_columns = bool(steps) and hasattr(steps[0], "n_features_in_")
        return None if labels is None and has_columns else names


def active_steps(steps: Sequence[tuple[str, BaseEstimator]]) -> list[BaseEstimator]:
    return [step for _, step in steps if step not in (None, "passthrough")]
