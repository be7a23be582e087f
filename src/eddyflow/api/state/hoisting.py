"""Copying an initial value out of the loop or branch in which it was built."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eddyflow.graph import Operation, Role, Tensor, get_default_graph
from eddyflow.graph.clone import Cloner, recorded_construct, used_tensors


class Hoister:
    """Rebuilds tensors in the current block. Work in the root block is shared unless one of its inputs changes.

    `safe_read(variable_op)` gives what to use in place of reading a variable, or None to read it as it is.
    """

    def __init__(self, safe_read: Callable[[Operation], Tensor | None]) -> None:
        self.safe_read = safe_read
        self._cloner = Cloner(
            get_default_graph(),
            rename=lambda name: name.rpartition("/")[2],
            keeps_waiting_for=lambda first: first.block.parent is None,
        )
        self.copies = self._cloner.tensors

    def hoist(self, tensor: Tensor, variable_name: str) -> Tensor:
        pending = [tensor]
        while pending:
            current = pending[-1]
            if current in self.copies:
                pending.pop()
            elif current.is_live:
                read = self.safe_read(current.variable_op)
                self.copies[current] = current if read is None else read
            elif current.op.definition.role in (Role.LOOP_PARAM, Role.LOOP_INDEX):
                raise ValueError(_depends_on_loop(current.op, variable_name))
            elif _stays(current.op):
                self.copies[current] = current
            elif missing := [source for source in _sources(current.op) if source not in self.copies]:
                pending += missing
            else:
                self._place(current.op)
        return self.copies[tensor]

    def _place(self, op: Operation) -> None:
        if op.block.parent is not None or any(self.copies[tensor] is not tensor for tensor in op.inputs):
            self._cloner.copy([op])
        for output in op.outputs:
            self.copies.setdefault(output, output)


def _stays(op: Operation) -> bool:
    """Whether `op` is used as it is: it lies in the root block, and copying would change what it means."""
    special = (
        op.construct is not None
        or op.definition.spec.refs
        or op.definition.role in (Role.INITIALIZATION_TEST, Role.TAPE)
    )
    return op.block.parent is None and bool(special)


def _sources(op: Operation) -> list[Tensor]:
    construct = recorded_construct(op)
    return used_tensors(op) if construct is None else construct.op.outputs[-1:]


def _depends_on_loop(op: Operation, variable_name: str) -> str:
    loop: Any = op.block.owner
    what = f"loop variable {op.attrs['position']}" if op.definition.role is Role.LOOP_PARAM else "the iteration number"
    return (
        f"The initial value of the variable '{variable_name}' depends on {what} ('{op.name}') of the loop "
        f"'{loop.name}'. A variable is created once, outside the loop: give it an initial value that does not "
        "depend on the loop, and assign to it in the body."
    )
