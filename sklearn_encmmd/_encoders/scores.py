"""Encoders that put columns on a common scale, whatever their units."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from .._engine.anisotropic import leading_axes
from .._engine.codes import Encoder
from .._engine.features import by_columns
from .._engine.pool import Chunk

_MAX_ORDERED = 2**22  # Ranks are learned from at most this many values.
_MAX_DECOMPOSED = 2**24  # So are components, from this many.
_BLOCK_VALUES = 2**22
_SAME = 1e-15  # Within this relative gap, 3 * 0.1 and 3 / 10 are one value.


@dataclass(eq=False)
class Standardised(Encoder):
    """Each column less its mean, over its standard deviation."""

    mean: Tensor
    deviation: Tensor

    is_cheap = True

    @classmethod
    def learn(cls, chunk: Chunk) -> "Standardised":
        def moments(block: slice) -> Tensor:
            rows = torch.from_numpy(chunk.rows[:, block]).double()
            moved = rows - rows[0]
            reach = moved.abs().amax(0)
            reach[reach <= _SAME * rows[0].abs()] = 0
            # Dividing by the reach first keeps the squares from overflowing.
            deviation = torch.where(reach > 0, (moved / reach).std(0) * reach, 0.0)
            return torch.stack([rows[0] + moved.mean(0), deviation])

        mean, deviation = by_columns(moments, chunk.rows.shape)
        # A constant column takes the largest column's unit, in case it varies later.
        unit = float(deviation.max()) or 1.0
        return cls(mean.clone(), torch.where(deviation > 0, deviation, unit))

    def _encode(self, chunk: Chunk) -> Tensor:
        rows = super()._encode(chunk)
        mean, deviation = self.mean.to(chunk.device), self.deviation.to(chunk.device)

        def scale(block: slice) -> Tensor:
            centred = rows[:, block] - mean[block]
            return centred.div_(deviation[block]).clamp_(-1e15, 1e15).float()

        return by_columns(scale, rows.shape)


@dataclass(eq=False)
class NormalScores(Encoder):
    """Each column's mid-rank in the pilot, mapped to a standard normal value."""

    source: Encoder
    ordered: Tensor  # (columns, pilot rows)
    scores: Tensor  # for twice the mid-rank
    tolerance: float  # values this close are tied

    @classmethod
    def learn(
        cls, source: Encoder, pilot: Chunk, tolerance: float = 0.0
    ) -> "NormalScores":
        codes = source.codes(pilot)
        codes = codes[: max(128, _MAX_ORDERED // codes.shape[1])]
        values = codes.T.cpu().numpy().copy()
        values.sort()  # NumPy is far quicker, and needs no room for the order
        ordered = torch.from_numpy(values).to(codes.device)
        count = ordered.shape[1]
        twice_ranks = torch.arange(2 * count + 1, device=ordered.device)
        shares = (twice_ranks + 1) / (2 * count + 2)
        return cls(source, ordered, torch.special.ndtri(shares).float(), tolerance)

    def _encode(self, chunk: Chunk) -> Tensor:
        codes = self.source.codes(chunk)
        if self._ends is None:
            return self._search(codes, self.ordered)
        # Indicators of levels outnumber a table's other columns, and need no search.
        ends, pairs = self._ends
        is_high = codes == ends[1]
        scores = torch.where(is_high, pairs[1], pairs[0])
        known = is_high.logical_or_(codes == ends[0]).byte().amin(0).bool()
        if len(others := (~known).nonzero()[:, 0]):
            scores[:, others] = self._search(codes[:, others], self.ordered[others])
        return scores

    @cached_property
    def _ends(self) -> tuple[Tensor, Tensor] | None:
        """Each column's least and greatest value and their scores, if many have no other."""
        ends = self.ordered[:, [0, -1]]
        inner = (self.ordered != ends[:, :1]) & (self.ordered != ends[:, 1:])
        if inner.any(1).float().mean() > 0.75:
            return None
        return ends.T.contiguous(), self._search(ends.T, self.ordered)

    def _search(self, codes: Tensor, columns: Tensor) -> Tensor:
        """Score the codes by their places among the sorted values of their `columns`."""

        def rank(block: slice) -> Tensor:
            ordered = columns[block]
            values = codes[:, block].T.to(ordered.dtype).contiguous()
            tolerance = values.abs().mul_(_SAME + self.tolerance).add_(self.tolerance)
            tolerance.nan_to_num_(posinf=0)
            tops = values + tolerance
            n_below = torch.searchsorted(ordered, values - tolerance)
            following = ordered.gather(1, n_below.clamp_max(ordered.shape[1] - 1))
            # Only columns with ties need a second search.
            tied = ((following <= tops) & (n_below < ordered.shape[1])).any(1)
            n_up_to = n_below.clone()
            n_up_to[tied] = torch.searchsorted(ordered[tied], tops[tied], right=True)
            return self.scores.take(n_below + n_up_to).T.contiguous()

        return by_columns(rank, codes.shape)


@dataclass(eq=False)
class Components(Encoder):
    """The leading principal components of another view."""

    source: Encoder
    mean: Tensor
    axes: Tensor

    @classmethod
    def learn(cls, source: Encoder, pilot: Chunk, count: int) -> "Components":
        codes = source.codes(pilot)
        codes = codes[: max(256, _MAX_DECOMPOSED // codes.shape[1])]
        mean = codes.mean(0)
        return cls(source, mean.cpu(), leading_axes(codes - mean, count).cpu())

    def whitened(self, pilot: Chunk) -> "Components":
        """Scale each component to unit variance; one that is only rounding, to 0."""
        spreads = self.codes(pilot).square().mean(0).sqrt().cpu()
        gains = torch.where(spreads > 3e-3 * spreads.max(), 1 / spreads, 0.0)
        return replace(self, axes=self.axes * gains)

    def _encode(self, chunk: Chunk) -> Tensor:
        codes = self.source.codes(chunk)
        mean, axes = self.mean.to(chunk.device), self.axes.to(chunk.device)
        parts = codes.split(max(1, _BLOCK_VALUES // len(mean)))
        return torch.cat([(part - mean) @ axes for part in parts])


@dataclass(eq=False)
class Joined(Encoder):
    """Several views side by side."""

    views: list[Encoder]

    def _encode(self, chunk: Chunk) -> Tensor:
        return torch.cat([view.codes(chunk) for view in self.views], 1)


@dataclass(eq=False)
class Level(Encoder):
    """The mean of a row's scores, which moves when all columns drift the same way."""

    scores: Encoder

    def _encode(self, chunk: Chunk) -> Tensor:
        return self.scores.codes(chunk).mean(1, keepdim=True)


@dataclass(eq=False)
class Leading(Encoder):
    """The first columns of another view."""

    source: Encoder
    count: int

    def _encode(self, chunk: Chunk) -> Tensor:
        return self.source.codes(chunk)[:, : self.count]
