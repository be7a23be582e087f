"""The layers whose arithmetic is the same in Keras 2.2.4: its classes, on our `Layer` in place of its own."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

import eddyflow.v1 as tf
from eddyflow.graph import nest
from eddyflow.keras.activations import linear
from eddyflow.keras.backend.numerics import resize_images
from eddyflow.keras.borrowing import load_keras
from eddyflow.keras.engine.layer import Layer
from eddyflow.keras.engine.shapes import as_shapes, as_tuples
from eddyflow.keras.layers.stock import resolved, serialized
from eddyflow.keras.serialization import Config

_keras: Any = load_keras().layers


def _constructor(stock: Any) -> Callable[..., None]:
    signature = inspect.signature(stock.__init__)

    @functools.wraps(stock.__init__, assigned=())
    def __init__(self: Layer, *args: Any, **kwargs: Any) -> None:
        # By keyword, since Keras reads arguments by position as Keras 1's: Conv2D(8, 3, 2) as a 3 x 2 kernel.
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        named = {name: resolved(name, value) for name, value in list(bound.arguments.items())[1:]}
        others = named.pop("kwargs")
        if others.pop("implementation", 1) != 1:
            raise NotImplementedError(f"{stock.__name__} has only implementation=1, whose kernel has another layout.")
        if stock.__name__.startswith(("Separable", "Depthwise")):  # TensorFlow's inherit these, and do not use them.
            others = {name: value for name, value in others.items() if not name.startswith("kernel_")}
        stock.__init__(self, **named, **others)

    return __init__


def _on_tuples(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method, assigned=("__name__",))
    def converting(self: Layer, input_shape: Any) -> Any:
        shapes = as_tuples(input_shape)
        is_several = isinstance(shapes, tuple) and any(isinstance(each, tuple) for each in shapes)
        return as_shapes(method(self, list(shapes) if is_several else shapes))

    return converting


class Borrowed(Layer, _keras.Layer):
    """Comes after a Keras class in a layer's bases, and so is what that class's `super()` reaches.

    Keras's shapes are tuples and ours TensorShapes, so the methods that take or give them are wrapped.
    """

    def __init_subclass__(cls) -> None:
        stock: Any = cls.__bases__[0]
        if issubclass(stock, Borrowed) or cls.__module__ != __name__:
            return
        methods = {"__init__": _constructor(stock), "get_config": _config_of(stock)}
        for name in ("build", "compute_output_shape"):
            if getattr(stock, name) is not getattr(_keras.Layer, name):
                methods[name] = _on_tuples(getattr(stock, name))
        for name, method in methods.items():
            if name not in vars(cls):
                setattr(cls, name, method)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return as_shapes(input_shape)

    def _run_call(self, inputs: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        inputs = list(inputs) if isinstance(inputs, tuple) else inputs
        if not type(self).call.__module__.startswith("keras."):
            return super()._run_call(inputs, args, kwargs)
        outputs = self.call(inputs, *args, **kwargs)
        shapes = nest.map_structure(lambda x: x.shape, inputs)
        if not outputs.shape[1:].is_fully_defined() and all(x.ndims for x in nest.flatten(shapes)):
            known = self.compute_output_shape(shapes)  # The layer may know sizes that its ops do not.
            if outputs.shape.is_compatible_with(known):
                outputs.set_shape(known)
        return outputs

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        del inputs  # The mask is passed on, or dropped.
        return mask if self.supports_masking else None


def _config_of(stock: Any) -> Callable[[Layer], Config]:
    def get_config(self: Any) -> Config:
        activation = vars(self).get("activation")
        if activation is None:
            return stock.get_config(self)
        # Keras can write only a function's name, and a layer may serve as an activation too.
        plain = copy.copy(self)
        vars(plain)["activation"] = linear
        return {**stock.get_config(plain), "activation": serialized("activation", activation)}

    return get_config


class AveragePooling1D(_keras.AveragePooling1D, Borrowed):
    """The mean of each window of sequences."""


class AveragePooling2D(_keras.AveragePooling2D, Borrowed):
    """The mean of each window of images."""


class AveragePooling3D(_keras.AveragePooling3D, Borrowed):
    """The mean of each window of volumes."""


class Conv1D(_keras.Conv1D, Borrowed):
    """A convolution of sequences."""


class Conv2D(_keras.Conv2D, Borrowed):
    """A convolution of images."""


class Conv3D(_keras.Conv3D, Borrowed):
    """A convolution of volumes."""


class Conv2DTranspose(_keras.Conv2DTranspose, Borrowed):
    """A transposed convolution of images."""


class Conv3DTranspose(_keras.Conv3DTranspose, Borrowed):
    """A transposed convolution of volumes."""


class Cropping1D(_keras.Cropping1D, Borrowed):
    """Cuts off the edges of sequences."""


class Cropping2D(_keras.Cropping2D, Borrowed):
    """Cuts off the edges of images."""


class Cropping3D(_keras.Cropping3D, Borrowed):
    """Cuts off the edges of volumes."""


class GlobalAveragePooling1D(_keras.GlobalAveragePooling1D, Borrowed):
    """The mean of each channel of sequences."""


class GlobalAveragePooling2D(_keras.GlobalAveragePooling2D, Borrowed):
    """The mean of each channel of images."""


class GlobalAveragePooling3D(_keras.GlobalAveragePooling3D, Borrowed):
    """The mean of each channel of volumes."""


class GlobalMaxPooling1D(_keras.GlobalMaxPooling1D, Borrowed):
    """The maximum of each channel of sequences."""


class GlobalMaxPooling2D(_keras.GlobalMaxPooling2D, Borrowed):
    """The maximum of each channel of images."""


class GlobalMaxPooling3D(_keras.GlobalMaxPooling3D, Borrowed):
    """The maximum of each channel of volumes."""


class LocallyConnected1D(_keras.LocallyConnected1D, Borrowed):
    """As `Conv1D`, with other weights at each position. It has only `implementation=1`."""


class LocallyConnected2D(_keras.LocallyConnected2D, Borrowed):
    """As `Conv2D`, with other weights at each position. It has only `implementation=1`."""


class MaxPooling1D(_keras.MaxPooling1D, Borrowed):
    """The maximum of each window of sequences."""


class MaxPooling2D(_keras.MaxPooling2D, Borrowed):
    """The maximum of each window of images."""


class MaxPooling3D(_keras.MaxPooling3D, Borrowed):
    """The maximum of each window of volumes."""


class SeparableConv1D(_keras.SeparableConv1D, Borrowed):
    """A convolution of each channel of sequences, and then a mix of the channels."""


class SeparableConv2D(_keras.SeparableConv2D, Borrowed):
    """A convolution of each channel of images, and then a mix of the channels."""


class UpSampling1D(_keras.UpSampling1D, Borrowed):
    """Enlarges sequences by whole factors."""


class UpSampling2D(_keras.UpSampling2D, Borrowed):
    """Enlarges images by whole factors."""

    def call(self, inputs: Any) -> tf.Tensor:
        return resize_images(inputs, self.size[0], self.size[1], self.data_format, self.interpolation)


class UpSampling3D(_keras.UpSampling3D, Borrowed):
    """Enlarges volumes by whole factors."""


class ZeroPadding1D(_keras.ZeroPadding1D, Borrowed):
    """Pads sequences with zeros."""


class ZeroPadding2D(_keras.ZeroPadding2D, Borrowed):
    """Pads images with zeros."""


class ZeroPadding3D(_keras.ZeroPadding3D, Borrowed):
    """Pads volumes with zeros."""


class DepthwiseConv2D(_keras.DepthwiseConv2D, Borrowed):
    """A convolution of each channel of images by itself."""


class Reshape(_keras.Reshape, Borrowed):
    """Gives each sample another shape."""


class Permute(_keras.Permute, Borrowed):
    """Reorders the axes after the batch, which are counted from 1."""


class RepeatVector(_keras.RepeatVector, Borrowed):
    """Makes a sequence of `n` copies of each vector."""


class LeakyReLU(_keras.LeakyReLU, Borrowed):
    """`x` above zero, and `alpha * x` below."""


class PReLU(_keras.PReLU, Borrowed):
    """A `LeakyReLU` whose slopes are trained."""


class ELU(_keras.ELU, Borrowed):
    """`x` above zero, and `alpha * (exp(x) - 1)` below."""


class ThresholdedReLU(_keras.ThresholdedReLU, Borrowed):
    """`x` above `theta`, and zero below."""


class Softmax(_keras.Softmax, Borrowed):
    """The softmax along `axis`."""

    def call(self, inputs: Any) -> tf.Tensor:
        return tf.nn.softmax(inputs, self.axis)


class Add(_keras.Add, Borrowed):
    """The sum of a list of tensors."""


class Subtract(_keras.Subtract, Borrowed):
    """The first of two tensors less the second."""


class Multiply(_keras.Multiply, Borrowed):
    """The product of a list of tensors."""


class Average(_keras.Average, Borrowed):
    """The mean of a list of tensors."""


class Maximum(_keras.Maximum, Borrowed):
    """The greatest of a list of tensors, element by element."""


class Minimum(_keras.Minimum, Borrowed):
    """The least of a list of tensors, element by element."""


class Concatenate(_keras.Concatenate, Borrowed):
    """Joins a list of tensors along `axis`."""


class Dot(_keras.Dot, Borrowed):
    """The dot product of each sample of two tensors."""


def add(inputs: Any, **kwargs: Any) -> tf.Tensor:
    """Applies a new `Add` layer."""
    return Add(**kwargs)(inputs)


def subtract(inputs: Any, **kwargs: Any) -> tf.Tensor:
    """Applies a new `Subtract` layer."""
    return Subtract(**kwargs)(inputs)


def multiply(inputs: Any, **kwargs: Any) -> tf.Tensor:
    """Applies a new `Multiply` layer."""
    return Multiply(**kwargs)(inputs)


def average(inputs: Any, **kwargs: Any) -> tf.Tensor:
    """Applies a new `Average` layer."""
    return Average(**kwargs)(inputs)


def maximum(inputs: Any, **kwargs: Any) -> tf.Tensor:
    """Applies a new `Maximum` layer."""
    return Maximum(**kwargs)(inputs)


def minimum(inputs: Any, **kwargs: Any) -> tf.Tensor:
    """Applies a new `Minimum` layer."""
    return Minimum(**kwargs)(inputs)


def concatenate(inputs: Any, axis: int = -1, **kwargs: Any) -> tf.Tensor:
    """Applies a new `Concatenate` layer."""
    return Concatenate(axis=axis, **kwargs)(inputs)


def dot(inputs: Any, axes: Any, normalize: bool = False, **kwargs: Any) -> tf.Tensor:
    """Applies a new `Dot` layer."""
    return Dot(axes=axes, normalize=normalize, **kwargs)(inputs)


Convolution1D, Convolution2D, Convolution3D = Conv1D, Conv2D, Conv3D
Convolution2DTranspose, Convolution3DTranspose = Conv2DTranspose, Conv3DTranspose
SeparableConvolution1D, SeparableConvolution2D = SeparableConv1D, SeparableConv2D
MaxPool1D, MaxPool2D, MaxPool3D = MaxPooling1D, MaxPooling2D, MaxPooling3D
AvgPool1D, AvgPool2D, AvgPool3D = AveragePooling1D, AveragePooling2D, AveragePooling3D
GlobalMaxPool1D, GlobalMaxPool2D, GlobalMaxPool3D = GlobalMaxPooling1D, GlobalMaxPooling2D, GlobalMaxPooling3D
GlobalAvgPool1D, GlobalAvgPool2D, GlobalAvgPool3D = (
    GlobalAveragePooling1D,
    GlobalAveragePooling2D,
    GlobalAveragePooling3D,
)
