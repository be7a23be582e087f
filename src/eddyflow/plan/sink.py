"""Moving pure work into the one branch that uses it, so that it runs only when that branch is taken."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from itertools import takewhile
from typing import Any

from eddyflow.graph import Block, Branch, Construct, Operation, Tensor
from eddyflow.graph.clone import recorded_construct
from eddyflow.plan.prune import Node


def parent_of(block: Block, nodes: dict[Any, Node]) -> Any:
    """The block around this one, once constructs have moved."""
    owner = block.owner
    if owner is None or block.parent is not owner.parent:
        return block.parent
    return nodes[owner.op].block


def sink(nodes: dict[Any, Node], reordered: bool) -> None:
    """Set each node's block. `reordered` says that creation order is not the order of running."""
    if any(isinstance(node.op.construct, Branch) for node in nodes.values()):
        _Sinker(nodes, reordered).run()


class _Sinker:
    def __init__(self, nodes: dict[Any, Node], reordered: bool) -> None:
        self.nodes, self.reordered = nodes, reordered
        self.ordered = sorted(nodes.values(), key=lambda node: node.position)
        self.users: dict[Node, list[Node]] = defaultdict(list)
        self.writes: dict[Operation, list[int]] = defaultdict(list)  # By variable: the ids of its writers.
        self.reads: dict[Construct | None, list[Node]] = defaultdict(list)
        self.impure: set[Construct | None] = set()
        for node in self.ordered:
            self._note(node)

    def _note(self, node: Node) -> None:
        op = node.op
        if node.variable is not None:
            for block in op.block.chain():
                self.reads[block.owner].append(node)
        elif op.definition.effect or op.definition.has_state:
            self.impure.update(block.owner for block in op.block.chain())
            for position in op.definition.spec.refs:
                self.writes[op.inputs[position].variable_op].append(op._id)
        for source in node.sources:
            self.users[source].append(node)
            if not source.op.block.encloses(op.block):  # A construct stays if something outside waits on its inside.
                source.result_of.append(source.op.block)
                self.impure.update(block.owner for block in source.op.block.chain())

    def run(self) -> None:
        for node in reversed(self.ordered):
            if self._is_pure(node) and all(user.position >= node.position for user in self.users[node]):
                arms = self._arms_around_uses(node)
                if arms and not any(self._is_overwritten(read, arms[0]) for read in self._reads_of(node)):
                    node.block = arms[-1]

    def _is_pure(self, node: Node) -> bool:
        op = node.op
        if node.variable is not None:
            return True
        if op.construct is not None:
            return op.construct not in self.impure
        return not (op.definition.effect or op.definition.has_state)

    def _reads_of(self, node: Node) -> list[Node]:
        if node.variable is not None:
            return [node]
        return [] if node.op.construct is None else self.reads[node.op.construct]

    def _is_overwritten(self, read: Node, arm: Any) -> bool:
        """Whether the variable may be written between this read and the end of the arm's branch."""
        if read.variable not in self.writes:
            return False
        ids = self.writes[read.variable]
        first = bisect_left(ids, read.op._id)
        return self.reordered or (first < len(ids) and ids[first] <= arm.owner.op._id)

    def _arms_around_uses(self, node: Node) -> list[Block]:
        """The arms, outermost first, that lie between a node and every use, with no loop in between.

        An arm of a gradient is taken when its forward arm was, so both count as one, and the earlier gets the node.
        """
        home = node.op.block
        uses = dict.fromkeys(node.result_of + [user.block for user in self.users[node]])
        paths = [self._arms_between(home, use) for use in uses]
        paths += [path for items in node.tapes for path in self._arms_of_readers(node, items)]
        depth = 0
        for arms in zip(*paths):
            if len({arm if self.reordered else _forward_arm(arm) for arm in arms}) > 1:
                break
            depth += 1
        return min((path[:depth] for path in paths), key=_branch_ids, default=[])

    def _arms_between(self, home: Block, use: Block | None) -> list[Block]:
        path = []
        while use is not home:
            if use is None:
                return []
            path.append(use)
            use = parent_of(use, self.nodes)
        return list(takewhile(lambda block: isinstance(block.owner, Branch), reversed(path)))

    def _arms_of_readers(self, node: Node, items: Tensor) -> list[list[Block]]:
        """For each reader of a tape of `node`: the forward arms whose gradients hold that reader."""
        readers = [op for op in items.consumers() if op in self.nodes or recorded_construct(op) is not None]
        if self.reordered or not readers or not all(op.attrs.get("taped") for op in readers):
            return [[]]
        return [self._forward_arms(node, self.nodes[op]) for op in readers]

    def _forward_arms(self, node: Node, reader: Node) -> list[Block]:
        home, residuals = node.op.block, reader.op.block.residuals
        if residuals is None or home not in residuals.forward:
            return []
        found: list[Block] = []
        for backward in self._arms_between(reader.op.block, reader.block):
            arm = backward.residuals and backward.residuals.forward[0]
            if arm is None or arm.owner.op not in self.nodes or arm.owner.op._id < node.op._id:
                break
            if self._arms_between(home, arm) != [*found, arm]:
                break
            found.append(arm)
        return found


def _forward_arm(arm: Block) -> Block:
    """The arm that this one differentiates, to whatever order."""
    while arm.residuals is not None:
        (arm,) = arm.residuals.forward
    return arm


def _branch_ids(arms: list[Any]) -> list[int]:
    return [arm.owner.op._id for arm in arms]
