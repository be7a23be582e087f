"""Which tensors lie on a differentiable path from the xs to the ys."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from eddyflow.autodiff.rules import carries_gradient, is_differentiable
from eddyflow.graph import Block, Loop, Tensor


def _sources(tensor: Tensor, outer: set[Block]) -> Sequence[Tensor]:
    """Where the tensor's gradient goes. Following a carry round its loop finds the fixpoint."""
    op, position = tensor.op, tensor.value_index
    if op.type == "LoopParam":
        loop, position = op.block.owner, op.attrs["position"]
        if op.block in outer or not isinstance(loop, Loop):
            return ()  # A gradient asked for inside a body concerns that iteration alone.
        return loop.op.inputs[position], loop.body.results[position]
    if op.type == "While":
        return op.construct.params[position : position + 1] if op.construct.back_prop else ()
    if op.type == "If":
        return [block.results[position] for block in op.construct.blocks]
    if op.type == "Tape":
        return op.inputs if getattr(op.attrs["construct"], "back_prop", True) else ()
    return op.inputs if is_differentiable(op) else ()


def between(xs: Iterable[Tensor], ys: Iterable[Tensor], stops: set[Tensor], outer: set[Block]) -> set[Tensor]:
    """`outer` holds the blocks around the ys."""
    users: dict[Tensor, list[Tensor]] = defaultdict(list)
    reached = set(ys)
    pending = list(reached)
    while pending:
        tensor = pending.pop()
        if tensor in stops or not carries_gradient(tensor):
            continue
        for source in _sources(tensor, outer):
            if carries_gradient(source):
                users[source].append(tensor)
                if source not in reached:
                    reached.add(source)
                    pending.append(source)
    found = reached.intersection(xs)
    pending = list(found)
    while pending:
        for user in users[pending.pop()]:
            if user not in found:
                found.add(user)
                pending.append(user)
    return found
