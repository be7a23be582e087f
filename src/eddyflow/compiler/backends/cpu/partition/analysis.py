"""Sharding propagation: finding the axes along which a loop's tensors never mix, as with the examples of a batch.

Each node ties axes of its operands to axes of its result. A set of tied axes can be cut into equal parts,
and the loop run on each part alone, if no node reads across any of them. A sum along such an axis is allowed
too, as long as the partial sums are only added up (see `partial_sums.py`).
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from eddyflow.compiler.backends.cpu.partition.partial_sums import partial_sums
from eddyflow.compiler.ir import polynomials as poly
from eddyflow.compiler.ir.nodes import (
    Concat,
    Construct,
    Contract,
    Effect,
    Empty,
    Map,
    Node,
    Reduce,
    Reshape,
    Update,
    Use,
    View,
    While,
)
from eddyflow.compiler.ir.values import REF, Shape, Size, Value, dynamic_sizes, is_outside, is_static
from eddyflow.compiler.union_find import UnionFind

# A tensor of the loop is cut as a whole. One from outside is cut anew for each place that uses it.
Holder = Value | Use
Axis = tuple[Holder, int]

_MAX_TRIED = 4  # Sets of axes. A smaller one would leave most of the work to be done again by every part.


@dataclass
class Sharding:
    """One way to cut a loop."""

    axes: dict[Holder, int]
    sizes: set[Size]
    partial: set[Value]  # Each part has only its own share of these sums.


def holder_of(use: Use, loop: While) -> Holder:
    return use if is_outside(use.value, loop.test) else use.value


def shardings(loop: While) -> Iterator[Sharding]:
    nodes = loop.inner_nodes()
    if loop.trips is None or any(node.effect & (Effect.CHANGES_OPERAND | Effect.WRITES_VARIABLE) for node in nodes):
        return
    if any(value.dtype == REF for node in (loop, *nodes) for value in (*node.args, *node.outs)):
        return
    if not all(is_outside(size, loop.test) for param in loop.params for size in dynamic_sizes(param.shape)):
        return
    ties = _Ties(loop, nodes)
    for members in sorted(ties.groups(), key=len, reverse=True)[:_MAX_TRIED]:
        axes, sizes = dict(members), list({ties.sizes[member] for member in members})
        if len(axes) == len(members) and (is_static(sizes) or (len(sizes) == 1 and is_outside(sizes[0], loop.test))):
            summed = {node.out for node, (holder, axis) in ties.sums if axes.get(holder) == axis}
            partial = partial_sums(loop, nodes, summed)
            if partial is not None and partial.isdisjoint(axes):
                yield Sharding(axes, set(sizes), partial)


class _Ties:
    """The sets of axes that must be cut alike. An axis that is read across is tied to None."""

    def __init__(self, loop: While, nodes: Sequence[Node]) -> None:
        self.loop = loop
        self.sizes: dict[Axis, Size] = {}
        self.sums: list[tuple[Node, Axis]] = []
        self._sets: UnionFind[Axis | None] = UnionFind()
        for node in (loop, *nodes):
            if isinstance(node, Construct):
                self._construct(node)
            elif node.outs:
                self._node(node)

    def groups(self) -> list[list[Axis]]:
        found = defaultdict(list)
        for axis in self.sizes:
            found[self._sets.find(axis)].append(axis)
        return [members for root, members in found.items() if root != self._sets.find(None)]

    def _tie(self, a: Sequence[Axis], b: Sequence[Axis | None]) -> None:
        for pair in zip(a, b):
            self._sets.union(*pair)

    def _forbid(self, axes: Iterable[Axis]) -> None:
        for axis in axes:
            self._sets.union(axis, None)

    def _own(self, value: Value, holder: Holder | None = None) -> list[Axis]:
        axes = [(value if holder is None else holder, axis) for axis in range(value.rank)]
        self.sizes.update(zip(axes, value.shape))
        return axes

    def _used(self, use: Use) -> list[Axis]:
        return self._own(use.value, holder_of(use, self.loop))

    def _construct(self, node: Construct) -> None:
        for passed in node.passed:
            for use in passed.sources:
                self._tie(self._own(passed.value), self._used(use))
            if node is not self.loop:
                self._tie(self._own(passed.value), self._own(passed.result))

    def _node(self, node: Node) -> None:
        out = self._own(node.out)
        if isinstance(node, View):
            self._addressed(node, out, None if is_outside(node.base, self.loop.test) else self._own(node.base))
            return
        args = list(map(self._used, node.uses()))
        match node:
            case Update():
                base, value, *_ = args
                self._tie(out, base)
                self._addressed(node, value, out)
            case Map() | Concat():
                for arg in args:
                    self._tie(out, arg)
                self._forbid([out[node.axis]] if isinstance(node, Concat) else [])
            case Reduce() | Contract():
                self._reduced(node, out, args)
            case Reshape():
                before, after = _by_rows_before(node.x.shape, args[0]), _by_rows_before(node.out.shape, out)
                for axes, others in ((before, after), (after, before)):
                    for rows, group in axes.items():
                        self._sets.union(group[-1], others[rows][-1] if rows in others else None)
            case Empty(zeroed=False):
                pass
            case _:
                self._forbid([axis for axes in (*map(self._own, node.outs), *args) for axis in axes])

    def _reduced(self, node: Reduce | Contract, out: list[Axis], args: list[list[Axis]]) -> None:
        gone = [args[0][axis] for axis in node.axes]
        self._tie(out, [axis for axis in args[0] if axis not in gone])
        if isinstance(node, Contract):
            self._tie(*args)
            self._forbid(out[-1:])  # Vectors lie along it.
        if isinstance(node, Contract) or node.fn == "add":
            self.sums += [(node, axis) for axis in gone]
        else:
            self._forbid(gone)

    def _addressed(self, node: View | Update, part: list[Axis], base: list[Axis] | None) -> None:
        """`part` is a view's result or an update's value. A `base` of None is not cut: the starts move instead."""
        shape = tuple(self.sizes[axis] for axis in part)
        walked = [axis for pairs in node.terms for axis, _ in pairs]
        for number, (start, pairs) in enumerate(zip(node.starts, node.terms)):
            followed = [part[axis] for axis, _ in pairs]
            self._tie(self._used(Use(node, "starts", number)), part)
            if base is None:
                self._forbid(followed if start.shape else [])
                continue
            major = _major_axis(start, pairs, shape, self.sizes[base[number]])
            whole = None if major is None or walked.count(major) > 1 else part[major]
            self._sets.union(base[number], whole)
            self._forbid([axis for axis in followed if axis != whole])
        if isinstance(node, Update):
            self._forbid([axis for number, axis in enumerate(part) if number not in walked])


def _major_axis(start: Value, pairs: Sequence[tuple[int, int]], shape: Shape, size: Size) -> int | None:
    """The axis whose equal parts address equal parts of a base axis of this size, if there is one."""
    if not pairs or start.const is None or start.shape or start.const != 0:
        return None
    *minor, (major, step) = sorted(pairs, key=lambda pair: pair[1])
    minor_sizes = [shape[axis] for axis, _ in minor]
    if any(each < 0 for _, each in minor) or not is_static(minor_sizes):
        return None
    fills = poly.multiply(poly.of(shape[major]), {(): step}) == poly.of(size)
    return major if fills and sum(each * (n - 1) for (_, each), n in zip(minor, minor_sizes)) < step else None


def _by_rows_before(shape: Shape, axes: list[Axis]) -> dict[Hashable, list[Axis]]:
    """Two shapes of one buffer are cut alike along axes that have the same product of sizes before them."""
    found: dict[Hashable, list[Axis]] = {}
    rows: poly.Poly = {(): 1}
    for size, axis in zip(shape, axes):
        if size != 1:
            found.setdefault(frozenset(rows.items()), []).append(axis)
            rows = poly.multiply(rows, poly.of(size))
    return found
