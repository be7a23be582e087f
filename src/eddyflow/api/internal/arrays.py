"""Private functions that make and change arrays."""

from __future__ import annotations

from typing import Any

from eddyflow.api.array.arrays import zeros, zeros_like
from eddyflow.api.array.gathering import gather_nd
from eddyflow.graph import Tensor, dtypes
from eddyflow.ops import cast, convert, raw
from eddyflow.ops.build import apply


def batch_gather_nd(params: Any, indices: Any, batch_dims: int, name: str | None = None) -> Tensor:
    """`gather_nd` with batch axes."""
    return gather_nd(params, indices, name, batch_dims)


def shape_tensor(shape: Any) -> Tensor:
    """A shape as a vector of integers."""
    return convert(shape, name="shape", preferred_dtype=dtypes.int32)


def variable_op(
    shape: Any, dtype: Any, name: str = "Variable", set_shape: bool = True, container: str = "", shared_name: str = ""
) -> Tensor:
    """The tensor of a bare variable op, which has no initializer and is in no collection."""
    dims = shape if set_shape else None
    return raw.VariableV2(shape=dims, dtype=dtype, container=container, shared_name=shared_name, name=name)


def empty(shape: Any, dtype: Any, init: bool = False, name: str | None = None) -> Tensor:
    """A tensor to be filled in."""
    del init  # It always starts as zeros.
    return zeros(shape, dtype, name)


def empty_like(x: Any, init: bool | None = None) -> Tensor:
    """A tensor to be filled in, of the shape and type of `x`."""
    del init  # It always starts as zeros.
    return zeros_like(x)


def _with_rows(op_type: str, x: Any, i: Any, v: Any) -> Tensor:
    x = convert(x)
    v = convert(v, x.dtype)
    if i is None:
        return apply(op_type, x[None], [0], v[None])[0]
    rows = cast(i, dtypes.int32)
    return apply(op_type, x, rows[None], v[None]) if rows.rank == 0 else apply(op_type, x, rows, v)


def inplace_update(x: Any, i: Any, v: Any) -> Tensor:
    """A copy of `x` with `v` in place of the row or rows `i`, or of the whole if `i` is None."""
    return _with_rows("InplaceUpdate", x, i, v)


def inplace_add(x: Any, i: Any, v: Any) -> Tensor:
    """A copy of `x` with `v` added to the row or rows `i`, or to the whole if `i` is None."""
    return _with_rows("InplaceAdd", x, i, v)


def inplace_sub(x: Any, i: Any, v: Any) -> Tensor:
    """A copy of `x` with `v` taken from the row or rows `i`, or from the whole if `i` is None."""
    return _with_rows("InplaceSub", x, i, v)
