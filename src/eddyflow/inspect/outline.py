"""A graph as the data that the graph view's page reads.

`items` lists the tree of boxes, parents first, and item 0 is the whole. An item's `inputs` are its edges. Each is a
*reference*: a tensor's name and type with the number of the item that it comes `from`, or a small constant's `value`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Branch, DType, Loop, Operation, Role, Tensor, definition, shapes
from eddyflow.inspect import interface
from eddyflow.inspect.boxes import Item, Subject, Tree, tidied
from eddyflow.inspect.targets import type_text
from eddyflow.inspect.wiring import MAX_SMALL_CONSTANT, Wiring, names_a_result

_MAX_TEXT = 200
Json = dict[str, Any]
# By a signature's name: its inputs and outputs, each as "input" or "output", its key and its tensor.
Signatures = Mapping[str, Sequence[tuple[str, str, Tensor]]]


def outline(
    ops: Sequence[Operation],
    fetches: Sequence[Tensor | Operation] | None = None,
    signatures: Signatures | None = None,
    has_source: bool = True,
) -> Json:
    """Without `fetches` or `signatures`, the outputs are guessed. `has_source` is whether a program made the ops."""
    signatures = signatures or {}
    signed = [(side, tensor) for entries in signatures.values() for side, _, tensor in entries]
    inputs = list(dict.fromkeys([*interface.inputs(ops), *(tensor for side, tensor in signed if side == "input")]))
    if fetches is None:
        outputs, actions = interface.ends(ops)
        outputs = list(dict.fromkeys(tensor for side, tensor in signed if side == "output")) or outputs
    else:
        outputs = [fetch for fetch in fetches if isinstance(fetch, Tensor)]
        actions = [fetch for fetch in fetches if isinstance(fetch, Operation)]
    page = _Outline(ops, [*inputs, *outputs], actions, has_source)
    return {
        "items": page.items(),
        "inputs": [page.reference(tensor, "optional" if tensor.op.inputs else "", named=True) for tensor in inputs],
        "outputs": [page.reference(tensor, named=True) for tensor in outputs],
        "actions": [page.control(op) for op in actions],
        "outputsAreGuessed": fetches is None and not signatures,
        "signatures": [
            [name, [page.reference(tensor, f"{side} {key}", named=True) for side, key, tensor in entries]]
            for name, entries in signatures.items()
        ],
    }


class _Outline:
    def __init__(
        self, ops: Sequence[Operation], marked: Sequence[Tensor], actions: Sequence[Operation], has_source: bool
    ) -> None:
        self._ops, self._has_source = ops, has_source
        self._wiring = wiring = Wiring(ops, {*(tensor.op for tensor in marked), *actions})
        self._namers = {tensor: op for op in reversed(ops) if names_a_result(op) for tensor in op.inputs}
        self._tree = tree = Tree()
        drawn = [op for op in ops if wiring.is_drawn(op)]
        read = [*marked]
        for op in drawn:
            tree.place(op, _kind(op))
            read += wiring.inputs(op)
            for block in op.construct.blocks if op.construct else ():
                read += block.results
            if isinstance(op.construct, Loop):
                read.append(op.construct.predicate)
        wanted = {wiring.source(tensor) for tensor in read}
        for result in (result for op in drawn if op.construct for result in op.outputs if result in wanted):
            tree.place_result(result, self._name(result))

        self._order: list[tuple[Item, int | None]] = []
        self._numbers: dict[Subject | None, int] = {}
        pending: list[tuple[Item, int | None]] = [(tree.root, None)]
        while pending:
            item, parent = pending.pop()
            self._numbers[item.subject] = len(self._order)
            pending += [(child, len(self._order)) for child in reversed(tidied(item))]
            self._order.append((item, parent))

    def items(self) -> list[Json]:
        items = [
            {"label": item.label, "kind": item.kind, "parent": parent, **self._details(item)}
            for item, parent in self._order
        ]
        for number, aliases in self._aliases(items).items():
            items[number]["aliases"] = aliases
        return items

    def _aliases(self, items: list[Json]) -> dict[int, list[list[str]]]:
        """The name and type of each op that is not drawn, by the item that a search for it should lead to."""
        first_users = {each["name"]: at for at in reversed(range(len(items))) for each in items[at].get("inputs", ())}
        aliases = defaultdict(list)
        for op in self._ops:
            if op.outputs and op not in self._numbers and op not in self._wiring.absorbed:
                source = self._wiring.source(op.outputs[0])
                number = self._number(source) or first_users.get(source.name)
                if number is not None:
                    aliases[number].append([op.name, op.imported_as or op.type])
        return aliases

    # References

    def _number(self, source: Operation | Tensor) -> int | None:
        if source in self._numbers:
            return self._numbers[source]
        op = source.op if isinstance(source, Tensor) else source
        return self._numbers.get(self._wiring.absorbed.get(op, op))

    def _name(self, tensor: Tensor) -> str:
        if namer := self._namers.get(tensor):
            return namer.outputs[namer.inputs.index(tensor)].name
        if loop := _loop_that_carries(tensor.op):
            return f"{self._tree.path(loop.op)} carry {tensor.op.attrs['position']}"
        return tensor.name

    def reference(self, tensor: Tensor, role: str = "", kind: str = "data", named: bool = False) -> Json:
        """With `named`, it keeps the tensor's own name even if that tensor is only handed on."""
        source = self._wiring.source(tensor)
        found = {
            "role": role,
            "kind": kind,
            "name": tensor.name if named else self._name(source),
            "type": type_text(tensor),
            "shape": _shape_text(tensor),
            "from": self._number(source),
        }
        if self._wiring.is_small_constant(source.op):
            found["value"] = _text(source.op.attrs["value"])
        return found

    def control(self, source: Operation | Tensor) -> Json:
        if isinstance(source, Tensor):
            return {"kind": "control", "name": self._name(source).rpartition(":")[0], "from": self._number(source)}
        place = self._wiring.source(source.outputs[0]) if source.outputs else source
        return {"kind": "control", "name": source.name, "from": self._number(source) or self._number(place)}

    def _edges(self, inputs: Sequence[tuple[Tensor, str, str]], controls: Sequence[Operation] = ()) -> list[Json]:
        awaited = self._wiring.awaited(controls, [tensor for tensor, _, _ in inputs])
        return [*(self.reference(*each) for each in inputs), *map(self.control, awaited)]

    # Items

    def _details(self, item: Item) -> Json:
        subject = item.subject
        if isinstance(subject, Tensor):
            return self._result(subject)
        if not isinstance(subject, Operation):
            return {"name": item.path} if item.path else {}
        # A file holds each op type of our own as a function with a generated name.
        stored_type = "" if subject.imported_as.startswith("Eddyflow") else subject.imported_as
        details: Json = {"name": subject.name, "type": stored_type or subject.type}
        details["facts"] = self._facts(subject)
        if self._has_source:
            details["where"] = subject.where
        if interface.is_machinery(subject):
            details["minor"] = True
        if interface.is_housekeeping(subject):
            details["housekeeping"] = True
        if subject.construct is not None:
            return details | self._construct(subject)
        if loop := _loop_that_carries(subject):
            return details | self._carry(subject, loop)
        inputs = self._wiring.inputs(subject)
        details["inputs"] = self._edges(
            [(tensor, role, "data") for tensor, role in zip(inputs, _input_roles(subject, len(inputs)))],
            subject.control_inputs,
        )
        details["outputs"] = [[tensor.name, type_text(tensor)] for tensor in subject.outputs]
        return details

    def _construct(self, op: Operation) -> Json:
        if isinstance(op.construct, Branch):
            inputs = self._edges([(op.inputs[0], "predicate", "data")], op.control_inputs)
        else:
            inputs = self._edges([(op.construct.predicate, "repeats while", "test")], op.control_inputs)
        return {"name": self._tree.path(op), "inputs": inputs}

    def _carry(self, op: Operation, loop: Loop) -> Json:
        position = op.attrs["position"]
        start, result = loop.op.inputs[position], loop.op.outputs[position]
        result_name = self._name(result) if result in self._namers or result in self._numbers else "not used"
        return {
            "name": self._name(op.outputs[0]),
            "type": "carry",
            "facts": [["holds", type_text(op.outputs[0])]],
            "holds": type_text(op.outputs[0]),
            "inputs": self._edges([(start, "start", "data"), (loop.body.results[position], "next value", "next")]),
            "result": {"role": "result", "name": result_name, "from": self._numbers.get(result)},
        }

    def _result(self, result: Tensor) -> Json:
        construct, position = result.op.construct, result.value_index
        if isinstance(construct, Branch):
            true, false = (block.results[position] for block in construct.blocks)
            inputs = [(true, "if true", "data"), (false, "if false", "data")]
        elif position < len(construct.params):
            inputs = [(construct.params[position], "last value of", "result")]
        else:
            inputs = [(construct.predicate, "iterations in which this held", "result")]
        namer = self._namers.get(result)
        return {
            "name": self._name(result).removesuffix(":0"),
            "type": "result",
            "minor": interface.is_machinery(result.op),
            "inputs": self._edges(inputs, namer.control_inputs if namer else ()),
            "outputs": [[self._name(result), type_text(result)]],
        }

    def _facts(self, op: Operation) -> list[list[str]]:
        facts = []
        if self._has_source:
            facts.append(["imported at" if op.imported_as else "created at", op.where])
        if op.gradient_of:
            facts.append(["gradient of", f"{op.gradient_of.name} ({op.gradient_of.where})"])
        if isinstance(op.definition, definition.Unsupported):
            facts.append(["cannot run", getattr(op.definition, "reason", "eddyflow lacks this op type")])
        if op.device:
            facts.append(["device", op.device])
        # A node that was built from several ops has left its attributes with those.
        pieces = [tensor.op for tensor in op.inputs if self._wiring.absorbed.get(tensor.op) is op]
        for key, value in (pieces[0] if pieces else op).attrs.items():
            if isinstance(value, (str, bytes, int, float, list, tuple, DType, np.ndarray)) and (text := _text(value)):
                facts.append([key, text])
        return facts


def _loop_that_carries(op: Operation) -> Loop | None:
    """The loop of which the op is a carry, unless that is still being built."""
    loop = op.block.enclosing_loop() if op.definition.role is Role.LOOP_PARAM else None
    return loop if loop and loop.op else None


def _kind(op: Operation) -> str:
    if isinstance(op.definition, definition.Unsupported):
        return "unsupported"
    if op.definition.role is Role.VARIABLE:
        return "variable"
    return "effect" if op.definition.effect else "op"


def _input_roles(op: Operation, count: int) -> list[str]:
    """The names of an op's inputs where each has its own, and else their positions."""
    declared = op.definition.spec.inputs
    if op.imported_as in ("", op.type) and len(declared) == count and not any(arg.is_list for arg in declared):
        return [arg.name for arg in declared]
    return [str(position) for position in range(count)]


def _shape_text(tensor: Tensor) -> str:
    if tensor.element is not None:
        return "list"
    return shapes.show(tensor.dims) if tensor.dims else ""


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        value = np.array2string(value, threshold=MAX_SMALL_CONSTANT, edgeitems=2, separator=", ")
    elif isinstance(value, DType):
        value = value.name
    elif isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    text = " ".join(str(value).split())
    return text if len(text) <= _MAX_TEXT else text[:_MAX_TEXT] + "…"
