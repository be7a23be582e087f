"""Where a functional model starts."""

from __future__ import annotations

from typing import Any

import eddyflow.v1 as tf
from eddyflow.graph import graph_of, nest
from eddyflow.keras.backend.settings import floatx, get_uid
from eddyflow.keras.backend.tensors import int_shape, is_placeholder, placeholder
from eddyflow.keras.engine.layer import Layer
from eddyflow.keras.engine.nodes import Node, history_of
from eddyflow.keras.engine.tracking import unique
from eddyflow.keras.serialization import Config


class InputLayer(Layer):
    """The layer whose output is a new placeholder, or the existing `input_tensor`."""

    def __init__(
        self,
        input_shape: Any = None,
        batch_size: int | None = None,
        dtype: Any = None,
        input_tensor: Any = None,
        sparse: bool = False,
        name: str | None = None,
        ragged: bool = False,
        batch_input_shape: Any = None,
    ) -> None:
        if input_shape is not None and batch_input_shape is not None:
            raise ValueError("InputLayer got both `input_shape` and `batch_input_shape`. Drop one of them.")
        if input_shape is not None:
            batch_input_shape = (batch_size, *tf.TensorShape(input_shape).as_list())
        if input_tensor is not None and not tf.is_tensor(input_tensor):
            raise ValueError(f"The input_tensor must be a symbolic tensor, not {type(input_tensor).__name__}.")
        if input_tensor is not None and dtype and input_tensor.dtype.base_dtype != tf.as_dtype(dtype):
            raise ValueError(f"`input_tensor.dtype` differs from `dtype`: {input_tensor.dtype} vs. {dtype}")
        if isinstance(input_tensor, tf.Variable):
            input_tensor = tf.identity(input_tensor)
        dtype = dtype or (floatx() if input_tensor is None else input_tensor.dtype)
        super().__init__(name=name or f"input_{get_uid('input')}", dtype=dtype)
        self.built = self.supports_masking = True
        self.sparse, self.ragged, self.batch_size = sparse, ragged, batch_size
        if input_tensor is None:
            input_tensor = placeholder(batch_input_shape, None, self.dtype, sparse, self.name, ragged)
        self.is_placeholder = is_placeholder(input_tensor)
        self._batch_input_shape = int_shape(input_tensor)
        with graph_of([input_tensor]).as_default():
            Node(self, [], input_tensor).input_tensors = input_tensor

    def get_config(self) -> Config:
        return {
            "batch_input_shape": self._batch_input_shape,
            "dtype": self.dtype,
            "sparse": self.sparse,
            "ragged": self.ragged,
            "name": self.name,
        }


def Input(
    shape: Any = None,
    batch_size: int | None = None,
    name: str | None = None,
    dtype: Any = None,
    sparse: bool = False,
    tensor: Any = None,
    ragged: bool = False,
    batch_shape: Any = None,
) -> Any:
    """The Keras tensor of a new `InputLayer`. `shape` leaves out the batch, and `batch_shape` includes it."""
    if sparse and ragged:
        raise ValueError("An Input can be sparse or ragged, but not the two at once.")
    if shape is None and batch_shape is None and tensor is None:
        raise ValueError("Input got neither `shape` nor `tensor`, and needs one of them.")
    shape = shape if batch_shape is None else None
    return InputLayer(shape, batch_size, dtype, tensor, sparse, name, ragged, batch_shape).output


def get_source_inputs(tensor: Any, layer: Layer | None = None, node_index: int | None = None) -> Any:
    """The `Input` tensors that `tensor`, or a given call of `layer`, is computed from."""
    origin = history_of(tensor)
    if origin is None:
        return tensor
    pending = [origin.node if layer is None else layer._inbound_nodes[node_index or 0]]
    found, seen = [], set()
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            found += [] if node.parents else nest.flatten(node.input_tensors)
            pending += reversed(node.parents)
    return unique(found)
