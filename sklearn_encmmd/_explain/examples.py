"""The rows most typical of each sample, kept in a form that can be shown."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from .._data.columns import RawColumn
from .._data.datasets import Dataset, Text
from .._data.images import Pictures
from .._data.kinds import ColumnType
from .._data.schema import ImageLayout
from .._run.run import Run
from .table import Heading, column_names

_COUNT = 8
_MAX_COLUMNS = 24
_SIDE = 160  # of a thumbnail, at the most


class Examples(NamedTuple):
    """Each sample's thumbnails, or else its rows of cells. Text is in `Explanation.items_x`."""

    pictures: Sequence[list[np.ndarray]] = ()
    header: Sequence[str] = ()
    rows: Sequence[list[list[str]]] = ()


def choose_examples(
    run: Run, orders: Sequence[np.ndarray], columns: Sequence[str]
) -> Examples:
    """Take the first rows in each sample's order, and the first of `columns`."""
    first, samples = run.datasets[0], zip(run.datasets, orders, strict=True)
    if isinstance(first, Text):
        return Examples()
    chosen = [data.take(order[:_COUNT]) for data, order in samples]
    if isinstance(first, Pictures):
        return Examples(thumbnails(chosen, None))
    if first.table and columns:
        header = columns[:_MAX_COLUMNS]
        rows = [_as_given(data, header) for data in chosen]
        return Examples(header=header, rows=rows)
    if not all(data.is_numeric for data in chosen):
        return Examples()
    layout = None if run.chain.steps else run.chain.memory.schema.layout
    layout = layout or ImageLayout.from_shape(first.row_shape)
    if layout:
        return Examples(thumbnails(chosen, layout))
    names = column_names(run)
    header = (columns or names)[:_MAX_COLUMNS]
    places = list(map(names.index, header))
    numbers = [data.numbers().load()[:, places] for data in chosen]
    rows = [np.char.mod("%.6g", part).tolist() for part in numbers]
    return Examples(header=header, rows=rows)


def _as_given(data: Dataset, header: Sequence[str]) -> list[list[str]]:
    """Write a table's rows as the caller gave them, and not as they were typed."""
    columns = {str(column.label): column for column in data.columns or ()}
    return [[_show(columns[name], row) for name in header] for row in range(len(data))]


def thumbnails(
    samples: Sequence[Dataset], layout: ImageLayout | None
) -> list[list[np.ndarray]]:
    """Return small RGB images as bytes, shape (H, W, 3). Only arrays have a `layout`."""
    if layout is None:
        return [[_shrunk(data, i) for i in range(len(data))] for data in samples]
    rows = np.concatenate([data.numbers().load() for data in samples])
    images = layout.unflatten(torch.from_numpy(np.nan_to_num(rows)).double())
    scale = _SIDE / max(images.shape[2:])
    if scale < 1:
        height, width = (max(1, round(scale * side)) for side in images.shape[2:])
        images = torch.nn.functional.adaptive_avg_pool2d(images, (height, width))
    images = (images - images.min()) / (float(images.max() - images.min()) or 1)
    if layout.channels != 3:  # Arrays of one channel are mostly of ink, not of light.
        images = 1 - images.mean(1, keepdim=True).expand(-1, 3, -1, -1)
    pixels = (255 * images).round().byte().permute(0, 2, 3, 1)
    return [list(part.numpy()) for part in pixels.split(list(map(len, samples)))]


def _shrunk(data: Dataset, place: int) -> np.ndarray:
    assert isinstance(data, Pictures)
    image = data.decode(place)
    image.thumbnail((_SIDE, _SIDE))
    return np.asarray(image)


def _show(column: RawColumn, row: int) -> str:
    cell = float(column.values[row])
    if np.isnan(cell) or column.kind is None:
        return ""
    if column.kind == "category":
        return column.levels[int(cell)]
    return Heading("", ColumnType(column.kind, origin=column.origin)).show(cell, 7)
