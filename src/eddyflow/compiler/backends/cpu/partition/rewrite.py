"""SPMD partitioning: running a loop once for each part of its batch, so that threads meet only at its end.

    h = for t < n (h: f32[32, 64] = h0) { ... }    =>    whole = empty
                                                         parallel for p < 2 {
                                                             h = for t < n (h: f32[16, 64] = h0[16 * p :]) { ... }
                                                             store whole[16 * p :] set h }

`analysis.py` finds where that is legal, and `choice.py` where it pays.
"""

from __future__ import annotations

from eddyflow.compiler.backends.cpu.cost_model import MIN_PRODUCT_ROWS
from eddyflow.compiler.backends.cpu.partition.analysis import Sharding
from eddyflow.compiler.backends.cpu.partition.choice import best_partition
from eddyflow.compiler.ir import views
from eddyflow.compiler.ir.builder import Insertion, as_index, constant
from eddyflow.compiler.ir.nodes import Assume, Carry, Empty, Map, Node, Reduce, Region, Reshape, Update, View, While
from eddyflow.compiler.ir.uses import Users, only_updates, users_in_loop
from eddyflow.compiler.ir.values import BOOL, I64, Shape, Size, Value, dynamic_sizes, is_outside


def partition_loops(region: Region, threads: int) -> None:
    nodes = []
    for node in region.nodes:
        if isinstance(node, While) and (best := best_partition(node, threads)) is not None:
            nodes += _Partition(node, *best).nodes()
            continue
        for inner in node.regions:
            partition_loops(inner, threads)
        nodes.append(node)
    region.nodes = nodes


class _Partition:
    """Moves a loop into a new one over the parts, which writes each part's results into tensors of the full size."""

    def __init__(self, loop: While, sharding: Sharding, parts: int) -> None:
        self.loop, self.sharding = loop, sharding
        self.before, self.after = Insertion.near(loop), Insertion.near(loop)
        self.count: Size = parts
        for size in dynamic_sizes(list(sharding.sizes)):  # A few rows are better left together.
            scalar = self.before.scalar
            self.count = scalar("max", scalar("min", scalar("div", size, MIN_PRODUCT_ROWS), parts), 1)
            self.count.lo, self.count.hi = 1, parts
        outer = self.outer = Insertion.near(loop).add(While(None, as_index(self.count), as_index(0), loop.region))
        outer.independent = True
        outer.index, outer.count = Value(I64, (), outer.test), Value(I64, (), loop.region, outer)
        self.first, self.last = Insertion(outer.body, loop.source), Insertion(outer.body, loop.source)
        self.spans = {size: self._span(size) for size in sorted(sharding.sizes)}

    def _span(self, size: Size) -> tuple[Value, Size]:
        """This part's start and length."""
        scalar, part = self.first.scalar, self.outer.index
        if isinstance(size, int):
            return scalar("mul", part, size // self.count), size // self.count
        start, stop = (scalar("div", scalar("mul", each, size), self.count) for each in (part, scalar("add", part, 1)))
        length = scalar("sub", stop, start)
        length.lo, length.hi = 0, size.hi
        return start, length

    def _cut(self, shape: Shape, axis: int | None) -> Shape:
        return tuple(self.spans[size][1] if number == axis else size for number, size in enumerate(shape))

    def _window(self, whole: Value, axis: int) -> views.Addressing:
        return views.along(whole.rank, axis, self.spans[whole.shape[axis]][0])

    def nodes(self) -> list[Node]:
        """What runs in the loop's place."""
        loop, body = self.loop, self.outer.body
        inner, users = loop.inner_nodes(), users_in_loop(loop)
        for node in (loop, *inner):
            self._cut_operands_from_outside(node)
        assert loop.trips is not None
        self.after.define(loop.count, Assume(loop.trips))
        loop.count = Value(I64, (), body, loop)
        loop.carries = [carry for carry in loop.carries if self._gather(carry, users)]
        for node in (loop, *inner):
            self._cut_results(node)
            for region in node.regions:
                region.depth += 2
        loop.region = loop.test.parent = body
        body.nodes = [*self.first, loop, *self.last]
        return [*self.before, self.outer, *self.after]

    def _cut_operands_from_outside(self, node: Node) -> None:
        axes = self.sharding.axes
        for use in (*node.uses(), *(use for region in node.regions for use in region.result_uses())):
            if (axis := axes.get(use)) is not None:
                use.set(self.first.view(use.value, self._cut(use.value.shape, axis), self._window(use.value, axis)))
        if isinstance(node, View) and node.out in axes and is_outside(node.base, self.outer.test):
            self._move_starts(node, axes[node.out])

    def _move_starts(self, view: View, axis: int) -> None:
        """Make a view of a tensor from outside begin at this part of the view's `axis`."""
        made = Insertion.near(view)
        for at, pairs in enumerate(view.terms):
            for step in (step for each, step in pairs if each == axis):
                offset = self.first.scalar("mul", self.spans[view.out.shape[axis]][0], step)
                view.starts[at] = made.scalar("add", view.starts[at], offset)
        made.insert_before(view)

    def _cut_results(self, node: Node) -> None:
        if isinstance(node, Update) and node.in_place:
            return
        for value in (*node.outs, *node.params) if isinstance(node, While) else node.outs:
            value.shape = self._cut(value.shape, self.sharding.axes.get(value))

    def _gather(self, carry: Carry, users: Users) -> bool:
        """Make the old loop's result from the parts'. Returns whether the carry is still needed."""
        out, axis = carry.result, self.sharding.axes.get(carry.param)
        carry.result = Value(out.dtype, self._cut(out.shape, axis), self.outer.body, self.loop)
        if axis is None:
            self._gather_uncut(carry, out)
            return True
        whole, chain = self.before.new(Empty(), out.dtype, out.shape), only_updates(self.loop, carry, users)
        self.after.define(out, Reshape(whole))
        if not chain:
            self.last.update(whole, carry.result, self._window(whole, axis), in_place=True)
            return True
        start = carry.init.node
        if not (isinstance(start, View) and isinstance(start.base.node, Empty)):
            self.first.update(whole, carry.init, self._window(whole, axis), in_place=True)
        for update in chain:  # These go straight to the full tensor.
            update.base, update.starts[axis], update.in_place = whole, self.spans[out.shape[axis]][0], True
        return False

    def _gather_uncut(self, carry: Carry, out: Value) -> None:
        """Each part has a share of this result, or else all have the same."""
        each = self.before.new(Empty(), out.dtype, (self.count, *out.shape))
        self.last.update(each, carry.result, [(self.outer.index, ()), *views.whole(out.rank)], in_place=True)
        if carry.param in self.sharding.partial:
            is_first = self.first.scalar("eq", self.outer.index, 0, dtype=BOOL)
            carry.init = self.first.new(
                Map("select", [is_first, carry.init, constant(0, out.dtype)]), out.dtype, out.shape
            )
            self.after.define(out, Reduce("add", each, (0,)))
        else:
            self.after.view(each, out.shape, [(0, ()), *views.whole(out.rank)], out)
