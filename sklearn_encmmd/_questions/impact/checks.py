"""Read the rows and their labels, and refuse those that would give a wrong answer."""

from dataclasses import replace

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..._data.columns import RawColumn
from ..._data.datasets import Columns, Dataset, RawTable, stack
from ..._notes import warn
from .inputs import Inputs
from .scoring import Predictions

_N_NEIGHBOURS = 4
_LEAST_Z = -4  # Held-out rows fall below this less than once in 30,000 times.


def pooled(old: Dataset, new: Dataset) -> Dataset:
    """Stack the rows for the model. pandas would turn unequal categories into strings."""
    data = stack([old, new])
    if not (isinstance(old, RawTable) and isinstance(data, RawTable)):
        return data
    lost = [
        column.cast(nw.Categorical)
        for column in data.frame.iter_columns()
        if column.dtype != old.frame.schema[column.name] == nw.Categorical
    ]
    return replace(data, frame=data.frame.with_columns(lost)) if lost else data


def with_columns(data: Dataset) -> Dataset:
    """Read an array as a table, so that it too may hold gaps and words."""
    if data.columns is not None:
        return data
    if sparse.issparse(data.native) or len(data.shape) != 2:
        raise ValueError(
            f"{data.name} must be a data frame, a dense 2-D array or a list of texts. Pass "
            "the raw rows, and a Pipeline that encodes them as the model."
        )
    columns = [
        RawColumn(i, data.name, "number", cells)
        if data.is_numeric
        else RawColumn.of_objects(cells.tolist(), i, data.name)
        for i, cells in enumerate(np.asarray(data.native).T)
    ]
    return Columns(data.name, columns)


def read_labels(
    labels: ArrayLike, name: str, data: Dataset, predictions: Predictions
) -> np.ndarray:
    y = np.asarray(labels)
    if y.shape[:1] != (len(data),):
        raise ValueError(
            f"{name} must have a label for each of the {len(data):,} rows of {data.name}, "
            f"but its shape is {y.shape}."
        )
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if RawColumn.of_objects(y.ravel().tolist(), name, data.name).missing.any():
        raise ValueError(
            f"{name} has missing labels. Leave those rows out of {data.name} and {name}."
        )
    # Scorers take words far more quickly as strings than as objects.
    y = np.array(y.tolist()) if y.dtype == object else y
    classes = predictions.classes
    if classes is not None and not predictions.as_numbers(y).any():
        raise ValueError(
            f"{name} has labels such as {y.tolist()[0]!r}, but the model's classes are "
            f"{classes.tolist()[:10]}. Write them as the model knows them."
        )
    return y


def require_held_out(
    predictions: Predictions, inputs: Inputs, y: np.ndarray, rng: np.random.Generator
) -> None:
    """Look for signs that the model was trained on the old rows.

    On fresh rows, neighbours share the model's bias, so their errors agree or are unrelated.
    A model that was pulled towards one row's label errs the other way on its neighbours.
    """
    n, labels = len(y), predictions.as_numbers(y)
    rows, errors = rng.permutation(n)[:4000], labels - predictions.outputs[:n]
    nearest, _ = inputs.nearest(rows, rng, count=_N_NEIGHBOURS, n_searched=50_000)
    advice = "Pass old rows that were held out of its training, or the old score is too good."
    is_hard = (labels[rows] != labels[nearest[:, 0]]).any(1)
    if is_hard.sum() >= 20 and errors[rows[is_hard]].any(1).mean() < 0.05:
        message = (
            "The model gives the labels of X exactly, as if it was trained on them."
        )
        warn("training_rows", f"{message} {advice}")
    errors = errors.clip(*np.quantile(errors, [0.05, 0.95], axis=0))
    errors -= errors.mean(0)
    products = (errors[rows, None] * errors[nearest]).sum(2) / range(
        1, _N_NEIGHBOURS + 1
    )
    # Two rows that are each other's neighbours make one term.
    ends = np.minimum(rows[:, None], nearest), np.maximum(rows[:, None], nearest)
    pairs = np.unique((ends[0] * n + ends[1]).ravel(), return_inverse=True)[1]
    terms = np.bincount(pairs, products.ravel())
    if terms.sum() < _LEAST_Z * np.linalg.norm(terms):
        raise ValueError(
            "The model seems to have been trained on X, as its errors on rows that are "
            f"alike cancel out far more than they would by chance. {advice}"
        )
