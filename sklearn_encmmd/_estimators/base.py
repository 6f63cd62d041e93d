"""What every test has: fit, test and score."""

import copy
from abc import ABCMeta, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, metadata_routing
from sklearn.utils.validation import check_is_fitted

from .._backend.device import Resources, full_precision
from .._backend.parameters import (
    RandomStateLike,
    check_between,
    check_count,
    check_option,
    make_resources,
    make_seed,
)
from .._backend.pool import Chunk, Pool
from .._backend.sample import Sample
from .._backend.warn import warn
from .._data.arrays import as_samples, require_row_shape
from .._data.labels import classes_or_none, split_by_label
from .._designs.dependence import Dependence
from .._explain.explain import ExplainMixin
from .._hypotheses.result import MMDTestResult
from .._representations.encoding import Fitted, Reference
from .._representations.fingerprints import Fingerprints, Overlap
from .._representations.fitting import all_or_nothing, check_input, learn_input
from .._representations.modules import copy_module
from .._run import diagnostics
from .._run import exposure as leakage
from .._statistics.comparison import CALIBRATIONS, Comparison, Plan

_MAX_FIT_VALUES = 2**26
_MAX_FIT_ROWS = 100_000
MAX_POOLED_ROWS = 10_000


class BaseMMDTest(ExplainMixin, BaseEstimator, metaclass=ABCMeta):
    """A subclass learns a kernel in `_fit`, and names its statistics in `_plan`."""

    __metadata_request__fit: ClassVar = {"reference": metadata_routing.UNUSED}
    # Pipeline.score always routes a sample_weight, if only None.
    __metadata_request__score: ClassVar = {"sample_weight": None}

    encoder: Any
    calibration: str
    n_permutations: int
    alpha: float
    device: str | torch.device | None
    n_jobs: int | None
    random_state: RandomStateLike
    verbose: int
    _columns: list[Any] | None
    _row_shape: tuple[int, ...]
    _fingerprints: Fingerprints | None

    @abstractmethod
    def _fit(self, reference: Reference) -> None: ...

    @abstractmethod
    def _plan(self, pool: Pool) -> Plan: ...

    def _members(self) -> list[Any]:
        """List the fitted tests within this one, at any depth."""
        return []

    def _kernel_tests(self) -> list[Any]:
        """List the fitted tests of a single kernel that this one consists of."""
        return [test for test in (self, *self._members()) if not test._members()]

    def _diagnose(self, pool: Pool) -> None:
        """Warn if the fitted kernel does not suit the pool."""

    def _rows_wanted(self, available: int) -> int:
        """Return how many rows of the reference must be read, at the least."""
        return 0

    def fit(self, reference: ArrayLike, y: Any = None) -> Self:
        """Build the kernel.

        Parameters
        ----------
        reference : array-like of shape (n_rows, ...)
            The rows to learn the encoder, reference points and bandwidth from. They are
            not one side of the test: use separate data, or both samples pooled. Of a
            very large reference, a random 100,000 rows or 256 MB are read.
        y : array-like of shape (n_rows,), default=None
            Has no effect on the kernel. It is only remembered, so that `test` can warn
            about rows that a search has already scored.

        Returns
        -------
        self
        """
        self._check_parameters()
        with all_or_nothing(self):
            sample = learn_input(self, reference, "reference")
            seed = make_seed(self.random_state)
            pool = Pool([sample], seed, self._resources())
            index = pool.choose(self._fit_size(pool, _MAX_FIT_ROWS), "reference")
            chunk = self._fit_rows(pool, index)
            order, classes = np.argsort(index), classes_or_none(y, len(sample))
            prints = Fingerprints.of(
                chunk.rows,
                sample.data.dtype,
                None if classes is None else classes[index],
            ).sorted(order)
            # Users can reach the members too, so each must know what it has seen.
            for test in self, *self._members():
                test._fingerprints = prints
        return self

    def test(
        self,
        X: ArrayLike,
        Y: ArrayLike,
        *more_samples: ArrayLike,
        groups: Sequence[ArrayLike] | None = None,
        paired: bool = False,
        block_size: int | None = None,
    ) -> MMDTestResult:
        """Test whether the samples come from one distribution.

        The estimator is left unchanged. If `fit` learned from one of the samples and not
        the others, a copy is refitted on all of them, with a warning.

        Parameters
        ----------
        X, Y : array-like of shape (n_rows, ...)
            The samples: arrays, numeric data frames, tensors, sparse matrices,
            memory-mapped or Dask arrays, or torch datasets or loaders.
        *more_samples : array-like of shape (n_rows, ...)
            Further samples, to test whether any of them differs.
        groups : sequence of array-like, default=None
            One array of ids for each sample, for rows that depend on each other, such
            as frames of one video. A group in one sample is permuted whole. The rows of
            a group that spans samples are permuted within it.
        paired : bool, default=False
            Row i of each sample belongs to the same subject. With `groups`, the
            subjects are the groups, and each one's parts are exchanged whole.
        block_size : int, default=None
            For series: permute blocks of this many consecutive rows. Choose several
            times the lag at which the rows stop being correlated.

        Returns
        -------
        MMDTestResult
            The p-value, the decision and the null distribution.
        """
        pool = self._pool(self._samples([X, Y, *more_samples]))
        dependence = Dependence.parse(pool.sizes, groups, paired, block_size)
        dependence.require_order([X, Y, *more_samples])
        return self._compare(pool, dependence)[1].result()

    def score(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None
    ) -> float:
        """Say how well the kernel tells labelled samples apart.

        Parameters
        ----------
        X : array-like of shape (n_rows, ...)
            Pooled rows that `fit` has not seen, as from :func:`stack_samples`.
        y : array-like of shape (n_rows,)
            The sample that each row belongs to.
        groups : array-like of shape (n_rows,), default=None
            The group of each row, as in `test`.

        Returns
        -------
        float
            The statistic, in standard deviations above its mean under permutation.
            Unlike MMD², this can be compared between kernels. Higher is better.
        """
        pooled = check_input(self, X)
        samples, parts = split_by_label(pooled, y, groups)
        pool = self._pool(samples)
        dependence = Dependence.parse(pool.sizes, parts, False, None)
        with full_precision(pool.resources.device):
            draws = self._comparison(pool, dependence).outcome.draws
        null = draws.values[1:]
        if len(null) < 2 or np.ptp(draws.values) <= draws.tolerance:
            return 0.0
        return float((draws.values[0] - null.mean()) / max(null.std(), draws.tolerance))

    def _compare(self, pool: Pool, dependence: Dependence) -> tuple[Self, Comparison]:
        """Return this test, or a refitted copy if need be, and its valid comparison."""
        test, overlap = self, leakage.find_overlap(self, pool)
        if overlap is Overlap.LABELLED:
            warn(leakage.LABELLED)
        elif overlap is Overlap.ONE_SIDED:
            warn(leakage.ONE_SIDED)
            test = leakage.thaw(self, leakage.leaking_encoders(self, pool))
            test._fit_pool(pool, self._row_shape, self._columns)
        elif overlap is Overlap.NONE:
            diagnostics.warn_if_rescaled(pool, self._scale)
        if dependence.groups is None:
            diagnostics.warn_if_duplicated(pool)
        elif not dependence.paired:
            diagnostics.warn_if_parts_are_clusters(pool, dependence.groups)
        if self.calibration == "asymptotic" and dependence.groups is not None:
            raise ValueError(
                "calibration='asymptotic' needs independent rows. With groups, paired "
                "or block_size, use calibration='auto'."
            )
        with full_precision(pool.resources.device):
            test._diagnose(pool)
            comparison = test._comparison(pool, dependence)
        return test, replace(comparison, refitted=test is not self)

    def _samples(self, values: Sequence[Any], min_rows: int = 2) -> list[Sample]:
        check_is_fitted(self)
        samples = as_samples(values, self._columns, min_rows)
        for sample in samples:
            require_row_shape(sample, self._row_shape, type(self).__name__)
        return samples

    def _pool(self, samples: Sequence[Sample]) -> Pool:
        self._check_parameters()
        seed = make_seed(self.random_state, advance=False)
        return Pool(samples, seed, self._resources())

    def _comparison(self, pool: Pool, dependence: Dependence) -> Comparison:
        return Comparison(
            type(self).__name__,
            self._plan(pool),
            pool,
            dependence.design(pool),
            self.calibration,
            int(self.n_permutations),
            float(self.alpha),
        )

    def _fit_pool(
        self, pool: Pool, row_shape: tuple[int, ...], columns: list[Any] | None
    ) -> Self:
        """Fit on a label-blind draw from the samples, where leaks need no looking for."""
        self._row_shape, self.n_features_in_ = row_shape, pool.samples[0].width
        self._columns = columns
        self._fit_rows(
            pool, pool.choose(self._fit_size(pool, MAX_POOLED_ROWS), "reference")
        )
        self._fingerprints = None
        return self

    def _fit_as_member(
        self, name: str, reference: Reference, shared: Fitted | None
    ) -> Self:
        """Fit as part of an aggregated test, whose encoder may stand in for our own."""
        self._row_shape, self.n_features_in_ = (
            reference.row_shape,
            reference.rows.shape[1],
        )
        self._columns = reference.columns
        self._scale, self._fingerprints = diagnostics.Scale.of(reference.rows), None
        self._fit(replace(reference.for_member(name), shared=shared))
        return self

    def _takes_encoder(self, offered: Any) -> bool:
        """Tell whether, as a member, this test would use the aggregated test's encoder."""
        return self.encoder is None

    def _fit_size(self, pool: Pool, most: int) -> int:
        affordable = min(most, max(64, _MAX_FIT_VALUES // pool.samples[0].width))
        return max(affordable, self._rows_wanted(len(pool)))

    def _fit_rows(self, pool: Pool, index: np.ndarray) -> Chunk:
        chunk = pool.take(index)
        self._scale = diagnostics.Scale.of(chunk.rows)
        with full_precision(pool.resources.device):
            self._fit(
                Reference(
                    chunk,
                    index,
                    self._row_shape,
                    self._columns,
                    pool.seed,
                    pool.resources,
                )
            )
        return chunk

    def _resources(self) -> Resources:
        return make_resources(self.device, self.n_jobs, self.verbose)

    def _check_parameters(self) -> None:
        check_option("calibration", self.calibration, CALIBRATIONS)
        check_count("n_permutations", self.n_permutations)
        check_between("alpha", self.alpha, 0, 1)

    def __sklearn_clone__(self) -> Self:
        if not isinstance(self.encoder, torch.nn.Module):
            return super().__sklearn_clone__()
        # Some modules that torch runs happily defeat the deep copy that clone would make.
        bare = copy.copy(self)
        bare.encoder = None
        return bare.__sklearn_clone__().set_params(encoder=copy_module(self.encoder))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags
