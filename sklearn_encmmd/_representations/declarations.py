"""What a scikit-learn transformer has declared about itself."""

from collections.abc import Callable, Iterator
from typing import TypeGuard

import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

# In these parts of scikit-learn, whatever reads y says so in its tags. Elsewhere, the tag
# is False both for what ignores y and for what has never been asked.
_TAGGED = tuple(
    f"sklearn.{name}"
    for name in (
        *("cluster", "compose", "decomposition", "feature_extraction", "impute"),
        *("kernel_approximation", "manifold", "neighbors", "neural_network"),
        *("pipeline", "preprocessing", "random_projection"),
    )
)


def parts(value: object, frozen: bool = False) -> Iterator[object]:
    """Yield a value and all parameters within it, inside frozen ones only if asked."""
    yield value
    inner: list[object] = []
    if isinstance(value, FrozenEstimator):
        inner = [value.estimator] * frozen
    elif isinstance(value, list | tuple):
        inner = list(value)
    elif hasattr(value, "get_params") and not isinstance(value, type):
        inner = list(value.get_params(deep=False).values())
    for part in inner:
        yield from parts(part, frozen)


def _learners(value: object) -> list[BaseEstimator]:
    """List what `fit` would train."""
    return [
        part
        for part in parts(value)
        if hasattr(part, "fit") and not isinstance(part, type | FrozenEstimator)
    ]


def _declared(learner: BaseEstimator) -> bool | None:
    if hasattr(learner, "uses_labels"):
        return bool(learner.uses_labels)
    tags = get_tags(learner) if hasattr(learner, "__sklearn_tags__") else None
    # SelectKBest and its kin may go without labels, but not with their usual scores.
    if (tags and tags.target_tags.required) or hasattr(learner, "score_func"):
        return True
    known = type(learner).__module__.startswith(_TAGGED)
    stateless = tags is not None and not tags.requires_fit
    return False if known or stateless or type(learner) is VarianceThreshold else None


def uses_labels(value: object) -> bool | None:
    """Tell whether fitting `value` reads y. None means that some part has not said."""
    answers = {_declared(learner) for learner in _learners(value)}
    return True if True in answers else None if None in answers else False


def may_disguise_rows(value: object) -> bool:
    """Tell whether `fit_transform` may give other codes than `transform` later does.

    A cross-fitted step, such as TargetEncoder, does so by design.
    """
    plain = TransformerMixin.fit_transform
    plain = getattr(plain, "__wrapped__", plain)
    for learner in _learners(value):
        method = getattr(type(learner), "fit_transform", plain)
        while hasattr(method, "__wrapped__"):  # set_output wraps it in every class
            method = method.__wrapped__
        if method is not plain and _declared(learner) is not False:
            return True
    return False


def takes_tables(transformer: BaseEstimator, pictures: bool = False) -> bool:
    """Tell whether a transformer wants the raw rows of a table or of files, not numbers."""
    while isinstance(transformer, Pipeline | FrozenEstimator):
        if isinstance(transformer, Pipeline):
            transformer = transformer.steps[0][1]
        elif pictures:
            transformer = transformer.estimator
        else:
            return True
    if isinstance(transformer, ColumnTransformer):
        return True
    if not hasattr(transformer, "__sklearn_tags__"):
        return False
    tags = get_tags(transformer).input_tags
    return tags.string or tags.categorical


def is_function(value: object) -> TypeGuard[Callable[..., object]]:
    """Tell whether an encoder is a plain function, rather than a module or an estimator."""
    return callable(value) and not (
        isinstance(value, type | torch.nn.Module) or is_transformer(value)
    )


def is_transformer(value: object) -> bool:
    methods = "fit", "transform", "get_params"
    return not isinstance(value, type) and all(hasattr(value, m) for m in methods)
