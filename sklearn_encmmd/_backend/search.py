"""Searches and selections, at which NumPy is several times quicker than torch on a CPU."""

import numpy as np
import torch
from torch import Tensor

_FEW = 4096


def count_below(ordered: Tensor, values: Tensor) -> Tensor:
    """For each row of `values`, count the smaller entries in the same row of `ordered`."""
    if not values.is_cpu or values.numel() < _FEW:
        return torch.searchsorted(ordered, values)
    # All the binary searches move in step, so that no branch has to be predicted.
    size, flat, keys = ordered.shape[1], ordered.numpy().ravel(), values.numpy()
    starts = size * np.arange(len(keys), dtype=np.intp)[:, None]
    places = np.repeat(starts, keys.shape[1], axis=1)
    while size > 1:
        half = size // 2
        places += (flat[half - 1 :].take(places, mode="clip") < keys) * np.int32(half)
        size -= half
    places += flat.take(places, mode="clip") < keys
    return torch.from_numpy(places - starts)


def smallest(values: Tensor, count: int) -> Tensor:
    """Return the `count` smallest values of each row, in any order."""
    if not values.is_cpu:
        return values.topk(count, largest=False, sorted=False).values
    return torch.from_numpy(np.partition(values.numpy(), count - 1)[:, :count])


def first_true(flags: Tensor) -> Tensor:
    """Return the place of each row's first flag."""
    if not flags.is_cpu:
        return flags.byte().argmax(1)
    return torch.from_numpy(flags.numpy().argmax(1))
