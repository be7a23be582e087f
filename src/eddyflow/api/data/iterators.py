"""Iterators: the tensors through which a session takes a dataset's elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eddyflow.api.data import elements
from eddyflow.api.data.element_specs import OptionalSpec
from eddyflow.api.saving.saveables import SaveableObject, SaveSpec
from eddyflow.graph import Composite, Dims, Operation, Tensor, dtypes, name_scope
from eddyflow.graph.element_function import trace_elements
from eddyflow.ops import raw

# TensorFlow's default rewrites, which change seeded orders. It gives ours for a graph file only if that names them.
_OPTIMIZATIONS = ["map_and_batch_fusion", "noop_elimination", "shuffle_and_repeat_fusion"]


def _optimized(dataset: Any) -> Tensor:
    return raw.OptimizeDataset(
        dataset._variant_tensor, _OPTIMIZATIONS, **elements.structure_attrs(dataset.element_spec)
    )


class Iterator(elements.Structured):
    """A position in a dataset, which each session keeps for itself."""

    def __init__(
        self,
        iterator_resource: Tensor,
        initializer: Operation | None,
        output_types: Any = None,
        output_shapes: Any = None,
        output_classes: Any = None,
        element_spec: Any = None,
    ) -> None:
        self._iterator_resource, self._initializer = iterator_resource, initializer
        self.element_spec = element_spec or elements.from_parts(output_types, output_shapes, output_classes)
        # Made now, so that it can be asked for once the graph is finalized.
        self._string_handle = raw.IteratorToStringHandle(iterator_resource)
        if iterator_resource.op.block.parent is None and not iterator_resource.graph.building.recorders:
            iterator_resource.graph.add_to_collection("iterators", iterator_resource)

    @staticmethod
    def from_structure(
        output_types: Any, output_shapes: Any = None, shared_name: str | None = None, output_classes: Any = None
    ) -> Iterator:
        """An iterator for any dataset with such elements. `make_initializer` points it at one."""
        spec = elements.from_parts(output_types, output_shapes, output_classes)
        return Iterator(
            raw.IteratorV2(shared_name=shared_name, **elements.structure_attrs(spec)), None, element_spec=spec
        )

    @staticmethod
    def from_string_handle(
        string_handle: Any, output_types: Any, output_shapes: Any = None, output_classes: Any = None
    ) -> Iterator:
        """The iterator whose `string_handle` is fed."""
        spec = elements.from_parts(output_types, output_shapes, output_classes)
        return Iterator(
            raw.IteratorFromStringHandleV2(string_handle, **elements.structure_attrs(spec)), None, element_spec=spec
        )

    @property
    def initializer(self) -> Operation:
        """The op that starts the iterator, or starts it again."""
        if self._initializer is None:
            raise ValueError("Iterator does not have an initializer.")
        return self._initializer

    def make_initializer(self, dataset: Any, name: str | None = None) -> Operation:
        """An op that starts the iterator on `dataset`."""
        elements.check_compatible(self.element_spec, dataset.element_spec)
        with name_scope(name, "make_initializer", [self._iterator_resource]) as scope:
            return raw.MakeIterator(_optimized(dataset), self._iterator_resource, name=scope)

    def get_next(self, name: str | None = None) -> Any:
        """The next element. A run raises OutOfRangeError at the end."""
        return elements.assemble(
            self.element_spec,
            raw.IteratorGetNext(self._iterator_resource, name=name, **elements.structure_attrs(self.element_spec)),
        )

    def get_next_as_optional(self) -> Optional:
        """The next element, or an empty Optional at the end."""
        return get_next_as_optional(self)

    def _no_element(self) -> Optional:
        return Optional.none_from_structure(self.element_spec)

    def string_handle(self, name: str | None = None) -> Tensor:
        """A string that stands for this iterator in its session."""
        return self._string_handle if name is None else raw.IteratorToStringHandle(self._iterator_resource, name=name)


def make_initializable_iterator(dataset: Any, shared_name: str | None = None) -> Iterator:
    """An iterator that starts, or starts again, when its `initializer` runs."""
    source, spec = _optimized(dataset), dataset.element_spec
    with source.graph.as_default():
        resource = raw.IteratorV2(shared_name=shared_name, **elements.structure_attrs(spec))
    return Iterator(resource, raw.MakeIterator(source, resource), element_spec=spec)


def make_one_shot_iterator(dataset: Any) -> Iterator:
    """An iterator that initialises itself when it is first used. Its dataset cannot use placeholders."""
    source, spec = _optimized(dataset), dataset.element_spec
    pending = [source]
    for tensor in pending:
        if tensor.op.type == "Placeholder":
            raise ValueError(
                f"A one-shot iterator cannot use the placeholder '{tensor.op.name}'. "
                "Use make_initializable_iterator, and feed it when you run the initializer."
            )
        if tensor.dtype is dtypes.variant:
            pending += [each for each in tensor.op.inputs if each not in pending]
    with source.graph.as_default():
        factory = trace_elements(source.graph, [], lambda _: [source])
        resource = raw.OneShotIterator(dataset_factory=factory, **elements.structure_attrs(spec))
        return Iterator(resource, None, element_spec=spec)


def anonymous_iterator(dataset: Any) -> Iterator:
    """An iterator that is new, and at the dataset's start, each time that its ops run."""
    source, spec = _optimized(dataset), dataset.element_spec
    with source.graph.as_default():
        resource = raw.AnonymousIterator(**elements.structure_attrs(spec))
        with source.graph.control_dependencies([raw.MakeIterator(source, resource)]):
            return Iterator(raw.Identity(resource), None, element_spec=spec)


class _SaveableIterator(SaveableObject):
    def __init__(self, resource: Tensor) -> None:
        position = SaveSpec(raw.SerializeIteratorToStrings(resource), "", f"{resource.name}-position")
        super().__init__(resource, [position], resource.name)

    def restore(self, restored_tensors: Sequence[Tensor], restored_shapes: Any) -> Operation:
        del restored_shapes  # A position has no shape to keep.
        return raw.DeserializeIteratorFromStrings(self.op, restored_tensors[0])


def make_saveable_from_iterator(iterator: Iterator) -> SaveableObject:
    """The iterator's position, for a Saver. Only eddyflow can read it, into an iterator that has been initialised."""
    return _SaveableIterator(iterator._iterator_resource)


def get_single_element(dataset: Any) -> Any:
    """The one element of `dataset`. Any other number is an error when the graph runs."""
    spec = dataset.element_spec
    return elements.assemble(
        spec, raw.DatasetToSingleElement(dataset._variant_tensor, **elements.structure_attrs(spec))
    )


class Optional(Composite):
    """An element, or nothing if the iterator had ended."""

    def __init__(self, handle: Tensor, value_structure: Any) -> None:
        self._variant_tensor, self.value_structure = handle, value_structure

    @staticmethod
    def from_value(value: Any) -> Optional:
        """An Optional that holds `value`."""
        spec, tensors = elements.take_apart(value)
        return Optional(raw.OptionalFromValue(tensors), spec)

    @staticmethod
    def none_from_structure(value_structure: Any) -> Optional:
        """An empty Optional for values like `value_structure`."""
        return Optional(raw.OptionalNone(), value_structure)

    @property
    def element_spec(self) -> Any:
        """The spec of its value."""
        return self.value_structure

    def _components(self) -> list[Tensor]:
        return [self._variant_tensor]

    def _with_components(self, tensors: list[Tensor]) -> Optional:
        return Optional(tensors[0], self.value_structure)

    def _invariants(self, declared: Any) -> list[Dims]:
        del declared  # An Optional is always one scalar.
        return [()]

    def _either(self, other: Optional) -> Optional:
        return Optional(self._variant_tensor, elements.widened(self.value_structure, other.value_structure))

    def has_value(self, name: str | None = None) -> Tensor:
        """Whether it holds an element."""
        return raw.OptionalHasValue(self._variant_tensor, name=name)

    def get_value(self, name: str | None = None) -> Any:
        """The element. If there is none, the run fails."""
        spec = self.value_structure
        return elements.assemble(
            spec, raw.OptionalGetValue(self._variant_tensor, name=name, **elements.structure_attrs(spec))
        )


OptionalSpec.value_type = Optional


def get_next_as_optional(iterator: Iterator) -> Optional:
    """The next element, or an empty Optional at the end."""
    spec = iterator.element_spec
    return Optional(raw.IteratorGetNextAsOptional(iterator._iterator_resource, **elements.structure_attrs(spec)), spec)


def get_structure(dataset_or_iterator: elements.Structured) -> Any:
    """The spec of each part of an element."""
    return dataset_or_iterator.element_spec


def get_output_types(dataset_or_iterator: elements.Structured) -> Any:
    """The dtype of each part of an element."""
    return dataset_or_iterator.output_types


def get_output_shapes(dataset_or_iterator: elements.Structured) -> Any:
    """The static shape of each part of an element."""
    return dataset_or_iterator.output_shapes


def get_output_classes(dataset_or_iterator: elements.Structured) -> Any:
    """The class of each part of an element."""
    return dataset_or_iterator.output_classes
