"""A torch device that computes on the CPU, but keeps the rules of CUDA or of mps.

``python -m tests.simulated_gpu cuda`` runs test_gpu.py on it. It finds tensors on the wrong
device, and says nothing of a real GPU's speed, memory or kernels. It needs a private hook
of torch and cannot be removed from a process, so only that command imports this file.
"""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._device import _device_constructors
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from sklearn_encmmd import _api  # noqa: F401 (it imports every module to be patched)
from sklearn_encmmd._engine.devices import CPU, resolve_device, with_float64

_setup_privateuseone_for_python_backend("simulated")
DEVICE = torch.device("simulated", 0)
IS_MPS = sys.argv[1] == "mps"

aten = torch.ops.aten
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
PRODUCTS = {aten.mm, aten.bmm, aten.addmm, aten.addmm_, aten.baddbmm, aten.mv, aten.dot}
FACTORIES = [
    *(aten.empty.memory_format, aten.empty_strided.default, aten.triu_indices.default),
    *(aten.arange.default, aten.arange.start, aten.arange.start_step),
    *(aten.eye.default, aten.eye.m),
]


class OnDevice(torch.Tensor):
    """A tensor that claims to be on the device, and holds its values on the CPU."""

    is_mps = IS_MPS

    @staticmethod
    def __new__(cls, held, inference=None):
        if IS_MPS and held.dtype == torch.float64:
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
        with torch.inference_mode(
            held.is_inference() if inference is None else inference
        ):
            self = cls._make_wrapper_subclass(
                cls,
                held.shape,
                strides=held.stride(),
                storage_offset=held.storage_offset(),
                dtype=held.dtype,
                device=DEVICE,
            )
        self.held = held
        return self

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return run(func, args, kwargs or {})

    # With these two, Module.to replaces its parameters rather than their data.
    def __tensor_flatten__(self):
        return ["held"], None

    @staticmethod
    def __tensor_unflatten__(inner, *_):
        return OnDevice(inner["held"])

    def __repr__(self):
        return f"OnDevice({self.held})"

    def __reduce_ex__(self, protocol):
        raise TypeError("This pickle would need a GPU to be loaded.")

    def __getitem__(self, index):
        return super().__getitem__(as_index(index))

    def __setitem__(self, index, value):
        if isinstance(value, int | float):
            value = torch.tensor(value, dtype=self.dtype)
        super().__setitem__(as_index(index), value)

    def new_tensor(self, data, dtype=None):
        return torch.tensor(data, dtype=dtype or self.dtype, device=DEVICE)

    def tolist(self):
        return self.held.tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        return self.held.numpy().copy()


def as_index(index):
    """Make lists into tensors here, as torch would make them on the device without us."""
    if isinstance(index, tuple):
        return tuple(map(as_index, index))
    if isinstance(index, list | range | np.ndarray):
        return torch.as_tensor(np.asarray(index, None if len(index) else int))
    return index


def check(func, args, kwargs, tensors):
    """Raise where CUDA would."""
    strays = [t for t in tensors if not isinstance(t, OnDevice) and t.ndim]
    if func.overloadpacket in INDEXING and isinstance(args[0], OnDevice):
        strays = [t for t in strays if not any(t is index for index in args[1])]
    if func is not aten.copy_.default and (strays or writes_to_cpu(func, args)):
        raise RuntimeError(f"Expected all tensors to be on the same device: {func}")
    if getattr(kwargs.get("generator"), "device", DEVICE) == CPU:
        raise RuntimeError(f"Expected a 'cuda' device type for generator: {func}")
    if func.overloadpacket in PRODUCTS and not tensors[0].is_floating_point():
        raise RuntimeError(f"{func} is not implemented on CUDA for {tensors[0].dtype}")


def writes_to_cpu(func, args):
    return func._schema.is_mutable and torch.is_tensor(args[0]) and args[0].is_cpu


def as_tf32(values, batch_size):
    """Keep 10 bits of 23. cuDNN picks a kernel for each batch size, and not all do so."""
    if IS_MPS or values.dtype != torch.float32 or batch_size % 2 == 0:
        return values
    return ((values.view(torch.int32) + 2**12) & -(2**13)).view(torch.float32)


def run(func, args, kwargs):
    tensors = [t for t in tree_leaves((args, kwargs)) if torch.is_tensor(t)]
    check(func, args, kwargs, tensors)
    owners = {id(t.held): t for t in tensors if isinstance(t, OnDevice)}
    plain, options = tree_map(
        lambda t: t.held if isinstance(t, OnDevice) else t, (list(args), kwargs)
    )
    if func.overloadpacket in (aten.convolution, aten.conv2d):
        plain[:2] = [as_tf32(values, len(plain[0])) for values in plain[:2]]
    output = func(*plain, **options | ({"device": CPU} if "device" in options else {}))
    if kwargs.get("device") == CPU or writes_to_cpu(func, args):
        return output

    def wrap(held):
        if not torch.is_tensor(held):
            return held
        if func._schema.is_mutable and id(held) in owners:
            owner = owners[id(held)]
            if (owner.shape, owner.stride()) != (held.shape, held.stride()):
                owner.data = OnDevice(held)
            return owner
        return OnDevice(held, args[0].is_inference() if func.is_view else None)

    return tree_map(wrap, output)


def copy_from(source, target, non_blocking=False):
    getattr(target, "held", target).copy_(getattr(source, "held", source))
    return target


def through_cpu(make):
    """Wrap a function that would make a tensor on the device without dispatching."""

    def made(data, *args, device=None, **options):
        if device is None or torch.device(device).type != DEVICE.type:
            return make(data, *args, device=device, **options)
        if not isinstance(data, OnDevice):
            data = make(data, *args, device=CPU, **options)
        return data.to(DEVICE, options.get("dtype"))

    return made


def patch_torch():
    library = torch.library.Library("aten", "IMPL")
    for op in FACTORIES:
        library.impl(op, lambda *a, op=op, **k: run(op, a, k), "PrivateUse1")
    library.impl("_copy_from", copy_from, "PrivateUse1")
    torch.simulated.get_rng_state = torch.simulated.set_rng_state = lambda *_: None
    _device_constructors()  # it caches the functions, and must see the originals
    torch.tensor, torch.as_tensor = map(through_cpu, (torch.tensor, torch.as_tensor))
    enabled = torch.is_autocast_enabled
    torch.is_autocast_enabled = lambda *a: a != (DEVICE.type,) and enabled(*a)
    return library  # its kernels last only as long as it does


def patch_package():
    """Let the package accept the device, and treat it as mps if it keeps those rules."""
    patches = {
        resolve_device: lambda d: (
            DEVICE if str(d) == str(DEVICE) else resolve_device(d)
        ),
        with_float64: lambda d: CPU if IS_MPS else d,
    }
    for name, module in list(sys.modules.items()):
        for original, patch in patches.items():
            if name.startswith("sklearn_encmmd") and original.__name__ in vars(module):
                setattr(module, original.__name__, patch)


if __name__ == "__main__":
    library = patch_torch()
    patch_package()
    tests = str(Path(__file__).parent / "engine" / "test_gpu.py")
    sys.exit(pytest.main([tests, "-m=not slow", *sys.argv[2:]]))
