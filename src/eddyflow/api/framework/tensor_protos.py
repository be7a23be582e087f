"""`tf.make_tensor_proto` and `tf.make_ndarray`."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.formats import protos, tensors
from eddyflow.graph import Graph
from eddyflow.ops import constant


def make_tensor_proto(
    values: Any, dtype: Any = None, shape: Any = None, verify_shape: bool = False, allow_broadcast: bool = False
) -> Any:
    if isinstance(values, protos.TensorProto):
        return values
    with Graph().as_default():
        return tensors.tensor_proto(constant(values, dtype, shape, verify_shape=verify_shape).op.attrs["value"])


def make_ndarray(tensor: Any) -> np.ndarray:
    return tensors.tensor_value(tensor).copy()
