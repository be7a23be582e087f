"""Making, measuring, reshaping, joining and splitting tensors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from eddyflow.api.array.sparse_tensor import SparseTensor, is_sparse
from eddyflow.api.framework.wrapping import either
from eddyflow.graph import Dimension, Tensor, TensorShape, as_dtype, dtypes, name_scope, nest, shapes
from eddyflow.graph.static import static_dims, static_entries, static_value
from eddyflow.ops import cast, constant, convert, raw
from eddyflow.ops.build import dtype_of
from eddyflow.ops.overrides import overridable
from eddyflow.ops.sizes import shaped
from eddyflow.ops.subscript import assignable

newaxis = None
_SMALL = 1000  # Fewer equal elements than this make a Const, and more a Fill.


@overridable
def identity(input: Any, name: str | None = None) -> Any:
    """A tensor with the value of `input`.

    Of a variable, it keeps the value that it read: unlike in TensorFlow, later writes do not show through.
    """
    if isinstance(input, SparseTensor):
        return input._with_components([raw.Identity(tensor) for tensor in input._components()])
    return raw.Identity(input, name=name)


def identity_n(input: Any, name: str | None = None) -> list[Tensor]:
    """A list with a new tensor for each tensor of `input`, of the same value."""
    return raw.IdentityN(input, name=name)


def guarantee_const(input: Any, name: str | None = None) -> Tensor:
    """The value of `input`, which the caller promises will not change."""
    return raw.GuaranteeConst(input, name=name)


def shape(input: Any, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    """The sizes of the axes of `input`, as a vector tensor."""
    with name_scope(name, "Shape", [input]) as scope:
        if is_sparse(input):
            return cast(input.dense_shape, out_type, scope)
        input = convert(input)
        if shapes.is_known(input.dims) and max(input.dims, default=0) <= as_dtype(out_type).max:
            return constant(np.array(input.dims), out_type, name=scope)
        return raw.Shape(input, out_type=out_type, name=scope)


def shape_v2(input: Any, out_type: Any = dtypes.int32, name: str | None = None) -> Tensor:
    return shape(input, name, out_type)


def shape_n(input: Any, out_type: Any = dtypes.int32, name: str | None = None) -> list[Tensor]:
    """The shape vector of each tensor in the list `input`."""
    return raw.ShapeN(input, out_type=out_type, name=name)


@overridable
def size(input: Any, name: str | None = None, out_type: Any = dtypes.int32) -> Tensor:
    """The number of elements of `input`, as a scalar tensor."""
    with name_scope(name, "Size", [input]) as scope:
        if is_sparse(input):
            return raw.Prod(cast(input.dense_shape, out_type), 0, name=scope)
        input = convert(input)
        if shapes.is_known(input.dims) and math.prod(input.dims) <= as_dtype(out_type).max:
            return constant(shapes.element_count(input.dims), out_type, name=scope)
        return raw.Size(input, out_type=out_type, name=scope)


@overridable
def rank(input: Any, name: str | None = None) -> Tensor:
    """The number of axes of `input`, as a scalar tensor."""
    with name_scope(name, "Rank", [input]) as scope:
        if is_sparse(input):
            return raw.Size(input.dense_shape, name=scope)
        input = convert(input)
        return raw.Rank(input, name=scope) if input.rank is None else constant(input.rank, name=scope)


def fill(dims: Any, value: Any, name: str | None = None) -> Tensor:
    """A tensor of shape `dims` whose every element is the scalar `value`."""
    return raw.Fill(dims, value, name=name)


def _full(shape: Any, element: int, dtype: Any, name: str | None, default_name: str) -> Tensor:
    dtype = as_dtype(dtype).base_dtype
    if dtype is dtypes.string and element:
        raise TypeError("A string tensor cannot be filled with ones")
    value = np.array(b"" if dtype is dtypes.string else element, dtype.numpy)
    with name_scope(name, default_name, [shape]) as scope:
        if dtype_of(shape) is None:
            dims = shapes.as_dims(shape)
            if not shapes.is_known(dims):
                raise ValueError(f"The shape {shapes.show(dims)} has unknown parts, so it cannot become a tensor.")
            if math.prod(dims) < _SMALL:
                return constant(value, dtype, dims, scope)
            shape = convert(dims, name="shape_as_tensor")
        shape = convert(shape)
        if shape.rank == 0:
            shape = raw.Reshape(shape, [1])
        return raw.Fill(shape, constant(value, dtype), name=scope)


def zeros(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """A tensor of `shape` filled with zeros."""
    return _full(shape, 0, dtype, name, "zeros")


def ones(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """A tensor of `shape` filled with ones."""
    return _full(shape, 1, dtype, name, "ones")


def _full_like(tensor: Any, element: int, dtype: Any, name: str | None, default_name: str) -> Tensor:
    with name_scope(name, default_name, [tensor]) as scope:
        tensor = convert(tensor, name="tensor")
        sizes = tensor.dims if shapes.is_known(tensor.dims) else shape(tensor)
        return shaped(_full(sizes, element, tensor.dtype if dtype is None else dtype, scope, ""), tensor.dims)


@overridable
def zeros_like(tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True) -> Tensor:
    """Zeros in the shape of `tensor`, and of its dtype unless `dtype` is given."""
    del optimize  # A static shape is always used.
    return _full_like(tensor, 0, dtype, name, "zeros_like")


@overridable
def ones_like(tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True) -> Tensor:
    """Ones in the shape of `tensor`, and of its dtype unless `dtype` is given."""
    del optimize  # A static shape is always used.
    return _full_like(tensor, 1, dtype, name, "ones_like")


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    """The elements of `tensor`, in the same order, in another shape. One size may be -1, for whatever is left."""
    return raw.Reshape(tensor, shape, name=name)


@overridable
def expand_dims(input: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """`input` with a new axis of size one at `axis`."""
    axis = either("axis", axis, "dim", dim)
    if axis is None:
        raise ValueError("tf.expand_dims needs an `axis`.")
    return raw.ExpandDims(input, axis, name=name)


def squeeze(input: Any, axis: Any = None, name: str | None = None, squeeze_dims: Any = None) -> Tensor:
    """`input` without its axes of size one, or without just those listed in `axis`."""
    axis = either("axis", axis, "squeeze_dims", squeeze_dims)
    return raw.Squeeze(input, squeeze_dims=[axis] if np.isscalar(axis) else axis, name=name)


def transpose(a: Any, perm: Any = None, name: str | None = "transpose", conjugate: bool = False) -> Tensor:
    """`a` with its axes in the order `perm`, which by default reverses them."""
    with name_scope(name, "transpose", [a]) as scope:
        a = convert(a, name="a")
        if perm is None:
            perm = raw.Range(raw.Rank(a) - 1, -1, -1) if a.rank is None else list(reversed(range(a.rank)))
        return (raw.ConjugateTranspose if conjugate and a.dtype.is_complex else raw.Transpose)(a, perm, name=scope)


def invert_permutation(x: Any, name: str | None = None) -> Tensor:
    """The permutation `y` that undoes `x`, so that `y[x[i]] == i`."""
    return raw.InvertPermutation(x, name=name)


def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """`input` repeated along new axes and axes of size one until it has `shape`."""
    return raw.BroadcastTo(input, shape, name=name)


def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> Tensor:
    """The shape that two shape vectors broadcast to, as a tensor."""
    return raw.BroadcastArgs(shape_x, shape_y)


def broadcast_static_shape(shape_x: Any, shape_y: Any) -> TensorShape:
    """The TensorShape that two TensorShapes broadcast to."""
    return TensorShape(shapes.broadcast(shapes.as_dims(shape_x), shapes.as_dims(shape_y)))


@overridable
def stack(values: Any, axis: int = 0, name: str | None = "stack") -> Tensor:
    """Tensors of one shape, joined along a new axis at `axis`."""
    if axis == 0 and not (isinstance(values, (list, tuple)) and dtype_of(values)):
        return convert(values, name=name)
    return raw.Pack(list(values), axis=axis, name=name or "stack")


def parallel_stack(values: Any, name: str | None = "parallel_stack") -> Tensor:
    """The tensors of `values` stacked along a new first axis."""
    return stack(values, name=name)


def unstack(value: Any, num: Any = None, axis: int = 0, name: str | None = "unstack") -> list[Tensor]:
    """The list of the slices of `value` along `axis`, each without that axis."""
    value = convert(value)
    if num is None and value.dims is not None:
        num = value.dims[shapes.checked_axis(axis, value.rank)]
    if num is None:
        raise ValueError(f"Cannot infer num from shape {value.shape}")
    return raw.Unpack(value, num=num, axis=axis, name=name)


@overridable
def concat(values: Any, axis: Any, name: str | None = "concat") -> Tensor:
    """The tensors of `values` joined end to end along `axis`."""
    if isinstance(values, int) and isinstance(axis, (list, tuple)):
        raise TypeError("tf.concat takes (values, axis). The order (axis, values) ended with TensorFlow 0.12.")
    if not isinstance(values, (list, tuple)):
        values = [values]
    if not values:
        raise ValueError("tf.concat needs at least one tensor")
    if len(values) == 1:
        if not isinstance(axis, (int, np.integer)):
            convert(axis, None if dtype_of(axis) is dtypes.int64 else dtypes.int32).shape.assert_has_rank(0)
        return raw.Identity(values[0], name=name or "concat")
    return raw.ConcatV2(values, axis, name=name or "concat")


def split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: Any = None, name: str | None = "split"
) -> list[Tensor]:
    """`value` cut along `axis` into a number of equal parts, or into parts of the listed sizes."""
    if isinstance(num_or_size_splits, (int, np.integer, Dimension)):
        return raw.Split(axis, value, num_split=int(num_or_size_splits), name=name)
    with name_scope(name, "split", [value, num_or_size_splits]) as scope:
        sizes = convert(num_or_size_splits, name="size_splits")
        if sizes.rank == 0:
            raise ValueError(f"The number of pieces must be a Python int, not {sizes}")
        if num is None and not shapes.is_known(sizes.dims):
            raise ValueError(f"Cannot infer num from shape {sizes.shape}")
        return raw.SplitV(value, sizes, axis, num_split=sizes.dims[0] if num is None else num, name=scope)


@overridable
def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    """`input` laid end to end `multiples[axis]` times along each axis."""
    return raw.Tile(input, multiples, name=name)


def pad(
    tensor: Any, paddings: Any, mode: str = "CONSTANT", name: str | None = None, constant_values: Any = 0
) -> Tensor:
    """`tensor` with `paddings[axis] = (before, after)` elements added on each axis: a constant, or its mirror image."""
    mode = mode.upper()
    if mode in ("REFLECT", "SYMMETRIC"):
        return raw.MirrorPad(tensor, paddings, mode=mode, name=name)
    if mode != "CONSTANT":
        raise ValueError(f"Unknown padding mode: {mode}")
    if dtype_of(constant_values) is None and constant_values == 0:
        return raw.Pad(tensor, paddings, name=name)
    return raw.PadV2(tensor, paddings, constant_values, name=name)


@overridable
def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    """`tensor` with the order of its elements turned round along each axis listed in `axis`."""
    return raw.ReverseV2(tensor, axis, name=name)


def slice(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """The block that starts at `begin` and has the shape `size`. A size of -1 reaches to the end of its axis."""
    return raw.Slice(input_, begin, size, name=name)


def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    """The slice `begin:end:strides` on each axis. Bit `i` of each mask changes the meaning of entry `i`."""
    part = raw.StridedSlice(
        input_,
        begin,
        end,
        ones_like(begin) if strides is None else strides,
        name=name,
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_axis_mask=shrink_axis_mask,
    )
    return assignable(part, input_ if var is None else var)


def meshgrid(*args: Any, indexing: str = "xy", name: str | None = "meshgrid") -> list[Tensor]:
    """One coordinate grid for each given vector, as NumPy's `meshgrid` makes them."""
    if indexing not in ("xy", "ij"):
        raise ValueError("indexing must be either 'xy' or 'ij'")
    with name_scope(name, "meshgrid", args):
        vectors, axes = [raw.Reshape(stack(each), [-1]) for each in args], list(range(len(args)))
        if indexing == "xy":
            axes[:2] = axes[1::-1]
        grid = [size(vectors[axis]) for axis in axes]
        return [
            raw.BroadcastTo(raw.Reshape(vector, [-1 if other == axis else 1 for other in range(len(args))]), grid)
            for vector, axis in zip(vectors, axes)
        ]


def sequence_mask(lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool, name: str | None = None) -> Tensor:
    """A mask with a new last axis of size `maxlen`, true at the positions before each length."""
    with name_scope(name, "SequenceMask", [lengths, maxlen]):
        lengths = convert(lengths)
        if maxlen is None:
            maxlen = raw.Maximum(raw.Max(raw.Reshape(lengths, [-1]), [0]), 0)
        maxlen = convert(maxlen)
        if maxlen.rank:
            raise ValueError("maxlen must be scalar for sequence_mask")
        mask = raw.Range(0, maxlen, 1) < cast(raw.ExpandDims(lengths, -1), maxlen.dtype)
        return cast(mask, dtypes.bool if dtype is None else dtype)


def constant_value(tensor: Any, partial: bool = False) -> Any:
    """The value of a tensor if it is known without running, and otherwise None. Other values pass through."""
    if dtype_of(tensor) is None or nest.is_nested(tensor):
        return tensor
    if not isinstance(tensor, Tensor):
        return None
    value = static_value(tensor)
    if value is None and partial and tensor.rank == 1 and tensor.dtype.is_integer:
        entries = static_entries(tensor)
        return None if entries is None else np.array(entries)
    if value is not None:
        tensor.graph.prevent_feeding(tensor)  # The caller builds on this value.
    return None if value is None else value.copy()[()]


def constant_value_as_shape(tensor: Any) -> TensorShape:
    return TensorShape(static_dims(convert(tensor)))
