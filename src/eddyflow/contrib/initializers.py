"""Initializers under which a convolution keeps the norm of its input (Xiao et al., 2018)."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.state.initializers import Initializer, floating
from eddyflow.graph import DType, Tensor, TensorShape, dtypes


class _Orthogonal(Initializer):
    _ranks: tuple[int, ...] = ()

    def __init__(self, gain: float = 1.0, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        self.gain, self.seed, self.dtype = gain, seed, floating(dtype)

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        sizes: Any = TensorShape(shape).as_list()
        if len(sizes) not in self._ranks or sizes[-2] > sizes[-1]:
            raise ValueError(
                f"The kernel's rank must be one of {self._ranks}, with no more input channels than output channels, "
                f"but its shape is {sizes}"
            )
        if partition_info is not None and list(partition_info.full_shape) != sizes:
            raise ValueError("The parts of a partitioned kernel cannot be made orthogonal one by one")
        dtype = floating(dtype or self.dtype)
        seeds = (None if self.seed is None else self.seed + step for step in count())
        return tf.cast(self.gain, dtype) * self._kernel(sizes, dtype, seeds)

    def _kernel(self, sizes: list[int], dtype: DType, seeds: Iterator[int | None]) -> Tensor:
        """Starts from one tap, and widens it by factors that each send a random subspace one step along an axis."""
        *taps, inputs, outputs = sizes
        kernel = tf.reshape(_rotation(outputs, dtype, next(seeds))[:inputs], [1] * len(taps) + sizes[-2:])
        for step in range(max(taps) - 1):
            for axis in [axis for axis, size in enumerate(taps) if step < size - 1]:
                chosen = tf.cast(tf.random_normal([outputs], seed=next(seeds)) > 0, dtype)
                basis = _rotation(outputs, dtype, next(seeds)) * chosen
                staying = tf.tensordot(kernel, tf.matmul(basis, basis, transpose_b=True), 1)
                kernel = _widened(staying, axis, 0, 1) + _widened(kernel - staying, axis, 1, 0)
        return kernel


def _rotation(size: int, dtype: DType, seed: int | None) -> Tensor:
    return tf.orthogonal_initializer(seed=seed, dtype=dtype)([size, size])


def _widened(kernel: Tensor, axis: int, before: int, after: int) -> Tensor:
    return tf.pad(kernel, [[before, after] if each == axis else [0, 0] for each in range(len(kernel.shape))])


class ConvolutionDeltaOrthogonal(_Orthogonal):
    """A kernel over one to three axes that is an orthogonal matrix at its center, and zero elsewhere."""

    _ranks = (3, 4, 5)

    def _kernel(self, sizes: list[int], dtype: DType, seeds: Iterator[int | None]) -> Tensor:
        center = super()._kernel([1] * (len(sizes) - 2) + sizes[-2:], dtype, seeds)
        return tf.pad(center, [[(size - 1) // 2, size // 2] for size in sizes[:-2]] + [[0, 0]] * 2)


class ConvolutionOrthogonal1D(_Orthogonal):
    """A random kernel over one axis that keeps norms. A seed gives other numbers than in TensorFlow."""

    _ranks = (3,)


class ConvolutionOrthogonal2D(_Orthogonal):
    """A random kernel over two axes that keeps norms. A seed gives other numbers than in TensorFlow."""

    _ranks = (4,)


class ConvolutionOrthogonal3D(_Orthogonal):
    """A random kernel over three axes that keeps norms. A seed gives other numbers than in TensorFlow."""

    _ranks = (5,)
