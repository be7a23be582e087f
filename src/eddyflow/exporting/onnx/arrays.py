"""Arrays with NumPy's operators and indexing, which add ONNX nodes. Work on constants is done at once.

ONNX convolves with channels first. A convolution's result is therefore a transpose that remembers its operand, and
ops that do not care about the order of axes work on that operand, so that no transpose is left between layers.
"""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Callable, Hashable, Sequence
from functools import partialmethod, reduce
from typing import Any

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from eddyflow.exporting.onnx.graph import Dims, Node, Scope, Unexportable, Value, current_scope
from eddyflow.graph import shapes

BOOL, I32, I64, F32, F64 = map(np.dtype, (bool, np.int32, np.int64, np.float32, np.float64))
_SMALL = 64  # Up to this many elements, equal constants are one value.
_LAST = np.iinfo(np.int64).max

# ONNX Runtime has these for float32 alone.
_SINGLE_PRECISION = set(
    "Acos Acosh Asin Asinh Atan Atanh AveragePool Conv ConvTranspose Cosh Erf LRN Resize Sinh Tan".split()
)
_RANDOM = {"RandomUniformLike", "RandomNormalLike"}
_COMPARISONS = {"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal", "IsNaN", "IsInf"}
_FOLDS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": lambda a, b: a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b,
    "Neg": np.negative,
    "Max": np.maximum,
    "Min": np.minimum,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Equal": np.equal,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Not": np.logical_not,
    "Where": np.where,
    "Sqrt": np.sqrt,
}
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


class Array(Value):
    """A `weak` array is an int64 size, which like a Python int takes the type of its neighbour."""

    __array_ufunc__ = None
    __hash__ = object.__hash__

    def __init__(self, dtype: np.dtype, dims: Dims, scope: Scope | None) -> None:
        super().__init__(dtype, dims, scope)
        self.weak = False
        self.items: list[Size] | None = None  # For an integer vector that was put together from scalars.
        self.transposed: tuple[Array, tuple[int, ...]] | None = None  # The operand and axes that it is a transpose of.
        self.prefers_operand = False  # That operand has the order of axes that convolutions want.

    @property
    def ndim(self) -> int:
        return len(self.dims)

    @property
    def shape(self) -> tuple[Size, ...]:
        return tuple(self.size_at(axis) for axis in range(self.ndim))

    @property
    def size(self) -> Size:
        return product(self.shape)

    def size_at(self, axis: int) -> Size:
        if (known := self.dims[axis]) is not None:
            return known
        if self.transposed is not None:
            return self.transposed[0].size_at(self.transposed[1][axis])
        return as_size(take(emit("Shape", [self], I64, (self.ndim,)), axis % self.ndim, 0))

    def __bool__(self) -> bool:
        if self.const is None:
            raise Unexportable("it depends on a value that is only known at run time")
        return bool(self.const)

    def astype(self, dtype: Any, copy: bool = True) -> Array:
        del copy  # Arrays never change.
        return cast(self, dtype)

    def reshape(self, *sizes: Any) -> Array:
        return reshape(self, sizes[0] if len(sizes) == 1 and isinstance(sizes[0], (tuple, list)) else sizes)

    def __getitem__(self, key: Any) -> Array:
        return _indexed(self, key if isinstance(key, tuple) else (key,))

    def _binary(self, op_type: str, other: Operand) -> Array:
        return elementwise(op_type, self, other)

    def _reflected(self, op_type: str, other: Operand) -> Array:
        return elementwise(op_type, other, self)

    __add__, __radd__ = partialmethod(_binary, "Add"), partialmethod(_reflected, "Add")
    __sub__, __rsub__ = partialmethod(_binary, "Sub"), partialmethod(_reflected, "Sub")
    __mul__, __rmul__ = partialmethod(_binary, "Mul"), partialmethod(_reflected, "Mul")
    __pow__, __rpow__ = partialmethod(_binary, "Pow"), partialmethod(_reflected, "Pow")
    __and__, __rand__ = partialmethod(_binary, "And"), partialmethod(_reflected, "And")
    __or__, __ror__ = partialmethod(_binary, "Or"), partialmethod(_reflected, "Or")
    __xor__ = partialmethod(_binary, "Xor")
    __lt__, __le__ = partialmethod(_binary, "Less"), partialmethod(_binary, "LessOrEqual")
    __gt__, __ge__ = partialmethod(_binary, "Greater"), partialmethod(_binary, "GreaterOrEqual")

    def __eq__(self, other: Operand) -> Array:  # type: ignore[override]
        return elementwise("Equal", self, other)

    def __ne__(self, other: Operand) -> Array:  # type: ignore[override]
        return ~(self == other)

    def __invert__(self) -> Array:
        return elementwise("Not", self)

    def __neg__(self) -> Array:
        return 0 - self if self.dtype.kind == "u" else elementwise("Neg", self)

    def __abs__(self) -> Array:
        return elementwise("Abs", self)

    def __truediv__(self, other: Operand) -> Array:
        return elementwise("Div", *promoted([self, other], inexact=True))

    def __rtruediv__(self, other: Operand) -> Array:
        return elementwise("Div", *promoted([other, self], inexact=True))

    def __mod__(self, other: Operand) -> Array:
        return _floor_mod(self, other)

    def __rmod__(self, other: Operand) -> Array:
        return _floor_mod(other, self)

    def __floordiv__(self, other: Operand) -> Array:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Operand) -> Array:
        return _floor_divide(other, self)


Size = int | Array
Operand = Array | np.ndarray | np.generic | float


def constant(value: Any, dtype: Any = None) -> Array:
    array = np.asarray(value, dtype)
    if array.dtype.kind not in "biufO":
        raise Unexportable(f"ONNX Runtime has no arithmetic on the type {array.dtype}")
    result = Array(array.dtype, array.shape, None)
    result.const = array
    return result


def as_array(value: Any, dtype: Any = None) -> Array:
    if not isinstance(value, Array):
        return constant(value, dtype)
    return value if dtype is None else cast(value, dtype)


def as_size(value: Any) -> Size:
    """A scalar as an int if it is known, and otherwise as a weak int64."""
    if not isinstance(value, Array):
        return int(value)
    if value.const is not None:
        return int(value.const.item())
    size = cast(reshape(value, ()), I64)
    size.weak = True
    return size


def static(size: Size) -> int | None:
    if isinstance(size, Array):
        return None if size.const is None else int(size.const)
    return size


def product(sizes: Sequence[Size]) -> Size:
    return reduce(operator.mul, sizes, 1)


def key_of(value: Value | None) -> Hashable:
    """Equal for values that are known to be equal."""
    if value is None or value.const is None or value.const.size > _SMALL or value.dtype.kind == "O":
        return id(value)
    return value.dtype, value.dims, value.const.tobytes()


def add_node(
    op_type: str, inputs: Sequence[Value | None], types: Sequence[tuple[Any, Dims]], **attrs: Any
) -> list[Array]:
    """Add a node with outputs of these types, even if there is an equal one."""
    scope = current_scope()
    node = Node(op_type, list(inputs), attrs, scope.source)
    outputs = [Array(dtype, dims, scope) for dtype, dims in types]
    for output in outputs:
        output.node = node
    node.outputs = list(outputs)
    scope.nodes.append(node)
    return outputs


def emit(op_type: str, inputs: Sequence[Array | None], dtype: Any, dims: Dims, /, **attrs: Any) -> Array:
    """The one output of a node."""
    if op_type in _SINGLE_PRECISION and dtype == F64:
        warnings.warn(
            f"'{current_scope().source}' is exported in float32, as ONNX Runtime has no other {op_type}.", stacklevel=2
        )
        narrowed = [cast(x, F32) if x is not None and x.dtype == F64 else x for x in inputs]
        return cast(emit(op_type, narrowed, F32, dims, **attrs), F64)
    key = (op_type, *map(key_of, inputs), repr(attrs))
    for scope in current_scope().chain():
        if key in scope.known:
            return scope.known[key].outputs[0]  # type: ignore[return-value]
    (result,) = add_node(op_type, inputs, [(dtype, dims)], **attrs)
    if op_type not in _RANDOM:
        current_scope().known[key] = result.node  # type: ignore[assignment]
    return result


def identity(x: Array) -> Array:
    """A new value, made in the current scope."""
    (result,) = add_node("Identity", [x], [(x.dtype, x.dims)])
    result.is_sequence = x.is_sequence
    return result


def cast(x: Array, dtype: Any) -> Array:
    dtype = np.dtype(dtype)
    if x.dtype == dtype:
        return x
    if dtype.kind not in "biuf" or x.dtype.kind == "O":
        raise Unexportable(f"it converts {x.dtype} to {dtype}")
    if x.const is not None:
        return constant(x.const.astype(dtype))
    if x.items is not None and dtype in (I32, I64):
        return vector(x.items, dtype)
    if (order := shared_order([x])) is not None:
        return in_order(order, lambda operand: cast(operand, dtype), x)
    return emit("Cast", [x], dtype, x.dims, to=np_dtype_to_tensor_dtype(dtype))


def promoted(operands: Sequence[Operand], inexact: bool = False) -> list[Array]:
    """The operands in their common type, by NumPy's rules."""

    def stand_in(x: Operand) -> Any:
        if not isinstance(x, Array):
            return x
        return 0 if x.weak else x.dtype

    dtype = np.result_type(*map(stand_in, operands))
    return [as_array(x, F64 if inexact and dtype.kind != "f" else dtype) for x in operands]


def elementwise(op_type: str, *operands: Operand, **attrs: Any) -> Array:
    """A node that broadcasts its operands. Those of Where, after the condition, get a common type, and so do others."""
    is_size = all(x.weak if isinstance(x, Array) else isinstance(x, int) for x in operands)
    first = 1 if op_type == "Where" else 0
    arrays = [*map(as_array, operands[:first]), *promoted(operands[first:])]
    dtype = BOOL if op_type in _COMPARISONS else arrays[-1].dtype
    if op_type in _FOLDS and all(x.const is not None for x in arrays):
        return constant(_FOLDS[op_type](*(x.const for x in arrays)), dtype)
    if op_type in _NEUTRAL and _is_number(arrays[1], _NEUTRAL[op_type]) and dtype.kind != "f":
        return arrays[0]
    if op_type in ("Add", "Mul") and _is_number(arrays[0], _NEUTRAL[op_type]) and dtype.kind != "f":
        return arrays[1]
    if (order := shared_order(arrays)) is not None:
        return in_order(order, lambda *moved: elementwise(op_type, *moved, **attrs), *arrays)
    result = emit(op_type, arrays, dtype, reduce(shapes.broadcast, (x.dims for x in arrays)), **attrs)
    result.weak |= is_size and dtype == I64
    return result


def _is_number(x: Array, number: int) -> bool:
    return x.const is not None and not x.dims and bool(x.const == number)


def _floor_mod(a: Operand, b: Operand) -> Array:
    x, y = promoted([a, b])
    if x.const is not None and y.const is not None:
        return constant(x.const % y.const)
    if x.dtype.kind != "f":
        return elementwise("Mod", a, b)
    rest = elementwise("Mod", x, y, fmod=1)
    return elementwise("Where", (rest != 0) & ((rest < 0) ^ (y < 0)), rest + y, rest)


def _floor_divide(a: Operand, b: Operand) -> Array:
    x, y = promoted([a, b])
    if x.dtype.kind == "f":
        return elementwise("Floor", x / y)
    return elementwise("Div", elementwise("Sub", a, _floor_mod(a, b)), b)


# The order of axes


def transpose(x: Array, axes: Sequence[int] | None = None, prefers_operand: bool = False) -> Array:
    order = tuple(range(x.ndim)[::-1] if axes is None else (axis % x.ndim for axis in axes))
    if x.transposed is not None:
        operand, inner = x.transposed
        return transpose(operand, [inner[axis] for axis in order], prefers_operand or x.prefers_operand)
    if order == tuple(range(x.ndim)):
        return x
    if x.const is not None:
        result = constant(x.const.transpose(order))
        result.name = x.name
        return result
    result = emit("Transpose", [x], x.dtype, tuple(x.dims[axis] for axis in order), perm=order)
    result.transposed = x, order
    result.prefers_operand |= prefers_operand
    return result


def shared_order(arrays: Sequence[Array]) -> tuple[int, ...] | None:
    """The transpose to take out of an op on these arrays, if one of them comes from a convolution."""
    rank = max(x.ndim for x in arrays)
    return next((x.transposed[1] for x in arrays if x.transposed and x.prefers_operand and x.ndim == rank), None)


def untransposed(order: tuple[int, ...], x: Array) -> Array:
    """The array which, transposed by `order`, broadcasts as `x` does."""
    if not x.dims:
        return x
    moved = transpose(expand_dims(x, range(len(order) - x.ndim)), np.argsort(order).tolist())
    if moved.transposed is not None and moved.prefers_operand:  # It has another order, which must not be taken out too.
        return identity(moved)
    return moved


def in_order(order: tuple[int, ...], function: Callable[..., Array], *arrays: Array) -> Array:
    """`function(*arrays)`, computed with the axes as they were before the transpose `order`."""
    return transpose(function(*(untransposed(order, x) for x in arrays)), order, prefers_operand=True)


# Shapes and indexing


def items(x: Array) -> list[Size]:
    """The entries of an integer scalar or vector."""
    if x.const is not None:
        return x.const.ravel().tolist()
    if x.items is not None:
        return x.items
    if x.ndim == 0:
        return [as_size(x)]
    if (count := shapes.element_count(x.dims)) is None:
        raise Unexportable("the length of a shape or a list of axes is only known at run time")
    return [as_size(take(reshape(x, [count]), at, 0)) for at in range(count)]


def vector(sizes: Sequence[Size], dtype: Any = I64) -> Array:
    """Scalars as one vector."""
    entries = [as_size(size) for size in sizes]
    if all(isinstance(size, int) for size in entries):
        return constant(np.array(entries, I64).astype(dtype))
    parts = [expand_dims(as_array(size, I64), 0) for size in entries]
    result = emit("Concat", parts, I64, (len(parts),), axis=0)
    if dtype != I64:
        result = emit("Cast", [result], dtype, result.dims, to=np_dtype_to_tensor_dtype(np.dtype(dtype)))
    result.items = entries
    return result


def reshape(x: Operand, sizes: Sequence[Size]) -> Array:
    x, entries = as_array(x), [as_size(size) for size in sizes]
    known = [size for size in entries if isinstance(size, int) and size > 0]
    if len(known) == len(entries) - 1 and 0 not in map(static, entries):
        count = shapes.element_count(x.dims)
        rest = -1 if count is None else count // math.prod(known)
        entries = [size if isinstance(size, int) and size > 0 else rest for size in entries]
    dims = tuple(None if static(size) == -1 else static(size) for size in entries)
    if dims == x.dims and dims.count(None) <= 1 and 0 not in dims:
        return x
    if x.const is not None and None not in dims:
        result = constant(x.const.reshape(dims))
        result.name = x.name
        return result
    if x.items is not None and not dims:
        return as_array(x.items[0], x.dtype)
    if x.transposed is not None and _keeps_order(*x.transposed):
        x = x.transposed[0]
    may_be_zero = any(static(size) in (0, None) for size in entries)
    return emit("Reshape", [x, vector(entries)], x.dtype, dims, **({"allowzero": 1} if may_be_zero else {}))


def _keeps_order(x: Array, order: tuple[int, ...]) -> bool:
    """Whether a transpose moves only axes of size 1."""
    moved = [axis for axis in order if x.dims[axis] != 1]
    return moved == sorted(moved)


def expand_dims(x: Array, axis: int | Sequence[int]) -> Array:
    given = [axis] if isinstance(axis, int) else list(axis)
    rank = x.ndim + len(given)
    axes, sizes = sorted(each % rank for each in given), iter(x.dims)
    if not axes:
        return x
    if x.const is not None:
        return reshape(x, np.expand_dims(x.const, axes).shape)
    dims = tuple(1 if at in axes else next(sizes) for at in range(rank))
    if x.transposed is not None and x.prefers_operand and 0 not in axes and rank - 1 not in axes:
        if x.transposed[1] == channels_last(x.ndim):  # As around a convolution over one axis.
            return transpose(expand_dims(x.transposed[0], [each + 1 for each in axes]), channels_last(rank), True)
    return emit("Unsqueeze", [x, vector(axes)], x.dtype, dims)


def squeeze(x: Array, axis: int | Sequence[int]) -> Array:
    axes = sorted(each % x.ndim for each in ([axis] if isinstance(axis, int) else axis))
    dims = tuple(size for at, size in enumerate(x.dims) if at not in axes)
    if not axes or x.const is not None or x.items is not None:
        return reshape(x, dims) if axes else x  # type: ignore[arg-type]
    if (order := shared_order([x])) is not None:
        kept = [axis for at, axis in enumerate(order) if at not in axes]
        operand = squeeze(untransposed(order, x), [order[at] for at in axes])
        return transpose(operand, [sorted(kept).index(axis) for axis in kept], prefers_operand=True)
    return emit("Squeeze", [x, vector(axes)], x.dtype, dims)


def channels_last(rank: int) -> tuple[int, ...]:
    """The transpose that moves axis 1 to the end."""
    return (0, *range(2, rank), 1)


def take(x: Operand, indices: Operand, axis: int) -> Array:
    x, indices = as_array(x), as_array(indices)
    axis %= x.ndim
    if indices.dtype not in (I32, I64):
        indices = cast(indices, I64)
    if indices.const is not None and x.const is not None:
        return constant(x.const.take(indices.const, axis), x.dtype)
    if indices.const is not None and x.items is not None and indices.ndim <= 1:
        chosen = [x.items[at] for at in indices.const.ravel().tolist()]
        return vector(chosen, x.dtype) if indices.ndim else as_array(chosen[0], x.dtype)
    return emit("Gather", [x, indices], x.dtype, (*x.dims[:axis], *indices.dims, *x.dims[axis + 1 :]), axis=axis)


def without_ellipsis(key: Sequence[Any], rank: int) -> list[Any]:
    """An index with one entry for each axis, and None for each new one."""
    spare = rank - sum(entry is not None and entry is not ... for entry in key)
    gap = next((at for at, entry in enumerate(key) if entry is ...), len(key))
    return [*key[:gap], *[slice(None)] * spare, *key[gap + 1 :]]


def _indexed(x: Array, key: Sequence[Any]) -> Array:
    index = without_ellipsis(key, x.ndim)
    along = [entry for entry in index if entry is not None]
    x = _sliced(x, {axis: entry for axis, entry in enumerate(along) if isinstance(entry, slice)})
    for axis, entry in reversed(list(enumerate(along))):
        if not isinstance(entry, slice):
            x = take(x, entry, axis)
    remaining = [entry for entry in index if entry is None or isinstance(entry, slice)]
    return expand_dims(x, [axis for axis, entry in enumerate(remaining) if entry is None])


def is_whole(entry: Any) -> bool:
    """Whether an entry of an index keeps all of its axis."""
    return (
        isinstance(entry, slice)
        and entry.stop is None
        and (entry.start is None or static(entry.start) == 0)
        and (entry.step is None or static(entry.step) == 1)
    )


def _is_fixed(part: slice) -> bool:
    return not any(isinstance(bound, Array) for bound in (part.start, part.stop, part.step))


def _sliced(x: Array, by_axis: dict[int, slice]) -> Array:
    ranges = {axis: entry for axis, entry in by_axis.items() if not is_whole(entry)}
    if not ranges:
        return x
    if (order := shared_order([x])) is not None:
        return in_order(order, lambda moved: _sliced(moved, {order[axis]: part for axis, part in ranges.items()}), x)
    dims, key, bounds = list(x.dims), [slice(None)] * x.ndim, []
    for axis, entry in ranges.items():
        start, stop, step = (each if each is None else as_size(each) for each in (entry.start, entry.stop, entry.step))
        key[axis], size = slice(start, stop, step), x.dims[axis]
        dims[axis] = len(range(size)[key[axis]]) if _is_fixed(key[axis]) and size is not None else None
        step = 1 if step is None else step
        start = elementwise("Where", step > 0, 0, _LAST) if start is None else start
        stop = elementwise("Where", step > 0, _LAST, -_LAST) if stop is None else stop
        bounds.append((start, stop, axis, step))
    if x.const is not None and all(map(_is_fixed, key)):
        return constant(x.const[tuple(key)])
    if x.items is not None and _is_fixed(key[0]):
        return vector(x.items[key[0]], x.dtype)
    return emit("Slice", [x, *map(vector, zip(*bounds))], x.dtype, tuple(dims))
