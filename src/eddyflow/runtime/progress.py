"""A line on the terminal that says what a long run or compile is doing."""

from __future__ import annotations

import os
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from typing import Any

from typing_extensions import override

from eddyflow.graph import Value
from eddyflow.runtime.context import RunContext
from eddyflow.runtime.watching import WatchedRunner, Watcher

_PATIENCE, _TICK = 3.0, 0.5  # Seconds.
# The line is written where the cursor is, and the cursor put back, so a line that the program has begun is kept.
_SHOW, _ERASE = "\x1b7\x1b[?7l\x1b[2m {}\x1b[K\x1b[?7h\x1b8", "\x1b[K"


def wanted() -> list[Watcher]:
    with suppress(AttributeError, ValueError):  # There is no stderr, or it is closed.
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and os.environ.get("EDDYFLOW_PROGRESS") != "0":
            return [_progress()]
    return []


class Progress(Watcher):
    """Follows the main thread alone, since others, such as queue runners, rightly wait for a long time."""

    def __init__(self) -> None:
        self._main = threading.main_thread().ident
        self._run: Any = None
        self._compiling = self._shown = False
        self._writing = threading.Lock()
        threading.Thread(target=self._tick, name="eddyflow progress", daemon=True).start()

    @override
    def started(self, runner: WatchedRunner, context: RunContext, feeds: list[Value]) -> None:
        if self._run is None and threading.get_ident() == self._main:
            self._run = context, runner, time.monotonic()

    @override
    def finished(self, runner: WatchedRunner, context: RunContext) -> None:
        if (run := self._run) is not None and run[0] is context:
            self._run = None
            if self._shown:
                with self._writing:
                    self._shown = False
                    _write(_ERASE)

    def compiling(self) -> None:
        self._compiling |= threading.get_ident() == self._main

    def compiled(self) -> None:
        self._compiling &= threading.get_ident() != self._main

    def _tick(self) -> None:
        while True:
            time.sleep(_TICK)
            self._show()

    def _show(self) -> None:
        if (run := self._run) is None or (seconds := time.monotonic() - run[2]) < _PATIENCE:
            return
        context, runner, _ = run
        doing = ", compiling" if self._compiling else ""
        if context.position is not None and not self._compiling:
            doing = ", iteration {1:,} of '{0}'".format(*context.position)
        with self._writing:
            self._shown = True  # Before looking again, so that a run that ends meanwhile erases the line.
            if self._run is run:
                _write(_SHOW.format(f"eddyflow: {seconds:.0f} s{doing}, in {runner.title}"))


_progress = cache(Progress)


def _write(text: str) -> None:
    # Not through sys.stderr: a daemon thread that holds its lock at exit aborts the process.
    with suppress(OSError, ValueError):
        os.write(sys.stderr.fileno(), text.encode())
