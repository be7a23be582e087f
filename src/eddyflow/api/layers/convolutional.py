"""Convolution and pooling layers. A subclass fixes `rank`, the number of spatial axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.api.array.arrays import expand_dims, squeeze
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.layers.base import InputSpec, Layer, apply_new_layer
from eddyflow.api.layers.core import Weighted, is_first, known_size, weight_options
from eddyflow.api.nn import convolutions
from eddyflow.api.nn.arguments import format_for, sizes_of
from eddyflow.api.nn.convolutions import conv_transpose, convolve
from eddyflow.api.nn.pooling import pooled
from eddyflow.graph import Tensor
from eddyflow.ops import convert, raw
from eddyflow.ops.nn.windows import join_axes, split_axes


def normalize_tuple(value: Any, count: int, name: str) -> tuple[int, ...]:
    try:
        entries = tuple(int(entry) for entry in (value if np.iterable(value) else [value] * count))
    except (TypeError, ValueError):
        entries = ()
    if len(entries) != count:
        raise ValueError(f"`{name}` takes one integer or {count} of them, not {value}")
    return entries


class _Windowed(Layer):
    rank: int
    paddings: tuple[str, ...] = ("valid", "same")

    def set_window(self, strides: Any, padding: str, data_format: str | None) -> None:
        if padding.lower() not in self.paddings:
            raise ValueError(f"Unknown padding '{padding}': choose among {self.paddings}.")
        self.strides, self.padding = normalize_tuple(strides, self.rank, "strides"), padding.lower()
        self.channels_first = is_first(data_format)
        self.data_format = "channels_first" if self.channels_first else "channels_last"
        self.layout = format_for(self.rank, self.channels_first)
        self.input_spec = InputSpec(ndim=self.rank + 2)


class Conv(Weighted, _Windowed):
    """A convolution with `filters` output channels, then a bias and an activation."""

    def __init__(
        self,
        filters: Any,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        dilation_rate: Any = 1,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(activation, use_bias, weight_options(locals()), trainable=trainable, name=name, **kwargs)
        self.set_window(strides, padding, data_format)
        self.filters, self.kernel_size = int(filters), normalize_tuple(kernel_size, self.rank, "kernel_size")
        self.dilation_rate = normalize_tuple(dilation_rate, self.rank, "dilation_rate")

    def build(self, input_shape: Any) -> None:
        axis = 1 if self.channels_first else -1
        channels = known_size(input_shape, axis)
        self.input_spec = InputSpec(ndim=self.rank + 2, axes={axis: channels})
        self.add_kernels(channels)
        self.add_bias(self.filters)

    def add_kernels(self, channels: int) -> None:
        self.kernel = self.weight("kernel", [*self.kernel_size, channels, self.filters])

    def call(self, inputs: Any) -> Tensor:
        inputs = convert(inputs)
        if self.padding == "causal":
            pads = [[0, 0], [0, 0], [0, 0]]
            pads[1 + self.channels_first][0] = self.dilation_rate[0] * (self.kernel_size[0] - 1)
            inputs = raw.Pad(inputs, pads)
        return self.finish(self.convolved(inputs, "SAME" if self.padding == "same" else "VALID"), self.layout)

    def convolved(self, inputs: Tensor, padding: str) -> Tensor:
        return convolve(inputs, self.kernel, padding, self.strides, self.dilation_rate, self.channels_first)


class ConvTranspose(Conv):
    """The transpose of a convolution, which grows its input by the strides."""

    def __init__(
        self,
        filters: Any,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(filters, kernel_size, strides, padding, data_format, 1, *args, **kwargs)

    def add_kernels(self, channels: int) -> None:
        self.kernel = self.weight("kernel", [*self.kernel_size, self.filters, channels])

    def convolved(self, inputs: Tensor, padding: str) -> Tensor:
        attrs = {"data_format": self.layout}
        batch, sizes, _ = split_axes(attrs, sizes_of(inputs))
        sizes = tuple(
            size * stride + (max(taps - stride, 0) if padding == "VALID" else 0)
            for size, stride, taps in zip(sizes, self.strides, self.kernel_size)
        )
        return conv_transpose(
            inputs,
            self.kernel,
            list(join_axes(attrs, batch, sizes, self.filters)),
            self.strides,
            padding,
            self.layout,
            name=f"conv{self.rank}d_transpose",
        )


class SeparableConv(Conv):
    """A convolution of each channel alone, then one that mixes the channels."""

    def __init__(
        self,
        filters: Any,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        dilation_rate: Any = 1,
        depth_multiplier: int = 1,
        activation: Any = None,
        use_bias: bool = True,
        depthwise_initializer: Any = None,
        pointwise_initializer: Any = None,
        bias_initializer: Any = "zeros",
        depthwise_regularizer: Any = None,
        pointwise_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        depthwise_constraint: Any = None,
        pointwise_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            filters,
            kernel_size,
            strides,
            padding,
            data_format,
            dilation_rate,
            activation,
            use_bias,
            trainable=trainable,
            name=name,
            **kwargs,
        )
        vars(self).update(weight_options(locals()))
        self.depth_multiplier = depth_multiplier

    def add_kernels(self, channels: int) -> None:
        self.depthwise_kernel = self.weight(
            "depthwise", [*self.kernel_size, channels, self.depth_multiplier], "depthwise_kernel"
        )
        self.pointwise_kernel = self.weight(
            "pointwise", [*[1] * self.rank, channels * self.depth_multiplier, self.filters], "pointwise_kernel"
        )

    def convolved(self, inputs: Tensor, padding: str) -> Tensor:
        kernels, extra, height = [self.depthwise_kernel, self.pointwise_kernel], 2 - self.rank, 1 + self.channels_first
        if extra:
            inputs, kernels = expand_dims(inputs, height), [expand_dims(kernel, 0) for kernel in kernels]
        outputs = convolutions.separable_conv2d(
            inputs,
            kernels[0],
            kernels[1],
            (1,) * extra + self.strides,
            padding,
            (1,) * extra + self.dilation_rate,
            data_format=format_for(2, self.channels_first),
        )
        return squeeze(outputs, [height]) if extra else outputs


class Pooling(_Windowed):
    """The maximum or the average of each window."""

    kind: str

    def __init__(
        self,
        pool_size: Any,
        strides: Any,
        padding: str = "valid",
        data_format: str = "channels_last",
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.set_window(strides, padding, data_format)
        self.pool_size = normalize_tuple(pool_size, self.rank, "pool_size")

    def call(self, inputs: Any) -> Tensor:
        return pooled(
            self.kind, inputs, self.pool_size, self.strides, self.padding.upper(), self.layout, None, self.rank
        )


_WITH_CAUSAL = ("valid", "same", "causal")


class Conv1D(Conv):
    """A layer that convolves sequences with learned filters, adds a bias and applies an activation."""

    rank = 1
    paddings = _WITH_CAUSAL


def conv1d(inputs: TensorInput, *args: Any, reuse: Any = None, **kwargs: Any) -> Tensor:
    """Make a `Conv1D` layer from the other arguments, and apply it to `inputs`."""
    return apply_new_layer(Conv1D, inputs, args, reuse, kwargs)


class Conv2D(Conv):
    """A layer that convolves images with learned filters, adds a bias and applies an activation."""

    rank = 2


def conv2d(inputs: TensorInput, *args: Any, reuse: Any = None, **kwargs: Any) -> Tensor:
    """Make a `Conv2D` layer from the other arguments, and apply it to `inputs`."""
    return apply_new_layer(Conv2D, inputs, args, reuse, kwargs)


class Conv3D(Conv):
    """A layer that convolves volumes with learned filters, adds a bias and applies an activation."""

    rank = 3


def conv3d(inputs: TensorInput, *args: Any, reuse: Any = None, **kwargs: Any) -> Tensor:
    """Make a `Conv3D` layer from the other arguments, and apply it to `inputs`."""
    return apply_new_layer(Conv3D, inputs, args, reuse, kwargs)


class Conv2DTranspose(ConvTranspose):
    """A layer that applies the transpose of a convolution to images, so that strides enlarge them."""

    rank = 2


def conv2d_transpose(inputs: TensorInput, *args: Any, reuse: Any = None, **kwargs: Any) -> Tensor:
    """Make a `Conv2DTranspose` layer from the other arguments, and apply it to `inputs`."""
    return apply_new_layer(Conv2DTranspose, inputs, args, reuse, kwargs)


class Conv3DTranspose(ConvTranspose):
    """A layer that applies the transpose of a convolution to volumes, so that strides enlarge them."""

    rank = 3


def conv3d_transpose(inputs: TensorInput, *args: Any, reuse: Any = None, **kwargs: Any) -> Tensor:
    """Make a `Conv3DTranspose` layer from the other arguments, and apply it to `inputs`."""
    return apply_new_layer(Conv3DTranspose, inputs, args, reuse, kwargs)


class SeparableConv1D(SeparableConv):
    """A layer that convolves each channel of sequences alone, and then mixes the channels."""

    rank = 1
    paddings = _WITH_CAUSAL


def separable_conv1d(inputs: TensorInput, *args: Any, reuse: Any = None, **kwargs: Any) -> Tensor:
    """Make a `SeparableConv1D` layer from the other arguments, and apply it to `inputs`."""
    return apply_new_layer(SeparableConv1D, inputs, args, reuse, kwargs)


class SeparableConv2D(SeparableConv):
    """A layer that convolves each channel of images alone, and then mixes the channels."""

    rank = 2


def separable_conv2d(inputs: TensorInput, *args: Any, reuse: Any = None, **kwargs: Any) -> Tensor:
    """Make a `SeparableConv2D` layer from the other arguments, and apply it to `inputs`."""
    return apply_new_layer(SeparableConv2D, inputs, args, reuse, kwargs)


class MaxPooling1D(Pooling):
    """A layer that takes the largest value in each window of a sequence."""

    rank = 1
    kind = "Max"


def max_pooling1d(inputs: TensorInput, *args: Any, reuse: Any = None, **kwargs: Any) -> Tensor:
    """Make a `MaxPooling1D` layer from the other arguments, and apply it to `inputs`."""
    return apply_new_layer(MaxPooling1D, inputs, args, reuse, kwargs)


class MaxPooling2D(Pooling):
    """A layer that takes the largest value in each window of an image."""

    rank = 2
    kind = "Max"


def max_pooling2d(inputs: TensorInput, *args: Any, reuse: Any = None, **kwargs: Any) -> Tensor:
    """Make a `MaxPooling2D` layer from the other arguments, and apply it to `inputs`."""
    return apply_new_layer(MaxPooling2D, inputs, args, reuse, kwargs)


class MaxPooling3D(Pooling):
    """A layer that takes the largest value in each window of a volume."""

    rank = 3
    kind = "Max"


def max_pooling3d(inputs: TensorInput, *args: Any, reuse: Any = None, **kwargs: Any) -> Tensor:
    """Make a `MaxPooling3D` layer from the other arguments, and apply it to `inputs`."""
    return apply_new_layer(MaxPooling3D, inputs, args, reuse, kwargs)


class AveragePooling1D(Pooling):
    """A layer that takes the mean of each window of a sequence."""

    rank = 1
    kind = "Avg"


def average_pooling1d(inputs: TensorInput, *args: Any, reuse: Any = None, **kwargs: Any) -> Tensor:
    """Make a `AveragePooling1D` layer from the other arguments, and apply it to `inputs`."""
    return apply_new_layer(AveragePooling1D, inputs, args, reuse, kwargs)


class AveragePooling2D(Pooling):
    """A layer that takes the mean of each window of an image."""

    rank = 2
    kind = "Avg"


def average_pooling2d(inputs: TensorInput, *args: Any, reuse: Any = None, **kwargs: Any) -> Tensor:
    """Make a `AveragePooling2D` layer from the other arguments, and apply it to `inputs`."""
    return apply_new_layer(AveragePooling2D, inputs, args, reuse, kwargs)


class AveragePooling3D(Pooling):
    """A layer that takes the mean of each window of a volume."""

    rank = 3
    kind = "Avg"


def average_pooling3d(inputs: TensorInput, *args: Any, reuse: Any = None, **kwargs: Any) -> Tensor:
    """Make a `AveragePooling3D` layer from the other arguments, and apply it to `inputs`."""
    return apply_new_layer(AveragePooling3D, inputs, args, reuse, kwargs)
