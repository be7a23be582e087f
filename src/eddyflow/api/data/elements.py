"""The structure of a dataset's elements, and tracing functions over them.

A structure is made of tuples and dicts. Unlike elsewhere, a list is not a level of it but the value of one tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from eddyflow.api.array.sparse_tensor import SparseTensor, convert_to_tensor_or_sparse_tensor, is_sparse
from eddyflow.api.framework.specs import SparseTensorSpec, TensorSpec
from eddyflow.graph import Dims, DType, Operation, Tensor, TensorShape, dtypes, get_default_graph, nest, shapes
from eddyflow.io_ops.datasets import Function
from eddyflow.ops import raw


class DatasetSpec:
    """Describes a dataset that is itself part of an element, as a window is."""

    dtype, shape = dtypes.variant, TensorShape(())
    value_type: Any  # Set to Dataset where that is defined.

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        self.element_spec = element_spec

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DatasetSpec) and self.element_spec == other.element_spec

    def __repr__(self) -> str:
        return f"DatasetSpec({self.element_spec})"


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    if is_sparse(value) or not isinstance(value, (tuple, Mapping)):
        return function(value)
    return nest.like(value, [map_leaves(function, child) for _, child in nest.children(value)])


def take_apart(value: Any) -> tuple[Any, list[Tensor]]:
    """The specs of a structure of values, and its tensors."""
    tensors: list[Tensor] = []

    def one(leaf: Any) -> Any:
        if isinstance(leaf, DatasetSpec.value_type):
            tensors.append(leaf._source())
            return DatasetSpec(leaf.element_spec)
        leaf = convert_to_tensor_or_sparse_tensor(leaf, name=f"component_{len(tensors)}")
        tensors.extend(leaf._components() if is_sparse(leaf) else [leaf])
        return (SparseTensorSpec if is_sparse(leaf) else TensorSpec)(leaf.shape, leaf.dtype.base_dtype)

    return map_leaves(one, value), tensors


def assemble(spec: Any, tensors: Sequence[Tensor]) -> Any:
    remaining = iter(tensors)

    def one(leaf: Any) -> Any:
        if isinstance(leaf, DatasetSpec):
            return leaf.value_type._from_source(next(remaining), leaf.element_spec)
        if not isinstance(leaf, SparseTensorSpec):
            return next(remaining)
        indices, values, sizes = next(remaining), next(remaining), next(remaining)
        if leaf.shape.sizes and any(leaf.shape.sizes):  # Spelled out, so that the known sizes stay static.
            sizes = raw.Pack(
                [sizes[axis] if size is None else size for axis, size in enumerate(leaf.shape.sizes)], T=dtypes.int64
            )
        return SparseTensor(indices, values, sizes)

    return nest.map_structure(one, spec)


def components(spec: Any) -> Iterator[tuple[DType, Dims]]:
    for leaf in nest.flatten(spec):
        if isinstance(leaf, SparseTensorSpec):
            rank = leaf.shape.rank
            yield from [(dtypes.int64, (None, rank)), (leaf.dtype, (None,)), (dtypes.int64, (rank,))]
        else:
            yield leaf.dtype, leaf.shape.sizes


def widths(spec: Any) -> list[int]:
    """How many tensors each leaf has, for a structure that is to be batched or unbatched."""
    if any(isinstance(leaf, DatasetSpec) for leaf in nest.flatten(spec)):
        raise TypeError("A dataset of datasets cannot be batched or sliced. Use flat_map first.")
    return [len(list(components(leaf))) for leaf in nest.flatten(spec)]


def structure_attrs(spec: Any) -> dict[str, Any]:
    found = list(components(spec))
    return {"output_types": [dtype for dtype, _ in found], "output_shapes": [dims for _, dims in found]}


def reshaped(spec: Any, change: Callable[[TensorShape], Any]) -> Any:
    return nest.map_structure(lambda leaf: type(leaf)(change(leaf.shape), leaf.dtype), spec)


def from_parts(output_types: Any, output_shapes: Any = None, output_classes: Any = None) -> Any:
    """Specs from the three parallel structures of the older interface."""
    types = nest.flatten(output_types)
    sizes, classes = (
        [None] * len(types) if part is None else nest.flatten_up_to(output_types, part)
        for part in (output_shapes, output_classes)
    )
    return nest.pack_sequence_as(
        output_types,
        [
            (SparseTensorSpec if kind is SparseTensor else TensorSpec)(shape, dtype)
            for dtype, shape, kind in zip(types, sizes, classes)
        ],
    )


def _pairs(first: Any, second: Any) -> list[tuple[Any, Any]]:
    """The leaves of two structures that may differ only in their shapes."""
    nest.assert_same_structure(first, second, check_types=False)
    pairs = list(zip(nest.flatten(first), nest.flatten(second)))
    if any(type(a) is not type(b) or a.dtype != b.dtype for a, b in pairs):
        raise TypeError(f"Expected elements of the types of {first}, but got {second}")
    return pairs


def widened(first: Any, second: Any) -> Any:
    """The spec of an element that is either."""
    return nest.pack_sequence_as(
        first,
        [
            DatasetSpec(widened(a.element_spec, b.element_spec))
            if isinstance(a, DatasetSpec)
            else a.most_specific_compatible_type(b)
            for a, b in _pairs(first, second)
        ],
    )


def check_compatible(wanted: Any, found: Any) -> None:
    if not all(shapes.compatible(a.shape.sizes, b.shape.sizes) for a, b in _pairs(wanted, found)):
        raise TypeError(f"Expected elements of the shapes of {wanted}, but got {found}")


def trace(function: Callable[..., Any], spec: Any, label: str) -> tuple[Function, Any]:
    """Call `function` once on placeholders for an element. Gives the traced function and the spec of its result."""
    if not callable(function):
        raise TypeError(f"The function given to {label} must be callable, not {function!r}")
    graph = get_default_graph()
    with graph.init_scope(), graph.name_scope(f"Dataset_{label}"):
        before, position = graph.version, len(graph.root.ops)
        params = [
            raw.Placeholder(dtype=dtype, shape=dims, name=f"args_{number}")
            for number, (dtype, dims) in enumerate(components(spec))
        ]
        element = assemble(spec, params)
        result = function(*element) if type(element) is tuple else function(element)
        try:
            result_spec, results = take_apart(tuple(result) if isinstance(result, list) else result)
        except (TypeError, ValueError) as error:
            raise TypeError(f"The function given to {label} returned {result!r}: {error}") from None
    used, made = list(results), graph.root.ops[position:]
    inner = graph.extras.setdefault(Function, set())  # The ops of functions traced earlier, such as nested ones.
    effects = [op for op in made if op not in inner and _is_loose_effect(op, before)]
    inner.update(made)
    for op in made:
        used += op.inputs
        for block in op.construct.blocks if op.construct else ():
            used += block.results
            made += block.ops
    # Variables are read when the function runs, and constants need no feeding.
    captured = [
        tensor
        for tensor in dict.fromkeys(used)
        if tensor.op._id <= before and tensor.op.type != "Const" and not tensor.is_live
    ]
    return Function(params, results, captured, effects), result_spec


def _is_loose_effect(op: Operation, before: int) -> bool:
    """Whether `op` is done for its effect alone. The initializer of a variable made after `before` is not."""
    return (
        op.definition.effect
        and not any(tensor.consumers() for tensor in op.outputs)
        and not any(tensor.variable_op and tensor.variable_op._id > before for tensor in op.inputs)
    )


def trace_scalar(function: Callable[..., Any], spec: Any, label: str, dtype: DType) -> Function:
    traced, result = trace(function, spec, label)
    if not TensorSpec((), dtype).is_compatible_with(result):
        raise ValueError(f"The function given to {label} must return a scalar {dtype.name} tensor, not {result}")
    return traced


def trace_with_state(
    function: Callable[..., Any],
    state: Any,
    spec: Any,
    label: str,
    state_of: Callable[[Any], Any] = lambda result: result,
) -> tuple[Function, Any]:
    """As `trace`, for a function of a state and an element, until the state's shapes settle."""
    while True:
        traced, result = trace(function, (state, spec), label)
        wider = widened(state, state_of(result))
        if wider == state:
            return traced, result
        state = wider


class Structured:
    """The older views of `element_spec`."""

    element_spec: Any

    def _view(self, part: Callable[[Any], Any]) -> Any:
        return nest.map_structure(lambda leaf: leaf if isinstance(leaf, DatasetSpec) else part(leaf), self.element_spec)

    @property
    def output_types(self) -> Any:
        return self._view(lambda leaf: leaf.dtype)

    @property
    def output_shapes(self) -> Any:
        return self._view(lambda leaf: leaf.shape)

    @property
    def output_classes(self) -> Any:
        return self._view(lambda leaf: leaf.value_type)
