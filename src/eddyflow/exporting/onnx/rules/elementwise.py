"""Arithmetic, comparisons and activations."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from eddyflow.exporting.onnx import xp
from eddyflow.exporting.onnx.arrays import F32, Array, cast, constant, elementwise, emit, in_order, shared_order
from eddyflow.exporting.onnx.rules.layer_norm import as_layer_norm
from eddyflow.exporting.onnx.rules.registry import known, plain_rule, result_type, rule
from eddyflow.exporting.onnx.rules.text import positions_in
from eddyflow.graph import Operation

_SAME_NAME = "Abs Sign Sqrt Exp Log Tanh Sin Cos Tan Sinh Cosh Asin Acos Atan Asinh Acosh Atanh Floor Ceil Sigmoid Erf"
_RENAMED = {
    **{name: name for name in f"{_SAME_NAME} Pow Less Greater BitwiseAnd BitwiseOr BitwiseXor".split()},
    "Maximum": "Max",
    "Minimum": "Min",
    "LessEqual": "LessOrEqual",
    "GreaterEqual": "GreaterOrEqual",
    "LogicalAnd": "And",
    "LogicalOr": "Or",
    "LogicalNot": "Not",
    "Invert": "BitwiseNot",
    "IsNan": "IsNaN",
    "Rint": "Round",
}
_FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{name: partial(elementwise, op_type) for name, op_type in _RENAMED.items()},
    "Sub": operator.sub,
    "Neg": operator.neg,
    "FloorDiv": operator.floordiv,
    "FloorMod": operator.mod,
    "Square": xp.square,
    "Expm1": xp.expm1,
    "Log1p": xp.log1p,
    "IsInf": xp.isinf,
    "IsFinite": xp.isfinite,
    "SelectV2": xp.where,
    "CheckNumerics Conj EnsureShape": xp.asarray,
}
for _names, _function in _FUNCTIONS.items():
    plain_rule(_names)(_function)


@plain_rule("Print")
def _print(x: Array, *shown: Array) -> Array:
    del shown  # ONNX cannot print.
    return x


@plain_rule("IdentityN")
def _identities(*inputs: Array) -> list[Array]:
    return list(inputs)


@plain_rule("Add AddV2")
def _add(a: Array, b: Array) -> Array:
    return as_layer_norm(a + b)


@plain_rule("Mul")
def _multiply(a: Array, b: Array) -> Array:
    return as_layer_norm(a * b)


@plain_rule("RealDiv Div TruncateDiv")
def _divide(a: Array, b: Array) -> Array:
    return as_layer_norm(elementwise("Div", a, b))


@plain_rule("AddN AccumulateNV2")
def _add_all(*terms: Array) -> Array:
    return reduce(operator.add, terms)


@plain_rule("TruncateMod Mod")
def _remainder(a: Array, b: Array) -> Array:
    return elementwise("Mod", a, b, fmod=1) if a.dtype.kind == "f" else a - elementwise("Div", a, b) * b


@plain_rule("Reciprocal Inv")
def _reciprocal(x: Array) -> Array:
    return elementwise("Reciprocal", x) if x.dtype.kind == "f" else elementwise("Div", 1, x)


@plain_rule("Rsqrt")
def _reciprocal_root(x: Array) -> Array:
    return _reciprocal(xp.sqrt(x))


@plain_rule("Erfc")
def _erfc(x: Array) -> Array:
    return 1 - elementwise("Erf", x)


@plain_rule("Atan2")
def _atan2(y: Array, x: Array) -> Array:
    angle, turn = elementwise("Atan", y / x), xp.where(y < 0, constant(-math.pi, y.dtype), math.pi)
    return xp.where(x == 0, xp.sign(y) * (math.pi / 2), xp.where(x < 0, angle + turn, angle))


@plain_rule("LeftShift")
def _shift_left(x: Array, bits: Array) -> Array:
    return x * _power_of_two(bits)


@plain_rule("RightShift")
def _shift_right(x: Array, bits: Array) -> Array:
    most = 8 * x.dtype.itemsize - 2  # The largest power of two that a signed type holds.
    first = xp.minimum(bits, most)
    return x // _power_of_two(first) // _power_of_two(xp.minimum(bits - first, 1))


def _power_of_two(bits: Array) -> Array:
    width = 8 * bits.dtype.itemsize
    return xp.take(np.left_shift(1, np.arange(width)).astype(bits.dtype), xp.clip(bits, 0, width - 1), 0)


@rule("Equal NotEqual")
def _equal(op: Operation, a: Array, b: Array) -> Array:
    is_equal = _equal_text(a, b) if a.dtype.kind == "O" else a == b
    return is_equal if op.type == "Equal" else ~is_equal


def _equal_text(a: Array, b: Array) -> Array:
    """ONNX's Equal takes no text, but both sides can be looked up among the values of a constant one."""
    fixed, other = (b, a) if a.const is None else (a, b)
    words, numbers = np.unique(known(fixed, "one side of a comparison of text"), return_inverse=True)
    return positions_in(words.tolist(), other) == constant(numbers).reshape(fixed.shape)


@rule("Cast")
def _cast(op: Operation, x: Array) -> Array:
    return cast(x, result_type(op))


@plain_rule("Select")
def _select(condition: Array, a: Array, b: Array) -> Array:
    if condition.ndim == 1:
        condition = xp.expand_dims(condition, range(1, a.ndim))
    return xp.where(condition, a, b)


@rule("Relu Elu Selu Softplus Softsign LeakyRelu")
def _activation(op: Operation, x: Array) -> Array:
    if x.dtype != F32:
        return op.definition.formula(xp, op, x)
    attrs = {"alpha": float(op.attrs["alpha"])} if "alpha" in op.attrs else {}
    return elementwise(op.type, x, **attrs)


@plain_rule("Relu6")
def _relu6(x: Array) -> Array:
    return _clip(x, constant(0, x.dtype), constant(6, x.dtype))


@plain_rule("ClipByValue")
def _clip(x: Array, low: Array, high: Array) -> Array:
    if low.dims or high.dims:
        return xp.maximum(xp.minimum(x, high), low)
    if (order := shared_order([x])) is not None:
        return in_order(order, _clip, x, low, high)
    return emit("Clip", [x, low, high], x.dtype, x.dims)


@rule("Softmax LogSoftmax")
def _softmax(op: Operation, x: Array) -> Array:
    if (order := shared_order([x])) is not None:
        return in_order(order, lambda moved: emit(op.type, [moved], x.dtype, moved.dims, axis=order[-1]), x)
    return emit(op.type, [x], x.dtype, x.dims, axis=-1)
