"""`tf.train.ProfilerHook`."""

from __future__ import annotations

import os

from typing_extensions import override

from eddyflow.api.io.gfile import write_string_to_file
from eddyflow.api.monitoring.hooks import (
    SecondOrStepTimer,
    SessionRunArgs,
    SessionRunContext,
    SessionRunValues,
    StepHook,
)
from eddyflow.api.sessions.tracing import Timeline
from eddyflow.api.summary.event_files import FileWriterCache
from eddyflow.formats import protos


class ProfilerHook(StepHook):
    """Traces a step now and then, and writes its times to `timeline-STEP.json` and to the event file."""

    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: str = "",
        show_dataflow: bool = True,
        show_memory: bool = False,
    ) -> None:
        self._timer, self._output_dir = SecondOrStepTimer(save_secs, save_steps), output_dir or "."
        self._shown = show_dataflow, show_memory

    def begin(self) -> None:
        super().begin()
        self._next_step: int | None = None

    @override
    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        # The first step does one-time work, and is not traced.
        self._is_traced = self._next_step is not None and self._timer.should_trigger_for_step(self._next_step)
        options = protos.RunOptions(trace_level="FULL_TRACE") if self._is_traced else None
        return SessionRunArgs(self._global_step_tensor, options=options)

    @override
    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        step = run_values.results
        if self._is_traced:
            FileWriterCache.get(self._output_dir).add_run_metadata(run_values.run_metadata, f"step_{step}")
            trace = Timeline(run_values.run_metadata.step_stats).generate_chrome_trace_format(*self._shown)
            write_string_to_file(os.path.join(self._output_dir, f"timeline-{step}.json"), trace)
        if self._is_traced or self._next_step is None:
            self._timer.update_last_triggered_step(step if self._is_traced else step - 1)
        self._next_step = step + 1
