"""Which ops wait for which, when an edge may cross into or out of a loop or branch."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from eddyflow.graph.blocks import Block
from eddyflow.graph.tensor import Operation

if TYPE_CHECKING:
    from eddyflow.graph.graph import Graph

# A collection, so that a MetaGraph keeps it. It holds each `second` followed by its `first`.
_ORDERED_STEPS = "eddyflow_run_after"


def order_step(second: Operation, first: Operation) -> None:
    """Note that the control edge between these ops holds for all the effects that `second` needs."""
    second.graph.add_to_collection(_ORDERED_STEPS, second)
    second.graph.add_to_collection(_ORDERED_STEPS, first)
    second.graph.edits += 1


def ordered_steps(graph: Graph) -> list[tuple[Operation, Operation]]:
    """The pairs that `order_step` has noted."""
    ops = graph.get_collection(_ORDERED_STEPS)
    return [(second, first) for second, first in zip(ops[::2], ops[1::2]) if first in second.control_inputs]


def level(block: Block) -> Block:
    """A loop's condition and body are ordered as one sequence, which goes by the condition's block."""
    return block.owner.blocks[0] if block.parent is not None and block.parent.owner is block.owner else block  # type: ignore[union-attr]


def siblings(a: Operation, b: Operation) -> tuple[Any, Any]:
    """`a` and `b`, or the constructs around them, in the innermost block that holds both.

    Either is None where such a construct is still being built.
    """
    while a is not None and b is not None:
        first, second = level(a.block), level(b.block)
        if first is second:
            break
        if first.depth >= second.depth:
            a = first.owner.op  # type: ignore[union-attr]
        else:
            b = second.owner.op  # type: ignore[union-attr]
    return a, b


def sources_of(op: Operation) -> Iterator[Operation]:
    """The ops beside `op` that it, or anything inside it, waits for."""
    inner = [] if op.construct is None else op.construct.blocks
    sources = [tensor.op for block in inner for tensor in block.results]
    if getattr(op.construct, "predicate", None) is not None:
        sources.append(op.construct.predicate.op)
    for waiter in (op, *(each for block in inner for each in block.all_ops())):
        sources += waiter.control_inputs + [tensor.op for tensor in waiter.inputs]
    for source in sources:
        mine, theirs = siblings(op, source)
        if mine is op and theirs is not None and theirs is not op:
            yield theirs


def check_acyclic(second: Operation, first: Operation) -> None:
    """Raise a ValueError that lists the cycle, if `second` cannot wait for `first`."""
    waiter, awaited = siblings(second, first)
    if waiter is None or awaited is None:
        return
    reached_from: dict[Operation, Any] = {awaited: None}
    pending = [awaited]
    while pending and waiter not in reached_from:
        op = pending.pop()
        for source in sources_of(op):
            if source not in reached_from:
                reached_from[source] = op
                pending.append(source)
    if waiter in reached_from:
        cycle = [waiter]
        while reached_from[cycle[-1]] is not None:
            cycle.append(reached_from[cycle[-1]])
        path = " -> ".join(f"'{op.name}' ({op.where})" for op in [*cycle, waiter])
        raise ValueError(f"Running '{second.name}' after '{first.name}' would close a cycle: {path}")
