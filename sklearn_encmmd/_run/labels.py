"""Pooled rows with a label each, as scikit-learn's model selection passes them."""

import numpy as np
from numpy.typing import ArrayLike

from .._data.arrays import is_tensor
from .._data.datasets import Dataset
from .._engine.dependence import number_groups

_MAX_CLASSES = 64


def split_by_label(
    pooled: Dataset, y: ArrayLike | None, groups: ArrayLike | None
) -> tuple[list[Dataset], list[np.ndarray] | None]:
    """Return one sample for each label, and the groups of each."""
    if y is None:
        raise ValueError(
            "score requires y to be passed, but the target y is None. It says which "
            "sample each row is from: use stack_samples(X, Y) to make both."
        )
    y = _on_host(y)
    labels = number_groups(y[:, 0] if y.shape[1:] == (1,) else np.atleast_1d(y), "y")
    ids = None if groups is None else number_groups(groups)
    for name, values in {"y": labels, "groups": ids}.items():
        if values is not None and len(values) != len(pooled):
            raise ValueError(
                f"{name} has {len(values)} entries, but X has {len(pooled)} rows."
            )
    if not labels.any():
        raise ValueError(
            "score needs rows from at least two samples, but y has only one class. In "
            "cross-validation, shuffle the rows with stack_samples(X, Y), or pass "
            "cv=StratifiedKFold(shuffle=True)."
        )
    masks = [labels == label for label in range(labels.max() + 1)]
    samples = [
        pooled.take(np.flatnonzero(mask)).named(f"X's rows labelled {y[mask][0]}")
        for mask in masks
    ]
    return samples, None if ids is None else [ids[mask] for mask in masks]


def classes_or_none(y: ArrayLike | None, n_rows: int) -> np.ndarray | None:
    """Number the values of a `y` that could be sample labels. Any other is ignored."""
    if y is None:
        return None
    try:
        classes = number_groups(_on_host(y).reshape(n_rows))
    except ValueError:
        return None
    return classes if 0 < classes.max() < min(_MAX_CLASSES, n_rows / 4) else None


def _on_host(y: ArrayLike) -> np.ndarray:
    return np.asarray(y.tolist() if is_tensor(y) else y)
