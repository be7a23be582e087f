"""MonitoredSession and its kin."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from eddyflow.api.io.queue_runners import Coordinator, start_queue_runners
from eddyflow.api.monitoring import hooks as standard
from eddyflow.api.monitoring.hooks import SessionRunArgs, SessionRunContext, SessionRunHook, SessionRunValues
from eddyflow.api.monitoring.scaffold import Scaffold, SessionManager
from eddyflow.api.platform import logs
from eddyflow.formats import protos
from eddyflow.graph import errors, get_default_graph

_DEFAULT: Any = object()


class SessionCreator:
    """The base of objects that make the session inside a MonitoredSession."""

    def create_session(self) -> Any:
        raise NotImplementedError(f"create_session is not implemented for {self}.")


def _manager(scaffold: Scaffold) -> SessionManager:
    scaffold.finalize()
    return SessionManager(scaffold.local_init_op, scaffold.ready_op, scaffold.ready_for_local_init_op)


class ChiefSessionCreator(SessionCreator):
    """Makes a session and restores or initialises its variables."""

    def __init__(
        self,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        checkpoint_dir: str | None = None,
        checkpoint_filename_with_path: str | None = None,
    ) -> None:
        self._scaffold, self._master, self._config = scaffold or Scaffold(), master, config
        self._checkpoint = (checkpoint_dir, checkpoint_filename_with_path)

    def create_session(self) -> Any:
        parts, manager = self._scaffold, _manager(self._scaffold)
        return manager.prepare_session(
            self._master,
            parts.init_op,
            parts.saver,
            *self._checkpoint,
            config=self._config,
            init_feed_dict=parts.init_feed_dict,
            init_fn=parts.init_fn,
        )


class WorkerSessionCreator(SessionCreator):
    """Makes the session of a worker, which leaves initialisation to the chief."""

    def __init__(
        self, scaffold: Scaffold | None = None, master: str = "", config: Any = None, max_wait_secs: float = 1800
    ) -> None:
        del max_wait_secs  # Sessions share no variables, so there is no chief to wait for.
        self._scaffold, self._master, self._config = scaffold or Scaffold(), master, config

    def create_session(self) -> Any:
        return _manager(self._scaffold).wait_for_session(self._master, self._config)


class StepContext:
    """What the function given to `run_step_fn` gets."""

    def __init__(self, session: Any, run_with_hooks_fn: Callable[..., Any]) -> None:
        self.session, self.run_with_hooks = session, run_with_hooks_fn

    def request_stop(self) -> None:
        raise StopIteration("`step_fn` called `request_stop`.")


class HookedSession:
    """Calls hooks before and after each run of a session."""

    def __init__(self, sess: Any, hooks: Sequence[SessionRunHook]) -> None:
        self._sess, self._hooks, self._stop_requested = sess, hooks, False

    @property
    def graph(self) -> Any:
        return self._sess.graph

    def should_stop(self) -> bool:
        return self._stop_requested

    def close(self) -> None:
        self._sess.close()

    def run(self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None) -> Any:
        if self._stop_requested:
            raise RuntimeError("Run called even after should_stop requested.")
        context = SessionRunContext(SessionRunArgs(fetches, feed_dict), self._sess)
        given = options
        wanted, feeds, options = {-1: fetches}, dict(feed_dict or ()), protos.RunOptions()
        if given is not None:
            options.CopyFrom(given)  # The hooks' wishes hold for this run only.
        for number, hook in enumerate(self._hooks):
            if (request := hook.before_run(context)) is None:
                continue
            if request.fetches is not None:
                wanted[number] = request.fetches
            if twice := feeds.keys() & (request.feed_dict or {}).keys():
                raise RuntimeError(f"Same tensor fed twice, by a hook and by another hook or the caller: {twice}")
            feeds.update(request.feed_dict or ())
            if request.options is not None:
                options.trace_level = max(options.trace_level, request.options.trace_level)
                options.timeout_in_ms = max(options.timeout_in_ms, request.options.timeout_in_ms)
        run_metadata = run_metadata or protos.RunMetadata()
        results = self._sess.run(wanted, feeds, options, run_metadata)
        for number, hook in enumerate(self._hooks):
            hook.after_run(context, SessionRunValues(results.get(number), options, run_metadata))
        self._stop_requested = context.stop_requested
        return results[-1]


class MonitoredSession:
    """Runs hooks around each `run`, and queue runners beside them. The end of input ends its block quietly."""

    StepContext = StepContext
    _recovers_from: tuple[type[Exception], ...] = (errors.AbortedError, errors.UnavailableError)

    def __init__(
        self,
        session_creator: SessionCreator | None = None,
        hooks: Sequence[SessionRunHook] | None = None,
        stop_grace_period_secs: float = 120,
    ) -> None:
        self._graph, self._hooks, self._grace = get_default_graph(), list(hooks or ()), stop_grace_period_secs
        self._creator, self._was_finalized = session_creator or ChiefSessionCreator(), self._graph.finalized
        self._session: Any = None
        for hook in self._hooks:
            hook.begin()
        self._open()

    def _open(self) -> None:
        self._session = self._creator.create_session()
        self._hooked = HookedSession(self._session, self._hooks)
        self._coord = Coordinator(clean_stop_exception_types=())
        start_queue_runners(self._session, self._coord)
        for hook in self._hooks:
            hook.after_create_session(self._session, self._coord)

    def _shut(self) -> None:
        session, self._session = self._session, None
        self._coord.request_stop()
        try:
            with suppress(*self._recovers_from):
                self._coord.join(stop_grace_period_secs=self._grace, ignore_live_threads=True)
        finally:
            session.close()

    @property
    def _coordinated_creator(self) -> SimpleNamespace:
        """Where scripts find the coordinator."""
        return SimpleNamespace(tf_sess=self._session, coord=self._coord)

    def _is_closed(self) -> bool:
        return self._session is None

    def _tf_sess(self) -> Any:
        return self._session

    @property
    def _sess(self) -> Any:
        """Scripts dig for the plain session with `sess._sess._sess._sess._sess`, or in a loop."""
        return self._session and _Layer(_Layer(self._hooked))

    @property
    def graph(self) -> Any:
        return self._session and self._session.graph

    def should_stop(self) -> bool:
        if self._session is None:
            return True
        try:
            self._coord.raise_requested_exception()
        except self._recovers_from as error:
            self._reopen(error)
        except Exception:
            if not self._recovers_from:
                raise
            return True  # `close` raises it.
        return self._hooked.should_stop() or self._coord.should_stop()

    def run(self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None) -> Any:
        return self._recovering(lambda: self._run_with_hooks(fetches, feed_dict, options, run_metadata))

    def run_step_fn(self, step_fn: Callable[[Any], Any]) -> Any:
        return self._recovering(lambda: step_fn(StepContext(self._tf_sess(), self._run_with_hooks)))

    def _recovering(self, step: Callable[[], Any]) -> Any:
        while True:
            try:
                return step()
            except self._recovers_from as error:
                self._reopen(error)

    def _reopen(self, error: Exception) -> None:
        logs.info("The session is created again after this error: %s", error)
        self._shut()
        with self._graph.as_default():
            self._open()

    def _run_with_hooks(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        if self._session is None:
            raise RuntimeError("Run called even after should_stop requested.")
        try:
            return self._hooked.run(fetches, feed_dict, options, run_metadata)
        except errors.OpError:
            self._coord.raise_requested_exception()  # A runner's failure closes its queue, and is the real cause.
            raise

    def close(self) -> None:
        self._close(call_hooks=True)

    def _close(self, call_hooks: bool) -> None:
        if self._session is None:
            raise RuntimeError("Session is already closed.")
        try:
            for hook in self._hooks if call_hooks else ():
                hook.end(self._session)
        finally:
            self._graph.finalized = self._was_finalized
            self._shut()

    def __enter__(self) -> MonitoredSession:
        return self

    def __exit__(self, kind: Any, value: Any, traceback: Any) -> bool:
        clean = kind in (None, errors.OutOfRangeError, StopIteration)
        if self._session is not None:
            self._close(call_hooks=clean)
        return clean


class _Layer:
    def __init__(self, inner: Any) -> None:
        self._sess = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sess, name)


class SingularMonitoredSession(MonitoredSession):
    """A monitored session for one process, which also gives access to the plain session inside."""

    _recovers_from = ()

    def __init__(
        self,
        hooks: Sequence[SessionRunHook] | None = None,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        checkpoint_dir: str | None = None,
        stop_grace_period_secs: float = 120,
        checkpoint_filename_with_path: str | None = None,
    ) -> None:
        super().__init__(
            ChiefSessionCreator(scaffold, master, config, checkpoint_dir, checkpoint_filename_with_path),
            hooks,
            stop_grace_period_secs,
        )

    raw_session = MonitoredSession._tf_sess


def _interval(steps: Any, secs: Any, usual: dict[str, int]) -> dict[str, Any]:
    """The arguments that say how often a hook saves. Empty if it should not."""
    if steps is _DEFAULT and secs is _DEFAULT:
        return usual
    given = {"save_steps": steps, "save_secs": secs}
    return {key: value for key, value in given.items() if value is not _DEFAULT and value and value > 0}


def MonitoredTrainingSession(
    master: str = "",
    is_chief: bool = True,
    checkpoint_dir: str | None = None,
    scaffold: Scaffold | None = None,
    hooks: Any = None,
    chief_only_hooks: Any = None,
    save_checkpoint_secs: Any = _DEFAULT,
    save_summaries_steps: Any = _DEFAULT,
    save_summaries_secs: Any = _DEFAULT,
    config: Any = None,
    stop_grace_period_secs: float = 120,
    log_step_count_steps: int | None = 100,
    max_wait_secs: float = 7200,
    save_checkpoint_steps: Any = _DEFAULT,
    summary_dir: str | None = None,
) -> MonitoredSession:
    """A MonitoredSession that restores from `checkpoint_dir`, and saves checkpoints and summaries there."""
    del max_wait_secs  # Sessions share no variables, so there is no chief to wait for.
    scaffold, own = scaffold or Scaffold(), list(chief_only_hooks or ())
    if not is_chief:
        return MonitoredSession(WorkerSessionCreator(scaffold, master, config), hooks, stop_grace_period_secs)
    if summary_dir := summary_dir or checkpoint_dir:
        if log_step_count_steps and log_step_count_steps > 0:
            own.append(standard.StepCounterHook(log_step_count_steps, output_dir=summary_dir))
        if every := _interval(save_summaries_steps, save_summaries_secs, {"save_steps": 100}):
            own.append(standard.SummarySaverHook(output_dir=summary_dir, scaffold=scaffold, **every))
    if checkpoint_dir and (every := _interval(save_checkpoint_steps, save_checkpoint_secs, {"save_secs": 600})):
        own.append(standard.CheckpointSaverHook(checkpoint_dir, scaffold=scaffold, **every))
    return MonitoredSession(
        ChiefSessionCreator(scaffold, master, config, checkpoint_dir), [*own, *(hooks or ())], stop_grace_period_secs
    )
