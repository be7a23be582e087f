"""Comparisons, logic on booleans and on bits, and selection."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes
from eddyflow.ops.build import raw, zeros_like
from eddyflow.ops.numerical.elementwise.family import BINARY, UNARY, Elementwise, primitive, scalar

_COMPARISON = "x: T, y: T -> z: bool"


def _shift_count(x: Value, count: Value) -> Value:
    return np.clip(count, 0, 8 * x.dtype.itemsize - 1).astype(x.dtype)


for _type, _signature, _dtypes, _function in [
    ("Less", _COMPARISON, "real", np.less),
    ("LessEqual", _COMPARISON, "real", np.less_equal),
    ("Greater", _COMPARISON, "real", np.greater),
    ("GreaterEqual", _COMPARISON, "real", np.greater_equal),
    ("IsNan", "x: T -> y: bool", "floating", np.isnan),
    ("IsInf", "x: T -> y: bool", "floating", np.isinf),
    ("IsFinite", "x: T -> y: bool", "floating", np.isfinite),
    ("LogicalAnd", "x: bool, y: bool -> z: bool", "", np.logical_and),
    ("LogicalOr", "x: bool, y: bool -> z: bool", "", np.logical_or),
    ("LogicalNot", "x: bool -> y: bool", "", np.logical_not),
    ("BitwiseAnd", BINARY, "integer", np.bitwise_and),
    ("BitwiseOr", BINARY, "integer", np.bitwise_or),
    ("BitwiseXor", BINARY, "integer", np.bitwise_xor),
    ("Invert", UNARY, "integer", np.invert),
    ("LeftShift", BINARY, "integer", lambda x, y: x << _shift_count(x, y)),
    ("RightShift", BINARY, "integer", lambda x, y: x >> _shift_count(x, y)),
    ("PopulationCount", "x: T -> y: uint8", "integer", lambda x: np.bitwise_count(x.astype(f"u{x.dtype.itemsize}"))),
]:
    primitive(_type, _signature, _dtypes, _function, differentiable=False)

primitive(
    "SelectV2",
    "condition: bool, t: T, e: T -> output: T",
    "type",
    np.where,
    lambda g, c, t, e, z: (None, raw.SelectV2(c, g, scalar(0, g)), raw.SelectV2(c, scalar(0, g), g)),
)


class Equality(Elementwise):
    signature = _COMPARISON
    attrs = "incompatible_shape_error: bool = True"
    differentiable = False

    def __init__(self, type: str, function: np.ufunc) -> None:
        self.type, self.function = type, function

    def shape(self, op: Operation) -> Dims:
        return super().shape(op) if op.attrs["incompatible_shape_error"] else None

    def kernel(self, op: Operation, x: Value, y: Value) -> Value:
        try:
            return self.function(x, y)
        except ValueError:
            if op.attrs["incompatible_shape_error"]:
                raise
            return self.function is np.not_equal


register(Equality("Equal", np.equal))
register(Equality("NotEqual", np.not_equal))


@register
class ApproximateEqual(Elementwise):
    signature = _COMPARISON
    attrs = "T: number; tolerance: float = 1e-05"
    differentiable = False

    def formula(self, xp: Any, op: Operation, x: Any, y: Any) -> Any:
        return xp.abs(x - y) < op.attrs["tolerance"]


@register
class Select(Op):
    """No broadcasting: the condition is a scalar, picks rows, or has the shape of both values."""

    signature = "condition: bool, t: T, e: T -> output: T"

    def shape(self, op: Operation) -> Dims:
        return self._fit(*(tensor.dims for tensor in op.inputs))

    def _fit(self, condition: Dims, t: Dims, e: Dims) -> Dims:
        dims = shapes.merge(t, e)
        if not condition or (len(condition) == 1 and dims is None):
            return dims
        if len(condition) == 1 and dims:
            return (shapes.merge_size(condition[0], dims[0]), *dims[1:])
        return shapes.merge(condition, dims)

    def kernel(self, op: Operation, condition: Value, t: Value, e: Value) -> Value:
        self._fit(condition.shape, t.shape, e.shape)
        if not condition.ndim:
            return t if condition else e
        return np.where(condition.reshape(condition.shape + (1,) * (t.ndim - condition.ndim)), t, e)

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        zeros = zeros_like(grad)
        return None, raw.Select(op.inputs[0], grad, zeros), raw.Select(op.inputs[0], zeros, grad)
