"""The parts of a plan that is run with the XLA back end. Each takes its inputs from the run's slots, and adds its own.

A part for the device is lowered once its inputs' shapes are known. If XLA then refuses some of its steps, it is cut
again around them.
"""

from __future__ import annotations

import warnings
import weakref
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from eddyflow.compiler.backends.xla.capacities import rounded_up
from eddyflow.compiler.backends.xla.nodes import Unsupported, words_failure
from eddyflow.compiler.backends.xla.program import NeedsRoom, XlaProgram, is_on_device, to_numpy
from eddyflow.compiler.ir.high_level import HighLevel
from eddyflow.compiler.ir.nodes import HostCall, Program, While
from eddyflow.compiler.ir.values import REF, estimated_count
from eddyflow.compiler.lower.flatten import ListStructure
from eddyflow.graph import Operation, Value, errors
from eddyflow.plan import Plan
from eddyflow.plan.signature import ArrayType, CellType, is_native
from eddyflow.plan.steps import CellStep
from eddyflow.runtime.compiling import cell_types
from eddyflow.runtime.jobs import Job
from eddyflow.runtime.offload import cutting
from eddyflow.runtime.offload.cells import SharedCell
from eddyflow.runtime.offload.cutting import Reasons
from eddyflow.runtime.offload.lists import HeldList, ListShape, lower_part
from eddyflow.runtime.specialize import Specializer

if TYPE_CHECKING:
    from eddyflow.runtime.context import RunContext
    from eddyflow.runtime.engine import Engine
    from eddyflow.runtime.runner import Runner

Slots = dict[int, Value]
_Types = tuple[ArrayType | ListShape, ...]

_LIGHT_RUNS = 2  # A part with no loop or product is compiled after this many runs. An initializer never is.
_WORTH_A_TRIP = 2**14  # Elements. A piece that computes fewer stays with the host's steps around it.
_MAX_PROGRAMS = 16  # For one part. Further shapes run on the CPU, until they have come `_FREQUENT` times.
_FREQUENT = 32
_MAX_COMPILATIONS = 12  # Of one program, as its capacities grow.
_MAX_SHAPES = 4096


def shared_cell(engine: Engine, op: Operation) -> SharedCell:
    cell = engine.cell(op)
    assert isinstance(cell, SharedCell)
    return cell


class HostPart:
    """Steps for the CPU back end, on either of its tiers."""

    def __init__(self, host: Runner, plan: Plan, reasons: Reasons) -> None:
        self.plan, self.reasons = plan, reasons
        self._runner = host.runner_for(plan)
        self._dtypes = [plan.tensors[slot].dtype for slot in plan.results]

    def run(self, context: RunContext, slots: Slots) -> None:
        results = self._runner._run(context, [on_host(slots[slot]) for slot in self.plan.feeds])
        for slot, dtype, value in zip(self.plan.results, self._dtypes, results):
            slots[slot] = value if dtype.kind == "O" else np.asarray(value, dtype.numpy)


def on_host(value: Value) -> Value:
    if isinstance(value, HeldList):
        return value.on_host()
    return to_numpy(value) if is_on_device(value) else value


class Cut:
    def __init__(self, host: Runner, plan: Plan, reasons: Reasons, held: Collection[int] = ()) -> None:
        self.parts = [
            HostPart(host, *piece) if piece.reasons else DevicePart(host, piece.plan, is_whole=False)
            for piece in cutting.cut(plan, reasons, held)
        ]

    def run(self, context: RunContext, slots: Slots) -> None:
        for part in self.parts:
            part.run(context, slots)


class _Lowered(NamedTuple):
    program: Program
    lists: Sequence[ListStructure | None]  # For each result of the plan.


class Compiled:
    """One XLA program, and the variables that must be on the device for it."""

    def __init__(
        self, part: DevicePart, program: XlaProgram, cells: Sequence[SharedCell], lists: Sequence[ListStructure | None]
    ) -> None:
        self.part, self.plan, self.program = weakref.proxy(part), part.plan, program
        self._lists = lists if any(lists) else ()
        self._cells = [(cell, cell.on_device) for cell in cells if cell.on_device is not None]
        self._growing: Job[None] | None = None

    def run(self, context: RunContext, slots: Slots, sizes: Sequence[int] = ()) -> None:
        inputs = [slots[slot] for slot in self.plan.feeds]
        if self.part.takes_lists:
            inputs = [array for x in inputs for array in (x.arrays if isinstance(x, HeldList) else [x])]
        while self.program.compilations <= _MAX_COMPILATIONS:
            if (job := self._growing) is not None:
                self.part.host._wait(context, job)
                self._growing = None
                job.result()
            for cell, storage in self._cells:
                if storage.array is None:
                    cell.to_device()
            try:
                results: Sequence[Value] = self.program(context, sizes, inputs)
            except NeedsRoom as request:
                self._growing = Job(partial(self.program.compile, request.capacities))
                continue
            if self._lists:
                leaves = iter(results)
                results = [next(leaves) if each is None else HeldList(each, leaves) for each in self._lists]
            slots.update(zip(self.plan.results, results))
            return
        self.part.all_on_host("its sizes keep growing").run(context, slots)


class DevicePart:
    def __init__(self, host: Runner, plan: Plan, is_whole: bool) -> None:
        self.host, self.plan, self.is_whole = host, plan, is_whole
        self.latest: Compiled | Cut | HostPart | None = None  # How it last ran.
        assert host.engine.xla is not None
        self._engine, self._backend = host.engine, host.engine.xla
        self._lists = [slot for slot in plan.feeds if not is_native(plan.tensors[slot])]
        self.takes_lists = bool(self._lists)
        self._specializer = Specializer([plan.tensors[slot] for slot in plan.feeds])
        self._cuts: dict[Hashable, Cut] = {}
        self._on_host: HostPart | None = None
        self._runs: Counter[Hashable] = Counter()  # By the inputs' shapes, until those have their final form.
        self._forget()

    def _forget(self) -> None:
        """Code is made for the variables that have their declared shapes, and for which of them are set."""
        self._layout = self._engine.layout
        self._unset = [
            cell
            for op in cell_types(self._engine, self.plan, self.plan.steps)
            if not (cell := shared_cell(self._engine, op)).is_set
        ]
        self._jobs: dict[Hashable, Job[Compiled | Cut | HostPart | None]] = {}
        self._by_shapes: dict[Hashable, tuple[Compiled | Cut | HostPart, Sequence[int]]] = {}

    def run(self, context: RunContext, slots: Slots) -> None:
        if self._layout != self._engine.layout or (self._unset and any(cell.is_set for cell in self._unset)):
            self._forget()
        if self._lists and not all(isinstance(slots[slot], HeldList) for slot in self._lists):
            self.latest = self.all_on_host("it uses a TensorArray or a tape that the host holds")
            return self.latest.run(context, slots)
        shapes = tuple([slots[slot].shape for slot in self.plan.feeds])
        form, sizes = self._by_shapes.get(shapes) or self._form(context, shapes)
        self.latest = form
        if isinstance(form, Compiled):
            form.run(context, slots, sizes)
        else:
            form.run(context, slots)

    def all_on_host(self, why: str) -> HostPart:
        if self._on_host is None:
            self._on_host = HostPart(self.host, self.plan, {})
        self._on_host.reasons = dict.fromkeys(self.plan.steps, why)
        return self._on_host

    def _form(
        self, context: RunContext, shapes: tuple[tuple[int, ...] | ListShape, ...]
    ) -> tuple[Compiled | Cut | HostPart, Sequence[int]]:
        """A size that keeps changing is padded to a power of two, unless these very shapes are frequent."""
        if len(self._runs) >= _MAX_SHAPES:
            self._runs.clear()
        self._runs[shapes] += 1
        exact = tuple(
            shape if isinstance(shape, ListShape) else ArrayType(self.plan.tensors[slot].dtype.numpy, shape)
            for slot, shape in zip(self.plan.feeds, shapes)
        )
        # The sizes of a list's leaves are fixed, so those of the tensors that go with it may as well be.
        types, sizes = (exact, []) if self._lists else self._specializer.types(shapes)
        key = cast(_Types, types), tuple(map(rounded_up, sizes))
        is_full = key not in self._jobs and len(self._jobs) >= _MAX_PROGRAMS
        if not is_full:
            form = self._prepared(context, *key)
        else:
            form = self.all_on_host("its inputs' shapes keep changing")
        if (sizes or is_full) and not isinstance(form, Compiled):
            if self._runs[shapes] < _FREQUENT:
                return form or self.all_on_host("it has little work and has seldom run"), ()
            form, sizes = self._prepared(context, exact, ()), []
        if form is None:
            return self.all_on_host("it has little work and has seldom run"), ()
        if len(self._by_shapes) < _MAX_SHAPES:
            self._by_shapes[shapes] = form, sizes
        return form, sizes

    def _prepared(
        self, context: RunContext, types: _Types, capacities: tuple[int, ...]
    ) -> Compiled | Cut | HostPart | None:
        key = types, capacities
        job = self._jobs.get(key)
        if job is None:
            variables = cell_types(self._engine, self.plan, self.plan.steps)
            job = self._jobs.setdefault(key, Job(lambda: self._prepare(variables, types, capacities)))
        if not job.is_done:
            self.host._wait(context, job)
        try:
            form = job.result()
        except errors.ResourceExhaustedError:
            self._jobs.pop(key, None)  # There may be room next time.
            raise
        except Exception as error:
            if self._engine.mode == "compile":
                raise
            why = f"XLA could not compile it ({type(error).__name__}: {error})"
            warnings.warn(f"eddyflow runs part of a step on the CPU, as {why}", RuntimeWarning, stacklevel=2)
            return self.all_on_host(why)
        if form is None:
            self._jobs.pop(key, None)
        return form

    def _prepare(
        self, variables: dict[Operation, CellType], types: _Types, capacities: Sequence[int]
    ) -> Compiled | Cut | HostPart | None:
        """None if it is too early to compile."""
        backend, lowered = self._backend, self.lowered(variables, types)
        if not isinstance(lowered, _Lowered):
            return lowered
        program = lowered.program
        if self._engine.mode != "compile" and self._runs.total() <= _LIGHT_RUNS and not _is_heavy(program):
            return None
        cells = [shared_cell(self._engine, op) for op in variables]
        storages = []
        for cell, kind in zip(cells, variables.values()):
            cell.on_device = cell.on_device or backend.storage(kind.dtype, kind.shape)
            storages.append(cell.on_device)
        try:
            is_set = [kind.is_set for kind in variables.values()]
            return Compiled(self, backend.compile(program, storages, capacities, is_set), cells, lowered.lists)
        except Unsupported as refusal:
            return self._cut({refusal.node.source: refusal.why})

    def lowered(self, variables: dict[Operation, CellType], types: _Types) -> _Lowered | Cut | HostPart:
        """The program for XLA, or else what runs in its place."""
        if all(isinstance(step, CellStep) for step in self.plan.steps):
            return self.all_on_host("it only copies values")
        program, lists = lower_part(self.plan, variables, types, self._backend)
        self._backend.optimize(program)
        calls = [node for node in program.all_of(HostCall) if not words_failure(node)]
        if calls:
            return self._cut({node.source: node.why for node in reversed(calls)})
        for value in program.outputs:
            if value.dtype == REF:
                why = "items of varying shapes are needed of it after a cut"
                return self._cut({value.node.source if value.node else None: why})
        work = sum(estimated_count(out.shape) for node in program.all_nodes() for out in node.outs)
        if not self.is_whole and work < _WORTH_A_TRIP and not _is_heavy(program) and not self._lists:
            return self.all_on_host("it has too little work to repay the copies")
        return _Lowered(program, lists)

    def _cut(self, refused: dict[Operation | None, str]) -> Cut:
        key = frozenset(refused)
        if key not in self._cuts:
            self._cuts[key] = Cut(self.host, self.plan, cutting.reasons_by_op(self.plan, refused), self._lists)
        return self._cuts[key]


def _is_heavy(program: Program) -> bool:
    return any(
        (isinstance(node, While) and node.name is not None)
        or (isinstance(node, HighLevel) and node.args and any(arg.rank > 1 for arg in node.args))
        for node in program.all_nodes()
    )
