"""Session and InteractiveSession."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any
from weakref import WeakSet

from eddyflow.api.sessions.call import (
    Call,
    fetchable,
    flatten_feed_keys,
    flatten_feeds,
    flatten_fetches,
    pack_results,
    parts_of,
)
from eddyflow.api.sessions.partial import PartialRun
from eddyflow.graph import Graph, defaults, errors, get_default_graph
from eddyflow.plan.mistakes import GrowthWatch
from eddyflow.runtime.backends import xla_backend
from eddyflow.runtime.engine import Engine, remember

_NO_FEEDS: dict[Any, Any] = {}
_sessions: WeakSet[Session] = WeakSet()


def _check_target(target: Any) -> None:
    if target not in ("", b"", None, "local"):
        raise errors.UnimplementedError.of(
            f"The session target {target!r} is not supported: sessions run in "
            "this process. To train on several machines, see docs/scaling.md."
        )


class Session:
    """Holds the values of a graph's variables, and runs parts of the graph."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        _check_target(target)
        if graph is not None and not isinstance(graph, Graph):
            raise TypeError(f"`graph` takes a tf.Graph, not a {type(graph)}")
        if config is not None and not hasattr(config, "intra_op_parallelism_threads"):
            raise TypeError(f"`config` takes a tf.ConfigProto, not a {type(config)}")
        self.graph = self._graph = graph or get_default_graph()
        self.sess_str, self._config = b"", config
        self._timeout_ms = config.operation_timeout_in_ms if config is not None else 0
        threads = config.intra_op_parallelism_threads if config is not None else 0
        self._engine = Engine(self.graph, threads, xla_backend(config))
        self._calls: dict[Any, Call] = {}
        self._entered: list[ExitStack] = []
        self._growth = GrowthWatch(self.graph)
        _sessions.add(self)

    @property
    def graph_def(self) -> Any:
        return self.graph.as_graph_def()

    @property
    def _closed(self) -> bool:
        return self._engine.closed

    def run(self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None) -> Any:
        """Compute a nest of tensors and run a nest of ops, with the values in `feed_dict` in place of their keys."""
        feeds = feed_dict or _NO_FEEDS
        timeout_ms = self._timeout_ms
        if options is not None:
            timeout_ms = options.timeout_in_ms or timeout_ms
            if run_metadata is not None and options.trace_level:
                return self._run_traced(fetches, flatten_feeds(feeds), timeout_ms, run_metadata)
        is_list = type(fetches) is list
        try:
            # Only flat fetches and keys are ever stored, so a hit needs no look at the structure.
            call = self._calls[tuple(fetches) if is_list else (fetches,), tuple(feeds)]
        except (KeyError, TypeError):
            call = None
        try:
            if call is not None and call.edits == self.graph.edits:
                results = call.run(feeds.values(), timeout_ms)
                return results if is_list else results[0]
            feeds = flatten_feeds(feeds)
            results = self._call(flatten_fetches(fetches), feeds).run(feeds.values(), timeout_ms)
            return pack_results(fetches, iter(results))
        except errors.OpError as error:
            # The message says where the op was made. The engine's frames would only bury that.
            if os.environ.get("EDDYFLOW_TRACEBACK", "0") in ("", "0"):
                error.__traceback__ = None
            raise

    def _run_traced(self, fetches: Any, feeds: dict[Any, Any], timeout_ms: float, run_metadata: Any) -> Any:
        from eddyflow.api.sessions.tracing import TracedRunner

        self._check_open()
        run_metadata.Clear()
        runner = partial(TracedRunner, run_metadata.step_stats, self._engine)
        call = Call(self._engine, flatten_fetches(fetches), tuple(feeds), runner)
        return pack_results(fetches, iter(call.run(feeds.values(), timeout_ms)))

    def _check_open(self) -> None:
        if self._closed:
            raise RuntimeError("Attempted to use a closed Session.")

    def _call(self, fetches: Sequence[Any], keys: Any) -> Call:
        self._check_open()
        if self.graph.version == 0 and fetches:
            raise RuntimeError(
                "The Session graph is empty, so there is nothing to run. Build the ops in this session's graph first."
            )
        key = (tuple(fetches), tuple(keys))
        try:
            call = self._calls.get(key)
        except TypeError:
            call = None  # Something that cannot be fetched, which Call will name.
        if call is None or call.edits != self.graph.edits:
            self._growth.before_new_plan()
            call = remember(self._calls, key, Call(self._engine, *key))
        return call

    def make_callable(self, fetches: Any, feed_list: Any = None, accept_options: bool = False) -> Callable[..., Any]:
        del accept_options  # The callable always takes them.
        keys = list(feed_list or ())
        for fetch in flatten_fetches(fetches):
            for part in parts_of(fetch):
                fetchable(self.graph, part)

        def call(*values: Any, options: Any = None, run_metadata: Any = None) -> Any:
            if len(values) != len(keys):
                raise TypeError(f"This callable takes {len(keys)} feed values, but got {len(values)}")
            return self.run(fetches, dict(zip(keys, values)), options, run_metadata)

        return call

    def partial_run_setup(self, fetches: Any, feeds: Any = None) -> PartialRun:
        """Begin a run that `partial_run` carries out in parts. These are all its fetches and feed keys."""
        return PartialRun(self._engine, flatten_fetches(fetches), [] if feeds is None else flatten_feed_keys(feeds))

    def partial_run(self, handle: PartialRun, fetches: Any, feed_dict: Any = None) -> Any:
        self._check_open()
        feeds = flatten_feeds(feed_dict or _NO_FEEDS)
        return pack_results(fetches, iter(handle.run(flatten_fetches(fetches), feeds, self._timeout_ms)))

    @staticmethod
    def reset(target: str, containers: Any = None, config: Any = None) -> None:
        """Close every session of this process, and so free their variables and queues.

        TensorFlow too closes every local session, whichever `containers` are named, and no container outlives its
        session.
        """
        del containers, config  # All containers go with their sessions, and `config` only says how to reach a server.
        _check_target(target)
        for session in list(_sessions):
            session.close()

    def list_devices(self) -> list[Any]:
        from eddyflow.api.sessions.devices import list_local_devices

        return list_local_devices(self._config)

    def as_default(self) -> AbstractContextManager[Session]:
        return defaults.pushed(defaults.stacks.sessions, self)

    def close(self) -> None:
        self._calls = {}
        self._engine.close()

    def _become_default(self, with_graph: bool) -> None:
        stack = ExitStack()
        if with_graph:
            stack.enter_context(self.graph.as_default())
        stack.enter_context(self.as_default())
        self._entered.append(stack)

    def __enter__(self) -> Session:
        self._become_default(with_graph=True)
        return self

    def __exit__(self, *exception: Any) -> None:
        if self._entered:
            self._entered.pop().close()
        self.close()

    def __del__(self) -> None:
        if "_engine" in vars(self):
            self._engine.close()


class InteractiveSession(Session):
    """A Session that is the default from its creation until it is closed."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        super().__init__(target, graph, config)
        self._become_default(with_graph=graph is not None)

    def close(self) -> None:
        super().close()
        while self._entered:
            self._entered.pop().close()
