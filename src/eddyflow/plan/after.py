"""`eddyflow.run_after`: all the effects of a step wait, and not only its last op."""

from __future__ import annotations

from collections import defaultdict

from eddyflow.graph import Graph, Operation, edges
from eddyflow.plan.order import edges_within_blocks, outwards
from eddyflow.plan.prune import Needs, Node


def delay_steps(graph: Graph, needs: Needs) -> bool:
    """Make the effects that only a `second` needs wait for its `first`. Returns whether there were any."""
    firsts_of: dict[Operation, list[Operation]] = defaultdict(list)
    for second, first in edges.ordered_steps(graph):
        if second in needs.nodes and first in needs.nodes:
            firsts_of[second].append(first)
    delayed = False
    for second, firsts in firsts_of.items():
        shared = Needs(firsts, needs.fed).nodes
        own = [needs.nodes[key] for key in Needs([second], needs.fed).nodes if key in needs.nodes and key not in shared]
        effects = [node for node in own if _is_effect(node)]
        for first in firsts if effects else ():
            for node in _free_to_wait(effects, needs.nodes[first], needs):
                node.sources.append(needs.nodes[first])
                delayed = True
    return delayed


def _is_effect(node: Node) -> bool:
    return node.variable is not None or node.op.definition.effect or node.op.definition.has_state


def _free_to_wait(effects: list[Node], first: Node, needs: Needs) -> list[Node]:
    """Those of `effects` that need not precede `first`, as they must if they share a loop with something that does."""
    sources: dict[Node, list[Node]] = defaultdict(list)
    for source, waiters in edges_within_blocks(needs.nodes).items():
        for waiter in waiters:
            sources[waiter].append(source)
    holders = {holder for _, holder in outwards(first, first.block, needs.nodes)}
    earlier: set[Node] = set()
    pending = list(holders)
    while pending:
        found = set(sources[pending.pop()]) - earlier
        earlier |= found
        pending += found
    return [
        node for node in effects if earlier.isdisjoint(holder for _, holder in outwards(node, node.block, needs.nodes))
    ]
