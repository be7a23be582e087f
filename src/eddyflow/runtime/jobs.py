"""Compiling on a thread of its own, one job at a time.

Signal handlers run on the main thread, so none can break into the compiler or enter it a second time, and a run that
waits for its code still notices Ctrl-C, its timeout and `close()`. The job goes on, and the next run finds it done.
"""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
from _thread import LockType, allocate_lock, start_new_thread
from collections.abc import Callable
from typing import Generic, TypeVar

from eddyflow.compiler.process import LLVM_LOCK
from eddyflow.runtime.locks import POLL_SECONDS

_Result = TypeVar("_Result")

_turn = threading.RLock()
_exiting = threading.Event()
_working: list[int] = []  # The thread whose turn it is.


class Job(Generic[_Result]):
    """A function that is called once, however many threads ask for its result."""

    def __init__(self, function: Callable[[], _Result]) -> None:
        self._function: Callable[[], _Result] | None = function
        self._result: _Result
        self._error: Exception | None = None

    @property
    def is_done(self) -> bool:
        return self._function is None

    def start(self) -> LockType:
        """Returns a lock that is released when the job is done."""
        finished = allocate_lock()
        finished.acquire()
        if _exiting.is_set():
            self._work(finished)
            return finished
        try:
            # `threading.Thread.start` takes several steps, which an interrupt could split.
            start_new_thread(self._work, (finished,))
        except RuntimeError:  # The process may have no more threads.
            self._work(finished)
        return finished

    def wait(self, poll: Callable[[], None]) -> None:
        # Each waiter brings a thread, so the job is done even if it was first started before a fork.
        finished = self.start()
        while not finished.acquire(timeout=POLL_SECONDS):
            poll()

    def result(self) -> _Result:
        """Of a job that is done."""
        if self._error is not None:
            raise self._error
        return self._result

    def _work(self, finished: LockType) -> None:
        with _turn:
            if self._function is not None:
                _working[:] = [threading.get_ident()]
                try:
                    self._result = self._function()
                except Exception as error:
                    self._error = error
                finally:
                    _working.clear()
                self._function = None
        finished.release()


def _stop_jobs() -> None:
    """LLVM's own clean-up at exit would pull its tables from under a job that is still running."""
    _exiting.set()
    for thread in _working[:]:
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(SystemExit))
    _turn.acquire()  # For good: a job that is not done never will be, unless this thread runs it.
    LLVM_LOCK.acquire()


atexit.register(_stop_jobs)
# A child gets none of the other threads, so it must not inherit a compiler that one of them is half-way through.
for _lock in (LLVM_LOCK, _turn):  # They are taken in the reverse of this order, as a job takes them.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
