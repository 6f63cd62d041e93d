"""The size, shape and colour mode of image files, before they are brought to one size."""

import numpy as np
import torch
from torch import Tensor

from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.pool import Chunk, Pool
from .events import Interval, above, count_statistics, in_codes
from .member import MEMBERS, Member, Sources

_QUANTILES = 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.99


class _Headers(Encoder):
    """Each image's height, width, greyness and the ratio of its sides."""

    def _encode(self, chunk: Chunk) -> Tensor:
        assert chunk.headers is not None
        ratios = chunk.headers[:, 0] / chunk.headers[:, 1]
        return torch.from_numpy(np.c_[chunk.headers, ratios]).to(chunk.device)


def sizes(pool: Pool, sources: Sources) -> Plan:
    if pool.pilot.headers is None:
        return Plan()
    return Plan(count_statistics("sizes", in_codes(_Headers(), pool, _cuts), pool))


def _cuts(column: int, values: np.ndarray) -> list[Interval]:
    """Cut sorted values at quantiles, and on both sides of one that many images share."""
    cuts = np.unique(np.quantile(values, _QUANTILES, method="nearest")).tolist()
    at_least = [(cut, np.inf) for cut in cuts if cut > values[0]]
    return at_least + [above(cut) for cut in cuts if cut < values[-1]]


MEMBERS["sizes"] = Member(
    weights={"images": 1},
    plan=sizes,
    applies=lambda reference: reference.chunk.headers is not None,
)
