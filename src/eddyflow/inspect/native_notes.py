"""What the compiler makes of a plan's loops: threads, calls to Python, and copies that it cannot avoid."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from eddyflow.compiler.backends.cpu.backend import CpuBackend
from eddyflow.compiler.backends.cpu.codegen.buffers import Unit, is_by_value
from eddyflow.compiler.backends.cpu.cores import thread_count
from eddyflow.compiler.backends.cpu.fusion.producer import overwritten_args
from eddyflow.compiler.backends.cpu.target import host_target
from eddyflow.compiler.ir.nodes import (
    Box,
    Concat,
    HostCall,
    Node,
    ReadVariable,
    Region,
    Reshape,
    Resize,
    Update,
    View,
    While,
    WriteVariable,
)
from eddyflow.compiler.ir.values import REF, Value
from eddyflow.compiler.lower.programs import lower_plan
from eddyflow.graph import Operation
from eddyflow.plan import Plan
from eddyflow.plan.signature import InputType
from eddyflow.runtime.compiling import cell_types
from eddyflow.runtime.engine import Engine


def native_notes(
    engine: Engine, plan: Plan, types: Sequence[InputType]
) -> tuple[dict[str, str], dict[Operation, list[str]]]:
    """How each loop runs, by its name, and remarks on ops inside loops. `engine` is one that will run nothing."""
    cells = {op: cell._replace(is_set=True) for op, cell in cell_types(engine, plan, plan.steps).items()}
    backend = CpuBackend(host_target(), thread_count(engine.threads))
    unit = backend.generate(lower_plan(plan, cells, types, backend))
    loops: dict[str, str] = {}
    notes: dict[Operation, list[str]] = defaultdict(list)
    copies = _Copies(unit)
    for node in unit.fusion.root.all_nodes():
        if isinstance(node, While) and node.name is not None:
            loops[node.name] = _manner(unit, node)
        source = node.source
        if not node.region.in_loop or source is None:
            continue
        if isinstance(node, HostCall) and node.why:
            notes[source].append(f"host call: {source.type} runs in Python in each iteration, as {node.why}")
        notes[source] += [
            f"forced copy: {source.type} copies {_size(value)} in each iteration, as {why}"
            for value, why in copies.made_by(node)
        ]
    return loops, notes


def _manner(unit: Unit, loop: Node) -> str:
    if loop in unit.threaded:
        return "native, threads share its iterations"
    if any(isinstance(node, While) and node.independent and loop in node.body.nodes for node in unit.threaded):
        return "native, threads each run it on some rows of its tensors"
    if any(node in unit.threaded for node in loop.inner_nodes()):
        return "native, threads share its large steps"
    return "native"


def _size(value: Value) -> str:
    sizes = ", ".join(str(size) if type(size) is int else "?" for size in value.shape)
    return "a list" if value.dtype == REF else f"{value.dtype}[{sizes}]"


class _Copies:
    """A node may overwrite its operand only if it is the last to need that memory."""

    def __init__(self, unit: Unit) -> None:
        self.fusion, self.liveness = unit.fusion, unit.liveness
        self.last_uses = cache(unit.liveness.last_uses)
        nodes = list(unit.fusion.root.all_nodes())
        self.kept = {self.fusion.owner(node.x) for node in nodes if isinstance(node, Box)}
        self.stored = {(node.value, node.cell) for node in nodes if isinstance(node, WriteVariable)}

    def made_by(self, node: Node) -> Iterator[tuple[Value, str]]:
        if (
            isinstance(node, Concat)
            and not is_by_value(node.out)
            and any(self._is_carry(arg, node) for arg in node.args)
        ):
            yield node.out, "it joins a loop variable into a new array. Write to a TensorArray instead"
        for base in overwritten_args(node) if isinstance(node, (Update, Resize)) else ():
            if not is_by_value(base) and (why := self._why_copied(node, self.fusion.owner(base))):
                yield base, why

    def _is_carry(self, value: Value, concat: Node) -> bool:
        """Whether the result becomes a carry, and `value` is some of that carry's last value."""
        while isinstance(value.node, (View, Reshape)):
            value = value.node.base if isinstance(value.node, View) else value.node.x
        loop = value.region.owner
        return value.is_param and isinstance(loop, While) and concat.out in self.liveness.owners(loop.body.results)

    def _why_copied(self, node: Node, owner: Value) -> str | None:
        if owner in self.kept:
            return "the old value is kept, for a gradient or in a list"
        kernel = self.fusion.kernels.get(node)
        if kernel is not None and owner in self.liveness.owners(kernel.reads):
            return "the update reads the array that it writes"
        if isinstance(owner.node, ReadVariable) and (node.out, owner.node.cell) not in self.stored:
            return "the variable keeps its own value"
        holder = node
        region: Region = node.region
        while True:
            last = self.last_uses(region)[owner]
            if last is not holder:
                user = last and last.source
                need = f"by '{user.name}' ({user.where})" if user else "as a result"
                return f"the old value is still needed {need}"
            if region is owner.region or (region.kind == "body" and region.parent is owner.region):
                return None
            if region.kind != "arm" or region.owner is None:
                return "it starts from a value that is made outside the loop"
            holder = region.owner
            region = holder.region
