"""Measures of distance under which a copy stays close to its original, however disguised."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from torch.nn.functional import interpolate

from .._data.schema import ImageLayout
from .._engine.codes import Encoder
from .._engine.pool import Chunk, Pool, cell_hashes, row_hashes
from .scores import Standardised

_WIDTH = 256  # of a sketch, and the most columns in which distances are computed
_SHINGLE = 5  # characters
_THUMBNAIL = 9  # pixels a side, so that three channels need no sketch
_FREQUENCIES = 8  # along each side of an image
_BLOCK_ROWS = 512

View: TypeAlias = Callable[[Chunk], np.ndarray]  # gives a point for each row


def default_views(pool: Pool, layout: ImageLayout | None) -> list[View]:
    """Choose views that suit the rows. The pool's first sample is the generated one."""
    if layout:
        return [partial(_thumbnails, layout), partial(_spectra, layout)]
    n_columns, views = len(pool.categorical), list[View]()
    # The scale is learned from the real rows, as a generator may give wild values.
    rng = pool.seed.rng("scale")
    real = pool.sizes[0] + rng.permutation(sum(pool.sizes[1:]))[: len(pool.pilot_index)]
    chunk = pool.take(real)
    if not _is_text(chunk):
        views.append(partial(encoded, Standardised.learn(chunk)))
    if chunk.table or n_columns <= _WIDTH:
        views.append(_SharedParts.learn(pool.take(pool.pilot_index[:_BLOCK_ROWS])))
    return views


def locate(
    pool: Pool, order: np.ndarray, views: list[View]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return a hash of each row, and its point in each view."""
    hashes, spaces = [], [list[np.ndarray]() for _ in views]
    step = max(1, min(_BLOCK_ROWS, 2**22 // pool.samples[0].width))
    for start in range(0, len(order), step):
        chunk = pool.take(order[start : start + step])
        hashes.append(row_hashes(chunk.cells, chunk.texts))
        for view, blocks in zip(views, spaces, strict=True):
            points = view(chunk)
            if points.shape[1] > _WIDTH:
                points = points @ _sketch(np.arange(1, points.shape[1] + 1))
                points = points.astype(np.float32)
            blocks.append(points)
    return np.concatenate(hashes), [np.concatenate(spaces.pop(0)) for _ in views]


def encoded(encoder: Encoder, chunk: Chunk) -> np.ndarray:
    return encoder.codes(chunk).cpu().numpy()


def _thumbnails(layout: ImageLayout, chunk: Chunk) -> np.ndarray:
    """Shrink images until noise, compression and a slight crop hardly show."""
    size = min(layout.height, _THUMBNAIL), min(layout.width, _THUMBNAIL)
    images = layout.unflatten(torch.from_numpy(chunk.rows))
    return interpolate(images, size, mode="bilinear", antialias=True).flatten(1).numpy()


def _spectra(layout: ImageLayout, chunk: Chunk) -> np.ndarray:
    """Return the strengths of coarse waves, which shifts, mirrors and contrast spare."""
    sizes = torch.fft.rfft2(layout.unflatten(torch.from_numpy(chunk.rows))).abs()
    rising, falling = (
        part[:, :, :_FREQUENCIES, :_FREQUENCIES]
        for part in (sizes, sizes.flip(2).roll(1, 2))
    )
    # Strengths fall about as the inverse of the frequency, and a mirror swaps the two slopes.
    down, across = (torch.arange(float(count)) for count in rising.shape[2:])
    gains = torch.hypot(down[:, None], across)
    waves = torch.cat([rising + falling, (rising - falling).abs()], 1) * gains
    return normalize(waves.flatten(1).numpy())


@dataclass(frozen=True, eq=False)
class _SharedParts:
    """A view in which rows are close if they share rare cells or runs of characters."""

    known: np.ndarray  # the parts of some rows, sorted
    n_rows: int

    @classmethod
    def learn(cls, pilot: Chunk) -> "_SharedParts":
        parts = [part for group in _parts(pilot) for part in group]
        return cls(np.sort(np.concatenate(parts)), len(pilot.rows))

    def __call__(self, chunk: Chunk) -> np.ndarray:
        points = np.zeros((len(chunk.rows), _WIDTH), np.float32)
        for group in _parts(chunk):
            hashes, places = np.unique(np.concatenate(group), return_inverse=True)
            first = self.known.searchsorted(hashes, "left")
            last = self.known.searchsorted(hashes, "right")
            rarity = np.log((self.n_rows + 1) / np.maximum(last - first, 1))
            starts = np.cumsum([0, *map(len, group)])
            weights = sparse.csr_array((np.sqrt(rarity[places]), places, starts))
            if len(hashes):
                points += (normalize(weights) @ _sketch(hashes)).toarray()
        return points


def _parts(chunk: Chunk) -> list[Sequence[np.ndarray]]:
    """Hash the parts of each row, in one group for its cells and one for each text."""
    groups: list[Sequence[np.ndarray]] = [
        [_shingles(text, place) for text in texts]
        for place, texts in chunk.texts.items()
    ]
    if _is_text(chunk):
        return groups
    # A zero has the same hash in every column, until its place is added.
    return [*groups, list(cell_hashes(chunk.cells) + np.arange(chunk.cells.shape[1]))]


def _is_text(chunk: Chunk) -> bool:
    return bool(chunk.table and [t.kind for t in chunk.table.types] == ["text"])


def _shingles(text: str, place: int) -> np.ndarray:
    """Hash the distinct runs of characters in a text, whatever its case and spacing."""
    plain = f" {' '.join(text.casefold().split())} ".ljust(_SHINGLE)
    characters = np.frombuffer(plain.encode("utf-32-le", "surrogatepass"), np.uint32)
    factors = 1_000_003 ** np.arange(_SHINGLE, dtype=np.int64)
    return np.unique(np.correlate(characters.astype(np.int64), factors)) + place


def _sketch(hashes: np.ndarray) -> sparse.csr_array:
    """Return a random projection that keeps distances, with a row for each hash."""
    bits = hashes.view(np.uint64)
    for _ in range(2):  # Hashes of similar things must share no bits.
        bits = (bits ^ (bits >> 32)) * np.uint64(0x9E3779B97F4A7C15)
    fields = (bits[:, None] >> np.arange(24, 64, 10, dtype=np.uint64)).astype(np.uint16)
    signs, columns = (fields // _WIDTH % 2).ravel() - 0.5, (fields % _WIDTH).ravel()
    starts = np.arange(0, fields.size + 1, fields.shape[1])
    return sparse.csr_array((signs, columns, starts), (len(hashes), _WIDTH))
