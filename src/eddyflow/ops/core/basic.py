"""Constants, placeholders, identities and shapes: the ops that every graph has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Role, Tensor, Value, errors, register, shapes, static_dims
from eddyflow.ops.build import raw, shape_of


@register
class Const(Op):
    role = Role.CONSTANT
    signature = "-> output: dtype"
    attrs = "value: tensor"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return op.attrs["value"].shape

    def kernel(self, op: Operation) -> Value:
        return op.attrs["value"]


@register
class Placeholder(Op):
    aliases = ("PlaceholderV2",)
    signature = "-> output: dtype"
    attrs = "shape: shape = None"
    is_fed = True
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return op.attrs["shape"]

    def kernel(self, op: Operation) -> Value:
        tensor = op.outputs[0]
        raise errors.InvalidArgumentError.of(
            f"You must feed a value to the placeholder '{op.name}' (dtype {tensor.dtype.name}, shape {tensor.shape})",
            op,
        )


class SameValue(Op):
    """An op whose output is its first input."""

    signature = "input: T -> output: T"
    takes_sparse_gradient = True

    def shape(self, op: Operation) -> Dims:
        return op.inputs[0].dims

    def created(self, op: Operation) -> None:
        op.outputs[0].element = op.inputs[0].element

    def kernel(self, op: Operation, value: Value) -> Value:
        return value

    def gradient(self, op: Operation, grad: Any) -> Any:
        return [grad]


@register
class Identity(SameValue):
    aliases = ("Snapshot", "RefIdentity", "DebugGradientIdentity", "GuaranteeConst")

    def created(self, op: Operation) -> None:
        super().created(op)
        source, output = op.inputs[0], op.outputs[0]
        # `v/read` stands for the variable itself, in imported graphs too.
        if source.op is source.variable_op and op.name == source.op.name + "/read":
            output.variable_op, output.is_live = source.op, True


@register
class StopGradient(SameValue):
    differentiable = False


@register
class PreventGradient(SameValue):
    attrs = "message: string = ''"

    def gradient(self, op: Operation, grad: Any) -> Any:
        raise LookupError(f"The gradient of '{op.name}' is disabled: {op.attrs['message']}")


@register
class PlaceholderWithDefault(SameValue):
    signature = "input: dtype -> output: dtype"
    attrs = "shape: shape"
    is_fed = True

    def shape(self, op: Operation) -> Dims:
        shapes.merge(op.attrs["shape"], op.inputs[0].dims)
        return op.attrs["shape"]


@register
class IdentityN(Op):
    signature = "input: T -> output: T"
    attrs = "T: list(type)"
    takes_sparse_gradient = takes_missing_gradients = True

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return [tensor.dims for tensor in op.inputs]

    def kernel(self, op: Operation, *values: Value) -> Value:
        return values

    def gradient(self, op: Operation, *grads: Any) -> Any:
        return grads


@register
class NoOp(Op):
    role = Role.GROUP
    aliases = ("ControlTrigger",)
    differentiable = False

    def kernel(self, op: Operation) -> None:
        pass


class Measure(Op):
    signature = "input: T -> output: out_type"
    attrs = "out_type: index = int32"
    shape_only = True
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return ()


@register
class Shape(Measure):
    def shape(self, op: Operation) -> Dims:
        return (op.inputs[0].rank,)

    def kernel(self, op: Operation, value: Value) -> Value:
        return np.shape(value)


@register
class ShapeN(Measure):
    signature = "input: N*T -> output: N*out_type"

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return [(tensor.rank,) for tensor in op.inputs]

    def kernel(self, op: Operation, *values: Value) -> Value:
        return [np.shape(value) for value in values]


@register
class Size(Measure):
    def kernel(self, op: Operation, value: Value) -> Value:
        return np.size(value)


@register
class Rank(Measure):
    signature = "input: T -> output: int32"
    attrs = ""

    def kernel(self, op: Operation, value: Value) -> Value:
        return np.ndim(value)


@register
class SumTo(Op):
    """Ours: `input` summed over the axes along which a tensor of `shape` would be broadcast to it."""

    signature = "input: T, shape: Tidx -> output: T"
    attrs = "T: number; Tidx: index = int32"

    def shape(self, op: Operation) -> Dims:
        return static_dims(op.inputs[1])

    def kernel(self, op: Operation, value: Value, shape: Value) -> Value:
        sizes = tuple(shape.tolist())
        if sizes == value.shape:
            return value
        extra = value.ndim - len(sizes)
        axes = (*range(extra), *(extra + i for i, size in enumerate(sizes) if size == 1))
        return value.sum(axes, value.dtype).reshape(sizes)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return raw.BroadcastTo(grad, shape_of(op.inputs[0])), None
