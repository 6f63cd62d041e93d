"""Two-sample MMD tests with encoder kernels, compatible with scikit-learn."""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.3.0"

if TYPE_CHECKING:
    from ._api import *  # noqa: F403
else:
    # Importing torch takes seconds, and `encmmd --help` should not wait for it.
    def __getattr__(name: str) -> object:
        if name == "mmd":  # The engine imports it, and the API imports the engine.
            return importlib.import_module(".mmd", __name__)
        if name == "__all__" or not name.startswith("_"):
            api = importlib.import_module("._api", __name__)
            if name in ("__all__", *api.__all__):
                return getattr(api, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *__getattr__("__all__")]
