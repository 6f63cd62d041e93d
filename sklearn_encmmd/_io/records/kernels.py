"""How a test's `encoder_` takes rows, and the kernel on its codes."""

from typing import Any

import numpy as np
import torch

from ..._encoders.modules import ModuleEncoder
from ..._encoders.pretrained import ModelCodes
from ..._encoders.reference import Transform
from ..._encoders.scores import Standardised
from ..._engine.anisotropic import JacobianKernel
from ..._engine.codes import AlreadyEncoded, Encoder, FunctionEncoder
from ..._engine.kernels import EuclideanKernel, Frame, Kernel
from ..._engine.pool import Chunk
from ..._engine.references import Distances, Mollified
from ..networks import check_probe, probe
from . import Record, pick
from .data import describe_image, restore_image


def describe_encoding(engine: Encoder) -> Record:
    match engine:
        case Standardised():
            return {"by": "standardize", **pick(engine, "mean deviation")}
        case ModuleEncoder(examples=None):
            return {"by": "autoencoder"}
        case ModuleEncoder(shape=shape):
            return {
                "by": "module",
                "shape": shape if isinstance(shape, tuple) else None,
                "image": None if isinstance(shape, tuple) else describe_image(shape),
                **pick(engine, "dtype examples"),
                "codes": probe(engine),
            }
        case FunctionEncoder(function=Transform(shape=shape)):
            return {"by": "transformer", "shape": shape}
        case ModelCodes():
            return {"by": "model", **pick(engine, "shape axes")}
        case AlreadyEncoded():
            return {"by": "raw rows"}
    if type(engine) is not Encoder:
        raise TypeError(f"a test that encodes rows with a {type(engine).__name__}")
    return {"by": "passthrough"}


def restore_encoding(record: Record, encoder: Any) -> Encoder:
    """Wrap a test's `encoder_`, once it is out of any FrozenEstimator, for the kernels."""
    match record["by"]:
        case "standardize":
            return Standardised(record["mean"], record["deviation"])
        case "autoencoder":
            width = len(encoder.encoder_.shift)
            return ModuleEncoder(encoder.encoder_, (width,), torch.float64)
        case "module":
            shape = restore_image(record["image"]) or record["shape"]
            engine = ModuleEncoder(encoder, shape, record["dtype"], record["examples"])
            check_probe(engine, record["codes"])
            return engine
        case "transformer":
            return FunctionEncoder(Transform(encoder, record["shape"]))
        case "model":
            return ModelCodes(encoder, record["shape"], record["axes"])
        case "raw rows":
            return AlreadyEncoded()
        case "passthrough":
            return Encoder()
    raise KeyError(record["by"])


def describe_kernel(distances: Distances, *, has_references: bool) -> Record:
    """Describe distances to some points, which may be stored beside this as references."""
    kernel = distances.kernel
    assert isinstance(kernel, EuclideanKernel | JacobianKernel)
    # The mollifier's weight and a monitor's scores are measured in this unit. If loading
    # chose it again, a better rule for choosing it would change what old files mean.
    record = pick(kernel.frame, "origin unit") | {"resolution": distances.resolution}
    # A model could need a download, and would give other last digits on another machine.
    if not (has_references and type(distances.encoder) in (Encoder, Standardised)):
        record["codes"] = kernel.points
    if isinstance(kernel, JacobianKernel):
        record |= pick(kernel, "jacobians gain")
    if isinstance(distances, Mollified):
        window = describe_kernel(distances.inputs, has_references=True)
        record["mollifier"] = window | {"weight": distances.weight}
    return record


def restore_kernel(
    record: Record, engine: Encoder, references: np.ndarray | None = None
) -> Distances:
    frame = Frame(record["origin"], record["unit"])
    if "codes" in record:
        points = record["codes"]
    else:
        assert references is not None
        points = frame(engine.codes(Chunk(references.reshape(len(references), -1))))
    kernel: Kernel = EuclideanKernel(frame, points)
    if "jacobians" in record:
        kernel = JacobianKernel(frame, points, record["jacobians"], record["gain"])
    if window := record.get("mollifier"):
        inputs = restore_kernel(window, Encoder(), references)
        return Mollified(engine, kernel, record["resolution"], inputs, window["weight"])
    return Distances(engine, kernel, record["resolution"])
