"""Running one plan, on the tier that suits it.

A plan is interpreted until it has done about as much work as compiling it would take. Work is counted and
not timed, so the switch, and with it the rounding of results, comes at the same point on every execution.
Compiling starts half-way there, and a run that gets there first waits for it. A training step is sure to be
run again, so a heavy one is interpreted only once, or not at all if a single run would start the compiler.
"""

from __future__ import annotations

import math
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from eddyflow.graph import Operation, Tensor, Value, errors
from eddyflow.plan import LoopStep, Plan, Step, Write, make_plan, walk
from eddyflow.plan.checkpointing import bound_tapes, guard_tapes
from eddyflow.plan.signature import InputType, is_native
from eddyflow.plan.steps import CellStep
from eddyflow.runtime import compiling, osr
from eddyflow.runtime.context import NO_VARIABLES, RunContext
from eddyflow.runtime.interpreter import Interpreter, last_uses, least_work, saving_per_step
from eddyflow.runtime.jobs import Job
from eddyflow.runtime.locks import Access
from eddyflow.runtime.overtaking import Overtaking
from eddyflow.runtime.restart import Restart
from eddyflow.runtime.specialize import Specializer

if TYPE_CHECKING:
    from eddyflow.runtime.offload.plans import HostedPlan, OffloadedPlan

# In the interpreter's units of work. A loop that is running has shown that it repeats, so it waits less.
_WORK_TO_COMPILE, _WORK_PER_STEP = 20_000, 200
_LOOP_SHARE = 0.2
_EARLY_START = 0.5  # From this share of the work on, the compiler is busy in the background.
_HEAVY_STEP = 0.125  # A training step that does this share of the work in one run is not interpreted again.
_INNER_LOOP_PATIENCE = 4  # An inner loop waits longer, in the hope that the one around it comes round.
_MAX_SHAPES = 4096


class _StartAgain(BaseException):
    """Leaves an interpreted run that has had no effect yet, so that the whole of it can run as native code."""


def _access_of(steps: Sequence[Step]) -> Access:
    """A random op's counter is a cell of its own, so drawing numbers is no write to any variable."""
    used = frozenset(step.cell for step in steps if isinstance(step, CellStep))
    written = frozenset(step.cell for step in steps if isinstance(step, Write))
    return Access(used, written) if used else NO_VARIABLES


class Runner:
    """If `bounded`, loops keep checkpoints from the start, and not only once their tapes have passed the budget.

    A `plan` that is given, such as a part of a dataset's function, is run as it is, in place of one for `fetches`.
    """

    def __init__(
        self,
        engine: Any,
        fetches: Sequence[Tensor | Operation],
        feeds: Sequence[Tensor],
        bounded: bool = False,
        plan: Plan | None = None,
    ) -> None:
        self.engine = engine
        is_own = plan is None
        self.plan = plan = plan or make_plan(engine.graph, fetches, feeds)
        self._restart = None
        if bounded:
            bound_tapes(plan, engine.tape_budget)
        elif is_own and guard_tapes(plan, engine.tape_budget):
            self._restart = Restart(plan, lambda: type(self)(engine, fetches, feeds, bounded=True)._run)
        steps = list(walk(plan.steps))
        self._access = _access_of(steps)
        self.overtaking = Overtaking(plan)
        self._compiles = engine.mode != "interpret" and self.overtaking.can_be_foreseen
        is_hot = engine.mode == "compile" or bounded  # A run that has filled its tapes is a long one.
        self._threshold = 0 if is_hot else _WORK_TO_COMPILE + _WORK_PER_STEP * len(steps)
        self._releases, self._saving = last_uses(plan), saving_per_step(plan, steps)
        self._trains = any(step.op.gradient_of for step in steps) and any(
            isinstance(step, Write) and not step.cell.definition.has_state for step in steps
        )
        self._op_results = [at for at, slot in enumerate(plan.results) if not slot]
        self._arrays = [at for at, tensor in enumerate(feeds) if tensor.dtype.kind != "O"]
        # Native code passes these to NumPy kernels as they are, and a variable or a queue may keep what it is given.
        self._copied = [at for at in self._arrays if not is_native(feeds[at])]
        self._specializer = Specializer(feeds)
        self._work: Counter[Any] = Counter()  # By the feeds' types.
        self._jobs: dict[Any, Job[compiling.Compiled]] = {}  # By the feeds' types, or by a loop and its inputs' types.
        self._by_shapes: dict[Any, tuple[Any, list[int]]] = {}
        self._layout = engine.layout
        self.offloaded: OffloadedPlan | HostedPlan | None = None
        if engine.xla is not None and self._compiles:
            from eddyflow.runtime.offload import plans

            owner = weakref.proxy(self)  # With no cycle, closing a session frees the device's memory at once.
            self.offloaded = plans.OffloadedPlan(owner, plan) if is_own else plans.HostedPlan(owner)

    def runner_for(self, piece: Plan) -> Runner:
        return Runner(self.engine, (), [piece.tensors[slot] for slot in piece.feeds], plan=piece)

    def run(self, feeds: list[Value], timeout_ms: float = 0) -> list[Value]:
        access, table = self._access, self.engine.variable_locks
        context = RunContext(self.engine, access, timeout_ms, self.overtaking.is_possible)
        try:
            if access is not NO_VARIABLES:
                table.acquire(context, context.poll)
            if self._restart is None:
                results = self._run(context, feeds)
            else:
                results = self._restart.run(context, feeds, self._run)
        finally:
            table.holders.pop(context, None)  # Written out: see `locks`.
            if context.waiters:
                context.wake_waiters()
        if timeout_ms:
            context.poll()
        return results

    def _run(self, context: RunContext, feeds: list[Value]) -> list[Value]:
        if not self._compiles or (context.may_overtake and self.overtaking.is_needed(context)):
            return self.engine.interpreter(self.plan, context, feeds).run(self._releases)
        if self.offloaded is not None:
            return self.offloaded.run(context, feeds)
        return self._run_on_cpu(context, feeds)

    def _run_on_cpu(self, context: RunContext, feeds: list[Value]) -> list[Value]:
        if self._layout != self.engine.layout:
            self._jobs, self._by_shapes, self._layout = {}, {}, self.engine.layout
        shapes: list[Any] = [None] * len(feeds)
        for at in self._arrays:
            array = feeds[at]
            shapes[at] = array.shape
            if not array.flags.c_contiguous:
                feeds[at] = np.ascontiguousarray(array)
        found = self._by_shapes.get(key := tuple(shapes))
        if found is None:
            types, sizes = self._specializer.types(shapes)
            if self._trains and types not in self._work:
                self._foresee_work(types, shapes)
            if self._work[types] < self._threshold:
                try:
                    return self._interpret(context, feeds, types)
                except _StartAgain:
                    self._work[types] += self._threshold
            found = self._program(context, types, lambda: compiling.whole_plan(self.engine, self.plan, types)), sizes
            if found[0] is None:
                return self._run(context, feeds)
            if len(self._by_shapes) < _MAX_SHAPES:
                self._by_shapes[key] = found
        for at in self._copied:
            feeds[at] = feeds[at].copy()
        results = found[0](context, found[1], feeds)
        for at in self._op_results:
            results.insert(at, None)
        return results

    def _foresee_work(self, types: tuple[InputType, ...], shapes: Sequence[tuple[int, ...] | None]) -> None:
        batch = min((shape[0] for shape in shapes if shape), default=1)
        is_heavy = least_work(self.plan, self._saving, batch) >= self._threshold * _EARLY_START
        self._work[types] = self._threshold if is_heavy else 0

    def _interpret(self, context: RunContext, feeds: list[Value], types: Any) -> list[Value]:
        if self._work[types] >= self._threshold * _EARLY_START and types not in self._jobs:
            self._jobs.setdefault(types, compiling.whole_plan(self.engine, self.plan, types)).start()
        interpreter = self.engine.interpreter(self.plan, context, feeds)
        interpreter.work_per_step = self._saving
        interpreter.budget, interpreter.on_hot = self._threshold * _LOOP_SHARE, self._on_hot
        try:
            return interpreter.run(self._releases)
        finally:
            is_heavy = self._trains and interpreter.work >= self._threshold * _HEAVY_STEP
            self._work[types] += self._threshold if is_heavy else interpreter.work

    def _on_hot(self, interpreter: Interpreter, loop: LoopStep, tapes: list[dict[int, Value]]) -> Any:
        if interpreter.repeatable:
            raise _StartAgain
        patience = self._threshold * _LOOP_SHARE
        if interpreter.depth > 1 and interpreter.work < interpreter.budget + _INNER_LOOP_PATIENCE * patience:
            return None
        interpreter.work += self._threshold  # The next run is compiled whole.
        interpreter.budget = interpreter.work + patience if interpreter.depth == 1 else 0
        slots, types, inputs = osr.loop_inputs(interpreter, loop)
        program = self._program(
            interpreter.context,
            (loop, types),
            lambda: compiling.rest_of_loop(self.engine, self.plan, loop, slots, types),
        )
        if program is None:
            interpreter.budget = math.inf
            return None
        return osr.finish_loop(interpreter, loop, program, inputs, tapes)

    def _program(self, context: RunContext, key: Any, make_job: Callable[[], Job[compiling.Compiled]]) -> Any:
        """Wait for the code under `key`, and move its variables to native memory. None if it cannot be compiled."""
        job = self._jobs.get(key) or self._jobs.setdefault(key, make_job())
        if not job.is_done:
            self._wait(context, job)
        compiled = self._unless_compiler_failed(key, job)
        if compiled is None:
            return None
        context.exclusively(compiling.Compiled, compiled.attach_cells)  # Several readers may get here at once.
        return compiled.program

    def _wait(self, context: RunContext, job: Job[Any]) -> None:
        job.wait(context.poll)

    def _unless_compiler_failed(self, key: Any, job: Job[compiling.Compiled]) -> compiling.Compiled | None:
        """A fault in the compiler costs speed, but not the result, unless native code was demanded."""
        try:
            return job.result()
        except MemoryError as error:
            self._jobs.pop(key, None)  # There may be room next time.
            raise errors.ResourceExhaustedError.of(f"Out of memory: {error}") from None
        except Exception as error:
            if self.engine.mode == "compile":
                raise
            warnings.warn(
                f"eddyflow could not compile a run, and will interpret it ({type(error).__name__}: {error}). "
                "EDDYFLOW_MODE=compile shows where it failed.",
                RuntimeWarning,
                stacklevel=2,
            )
            self._compiles = False
            return None
