"""`tf.sparse` with TensorFlow 2's arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import eddyflow.v1 as tf
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.graph import Tensor

if TYPE_CHECKING:
    from eddyflow.api.array.sparse_tensor import SparseTensor


def segment_sum(
    data: TensorInput,
    indices: TensorInput,
    segment_ids: TensorInput,
    num_segments: TensorInput | None = None,
    name: str | None = None,
) -> Tensor:
    """The sum of the rows of `data` at `indices` that are in each segment."""
    return tf.sparse_segment_sum(data, indices, segment_ids, name, num_segments)


def segment_mean(
    data: TensorInput,
    indices: TensorInput,
    segment_ids: TensorInput,
    num_segments: TensorInput | None = None,
    name: str | None = None,
) -> Tensor:
    """The mean of the rows of `data` at `indices` that are in each segment."""
    return tf.sparse_segment_mean(data, indices, segment_ids, name, num_segments)


def segment_sqrt_n(
    data: TensorInput,
    indices: TensorInput,
    segment_ids: TensorInput,
    num_segments: TensorInput | None = None,
    name: str | None = None,
) -> Tensor:
    """The sum, over the root of the count, of the rows of `data` at `indices` that are in each segment."""
    return tf.sparse_segment_sqrt_n(data, indices, segment_ids, name, num_segments)


def add(a: Any, b: TensorInput, threshold: TensorInput = 0) -> Any:
    """The sum of two tensors, of which at least one is sparse, without entries smaller than `threshold`."""
    return tf.sparse.add(a, b, threshold)


def concat(
    axis: int, sp_inputs: Sequence[SparseTensor], expand_nonconcat_dims: bool = False, name: str | None = None
) -> SparseTensor:
    """Sparse tensors joined along `axis`."""
    return tf.sparse.concat(axis, sp_inputs, name, expand_nonconcat_dims)


def split(
    sp_input: SparseTensor | None = None,
    num_split: int | None = None,
    axis: TensorInput | None = None,
    name: str | None = None,
) -> list[SparseTensor]:
    """A sparse tensor cut into `num_split` parts along `axis`."""
    if sp_input is None or num_split is None or axis is None:
        raise ValueError("sp_input, num_split and axis are all required.")
    return tf.sparse.split(sp_input=sp_input, num_split=num_split, axis=axis, name=name)


def reduce_max(
    sp_input: SparseTensor,
    axis: TensorInput | None = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    """The largest stored value along `axis`."""
    with tf.name_scope(name, "SparseReduceMax", [sp_input]):
        return (tf.sparse.reduce_max_sparse if output_is_sparse else tf.sparse.reduce_max)(sp_input, axis, keepdims)


def reduce_sum(
    sp_input: SparseTensor,
    axis: TensorInput | None = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    """The sum along `axis`."""
    with tf.name_scope(name, "SparseReduceSum", [sp_input]):
        return (tf.sparse.reduce_sum_sparse if output_is_sparse else tf.sparse.reduce_sum)(sp_input, axis, keepdims)
