"""Moving pure work into the one branch that uses it, so that it runs only when that branch is taken."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from typing import Any

from eddyflow.graph import Block, Branch, Construct, Operation
from eddyflow.plan.prune import Node


def parent_of(block: Block, nodes: dict[Any, Node]) -> Any:
    """The block around this one, once constructs have moved."""
    owner = block.owner
    if owner is None or block.parent is not owner.parent:
        return block.parent
    return nodes[owner.op].block


def sink(nodes: dict[Any, Node], reordered: bool) -> None:
    """Set each node's block. `reordered` says that creation order is not the order of running."""
    if not any(isinstance(node.op.construct, Branch) for node in nodes.values()):
        return
    ordered = sorted(nodes.values(), key=lambda node: node.position)
    users: dict[Node, list[Node]] = defaultdict(list)
    writes: dict[Operation, list[int]] = defaultdict(list)
    impure: set[Construct | None] = set()
    for node in ordered:
        op = node.op
        for source in node.sources:
            users[source].append(node)
        if node.variable is None:
            for position in op.definition.spec.refs:
                writes[op.inputs[position].variable_op].append(op._id)
        # A construct that reads variables stays too, and so does one that something outside waits on inside.
        if node.variable is not None or op.definition.effect or op.definition.has_state:
            impure.update(block.owner for block in op.block.chain())
        for source in node.sources:
            if not source.op.block.encloses(op.block):
                source.result_of.append(source.op.block)
                impure.update(block.owner for block in source.op.block.chain())
    for node in reversed(ordered):
        op = node.op
        if node.variable is None and (
            op.definition.effect or op.definition.has_state or (op.construct is not None and op.construct in impure)
        ):
            continue
        if any(user.position < node.position for user in users[node]):
            continue
        arms = _arms_around(op.block, node.result_of + [user.block for user in users[node]], nodes)
        if arms and not (node.variable in writes and (reordered or _any_between(writes[node.variable], op, arms[0]))):
            node.block = arms[-1]


def _any_between(write_ids: list[int], op: Operation, arm: Any) -> bool:
    first = bisect_left(write_ids, op._id)
    return first < len(write_ids) and write_ids[first] <= arm.owner.op._id


def _arms_around(home: Block, uses: list[Block], nodes: dict[Any, Node]) -> list[Block]:
    """The branches, outermost first, that lie between `home` and every use with no loop in between."""
    common: list[Block] | None = None
    for block in dict.fromkeys(uses):
        path = []
        while block is not home and block is not None:
            path.append(block)
            block = parent_of(block, nodes)
        path.reverse()
        common = path if common is None else [a for a, b in zip(common, path) if a is b]
        if block is None or not common:
            return []
    arms = common or []
    return arms[: next((i for i, arm in enumerate(arms) if not isinstance(arm.owner, Branch)), len(arms))]
