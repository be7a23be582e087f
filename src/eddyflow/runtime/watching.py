"""Letting tools watch runs. A plan gets a `WatchedRunner` only if something watches, so others pay nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.graph import Operation, Tensor, Value
from eddyflow.runtime.context import RunContext
from eddyflow.runtime.jobs import Job
from eddyflow.runtime.runner import Runner


class Watcher:
    """Each method is called on the thread of the run. `compiling` and `compiled` enclose its wait for code."""

    def opened(self, engine: Any) -> None:
        """A session was made. A watcher may change its mode and its interpreter."""

    def started(self, runner: WatchedRunner, context: RunContext, feeds: list[Value]) -> None:
        pass

    def finished(self, runner: WatchedRunner, context: RunContext) -> None:
        pass

    def compiling(self) -> None:
        pass

    def compiled(self) -> None:
        pass


WATCHERS: list[Watcher] = []  # Those of every session made from now on.


class WatchedRunner(Runner):
    def __init__(
        self, engine: Any, fetches: Sequence[Tensor | Operation], feeds: Sequence[Tensor], bounded: bool = False
    ) -> None:
        super().__init__(engine, fetches, feeds, bounded)
        self.fetches, self.feeds = fetches, feeds
        self._watchers: list[Watcher] = engine.watchers

    @property
    def title(self) -> str:
        return title(self.fetches)

    def _run(self, context: RunContext, feeds: list[Value]) -> list[Value]:
        for watcher in self._watchers:
            watcher.started(self, context, feeds)
        try:
            return Runner._run(self, context, feeds)
        finally:
            for watcher in self._watchers:
                watcher.finished(self, context)

    def _wait(self, context: RunContext, job: Job[Any]) -> None:
        try:
            for watcher in self._watchers:
                watcher.compiling()
            super()._wait(context, job)
        finally:
            for watcher in self._watchers:
                watcher.compiled()


def title(fetches: Sequence[Tensor | Operation]) -> str:
    names = [fetch.name.removesuffix(":0") for fetch in fetches[:3]]
    return f"run({', '.join(names)}{f', and {len(fetches) - 3} more' * (len(fetches) > 3)})"
