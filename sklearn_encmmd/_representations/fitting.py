"""What the fit methods share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from .._backend.sample import Sample
from .._backend.seeds import Seed
from .._data import frames
from .._data.arrays import as_sample, require_row_shape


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


def learn_input(estimator: Any, value: Any, name: str) -> Sample:
    """Convert the data given to fit, and record its shape and column names."""
    sample = as_sample(value, name)
    validate_data(estimator, value, skip_check_array=True, ensure_2d=False)
    estimator.n_features_in_ = sample.width
    estimator._row_shape = sample.row_shape
    # Unlike feature_names_in_, this also holds labels that are not strings.
    estimator._columns = list(value.columns) if frames.is_frame(value) else None
    return sample


def check_input(estimator: Any, value: Any, name: str = "X") -> Sample:
    """Convert the data given to a fitted estimator, and compare it with fit's."""
    check_is_fitted(estimator)
    validate_data(estimator, value, reset=False, skip_check_array=True, ensure_2d=False)
    (value,) = frames.align_columns([value], [name], estimator._columns)
    sample = as_sample(value, name, min_rows=1)
    require_row_shape(sample, estimator._row_shape, type(estimator).__name__)
    return sample


def seed_unseeded(estimator: Any, seed: Seed) -> Any:
    """Seed every part of a clone that would otherwise use NumPy's global generator."""
    for name, value in sorted(estimator.get_params().items()):
        if name.rpartition("__")[2] == "random_state" and value is None:
            estimator.set_params(**{name: seed.integer(name)})
        elif (
            hasattr(value, "get_n_splits") and getattr(value, "random_state", 0) is None
        ):
            value.random_state = seed.integer(name)
    return estimator
