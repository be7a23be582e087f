"""eddyflow's own additions to TensorFlow 1. The TensorFlow API itself is `eddyflow.v1`."""

from importlib import import_module
from typing import Any

from eddyflow import moved as _moved

__version__ = "0.1.0"

_moved.install()

# Imported on first use, so that the command line starts quickly.
_HOMES = {
    "draw": "eddyflow.inspect.draw",
    "explain": "eddyflow.inspect.explain",
    "export": "eddyflow.exporting.session",
    "history": "eddyflow.api.framework.additions",
    "index": "eddyflow.api.state.banks",
    "install": "eddyflow.launch",
    "run_after": "eddyflow.api.framework.additions",
    "to_jax": "eddyflow.api.sessions.to_jax",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'eddyflow' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
