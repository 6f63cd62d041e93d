"""The autoencoder, the edges and the summaries, as short NumPy functions of one row.

The views in torch define these scores, and suit batches. On one row, nearly all their time goes
on making some hundreds of torch calls. These functions give the same numbers, up to rounding,
and make an update of one image three to four times as quick.
"""

import math
from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from scipy import special
from torch import nn

from .._encoders.networks import ScaledEncoder
from .._engine.pool import Chunk
from .._members.edges import Edges, _windows
from .._members.pixels import ImageView
from .._members.summaries import ReconstructionError, Summaries

T = TypeVar("T")
Layer = Callable[[np.ndarray], np.ndarray]


class Row(NamedTuple):
    """One row of a chunk."""

    chunk: Chunk
    place: int

    @property
    def values(self) -> np.ndarray:
        return self.chunk.rows[self.place]


RowFunction = Callable[[Row], np.ndarray]


def _shared(key: Hashable, function: Callable[[Row], T]) -> Callable[[Row], T]:
    """Let the functions with one key compute a row's result only once among them."""
    return lambda row: row.chunk.once((key, row.place), lambda: function(row))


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

    return _shared(module, encode)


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


def _pixels(view: ImageView) -> Callable[[Row], tuple[np.ndarray, np.ndarray]]:
    """Prepare the scaled image, shape (C, H, W), and the mean of its channels."""
    layout = view.layout
    size = layout.channels * layout.height * layout.width
    places = layout.unflatten(torch.arange(size))[0].contiguous().numpy()

    def pixels(row: Row) -> tuple[np.ndarray, np.ndarray]:
        scaled = (row.values.take(places) - view.low) / view.span
        image = np.minimum(np.maximum(scaled, -1e4), 1e4, dtype=np.float32)
        return image, image.mean(0) if len(image) > 1 else image[0]

    return _shared((view.low, view.span), pixels)


def edges(view: Edges) -> RowFunction:
    pixels = _pixels(view)
    shape = min(view.layout.height, 32), min(view.layout.width, 32)
    padded = np.pad(np.arange(math.prod(shape)).reshape(shape), 1, "edge")
    ahead = np.array([padded[1:-1, 2:], padded[2:, 1:-1]]).reshape(2, -1)
    behind = np.array([padded[1:-1, :-2], padded[:-2, 1:-1]]).reshape(2, -1)
    angles = np.arange(8, dtype=np.float32) * (math.pi / 4)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    rows, columns = (_windows(side).numpy() for side in shape)

    def describe(row: Row) -> np.ndarray:
        grey = pixels(row)[1]
        if grey.shape != shape:
            images = torch.from_numpy(grey[None])
            grey = nn.functional.adaptive_avg_pool2d(images, shape).numpy()
        slopes = grey.take(ahead) - grey.take(behind)
        across, down = slopes * slopes
        strengths = np.maximum(directions @ slopes - 0.7 * np.sqrt(across + down), 0)
        cells = (rows.T @ (strengths.reshape(-1, *shape) @ columns)).ravel()
        return np.sqrt(cells / max(cells.sum(), 1e-24))

    return describe


def summaries(view: Summaries) -> RowFunction:
    pixels, has_colour = _pixels(view), view._has_colour
    down, across = (
        np.vander(np.linspace(-1, 1, side), 3, increasing=True)
        for side in (view.layout.height, view.layout.width)
    )

    def describe(row: Row) -> np.ndarray:
        image, grey = pixels(row)
        low, high, size = grey.min(), grey.max(), grey.size
        span = high - low + np.float32(1e-6)
        unit = (grey - low) / span
        moments = down.T @ unit @ across
        mean = float(moments[0, 0]) / size
        variance = _mean_square(unit - mean) * size / (size - 1)
        measures = [low, high, low + span * mean, span * variance**0.5]
        measures += [
            np.count_nonzero(unit < 0.003) / size,
            np.count_nonzero(unit > 0.97) / size,
            _ratio(float(np.vdot(unit, 1 - unit)) / size, mean),
            _ratio(_mean(np.sqrt(unit)), mean),
            *_texture(unit, variance),
            *_geometry(moments),
            _ratio(_mean_square(unit - unit[:, ::-1]), variance),
        ]
        if has_colour:
            tints = (image - grey).reshape(len(image), -1)
            measures += [*tints.mean(1), *tints.std(1, ddof=1)]
        return np.array(measures)

    return describe


def _mean(values: np.ndarray) -> float:
    return float(np.add.reduce(values, None)) / values.size


def _mean_square(values: np.ndarray) -> float:
    return float(np.vdot(values, values)) / values.size


def _ratio(top: float, bottom: float) -> float:
    return top / (bottom + 1e-6)


def _texture(unit: np.ndarray, variance: float) -> list[float]:
    across, down = unit[:, 1:] - unit[:, :-1], unit[1:] - unit[:-1]
    corner = np.abs(across[1:] - across[:-1])
    horizontal, vertical, diagonal = map(_mean_square, (across, down, corner))
    slopes, corners = horizontal + vertical, _mean(corner)
    slant = np.vdot(across[1:] + across[:-1], down[:, 1:] + down[:, :-1])
    return [
        _ratio(slopes, variance),
        _ratio(diagonal, slopes),
        _ratio(_mean_square(across[:, 1:] - across[:, :-1]), horizontal),
        _ratio(_mean_square(down[1:] - down[:-1]), vertical),
        _ratio(corners, _mean(np.abs(across)) + _mean(np.abs(down))),
        _ratio(corners, diagonal**0.5),
        _mean(np.log(corner + 1e-3)),
        _ratio(horizontal, vertical),
        _ratio(float(slant) / corner.size, slopes),
    ]


def _geometry(moments: np.ndarray) -> list[float]:
    """Take the sums of the brightness times yⁱxʲ."""
    (_, x, xx), (y, xy, _), (yy, _, _) = (moments / (moments[0, 0] + 1e-6)).tolist()
    height, width = yy - y * y, xx - x * x
    return [y, x, height, width, _ratio(xy - x * y, abs(height * width) ** 0.5)]
