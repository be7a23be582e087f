"""Iterators: the tensors through which a session takes a dataset's elements."""

from __future__ import annotations

from typing import Any

from eddyflow.api.data import elements
from eddyflow.graph import Operation, Tensor, name_scope
from eddyflow.ops import raw


class Iterator(elements.Structured):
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
        iterator_resource.graph.add_to_collection("iterators", iterator_resource)

    @staticmethod
    def from_structure(
        output_types: Any, output_shapes: Any = None, shared_name: str | None = None, output_classes: Any = None
    ) -> Iterator:
        spec = elements.from_parts(output_types, output_shapes, output_classes)
        return Iterator(
            raw.IteratorV2(shared_name=shared_name, **elements.structure_attrs(spec)), None, element_spec=spec
        )

    @staticmethod
    def from_string_handle(
        string_handle: Any, output_types: Any, output_shapes: Any = None, output_classes: Any = None
    ) -> Iterator:
        spec = elements.from_parts(output_types, output_shapes, output_classes)
        return Iterator(
            raw.IteratorFromStringHandleV2(string_handle, **elements.structure_attrs(spec)), None, element_spec=spec
        )

    @property
    def initializer(self) -> Operation:
        if self._initializer is None:
            raise ValueError("Iterator does not have an initializer.")
        return self._initializer

    def make_initializer(self, dataset: Any, name: str | None = None) -> Operation:
        elements.check_compatible(self.element_spec, dataset.element_spec)
        with name_scope(name, "make_initializer", [self._iterator_resource]) as scope:
            return raw.MakeIterator(dataset._source(), self._iterator_resource, name=scope)

    def get_next(self, name: str | None = None) -> Any:
        return elements.assemble(
            self.element_spec,
            raw.IteratorGetNext(self._iterator_resource, name=name, **elements.structure_attrs(self.element_spec)),
        )

    def string_handle(self, name: str | None = None) -> Tensor:
        return self._string_handle if name is None else raw.IteratorToStringHandle(self._iterator_resource, name=name)


def make_initializable_iterator(dataset: Any, shared_name: str | None = None) -> Iterator:
    source, spec = dataset._source(), dataset.element_spec
    with source.graph.as_default():
        resource = raw.IteratorV2(shared_name=shared_name, **elements.structure_attrs(spec))
    return Iterator(resource, raw.MakeIterator(source, resource), element_spec=spec)


def make_one_shot_iterator(dataset: Any) -> Iterator:
    for tensor in dataset._tensors:
        if tensor.op.type == "Placeholder":
            raise ValueError(
                f"A one-shot iterator cannot use the placeholder '{tensor.op.name}'. "
                "Use make_initializable_iterator, and feed it when you run the initializer."
            )
    source, spec = dataset._source(), dataset.element_spec
    with source.graph.as_default():
        return Iterator(raw.OneShotIterator(dataset=source, **elements.structure_attrs(spec)), None, element_spec=spec)


def get_single_element(dataset: Any) -> Any:
    spec = dataset.element_spec
    return elements.assemble(spec, raw.DatasetToSingleElement(dataset._source(), **elements.structure_attrs(spec)))


class Optional:
    """An element, or nothing if the iterator had ended."""

    def __init__(self, handle: Tensor, value_structure: Any) -> None:
        self._handle, self.value_structure = handle, value_structure

    def has_value(self, name: str | None = None) -> Tensor:
        return raw.OptionalHasValue(self._handle, name=name)

    def get_value(self, name: str | None = None) -> Any:
        spec = self.value_structure
        return elements.assemble(spec, raw.OptionalGetValue(self._handle, name=name, **elements.structure_attrs(spec)))


def get_next_as_optional(iterator: Iterator) -> Optional:
    return Optional(raw.IteratorGetNextAsOptional(iterator._iterator_resource), iterator.element_spec)


def get_structure(dataset_or_iterator: elements.Structured) -> Any:
    return dataset_or_iterator.element_spec


def get_output_types(dataset_or_iterator: elements.Structured) -> Any:
    return dataset_or_iterator.output_types


def get_output_shapes(dataset_or_iterator: elements.Structured) -> Any:
    return dataset_or_iterator.output_shapes


def get_output_classes(dataset_or_iterator: elements.Structured) -> Any:
    return dataset_or_iterator.output_classes
