"""What the thesis's two tests share: affinities to reference points."""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .. import mmd
from .._checks import check_count, is_real
from .._encoders.reference import Reference
from .._encoders.representations import ByTransformer
from .._encoders.tables import TableEncoding
from .._encoders.transformers import read_like_fit
from .._engine.comparison import Plan
from .._engine.pool import Chunk, Pool
from .._engine.readouts import SPECTRAL_FILTERS
from .._engine.references import Distances, Mollified, reference_statistics
from .._run.learning import Needs, encode, resources_of
from .._seeds import Seed
from .._torch_modes import full_precision
from .automatic import automatic_plan
from .local import local_statistics
from .loss import NO_GRADIENTS, MMDLoss
from .single_kernel import BANDWIDTH_ROWS, SingleKernelTest, single_kernel

_MOLLIFIER = 2.0  # what mollifier="auto" means, where bandwidths are local


class ReferenceKernelTest(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, SingleKernelTest
):
    """A test whose kernel is the dot product of affinities to reference points."""

    n_references: int | None
    mollifier: float | str
    _RULES = ("auto", "median", "multiscale", "local")

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Map rows to features whose dot products are the kernel.

        Parameters
        ----------
        X : array-like of shape (n_rows, ...)
            Rows like those of the reference.

        Returns
        -------
        ndarray of shape (n_rows, n_references × n_bandwidths), float32
            The affinities to the reference points, over the square root of their
            number. Several bandwidths lie side by side, and give the mean of their
            kernels. For bandwidth="auto", the kernel is the one at the median.
            `spectral_filter` is not applied, as it depends on the samples.
        """
        check_is_fitted(self)
        data = read_like_fit(self, X, self._memory.schema)
        (sample,), device = encode(self, [data], Seed(0)), resources_of(self).device
        features = np.empty((len(sample), self._n_features_out), np.float32)
        sigmas = torch.tensor(np.atleast_1d(self.bandwidth_), device=device)
        sigmas /= self._distances.kernel.unit
        with full_precision(device):
            for index in sample.slices():
                squares = self._distances(Chunk.read(sample, index, device)).double()
                affinities = torch.cat([mmd.gaussian(squares, s) for s in sigmas], 1)
                # Subnormal features would slow whatever comes next in a pipeline.
                affinities.masked_fill_(affinities < 1e-30, 0)
                features[index] = affinities.cpu().numpy() / np.sqrt(features.shape[1])
        return features

    def as_loss(self) -> torch.nn.Module:
        """Return the fitted kernel's MMD² as a torch module, to train a generator with.

        Returns
        -------
        torch.nn.Module
            ``loss(x, y)`` is Algorithm 1 on two batches of rows like those of the
            reference, with gradients to both. For bandwidth="auto", the kernel is the one at
            the median. The module holds a frozen copy of the encoder, on the CPU; move it
            with ``to``.

        Examples
        --------
        >>> import torch
        >>> from sklearn_encmmd import EncoderKernelMMDTest
        >>> reference, real, fake = torch.randn(3, 100, 5)
        >>> loss = EncoderKernelMMDTest(torch.nn.Linear(5, 2)).fit(reference).as_loss()
        >>> loss(real, fake.requires_grad_()).backward()
        >>> fake.grad.shape
        torch.Size([100, 5])
        """
        check_is_fitted(self)
        single_kernel(self, "as_loss")
        if isinstance(self._memory.representation, TableEncoding | ByTransformer):
            reason = "this test turns categories, gaps, text or files into numbers"
            raise ValueError(NO_GRADIENTS.format(reason))
        with torch.inference_mode(False):
            return MMDLoss(self._kernel)

    def _plan(self, pool: Pool) -> Plan:
        distances, scale = self._distances, self.bandwidth_scale
        readout = SPECTRAL_FILTERS[self.spectral_filter]
        whitening = readout if self.spectral_filter else None
        if self._rule == "local":
            return Plan(local_statistics(distances, whitening, scale, pool))
        thesis = Plan(
            reference_statistics(
                distances, self._bandwidths, readout, pool, cap_self=bool(whitening)
            )
        )
        if not self._is_adaptive:
            return thesis
        if self.mollifier == "auto":
            rows = self.references_.reshape(len(self.references_), -1)
            points = Chunk(rows, pool.resources.networks)
            distances = Mollified.of(distances, points, pool.pilot, _MOLLIFIER)
        schema = self._memory.schema
        return automatic_plan(thesis, distances, whitening, scale, schema, pool)

    def _keep_kernel(
        self, exact: Distances, points: Chunk, reference: Reference
    ) -> None:
        strength = self.mollifier
        if isinstance(strength, str):
            strength = _MOLLIFIER * (self._rule == "local")
        if strength:
            rows = reference.head(BANDWIDTH_ROWS)
            exact = Mollified.of(exact, points, rows, strength)
        super()._keep_kernel(exact, points, reference)

    @property
    def _needs(self) -> Needs:
        return Needs(self.n_references or math.inf)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("n_references", self.n_references, or_none=True)
        strength = self.mollifier
        if not (0 <= strength < 1e12 if is_real(strength) else str(strength) == "auto"):
            raise ValueError(
                f"mollifier must be 'auto' or a number from 0 to 1e12; got {strength!r}."
            )

    @property
    def _n_features_out(self) -> int:
        return len(self.references_) * len(self._bandwidths)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
