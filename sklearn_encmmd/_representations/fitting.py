"""What the fit methods share."""

from collections.abc import Iterator
from contextlib import contextmanager

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from .._backend.seeds import Seed
from .._data.arrays import require_row_shape
from .._data.datasets import Dataset
from .._data.reading import Schema, read
from .declarations import uses_labels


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
        elif (
            hasattr(value, "get_n_splits") and getattr(value, "random_state", 0) is None
        ):
            value.random_state = seed.integer(name)
    return estimator
