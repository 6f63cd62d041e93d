"""Where the arithmetic runs, and with what means."""

from dataclasses import dataclass

import torch

from .._checks import check_count, is_integer

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Resources:
    """The means of a computation. None of them may change its answer."""

    networks: torch.device = CPU  # where networks run, which is the user's `device`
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


def make_resources(
    device: str | torch.device | None, n_jobs: int | None, verbose: int
) -> Resources:
    if n_jobs is not None and (not is_integer(n_jobs) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer; got {n_jobs!r}.")
    if not isinstance(verbose, bool):
        check_count("verbose", verbose, 0)
    return Resources(resolve_device(device), n_jobs, verbose=verbose)
