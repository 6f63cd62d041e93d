"""The statistics of each view. All are learned from the pool, without its labels."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial, wraps
from typing import TypeVar, TypeVarTuple

import numpy as np
import torch
from torch import Tensor

from ..._backend.encoders import Encoder
from ..._backend.images import ImageLayout
from ..._backend.notes import note
from ..._backend.pool import Chunk, Pool
from ..._kernels.bandwidth import median_bandwidth, multiscale_bandwidths
from ..._kernels.euclidean import EuclideanKernel
from ..._statistics.comparison import Plan
from ..._statistics.counts import CountStatistic
from ..._statistics.features import FeatureMap, FeatureStatistic
from ..._statistics.gaussian import gaussian_statistics
from ..._statistics.learned import AlignedStatistic
from ..._statistics.readouts import Readout, mean_square, ridge, standardised_max
from ..._statistics.references import Distances
from ..text import MAX_TERMS, Unit
from .columns import Components, Joined, Level, NormalScores, Standardised
from .defects import Blemishes, Saturation
from .events import (
    Conditions,
    Multiples,
    Ordered,
    each_level,
    ends,
    missing_cells,
    repeated_values,
)
from .neighbours import Diffusion, Isolation, n_nodes, to_landmarks
from .pictures import ImageView, Summaries, edge_components
from .polynomials import Curves, Products, Shapes, sizes, spreads
from .relations import Predictors, Residuals
from .terms import Terms
from .trees import Trees
from .waves import COUNTS, Waves, ladder

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

_MAX_GRAM_ROWS = 3072
_MIN_LANDMARKS, _MAX_LANDMARKS, _LANDMARK_VALUES = 128, 512, 2**21
MAX_SCANNED_COLUMNS = 512
WIDE = 2048  # columns, beyond which views save memory
_MAX_AXES = 64
_MAX_PAIRED_COLUMNS = 32


@dataclass(frozen=True)
class Sources:
    """What a view may draw on besides the rows."""

    layout: ImageLayout | None
    encoder: Encoder | None
    error: Encoder | None  # the encoder's reconstruction error, if it has one


def _shared(learn: Callable[[Pool, *Arguments], T]) -> Callable[[Pool, *Arguments], T]:
    """Learn something once for a pool, however many views use it."""

    @wraps(learn)
    def cached(pool: Pool, *args: *Arguments) -> T:
        key: Hashable = (learn, *args)
        return pool.pilot.once(key, lambda: learn(pool, *args))

    return cached


@_shared
def _standard(pool: Pool) -> Encoder:
    return Standardised.learn(pool.pilot)


@_shared
def _scores(pool: Pool) -> Encoder:
    return NormalScores.learn(Encoder(), pool.pilot)


@_shared
def _shapes(pool: Pool) -> Shapes:
    return Shapes(_scores(pool))


@_shared
def _axes(pool: Pool) -> Components:
    return Components.learn(_standard(pool), pool.pilot, _MAX_AXES)


@_shared
def _graph(pool: Pool, view: Encoder | None) -> Distances:
    if n_nodes(pool) < len(pool):
        _note_landmarks()
    if view is None and _is_wide(pool):
        _note_components(pool, "neighbourhoods", _MAX_AXES)
        view = _axes(pool)
    return to_landmarks(view or _standard(pool), pool.pilot, n_nodes(pool))


@_shared
def _pixels(pool: Pool, layout: ImageLayout) -> ImageView:
    if (factor := layout.coarsening) > 1:
        note(
            "resized",
            f"The views 'gaussian' and 'pixels' saw the means of {factor} × {factor} pixels. "
            "The views 'summaries' and 'defects' see every pixel.",
        )
    return ImageView.learn(layout, pool.pilot)


@_shared
def _edges(pool: Pool, layout: ImageLayout) -> Encoder:
    return edge_components(layout, pool.pilot)


def ranks(pool: Pool, sources: Sources) -> Plan:
    return _gaussian(_scores(pool), pool, multiscale=False)


def gaussian(pool: Pool, sources: Sources) -> Plan:
    layout = sources.layout
    return _gaussian(_pixels(pool, layout) if layout else _standard(pool), pool)


def codes(pool: Pool, sources: Sources) -> Plan:
    assert sources.encoder is not None
    return _gaussian(sources.encoder, pool)


def means(pool: Pool, sources: Sources) -> Plan:
    _note_components(pool, "means", _MAX_AXES)
    return _whitened(pool, axes=_axes(pool).codes)


def columns(pool: Pool, sources: Sources) -> Plan:
    if not _is_wide(pool):
        return _scan(pool, location=_scores(pool).codes, shape=_shapes(pool).codes)
    maps: dict[str, FeatureMap] = {
        "location": _scores(pool).codes,
        "shape": partial(sizes, _scores(pool)),
    }
    return Plan(
        [FeatureStatistic.uncentred(*pair, pool.pilot) for pair in maps.items()]
    )


def rows(pool: Pool, sources: Sources) -> Plan:
    measures = Joined([Level(_scores(pool)), Isolation(_graph(pool, sources.encoder))])
    scores = NormalScores.learn(measures, pool.pilot, pool.tolerance)
    return _scan(pool, rows=partial(_level_and_density, scores))


def neighbourhoods(pool: Pool, sources: Sources) -> Plan:
    views = {"walks": sources.encoder}
    if sources.layout:
        views = {"edges": _edges(pool, sources.layout), "codes": sources.encoder}
    walks = {name: Diffusion.learn(_graph(pool, v), pool) for name, v in views.items()}
    return _scan(pool, **walks)


def shapes(pool: Pool, sources: Sources) -> Plan:
    return _scan(pool, shared=_shapes(pool).shared)


def correlations(pool: Pool, sources: Sources) -> Plan:
    paired, width = _scores(pool), pool.pilot.rows.shape[1]
    if width == 1:
        raise ValueError(
            "view='correlations' needs at least two columns; got 1 feature(s)."
        )
    if _note_components(pool, "correlations", _MAX_PAIRED_COLUMNS):
        leading = Components.learn(paired, pool.pilot, _MAX_PAIRED_COLUMNS)
        paired = leading.whitened(pool.pilot)
    return _scan(
        pool,
        pairs=Products(paired),
        curves=Curves(paired),
        axes=partial(spreads, _axes(pool).whitened(pool.pilot)),
    )


def missing(pool: Pool, sources: Sources) -> Plan:
    cells, ordered = _census(pool)
    gaps = Conditions.choose(cells, ordered, lambda _, own: missing_cells(own))
    return Plan(counts("missing", gaps, pool))


def levels(pool: Pool, sources: Sources) -> Plan:
    (cells, ordered), chosen = _census(pool), pool.categorical
    events = Conditions.choose(
        cells, ordered, lambda i, _: each_level(len(cells.keys[i])) if chosen[i] else []
    )
    return Plan(
        counts(
            "levels", events, pool, events.columns[:, None] == np.flatnonzero(chosen)
        )
    )


def repeats(pool: Pool, sources: Sources) -> Plan:
    (cells, ordered), chosen = _census(pool), ~pool.categorical
    events = Conditions.choose(
        cells, ordered, lambda i, own: repeated_values(own) if chosen[i] else []
    )
    rounding = Multiples.choose(ordered, chosen)
    return Plan([*counts("values", events, pool), *counts("rounding", rounding, pool)])


def tails(pool: Pool, sources: Sources) -> Plan:
    (cells, ordered), chosen = _census(pool), ~pool.categorical
    events = Conditions.choose(
        cells, ordered, lambda i, own: ends(own) if chosen[i] else []
    )
    return Plan(counts("tails", events, pool))


def terms(pool: Pool, sources: Sources) -> Plan:
    statistics = []
    for unit in MAX_TERMS:
        events = chosen_terms(pool, unit)
        partition = events.columns[:, None] == np.unique(events.columns)
        statistics += counts(unit, events, pool, partition)
    return Plan(statistics)


@_shared
def chosen_terms(pool: Pool, unit: Unit) -> Terms:
    return Terms.choose(pool, unit)


def relations(pool: Pool, sources: Sources) -> Plan:
    if len(pool.categorical) > MAX_SCANNED_COLUMNS:
        raise ValueError(
            f"view='relations' takes up to {MAX_SCANNED_COLUMNS} columns; got "
            f"{len(pool.categorical):,}. Use view='correlations'."
        )
    statistics, cells = [], ordered_cells(pool)
    is_plain = pool.pilot.table is None  # its rows are its cells, and none is missing
    ranked = _scores(pool) if is_plain else NormalScores.learn(cells, pool.pilot)
    for name, scores in ("numbers", None), ("ranks", ranked):
        predictors = Predictors.learn(cells, pool.pilot, scores)
        if len(predictors.columns):
            residuals = Residuals.learn(predictors, pool.pilot)
            ordered = np.sort(residuals.codes(pool.pilot).T.cpu().numpy())
            events = Conditions.choose(
                residuals, ordered, lambda _, own: ends(own, False, 0.4)
            )
            statistics += counts(name, events, pool)
    return Plan(statistics)


def waves(pool: Pool, sources: Sources) -> Plan:
    width = pool.pilot.rows.shape[1]
    if width > _MAX_AXES:
        _note_components(pool, "waves", _MAX_AXES)
    scores = (
        NormalScores.learn(_axes(pool), pool.pilot, pool.tolerance)
        if width > _MAX_AXES
        else _scores(pool)
    )
    count = min(16 if width == 1 else COUNTS[-1], max(COUNTS[0], len(pool) // 4))
    return _features(
        ladder,
        pool,
        waves=Waves.slowest(scores, scores.codes(pool.pilot).shape[1], count),
    )


def trees(pool: Pool, sources: Sources) -> Plan:
    def learn(chunk: Chunk, labels: np.ndarray) -> AlignedStatistic:
        model = Trees.learn(
            ordered_cells(pool), chunk, labels, pool.seed.integer("trees")
        )
        return AlignedStatistic.learn("", model, chunk, mean_square)

    return Plan(learner=learn)


@_shared
def ordered_cells(pool: Pool) -> Ordered:
    return Ordered.learn(pool)


@_shared
def _census(pool: Pool) -> tuple[Ordered, np.ndarray]:
    """Return the view of the cells, and each of its columns sorted."""
    cells = ordered_cells(pool)
    columns = cells.apply(pool.census).T.copy()
    columns.sort()
    return cells, columns


def counts(
    name: str,
    events: Conditions | Multiples | Terms,
    pool: Pool,
    partition: np.ndarray | None = None,
) -> list[CountStatistic]:
    """Return a scan over the events, unless there are none."""
    if not len(events.rates):
        return []
    rates = torch.from_numpy(events.rates).to(pool.resources.device)
    flags = None if partition is None else torch.from_numpy(partition).to(rates).float()
    # A column with many events would otherwise crowd out those with few.
    penalties = torch.from_numpy(
        np.log(np.bincount(events.columns)[events.columns])
    ).to(rates)
    return [CountStatistic.of(name, events, rates, penalties.float(), flags)]


def edges(pool: Pool, sources: Sources) -> Plan:
    assert sources.layout is not None
    return _gaussian(_edges(pool, sources.layout), pool)


def summaries(pool: Pool, sources: Sources) -> Plan:
    assert sources.layout is not None
    measures = [
        Summaries.learn(sources.layout, pool.pilot),
        *filter(None, [sources.error]),
    ]
    scores = NormalScores.learn(Joined(measures), pool.pilot, pool.tolerance)
    scans = _scan(pool, location=scores.codes, shape=Shapes(scores).codes)
    return Plan([*_whitened(pool, together=scores.codes).statistics, *scans.statistics])


def defects(pool: Pool, sources: Sources) -> Plan:
    assert sources.layout is not None
    worst = Blemishes.learn(sources.layout, pool.pilot)
    ordered = np.sort(worst.codes(pool.pilot).T.cpu().numpy().astype(float))
    events = {
        "anywhere": Conditions.choose(
            worst, ordered, lambda _, own: ends(own, False, 0.2)
        ),
        "saturated": Conditions.of_flags(
            Saturation.learn(sources.layout, pool.pilot), pool
        ),
    }
    plans = {name: Plan(counts(name, own, pool)) for name, own in events.items()}
    return Plan(members=plans, weights=[3, 1])


def pixels(pool: Pool, sources: Sources) -> Plan:
    assert sources.layout is not None
    return _scan(pool, pixels=partial(_thumbnail, _pixels(pool, sources.layout)))


VIEWS: dict[str, Callable[[Pool, Sources], Plan]] = {
    view.__name__: view
    for view in (
        *(ranks, gaussian, codes, means, columns, rows, neighbourhoods, shapes),
        *(correlations, missing, levels, repeats, tails, relations),
        *(terms, waves, trees, edges, summaries, pixels, defects),
    )
}


def _gaussian(view: Encoder, pool: Pool, multiscale: bool = True) -> Plan:
    codes = view.codes(pool.pilot)[:256]
    codes = codes[: max(64, 2**21 // codes.shape[1])]
    kernel = EuclideanKernel.at(codes[:128])
    squares = kernel(codes, 0.0)
    sigmas = (
        multiscale_bandwidths(squares) if multiscale else [median_bandwidth(squares)]
    )
    bandwidths = [kernel.unit * sigma for sigma in sigmas]
    if pool.whole and len(pool) <= _MAX_GRAM_ROWS:
        return Plan(gaussian_statistics(view, bandwidths, pool))
    _note_landmarks()
    # Their number falls gradually, or power would drop where the Gram matrix ends.
    count = min(_MAX_LANDMARKS, max(_MIN_LANDMARKS, _LANDMARK_VALUES // len(pool)))
    return Plan(gaussian_statistics(view, bandwidths, pool, n_landmarks=count))


def _is_wide(pool: Pool) -> bool:
    return pool.pilot.rows.shape[1] > WIDE


def _note_landmarks() -> None:
    note(
        "landmarks",
        "To keep the time linear, views compare each row with some random rows "
        "and not with all. The p-value stays exact.",
    )


def _note_components(pool: Pool, view: str, count: int) -> bool:
    """Tell whether the rows have more than `count` columns, with a note if so."""
    if wide := pool.pilot.rows.shape[1] > count:
        note(
            "components",
            f"The view {view!r} saw the leading {count} principal components.",
        )
    return wide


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
    layout = pixels.layout.shrunk(pixels.layout.coarsening)
    images = pixels.codes(chunk).unflatten(
        1, (layout.channels, layout.height, layout.width)
    )
    size = (min(layout.height, 16), min(layout.width, 16))
    return torch.nn.functional.adaptive_avg_pool2d(images, size).flatten(1)
