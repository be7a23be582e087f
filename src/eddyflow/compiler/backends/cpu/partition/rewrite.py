"""Running a loop once for each part of its independent rows (see `rows.py`), so that threads meet only at its end.

The parts depend on the machine and not on the number of threads in use, and so do the results.
"""

from __future__ import annotations

from eddyflow.compiler.backends.cpu.partition.analysis import Rows, inner_nodes, passed
from eddyflow.compiler.backends.cpu.partition.choice import MIN_ROWS, best_cut
from eddyflow.compiler.ir import views
from eddyflow.compiler.ir.builder import constant
from eddyflow.compiler.ir.control_flow import is_outside
from eddyflow.compiler.ir.nodes import BOOL, I64, Node, Region, Shape, Size, Value, dynamic_sizes
from eddyflow.compiler.ir.uses import NewNodes, Users, only_updates, users_in_loop


def split_loops(region: Region, cores: int) -> None:
    nodes = []
    for node in region.nodes:
        best = best_cut(node, cores) if node.op == "while" else None
        for inner in node.regions if best is None else ():
            split_loops(inner, cores)
        nodes += [node] if best is None else _Split(node, *best).nodes()
    region.nodes = nodes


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
            self.count = scalar("max", scalar("min", scalar("div", size, MIN_ROWS), parts), 1)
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
        inner, users = inner_nodes(loop), users_in_loop(loop)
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
