"""Reaching into a loop or branch from outside it: tapes, and how a gradient's blocks read them.

A forward construct is never run again or rebuilt. A Tape op beside it names an inner tensor, and a plan
that needs the tape records that tensor's value in each iteration.
"""

from __future__ import annotations

from typing import Any

from eddyflow.graph import Block, Branch, Construct, Dims, Loop, Op, Operation, Tensor, register
from eddyflow.ops.build import const_op, raw
from eddyflow.ops.core import lists


@register
class Tape(Op):
    """Ours: a list of the input's values, by iteration of `construct` (item 0, if that is a branch).

    The input may lie in branches inside the construct, and leaves a hole where they are not taken.
    """

    signature = "value: T -> list: variant"
    attrs = "construct: object"

    def shape(self, op: Operation) -> Dims:
        return ()

    def created(self, op: Operation) -> None:
        op.outputs[0].element = lists.element_of(op.inputs[0])


def _check_not_discarded(tensor: Tensor) -> None:
    if any(block.is_discarded for block in tensor.op.block.chain()):
        raise ValueError(
            f"'{tensor.name}', created at {tensor.op.where}, is left over from a first call of a loop's "
            "body, which was called again because a loop variable changed size. Keep the tensor from the "
            "last call, or give shape_invariants so that there is only one."
        )


def tape(tensor: Tensor, construct: Construct) -> Tensor:
    if tensor not in construct.tapes:
        _check_not_discarded(tensor)
        graph = tensor.graph
        with graph.inside(construct.parent):
            op = graph.add_op(
                Tape(),
                "Tape",
                [tensor],
                {"construct": construct},
                graph.free_name(tensor.op.name + "/tape"),
                capture=False,
            )
        construct.tapes[tensor] = op.outputs[0]
    return construct.tapes[tensor]


def value_inputs(op: Operation) -> list[Tensor]:
    """The op's inputs, with each live variable replaced by the value that the op read from it."""
    if not any(tensor.is_live for tensor in op.inputs):
        return op.inputs
    if "_value_inputs" not in vars(op):
        with op.graph.inside(op.block), op.graph.name_scope(op.name + "/"):
            vars(op)["_value_inputs"] = [
                raw.ValueRead(tensor, reader=op, position=position) if tensor.is_live else tensor
                for position, tensor in enumerate(op.inputs)
            ]
    return vars(op)["_value_inputs"]


# Cheaper to compute again than to store.
_INDEX_ARITHMETIC = {"Pack", "Add", "AddV2", "Sub", "Neg", "Cast", "Identity"}
_SLICES = {"ReadRow", "StridedSlice", "Slice", "GatherV2"}
_MAX_RECOMPUTED_DEPTH = 6


class Mirror:
    """Links a gradient's block to the forward blocks that it differentiates."""

    def __init__(self, block: Block, forward: tuple[Block, ...], index: Tensor | None = None) -> None:
        self.block, self.forward = block, forward
        self.index = index  # In a loop: the forward iteration that is being undone.
        self._values: dict[Tensor, Tensor] = {}
        self._written: set[Operation] | None = None
        block.mirror = self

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

    def _outer(self) -> Mirror | None:
        return mirror_of(self.forward[0].owner.parent, self.block)  # type: ignore[union-attr]

    def _recorder(self) -> Mirror:
        """A branch's values go straight onto the tape of the loop around it, if that is differentiated too."""
        mirror = self
        while mirror.index is None and (outer := mirror._outer()) is not None:
            mirror = outer
        return mirror

    def _recomputed(self, tensor: Tensor, depth: int) -> Tensor | None:
        op = tensor.op
        if op.type == "LoopIndex":
            return self.index
        if op.type == "Const":
            return const_op(op.graph, op.attrs["value"], dtype=tensor.dtype)
        is_index = op.type in _INDEX_ARITHMETIC and all(
            t.dtype.is_integer and t.dims in ((), (1,)) and not t.is_live for t in op.inputs
        )
        if depth > _MAX_RECOMPUTED_DEPTH or not (is_index or (op.type in _SLICES and self._is_fixed(op.inputs[0]))):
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


def mirror_of(forward: Block, here: Block) -> Any:
    return next((block.mirror for block in here.chain() if block.mirror and forward in block.mirror.forward), None)


def visible_value(tensor: Tensor, here: Block) -> Tensor:
    """A stand-in for a tensor whose block does not enclose `here`."""
    home = tensor.op.block
    if (mirror := mirror_of(home, here)) is not None:
        return mirror.value(tensor)
    _check_not_discarded(tensor)
    construct: Any = None
    for block in home.chain():
        if block.encloses(here) or mirror_of(block, here) is not None:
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
