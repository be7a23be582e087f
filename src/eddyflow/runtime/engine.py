"""What one session holds: variables, resources and plans."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

from eddyflow.compiler import process
from eddyflow.graph import Graph, Operation, Tensor
from eddyflow.plan.checkpointing import tape_budget
from eddyflow.runtime import progress
from eddyflow.runtime.cells import Cell
from eddyflow.runtime.context import closed_error
from eddyflow.runtime.interpreter import Interpreter
from eddyflow.runtime.locks import LockTable
from eddyflow.runtime.runner import Runner
from eddyflow.runtime.watching import WATCHERS, WatchedRunner

if TYPE_CHECKING:
    from eddyflow.compiler.backends.xla.backend import XlaBackend

MODES = ("auto", "interpret", "compile")
_MAX_PLANS = 512


class Engine:
    def __init__(self, graph: Graph, threads: int = 0, xla: XlaBackend | None = None) -> None:
        self.mode = os.environ.get("EDDYFLOW_MODE") or "auto"
        if self.mode not in MODES:
            raise ValueError(f"EDDYFLOW_MODE must be one of {', '.join(MODES)}, not {self.mode!r}")
        self.graph, self.threads = graph, threads
        self.xla, self._cell_class = xla, Cell
        if xla is not None:
            from eddyflow.runtime.offload.cells import SharedCell

            self._cell_class = SharedCell
        self.tape_budget = tape_budget()
        self.closed = False
        self._closings = process.closings  # A session may close at exit, when the modules have been emptied.
        self.variable_locks, self.resource_locks = LockTable(), LockTable()
        self.cells: dict[Operation, Cell] = {}
        self.layout = 0  # Counts the variables that changed shape under native code, which is then outdated.
        self.interpreter = Interpreter  # Debugging tools put a subclass here.
        self._resources: dict[Hashable, Any] = {}
        self._runners: dict[Hashable, Runner] = {}
        self._edits = graph.edits
        self._creating = threading.RLock()
        self.watchers = [*WATCHERS, *progress.wanted()]
        for watcher in self.watchers:
            watcher.opened(self)

    def runner(self, fetches: Sequence[Tensor | Operation], feeds: Sequence[Tensor]) -> Runner:
        if self._edits != self.graph.edits:
            self._runners, self._edits = {}, self.graph.edits
        key = (tuple(fetches), tuple(feeds))
        found = self._runners.get(key)
        if found is None:
            found = remember(self._runners, key, (WatchedRunner if self.watchers else Runner)(self, fetches, feeds))
        return found

    def cell(self, op: Operation) -> Cell:
        found = self.cells.get(op)
        if found is None and self.closed:
            raise closed_error()
        return found or self.cells.setdefault(op, self._cell_class(op))

    def resource(self, key: Hashable, create: Callable[[], Any]) -> Any:
        resources = self._resources
        if key not in resources:
            with self._creating:
                if self.closed:  # Nothing would shut a new one down.
                    raise closed_error()
                if key not in resources:
                    resources[key] = create()
        return resources[key]

    def close(self) -> None:
        self.closed = True
        self._closings.value += 1
        with self._creating:
            resources, self._resources = self._resources, {}
        for resource in resources.values():
            if hasattr(resource, "shut_down"):
                resource.shut_down()
        self._runners, self.cells = {}, {}


def remember(cache: dict[Any, Any], key: Hashable, value: Any) -> Any:
    """Add to a cache that drops its oldest entry when full, as a graph that keeps growing would fill it."""
    if len(cache) >= _MAX_PLANS:
        cache.pop(next(iter(cache), None), None)
    cache[key] = value
    return value
