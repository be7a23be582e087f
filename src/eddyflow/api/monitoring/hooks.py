"""SessionRunHook and the standard hooks."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import override

from eddyflow.api.platform import logs
from eddyflow.api.saving import meta_graphs
from eddyflow.api.saving.graph_defs import write_graph
from eddyflow.api.summary.event_files import FileWriterCache
from eddyflow.api.training.steps import get_global_step
from eddyflow.formats import protos
from eddyflow.graph import GraphKeys, errors, get_default_graph


class SessionRunArgs(NamedTuple):
    """The fetches, feeds and options that a hook adds to a run."""

    fetches: Any
    feed_dict: Any = None
    options: Any = None


class SessionRunValues(NamedTuple):
    """The results of a hook's own fetches, with the run's options and metadata."""

    results: Any
    options: Any
    run_metadata: Any


class SessionRunContext:
    """What a hook is told about a run: its session and arguments, and a way to ask for a stop."""

    def __init__(self, original_args: SessionRunArgs, session: Any) -> None:
        self.original_args, self.session, self.stop_requested = original_args, session, False

    def request_stop(self) -> None:
        self.stop_requested = True


class SessionRunHook:
    """The base of objects that a monitored session calls as it starts, around each run and as it ends."""

    def begin(self) -> None:
        """Called before the graph is finalized."""

    def after_create_session(self, session: Any, coord: Any) -> None:
        """Called once the variables are initialised or restored."""

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        """What to add to the coming run."""

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        """Called with the results of what `before_run` asked for."""

    def end(self, session: Any) -> None:
        """Called before the session closes, unless an error closes it."""


class SecondOrStepTimer:
    """Says when a number of steps or of seconds has passed since it last fired."""

    def __init__(self, every_secs: float | None = None, every_steps: int | None = None) -> None:
        if (every_secs is None) == (every_steps is None):
            raise ValueError("Exactly one of every_secs and every_steps must be provided.")
        self._secs, self._steps = every_secs, every_steps
        self.reset()

    def reset(self) -> None:
        self._step: Any = None
        self._time = 0.0

    def should_trigger_for_step(self, step: int) -> bool:
        if self._step is None or self._step == step:
            return self._step is None
        return step >= self._step + self._steps if self._secs is None else time.time() >= self._time + self._secs

    def update_last_triggered_step(self, step: int) -> tuple[Any, Any]:
        """The seconds and steps since the last trigger, or two Nones the first time."""
        now = time.time()
        elapsed = (None, None) if self._step is None else (now - self._time, step - self._step)
        self._step, self._time = step, now
        return elapsed

    def last_triggered_step(self) -> Any:
        return self._step


class StepHook(SessionRunHook):
    """Fetches the global step with each run, which gives its value at the end of that run."""

    def begin(self) -> None:
        self._global_step_tensor = get_global_step()
        if self._global_step_tensor is None:
            raise RuntimeError(f"{type(self).__name__} needs a global step, and the graph has none.")

    @override
    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        return SessionRunArgs(self._global_step_tensor)


class StopAtStepHook(StepHook):
    """Asks for a stop after `num_steps` more steps, or at the global step `last_step`."""

    def __init__(self, num_steps: int | None = None, last_step: int | None = None) -> None:
        if (num_steps is None) == (last_step is None):
            raise ValueError("Exactly one of num_steps and last_step must be specified.")
        self._num_steps, self._last_step = num_steps, last_step

    @override
    def after_create_session(self, session: Any, coord: Any) -> None:
        if self._last_step is None:
            self._last_step = session.run(self._global_step_tensor) + self._num_steps

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if run_values.results >= self._last_step:
            run_context.request_stop()


class GlobalStepWaiterHook(StepHook):
    """Holds back the first run until the global step reaches `wait_until_step`."""

    def __init__(self, wait_until_step: int) -> None:
        self._wait_until_step, self._has_arrived = wait_until_step, wait_until_step <= 0

    def before_run(self, run_context: SessionRunContext) -> None:
        while not self._has_arrived:
            self._has_arrived = run_context.session.run(self._global_step_tensor) >= self._wait_until_step
            if not self._has_arrived:
                time.sleep(0.5)


class LoggingTensorHook(SessionRunHook):
    """Logs the values of tensors every so many steps or seconds, or at the end."""

    def __init__(
        self,
        tensors: Any,
        every_n_iter: int | None = None,
        every_n_secs: float | None = None,
        at_end: bool = False,
        formatter: Callable[[dict[Any, Any]], str] | None = None,
    ) -> None:
        if every_n_iter is not None and every_n_iter <= 0:
            raise ValueError(f"invalid every_n_iter={every_n_iter}.")
        only_at_end = at_end and every_n_iter is None and every_n_secs is None
        self._timer = None if only_at_end else SecondOrStepTimer(every_n_secs, every_n_iter)
        self._tensors = dict(sorted(tensors.items())) if isinstance(tensors, Mapping) else {t: t for t in tensors}
        self._at_end, self._formatter = at_end, formatter

    def begin(self) -> None:
        self._fetches = [get_default_graph().as_graph_element(_tensor_name(each)) for each in self._tensors.values()]
        self._iter_count = 0
        if self._timer:
            self._timer.reset()

    @override
    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        due = self._timer and self._timer.should_trigger_for_step(self._iter_count)
        return SessionRunArgs(self._fetches) if due else None

    @override
    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if run_values.results is not None:
            self._log(run_values.results)
        self._iter_count += 1

    def end(self, session: Any) -> None:
        if self._at_end:
            self._log(session.run(self._fetches))

    def _log(self, results: list[Any]) -> None:
        values = dict(zip(self._tensors, results))
        seconds = self._timer and self._timer.update_last_triggered_step(self._iter_count)[0]
        with np.printoptions(suppress=True):
            line = ", ".join(f"{tag} = {value!s}" for tag, value in values.items())
            logs.info(
                "%s",
                self._formatter(values)
                if self._formatter
                else line
                if seconds is None
                else f"{line} ({seconds:.3f} sec)",
            )


def _tensor_name(item: Any) -> Any:
    return f"{item}:0" if isinstance(item, str) and ":" not in item else item


class NanLossDuringTrainingError(RuntimeError):
    """What a NanTensorHook raises when the loss is NaN."""

    def __str__(self) -> str:
        return "NaN loss during training."


class NanTensorHook(SessionRunHook):
    """Raises an error, or just stops training, when the loss is NaN."""

    def __init__(self, loss_tensor: Any, fail_on_nan_loss: bool = True) -> None:
        self._loss_tensor, self._fail_on_nan_loss = loss_tensor, fail_on_nan_loss

    @override
    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(self._loss_tensor)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if np.isnan(run_values.results).any():
            logs.error("Model diverged with loss = NaN.")
            if self._fail_on_nan_loss:
                raise NanLossDuringTrainingError
            run_context.request_stop()


class FinalOpsHook(SessionRunHook):
    """Evaluates `final_ops` when the session ends, and keeps the results in `final_ops_values`."""

    def __init__(self, final_ops: Any, final_ops_feed_dict: Any = None) -> None:
        self._final_ops, self._feed_dict, self.final_ops_values = final_ops, final_ops_feed_dict, None

    def end(self, session: Any) -> None:
        if self._final_ops is not None:
            try:
                self.final_ops_values = session.run(self._final_ops, self._feed_dict)
            except errors.OutOfRangeError:
                logs.warning("The final ops depend on an input that has ended. Use values that are kept in variables.")
                raise


class FeedFnHook(SessionRunHook):
    """Adds the feeds that `feed_fn()` returns to every run."""

    def __init__(self, feed_fn: Callable[[], Any]) -> None:
        self.feed_fn = feed_fn

    @override
    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(None, self.feed_fn())


class _WritingHook(StepHook):
    _summary_writer: Any
    _output_dir: Any

    def begin(self) -> None:
        if self._summary_writer is None and self._output_dir:
            self._summary_writer = FileWriterCache.get(self._output_dir)
        super().begin()


def log_speed(timer: SecondOrStepTimer, step: int, writer: Any, tag: str) -> None:
    seconds, steps = timer.update_last_triggered_step(step)
    if seconds:
        logs.info("%s: %g", tag, steps / seconds)
        if writer is not None:
            writer.add_summary(protos.Summary(value=[{"tag": tag, "simple_value": steps / seconds}]), step)


class StepCounterHook(_WritingHook):
    """Reports the number of global steps per second, to the log and as a summary."""

    def __init__(
        self,
        every_n_steps: int | None = 100,
        every_n_secs: float | None = None,
        output_dir: Any = None,
        summary_writer: Any = None,
    ) -> None:
        self._timer = SecondOrStepTimer(every_n_secs, every_n_steps)
        self._output_dir, self._summary_writer = output_dir, summary_writer

    @override
    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._timer.should_trigger_for_step(run_values.results):
            log_speed(self._timer, run_values.results, self._summary_writer, self._global_step_tensor.op.name + "/sec")


class SummarySaverHook(_WritingHook):
    """Evaluates summaries and writes them every so many steps or seconds."""

    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: Any = None,
        summary_writer: Any = None,
        scaffold: Any = None,
        summary_op: Any = None,
    ) -> None:
        if (scaffold is None) == (summary_op is None):
            raise ValueError("Give either `scaffold` or `summary_op`, and leave the other out.")
        self._timer, self._scaffold, self._summary_op = SecondOrStepTimer(save_secs, save_steps), scaffold, summary_op
        self._output_dir, self._summary_writer = output_dir, summary_writer

    def begin(self) -> None:
        super().begin()
        self._next_step: int | None = None

    @override
    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        wanted = self._summary_op if self._scaffold is None else self._scaffold.summary_op
        due = self._next_step is None or self._timer.should_trigger_for_step(self._next_step)
        summaries = [] if wanted is None or not due else wanted if isinstance(wanted, list) else [wanted]
        return SessionRunArgs([self._global_step_tensor, *summaries])

    @override
    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        step, *summaries = run_values.results
        if self._summary_writer is not None:
            if self._next_step is None:
                self._summary_writer.add_session_log(protos.SessionLog(status="START"), step)
            for summary in summaries:
                self._timer.update_last_triggered_step(step)
                self._summary_writer.add_summary(summary, step)
        self._next_step = step + 1

    @override
    def end(self, session: Any = None) -> None:
        if self._summary_writer is not None:
            self._summary_writer.flush()


class CheckpointSaverListener:
    """The base of objects that a CheckpointSaverHook calls before and after it saves."""

    def begin(self) -> None:
        """Called before the graph is finalized."""

    def before_save(self, session: Any, global_step_value: int) -> None:
        """Called before each save."""

    def after_save(self, session: Any, global_step_value: int) -> Any:
        """Called after each save. A true result stops the training."""

    def end(self, session: Any, global_step_value: int) -> None:
        """Called after the last save."""


def describe_graph(graph: Any, folder: Any, writer: Any, saver: Any) -> None:
    """Leave the finalized graph in `folder`, for TensorBoard and for freezing."""
    graph_def = graph.as_graph_def(add_shapes=True)
    if folder:
        write_graph(graph_def, folder, "graph.pbtxt")
    if writer is not None:
        writer.add_graph(graph_def)
        writer.add_meta_graph(meta_graphs.assemble(graph, graph_def, getattr(saver, "saver_def", None)))


class CheckpointSaverHook(_WritingHook):
    """Saves a checkpoint every so many steps or seconds, and when the session ends."""

    def __init__(
        self,
        checkpoint_dir: Any,
        save_secs: float | None = None,
        save_steps: int | None = None,
        saver: Any = None,
        checkpoint_basename: str = "model.ckpt",
        scaffold: Any = None,
        listeners: Any = None,
    ) -> None:
        if saver is not None and scaffold is not None:
            raise ValueError("Got a `saver` as well as a `scaffold`. Drop one of them.")
        self._saver, self._scaffold, self._listeners = saver, scaffold, listeners or []
        self._output_dir, self._summary_writer = checkpoint_dir, None
        self._save_path = os.path.join(checkpoint_dir, checkpoint_basename)
        self._timer = SecondOrStepTimer(save_secs, save_steps)

    def begin(self) -> None:
        super().begin()
        for listener in self._listeners:
            listener.begin()

    @override
    def after_create_session(self, session: Any, coord: Any) -> None:
        describe_graph(session.graph, self._output_dir, self._summary_writer, self._get_saver(session))
        self._save(session, session.run(self._global_step_tensor))

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._timer.should_trigger_for_step(run_values.results):
            if self._save(run_context.session, run_values.results):
                run_context.request_stop()

    def end(self, session: Any) -> None:
        if (step := session.run(self._global_step_tensor)) != self._timer.last_triggered_step():
            self._save(session, step)
        for listener in self._listeners:
            listener.end(session, step)

    def _save(self, session: Any, step: int) -> bool:
        """Whether a listener asks to stop."""
        logs.info("Saving checkpoints for %d into %s.", step, self._save_path)
        self._timer.update_last_triggered_step(step)
        for listener in self._listeners:
            listener.before_save(session, step)
        self._get_saver(session).save(session, self._save_path, global_step=step)
        self._summary_writer.add_session_log(
            protos.SessionLog(status="CHECKPOINT", checkpoint_path=self._save_path), step
        )
        return any([listener.after_save(session, step) for listener in self._listeners])

    def _get_saver(self, session: Any) -> Any:
        if saver := self._saver or (self._scaffold and self._scaffold.saver):
            return saver
        if len(savers := session.graph.get_collection(GraphKeys.SAVERS)) != 1:
            raise RuntimeError(f"The collection of savers has {len(savers)} items. Pass a saver or a scaffold.")
        return savers[0]
