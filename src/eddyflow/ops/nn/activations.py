"""Activation functions, their fused gradient ops, and bias addition."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes
from eddyflow.graph.definition import require
from eddyflow.ops.build import apply, cast, raw, shape_of, zeros_like

_SELU_SCALE = 1.0507009873554804934193349852946
_SELU_LIMIT = 1.7580993408473768599402175208123  # The scale times alpha: where SELU levels off, negated.


class Activation(Op):
    """`function(xp, x, **attrs)`. Its gradient op takes the output if `uses_output`, and the input otherwise."""

    elementwise = True
    signature = "features: T -> activations: T"

    def __init__(self, type: str, attrs: str, function: Callable[..., Value], uses_output: bool) -> None:
        self.type, self.attrs, self.function, self.uses_output = type, attrs, function, uses_output

    def shape(self, op: Operation) -> Dims:
        return op.inputs[0].dims

    def formula(self, xp: Any, op: Operation, x: Value) -> Value:
        return self.function(xp, x, **_settings(op))

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        seen = op.outputs[0] if self.uses_output else op.inputs[0]
        return [apply(self.type + "Grad", grad, seen, **_settings(op))]


class ActivationGrad(Op):
    """`gradients` times `slope(xp, features)`. `bend(features)` builds the slope's derivative, if it is not zero."""

    signature = "gradients: T, features: T -> backprops: T"

    def __init__(self, type: str, attrs: str, slope: Callable[..., Value], bend: Callable[..., Tensor] | None) -> None:
        self.type, self.attrs, self.slope, self.bend = type, attrs, slope, bend

    def shape(self, op: Operation) -> Dims:
        return shapes.merge(op.inputs[0].dims, op.inputs[1].dims)

    def formula(self, xp: Any, op: Operation, grad: Value, seen: Value) -> Value:
        return grad * self.slope(xp, seen, **_settings(op)).astype(grad.dtype)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        first, seen = op.inputs
        return (
            apply(self.type, grad, seen, **_settings(op)),
            zeros_like(seen) if self.bend is None else grad * first * self.bend(seen),
        )


def _settings(op: Operation) -> dict[str, Any]:
    return {"alpha": op.attrs["alpha"]} if "alpha" in op.attrs else {}


def _define(
    name: str,
    function: Callable[..., Value],
    slope: Callable[..., Value],
    bend: Callable[..., Tensor] | None = None,
    uses_output: bool = False,
    attrs: str = "T: floating",
) -> None:
    register(Activation(name, attrs, function, uses_output))
    register(ActivationGrad(name + "Grad", attrs, slope, bend))


def _exponential_below_zero(xp: Any, x: Value, limit: float, scale: float) -> Value:
    return xp.where(x < 0, limit * xp.expm1(xp.minimum(x, 0)), scale * x)


def _is_negative(y: Tensor) -> Tensor:
    return cast(y < 0, y.dtype)


_define("Relu", lambda xp, x: xp.maximum(x, 0), lambda xp, y: y > 0, uses_output=True, attrs="T: real")
_define(
    "Relu6",
    lambda xp, x: xp.minimum(xp.maximum(x, 0), 6),
    lambda xp, y: (y > 0) & (y < 6),
    uses_output=True,
    attrs="T: real",
)
_define(
    "LeakyRelu",
    lambda xp, x, alpha: xp.where(x > 0, x, x * alpha),
    lambda xp, x, alpha: xp.where(x > 0, 1, xp.ones_like(x) * alpha),
    attrs="T: floating; alpha: float = 0.2",
)
_define(
    "Elu",
    lambda xp, x: _exponential_below_zero(xp, x, 1.0, 1.0),
    lambda xp, y: xp.minimum(y, 0) + 1,
    _is_negative,
    uses_output=True,
)
_define(
    "Selu",
    lambda xp, x: _exponential_below_zero(xp, x, _SELU_LIMIT, _SELU_SCALE),
    lambda xp, y: xp.where(y < 0, y + _SELU_LIMIT, _SELU_SCALE),
    _is_negative,
    uses_output=True,
)
_define(
    "Softplus",
    lambda xp, x: xp.maximum(x, 0) + xp.log1p(xp.exp(-xp.abs(x))),
    lambda xp, x: 1 / (1 + xp.exp(-x)),
    lambda x: raw.Sigmoid(x) * raw.Sigmoid(-x),
)
_define(
    "Softsign",
    lambda xp, x: x / (1 + xp.abs(x)),
    lambda xp, x: 1 / xp.square(1 + xp.abs(x)),
    lambda x: -2 * raw.Sign(x) / (1 + raw.Abs(x)) ** 3,
)


def _channel_axis(op: Operation) -> int:
    data_format = op.attrs.get("data_format", "NHWC")
    if data_format not in ("NHWC", "NCHW"):
        raise ValueError(f"data_format must be 'NHWC' or 'NCHW', not '{data_format}'")
    if op.inputs[0].rank in (0, 1):
        raise ValueError("A tensor that takes a bias must have rank 2 or more")
    return 1 if data_format == "NCHW" else -1


@register
class BiasAdd(Op):
    aliases = ("BiasAddV1",)
    signature = "value: T, bias: T -> output: T"
    attrs = "T: number; data_format: string = 'NHWC'"

    def shape(self, op: Operation) -> Dims:
        axis, dims, (size,) = _channel_axis(op), op.inputs[0].dims, shapes.with_rank(op.inputs[1].dims, 1)
        if dims is None:
            return None
        sizes = list(dims)
        sizes[axis] = shapes.merge_size(sizes[axis], size)
        return sizes

    def formula(self, xp: Any, op: Operation, value: Value, bias: Value) -> Value:
        axis = 1 if op.attrs["data_format"] == "NCHW" else -1
        if value.ndim < 2 or bias.ndim != 1:
            raise ValueError("BiasAdd takes a tensor of rank 2 or more and a vector")
        if (fits := value.shape[axis] == bias.shape[0]) is not True:
            require(
                xp,
                fits,
                "The bias must have one entry for each channel, but has {} for {}",
                bias.shape[0],
                value.shape[axis],
            )
        return value + (bias[(slice(None),) + (None,) * (value.ndim - 2)] if axis == 1 else bias)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        return grad, raw.BiasAddGrad(grad, data_format=op.attrs["data_format"])


@register
class BiasAddGrad(Op):
    signature = "out_backprop: T -> output: T"
    attrs = BiasAdd.attrs

    def shape(self, op: Operation) -> Dims:
        axis, dims = _channel_axis(op), op.inputs[0].dims
        return (None if dims is None else dims[axis],)

    def formula(self, xp: Any, op: Operation, grad: Value) -> Value:
        kept = 1 if op.attrs["data_format"] == "NCHW" else grad.ndim - 1
        return xp.sum(grad, axis=tuple(axis for axis in range(grad.ndim) if axis != kept))

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        if op.attrs["data_format"] == "NCHW":
            return [raw.BiasAdd(zeros_like(op.inputs[0]), grad, data_format="NCHW")]
        return [raw.BroadcastTo(grad, shape_of(op.inputs[0]))]
