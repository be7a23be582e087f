"""Finding the rows of a loop's tensors that never meet, as the examples of a batch do.

Each node ties axes of its operands to axes of its result. A set of tied axes can be cut into equal parts,
and the loop run on each part alone, if no node reads across any of them. A sum along such an axis is allowed
too, as long as the partial sums are only added up.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from eddyflow.compiler.backends.cpu.fusion.producer import reduced_axes
from eddyflow.compiler.ir import polynomials, views
from eddyflow.compiler.ir.control_flow import is_outside
from eddyflow.compiler.ir.nodes import REF, Node, Shape, Value, dynamic_sizes

Axis = tuple[Any, int]  # A holder (see `Ties.holder`), and one of its axes.
_MAX_TRIED = 4  # Sets of axes. A smaller one would leave most of the work to be done again by every part.


@dataclass
class Rows:
    """One way to cut a loop."""

    axes: dict[Any, int]  # By holder.
    sizes: set[Any]
    partial: set[Value]  # Each part has only its own share of these sums.


def inner_nodes(loop: Node) -> list[Node]:
    return [node for region in loop.regions for node in region.all_nodes()]


def passed(construct: Node) -> Iterator[tuple[Value, list[tuple[list[Value], int]]]]:
    """Each carry or branch result, and the places (a list and a position) that it comes from or goes to."""
    if construct.op == "if":
        for at, out in enumerate(construct.outs):
            yield out, [(arm.results, at) for arm in construct.regions]
    elif construct.op == "while":
        test, body = construct.regions
        for at, param in enumerate(test.params[1:]):
            yield param, [(construct.args, at + 2), (body.results, at), (construct.outs, at + 1)]


def independent_rows(loop: Node) -> Iterator[Rows]:
    nodes, test = inner_nodes(loop), loop.regions[0]
    if not loop.attrs["counted"] or any(node.op in ("mark", "write", "host") for node in nodes):
        return
    if any(value.dtype == REF for node in (loop, *nodes) for value in (*node.args, *node.outs)):
        return
    if not all(is_outside(size, test) for param in test.params for size in dynamic_sizes(param.shape)):
        return
    ties = Ties(loop, nodes)
    for members in sorted(ties.groups(), key=len, reverse=True)[:_MAX_TRIED]:
        axes, sizes = dict(members), {ties.sizes[member] for member in members}
        known = all(type(size) is int for size in sizes)
        if len(axes) == len(members) and (known or (len(sizes) == 1 and is_outside(min(sizes), test))):
            summed = {node.out for node, axis in ties.sums if axes.get(axis[0]) == axis[1]}
            partial = _partial_sums(loop, nodes, summed)
            if partial is not None and partial.isdisjoint(axes):
                yield Rows(axes, sizes, partial)


class Groups:
    """Sets of axes that are tied together."""

    def __init__(self) -> None:
        self._parents: dict[Any, Any] = {}

    def members(self) -> list[Any]:
        return list(self._parents)

    def root(self, axis: Axis | None) -> Axis | None:
        while (parent := self._parents.setdefault(axis, axis)) != axis:
            self._parents[axis] = self._parents[parent]
            axis = self._parents[axis]
        return axis

    def tie(self, a: Axis, b: Axis | None) -> None:
        self._parents[self.root(a)] = self.root(b)


class Ties(Groups):
    """An axis that is read across is tied to None."""

    def __init__(self, loop: Node, nodes: Sequence[Node]) -> None:
        super().__init__()
        self.loop = loop
        self.sizes: dict[Axis, Any] = {}
        self.sums: list[tuple[Node, Axis]] = []
        for node in (loop, *nodes):
            for value, places in passed(node):
                for values, at in places[: 2 if node is loop else 3]:
                    self._tie_all(self._own(value), self._used(values, at))
            if node.outs and node.op not in ("if", "while"):
                self._node(node)

    def groups(self) -> list[list[Axis]]:
        found = defaultdict(list)
        for axis in self.sizes:
            found[self.root(axis)].append(axis)
        return [members for root, members in found.items() if root != self.root(None)]

    def _tie_all(self, a: Sequence[Axis], b: Sequence[Axis | None]) -> None:
        for pair in zip(a, b):
            self.tie(*pair)

    def _forbid(self, axes: Sequence[Axis]) -> None:
        self._tie_all(axes, [None] * len(axes))

    def _own(self, value: Value, holder: Any = None) -> list[Axis]:
        axes = [(value if holder is None else holder, axis) for axis in range(value.rank)]
        self.sizes.update(zip(axes, value.shape))
        return axes

    @staticmethod
    def holder(loop: Node, values: list[Value], at: int) -> Any:
        """A tensor of the loop is cut as a whole. One from outside is cut anew for each place that uses it."""
        return (id(values), at) if is_outside(values[at], loop.regions[0]) else values[at]

    def _used(self, values: list[Value], at: int) -> list[Axis]:
        return self._own(values[at], self.holder(self.loop, values, at))

    def _node(self, node: Node) -> None:
        out = self._own(node.out)
        if node.op == "view":
            is_fixed = is_outside(node.args[0], self.loop.regions[0])
            self._addressed(node, out, None if is_fixed else self._own(node.args[0]), 1)
            return
        args = [self._used(node.args, at) for at in range(len(node.args))]
        if node.op == "update":
            self._tie_all(out, args[0])
            self._addressed(node, args[1], out, 2)
        elif node.op in ("map", "concat"):
            for arg in args:
                self._tie_all(out, arg)
            self._forbid([out[node.attrs["axis"]]] if node.op == "concat" else [])
        elif node.op in ("reduce", "contract"):
            self._reduced(node, out, args)
        elif node.op == "reshape":
            before, after = _by_rows_before(node.args[0].shape, args[0]), _by_rows_before(node.out.shape, out)
            for axes, others in ((before, after), (after, before)):
                for rows, group in axes.items():
                    self._tie_all(group[-1:], others.get(rows, [None])[-1:])
        elif node.op != "empty" or node.attrs.get("zeroed"):
            self._forbid([axis for axes in (*map(self._own, node.outs), *args) for axis in axes])

    def _reduced(self, node: Node, out: list[Axis], args: list[list[Axis]]) -> None:
        gone = [args[0][axis] for axis in reduced_axes(node)]
        self._tie_all(out, [axis for axis in args[0] if axis not in gone])
        if node.op == "contract":
            self._tie_all(*args)
            self._forbid(out[-1:])  # Vectors lie along it.
        if node.attrs.get("fn", "add") == "add":
            self.sums += [(node, axis) for axis in gone]
        else:
            self._forbid(gone)

    def _addressed(self, node: Node, part: list[Axis], base: list[Axis] | None, first_start: int) -> None:
        """`part` is a view's result or an update's value. A `base` of None is not cut: the starts move instead."""
        terms, shape = node.attrs["terms"], tuple(map(self.sizes.get, part))
        walked = [axis for pairs in terms for axis, _ in pairs]
        for number, pairs in enumerate(terms):
            start, followed = node.args[first_start + number], [part[axis] for axis, _ in pairs]
            self._tie_all(self._used(node.args, first_start + number), part)
            if base is None:
                self._forbid(followed if start.shape else [])
                continue
            major = _major_axis(start, pairs, shape, self.sizes[base[number]])
            whole = None if major is None or walked.count(major) > 1 else part[major]
            self.tie(base[number], whole)
            self._forbid([axis for axis in followed if axis != whole])
        if node.op == "update":
            self._forbid([axis for number, axis in enumerate(part) if number not in walked])


def _major_axis(start: Value, pairs: Any, shape: Shape, size: Any) -> int | None:
    """The axis whose equal parts address equal parts of a base axis of this size, if there is one."""
    if not pairs or start.const is None or start.shape or start.const != 0:
        return None
    *minor, (major, step) = sorted(pairs, key=lambda pair: pair[1])
    if any(each < 0 or type(shape[axis]) is not int for axis, each in minor):
        return None
    fills = polynomials.multiply(polynomials.of(shape[major]), {(): step}) == polynomials.of(size)
    return major if fills and sum(each * (shape[axis] - 1) for axis, each in minor) < step else None


def _by_rows_before(shape: Shape, axes: list[Axis]) -> dict[Any, list[Axis]]:
    """Two shapes of one buffer are cut alike along axes that have the same product of sizes before them."""
    found: dict[Any, list[Axis]] = defaultdict(list)
    rows: polynomials.Poly = {(): 1}
    for size, axis in zip(shape, axes):
        if size != 1:
            found[frozenset(rows.items())].append(axis)
            rows = polynomials.multiply(rows, polynomials.of(size))
    return found


def _partial_sums(loop: Node, nodes: Sequence[Node], summed: set[Value]) -> set[Value] | None:
    """All that follows from the sums, or None unless adding up the parts' results gives the true one."""
    partial, count = set(summed), 0
    links = [
        (value, [values[at] for values, at in places]) for node in (loop, *nodes) for value, places in passed(node)
    ]
    plain = [node for node in nodes if node.op not in ("if", "while")]
    while count != (count := len(partial)):
        partial.update(out for node in plain if not partial.isdisjoint(node.args) for out in node.outs)
        for value, others in links:
            if value in partial or not partial.isdisjoint(others[:2]):
                partial.update([value, *others[2:]])
    if not all(
        _is_linear(node, partial) and summed.isdisjoint(node.outs) for node in plain if partial.intersection(node.args)
    ):
        return None
    for node in (loop, *nodes):
        deciding = (
            [*node.args[:2], *node.regions[0].results] if node.op == "while" else node.args[:1] * (node.op == "if")
        )
        if not partial.isdisjoint(deciding):
            return None
        for value, places in passed(node):
            sources = [values[at] for values, at in places[node is loop : 2]]  # One part takes the loop's start.
            if value in partial and not _are_shares(sources, partial):
                return None
    return partial


def _number(value: Value) -> Any:
    same = views.filler(value)
    return None if same is None or same.const is None else same.const.item()


def _are_shares(values: Sequence[Value], partial: set[Value]) -> bool:
    return all(value in partial or _number(value) == 0 for value in values)


def _is_linear(node: Node, partial: set[Value]) -> bool:
    fn, args = node.attrs.get("fn"), node.args
    if node.op in ("view", "update"):
        count = 1 + (node.op == "update")
        adds = node.attrs.get("mode", "set") in ("set", "add")
        return adds and _are_shares(args[:count], partial) and partial.isdisjoint(args[count:])
    if node.op == "map" and fn in ("mul", "div") and node.out.dtype.kind == "f":
        factor = _number(args[fn == "div" or args[0] in partial])
        return bool(factor) and math.isfinite(factor)
    adds = fn in ("add", "sub", "neg") or node.op in ("reshape", "concat", "pack")
    return adds and _are_shares(args, partial)
