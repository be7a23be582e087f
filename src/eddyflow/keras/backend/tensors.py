"""Making and describing variables and placeholders."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import eddyflow.v1 as tf
from eddyflow.keras.backend.settings import floatx

Sizes = tuple[int | None, ...]


def name_scope(name: str) -> Any:
    """`tf.name_scope`."""
    return tf.name_scope(name)


def variable(value: Any, dtype: Any = None, name: str | None = None, constraint: Any = None) -> Any:
    """A resource variable that starts at `value`. A SciPy sparse matrix gives a SparseTensor."""
    if hasattr(value, "tocoo"):
        entries = value.tocoo()
        return tf.SparseTensor(np.stack([entries.row, entries.col], 1), entries.data, entries.shape)
    return tf.Variable(value, dtype=tf.as_dtype(dtype or floatx()), name=name, constraint=constraint, use_resource=True)


def _variable_if_static(make: Callable[..., Any], shape: Any, dtype: Any, name: str | None) -> Any:
    value = make(shape, tf.as_dtype(dtype or floatx()))
    return variable(value, dtype, name) if value.shape.is_fully_defined() else value


def zeros(shape: Any, dtype: Any = None, name: str | None = None) -> Any:
    """A variable of zeros, or a tensor of them if the shape is known only at run time."""
    return _variable_if_static(tf.zeros, shape, dtype, name)


def ones(shape: Any, dtype: Any = None, name: str | None = None) -> Any:
    """A variable of ones, or a tensor of them if the shape is known only at run time."""
    return _variable_if_static(tf.ones, shape, dtype, name)


def eye(size: int, dtype: Any = None, name: str | None = None) -> Any:
    """A variable that starts as an identity matrix."""
    return variable(tf.eye(size, dtype=tf.as_dtype(dtype or floatx())), dtype, name)


def _seed(seed: int | None) -> int:
    return np.random.randint(10**9) if seed is None else seed


def random_uniform_variable(
    shape: Any, low: float, high: float, dtype: Any = None, name: str | None = None, seed: int | None = None
) -> Any:
    """A variable that starts with uniform draws. NumPy gives the seed if none is given."""
    return variable(tf.random_uniform(shape, low, high, tf.as_dtype(dtype or floatx()), _seed(seed)), dtype, name)


def random_normal_variable(
    shape: Any, mean: float, scale: float, dtype: Any = None, name: str | None = None, seed: int | None = None
) -> Any:
    """A variable that starts with normal draws. NumPy gives the seed if none is given."""
    return variable(tf.random_normal(shape, mean, scale, tf.as_dtype(dtype or floatx()), _seed(seed)), dtype, name)


def moving_average_update(x: Any, value: Any, momentum: Any) -> Any:
    """The op that moves the variable `x` towards `value`, with no correction for its start."""
    return tf.assign_sub(x, (x - value) * (1 - momentum))


def placeholder(
    shape: Sequence[int | None] | None = None,
    ndim: int | None = None,
    dtype: Any = None,
    sparse: bool = False,
    name: str | None = None,
    ragged: bool = False,
) -> Any:
    """A placeholder of this shape, or else of this rank. It cannot be ragged."""
    if ragged:
        raise NotImplementedError("tf.keras takes no ragged inputs here. Pad them, and use a Masking layer.")
    if ndim and not shape:
        shape = (None,) * ndim
    if not sparse:
        return tf.placeholder(dtype or floatx(), shape, name)
    return tf.sparse_placeholder(dtype or floatx(), shape, name)


def is_placeholder(x: Any) -> bool:
    """Whether `x` is a dense or sparse placeholder."""
    tensor = x.values if isinstance(x, tf.SparseTensor) else x
    return isinstance(tensor, tf.Tensor) and tensor.op.type == "Placeholder"


def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor, a sparse tensor or a variable."""
    return tf.is_tensor(x)


def is_keras_tensor(x: Any) -> bool:
    """Whether `x` comes from an `Input`, or from a layer that was called on such tensors."""
    if not tf.is_tensor(x):
        raise ValueError(f"Expected a symbolic tensor, but found an instance of {type(x)}.")
    return hasattr(x, "_keras_history")


def int_shape(x: Any) -> Sizes | None:
    """The static shape as a tuple, or None if even the rank is unknown."""
    shape = tf.TensorShape(x.shape)
    return None if shape.ndims is None else tuple(shape.as_list())


def count_params(x: Any) -> int:
    """The number of elements of a variable."""
    return int(np.prod(tf.TensorShape(x.shape).as_list()))
