"""The default test's statistics that are learned from the pool, with their weights.

Each member covers a kind of change that the others miss, and costs them some power. A
weight is the member's share of alpha: the broad ones, which must stay close to a plain
Gaussian test on a plain shift, get the most.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from .bandwidth import median_bandwidth, multiscale_bandwidths
from .comparison import Plan
from .encoders import Encoder
from .images import ImageLayout
from .kernels.euclidean import EuclideanKernel
from .pool import Chunk, Pool
from .statistics.features import FeatureMap, FeatureStatistic
from .statistics.gaussian import gaussian_statistics
from .statistics.readouts import ridge, standardised_max
from .views.columns import Components, NormalScores, Standardised, products, shapes
from .views.neighbours import Diffusion, Isolation, to_landmarks
from .views.pictures import Edges, ImageView, Summaries

Members = dict[str, tuple[Plan, float]]

_LANDMARKS = 128
_MAX_PAIRED_COLUMNS = 32


def table_members(pool: Pool, encoder: Encoder | None) -> Members:
    """Members for tables and embeddings. `encoder` is one that the user gave."""
    pilot = pool.pilot
    standard = Standardised.learn(pilot)
    scores = NormalScores.learn(Encoder(), pilot)
    graph = to_landmarks(encoder or standard, pool)
    rows = NormalScores.learn(Joined([Level(scores), Isolation(graph)]), pilot)
    members = {
        "ranks": (_gaussian(scores, pool, multiscale=False), 4.0),
        "gaussian": (_gaussian(standard, pool), 2.5),
        "columns": (
            _scan(pool, location=scores.codes, shape=partial(shapes, scores)),
            1.5,
        ),
        "rows": (_scan(pool, rows=partial(_level_and_density, rows)), 2.0),
        "neighbourhoods": (_scan(pool, walks=Diffusion.learn(graph, pilot)), 1.0),
    }
    if pilot.rows.shape[1] > 1:
        paired: Encoder = scores
        if pilot.rows.shape[1] > _MAX_PAIRED_COLUMNS:
            paired = Components.learn(scores, pilot, _MAX_PAIRED_COLUMNS)
        members["correlations"] = _scan(pool, pairs=partial(products, paired)), 0.5
    if encoder is not None:
        members["codes"] = _gaussian(encoder, pool), 4.0
    return members


def image_members(
    pool: Pool, layout: ImageLayout, encoder: Encoder, error: Encoder | None
) -> Members:
    """Members for images. `error` is the encoder's reconstruction error, if it has one."""
    pilot = pool.pilot
    pixels = ImageView.learn(layout, pilot)
    edges = Components.learn(Edges.learn(layout, pilot), pilot, 30)
    measures = Joined([Summaries.learn(layout, pilot), *filter(None, [error])])
    summaries = NormalScores.learn(measures, pilot)
    scans = _scan(pool, location=summaries.codes, shape=partial(shapes, summaries))
    together = FeatureStatistic.learn("together", summaries.codes, pilot, ridge)
    walks = {
        name: Diffusion.learn(to_landmarks(view, pool), pilot)
        for name, view in {"edges": edges, "codes": encoder}.items()
    }
    return {
        "gaussian": (_gaussian(pixels, pool), 1.5),
        "codes": (_gaussian(encoder, pool), 1.5),
        "edges": (_gaussian(edges, pool), 1.5),
        "neighbourhoods": (_scan(pool, **walks), 3.0),
        "summaries": (Plan([together, *scans.statistics]), 2.0),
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


def _scan(pool: Pool, **feature_maps: FeatureMap) -> Plan:
    """Look for the one feature of each map that differs most."""
    return Plan(
        [
            FeatureStatistic.learn(name, feature_map, pool.pilot, standardised_max)
            for name, feature_map in feature_maps.items()
        ]
    )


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
