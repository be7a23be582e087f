"""A session's threads for work that is spent outside the GIL, such as decoding images."""

from __future__ import annotations

import itertools
import queue
import threading
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from eddyflow.compiler.backends.cpu.cores import thread_count
from eddyflow.data.threads import IDLE_SECONDS, start_thread, wait_for
from eddyflow.runtime.locks import POLL_SECONDS


class _Job:
    """Calls `task` for each index. Any number of threads may `work` on it."""

    def __init__(self, task: Callable[[int], None], count: int) -> None:
        self.task, self.count = task, count
        self.indices = itertools.count()
        self.errors: list[Exception] = []
        self.is_given_up = False
        self.done: queue.SimpleQueue[None] = queue.SimpleQueue()  # One item for each index.

    def work(self) -> None:
        while not self.is_given_up and (index := next(self.indices)) < self.count:
            try:
                if not self.errors:
                    self.task(index)
            except Exception as error:
                self.errors.append(error)
            self.done.put(None)


class Workers:
    def __init__(self, configured_threads: int) -> None:
        self._count = thread_count(configured_threads)
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []

    def run_all(self, task: Callable[[int], None], count: int, poll: Callable[[], None]) -> None:
        """Call `task` for each index below `count`, in this thread and others. Raises one of their errors."""
        job, helpers = _Job(task, count), min(self._count, count) - 1
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        self._threads += [start_thread(self._serve, "worker") for _ in range(helpers - len(self._threads))]
        try:
            for _ in range(helpers):
                self._jobs.put(job)
            job.work()
            while count:
                try:
                    job.done.get(timeout=POLL_SECONDS)
                    count -= 1
                except queue.Empty:
                    poll()
        finally:
            job.is_given_up = True
        if job.errors:
            raise job.errors[0]

    def _serve(self) -> None:
        with np.errstate(all="ignore"), suppress(queue.Empty):
            while (job := self._jobs.get(timeout=IDLE_SECONDS)) is not None:
                job.work()
                del job  # It holds a whole block.

    def shut_down(self) -> None:
        for _ in self._threads:
            self._jobs.put(None)
        wait_for(self._threads)
