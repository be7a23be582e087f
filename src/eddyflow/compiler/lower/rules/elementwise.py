"""Elementwise ops. Those written as formulas need no rule."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import constant
from eddyflow.compiler.ir.refusals import NotNative
from eddyflow.compiler.ir.values import Value
from eddyflow.compiler.lower import flow
from eddyflow.compiler.lower.registry import RULES, result_dtype, rule
from eddyflow.compiler.lower.rules.loops import bit_length
from eddyflow.graph import Operation

_DIRECT = {
    "Add": "add",
    "AddV2": "add",
    "Sub": "sub",
    "Mul": "mul",
    "Maximum": "max",
    "Minimum": "min",
    "Neg": "neg",
    "Abs": "abs",
    "Less": "lt",
    "LessEqual": "le",
    "LogicalAnd": "and",
    "LogicalOr": "or",
    "LogicalNot": "not",
    "BitwiseAnd": "and",
    "BitwiseOr": "or",
    "BitwiseXor": "xor",
    "Invert": "not",
    "SelectV2": "select",
    **{
        name.capitalize(): name
        for name in """sqrt exp expm1 log log1p tanh sin cos asin acos atan asinh acosh atan2
                                              floor ceil rint erf erfc lgamma""".split()
    },
}
for _type, _fn in _DIRECT.items():
    RULES[_type] = lambda op, *inputs, fn=_fn: maps.apply(fn, *inputs)

RULES.update(
    Greater=lambda op, x, y: y < x,
    GreaterEqual=lambda op, x, y: y <= x,
    Square=lambda op, x: x * x,
    Cast=lambda op, x: maps.cast(x, result_dtype(op)),
    IsNan=lambda op, x: is_nan(x),
    IsInf=lambda op, x: is_inf(x),
    IsFinite=lambda op, x: is_finite(x),
    Sign=lambda op, x: sign(x),
)


def is_nan(x: Value) -> Value:
    return maps.apply("ne", x, x)


def is_inf(x: Value) -> Value:
    return maps.equal(maps.apply("abs", x), np.inf) if x.dtype.kind == "f" else is_nan(x)


def is_finite(x: Value) -> Value:
    return maps.apply("abs", x) < np.inf if x.dtype.kind == "f" else ~is_nan(x)


def sign(x: Value) -> Value:
    return maps.select(x > 0, maps.cast(x > 0, x.dtype), x if x.dtype.kind == "u" else maps.select(x < 0, -1, x))


@rule("Equal NotEqual")
def _equality(op: Operation, x: Value, y: Value) -> Value:
    if not op.attrs["incompatible_shape_error"]:
        raise NotNative("shapes may differ")
    return maps.apply("eq" if op.type == "Equal" else "ne", x, y)


@rule("RealDiv Div TruncateDiv FloorDiv FloorMod TruncateMod Mod")
def _division(op: Operation, x: Value, y: Value) -> Value:
    if y.dtype.kind != "f" and y.lo <= 0 <= y.hi:
        arrays.require(maps.apply("ne", y, 0) | maps.equal(views.count_of(x.shape), 0), "Integer division by zero")
    if op.type.startswith("Floor"):
        return x // y if op.type == "FloorDiv" else x % y
    return maps.apply("rem" if op.type.endswith("Mod") else "div", x, y)


@rule("Pow")
def _power(op: Operation, x: Value, y: Value) -> Value:
    if x.dtype.kind == "f" or 0 <= y.lo == y.hi <= 4 and not y.shape:
        return maps.power(x, y)
    shape = maps.broadcast_shapes(x.shape, y.shape)
    x, y = maps.broadcast_to(x, shape), maps.broadcast_to(y, shape)
    arrays.require(y >= 0, "Integers to negative integer powers are not allowed")
    digits = bit_length(arrays.reduce("max", y))

    def square_and_multiply(i: Value, result: Value) -> Any:
        digit = maps.apply("shr", y, maps.cast(digits - 1 - i, y.dtype)) & 1
        return [result * result * maps.select(maps.equal(digit, 1), x, 1)]

    return flow.repeat(digits, square_and_multiply, views.fill(constant(1, x.dtype), shape))[0]


@rule("LeftShift RightShift")
def _shift(op: Operation, x: Value, count: Value) -> Value:
    count = maps.minimum(maps.maximum(count, 0), 8 * x.dtype.itemsize - 1)
    return maps.apply("shl" if op.type == "LeftShift" else "shr", x, count)


@rule("Bitcast")
def _bitcast(op: Operation, x: Value) -> Value:
    if result_dtype(op).itemsize != x.dtype.itemsize or "b" in (x.dtype.kind, result_dtype(op).kind):
        raise NotNative("the element size changes")
    return maps.apply("bitcast", x, dtype=result_dtype(op))


@rule("AddN AccumulateNV2")
def _add_n(op: Operation, first: Value, *others: Value) -> Value:
    return reduce(lambda total, x: total + maps.same_shape(x, first.shape), others, first)


@rule("AssignAdd AssignSub AssignAddVariableOp AssignSubVariableOp")
def _accumulate(op: Operation, old: Value, value: Value) -> Value:
    return maps.apply("sub" if "Sub" in op.type else "add", old, maps.same_shape(value, old.shape))


@rule("Assign AssignVariableOp")
def _assign(op: Operation, old: Any, value: Value) -> Value:
    return value


@rule("Select")
def _select(op: Operation, condition: Value, a: Value, b: Value) -> Value:
    if condition.rank == 1 and a.rank > 1:
        condition = views.spread(maps.same_shape(condition, a.shape[:1]), a.shape, [0])
    elif condition.shape:
        condition = maps.same_shape(condition, a.shape)
    return maps.select(condition, a, maps.same_shape(b, a.shape))
