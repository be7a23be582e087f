"""`tf.make_tensor_proto` and `tf.make_ndarray`."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.formats import protos, tensors
from eddyflow.graph import Graph, dtypes
from eddyflow.ops import constant

# Clients read values of these types from their own fields, where TensorFlow puts them.
_SPELT_OUT = {dtypes.bool, dtypes.float16, dtypes.uint16, dtypes.complex64, dtypes.complex128, dtypes.string}


def make_tensor_proto(
    values: Any, dtype: Any = None, shape: Any = None, verify_shape: bool = False, allow_broadcast: bool = False
) -> Any:
    """A TensorProto of `values`. If there are fewer than `shape` needs, the last one stands for the rest."""
    if allow_broadcast and verify_shape:
        raise ValueError("Set at most one of `allow_broadcast` and `verify_shape`.")
    if isinstance(values, protos.TensorProto):
        return values
    with Graph().as_default():
        given = constant(values, dtype)
        whole = given if shape is None else constant(values, dtype, shape, verify_shape=verify_shape)
    array, size = given.op.attrs["value"], whole.op.attrs["value"].size
    if allow_broadcast and array.size not in (1, size):
        raise TypeError(f"Expected a value of shape {whole.shape}, but got {given.shape}")
    proto = protos.TensorProto(dtype=int(given.dtype), tensor_shape=tensors.shape_proto(whole.dims))
    if array.size == size > 1 and given.dtype not in _SPELT_OUT:
        proto.tensor_content = tensors.content(array)
    else:
        tensors.spell_out(proto, array)
    return proto


def make_ndarray(tensor: Any) -> np.ndarray:
    """The value of a TensorProto, as a new array."""
    return tensors.tensor_value(tensor).copy()
