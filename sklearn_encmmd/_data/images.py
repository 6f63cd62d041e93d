"""Image files and PIL images, which are decoded only when their pixels are needed."""

import io
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from .._extras import import_extra
from .._notes import note
from .datasets import Dataset
from .sample import Index, Sample

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageCms import ImageCmsTransform

Picture: TypeAlias = "Path | Image"

MAX_PIXELS = 2**27  # of one image, which takes 4 bytes for each while it is decoded

_ORIENTATION, _TIFF_WIDTH, _TIFF_HEIGHT = 274, 256, 257  # the numbers of EXIF tags
# What undoes each EXIF orientation. Those from 5 on exchange the width and the height.
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
# Pillow recognises these formats, but cannot decode them by itself.
_NOT_DECODED = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
_GREY = ("1", "L", "LA", "La", "I", "F")
_DAMAGED = SyntaxError, struct.error  # Pillow raises these for a malformed file.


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
            rest = f" It has {len(others):,} other files, such as {others[:3]}."
            message = f"{name}, the folder {str(folder)!r}, has no images."
            raise ValueError(message + rest if others else message)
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
    def items(self) -> tuple[str, ...] | None:
        names = [getattr(row, "filename", row) for row in self.rows]
        are_named = all(isinstance(name, Path | str) and name for name in names)
        return tuple(map(str, names)) if are_named else None

    @cached_property
    def headers(self) -> list[Header]:
        headers = []
        for place in range(len(self)):
            with self._opened(place) as image:
                width, height = image.size
                if _orientation(image) >= 5:
                    # Some versions of Pillow turn a TIFF's size, but none turns its tags.
                    tags = getattr(image, "tag_v2", {})
                    stored = (
                        tags.get(_TIFF_WIDTH, width),
                        tags.get(_TIFF_HEIGHT, height),
                    )
                    height, width = stored
                headers.append(Header(height, width, image.mode.split(";")[0] in _GREY))
        return headers

    def decode(self, place: int) -> "Image":
        """Return an image as a viewer shows it: upright, in 8-bit sRGB, on white."""
        from PIL import Image

        with self._opened(place) as stored:
            stored.load()  # This turns a TIFF upright, and removes its orientation.
            image = _in_8_bits(stored) if stored.mode[0] in "IF" else stored
            shown = _in_srgb(image, stored.info.get("icc_profile"))
            if image.has_transparency_data:
                white = Image.new("RGB", image.size, "white")
                shown = Image.composite(shown, white, image.convert("RGBA"))
            if turn := _TURNS.get(_orientation(stored)):
                shown = shown.transpose(Image.Transpose[turn])
            shown.info = {}  # Later readers must not apply the profile or the turn again.
            return shown

    def numbers(self) -> Sample:
        raise _mixed(self)

    def _take(self, index: Index) -> "Pictures":
        return replace(self, rows=self.rows[index])

    def select(self, places: Sequence[int]) -> "Pictures":
        raise ValueError(f"{self.name} holds images, which have no columns.")

    def followed_by(self, others: Sequence[Dataset]) -> Dataset:
        refuse_mixed_pictures([self, *others])
        return replace(self, rows=np.concatenate([d.native for d in (self, *others)]))

    @contextmanager
    def _opened(self, place: int) -> Iterator["Image"]:
        """Open an image, and name it in whatever goes wrong while it is read."""
        pillow, row = import_extra("PIL.Image", "images"), self.rows[place]
        try:
            is_tiff = getattr(row, "format", None) == "TIFF"
            is_unread = is_tiff and row.tile and row.filename and not row.tell()
            if is_unread and _orientation(row) >= 5:
                row = Path(row.filename)  # A turned TIFF is opened again, as below.
            if not isinstance(row, Path):
                yield row
                return
            # Given a path, Pillow maps a TIFF into memory, which scrambles a turned one.
            with row.open("rb") as file, pillow.open(file) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
                yield image
        except (*_DAMAGED, OSError, ValueError, pillow.DecompressionBombError) as error:
            which = repr(str(row)) if isinstance(row, Path) else f"in row {place}"
            raise ValueError(
                f"The image {which} cannot be read: {error}. Replace or remove it."
            ) from error


def refuse_mixed_pictures(datasets: Sequence[Dataset]) -> None:
    pictures = [data for data in datasets if isinstance(data, Pictures)]
    if 0 < len(pictures) < len(datasets):
        raise _mixed(pictures[0])


def _mixed(pictures: Pictures) -> ValueError:
    return ValueError(
        f"{pictures.name} holds image files or PIL images, and other data of this test does "
        "not. Pass all of it in one of those forms, or all as arrays."
    )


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
    formats = pillow.registered_extensions()
    return {s for s, f in formats.items() if f in pillow.OPEN and f not in _NOT_DECODED}


def is_picture(value: object) -> bool:
    return isinstance(value, Path) or type(value).__module__.startswith("PIL.")


def _orientation(image: "Image") -> int:
    """Return the EXIF orientation. As in a viewer, damaged EXIF data counts as none."""
    try:
        orientation = image.getexif().get(_ORIENTATION)
    except _DAMAGED:
        return 1
    return orientation if orientation in _TURNS else 1


def _in_8_bits(image: "Image") -> "Image":
    """Scale a grey image of wider numbers, which Pillow would clip at 255."""
    from PIL import Image

    values = np.asarray(image)
    low, high = values.min(), values.max()
    # Floats and 32-bit integers do not say which value is white, so we take the least of the
    # usual ones that holds the image. One that just exceeds a scale is black on the next.
    scales = [1, 255, 65535] if image.mode == "F" else [255, 65535]
    is_widened = image.format in ("PNG", "PPM") and image.mode == "I"
    if is_widened or image.mode.startswith("I;16"):
        scales = [65535]
    white = next((scale for scale in scales if high <= scale), None)
    if white is None or low < 0 or (white > scales[0] and high < white / 32):
        raise ValueError(
            f"its values run from {low:g} to {high:g}, which is no usual scale of brightness "
            "(0 to 1, 255 or 65,535). Arrays of such images are compared as they are"
        )
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))


def _in_srgb(image: "Image", profile: bytes | None) -> "Image":
    """Return a copy in RGB, with the colours that an embedded ICC profile gives it."""
    mode = "L" if image.mode in _GREY else "CMYK" if image.mode == "CMYK" else "RGB"
    # Pillow warns if a palette's transparency is dropped by any other way than RGBA.
    image = image.convert("RGBA") if image.has_transparency_data else image
    transform = _to_srgb(profile, mode) if profile else None
    return transform.apply(image.convert(mode)) if transform else image.convert("RGB")


@lru_cache(16)
def _to_srgb(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """As in a viewer, a profile that is damaged or is for another mode counts as none."""
    from PIL import ImageCms

    try:
        source, srgb = io.BytesIO(profile), ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(source), srgb, mode, "RGB"
        )
    except (OSError, ImageCms.PyCMSError):
        return None
