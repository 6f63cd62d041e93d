"""Where the arithmetic runs, and in how much memory."""

import os
from dataclasses import dataclass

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
