"""What the layers share: arguments' forms, variables, and collecting outputs as named end points."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any, NamedTuple

import eddyflow.v1 as tf
from eddyflow.contrib.variables import model_variable


class NamedOutputs(NamedTuple):
    """A layer's outputs with their alias."""

    name: str
    outputs: Any


def append_tensor_alias(tensor: Any, alias: str) -> Any:
    """Give a tensor one more alias, and return it."""
    vars(tensor).setdefault("aliases", []).append(alias.removesuffix("/"))
    return tensor


def collect_named_outputs(collections: Any, alias: str, outputs: Any) -> Any:
    """Give `outputs` an alias and add it to `collections`, if there are any. Returns `outputs`."""
    if collections:
        tf.add_to_collections(collections, append_tensor_alias(outputs, alias))
    return outputs


def get_tensor_aliases(tensor: Any) -> list[str]:
    """The aliases of a tensor, or its name if it has none."""
    return vars(tensor).get("aliases") or [tensor.name.removesuffix(":0")]


def gather_tensors_aliases(tensors: Any) -> list[str]:
    """The aliases of all the tensors, in one list."""
    return [alias for tensor in tensors for alias in get_tensor_aliases(tensor)]


def convert_collection_to_dict(collection: str, clear_collection: bool = False) -> OrderedDict[str, Any]:
    """The tensors of a collection, by each of their aliases."""
    found = OrderedDict((alias, each) for each in tf.get_collection(collection) for alias in get_tensor_aliases(each))
    if clear_collection:
        tf.get_default_graph().clear_collection(collection)
    return found


def get_variable_collections(variables_collections: Any, name: str) -> Any:
    """The collections for the variable `name`, from a list for all variables or a dict by name."""
    return variables_collections.get(name) if isinstance(variables_collections, dict) else variables_collections


def _dimension(shape: Any, axis: int, min_rank: int) -> int:
    if shape.ndims is None or shape.ndims < min_rank:
        raise ValueError(f"The input must have a known rank of at least {min_rank}, but its shape is {shape}")
    if shape.dimension(axis).value is None:
        raise ValueError(f"The number of channels must be known, but the input's shape is {shape}")
    return shape.dimension(axis).value


def last_dimension(shape: Any, min_rank: int = 1) -> int:
    """The size of the last axis of a shape, which must be known."""
    return _dimension(shape, -1, min_rank)


def channel_axis(data_format: str | None) -> int:
    """The position of the channel axis in a data format."""
    if data_format in ("NCW", "NCHW", "NCDHW", "channels_first"):
        return 1
    if data_format in (None, "NWC", "NHWC", "NDHWC", "channels_last"):
        return -1
    raise ValueError(f"Invalid data_format: {data_format!r}")


def channel_dimension(shape: Any, data_format: str | None, min_rank: int = 1) -> int:
    """The size of the channel axis of a shape, which must be known."""
    return _dimension(shape, channel_axis(data_format), min_rank)


def n_positive_integers(n: int, value: Any) -> tuple[int, ...]:
    """One positive integer, or `n` of them, as a tuple of `n`."""
    sizes = tuple(map(int, value)) if isinstance(value, Iterable) else (int(value),) * n
    if len(sizes) != n or min(sizes, default=1) <= 0:
        raise ValueError(f"Expected a positive integer or {n} of them, but got {value!r}")
    return sizes


def two_element_tuple(int_or_tuple: Any) -> tuple[int, ...]:
    """One integer, or two, as a pair."""
    return n_positive_integers(2, int_or_tuple)


def with_batch_and_channels(sizes: Any, data_format: str | None, batch: Any = 1, channels: Any = 1) -> list[Any]:
    """Spatial sizes with a batch size and a channel size around them, in the order of a data format."""
    return [batch, channels, *sizes] if channel_axis(data_format) == 1 else [batch, *sizes, channels]


class Layer:
    """One call of a layer function, made inside its variable scope: it makes the variables and finishes the output."""

    def __init__(self, inputs: Any, variables_collections: Any, outputs_collections: Any, trainable: bool) -> None:
        self.inputs = tf.convert_to_tensor(inputs)
        self.name = tf.get_variable_scope().name
        self.variables_collections, self.outputs_collections = variables_collections, outputs_collections
        self.trainable = trainable

    def variable(
        self,
        name: str,
        shape: Any,
        initializer: Any,
        regularizer: Any = None,
        trainable: bool = True,
        dtype: Any = None,
    ) -> Any:
        collections = get_variable_collections(
            self.variables_collections, name.replace("depthwise_", "").replace("pointwise_", "")
        )
        return model_variable(
            name,
            shape=shape,
            dtype=dtype or self.inputs.dtype.base_dtype,
            initializer=initializer,
            regularizer=regularizer,
            trainable=self.trainable and trainable,
            collections=collections,
        )

    def shifted(
        self,
        outputs: Any,
        normalizer_fn: Any,
        normalizer_params: Any,
        biases_initializer: Any,
        biases_regularizer: Any,
        data_format: str | None = None,
    ) -> Any:
        """`outputs` normalised, or else with biases added."""
        if normalizer_fn is not None:
            return normalizer_fn(outputs, **(normalizer_params or {}))
        if biases_initializer is None:
            return outputs
        channels = channel_dimension(outputs.shape, data_format)
        biases = self.variable("biases", [channels], biases_initializer, biases_regularizer)
        return tf.nn.bias_add(outputs, biases, "NCHW" if channel_axis(data_format) == 1 else "NHWC")

    def finish(self, outputs: Any, activation_fn: Any) -> Any:
        outputs = outputs if activation_fn is None else activation_fn(outputs)
        return collect_named_outputs(self.outputs_collections, self.name, outputs)
