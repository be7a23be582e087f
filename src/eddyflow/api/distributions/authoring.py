"""Helpers for those who write their own distributions: static values, shapes, checks and seeds."""

from __future__ import annotations

import hashlib
import inspect
from typing import Any

import numpy as np

from eddyflow.api.control_flow import checks
from eddyflow.api.distributions.base import after, checked, joined
from eddyflow.graph import (
    Operation,
    Tensor,
    TensorShape,
    as_dtype,
    dtypes,
    name_scope,
    shapes,
    static_dims,
    static_value,
)
from eddyflow.ops import cast, convert, raw, shape_of


def maybe_get_static_value(x: Any, dtype: Any = None) -> Any:
    """The value of `x` if it is known while building, and otherwise None."""
    value = static_value(x) if hasattr(x, "graph") else x
    return value if value is None or dtype is None else np.array(value, dtype)


def prefer_static_value(x: Any) -> Any:
    value = maybe_get_static_value(x)
    return x if value is None else value


def prefer_static_rank(x: Any) -> Any:
    x = convert(x)
    return raw.Rank(x) if x.rank is None else np.array(x.rank, np.int32)


def prefer_static_shape(x: Any) -> Any:
    x = convert(x)
    return np.array(x.dims, np.int32) if shapes.is_known(x.dims) else raw.Shape(x)


def prefer_static_broadcast_shape(
    shape1: Any, shape2: Any, name: str = "prefer_static_broadcast_shape"
) -> TensorShape | Tensor:
    with name_scope(name, None, [shape1, shape2]):
        both = [convert(shape, dtypes.int32) for shape in (shape1, shape2)]
        first, second = map(static_dims, both)
        if shapes.is_known(first) and shapes.is_known(second):
            return TensorShape(shapes.broadcast(first, second))
        return raw.BroadcastArgs(*both)


def dimension_size(x: Tensor, axis: int) -> int | Tensor:
    size = x.shape.dimension(axis).value
    return raw.Shape(x)[axis] if size is None else size


def same_dynamic_shape(a: Any, b: Any) -> Tensor:
    a, b = convert(a), convert(b)
    # With the ranks in front, and both shapes on each side, the lengths agree even if the ranks do not.
    one, other = (joined([raw.Rank(x)], raw.Shape(x), raw.Shape(y)) for x, y in ((a, b), (b, a)))
    return raw.All(raw.Equal(one, other), 0)


def pick_vector(cond: Any, true_vector: Any, false_vector: Any, name: str = "pick_vector") -> Tensor:
    """One of two vectors, which may differ in length."""
    with name_scope(name, None, [cond, true_vector, false_vector]):
        cond = convert(cond, dtypes.bool)
        if (known := static_value(cond)) is not None:
            return convert(true_vector if known else false_vector)
        both, length = raw.ConcatV2([true_vector, false_vector], 0), raw.Size(true_vector)
        return raw.Slice(both, [raw.SelectV2(cond, 0, length)], [raw.SelectV2(cond, length, -1)])


def rotate_transpose(x: Any, shift: Any, name: str = "rotate_transpose") -> Tensor:
    """`x` with its axes moved `shift` places to the right, in a circle."""
    with name_scope(name, None, [x, shift]):
        x, shift = convert(x), convert(shift)
        if not shift.dtype.is_integer:
            raise TypeError(f"shift must be an integer, not {shift.dtype.name}")
        if x.rank is not None and (known := static_value(shift)) is not None:
            return raw.Transpose(x, np.roll(np.arange(x.rank), known)) if x.rank > 1 else x
        rank = raw.Rank(x)
        return raw.Transpose(x, (raw.Range(0, rank, 1) - cast(shift, dtypes.int32)) % raw.Maximum(rank, 1))


def pad(
    x: Any, axis: Any, front: bool = False, back: bool = False, value: Any = 0, count: Any = 1, name: str | None = None
) -> Tensor:
    """`x` with `count` copies of `value` at either end of one axis, or at both."""
    if not front and not back:
        raise ValueError("At least one of `front` and `back` must be true")
    with name_scope(name, "pad", [x, value, count]):
        x, count = convert(x), convert(count)
        if not count.dtype.is_integer:
            raise TypeError(f"count must be an integer, not {count.dtype.name}")
        rank = prefer_static_rank(x)
        chosen = cast(raw.Equal(raw.Range(0, rank, 1), cast(axis, dtypes.int32) % rank), count.dtype)
        return raw.PadV2(x, chosen[:, None] * count * [int(front), int(back)], convert(value, x.dtype))


def log_combinations(n: Any, counts: Any, name: str = "log_combinations") -> Tensor:
    """The logarithm of the multinomial coefficient of `counts`, which lie on the last axis and add up to `n`."""
    with name_scope(name, None, [n, counts]):
        return raw.Lgamma(convert(n) + 1) - raw.Sum(raw.Lgamma(convert(counts) + 1), -1)


def assert_integer_form(
    x: Any,
    data: Any = None,
    summarize: int | None = None,
    message: str | None = None,
    int_dtype: Any = None,
    name: str = "assert_integer_form",
) -> Operation:
    """Checks that `x` holds whole numbers, which `int_dtype` can hold if it is given."""
    with name_scope(name, None, [x, data]):
        x = convert(x)
        if x.dtype.is_integer:
            return raw.NoOp()
        whole = raw.Floor(x) if int_dtype is None else cast(cast(x, int_dtype), x.dtype)
        return checks.assert_equal(x, whole, data, summarize, message or f"{x.name} has non-integer components")


def assert_symmetric(matrix: Any) -> Tensor:
    matrix = convert(matrix)
    rank = prefer_static_rank(matrix)
    flipped = raw.Transpose(matrix, joined(raw.Range(0, rank - 2, 1), [rank - 1, rank - 2]))
    return checked(matrix, raw.Equal(matrix, flipped), "The matrix is not symmetric")


def embed_check_nonnegative_integer_form(x: Any, name: str = "embed_check_nonnegative_integer_form") -> Tensor:
    with name_scope(name, None, [x]):
        x = convert(x)
        return after([checks.assert_non_negative(x), assert_integer_form(x)], x)


def _exact_range(dtype: Any) -> tuple[int, int]:
    """The lowest and highest of the consecutive integers that a dtype holds."""
    dtype = as_dtype(dtype).base_dtype
    if dtype.is_floating:
        most = 2 ** (np.finfo(dtype.numpy).nmant + 1)
        return -most, most
    if dtype.is_integer:
        return int(dtype.min), int(dtype.max)
    if dtype is dtypes.bool:
        return 0, 1
    raise TypeError(f"{dtype.name} holds no integers")


def embed_check_integer_casting_closed(
    x: Any, target_dtype: Any, assert_nonnegative: bool = True, name: str = "embed_check_casting_closed"
) -> Tensor:
    """`x`, checked to hold whole numbers that a cast to `target_dtype` keeps."""
    with name_scope(name, None, [x]):
        x = convert(x)
        if not x.dtype.is_integer and not as_dtype(target_dtype).is_integer:
            raise TypeError("Either x or target_dtype must be of an integer type")
        (own_low, own_high), (low, high) = _exact_range(x.dtype), _exact_range(target_dtype)
        tests = [
            assert_integer_form(
                x, int_dtype=target_dtype, message=f"Elements must be {as_dtype(target_dtype).name}-equivalent."
            )
        ]
        if assert_nonnegative:
            tests.append(checks.assert_non_negative(x, message="Elements must be non-negative."))
        if x.dtype.is_integer and high < own_high:
            tests.append(checks.assert_less_equal(x, high, message=f"Elements cannot exceed {high}."))
        if x.dtype.is_integer and low > own_low:
            tests.append(checks.assert_greater_equal(x, low, message=f"Elements cannot be smaller than {low}."))
        return after(tests, x)


def embed_check_categorical_event_shape(
    categorical_param: Any, name: str = "embed_check_categorical_event_shape"
) -> Tensor:
    """Logits or probabilities, checked to have at least two classes, and no more than their dtype can count."""
    with name_scope(name, None, [categorical_param]):
        x = convert(categorical_param)
        if not x.dtype.is_floating:
            raise TypeError(f"Logits and probabilities must be floating point, not {x.dtype.name}")
        most = min(_exact_range(x.dtype)[1], int(dtypes.int32.max))
        problem = f"The last axis must have from 2 to {most} classes"
        count = x.shape.with_rank_at_least(1).dimension(-1).value
        if count is None:
            size = shape_of(x)[-1]
            return checked(x, (size >= 2) & (size <= most), problem)
        if not 2 <= count <= most:
            raise ValueError(f"{problem}, but has {count}")
        return x


def parent_frame_arguments() -> dict[str, Any]:
    """The caller's named arguments and its `**kwargs`, as they are now."""
    found = inspect.getargvalues(inspect.stack(0)[1].frame)
    return {**{name: found.locals[name] for name in found.args}, **found.locals.get(found.keywords or "", {})}


class SeedStream:
    """Each call gives a new seed, which depends on `seed`, `salt` and the number of calls. None gives None."""

    def __init__(self, seed: int | SeedStream | None, salt: str) -> None:
        self.original_seed: int | None = seed.original_seed if isinstance(seed, SeedStream) else seed
        self.salt, self._calls = salt, 0

    def __call__(self) -> int | None:
        self._calls += 1
        if self.original_seed is None:
            return None
        return int(hashlib.sha512(str((self.original_seed, self._calls, self.salt)).encode()).hexdigest(), 16)
