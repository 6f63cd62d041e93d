"""The `explain` method, assembled from the core's parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from .._backend.device import full_precision
from .._backend.encoders import Encoder
from .._backend.pool import Chunk, Pool
from .._data import containers, frames
from .._data.arrays import as_samples, richest_shape
from .._designs.dependence import Dependence
from .._kernels.euclidean import Frame
from .._kernels.local_pca import leading_axes
from .._representations.tables import Table
from .._statistics.comparison import Comparison
from .._statistics.embedding import embed
from .._statistics.moments import Moments
from .attribution import attribute
from .explanation import Effect, Explanation
from .witness import Witness, scan_references

_ATTRIBUTION_ROWS = 5000
_ATTRIBUTION_VALUES = 2**25


class ExplainMixin:
    """Gives a test its `explain` method."""

    def explain(
        self: Any,
        X: ArrayLike,
        Y: ArrayLike,
        *,
        groups: Sequence[ArrayLike] | None = None,
        paired: bool = False,
        block_size: int | None = None,
    ) -> Explanation:
        """Test two samples, and say where and by how much they differ.

        Parameters
        ----------
        X, Y : array-like of shape (n_rows, ...)
            The samples, as for `test`.
        groups : sequence of two array-likes, default=None
            As for `test`.
        paired : bool, default=False
            As for `test`.
        block_size : int, default=None
            As for `test`.

        Returns
        -------
        Explanation
            The result, the witness, attributions, regions and the size of the effect.
        """
        pool = self._pool(self._samples([X, Y]))
        dependence = Dependence.parse(pool.sizes, groups, paired, block_size)
        dependence.require_order([X, Y])
        originals = [sample.data for sample in pool.samples]
        if frames.is_frame(X) and frames.is_frame(Y):
            originals = frames.align_columns([X, Y], "XY", self._columns)
        test, comparison = self._compare(pool, dependence)
        return explain(test, comparison, dependence, originals)


def explain(
    test: Any,
    comparison: Comparison,
    dependence: Dependence,
    originals: Sequence[Any],
    transform: Callable[[Any], Any] | None = None,
    everything: Sequence[Any] | None = None,
) -> Explanation:
    """Explain a comparison of `originals`, which `transform` turned into its pool.

    If they are only a part of the caller's samples, `everything` is the whole.
    """
    pool, kernel_tests = comparison.pool, test._kernel_tests()
    with full_precision(pool.resources.device):
        result = comparison.result()
        witness = Witness.of(comparison)
        tested = [values.cpu().numpy() for values in pool.collect(witness)]
        x, y, shown = *tested, pool
        if everything is not None and transform is not None:
            shown = test._pool(test._samples([transform(part) for part in everything]))
            x, y = (values.cpu().numpy() for values in shown.collect(witness))
        kernels = [(member._distances, member._bandwidths) for member in kernel_tests]
        scans = scan_references(comparison, kernels)
        clearest = int(np.argmax([np.abs(scores).max() for scores, _ in scans]))
        effect = None
        if dependence.groups is None:
            statistic = kernel_tests[0]._plain_statistic(pool)
            effect = _effect(Moments.estimate(embed(statistic), pool))
        embedding_x, embedding_y = _embed_in_plane(
            kernel_tests[0]._distances.encoder, shown
        )
    names = list(originals[0].columns) if frames.is_frame(originals[0]) else None
    return Explanation(
        result=result,
        witness_x=x,
        witness_y=y,
        typical_of_x=np.argsort(-x, kind="stable"),
        typical_of_y=np.argsort(y, kind="stable"),
        attributions=_attributions(originals, tested, pool),
        feature_names=names and tuple(map(str, names)),  # type: ignore[arg-type]
        references=kernel_tests[clearest].references_.copy(),
        reference_scores=scans[clearest][0],
        reference_pvalues=scans[clearest][1],
        effect=effect,
        embedding_x=embedding_x,
        embedding_y=embedding_y,
        _witness=_NewRows(test, witness, names, transform),
    )


@dataclass(frozen=True)
class _NewRows:
    """The witness, as a function of rows in any container."""

    test: Any
    witness: Witness
    columns: list[Any] | None
    transform: Callable[[Any], Any] | None

    def __call__(self, rows: Any) -> np.ndarray:
        (rows,) = frames.align_columns([rows], ["rows"], self.columns)
        rows = rows if self.transform is None else self.transform(rows)
        (sample,) = self.test._samples([rows], min_rows=1)
        device = self.test._resources().device
        with full_precision(device):
            chunks = (Chunk.read(sample, index, device) for index in sample.slices())
            return torch.cat([self.witness(chunk) for chunk in chunks]).cpu().numpy()


def _effect(moments: Moments) -> Effect:
    low, high = moments.interval()
    sizes = [moments.standardise(value) for value in (moments.mmd2, low, high)]
    return Effect(moments.mmd2, (low, high), sizes[0], (sizes[1], sizes[2]))


def _embed_in_plane(encoder: Encoder, pool: Pool) -> list[np.ndarray]:
    frame = Frame.around(encoder.codes(pool.pilot))
    codes = frame(encoder.codes(pool.pilot))
    mean = codes.mean(0)
    axes = leading_axes(codes - mean, 2)
    axes = torch.nn.functional.pad(axes, (0, 2 - axes.shape[1])) * frame.unit
    parts = pool.collect(lambda chunk: (frame(encoder.codes(chunk)) - mean) @ axes)
    return [part.cpu().numpy() for part in parts]


def _attributions(
    originals: Sequence[Any], witness: list[np.ndarray], pool: Pool
) -> np.ndarray:
    if not frames.is_frame(originals[0]) and originals[0].dtype.kind not in "biuf":
        originals = [sample.data for sample in pool.samples]  # text has no columns yet
    width = int(np.prod(originals[0].shape[1:]))
    most = min(_ATTRIBUTION_ROWS, max(64, _ATTRIBUTION_VALUES // width))
    index = pool.choose_from_each(most, "attributions")
    index[1] -= pool.sizes[0]
    parts = list(map(containers.take, originals, index))
    if frames.is_frame(parts[0]):
        table = Table.stack(parts, strict=False)
        cells, categorical, shape = table.cells, table.categorical, (width,)
    else:
        samples = as_samples(parts)
        # Not `read`: a pipeline may have imputed missing values for the test.
        cells = np.concatenate([sample.load() for sample in samples])
        categorical, shape = np.zeros(width, bool), richest_shape(samples)  # type: ignore[assignment]
    values = np.concatenate([w[i] for w, i in zip(witness, index, strict=True)])
    in_x = np.arange(len(values)) < len(index[0])
    return attribute(cells, categorical, values, in_x).reshape(shape)
