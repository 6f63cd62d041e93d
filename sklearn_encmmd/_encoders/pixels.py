"""Image files and PIL images as pixels of one size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._data.arrays import spool
from .._data.datasets import Dataset
from .._data.images import Header, Pictures
from .._data.sample import Sample
from .._engine.devices import Resources
from .._notes import note
from .._progress import progress
from .._seeds import Seed

# The longest side, for the views of pixels and for a user's own network.
SIDE, NETWORK_SIDE = 64, 224


@dataclass(frozen=True)
class PictureEncoding:
    """Each image stretched to one size, with its channels first and values from 0 to 1."""

    channels: int
    height: int
    width: int

    @classmethod
    def learn(cls, datasets: Sequence[Dataset], side: int) -> "PictureEncoding":
        """Take the pool's median size, shrunk if it is longer than `side`."""
        headers = _headers(datasets)
        sides = np.median([header[:2] for header in headers], axis=0)
        height, width = np.rint(sides * min(1, side / sides.max())).clip(1).astype(int)
        is_grey = all(header.is_grey for header in headers)
        return cls(1 if is_grey else 3, int(height), int(width))

    def encode(
        self, datasets: Sequence[Dataset], seed: Seed, resources: Resources
    ) -> list[Sample]:
        if not self.covers(datasets):
            raise ValueError(
                "These images have colour, but those given to fit were all grey. Convert "
                "them all to one mode."
            )
        samples = []
        for data in map(require_pictures, datasets):
            label = f"Reading {data.name}"
            places = progress(range(len(data)), len(data), label, resources.verbose)
            rows = (self.pixels(data, place)[None] for place in places)
            sizes = np.array([header[:2] for header in data.headers], float)
            samples.append(Sample(data.name, spool(rows, data.name), image_sizes=sizes))
        return samples

    def pixels(self, data: Pictures, place: int) -> np.ndarray:
        from PIL.Image import Resampling

        size = self.width, self.height
        image = data.decode(place).resize(size, Resampling.BILINEAR)
        return np.asarray(image).transpose(2, 0, 1)[: self.channels] / np.float32(255)

    def covers(self, datasets: Sequence[Dataset]) -> bool:
        return self.channels == 3 or all(each.is_grey for each in _headers(datasets))

    def describe(self, datasets: Sequence[Dataset]) -> None:
        sizes = [header[:2] for header in _headers(datasets)]
        if count := len(sizes) - sizes.count((self.height, self.width)):
            medians = [np.median(_headers([data]), axis=0) for data in datasets]
            usual = " and ".join(f"{h:g} × {w:g}" for h, w, _ in medians)
            note(
                "resized",
                f"{count:,} of {len(sizes):,} images were resized to {self.height} × "
                f"{self.width} pixels, so their finest details were not compared. The samples' "
                f"median sizes are {usual}, and the default test compares those too.",
            )


def require_pictures(data: Dataset) -> Pictures:
    if not isinstance(data, Pictures):
        raise ValueError(
            f"{data.name} must hold image files or PIL images, as the other data of this "
            "test does. Or pass all of it as arrays."
        )
    return data


def _headers(datasets: Sequence[Dataset]) -> list[Header]:
    return [header for data in datasets for header in require_pictures(data).headers]
