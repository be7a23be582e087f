"""Helpers that libraries' own layers take from `python.layers.utils` and `nn_ops`."""

from __future__ import annotations

from collections.abc import Sequence

from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.nn.convolutions import convolution
from eddyflow.graph import Tensor, TensorShape, shapes


def _one_of(value: str, allowed: tuple[str, ...], argument: str) -> str:
    if value.lower() not in allowed:
        raise ValueError(f"`{argument}` must be one of {allowed}, not {value!r}")
    return value.lower()


def normalize_data_format(value: str) -> str:
    """A layer's `data_format`, checked and in lower case."""
    return _one_of(value, ("channels_first", "channels_last"), "data_format")


def normalize_padding(value: str) -> str:
    """A layer's `padding`, checked and in lower case."""
    return _one_of(value, ("valid", "same"), "padding")


def convert_data_format(data_format: str, ndim: int) -> str:
    """A layer's `data_format` as an op spells it for inputs of this rank, such as "NHWC"."""
    if ndim not in (3, 4, 5):
        raise ValueError(f"Input rank not supported: {ndim}")
    spatial = "DHW"[5 - ndim :]
    return f"N{spatial}C" if normalize_data_format(data_format) == "channels_last" else f"NC{spatial}"


def broadcast_shape(shape_x: TensorShape, shape_y: TensorShape) -> TensorShape:
    """The static shape to which two shapes broadcast."""
    return TensorShape(shapes.broadcast(shapes.as_dims(shape_x), shapes.as_dims(shape_y)))


class Convolution:
    """`tf.nn.convolution` with its settings given first, to be called with an input and a filter."""

    def __init__(
        self,
        input_shape: TensorShape,
        filter_shape: TensorShape,
        padding: str,
        strides: Sequence[int] | None = None,
        dilation_rate: Sequence[int] | None = None,
        name: str | None = None,
        data_format: str | None = None,
    ) -> None:
        TensorShape(input_shape).assert_same_rank(filter_shape)
        self._settings = padding, strides, dilation_rate, name, data_format

    def __call__(self, inp: TensorInput, filter: TensorInput) -> Tensor:
        return convolution(inp, filter, *self._settings)
