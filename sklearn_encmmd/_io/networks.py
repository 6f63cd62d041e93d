"""Torch modules as named tensors, and enough about them to be put back."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._encoders.modules import ModuleEncoder, copy_module
from .._encoders.networks import Decoder, ScaledEncoder
from .records import Record
from .records.data import describe_image, restore_image

_CONVOLUTION = ("in_channels", "out_channels", "kernel_size", "stride", "padding")

# The layers of our own networks, with the arguments that rebuild each.
_LAYERS: dict[str, tuple[type[nn.Module], tuple[str, ...]]] = {
    "Conv2d": (nn.Conv2d, _CONVOLUTION),
    "ConvTranspose2d": (nn.ConvTranspose2d, (*_CONVOLUTION, "output_padding")),
    "Linear": (nn.Linear, ("in_features", "out_features")),
    "Unflatten": (nn.Unflatten, ("dim", "unflattened_size")),
    "Flatten": (nn.Flatten, ()),
    "ELU": (nn.ELU, ()),
    "Sigmoid": (nn.Sigmoid, ()),
}


def describe(module: nn.Module) -> Record:
    """Return a module's tensors and, if it is one of ours, its layers."""
    name = type(module).__name__
    if any(key.endswith("_extra_state") for key in module.state_dict()):
        raise TypeError(f"{name}, a module with state other than tensors")
    record = {"tensors": _tensors(module), "training": module.training}
    if type(module) is ScaledEncoder:
        record |= {"layers": _layers(module.layers), "downscale": module.downscale}
        return record | {"image": describe_image(module.layout)}
    if type(module) is Decoder:
        return record | {"layers": _layers(module)}
    return record | {"classes": _classes(module)}


def rebuild(record: Record, architectures: Sequence[nn.Module]) -> nn.Module:
    """Undo `describe`, putting a user's weights in a copy of the architecture they fit."""
    tensors = record["tensors"]
    if "layers" in record:
        with torch.device("meta"):
            layers = [_LAYERS[name][0](*values) for name, values in record["layers"]]
            module: nn.Module = Decoder(*layers)
            if "image" in record:
                network, size = nn.Sequential(*layers), len(tensors["shift"])
                layout = restore_image(record["image"])
                module = ScaledEncoder(network, layout, size, record["downscale"])
        module.load_state_dict(tensors, assign=True)
    else:
        module = copy_module(_match(record, architectures)).cpu()
        for name, tensor in _tensors(module, detach=False).items():
            tensor.data = tensors[name]
    return module.train(record["training"])


@torch.no_grad()
def probe(encoder: ModuleEncoder) -> Tensor:
    """Encode some real rows, to tell apart architectures with weights of one shape."""
    assert encoder.examples is not None
    return encoder.forward(encoder.module, encoder.examples)


def check_probe(encoder: ModuleEncoder, saved: Tensor) -> None:
    codes, size = probe(encoder), float(saved.nan_to_num().abs().max())
    if codes.shape != saved.shape or not torch.allclose(
        codes, saved, 0, 1e-3 * size, equal_nan=True
    ):
        raise RefusalError(
            f"The weights fit the {type(encoder.module).__name__} given as encoder, but it "
            "does not give the codes that the saved module gave. Pass the same "
            "architecture, with the same activations and options."
        )


class RefusalError(ValueError):
    """The file is not damaged, but it is foreign or newer, or the caller's module is wrong."""


def _tensors(module: nn.Module, detach: bool = True) -> dict[str, Tensor]:
    """Name a module's parameters, buffers and plain tensor attributes."""
    plain = [
        (f"{prefix}.{name}".lstrip("."), value)
        for prefix, layer in module.named_modules()
        for name, value in vars(layer).items()
        if isinstance(value, Tensor)
    ]
    named = itertools.chain(module.named_parameters(), module.named_buffers(), plain)
    return {name: tensor.detach() if detach else tensor for name, tensor in named}


def _shapes(tensors: dict[str, Tensor]) -> set[tuple[str, tuple[int, ...]]]:
    return {(name, tuple(tensor.shape)) for name, tensor in tensors.items()}


def _classes(module: nn.Module) -> list[str]:
    return [type(layer).__name__ for layer in module.modules()]


def _layers(network: nn.Module) -> list[tuple[str, list[Any]]]:
    names = [type(layer).__name__ for layer in network.children()]
    if unknown := set(names) - _LAYERS.keys():
        raise TypeError(f"an Autoencoder network with added layers {sorted(unknown)}")
    return [
        (name, [getattr(layer, argument) for argument in _LAYERS[name][1]])
        for name, layer in zip(names, network.children(), strict=True)
    ]


def _match(record: Record, architectures: Sequence[nn.Module]) -> nn.Module:
    if not architectures:
        raise RefusalError(
            f"The file holds the weights of your own module, a {record['classes'][0]}, "
            "but not its code. Pass an instance of it: load(path, encoder=module)."
        )
    wanted, mismatches = _shapes(record["tensors"]), []
    for module in sorted(architectures, key=lambda m: _classes(m) != record["classes"]):
        if any(nn.parameter.is_lazy(p) or p.is_meta for p in module.parameters()):
            raise RefusalError(
                "The module given as encoder has lazy or meta weights. Build it on the "
                "CPU, and run it once if it has lazy layers."
            )
        if (shapes := _shapes(_tensors(module))) == wanted:
            return module
        mismatches += sorted(shapes ^ wanted)
    raise RefusalError(
        f"The saved weights of a {record['classes'][0]} do not fit the module given "
        f"as encoder: they differ in {mismatches[:4]}."
    )
