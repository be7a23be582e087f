"""What the runtime shares with compiled code and with LLVM, whether or not that has been loaded."""

import ctypes
import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

LLVM_LOCK = threading.RLock()  # Held while LLVM links, or works outside a job, so that a fork or the exit waits.
closings = ctypes.c_int64()  # How many sessions have closed. Compiled code polls its run when this changes.

_pausers: set[int] = set()  # The threads that have switched the garbage collector off.


@contextmanager
def without_collections() -> Iterator[None]:
    """The IR is many objects that all stay alive, so looking for garbage among them would take a fifth of the time."""
    if not gc.isenabled():
        yield
        return
    try:
        _pausers.add(threading.get_ident())
        gc.disable()
        yield
    finally:
        gc.enable()
        _pausers.discard(threading.get_ident())


def _resume_in_child() -> None:
    if _pausers:
        _pausers.clear()
        gc.enable()


os.register_at_fork(after_in_child=_resume_in_child)
