"""What the runner needs of a test, and how any test comes by the rows that it learns from."""

import math
from abc import ABCMeta, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from .._data.arrays import require_row_shape
from .._data.datasets import Dataset, typed
from .._data.images import Pictures
from .._data.sample import Sample
from .._data.schema import Schema
from .._encoders.fingerprints import Fingerprints
from .._encoders.pixels import PictureEncoding
from .._encoders.pretrained import ModelCodes, PretrainedEncoder
from .._encoders.reference import EncoderLike, FittedEncoder, Reference, unfrozen
from .._encoders.representations import (
    AsNumbers,
    ByTransformer,
    ModelInputs,
    Representation,
    encode_beside,
    learn_representation,
    shuffled,
)
from .._encoders.tables import TableEncoding
from .._encoders.transformers import fit_transformer, parts
from .._engine.codes import AlreadyEncoded
from .._engine.comparison import Plan
from .._engine.devices import Resources, make_resources
from .._engine.pool import WHOLE_ROWS, Pool
from .._engine.references import FittedKernel
from .._members.member import Sources
from .._memory import usable_memory
from .._notes import Note, note, recording
from .._seeds import RandomStateLike, Seed, make_seed
from .._torch_modes import full_precision
from .diagnostics import Scale
from .labels import classes_or_none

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


class Needs(NamedTuple):
    """What a test asks of its reference."""

    n_rows: float = 0  # This many are read, even if that is above the usual limit.
    jacobians: bool = False  # If so, a pretrained model runs on each chunk of pixels.
    raw_rows: bool = False  # If so, a pretrained model's codes go beside the rows.


class Test(BaseEstimator, metaclass=ABCMeta):
    """A subclass learns from a reference in `_fit`, and names its statistics in `_plan`."""

    encoder: EncoderLike
    encoder_: EncoderLike
    calibration: str
    n_permutations: int
    alpha: float
    device: str | torch.device | None
    n_jobs: int | None
    random_state: RandomStateLike
    verbose: int
    feature_names_in_: np.ndarray
    _memory: Memory
    _sources: Sources | None = None  # Only a view has them.
    _most_permuted = WHOLE_ROWS  # calibration="auto" puts more units than this in bins.
    _replaced: Mapping[str, object] = {}  # This is what set_params has replaced.

    @abstractmethod
    def _check_parameters(self) -> None: ...

    @abstractmethod
    def _fit(self, reference: Reference) -> None: ...

    @abstractmethod
    def _plan(self, pool: Pool) -> Plan: ...

    @property
    def _needs(self) -> Needs:
        return Needs()

    @property
    def _kernel(self) -> FittedKernel | None:
        return None

    @property
    def _max_rows(self) -> int | None:
        """How many rows of a table it holds, if it can count the others."""
        return None

    @property
    def _is_default(self) -> bool:
        """Whether this test chooses its own members."""
        return False


def walk_tests(
    test: Test, name: str = "", *, defaults: bool = True
) -> Iterator[tuple[str, Test]]:
    """Yield a fitted test and its members by name, with the `defaults` among those or not."""
    yield name, test
    if defaults or not test._is_default:
        for key, member in getattr(test, "tests_", ()):
            path = f"{name}, {key}" if name else key
            yield from walk_tests(member, path, defaults=defaults)


def fit_on_reference(
    test: Test, data: Dataset, y: ArrayLike | None, seed: Seed
) -> None:
    """Fit for samples that are yet to come, which may hold some of these rows."""
    pool, reference, memory = _fit(test, [data], seed, open_ended=True)
    index, classes = reference.index, classes_or_none(y, len(data))
    classes = None if classes is None else classes[index]
    dtype = pool.samples[0].data.dtype
    prints = Fingerprints.of(reference.rows, dtype, len(data), classes)
    remember(test, replace(memory, fingerprints=prints.sorted(np.argsort(index))))


def fit_on_pool(test: Test, datasets: Sequence[Dataset]) -> Pool:
    """Fit on a label-blind draw from the samples to be tested, and return them as floats."""
    seed = make_seed(test.random_state, advance=False)
    pool, _, memory = _fit(test, datasets, seed, open_ended=False)
    remember(test, memory)
    return pool


def remember(test: Test, memory: Memory) -> None:
    # Users can reach the members too, so each must know what it has seen.
    for _, member in walk_tests(test):
        member._memory = memory
        member.n_features_in_ = math.prod(memory.schema.row_shape)
        if hasattr(test, "feature_names_in_"):
            member.feature_names_in_ = test.feature_names_in_


def encode(test: Test, datasets: Sequence[Dataset], seed: Seed) -> list[Sample]:
    """Turn rows like those that a test was fitted on into floats."""
    memory = test._memory
    for data in datasets:
        if not isinstance(data, Pictures):  # They have no shape until they are decoded.
            require_row_shape(data, memory.schema.row_shape, type(test).__name__)
    representation, model = memory.representation, None
    if not isinstance(representation, ByTransformer | ModelInputs):
        is_model = isinstance(unfrozen(test.encoder_), PretrainedEncoder)
        model = test.encoder_ if is_model else None
    return encode_beside(representation, model, datasets, seed, resources_of(test))


def resources_of(test: Test) -> Resources:
    resources = make_resources(test.device, test.n_jobs, test.verbose)
    budget = get_config()["working_memory"] * 2**20
    return replace(resources, memory=min(budget, usable_memory(resources.device) / 4))


def _fit(
    test: Test, datasets: Sequence[Dataset], seed: Seed, open_ended: bool
) -> tuple[Pool, Reference, Memory]:
    test._check_parameters()
    datasets, resources = typed(datasets), resources_of(test)
    representation, model = _represent(test, datasets, seed, open_ended)
    samples = encode_beside(representation, model, datasets, seed, resources)
    pool, shape = Pool(samples, seed, resources), samples[0].row_shape

    most = _MAX_REFERENCE_ROWS if open_ended else MAX_POOLED_ROWS
    affordable = min(most, max(64, _MAX_REFERENCE_VALUES // samples[0].width))
    count = int(min(len(pool), max(affordable, test._needs.n_rows)))
    chunk = pool.take(index := pool.choose(count, "reference"))

    schema, is_given = Schema.of(datasets), isinstance(representation, AsNumbers)
    shape = schema.row_shape if is_given else shape
    if not isinstance(representation, TableEncoding | ByTransformer):
        schema = schema.looking_at(chunk.rows, shape)
    reference = Reference(
        chunk,
        index,
        row_shape=shape,
        labels=schema.labels if is_given else None,
        seed=seed,
        resources=resources,
        is_raw=is_given or isinstance(representation, PictureEncoding),
        image_layout=schema.layout,
        categorical=pool.categorical,
        shared=_fitted_already(representation, model, shape),
    )
    with recording() as notes, full_precision(resources.device):
        if count < len(pool):
            note(
                "subsampled",
                f"The kernel was learned from a random {count:,} of {len(pool):,} rows.",
            )
        test._fit(reference)
    scale = Scale.of(reference.rows)
    return pool, reference, Memory(schema, representation, scale, None, tuple(notes))


def _represent(
    test: Test, datasets: Sequence[Dataset], seed: Seed, open_ended: bool
) -> tuple[Representation, BaseEstimator | None]:
    """Learn how rows become floats, and fit any pretrained model that is to run beside that."""
    model = None
    if test._needs.raw_rows and isinstance(unfrozen(test.encoder), PretrainedEncoder):
        rows = shuffled(datasets, seed, "pool")[0].native
        model = fit_transformer(test.encoder, rows, seed)
    pretrained = any(
        isinstance(part, torch.nn.Module | FrozenEstimator) and part is not model
        for part in parts(test)
    )
    representation = learn_representation(
        datasets,
        test.encoder if model is None else None,
        seed,
        pretrained=pretrained,
        open_ended=open_ended,
        jacobians=test._needs.jacobians,
    )
    return representation, model


def _fitted_already(
    representation: Representation, model: BaseEstimator | None, shape: tuple[int, ...]
) -> FittedEncoder | None:
    """Return the test's encoder, if it had to be fitted on the raw rows."""
    if model is not None:
        return FittedEncoder(model, AlreadyEncoded())
    if isinstance(representation, ByTransformer):
        return FittedEncoder(representation.transformer, AlreadyEncoded())
    if isinstance(representation, ModelInputs):
        model = representation.encoder
        return FittedEncoder(model, ModelCodes(model, shape))
    return None
