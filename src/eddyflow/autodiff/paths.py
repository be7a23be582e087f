"""Which tensors lie on a differentiable path from the xs to the ys."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from eddyflow.autodiff.rules import carries_gradient, is_differentiable
from eddyflow.graph import Block, Loop, Role, Tensor
from eddyflow.graph.clone import recorded_construct


def _sources(tensor: Tensor, outer: set[Block]) -> Sequence[Tensor]:
    """Where the tensor's gradient goes. Following a carry round its loop finds the fixpoint."""
    op, position = tensor.op, tensor.value_index
    if op.definition.role is Role.LOOP_PARAM:
        loop, position = op.block.owner, op.attrs["position"]
        if op.block in outer or not isinstance(loop, Loop):
            return ()  # A gradient asked for inside a body concerns that iteration alone.
        return loop.op.inputs[position], loop.body.results[position]
    if op.definition.role is Role.LOOP:
        return op.construct.params[position : position + 1] if op.construct.back_prop else ()
    if op.definition.role is Role.BRANCH:
        return [block.results[position] for block in op.construct.blocks]
    if op.definition.role is Role.TAPE:
        return op.inputs if getattr(op.attrs["construct"], "back_prop", True) else ()
    return op.inputs if is_differentiable(op) else ()


def _all_sources(tensor: Tensor, outer: set[Block]) -> Sequence[Tensor]:
    """All that a tensor depends on, whether or not a gradient could go there."""
    op = tensor.op
    if op.construct is None and op.definition.role is not Role.LOOP_PARAM:
        return op.inputs
    if isinstance(op.construct, Loop):
        return [*op.construct.params[tensor.value_index : tensor.value_index + 1], op.construct.predicate]
    return [*_sources(tensor, outer), *op.inputs]


def _differentiable_sources(tensor: Tensor, outer: set[Block]) -> Sequence[Tensor]:
    if not carries_gradient(tensor):
        return ()
    return [source for source in _sources(tensor, outer) if carries_gradient(source)]


class Paths:
    """`reached` holds what the ys depend on, and `between` those of them that depend on an x.

    `outer` holds the blocks around the ys. `users` leads from each reached tensor to the next ones towards the ys.
    """

    def __init__(
        self,
        xs: Iterable[Tensor],
        ys: Iterable[Tensor],
        stops: set[Tensor],
        outer: set[Block],
        sources: Callable[[Tensor, set[Block]], Sequence[Tensor]] = _differentiable_sources,
    ) -> None:
        self.stops, self.outer = stops, outer
        self.users: dict[Tensor, list[Tensor]] = defaultdict(list)
        self.reached = set(ys)
        pending = list(self.reached)
        while pending:
            tensor = pending.pop()
            for source in () if tensor in stops else sources(tensor, outer):
                self.users[source].append(tensor)
                if source not in self.reached:
                    self.reached.add(source)
                    pending.append(source)
        self.between = self.reached.intersection(xs)
        pending = list(self.between)
        while pending:
            for user in self.users[pending.pop()]:
                if user not in self.between:
                    self.between.add(user)
                    pending.append(user)


def stopped_in_loops(xs: Sequence[Tensor], ys: Sequence[Tensor], paths: Paths) -> set[Tensor]:
    """Those xs, with no path to the ys, whose gradient TensorFlow gives as zeros and not as None.

    Once a loop has a gradient, it gives one to each carry that the ys depend on in any way, as through `stop_gradient`.
    """
    loops = {loop for loop in map(_loop_giving, paths.reached) if loop is not None} if xs else set()
    if not loops:
        return set()
    related = Paths(xs, ys, paths.stops, paths.outer, _all_sources).between
    results = [tensor for loop in loops for tensor in (*loop.params, *loop.tapes.values()) if tensor in related]
    return Paths(xs, filter(carries_gradient, results), paths.stops, paths.outer).between.intersection(xs)


def _loop_giving(tensor: Tensor) -> Loop | None:
    """The differentiable loop of which the tensor is a result or a tape."""
    construct = tensor.op.construct or recorded_construct(tensor.op)
    return construct if isinstance(construct, Loop) and construct.back_prop else None
