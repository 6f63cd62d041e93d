"""Where the arithmetic runs, at what precision, and in how much memory."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Resources:
    """The means of a computation. None of them may change its answer."""

    device: torch.device = CPU
    n_jobs: int | None = None
    memory: float = 2.0**30  # bytes that may be spent to avoid recomputing
    verbose: int = 0


def resolve_device(device: str | torch.device | None) -> torch.device:
    """Check the `device` parameter of an estimator."""
    if device is None:
        return CPU
    try:
        resolved = torch.device(device)
    except (RuntimeError, TypeError):
        resolved = None
    if resolved is None or resolved.type not in ("cpu", "cuda"):
        raise ValueError(
            f"device must be None, 'cpu', 'cuda' or 'cuda:N'; got {device!r}."
        )
    if resolved.type == "cpu":
        return CPU
    if (resolved.index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device={device!r}, but torch sees {torch.cuda.device_count()} GPUs. "
            "Use set_params(device='cpu'); a fitted estimator needs no new fit."
        )
    return resolved


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Suspend autocast, TF32 and bfloat16 products, which keep three digits."""
    backends: Any = torch.backends
    if hasattr(backends, "fp32_precision"):
        owners = [backends.mkldnn.matmul, backends.mkldnn.conv]
        if device.type == "cuda":
            owners = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
        name, wanted, harmless = "fp32_precision", "ieee", ("ieee", "none")
    else:  # torch < 2.9
        owners = [backends.cuda.matmul, backends.cudnn] if device.type == "cuda" else []
        name, wanted, harmless = "allow_tf32", False, (False,)  # type: ignore[assignment]
    with ExitStack() as stack:
        if torch.is_autocast_enabled(device.type):
            stack.enter_context(torch.autocast(device.type, enabled=False))
        for owner in owners:
            if (before := getattr(owner, name)) not in harmless:
                stack.callback(setattr, owner, name, before)
                setattr(owner, name, wanted)
        yield


def refuse_if_too_large(n_bytes: float, what: str, way_out: str) -> None:
    """Raise before allocating more than half of the machine's memory."""
    try:
        installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError):  # Windows: the allocator refuses instead
        return
    if n_bytes > installed / 2:
        raise MemoryError(
            f"{what} would take {n_bytes / 1e9:.1f} GB, and this machine has "
            f"{installed / 1e9:.1f} GB. {way_out}"
        )
