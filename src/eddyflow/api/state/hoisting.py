"""Copying an initial value out of the loop or branch in which it was built."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from eddyflow.graph import Block, Loop, Operation, Tensor
from eddyflow.ops.core.control import BranchBuilder, LoopBuilder


class Hoister:
    """Rebuilds tensors in the current block. Work in the root block is shared unless one of its inputs changes.

    `safe_read(variable_op)` gives what to use in place of reading a variable, or None to read it as it is.
    """

    def __init__(self, safe_read: Callable[[Operation], Tensor | None]) -> None:
        self.safe_read = safe_read
        self.copies: dict[Tensor, Tensor] = {}

    def hoist(self, tensor: Tensor, variable_name: str) -> Tensor:
        pending = [tensor]
        while pending:
            current = pending[-1]
            if current in self.copies:
                pending.pop()
            elif current.is_live:
                read = self.safe_read(current.variable_op)
                self.copies[current] = current if read is None else read
            elif current.op.type in ("LoopParam", "LoopIndex"):
                raise ValueError(_depends_on_loop(current.op, variable_name))
            elif _stays(current.op):
                self.copies[current] = current
            elif missing := [source for source in _sources(current.op) if source not in self.copies]:
                pending += missing
            else:
                self._place(current.op)
        return self.copies[tensor]

    def _place(self, op: Operation) -> None:
        if op.block.parent is None and all(self.copies[tensor] is tensor for tensor in op.inputs):
            self.copies.update(zip(op.outputs, op.outputs))
        else:
            self._copy(op)

    def _copy(self, op: Operation) -> None:
        refs = op.definition.spec.refs
        inputs = [tensor if i in refs and tensor.is_live else self.copies[tensor] for i, tensor in enumerate(op.inputs)]
        name = op.name.rpartition("/")[2]
        if op.type == "ValueRead":
            outputs = inputs
        elif isinstance(op.construct, Loop):
            outputs = self._copy_loop(op.construct, inputs, op.graph.unique_name(name))
        elif op.construct is not None:
            builder = BranchBuilder(op.graph, op.graph.unique_name(name))
            results = []
            for taken_when, block in zip((True, False), op.construct.blocks):
                with builder.arm(taken_when):
                    results.append(self._copy_block(block, block.results))
            outputs = builder.finish(inputs[0], *results).outputs
        else:
            types = [tensor.dtype for tensor in op.outputs]
            copy = op.graph.add_op(op.definition, op.type, inputs, dict(op.attrs), name, types)
            copy.control_inputs += [first for first in op.control_inputs if first.block.parent is None]
            outputs = copy.outputs
            for old, new in zip(op.outputs, outputs):
                new.dims, new.element = old.dims, old.element
        self.copies.update(zip(op.outputs, outputs))

    def _copy_loop(self, loop: Loop, starts: list[Tensor], name: str) -> list[Tensor]:
        builder = LoopBuilder(loop.op.graph, name)
        self.copies[loop.index] = builder.index
        for param, start in zip(loop.params, starts):
            self.copies[param] = builder.carry(start, param.dims)
        with builder.test():
            (predicate,) = self._copy_block(loop.test, [loop.predicate])
        with builder.body():
            results = self._copy_block(loop.body, loop.body.results)
        return builder.finish(predicate, results)

    def _copy_block(self, block: Block, wanted: list[Tensor]) -> list[Tensor]:
        for op in block.ops:
            if op.type not in ("LoopParam", "LoopIndex"):
                self._copy(op)
        return [self.copies[tensor] for tensor in wanted]


def _stays(op: Operation) -> bool:
    """Whether `op` is used as it is: it lies in the root block, and copying would change what it means."""
    special = op.construct is not None or op.definition.spec.refs or op.type in ("IsVariableInitialized", "Tape")
    return op.block.parent is None and bool(special)


def _sources(op: Operation) -> Iterator[Tensor]:
    """The tensors from outside that `op`, or anything in its blocks, uses."""
    yield from op.inputs
    if op.construct is not None:
        inner = dict.fromkeys(each for block in op.construct.blocks for each in block.all_ops())
        used = [tensor for each in inner for tensor in each.inputs]
        for construct in [each.construct for each in (op, *inner) if each.construct is not None]:
            used += [tensor for block in construct.blocks for tensor in block.results]
            used += [construct.predicate] if isinstance(construct, Loop) else []
        yield from (tensor for tensor in used if tensor.op not in inner)


def _depends_on_loop(op: Operation, variable_name: str) -> str:
    loop: Any = op.block.owner
    what = f"loop variable {op.attrs['position']}" if op.type == "LoopParam" else "the iteration number"
    return (
        f"The initial value of the variable '{variable_name}' depends on {what} ('{op.name}') of the loop "
        f"'{loop.name}'. A variable is created once, outside the loop: give it an initial value that does not "
        "depend on the loop, and assign to it in the body."
    )
