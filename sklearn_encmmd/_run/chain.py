"""Find the test inside a Pipeline, a search or a FrozenEstimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from .._estimators.base import BaseMMDTest


@dataclass(frozen=True)
class Anatomy:
    """An estimator, as the steps that transform the rows and the test that follows."""

    steps: list[Any]
    test: BaseMMDTest
    searches: list[Any]

    @classmethod
    def of(cls, estimator: Any) -> "Anatomy":
        steps, searches, part = [], [], estimator
        while not isinstance(part, BaseMMDTest):
            if isinstance(part, FrozenEstimator):
                part = part.estimator
            elif isinstance(part, Pipeline):
                steps += [
                    s for _, s in part.steps[:-1] if s not in (None, "passthrough")
                ]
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
        try:
            check_is_fitted(self.test)
        except NotFittedError:
            return False
        return all(hasattr(search, "best_estimator_") for search in self.searches)

    @property
    def learns_from_labels(self) -> bool:
        # SelectKBest and its kin do not declare that they need labels.
        return bool(self.searches) or any(
            get_tags(part).target_tags.required or hasattr(part, "score_func")
            for step in self.steps
            for part in _parts(step)
        )

    @property
    def takes_any_units(self) -> bool:
        """Whether columns may be rescaled and added before the estimator sees them."""
        return not self.steps and not any(
            isinstance(value, torch.nn.Module | FrozenEstimator)
            or (name.endswith("bandwidth") and not isinstance(value, str))
            for name, value in self.test.get_params().items()
        )

    @property
    def columns(self) -> Sequence[Any] | None:
        """The labels of the columns that the estimator was fitted on, if any."""
        if not self.steps:
            return self.test._columns
        return getattr(self.steps[0], "feature_names_in_", None)

    def hides_rows_of_sizes(self, sizes: Sequence[int]) -> bool:
        """Tell whether samples of these sizes may be rows that fit saw in another guise.

        A TargetEncoder's fit_transform is not its transform, so only sizes can tell.
        """
        classes = getattr(self.test._fingerprints, "classes", None)
        if classes is None or sorted(np.bincount(classes)) != sorted(sizes):
            return False
        parts = [part for step in self.steps for part in _parts(step)]
        return any(isinstance(part, TargetEncoder) for part in parts)

    def transform(self, rows: Any) -> Any:
        for step in self.steps:
            rows = step.transform(rows)
        return rows


def _parts(step: Any) -> list[Any]:
    """List a step and the estimators within it, but for those that will not be fitted."""
    if isinstance(step, FrozenEstimator) or not hasattr(step, "get_params"):
        return []
    parts = [step, *step.get_params().values()]
    return [
        part
        for part in parts
        if hasattr(part, "__sklearn_tags__")
        and not isinstance(part, type | FrozenEstimator)
    ]
