"""Moving one axis of a loop's tensors to the end, as from [particle, 3] to [3, particle], so that vectors are full.

Any choice of axes gives the same answer: where two nodes disagree, a transposing view goes between them.
`orders.py` decides whether a choice pays.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from eddyflow.compiler.backends.cpu.fusion.producer import overlaps
from eddyflow.compiler.ir import polynomials
from eddyflow.compiler.ir.control_flow import is_outside
from eddyflow.compiler.ir.nodes import Node, Shape, Value, is_static
from eddyflow.compiler.ir.uses import NewNodes

Order = tuple[int, ...]  # A tensor's original axes, in the order that it now has them.


def reshaped_from(old: Shape, new: Shape, axis: int) -> int | None:
    """The axis of `old` that a reshape leaves whole, as `axis` of `new`."""

    def rows_before(shape: Shape, axis: int) -> polynomials.Poly:
        return reduce(polynomials.multiply, map(polynomials.of, shape[:axis]), polynomials.of(1))

    wanted = rows_before(new, axis)
    return next((at for at, size in enumerate(old) if size == new[axis] and rows_before(old, at) == wanted), None)


def _plain(rank: int) -> Order:
    return tuple(range(rank))


def _ending_in(axis: int | None, rank: int) -> Order:
    return tuple(sorted(range(rank), key=lambda each: each == axis))


def _ordered(items: Sequence[Any], order: Order) -> tuple[Any, ...]:
    return tuple(items[axis] for axis in order)


def _transposed(made: NewNodes, value: Value, old: Order, new: Order, out: Value | None = None) -> Value:
    if old == new:
        return value
    shape = tuple(value.shape[old.index(axis)] for axis in new)
    if value.op == "empty" and out is None:
        return made.new("empty", [], value.dtype, shape)
    return made.view(value, shape, [(0, [(new.index(axis), 1)]) for axis in old], out)


def _varies(value: Value, axis: int) -> bool:
    if value.op != "view":
        return True
    base, *starts = value.node.args
    return any(
        start.shape or (axis in dict(pairs) and _varies(base, at))
        for at, (start, pairs) in enumerate(zip(starts, value.node.attrs["terms"]))
    )


class Turn:
    """Changes a loop in place. `chosen` gives the axis that should come last, for the tensors that have one."""

    def __init__(self, loop: Node, chosen: dict[Value, int]) -> None:
        self.loop, self.chosen = loop, chosen
        self.orders: dict[Value, Order] = {}
        self.copies: dict[tuple[Value, int], Value] = {}
        self.copies_unknown_size = False  # Whether iterations now copy a tensor whose size only the run knows.
        self.before, after = NewNodes.near(loop), NewNodes.near(loop)
        self._while(loop, self.before)
        for at, out in enumerate(loop.outs):
            if (order := self._order(out)) != (plain := _plain(out.rank)):
                loop.outs[at] = Value(out.dtype, out.shape, loop.region, loop)
                out.shape = self._original_shape(out)
                _transposed(after, loop.outs[at], order, plain, out)
        self.nodes = [*self.before, loop, *after]

    def _order(self, value: Value) -> Order:
        return self.orders.get(value) or _plain(value.rank)

    def _original_shape(self, value: Value) -> Shape:
        return tuple(value.shape[self._order(value).index(axis)] for axis in range(value.rank))

    def _wanted(self, value: Value) -> Order:
        return _ending_in(self.chosen.get(value), value.rank)

    def _turn(self, value: Value, order: Order) -> Order:
        self.orders[value], value.shape = order, _ordered(value.shape, order)
        return order

    # Operands

    def _operand(self, made: NewNodes, value: Value, order: Order, axis: int | None) -> Value:
        """`value` in this order, for a kernel that has vectors along `axis`."""
        if not value.shape:
            return value
        if not is_outside(value, self.loop.regions[0]):
            return _transposed(made, value, self._order(value), order)
        value = value if axis is None else self._copied(value, axis)
        return _transposed(self.before, value, self._order(value), order)

    def _stored(self, made: NewNodes, value: Value, order: Order | None = None) -> Value:
        """The same for a node that needs it in memory. By default, in its original order."""
        order = order or _plain(value.rank)
        self.copies_unknown_size |= (
            made is not self.before and order != self._order(value) and not is_static(value.shape)
        )
        return _transposed(made, value, self._order(value), order)

    def _copied(self, value: Value, axis: int) -> Value:
        """A tensor from outside, read from a copy that is contiguous along `axis`."""
        if (value, axis) not in self.copies:
            found, made = value, self.before
            if value.op == "view":
                (base, *starts), terms = value.node.args, value.node.attrs["terms"]
                at = next((at for at, pairs in enumerate(terms) if (axis, 1) in pairs), None)
                if at is not None and (copy := self._copied(base, at)) is not base:
                    found = made.new("view", [copy, *starts], value.dtype, value.shape, terms=terms)
            elif any(size != 1 for size in value.shape[axis + 1 :]):
                plain, order = _plain(value.rank), _ending_in(axis, value.rank)
                turned = _transposed(made, value, plain, order)
                found = _transposed(made, made.new("reshape", [turned], value.dtype, turned.shape), order, plain)
            self.copies[value, axis] = found
        return self.copies[value, axis]

    # Nodes

    def _regions(self, node: Node, results: Sequence[Sequence[Order | None]]) -> None:
        for region, orders in zip(node.regions, results):
            made = NewNodes(region, node.attrs["source"])
            for inner in region.nodes:
                made.source = inner.attrs["source"]
                getattr(self, f"_{inner.op}", self._other)(inner, made)
                made.append(inner)
            region.results = [self._stored(made, value, order) for value, order in zip(region.results, orders)]
            region.nodes = list(made)

    def _while(self, node: Node, made: NewNodes) -> None:
        test = node.regions[0]
        orders = [self._turn(param, self._wanted(param)) for param in test.params[1:]]
        node.args[2:] = [self._stored(made, start, order) for start, order in zip(node.args[2:], orders)]
        self._regions(node, [[None] * len(test.results), orders])
        for out, order in zip(node.outs[1:], orders):
            self._turn(out, order)

    def _if(self, node: Node, made: NewNodes) -> None:
        self._regions(node, 2 * [[self._turn(out, self._wanted(out)) for out in node.outs]])

    def _other(self, node: Node, made: NewNodes) -> None:
        node.args = [self._stored(made, arg) for arg in node.args]

    def _empty(self, node: Node, made: NewNodes) -> None:
        self._turn(node.out, self._wanted(node.out))

    def _resize(self, node: Node, made: NewNodes) -> None:
        if self.chosen.get(node.out):  # The first axis has to stay first.
            self._turn(node.out, self._wanted(node.out))
        node.args[0] = self._stored(made, node.args[0], self._order(node.out))

    def _reshape(self, node: Node, made: NewNodes) -> None:
        (x,), out, axis = node.args, node.out, None
        if out in self.chosen:
            axis = reshaped_from(self._original_shape(x), out.shape, self.chosen[out])
        if axis is not None:
            self._turn(out, self._wanted(out))
        node.args = [self._stored(made, x, _ending_in(axis, x.rank))]

    def _map(self, node: Node, made: NewNodes) -> None:
        order = self._turn(node.out, self._wanted(node.out))
        node.args = [self._operand(made, arg, order, self.chosen.get(node.out)) for arg in node.args]

    def _concat(self, node: Node, made: NewNodes) -> None:
        self._map(node, made)
        node.attrs["axis"] = self._order(node.out).index(node.attrs["axis"])

    def _view(self, node: Node, made: NewNodes) -> None:
        order = self._turn(node.out, self._wanted(node.out))
        self._address(node, made, 1, order, self.chosen.get(node.out))

    def _update(self, node: Node, made: NewNodes) -> None:
        base, value, *starts = node.args
        original = self._original_shape(value)
        # Elements that may land on one place must be written in their original order.
        collide = any(start.shape or overlaps(pairs, original) for start, pairs in zip(starts, node.attrs["terms"]))
        axis = None if collide else self.chosen.get(value)
        order = _ending_in(axis, value.rank)
        node.args[0] = self._stored(made, base, self._turn(node.out, self._wanted(node.out)))
        node.args[1] = self._operand(made, value, order, axis)
        self._address(node, made, 2, order, axis)

    def _address(self, node: Node, made: NewNodes, first_start: int, order: Order, axis: int | None) -> None:
        base_order = self._order(node.out if node.op == "update" else node.args[0])
        starts = _ordered(node.args[first_start:], base_order)
        node.args[first_start:] = [self._operand(made, start, order, axis) for start in starts]
        node.attrs["terms"] = tuple(
            tuple((order.index(each), step) for each, step in pairs)
            for pairs in _ordered(node.attrs["terms"], base_order)
        )

    def _reduce(self, node: Node, made: NewNodes) -> None:
        (x,), axes = node.args, node.attrs["axes"]
        order, kept = self._wanted(x), [axis for axis in range(x.rank) if axis not in axes]
        node.args = [self._operand(made, x, order, self.chosen.get(x))]
        node.attrs["axes"] = tuple(sorted(map(order.index, axes)))
        self._turn(node.out, tuple(kept.index(axis) for axis in order if axis in kept))

    def _contract(self, node: Node, made: NewNodes) -> None:
        (a, b), kept = node.args, node.out.rank
        axis = self.chosen.get(a)
        if axis is None or axis == kept - 1:
            node.args = [self._operand(made, each, _plain(a.rank), axis) for each in (a, b)]
        elif axis < kept and not _varies(b, self._order(b).index(axis)):
            order = (*self._turn(node.out, _ending_in(axis, kept)), *range(kept, a.rank))
            node.args = [self._operand(made, each, order, axis) for each in (b, a)]
        else:
            order = _ending_in(axis, a.rank)
            factors = [self._operand(made, each, order, axis) for each in (a, b)]
            product = made.new("map", factors, a.dtype, factors[0].shape, fn="mul")
            axes = tuple(sorted(map(order.index, range(kept, a.rank))))
            node.op = "reshape" if all(product.shape[each] == 1 for each in axes) else "reduce"
            node.args, node.attrs = [product], {"source": node.attrs["source"], "fn": "add", "axes": axes}
            self._turn(node.out, _ending_in(axis, kept))
