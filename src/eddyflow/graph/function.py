"""A function within a graph: the ops that one call of Python code built, which later calls copy."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from eddyflow.graph import dtypes
from eddyflow.graph.blocks import Block
from eddyflow.graph.building import Using
from eddyflow.graph.clone import Cloner, inner_ops, recorded_construct, used_tensors
from eddyflow.graph.definition import Role
from eddyflow.graph.graph import Graph
from eddyflow.graph.tensor import Operation, Tensor


@dataclass(frozen=True)
class Trace:
    """Where some code was called, and every op that it built other than under `init_scope`."""

    graph: Graph
    block: Block
    scope: str
    controls: tuple[Operation, ...]  # Those in force at the call, which belong to the caller.
    built: list[Operation]


@contextmanager
def tracing(graph: Graph) -> Iterator[Trace]:
    """Note the ops that this thread builds. They go into the current block as usual."""
    building = graph.building
    trace = Trace(graph, building.block, building.scope, building.controls, [])
    with Using(graph, recorders=(*building.recorders, trace.built)):
        yield trace


@contextmanager
def attempt(graph: Graph) -> Iterator[Callable[[], None]]:
    """Yields a function that undoes the code that has run within this, so that it can run again in another way.

    Its loops, branches and effects go, with all that depends on them, and so do its names and collection entries.
    Variables are kept for the next try. Other plain ops stay, since the code may have cached them.
    """
    recorders = graph.building.recorders
    with graph.journal.trace() as roll_back, tracing(graph) as trace:

        def undo() -> None:
            gone: set[Operation] = set()
            for op in trace.built:
                is_inner = op.block is not trace.block and trace.block.encloses(op.block)
                if is_inner and (op.block.owner.op is None or op.block.owner.op._id > op._id):  # type: ignore[union-attr]
                    op.block.is_discarded = True
                    gone.add(op)
                elif op.construct or op.definition.effect or not gone.isdisjoint(_sources(op)):
                    gone.add(op)
            graph.forget(gone)
            for ops in (trace.block.ops, *recorders):
                ops[:] = [op for op in ops if op not in gone] if gone else ops
            roll_back()

        yield undo


def _sources(op: Operation) -> list[Operation]:
    return [*op.control_inputs, *(tensor.op for tensor in op.inputs), *filter(None, [op.attrs.get("reader")])]


def _is_shared(op: Operation) -> bool:
    """A placeholder belongs to whoever feeds it, so all calls have the same one."""
    return op.definition.is_fed and all(tensor.op.definition.role is Role.CONSTANT for tensor in op.inputs)


class Function:
    """The ops of a trace, which lead from `params`, made before it, to `results`."""

    def __init__(self, trace: Trace, params: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        self.trace, self.params, self.results = trace, list(params), list(results)
        self.ops = [op for op in trace.built if op.block is trace.block and not _is_shared(op)]

    @cached_property
    def _all_ops(self) -> list[Operation]:
        return sorted((each for op in self.ops for each in (op, *inner_ops(op))), key=lambda op: op._id)

    @cached_property
    def effects(self) -> list[Operation]:
        """The writes, checks, prints and the like, in program order, including those in loops and branches."""
        return [op for op in self._all_ops if op.definition.effect]

    @cached_property
    def captures(self) -> list[Tensor]:
        """The tensors from outside that it uses, variables included."""
        own = set(self._all_ops)
        used = [tensor for op in self.ops if recorded_construct(op) is None for tensor in used_tensors(op)]
        return [t for t in dict.fromkeys(used + self.results) if t.op not in own and t not in self.params]

    def can_inline(self) -> bool:
        """Whether `inline` works in the current block.

        The captures must be visible there. Datasets, tables and queues have Python objects that know their ops.
        """
        here = self.trace.graph.building.block
        outputs = [tensor for op in self._all_ops for tensor in op.outputs]
        return all(tensor.op.block.encloses(here) for tensor in self.captures) and not any(
            tensor.dtype in (dtypes.resource, dtypes.variant) and tensor.element is None for tensor in outputs
        )

    def inline(self, arguments: Sequence[Tensor]) -> tuple[list[Tensor], list[Operation]]:
        """Copy the ops into the current block and name scope. Returns the copies of the results and effects."""
        trace = self.trace
        cloner = Cloner(
            trace.graph,
            dict(zip(self.params, arguments, strict=True)),
            rename=lambda name: name.removeprefix(trace.scope + "/"),
            keeps_waiting_for=lambda first: first not in trace.controls,
        )
        cloner.copy(self.ops)
        return [cloner[tensor] for tensor in self.results], [cloner.ops[op] for op in self.effects]
