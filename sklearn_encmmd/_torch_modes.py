"""Change how torch computes in this thread, and leave its global settings alone."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.data import get_worker_info

T = TypeVar("T")
Function = Callable[..., Tensor]

_PRODUCTS = {"matmul", "__matmul__", "__rmatmul__", "mm", "bmm", "addmm", "linear"}
_CONVOLUTIONS = {f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3)}
_DRAWS = {
    *("rand", "randn", "randint", "randperm", "normal", "bernoulli", "multinomial"),
    *("poisson", "random_", "uniform_", "normal_", "bernoulli_", "exponential_"),
}
_DRAWS_LIKE = {"rand_like": "uniform_", "randn_like": "normal_"}


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Suspend autocast, and avoid TF32 and bfloat16 products, which keep three digits.

    Tensors that name no device are made on the CPU, whatever torch's default device is.
    """
    with ExitStack() as stack:
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        if torch.is_autocast_enabled(device.type):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        if functions := _lossy_functions(device):
            stack.enter_context(_InDouble(functions))
        yield


def without_tf32() -> TorchFunctionMode:
    """Keep all digits even in a GPU's convolutions. That is slow, so it suits a few rows."""
    return _InDouble(_PRODUCTS | _CONVOLUTIONS)


def _lossy_functions(device: torch.device) -> set[str]:
    """Name the functions for which the process has asked torch to cut float32 short."""
    backends = torch.backends
    if not hasattr(backends, "fp32_precision"):  # torch < 2.9
        return set() if torch.get_float32_matmul_precision() == "highest" else _PRODUCTS
    # A GPU's convolutions use TF32 by default, and would be far slower in float64.
    switches = [(backends.cuda.matmul, _PRODUCTS)]
    if device.type == "cpu":
        mkldnn: Any = backends.mkldnn
        switches = [(mkldnn.matmul, _PRODUCTS), (mkldnn.conv, _CONVOLUTIONS)]
    lossy = [names for s, names in switches if s.fp32_precision not in ("ieee", "none")]
    return set().union(*lossy)


class _Mode(TorchFunctionMode):
    """A context in which every call of a torch function goes through `call`."""

    call: Callable[[Function, tuple, dict], Tensor]

    def __torch_function__(
        self,
        func: Function,
        types: object,
        args: tuple = (),
        kwargs: dict | None = None,
    ) -> Tensor:
        return self.call(func, args, kwargs or {})


class _InDouble(_Mode):
    """Run some functions of float32 tensors in float64, which no switch affects."""

    def __init__(self, functions: set[str]):
        self.functions = functions

    def call(self, func: Function, args: tuple, kwargs: dict) -> Tensor:
        values = [*args, *kwargs.values()]
        dtypes = {v.dtype for v in values if isinstance(v, Tensor) and not v.is_mps}
        wanted = getattr(func, "__name__", "") in self.functions and "out" not in kwargs
        if not wanted or dtypes != {torch.float32}:
            return func(*args, **kwargs)
        values = [v.double() if isinstance(v, Tensor) else v for v in values]
        named = dict(zip(kwargs, values[len(args) :], strict=True))
        return func(*values[: len(args)], **named).float()


class DevicesSeen(_Mode):
    """List the devices of the tensors that torch's functions are given."""

    def __init__(self) -> None:
        self.devices: list[torch.device] = []

    def call(self, func: Function, args: tuple, kwargs: dict) -> Tensor:
        for value in *args, *kwargs.values():
            if isinstance(value, Tensor) and value.device not in self.devices:
                self.devices.append(value.device)
        return func(*args, **kwargs)


def copy_to_cpu(value: T) -> T:
    """Deep-copy a value, with every tensor within it on the CPU."""
    with _CopyingToCpu():
        return copy.deepcopy(value)


class _CopyingToCpu(_Mode):
    def call(self, func: Function, args: tuple, kwargs: dict) -> Tensor:
        if func is Tensor.__deepcopy__:
            return args[0].detach().to("cpu", copy=True)
        return func(*args, **kwargs)


class OwnGenerator(_Mode):
    """Make torch's sampling functions draw from a generator of our own."""

    def __init__(self, seed: int):
        self.generator = torch.Generator().manual_seed(seed)

    def call(self, func: Function, args: tuple, kwargs: dict) -> Tensor:
        name = getattr(func, "__name__", "")
        # A loader seeds each of its worker processes itself, from a draw that we see.
        if name not in (*_DRAWS, *_DRAWS_LIKE) or get_worker_info():
            return func(*args, **kwargs)
        devices = (arg.device for arg in args if isinstance(arg, Tensor))
        device = kwargs.get("device") or next(devices, "cpu")
        if kwargs.get("generator") is not None or str(device) != "cpu":
            return func(*args, **kwargs)
        # These take no generator, so we fill a tensor in place.
        if name in _DRAWS_LIKE:
            empty = torch.empty_like(*args, **kwargs)
            return getattr(empty, _DRAWS_LIKE[name])(generator=self.generator)
        return func(*args, **{**kwargs, "generator": self.generator})
