"""Functions of the default graph: collections, contexts, placeholders and grouping."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eddyflow.graph import Operation, Tensor, TensorLike, get_default_graph, graph_of, name_scope, nest
from eddyflow.ops import IndexedSlices, build, convert, raw


def add_to_collection(name: Any, value: Any) -> None:
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: Any, value: Any) -> None:
    get_default_graph().add_to_collections(names, value)


def get_collection(key: Any, scope: str | None = None) -> list[Any]:
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: Any) -> list[Any]:
    return get_default_graph().get_collection_ref(key)


def control_dependencies(control_inputs: Any) -> Any:
    return get_default_graph().control_dependencies(control_inputs)


def device(device_name_or_function: Any) -> Any:
    return get_default_graph().device(device_name_or_function)


def colocate_with(op: Any, ignore_existing: bool = False) -> Any:
    return get_default_graph().colocate_with(op, ignore_existing)


def container(container_name: str) -> Any:
    return get_default_graph().container(container_name)


def init_scope() -> Any:
    return get_default_graph().init_scope()


def op_scope(values: Any, name: str | None, default_name: str | None = None) -> Any:
    return name_scope(name, default_name, values)


def convert_to_tensor(
    value: Any, dtype: Any = None, name: str | None = None, preferred_dtype: Any = None, dtype_hint: Any = None
) -> Tensor:
    return convert(value, dtype, name, preferred_dtype or dtype_hint)


def convert_to_tensor_or_indexed_slices(value: Any, dtype: Any = None, name: str | None = None) -> Any:
    return value if isinstance(value, IndexedSlices) else convert(value, dtype, name)


def register_tensor_conversion_function(
    base_type: Any, conversion_func: Callable[..., Any], priority: int = 100
) -> None:
    if not callable(conversion_func):
        raise TypeError("conversion_func must be callable.")
    build.conversions.append((priority, base_type, conversion_func))
    build.conversions.sort(key=lambda entry: entry[0])


def is_tensor(x: Any) -> bool:
    return isinstance(x, TensorLike) or getattr(x, "is_tensor_like", False)


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    # Outside any loop or branch, where it can be fed.
    with get_default_graph().init_scope():
        return raw.Placeholder(dtype=dtype, shape=shape, name=name)


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    graph = graph_of([input])
    if build.dtype_of(input) is None and graph.building.block is not graph.root:
        with graph.init_scope():
            return raw.PlaceholderWithDefault(input, shape=shape, name=name)
    return raw.PlaceholderWithDefault(input, shape=shape, name=name)


def no_op(name: str | None = None) -> Operation:
    return raw.NoOp(name=name)


def group(*inputs: Any, name: str | None = None) -> Operation:
    members = nest.flatten(inputs)
    for member in members:
        if not hasattr(member, "graph"):
            raise TypeError(f"tf.group takes tensors and operations, not {member!r}")
    graph = graph_of(members)
    with graph.as_default(), graph.control_dependencies(members):
        return no_op(name or "group_deps")


def with_dependencies(dependencies: Any, output_tensor: Any, name: str | None = None) -> Any:
    """The value of `output_tensor`, available once `dependencies` have run."""
    with name_scope(name, "control_dependency", [*dependencies, output_tensor]) as scope:
        with control_dependencies(dependencies):
            if isinstance(output_tensor, IndexedSlices):
                values = raw.Identity(output_tensor.values, name=scope)
                return IndexedSlices(values, output_tensor.indices, output_tensor.dense_shape)
            return raw.Identity(output_tensor, name=scope)


def tuple(tensors: Any, name: str | None = None, control_inputs: Any = None) -> list[Any]:
    with name_scope(name, "tuple", tensors):
        items = [
            item if item is None or isinstance(item, (Operation, TensorLike)) else convert(item) for item in tensors
        ]
        gating = [item for item in items if item is not None] + list(control_inputs or [])
        if not gating:
            raise ValueError(f"tf.tuple needs at least one tensor, but got {tensors}")
        gate = group(*gating)
        return [
            None
            if item is None
            else group(item, gate)
            if isinstance(item, Operation)
            else with_dependencies([gate], item)
            for item in items
        ]
