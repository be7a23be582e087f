"""Nests of shapes, in which a shape may itself be a tuple or list of sizes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from eddyflow.graph import Dimension, TensorShape, nest


def _is_shape(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return all(size is None or isinstance(size, (int, np.integer, Dimension)) for size in value)
    return not nest.is_nested(value)


def map_shapes(function: Callable[[TensorShape], Any], shapes: Any) -> Any:
    """The nest with `function` applied to each shape in it. None stays None."""
    if shapes is None:
        return None
    if _is_shape(shapes):
        return function(TensorShape(shapes))
    return nest.like(shapes, [map_shapes(function, child) for _, child in nest.children(shapes)])


def as_shapes(shapes: Any) -> Any:
    """The nest with each shape as a TensorShape."""
    return map_shapes(TensorShape, shapes)


def as_tuples(shapes: Any) -> Any:
    """The nest with each shape as a tuple, or None if its rank is unknown."""
    return map_shapes(lambda shape: None if shape.ndims is None else tuple(shape.as_list()), shapes)


def shape_type_conversion(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Lets a layer's `build` or `compute_output_shape` take and give tuples, where callers use TensorShapes."""

    @functools.wraps(method)
    def converting(self: Any, input_shape: Any) -> Any:
        return as_shapes(method(self, as_tuples(input_shape)))

    return converting
