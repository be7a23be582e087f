"""Comparing `tf.gradients` with finite differences."""

from __future__ import annotations

from typing import Any

import numpy as np

import eddyflow.v1 as tf


def _as_reals(array: np.ndarray) -> np.ndarray:
    """A flat view of a contiguous array, in which a complex number takes two places."""
    return array.reshape(-1).view(array.real.dtype)


def _jacobians(x: Any, x_shape: Any, y: Any, y_shape: Any, start: Any, delta: float, feeds: dict[Any, Any]) -> Any:
    """The symbolic and the numeric Jacobian, with a row for each real number in `x`."""
    if not all(each.dtype.is_floating or each.dtype.is_complex for each in (x, y)):
        raise TypeError(f"Gradients can be checked for floating-point and complex types, not {x.dtype} and {y.dtype}")
    point = np.zeros(x_shape, x.dtype.base_dtype.as_numpy_dtype)
    if start is None:
        _as_reals(point)[:] = np.random.random_sample(_as_reals(point).size)
    elif np.shape(start) != point.shape:
        raise ValueError(f"x_init_value has shape {np.shape(start)}, but x_shape is {x_shape}")
    else:
        point[...] = start
    cotangent = np.zeros(y_shape, y.dtype.base_dtype.as_numpy_dtype)
    weights = tf.placeholder(y.dtype.base_dtype, y_shape)
    # `y_shape` may only agree with `y` in its size, as [1] does with a scalar.
    gradient = tf.convert_to_tensor(
        tf.gradients(tf.reshape(y, cotangent.shape), x, weights, unconnected_gradients="zero")[0]
    )
    xs, ys = _as_reals(point), _as_reals(cotangent)
    symbolic, numeric = np.zeros((2, xs.size, ys.size), xs.dtype)

    def value(tensor: Any) -> np.ndarray:
        result = tf.get_default_session().run(tensor, {**feeds, x: point, weights: cotangent})
        return _as_reals(np.array(result, order="C"))

    for column in range(ys.size):
        ys[column] = 1
        symbolic[:, column] = value(gradient)
        ys[column] = 0
    for row, middle in enumerate(xs.copy()):
        xs[row] = middle + delta
        above = value(y)
        xs[row] = middle - delta
        numeric[row] = (above - value(y)) / (2 * delta)
        xs[row] = middle
    return symbolic, numeric


def compute_gradient(
    x: Any,
    x_shape: Any,
    y: Any,
    y_shape: Any,
    x_init_value: Any = None,
    delta: float = 1e-3,
    init_targets: Any = None,
    extra_feed_dict: Any = None,
) -> Any:
    """The Jacobian of `y` for `x` twice: from the graph's gradient and from finite differences."""
    if tf.get_default_session() is None:
        raise ValueError("Checking a gradient needs a default session: use `with tf.Session():`.")
    tf.get_default_session().run(list(init_targets or ()))
    if not isinstance(x, list):
        return _jacobians(x, x_shape, y, y_shape, x_init_value, delta, extra_feed_dict or {})
    return [
        _jacobians(each, shape, y, y_shape, start, delta, extra_feed_dict or {})
        for each, shape, start in zip(x, x_shape, [None] * len(x) if x_init_value is None else x_init_value)
    ]


def compute_gradient_error(
    x: Any,
    x_shape: Any,
    y: Any,
    y_shape: Any,
    x_init_value: Any = None,
    delta: float = 1e-3,
    init_targets: Any = None,
    extra_feed_dict: Any = None,
) -> Any:
    """The largest difference between the two Jacobians of `compute_gradient`."""
    found = compute_gradient(x, x_shape, y, y_shape, x_init_value, delta, init_targets, extra_feed_dict)
    pairs = found if isinstance(found, list) else [found]
    return np.max([np.abs(symbolic - numeric).max(initial=0) for symbolic, numeric in pairs])
