"""Constants, shapes and rearrangements, with TensorFlow 2's arguments."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import eddyflow.v1 as tf
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.graph import DType, Tensor, dtypes

if TYPE_CHECKING:
    pass


def constant(
    value: TensorInput, dtype: DType | None = None, shape: TensorInput | None = None, name: str = "Const"
) -> Tensor:
    """A constant tensor."""
    return tf.constant(value, dtype, shape, name)


def convert_to_tensor(
    value: TensorInput, dtype: DType | None = None, dtype_hint: DType | None = None, name: str | None = None
) -> Tensor:
    """`value` as a tensor, of the type `dtype_hint` if it has none of its own and fits that."""
    return tf.convert_to_tensor(value, dtype, name, dtype_hint)


def boolean_mask(
    tensor: TensorInput, mask: TensorInput, axis: TensorInput | None = None, name: str = "boolean_mask"
) -> Tensor:
    """The slices of `tensor` where `mask` is true."""
    return tf.boolean_mask(tensor, mask, name, axis)


def expand_dims(input: TensorInput, axis: TensorInput, name: str | None = None) -> Tensor:
    """`input` with an axis of size 1 put in at `axis`."""
    return tf.expand_dims(input, axis, name)


def gather(
    params: Any,
    indices: TensorInput,
    validate_indices: bool | None = None,
    axis: TensorInput | None = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Tensor:
    """The slices of `params` at `indices` along `axis`."""
    return tf.gather(params, indices, validate_indices, name, axis, batch_dims)


def gather_nd(params: Any, indices: TensorInput, batch_dims: int = 0, name: str | None = None) -> Tensor:
    """The slices of `params` at the coordinates in the last axis of `indices`."""
    return tf.gather_nd(params, indices, name, batch_dims)


def ones_like(input: TensorInput, dtype: DType | None = None, name: str | None = None) -> Tensor:
    """Ones in the shape of `input`."""
    return tf.ones_like(input, dtype, name)


def zeros_like(input: TensorInput, dtype: DType | None = None, name: str | None = None) -> Tensor:
    """Zeros in the shape of `input`."""
    return tf.zeros_like(input, dtype, name)


def pad(
    tensor: TensorInput,
    paddings: TensorInput,
    mode: str = "CONSTANT",
    constant_values: TensorInput = 0,
    name: str | None = None,
) -> Tensor:
    """`tensor` widened by `paddings[i]` before and after axis `i`."""
    return tf.pad(tensor, paddings, mode, name, constant_values)


def reverse_sequence(
    input: TensorInput,
    seq_lengths: TensorInput,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`input` with the first `seq_lengths[i]` steps of sequence `i` reversed."""
    return tf.reverse_sequence(input, seq_lengths, seq_axis, batch_axis, name)


def shape(input: TensorInput, out_type: DType = dtypes.int32, name: str | None = None) -> Tensor:
    """The shape of `input`, as a vector."""
    return tf.shape(input, name, out_type)


def size(input: TensorInput, out_type: DType = dtypes.int32, name: str | None = None) -> Tensor:
    """The number of elements in `input`."""
    return tf.size(input, name, out_type)


def squeeze(input: TensorInput, axis: TensorInput | None = None, name: str | None = None) -> Tensor:
    """`input` without the given axes of size 1, or without all such."""
    return tf.squeeze(input, axis, name)


def transpose(
    a: TensorInput, perm: TensorInput | None = None, conjugate: bool = False, name: str = "transpose"
) -> Tensor:
    """`a` with its axes in the order `perm`, or reversed."""
    return tf.transpose(a, perm, name, conjugate)


def batch_to_space(input: TensorInput, block_shape: TensorInput, crops: TensorInput, name: str | None = None) -> Tensor:
    """Blocks of the batch moved into the spatial axes, which are then cropped. One size stands for two."""
    return tf.batch_to_space_nd(input, [block_shape] * 2 if isinstance(block_shape, int) else block_shape, crops, name)


def space_to_batch(
    input: TensorInput, block_shape: TensorInput, paddings: TensorInput, name: str | None = None
) -> Tensor:
    """Blocks of the padded spatial axes moved into the batch."""
    return tf.space_to_batch_nd(input, block_shape, paddings, name)


def depth_to_space(input: TensorInput, block_size: int, data_format: str = "NHWC", name: str | None = None) -> Tensor:
    """Channels moved into square blocks of pixels."""
    return tf.depth_to_space(input, block_size, name, data_format)


def space_to_depth(input: TensorInput, block_size: int, data_format: str = "NHWC", name: str | None = None) -> Tensor:
    """Square blocks of pixels moved into the channels."""
    return tf.space_to_depth(input, block_size, name, data_format)
