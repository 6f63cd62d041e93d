"""What a scikit-learn transformer declares about itself, and how we fit one."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeGuard

import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._data.arrays import require_row_shape
from .._data.datasets import Dataset
from .._data.reading import read
from .._data.schema import Schema
from .._seeds import Seed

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
        inner = [value.estimator] if frozen else []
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
    if True in answers:
        return True
    return None if None in answers else False


def may_disguise_rows(value: object) -> bool:
    """Tell whether `fit_transform` may give other codes than `transform` later does.

    A cross-fitted step, such as TargetEncoder, does so by design.
    """
    # set_output wraps this method in every class, so the wrappers are taken off.
    plain = inspect.unwrap(TransformerMixin.fit_transform)
    for learner in _learners(value):
        method = inspect.unwrap(getattr(type(learner), "fit_transform", plain))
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


@contextmanager
def all_or_nothing(estimator: BaseEstimator) -> Iterator[None]:
    """Leave the estimator as it was if the block fails or is interrupted."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


def record_input(estimator: BaseEstimator, data: Dataset) -> None:
    """Set `feature_names_in_` and `n_features_in_`, as scikit-learn expects of fit."""
    validate_data(estimator, data.native, skip_check_array=True, ensure_2d=False)
    estimator.n_features_in_ = data.width


def read_like_fit(estimator: BaseEstimator, value: object, schema: Schema) -> Dataset:
    """Read the X of `transform` or `score`, with scikit-learn's checks of its names."""
    validate_data(estimator, value, reset=False, skip_check_array=True, ensure_2d=False)
    data = read(value, "X", schema.labels, min_rows=1, allow_1d=False)
    require_row_shape(data, schema.row_shape, type(estimator).__name__)
    return data


def fit_transformer(
    transformer: BaseEstimator, rows: ArrayLike, seed: Seed
) -> BaseEstimator:
    """Fit a clone of an encoder without labels, or return a frozen one as it is."""
    if isinstance(transformer, FrozenEstimator):
        check_is_fitted(transformer.estimator)
        return transformer
    fitted = seed_unseeded(clone(transformer), seed)
    try:
        fitted.fit(rows)
    except (TypeError, ValueError) as error:
        if not uses_labels(transformer):
            raise
        raise ValueError(
            f"The encoder, {transformer!r}, learns from labels, and an encoder is given "
            "none. Put it before the test in a Pipeline, and pass that to two_sample_test."
        ) from error
    return fitted


def seed_unseeded(estimator: BaseEstimator, seed: Seed) -> BaseEstimator:
    """Seed every part of a clone that would otherwise use NumPy's global generator."""
    for name, value in sorted(estimator.get_params().items()):
        if name.rpartition("__")[2] == "random_state" and value is None:
            estimator.set_params(**{name: seed.integer(name)})
        is_splitter = hasattr(value, "get_n_splits")
        if is_splitter and getattr(value, "random_state", 0) is None:
            value.random_state = seed.integer(name)
    return estimator
