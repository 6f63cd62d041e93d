"""Where the arithmetic runs, and in how much memory."""

import contextlib
import math
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch

CPU = torch.device("cpu")

# Where a Linux container states its limit, in versions 2 and 1 of control groups.
_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


@dataclass(frozen=True)
class Resources:
    """The means of a computation. None of them may change its answer."""

    networks: torch.device = CPU  # the device that the user has asked for
    n_jobs: int | None = None
    memory: float = 2.0**30  # bytes that may be spent to avoid recomputing
    verbose: int = 0

    @property
    def device(self) -> torch.device:
        """Where the statistics are computed."""
        return with_float64(self.networks)


def with_float64(device: torch.device) -> torch.device:
    """Apple's GPUs have no float64, so they run networks and leave the rest to the CPU."""
    return CPU if device.type == "mps" else device


def resolve_device(device: str | torch.device | None) -> torch.device:
    """Check the `device` parameter of an estimator."""
    if device is None:
        return CPU
    try:
        resolved = torch.device(device)
    except (RuntimeError, TypeError):
        resolved = None
    if resolved is None or resolved.type not in ("cpu", "cuda", "mps"):
        raise ValueError(
            f"device must be None, 'cpu', 'cuda', 'cuda:N' or 'mps'; got {device!r}."
        )
    if resolved.type == "cpu":
        return CPU
    count = getattr(torch, resolved.type).device_count()
    if (resolved.index or 0) >= count:
        raise ValueError(
            f"device={device!r}, but torch sees {count} GPUs of that kind. "
            "Use set_params(device='cpu'); a fitted estimator needs no new fit."
        )
    return resolved


def usable_memory(device: torch.device = CPU) -> float:
    """Return the bytes that are free on a GPU, or that the machine or container has."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(
            device
        )
        return torch.cuda.mem_get_info(device)[0] + cached
    return _main_memory()


@cache
def _main_memory() -> float:
    limits = [math.inf]  # on Windows, the allocator refuses instead
    with contextlib.suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _LIMITS:
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)


def refuse_if_too_large(
    n_bytes: float, what: str, way_out: str, device: torch.device = CPU
) -> None:
    """Raise before allocating more than half of the usable memory."""
    if n_bytes > (usable := usable_memory(device)) / 2:
        owner = (
            "this machine or container has" if device == CPU else f"{device} has only"
        )
        raise MemoryError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB, and {owner} "
            f"{usable / 1e9:.1f} GB. {way_out}"
        )
