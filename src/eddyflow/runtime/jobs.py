"""Compiling on a thread of its own, one job at a time.

Signal handlers run on the main thread, so none can break into the compiler or enter it a second time, and a run that
waits for its code still notices Ctrl-C, its timeout and `close()`. The job goes on, and the next run finds it done.
"""

from __future__ import annotations

import atexit
import os
import threading
from _thread import LockType, allocate_lock, start_new_thread
from collections.abc import Callable
from typing import Generic, TypeVar

from eddyflow.runtime.locks import POLL_SECONDS

_Result = TypeVar("_Result")

_turn = threading.RLock()
_exiting = threading.Event()


class Job(Generic[_Result]):
    """A function that is called once, however many threads ask for its result."""

    def __init__(self, function: Callable[[], _Result]) -> None:
        self._function: Callable[[], _Result] | None = function
        self._result: _Result
        self._error: BaseException | None = None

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
                try:
                    self._result = self._function()
                except BaseException as error:
                    self._error = error
                self._function = None
        finished.release()


def _finish_jobs() -> None:
    """LLVM's own clean-up at exit would pull its tables from under a job that is still running."""
    _exiting.set()
    _turn.acquire()  # For good: jobs that have not begun never will, unless this thread runs them.


atexit.register(_finish_jobs)
# A child gets none of the other threads, so it must not inherit a compiler that one of them is half-way through.
os.register_at_fork(before=_turn.acquire, after_in_parent=_turn.release, after_in_child=_turn.release)
