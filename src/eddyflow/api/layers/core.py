"""Dense, Dropout and Flatten."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from eddyflow.api.array.arrays import identity, reshape, transpose
from eddyflow.api.control_flow.branches import cond
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.layers.base import InputSpec, Layer, apply_new_layer
from eddyflow.api.layers.by_name import as_activation
from eddyflow.api.nn import activations
from eddyflow.api.nn.activations import bias_add
from eddyflow.api.nn.arguments import sizes_of
from eddyflow.api.nn.cross_entropy import as_matrix
from eddyflow.api.numerical.reductions import reduce_prod
from eddyflow.graph import Tensor, TensorLike, TensorShape, as_dtype, dtypes, name_scope, shapes, static_value
from eddyflow.ops import cast, convert, raw, shape_of


def by_mode(training: Any, when_training: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """One of two results, through a `cond` only if `training` is not known while building."""
    known = known_mode(training)
    if known is None:
        return cond(training, when_training, otherwise)
    return when_training() if known else otherwise()


def known_mode(training: Any) -> bool | None:
    if isinstance(training, TensorLike):
        training = static_value(convert(training))
        return None if training is None else bool(training)
    return bool(training)


def is_first(data_format: str | None) -> bool:
    """Whether a layer's `data_format` puts the channels first."""
    if (data_format or "channels_last").lower() not in ("channels_first", "channels_last"):
        raise ValueError(f"data_format must be 'channels_first' or 'channels_last', not {data_format!r}")
    return (data_format or "").lower() == "channels_first"


def known_size(input_shape: Any, axis: int) -> int:
    size = TensorShape(input_shape).dimension(axis).value
    if size is None:
        raise ValueError(f"Axis {axis} of a layer's input should be defined. Found `None` in {input_shape}.")
    return size


class Weighted(Layer):
    """A layer with kernels, a bias and an activation. `options` holds `<weight>_initializer` and the like."""

    def __init__(self, activation: Any, use_bias: bool, options: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.activation, self.use_bias = as_activation(activation), use_bias
        self.kernel: Any = None
        self.bias: Any = None
        vars(self).update(options)

    def weight(self, role: str, shape: Sequence[int], name: str | None = None) -> Any:
        settings = {key: getattr(self, f"{role}_{key}") for key in ("initializer", "regularizer", "constraint")}
        return self.add_weight(name or role, shape, **settings)

    def add_bias(self, size: int) -> None:
        self.bias = self.weight("bias", [size]) if self.use_bias else None
        self.built = True

    def finish(self, outputs: Tensor, data_format: str | None = None) -> Tensor:
        if self.use_bias:
            outputs = bias_add(outputs, self.bias, data_format)
        return outputs if self.activation is None else self.activation(outputs)


def weight_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a constructor's arguments that say how a weight is made."""
    return {
        key: value for key, value in arguments.items() if key.endswith(("_initializer", "_regularizer", "_constraint"))
    }


def last_axis_product(x: Tensor, matrix: Any) -> Tensor:
    """The last axis of `x` times `matrix`, as one matrix product."""
    if x.rank == 2:
        return raw.MatMul(x, matrix)
    with name_scope("Tensordot") as scope:
        return reshape(
            raw.MatMul(as_matrix(x), matrix), [*sizes_of(x)[:-1], matrix.shape.dimension(-1).value], name=scope
        )


class Dense(Weighted):
    """`activation(inputs @ kernel + bias)` over the last axis."""

    def __init__(
        self,
        units: Any,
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
        self.units, self.input_spec = int(units), InputSpec(min_ndim=2)

    def build(self, input_shape: Any) -> None:
        if as_dtype(self.dtype or dtypes.float32).kind not in "fc":
            raise TypeError(f"`Dense` computes in floating point, so its dtype cannot be {self.dtype}.")
        depth = known_size(input_shape, -1)
        self.input_spec = InputSpec(min_ndim=2, axes={-1: depth})
        self.kernel = self.weight("kernel", [depth, self.units])
        self.add_bias(self.units)

    def call(self, inputs: Any) -> Tensor:
        return self.finish(last_axis_product(cast(inputs, self.kernel.dtype), self.kernel))

    def compute_output_shape(self, input_shape: Any) -> TensorShape:
        known_size(input_shape, -1)
        return TensorShape(input_shape).with_rank_at_least(2)[:-1].concatenate([self.units])


class Dropout(Layer):
    """While training, zeroes a share `rate` of the inputs and scales up the rest."""

    def __init__(
        self, rate: Any = 0.5, noise_shape: Any = None, seed: int | None = None, name: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.rate, self.noise_shape, self.seed = rate, noise_shape, seed

    def call(self, inputs: Any, training: Any = False) -> Tensor:
        return by_mode(
            training,
            lambda: activations.dropout(inputs, None, self.noise_shape, self.seed, rate=self.rate),
            lambda: identity(inputs),
        )


class Flatten(Layer):
    """Merges all the axes after the first, with the channels varying fastest."""

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format = data_format or "channels_last"

    def call(self, inputs: Any) -> Tensor:
        inputs = convert(inputs)
        if is_first(self.data_format) and (inputs.rank or 0) > 2:
            inputs = transpose(inputs, [0, *range(2, inputs.rank), 1])
        width = shapes.element_count(inputs.dims and inputs.dims[1:])
        return reshape(inputs, [-1, width] if width else [shape_of(inputs)[0], reduce_prod(shape_of(inputs)[1:])])


def dense(inputs: TensorInput, *args: Any, reuse: Any = None, **kwargs: Any) -> Tensor:
    """Apply a new `Dense` layer to `inputs`: `activation(inputs @ kernel + bias)`."""
    return apply_new_layer(Dense, inputs, args, reuse, kwargs)


def dropout(
    inputs: Any,
    rate: Any = 0.5,
    noise_shape: Any = None,
    seed: int | None = None,
    training: Any = False,
    name: Any = None,
) -> Tensor:
    """Apply a new `Dropout` layer to `inputs`: while training, zero a share `rate` of the elements and scale up the
    rest.
    """
    return Dropout(rate, noise_shape, seed, name)(inputs, training=training)


def flatten(inputs: Any, name: Any = None, data_format: str = "channels_last") -> Tensor:
    """Apply a new `Flatten` layer to `inputs`: all axes but the batch become one."""
    return Flatten(data_format, name=name)(inputs)
