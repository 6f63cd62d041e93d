"""Jacobians of a function that treats each row of a batch alone."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .._backend.device import refuse_if_too_large
from .._backend.encoders import NoJacobiansError
from .._backend.progress import progress

_NO_GRADIENT = (
    "The anisotropic kernel needs the encoder's Jacobians, but {}. Remove any "
    "torch.no_grad(), detach() or rounding from its forward, or use "
    "EncoderKernelMMDTest, which needs no gradients."
)


def batched_jacobians(
    function: Callable[[Tensor], Tensor], rows: Tensor, verbose: int
) -> Tensor:
    """Return J(r) for each flat row, shape (R, latent, d), on the CPU.

    As rows do not interact, one backward pass from a code summed over the batch gives
    that row of every Jacobian. This needs no vmap, so it suits recurrent layers and
    custom autograd functions too.
    """
    n_rows, width = rows.shape
    size = min(256, max(1, 2**18 // width))
    stack = None
    starts = range(0, n_rows, size)
    for start in progress(starts, len(starts), "Jacobians", verbose):
        batch = rows[start : start + size].clone().requires_grad_()
        try:
            codes = function(batch)
        except RuntimeError as error:
            reason = f"it fails when gradients are on ({error})"
            raise NoJacobiansError(_NO_GRADIENT.format(reason)) from error
        if stack is None:
            shape = (n_rows, codes.shape[1], width)
            refuse_if_too_large(
                3 * math.prod(shape) * codes.element_size(),  # with working copies
                f"Jacobians of shape {shape}",
                "Lower n_references, end the encoder with fewer dimensions, or "
                "use EncoderKernelMMDTest.",
            )
            stack = torch.empty(shape, dtype=codes.dtype)
        for i in range(codes.shape[1]):
            stack[start : start + size, i] = _gradient(codes[:, i].sum(), batch)
    assert stack is not None
    if not stack.any():
        reason = "they are zero at every reference point"
        raise NoJacobiansError(_NO_GRADIENT.format(reason))
    return stack


def _gradient(output: Tensor, batch: Tensor) -> Tensor:
    if output.requires_grad:
        (slope,) = torch.autograd.grad(
            output, batch, retain_graph=True, allow_unused=True
        )
        if slope is not None:
            return slope
    raise NoJacobiansError(_NO_GRADIENT.format("no gradient reaches its input"))
