"""What several members learn from a pool, and the usual ways to compare features."""

from collections.abc import Callable
from functools import partial, wraps
from typing import TypeVar, TypeVarTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from .._encoders.scores import Components, NormalScores, Standardised
from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.features import FeatureMap, FeatureStatistic
from .._engine.pool import Pool
from .._engine.readouts import Readout, standardised_max
from .._notes import note

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
_WIDE = 2048
MAX_COMPONENTS = 64


def once_a_pool(
    learn: Callable[[Pool, *Arguments], T],
) -> Callable[[Pool, *Arguments], T]:
    """Learn something once for a pool, however many views use it."""

    @wraps(learn)
    def cached(pool: Pool, *args: *Arguments) -> T:
        return pool.pilot.once((learn, *args), lambda: learn(pool, *args))

    return cached


@once_a_pool
def standardised(pool: Pool) -> Encoder:
    return Standardised.learn(pool.pilot)


@once_a_pool
def normal_scores(pool: Pool) -> Encoder:
    return NormalScores.learn(Encoder(), pool.pilot)


@once_a_pool
def components(pool: Pool) -> Components:
    return Components.learn(standardised(pool), pool.pilot, MAX_COMPONENTS)


def graph_smoother(neighbours: Tensor) -> Callable[[Tensor], Tensor]:
    """Take a row of neighbours for each node, and return a map to the means over its links."""
    (n_nodes, count), ends = neighbours.shape, neighbours.flatten()
    nodes = torch.arange(n_nodes, device=ends.device)
    starts = nodes.repeat_interleave(count)
    # Each link goes both ways. Sorted by source, a node's links are one bag to average.
    sources, order = torch.cat([starts, ends]).sort(stable=True)
    targets = torch.cat([ends, starts])[order]
    return partial(embedding_bag, targets, offsets=torch.searchsorted(sources, nodes))


def is_wide(pool: Pool) -> bool:
    """Tell whether there are so many columns that members must save memory."""
    return pool.pilot.rows.shape[1] > _WIDE


def note_landmarks() -> None:
    note(
        "landmarks",
        "To keep the time linear, views compare each row with some random rows "
        "and not with all. The p-value stays exact.",
    )


def note_components(pool: Pool, view: str, count: int) -> bool:
    """Tell whether the rows have more than `count` columns, with a note if so."""
    if wide := pool.pilot.rows.shape[1] > count:
        note(
            "components",
            f"The view {view!r} saw the leading {count} principal components.",
        )
    return wide


def feature_plan(
    readout: Callable[[Tensor], Readout], pool: Pool, **feature_maps: FeatureMap
) -> Plan:
    """Make a statistic of each named map, with one kind of readout."""
    learn = partial(FeatureStatistic.learn, pilot=pool.pilot, make_readout=readout)
    return Plan([learn(name, features) for name, features in feature_maps.items()])


def largest_gap(pool: Pool, **feature_maps: FeatureMap) -> Plan:
    """In each map, test the one feature whose mean differs most."""
    return feature_plan(standardised_max, pool, **feature_maps)
