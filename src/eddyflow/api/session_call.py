"""One combination of fetches and feed keys, worked out once so that running it again costs little."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Composite, Graph, Loop, Operation, Tensor, TensorLike, Value, nest, shapes
from eddyflow.ops.arrays import string_array
from eddyflow.runtime.engine import Engine


class Call:
    def __init__(self, engine: Engine, fetches: Sequence[Any], keys: Sequence[Any]) -> None:
        """`fetches` and `keys` are flat, but may hold names, variables and composite tensors."""
        graph = engine.graph
        self.edits = graph.edits
        self.fetches, self.keys = fetches, keys
        self.composite = any(isinstance(item, Composite) for item in (*fetches, *keys))
        self.feeds = [_feedable(graph, part) for key in keys for part in _parts(key)]
        self.converters = [_converter(tensor) for tensor in self.feeds]
        self.runner = engine.runner([_fetchable(graph, part) for item in fetches for part in _parts(item)], self.feeds)

    def run(self, values: Any, timeout_ms: float) -> list[Any]:
        if not self.composite:
            return self.runner.run([convert(value) for convert, value in zip(self.converters, values)], timeout_ms)
        flat = [part for key, value in zip(self.keys, values)
                for part in (key._fed(value) if isinstance(key, Composite) else [value])]
        results = iter(self.runner.run([convert(value) for convert, value in zip(self.converters, flat)], timeout_ms))
        return [item._fetched([next(results) for _ in item._components()]) if isinstance(item, Composite)
                else next(results) for item in self.fetches]


def _parts(item: Any) -> list[Any]:
    return item._components() if isinstance(item, Composite) else [item]


def _fetchable(graph: Graph, fetch: Any) -> Tensor | Operation:
    try:
        element = graph.as_graph_element(fetch)
    except TypeError as error:
        raise TypeError(f"Fetch argument {fetch!r} has invalid type {type(fetch)}; it must be a Tensor, an "
                        f"Operation or a name. ({error})") from None
    except (ValueError, KeyError) as error:
        raise ValueError(f"Fetch argument {fetch!r} cannot be interpreted as a Tensor. ({error})") from None
    op = element.op if isinstance(element, Tensor) else element
    if not graph.is_fetchable(op):
        owner = op.block.enclosing_loop() or op.block.owner
        reason = "it was marked so" if owner is None else (
            f"it has a value in each iteration of '{owner.name}'. Fetch eddyflow.history(tensor), or make it a loop "
            "variable" if isinstance(owner, Loop) else f"it lies in a branch of '{owner.name}'. Return it from there")
        raise ValueError(f"Operation '{op.name}', created at {op.where}, is not fetchable: {reason}.")
    if isinstance(element, Tensor) and op.block is not graph.root:
        with graph.as_default(), graph.init_scope():
            return graph.visible(element)
    return element


def _feedable(graph: Graph, key: Any) -> Tensor:
    try:
        tensor = graph.as_graph_element(key, allow_operation=False)
    except (TypeError, ValueError, KeyError) as error:
        raise TypeError(f"Cannot interpret feed_dict key as Tensor: {error}") from None
    if not graph.is_feedable(tensor):
        raise ValueError(f"Tensor {tensor} may not be fed.")
    return tensor


def _converter(tensor: Tensor) -> Callable[[Any], Value]:
    """A function that checks a fed value and gives it as an array of the tensor's dtype."""
    dtype, kind, ndarray = tensor.dtype.numpy, tensor.dtype.kind, np.ndarray
    accepted: set[tuple[int, ...]] = set()

    def convert(value: Any) -> Value:
        if type(value) is ndarray and value.dtype is dtype and kind != "S" and value.shape in accepted:
            return value
        if isinstance(value, TensorLike):
            raise TypeError(f"The value fed for '{tensor.name}' is a tensor ({value!r}), but must be a number, "
                            "string, list or NumPy array.")
        if kind == "O":
            return value
        if isinstance(value, int) and kind in "iu" and not tensor.dtype.min <= value <= tensor.dtype.max:
            raise TypeError(f"The value {value} fed for '{tensor.name}' does not fit its type {tensor.dtype.name}.")
        array = string_array(value) if kind == "S" else np.asarray(value, dtype)
        if not shapes.compatible(tensor.dims, array.shape):
            raise ValueError(f"Cannot feed value of shape {array.shape} for Tensor '{tensor.name}', "
                             f"which has shape '{tensor.shape}'")
        if len(accepted) < 1024:
            accepted.add(array.shape)
        return array

    return convert


def flatten_feeds(feed_dict: Any) -> dict[Any, Any]:
    """A key may be a nest of tensors, such as an RNN's state tuple."""
    return {key: value for keys, values in feed_dict.items()
            for key, value in zip(nest.flatten(keys), nest.flatten_up_to(keys, values))}
