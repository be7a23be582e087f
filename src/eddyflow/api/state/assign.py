"""Writing variables: whole values, rows and single entries."""

from __future__ import annotations

from typing import Any

from eddyflow.api.framework.annotations import TensorInput
from eddyflow.graph import Tensor, name_scope
from eddyflow.ops import convert, raw, shape_of
from eddyflow.ops.build import apply, dtype_of


def _write(op_type: str, ref: Any, *inputs: Any, **attrs: Any) -> Tensor:
    if hasattr(ref, "write_member"):
        return ref.write_member(op_type, *inputs, name=attrs["name"])
    return apply(op_type, ref, *inputs, **attrs)


def assign(
    ref: Any, value: Any, validate_shape: bool | None = None, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    """Write `value` to the variable `ref`, and give its new value.

    Unlike in TensorFlow, later writes do not show through the result.
    """
    if isinstance(ref, Tensor) and hasattr(ref, "assign"):  # A slice of a variable.
        return ref.assign(value, name=name)
    if validate_shape is None and getattr(ref, "_is_resizable", False):
        value, validate_shape = convert(value, None if dtype_of(value) else ref.dtype), False
        if ref.dims is not None:
            value = raw.EnsureShape(value, shape=ref.dims)
    return _write("Assign", ref, value, validate_shape=validate_shape, use_locking=use_locking, name=name)


def assign_add(ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None) -> Tensor:
    """Add `value` to the variable `ref`, and give its new value.

    Unlike in TensorFlow, later writes do not show through the result.
    """
    return _write("AssignAdd", ref, value, use_locking=use_locking, name=name)


def assign_sub(ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None) -> Tensor:
    """Subtract `value` from the variable `ref`, and give its new value.

    Unlike in TensorFlow, later writes do not show through the result.
    """
    return _write("AssignSub", ref, value, use_locking=use_locking, name=name)


def count_up_to(ref: Any, limit: int, name: str | None = None) -> Tensor:
    """Add one to a scalar variable and give its value from before, or raise OutOfRangeError once it is at `limit`."""
    return raw.CountUpTo(ref, limit=limit, name=name)


def scatter_update(
    ref: Any, indices: TensorInput, updates: TensorInput, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    """Overwrite the rows `indices` of a variable with `updates`, and give its new value."""
    return _write("ScatterUpdate", ref, indices, updates, use_locking=use_locking, name=name)


def scatter_add(
    ref: Any, indices: TensorInput, updates: TensorInput, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    """Increase the rows `indices` of a variable by `updates`, and give its new value."""
    return _write("ScatterAdd", ref, indices, updates, use_locking=use_locking, name=name)


def scatter_sub(
    ref: Any, indices: TensorInput, updates: TensorInput, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    """Decrease the rows `indices` of a variable by `updates`, and give its new value."""
    return _write("ScatterSub", ref, indices, updates, use_locking=use_locking, name=name)


def scatter_mul(
    ref: Any, indices: TensorInput, updates: TensorInput, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    """Multiply the rows `indices` of a variable by `updates`, and give its new value."""
    return _write("ScatterMul", ref, indices, updates, use_locking=use_locking, name=name)


def scatter_div(
    ref: Any, indices: TensorInput, updates: TensorInput, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    """Divide the rows `indices` of a variable by `updates`, and give its new value."""
    return _write("ScatterDiv", ref, indices, updates, use_locking=use_locking, name=name)


def scatter_min(
    ref: Any, indices: TensorInput, updates: TensorInput, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    """Lower the rows `indices` of a variable to at most `updates`, and give its new value."""
    return _write("ScatterMin", ref, indices, updates, use_locking=use_locking, name=name)


def scatter_max(
    ref: Any, indices: TensorInput, updates: TensorInput, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    """Raise the rows `indices` of a variable to at least `updates`, and give its new value."""
    return _write("ScatterMax", ref, indices, updates, use_locking=use_locking, name=name)


def scatter_nd_update(
    ref: Any, indices: TensorInput, updates: TensorInput, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    """Write `updates` at the coordinates `indices` of a variable, and give its new value."""
    return _write("ScatterNdUpdate", ref, indices, updates, use_locking=use_locking, name=name)


def scatter_nd_add(
    ref: Any, indices: TensorInput, updates: TensorInput, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    """Add `updates` at the coordinates `indices` of a variable, and give its new value."""
    return _write("ScatterNdAdd", ref, indices, updates, use_locking=use_locking, name=name)


def scatter_nd_sub(
    ref: Any, indices: TensorInput, updates: TensorInput, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    """Subtract `updates` at the coordinates `indices` of a variable, and give its new value."""
    return _write("ScatterNdSub", ref, indices, updates, use_locking=use_locking, name=name)


def batch_scatter_update(
    ref: Any, indices: Any, updates: Any, use_locking: bool = True, name: str | None = None
) -> Tensor:
    """`ref[i, ..., indices[i, ..., j]] = updates[i, ..., j]`."""
    with name_scope(name, "batch_scatter_update", [ref, indices, updates]):
        indices = convert(indices, name="indices")
        if indices.rank is None:
            raise ValueError("batch_scatter_update needs indices of known rank.")
        sizes = shape_of(indices, indices.dtype.base_dtype)
        leading = []
        for axis in range(indices.rank - 1):
            along = [-1 if each == axis else 1 for each in range(indices.rank)]
            leading.append(raw.BroadcastTo(raw.Reshape(raw.Range(0, sizes[axis], 1), along), sizes))
        return scatter_nd_update(ref, raw.Pack([*leading, indices], axis=-1), updates, use_locking)
