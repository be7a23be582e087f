"""Dependence analysis of a fused loop: which carries stay in one buffer, and whether iterations can see each other."""

from __future__ import annotations

from eddyflow.compiler.backends.cpu.fusion.producer import expression_args, overwritten_args
from eddyflow.compiler.backends.cpu.liveness import Liveness
from eddyflow.compiler.ir.nodes import Carry, Contract, Effect, Mark, Node, Resize, Update, View, While
from eddyflow.compiler.ir.uses import is_own_row
from eddyflow.compiler.ir.values import REF


def in_place_chain(loop: While, carry: Carry, liveness: Liveness) -> list[Node] | None:
    """The nodes that turn a carry into its next value, if they do so in one buffer that nothing shares."""
    fusion, value = liveness.fusion, carry.next
    chain: list[Node] = []
    while value is not carry.param:
        node = value.node
        if (
            not isinstance(node, (Update, Resize, Contract))
            or node.region is not loop.body
            or not overwritten_args(node)
        ):
            return None
        chain.append(node)
        (value,) = overwritten_args(node)
    members, last = {carry.param, *(link.out for link in chain)}, liveness.last_uses(loop.body)
    for link in chain:
        (base,) = overwritten_args(link)
        if last[base] is not link or (link in fusion.kernels and base in liveness.owners(fusion.kernels[link].reads)):
            return None
    for inner in loop.inner_nodes():
        passed = [result for region in inner.regions for result in region.results]
        if inner not in chain and liveness.runs(inner) and not fusion.is_alias(inner):
            passed += [arg for arg in inner.args if arg not in expression_args(inner)]
        if not members.isdisjoint(liveness.owners(passed)):
            return None
    others = liveness.owners([other.next for other in loop.carries if other is not carry])
    return chain if chain and members.isdisjoint(others) else None


def is_parallel(loop: While, liveness: Liveness) -> bool:
    """Whether no iteration can see another: each has no effect but on its own row of each carry."""
    if loop.independent:
        return True
    nodes = list(loop.body.all_nodes())
    if loop.trips is None or not loop.carries or any(Effect.WRITES_VARIABLE in node.effect for node in nodes):
        return False
    if any(value.dtype == REF for node in nodes for value in (*node.args, *node.outs)):
        return False
    marks = [node for node in nodes if isinstance(node, Mark)]
    if not all(is_own_row(mark.index, loop) for mark in marks) or len({mark.marks for mark in marks}) < len(marks):
        return False
    return all(_keeps_to_own_row(loop, carry, nodes, liveness) for carry in loop.carries)


def _keeps_to_own_row(loop: While, carry: Carry, nodes: list[Node], liveness: Liveness) -> bool:
    chain = in_place_chain(loop, carry, liveness) if carry.param.shape else None
    if chain is None or not all(isinstance(node, Update) for node in chain):
        return False
    members, rows = {carry.param, *(node.out for node in chain)}, set()
    for node in nodes:
        others = node.args
        if isinstance(node, (View, Update)) and node.base in members and not node.terms[0]:
            rows.add(node.starts[0])
            others = others[1:]
        if not members.isdisjoint(others):
            return False
    return len(rows) == 1 and is_own_row(rows.pop(), loop)
