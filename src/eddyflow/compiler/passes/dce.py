"""Dead-code elimination: dropping the nodes, carries and branch results that no output or effect needs.

a, b = for i < n (a = x, b = y) { next a + 1, exp(b) };  return a    =>    a = for i < n (a = x) { next a + 1 }
"""

from __future__ import annotations

from collections.abc import Iterable

from eddyflow.compiler.ir.nodes import Construct, If, Node, Program, Region, While
from eddyflow.compiler.ir.values import Value


def eliminate_dead_code(program: Program) -> None:
    live: set[Value] = set()
    kept: set[Node] = set()
    pending: list[Value] = []
    flows_from: dict[Value, list[Value]] = {}  # For what passes through a construct.

    def need(values: Iterable[Value]) -> None:
        for value in values:
            if value not in live:
                live.add(value)
                pending.append(value)

    def keep(node: Node | None) -> None:
        while node is not None and node not in kept:
            kept.add(node)
            need(node.control_operands() if isinstance(node, Construct) else node.args)
            node = node.region.owner

    need(program.outputs)
    for node in program.all_nodes():
        if node.effect:
            keep(node)
        if isinstance(node, If):
            flows_from.update({merge.result: [merge.if_true, merge.if_false] for merge in node.merges})
        elif isinstance(node, While):
            for carry in node.carries:
                flows_from[carry.result], flows_from[carry.param] = [carry.param], [carry.init, carry.next]
    while pending:
        value = pending.pop()
        need(size for size in value.shape if not isinstance(size, int))
        need(flows_from.get(value, ()))
        keep(value.node or value.region.owner)
    _sweep(program, kept, live)


def _sweep(region: Region, kept: set[Node], live: set[Value]) -> None:
    region.nodes = [node for node in region.nodes if node in kept]
    for node in region.nodes:
        if isinstance(node, If):
            node.merges = [merge for merge in node.merges if merge.result in live]
        elif isinstance(node, While):
            node.carries = [carry for carry in node.carries if carry.param in live]
        for inner in node.regions:
            _sweep(inner, kept, live)
