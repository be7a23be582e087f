"""Timing each op of one run for its RunMetadata, and showing the times as a Chrome timeline."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Sequence
from typing import Any

from eddyflow.api.sessions.devices import list_device_names
from eddyflow.graph import Operation, Tensor, Value
from eddyflow.plan import Plan, Step
from eddyflow.runtime.context import RunContext
from eddyflow.runtime.engine import Engine
from eddyflow.runtime.interpreter import Interpreter
from eddyflow.runtime.runner import Runner

_MAX_RECORDS = 100_000  # A long loop would otherwise fill the memory, and no viewer could show it.


class _TimedInterpreter(Interpreter):
    def __init__(self, plan: Plan, context: RunContext, feeds: Sequence[Value]) -> None:
        super().__init__(plan, context, feeds)
        self.times: list[tuple[Operation, int, int]] = []  # In nanoseconds: when it began, and how long it took.

    def steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            began, clock = time.time_ns(), time.perf_counter_ns()
            super().steps((step,))
            if len(self.times) < _MAX_RECORDS or not self.depth:
                self.times.append((step.op, began, time.perf_counter_ns() - clock))


class TracedRunner(Runner):
    """Interprets its plan, since native code fuses ops and has no time for each."""

    def __init__(
        self, step_stats: Any, engine: Engine, fetches: Sequence[Tensor | Operation], feeds: Sequence[Tensor]
    ) -> None:
        super().__init__(engine, fetches, feeds)
        self._step_stats = step_stats

    def _run(self, context: RunContext, feeds: list[Value]) -> list[Value]:
        interpreter = _TimedInterpreter(self.plan, context, feeds)
        results = interpreter.run(self._releases)
        device = self._step_stats.dev_stats.add(device=list_device_names()[0])
        for op, began, took in interpreter.times:
            device.node_stats.add(
                node_name=op.name,
                timeline_label=f"{op.name} = {op.type}({', '.join(tensor.name for tensor in op.inputs)})",
                thread_id=threading.get_native_id(),
                all_start_micros=began // 1000,
                op_end_rel_micros=took // 1000,
                all_end_rel_micros=took // 1000,
                all_start_nanos=began,
                op_end_rel_nanos=took,
                all_end_rel_nanos=took,
            )
        return results


class Timeline:
    """The `step_stats` of a traced run, as the JSON that chrome://tracing and Perfetto open."""

    def __init__(self, step_stats: Any, graph: Any = None) -> None:
        del graph  # The stats name each op's type and inputs themselves.
        self._step_stats = step_stats

    def generate_chrome_trace_format(self, show_dataflow: bool = True, show_memory: bool = False) -> str:
        """A bar for each op. Unlike TensorFlow's, the trace has no arrows between ops and no graphs of memory."""
        del show_dataflow, show_memory
        events: list[dict[str, Any]] = []
        for process, device in enumerate(self._step_stats.dev_stats):
            events.append({"ph": "M", "name": "process_name", "pid": process, "args": {"name": device.device}})
            for node in device.node_stats:
                op_type = node.timeline_label.partition(" = ")[2].partition("(")[0] or node.node_name
                events.append(
                    {
                        "ph": "X",
                        "cat": "Op",
                        "name": op_type,
                        "pid": process,
                        "tid": node.thread_id,
                        "ts": node.all_start_micros,
                        "dur": node.all_end_rel_micros,
                        "args": {"name": node.node_name, "op": op_type},
                    }
                )
        return json.dumps({"traceEvents": events})
