"""Getting a session ready: the ops that it takes, and restoring or initialising the variables."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from eddyflow.api.array import lookup
from eddyflow.api.framework import graphs
from eddyflow.api.platform import logs
from eddyflow.api.saving.saver import Saver
from eddyflow.api.sessions.session import Session
from eddyflow.api.state import variable_sets
from eddyflow.api.summary import summaries
from eddyflow.formats.checkpoints.state import get_checkpoint_state
from eddyflow.graph import Graph, GraphKeys, errors, get_default_graph


class Scaffold:
    """Each part that is not given comes from its collection, or else is built by `finalize`."""

    def __init__(
        self,
        init_op: Any = None,
        init_feed_dict: Any = None,
        init_fn: Callable[..., Any] | None = None,
        ready_op: Any = None,
        ready_for_local_init_op: Any = None,
        local_init_op: Any = None,
        summary_op: Any = None,
        saver: Any = None,
        copy_from_scaffold: Scaffold | None = None,
    ) -> None:
        if not isinstance(copy_from_scaffold, (Scaffold, type(None))):
            raise TypeError("copy_from_scaffold is not a Scaffold instance.")

        def part(name: str, value: Any) -> Any:
            return getattr(copy_from_scaffold, name, None) if value is None else value

        self.init_op, self.init_feed_dict = part("init_op", init_op), part("init_feed_dict", init_feed_dict)
        self.ready_op, self.local_init_op = part("ready_op", ready_op), part("local_init_op", local_init_op)
        self.ready_for_local_init_op = part("ready_for_local_init_op", ready_for_local_init_op)
        self.summary_op, self.saver = part("summary_op", summary_op), part("saver", saver)
        self._user_init_fn = part("_user_init_fn", init_fn)
        self.init_fn = self._user_init_fn and functools.partial(self._user_init_fn, self)

    def finalize(self) -> Scaffold:
        for name in DEFAULT_PARTS:
            if getattr(self, name) is None:
                setattr(self, name, default_part(name))
        self.saver.build()
        get_default_graph().finalize()
        logs.info("Graph was finalized.")
        return self

    @staticmethod
    def get_or_default(arg_name: str, collection_key: str, default_constructor: Callable[[], Any]) -> Any:
        found = graphs.get_collection(collection_key)
        if len(found) > 1:
            raise RuntimeError(f"The collection '{collection_key}' has more than one item. Pass {arg_name} to choose.")
        if found:
            return found[0]
        if (made := default_constructor()) is not None:
            graphs.add_to_collection(collection_key, made)
        return made

    @staticmethod
    def default_local_init_op() -> Any:
        return graphs.group(variable_sets.local_variables_initializer(), lookup.tables_initializer())


DEFAULT_PARTS: dict[str, tuple[str, Callable[[], Any]]] = {
    "init_op": (GraphKeys.INIT_OP, variable_sets.global_variables_initializer),
    "ready_op": (GraphKeys.READY_OP, variable_sets.report_uninitialized_variables),
    "ready_for_local_init_op": (
        GraphKeys.READY_FOR_LOCAL_INIT_OP,
        lambda: variable_sets.report_uninitialized_variables(variable_sets.global_variables()),
    ),
    "local_init_op": (GraphKeys.LOCAL_INIT_OP, Scaffold.default_local_init_op),
    "summary_op": (GraphKeys.SUMMARY_OP, summaries.merge_all),
    "saver": (GraphKeys.SAVERS, lambda: Saver(sharded=True, allow_empty=True)),
}


def default_part(name: str) -> Any:
    return Scaffold.get_or_default(name, *DEFAULT_PARTS[name])


def _not_ready(session: Session, ready_op: Any) -> str:
    """Why the model is not ready, or nothing."""
    try:
        names = None if ready_op is None else session.run(ready_op)
    except errors.FailedPreconditionError as error:
        return error.message
    if names is None or names.dtype != object or not names.size:
        return ""
    return "Variables not initialized: " + ", ".join(name.decode() for name in np.ravel(names))


class SessionManager:
    """Makes sessions whose variables are ready, by restoring a checkpoint or running an initializer."""

    def __init__(
        self,
        local_init_op: Any = None,
        ready_op: Any = None,
        ready_for_local_init_op: Any = None,
        graph: Graph | None = None,
        recovery_wait_secs: float = 30,
        local_init_run_options: Any = None,
    ) -> None:
        del recovery_wait_secs  # Sessions share no variables, so there is no chief to wait for.
        if ready_for_local_init_op is not None and local_init_op is None:
            raise ValueError("`ready_for_local_init_op` was given without a `local_init_op`.")
        self._local_init_op, self._ready_op, self._ready_for_local = local_init_op, ready_op, ready_for_local_init_op
        self._graph, self._local_options = graph or get_default_graph(), local_init_run_options

    def _restore(self, session: Session, saver: Any, folder: str | None, path: str | None) -> bool:
        if folder and path:
            raise ValueError("Got `checkpoint_dir` as well as `checkpoint_filename_with_path`. Drop one of them.")
        state = get_checkpoint_state(folder) if saver and folder else None
        path = state.model_checkpoint_path if state else path
        if not saver or not path:
            return False
        saver.restore(session, path)
        if state:
            saver.recover_last_checkpoints(state.all_model_checkpoint_paths)
        return True

    def _finish(self, session: Session) -> str:
        """Initialise the local variables. Gives the reason if the model is still not ready."""
        if self._local_init_op is not None:
            if problem := _not_ready(session, self._ready_for_local):
                return problem
            logs.info("Running local_init_op.")
            session.run(self._local_init_op, options=self._local_options)
            logs.info("Done running local_init_op.")
        return _not_ready(session, self._ready_op)

    def prepare_session(
        self,
        master: str,
        init_op: Any = None,
        saver: Any = None,
        checkpoint_dir: str | None = None,
        checkpoint_filename_with_path: str | None = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: Any = None,
        init_feed_dict: Any = None,
        init_fn: Callable[[Session], Any] | None = None,
    ) -> Session:
        session = Session(master, self._graph, config)
        self._wait(checkpoint_dir if wait_for_checkpoint and saver else None, max_wait_secs)
        if not self._restore(session, saver, checkpoint_dir, checkpoint_filename_with_path):
            if init_op is None and init_fn is None and self._local_init_op is None:
                raise RuntimeError(
                    "Nothing can initialize the model: give an `init_op`, an `init_fn` or a `local_init_op`."
                )
            if init_op is not None:
                session.run(init_op, init_feed_dict)
            if init_fn is not None:
                init_fn(session)
        if problem := self._finish(session):
            raise RuntimeError(f"The model is still not ready after its initializers ran. {problem}")
        return session

    def recover_session(
        self,
        master: str,
        saver: Any = None,
        checkpoint_dir: str | None = None,
        checkpoint_filename_with_path: str | None = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: Any = None,
    ) -> tuple[Session, bool]:
        session = Session(master, self._graph, config)
        self._wait(checkpoint_dir if wait_for_checkpoint and saver else None, max_wait_secs)
        restored = self._restore(session, saver, checkpoint_dir, checkpoint_filename_with_path)
        return session, not self._finish(session) and restored

    def _wait(self, folder: str | None, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while folder and not get_checkpoint_state(folder) and time.monotonic() < deadline:
            time.sleep(min(1, seconds))

    def wait_for_session(self, master: str, config: Any = None, max_wait_secs: float = float("inf")) -> Session:
        del max_wait_secs  # Sessions share no variables, so there is no chief to wait for.
        session = Session(master, self._graph, config)
        if problem := self._finish(session):
            raise errors.UnimplementedError.of(
                "A worker cannot wait for a chief to initialise the model, since "
                f"sessions share no variables. Pass is_chief=True. {problem}"
            )
        return session
