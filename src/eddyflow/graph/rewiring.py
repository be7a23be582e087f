"""Giving existing ops other inputs, while an op still comes after its inputs in creation order."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping
from graphlib import CycleError, TopologicalSorter

from eddyflow.graph.blocks import Loop
from eddyflow.graph.clone import inner_ops, producers, recorded_construct
from eddyflow.graph.tensor import Operation, Tensor


def exchange(new_for: Mapping[Tensor, Tensor], may_change: Callable[[Operation], bool]) -> int:
    """Let the ops that `may_change` accepts use each key's value in its place. Returns how many uses changed.

    A cycle is a ValueError, and changes nothing.
    """
    if not new_for:
        return 0
    graph = next(iter(new_for)).graph
    graph._check_not_finalized()
    users = [op for op in graph.get_operations() if may_change(op) and recorded_construct(op) is None]
    uses = [
        (op, tensors, position, tensor)
        for op in users
        for tensors in _lists_of_uses(op)
        for position, tensor in enumerate(tensors)
        if tensor in new_for
    ]
    for op, tensors, position, old in uses:
        new = new_for[old]
        is_written = tensors is op.inputs and position in op.definition.spec.refs
        if not new.op.block.encloses(op.block) or (is_written and new.variable_op is None):
            raise ValueError(f"'{op.name}' cannot use '{new.name}' in place of '{old.name}'.")
        if tensors is not op.inputs and new.is_live:
            raise ValueError(f"'{op.name}' cannot give the variable '{new.name}' as a result. Use tf.identity of it.")
    for _, tensors, position, old in uses:
        tensors[position] = new_for[old]
    earlier = {op: _comes_after(op) for op in graph.get_operations()}
    try:
        TopologicalSorter(earlier).prepare()
    except CycleError as error:
        for _, tensors, position, old in uses:
            tensors[position] = old
        raise ValueError(f"That would close a cycle: {' -> '.join(op.name for op in error.args[1])}") from None
    for op, tensors, _, old in uses:
        if tensors is op.inputs:
            old._consumers.remove(op)
            new_for[old]._consumers.append(op)
            vars(op).pop("_value_inputs", None)
    for op in users:
        if isinstance(op.construct, Loop):
            op.construct.predicate = new_for.get(op.construct.predicate, op.construct.predicate)
    _restore_creation_order(earlier)
    graph.edits += 1
    return len(uses)


def _lists_of_uses(op: Operation) -> list[list[Tensor]]:
    return [op.inputs, *(block.results for block in getattr(op.construct, "blocks", ()))]


def _comes_after(op: Operation) -> list[Operation]:
    """A While or If is made after the ops in it."""
    return [*producers(op, ()), *(each for each in inner_ops(op) if each._id < op._id)]


def _restore_creation_order(earlier: Mapping[Operation, list[Operation]]) -> None:
    """Move each op that is older than something that it must follow to the end, keeping the order where it can."""
    sorter = TopologicalSorter(earlier)
    sorter.prepare()
    ready: list[tuple[int, Operation]] = []
    while sorter.is_active():
        for op in sorter.get_ready():
            heapq.heappush(ready, (op._id, op))
        _, op = heapq.heappop(ready)
        sorter.done(op)
        for tensor in op.outputs:
            vars(tensor).pop("_static", None)  # It may have been worked out from an old input.
        if any(source._id > op._id for source in earlier[op]):
            op.graph.move_to_end(op)
