"""Which ops the graph view draws, and what each of them reads once the others are seen through.

Left out are small constants, the reads of variables, the nodes that only hand a value into or out of a loop or a
branch, and the ops into which the importer expanded one node of a file. Their control edges pass to their users.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from eddyflow.graph import Block, Loop, Operation, Role, Tensor
from eddyflow.inspect.interface import is_flow_node
from eddyflow.ops.core.basic import Identity

MAX_SMALL_CONSTANT = 16  # Elements.
_GIVES_RESULTS = re.compile(r"(Ref)?(Exit|Merge)|(Stateless)?(While|If)")  # Types of a file's nodes.
_PIVOT = re.compile(r".*/(pred_id|switch_[tf])")  # A file's branch hangs its constants on these.


def upstream(fetches: Iterable[Tensor | Operation]) -> list[Operation]:
    """The fetches' ops and all that they depend on, with the whole of each loop and branch among those."""
    pending = [fetch if isinstance(fetch, Operation) else fetch.op for fetch in fetches]
    found: set[Operation] = set()
    while pending:
        if (op := pending.pop()) not in found:
            found.add(op)
            pending += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
            if op.block.owner and op.block.owner.op:
                pending.append(op.block.owner.op)
            for block in op.construct.blocks if op.construct else ():
                pending += [*block.ops, *(tensor.op for tensor in _given_by(block))]
    return sorted(found, key=lambda op: op._id)


def _given_by(block: Block) -> list[Tensor]:
    """A block's results. They may be tensors from outside it."""
    if isinstance(block.owner, Loop) and block is block.owner.test:
        return [block.owner.predicate]
    return block.results


def names_a_result(op: Operation) -> bool:
    """Whether it is only there to give a result of a loop or a branch TensorFlow's name for it."""
    construct = op.inputs[0].op.construct if op.inputs else None
    if construct is None:
        return False
    if op.imported_as not in ("", op.type):
        return len(op.inputs) == len(op.outputs) and bool(_GIVES_RESULTS.fullmatch(op.imported_as))
    return isinstance(op.definition, Identity) and op.name.startswith(construct.name + "/")


class Wiring:
    """`kept` are ops that are drawn though their kind is not, since the user asked for them."""

    def __init__(self, ops: Sequence[Operation], kept: Collection[Operation]) -> None:
        self._kept = kept
        self.absorbed: dict[Operation, Operation] = {}  # A piece of a file's node, and the op with that node's name.
        self._outer_inputs: dict[Operation, list[Tensor]] = {}
        for op in ops:
            if op.imported_as not in ("", op.type) and not (is_flow_node(op) or names_a_result(op)):
                self._absorb_pieces(op)
        self._passing = {op for op in ops if self._hands_on(op)}

    def _absorb_pieces(self, op: Operation) -> None:
        outer: list[Tensor] = []
        pending = op.inputs[::-1]
        while pending:
            tensor = pending.pop()
            piece = tensor.op
            is_plain = not piece.imported_as and piece.construct is None and piece.block is op.block
            if not (is_plain and piece.name.startswith(op.name + "/")):
                outer.append(tensor)
            elif piece not in self.absorbed:
                self.absorbed[piece] = op
                pending += piece.inputs[::-1]
        self._outer_inputs[op] = list(dict.fromkeys(outer))

    def _hands_on(self, op: Operation) -> bool:
        """Whether each of its outputs is just the input in that position."""
        if is_flow_node(op) or names_a_result(op):
            return True
        if op in self._kept or not (op.inputs and op.outputs):
            return False
        if op.definition.role is Role.VALUE_READ or op.outputs[0].is_live:
            return True
        if not isinstance(op.definition, Identity) or op in self._outer_inputs:
            return False
        source = op.inputs[0].op
        opens_body = source.definition.role is Role.LOOP_PARAM and bool(re.search(r"/Identity(_\d+)?$", op.name))
        is_saved_read = op.inputs[0].is_live and bool(re.search(r"/ValueRead(_\d+)?$", op.name))
        return opens_body or is_saved_read or self._is_pivot(op)

    def _is_pivot(self, op: Operation) -> bool:
        return bool(op.imported_as and _PIVOT.fullmatch(op.name))

    def is_small_constant(self, op: Operation) -> bool:
        """Such a constant is shown with the ops that use it."""
        if op.definition.role is not Role.CONSTANT or op in self._kept:
            return False
        return op.attrs["value"].size <= MAX_SMALL_CONSTANT and bool(op.outputs[0].consumers())

    def is_drawn(self, op: Operation) -> bool:
        if op.definition.role is Role.LOOP_INDEX:
            return bool(op.outputs[0].consumers())
        return not (op in self._passing or op in self.absorbed or self.is_small_constant(op))

    def inputs(self, op: Operation) -> list[Tensor]:
        return self._outer_inputs.get(op, op.inputs)

    def _chain(self, tensor: Tensor) -> Iterator[Tensor]:
        """A tensor, and each one before it from which it was only handed on."""
        yield tensor
        while tensor.op in self._passing:
            tensor = tensor.op.inputs[tensor.value_index]
            yield tensor

    def source(self, tensor: Tensor) -> Tensor:
        """The tensor that was handed on to become this one."""
        return list(self._chain(tensor))[-1]

    def awaited(self, controls: Iterable[Operation], inputs: Iterable[Tensor]) -> list[Operation | Tensor]:
        """What an op with these edges waits for: its control inputs, and those of the hidden ops that it reads."""
        pending = [*controls]
        for tensor in inputs:
            for link in self._chain(tensor):
                if not self.is_drawn(link.op):
                    pending += link.op.control_inputs
        found: dict[Operation | Tensor, None] = {}
        seen: set[Operation] = set()
        for op in pending:  # It grows as hidden ops are met.
            if op in seen:
                continue
            seen.add(op)
            if self.is_drawn(op) or op in self.absorbed:
                found[op] = None
                continue
            pending += op.control_inputs
            if op not in self._passing or self._is_pivot(op):
                continue
            source = op.inputs[0]
            if source.op.construct is not None:
                found[source] = None
            elif source.op.definition.role is not Role.LOOP_PARAM:  # That edge only says "in each iteration".
                pending.append(source.op)
        return list(found)
