"""A torch module as an encoder: copied, probed, and run in batches."""

import copy
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from .._backend.device import CPU
from .._backend.encoders import Encoder, NoJacobiansError, require_finite
from .._backend.images import ImageLayout
from .._backend.modes import OwnGenerator
from .._backend.pool import Chunk
from .jacobians import batched_jacobians

_COPIES: WeakKeyDictionary[nn.Module, dict[torch.device, nn.Module]] = (
    WeakKeyDictionary()
)
_ADAPT = (
    "Wrap it in a module whose forward takes a batch of rows and returns one "
    "floating-point tensor, with a row of codes for each."
)


def copy_module(module: nn.Module) -> nn.Module:
    """Deep-copy a module, even one that caches results of a forward pass."""
    memo: dict[int, Any] = {
        id(value): value.detach().clone()
        for layer in module.modules()
        for value in vars(layer).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    try:
        with torch.inference_mode(False):
            return copy.deepcopy(module, memo)
    except (RuntimeError, TypeError) as error:
        raise ValueError(
            f"The encoder cannot be copied ({error}). We work on a copy to leave "
            "yours unchanged, so remove that attribute or define __deepcopy__."
        ) from error


def on_device(module: nn.Module, device: torch.device) -> Any:
    """Return a module that is kept on the CPU, or a lasting copy of it on `device`."""
    if device == CPU:
        return module
    copies = _COPIES.setdefault(module, {})
    if device not in copies:
        with torch.inference_mode(False):  # Jacobians may be asked of it later
            copies[device] = copy_module(module).to(device)
        for layer in copies[device].modules():
            # cuDNN has no backward pass for these in eval mode. Without dropout,
            # training mode computes the same.
            if isinstance(layer, nn.RNNBase):
                layer.train().dropout = 0.0
    return copies[device]


@dataclass(eq=False)
class ModuleEncoder(Encoder):
    """A module in evaluation mode on the CPU, and the form in which it takes rows."""

    module: nn.Module
    shape: tuple[int, ...] | ImageLayout
    dtype: torch.dtype
    examples: Tensor | None = None  # rows on which to recognise a user's module

    @classmethod
    def adopt(
        cls, module: nn.Module, sample: Chunk, row_shape: tuple[int, ...]
    ) -> "ModuleEncoder":
        """Copy a user's module, find how it takes rows, and check that it is usable."""
        if any(map(nn.parameter.is_lazy, module.parameters())):
            raise ValueError(
                "The encoder has lazy layers without weights. Train it, or load its "
                "weights, before using it."
            )
        module = copy_module(module).to(CPU).eval().requires_grad_(False)
        rows = torch.from_numpy(sample.rows[:7])
        tensors = itertools.chain(module.parameters(), module.buffers())
        dtype = next((t.dtype for t in tensors if t.is_floating_point()), None)
        if dtype in (torch.float16, torch.bfloat16):
            module, dtype = module.float(), torch.float32
        size = math.prod(row_shape)
        layout = ImageLayout.from_shape(row_shape)
        images = ImageLayout.squares(size) if layout is None else [layout]
        shapes: list[Any] = [row_shape, *images, (size,)]
        # Without weights to go by, keep the data's precision if the module allows it.
        dtypes = [dtype] if dtype else [torch.float64, torch.float32]
        dtypes += [torch.int64] * bool((rows % 1 == 0).all())  # token ids
        errors = []
        with OwnGenerator(0), torch.no_grad():
            for shape, dtype in itertools.product(shapes, dtypes):
                encoder = cls(module, shape, dtype, rows.clone())
                try:
                    # Two sizes, as a convolution can take one for its channel count.
                    for count in 2, 5:
                        encoder.forward(module, rows[torch.arange(count) % len(rows)])
                except Exception as error:
                    errors.append(error)
                else:
                    encoder._check_rows_stand_alone(rows)
                    return encoder
        error_ = next((e for e in errors if isinstance(e, _OutputError)), errors[0])
        raise ValueError(
            f"The encoder does not work on rows of shape {row_shape}: {error_}\n{_ADAPT}"
        ) from error_

    def forward(self, module: nn.Module, rows: Tensor) -> Tensor:
        """Run `module`, on a copy of the flat `rows` in case it works in place."""
        batch = rows.to(self.dtype, copy=True)
        if isinstance(self.shape, ImageLayout):
            batch = self.shape.unflatten(batch).contiguous()
        else:
            batch = batch.reshape(len(batch), *self.shape)
        codes = module(batch)
        if isinstance(codes, Mapping | tuple | list) and len(codes) == 1:
            (codes,) = codes.values() if isinstance(codes, Mapping) else codes
        if not isinstance(codes, Tensor):
            raise _OutputError(f"it returns a {type(codes).__name__}, not a tensor.")
        if codes.is_complex() or codes.shape[:1] != rows.shape[:1]:
            raise _OutputError(
                f"it returns {codes.dtype} of shape {tuple(codes.shape)} for "
                f"{len(rows)} rows."
            )
        codes = codes.reshape(len(rows), -1)
        return codes if codes.dtype == torch.float64 else codes.float()

    def jacobians(self, points: Chunk, verbose: int) -> Tensor:
        if not self.dtype.is_floating_point:
            raise NoJacobiansError(
                "The anisotropic kernel needs the encoder's Jacobians, and a module that "
                "takes integers has none. Use EncoderKernelMMDTest."
            )
        with torch.inference_mode(False), torch.enable_grad():
            module = on_device(self.module, points.device)
            rows = torch.from_numpy(points.rows).to(points.device, self.dtype)
            stack = batched_jacobians(lambda x: self.forward(module, x), rows, verbose)
        require_finite(stack, points, "Jacobian")
        return stack

    @torch.no_grad()
    def _encode(self, chunk: Chunk) -> Tensor:
        module = on_device(self.module, chunk.device)
        size = min(1024, max(8, 2**18 // chunk.rows.shape[1]))
        batches = torch.from_numpy(chunk.rows).split(size)
        return torch.cat([self.forward(module, b.to(chunk.device)) for b in batches])

    def _check_rows_stand_alone(self, rows: Tensor) -> None:
        codes = self.forward(self.module, rows)
        if not codes.isfinite().all():
            return  # reported with its row when the reference is encoded
        spread = (codes - codes[0]).abs().max()
        tolerance = 1e-3 * spread + 1e-5 * codes.abs().max()

        def differs(index: Tensor) -> bool:
            again = self.forward(self.module, rows[index])
            if again.shape[1] != codes.shape[1]:
                return True
            return bool((again - codes[index]).abs().max() > tolerance)

        everything = torch.arange(len(rows))
        if differs(everything):
            raise ValueError(
                "The encoder is random in eval mode: the same rows get different "
                "codes. Turn off its sampling or dropout; for a VAE, return the mean."
            )
        if differs(everything.flip(0)[:3]):
            raise ValueError(
                "The encoder couples rows in eval mode: a row's code depends on the "
                "rest of its batch. Look for batch norm with track_running_stats=False, "
                "batch statistics in forward, or a missing batch_first=True."
            )


class _OutputError(ValueError):
    """The module ran, but did not return codes."""
