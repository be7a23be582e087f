"""Reaching into a loop or branch from outside it: tapes.

A forward construct is never run again or rebuilt. A Tape op beside it names an inner tensor, and a plan
that needs the tape records that tensor's value in each iteration.
"""

from __future__ import annotations

from eddyflow.graph import Construct, Dims, Op, Operation, Role, Tensor, register
from eddyflow.ops.build import raw
from eddyflow.ops.core import lists


@register
class Tape(Op):
    """Ours: a list of the input's values, by iteration of `construct` (item 0, if that is a branch).

    The input may lie in branches inside the construct, and leaves a hole where they are not taken.
    """

    role = Role.TAPE
    signature = "value: T -> list: variant"
    attrs = "construct: object"

    def shape(self, op: Operation) -> Dims:
        return ()

    def created(self, op: Operation) -> None:
        op.outputs[0].element = lists.element_of(op.inputs[0])


def check_not_discarded(tensor: Tensor) -> None:
    if any(block.is_discarded for block in tensor.op.block.chain()):
        raise ValueError(
            f"'{tensor.name}', created at {tensor.op.where}, is left over from a first call of a loop's "
            "body, which was called again because a loop variable changed size. Keep the tensor from the "
            "last call, or give shape_invariants so that there is only one."
        )


def tape(tensor: Tensor, construct: Construct) -> Tensor:
    if tensor not in construct.tapes:
        check_not_discarded(tensor)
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
