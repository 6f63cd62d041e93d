"""Torch modules as named tensors, and enough about them to be put back."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._core.images import ImageLayout
from .._core.modules import ModuleEncoder, copy_module
from .._core.networks import Decoder, ScaledEncoder
from .registry import LAYERS


def describe(module: nn.Module) -> dict[str, Any]:
    """Return a module's tensors and, if it is one of ours, its layers."""
    name = type(module).__name__
    if any(key.endswith("_extra_state") for key in module.state_dict()):
        raise TypeError(f"{name}, a module with state other than tensors")
    record = {"name": name, "tensors": _tensors(module), "training": module.training}
    if type(module) is ScaledEncoder:
        return record | {"layers": _layers(module.layers), "layout": module.layout}
    return record | {"layers": _layers(module)} if type(module) is Decoder else record


def rebuild(record: dict[str, Any], architectures: Sequence[nn.Module]) -> nn.Module:
    """Undo `describe`, putting a user's weights in a copy of the architecture they fit."""
    tensors = record["tensors"]
    if "layers" in record:
        with torch.device("meta"):
            layers = [
                LAYERS[name][0](*arguments) for name, arguments in record["layers"]
            ]
            module: nn.Module = Decoder(*layers)
            if "layout" in record:
                size = len(tensors["shift"])
                module = ScaledEncoder(nn.Sequential(*layers), record["layout"], size)
        module.load_state_dict(tensors, assign=True)
    else:
        module = copy_module(_match(record, architectures)).cpu()
        for name, tensor in _tensors(module, detach=False).items():
            tensor.data = tensors[name]
    return module.train(record["training"])


@torch.no_grad()
def probe(encoder: ModuleEncoder) -> Tensor | None:
    """Encode fixed rows, to tell apart architectures whose weights have the same shapes."""
    shape = (
        encoder.shape.shape if isinstance(encoder.shape, ImageLayout) else encoder.shape
    )
    rows = torch.arange(2.0 * math.prod(shape)).double().sin().reshape(2, -1)
    try:
        return encoder.forward(encoder.module, rows)[:, :64]
    except Exception:  # some modules take only some values, such as token ids
        return None


def check_probe(encoder: ModuleEncoder, saved: Tensor) -> None:
    codes, size = probe(encoder), float(saved.nan_to_num().abs().max())
    if (
        codes is None
        or codes.shape != saved.shape
        or not torch.allclose(codes, saved, 0, 1e-3 * size, equal_nan=True)
    ):
        raise ArchitectureError(
            f"The weights fit the {type(encoder.module).__name__} given as encoder, but it "
            "does not give the codes that the saved module gave. Pass the same "
            "architecture, with the same activations and options."
        )


class ArchitectureError(ValueError):
    """The caller's module is missing or wrong; the file itself is sound."""


def _tensors(module: nn.Module, detach: bool = True) -> dict[str, Tensor]:
    named = itertools.chain(module.named_parameters(), module.named_buffers())
    return {name: tensor.detach() if detach else tensor for name, tensor in named}


def _layers(network: nn.Module) -> list[tuple[str, list[Any]]]:
    names = [type(layer).__name__ for layer in network.children()]
    if unknown := set(names) - LAYERS.keys():
        raise TypeError(f"an Autoencoder network with added layers {sorted(unknown)}")
    return [
        (name, [getattr(layer, argument) for argument in LAYERS[name][1]])
        for name, layer in zip(names, network.children(), strict=True)
    ]


def _match(record: dict[str, Any], architectures: Sequence[nn.Module]) -> nn.Module:
    if not architectures:
        raise ArchitectureError(
            f"The file holds the weights of your own module, a {record['name']}, but not "
            "its code. Pass an instance of it: load(path, encoder=module)."
        )
    wanted = {name: tuple(tensor.shape) for name, tensor in record["tensors"].items()}
    mismatches = []
    for module in sorted(
        architectures, key=lambda m: type(m).__name__ != record["name"]
    ):
        shapes = {
            name: tuple(tensor.shape) for name, tensor in _tensors(module).items()
        }
        if shapes == wanted:
            return module
        mismatches += sorted(set(shapes.items()) ^ set(wanted.items()))
    raise ArchitectureError(
        f"The saved weights of a {record['name']} do not fit the module given as encoder: "
        f"they differ in {mismatches[:4]}."
    )
