"""What each of our classes stores, and under which names.

The names in quotes are the file format. The classes and their attributes are not: to rename
an attribute, write ``field=attribute`` here. To change what is stored, raise `VERSION` in
files.py, and upgrade older manifests as legacy.py does.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from sklearn.base import BaseEstimator

from .._backend.encoders import AlreadyEncoded, Encoder, FunctionEncoder
from .._backend.images import ImageLayout
from .._backend.notes import Note
from .._data.columns import Column
from .._data.kinds import ColumnType
from .._data.reading import Schema
from .._estimators.aggregated import AggregatedMMDTest
from .._estimators.anisotropic import AnisotropicMMDTest
from .._estimators.encoder_kernel import EncoderKernelMMDTest
from .._estimators.gaussian import GaussianMMDTest
from .._estimators.view import ViewMMDTest
from .._kernels.euclidean import EuclideanKernel, Frame
from .._kernels.jacobian import JacobianKernel
from .._monitor.baseline import Checksums
from .._monitor.martingale import Cells, History, Martingale
from .._monitor.monitor import DriftMonitor, MonitorState, Stream
from .._monitor.periods import Periods
from .._monitor.scores import KernelScores
from .._representations.autoencoder import Autoencoder
from .._representations.encoding import Transform
from .._representations.fingerprints import Fingerprints
from .._representations.linearised import ModelCodes, ModelInputs
from .._representations.modules import ModuleEncoder
from .._representations.pictures import PictureEncoding
from .._representations.pretrained import PretrainedEncoder
from .._representations.raw import AsNumbers, ByTransformer
from .._representations.tables import LevelCode, NumberCode, TableEncoding
from .._representations.text import TextCode, Vocabulary
from .._representations.views.columns import (
    Components,
    Joined,
    Leading,
    Level,
    Standardised,
)
from .._representations.views.pictures import Edges, ReconstructionError, Summaries
from .._representations.views.plans import Sources
from .._run.diagnostics import Scale
from .._run.test import Memory
from .._statistics.references import Distances, Mollified


@dataclass(frozen=True)
class State:
    """A class, and the attribute that holds each of its stored fields.

    An estimator stores its parameters too, which are public and so keep their names.
    """

    cls: type
    attributes: Mapping[str, str]
    unsaved: frozenset[str]  # attributes that are results, and not state

    @classmethod
    def of(cls, owner: type, fields: str = "", unsaved: str = "") -> "State":
        pairs = (field.partition("=") for field in fields.split())
        attributes = {name: attribute or name for name, _, attribute in pairs}
        return cls(owner, attributes, frozenset(unsaved.split()))

    def extract(self, instance: object) -> dict[str, object]:
        """Return the fields of an instance. An unfitted estimator has only parameters."""
        if not isinstance(instance, BaseEstimator):
            return {
                name: getattr(instance, own) for name, own in self.attributes.items()
            }
        held, params = vars(instance), instance.get_params(deep=False)
        if (
            others := held.keys()
            - params.keys()
            - {*self.attributes.values(), *self.unsaved}
        ):
            raise TypeError(
                f"a {self.cls.__name__} with the added attributes {sorted(others)}"
            )
        return params | {
            n: held[own] for n, own in self.attributes.items() if own in held
        }

    def restore(self, fields: Mapping[str, object]) -> object:
        """Undo `extract`. Parameters that are newer than the file take their defaults."""
        state = {own: fields[n] for n, own in self.attributes.items() if n in fields}
        if not issubclass(self.cls, BaseEstimator):
            return self.cls(**state)
        estimator = self.cls(
            **{n: v for n, v in fields.items() if n not in self.attributes}
        )
        vars(estimator).update(state)
        return estimator


_INPUT = "n_features_in_ feature_names_in_"
_TEST = f"{_INPUT} encoder_ memory=_memory replaced=_replaced"
_KERNEL = f"{_TEST} references_ bandwidth_ distances=_distances"

STATES = {
    # The public estimators.
    "AggregatedMMDTest": State.of(AggregatedMMDTest, f"{_TEST} tests_ weights_"),
    "AnisotropicMMDTest": State.of(
        AnisotropicMMDTest, f"{_KERNEL} linearised=_linearised"
    ),
    "EncoderKernelMMDTest": State.of(EncoderKernelMMDTest, _KERNEL),
    "GaussianMMDTest": State.of(GaussianMMDTest, _KERNEL),
    "ViewMMDTest": State.of(ViewMMDTest, f"{_TEST} sources=_sources"),
    "Autoencoder": State.of(
        Autoencoder,
        f"{_INPUT} encoder_ decoder_ n_components_ n_iter_ loss_curve_ "
        "validation_loss_curve_ schema=_schema fingerprints=_fingerprints",
    ),
    "PretrainedEncoder": State.of(PretrainedEncoder, "revision_ white_"),
    "DriftMonitor": State.of(
        DriftMonitor,
        f"{_INPUT} test_ schema=_schema views=_views names=_names cells=_cells "
        "start=_start ties=_ties mode=_mode stream=_stream gain=_gain "
        "calibration=_calibration checksums=_checksums periods=_periods kept=_kept",
        unsaved="_explanation",
    ),
    # What a test remembers of its data.
    "Memory": State.of(Memory, "schema representation scale fingerprints notes"),
    "Schema": State.of(Schema, "labels row_shape"),
    "Scale": State.of(Scale, "size spread"),
    "Fingerprints": State.of(
        Fingerprints, "origin scale projection prints radius epsilon classes n_rows"
    ),
    "Note": State.of(Note, "code message columns"),
    # From raw rows to floats.
    "AsNumbers": State.of(AsNumbers),
    "ByTransformer": State.of(ByTransformer, "transformer"),
    "TableEncoding": State.of(TableEncoding, "names types codes rescaled topics"),
    "TextCode": State.of(TextCode, "vocabularies axes"),
    "Vocabulary": State.of(Vocabulary, "unit terms rates"),
    "PictureEncoding": State.of(PictureEncoding, "channels height width"),
    "ModelInputs": State.of(ModelInputs, "encoder"),
    "ColumnType": State.of(ColumnType, "kind levels origin prefix"),
    "NumberCode": State.of(NumberCode, "median origin unit flag"),
    "LevelCode": State.of(LevelCode, "keys missing others"),
    "ImageLayout": State.of(ImageLayout, "channels height width channels_last"),
    # From floats to codes.
    "Encoder": State.of(Encoder),
    "AlreadyEncoded": State.of(AlreadyEncoded),
    "FunctionEncoder": State.of(FunctionEncoder, "function"),
    "Transform": State.of(Transform, "transformer shape"),
    "ModuleEncoder": State.of(ModuleEncoder, "module shape dtype examples"),
    "ModelCodes": State.of(ModelCodes, "encoder shape axes"),
    "Sources": State.of(Sources, "layout encoder error"),
    "Standardised": State.of(Standardised, "mean deviation"),
    "Components": State.of(Components, "source mean axes"),
    "Joined": State.of(Joined, "views"),
    "Leading": State.of(Leading, "source count"),
    "Level": State.of(Level, "scores"),
    "Edges": State.of(Edges, "layout low span"),
    "Summaries": State.of(Summaries, "layout low span"),
    "ReconstructionError": State.of(ReconstructionError, "codes_of encoder decoder"),
    # Kernels.
    "Distances": State.of(Distances, "encoder kernel resolution"),
    "Mollified": State.of(Mollified, "encoder kernel resolution inputs weight"),
    "EuclideanKernel": State.of(EuclideanKernel, "frame points"),
    "JacobianKernel": State.of(JacobianKernel, "frame points jacobians gain"),
    "Frame": State.of(Frame, "origin unit"),
    # A monitor's scores and stream.
    "KernelScores": State.of(KernelScores, "distances typical mixes"),
    "Cells": State.of(Cells, "edges"),
    "Martingale": State.of(Martingale, "below wealth n_rows"),
    "Checksums": State.of(Checksums, "values chance"),
    "Periods": State.of(Periods, "normal_scores summaries sizes"),
    "Column": State.of(Column, "label sample kind values levels is_text origin forced"),
    "History": State.of(History, "peaks stride n_rows"),
    "Stream": State.of(Stream, "martingale history state n_draws"),
    "MonitorState": State.of(
        MonitorState, "alarm n_rows evidence threshold alarm_at alarm_score"
    ),
}
