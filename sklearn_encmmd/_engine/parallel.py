"""Spread tasks with joblib, and gather their results in order."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import copy_context
from typing import TypeVar

import torch
from joblib import Parallel, delayed
from joblib.parallel import MultiprocessingBackend, get_active_backend

from .._progress import progress
from .devices import Resources

S = TypeVar("S")
T = TypeVar("T")


def spread(
    function: Callable[[S], T],
    tasks: Sequence[S],
    resources: Resources,
    label: str,
    *,
    shared_memory: bool = False,
) -> Iterator[T]:
    """Yield `function(task)` for each task, in order.

    Threads are the default, and `joblib.parallel_config` can choose another backend
    unless the tasks need `shared_memory`.
    """
    hints = {"prefer": "threads", "require": "sharedmem" if shared_memory else None}
    # Given a hint for threads, joblib itself would forget the configured n_jobs.
    n_jobs = resources.n_jobs or get_active_backend()[1]
    parallel = Parallel(n_jobs, return_as=return_as(**hints), **hints)
    if shared_memory:  # Threads do not inherit the codes that this call has kept.
        calls = [delayed(copy_context().run)(function, task) for task in tasks]
    else:
        calls = [delayed(function)(task) for task in tasks]
    return progress(parallel(calls), len(tasks), label, resources.verbose)


def return_as(**hints: str | None) -> str:
    """Ask joblib for results as they come, if the active backend can do that."""
    backend, _ = get_active_backend(**hints)
    return "generator" if backend.supports_return_generator else "list"


def _keep_forked_worker_alive() -> None:
    """Hold a worker of joblib's multiprocessing backend to one thread.

    A fork does not copy torch's OpenMP threads, and the child would wait for them forever.
    """
    if isinstance(get_active_backend()[0], MultiprocessingBackend):
        torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):  # Windows does not fork
    os.register_at_fork(after_in_child=_keep_forked_worker_alive)


def tree_reduce(merge: Callable[[T, T], T], parts: Iterable[T]) -> T:
    """Merge neighbours pairwise, holding only a logarithmic number of parts."""
    stack: list[T] = []
    for count, part in enumerate(parts, 1):
        while count % 2 == 0:
            part, count = merge(stack.pop(), part), count // 2
        stack.append(part)
    total = stack.pop()
    while stack:
        total = merge(stack.pop(), total)
    return total
