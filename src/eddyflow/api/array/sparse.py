"""`tf.sparse`, `tf.sets` and `tf.edit_distance`."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from eddyflow.api.array import arrays
from eddyflow.api.array.sparse_tensor import SparseTensor, as_sparse, convert_to_tensor_or_sparse_tensor, is_sparse
from eddyflow.api.control_flow.checks import assert_less_equal
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.framework.wrapping import either
from eddyflow.graph import Tensor, dtypes, name_scope, shapes, static_entries, static_value
from eddyflow.ops import IndexedSlices, cast, convert, raw
from eddyflow.ops.build import apply
from eddyflow.ops.sizes import from_the_front, replaced, shaped, total
from eddyflow.ops.sparse.layout import resolved_sizes
from eddyflow.ops.text.hashing import DEFAULT_KEY


def _parts(sp_input: Any) -> list[Tensor]:
    return as_sparse(sp_input)._components()


def _zero(dtype: dtypes.DType) -> np.ndarray:
    return np.array(b"" if dtype.base_dtype is dtypes.string else 0, dtype.numpy)


def _knowing(parts: Any, dims: Any) -> SparseTensor:
    """A sparse tensor whose `shape` shows `dims`, if they are all known."""
    indices, values, dense_shape = parts
    return SparseTensor(indices, values, dims if shapes.is_known(dims) else dense_shape)


def sparse_to_dense(
    sparse_indices: Any,
    output_shape: Any,
    sparse_values: Any,
    default_value: Any = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """A dense tensor with `sparse_values` at `sparse_indices` and `default_value` elsewhere."""
    return raw.SparseToDense(
        sparse_indices, output_shape, sparse_values, default_value, validate_indices=validate_indices, name=name
    )


def to_dense(
    sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: str | None = None
) -> Tensor:
    """A SparseTensor as a dense tensor, with `default_value` where it has no entry."""
    indices, values, dense_shape = _parts(sp_input)
    default = _zero(values.dtype) if default_value is None else default_value
    return sparse_to_dense(indices, dense_shape, values, default, validate_indices, name)


def from_dense(tensor: Any, name: str | None = None) -> SparseTensor:
    """The nonzero elements of a dense tensor as a SparseTensor."""
    with name_scope(name, "dense_to_sparse", [tensor]):
        tensor = convert(tensor)
        indices = raw.Where(raw.NotEqual(tensor, _zero(tensor.dtype)))
        return SparseTensor(indices, raw.GatherNd(tensor, indices), arrays.shape(tensor, out_type=dtypes.int64))


def eye(num_rows: Any, num_columns: Any = None, dtype: Any = dtypes.float32, name: str | None = None) -> SparseTensor:
    """An identity matrix as a SparseTensor."""
    with name_scope(name, "eye", [num_rows, num_columns]):
        rows, columns = (
            cast(size, dtypes.int64) for size in (num_rows, num_rows if num_columns is None else num_columns)
        )
        diagonal = raw.Range(0, raw.Minimum(rows, columns), 1)
        return SparseTensor(raw.Pack([diagonal, diagonal], axis=1), arrays.ones_like(diagonal, dtype), [rows, columns])


def reorder(sp_input: Any, name: str | None = None) -> SparseTensor:
    """The same SparseTensor with its entries in row-major order."""
    parts = _parts(sp_input)
    indices, values = raw.SparseReorder(*parts, name=name)
    return SparseTensor(indices, values, parts[2])


def reshape(sp_input: Any, shape: Any, name: str | None = None) -> SparseTensor:
    """A SparseTensor with the same values in another dense shape."""
    sp_input = as_sparse(sp_input)
    with name_scope(name, "SparseReshape", [sp_input]) as scope:
        shape = cast(shape, dtypes.int64)
        indices, dense_shape = raw.SparseReshape(sp_input.indices, sp_input.dense_shape, shape, name=scope)
        old, new = sp_input.shape.sizes, static_entries(shape)
        dims = None
        if new is not None and shapes.is_known(old):
            if None not in new:
                dims = resolved_sizes(old, new)
            elif sum(size in (None, -1, 0) for size in new) == 1:  # The others fix the one unknown size.
                dims = resolved_sizes(old, [-1 if size is None else size for size in new])
        return _knowing([indices, sp_input.values, dense_shape], dims)


def transpose(sp_input: Any, perm: Any = None, name: str | None = None) -> SparseTensor:
    """A SparseTensor with its axes in the order `perm`, which by default reverses them."""
    indices, values, dense_shape = _parts(sp_input)
    with name_scope(name, "SparseTranspose", [values]):
        if perm is None:
            return reorder(SparseTensor(indices[:, ::-1], values, dense_shape[::-1]))
        return reorder(SparseTensor(raw.GatherV2(indices, perm, 1), values, raw.GatherV2(dense_shape, perm, 0)))


def expand_dims(sp_input: Any, axis: Any = None, name: str | None = None) -> SparseTensor:
    """A SparseTensor with a new axis of size one at `axis`."""
    indices, values, dense_shape = _parts(sp_input)
    with name_scope(name, "expand_dims", [values]):
        axis = convert(-1 if axis is None else axis, dtypes.int32) % (arrays.size(dense_shape) + 1)
        zeros = arrays.zeros([arrays.shape(indices)[0], 1], dtypes.int64)
        return SparseTensor(
            raw.ConcatV2([indices[:, :axis], zeros, indices[:, axis:]], 1),
            values,
            raw.ConcatV2([dense_shape[:axis], [1], dense_shape[axis:]], 0),
        )


def concat(
    axis: int,
    sp_inputs: Any,
    name: str | None = None,
    expand_nonconcat_dim: bool = False,
    concat_dim: int | None = None,
    expand_nonconcat_dims: bool | None = None,
) -> SparseTensor:
    """SparseTensors joined along `axis`. It has a gradient here, which it lacks in TensorFlow."""
    axis, inputs = either("axis", axis, "concat_dim", concat_dim), [as_sparse(each) for each in sp_inputs]
    if len(inputs) == 1:
        return inputs[0]
    sizes, dims = [each.dense_shape for each in inputs], None
    if expand_nonconcat_dim or expand_nonconcat_dims:
        largest, rank = reduce(raw.Maximum, sizes), arrays.size(sizes[0])
        sizes = [
            raw.Select(raw.Equal(raw.Range(0, rank, 1), from_the_front(axis, rank)), own, largest) for own in sizes
        ]
    elif all(each.shape.is_fully_defined() for each in inputs):
        dims = replaced(inputs[0].shape.sizes, axis, total(each.shape.sizes[axis] for each in inputs))
        reduce(shapes.merge, [replaced(each.shape.sizes, axis) for each in inputs])
    return _knowing(
        raw.SparseConcat(
            [each.indices for each in inputs], [each.values for each in inputs], sizes, concat_dim=axis, name=name
        ),
        dims,
    )


def split(
    *, sp_input: Any, num_split: int, axis: Any = None, name: str | None = None, split_dim: Any = None
) -> list[SparseTensor]:
    """A SparseTensor cut along `axis` into `num_split` parts of nearly equal size."""
    outputs = raw.SparseSplit(
        either("axis", axis, "split_dim", split_dim), *_parts(sp_input), num_split=num_split, name=name
    )
    return [SparseTensor(*outputs[number::num_split]) for number in range(num_split)]


def slice(sp_input: Any, start: Any, size: Any, name: str | None = None) -> SparseTensor:
    """The block of a SparseTensor that begins at `start` and has the shape `size`."""
    return SparseTensor(*raw.SparseSlice(*_parts(sp_input), start, size, name=name))


def retain(sp_input: Any, to_retain: Any) -> SparseTensor:
    """A SparseTensor with only the entries for which `to_retain` is true."""
    (indices, values, dense_shape), to_retain = _parts(sp_input), convert(to_retain)
    shapes.merge(shapes.with_rank(to_retain.dims, 1), values.dims)
    kept = raw.Reshape(raw.Where(to_retain), [-1])
    return SparseTensor(raw.GatherV2(indices, kept, 0), raw.GatherV2(values, kept, 0), dense_shape)


def reset_shape(sp_input: Any, new_shape: Any = None) -> SparseTensor:
    """The same entries in a larger dense shape, or by default in the smallest that holds them."""
    indices, values, old = _parts(sp_input)
    if new_shape is None:
        return SparseTensor(indices, values, raw.Maximum(raw.Max(indices, [0]), -1) + 1)
    new = cast(new_shape, dtypes.int64)
    shapes.merge(old.dims, shapes.with_rank(new.dims, 1))
    known = static_value(old), static_value(new)
    if known[0] is not None and known[1] is not None:
        if (known[1] < known[0]).any():
            raise ValueError(f"The new shape {known[1]} must not be smaller than the old one, {known[0]}")
        return SparseTensor(indices, values, new)
    with new.graph.control_dependencies([assert_less_equal(old, new)]):
        return SparseTensor(indices, values, raw.Identity(new))


def fill_empty_rows(sp_input: Any, default_value: Any, name: str | None = None) -> tuple[SparseTensor, Tensor]:
    """A sparse matrix with `default_value` at the start of each empty row, and a mask of those rows."""
    parts = _parts(sp_input)
    indices, values, is_empty, _ = raw.SparseFillEmptyRows(*parts, default_value, name=name)
    return SparseTensor(indices, values, parts[2]), is_empty


def merge(
    sp_ids: Any, sp_values: Any, vocab_size: Any, name: str | None = None, already_sorted: bool = False
) -> SparseTensor:
    """Put each value at the position that its id gives, in place of its position along the last axis."""
    columns, sizes = ([sp_ids], [vocab_size]) if is_sparse(sp_ids) else (list(sp_ids), list(vocab_size))
    if len(columns) != len(sizes):
        raise ValueError("sp_ids and vocab_size must have the same length.")
    indices, _, dense_shape = _parts(columns[0])
    with name_scope(name, "SparseMerge", [indices]):
        ids = [cast(as_sparse(column).values, dtypes.int64)[:, None] for column in columns]
        merged = SparseTensor(
            raw.ConcatV2([indices[:, :-1], *ids], 1),
            as_sparse(sp_values).values,
            raw.ConcatV2([dense_shape[:-1], cast(sizes, dtypes.int64)], 0),
        )
        return merged if already_sorted else reorder(merged)


def to_indicator(sp_input: Any, vocab_size: Any, name: str | None = None) -> Tensor:
    """A dense mask whose last axis, of size `vocab_size`, is true at each id that the sparse row holds."""
    ids = as_sparse(sp_input)
    with name_scope(name, "SparseToIndicator", [ids]) as scope:
        flags = merge(ids, ids.with_values(arrays.ones_like(ids.values, dtypes.bool)), vocab_size, already_sorted=True)
        return to_dense(flags, False, validate_indices=False, name=scope)


def mask(a: Any, mask_indices: Any, name: str | None = None) -> IndexedSlices:
    """An IndexedSlices without the rows listed in `mask_indices`."""
    with name_scope(name, "sparse_mask", [a, mask_indices]) as scope:
        indices, kept = raw.ListDiff(a.indices, mask_indices)
        return IndexedSlices(raw.GatherV2(a.values, kept, 0, name=scope), indices, a.dense_shape)


def add(a: Any, b: Any, threshold: Any = None, thresh: Any = None) -> Any:
    """The sum of two SparseTensors, or the dense sum of a SparseTensor and a dense tensor."""
    if not (is_sparse(a) and is_sparse(b)):
        sparse, dense = (b, a) if is_sparse(b) else (a, b)
        return raw.SparseTensorDenseAdd(*_parts(sparse), dense)
    a, b, limit = as_sparse(a), as_sparse(b), either("threshold", threshold, "thresh", thresh)
    limit = convert(0 if limit is None else limit, a.dtype.real_dtype, "thresh")
    return _knowing(raw.SparseAdd(*_parts(a), *_parts(b), limit), shapes.merge(a.shape.sizes, b.shape.sizes))


def sparse_dense_cwise_add(sp_t: Any, dense_t: Any) -> SparseTensor:
    return as_sparse(sp_t).with_values(raw.SparseDenseCwiseAdd(*_parts(sp_t), dense_t))


def _extreme(op_type: str, a: Any, b: Any, name: str | None) -> SparseTensor:
    parts = _parts(a)
    indices, values = apply(op_type, *parts, *_parts(b), name=name)
    return SparseTensor(indices, values, parts[2])


def maximum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    """The elementwise larger of two SparseTensors, where an absent entry counts as zero."""
    return _extreme("SparseSparseMaximum", sp_a, sp_b, name)


def minimum(sp_a: Any, sp_b: Any, name: str | None = None) -> SparseTensor:
    """The elementwise smaller of two SparseTensors, where an absent entry counts as zero."""
    return _extreme("SparseSparseMinimum", sp_a, sp_b, name)


def _reduce(
    op_type: str, sp_input: Any, axis: Any, keepdims: bool | None, reduction_axes: Any, keep_dims: bool | None
) -> Any:
    parts, axis = _parts(sp_input), either("axis", axis, "reduction_axes", reduction_axes)
    axes = raw.Range(0, arrays.size(parts[2]), 1) if axis is None else axis
    return apply(op_type, *parts, axes, keep_dims=either("keepdims", keepdims, "keep_dims", keep_dims))


def reduce_sum(
    sp_input: Any,
    axis: TensorInput | None = None,
    keepdims: bool | None = None,
    reduction_axes: TensorInput | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """The sum of a SparseTensor's entries along `axis`, as a dense tensor."""
    return _reduce("SparseReduceSum", sp_input, axis, keepdims, reduction_axes, keep_dims)


def reduce_sum_sparse(
    sp_input: Any,
    axis: TensorInput | None = None,
    keepdims: bool | None = None,
    reduction_axes: TensorInput | None = None,
    keep_dims: bool | None = None,
) -> SparseTensor:
    """The sum of a SparseTensor's entries along `axis`, as a SparseTensor."""
    return SparseTensor(*_reduce("SparseReduceSumSparse", sp_input, axis, keepdims, reduction_axes, keep_dims))


def reduce_max(
    sp_input: Any,
    axis: TensorInput | None = None,
    keepdims: bool | None = None,
    reduction_axes: TensorInput | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """The largest of a SparseTensor's entries along `axis`, as a dense tensor."""
    return _reduce("SparseReduceMax", sp_input, axis, keepdims, reduction_axes, keep_dims)


def reduce_max_sparse(
    sp_input: Any,
    axis: TensorInput | None = None,
    keepdims: bool | None = None,
    reduction_axes: TensorInput | None = None,
    keep_dims: bool | None = None,
) -> SparseTensor:
    """The largest of a SparseTensor's entries along `axis`, as a SparseTensor."""
    return SparseTensor(*_reduce("SparseReduceMaxSparse", sp_input, axis, keepdims, reduction_axes, keep_dims))


def softmax(sp_input: Any, name: str | None = None) -> SparseTensor:
    """The softmax along the last axis over only the entries that are present."""
    sp_input = as_sparse(sp_input)
    return sp_input.with_values(raw.SparseSoftmax(*_parts(sp_input), name=name))


def sparse_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None
) -> Tensor:
    """The dense product of a sparse matrix and a dense matrix."""
    with name_scope(name, "SparseTensorDenseMatMul", [sp_a, b]):
        return raw.SparseTensorDenseMatMul(*_parts(sp_a), b, adjoint_a=adjoint_a, adjoint_b=adjoint_b)


def _cross(inputs: Any, hashed: bool, num_buckets: int, hash_key: int | None, name: str | None) -> SparseTensor:
    def widened(values: Tensor) -> Tensor:
        return values if values.dtype.base_dtype is dtypes.string else cast(values, dtypes.int64)

    if not isinstance(inputs, (list, tuple)) or not inputs:
        raise TypeError("`inputs` takes a list, each item a dense or sparse tensor.")
    sparse = [as_sparse(each) for each in inputs if is_sparse(each)]
    dense = [widened(convert(each)) for each in inputs if not is_sparse(each)]
    dtype = dtypes.int64 if hashed else dtypes.string
    return SparseTensor(
        *raw.SparseCross(
            [each.indices for each in sparse],
            [widened(each.values) for each in sparse],
            [each.dense_shape for each in sparse],
            dense,
            hashed_output=hashed,
            num_buckets=num_buckets,
            hash_key=hash_key or DEFAULT_KEY,
            out_type=dtype,
            internal_type=dtype,
            name=name,
        )
    )


def cross(inputs: Any, name: str | None = None) -> SparseTensor:
    """For each row, every combination of one value from each input, joined into a string."""
    return _cross(inputs, False, 0, None, name)


def cross_hashed(
    inputs: Any, num_buckets: int = 0, hash_key: int | None = None, name: str | None = None
) -> SparseTensor:
    """For each row, a hash of every combination of one value from each input."""
    return _cross(inputs, True, num_buckets, hash_key, name)


def edit_distance(hypothesis: Any, truth: Any, normalize: bool = True, name: str | None = "edit_distance") -> Tensor:
    """The Levenshtein distance between sparse sequences, divided by the truth's length if `normalize`."""
    return raw.EditDistance(*_parts(hypothesis), *_parts(truth), normalize=normalize, name=name)


def _set_operation(a: Any, b: Any, operation: str, validate_indices: bool) -> SparseTensor:
    operands = [convert_to_tensor_or_sparse_tensor(each) for each in (a, b)]
    if operands[0].dtype.kind not in "iuS":
        raise TypeError(f"Sets hold integers or strings, not {operands[0].dtype.name}")
    if is_sparse(a) and not is_sparse(b):
        operands, operation = operands[::-1], {"a-b": "b-a", "b-a": "a-b"}.get(operation, operation)
    op_type = "To".join("Sparse" if is_sparse(each) else "Dense" for each in operands) + "SetOperation"
    inputs = [part for each in operands for part in (_parts(each) if is_sparse(each) else [each])]
    return SparseTensor(*apply(op_type, *inputs, set_operation=operation, validate_indices=validate_indices))


def set_intersection(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """The intersection of the sets along the last axes of `a` and `b`, as a SparseTensor."""
    return _set_operation(a, b, "intersection", validate_indices)


def set_union(a: Any, b: Any, validate_indices: bool = True) -> SparseTensor:
    """The union of the sets along the last axes of `a` and `b`, as a SparseTensor."""
    return _set_operation(a, b, "union", validate_indices)


def set_difference(a: Any, b: Any, aminusb: bool = True, validate_indices: bool = True) -> SparseTensor:
    """The difference of the sets along the last axes of `a` and `b`, as a SparseTensor."""
    return _set_operation(a, b, "a-b" if aminusb else "b-a", validate_indices)


def set_size(a: Any, validate_indices: bool = True) -> Tensor:
    """The number of distinct values along the last axis of a SparseTensor."""
    return shaped(raw.SetSize(*_parts(a), validate_indices=validate_indices), as_sparse(a).shape[:-1].sizes)


def serialize_sparse(sp_input: Any, name: str | None = None, out_type: Any = dtypes.string) -> Tensor:
    """A SparseTensor as three strings: its indices, values and shape."""
    return raw.SerializeSparse(*_parts(sp_input), out_type=out_type, name=name)


def serialize_many_sparse(sp_input: Any, name: str | None = None, out_type: Any = dtypes.string) -> Tensor:
    """Each slice of a SparseTensor along its first axis as three strings: indices, values and shape."""
    return raw.SerializeManySparse(*_parts(sp_input), out_type=out_type, name=name)


def deserialize_sparse(
    serialized_sparse: Any, dtype: Any, rank: int | None = None, name: str | None = None
) -> SparseTensor:
    """One SparseTensor from serialized ones, whose axes, if there are any, come before their own."""
    indices, values, dense_shape = raw.DeserializeSparse(serialized_sparse, dtype=dtype, name=name)
    return SparseTensor(shaped(indices, (None, rank)), values, shaped(dense_shape, (rank,)))


def deserialize_many_sparse(
    serialized_sparse: Any, dtype: Any, rank: int | None = None, name: str | None = None
) -> SparseTensor:
    """One SparseTensor from a batch of serialized ones, which become its first axis."""
    indices, values, dense_shape = raw.DeserializeManySparse(serialized_sparse, dtype=dtype, name=name)
    return SparseTensor(shaped(indices, (None, rank)), values, shaped(dense_shape, (rank,)))
