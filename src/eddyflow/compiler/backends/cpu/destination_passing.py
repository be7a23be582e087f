"""Destination passing: a loop writes its results where they end up, if all that follows is to join or reorder them.

ys = for i < 9 (t: f32[9] = empty) { next update t[i] set y }       ys = for i < 9 (t: f32[10] = empty) {
z = concat first, ys                                          =>            next update t[i + 1] set y }
                                                                    z = update ys[0] set first
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from eddyflow.compiler.ir import views
from eddyflow.compiler.ir.builder import Insertion
from eddyflow.compiler.ir.nodes import Concat, Empty, Node, Program, Reshape, Update, View, While
from eddyflow.compiler.ir.uses import Users, only_updates, users_in
from eddyflow.compiler.ir.values import REF, Shape, Value, dynamic_sizes, estimated_count, is_static

_MIN_RUN = 8  # Elements. It is slow to scatter shorter rows.


@dataclass
class _Destination:
    """A tensor that starts empty and is only ever written: the values that stand for it, and the writes."""

    values: list[Value]
    updates: list[Update]

    def reshape(self, shape: Shape) -> None:
        for value in self.values:
            value.shape = shape


def pass_destinations(program: Program) -> None:
    users = users_in(program)
    for loop in program.all_of(While):
        for carry in loop.carries:
            start = carry.init.node
            if not isinstance(start, Empty) or start.zeroed or len(users[carry.init]) > 1 or carry.init.dtype == REF:
                continue
            chain = only_updates(loop, carry, users)
            if chain and not any(start.shape for update in chain for start in update.starts):
                _follow(
                    _Destination([carry.init, carry.param, *(node.out for node in chain), carry.result], chain), users
                )


def _follow(destination: _Destination, users: Users) -> None:
    while len(users[value := destination.values[-1]]) == 1:
        (node,) = users[value]
        if node is None or node.region is not value.region or not _sizes_come_first(node, destination.values[0]):
            return
        if isinstance(node, Concat) and is_static([part.shape[node.axis] for part in node.parts[:-1]]):
            _join(destination, node)
            users.update({part: [None, None] for part in node.parts})  # The others stay where they are.
        elif isinstance(node, View) and _is_returned(node.out, users) and (moves := _moves(node)) is not None:
            _rearrange(destination, node, moves)
        else:
            return
        destination.values.append(node.out)


def _is_returned(value: Value, users: Users) -> bool:
    """Any other user would read through the view at no cost."""
    user, *others = users[value]
    return not others and (user is None or (isinstance(user, View) and _is_returned(user.out, users)))


def _sizes_come_first(node: Node, start: Value) -> bool:
    return len(node.outs) == 1 and all(_precedes(size, start) for size in dynamic_sizes(node.out.shape))


def _precedes(size: Value, start: Value) -> bool:
    """An earlier number is not enough: a pass may have put the node of `start` before nodes that are older."""
    if size.number > start.number:
        return False
    if size.node is None or start.node is None or size.node.region is not start.node.region:
        return True
    nodes = start.node.region.nodes
    return nodes.index(size.node) < nodes.index(start.node)


def _join(destination: _Destination, concat: Concat) -> None:
    axis, own, after = concat.axis, destination.values[-1], Insertion.near(concat)
    starts = [sum(part.shape[axis] for part in concat.parts[:at]) for at in range(len(concat.parts))]
    for update in destination.updates:
        made = Insertion.near(update)
        update.starts[axis] = made.scalar("add", update.starts[axis], starts[concat.parts.index(own)])
        made.insert_before(update)
    destination.reshape(concat.out.shape)
    for part, start in zip(concat.parts, starts):
        if part is not own:
            destination.values.append(after.update(destination.values[-1], part, views.along(part.rank, axis, start)))
    destination.updates += [node for node in after if isinstance(node, Update)]
    after.define(concat.out, Reshape(destination.values[-1]))
    after.replace(concat)


def _moves(view: View) -> list[tuple[int, int]] | None:
    """For each axis of the base: its place in the view and its direction, if the view shows every element once."""
    base, shape = view.base, view.out.shape
    if base.rank != len(shape) or any(len(pairs) != 1 for pairs in view.terms):
        return None
    moves = [pairs[0] for pairs in view.terms]
    if sorted(axis for axis, _ in moves) != list(range(base.rank)):
        return None
    for start, (to, step), size in zip(view.starts, moves, base.shape):
        if start.shape or abs(step) != 1 or shape[to] != size:
            return None
    kept = list(takewhile(lambda axis: moves[axis] == (axis, 1), reversed(range(base.rank))))
    return moves if base.rank == 1 or estimated_count([shape[axis] for axis in kept]) >= _MIN_RUN else None


def _rearrange(destination: _Destination, view: View, moves: Sequence[tuple[int, int]]) -> None:
    for update in destination.updates:
        made, starts, terms = Insertion.near(update), {}, {}
        for start, pairs, (to, step) in zip(update.starts, update.terms, moves):
            starts[to] = start if step == 1 else made.scalar("sub", made.scalar("sub", view.out.shape[to], 1), start)
            terms[to] = tuple((axis, each * step) for axis, each in pairs)
        update.starts = [starts[to] for to in range(len(moves))]
        update.terms = tuple(terms[to] for to in range(len(moves)))
        made.insert_before(update)
    destination.reshape(view.out.shape)
    made = Insertion.near(view)
    made.define(view.out, Reshape(view.base))
    made.replace(view)
