"""Rows that illustrate a finding: cells, texts, pictures, or what embeddings are of."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike

from .._data.columns import RawColumn
from .._data.datasets import Dataset, Text
from .._data.images import Pictures, image_suffixes
from .._data.kinds import ColumnType
from .._data.reading import wrap_samples
from .._data.schema import ImageLayout
from .._run.run import Run
from .table import Heading, column_names

_PICTURES, _ROWS = 8, 4  # how many are kept
_COLUMNS = 10
_SIDE = 160  # of a thumbnail, at the most
Items: TypeAlias = tuple[ArrayLike, ArrayLike] | None


class Examples(NamedTuple):
    """Rows of one sample. Items, pictures and cells are empty, or one for each row."""

    side: int  # 0 for X and 1 for Y
    rows: list[int]
    items: Sequence[str] = ()  # texts, or the paths of the pictures
    pictures: Sequence[np.ndarray] = ()
    cells: Sequence[dict[str, str]] = ()
    n_keys: int = 0  # how many of the first cells are the row's key


def take_examples(
    run: Run,
    data: Dataset,
    side: int,
    rows: np.ndarray,
    columns: Sequence[str] | None,
) -> Examples:
    """Take the first `rows` of a sample or of its items. Only a table has `columns`."""
    layout = None if run.chain.steps else run.chain.memory.schema.layout
    layout = layout or ImageLayout.from_shape(data.row_shape)
    if isinstance(data, Pictures) or (layout and data.is_numeric):
        chosen = data.take(rows := rows[:_PICTURES])
        (pictures,) = thumbnails([chosen], layout if data.is_numeric else None)
        return Examples(side, rows.tolist(), chosen.items or (), pictures)
    rows = rows[:_ROWS]
    if isinstance(data, Text):
        return Examples(side, rows.tolist(), data.take(rows).items or ())
    if columns is None:
        return Examples(side, rows.tolist())
    # The other columns help a reader to find the rows again.
    places = {name: place for place, name in enumerate(column_names(run))}
    names = [name for name in dict.fromkeys([*columns, *places]) if name in places]
    names = names[:_COLUMNS]
    cells = _as_given(data.take(rows).select([places[name] for name in names]))
    named = [dict(zip(names, row, strict=True)) for row in cells]
    return Examples(side, rows.tolist(), cells=named)


def _as_given(data: Dataset) -> list[list[str]]:
    """Write a table's rows as the caller gave them, and not as they were typed."""
    if (columns := data.columns) is None:
        return np.char.mod("%.6g", data.numbers().load()).tolist()
    return [[_show(column, row) for column in columns] for row in range(len(data))]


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


def read_items(items: Items, samples: Sequence[Dataset]) -> list[Dataset] | None:
    """Check that there is one text or picture for each row of the samples."""
    if items is None:
        return None
    if not isinstance(items, tuple | list) or len(items) != 2:
        raise ValueError(
            "items must be a pair, as in items=(texts_x, texts_y): the texts or image "
            "paths of X's rows, and those of Y's."
        )
    datasets = wrap_samples(items, ["items[0]", "items[1]"], None, None)
    datasets = list(map(_with_paths_as_pictures, datasets))
    for data, sample in zip(datasets, samples, strict=True):
        if not isinstance(data, Text | Pictures):
            raise ValueError(
                f"{data.name} must hold a string, a pathlib.Path or a PIL image for each "
                f"row of {sample.name}. Turn ids or labels into strings first."
            )
        if len(data) != len(sample):
            raise ValueError(
                f"{data.name} has {len(data):,} items, but {sample.name} has "
                f"{len(sample):,} rows. Pass one for each row, in the same order."
            )
    if type(datasets[0]) is not type(datasets[1]):
        raise ValueError(
            "items has images for one sample, and for the other strings that are not all "
            "paths of image files. Pass texts for both, or pathlib.Path objects for both."
        )
    return datasets


def _with_paths_as_pictures(data: Dataset) -> Dataset:
    """Read strings that all name image files as those images. No verdict rests on this."""
    if not (isinstance(data, Text) and all(map(os.path.isfile, data.items))):
        return data
    paths, suffixes = list(map(Path, data.items)), image_suffixes()
    are_images = all(path.suffix.lower() in suffixes for path in paths)
    return Pictures.of(paths, data.name) if are_images else data
