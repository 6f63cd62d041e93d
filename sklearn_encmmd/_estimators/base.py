"""What every test has: fit, test, explain and score."""

import copy
from functools import partial
from typing import ClassVar, Self

import torch
from numpy.typing import ArrayLike
from sklearn.utils import Tags, metadata_routing
from sklearn.utils.validation import check_is_fitted

from .._checks import check_between, check_count, check_option
from .._data.reading import Ignored, Kinds, read
from .._encoders.modules import copy_module
from .._encoders.reference import EncoderLike, Reference
from .._encoders.transformers import all_or_nothing, read_like_fit, record_input
from .._engine.codes import reusing_codes
from .._engine.comparison import CALIBRATIONS
from .._engine.dependence import Groups
from .._explain.examples import Items
from .._explain.explain import explain
from .._explain.explanation import Explanation
from .._notes import recording
from .._run.given import Given
from .._run.labels import split_by_label
from .._run.learning import Test, fit_on_reference
from .._run.runner import answer
from .._seeds import make_seed
from .._verdicts.equality import separation
from .._verdicts.result import MMDTestResult
from .._verdicts.tolerance import check_tolerance, difference

# These parameters have no part in the kernel, so choosing them cannot bias a p-value.
_SETTINGS = {
    *("calibration", "n_permutations", "alpha"),
    *("device", "n_jobs", "random_state", "verbose"),
}


class BaseMMDTest(Test):
    """The public methods of a test, each of which puts one question to the runner."""

    __metadata_request__fit: ClassVar = {"reference": metadata_routing.UNUSED}
    # Pipeline.score always routes a sample_weight, if only None.
    __metadata_request__score: ClassVar = {"sample_weight": None}

    def fit(self, reference: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Build the kernel.

        Parameters
        ----------
        reference : array-like of shape (n_rows, ...)
            The rows to learn the encoder, reference points and bandwidth from. They are
            not one side of the test: use separate data, or both samples pooled. Of a
            very large reference, a random 100,000 rows or 256 MB are read. A data frame
            may hold categories, dates and missing cells.
        y : array-like of shape (n_rows,), default=None
            Has no effect on the kernel. It is only remembered, so that `test` can
            recognise rows that a search has already scored.

        Returns
        -------
        self
        """
        self._check_parameters()
        with all_or_nothing(self), recording():
            seed = make_seed(self.random_state)
            data = read(reference, "reference", allow_1d=False, seed=seed)
            record_input(self, data)
            with reusing_codes(len(data)):
                fit_on_reference(self, data, y, seed)
            if y is None:  # no search chose the parameters by these rows
                self.__dict__.pop("_replaced", None)
        return self

    def test(
        self,
        X: ArrayLike,
        Y: ArrayLike,
        *more_samples: ArrayLike,
        groups: Groups | None = None,
        paired: bool = False,
        block_size: int | None = None,
        ignore: Ignored = None,
        kinds: Kinds = None,
        tolerance: float | None = None,
        given: Given = None,
    ) -> MMDTestResult:
        """Test whether the samples come from one distribution.

        The estimator is left unchanged. If `fit` learned from some of these rows, they
        keep their labels in every split. If they are too many for that, a copy is refitted
        on all the samples, with a warning.

        Parameters
        ----------
        X, Y : array-like of shape (n_rows, ...)
            The samples: arrays, data frames, tensors, sparse matrices, memory-mapped or Dask
            arrays, torch datasets or loaders, strings, PIL images, or the
            ``pathlib.Path`` of a folder or of each image.
        *more_samples : array-like of shape (n_rows, ...)
            Further samples, to test whether any of them differs.
        groups : sequence of array-like or False, default=None
            One array of ids for each sample, for rows that depend on each other, such
            as frames of one video. A group in one sample is permuted whole. The rows of
            a group that spans samples are permuted within it. False says that the rows are
            independent, even if the data looks otherwise.
        paired : bool, default=False
            Row i of each sample belongs to the same subject. With `groups`, the
            subjects are the groups, and each one's parts are exchanged whole.
        block_size : int, default=None
            For series: permute blocks of this many consecutive rows. The p-value is
            then approximate: see :doc:`/validity` for how long blocks must be.
        ignore : column label or list of them, default=None
            Columns to leave out; for an array, their places. If `fit` saw them, a copy
            is refitted on the samples without them.
        kinds : dict, default=None
            Columns of a table to read as "category", "identifier", "number" or "text",
            whatever their values suggest. If `fit` read them otherwise, a copy is refitted.
        tolerance : float, default=None
            Reject only if more than this share of the rows changed, such as 0.05.
        given : column label, list of them, or two array-likes, default=None
            Compare only rows that are alike in these columns, so that a change in their mix
            does not count. For other data than tables, pass the values for each sample.

        Returns
        -------
        MMDTestResult
            The p-value, the decision and the null distribution.
        """
        check_is_fitted(self)
        check_tolerance(tolerance)
        return answer(
            partial(difference, tolerance=tolerance),
            [X, Y, *more_samples],
            self,
            groups=groups,
            paired=paired,
            block_size=block_size,
            ignore=ignore,
            kinds=kinds,
            given=given,
            mind_overlap=True,
        )

    def explain(
        self,
        X: ArrayLike,
        Y: ArrayLike,
        *,
        items: Items = None,
        groups: Groups | None = None,
        paired: bool = False,
        block_size: int | None = None,
        ignore: Ignored = None,
        kinds: Kinds = None,
        tolerance: float | None = None,
        given: Given = None,
    ) -> Explanation:
        """Test two samples, and say where and by how much they differ.

        Parameters
        ----------
        X, Y : array-like of shape (n_rows, ...)
            The samples, as for `test`.
        items : pair of sequences, default=None
            What the rows of stored embeddings are of: a text or an image's path for each row
            of `X`, and of `Y`. Findings then name and show those. The test does not see them.
        groups, paired, block_size, ignore, kinds, tolerance, given : optional
            As for `test`. A `tolerance` changes the result, and not the findings.

        Returns
        -------
        Explanation
            The result, a finding for each cause, the changed share and the witness.
        """
        check_is_fitted(self)
        check_tolerance(tolerance)
        return answer(
            partial(explain, tolerance=tolerance, items=items),
            [X, Y],
            self,
            ordered=True,
            groups=groups,
            paired=paired,
            block_size=block_size,
            ignore=ignore,
            kinds=kinds,
            given=given,
            mind_overlap=True,
        )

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
        check_is_fitted(self)
        pooled = read_like_fit(self, X, self._memory.schema)
        samples, parts = split_by_label(pooled, y, groups)
        return answer(separation, samples, self, groups=parts, min_rows=1, verify=False)

    def set_params(self, **params: object) -> Self:
        """Set parameters, as for any scikit-learn estimator."""
        # A search sets what it has tuned in this way. If the best estimator then tests
        # the rows that it was tuned on, the runner puts the earlier values back.
        before = self.get_params()
        replaced = {
            name: before[name]
            for name, value in params.items()
            if name.rpartition("__")[2] not in _SETTINGS
            and before.get(name, value) is not value
        }
        self._assign(params)
        if replaced:
            self._replaced = {**replaced, **self._replaced}
        return self

    def _assign(self, params: dict[str, object]) -> None:
        super().set_params(**params)

    def _takes_encoder(self, offered: EncoderLike, reference: Reference) -> bool:
        """Tell whether, as a member, this test would use the aggregated test's encoder."""
        return self.encoder is None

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
        twin = bare.__sklearn_clone__()
        twin.encoder = copy_module(self.encoder)
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags
