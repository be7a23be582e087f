"""Having a loop write its results where they end up, if all that follows is to join, transpose or reverse them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from eddyflow.compiler.ir import views
from eddyflow.compiler.ir.nodes import REF, Node, Region, Shape, Value, dynamic_sizes, estimated_count, is_static
from eddyflow.compiler.ir.uses import NewNodes, Users, only_updates, users_in

_MIN_RUN = 8  # Elements. It is slow to scatter shorter rows.


@dataclass
class _Filled:
    """A tensor that starts empty and is only ever written: the values that stand for it, and the writes."""

    values: list[Value] = field(default_factory=list)
    updates: list[Node] = field(default_factory=list)

    def reshape(self, shape: Shape) -> None:
        for value in self.values:
            value.shape = shape


def place_results(root: Region) -> None:
    users = users_in(root)
    for loop in [node for node in root.all_nodes() if node.op == "while"]:
        for at, (start, out) in enumerate(zip(loop.args[2:], loop.outs[1:])):
            is_blank = start.op == "empty" and not start.node.attrs.get("zeroed") and len(users[start]) == 1
            if is_blank and out.dtype != REF and (chain := only_updates(loop, at, users)) and _are_plain(chain):
                param = loop.regions[0].params[at + 1]
                _follow(_Filled([start, param, *(node.out for node in chain), out], chain), users)


def _are_plain(updates: Sequence[Node]) -> bool:
    return not any(start.shape for update in updates for start in update.args[2:])


def _follow(filled: _Filled, users: Users) -> None:
    while len(users[value := filled.values[-1]]) == 1:
        (node,) = users[value]
        if node is None or node.region is not value.region or not _sizes_come_first(node, filled.values[0]):
            return
        if node.op == "concat" and is_static(tuple(part.shape[node.attrs["axis"]] for part in node.args[:-1])):
            _join(filled, node)
            users.update({part: [None, None] for part in node.args})  # The others stay where they are.
        elif node.op == "view" and _is_returned(node.out, users) and (moves := _moves(node)) is not None:
            _rearrange(filled, node, moves)
        else:
            return
        filled.values.append(node.out)


def _is_returned(value: Value, users: Users) -> bool:
    """Any other user would read through the view at no cost."""
    user, *others = users[value]
    return not others and (user is None or (user.op == "view" and _is_returned(user.out, users)))


def _sizes_come_first(node: Node, start: Value) -> bool:
    return len(node.outs) == 1 and all(size.number < start.number for size in dynamic_sizes(node.out.shape))


def _join(filled: _Filled, concat: Node) -> None:
    axis, own, after = concat.attrs["axis"], filled.values[-1], NewNodes.near(concat)
    starts = [sum(part.shape[axis] for part in concat.args[:at]) for at in range(len(concat.args))]
    for update in filled.updates:
        made = NewNodes.near(update)
        update.args[2 + axis] = made.scalar("add", update.args[2 + axis], starts[concat.args.index(own)])
        made.insert_before(update)
    filled.reshape(concat.out.shape)
    for part, start in zip(concat.args, starts):
        if part is not own:
            filled.values.append(after.update(filled.values[-1], part, views.along(part.rank, axis, start)))
    filled.updates += after
    after.define(concat.out, "reshape", filled.values[-1:])
    after.replace(concat)


def _moves(view: Node) -> list[tuple[int, int]] | None:
    """For each axis of the base: its place in the view and its direction, if the view shows every element once."""
    (base, *starts), shape = view.args, view.out.shape
    if base.rank != len(shape) or any(len(pairs) != 1 for pairs in view.attrs["terms"]):
        return None
    moves = [pairs[0] for pairs in view.attrs["terms"]]
    if sorted(axis for axis, _ in moves) != list(range(base.rank)):
        return None
    if any(
        start.shape or abs(step) != 1 or shape[to] != size for start, (to, step), size in zip(starts, moves, base.shape)
    ):
        return None
    kept = list(takewhile(lambda axis: moves[axis] == (axis, 1), reversed(range(base.rank))))
    return moves if base.rank == 1 or estimated_count(tuple(shape[axis] for axis in kept)) >= _MIN_RUN else None


def _rearrange(filled: _Filled, view: Node, moves: Sequence[tuple[int, int]]) -> None:
    for update in filled.updates:
        made, addressing = NewNodes.near(update), {}
        for start, pairs, (to, step) in zip(update.args[2:], update.attrs["terms"], moves):
            moved = start if step == 1 else made.scalar("sub", made.scalar("sub", view.out.shape[to], 1), start)
            addressing[to] = moved, tuple((axis, each * step) for axis, each in pairs)
        update.args[2:], update.attrs["terms"] = zip(*(addressing[to] for to in range(len(moves))))
        made.insert_before(update)
    filled.reshape(view.out.shape)
    view.op, view.args = "reshape", view.args[:1]
