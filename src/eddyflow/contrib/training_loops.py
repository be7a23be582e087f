"""Ready-made loops that train or evaluate: those of tf.contrib.training and of slim."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Callable
from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.monitoring.evaluation import StopAfterNEvalsHook, evaluate_once
from eddyflow.api.saving.checkpoint_utils import checkpoints_iterator
from eddyflow.contrib.train_ops import DEFAULT
from eddyflow.contrib.variables import get_variables_to_restore


def train(
    train_op: Any,
    logdir: str | None,
    master: str = "",
    is_chief: bool = True,
    scaffold: Any = None,
    hooks: Any = None,
    chief_only_hooks: Any = None,
    save_checkpoint_secs: Any = 600,
    save_summaries_steps: Any = 100,
    config: Any = None,
    max_wait_secs: int = 7200,
    run_metadata: Any = None,
) -> Any:
    """Run `train_op` in a monitored session until a hook asks for a stop, and give its last value."""
    if logdir is None and is_chief and (save_summaries_steps or save_checkpoint_secs):
        raise ValueError("Without a logdir, save_summaries_steps and save_checkpoint_secs must be None")
    loss = None
    with tf.train.MonitoredTrainingSession(
        master,
        is_chief,
        logdir,
        scaffold,
        hooks,
        chief_only_hooks,
        save_checkpoint_secs,
        save_summaries_steps,
        config=config,
        max_wait_secs=max_wait_secs,
    ) as session:
        while not session.should_stop():
            loss = session.run(train_op, run_metadata=run_metadata)
    return loss


def train_step(sess: Any, train_op: Any, global_step: Any, train_step_kwargs: dict[str, Any]) -> tuple[Any, bool]:
    """One step of slim's loop: the loss, and whether to stop."""
    started = time.monotonic()
    if "should_trace" in train_step_kwargs and sess.run(train_step_kwargs["should_trace"]):
        options, metadata = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), tf.RunMetadata()
        loss, step = sess.run([train_op, global_step], options=options, run_metadata=metadata)
        with tf.gfile.GFile(os.path.join(train_step_kwargs["logdir"], f"tf_trace-{step}.json"), "w") as file:
            file.write(tf.python.client.timeline.Timeline(metadata.step_stats).generate_chrome_trace_format())
    else:
        loss, step = sess.run([train_op, global_step])
    if "should_log" in train_step_kwargs and sess.run(train_step_kwargs["should_log"]):
        tf.logging.info("global step %d: loss = %.4f (%.3f sec/step)", step, loss, time.monotonic() - started)
    return loss, "should_stop" in train_step_kwargs and sess.run(train_step_kwargs["should_stop"])


def slim_train(
    train_op: Any,
    logdir: str | None,
    train_step_fn: Callable[..., Any] = train_step,
    train_step_kwargs: Any = DEFAULT,
    log_every_n_steps: int = 1,
    graph: Any = None,
    master: str = "",
    is_chief: bool = True,
    global_step: Any = None,
    number_of_steps: int | None = None,
    init_op: Any = DEFAULT,
    init_feed_dict: Any = None,
    local_init_op: Any = DEFAULT,
    init_fn: Any = None,
    ready_op: Any = DEFAULT,
    summary_op: Any = DEFAULT,
    save_summaries_secs: int = 600,
    summary_writer: Any = DEFAULT,
    startup_delay_steps: int = 0,
    saver: Any = None,
    save_interval_secs: int = 600,
    sync_optimizer: Any = None,
    session_config: Any = None,
    session_wrapper: Any = None,
    trace_every_n_steps: Any = None,
    ignore_live_threads: bool = False,
) -> Any:
    """`slim.learning.train`: step under a Supervisor, resuming from `logdir` and saving there at the end."""
    del startup_delay_steps  # It staggers workers that share a chief's variables, and here none do.
    del ignore_live_threads  # Closing the session ends every thread's wait.
    if sync_optimizer is not None:
        raise NotImplementedError("slim.learning.train does not support sync_optimizer")
    if logdir is None and (summary_op is not DEFAULT or saver is not None or trace_every_n_steps is not None):
        raise ValueError("summary_op, saver and trace_every_n_steps need a logdir to write to")
    if train_op is None or (number_of_steps is not None and number_of_steps <= 0):
        raise ValueError("Training needs a train_op, and a number_of_steps that is None or positive.")
    with (graph or tf.get_default_graph()).as_default() as graph:
        global_step = tf.train.get_or_create_global_step() if global_step is None else global_step
        if train_step_kwargs is DEFAULT:
            train_step_kwargs = {"should_stop": global_step >= number_of_steps} if number_of_steps else {}
            if log_every_n_steps > 0:
                train_step_kwargs["should_log"] = tf.equal(global_step % log_every_n_steps, 0)
            if is_chief and trace_every_n_steps is not None:
                train_step_kwargs.update(should_trace=tf.equal(global_step % trace_every_n_steps, 0), logdir=logdir)
        given = dict(
            init_op=init_op,
            local_init_op=local_init_op,
            ready_op=ready_op,
            summary_op=summary_op,
            summary_writer=summary_writer,
        )
        supervisor = tf.train.Supervisor(
            graph,
            is_chief=is_chief,
            logdir=logdir,
            init_feed_dict=init_feed_dict,
            global_step=global_step,
            saver=saver or tf.train.Saver(),
            save_summaries_secs=save_summaries_secs,
            init_fn=init_fn,
            save_model_secs=save_interval_secs,
            **{key: value for key, value in given.items() if value is not DEFAULT},
        )
    loss, should_stop = None, False
    with supervisor.managed_session(master, session_config) as session:
        session = session if session_wrapper is None else session_wrapper(session)
        try:
            while not should_stop and not supervisor.should_stop():
                loss, should_stop = train_step_fn(session, train_op, global_step, train_step_kwargs)
        except tf.errors.OutOfRangeError:
            tf.logging.info("The input has ended, and so has training.")
        if logdir and is_chief:
            supervisor.saver.save(session, supervisor.save_path, global_step=global_step)
    return loss


class SummaryAtEndHook(tf.train.SessionRunHook):
    """Evaluates summaries and writes them once, when the session ends."""

    def __init__(
        self, log_dir: str | None = None, summary_writer: Any = None, summary_op: Any = None, feed_dict: Any = None
    ) -> None:
        if log_dir is None and summary_writer is None:
            raise ValueError("Give either log_dir or summary_writer.")
        self._writer = summary_writer or tf.summary.FileWriterCache.get(log_dir)
        self._summary_op, self._feed_dict = summary_op, feed_dict

    def begin(self) -> None:
        self._summary_op = tf.summary.merge_all() if self._summary_op is None else self._summary_op
        self._step = tf.train.get_or_create_global_step()

    def end(self, session: Any) -> None:
        if self._summary_op is not None:
            self._writer.add_summary(*session.run([self._summary_op, self._step], self._feed_dict))
        self._writer.flush()


def evaluate_repeatedly(
    checkpoint_dir: str,
    master: str = "",
    scaffold: Any = None,
    eval_ops: Any = None,
    feed_dict: Any = None,
    final_ops: Any = None,
    final_ops_feed_dict: Any = None,
    eval_interval_secs: float = 60,
    hooks: Any = None,
    config: Any = None,
    max_number_of_evaluations: int | None = None,
    timeout: float | None = None,
    timeout_fn: Any = None,
) -> Any:
    """`evaluate_once` for each new checkpoint that appears in a folder."""
    result, scaffold = None, scaffold or tf.train.Scaffold()
    for path in itertools.islice(
        checkpoints_iterator(checkpoint_dir, eval_interval_secs, timeout, timeout_fn), max_number_of_evaluations
    ):
        result = evaluate_once(
            path, master, scaffold, eval_ops, feed_dict, final_ops, final_ops_feed_dict, hooks, config
        )
    return result


def _slim_options(
    logdir: str,
    num_evals: int = 1,
    initial_op: Any = None,
    initial_op_feed_dict: Any = None,
    eval_op: Any = None,
    eval_op_feed_dict: Any = None,
    final_op: Any = None,
    final_op_feed_dict: Any = None,
    summary_op: Any = DEFAULT,
    summary_op_feed_dict: Any = None,
    variables_to_restore: Any = None,
    session_config: Any = None,
    hooks: Any = None,
    init_fn: Any = None,
) -> dict[str, Any]:
    """slim's arguments for an evaluation, as tf.contrib.training's."""
    summary_op = tf.summary.merge_all() if summary_op is DEFAULT else summary_op
    all_hooks = [StopAfterNEvalsHook(num_evals), *(hooks or ())]
    if summary_op is not None:
        tf.train.get_or_create_global_step()
        all_hooks.append(SummaryAtEndHook(logdir, summary_op=summary_op, feed_dict=summary_op_feed_dict))
    scaffold = tf.train.Scaffold(
        initial_op,
        initial_op_feed_dict,
        init_fn and (lambda _scaffold, session: init_fn(session)),
        saver=tf.train.Saver(variables_to_restore or get_variables_to_restore()),
    )
    return dict(
        scaffold=scaffold,
        eval_ops=eval_op,
        feed_dict=eval_op_feed_dict,
        final_ops=final_op,
        final_ops_feed_dict=final_op_feed_dict,
        hooks=all_hooks,
        config=session_config,
    )


def slim_evaluate_once(master: str, checkpoint_path: str, logdir: str, *args: Any, **kwargs: Any) -> Any:
    """Restore a checkpoint, run `eval_op` `num_evals` times, write summaries and give the value of `final_op`."""
    return evaluate_once(checkpoint_path, master, **_slim_options(logdir, *args, **kwargs))


def evaluation_loop(
    master: str,
    checkpoint_dir: str,
    logdir: str,
    num_evals: int = 1,
    *,
    eval_interval_secs: float = 60,
    max_number_of_evaluations: int | None = None,
    timeout: float | None = None,
    timeout_fn: Any = None,
    **kwargs: Any,
) -> Any:
    """Slim's `evaluate_once` for each new checkpoint that appears in a folder."""
    return evaluate_repeatedly(
        checkpoint_dir,
        master,
        eval_interval_secs=eval_interval_secs,
        timeout=timeout,
        max_number_of_evaluations=max_number_of_evaluations,
        timeout_fn=timeout_fn,
        **_slim_options(logdir, num_evals, **kwargs),
    )
