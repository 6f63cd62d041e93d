"""A torch module as an encoder: copied, probed, and run in batches."""

import contextlib
import copy
import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from .._backend.device import CPU
from .._backend.encoders import Encoder, NoJacobiansError, require_finite
from .._backend.images import ImageLayout
from .._backend.modes import OwnGenerator
from .._backend.notes import note
from .._backend.pool import Chunk
from .._backend.reuse import encode_once, row_keys
from .jacobians import batched_jacobians

_COPIES: WeakKeyDictionary[nn.Module, dict[torch.device, nn.Module]] = (
    WeakKeyDictionary()
)
_ADAPT = (
    "Wrap it in a module whose forward takes a batch of rows and returns one "
    "floating-point tensor, with a row of codes for each."
)


# What the models of transformers call their outputs, in the order in which they suit a test.
_OUTPUTS = "image_embeds", "text_embeds", "pooler_output", "last_hidden_state", "logits"


class Function(nn.Module):
    """A plain function of a batch of rows, as a module."""

    def __init__(self, function: Callable[[Tensor], object]):
        super().__init__()
        self.function = function

    def forward(self, rows: Tensor) -> object:
        codes = self.function(rows)
        return torch.from_numpy(codes) if isinstance(codes, np.ndarray) else codes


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
        with torch.inference_mode(False):  # Jacobians may be asked of it later
            copies[device] = _moved(copy_module(module), device)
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
        module = _moved(_uncompiled(copy_module(module)), CPU)
        # An exported program keeps the mode that it was exported in.
        with contextlib.suppress(NotImplementedError):
            module.eval()
        for weight in module.parameters():  # TorchScript has no requires_grad_
            weight.requires_grad_(False)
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
        probes = [np.array(own) % len(rows) for own in ([0, 1, 2, 3, 4], [3, 1])]
        with OwnGenerator(0), torch.no_grad():
            for shape, dtype in itertools.product(shapes, dtypes):
                encoder = cls(module, shape, dtype, rows.clone())
                try:
                    # Two sizes, as a convolution can take one for its channel count.
                    codes = [
                        encoder._run(sample.rows[own], sample.device) for own in probes
                    ]
                except Exception as error:
                    errors.append(error)
                else:
                    first = Chunk(sample.rows[probes[0]], sample.device)
                    encoder._check_rows_stand_alone(first, *codes)
                    return encoder
        error_ = next((e for e in errors if isinstance(e, _OutputError)), errors[0])
        raise UnusableModuleError(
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
        if isinstance(codes, Mapping) and (
            known := [n for n in _OUTPUTS if n in codes]
        ):
            note("module_output", f"The codes are the module's output {known[0]!r}.")
            codes = codes[known[0]]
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

    def _encode(self, chunk: Chunk) -> Tensor:
        if (
            self.examples is None
        ):  # our own networks are too quick to be worth a look-up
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
        batches = torch.from_numpy(rows).split(
            min(1024, max(8, 2**18 // rows.shape[1]))
        )
        moved = (batch.to(self.dtype).to(device) for batch in batches)
        return torch.cat([self.forward(module, batch) for batch in moved])

    def _check_rows_stand_alone(self, five: Chunk, codes: Tensor, some: Tensor) -> None:
        """Take the codes of five rows, and those of the fourth and second by themselves."""
        if not codes.isfinite().all():
            return  # reported with its row when the reference is encoded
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
        if (plain := _uncompiled(child)) is not child:
            setattr(module, name, plain)
    return module


class UnusableModuleError(ValueError):
    """The module gave no codes, in whatever form it was offered the rows."""


class _OutputError(ValueError):
    """The module ran, but did not return codes."""
