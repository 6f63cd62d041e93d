"""Spread tasks with joblib, and gather their results in order."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import torch
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from .device import Resources
from .progress import progress

T = TypeVar("T")

_THREAD_COUNT = threading.Lock()


def spread(
    function: Callable[..., T],
    tasks: Sequence[tuple[Any, ...]],
    resources: Resources,
    label: str,
    *,
    brief: bool = False,
    shared_memory: bool = False,
) -> Generator[T, None, None]:
    """Yield `function(*task)` for each task, in order. Exhaust or close the generator.

    Threads are the default, and `joblib.parallel_config` can choose another backend
    unless the tasks need `shared_memory`. Work that is `brief` skips the threads, as
    torch's own do it sooner.
    """
    hints = {"prefer": "threads", "require": "sharedmem" if shared_memory else None}
    backend, default_jobs = get_active_backend(**hints)
    n_jobs = resources.n_jobs or default_jobs or 1
    threads = getattr(backend, "uses_threads", False)
    if threads:
        n_jobs = 1 if brief else min(backend.effective_n_jobs(n_jobs), len(tasks))
    elif resources.n_jobs is None:
        n_jobs = default_jobs or backend.default_n_jobs
    results: Iterable[T]
    with ExitStack() as stack:
        if n_jobs == 1:
            results = (function(*task) for task in tasks)
        elif threads:
            # joblib polls its threads every 10 ms, which is a tenth of many a test.
            stack.enter_context(_share_cores(n_jobs))
            executor = ThreadPoolExecutor(n_jobs)
            stack.callback(executor.shutdown, cancel_futures=True)
            started = (_start(executor, partial(function, *task)) for task in tasks)
            results = _gather(started, ahead=4 * n_jobs)
        else:
            parallel = Parallel(n_jobs, return_as=return_as(**hints), **hints)
            results = parallel(delayed(function)(*task) for task in tasks)
        yield from progress(results, len(tasks), label, resources.verbose)


def _start(executor: ThreadPoolExecutor, work: Callable[[], T]) -> Callable[[], T]:
    """Start some work, and return a function that waits for its result."""
    try:
        return executor.submit(work).result
    except RuntimeError:  # the main thread has ended, so the caller's does the work
        return work


def _gather(started: Iterator[Callable[[], T]], ahead: int) -> Iterator[T]:
    """Yield results in order, with only a few tasks started ahead of them."""
    pending = deque(islice(started, ahead))
    while pending:
        result = pending.popleft()()
        pending.extend(islice(started, 1))
        yield result


def return_as(**hints: Any) -> str:
    """Ask joblib for results as they come, if the active backend can do that."""
    backend, _ = get_active_backend(**hints)
    return "generator" if backend.supports_return_generator else "list"


@contextmanager
def _share_cores(n_jobs: int) -> Iterator[None]:
    """Divide torch's threads among `n_jobs` threads of ours, then give them back."""
    if not _THREAD_COUNT.acquire(blocking=False):
        yield
        return
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(max(1, before // n_jobs))
        yield
    finally:
        torch.set_num_threads(before)
        _THREAD_COUNT.release()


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
