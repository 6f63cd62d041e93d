"""The members of bandwidth="auto". All read a row's distances to the reference points."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .. import mmd
from .._data.schema import MAX_TABLE_COLUMNS, Schema
from .._engine.anisotropic import JacobianKernel
from .._engine.codes import Encoder
from .._engine.comparison import Plan
from .._engine.features import FeatureMap, FeatureStatistic
from .._engine.kernels import (
    Affinity,
    EuclideanKernel,
    median_bandwidth,
    typical_square,
)
from .._engine.pool import Chunk, Pool
from .._engine.readouts import Readout, nystroem, principal_axes, standardised_max
from .._engine.references import Affinities, Distances, Mollified
from .local import LocalScales, Squares, density, neighbours, regions

# Each member's share of alpha. The usual change is a shift in a table, a new topic among
# embeddings, and a change of class or of quality in images.
_PROFILES = "table", "embeddings", "images"
_WEIGHTS: dict[str, tuple[float, float, float]] = {
    "median": (0.5, 0.5, 0.3),
    "window": (13, 4, 0.3),
    "neighbours": (3, 2, 3),
    "density": (1, 1, 2.5),
    "regions": (1, 1, 3),
    "clusters": (0, 5, 0),
}
_MAX_TANGENTS = 64
_CLUSTER_COUNTS = 8, 16, 32, 64
_CLUSTER_AXES = 96
_SHARPNESS = 15.0  # a share of a cluster falls by e when the cosine falls by 1 / 15


def automatic_plan(
    median: Plan,
    distances: Distances,
    whitening: Callable[[Tensor], Readout] | None,
    scale: float,
    schema: Schema,
    pool: Pool,
) -> Plan:
    """Join the thesis's statistic with others, which are learned from the pool."""
    pilot, kind = pool.pilot, _profile(schema, pool)
    weights = {name: row[_PROFILES.index(kind)] for name, row in _WEIGHTS.items()}
    learn = partial(LocalScales.learn, chunk=pilot, factor=scale)
    scales, members = learn(distances), {"median": median}
    through_encoder, others = [scales], []
    if isinstance(distances, Mollified):
        members["window"] = Plan([_window(distances.inputs, scale, pilot)])
        through_encoder.append(learn(distances.unmollified))
        others = [learn(distances.inputs), *map(learn, _off_tangents(distances))]
    members["neighbours"] = Plan(neighbours(scales, whitening, pilot))
    members["density"] = Plan([density([*through_encoder, *others], pool)])
    # Codes tell classes of images apart better than pixels do, so those would only add noise.
    by_codes = kind == "images" and isinstance(distances.kernel, EuclideanKernel)
    classes = through_encoder[-1:] if by_codes else through_encoder
    members["regions"] = Plan([regions(classes, pilot)])
    if weights["clusters"]:
        clusters = _clusters(scales, pilot)
        statistic = FeatureStatistic.learn("", clusters, pilot, standardised_max)
        members["clusters"] = Plan([statistic])
    return Plan(members=members, weights=[weights[name] for name in members])


def _profile(schema: Schema, pool: Pool) -> str:
    if schema.kind == "images":
        return "images"
    is_wide = len(pool.categorical) > MAX_TABLE_COLUMNS
    return "embeddings" if is_wide or pool.pilot.texts else "table"


def _window(inputs: Distances, scale: float, pilot: Chunk) -> FeatureStatistic:
    """Return the Gaussian MMD² of the rows themselves, projected on the reference points."""
    assert isinstance(inputs.kernel, EuclideanKernel)
    squares, points = inputs(pilot), inputs.kernel.points.to(pilot.device)
    sigma = scale * median_bandwidth(squares[:512])
    affinity = Affinity.at(sigma, typical_square(squares))
    readout = nystroem(affinity(mmd.squared_distances(points, points)))
    phi = Affinities(inputs, affinity)
    return FeatureStatistic.learn("", phi, pilot, lambda _: readout, affinity.scale)


def _off_tangents(distances: Mollified) -> list[Squares]:
    """Return the distance in the Jacobians' null spaces, if the kernel has those."""
    kernel = distances.kernel
    if not isinstance(kernel, JacobianKernel) or type(distances.encoder) is not Encoder:
        return []
    _, n_latent, width = kernel.jacobians.shape
    if n_latent >= width or n_latent > _MAX_TANGENTS:
        return []
    resolution = distances.inputs.resolution
    along = Distances(distances.encoder, kernel.orthonormal(), resolution)
    return [partial(_difference, distances.inputs, along)]


def _difference(whole: Distances, along: Distances, chunk: Chunk) -> Tensor:
    # A little of the tangential part stays, so that the result is never mere rounding.
    share = 0.98 * (along.kernel.unit / whole.kernel.unit) ** 2
    return chunk.once(
        along, lambda: (whole(chunk) - share * along(chunk)).clamp_min_(0)
    )


@dataclass(frozen=True, eq=False)
class _Directions:
    """A row's direction from the pool's centre, recovered from its distances to the points.

    Squared distances less their mean are dot products, as in classical scaling.
    """

    scales: LocalScales
    farthest: float  # an outlier counts as this far away, or it would take every axis
    mean: Tensor
    axes: Tensor

    @classmethod
    def learn(cls, scales: LocalScales, pilot: Chunk) -> "_Directions":
        farthest = 100 * typical_square(scales.squares(pilot)) or 1.0
        products = _products(scales, farthest, pilot)
        variances, axes = principal_axes(products - products.mean(0))
        # The products' variance along an axis is the square of the rows' own.
        gains = (variances / (float(variances[0]) or 1.0) + 1e-6) ** -0.25
        axes = (axes * gains.float())[:, :_CLUSTER_AXES]
        return cls(scales, farthest, products.mean(0), axes)

    def __call__(self, chunk: Chunk) -> Tensor:
        centred = _products(self.scales, self.farthest, chunk) - self.mean
        # A row at the centre has no direction, and must not get one from rounding.
        return normalize(centred @ self.axes, eps=1e-4)


def _products(scales: LocalScales, farthest: float, chunk: Chunk) -> Tensor:
    squares = scales.squares(chunk).maximum(scales.floor) / farthest
    squares = squares.clamp_max_(1).float()
    return squares - squares.mean(1, keepdim=True)


def _clusters(scales: LocalScales, pilot: Chunk) -> FeatureMap:
    """Map a row to its soft shares in clusters of directions, for several counts of them.

    A cluster averages many rows, so it finds a topic that holds only a few reference points.
    """
    directions = _Directions.learn(scales, pilot)
    rows = directions(pilot)
    clusterings = [
        spherical_kmeans(rows, rows[:k], n_steps=8, inertia=1e-3)
        for k in _CLUSTER_COUNTS
    ]
    return partial(_cluster_shares, directions, clusterings)


def spherical_kmeans(
    rows: Tensor, centres: Tensor, n_steps: int, inertia: float
) -> Tensor:
    """Each old centre counts as `inertia` rows, so that of an empty cluster stays put."""
    for _ in range(n_steps):
        nearest = (rows @ centres.T).argmax(1)
        centres = normalize((inertia * centres).index_add(0, nearest, rows))
    return centres


def _cluster_shares(
    directions: _Directions, clusterings: list[Tensor], chunk: Chunk
) -> Tensor:
    rows = _SHARPNESS * directions(chunk)
    return torch.cat([(rows @ centres.T).softmax(1) for centres in clusterings], 1)
