"""`tensor[key]`."""

from __future__ import annotations

import numbers
from functools import partial
from typing import Any

import numpy as np

from eddyflow.graph import Dimension, Tensor, TensorLike, dtypes, name_scope, shapes
from eddyflow.ops.array.slicing import MASKS, masks_of
from eddyflow.ops.build import cast, convert, dtype_of, raw, shape_of
from eddyflow.ops.overrides import overridable
from eddyflow.ops.sizes import shaped


def subscript(value: Any, key: Any) -> Tensor:
    """Index a tensor or variable as NumPy's basic indexing does, or by one boolean mask."""
    if _is_mask(key):
        return boolean_mask(value, key)
    entries = list(key) if isinstance(key, (list, tuple)) else [key]
    masks = dict.fromkeys(MASKS, 0)
    with name_scope(None, "strided_slice", [value, *entries]) as scope:
        rows = [_encoded(entry, 1 << position, masks) for position, entry in enumerate(entries)]
        wide = any(_needs_int64(item) for row in rows for item in row)
        dtype = dtypes.int64 if wide else dtypes.int32
        bounds = [_vector([row[column] for row in rows], dtype) for column in range(3)]
        return assignable(raw.StridedSlice(value, *bounds, name=scope, **masks), value)


def assignable(part: Any, source: Any) -> Tensor:
    """The strided slice `part`, with an `assign` method if `source` stands for a variable."""
    if hasattr(source, "_ref") or part.op.inputs[0].variable_op is not None:
        part.assign = partial(_assign, source, part)
    return part


def _is_mask(key: Any) -> bool:
    if isinstance(key, np.ndarray):
        return key.dtype == bool
    return isinstance(key, bool) or (isinstance(key, TensorLike) and key.dtype.is_bool)


def _encoded(entry: Any, bit: int, masks: dict[str, int]) -> tuple[Any, Any, Any]:
    """The begin, end and stride of one entry. Sets its bit in `masks`."""
    if entry is None or entry is ...:
        masks["new_axis_mask" if entry is None else "ellipsis_mask"] |= bit
        return 0, 0, 1
    if not isinstance(entry, slice):
        masks["shrink_axis_mask"] |= bit
        position = _scalar(entry, None)
        return position, position + 1, 1
    masks["begin_mask"] |= bit * (entry.start is None)
    masks["end_mask"] |= bit * (entry.stop is None)
    return _scalar(entry.start, 0), _scalar(entry.stop, 0), _scalar(entry.step, 1)


def _scalar(item: Any, default: Any) -> Any:
    if item is None:
        return default
    if isinstance(item, (numbers.Integral, Dimension)):
        return int(item)
    if isinstance(item, np.ndarray) and item.dtype.kind in "iu" and item.ndim == 0:
        return int(item)
    # A library's own tensor type is known by its dtype.
    if isinstance(getattr(item, "dtype", None), dtypes.DType) and item.dtype.kind == "i":
        if (tensor := convert(item)).rank in (0, None):
            return tensor
    raise TypeError(
        f"Cannot index a tensor by {item!r}. An index is an integer, an int32 or int64 scalar tensor, a slice, "
        "`...` or tf.newaxis. Use tf.gather to index by a vector."
    )


def _needs_int64(item: Any) -> bool:
    return abs(item) >= 2**31 if isinstance(item, int) else dtype_of(item) is dtypes.int64


def _vector(items: list[Any], dtype: dtypes.DType) -> Tensor:
    return convert([item if isinstance(item, int) else cast(item, dtype) for item in items], dtype, "stack")


def _assign(variable: Any, part: Tensor, value: Any, name: str | None = None) -> Tensor:
    """Write `value` to the slice `part` of `variable`. Gives the whole new value."""
    op = part.op
    return raw.StridedSliceAssign(variable, *op.inputs[1:], value, name=name or f"{op.name}/_assign", **masks_of(op))


@overridable
def boolean_mask(tensor: Any, mask: Any, name: str | None = "boolean_mask", axis: Any = None) -> Tensor:
    """The slices of `tensor` at which `mask` is true. The mask's axes, which start at `axis`, become one."""
    with name_scope(name, "boolean_mask", [tensor, mask]):
        tensor, mask = convert(tensor, name="tensor"), convert(mask, name="mask")
        if not mask.rank:
            raise ValueError("mask cannot be a scalar, and its number of dimensions must be known.")
        first = int(axis or 0)
        if first < 0:
            if tensor.rank is None:
                raise ValueError("A negative axis needs a tensor whose rank is known.")
            first = shapes.checked_axis(first, tensor.rank)
        last, dims = first + mask.rank, tensor.dims
        shapes.merge(None if dims is None else dims[first:last], mask.dims)
        if mask.rank > 1:
            shape = shape_of(tensor)
            merged = raw.Prod(shape[first:last], [0], keep_dims=True)
            tensor = raw.Reshape(tensor, raw.ConcatV2([shape[:first], merged, shape[last:]], 0))
            mask = raw.Reshape(mask, [-1])
        else:
            tensor = raw.Reshape(tensor, shape_of(tensor))  # This makes the gradient dense, as TensorFlow's is.
        picked = raw.GatherV2(tensor, raw.Squeeze(raw.Where(mask), squeeze_dims=[1]), first)
        return shaped(picked, dims and (*dims[:first], None, *dims[last:]))
