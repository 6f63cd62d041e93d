"""Which scores of a row a monitor watches."""

from collections.abc import Iterator
from typing import Any

from .._backend.encoders import Encoder
from .._backend.pool import Chunk
from .._estimators.base import BaseMMDTest
from .._estimators.defaults import DefaultMembers
from .._representations.views.columns import Level, Standardised
from .._representations.views.neighbours import to_landmarks
from .._representations.views.pictures import Summaries, edge_components
from .scores import KernelScores

_MAX_COLUMNS = 128
_EDGE_LANDMARKS = 256

Views = Iterator[tuple[Encoder, list[str]]]


def watched_views(test: BaseMMDTest, chunk: Chunk, columns: list[Any] | None) -> Views:
    """Learn views from shuffled rows, and yield each with the names of its scores."""
    names = {id(t): name for name, t in getattr(test, "named_tests_", {}).items()}
    kernels = [(names.get(id(t), ""), t._distances) for t in test._kernel_tests()]
    defaults: DefaultMembers | None = getattr(test, "_defaults", None)
    if defaults and defaults.layout:
        # Edges take the place of the Jacobians, which are slower and add nothing here.
        edges = to_landmarks(
            edge_components(defaults.layout, chunk), chunk, _EDGE_LANDMARKS
        )
        kernels = [("encoder", dict(kernels)["encoder"]), ("edges", edges)]
    for name, distances in kernels:
        scores = KernelScores.learn(distances, chunk)
        yield scores, scores.names(name)
    if defaults and defaults.layout:
        summaries = Summaries.learn(defaults.layout, chunk)
        yield summaries, summaries.names
        if error := defaults.error():
            yield error, ["reconstruction error"]
    elif defaults:
        standard, width = Standardised.learn(chunk), chunk.rows.shape[1]
        if width > _MAX_COLUMNS:
            yield Level(standard), ["mean of the columns"]
        else:
            yield standard, [f"column {name}" for name in columns or range(width)]
