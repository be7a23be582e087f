"""What Python's built-in functions, `==`, and the functions that take lists do in converted code."""

from __future__ import annotations

import builtins
import functools
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from eddyflow.api.autograph.loops import Counted, counted, is_stream, iterator_of, length
from eddyflow.api.autograph.values import NUMBERS, GrowingList, is_tensor, truth
from eddyflow.graph import Composite, Tensor, dtypes, static_value
from eddyflow.ops import cast, convert, raw
from eddyflow.ops.build import dtype_of


def _tf() -> Any:
    return import_module("eddyflow.v1")


def _range(*bounds: Any) -> Tensor:
    dtype = dtype_of(list(bounds))
    if dtype is None or not dtype.is_integer:
        raise TypeError(f"range takes integers, not {bounds!r}")
    start, limit, step = (convert(each, dtype) for each in ((0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1))[:3])
    # Python's range is empty where tf.range is an error.
    if (known := static_value(step)) is not None:
        return raw.Range(start, raw.Maximum(start, limit) if known > 0 else raw.Minimum(start, limit), step)
    return raw.Range(start, raw.SelectV2(step > 0, raw.Maximum(start, limit), raw.Minimum(start, limit)), step)


def _len(value: Any) -> Any:
    rows = counted(value)
    if rows is None:
        return len(value)
    known = static_value(length(value) if isinstance(value, Tensor) else rows.count)
    return raw.Maximum(rows.count, 0) if known is None else int(known)


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    if is_stream(iterable) and not hasattr(iterable, "get_next"):
        return iterable.enumerate(start)
    rows = counted(iterable)
    if rows is None:
        return ((start + i, item) for i, item in enumerate(iterable))
    return Counted(rows.count, lambda i: (i + start, rows.item(i)))


def _zip(*iterables: Any, strict: bool = False) -> Any:
    if all(map(is_stream, iterables)) and not strict:
        return _tf().data.Dataset.zip(iterables)
    found = [counted(each) for each in iterables]
    columns = [rows for rows in found if rows is not None]
    if len(columns) < len(found):  # A Python sequence among them decides the length, so the loop is unrolled.
        return zip(*iterables, strict=strict)
    count = functools.reduce(raw.Maximum if strict else raw.Minimum, [rows.count for rows in columns])
    return Counted(count, lambda i: tuple(rows.item(i) for rows in columns))


def _reversed(iterable: Any) -> Any:
    rows = counted(iterable)
    return reversed(iterable) if rows is None else Counted(rows.count, lambda i: rows.item(rows.count - 1 - i))


def _number(dtype: dtypes.DType, value: Any) -> Tensor:
    return raw.StringToNumber(value, out_type=dtype) if value.dtype.base_dtype is dtypes.string else cast(value, dtype)


def _extreme(builtin: Callable[..., Any], of_two: str, of_rows: str, *args: Any, **options: Any) -> Any:
    if options:
        return builtin(*args, **options)
    if len(args) == 1:
        return getattr(raw, of_rows)(convert(args[0]), 0)
    return functools.reduce(getattr(raw, of_two), args[1:], convert(args[0], preferred_dtype=dtype_of(list(args))))


def _sum(rows: Any, start: Any = 0) -> Any:
    return raw.Sum(convert(rows), 0) + start if is_tensor(rows) else sum(rows, start)


_BUILTINS: dict[Any, Callable[..., Any]] = {
    range: _range,
    len: _len,
    enumerate: _enumerate,
    zip: _zip,
    reversed: _reversed,
    int: functools.partial(_number, dtypes.int32),
    float: functools.partial(_number, dtypes.float32),
    bool: lambda value: truth(value, "bool()"),
    min: functools.partial(_extreme, min, "Minimum", "Min"),
    max: functools.partial(_extreme, max, "Maximum", "Max"),
    sum: _sum,
    iter: lambda value: iterator_of(value) if is_stream(value) else iter(value),
    next: lambda value, *default: value.get_next() if is_stream(value) and not default else next(value, *default),
}


def _stack(values: GrowingList, axis: int = 0, name: str | None = None) -> Tensor:
    stacked = convert(values)
    if axis != 0:
        if stacked.rank is None:
            raise ValueError("A list whose items are of unknown rank can be stacked only on axis 0.")
        order = list(range(1, stacked.rank))
        order.insert(range(stacked.rank)[axis], 0)
        stacked = raw.Transpose(stacked, order)
    return raw.Identity(stacked, name=name or "stack")


def _concat(values: GrowingList, axis: int, name: str | None = None) -> Tensor:
    dims = values.flow.element.dims
    if axis == 0 or (dims and axis == -len(dims)):
        row_shape = np.array([size or 0 for size in (dims or ())[1:]], np.int32)
        return raw.ListConcat(values.flow, row_shape, dtype=values.dtype, name=name or "concat")[0]
    axis = range(len(dims or ()))[axis]
    stacked = _stack(values, axis)
    sizes = raw.Shape(stacked)
    joined = raw.Reshape(
        stacked, raw.ConcatV2([sizes[:axis], [sizes[axis] * sizes[axis + 1]], sizes[axis + 2 :]], 0), name=name
    )
    joined.set_shape([*dims[:axis], None, *dims[axis + 1 :]])
    return joined


def _add_n(inputs: GrowingList, name: str | None = None) -> Tensor:
    return raw.Sum(convert(inputs), 0, name=name)


def overload(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[..., Any] | None:
    """What to call in place of `function` on these arguments, if they are staged and it would not take them."""
    if getattr(builtins, getattr(function, "__name__", None) or "", None) is function and function in _BUILTINS:
        if any(is_tensor(arg) or isinstance(arg, (Counted, Composite)) or is_stream(arg) for arg in args):
            return _BUILTINS[function]
    elif any(isinstance(arg, GrowingList) for arg in (*args[:1], *kwargs.values())):
        tf = _tf()
        return next(
            (
                ours
                for theirs, ours in ((tf.stack, _stack), (tf.concat, _concat), (tf.add_n, _add_n))
                if function is theirs
            ),
            None,
        )
    return None


def staged_print(*objects: Any, sep: str = " ", end: str = "\n", file: Any = None, flush: bool = False) -> None:
    """`print`, which shows the values of tensors when the graph runs."""
    if any(map(is_tensor, objects)):
        _tf().print(*objects, sep=sep, end=end, output_stream=file or sys.stdout, summarize=-1)
    else:
        print(*objects, sep=sep, end=end, file=file, flush=flush)


def _compares_values(a: Any, b: Any) -> bool:
    """Whether `a` is a dense tensor and `b` something else that its elements could equal."""
    if a is b or not is_tensor(a) or isinstance(a, Composite) or isinstance(b, Composite):
        return False
    if is_tensor(b):
        return True
    is_text = a.dtype.base_dtype is dtypes.string
    return isinstance(b, (str, bytes) if is_text else (*NUMBERS, np.ndarray, np.generic))


def equal(a: Any, b: Any) -> Any:
    """`a == b`, by value for tensors."""
    return raw.Equal(a, b) if _compares_values(a, b) or _compares_values(b, a) else a == b


def not_equal(a: Any, b: Any) -> Any:
    """`a != b`, by value for tensors."""
    return raw.NotEqual(a, b) if _compares_values(a, b) or _compares_values(b, a) else a != b
