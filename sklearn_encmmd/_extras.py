"""Libraries that only some features need."""

import importlib
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module, or say which of the package's extras brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {error.name}, which is not installed. It comes with the extra "
            f'{extra!r}: run pip install ".[{extra}]" in a clone of sklearn_encmmd.'
        ) from error
