"""Evaluating a checkpoint: the loop behind `Estimator.evaluate` and `tf.contrib.training.evaluate_once`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from typing_extensions import override

from eddyflow.api.framework.graphs import control_dependencies, get_collection
from eddyflow.api.monitoring.hooks import (
    FinalOpsHook,
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)
from eddyflow.api.monitoring.scaffold import Scaffold
from eddyflow.api.monitoring.sessions import ChiefSessionCreator, MonitoredSession
from eddyflow.api.platform import logs
from eddyflow.api.state.initializers import Zeros
from eddyflow.api.state.variable_scope import get_local_variable
from eddyflow.api.state.variables import Variable
from eddyflow.graph import GraphKeys, Tensor, dtypes, nest


def get_or_create_eval_step() -> Variable:
    """The local variable that counts the batches of an evaluation."""
    found = get_collection(GraphKeys.EVAL_STEP)
    if len(found) > 1:
        raise ValueError(f"The collection '{GraphKeys.EVAL_STEP}' holds more than one variable: {found}")
    if found:
        return found[0]
    return get_local_variable("eval_step", [], dtypes.int64, Zeros(), collections=[GraphKeys.EVAL_STEP])


def get_latest_eval_step_value(update_ops: Any) -> Tensor:
    """The count of batches once `update_ops` have run."""
    with control_dependencies(nest.flatten(update_ops)):
        return get_or_create_eval_step().read_value()


class StopAfterNEvalsHook(SessionRunHook):
    """Ends an evaluation after `num_evals` batches. With None, it goes on until the input ends."""

    def __init__(self, num_evals: int | None, log_progress: bool = True) -> None:
        self._num_evals, self._log_progress, self._done = num_evals, log_progress, 0

    @override
    def after_create_session(self, session: Any, coord: Any) -> None:
        self._done = 0

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(run_context.session.graph.get_collection(GraphKeys.EVAL_STEP))

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        # A run that evaluates several batches says so by advancing the eval step itself.
        done = self._done = int(max([self._done + 1, *run_values.results]))
        if self._num_evals is None:
            return
        if self._log_progress and (done % max(1, self._num_evals // 10) == 0 or done == self._num_evals):
            logs.info("Evaluation [%d/%d]", done, self._num_evals)
        if done >= self._num_evals:
            run_context.request_stop()


def evaluate_once(
    checkpoint_path: str | None,
    master: str = "",
    scaffold: Scaffold | None = None,
    eval_ops: Any = None,
    feed_dict: Any = None,
    final_ops: Any = None,
    final_ops_feed_dict: Any = None,
    hooks: Sequence[SessionRunHook] | None = None,
    config: Any = None,
) -> Any:
    """Restore a checkpoint, run `eval_ops` until a hook or the input's end stops them, and give `final_ops`."""
    counted = [counter.assign_add(1) for counter in get_collection(GraphKeys.EVAL_STEP)]
    final = FinalOpsHook(final_ops, final_ops_feed_dict)
    creator = ChiefSessionCreator(scaffold, master, config, checkpoint_filename_with_path=checkpoint_path)
    with MonitoredSession(creator, [*(hooks or ()), final]) as session:
        while eval_ops is not None and not session.should_stop():
            session.run([eval_ops, counted], feed_dict)
    return final.final_ops_values
