"""Views of a table's columns that ignore their units."""

from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from ..encoders import Encoder
from ..kernels.local_pca import leading_axes
from ..pool import Chunk

_SAME = 1e-15  # 3 * 0.1 and 3 / 10 are one value


@dataclass(eq=False)
class Standardised(Encoder):
    """Each column less its mean, over its standard deviation."""

    mean: Tensor
    deviation: Tensor

    @classmethod
    def learn(cls, chunk: Chunk) -> "Standardised":
        rows = torch.from_numpy(chunk.rows).double()
        moved = rows - rows[0]
        reach = moved.abs().amax(0)
        reach *= reach > _SAME * rows[0].abs()
        # A constant column takes the largest column's unit, in case it varies later.
        deviation = torch.where(reach > 0, (moved / reach).std(0) * reach, 0.0)
        deviation = torch.where(reach > 0, deviation, float(deviation.max()) or 1.0)
        return cls(rows[0] + moved.mean(0), deviation)

    def _encode(self, chunk: Chunk) -> Tensor:
        rows = super()._encode(chunk) - self.mean.to(chunk.device)
        return rows.div_(self.deviation.to(chunk.device)).clamp_(-1e15, 1e15).float()


@dataclass(eq=False)
class NormalScores(Encoder):
    """Each column's mid-rank in the pilot, mapped to a standard normal value."""

    source: Encoder
    ordered: Tensor  # (columns, pilot rows)
    scores: Tensor  # for twice the mid-rank
    slack: float  # values this close are tied

    @classmethod
    def learn(cls, source: Encoder, pilot: Chunk, slack: float = 0.0) -> "NormalScores":
        ordered = source.codes(pilot).T.sort().values.contiguous()
        count = ordered.shape[1]
        shares = (torch.arange(2 * count + 1, device=ordered.device) + 1) / (
            2 * count + 2
        )
        return cls(source, ordered, torch.special.ndtri(shares).float(), slack)

    def ties(self, chunk: Chunk) -> Tensor:
        """Flag the values that the pilot often repeats, and add each row's share of them.

        Imputing or clipping makes such values. Storing numbers in 16 bits does not.
        """
        below, up_to = self._counts(chunk)
        tied = (up_to - below >= max(8, self.ordered.shape[1] // 100)).T.float()
        return torch.cat([tied, tied.mean(1, keepdim=True)], 1)

    def _encode(self, chunk: Chunk) -> Tensor:
        below, up_to = self._counts(chunk)
        return self.scores[(below + up_to).T.contiguous()]

    def _counts(self, chunk: Chunk) -> tuple[Tensor, Tensor]:
        """Count the pilot's values below each value, and those up to it."""

        def count() -> tuple[Tensor, Tensor]:
            values = self.source.codes(chunk).T.to(self.ordered.dtype).contiguous()
            slack = values.abs().mul_(_SAME + self.slack).add_(self.slack)
            search = partial(torch.searchsorted, self.ordered, out_int32=True)
            return search(values - slack), search(values + slack, right=True)

        return chunk.once((self, "counts"), count)


@dataclass(eq=False)
class Components(Encoder):
    """The leading principal components of another view."""

    source: Encoder
    mean: Tensor
    axes: Tensor

    @classmethod
    def learn(cls, source: Encoder, pilot: Chunk, count: int) -> "Components":
        codes = source.codes(pilot)
        mean = codes.mean(0)
        return cls(source, mean.cpu(), leading_axes(codes - mean, count).cpu())

    def whitened(self, pilot: Chunk) -> "Components":
        """Scale each component to unit variance; one that is only rounding, to 0."""
        spreads = self.codes(pilot).square().mean(0).sqrt().cpu()
        gains = torch.where(spreads > 3e-3 * spreads.max(), 1 / spreads, 0.0)
        return replace(self, axes=self.axes * gains)

    def _encode(self, chunk: Chunk) -> Tensor:
        centred = self.source.codes(chunk) - self.mean.to(chunk.device)
        return centred @ self.axes.to(chunk.device)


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
