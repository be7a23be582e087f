"""One combination of fetches and feed keys, worked out once so that running it again costs little."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from eddyflow.api.sessions.handles import TensorHandle
from eddyflow.graph import Composite, Graph, Loop, Operation, Tensor, TensorLike, Value, errors, nest, shapes
from eddyflow.ops.conversion import string_array
from eddyflow.runtime.engine import Engine
from eddyflow.runtime.runner import Runner

# Type -> the functions that take its objects apart, to fetch them, to feed them, and to name their feeds.
_CONVERSIONS: dict[type, tuple[Any, Any, Any]] = {}


def register_session_run_conversion_functions(
    tensor_type: type, fetch_function: Any, feed_function: Any = None, feed_function_for_partial_run: Any = None
) -> None:
    """Let a program's own type be fetched and fed.

    `fetch_function(x)` gives tensors and a function that joins their values. `feed_function(x, value)` gives pairs of
    a tensor and its value. `feed_function_for_partial_run(x)` gives those tensors alone.
    """
    if issubclass(tensor_type, (Tensor, Operation, Composite, *_CONVERSIONS)):
        raise ValueError(f"{tensor_type} has already been registered")
    _CONVERSIONS[tensor_type] = fetch_function, feed_function, feed_function_for_partial_run


def _conversions(item: Any) -> tuple[Any, Any, Any]:
    return next((pair for kind, pair in _CONVERSIONS.items() if isinstance(item, kind)), (None, None, None))


def taken_apart(item: Any) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    """What to fetch for `item`, and the function that makes its result from their values."""
    if isinstance(item, Composite):
        return item._components(), item._fetched
    fetch_function = _conversions(item)[0]
    return fetch_function(item) if fetch_function else ([item], itemgetter(0))


class Call:
    def __init__(
        self,
        engine: Engine,
        fetches: Sequence[Any],
        keys: Sequence[Any],
        make_runner: Callable[..., Runner] | None = None,
    ) -> None:
        """`fetches` and `keys` are flat, but may hold names, variables and composite tensors."""
        graph = engine.graph
        self.edits = graph.edits
        self.engine, self.fetches, self.keys = engine, fetches, keys
        self.feeds = [feedable(graph, part) for key in keys for part in parts_of(key)]
        self.converters = [converter(tensor) for tensor in self.feeds]
        self.fetched = [taken_apart(item) for item in fetches]
        targets = [fetchable(graph, part) for parts, _ in self.fetched for part in parts]
        tensors = {position: target for position, target in enumerate(targets) if isinstance(target, Tensor)}
        self.handles = [position for position, tensor in tensors.items() if tensor.op.type == "GetSessionHandle"]
        self.flows = [position for position, tensor in tensors.items() if tensor.element is not None]
        for position in self.flows:
            targets[position] = tensors[position].op
        self.runner = (make_runner or engine.runner)(targets, self.feeds)
        has_parts = any(isinstance(item, (Composite, *_CONVERSIONS)) for item in (*fetches, *keys))
        self.is_plain = not (self.handles or self.flows or has_parts)

    def run(self, values: Any, timeout_ms: float) -> list[Any]:
        try:
            if self.is_plain:
                return self.runner.run([convert(value) for convert, value in zip(self.converters, values)], timeout_ms)
            return self._run_in_parts(values, timeout_ms)
        except errors.ResourceExhaustedError as error:
            # The traceback's frames hold the run's values, and whoever handles this error needs that memory.
            error.__context__ = None
            raise error.with_traceback(None) from None

    def _run_in_parts(self, values: Any, timeout_ms: float) -> list[Any]:
        flat = [
            part
            for key, value in zip(self.keys, values)
            for part in (key._fed(value) if isinstance(key, Composite) else [value])
        ]
        if len(flat) != len(self.feeds):
            raise ValueError(f"The values fed for {self.keys} must have {len(self.feeds)} parts, not {len(flat)}")
        results = self.runner.run([convert(value) for convert, value in zip(self.converters, flat)], timeout_ms)
        for position in self.handles:
            results[position] = TensorHandle(results[position], self.engine)
        for position in self.flows:
            results[position] = np.float32(0)  # What TensorFlow gives for a TensorArray's flow.
        remaining = iter(results)
        return [join([next(remaining) for _ in parts]) for parts, join in self.fetched]


def parts_of(item: Any) -> list[Any]:
    return taken_apart(item)[0]


def fetchable(graph: Graph, fetch: Any) -> Tensor | Operation:
    try:
        element = graph.as_graph_element(fetch)
    except TypeError as error:
        raise TypeError(
            f"Fetch argument {fetch!r} is a {type(fetch)}, an invalid type. Fetch a Tensor, an Operation or a "
            f"name. ({error})"
        ) from None
    except (ValueError, KeyError) as error:
        raise ValueError(
            f"Fetch argument {fetch!r} does not identify anything that this session can fetch. ({error})"
        ) from None
    op = element.op if isinstance(element, Tensor) else element
    if not graph.is_fetchable(op):
        owner = op.block.enclosing_loop() or op.block.owner
        reason = (
            "it was marked so"
            if owner is None
            else (
                f"it has a value in each iteration of '{owner.name}'. Fetch eddyflow.history(tensor), or make it a "
                "loop variable"
                if isinstance(owner, Loop)
                else f"it lies in a branch of '{owner.name}'. Return it from there"
            )
        )
        raise ValueError(f"Operation '{op.name}', created at {op.where}, is not fetchable: {reason}.")
    if isinstance(element, Tensor) and op.block is not graph.root:
        with graph.as_default(), graph.init_scope():
            return graph.visible(element)
    return element


def feedable(graph: Graph, key: Any) -> Tensor:
    try:
        tensor = graph.as_graph_element(key, allow_operation=False)
    except (TypeError, ValueError, KeyError) as error:
        raise TypeError(f"Cannot interpret feed_dict key as Tensor: {error}") from None
    if not graph.is_feedable(tensor):
        raise ValueError(f"Tensor {tensor} may not be fed.")
    return tensor


def converter(tensor: Tensor) -> Callable[[Any], Value]:
    """A function that checks a fed value and gives it as an array of the tensor's dtype."""
    dtype, kind, ndarray = tensor.dtype.numpy, tensor.dtype.kind, np.ndarray
    accepted: set[tuple[int, ...]] = set()

    def convert(value: Any) -> Value:
        if type(value) is ndarray and value.dtype is dtype and kind != "S" and value.shape in accepted:
            return value
        if isinstance(value, TensorLike):
            raise TypeError(
                f"The value fed for '{tensor.name}' is a tensor ({value!r}), but must be a number, "
                "string, list or NumPy array."
            )
        if kind == "O":
            return value
        if isinstance(value, int) and kind in "iu" and not tensor.dtype.min <= value <= tensor.dtype.max:
            raise TypeError(f"The value {value} fed for '{tensor.name}' does not fit its type {tensor.dtype.name}.")
        array = string_array(value) if kind == "S" else np.asarray(value, dtype)
        if not shapes.compatible(tensor.dims, array.shape):
            raise ValueError(
                f"Cannot feed value of shape {array.shape}: '{tensor.name}' takes the shape {tensor.shape}"
            )
        if len(accepted) < 1024:
            accepted.add(array.shape)
        return array

    return convert


def flatten_fetches(fetches: Any) -> list[Any]:
    """As `nest.flatten`, but a dict is taken in its own order, so its keys may be anything."""
    if not nest.is_nested(fetches):
        return [fetches]
    return [leaf for item in _items_of(fetches) for leaf in flatten_fetches(item)]


def pack_results(fetches: Any, results: Iterator[Any]) -> Any:
    """The inverse of `flatten_fetches`."""
    if not nest.is_nested(fetches):
        return next(results)
    items = [pack_results(item, results) for item in _items_of(fetches)]
    kind: Any = type(fetches)
    if isinstance(fetches, defaultdict):
        return kind(fetches.default_factory, zip(fetches, items))
    return kind(list(zip(fetches, items))) if isinstance(fetches, Mapping) else nest.like(fetches, items)


def _items_of(structure: Any) -> Any:
    if type(structure) in (list, tuple):
        return structure
    return structure.values() if isinstance(structure, Mapping) else [item for _, item in nest.children(structure)]


def flatten_feed_keys(keys: Any) -> list[Any]:
    """What a partial run will be fed, given the keys of its feed dicts."""
    flat: list[Any] = []
    for key in nest.flatten(keys):
        name_parts = _conversions(key)[2]
        flat += name_parts(key) if name_parts else [key]
    return flat


def flatten_feeds(feed_dict: Any) -> dict[Any, Any]:
    """A key may be a nest of tensors, such as an RNN's state tuple."""
    if not hasattr(feed_dict, "items"):
        raise TypeError(f"feed_dict must be a dictionary, not a {type(feed_dict).__name__}")
    flat = {
        key: value
        for keys, values in feed_dict.items()
        for key, value in zip(nest.flatten(keys), nest.flatten_up_to(keys, values))
    }
    for key in list(flat) if _CONVERSIONS else ():
        if feed_function := _conversions(key)[1]:
            flat.update(feed_function(key, flat.pop(key)))
    return flat
