"""Progress reports for long loops."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def progress(
    steps: Iterable[T],
    total: int,
    label: str,
    verbose: int,
    status: Callable[[], str] = str,
) -> Iterator[T]:
    """Yield `steps`, reporting on standard error if `verbose`.

    The report is a bar where tqdm is installed, and about ten lines otherwise.
    """
    if not verbose:
        yield from steps
        return
    try:
        from tqdm.auto import tqdm
    except ImportError:
        for done, step in enumerate(steps, 1):
            yield step
            if done == total or done % max(1, total // 10) == 0:
                print(f"{label}: {done}/{total} {status()}".strip(), file=sys.stderr)
        return
    interval = 0.1 if total > 20 else 0  # each of a few steps is shown, however quick
    with tqdm(total=total, desc=label, leave=False, mininterval=interval) as bar:
        for step in steps:
            yield step
            bar.set_postfix_str(status(), refresh=False)
            bar.update()
