"""TensorFlow 2's initializers. The dtype comes with the call, and one with a seed gives the same value every time."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

import eddyflow.v1 as tf
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.api.state import initializers
from eddyflow.graph import DType, Tensor, dtypes

Shape = Sequence[int]


class Initializer(initializers.Initializer):
    """Subclasses define `__call__(shape, dtype)`, and keep each argument of `__init__` under its own name."""

    def __call__(self, shape: Shape, dtype: DType = dtypes.float32) -> Tensor:  # type: ignore[override]
        raise NotImplementedError


def _uniform(shape: Shape, minval: TensorInput, maxval: TensorInput, dtype: DType, seed: int | None) -> Tensor:
    if seed is None:
        return tf.random_uniform(shape, minval, maxval, dtype)
    return tf.random.stateless_uniform(shape, [seed, 0], minval, maxval, dtype)


def _normal(shape: Shape, mean: TensorInput, stddev: TensorInput, dtype: DType, seed: int | None) -> Tensor:
    if seed is None:
        return tf.random_normal(shape, mean, stddev, initializers.floating(dtype))
    return tf.random.stateless_normal(shape, [seed, 0], mean, stddev, initializers.floating(dtype))


def _truncated(shape: Shape, mean: TensorInput, stddev: TensorInput, dtype: DType, seed: int | None) -> Tensor:
    if seed is None:
        return tf.truncated_normal(shape, mean, stddev, initializers.floating(dtype))
    return tf.random.stateless_truncated_normal(shape, [seed, 0], mean, stddev, initializers.floating(dtype))


class Zeros(Initializer):
    """An initializer that gives zeros."""

    def __call__(self, shape: Shape, dtype: DType = dtypes.float32) -> Tensor:  # type: ignore[override]
        return initializers.Zeros()(shape, dtype)


class Ones(Initializer):
    """An initializer that gives ones."""

    def __call__(self, shape: Shape, dtype: DType = dtypes.float32) -> Tensor:  # type: ignore[override]
        return initializers.Ones()(shape, dtype)


class Constant(Initializer):
    """An initializer that gives `value`: one number for every element, or a list of them."""

    def __init__(self, value: TensorInput = 0) -> None:
        self.value = initializers.Constant(value).value

    def __call__(self, shape: Shape, dtype: DType | None = None) -> Tensor:  # type: ignore[override]
        count = np.size(self.value)
        if count != 1 and count != tf.TensorShape(shape).num_elements():  # Version 1 would repeat the last one.
            raise TypeError(f"{count} initial values do not fill the shape {list(shape)}")
        return tf.constant(self.value, dtype, shape)


class Identity(Initializer):
    """An initializer that gives `gain` times the identity matrix."""

    def __init__(self, gain: float = 1.0) -> None:
        self.gain = gain

    def __call__(self, shape: Shape, dtype: DType = dtypes.float32) -> Tensor:  # type: ignore[override]
        return initializers.Identity(self.gain, dtype)(shape)


class RandomUniform(Initializer):
    """An initializer of uniform draws from `minval` up to `maxval`."""

    def __init__(self, minval: TensorInput = -0.05, maxval: TensorInput = 0.05, seed: int | None = None) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def __call__(self, shape: Shape, dtype: DType = dtypes.float32) -> Tensor:  # type: ignore[override]
        return _uniform(shape, self.minval, self.maxval, dtype, self.seed)


class RandomNormal(Initializer):
    """An initializer of normal draws."""

    def __init__(self, mean: TensorInput = 0.0, stddev: TensorInput = 0.05, seed: int | None = None) -> None:
        self.mean, self.stddev, self.seed = mean, stddev, seed

    def __call__(self, shape: Shape, dtype: DType = dtypes.float32) -> Tensor:  # type: ignore[override]
        return _normal(shape, self.mean, self.stddev, dtype, self.seed)


class TruncatedNormal(RandomNormal):
    """An initializer of normal draws that lie within two standard deviations of the mean."""

    def __call__(self, shape: Shape, dtype: DType = dtypes.float32) -> Tensor:  # type: ignore[override]
        return _truncated(shape, self.mean, self.stddev, dtype, self.seed)


class VarianceScaling(Initializer):
    """An initializer of draws with variance `scale / n`, where `mode` makes `n` the fan-in, fan-out or their mean."""

    def __init__(
        self, scale: float = 1.0, mode: str = "fan_in", distribution: str = "truncated_normal", seed: int | None = None
    ) -> None:
        self._rule = initializers.VarianceScaling(scale, mode, distribution)
        self.scale, self.mode, self.distribution, self.seed = scale, mode, self._rule.distribution, seed

    def __call__(self, shape: Shape, dtype: DType = dtypes.float32) -> Tensor:  # type: ignore[override]
        stddev = math.sqrt(self._rule.variance(shape))
        if self.distribution == "uniform":
            limit = math.sqrt(3) * stddev
            return _uniform(shape, -limit, limit, initializers.floating(dtype), self.seed)
        if self.distribution == "untruncated_normal":
            return _normal(shape, 0.0, stddev, dtype, self.seed)
        return _truncated(shape, 0.0, stddev / initializers.TRUNCATED_STDDEV, dtype, self.seed)


class GlorotUniform(VarianceScaling):
    """An initializer of uniform draws with variance `2 / (fan_in + fan_out)`."""

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(1.0, "fan_avg", "uniform", seed)


class GlorotNormal(VarianceScaling):
    """An initializer of truncated normal draws with variance `2 / (fan_in + fan_out)`."""

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(1.0, "fan_avg", "truncated_normal", seed)


class Orthogonal(Initializer):
    """An initializer that gives `gain` times a random matrix with orthonormal rows or columns."""

    def __init__(self, gain: float = 1.0, seed: int | None = None) -> None:
        self.gain, self.seed = gain, seed

    def __call__(self, shape: Shape, dtype: DType = dtypes.float32) -> Tensor:  # type: ignore[override]
        sizes = tf.TensorShape(shape).as_list()
        if len(sizes) < 2:
            raise ValueError(f"An orthogonal initializer needs at least two axes, not the shape {sizes}")
        rows, columns = math.prod(sizes[:-1]), sizes[-1]
        q, r = tf.qr(_normal([max(rows, columns), min(rows, columns)], 0.0, 1.0, dtype, self.seed))
        q *= tf.sign(tf.diag_part(r))  # The factors are unique, and so uniformly drawn, once these signs are fixed.
        return self.gain * tf.reshape(tf.transpose(q) if rows < columns else q, sizes)


def he_normal(seed: int | None = None) -> VarianceScaling:
    """An initializer of truncated normal draws with variance `2 / fan_in`."""
    return VarianceScaling(2.0, "fan_in", "truncated_normal", seed)


def he_uniform(seed: int | None = None) -> VarianceScaling:
    """An initializer of uniform draws with variance `2 / fan_in`."""
    return VarianceScaling(2.0, "fan_in", "uniform", seed)


def lecun_normal(seed: int | None = None) -> VarianceScaling:
    """An initializer of truncated normal draws with variance `1 / fan_in`."""
    return VarianceScaling(1.0, "fan_in", "truncated_normal", seed)


def lecun_uniform(seed: int | None = None) -> VarianceScaling:
    """An initializer of uniform draws with variance `1 / fan_in`."""
    return VarianceScaling(1.0, "fan_in", "uniform", seed)
