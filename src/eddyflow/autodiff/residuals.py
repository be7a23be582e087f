"""Residuals: the forward values that a gradient's blocks use, each either saved on a tape or rematerialised."""

from __future__ import annotations

from typing import Any

from eddyflow.graph import Block, Branch, Loop, Operation, Role, Tensor
from eddyflow.ops.build import const_op
from eddyflow.ops.core import lists
from eddyflow.ops.core.tapes import check_not_discarded, tape, value_inputs

# Cheaper to compute again than to store.
_INDEX_ARITHMETIC = {"Pack", "Add", "AddV2", "Sub", "Neg", "Cast", "Identity"}
_MAX_RECOMPUTED_DEPTH = 6


class Residuals:
    """Gives a gradient's block the values of the forward blocks that it differentiates."""

    def __init__(self, block: Block, forward: tuple[Block, ...], index: Tensor | None = None) -> None:
        self.block, self.forward = block, forward
        self.index = index  # In a loop: the forward iteration that is being undone.
        self.adopts = False  # In a branch: it also differentiates ops that were built before the branch.
        self._values: dict[Tensor, Tensor] = {}
        self._written: set[Operation] | None = None
        block.residuals = self

    def value(self, tensor: Tensor, depth: int = 0) -> Tensor:
        """The value that a forward tensor had, in this block."""
        if tensor not in self._values:
            with tensor.graph.inside(self.block):
                found = self._recomputed(tensor, depth)
                if found is not None:
                    tensor.graph.prevent_feeding(tensor)  # The copy would not see the fed value.
                else:
                    recorder = self._recorder()
                    items = tape(tensor, recorder.forward[0].owner)  # type: ignore[arg-type]
                    found = lists.get(items, 0 if recorder.index is None else recorder.index, taped=True)
            found.dims = tensor.dims
            self._values[tensor] = found
        return self._values[tensor]

    def _outer(self) -> Residuals | None:
        return residuals_for(self.forward[0].owner.parent, self.block)  # type: ignore[union-attr]

    def _recorder(self) -> Residuals:
        """A branch's values go straight onto the tape of the loop around it, if that is differentiated too."""
        residuals = self
        while residuals.index is None and (outer := residuals._outer()) is not None:
            residuals = outer
        return residuals

    def _recomputed(self, tensor: Tensor, depth: int) -> Tensor | None:
        op = tensor.op
        if op.definition.role is Role.LOOP_INDEX:
            return self.index
        if op.definition.role is Role.CONSTANT:
            return const_op(op.graph, op.attrs["value"], dtype=tensor.dtype)
        is_index = op.type in _INDEX_ARITHMETIC and all(
            t.dtype.is_integer and t.dims in ((), (1,)) and not t.is_live for t in op.inputs
        )
        if depth > _MAX_RECOMPUTED_DEPTH or not (is_index or (op.definition.is_slice and self._is_fixed(op.inputs[0]))):
            return None
        inputs = [self.value(t, depth + 1) if t.op.block in self.forward else t for t in value_inputs(op)]
        return op.graph.add_op(op.definition, op.type, inputs, op.attrs).outputs[0]

    def _is_fixed(self, tensor: Tensor) -> bool:
        """Whether the tensor has one value throughout everything that is being differentiated."""
        if not tensor.is_live:
            return tensor.op.block.encloses(self.block)
        if (outer := self._outer()) is not None:
            return outer._is_fixed(tensor)
        if self._written is None:
            self._written = {
                op.inputs[position].variable_op
                for block in self.forward
                for op in block.all_ops()
                for position in op.definition.spec.refs
            }
        return tensor.variable_op not in self._written


def residuals_for(forward: Block, here: Block) -> Residuals | None:
    """Those of the gradient block around `here` that differentiates `forward`."""
    around = (block.residuals for block in here.chain() if block.residuals is not None)
    return next((residuals for residuals in around if forward in residuals.forward), None)


def visible_value(tensor: Tensor, here: Block) -> Tensor:
    """A stand-in for a tensor whose block does not enclose `here`."""
    home = tensor.op.block
    if (residuals := residuals_for(home, here)) is not None:
        return residuals.value(tensor)
    check_not_discarded(tensor)
    construct: Any = None
    for block in home.chain():
        if block.encloses(here) or residuals_for(block, here) is not None:
            break
        construct = block.owner
        if isinstance(construct, Loop):
            raise ValueError(
                f"Cannot use '{tensor.name}', created at {tensor.op.where}, outside the loop "
                f"'{construct.name}' that computes it. Return it as a loop variable, or get its value "
                "in every iteration with eddyflow.history."
            )
    if not isinstance(construct, Branch) or construct.op is None:
        raise ValueError(
            f"Cannot use '{tensor.name}', created at {tensor.op.where}, here: it belongs to the other "
            f"branch of '{construct.name}'."
        )
    message = f"'{tensor.name}' has no value, because the branch of '{construct.name}' that computes it was not taken"
    return lists.get(tape(tensor, construct), 0, missing=message)
