"""Repeating our set-up in the fresh interpreters that multiprocessing and joblib start."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eddyflow.importing import after_import

# The others are copies of the first, which prepare a child in the same way.
_SPAWNERS = ("multiprocessing.spawn", "multiprocess.spawn", "loky.backend.spawn", "joblib.externals.loky.backend.spawn")


class _SetUp:
    """Unpickling this calls the set-up function. A child unpickles its preparation before it imports the script."""

    call: tuple[Callable[..., None], tuple[Any, ...]] | None = None

    def __reduce__(self) -> Any:
        return self.call


def _prepare_children(spawn: Any) -> None:
    original = spawn.get_preparation_data
    spawn.get_preparation_data = lambda *args, **options: {**original(*args, **options), "eddyflow": _SetUp()}


def _preload_nothing(forkserver: Any) -> None:
    # The server would import the script before any set-up. Its children import the script themselves.
    forkserver.set_forkserver_preload([])


def repeat(set_up: Callable[..., None], *args: Any) -> None:
    if _SetUp.call is None:
        for name in _SPAWNERS:
            after_import(name, _prepare_children)
        after_import("multiprocessing.forkserver", _preload_nothing)
    _SetUp.call = (set_up, args)
