"""Which of a layer's losses and updates come from given inputs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from eddyflow.graph import Composite, Operation, Tensor


def tensors_of(values: Iterable[Any]) -> list[Tensor]:
    """The tensors among `values`, with the parts of sparse ones."""
    found: list[Tensor] = []
    for value in values:
        if isinstance(value, Composite):
            found += value._components()
        elif isinstance(value, Tensor):
            found.append(value)
    return found


def downstream(sources: Iterable[Any]) -> set[Operation]:
    """The ops that use `sources`, however indirectly. A loop or branch counts if anything in it does."""
    reached: set[Operation] = set()
    pending = [op for tensor in tensors_of(sources) for op in tensor.consumers()]
    while pending:
        op = pending.pop()
        if op in reached:
            continue
        reached.add(op)
        for output in op.outputs:
            pending += output.consumers()
        owner = op.block.owner
        if owner is not None and owner.op is not None:
            pending.append(owner.op)
    return reached


def _waits_for(op: Operation, reached: set[Operation]) -> bool:
    return op in reached or any(_waits_for(first, reached) for first in op.control_inputs)


def dependents(items: list[Any], sources: list[Any]) -> list[Any]:
    """Those of the tensors and ops in `items` that are among `sources` or are computed from them."""
    if not items:
        return []
    reached, given = downstream(sources), set(tensors_of(sources))
    return [item for item in items if item in given or _waits_for(getattr(item, "op", item), reached)]
