"""Objects to JSON and arrays, and back.

JSON's own scalars and lists stand for themselves. Anything else is an object whose
"type" says what it is. Instances go in a table, so that shared ones stay shared.
"""

import hashlib
import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from .._backend.warn import warn
from .._monitor.monitor import MonitorState
from .._representations.modules import ModuleEncoder
from . import networks
from .registry import CLASSES

_DTYPES = {
    str(dtype): dtype
    for dtype in (
        *(torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.bool),
        *(torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8),
    )
}
_BIT_GENERATORS = {
    cls.__name__: cls
    for cls in (np.random.MT19937, np.random.PCG64, np.random.Philox, np.random.SFC64)
}


class Writer:
    """Turns a value into JSON, gathering its `arrays` and `instances` on the way."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.instances: list[Any] = []
        self._places: dict[int, int] = {}

    def write(self, value: Any, path: str) -> Any:
        def tagged(kind: str, content: Any) -> dict[str, Any]:
            return {"type": kind, "value": self.write(content, path)}

        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else tagged("float", str(value))
        if kind is list:
            return [self.write(item, f"{path}[{i}]") for i, item in enumerate(value)]
        if kind in (tuple, range, torch.Size, MonitorState):
            return tagged("state" if kind is MonitorState else "tuple", list(value))
        if kind in (dict, Bunch) and all(isinstance(key, str) for key in value):
            items = {
                key: self.write(item, f"{path}.{key}") for key, item in value.items()
            }
            return {"type": kind.__name__, "items": items}
        if isinstance(value, np.generic):
            return tagged("scalar", np.asarray(value))
        if isinstance(value, np.ndarray):
            if value.dtype == object:
                return tagged("objects", value.tolist())
            return {"type": "array", "name": self._store(value)}
        if isinstance(value, torch.Tensor) and str(value.dtype) in _DTYPES:
            plain = value.float() if value.dtype == torch.bfloat16 else value
            return tagged("tensor", [plain.numpy(force=True), str(value.dtype)])
        if isinstance(value, torch.dtype | torch.device):
            return tagged(kind.__name__, str(value))
        if kind is np.random.RandomState:
            return tagged("RandomState", value.get_state(legacy=False))
        if (
            kind is np.random.Generator
            and type(value.bit_generator) in _BIT_GENERATORS.values()
        ):
            return tagged("Generator", value.bit_generator.state)
        if id(value) not in self._places:
            record = self._instance(value, path)
            self._places[id(value)] = len(self.instances)
            self.instances.append(record)
        return {"type": "instance", "index": self._places[id(value)]}

    def _instance(self, value: Any, path: str) -> dict[str, Any]:
        name = type(value).__name__
        if isinstance(value, torch.nn.Module):
            try:
                record = networks.describe(value)
            except TypeError as error:
                raise _refusal(str(error), path) from None
            return {"class": "module", "attributes": self.write(record, path)}
        if CLASSES.get(name) is not type(value):
            raise _refusal(f"a {name}", path)
        record = {"class": name, "attributes": self.write(vars(value), path)}
        if isinstance(value, ModuleEncoder):
            record["probe"] = self.write(networks.probe(value), path)
        return record

    def _store(self, array: np.ndarray) -> str:
        """Name an array by its content, so that a module and its copy are stored once."""
        digest = hashlib.sha256(
            f"{array.dtype.str}{array.shape}{np.isfortran(array)}".encode()
        )
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        self.arrays.setdefault(name := digest.hexdigest()[:24], array)
        return name


def _refusal(what: str, path: str) -> TypeError:
    return TypeError(
        f"Cannot save {path}: it is {what}, which this format cannot hold without code. "
        "Nothing was written. Use pickle or joblib.dump for this estimator, and load only "
        "files that you trust."
    )


class Reader:
    """Undoes a `Writer`."""

    def __init__(
        self,
        instances: Sequence[Any],
        arrays: Mapping[str, np.ndarray],
        architectures: Sequence[torch.nn.Module],
    ):
        self._arrays = arrays
        self._instances: list[Any] = []
        for record in instances:  # each refers only to earlier ones
            attributes = self.read(record["attributes"])
            if record["class"] == "module":
                self._instances.append(networks.rebuild(attributes, architectures))
                continue
            instance: Any = object.__new__(CLASSES[record["class"]])
            vars(instance).update(
                _defaults(type(instance)) | _on_this_machine(attributes)
            )
            if record.get("probe") is not None:
                networks.check_probe(instance, self.read(record["probe"]))
            self._instances.append(instance)

    def read(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.read(item) for item in node]
        if not isinstance(node, dict):
            return node
        kind = node["type"]
        if kind == "instance":
            return self._instances[node["index"]]
        if kind == "array":
            return self._arrays[node["name"]]
        if kind in ("dict", "Bunch"):
            items = {key: self.read(item) for key, item in node["items"].items()}
            return items if kind == "dict" else Bunch(**items)
        return _BUILDERS[kind](self.read(node["value"]))


def _defaults(cls: type) -> dict[str, Any]:
    """Return an estimator's default parameters, for any that are newer than the file."""
    if not issubclass(cls, BaseEstimator):
        return {}
    parameters = inspect.signature(cls).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def _on_this_machine(attributes: dict[str, Any]) -> dict[str, Any]:
    if (
        str(attributes.get("device")).startswith("cuda")
        and not torch.cuda.is_available()
    ):
        warn(
            "The estimator was saved for a GPU and there is none, so it will use the CPU."
        )
        return attributes | {"device": "cpu"}
    return attributes


def _bit_generator(state: dict[str, Any]) -> Any:
    generator: Any = _BIT_GENERATORS[state["bit_generator"]](0)
    generator.state = state
    return generator


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    generator = np.random.RandomState(_bit_generator(state))
    generator.set_state(state)
    return generator


_BUILDERS: dict[str, Any] = {
    "float": float,
    "tuple": tuple,
    "state": lambda fields: MonitorState(*fields),
    "scalar": lambda array: array[()],
    "objects": lambda items: np.array(items, object),
    "tensor": lambda pair: torch.from_numpy(pair[0]).to(_DTYPES[pair[1]]),
    "dtype": _DTYPES.__getitem__,
    "device": torch.device,
    "RandomState": _random_state,
    "Generator": lambda state: np.random.Generator(_bit_generator(state)),
}
