"""Liveness of buffers after fusion: which each node touches, and which node is the last to need one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from eddyflow.compiler.backends.cpu import cost_model
from eddyflow.compiler.backends.cpu.fusion.producer import Fusion, expression_args, is_lazy_kind
from eddyflow.compiler.ir.nodes import HostCall, Node, Region, Update, While
from eddyflow.compiler.ir.values import REF, Value, estimated_count, static_count


def has_buffer(value: Value) -> bool:
    return bool(value.shape) or value.dtype == REF


class Liveness:
    def __init__(self, fusion: Fusion) -> None:
        self.fusion = fusion
        self.touches, self.work = cache(self._touches), cache(self._work)

    def owners(self, values: Sequence[Value]) -> list[Value]:
        return [self.fusion.owner(value) for value in values if has_buffer(value)]

    def runs(self, node: Node) -> bool:
        """False for a node that is computed inside others."""
        return node not in self.fusion.absorbed and (not is_lazy_kind(node) or node.out in self.fusion.stored)

    def _touches(self, node: Node) -> list[Value]:
        """The buffers from outside the node that must be alive while it runs."""
        if self.fusion.is_alias(node):
            return self.owners(node.outs)
        kernel = self.fusion.kernels.get(node)
        if kernel is not None:
            fused = expression_args(node)
            direct = [arg for arg in node.args if arg not in fused or (arg.dtype == REF and self.fusion.in_memory(arg))]
            if isinstance(node, Update):
                direct.append(node.base)
            return list(dict.fromkeys(self.owners(direct + kernel.reads)))
        found = self.owners(node.args) if self.runs(node) else []
        for region in node.regions:
            inner = self.owners(region.results) + [value for each in region.nodes for value in self.touches(each)]
            found += [value for value in inner if value.region.depth <= node.region.depth]
        return list(dict.fromkeys(found))

    def last_uses(self, region: Region) -> dict[Value, Node | None]:
        """The last node to touch each buffer, or None for one that the region's results need."""
        last: dict[Value, Node | None] = {value: node for node in region.nodes for value in self.touches(node)}
        last.update(dict.fromkeys(self.owners(region.results)))
        return last

    def _work(self, node: Node) -> int:
        """Roughly, the cycles of a node with all that is fused into it or lies inside it."""
        kernel = self.fusion.kernels.get(node)
        if kernel is not None:
            return 2 + sum(
                estimated_count(nest.domain) * cost_model.element_work(nest) // cost_model.FINE for nest in kernel.nests
            )
        inner = [sum(map(self.work, region.nodes)) for region in node.regions]
        if isinstance(node, While):
            return (2 + sum(inner)) * cost_model.trips(node)
        if inner:
            return 1 + max(inner)
        return cost_model.COSTLY_SCALAR if cost_model.is_costly(node) and self.runs(node) else 1

    def is_bounded(self, node: Node) -> bool:
        """Whether `work` is more than a guess."""
        if isinstance(node, HostCall) or (isinstance(node, While) and node.known_trips is None):
            return False
        kernel = self.fusion.kernels.get(node)
        if kernel is not None:
            return all(static_count(nest.domain) is not None for nest in kernel.nests)
        return all(self.is_bounded(each) for region in node.regions for each in region.nodes)
