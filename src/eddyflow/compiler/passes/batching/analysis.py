"""Legality: which of a loop's nodes can be computed ahead of it, for many iterations at once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from eddyflow.compiler.ir import nodes
from eddyflow.compiler.ir.builder import as_index
from eddyflow.compiler.ir.high_level import Convolution, ConvolutionToInput, HighLevel, MatMul, Scan
from eddyflow.compiler.ir.nodes import Check, If, Node, Region, Update, View, While
from eddyflow.compiler.ir.uses import operands
from eddyflow.compiler.ir.values import REF, Value, is_outside, is_static

_PLAIN = (nodes.Map, nodes.Iota, nodes.Pack, nodes.Reshape, nodes.Concat, nodes.Reduce, nodes.Assume, MatMul, Scan)


def reach(node: View | Update, axis: int) -> tuple[int, int]:
    """How far before and after its start the node goes, along an axis of the base. The part's shape is static."""
    shape = node.out.shape if isinstance(node, View) else node.value.shape
    assert is_static(shape)
    spans = [step * (shape[part_axis] - 1) for part_axis, step in node.terms[axis]]
    return -sum(span for span in spans if span < 0), sum(span for span in spans if span > 0)


class Ahead:
    """`nodes` are those of the body that need nothing from an earlier iteration. `varying` depend on its number."""

    def __init__(self, loop: While) -> None:
        self.loop = loop
        self.varying: set[Value] = {loop.index}
        self._mark_varying(loop.body)
        self.nodes: list[Node] = []
        known = {loop.index}
        for node in loop.body.nodes:
            needed = [value for value in operands(node) if value.region in (loop.test, loop.body)]
            if not isinstance(node, Check) and known.issuperset(needed) and self._has_batched_form(node):
                self.nodes.append(node)
                known.update(node.outs)

    def leading_to(self, ends: Iterable[Node]) -> list[Node]:
        """`ends` and the nodes that they need, in order."""
        needed: set[Node | None] = set(ends)
        for node in reversed(self.nodes):
            if node in needed:
                needed.update(value.node for value in operands(node))
        return [node for node in self.nodes if node in needed]

    def is_guarded(self, node: Node) -> bool:
        """Whether it is safe only after a check, or in a branch, within the loop."""
        return node.barrier.depth >= self.loop.test.depth

    def _mark_varying(self, region: Region) -> None:
        varying = self.varying
        for node in region.nodes:
            if isinstance(node, While):
                self._mark_loop(node)
            elif isinstance(node, If):
                for arm in node.arms:
                    self._mark_varying(arm)
                for merge in node.merges:
                    if not varying.isdisjoint((node.predicate, merge.if_true, merge.if_false)):
                        varying.add(merge.result)
            elif not varying.isdisjoint(node.args):
                varying.update(node.outs)

    def _mark_loop(self, loop: While) -> None:
        count = -1
        while count != len(self.varying):
            count = len(self.varying)
            self._mark_varying(loop.body)
            for carry in loop.carries:
                if not self.varying.isdisjoint((carry.init, carry.next)):
                    self.varying.update((carry.param, carry.result))

    def _has_batched_form(self, node: Node) -> bool:
        if isinstance(node, Check):
            return True  # The batch leaves it out.
        if not all(self._has_fixed_type(value) for value in (*node.args, *node.outs)):
            return False
        if isinstance(node, While):
            is_uniform = node.trips is not None and node.trips not in self.varying and not node.test.nodes
            return is_uniform and all(map(self._has_batched_form, node.body.nodes))
        if isinstance(node, If):
            # If iterations differ in the arm that they take, both are computed, so they must be cheap.
            is_heavy = any(isinstance(inner, (HighLevel, While)) for inner in node.inner_nodes())
            if node.predicate in self.varying and is_heavy:
                return False
            return all(self._has_batched_form(inner) for arm in node.arms for inner in arm.nodes)
        if isinstance(node, (View, Update)):
            return not self.is_guarded(node) or _can_be_clamped(node)
        if self.is_guarded(node) and not _all_static([*node.args, *node.outs]):
            return False  # The check may be that two sizes are equal.
        if isinstance(node, (Convolution, ConvolutionToInput)):
            return node.filter not in self.varying
        return isinstance(node, _PLAIN) or (isinstance(node, nodes.Empty) and not node.zeroed)

    def _has_fixed_type(self, value: Value) -> bool:
        """Only a batch of a static shape has a known cost in memory."""
        if value.dtype == REF or 0 in value.shape:
            return False
        if value in self.varying:
            return is_static(value.shape)
        return all(is_outside(size, self.loop.test) for size in value.shape)


def _all_static(values: Sequence[Value]) -> bool:
    return all(is_static(value.shape) for value in values)


def _can_be_clamped(node: View | Update) -> bool:
    """Whether there is sure to be some start on each axis for which the part lies within the base."""
    if not _all_static([node.out if isinstance(node, View) else node.value]):
        return False
    return all(sum(reach(node, axis)) < as_index(size).lo for axis, size in enumerate(node.base.shape))
