"""The layers in which TensorFlow 2.4 and later keep the plain ops between a model's layers."""

from __future__ import annotations

from functools import reduce
from typing import Any

import eddyflow.v1 as tf
from eddyflow.graph import nest
from eddyflow.keras.engine.layer import Layer
from eddyflow.keras.serialization import Config
from eddyflow.v1.namespaces import resolve

_OPERATORS = {"__operators__.add": "add", "__operators__.eq": "equal", "__operators__.ne": "not_equal"}
# A file chooses the function, so it may name only arithmetic.
_NAMESPACES = ("", "math", "nn", "linalg", "image", "signal", "random", "strings", "bitwise")
_REFUSED = ("py_func", "py_function", "numpy_function", "print", "read_file", "write_file", "matching_files")


class TFOpLambda(Layer):
    """Calls the function of `tf.compat.v2` that has this dotted name."""

    takes_lists = True  # A constant among its inputs is an argument as it stands, and not a tensor.

    def __init__(self, function: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.symbol, self.function = function, self._find(function)

    @staticmethod
    def _find(symbol: str) -> Any:
        is_first_version = symbol.startswith("compat.v1.")
        path = _OPERATORS.get(symbol, symbol.removeprefix("compat.v1."))
        namespace, _, name = path.rpartition(".")
        if namespace not in _NAMESPACES or name.startswith(("_", "load_")) or name in _REFUSED:
            raise ValueError(f"The file calls tf.{symbol} between its layers, which is not supported.")
        return reduce(getattr, path.split("."), resolve("" if is_first_version else "compat.v2"))

    def call(self, inputs: Any, **kwargs: Any) -> Any:
        arguments = {name: value for name, value in kwargs.items() if name not in ("training", "mask", "name")}
        if tf.is_tensor(inputs) and tf.is_tensor(arguments.get("y")) and self.symbol.startswith(("math.", "__op")):
            inputs = tf.cast(inputs, arguments["y"].dtype)  # The file has the 1 of `1 - y` without a type.
        return self.function(inputs, **arguments)

    def get_config(self) -> Config:
        return {**super().get_config(), "function": self.symbol}


def _as_index(item: Any) -> Any:
    if isinstance(item, dict) and item.get("class_name") == "__ellipsis__":
        return ...
    return slice(item["start"], item["stop"], item["step"]) if isinstance(item, dict) else item


def _subscript(tensor: Any, slice_spec: Any, var: Any = None) -> tf.Tensor:
    del var  # Only assignments to a slice use it.
    is_several = nest.is_nested(slice_spec) and not isinstance(slice_spec, dict)
    return tensor[tuple(map(_as_index, slice_spec)) if is_several else _as_index(slice_spec)]


class SlicingOpLambda(TFOpLambda):
    """`tensor[...]`."""

    @staticmethod
    def _find(symbol: str) -> Any:
        return _subscript if symbol == "__operators__.getitem" else TFOpLambda._find(symbol)
