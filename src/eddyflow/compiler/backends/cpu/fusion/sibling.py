"""Sibling fusion: computing maps of one shape in one kernel with several results, to touch less memory.

kernel { s = a * a };  kernel { x = sin(s + b) };  kernel { y = s < b }    =>    kernel { x, y = ... }
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from eddyflow.compiler.backends.cpu.fusion.expressions import Expander, identity, walk
from eddyflow.compiler.backends.cpu.fusion.producer import Fusion, Kernel, LoopNest, overwritten_args
from eddyflow.compiler.backends.cpu.liveness import Liveness
from eddyflow.compiler.ir import polynomials
from eddyflow.compiler.ir.nodes import Effect, Map, Node, Region
from eddyflow.compiler.ir.values import Value, estimated_count

_MAX_EXPRESSIONS = 80
_MAX_GROWING = 4  # Outside loops, where regions are long, and putting a map off keeps large operands alive.
_MIN_ROW = 16  # Elements. Shorter rows are only quick to go through if all operands run straight on to the next.


@dataclass(eq=False)
class _Group:
    """The maps are put off until the last of them."""

    nodes: list[Node] = field(default_factory=list)
    results: set[Value] = field(default_factory=set)
    reads: set[Value] = field(default_factory=set)
    size: int = 0


def fuse_siblings(fusion: Fusion) -> None:
    liveness, nodes = Liveness(fusion), list(fusion.root.all_nodes())
    regions = [fusion.root, *(region for node in nodes for region in node.regions)]
    groups = [group for region in regions for group in _groups(region, liveness)]
    users: dict[Value, set[Node | None]] = defaultdict(set)
    for node in nodes:
        for value in liveness.touches(node):
            users[value].add(node)
    for value in liveness.owners([value for region in regions for value in region.results]):
        users[value].add(None)
    for group in groups:
        _merge(fusion, group, [node.out for node in group.nodes if users[node.out].difference(group.nodes)])
    for node in (node for group in groups for node in group.nodes[:-1]):
        del fusion.kernels[node]
        fusion.stored.remove(node.out)


def _groups(region: Region, liveness: Liveness) -> list[_Group]:
    fusion = liveness.fusion
    found: list[_Group] = []
    growing: list[_Group] = []
    for node in filter(liveness.runs, region.nodes):
        touched, overwritten = liveness.touches(node), liveness.owners(overwritten_args(node))
        kernel = fusion.kernels.get(node)
        joined = None
        if kernel is not None and isinstance(node, Map) and _is_regular(kernel):
            size = len(list(walk(kernel.nests[0].exprs)))
            joined = next((group for group in growing if _fits(group, node, kernel, size, fusion)), None)
            if joined is None:
                found.append(joined := _Group())
                growing.append(joined)
            joined.nodes.append(node)
            joined.results.add(node.out)
            joined.reads.update(touched)
            joined.size += size
        is_barrier = bool(node.regions) or Effect.WRITES_VARIABLE in node.effect
        growing = [
            group
            for group in (growing if region.in_loop else growing[-_MAX_GROWING:])
            if group is joined
            or (not is_barrier and group.results.isdisjoint(touched) and group.reads.isdisjoint(overwritten))
        ]
    return [group for group in found if len(group.nodes) > 1]


def _is_regular(kernel: Kernel) -> bool:
    """Whether it runs on whole vectors."""
    if kernel.product is not None:
        return False
    (nest,) = kernel.nests
    last = len(nest.domain) - 1
    if estimated_count(nest.domain[last:]) < _MIN_ROW:
        return all(load.address.same(nest.address) for load in kernel.loads)
    return all(
        polynomials.as_int(load.address.get(last, {})) in (0, 1) and not load.address.gathers for load in kernel.loads
    )


def _fits(group: _Group, node: Node, kernel: Kernel, size: int, fusion: Fusion) -> bool:
    if node.out.shape != group.nodes[0].out.shape or group.size + size > _MAX_EXPRESSIONS:
        return False
    owners = [fusion.owner(load.value) for load in kernel.loads]
    return any(owner in group.reads or owner in group.results for owner in owners) and all(
        load.value is owner and load.address.same(kernel.nests[0].address)
        for load, owner in zip(kernel.loads, owners)
        if owner in group.results
    )


def _merge(fusion: Fusion, group: _Group, kept: list[Value]) -> None:
    last = group.nodes[-1]
    expander = Expander(lambda value: fusion.in_memory(value) and value not in group.results)
    index = identity(last.out.shape)
    exprs = [expander.at(value, index) for value in kept]
    nest = LoopNest(last.out.shape, exprs, fusion.kernels[last].nests[0].address)
    fusion.kernels[last] = Kernel([nest], [expr for expr in walk(exprs) if expr.kind == "load"], kept)
