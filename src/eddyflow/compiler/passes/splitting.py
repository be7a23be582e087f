"""Running a loop once for each part of its independent rows (see `rows.py`), so that threads meet only at its end.

The parts depend on the machine and not on the number of threads in use, and so do the results.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from eddyflow.compiler.core import views
from eddyflow.compiler.core.builder import as_index, constant
from eddyflow.compiler.core.ir import BOOL, I64, Node, Region, Shape, Size, Value, dynamic_sizes
from eddyflow.compiler.core.regions import is_outside
from eddyflow.compiler.passes.liveness import COSTLY, UNKNOWN_SIZE, estimated_count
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
    # Unsplit, threads would share each large kernel.
    least = 0.9 * sum(min(cost, cost / cores + _MEETING) * times for cost, times in costs)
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


class _Nodes(list[Node]):
    """Nodes made in order, with none of the builder's merging and moving."""

    def __init__(self, region: Region, source: Any) -> None:
        self.region, self.source = region, source

    def define(self, value: Value, op: str, args: Sequence[Size], **attrs: Any) -> Value:
        node = Node(op, list(map(as_index, args)), {**attrs, "source": self.source}, self.region)
        node.outs, value.node = [value], node
        self.append(node)
        return value

    def new(self, op: str, args: Sequence[Size], dtype: Any = I64, shape: Shape = (), **attrs: Any) -> Value:
        return self.define(Value(dtype, shape, self.region), op, args, **attrs)

    def view(self, value: Value, base: Value, addressing: views.Addressing) -> Value:
        starts, terms = views.normalized(value.shape, addressing)
        return self.define(value, "view", [base, *starts], terms=terms)

    def write(self, base: Value, value: Value, addressing: views.Addressing) -> None:
        starts, terms = views.normalized(value.shape, addressing)
        self.new("update", [base, value, *starts], base.dtype, base.shape, terms=terms, mode="set", in_place=True)


class _Split:
    """Moves a loop into a new one over the parts, which writes each part's results into tensors of the full size."""

    def __init__(self, loop: Node, rows: Rows, parts: int) -> None:
        self.loop, self.rows, self.parts, self.home = loop, rows, parts, loop.region
        self.test = Region("test", self.home)
        self.body = Region("body", self.test)
        self.number = Value(I64, (), self.test)
        self.test.params, self.number.lo, self.number.hi = [self.number], 0, parts - 1
        source = loop.attrs["source"]
        self.before, self.after = _Nodes(self.home, source), _Nodes(self.home, source)
        self.first, self.last = _Nodes(self.body, source), _Nodes(self.body, source)
        self.count: Size = parts
        for size in dynamic_sizes(tuple(rows.sizes)):  # A few rows are better left together.
            wanted = self.before.new("map", [self.before.new("map", [size, _MIN_ROWS], fn="div"), parts], fn="min")
            self.count = self.before.new("map", [wanted, 1], fn="max")
            self.count.lo, self.count.hi = 1, parts
        self.spans = {size: self._span(size) for size in sorted(rows.sizes)}

    def _span(self, size: Size) -> tuple[Value, Size]:
        """This part's start and length."""
        new = self.first.new
        if type(size) is int:
            return new("map", [self.number, size // self.parts], fn="mul"), size // self.parts
        start, stop = (
            new("map", [new("map", [number, size], fn="mul"), self.count], fn="div")
            for number in (self.number, new("map", [self.number, 1], fn="add"))
        )
        length = new("map", [stop, start], fn="sub")
        length.lo, length.hi = 0, size.hi
        return start, length

    def _cut(self, shape: Shape, axis: int | None) -> Shape:
        return tuple(self.spans[size][1] if number == axis else size for number, size in enumerate(shape))

    def _window(self, whole: Value, axis: int) -> views.Addressing:
        return views.along(whole.rank, axis, self.spans[whole.shape[axis]][0])

    def _part(self, whole: Value, axis: int) -> Value:
        part = Value(whole.dtype, self._cut(whole.shape, axis), self.body)
        return self.first.view(part, whole, self._window(whole, axis))

    def _move_starts(self, node: Node, axis: int) -> None:
        """Make a view of a tensor from outside begin at this part of the view's `axis`."""
        made = _Nodes(node.region, node.attrs["source"])
        for at, pairs in enumerate(node.attrs["terms"], 1):
            for step in (step for each, step in pairs if each == axis):
                offset = self.first.new("map", [self.spans[node.out.shape[axis]][0], step], fn="mul")
                node.args[at] = made.new("map", [node.args[at], offset], fn="add")
        position = node.region.nodes.index(node)
        node.region.nodes[position:position] = made

    def nodes(self) -> list[Node]:
        loop, (test, body), axes = self.loop, self.loop.regions, self.rows.axes
        inner = inner_nodes(loop)
        places = [values for node in (loop, *inner) for values in (node.args, *(r.results for r in node.regions))]
        uses = Counter(value for values in places for value in values)
        for values in places:
            for at, value in enumerate(values):
                if (axis := axes.get((id(values), at))) is not None:
                    values[at] = self._part(value, axis)
        for node in inner:
            if node.op == "view" and node.out in axes and is_outside(node.args[0], self.test):
                self._move_starts(node, axes[node.out])
        self.after.define(loop.outs[0], "assume", [loop.args[1]])
        loop.outs[0] = Value(I64, (), self.body, loop)
        kept = [at for at in range(len(body.results)) if self._carry(at, uses)]
        for values, offset in ((loop.args, 2), (body.results, 0), (test.params, 1), (loop.outs, 1)):
            values[offset:] = [values[offset + at] for at in kept]
        for node in (loop, *inner):
            for value in {*node.outs, *(carry for carry, _ in passed(node))}:
                value.shape = value.shape if node.attrs.get("in_place") else self._cut(value.shape, axes.get(value))
            for region in node.regions:
                region.depth += 2
        loop.region = test.parent = self.body
        self.body.nodes = [*self.first, loop, *self.last]
        attrs = {"name": None, "counted": True, "independent": True, "source": loop.attrs["source"]}
        outer = Node("while", [as_index(0), as_index(self.count)], attrs, self.home)
        outer.regions, outer.outs = (self.test, self.body), [Value(I64, (), self.home, outer)]
        return [*self.before, outer, *self.after]

    def _carry(self, at: int, uses: Counter[Value]) -> bool:
        """Make the old loop's output from the parts'. Returns whether the carry is still needed."""
        loop = self.loop
        param, start, out = loop.regions[0].params[at + 1], loop.args[at + 2], loop.outs[at + 1]
        axis = self.rows.axes.get(param)
        own = loop.outs[at + 1] = Value(out.dtype, self._cut(out.shape, axis), self.body, loop)
        if axis is None:
            each = self.before.new("empty", [], out.dtype, (self.count, *out.shape))
            self.last.write(each, own, [(self.number, ()), *views.whole(out.rank)])
            if param in self.rows.partial:
                is_first = self.first.new("map", [self.number, 0], BOOL, fn="eq")
                zero = constant(0, out.dtype)
                loop.args[at + 2] = self.first.new("map", [is_first, start, zero], out.dtype, out.shape, fn="select")
                self.after.define(out, "reduce", [each], fn="add", axes=(0,))
            else:
                self.after.view(out, each, [(0, ()), *views.whole(out.rank)])
            return True
        whole = self.before.new("empty", [], out.dtype, out.shape)
        self.after.define(out, "reshape", [whole])
        chain = self._only_updates(at, uses)
        if not chain:
            self.last.write(whole, own, self._window(whole, axis))
            return True
        if start.node.args[0].op != "empty":
            self.first.write(whole, start, self._window(whole, axis))
        for node in chain:
            node.args[2 + axis], node.args[0] = self.spans[out.shape[axis]][0], whole
            node.attrs["in_place"] = True
        return False

    def _only_updates(self, at: int, uses: Counter[Value]) -> list[Node]:
        """The updates of a carry that is never read, such as a tape. They can go straight to the full tensor."""
        test, body = self.loop.regions
        value, chain = body.results[at], []
        while value.op == "update" and value.region is body and uses[value] == 1:
            chain.append(value.node)
            value = value.node.args[0]
        return chain if value is test.params[at + 1] and uses[value] == 1 else []
