"""A graph as the viewer wants it: a tree of boxes (name scopes, loops, branches) with ops as leaves, and edges."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eddyflow.graph import Block, Branch, DType, Loop, Operation, Tensor, shapes
from eddyflow.inspect.targets import type_text

_MAX_CHILDREN, _PART_SIZE = 60, 40  # Layout is slow for more, and so is reading.
_MAX_TEXT = 120
_MAX_FOLDED_CONSTANT = 16  # Elements. Such a constant is shown with the ops that use it.
_Edge = tuple[Operation, Operation | Block, str, str]


@dataclass(eq=False)
class _Item:
    label: str
    kind: str
    op: Operation | None = None
    block: Block | None = None  # For one arm of a branch.
    children: list[_Item] = field(default_factory=list)
    scopes: dict[str, _Item] = field(default_factory=dict)

    def add(self, child: _Item) -> _Item:
        self.children.append(child)
        return child


def upstream(fetches: Iterable[Tensor | Operation]) -> list[Operation]:
    """The fetches' ops and all that they depend on, with the whole of each loop and branch among those."""
    pending = [fetch if isinstance(fetch, Operation) else fetch.op for fetch in fetches]
    found: set[Operation] = set()
    while pending:
        if (op := pending.pop()) not in found:
            found.add(op)
            pending += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
            pending += [op.block.owner.op] if op.block.owner and op.block.owner.op else []
            for block in op.construct.blocks if op.construct else ():
                pending += [*block.ops, *(tensor.op for tensor in _ends(block))]
    return sorted(found, key=lambda op: op._id)


def _ends(block: Block) -> list[Tensor]:
    """What a block gives. That may be a tensor from outside it."""
    return [block.owner.predicate] if isinstance(block.owner, Loop) and block is block.owner.test else block.results


def outline(ops: list[Operation], fetched: Collection[Operation] = ()) -> dict[str, Any]:
    """Item 0 is the whole. Each item names its parent, and each edge is [from, to, label, kind]."""
    tree = _Tree()
    drawn = [op for op in ops if op in fetched or not _is_left_out(op)]
    for op in drawn:
        tree.place(op)
    items: list[dict[str, Any]] = []
    numbers: dict[Operation | Block | None, int] = {}
    pending: list[tuple[_Item, int | None]] = [(tree.root, None)]
    while pending:
        item, parent = pending.pop()
        pending += [(child, len(items)) for child in reversed(_tidied(item))]
        numbers[item.op or item.block] = len(items)
        items.append({"label": item.label, "kind": item.kind, "parent": parent, **_facts(item.op, fetched)})
    return {
        "items": items,
        "edges": [
            [numbers[source], numbers[target], label, kind]
            for op in drawn
            for source, target, label, kind in _edges(op)
            if source in numbers and target in numbers
        ],
    }


class _Tree:
    def __init__(self) -> None:
        self.root = _Item("", "scope")
        self._boxes: dict[Block, _Item] = {}

    def place(self, op: Operation) -> None:
        if op.construct is not None:
            self._box(op.construct.blocks[0])
        else:
            self._add(op, _kind(op))

    def _box(self, block: Block) -> _Item:
        owner = block.owner
        if owner is None or owner.op is None:
            return self.root
        if block not in self._boxes:
            box = self._add(owner.op, "branch" if isinstance(owner, Branch) else "loop")
            for side, each in zip(("true", "false"), owner.blocks):
                self._boxes[each] = box.add(_Item(side, "arm", block=each)) if box.kind == "branch" else box
        return self._boxes[block]

    def _add(self, op: Operation, kind: str) -> _Item:
        box, parts = self._box(op.block), op.name.split("/")
        for scope in op.block.owner.name.split("/") if op.block.owner else ():
            if len(parts) == 1 or parts[0] != scope:
                break
            del parts[0]
        for scope in parts[:-1]:
            if scope not in box.scopes:
                box.scopes[scope] = box.add(_Item(scope, "scope"))
            box = box.scopes[scope]
        return box.add(_Item(parts[-1], kind, op))


def _kind(op: Operation) -> str:
    if op.outputs and op.outputs[0].variable_op is op:
        return "variable"
    if op.type.startswith("Placeholder"):
        return "input"
    return "effect" if op.definition.effect else "op"


def _tidied(box: _Item) -> list[_Item]:
    """An op joins the scope of its own name, a scope of one item gives way to it, and a crowd is cut into parts."""
    children = []
    for child in box.children:
        if child.op is not None and child.op.construct is None and child.label in box.scopes:
            box.scopes[child.label].children.insert(0, child)
        else:
            children.append(child)
    for at, child in enumerate(children):
        while child.kind == "scope" and len(child.children) == 1:
            child.children[0].label = f"{child.label}/{child.children[0].label}"
            child = children[at] = child.children[0]
    while len(children) > _MAX_CHILDREN:
        parts = [children[start : start + _PART_SIZE] for start in range(0, len(children), _PART_SIZE)]
        children = [
            _Item(f"{part[0].label.split(' … ')[0]} … {part[-1].label.split(' … ')[-1]}", "part", children=part)
            for part in parts
        ]
    return children


def _is_left_out(op: Operation) -> bool:
    is_idle_counter = op.type == "LoopIndex" and not op.outputs[0].consumers()
    return is_idle_counter or _is_small_constant(op) or _stands_for_variable(op)


def _is_small_constant(op: Operation) -> bool:
    return op.type == "Const" and op.attrs["value"].size <= _MAX_FOLDED_CONSTANT and bool(op.outputs[0].consumers())


def _stands_for_variable(op: Operation) -> bool:
    return op.type == "ValueRead" or (bool(op.inputs and op.outputs) and op.outputs[0].is_live)


def _edges(op: Operation) -> Iterator[_Edge]:
    def data(tensor: Tensor, target: Operation | Block, kind: str = "data") -> _Edge:
        label = "list" if tensor.element is not None else "?" if tensor.dims is None else shapes.show(tensor.dims)
        while _stands_for_variable(tensor.op):
            tensor = tensor.op.inputs[0]
        return tensor.op, target, label, kind

    if isinstance(loop := op.construct, Loop):
        for start, param, result in zip(op.inputs, loop.params, loop.body.results):
            yield data(start, param.op)
            yield data(result, param.op, "next")
    else:
        yield from (data(tensor, op) for tensor in op.inputs)
    for arm in op.construct.blocks if isinstance(op.construct, Branch) else ():
        yield from (data(result, arm) for result in arm.results if result.op.block is not arm)
    yield from ((control, op, "", "control") for control in op.control_inputs)


def _facts(op: Operation | None, fetched: Collection[Operation]) -> dict[str, Any]:
    if op is None:
        return {}
    owner = op.block.owner
    role, ends = ("condition", [owner.predicate]) if isinstance(owner, Loop) else ("result", op.block.results)
    roles = [role] * any(tensor in ends for tensor in op.outputs)
    facts = [("created at", op.where)]
    facts += [("gradient of", f"{op.gradient_of.name} ({op.gradient_of.where})")] if op.gradient_of else []
    facts += [(f"output {tensor.value_index}", type_text(tensor)) for tensor in op.outputs]
    facts += [
        (f"input {at}", _text(tensor.op.attrs["value"]))
        for at, tensor in enumerate(op.inputs)
        if _is_small_constant(tensor.op)
    ]
    facts += [
        (key, _text(value))
        for key, value in op.attrs.items()
        if isinstance(value, (str, bytes, int, float, list, tuple, DType, np.ndarray))
    ]
    return {"name": op.name, "type": op.type, "role": ", ".join(roles + ["fetched"] * (op in fetched)), "facts": facts}


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        value = np.array2string(value, threshold=_MAX_FOLDED_CONSTANT, edgeitems=2)
    text = " ".join(str(value.name if isinstance(value, DType) else value).split())
    return text if len(text) <= _MAX_TEXT else text[:_MAX_TEXT] + "…"
