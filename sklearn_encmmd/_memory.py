"""How much memory there is, and the refusal of a job that needs more."""

import contextlib
import math
import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch

# Where a Linux container states its limit, in versions 2 and 1 of control groups.
_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def usable_memory(device: "torch.device | None" = None) -> float:
    """Return the bytes that are free on a GPU, or that the machine or container has."""
    if device is None or device.type != "cuda":
        return _main_memory()
    from torch import cuda

    cached = cuda.memory_reserved(device) - cuda.memory_allocated(device)
    return cuda.mem_get_info(device)[0] + cached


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
    n_bytes: float, what: str, way_out: str, device: "torch.device | None" = None
) -> None:
    """Raise before allocating more than half of the usable memory."""
    if n_bytes > (usable := usable_memory(device)) / 2:
        is_gpu = device is not None and device.type == "cuda"
        owner = f"{device} has only" if is_gpu else "this machine or container has"
        raise MemoryError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB, and {owner} "
            f"{usable / 1e9:.1f} GB. {way_out}"
        )
