"""A torch module as an encoder: copied, probed, run in batches and differentiated."""

import contextlib
import copy
import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from .._data.schema import ImageLayout
from .._engine.codes import (
    Encoder,
    NoJacobiansError,
    encode_once,
    require_finite,
    row_keys,
)
from .._engine.devices import CPU
from .._engine.pool import Chunk
from .._memory import refuse_if_too_large
from .._notes import note
from .._progress import progress
from .._torch_modes import DevicesSeen, OwnGenerator, without_tf32

# What the models of transformers call their outputs, in the order in which they suit a test.
_OUTPUTS = "image_embeds", "text_embeds", "pooler_output", "last_hidden_state", "logits"
_NO_GRADIENT = (
    "The anisotropic kernel needs the encoder's Jacobians, but {}. Remove any "
    "torch.no_grad(), detach() or rounding from its forward, or use "
    "EncoderKernelMMDTest, which needs no gradients."
)

# Each module's copies on other devices, which last as long as the module does.
_COPIES = WeakKeyDictionary[nn.Module, dict[torch.device, nn.Module]]()


class UnusableModuleError(ValueError):
    """The module gave no codes, in whatever form it was offered the rows."""


class _OutputError(ValueError):
    """The module ran, but did not return codes."""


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
        module, rows = _for_inference(module), sample.rows[:7]
        # Batches of two sizes are tried, as a convolution can take one for its channels.
        five = rows[np.arange(5) % len(rows)]
        two = five[[3, 1]]
        forms = itertools.product(_shapes(row_shape), _dtypes(module, rows))
        errors = []
        # With TF32, a code's third digit depends on the size of its batch.
        with OwnGenerator(0), without_tf32(), torch.no_grad():
            for shape, dtype in forms:
                encoder = cls(module, shape, dtype, torch.tensor(rows))
                try:
                    codes = [encoder._run(part, sample.device) for part in (five, two)]
                except Exception as error:
                    errors.append(error)
                else:
                    encoder._check_rows_stand_alone(Chunk(five, sample.device), *codes)
                    return encoder
        # An error from a form in which the module ran says the most.
        cause = next((e for e in errors if isinstance(e, _OutputError)), errors[0])
        raise UnusableModuleError(
            f"The encoder does not work on rows of shape {row_shape}: {cause}\n"
            "Wrap it in a module whose forward takes a batch of rows and returns one "
            "floating-point tensor, with a row of codes for each."
        ) from cause

    @classmethod
    def adopt_function(
        cls, function: Callable, sample: Chunk, row_shape: tuple[int, ...]
    ) -> "ModuleEncoder":
        """Run a function where the weights that it uses are, as we cannot move those."""
        seen = DevicesSeen()
        try:
            with seen:
                return cls.adopt(Function(function, CPU), Chunk(sample.rows), row_shape)
        except UnusableModuleError:
            # TorchScript hides its weights, but they may be on the test's device.
            gpus = [d for d in (*seen.devices, sample.networks) if d != CPU]
            if not gpus:
                raise
        return cls.adopt(Function(function, gpus[0]), sample, row_shape)

    def forward(self, module: nn.Module, rows: Tensor) -> Tensor:
        """Run `module`, on a copy of the flat `rows` in case it works in place."""
        batch = rows.to(self.dtype, copy=True)
        if isinstance(self.shape, ImageLayout):
            batch = self.shape.unflatten(batch).contiguous()
        else:
            batch = batch.reshape(len(batch), *self.shape)
        codes = _codes_in(module(batch))
        if codes.is_complex() or codes.shape[:1] != rows.shape[:1]:
            raise _OutputError(
                f"it returns {codes.dtype} of shape {tuple(codes.shape)} for "
                f"{len(rows)} rows."
            )
        codes = codes.reshape(len(rows), -1).to(rows.device)
        return codes if codes.dtype == torch.float64 else codes.float()

    def jacobians(self, points: Chunk, verbose: int) -> Tensor:
        if not self.dtype.is_floating_point:
            raise NoJacobiansError(
                "The anisotropic kernel needs the encoder's Jacobians, and a module that "
                "takes integers has none. Use EncoderKernelMMDTest."
            )
        forward = partial(self.forward, on_device(self.module, points.device))
        return batched_jacobians(forward, points, points.device, self.dtype, verbose)

    def _encode(self, chunk: Chunk) -> Tensor:
        # Our own networks, which have no examples, are too quick for a cache to pay.
        if self.examples is None:
            return self._run(chunk.rows, chunk.device)
        device = chunk.device if self.dtype == torch.float64 else chunk.networks
        codes = encode_once(
            self,
            row_keys(chunk.rows),
            lambda places: self._run(chunk.rows[places], device).cpu().numpy(),
        )
        return torch.from_numpy(codes).to(chunk.device)

    @torch.no_grad()
    def _run(self, rows: np.ndarray, device: torch.device) -> Tensor:
        module = on_device(self.module, device)
        batch_size = min(1024, max(8, 2**18 // rows.shape[1]))
        batches = torch.from_numpy(rows).split(batch_size)
        moved = (batch.to(self.dtype).to(device) for batch in batches)
        return torch.cat([self.forward(module, batch) for batch in moved])

    def _check_rows_stand_alone(self, five: Chunk, codes: Tensor, some: Tensor) -> None:
        """Take the codes of five rows, and those of the fourth and second by themselves."""
        if not codes.isfinite().all():
            return  # This is reported, with its row, when the reference is encoded.
        tolerance = 1e-3 * (codes - codes[0]).abs().max() + 1e-5 * codes.abs().max()

        def differ(a: Tensor, b: Tensor) -> bool:
            return a.shape != b.shape or bool((a - b).abs().max() > tolerance)

        if not differ(some, codes[[3, 1]]):
            return
        if differ(self._run(five.rows, five.device), codes):
            raise ValueError(
                "The encoder is random in eval mode: the same rows get different "
                "codes. Turn off its sampling or dropout; for a VAE, return the mean."
            )
        raise ValueError(
            "The encoder couples rows in eval mode: a row's code depends on the "
            "rest of its batch. Look for batch norm with track_running_stats=False, "
            "batch statistics in forward, or a missing batch_first=True."
        )


class Function(nn.Module):
    """A plain function of a batch of rows on one device, as a module."""

    def __init__(self, function: Callable[[Tensor], object], device: torch.device):
        super().__init__()
        self.function, self.device = function, device

    def forward(self, rows: Tensor) -> object:
        codes = self.function(rows.to(self.device))
        return torch.from_numpy(codes) if isinstance(codes, np.ndarray) else codes


def _shapes(row_shape: tuple[int, ...]) -> list[tuple[int, ...] | ImageLayout]:
    """List the shapes in which to offer a module a row: as it came, as an image, flat."""
    size, layout = math.prod(row_shape), ImageLayout.from_shape(row_shape)
    images = [layout] if layout else ImageLayout.squares(size)
    return [row_shape, *images, (size,)]


def _dtypes(module: nn.Module, rows: np.ndarray) -> list[torch.dtype]:
    """List the types in which to offer a module rows. Whole numbers may be token ids."""
    dtype = _weights_dtype(module)
    # Without weights to go by, the data keeps its precision if the module allows it.
    floats = [dtype] if dtype else [torch.float64, torch.float32]
    return [*floats, torch.int64] if (rows == rows.round()).all() else floats


def _weights_dtype(module: nn.Module) -> torch.dtype | None:
    tensors = itertools.chain(module.parameters(), module.buffers())
    return next((t.dtype for t in tensors if t.is_floating_point()), None)


def _codes_in(output: object) -> Tensor:
    """Take the codes out of the mapping or the tuple in which a module returns them."""
    if isinstance(output, Mapping):
        names = [name for name in _OUTPUTS if name in output]
        if names:
            note("module_output", f"The codes are the module's output {names[0]!r}.")
            output = output[names[0]]
    if isinstance(output, Mapping | tuple | list) and len(output) == 1:
        (output,) = output.values() if isinstance(output, Mapping) else output
    if not isinstance(output, Tensor):
        raise _OutputError(f"it returns a {type(output).__name__}, not a tensor.")
    return output


def _for_inference(module: nn.Module) -> nn.Module:
    """Return a frozen copy in evaluation mode, on the CPU and in float32 at the least."""
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise ValueError(
            "The encoder has lazy layers without weights. Train it, or load its "
            "weights, before using it."
        )
    module = _moved(_uncompiled(copy_module(module)), CPU)
    # An exported program keeps the mode that it was exported in.
    with contextlib.suppress(NotImplementedError):
        module.eval()
    for weight in module.parameters():  # TorchScript has no requires_grad_.
        weight.requires_grad_(False)
    is_half = _weights_dtype(module) in (torch.float16, torch.bfloat16)
    return module.float() if is_half else module


def copy_module(module: nn.Module) -> nn.Module:
    """Deep-copy a module, even one that caches results of a forward pass."""
    memo: dict[int, Any] = {
        id(value): value.detach().clone()
        for layer in module.modules()
        for value in vars(layer).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    try:
        # With gradients on, TorchScript would tie the copy's weights to the original's.
        with torch.inference_mode(False), torch.no_grad():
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
        with torch.inference_mode(False):  # Jacobians may be asked of it later.
            copies[device] = _moved(copy_module(module), device)
        for layer in copies[device].modules():
            # cuDNN has no backward pass for these in eval mode. Without dropout,
            # training mode computes the same.
            if isinstance(layer, nn.RNNBase):
                layer.train().dropout = 0.0
    return copies[device]


def _moved(module: nn.Module, device: torch.device) -> nn.Module:
    """Move a module with its plain tensor attributes, which `to` would leave behind."""
    for layer in module.modules():
        for name, value in vars(layer).items():
            if isinstance(value, Tensor):
                vars(layer)[name] = value.to(device)
    return module.to(device)


def _uncompiled(module: nn.Module) -> nn.Module:
    """Take torch.compile's wrappers off a copy: each new batch size would compile again."""
    module = dict(module.named_children()).get("_orig_mod", module)
    for name, child in module.named_children():
        plain = _uncompiled(child)
        if plain is not child:
            setattr(module, name, plain)
    return module


@torch.inference_mode(False)
@torch.enable_grad()
def batched_jacobians(
    function: Callable[[Tensor], Tensor],
    points: Chunk,
    device: torch.device,
    dtype: torch.dtype | None,
    verbose: int,
) -> Tensor:
    """Return J(r) for each point, shape (R, latent, d), on the CPU.

    As rows do not interact, one backward pass from a code summed over the batch gives
    that row of every Jacobian. This needs no vmap, so it suits recurrent layers and
    custom autograd functions too.
    """
    rows = torch.from_numpy(points.rows).to(device, dtype)
    n_rows, width = rows.shape
    size = min(256, max(1, 2**18 // width))
    starts = range(0, n_rows, size)
    for start in progress(starts, len(starts), "Jacobians", verbose):
        batch = rows[start : start + size].clone().requires_grad_()
        try:
            codes = function(batch)
        except RuntimeError as error:
            reason = f"it fails when gradients are on ({error})"
            raise NoJacobiansError(_NO_GRADIENT.format(reason)) from error
        if start == 0:  # The first batch tells how many codes there are.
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
    if not stack.any():
        reason = "they are zero at every reference point"
        raise NoJacobiansError(_NO_GRADIENT.format(reason))
    require_finite(stack, points, "Jacobian")
    return stack


def _gradient(code: Tensor, batch: Tensor) -> Tensor:
    if code.requires_grad:
        (slope,) = torch.autograd.grad(
            code, batch, retain_graph=True, allow_unused=True
        )
        if slope is not None:
            return slope
    raise NoJacobiansError(_NO_GRADIENT.format("no gradient reaches its input"))
