"""The default test's statistics that are learned from the pool, with their weights.

Each member covers a kind of change that the others miss, and costs them some power. A
weight is the member's share of alpha: the broad ones, which must stay close to a plain
Gaussian test on a plain shift, get the most. A narrow one needs little, as the change that
it is made for gives it overwhelming evidence.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ..._backend.encoders import Encoder
from ..._backend.images import ImageLayout
from ..._backend.pool import Chunk, Pool
from ..._kernels.bandwidth import median_bandwidth, multiscale_bandwidths
from ..._kernels.euclidean import EuclideanKernel
from ..._statistics.comparison import Plan
from ..._statistics.features import FeatureMap, FeatureStatistic
from ..._statistics.gaussian import gaussian_statistics
from ..._statistics.readouts import Readout, ridge, standardised_max
from .columns import Components, Joined, Level, NormalScores, Standardised
from .neighbours import Diffusion, Isolation, n_nodes, to_landmarks
from .pictures import ImageView, Summaries, edge_components
from .polynomials import Shapes, curves, products, spreads

Members = dict[str, tuple[Plan, float]]

_LANDMARKS = 128
_MAX_AXES = 64
_MAX_PAIRED_COLUMNS = 32


def table_members(pool: Pool, encoder: Encoder | None) -> Members:
    """Members for tables and embeddings. `encoder` is one that the user gave."""
    pilot = pool.pilot
    standard = Standardised.learn(pilot)
    scores = NormalScores.learn(Encoder(), pilot)
    axes = Components.learn(standard, pilot, _MAX_AXES)
    graph = to_landmarks(encoder or standard, pilot, n_nodes(pool))
    rows = NormalScores.learn(
        Joined([Level(scores), Isolation(graph)]), pilot, pool.slack
    )
    shape = Shapes(scores)
    members = {
        "ranks": (_gaussian(scores, pool, multiscale=False), 6.0),
        "gaussian": (_gaussian(standard, pool), 2.5),
        "means": (_whitened(pool, axes=axes.codes), 1.5),
        "columns": (_scan(pool, location=scores.codes, shape=shape.codes), 1.5),
        "rows": (_scan(pool, rows=partial(_level_and_density, rows)), 1.5),
        "neighbourhoods": (_scan(pool, walks=Diffusion.learn(graph, pool)), 1.0),
        "shapes": (_scan(pool, shared=shape.shared), 0.5),
    }
    if pilot.rows.shape[1] > 1:
        members["correlations"] = _correlations(pool, scores, axes), 1.25
    if encoder is not None:
        members["codes"] = _gaussian(encoder, pool), 6.0
    return members


def _correlations(pool: Pool, scores: Encoder, axes: Components) -> Plan:
    paired = scores
    if pool.pilot.rows.shape[1] > _MAX_PAIRED_COLUMNS:
        leading = Components.learn(scores, pool.pilot, _MAX_PAIRED_COLUMNS)
        paired = leading.whitened(pool.pilot)
    return _scan(
        pool,
        pairs=partial(products, paired),
        curves=partial(curves, paired),
        axes=partial(spreads, axes.whitened(pool.pilot)),
    )


def image_members(
    pool: Pool, layout: ImageLayout, encoder: Encoder, error: Encoder | None
) -> Members:
    """Members for images. `error` is the encoder's reconstruction error, if it has one."""
    pilot = pool.pilot
    pixels = ImageView.learn(layout, pilot)
    edges = edge_components(layout, pilot)
    measures = Joined([Summaries.learn(layout, pilot), *filter(None, [error])])
    summaries = NormalScores.learn(measures, pilot, pool.slack)
    scans = _scan(pool, location=summaries.codes, shape=Shapes(summaries).codes)
    together = _whitened(pool, together=summaries.codes)
    walks = {
        name: Diffusion.learn(to_landmarks(view, pilot, n_nodes(pool)), pool)
        for name, view in {"edges": edges, "codes": encoder}.items()
    }
    return {
        "gaussian": (_gaussian(pixels, pool), 1.5),
        "codes": (_gaussian(encoder, pool), 1.5),
        "edges": (_gaussian(edges, pool), 1.5),
        "neighbourhoods": (_scan(pool, **walks), 3.0),
        "summaries": (Plan([*together.statistics, *scans.statistics]), 2.0),
        "pixels": (_scan(pool, pixels=partial(_thumbnail, pixels)), 0.5),
    }


def _gaussian(view: Encoder, pool: Pool, multiscale: bool = True) -> Plan:
    codes = view.codes(pool.pilot)[:256]
    kernel = EuclideanKernel.at(codes[:128])
    squares = kernel(codes, 0.0)
    sigmas = (
        multiscale_bandwidths(squares) if multiscale else [median_bandwidth(squares)]
    )
    bandwidths = [kernel.unit * sigma for sigma in sigmas]
    n_landmarks = None if pool.whole else _LANDMARKS
    return Plan(gaussian_statistics(view, bandwidths, pool, n_landmarks=n_landmarks))


def _features(
    readout: Callable[[Tensor], Readout], pool: Pool, **feature_maps: FeatureMap
) -> Plan:
    return Plan(
        [
            FeatureStatistic.learn(name, feature_map, pool.pilot, readout)
            for name, feature_map in feature_maps.items()
        ]
    )


_scan = partial(_features, standardised_max)  # the one feature that differs most
_whitened = partial(_features, ridge)  # all of them, as in Hotelling's test


def _level_and_density(rows: Encoder, chunk: Chunk) -> Tensor:
    scores = rows.codes(chunk)
    return torch.cat([scores, scores[:, 1:].square()], 1)


def _thumbnail(pixels: ImageView, chunk: Chunk) -> Tensor:
    layout = pixels.layout
    images = pixels.codes(chunk).unflatten(
        1, (layout.channels, layout.height, layout.width)
    )
    size = (min(layout.height, 16), min(layout.width, 16))
    return torch.nn.functional.adaptive_avg_pool2d(images, size).flatten(1)
