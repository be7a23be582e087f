"""The structure of a dataset's elements, and tracing functions over them.

A structure is made of tuples and dicts. Unlike elsewhere, a list is not a level of it but the value of one tensor.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from eddyflow.api.array.sparse_tensor import SparseTensor, convert_to_tensor_or_sparse_tensor, is_sparse
from eddyflow.api.autograph.conversion import where_needed
from eddyflow.api.control_flow.tensor_array import TensorArray
from eddyflow.api.data.element_specs import DatasetSpec, OptionalSpec, RaggedTensorSpec, TensorArraySpec
from eddyflow.api.framework.specs import SparseTensorSpec, TensorSpec
from eddyflow.api.ragged.tensor import RaggedTensor, RaggedTensorValue, as_ragged_or_dense, from_splits
from eddyflow.data import dataset_ops, iterator_ops  # noqa: F401  (the op definitions)
from eddyflow.graph import Dims, DType, Element, Tensor, TensorShape, dtypes, get_default_graph, nest, shapes
from eddyflow.graph.element_function import ElementFunction, trace_elements
from eddyflow.io_ops import ragged_records  # noqa: F401  (the op definitions)
from eddyflow.ops import raw
from eddyflow.ops.sizes import shaped

_NESTED = (DatasetSpec, OptionalSpec)


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    if is_sparse(value) or not isinstance(value, (tuple, Mapping)):
        return function(value)
    return nest.like(value, [map_leaves(function, child) for _, child in nest.children(value)])


def take_apart(value: Any, by_rows: bool = False) -> tuple[Any, list[Tensor]]:
    """The specs of a structure of values, and one tensor for each. With `by_rows`, each has a first axis to slice."""
    tensors: list[Tensor] = []

    def one(leaf: Any) -> Any:
        spec, tensor = _packed(leaf, by_rows, f"component_{len(tensors)}")
        tensors.append(tensor)
        return spec

    return map_leaves(one, value), tensors


def _packed(leaf: Any, by_rows: bool, name: str) -> tuple[Any, Tensor]:
    if isinstance(leaf, DatasetSpec.value_type):
        return DatasetSpec(leaf.element_spec, leaf._variant_tensor.dims or ()), leaf._variant_tensor
    if isinstance(leaf, list) and leaf and all(isinstance(each, DatasetSpec.value_type) for each in leaf):
        spec = functools.reduce(widened, [each.element_spec for each in leaf])
        return DatasetSpec(spec, [len(leaf)]), raw.Pack([each._variant_tensor for each in leaf])
    if isinstance(leaf, OptionalSpec.value_type):
        return OptionalSpec(leaf.value_structure), leaf._variant_tensor
    if isinstance(leaf, TensorArray):
        return TensorArraySpec.from_value(leaf), leaf.flow
    if isinstance(leaf, (RaggedTensor, RaggedTensorValue)):
        ragged = as_ragged_or_dense(leaf)
        packed = raw.RaggedTensorToVariant(ragged.nested_row_splits, ragged.flat_values, batched_input=by_rows)
        return RaggedTensorSpec.from_value(ragged), packed
    value = convert_to_tensor_or_sparse_tensor(leaf, name=name)
    if not is_sparse(value):
        return TensorSpec(value.shape, value.dtype.base_dtype), value
    serialize = raw.SerializeManySparse if by_rows else raw.SerializeSparse
    return SparseTensorSpec.from_value(value), serialize(*value._components(), out_type=dtypes.variant)


def assemble(spec: Any, tensors: Sequence[Tensor]) -> Any:
    """The structure of values that `tensors` stand for."""
    return nest.pack_sequence_as(spec, list(map(_unpacked, nest.flatten(spec), tensors)))


def _unpacked(spec: Any, tensor: Tensor) -> Any:
    match spec:
        case DatasetSpec():
            return spec.value_type(spec.element_spec, tensor)
        case OptionalSpec():
            return spec.value_type(tensor, spec.element_spec)
        case TensorArraySpec():
            tensor.element = Element(spec.dtype, spec.shape.sizes)
            return TensorArray(spec.dtype, dynamic_size=spec.dynamic_size, flow=tensor, infer_shape=spec.infer_shape)
        case RaggedTensorSpec():
            *splits, values = raw.RaggedTensorFromVariant(
                tensor,
                input_ragged_rank=-1,
                output_ragged_rank=spec.ragged_rank,
                Tvalues=spec.dtype,
                Tsplits=spec.row_splits_dtype,
            )
            if spec.shape.rank is not None:
                values.set_shape([None, *spec.shape.sizes[spec.ragged_rank + 1 :]])
            if splits and spec.shape.rank and spec.shape.sizes[0] is not None:
                splits[0].set_shape([spec.shape.sizes[0] + 1])
            return from_splits(values, *splits) if splits else values
        case SparseTensorSpec():
            indices, values, sizes = raw.DeserializeSparse(tensor, dtype=spec.dtype)
            indices, sizes = shaped(indices, (None, spec.shape.rank)), shaped(sizes, (spec.shape.rank,))
            if spec.shape.sizes and any(spec.shape.sizes):  # Spelled out, so that the known sizes stay static.
                parts = [sizes[axis] if size is None else size for axis, size in enumerate(spec.shape.sizes)]
                sizes = raw.Pack(parts, T=dtypes.int64)
            return SparseTensor(indices, values, sizes)
    return tensor


def is_dense(spec: Any) -> bool:
    return all(type(leaf) is TensorSpec for leaf in nest.flatten(spec))


def components(spec: Any) -> Iterator[tuple[DType, Dims]]:
    for leaf in nest.flatten(spec):
        if type(leaf) is TensorSpec or isinstance(leaf, _NESTED):
            yield leaf.dtype, leaf.shape.sizes
        else:
            yield dtypes.variant, () if isinstance(leaf, TensorArraySpec) else None


def structure_attrs(spec: Any) -> dict[str, Any]:
    found = list(components(spec))
    return {"output_types": [dtype for dtype, _ in found], "output_shapes": [dims for _, dims in found]}


def _reshaped(spec: Any, change: Callable[[TensorShape], TensorShape], more_axes: int) -> Any:
    def one(leaf: Any) -> Any:
        if isinstance(leaf, (OptionalSpec, TensorArraySpec)):
            raise TypeError(f"Elements that hold a {leaf.value_type.__name__} cannot be batched or sliced.")
        shape = change(leaf.shape)
        if isinstance(leaf, DatasetSpec):
            return DatasetSpec(leaf.element_spec, shape)
        if isinstance(leaf, RaggedTensorSpec):
            return RaggedTensorSpec(shape, leaf.dtype, leaf.ragged_rank + more_axes, leaf.row_splits_dtype)
        return type(leaf)(shape, leaf.dtype)

    return nest.map_structure(one, spec)


def batched(spec: Any, size: int | None) -> Any:
    return _reshaped(spec, TensorShape([size]).concatenate, 1)


def unbatched(spec: Any) -> Any:
    """The spec of a row. All the parts must have as many rows."""
    lengths = [leaf.shape.with_rank_at_least(1).dimension(0).value for leaf in nest.flatten(spec)]
    functools.reduce(shapes.merge_size, lengths)
    return _reshaped(spec, lambda shape: shape[1:], -1)


def from_parts(output_types: Any, output_shapes: Any = None, output_classes: Any = None) -> Any:
    """Specs from the three parallel structures of the older interface."""
    types = nest.flatten(output_types)
    sizes, classes = (
        [None] * len(types) if part is None else nest.flatten_up_to(output_types, part)
        for part in (output_shapes, output_classes)
    )
    return nest.pack_sequence_as(output_types, list(map(_spec_of_parts, types, sizes, classes)))


def _spec_of_parts(dtype: Any, shape: Any, kind: Any) -> Any:
    if isinstance(kind, (*_NESTED, RaggedTensorSpec)):
        return kind
    return {SparseTensor: SparseTensorSpec, TensorArray: TensorArraySpec}.get(kind, TensorSpec)(shape, dtype)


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
            type(a)(widened(a.element_spec, b.element_spec))
            if isinstance(a, _NESTED)
            else a.most_specific_compatible_type(b)
            for a, b in _pairs(first, second)
        ],
    )


def type_spec_from_value(element: Any) -> Any:
    """The specs of a structure of values."""
    return take_apart(element)[0]


def are_compatible(spec1: Any, spec2: Any) -> bool:
    """Whether one element could fit both structures of specs."""
    try:
        check_compatible(spec1, spec2)
    except (TypeError, ValueError):
        return False
    return True


def check_compatible(wanted: Any, found: Any) -> None:
    if not all(shapes.compatible(a.shape.sizes, b.shape.sizes) for a, b in _pairs(wanted, found)):
        raise TypeError(f"Expected elements of the shapes of {wanted}, but got {found}")


def trace(function: Callable[..., Any], spec: Any, label: str, by_rows: bool = False) -> tuple[ElementFunction, Any]:
    """Call `function` once on placeholders for an element. Gives the traced function and the spec of its result."""
    if not callable(function):
        raise TypeError(f"The function given to {label} must be callable, not {function!r}")
    graph, result_specs = get_default_graph(), []

    def build(params: list[Tensor]) -> list[Tensor]:
        element = assemble(spec, params)
        result = where_needed(function)(*(element if type(element) is tuple else [element]))
        try:
            result_spec, results = take_apart(tuple(result) if isinstance(result, list) else result, by_rows)
        except (TypeError, ValueError) as error:
            raise TypeError(f"The function given to {label} returned {result!r}: {error}") from None
        result_specs.append(result_spec)
        return results

    with graph.name_scope(f"Dataset_{label}"):
        return trace_elements(graph, list(components(spec)), build), result_specs[0]


def trace_scalar(function: Callable[..., Any], spec: Any, label: str, dtype: DType) -> ElementFunction:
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
) -> tuple[ElementFunction, Any]:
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
        return nest.map_structure(lambda leaf: leaf if isinstance(leaf, _NESTED) else part(leaf), self.element_spec)

    @property
    def output_types(self) -> Any:
        """The dtype of each part of an element."""
        return self._view(lambda leaf: leaf.dtype)

    @property
    def output_shapes(self) -> Any:
        """The static shape of each part of an element."""
        return self._view(lambda leaf: leaf.shape)

    @property
    def output_classes(self) -> Any:
        """The class of each part of an element, such as Tensor or SparseTensor."""
        return self._view(lambda leaf: leaf if isinstance(leaf, RaggedTensorSpec) else leaf.value_type)
