"""Image files and PIL images, which are decoded only when their pixels are needed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from .._backend.extras import import_extra
from .._backend.notes import note
from .._backend.sample import Sample
from .datasets import Dataset

if TYPE_CHECKING:
    from PIL.Image import Image

Picture: TypeAlias = "Path | Image"

MAX_PIXELS = 2**27  # of one image, which takes 4 bytes for each while it is decoded

_ORIENTATION = 0x0112
_TURNED = (5, 6, 7, 8)  # the EXIF orientations that exchange the width and the height
_GREY = ("1", "L", "LA", "La", "I", "F")


class Header(NamedTuple):
    """What is known of an image before it is decoded."""

    height: int
    width: int
    is_grey: bool


@dataclass(frozen=True, eq=False)
class Pictures(Dataset):
    """One image a row. The images may differ in size and mode."""

    rows: np.ndarray  # of paths or PIL images

    @classmethod
    def of(cls, pictures: Sequence[Picture], name: str) -> "Pictures":
        rows = np.empty(len(pictures), object)
        for place, picture in enumerate(pictures):  # NumPy would unpack PIL images
            if not is_picture(picture):
                raise ValueError(
                    f"{name} starts with an image, but row {place} is a "
                    f"{type(picture).__name__}. Pass only pathlib.Path objects or PIL images."
                )
            rows[place] = picture
        return cls(name, rows)

    @classmethod
    def in_folder(cls, folder: Path, name: str) -> "Pictures":
        """Find the image files at any depth, in the order of their paths."""
        if not folder.is_dir():
            raise ValueError(
                f"{name} is the path {str(folder)!r}, which "
                f"{'is a file' if folder.exists() else 'does not exist'}. Pass a folder of "
                "images, or read a table first, as with pandas.read_csv."
            )
        files, suffixes = visible_files(folder), image_suffixes()
        images = [path for path in files if path.suffix.lower() in suffixes]
        others = [path.name for path in files if path.suffix.lower() not in suffixes]
        if not images:
            such = f" It has {len(others):,} other files, such as {others[:3]}." * bool(
                others
            )
            raise ValueError(
                f"{name}, the folder {str(folder)!r}, has no images.{such}"
            )
        if others:
            note(
                "other_files",
                f"{len(others):,} file(s) of {name} are not images and were left out, such "
                f"as {others[:3]}.",
            )
        return cls.of(images, name)

    @property
    def native(self) -> np.ndarray:
        return self.rows

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape

    @property
    def is_numeric(self) -> bool:
        return False

    @property
    def items(self) -> tuple[str, ...] | None:
        names = [getattr(row, "filename", row) for row in self.rows]
        return tuple(map(str, names)) if all(_is_name(n) for n in names) else None

    @cached_property
    def headers(self) -> list[Header]:
        headers = []
        for place in range(len(self)):
            with self._opened(place) as image:
                sides = (
                    image.size if _orientation(image) in _TURNED else image.size[::-1]
                )
                headers.append(Header(*sides, image.mode.split(";")[0] in _GREY))
        return headers

    def decode(self, place: int) -> "Image":
        """Return an image as a viewer shows it: upright, in 8-bit RGB, on white."""
        from PIL import Image, ImageOps

        with self._opened(place) as stored:
            image = ImageOps.exif_transpose(stored)
            if image.mode[0] in "IF":  # Pillow would clip these at 255
                full = 1 if image.mode == "F" else 65535
                values = np.asarray(image) / full
                if not 0 <= values.min() <= values.max() <= 1:
                    raise ValueError(f"its values are not all from 0 to {full}")
                image = Image.fromarray(np.rint(255 * values).astype(np.uint8))
            if image.has_transparency_data:
                white = Image.new("RGBA", image.size, "white")
                image = Image.alpha_composite(white, image.convert("RGBA"))
            return image.convert("RGB")

    def numbers(self) -> Sample:
        raise ValueError(
            f"{self.name} holds image files or PIL images, and other data of this test does "
            "not. Pass all of it in one of those forms, or all as arrays."
        )

    def take(self, index: np.ndarray) -> "Pictures":
        return replace(self, rows=self.rows[index])

    def select(self, places: Sequence[int]) -> "Pictures":
        raise ValueError(f"{self.name} holds images, which have no columns.")

    def followed_by(self, others: Sequence[Dataset]) -> Dataset:
        for other in others:
            if not isinstance(other, Pictures):
                self.numbers()
        return replace(self, rows=np.concatenate([d.native for d in (self, *others)]))

    @contextmanager
    def _opened(self, place: int) -> Iterator["Image"]:
        """Open an image, and name it in whatever goes wrong while it is read."""
        pillow, row = import_extra("PIL.Image", "images"), self.rows[place]
        try:
            if not isinstance(row, Path):
                yield row
                return
            with pillow.open(row) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
                yield image
        except (
            OSError,
            ValueError,
            SyntaxError,
            pillow.DecompressionBombError,
        ) as error:
            which = repr(str(row)) if isinstance(row, Path) else f"in row {place}"
            raise ValueError(
                f"The image {which} cannot be read: {error}. Replace or remove it."
            ) from error


def visible_files(folder: Path) -> list[Path]:
    """List the files at any depth, in the order of their paths, but for hidden ones."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


@cache
def image_suffixes() -> set[str]:
    pillow = import_extra("PIL.Image", "images")
    return {s for s, f in pillow.registered_extensions().items() if f in pillow.OPEN}


def is_picture(value: object) -> bool:
    return isinstance(value, Path) or type(value).__module__.startswith("PIL.")


def _is_name(value: object) -> bool:
    return isinstance(value, Path) or (isinstance(value, str) and bool(value))


def _orientation(image: "Image") -> object:
    return image.getexif().get(_ORIENTATION)
