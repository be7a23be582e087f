"""Initializers: objects that build a variable's first value from its shape."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from typing_extensions import override

from eddyflow.api.numerical import random
from eddyflow.graph import DType, Tensor, TensorLike, as_dtype, dtypes, shapes
from eddyflow.ops import cast, constant, raw
from eddyflow.ops.conversion import to_array

# The standard deviation of a unit normal distribution that is cut off at -2 and 2.
TRUNCATED_STDDEV = 0.87962566103423978


class Initializer:
    """Subclasses define `__call__`, and keep each argument of `__init__` under its own name."""

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        config = {name: getattr(self, name) for name in inspect.signature(type(self)).parameters if hasattr(self, name)}
        return {name: value.name if isinstance(value, DType) else value for name, value in config.items()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Initializer:
        return cls(**config)


def floating(dtype: Any) -> DType:
    """`dtype` as a DType, which must be a floating-point one."""
    if not as_dtype(dtype).is_floating:
        raise ValueError(f"Expected floating point type, got {dtype!r}.")
    return as_dtype(dtype)


def _sizes(shape: Any) -> list[int]:
    return shapes.TensorShape(shape).as_list()  # type: ignore[return-value]


def _filled(shape: Any, value: np.ndarray, name: str) -> Tensor:
    """A small result is a constant, and a large one is made when it is needed."""
    shape = [shape] if isinstance(shape, int) else shape
    if isinstance(shape, TensorLike) or any(isinstance(size, TensorLike) for size in shape):
        return raw.Fill(shape, value, name=name)
    sizes = _sizes(shape)
    if math.prod(sizes) < 1000:
        return constant(value, shape=sizes, name=name)
    return raw.Fill(sizes, value, name=name)


class Zeros(Initializer):
    """An initializer that gives zeros."""

    def __init__(self, dtype: Any = dtypes.float32) -> None:
        self.dtype = as_dtype(dtype)

    @override
    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        dtype = as_dtype(dtype or self.dtype).base_dtype
        return _filled(shape, np.array(b"" if dtype is dtypes.string else 0, dtype.numpy), "zeros")


class Ones(Initializer):
    """An initializer that gives ones."""

    def __init__(self, dtype: Any = dtypes.float32) -> None:
        self.dtype = as_dtype(dtype)

    @override
    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        return _filled(shape, np.array(1, as_dtype(dtype or self.dtype).base_dtype.numpy), "ones")


class Constant(Initializer):
    """An initializer that gives `value`: one number for every element, or a list of them."""

    def __init__(self, value: Any = 0, dtype: Any = dtypes.float32, verify_shape: bool = False) -> None:
        if not (np.isscalar(value) or isinstance(value, (list, tuple, np.ndarray))):
            raise TypeError(f"The initial value must be a scalar, list, tuple or NumPy array, not {type(value)}")
        self.value, self.dtype, self.verify_shape = value, as_dtype(dtype), verify_shape

    @override
    def __call__(
        self, shape: Any, dtype: Any = None, partition_info: Any = None, verify_shape: bool | None = None
    ) -> Tensor:
        verify = self.verify_shape if verify_shape is None else verify_shape
        if np.isscalar(self.value) and not verify:
            return _filled(shape, to_array(self.value, as_dtype(dtype or self.dtype).base_dtype), "Const")
        return constant(self.value, dtype or self.dtype, shape, verify_shape=verify)


class RandomUniform(Initializer):
    """An initializer that draws as `tf.random_uniform` does."""

    def __init__(
        self, minval: Any = 0, maxval: Any = None, seed: int | None = None, dtype: Any = dtypes.float32
    ) -> None:
        self.minval, self.maxval, self.seed, self.dtype = minval, maxval, seed, as_dtype(dtype)

    @override
    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        return random.random_uniform(shape, self.minval, self.maxval, dtype or self.dtype, seed=self.seed)


class RandomNormal(Initializer):
    """An initializer that draws as `tf.random_normal` does."""

    _draw: Callable[..., Tensor] = staticmethod(random.random_normal)

    def __init__(
        self, mean: Any = 0.0, stddev: Any = 1.0, seed: int | None = None, dtype: Any = dtypes.float32
    ) -> None:
        self.mean, self.stddev, self.seed, self.dtype = mean, stddev, seed, floating(dtype)

    @override
    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        return self._draw(shape, self.mean, self.stddev, dtype or self.dtype, seed=self.seed)


class TruncatedNormal(RandomNormal):
    """An initializer that draws as `tf.truncated_normal` does."""

    _draw = staticmethod(random.truncated_normal)


def fans(shape: Any, partition_info: Any = None) -> tuple[int, int]:
    """How many inputs feed a unit, and how many outputs an input feeds. A kernel's window counts in both."""
    sizes = _sizes(shape if partition_info is None else partition_info.full_shape)
    if len(sizes) < 2:
        return math.prod(sizes), math.prod(sizes)
    return math.prod(sizes[:-1]), math.prod(sizes[:-2]) * sizes[-1]


def _symmetric_uniform(shape: Any, limit: float, dtype: Any, seed: int | None) -> Tensor:
    return random.random_uniform(shape, -limit, limit, dtype, seed=seed)


class UniformUnitScaling(Initializer):
    """An initializer of uniform draws within `factor * sqrt(3 / fan_in)` of zero."""

    def __init__(self, factor: float = 1.0, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        self.factor, self.seed, self.dtype = factor, seed, floating(dtype)

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        inputs = math.prod(_sizes(shape if partition_info is None else partition_info.full_shape)[:-1])
        return _symmetric_uniform(shape, math.sqrt(3 / max(inputs, 1)) * self.factor, dtype or self.dtype, self.seed)


class VarianceScaling(Initializer):
    """An initializer of draws with variance `scale / n`, where `mode` makes `n` the fan-in, fan-out or their mean."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: int | None = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        if scale <= 0:
            raise ValueError("`scale` must be positive float.")
        if mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(f"Invalid `mode` argument: {mode}")
        if distribution.lower() not in ("normal", "uniform", "truncated_normal", "untruncated_normal"):
            raise ValueError(f"Invalid `distribution` argument: {distribution}")
        self.scale, self.mode, self.distribution = scale, mode, distribution.lower()
        self.seed, self.dtype = seed, floating(dtype)

    def variance(self, shape: Any, partition_info: Any = None) -> float:
        fan_in, fan_out = fans(shape, partition_info)
        fan = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}[self.mode]
        return self.scale / max(1, fan)

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        variance, dtype = self.variance(shape, partition_info), dtype or self.dtype
        if self.distribution == "uniform":
            return _symmetric_uniform(shape, math.sqrt(3 * variance), dtype, self.seed)
        if self.distribution == "untruncated_normal":
            return random.random_normal(shape, 0.0, math.sqrt(variance), dtype, seed=self.seed)
        return random.truncated_normal(shape, 0.0, math.sqrt(variance) / TRUNCATED_STDDEV, dtype, seed=self.seed)


class GlorotUniform(VarianceScaling):
    """An initializer of uniform draws with variance `2 / (fan_in + fan_out)`."""

    def __init__(self, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", "uniform", seed, dtype)


class GlorotNormal(VarianceScaling):
    """An initializer of truncated normal draws with variance `2 / (fan_in + fan_out)`."""

    def __init__(self, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", "truncated_normal", seed, dtype)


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


class Orthogonal(Initializer):
    """An initializer that gives a random orthogonal matrix times `gain`, with all axes but the last as its rows."""

    def __init__(self, gain: float = 1.0, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        self.gain, self.seed, self.dtype = gain, seed, floating(dtype)

    @override
    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        sizes = _sizes(shape)
        if len(sizes) < 2:
            raise ValueError("An orthogonal initializer needs a shape of rank 2 or more.")
        rows, columns = math.prod(sizes[:-1]), sizes[-1]
        tall = random.random_normal([max(rows, columns), min(rows, columns)], dtype=dtype or self.dtype, seed=self.seed)
        q, r = raw.Qr(tall)
        q = q * raw.Sign(raw.DiagPart(r))  # The factorisation's choice of signs would bias the result.
        return self.gain * raw.Reshape(raw.Transpose(q, [1, 0]) if rows < columns else q, sizes)


class Identity(Initializer):
    """An initializer that gives the identity matrix times `gain`."""

    def __init__(self, gain: float = 1.0, dtype: Any = dtypes.float32) -> None:
        self.gain, self.dtype = gain, floating(dtype)

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        sizes = _sizes(shape)
        if len(sizes) != 2:
            raise ValueError("An identity initializer needs a shape of rank 2.")
        top, left = (0, 0) if partition_info is None else partition_info.var_offset
        on_diagonal = raw.Equal(np.arange(top, top + sizes[0])[:, None], np.arange(left, left + sizes[1]))
        return self.gain * cast(on_diagonal, dtype or self.dtype)


def contrib_variance_scaling_initializer(
    factor: float = 2.0,
    mode: str = "FAN_IN",
    uniform: bool = False,
    seed: int | None = None,
    dtype: Any = dtypes.float32,
) -> VarianceScaling:
    """An initializer of draws whose variance is about `factor` over the fan that `mode` names."""
    if not as_dtype(dtype).is_floating or mode not in ("FAN_IN", "FAN_OUT", "FAN_AVG"):
        raise TypeError(f"Expected a floating dtype and a mode of FAN_IN, FAN_OUT or FAN_AVG, not {dtype!r} and {mode}")
    if uniform:
        return VarianceScaling(factor, mode.lower(), "uniform", seed, dtype)
    # This older form makes up for the truncation with the rounder factor 1.3.
    return VarianceScaling(factor * 1.3 * TRUNCATED_STDDEV**2, mode.lower(), "truncated_normal", seed, dtype)


def xavier_initializer(uniform: bool = True, seed: int | None = None, dtype: Any = dtypes.float32) -> VarianceScaling:
    """An initializer of uniform or truncated normal draws with variance about `2 / (fan_in + fan_out)`."""
    return contrib_variance_scaling_initializer(1.0, "FAN_AVG", uniform, seed, dtype)
