"""The part of NumPy that has an ONNX form. Ops' formulas are traced with this module, and the rules use it too."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx.numpy_helper import from_array

from eddyflow.exporting.onnx import arrays
from eddyflow.exporting.onnx.arrays import (
    BOOL,
    I32,
    I64,
    Array,
    Operand,
    Size,
    as_array,
    as_size,
    cast,
    constant,
    elementwise,
    emit,
    in_order,
    promoted,
    shared_order,
    static,
    untransposed,
    vector,
)
from eddyflow.graph import shapes
from eddyflow.ops.sizes import total

Axes = int | Sequence[int] | None

asarray, expand_dims, reshape = as_array, arrays.expand_dims, arrays.reshape
squeeze, take, transpose = arrays.squeeze, arrays.take, arrays.transpose
abs, sign = partial(elementwise, "Abs"), partial(elementwise, "Sign")
maximum, minimum = partial(elementwise, "Max"), partial(elementwise, "Min")
_MAX_FILLED = 64  # A larger filled tensor is made when the model runs.


def _inexact(op_type: str, x: Operand) -> Array:
    return elementwise(op_type, *promoted([x], inexact=True))


exp, log, sqrt, tanh = (partial(_inexact, name) for name in ("Exp", "Log", "Sqrt", "Tanh"))
sin, cos, tan, sinh, cosh = (partial(_inexact, name) for name in ("Sin", "Cos", "Tan", "Sinh", "Cosh"))
floor, ceil, rint, isnan = (partial(_inexact, name) for name in ("Floor", "Ceil", "Round", "IsNaN"))


def require(condition: Any, message: str, *shown: Any) -> None:
    del condition, message, shown  # ONNX has no way to fail.


def square(x: Array) -> Array:
    return x * x


def conj(x: Array) -> Array:
    return x


def isinf(x: Array) -> Array:
    return abs(x) == np.inf


def isfinite(x: Array) -> Array:
    return abs(x) < np.inf


def log1p(x: Array) -> Array:
    """Goldberg's form, in which the rounding of `1 + x` cancels."""
    rounded = 1 + x
    return where((rounded == 1) | (x == np.inf), x, log(rounded) * (x / (rounded - 1)))


def expm1(x: Array) -> Array:
    power = exp(x)
    return where(abs(x) < 0.5, where(power == 1, x, (power - 1) * (x / log(power))), power - 1)


def clip(x: Operand, low: Operand, high: Operand) -> Array:
    return minimum(maximum(x, low), high)


def where(condition: Operand, a: Operand, b: Operand) -> Array:
    chosen = as_array(condition, BOOL)
    if np.result_type(*(x.dtype for x in promoted([a, b]))) == BOOL:
        return (chosen & a) | (~chosen & b)
    return elementwise("Where", chosen, a, b)


# Making and joining arrays


def full(sizes: Sequence[Size], value: Operand, dtype: Any = None) -> Array:
    value, dims = as_array(value, dtype), tuple(static(as_size(size)) for size in sizes)
    if value.const is None or value.dtype.kind == "O":
        return broadcast_to(value, sizes)
    if (count := shapes.element_count(dims)) is not None and count <= _MAX_FILLED:
        return constant(np.full(dims, value.const))
    return emit("ConstantOfShape", [vector(sizes)], value.dtype, dims, value=from_array(value.const.reshape(1)))


def zeros(sizes: Sequence[Size], dtype: Any) -> Array:
    return full(sizes, constant(b"" if np.dtype(dtype).kind == "O" else 0, dtype))


def zeros_like(x: Array) -> Array:
    return zeros(x.shape, x.dtype)


def ones_like(x: Array) -> Array:
    return full(x.shape, 1, x.dtype)


def arange(count: Size, dtype: Any = I64) -> Array:
    if (known := static(as_size(count))) is not None and known <= 2**12:
        return constant(np.arange(known, dtype=dtype))
    return cast(emit("Range", [constant(0, I64), as_array(count, I64), constant(1, I64)], I64, (known,)), dtype)


def broadcast_to(x: Operand, sizes: Sequence[Size]) -> Array:
    x, dims = as_array(x), tuple(static(as_size(size)) for size in sizes)
    if dims == x.dims and None not in dims:
        return x
    return emit("Expand", [x, vector(sizes)], x.dtype, shapes.broadcast(x.dims, dims))


def concatenate(parts: Sequence[Operand], axis: int = 0) -> Array:
    joined = promoted(parts)
    axis %= joined[0].ndim
    joined = [x for x in joined if x.dims[axis] != 0] or joined[:1]
    if len(joined) == 1:
        return joined[0]
    if builtins.all(x.const is not None for x in joined):
        return constant(np.concatenate([x.const for x in joined], axis))
    if builtins.any(x.items for x in joined) and builtins.all(x.items or x.const is not None for x in joined):
        return vector([item for x in joined for item in arrays.items(x)], joined[0].dtype)
    if (order := shared_order(joined)) is not None:
        return in_order(order, lambda *moved: concatenate(moved, order[axis]), *joined)
    dims = [next((size for size in sizes if size is not None), None) for sizes in zip(*(x.dims for x in joined))]
    dims[axis] = total(x.dims[axis] for x in joined)
    return emit("Concat", joined, joined[0].dtype, tuple(dims), axis=axis)


def stack(parts: Sequence[Operand], axis: int = 0) -> Array:
    joined = promoted(parts)
    if joined[0].ndim == 0 and joined[0].dtype in (I32, I64):
        return vector(joined, joined[0].dtype)
    return concatenate([expand_dims(x, axis) for x in joined], axis)


def pad(x: Array, widths: Sequence[Sequence[Size]], value: Operand = 0, mode: str = "constant") -> Array:
    """`widths` holds a pair for each axis."""
    known = [[static(as_size(width)) for width in pair] for pair in widths]
    if builtins.all(pair == [0, 0] for pair in known):
        return x
    if (order := shared_order([x])) is not None:
        return in_order(
            order, lambda moved: pad(moved, [widths[order.index(at)] for at in range(x.ndim)], value, mode), x
        )
    dims = tuple(total([size, *pair]) for size, pair in zip(x.dims, known))
    befores, afters = zip(*widths)
    return emit("Pad", [x, vector(befores + afters), as_array(value, x.dtype)], x.dtype, dims, mode=mode)


def moveaxis(x: Array, source: int, destination: int) -> Array:
    order = list(range(x.ndim))
    order.insert(destination % x.ndim, order.pop(source))
    return transpose(x, order)


def flat(x: Array) -> Array:
    return reshape(x, [-1])


# Reductions and products


def _reduce(op_type: str, x: Operand, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> Array:
    x = as_array(x, dtype)
    if axis is None:
        axis = range(x.ndim)
    axes = sorted({each % x.ndim for each in ([axis] if isinstance(axis, int) else axis)})
    if not axes:
        return x
    if x.dtype.kind == "b" or (x.dtype.kind in "iu" and x.dtype not in (I32, I64)):
        wide = _reduce(op_type, cast(x, I64), axes, keepdims=keepdims)
        return wide if x.dtype.kind == "b" and op_type == "ReduceSum" else cast(wide, x.dtype)
    if (order := shared_order([x])) is not None:
        reduced = _reduce(op_type, untransposed(order, x), [order[at] for at in axes], keepdims=True)
        kept = transpose(reduced, order, prefers_operand=True)
        return kept if keepdims else squeeze(kept, axes)
    dims = tuple(1 if at in axes else size for at, size in enumerate(x.dims) if keepdims or at not in axes)
    if op_type == "ReduceMean" and keepdims and axes == [2, 3] and x.ndim == 4 and x.dtype == arrays.F32:
        return emit("GlobalAveragePool", [x], x.dtype, dims)
    return emit(op_type, [x, vector(axes)], x.dtype, dims, keepdims=int(keepdims))


sum, prod = partial(_reduce, "ReduceSum"), partial(_reduce, "ReduceProd")
max, min = partial(_reduce, "ReduceMax"), partial(_reduce, "ReduceMin")


def mean(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return _reduce("ReduceMean", promoted([x], inexact=True)[0], axis, keepdims=keepdims)


def any(x: Operand, axis: Axes = None, keepdims: bool = False) -> Array:
    return sum(as_array(x, BOOL), axis, I32, keepdims) > 0


def all(x: Operand, axis: Axes = None, keepdims: bool = False) -> Array:
    return sum(~as_array(x, BOOL), axis, I32, keepdims) == 0


def _position(op_type: str, x: Array, axis: int) -> Array:
    axis %= x.ndim
    return emit(op_type, [x], I64, x.dims[:axis] + x.dims[axis + 1 :], axis=axis, keepdims=0)


argmax, argmin = partial(_position, "ArgMax"), partial(_position, "ArgMin")


def cumsum(x: Array, axis: int, exclusive: bool = False, reverse: bool = False) -> Array:
    return emit("CumSum", [x, constant(axis, I64)], x.dtype, x.dims, exclusive=int(exclusive), reverse=int(reverse))


def matmul(a: Operand, b: Operand) -> Array:
    x, y = promoted([a, b])
    return emit("MatMul", [x, y], x.dtype, (*shapes.broadcast(x.dims[:-2], y.dims[:-2]), x.dims[-2], y.dims[-1]))


# Gathering and scattering


def take_along_axis(x: Array, indices: Array, axis: int) -> Array:
    return emit("GatherElements", [x, cast(indices, I64)], x.dtype, indices.dims, axis=axis)


def gather_nd(x: Array, indices: Array, batch_dims: int = 0) -> Array:
    depth = indices.dims[-1]
    if depth is None:
        raise arrays.Unexportable("the last size of its indices is only known at run time")
    dims = indices.dims[:-1] + x.dims[batch_dims + depth :]
    if depth == 0:
        return broadcast_to(x, indices.shape[:-1] + x.shape)
    return emit("GatherND", [x, cast(indices, I64)], x.dtype, dims, batch_dims=batch_dims)


def scatter_nd(x: Array, indices: Array, updates: Array, reduction: str = "none") -> Array:
    """`x` with `updates` combined into it by "none" (replacing), "add", "mul", "min" or "max"."""
    indices = cast(indices, I64)
    if reduction == "none" or indices.ndim == 1:
        return emit("ScatterND", [x, indices, updates], x.dtype, x.dims, reduction=reduction)
    # ONNX Runtime shares a ScatterND between threads, which then race on a repeated index. ScatterElements does not.
    depth = len(indices.dims) and indices.dims[-1]
    if depth is None:
        raise arrays.Unexportable("the last size of its indices is only known at run time")
    strides = vector([arrays.product(x.shape[axis + 1 : depth]) for axis in range(depth)])
    rows, width = flat(sum(indices * strides, -1)), arrays.product(x.shape[depth:])
    table, given = reshape(x, [arrays.product(x.shape[:depth]), width]), reshape(updates, [rows.size_at(0), width])
    places = broadcast_to(rows[:, None], given.shape)
    combined = emit("ScatterElements", [table, places, given], x.dtype, table.dims, axis=0, reduction=reduction)
    return reshape(combined, x.shape)


def scatter(x: Array, rows: Operand, updates: Array, reduction: str = "none") -> Array:
    """As `scatter_nd`, with indices along the first axis alone."""
    return scatter_nd(x, expand_dims(as_array(rows, I64), -1), updates, reduction)


def nonzero(x: Array) -> Array:
    """The coordinates of the true entries, one to a row."""
    return transpose(emit("NonZero", [cast(x, BOOL)], I64, (x.ndim, None)))


def compress(flags: Array, x: Array) -> Array:
    """The rows of `x` whose flag is set."""
    return take(x, flat(nonzero(flags)), 0)


def top_k(x: Array, count: Size, largest: bool = True) -> list[Array]:
    dims = (*x.dims[:-1], static(as_size(count)))
    return arrays.add_node("TopK", [x, vector([count])], [(x.dtype, dims), (I64, dims)], largest=int(largest))
