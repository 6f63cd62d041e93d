"""The Gaussian MMD², from tiles of the Gram matrix. Time is quadratic in the rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from .._memory import refuse_if_too_large
from .._torch_modes import full_precision
from ..mmd import squared_distances
from .codes import Encoder
from .designs import Design
from .devices import Resources
from .kernels import Affinity, Frame, dtype_for, typical_square
from .parallel import spread
from .pool import Chunk, Pool

_BAND, _TILE = 256, 2048  # a tile's rows and columns
_MAX_DENSE_UNITS = 4608  # Binning two samples of rows leaves at most this many units.

Tile = tuple[slice, slice, Tensor]  # rows, columns, and values for each bandwidth


@dataclass(frozen=True)
class GramStatistic:
    """wᵀKw with K = exp(−‖z − z'‖² / 2σ²) on the codes, for each bandwidth."""

    names: Sequence[str]
    encoder: Encoder
    frame: Frame
    dtype: torch.dtype
    sigmas: Sequence[float]  # the bandwidths, in the frame
    affinities: Sequence[Affinity]
    means: Tensor  # roughly, of each matrix

    @classmethod
    def learn(
        cls, encoder: Encoder, bandwidths: Sequence[float], pool: Pool
    ) -> "GramStatistic":
        """Choose the frame, precision and scaling that keep each kernel accurate."""
        codes = encoder.codes(pool.pilot)
        frame = Frame.around(codes)
        sigmas = [bandwidth / frame.unit for bandwidth in bandwidths]
        dtype = dtype_for(frame(codes[:256]), min(sigmas))
        moved = frame(codes[:128], dtype)
        squares = squared_distances(moved, moved).fill_diagonal_(0)
        typical = typical_square(squares)
        nearest = float(squares.fill_diagonal_(torch.inf).min())
        # A narrow kernel underflows unless its largest value is factored out.
        floor = 0.0
        if pool.whole and nearest > 20 * min(sigmas) ** 2:
            floor = _closest_pair(frame(codes, dtype))
        names = [f"bandwidth={bandwidth:.3g}" for bandwidth in bandwidths]
        affinities = [Affinity.at(sigma, typical, floor) for sigma in sigmas]
        apart = squares[squares.isfinite()]
        means = torch.stack([affinity(apart).mean() for affinity in affinities])
        return cls(names, encoder, frame, dtype, sigmas, affinities, means)

    def reserve(self, design: Design) -> None:
        n_rows, width = len(design.unit_of_row), len(self.frame.origin)
        refuse_if_too_large(
            2 * n_rows * width * self.dtype.itemsize,
            f"The Gaussian kernel's {n_rows:,} × {width} codes",
            "Use EncoderKernelMMDTest, which is linear in the rows.",
            self.means.device,
        )

    def summarise(self, chunk: Chunk, units: np.ndarray) -> "Rows":
        return Rows([units], [self.frame(self.encoder.codes(chunk), self.dtype)])

    def form(self, summary: "Rows", design: Design, resources: Resources) -> "GramForm":
        codes = torch.cat(summary.codes)
        units = torch.from_numpy(np.concatenate(summary.units)).to(codes.device).long()
        tiles = Tiles(codes, self.affinities, self.means)
        n_matrices, n_rows = len(self.affinities), len(codes)
        if design.n_units < n_rows and design.n_units <= _MAX_DENSE_UNITS:
            # Summing K over the units once makes each split far cheaper.
            everything = slice(0, design.n_units)
            sums = _block_sums(tiles, units, design.n_units, resources)
            return GramForm([(everything, everything, sums)])
        n_bytes = 4 * n_matrices * n_rows * (n_rows + _BAND) / 2
        kept = list(tiles) if n_bytes < resources.memory else tiles
        return GramForm(kept, units)

    def restore(self, values: np.ndarray, n_contrasts: int) -> np.ndarray:
        scales = np.array([affinity.scale for affinity in self.affinities])
        diagonals = np.array([1 - affinity.level for affinity in self.affinities])
        return np.maximum(values * scales + n_contrasts * diagonals, 0)


@dataclass(frozen=True)
class Rows:
    """The codes themselves, with the unit of each."""

    units: list[np.ndarray]
    codes: list[Tensor]

    def merge(self, later: "Rows") -> "Rows":
        return Rows(self.units + later.units, self.codes + later.codes)


@dataclass(frozen=True)
class Tiles:
    """The Gram matrices without their diagonal, computed anew on each iteration.

    Whatever the split, the diagonal adds the same to wᵀKw, and next to it the rest of a
    narrow kernel would be lost to rounding. Taking `means` from every entry changes no
    wᵀKw at all, and leaves float32 more digits for what does.
    """

    codes: Tensor
    affinities: Sequence[Affinity]
    means: Tensor

    def __iter__(self) -> Iterator[Tile]:
        for rows in _cut(0, len(self.codes), _BAND):
            yield from self.band(rows)

    def band(self, rows: slice) -> Iterator[Tile]:
        """Yield a band of U, where K = U + Uᵀ: from the diagonal to the right."""
        for columns in _cut(rows.start, len(self.codes), _TILE):
            squares = squared_distances(self.codes[rows], self.codes[columns])
            tile = torch.stack([affinity(squares) for affinity in self.affinities])
            tile -= self.means[:, None, None]
            if columns.start == rows.start:
                tile.diagonal(dim1=1, dim2=2).copy_(-self.means[:, None])
                tile[:, :, : len(squares)] /= 2  # U and Uᵀ share this square
            yield rows, columns, tile


@dataclass(frozen=True)
class GramForm:
    """wᵀKw for symmetric matrices K = U + Uᵀ, from the tiles of U that are not zero."""

    tiles: Iterable[Tile]
    unit_of_row: Tensor | None = None  # set if K is over rows, and not over units

    def evaluate(self, weights: Tensor) -> Tensor:
        w = weights.flatten(0, 1)
        if self.unit_of_row is not None:
            w = w[:, self.unit_of_row]
        total = w.new_zeros((), dtype=torch.float64)
        for rows, columns, tile in self.tiles:
            terms = [(w[:, columns] @ u.T).mul_(w[:, rows]).sum(1) for u in tile]
            total = total + torch.stack(terms, 1).double()
        return 2 * total.unflatten(0, weights.shape[:2]).sum(1)


def _cut(start: int, stop: int, step: int) -> list[slice]:
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]


def _closest_pair(codes: Tensor) -> float:
    """Return the least squared distance between two rows."""
    closest = torch.inf
    for rows in _cut(0, len(codes), _BAND):
        squares = squared_distances(codes[rows], codes[rows.start :])
        squares.diagonal().fill_(torch.inf)
        closest = min(closest, float(squares.min()))
    return closest


def _block_sums(
    tiles: Tiles, units: Tensor, n_units: int, resources: Resources
) -> Tensor:
    """Sum the matrices U over each pair of units, in one pass over the tiles."""
    units, order = units.sort(stable=True)
    tiles = replace(tiles, codes=tiles.codes[order])

    @full_precision(units.device)
    def sum_band(rows: slice) -> tuple[slice, Tensor]:
        # With the rows sorted, a band holds a short run of units.
        run = slice(int(units[rows.start]), int(units[rows.stop - 1]) + 1)
        gather = torch.nn.functional.one_hot(units[rows] - run.start).T.float()
        shape = (len(tiles.affinities), len(gather), n_units)
        strip = gather.new_zeros(shape, dtype=torch.float64)
        for _, columns, tile in tiles.band(rows):
            targets = units[columns].expand(*shape[:2], -1)
            strip.scatter_add_(2, targets, (gather @ tile).double())
        return run, strip

    sums = units.new_zeros(len(tiles.affinities), n_units, n_units, dtype=torch.float64)
    bands = _cut(0, len(units), _BAND)
    for run, strip in spread(sum_band, bands, resources, "Kernel", shared_memory=True):
        sums[:, run] += strip
    return sums.float()
