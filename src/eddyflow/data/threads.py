"""Starting the threads of pipelines, and seeing that they are gone before the interpreter is."""

from __future__ import annotations

import atexit
import threading
import time
import weakref
from collections.abc import Callable

IDLE_SECONDS = 1.0  # A thread that has had nothing to do for this long ends. Another is started when there is work.
_PATIENCE_SECONDS = 0.5  # How long to wait for a thread to stop. It may be stuck in the user's own code.

_stoppers: weakref.WeakKeyDictionary[threading.Thread, weakref.WeakMethod] = weakref.WeakKeyDictionary()


def start_thread(serve: Callable[[], None], role: str) -> threading.Thread:
    """`serve` is a method of an object whose `shut_down()` tells the thread to end."""
    thread = threading.Thread(target=serve, name=f"eddyflow data {role}", daemon=True)
    _stoppers[thread] = weakref.WeakMethod(serve.__self__.shut_down)  # type: ignore[attr-defined]
    thread.start()
    return thread


def wait_for(threads: list[threading.Thread]) -> None:
    """Give threads that were told to end a short time to do so."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for thread in threads:
        if thread.is_alive() and thread is not threading.current_thread():
            thread.join(max(deadline - time.monotonic(), 0))


@atexit.register
def _stop_all() -> None:
    """A thread that is in native code while libraries are unloaded would crash the process."""
    running = list(_stoppers.items())
    for _, method in running:
        if (shut_down := method()) is not None:
            shut_down()
    wait_for([thread for thread, _ in running])
