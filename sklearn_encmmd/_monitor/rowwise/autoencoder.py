"""Our own autoencoder on one row, with each convolution as one matrix product."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import special
from torch import nn

from ..._encoders.networks import ScaledEncoder
from ..._members.summaries import ReconstructionError
from . import Row, RowFunction, shared

Layer = Callable[[np.ndarray], np.ndarray]


def encoder(module: ScaledEncoder) -> Callable[[Row], tuple[np.ndarray, np.ndarray]]:
    """Prepare a row as the layers take it, and its codes."""
    blank = module.normalise(torch.zeros(1, len(module.shift)))
    network = _network(module.layers, blank)
    shift, scale = module.shift.numpy(), module.scale.numpy()
    places = torch.arange(len(shift))
    places = module.layout.unflatten(places) if module.layout else places
    order, dtype = places.numpy().ravel(), blank.numpy().dtype

    def encode(row: Row) -> tuple[np.ndarray, np.ndarray]:
        if module.downscale == 1:
            inputs = ((row.values - shift) / scale).astype(dtype).take(order)
        else:
            rows = torch.from_numpy(row.values[None]).double()
            inputs = module.normalise(rows).numpy().ravel()
        return inputs, network(inputs)

    return shared(module, encode)


def reconstruction_error(view: ReconstructionError) -> RowFunction:
    encode = encoder(view.encoder)
    first = next(view.decoder.parameters())
    decode = _network(view.decoder, first.new_zeros(1, first.shape[1]))

    def error(row: Row) -> np.ndarray:
        inputs, codes = encode(row)
        gaps = decode(codes) - inputs
        return np.array([gaps @ gaps / len(gaps)])

    return error


def _network(module: nn.Module, example: torch.Tensor) -> Layer:
    """Prepare a sequence of layers for one flat row. The `example` shows their shapes."""
    layers = []
    for layer in module.children():
        before, example = example, layer(example)
        if not isinstance(layer, nn.Flatten | nn.Unflatten):
            layers.append(_layer(layer, before.shape, example.shape))

    def forward(values: np.ndarray) -> np.ndarray:
        for layer in layers:
            values = layer(values)
        return values

    return forward


def _layer(layer: nn.Module, before: torch.Size, after: torch.Size) -> Layer:
    if isinstance(layer, nn.ELU):
        return lambda x: np.maximum(x, np.exp(np.minimum(x, 0)) - 1)
    if isinstance(layer, nn.Sigmoid):
        return special.expit
    weight, bias = (p.detach().numpy() for p in layer.parameters())
    weight, bias = weight.reshape(len(weight), -1), bias.repeat(after[2:].numel())
    if isinstance(layer, nn.Linear):
        return lambda x: weight @ x + bias
    if isinstance(layer, nn.Conv2d):
        places, zero = _patches(layer, before), np.zeros(1, weight.dtype)
        return lambda x: (
            (weight @ np.concatenate([zero, x]).take(places)).ravel() + bias
        )
    assert isinstance(layer, nn.ConvTranspose2d)
    flat = _patches(layer, after).ravel()

    def spread(x: np.ndarray) -> np.ndarray:
        patches = weight.T @ x.reshape(len(weight), -1)
        return np.add(np.bincount(flat, patches.ravel())[1:], bias, dtype=bias.dtype)

    return spread


def _patches(layer: nn.Conv2d | nn.ConvTranspose2d, shape: torch.Size) -> np.ndarray:
    """Number an image's values from 1, and cut them into patches. The padding is 0."""
    numbers = torch.arange(1, shape.numel() + 1).double().reshape(shape)
    assert not isinstance(layer.padding, str)
    unfold = nn.Unfold(layer.kernel_size, 1, layer.padding, layer.stride)
    return unfold(numbers)[0].long().numpy()
