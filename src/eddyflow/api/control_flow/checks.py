"""`tf.Assert` and the rest of `tf.debugging`. What can be decided while the graph is built fails at once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.framework.graphs import group, with_dependencies
from eddyflow.api.framework.wrapping import either
from eddyflow.graph import (
    DType,
    Operation,
    Tensor,
    TensorLike,
    dtypes,
    errors,
    get_default_graph,
    name_scope,
    static_value,
)
from eddyflow.ops import convert, raw
from eddyflow.ops.build import apply, dtype_of
from eddyflow.ops.overrides import overridable
from eddyflow.ops.sizes import size_along

_PLAINLY_CONSTANT = {"Const", "Shape", "Size", "Rank", "Range", "Cast", "ConcatV2", "Pack", "Fill", "Identity"}
_RELATIONS = {
    "==": ("Equal", np.equal),
    "!=": ("NotEqual", np.not_equal),
    "<": ("Less", np.less),
    "<=": ("LessEqual", np.less_equal),
    ">": ("Greater", np.greater),
    ">=": ("GreaterEqual", np.greater_equal),
}


def Assert(condition: Any, data: Any, summarize: int | None = None, name: str | None = None) -> Operation:
    """An op that raises InvalidArgumentError, showing `data`, if it runs while `condition` is false."""
    with name_scope(name, "Assert", [condition, data]):
        return raw.Assert(condition, list(data), summarize=summarize, name="Assert")


def _all(flags: Tensor) -> Tensor:
    if flags.rank == 0:
        return flags
    return raw.All(raw.Reshape(flags, [-1]), [0]) if flags.rank is None else raw.All(flags, list(range(flags.rank)))


def _pair(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    dtype = dtype_of([x, y])
    first = convert(x, name="x", preferred_dtype=dtype)
    return first, convert(y, name="y", preferred_dtype=first.dtype)


def _described(**tensors: Tensor) -> list[Any]:
    return [item for label, tensor in tensors.items() for item in (f"{label} ({tensor.name}) = ", tensor)]


def _static_text(item: Any, summarize: int | None) -> str:
    value = static_value(item) if isinstance(item, Tensor) else None
    if value is None:
        return str(item)
    limit = 3 if summarize is None else value.size if summarize < 0 else summarize
    return str(value[()] if value.ndim == 0 else value.ravel()[:limit])


def _assert_relation(
    x: Tensor, symbol: str, y: Tensor, data: list[Any], summarize: int | None, message: str | None
) -> Operation:
    op_type, compare = _RELATIONS[symbol]
    condition, data = _all(apply(op_type, x, y)), [message, *data] if message else data
    # Only what TensorFlow too works out while building may fail now: a check that never runs must do no harm.
    left, right = (static_value(each) if each.op.type in _PLAINLY_CONSTANT else None for each in (x, y))
    if left is not None and right is not None and not np.all(compare(left, right)):
        raise errors.InvalidArgumentError.of("\n".join(_static_text(item, summarize) for item in data))
    return Assert(condition, data, summarize)


def _assert_comparison(x: Any, symbol: str, y: Any, data: Any, summarize: int | None, message: str | None) -> Operation:
    x, y = _pair(x, y)
    if data is None:
        data = [f"Condition x {symbol} y did not hold for some elements:", *_described(x=x, y=y)]
    return _assert_relation(x, symbol, y, list(data), summarize, message)


def _assert_sign(x: Any, symbol: str, data: Any, summarize: int | None, message: str | None) -> Operation:
    x, zero = _pair(x, 0)
    if data is None:
        data = [f"Condition x {symbol} 0 did not hold for some elements:", *_described(x=x)]
    return _assert_relation(x, symbol, zero, list(data), summarize, message)


def assert_equal(
    x: TensorInput,
    y: TensorInput,
    data: Sequence[TensorInput] | None = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails unless `x == y` holds for every element."""
    with name_scope(name, "assert_equal", [x, y, data]):
        return _assert_comparison(x, "==", y, data, summarize, message)


def assert_none_equal(
    x: TensorInput,
    y: TensorInput,
    data: Sequence[TensorInput] | None = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails unless `x != y` holds for every element."""
    with name_scope(name, "assert_none_equal", [x, y, data]):
        return _assert_comparison(x, "!=", y, data, summarize, message)


def assert_less(
    x: TensorInput,
    y: TensorInput,
    data: Sequence[TensorInput] | None = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails unless `x < y` holds for every element."""
    with name_scope(name, "assert_less", [x, y, data]):
        return _assert_comparison(x, "<", y, data, summarize, message)


def assert_less_equal(
    x: TensorInput,
    y: TensorInput,
    data: Sequence[TensorInput] | None = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails unless `x <= y` holds for every element."""
    with name_scope(name, "assert_less_equal", [x, y, data]):
        return _assert_comparison(x, "<=", y, data, summarize, message)


def assert_greater(
    x: TensorInput,
    y: TensorInput,
    data: Sequence[TensorInput] | None = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails unless `x > y` holds for every element."""
    with name_scope(name, "assert_greater", [x, y, data]):
        return _assert_comparison(x, ">", y, data, summarize, message)


def assert_greater_equal(
    x: TensorInput,
    y: TensorInput,
    data: Sequence[TensorInput] | None = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails unless `x >= y` holds for every element."""
    with name_scope(name, "assert_greater_equal", [x, y, data]):
        return _assert_comparison(x, ">=", y, data, summarize, message)


def assert_positive(
    x: TensorInput,
    data: Sequence[TensorInput] | None = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails unless every element of `x` is above zero."""
    with name_scope(name, "assert_positive", [x, data]):
        return _assert_sign(x, ">", data, summarize, message)


def assert_negative(
    x: TensorInput,
    data: Sequence[TensorInput] | None = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails unless every element of `x` is below zero."""
    with name_scope(name, "assert_negative", [x, data]):
        return _assert_sign(x, "<", data, summarize, message)


def assert_non_negative(
    x: TensorInput,
    data: Sequence[TensorInput] | None = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails unless every element of `x` is zero or more."""
    with name_scope(name, "assert_non_negative", [x, data]):
        return _assert_sign(x, ">=", data, summarize, message)


def assert_non_positive(
    x: TensorInput,
    data: Sequence[TensorInput] | None = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails unless every element of `x` is zero or less."""
    with name_scope(name, "assert_non_positive", [x, data]):
        return _assert_sign(x, "<=", data, summarize, message)


def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    data: Any = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails unless `x` is everywhere within `atol + rtol * abs(y)` of `y`."""
    with name_scope(name, "assert_near", [x, y, rtol, atol, data]):
        x, y = _pair(x, y)
        real = x.dtype.real_dtype.base_dtype
        rtol, atol = (convert(10 * np.finfo(real.numpy).eps if tol is None else tol, real) for tol in (rtol, atol))
        if data is None:
            data = [
                message or "",
                "x and y differ by more than the tolerance, rtol =",
                rtol,
                "atol =",
                atol,
                *_described(x=x, y=y),
            ]
        return Assert(_all(abs(x - y) < atol + rtol * abs(y)), data, summarize)


def _assert_rank(
    x: Any,
    symbol: str,
    ranks: Iterable[Any],
    wording: str,
    data: Any,
    summarize: int | None,
    message: str | None,
    name: str | None,
    default_name: str,
) -> Operation:
    """Check that the rank of `x` stands in the relation `symbol` to one of `ranks`."""
    with name_scope(name, default_name, [x, data]):
        x = x if isinstance(x, TensorLike) and hasattr(x, "dense_shape") else convert(x, name="x")
        wanted = [convert(rank, name="rank") for rank in ranks]
        for rank in wanted:
            assert_type(rank, dtypes.int32)
            if rank.rank:
                raise ValueError("Rank must be a scalar.")
        op_type, compare = _RELATIONS[symbol]
        known, text = [static_value(rank) for rank in wanted], f"Tensor {getattr(x, 'name', '')} must have {wording}"
        if x.shape.rank is not None and all(rank is not None for rank in known):
            if not np.any(compare(x.shape.rank, known)):
                raise ValueError(
                    f"{message or ''}.  {text} {', '.join(map(str, known))}.  "
                    f"Received rank {x.shape.rank}, shape {x.shape}"
                )
            return raw.NoOp(name="static_checks_determined_all_ok")
        shape = raw.Shape(x) if isinstance(x, Tensor) else x.dense_shape
        condition = raw.Any(apply(op_type, raw.Size(shape), wanted), [0])
        return Assert(condition, data or [message or "", text, *wanted, "Received shape: ", shape], summarize)


def assert_rank(
    x: Any,
    rank: Any,
    data: Any = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails unless the rank of `x` is `rank`."""
    return _assert_rank(x, "==", [rank], "rank", data, summarize, message, name, "assert_rank")


def assert_rank_at_least(
    x: Any,
    rank: Any,
    data: Any = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails unless the rank of `x` is at least `rank`."""
    return _assert_rank(x, ">=", [rank], "rank at least", data, summarize, message, name, "assert_rank_at_least")


def assert_rank_in(
    x: Any,
    ranks: Any,
    data: Any = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails unless the rank of `x` is one of `ranks`."""
    return _assert_rank(x, "==", ranks, "rank in", data, summarize, message, name, "assert_rank_in")


def assert_shapes(
    shapes: Any, data: Any = None, summarize: int | None = None, message: str | None = None, name: str | None = None
) -> Operation:
    """Each entry of a shape is a size, a symbol that stands for one size throughout, or None or "." for any.

    A leading `...` or "*" stands for any number of axes. A scalar and a vector of one element pass for each other.
    """
    checks: list[Operation] = []
    symbols: dict[Any, Any] = {}
    with name_scope(name, "assert_shapes", [data]):
        for value, pattern in shapes.items() if isinstance(shapes, dict) else shapes:
            if pattern is None:
                continue
            x, entries = convert(value), [getattr(entry, "value", entry) for entry in pattern]
            is_open = bool(entries) and entries[0] in (..., "*")
            entries = entries[is_open:]
            if any(entry in (..., "*") for entry in entries):
                raise ValueError("Only the first entry of a shape can be `...` or '*'")
            if x.rank == 0 and len(entries) == 1:
                x = raw.Reshape(x, [1])
            elif x.dims == (1,) and not entries:
                continue
            checks.append((assert_rank_at_least if is_open else assert_rank)(x, len(entries), data, summarize, message))
            for axis, entry in enumerate(entries, -len(entries)):
                if entry in (None, "."):
                    continue
                with x.graph.control_dependencies(checks[-1:]):
                    size = size_along(x, axis)
                wanted = int(entry) if str(entry).isdigit() else symbols.setdefault(entry, size)
                text = f"{message or ''}.  Dimension {axis} of {x.name} must have the size {entry}"
                if not (isinstance(size, int) and isinstance(wanted, int)):
                    checks.append(Assert(raw.Equal(size, wanted), data or [text, wanted, "but has", size], summarize))
                elif size != wanted:
                    raise ValueError(f"{text} = {wanted}, but the shape is {x.shape}")
        return group(checks)


def assert_type(tensor: Any, tf_type: Any, message: str | None = None, name: str | None = None) -> Operation:
    """Raise TypeError at once unless `tensor` has the dtype `tf_type`."""
    with name_scope(name, "assert_type", [tensor]):
        dtype = dtype_of(tensor) or convert(tensor).dtype
        if dtype != dtypes.as_dtype(tf_type).base_dtype:
            raise TypeError(f"{message or ''}  {getattr(tensor, 'name', 'tensor')} must be of type {tf_type}")
        return raw.NoOp(name="statically_determined_correct_type")


def assert_integer(x: Any, message: str | None = None, name: str | None = None) -> Operation:
    """Raise TypeError at once unless `x` has an integer dtype."""
    with name_scope(name, "assert_integer", [x]):
        x = convert(x, name="x")
        if not x.dtype.is_integer:
            raise TypeError(f"{message or ''}  {x.name} has dtype {x.dtype}, which is not an integer type.")
        return raw.NoOp(name="statically_determined_was_integer")


def assert_scalar(tensor: Any, name: str | None = None, message: str | None = None) -> Tensor:
    """`tensor` itself, after raising ValueError if its static shape is not a scalar's."""
    with name_scope(name, "assert_scalar", [tensor]) as scope:
        tensor = convert(tensor, name=scope)
        if tensor.rank != 0:
            raise ValueError(f"{message or ''}Expected scalar shape for {tensor.name}, saw shape: {tensor.shape}.")
        return tensor


def assert_proper_iterable(values: Any) -> None:
    """Raise TypeError unless `values` is a collection, and not one tensor, array or string."""
    if isinstance(values, (TensorLike, np.ndarray, str, bytes)) or not hasattr(values, "__iter__"):
        raise TypeError(f"`values` has to be a collection such as a list, not a {type(values)}")


def assert_same_float_dtype(tensors: Any = None, dtype: Any = None) -> DType:
    """The floating-point dtype that all of `tensors` have. Raises ValueError if they have no such dtype."""
    for tensor in tensors or ():
        if tensor is not None:
            dtype = dtype or tensor.dtype.base_dtype
            if tensor.dtype.base_dtype != dtype:
                raise ValueError(f"{tensor} has dtype {tensor.dtype.base_dtype}, where {dtype} is needed.")
    if dtype is not None and not dtype.is_floating:
        raise ValueError(f"Expected floating point type, got {dtype}.")
    return dtype or dtypes.float32


def is_numeric_tensor(tensor: Any) -> bool:
    """Whether the argument is a Tensor of numbers, as a Python bool."""
    return isinstance(tensor, Tensor) and tensor.dtype.kind in "iufcQ"


def _is_ordered(x: Any, op_type: str, name: str | None, default_name: str) -> Tensor:
    with name_scope(name, default_name, [x]):
        flat = raw.Reshape(x, [-1])
        if not is_numeric_tensor(flat):
            raise TypeError(f"`x` does not hold numbers: {flat}")
        return _all(apply(op_type, flat[:-1], flat[1:]))


def is_non_decreasing(x: Any, name: str | None = None) -> Tensor:
    """Whether each element of `x`, flattened, is at least the one before it."""
    return _is_ordered(x, "LessEqual", name, "is_non_decreasing")


def is_strictly_increasing(x: Any, name: str | None = None) -> Tensor:
    """Whether each element of `x`, flattened, is greater than the one before it."""
    return _is_ordered(x, "Less", name, "is_strictly_increasing")


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Tensor:
    """`x` with its static shape narrowed to `shape`, which is checked again as the graph runs."""
    return raw.EnsureShape(x, shape=shape, name=name)


@overridable
def check_numerics(tensor: Any, message: str, name: str | None = None) -> Tensor:
    """The value of `tensor`, or an InvalidArgumentError with `message` if it holds NaN or an infinity."""
    return raw.CheckNumerics(tensor, message=message, name=name)


def verify_tensor_all_finite(
    t: Any = None, msg: str | None = None, name: str | None = None, x: Any = None, message: str | None = None
) -> Tensor:
    """The value of a tensor, after a check that it holds no NaN or infinity."""
    x, message = either("x", x, "t", t), either("message", message, "msg", msg)
    with name_scope(name, "VerifyFinite", [x]):
        x = convert(x, name="x")
        return with_dependencies([check_numerics(x, message or "")], x)


def add_check_numerics_ops() -> Operation:
    """One op that checks every float tensor so far, in creation order, so that the first bad one is named."""
    graph, checks = get_default_graph(), []
    for op in graph.get_operations():
        for output in op.outputs:
            if output.dtype in (dtypes.float16, dtypes.float32, dtypes.float64):
                if op.block is not graph.root:
                    raise ValueError("tf.add_check_numerics_ops() cannot be used with tf.cond or tf.while_loop.")
                checks.append(check_numerics(output, output.name))
    return group(checks)
