"""Objects to JSON and arrays, and back.

JSON's own scalars and lists stand for themselves. Anything else is an object whose
"type" says what it is. Estimators, modules and shared records go in a table, so that
each is stored and loaded once.
"""

import hashlib
import inspect
import math
from collections import UserList
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from narwhals.dependencies import is_pandas_index
from sklearn.utils import Bunch

from .._notes import warn
from . import networks
from .records import Record, Shared, SharedRecord
from .records.estimators import ESTIMATORS, TRANSFORMERS

Node = Any  # a piece of JSON

_TYPES = {
    kind.__name__: kind for kind in (bool, float, int, object, str, np.number)
} | {f"numpy.{np.dtype(code).name}": np.dtype(code).type for code in "?bBhHiIlLefd"}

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
        self.instances: list[Node] = []
        # Each value is held on to, so that no other gets its id.
        self._places: dict[int, tuple[int, object]] = {}

    def write(self, value: Any, path: str) -> Node:
        def tagged(kind: str, content: object) -> Node:
            return {"type": kind, "value": self.write(content, path)}

        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else tagged("float", str(value))
        if kind is list or isinstance(value, UserList):
            return [self.write(item, f"{path}[{i}]") for i, item in enumerate(value)]
        if kind in (tuple, range, torch.Size):
            return tagged("tuple", list(value))
        if kind in (set, frozenset):
            return tagged("set", sorted(value, key=repr))
        if isinstance(value, PurePath):  # the folder of a model
            return str(value)
        if kind is slice:
            return tagged("slice", [value.start, value.stop, value.step])
        if kind in (dict, Bunch) and all(isinstance(key, str) for key in value):
            items = {
                key: self.write(item, f"{path}.{key}") for key, item in value.items()
            }
            return {"type": kind.__name__, "items": items}
        if kind is dict:
            return tagged("pairs", list(map(list, value.items())))
        if name := next((name for name, cls in _TYPES.items() if cls is value), None):
            return tagged("class", name)
        if isinstance(value, np.dtype):
            return tagged("numpy dtype", value.str)
        if is_pandas_index(value):  # of the columns that a step selects
            return self.write(value.tolist(), path)
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            return tagged("number", [value.item(), value.dtype.str])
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
        source = value.source if kind is Shared else value
        if id(source) not in self._places:
            try:
                entry = _entry(value)
            except TypeError as error:
                raise _refusal(str(error), path) from None
            entry = {key: self.write(part, path) for key, part in entry.items()}
            self._places[id(source)] = len(self.instances), source
            self.instances.append(entry)
        return {"type": "instance", "index": self._places[id(source)][0]}

    def _store(self, array: np.ndarray) -> str:
        """Name an array by its content, so that a module and its copy are stored once."""
        self.arrays.setdefault(name := digest(array)[:24], array)
        return name


def _entry(value: Any) -> Record:
    """Describe a value for the table of instances, or raise a TypeError that names it."""
    name = type(value).__name__
    if isinstance(value, Shared):
        return {"shared": value.describe(value.source)}
    if isinstance(value, torch.nn.Module):
        return {"class": "module", "attributes": networks.describe(value)}
    if name in ESTIMATORS and ESTIMATORS[name].cls is type(value):
        return {
            "class": name,
            "parameters": value.get_params(deep=False),
            "attributes": ESTIMATORS[name].to_record(value),
        }
    if TRANSFORMERS.get(name) is type(value):
        return {"class": name, "attributes": vars(value)}
    raise TypeError(f"a {name}")


def digest(array: np.ndarray) -> str:
    """Hash an array's type, shape and values."""
    hashed = hashlib.sha256(
        f"{array.dtype.str}{array.shape}{np.isfortran(array)}".encode()
    )
    hashed.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return hashed.hexdigest()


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
        instances: Sequence[Node],
        arrays: Mapping[str, np.ndarray],
        architectures: Sequence[torch.nn.Module],
    ):
        self._entries = instances
        self._arrays = arrays
        self._architectures = architectures
        self._instances: dict[int, object] = {}

    def _instance(self, index: int) -> object:
        if index not in self._instances:
            self._instances[index] = self._build(self._entries[index])
        return self._instances[index]

    def _build(self, entry: Node) -> object:
        if "shared" in entry:
            return SharedRecord(self.read(entry["shared"]))
        name, fields = entry["class"], self.read(entry["attributes"])
        if name == "module":
            return networks.rebuild(fields, self._architectures)
        if name in ESTIMATORS:
            parameters = _on_this_machine(self.read(entry["parameters"]))
            return ESTIMATORS[name].from_record(parameters, fields)
        transformer: object = object.__new__(TRANSFORMERS[name])
        vars(transformer).update(_defaults(type(transformer)) | fields)
        return transformer

    def read(self, node: Node) -> Any:
        if isinstance(node, list):
            return [self.read(item) for item in node]
        if not isinstance(node, dict):
            return node
        kind = node["type"]
        if kind == "instance":
            return self._instance(node["index"])
        if kind == "array":
            return self._arrays[node["name"]]
        if kind in ("dict", "Bunch"):
            items = {key: self.read(item) for key, item in node["items"].items()}
            return items if kind == "dict" else Bunch(**items)
        return _BUILDERS[kind](self.read(node["value"]))


def _defaults(cls: type) -> dict[str, object]:
    """Return a transformer's default parameters, for any that are newer than the file."""
    parameters = inspect.signature(cls).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def _on_this_machine(parameters: Record) -> Record:
    kind = str(parameters.get("device")).partition(":")[0]
    if kind in ("cuda", "mps") and not getattr(torch, kind).is_available():
        warn(
            "device",
            "The estimator was saved for a GPU and there is none, so it will use the CPU.",
        )
        return parameters | {"device": "cpu"}
    return parameters


def _bit_generator(state: dict[str, Any]) -> Any:
    generator: Any = _BIT_GENERATORS[state["bit_generator"]](0)
    generator.state = state
    return generator


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    generator = np.random.RandomState(_bit_generator(state))
    generator.set_state(state)
    return generator


_BUILDERS: dict[str, Callable[..., object]] = {
    "float": float,
    "tuple": tuple,
    "set": frozenset,
    "slice": lambda bounds: slice(*bounds),
    "pairs": dict,
    "class": _TYPES.__getitem__,
    "numpy dtype": np.dtype,
    "number": lambda pair: np.array(*pair)[()],
    "scalar": lambda array: array[()],
    "objects": lambda items: np.array(items, object),
    "tensor": lambda pair: torch.from_numpy(pair[0]).to(_DTYPES[pair[1]]),
    "dtype": _DTYPES.__getitem__,
    "device": torch.device,
    "RandomState": _random_state,
    "Generator": lambda state: np.random.Generator(_bit_generator(state)),
}
