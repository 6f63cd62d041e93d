"""The texts or pictures that stored embeddings are of."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from numpy.typing import ArrayLike

from .._data.datasets import Dataset, Text
from .._data.images import Pictures, image_suffixes
from .._data.reading import wrap_samples

Items: TypeAlias = tuple[ArrayLike, ArrayLike] | None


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
