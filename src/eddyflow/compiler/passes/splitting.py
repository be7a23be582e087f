"""Running a loop once for each part of its independent rows (see `rows.py`), so that threads meet only at its end.

The parts depend on the machine and not on the number of threads in use, and so do the results.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from eddyflow.compiler.core import views
from eddyflow.compiler.core.builder import constant
from eddyflow.compiler.core.ir import (
    BOOL,
    I64,
    UNKNOWN_SIZE,
    Node,
    Region,
    Shape,
    Size,
    Value,
    dynamic_sizes,
    estimated_count,
)
from eddyflow.compiler.core.regions import is_outside
from eddyflow.compiler.passes.editing import NewNodes, Users, only_updates, users_in
from eddyflow.compiler.passes.liveness import COSTLY
from eddyflow.compiler.passes.rewrites import operands
from eddyflow.compiler.passes.rows import Rows, Ties, independent_rows, inner_nodes, passed

# Estimates, in cycles.
_MIN_WORK = 200_000  # Of a whole loop.
_MEETING = 15_000  # For threads to share one kernel, with moving its data between their caches.
_CACHED_BYTES = 4096  # A larger tensor is slower to go through.

_MAX_PARTS = 256
_MIN_ROWS = 4


def split_loops(region: Region, cores: int) -> None:
    nodes = []
    for node in region.nodes:
        best = _best_cut(node, cores) if node.op == "while" else None
        for inner in node.regions if best is None else ():
            split_loops(inner, cores)
        nodes += [node] if best is None else _Split(node, *best).nodes()
    region.nodes = nodes


def _users(loop: Node) -> Users:
    test, body = loop.regions
    users = users_in(body)
    for value in (value for node in test.nodes for value in operands(node)):
        users[value].append(None)
    return users


# Whether to split


def _trips(loop: Node) -> int:
    count = loop.args[1].const if loop.attrs["counted"] else None
    return UNKNOWN_SIZE if count is None else int(count)


def _kernels(loop: Node) -> list[tuple[Node, int]]:
    """The nodes that compute or move tensors, and how often each runs."""

    def within(construct: Node, times: int) -> Iterator[tuple[Node, int]]:
        times *= _trips(construct) if construct.op == "while" else 1
        for node in (node for region in construct.regions for node in region.nodes):
            if node.regions:
                yield from within(node, times)
            elif node.outs and node.op not in ("view", "reshape", "empty"):
                yield node, times

    return list(within(loop, 1))


def _cycles(node: Node, rows: Rows | None, parts: int, loop: Node) -> float:
    """For one part."""
    at = {"reduce": 0, "contract": 0, "update": 1}.get(node.op)
    value = node.out if at is None else node.args[at]
    if not value.shape:
        return 2
    axis = None if rows is None else rows.axes.get(value if at is None else Ties.holder(loop, node.args, at))
    sizes: list[float] = [estimated_count((size,)) for size in value.shape]
    if axis is not None:
        sizes[axis] /= parts
    if node.op == "contract":
        # A few rows do not repay reading the other operand, and each part of a sum writes the whole result.
        walked = {number for pairs in node.args[1].node.attrs["terms"] for number, _ in pairs}
        height = math.prod(size for number, size in enumerate(sizes[: node.out.rank]) if number not in walked)
        depth = math.prod(sizes[node.out.rank :])
        return (
            10 + math.prod(sizes) * max(_MIN_ROWS / max(height, 1), 1 + 2 / max(depth, 1)) * value.dtype.itemsize / 64
        )
    size = math.prod(sizes) * value.dtype.itemsize
    return 5 + max(size / 32, 1) * (
        (8 if node.attrs.get("fn") in COSTLY else 0) + (1 if size <= _CACHED_BYTES else 1.5)
    )


def possible_cuts(loop: Node, cores: int) -> Iterator[tuple[Rows, int]]:
    for rows in independent_rows(loop):
        if dynamic_sizes(tuple(rows.sizes)):
            yield rows, min(cores, 4)
        else:
            most = min(min(rows.sizes) // 2, _MAX_PARTS)  # Kernels expect no new size of 1.
            yield from ((rows, parts) for parts in range(2, most + 1) if math.gcd(*rows.sizes) % parts == 0)


def _best_cut(loop: Node, cores: int) -> tuple[Rows, int] | None:
    kernels = _kernels(loop)
    costs = [(_cycles(node, None, 1, loop), times) for node, times in kernels]
    if sum(cost * times for cost, times in costs) < _MIN_WORK:
        return None
    users = _users(loop)
    if all(only_updates(loop, at, users) for at in range(len(loop.outs) - 1)):
        return None  # Threads can share its iterations.
    # Unsplit, threads would share each large kernel, with some of its data in the wrong cache.
    least = 0.9 * sum(min(cost, 1.3 * cost / cores + _MEETING) * times for cost, times in costs)
    best = None
    for rows, parts in possible_cuts(loop, cores):
        each = sum(_cycles(node, rows, parts, loop) * times for node, times in kernels)
        totals = sum(estimated_count(value.shape) for value in rows.partial.intersection(loop.outs))
        cost = each * -(-parts // cores) + parts * totals / 2
        if cost < least and not _cuts_vectors(kernels, rows, parts):
            best, least = (rows, parts), 0.95 * cost
    return best


def _cuts_vectors(kernels: Sequence[tuple[Node, int]], rows: Rows, parts: int) -> bool:
    """Whether a matrix would be left with short rows."""
    return any(
        estimated_count(value.shape[axis:]) < 64 * parts and estimated_count(value.shape[:axis]) > 4
        for node, _ in kernels
        for value in {"update": [], "reduce": node.args}.get(node.op, node.outs)
        if (axis := rows.axes.get(value)) is not None
    )


# Splitting


class _Split:
    """Moves a loop into a new one over the parts, which writes each part's results into tensors of the full size."""

    def __init__(self, loop: Node, rows: Rows, parts: int) -> None:
        self.loop, self.rows = loop, rows
        self.test = Region("test", loop.region)
        self.body = Region("body", self.test)
        self.number = Value(I64, (), self.test)
        self.test.params = [self.number]
        self.before, self.after = NewNodes.near(loop), NewNodes.near(loop)
        self.first, self.last = (NewNodes(self.body, loop.attrs["source"]) for _ in range(2))
        self.count: Size = parts
        for size in dynamic_sizes(tuple(rows.sizes)):  # A few rows are better left together.
            scalar = self.before.scalar
            self.count = scalar("max", scalar("min", scalar("div", size, _MIN_ROWS), parts), 1)
            self.count.lo, self.count.hi = 1, parts
        self.spans = {size: self._span(size) for size in sorted(rows.sizes)}

    def _span(self, size: Size) -> tuple[Value, Size]:
        """This part's start and length."""
        scalar = self.first.scalar
        if type(size) is int:
            return scalar("mul", self.number, size // self.count), size // self.count
        start, stop = (
            scalar("div", scalar("mul", number, size), self.count)
            for number in (self.number, scalar("add", self.number, 1))
        )
        length = scalar("sub", stop, start)
        length.lo, length.hi = 0, size.hi
        return start, length

    def _cut(self, shape: Shape, axis: int | None) -> Shape:
        return tuple(self.spans[size][1] if number == axis else size for number, size in enumerate(shape))

    def _window(self, whole: Value, axis: int) -> views.Addressing:
        return views.along(whole.rank, axis, self.spans[whole.shape[axis]][0])

    def _move_starts(self, view: Node, axis: int) -> None:
        """Make a view of a tensor from outside begin at this part of the view's `axis`."""
        made = NewNodes.near(view)
        for at, pairs in enumerate(view.attrs["terms"], 1):
            for step in (step for each, step in pairs if each == axis):
                offset = self.first.scalar("mul", self.spans[view.out.shape[axis]][0], step)
                view.args[at] = made.scalar("add", view.args[at], offset)
        made.insert_before(view)

    def nodes(self) -> list[Node]:
        loop, (test, body), axes = self.loop, self.loop.regions, self.rows.axes
        inner, users = inner_nodes(loop), _users(loop)
        for node in (loop, *inner):
            for values in (node.args, *(region.results for region in node.regions)):
                for at, value in enumerate(values):
                    if (axis := axes.get((id(values), at))) is not None:
                        values[at] = self.first.view(value, self._cut(value.shape, axis), self._window(value, axis))
            if node.op == "view" and node.out in axes and is_outside(node.args[0], self.test):
                self._move_starts(node, axes[node.out])
        self.after.define(loop.outs[0], "assume", [loop.args[1]])
        loop.outs[0] = Value(I64, (), self.body, loop)
        kept = [at for at in range(len(body.results)) if self._carry(at, users)]
        for values, offset in ((loop.args, 2), (body.results, 0), (test.params, 1), (loop.outs, 1)):
            values[offset:] = [values[offset + at] for at in kept]
        for node in (loop, *inner):
            for value in () if node.attrs.get("in_place") else {*node.outs, *(carry for carry, _ in passed(node))}:
                value.shape = self._cut(value.shape, axes.get(value))
            for region in node.regions:
                region.depth += 2
        outer = NewNodes.near(loop)
        outer.new("while", [0, self.count], name=None, counted=True, independent=True)
        outer[0].regions = self.test, self.body
        loop.region = test.parent = self.body
        self.body.nodes = [*self.first, loop, *self.last]
        return [*self.before, *outer, *self.after]

    def _carry(self, at: int, users: Users) -> bool:
        """Make the old loop's output from the parts'. Returns whether the carry is still needed."""
        loop = self.loop
        param, start, out = loop.regions[0].params[at + 1], loop.args[at + 2], loop.outs[at + 1]
        axis = self.rows.axes.get(param)
        own = loop.outs[at + 1] = Value(out.dtype, self._cut(out.shape, axis), self.body, loop)
        if axis is None:
            each = self.before.new("empty", [], out.dtype, (self.count, *out.shape))
            self.last.update(each, own, [(self.number, ()), *views.whole(out.rank)], in_place=True)
            if param in self.rows.partial:
                choice = [self.first.scalar("eq", self.number, 0, dtype=BOOL), start, constant(0, out.dtype)]
                loop.args[at + 2] = self.first.new("map", choice, out.dtype, out.shape, fn="select")
                self.after.define(out, "reduce", [each], fn="add", axes=(0,))
            else:
                self.after.view(each, out.shape, [(0, ()), *views.whole(out.rank)], out)
            return True
        whole, chain = self.before.new("empty", [], out.dtype, out.shape), only_updates(loop, at, users)
        self.after.define(out, "reshape", [whole])
        if not chain:
            self.last.update(whole, own, self._window(whole, axis), in_place=True)
        elif start.node.args[0].op != "empty":
            self.first.update(whole, start, self._window(whole, axis), in_place=True)
        for node in chain:  # These go straight to the full tensor.
            node.args[0], node.args[2 + axis] = whole, self.spans[out.shape[axis]][0]
            node.attrs["in_place"] = True
        return not chain
