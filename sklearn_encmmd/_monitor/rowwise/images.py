"""The edges and the summaries of one image."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from ..._members.edges import Edges, _windows
from ..._members.pixels import ImageView
from ..._members.summaries import Summaries
from . import Row, RowFunction, shared


def _pixels(view: ImageView) -> Callable[[Row], tuple[np.ndarray, np.ndarray]]:
    """Prepare the scaled image, shape (C, H, W), and the mean of its channels."""
    layout = view.layout
    size = layout.channels * layout.height * layout.width
    places = layout.unflatten(torch.arange(size))[0].contiguous().numpy()

    def pixels(row: Row) -> tuple[np.ndarray, np.ndarray]:
        scaled = (row.values.take(places) - view.low) / view.span
        image = np.minimum(np.maximum(scaled, -1e4), 1e4, dtype=np.float32)
        return image, image.mean(0) if len(image) > 1 else image[0]

    return shared((view.low, view.span), pixels)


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
