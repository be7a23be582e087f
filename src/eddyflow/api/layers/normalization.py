"""The batch normalization layer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from eddyflow.api.array.arrays import reshape
from eddyflow.api.framework.graphs import control_dependencies
from eddyflow.api.layers.base import InputSpec, Layer
from eddyflow.api.layers.by_name import as_initializer
from eddyflow.api.layers.core import by_mode, known_mode, known_size, weight_options
from eddyflow.api.nn import normalization
from eddyflow.api.nn.activations import relu
from eddyflow.api.nn.arguments import sizes_of
from eddyflow.api.nn.normalization import fused_batch_norm, moments
from eddyflow.api.numerical.clipping import clip_by_value
from eddyflow.api.numerical.math import maximum, sqrt, square
from eddyflow.api.numerical.reductions import reduce_mean
from eddyflow.api.state.assign import assign, assign_sub
from eddyflow.graph import Tensor, TensorShape, dtypes, graph_of, name_scope, nest, shapes
from eddyflow.ops import cast, constant, convert, raw, shape_of


class BatchStatistics:
    """The weights and arithmetic of batch normalization, for the layers of tf.layers and of tf.keras.

    The layer keeps its constructor's arguments as attributes.
    """

    if TYPE_CHECKING:
        axis: Any
        fused: Any

        def __getattr__(self, name: str) -> Any: ...

    def _check_clipping(self) -> None:
        if unknown := self.renorm_clipping.keys() - {"rmax", "rmin", "dmax"}:
            raise ValueError(f"renorm_clipping takes the keys rmax, rmin and dmax, not {sorted(unknown)}")

    def _unpartitioned(self) -> AbstractContextManager[None]:
        return nullcontext()

    def build(self, input_shape: Any) -> None:
        count = len(TensorShape(input_shape))
        self.axis = axes = [shapes.checked_axis(axis, count) for axis in nest.flatten(self.axis)]
        if len(set(axes)) != len(axes):
            raise ValueError(f"Duplicate axis: {axes}")
        if self.virtual_batch_size is not None and (self.virtual_batch_size <= 0 or 0 in axes or self.adjustment):
            raise ValueError("virtual_batch_size must be positive, and goes with neither axis 0 nor an adjustment")
        plain = self.renorm or self.virtual_batch_size or self.adjustment
        self.fused = self.fused is not False and not plain and count == 4 and axes in ([1], [3])
        sizes = {axis: known_size(input_shape, axis) for axis in axes}
        self.input_spec = InputSpec(ndim=count, axes=sizes)
        self._spread = [sizes.get(axis, 1) for axis in range(count)]  # The shape that lines up with the input.
        if self.virtual_batch_size:
            self._spread.insert(1, 1)
        shape = [*sizes.values()] if len(sizes) == 1 and not self.virtual_batch_size else self._spread
        dtype = dtypes.float32 if self.dtype == "float16" else self.dtype

        def weight(name: str, trainable: bool = False, initializer: Any = None) -> Any:
            regularizer, constraint = (getattr(self, f"{name}_{key}", None) for key in ("regularizer", "constraint"))
            return self.add_weight(
                name,
                shape,
                dtype,
                initializer or getattr(self, f"{name}_initializer"),
                regularizer,
                trainable,
                constraint,
            )

        def statistic(name: str, initializer: Any = None) -> Any:
            with self._unpartitioned():
                return weight(name, initializer=initializer)

        def deviation(*args: Any, **kwargs: Any) -> Tensor:
            return sqrt(as_initializer(vars(self)["moving_variance_initializer"])(*args, **kwargs))

        self.gamma = weight("gamma", True) if self.scale else None
        self.beta = weight("beta", True) if self.center else None
        self.moving_mean, self.moving_variance = statistic("moving_mean"), statistic("moving_variance")
        if self.renorm:
            self.moving_stddev = statistic("moving_stddev", initializer=deviation)
            self.renorm_mean = statistic("renorm_mean", initializer=vars(self)["moving_mean_initializer"])
            self.renorm_stddev = statistic("renorm_stddev", initializer=deviation)
        self.built = True

    def _normalized(self, inputs: Any, training: Any) -> Tensor:
        inputs = convert(inputs)
        if self.fused:
            return self._fused(inputs, training)
        if not self.virtual_batch_size:
            return self._plain(inputs, training)
        sizes = sizes_of(inputs)
        return reshape(self._plain(reshape(inputs, [self.virtual_batch_size, -1, *sizes[1:]]), training), sizes)

    def _moved(self, average: Any, value: Tensor, momentum: Any, training: Any) -> Tensor:
        """The op that moves `average` towards `value`, or not at all when not training."""
        with name_scope("AssignMovingAvg") as scope:
            rate = cast(convert(1.0 - momentum, preferred_dtype=average.dtype), average.dtype)
            if known_mode(training) is None:
                rate = rate * cast(training, average.dtype)
            return assign_sub(average, (average - reshape(value, average.shape)) * rate, name=scope)

    def _update(self, mean: Tensor, variance: Tensor, training: Any) -> None:
        if known_mode(training) is False:
            return
        self.add_update(self._moved(self.moving_mean, mean, self.momentum, training))
        if not self.renorm:
            self.add_update(self._moved(self.moving_variance, variance, self.momentum, training))
            return
        deviation = self._moved(self.moving_stddev, sqrt(variance + self.epsilon), self.momentum, training)
        self.add_update(assign(self.moving_variance, relu(square(deviation) - self.epsilon)))

    def _fused(self, inputs: Tensor, training: Any) -> Tensor:
        like = np.zeros(self.moving_mean.shape.as_list(), self.moving_mean.dtype.as_numpy_dtype)
        normalized = partial(
            fused_batch_norm,
            inputs,
            like + 1 if self.gamma is None else self.gamma,
            like if self.beta is None else self.beta,
            epsilon=self.epsilon,
            data_format="NCHW" if self.axis == [1] else "NHWC",
        )
        outputs, mean, variance = by_mode(
            training, normalized, lambda: normalized(self.moving_mean, self.moving_variance, is_training=False)
        )
        self._update(mean, variance, training)
        return outputs

    def _lined_up(self, value: Any) -> Any:
        """`value` in a shape that broadcasts against the input."""
        if value is None or self.axis == [len(self._spread) - 1] or len(value.shape) == len(self._spread):
            return value
        return reshape(value, self._spread)

    def _plain(self, inputs: Tensor, training: Any) -> Tensor:
        ghosts = bool(self.virtual_batch_size)  # If so, axis 1 counts small batches that are normalized apart.
        kept = [axis + ghosts for axis in self.axis] + [1] * ghosts
        reduced = [axis for axis in range(inputs.rank) if axis not in kept]
        wide = self.moving_mean.dtype.base_dtype
        mean, variance = by_mode(
            training,
            lambda: moments(cast(inputs, wide), reduced, keepdims=len(kept) > 1),
            lambda: (convert(self.moving_mean), convert(self.moving_variance)),
        )
        scale, offset = self._lined_up(self.gamma), self._lined_up(self.beta)
        if known_mode(training) is not False:
            batch_mean, batch_variance = (reduce_mean(x, 1, keepdims=True) if ghosts else x for x in (mean, variance))
            steps = [lambda: self.adjustment(shape_of(inputs))] * bool(self.adjustment)
            updates: list[Tensor] = []
            if self.renorm:
                correction, updates = self._renormalized(batch_mean, batch_variance, training)
                steps.append(lambda: correction)
            for step in steps:
                gain, shift = by_mode(training, step, lambda: (constant(1, wide), constant(0, wide)))
                gain, shift = (gain, shift) if scale is None else (gain * scale, shift * scale)
                scale, offset = gain, shift if offset is None else shift + offset
            with control_dependencies(updates):
                self._update(batch_mean, batch_variance, training)
        outputs = normalization.batch_normalization(
            inputs, self._lined_up(mean), self._lined_up(variance), offset, scale, self.epsilon
        )
        outputs.set_shape(inputs.dims)
        return outputs

    def _renormalized(self, mean: Tensor, variance: Tensor, training: Any) -> tuple[Any, list[Tensor]]:
        """The gain and shift that pull the batch's statistics towards their averages (Ioffe, 2017), and updates."""
        deviation = sqrt(variance + self.epsilon)
        expected, limits = maximum(self.renorm_stddev, self.epsilon**0.5), self.renorm_clipping
        gain = clip_by_value(deviation / expected, limits.get("rmin", 0.0), limits.get("rmax", np.inf))
        shift = clip_by_value(
            (mean - self.renorm_mean) / expected, -limits.get("dmax", np.inf), limits.get("dmax", np.inf)
        )
        with control_dependencies([gain, shift]):
            updates = [
                self._moved(self.renorm_mean, mean, self.renorm_momentum, training),
                self._moved(self.renorm_stddev, deviation, self.renorm_momentum, training),
            ]
        return tuple(self._lined_up(raw.StopGradient(x)) for x in (gain, shift)), updates


class BatchNormalization(BatchStatistics, Layer):
    """Normalizes by the batch's statistics while training, and by their moving averages otherwise.

    The ops that move the averages go into `UPDATE_OPS`. As in TensorFlow, the fused form (the default for
    4-D inputs) averages the unbiased variance, and the plain form the biased one.
    """

    def __init__(
        self,
        axis: Any = -1,
        momentum: Any = 0.99,
        epsilon: float = 0.001,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        moving_mean_initializer: Any = "zeros",
        moving_variance_initializer: Any = "ones",
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        renorm: bool = False,
        renorm_clipping: Any = None,
        renorm_momentum: float = 0.99,
        fused: bool | None = None,
        trainable: bool = True,
        virtual_batch_size: int | None = None,
        adjustment: Any = None,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable, name, **kwargs)
        vars(self).update(weight_options(locals()))
        self.axis, self.momentum, self.epsilon, self.center, self.scale = axis, momentum, epsilon, center, scale
        self.renorm, self.renorm_clipping, self.renorm_momentum = renorm, renorm_clipping or {}, renorm_momentum
        self.fused, self.virtual_batch_size, self.adjustment = fused, virtual_batch_size, adjustment
        self._check_clipping()

    @contextmanager
    def _unpartitioned(self) -> Iterator[None]:
        """A moving average is assigned as a whole, so no partitioner may split it."""
        partitioner, self._scope.partitioner = self._scope.partitioner, None
        try:
            yield
        finally:
            self._scope.partitioner = partitioner

    def call(self, inputs: Any, training: Any = False) -> Tensor:
        return self._normalized(inputs, training)


# The function takes its arguments in another order than the class.
_POSITIONS = """axis momentum epsilon center scale beta_initializer gamma_initializer moving_mean_initializer
moving_variance_initializer beta_regularizer gamma_regularizer beta_constraint gamma_constraint training trainable name
reuse renorm renorm_clipping renorm_momentum fused virtual_batch_size adjustment""".split()


def batch_normalization(inputs: Any, *args: Any, **kwargs: Any) -> Tensor:
    """Applies a new `BatchNormalization`, which takes every argument but `training` and `reuse`."""
    options = dict(**dict(zip(_POSITIONS[: len(args)], args, strict=True)), **kwargs)
    training, reuse = options.pop("training", False), options.pop("reuse", None)
    with graph_of([inputs]).as_default():
        layer = BatchNormalization(_scope=options.get("name"), _reuse=reuse, **options)
        return layer(convert(inputs), training=training)
