"""The order within each block: data and control edges first, then creation order."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from eddyflow.graph import Block
from eddyflow.plan.prune import Node
from eddyflow.plan.sink import parent_of


def is_reordered(nodes: dict[Any, Node]) -> bool:
    """Whether an edge was added against creation order."""
    return any(control._id > node.op._id for node in nodes.values() for control in node.op.control_inputs)


def order(nodes: dict[Any, Node], reordered: bool) -> dict[Block, list[Node]]:
    by_block: dict[Block, list[Node]] = defaultdict(list)
    for node in sorted(nodes.values(), key=lambda node: node.position):
        by_block[node.block].append(node)
    if reordered:
        waiters = edges_within_blocks(nodes)
        by_block.update({block: _sorted(members, waiters) for block, members in by_block.items()})
    return by_block


def outwards(node: Node, block: Block, nodes: dict[Any, Node]) -> Iterator[tuple[Block, Node]]:
    """Each block around a node, with the node or construct that holds it there."""
    while block is not None:
        yield block, node
        if block.owner is not None:
            node = nodes[block.owner.op]
        block = parent_of(block, nodes)


def edges_within_blocks(nodes: dict[Any, Node]) -> dict[Node, list[Node]]:
    waiters: dict[Node, list[Node]] = defaultdict(list)

    def link(waiter: Node, block: Block, source: Node) -> None:
        around = {each: holder for each, holder in outwards(waiter, block, nodes) if holder.block is each}
        for each, holder in outwards(source, source.block, nodes):
            if each in around and holder.block is each:
                if around[each] is not holder:
                    waiters[holder].append(around[each])
                return

    for node in nodes.values():
        reads = [source for source in node.sources if source.op is node.op]
        for source in node.sources:
            link(node, node.block, source)
            # A variable is read when its op runs, so after the op's other inputs are ready.
            for read in reads:
                if source.op is not node.op and read.block is node.block:
                    link(read, read.block, source)
        for block in node.result_of:
            if block.owner is not None and block is not node.block:
                construct = nodes[block.owner.op]
                link(construct, construct.block, node)
    return waiters


def _sorted(members: list[Node], waiters: dict[Node, list[Node]]) -> list[Node]:
    rank = {node: number for number, node in enumerate(members)}
    missing = dict.fromkeys(members, 0)
    for node in members:
        for waiter in waiters[node]:
            missing[waiter] += 1
    ready, done = [rank[node] for node in members if not missing[node]], []
    while ready:
        done.append(members[heapq.heappop(ready)])
        for waiter in waiters[done[-1]]:
            missing[waiter] -= 1
            if not missing[waiter]:
                heapq.heappush(ready, rank[waiter])
    if len(done) < len(members):
        names = ", ".join(f"'{node.op.name}'" for node in members if missing[node])
        raise ValueError(f"These ops wait for each other: {names}")
    return done
