"""The graph view's tree: name scopes, loops and branches are boxes, and ops are the leaves."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from eddyflow.graph import Block, Branch, Loop, Operation, Role, Tensor

_MAX_CHILDREN, _PART_SIZE = 60, 40  # Layout is slow for more, and so is reading.

# What an item stands for: an op, a block of a loop or a branch, or (as a tensor) a result of one.
Subject = Operation | Block | Tensor


@dataclass(eq=False)
class Item:
    label: str
    kind: str
    subject: Subject | None = None
    path: str = ""  # Of a scope.
    children: list[Item] = field(default_factory=list)
    scopes: dict[str, Item] = field(default_factory=dict)

    def add(self, child: Item) -> Item:
        self.children.append(child)
        return child


class Tree:
    def __init__(self) -> None:
        self.root = Item("", "scope")
        self._constructs: dict[Operation, Item] = {}
        self._blocks: dict[Block, Item] = {}
        self._paths: dict[Operation, str] = {}

    def place(self, op: Operation, kind: str) -> None:
        role, loop = op.definition.role, op.block.enclosing_loop()
        if op.construct is not None:
            self._construct(op)
        elif role is Role.LOOP_PARAM and loop and loop.op:
            self._construct(loop.op).add(Item(f"carry {op.attrs['position']}", "carry", op))
        elif role is Role.LOOP_INDEX and loop and loop.op:
            self._construct(loop.op).add(Item("iteration", "carry", op))
        else:
            self._add(op, op.name, kind)

    def place_result(self, result: Tensor, name: str) -> None:
        self._construct(result.op).add(Item(name.removesuffix(":0").rpartition("/")[2], "result", result))

    def path(self, op: Operation) -> str:
        """The scope of a loop or a branch. In a file they have no names, and get the scope that their nodes share."""
        if op not in self._paths:
            shared: list[str] = []
            if op.construct.fetchable:
                inside = [each for block in op.construct.blocks for each in block.ops]
                merges = [user for result in op.outputs for user in result.consumers() if user.imported_as == "Merge"]
                shared = list(os.path.commonprefix([each.name.split("/")[:-1] for each in merges or inside]))
            elif isinstance(op.construct, Loop) and op.construct.predicate.op.name.endswith("/LoopCond"):
                shared = op.construct.predicate.op.name.split("/")[:-1]
            self._paths[op] = "/".join(shared) or op.construct.name
        return self._paths[op]

    def _construct(self, op: Operation) -> Item:
        if op not in self._constructs:
            is_branch = isinstance(op.construct, Branch)
            box = self._constructs[op] = self._add(op, self.path(op), "branch" if is_branch else "loop")
            for label, block in zip(("true", "false") if is_branch else ("test", "body"), op.construct.blocks):
                self._blocks[block] = box.add(Item(label, "block", block))
        return self._constructs[op]

    def _add(self, op: Operation, name: str, kind: str) -> Item:
        owner, parts, box = op.block.owner, name.split("/"), self.root
        start = 0
        if isinstance(owner, (Loop, Branch)) and owner.op is not None:
            self._construct(owner.op)
            box = self._blocks[op.block]
            start = len(os.path.commonprefix([parts[:-1], self.path(owner.op).split("/")]))
        for depth in range(start, len(parts) - 1):
            scope = parts[depth]
            if scope not in box.scopes:
                box.scopes[scope] = box.add(Item(scope, "scope", path="/".join(parts[: depth + 1])))
            box = box.scopes[scope]
        return box.add(Item(parts[-1], kind, op))


def tidied(box: Item) -> list[Item]:
    """An op joins the scope of its own name, a scope of one item gives way to it, and a crowd is cut into parts."""
    children = []
    for child in box.children:
        if isinstance(child.subject, Operation) and not child.children and child.label in box.scopes:
            box.scopes[child.label].children.insert(0, child)
        else:
            children.append(child)
    for at, child in enumerate(children):
        while child.kind == "scope" and len(child.children) == 1:
            child.children[0].label = f"{child.label}/{child.children[0].label}"
            child = children[at] = child.children[0]
    while len(children) > _MAX_CHILDREN and box.kind not in ("loop", "branch"):
        parts = [children[start : start + _PART_SIZE] for start in range(0, len(children), _PART_SIZE)]
        children = [
            Item(f"{part[0].label.split(' … ')[0]} … {part[-1].label.split(' … ')[-1]}", "part", children=part)
            for part in parts
        ]
    return children
