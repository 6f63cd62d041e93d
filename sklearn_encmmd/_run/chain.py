"""Find the test inside a Pipeline, a search or a FrozenEstimator."""

from collections.abc import Sequence
from dataclasses import dataclass

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._data.datasets import Dataset, Labels, typed
from .._data.kinds import ColumnType
from .._data.reading import read
from .._data.sample import Sample
from .._encoders.representations import ByTransformer, transform_together
from .._encoders.tables import TableEncoding
from .._encoders.transformers import uses_labels
from .._engine.devices import Resources
from .._engine.references import FittedKernel
from .._members.member import Sources
from .._seeds import Seed
from .learning import Memory, Test, encode, resources_of, walk_tests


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
        return resources_of(self.test)

    @property
    def tests(self) -> list[Test]:
        """The fitted test, and all within it."""
        return [test for _, test in walk_tests(self.test)]

    @property
    def kernels(self) -> dict[str, FittedKernel]:
        """The fitted kernels, by the names of their members."""
        kernels = ((name, test._kernel) for name, test in walk_tests(self.test))
        return {name: kernel for name, kernel in kernels if kernel}

    @property
    def sources(self) -> Sources | None:
        """What the first view within the test draws on, if it has any."""
        return next((test._sources for test in self.tests if test._sources), None)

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

    @property
    def known_types(self) -> Sequence[ColumnType | None]:
        """The types of the columns that the test was fitted on, if those were a table."""
        encoding = self.memory.representation if self.is_fitted else None
        return encoding.known_types if isinstance(encoding, TableEncoding) else ()

    def inputs(self, datasets: Sequence[Dataset], seed: Seed) -> list[Dataset]:
        """Return what the test is given, with tables typed as it knows them."""
        return typed(self.transform(datasets, seed), self.known_types)

    def encode(self, data: Dataset) -> Sample:
        """Turn rows like the caller's into the floats that the kernel takes."""
        seed = Seed(0)  # one sample by itself is not shuffled
        return encode(self.test, self.transform([data], seed), seed)[0]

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
