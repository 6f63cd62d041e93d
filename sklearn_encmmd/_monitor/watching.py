"""Which scores of a row a monitor watches."""

from collections.abc import Iterator

from .._backend.encoders import Encoder
from .._backend.pool import Chunk
from .._data.datasets import Labels
from .._representations.tables import TableEncoding
from .._representations.views.columns import Leading, Level, Standardised
from .._representations.views.neighbours import to_landmarks
from .._representations.views.pictures import Summaries, edge_components
from .._run.chain import Chain
from .._statistics.fitted import FittedKernel
from .scores import KernelScores

_MAX_COLUMNS = 128
_EDGE_LANDMARKS = 256

Views = Iterator[tuple[Encoder, list[str]]]


def watched_views(chain: Chain, chunk: Chunk, labels: Labels | None) -> Views:
    """Learn views from shuffled rows, and yield each with the names of its scores."""
    kernels = {name: kernel.distances for name, kernel in chain.kernels.items()}
    sources = next(iter(chain.view_sources), None)
    if sources and sources.layout:
        # Edges take the place of the Jacobians, which are slower and add nothing here.
        kernels.pop("anisotropic", None)
        edges = edge_components(sources.layout, chunk)
        kernels["edges"] = to_landmarks(edges, chunk, _EDGE_LANDMARKS)
    elif sources and not kernels:
        encoder = sources.encoder or Standardised.learn(chunk)
        kernels[""] = FittedKernel.stand_in(
            encoder, chunk, chunk.rows.shape[1:]
        ).distances
    for name, distances in kernels.items():
        scores = KernelScores.learn(distances, chunk)
        yield scores, scores.names(name)
    if sources and sources.layout:
        summaries = Summaries.learn(sources.layout, chunk)
        yield summaries, summaries.names
        if sources.error:
            yield sources.error, ["reconstruction error"]
    elif sources:
        yield _columns(chain, chunk, labels)


def _columns(
    chain: Chain, chunk: Chunk, labels: Labels | None
) -> tuple[Encoder, list[str]]:
    standard, width = Standardised.learn(chunk), chunk.rows.shape[1]
    names = [f"column {name}" for name in chain.feature_names(labels) or range(width)]
    if width <= _MAX_COLUMNS:
        return standard, names
    if isinstance(chain.memory.representation, TableEncoding):
        # Its numbers come first, and the indicators of its categories last.
        return Leading(standard, _MAX_COLUMNS), names[:_MAX_COLUMNS]
    return Level(standard), ["mean of the columns"]
