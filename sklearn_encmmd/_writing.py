"""Write a file whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def check_target(path: str | os.PathLike[str]) -> Path:
    """Return the real place of a file that is to be written."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"Cannot save to {path}: the folder {target.parent} does not exist."
        )
    if target.is_dir():
        raise IsADirectoryError(
            f"Cannot save to {path}, which is a folder. Name a file."
        )
    if target.exists() and not target.is_file():  # replacing a device would destroy it
        raise OSError(f"Cannot save to {path}, which is not a plain file. Name one.")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a draft, which takes the place of `path` if the block ends without an error."""
    target = check_target(path)
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
