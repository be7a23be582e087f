"""Supervisor, which does with threads what MonitoredTrainingSession does with hooks."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from eddyflow.api.io.queue_runners import Coordinator, LooperThread
from eddyflow.api.monitoring import hooks
from eddyflow.api.monitoring.scaffold import DEFAULT_PARTS, SessionManager, default_part
from eddyflow.api.platform import logs
from eddyflow.api.state import variable_sets
from eddyflow.api.summary.event_files import FileWriter
from eddyflow.formats import protos
from eddyflow.graph import Graph, GraphKeys, errors, get_default_graph


class Supervisor:
    """Prepares a training session, and runs the threads that fill queues and save checkpoints and summaries."""

    USE_DEFAULT: Any = 0

    def __init__(
        self,
        graph: Graph | None = None,
        ready_op: Any = 0,
        ready_for_local_init_op: Any = 0,
        is_chief: bool = True,
        init_op: Any = 0,
        init_feed_dict: Any = None,
        local_init_op: Any = 0,
        logdir: str | None = None,
        summary_op: Any = 0,
        saver: Any = 0,
        global_step: Any = 0,
        save_summaries_secs: float = 120,
        save_model_secs: float = 600,
        recovery_wait_secs: float = 30,
        stop_grace_secs: float = 120,
        checkpoint_basename: str = "model.ckpt",
        session_manager: Any = None,
        summary_writer: Any = 0,
        init_fn: Callable[..., Any] | None = None,
        local_init_run_options: Any = None,
    ) -> None:
        self._graph = graph = graph or get_default_graph()
        with graph.as_default():
            self.ready_op, self.local_init_op = _part("ready_op", ready_op), _part("local_init_op", local_init_op)
            self.ready_for_local_init_op = _part("ready_for_local_init_op", ready_for_local_init_op, build=False)
            self.saver = _part("saver", saver, build=bool(variable_sets.global_variables()))
            self.summary_op, self.init_op = _part("summary_op", summary_op), _part("init_op", init_op, build=is_chief)
            self.global_step = _default_global_step(graph) if _is_default(global_step) else global_step
        self.is_chief, self.init_feed_dict, self.coord = is_chief, init_feed_dict, Coordinator()
        self._init_fn, self._grace, self._logdir = init_fn, stop_grace_secs, logdir if is_chief else None
        self.save_summaries_secs, self.save_model_secs = save_summaries_secs, save_model_secs
        self.save_path = self._logdir and os.path.join(self._logdir, checkpoint_basename)
        if _is_default(summary_writer):
            summary_writer = self._logdir and FileWriter(self._logdir)
        self.summary_writer = summary_writer if is_chief and summary_writer else None
        self._is_described = False  # Whether the current event file has the graph.
        self.session_manager = session_manager or SessionManager(
            self.local_init_op,
            self.ready_op,
            self.ready_for_local_init_op,
            graph,
            recovery_wait_secs,
            local_init_run_options,
        )
        self.request_stop, self.should_stop = self.coord.request_stop, self.coord.should_stop
        self.stop_on_exception, self.wait_for_stop = self.coord.stop_on_exception, self.coord.wait_for_stop
        graph.finalize()

    def prepare_or_wait_for_session(
        self,
        master: str = "",
        config: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        start_standard_services: bool = True,
    ) -> Any:
        self.coord.clear_stop()
        if self.summary_writer:
            self.summary_writer.reopen()
        if not self.is_chief:
            session = self.session_manager.wait_for_session(master, config=config, max_wait_secs=max_wait_secs)
        else:
            session = self.session_manager.prepare_session(
                master,
                init_op=self.init_op,
                saver=self.saver,
                checkpoint_dir=self._logdir,
                config=config,
                wait_for_checkpoint=wait_for_checkpoint,
                max_wait_secs=max_wait_secs,
                init_feed_dict=self.init_feed_dict,
                init_fn=self._init_fn,
            )
            if (self._logdir or self.summary_writer) and not self._is_described:
                hooks.describe_graph(self._graph, self._logdir, self.summary_writer, self.saver)
                self._is_described = True
        if start_standard_services:
            if self.is_chief:
                self.start_standard_services(session)
            self.start_queue_runners(session)
        return session

    def _step(self, session: Any) -> Any:
        return None if self.global_step is None else int(np.asarray(session.run(self.global_step)).item())

    def _log(self, step: Any, **fields: Any) -> None:
        if self.summary_writer:
            self.summary_writer.add_session_log(protos.SessionLog(**fields), step)

    def _save(self, session: Any) -> None:
        logs.info("Saving checkpoint to path %s", self.save_path)
        step = self._step(session)
        self.saver.save(session, self.save_path, global_step=step)
        self._log(step, status="CHECKPOINT", checkpoint_path=self.save_path)

    def start_standard_services(self, sess: Any) -> list[LooperThread]:
        if not self.is_chief:
            raise RuntimeError("Only the chief supervisor can start standard services.")
        if not self._logdir:
            return []
        services: list[tuple[float, Callable[[], Any]]] = []
        if self.global_step is not None:
            self._log(self._step(sess), status="START")
        if (secs := self.save_summaries_secs) and self.summary_writer:
            if self.summary_op is not None:
                services.append((secs, lambda: self.summary_computed(sess, sess.run(self.summary_op))))
            if self.global_step is not None:
                timer, tag = hooks.SecondOrStepTimer(secs), f"{self.global_step.op.name}/sec"
                services.append((secs, lambda: hooks.log_speed(timer, self._step(sess), self.summary_writer, tag)))
        if self.saver and self.save_model_secs:
            services.append((self.save_model_secs, lambda: self._save(sess)))
        return [self.loop(*service) for service in services]

    def start_queue_runners(self, sess: Any, queue_runners: Any = None) -> list[Any]:
        runners = self._graph.get_collection(GraphKeys.QUEUE_RUNNERS) if queue_runners is None else queue_runners
        return [
            thread
            for runner in runners
            for thread in runner.create_threads(sess, coord=self.coord, daemon=True, start=True)
        ]

    def loop(
        self, timer_interval_secs: float | None, target: Callable[..., Any], args: Any = None, kwargs: Any = None
    ) -> LooperThread:
        return LooperThread.loop(self.coord, timer_interval_secs, target, args, kwargs)

    def summary_computed(self, sess: Any, summary: Any, global_step: Any = None) -> None:
        if not self.summary_writer:
            raise RuntimeError("This Supervisor has no summary writer to write with.")
        self.summary_writer.add_summary(summary, self._step(sess) if global_step is None else global_step)

    def stop(self, threads: Any = None, close_summary_writer: bool = True, ignore_live_threads: bool = False) -> None:
        self.coord.request_stop()
        try:
            self.coord.join(threads, self._grace, ignore_live_threads)
        finally:
            if close_summary_writer and self.summary_writer:
                self._log(None, status="STOP")
                self.summary_writer.close()
                self._is_described = False

    @contextmanager
    def managed_session(
        self,
        master: str = "",
        config: Any = None,
        start_standard_services: bool = True,
        close_summary_writer: bool = True,
    ) -> Iterator[Any]:
        session = self.prepare_or_wait_for_session(master, config, start_standard_services=start_standard_services)
        try:
            yield session
        except Exception as error:
            self.request_stop(error)
        finally:
            try:
                self.stop(close_summary_writer=close_summary_writer)
            finally:
                session.close()

    PrepareSession, StartStandardServices = prepare_or_wait_for_session, start_standard_services
    StartQueueRunners, SummaryComputed, Loop, Stop = start_queue_runners, summary_computed, loop, stop


def basic_train_loop(
    supervisor: Supervisor, train_step_fn: Callable[..., Any], args: Any = None, kwargs: Any = None, master: str = ""
) -> None:
    """Call `train_step_fn(session, *args, **kwargs)` until told to stop. An AbortedError starts a new session."""
    while True:
        with suppress(errors.AbortedError):
            with supervisor.managed_session(master) as session:
                while not supervisor.should_stop():
                    train_step_fn(session, *(args or ()), **(kwargs or {}))
            return


def _default_global_step(graph: Graph) -> Any:
    """Unlike `get_global_step`, this takes a vector of one element too, and passes over a step that is no integer."""
    if found := graph.get_collection(GraphKeys.GLOBAL_STEP):
        return found[0]
    try:
        step = graph.get_tensor_by_name("global_step:0")
    except KeyError:
        return None
    return step if step.dtype.is_integer else None


def _is_default(value: Any) -> bool:
    return isinstance(value, int) and value == Supervisor.USE_DEFAULT


def _part(name: str, given: Any, build: bool = True) -> Any:
    if not _is_default(given):
        return given
    found = get_default_graph().get_collection(DEFAULT_PARTS[name][0])
    return found[0] if found else default_part(name) if build else None
