"""The first step from raw rows to floats, and the choice of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import MethodType
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.preprocessing import FunctionTransformer

from .._data.arrays import spool
from .._data.datasets import Dataset, Text, stack
from .._data.images import Pictures
from .._data.reading import read
from .._data.sample import Sample
from .._engine.devices import Resources
from .._seeds import Seed
from .pixels import NETWORK_SIDE, SIDE, PictureEncoding
from .pretrained import PretrainedEncoder
from .tables import TableEncoding
from .transformers import fit_transformer, is_function, is_transformer, takes_tables


class Representation(Protocol):
    """A map from raw rows to floats, which has not seen the samples' labels."""

    def encode(
        self, datasets: Sequence[Dataset], seed: Seed, resources: Resources
    ) -> list[Sample]: ...

    def covers(self, datasets: Sequence[Dataset]) -> bool:
        """Tell whether what was learned can express these rows."""
        return True

    def describe(self, datasets: Sequence[Dataset]) -> None:
        """Make notes on what becomes of these rows, where we have decided that."""
        return


class AsNumbers(Representation):
    """The rows are floats already."""

    def encode(
        self, datasets: Sequence[Dataset], seed: Seed, resources: Resources
    ) -> list[Sample]:
        return [data.numbers() for data in datasets]

    def covers(self, datasets: Sequence[Dataset]) -> bool:
        return not _need_encoding(datasets)


@dataclass(frozen=True, eq=False)
class ByTransformer(Representation):
    """The user's own encoder reads the raw rows."""

    transformer: BaseEstimator

    def encode(
        self, datasets: Sequence[Dataset], seed: Seed, resources: Resources
    ) -> list[Sample]:
        transformer = self.transformer
        if isinstance(transformer, PretrainedEncoder):
            transformer = transformer._within(resources)
        outputs = transform_together([transformer], datasets, seed)
        return [data.numbers() for data in outputs]


@dataclass(frozen=True, eq=False)
class ModelInputs(Representation):
    """Images as a pretrained model's own preprocessing leaves them."""

    encoder: PretrainedEncoder

    def encode(
        self, datasets: Sequence[Dataset], seed: Seed, resources: Resources
    ) -> list[Sample]:
        encoder, samples = self.encoder._within(resources), []
        for data in datasets:
            batches = (pixels.numpy() for pixels in encoder._pixels(data))
            samples.append(Sample(data.name, spool(batches, data.name)))
        return samples


def learn_representation(
    datasets: Sequence[Dataset],
    encoder: object,
    seed: Seed,
    *,
    pretrained: bool,
    open_ended: bool,
    jacobians: bool,
) -> Representation:
    """Choose how raw rows become floats, and learn it from their unordered pool.

    A `pretrained` encoder needs the columns that it knows, so none can be added. If
    `open_ended`, other rows than these will follow. For `jacobians`, a model of images is
    left to run after this step.
    """
    if _is_prediction(encoder):
        predictor = FunctionTransformer(_predictions, kw_args={"method": encoder})
        return ByTransformer(predictor)
    text = all(isinstance(data, Text) for data in datasets)
    if text and is_function(encoder):
        encoder = FunctionTransformer(_on_list, kw_args={"function": encoder})
    is_model = isinstance(encoder, PretrainedEncoder)
    if all(data.is_numeric for data in datasets) and not is_model:
        return AsNumbers()
    pictures = isinstance(datasets[0], Pictures)
    if is_transformer(encoder) and (text or takes_tables(encoder, pictures)):
        rows = shuffled(datasets, seed, "pool")[0].native
        fitted = fit_transformer(encoder, rows, seed)
        if jacobians and is_model and (pictures or len(datasets[0].row_shape) > 1):
            return ModelInputs(fitted)
        return ByTransformer(fitted)
    if pictures:
        return PictureEncoding.learn(datasets, NETWORK_SIDE if pretrained else SIDE)
    if _need_encoding(datasets) and not pretrained:
        return TableEncoding.learn([d.table for d in datasets if d.table], open_ended)
    return AsNumbers()  # Its `encode` says why these rows are not numbers.


def encode_beside(
    representation: Representation,
    model: BaseEstimator | None,
    datasets: Sequence[Dataset],
    seed: Seed,
    resources: Resources,
) -> list[Sample]:
    """Turn rows into floats, each with a fitted model's codes if there is a model."""
    samples = representation.encode(datasets, seed, resources)
    if model is None:
        return samples
    codes = ByTransformer(model).encode(datasets, seed, resources)
    return [
        replace(sample, codes=encoded.read())
        for sample, encoded in zip(samples, codes, strict=True)
    ]


def shuffled(
    datasets: Sequence[Dataset], seed: Seed, purpose: str
) -> tuple[Dataset, np.ndarray]:
    """Pool the samples in a random order, and return that order too."""
    pooled = stack(datasets)
    order = seed.rng(purpose).permutation(len(pooled))
    return pooled.take(order), order


def transform_together(
    steps: Sequence[BaseEstimator], datasets: Sequence[Dataset], seed: Seed
) -> list[Dataset]:
    """Pass samples through fitted steps.

    They go as one shuffled batch, so that even a step that couples rows is label-blind.
    """
    if not steps:
        return list(datasets)
    pooled, order = datasets[0], None
    if len(datasets) > 1:
        pooled, order = shuffled(datasets, seed, "steps")
    rows = pooled.native
    for step in steps:
        rows = step.transform(rows)
    output = read(rows, "the transformed rows", min_rows=1)
    if len(output) != len(pooled):
        raise ValueError(
            f"{steps[-1]!r} gave {len(output)} rows for {len(pooled)}. A transformer must "
            "keep every row: filter the samples before the test."
        )
    if order is None:
        return [output.named(pooled.name)]
    places = np.split(order.argsort(), np.cumsum(list(map(len, datasets)))[:-1])
    return [
        output.take(index).named(data.name)
        for data, index in zip(datasets, places, strict=True)
    ]


def _on_list(
    texts: np.ndarray, function: Callable[[list[str]], ArrayLike]
) -> ArrayLike:
    return function(texts.tolist())


def _is_prediction(encoder: object) -> bool:
    """Recognise a method such as a model's `predict`, which wants the rows as they came."""
    is_bound = hasattr(getattr(encoder, "__self__", None), "__sklearn_tags__")
    name = getattr(encoder, "__name__", "")
    return is_bound and name.startswith(("predict", "decision_function"))


def _predictions(rows: ArrayLike, method: MethodType) -> np.ndarray:
    outputs, model = np.asarray(method(rows)), method.__self__
    if method.__name__ == "predict" and outputs.ndim == 1 and is_classifier(model):
        # Classes have no order, and may be words.
        outputs = outputs[:, None] == model.classes_  # type: ignore[attr-defined]
    return outputs.astype(float)


def _need_encoding(datasets: Sequence[Dataset]) -> bool:
    plain = all(data.is_numeric for data in datasets)
    return not plain and all(data.table for data in datasets)
