"""Functions of the default graph: collections, contexts, placeholders and grouping."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eddyflow.graph import Operation, Tensor, TensorLike, get_default_graph, graph_of, name_scope, nest
from eddyflow.ops import IndexedSlices, build, convert, raw


def add_to_collection(name: Any, value: Any) -> None:
    """Append `value` to the default graph's collection `name`."""
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: Any, value: Any) -> None:
    """Append `value` to each of the default graph's collections in `names`."""
    get_default_graph().add_to_collections(names, value)


def get_collection(key: Any, scope: str | None = None) -> list[Any]:
    """A copy of the default graph's collection `key`, with only the names that match `scope` if it is given."""
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: Any) -> list[Any]:
    """The default graph's collection `key` itself, so that changes to the list last."""
    return get_default_graph().get_collection_ref(key)


def control_dependencies(control_inputs: Any) -> Any:
    """A context whose new ops run only after all of `control_inputs`. None clears those in force."""
    return get_default_graph().control_dependencies(control_inputs)


def device(device_name_or_function: Any) -> Any:
    """A context that asks for a device for new ops. A session with a GPU keeps those that ask for the CPU off it."""
    return get_default_graph().device(device_name_or_function)


def colocate_with(op: Any, ignore_existing: bool = False) -> Any:
    """A context that asks for new ops to share the device of `op`. Placement has no effect here."""
    return get_default_graph().colocate_with(op, ignore_existing)


def container(container_name: str) -> Any:
    """A context that names the container of the stateful ops made in it."""
    return get_default_graph().container(container_name)


def init_scope() -> Any:
    """A context whose new ops are made outside every loop, branch and control dependency."""
    return get_default_graph().init_scope()


def op_scope(values: Any, name: str | None, default_name: str | None = None) -> Any:
    """`name_scope` with its arguments in their older order."""
    return name_scope(name, default_name, values)


def convert_to_tensor(
    value: Any, dtype: Any = None, name: str | None = None, preferred_dtype: Any = None, dtype_hint: Any = None
) -> Tensor:
    """A Tensor for a tensor, variable, array, number, string or nested list of them."""
    return convert(value, dtype, name, preferred_dtype or dtype_hint)


def convert_to_tensor_or_indexed_slices(value: Any, dtype: Any = None, name: str | None = None) -> Any:
    """As `convert_to_tensor`, but an IndexedSlices stays one."""
    return value if isinstance(value, IndexedSlices) else convert(value, dtype, name)


def register_tensor_conversion_function(
    base_type: Any, conversion_func: Callable[..., Any], priority: int = 100
) -> None:
    """Teach `convert_to_tensor` to convert instances of `base_type`. Lower priorities go first."""
    if not callable(conversion_func):
        raise TypeError("conversion_func must be callable.")
    build.conversions.append((priority, base_type, conversion_func))
    build.conversions.sort(key=lambda entry: entry[0])


def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor, a variable or another of the graph's values, such as a SparseTensor."""
    return isinstance(x, TensorLike) or getattr(x, "is_tensor_like", False)


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor whose value must be fed in each run that needs it."""
    # Outside any loop or branch, where it can be fed.
    with get_default_graph().init_scope():
        return raw.Placeholder(dtype=dtype, shape=shape, name=name)


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """A tensor that can be fed, and otherwise has the value of `input`."""
    graph = graph_of([input])
    if build.dtype_of(input) is None and graph.building.block is not graph.root:
        with graph.init_scope():
            return raw.PlaceholderWithDefault(input, shape=shape, name=name)
    return raw.PlaceholderWithDefault(input, shape=shape, name=name)


def no_op(name: str | None = None) -> Operation:
    """An op that does nothing, which can carry control dependencies."""
    return raw.NoOp(name=name)


def group(*inputs: Any, name: str | None = None) -> Operation:
    """An op that does nothing but wait for all of `inputs`."""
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
    """The same values, each available only once all of them and `control_inputs` have been computed."""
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
