"""What the runner needs of a test, and how any test learns from samples."""

from abc import ABCMeta, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from .._backend.device import Resources, usable_memory
from .._backend.encoders import AlreadyEncoded
from .._backend.modes import full_precision
from .._backend.notes import Note, note, recording
from .._backend.parameters import RandomStateLike, make_resources, make_seed
from .._backend.pool import WHOLE_ROWS, Pool
from .._backend.sample import Sample
from .._backend.seeds import Seed
from .._data.arrays import require_row_shape
from .._data.datasets import Dataset
from .._data.labels import classes_or_none
from .._data.pictures import Pictures
from .._data.reading import Schema
from .._representations.declarations import parts
from .._representations.fingerprints import Fingerprints
from .._representations.linearised import ModelCodes, ModelInputs
from .._representations.pictures import PictureEncoding
from .._representations.raw import (
    AsNumbers,
    ByTransformer,
    Representation,
    learn_representation,
)
from .._representations.reference import EncoderLike, FittedEncoder, Reference
from .._representations.views.plans import Sources
from .._statistics.comparison import Plan
from .._statistics.fitted import FittedKernel
from .diagnostics import Scale

MAX_POOLED_ROWS = 10_000
_MAX_REFERENCE_ROWS = 100_000
_MAX_REFERENCE_VALUES = 2**26


@dataclass(frozen=True)
class Memory:
    """What a fitted test keeps of its data, besides the kernel."""

    schema: Schema
    representation: Representation
    scale: Scale
    fingerprints: Fingerprints | None  # None if it was fitted for one pool only
    notes: tuple[Note, ...]


class Test(BaseEstimator, metaclass=ABCMeta):
    """A subclass learns a kernel in `_fit`, and names its statistics in `_plan`."""

    encoder: EncoderLike
    calibration: str
    n_permutations: int
    alpha: float
    device: str | torch.device | None
    n_jobs: int | None
    random_state: RandomStateLike
    verbose: int
    feature_names_in_: np.ndarray
    _memory: Memory
    _most_permuted = WHOLE_ROWS  # calibration="auto" puts more units than this in bins
    _replaced: Mapping[str, object] = {}  # what set_params has replaced in the kernel

    @abstractmethod
    def _check_parameters(self) -> None: ...

    @abstractmethod
    def _fit(self, reference: Reference) -> None: ...

    @abstractmethod
    def _plan(self, pool: Pool) -> Plan: ...

    def _kernels(self) -> dict[str, FittedKernel]:
        """Return the fitted kernels, by the names of their members."""
        return {}

    def _view_sources(self) -> list[Sources]:
        """Return what each view within this test draws on."""
        return []

    def _members(self) -> list["Test"]:
        """List the fitted tests within this one, at any depth."""
        return []

    def _diagnose(self, pool: Pool) -> None:
        """Warn if the fitted kernel does not suit the pool."""

    def _rows_wanted(self, available: int) -> int:
        """Return how many rows of the reference must be read, at the least."""
        return 0

    def _needs_jacobians(self) -> bool:
        """Tell whether the kernel is made from the encoder's Jacobians, and not its codes."""
        return False

    def _learn_from_reference(
        self, data: Dataset, y: ArrayLike | None, seed: Seed
    ) -> None:
        """Fit for samples that are yet to come, which may hold some of these rows."""
        pool, reference, memory = self._learn([data], seed, open_ended=True)
        index, classes = reference.index, classes_or_none(y, len(data))
        prints = Fingerprints.of(
            reference.rows,
            pool.samples[0].data.dtype,
            len(data),
            None if classes is None else classes[index],
        )
        self._remember(replace(memory, fingerprints=prints.sorted(np.argsort(index))))

    def _learn_from_pool(self, datasets: Sequence[Dataset]) -> Pool:
        """Fit on a label-blind draw from the samples to be tested, and return them."""
        pool, _, memory = self._learn(datasets, self._seed(), open_ended=False)
        self._remember(memory)
        return pool

    def _learn(
        self, datasets: Sequence[Dataset], seed: Seed, open_ended: bool
    ) -> tuple[Pool, Reference, Memory]:
        self._check_parameters()
        resources, schema = self._resources(), Schema.of(datasets)
        pretrained = any(
            isinstance(p, torch.nn.Module | FrozenEstimator) for p in parts(self)
        )
        representation = learn_representation(
            datasets,
            self.encoder,
            seed,
            pretrained=pretrained,
            open_ended=open_ended,
            jacobians=self._needs_jacobians(),
        )
        pool = Pool(representation.encode(datasets, seed, resources), seed, resources)
        most = _MAX_REFERENCE_ROWS if open_ended else MAX_POOLED_ROWS
        affordable = min(most, max(64, _MAX_REFERENCE_VALUES // pool.samples[0].width))
        index = pool.choose(max(affordable, self._rows_wanted(len(pool))), "reference")
        is_raw, shared = isinstance(representation, AsNumbers), None
        if isinstance(representation, ByTransformer):
            shared = FittedEncoder(representation.transformer, AlreadyEncoded())
        elif isinstance(representation, ModelInputs):
            codes = ModelCodes(representation.encoder, pool.samples[0].row_shape)
            shared = FittedEncoder(representation.encoder, codes)
        reference = Reference(
            pool.take(index),
            index,
            schema.row_shape if is_raw else pool.samples[0].row_shape,
            schema.labels if is_raw else None,
            seed,
            resources,
            is_raw or isinstance(representation, PictureEncoding),
            pool.categorical,
            shared,
        )
        with recording() as notes, full_precision(resources.device):
            if len(index) < len(pool):
                note(
                    "subsampled",
                    f"The kernel was learned from a random {len(index):,} of "
                    f"{len(pool):,} rows.",
                )
            self._fit(reference)
        memory = Memory(
            schema, representation, Scale.of(reference.rows), None, tuple(notes)
        )
        return pool, reference, memory

    def _remember(self, memory: Memory) -> None:
        # Users can reach the members too, so each must know what it has seen.
        for test in self, *self._members():
            test._memory = memory
            test.n_features_in_ = int(np.prod(memory.schema.row_shape))
            if hasattr(self, "feature_names_in_"):
                test.feature_names_in_ = self.feature_names_in_

    def _encode(self, datasets: Sequence[Dataset], seed: Seed) -> list[Sample]:
        """Turn rows like those that were learned from into floats."""
        for data in datasets:
            if not isinstance(
                data, Pictures
            ):  # they have no shape until they are decoded
                require_row_shape(
                    data, self._memory.schema.row_shape, type(self).__name__
                )
        return self._memory.representation.encode(datasets, seed, self._resources())

    def _pool(self, datasets: Sequence[Dataset]) -> Pool:
        self._check_parameters()
        seed = self._seed()
        return Pool(self._encode(datasets, seed), seed, self._resources())

    def _seed(self) -> Seed:
        return make_seed(self.random_state, advance=False)

    def _resources(self) -> Resources:
        resources = make_resources(self.device, self.n_jobs, self.verbose)
        budget = get_config()["working_memory"] * 2**20
        return replace(
            resources, memory=min(budget, usable_memory(resources.device) / 4)
        )
