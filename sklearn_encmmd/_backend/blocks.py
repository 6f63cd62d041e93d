"""Work on wide rows a few columns at a time, so that temporary copies stay small."""

from collections.abc import Callable

import torch
from torch import Tensor

_BLOCK_VALUES = 2**18


def by_columns(function: Callable[[slice], Tensor], shape: tuple[int, ...]) -> Tensor:
    """Call a function on blocks of the columns of a matrix, and join along the last axis."""
    step = max(1, _BLOCK_VALUES // shape[0])
    first = function(slice(0, step))
    if shape[1] <= step:
        return first
    joined = torch.empty(
        *first.shape[:-1], shape[1], dtype=first.dtype, device=first.device
    )
    joined[..., :step] = first
    for start in range(step, shape[1], step):
        joined[..., start : start + step] = function(slice(start, start + step))
    return joined
