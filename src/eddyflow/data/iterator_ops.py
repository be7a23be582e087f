"""The ops that take elements from a dataset."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from eddyflow.data import nodes, positions, rewrites
from eddyflow.data.blocks import Element
from eddyflow.data.cursors import Caller, Cursor, Scope, open_cursor
from eddyflow.data.cursors.base import Elements
from eddyflow.data.cursors.calling import Callee
from eddyflow.data.dataset_ops import STRUCTURE, DatasetOp
from eddyflow.data.effects import Effects
from eddyflow.formats import records
from eddyflow.graph import Context, Dims, Op, Operation, Value, errors, register, shapes
from eddyflow.ops.conversion import single_string
from eddyflow.ops.imported.tensor_lists import Items
from eddyflow.ops.paths import local_path


def _scope(context: Any) -> Scope:
    caller = Caller()
    caller.context = context
    return Scope(caller)


class DatasetIterator:
    """A session's position in a dataset. Ops use it under `context.exclusively`."""

    def __init__(self, op: Operation) -> None:
        self.op = op
        self.cursor: Cursor | None = None

    def start(self, context: Context, dataset: Value) -> None:
        self.shut_down()
        self.cursor = open_cursor(rewrites.for_iterator(nodes.as_node(dataset)), _scope(context))

    def started(self, context: Any, doing: str) -> Cursor:
        if self.cursor is None and "dataset_factory" in self.op.attrs:
            if (factory := self.op.attrs["dataset_factory"]) is None:
                raise errors.UnimplementedError.of(
                    "The dataset of this one-shot iterator is not stored in its graph file. Feed the outputs of the "
                    "IteratorGetNext op, or build the dataset again."
                )
            self.start(context, context.evaluate(factory.results, {})[0])
        if (cursor := self.cursor) is None:
            raise errors.FailedPreconditionError.of(
                f"{doing}() failed because the iterator has not been initialized. Run its initializer first."
            )
        cursor.scope.caller.context = context
        return cursor

    def next(self, context: Context) -> Element | None:
        return context.exclusively(self, lambda: self.started(context, "GetNext").read_element())

    def restore(self, context: Context, position: Value) -> None:
        old = self.started(context, "Restore")
        self.cursor = positions.restored_cursor(position, old.node, old.scope.caller)
        old.close()

    def shut_down(self) -> None:
        cursor, self.cursor = self.cursor, None
        if cursor is not None:
            cursor.close()


class IteratorOp(Op):
    effect = True
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return ()


@register
class IteratorV2(IteratorOp):
    aliases = ("Iterator",)
    signature = "-> handle: resource"
    attrs = f"{STRUCTURE}; shared_name: string = ''; container: string = ''"

    def run(self, context: Context, op: Operation) -> DatasetIterator:
        key = "iterator", op.attrs["container"], op.attrs["shared_name"] or op
        return context.resource(key, lambda: DatasetIterator(op))


@register
class OneShotIterator(IteratorV2):
    """Its dataset is the result of a function of no arguments."""

    attrs = IteratorV2.attrs + "; dataset_factory: object = None"
    functions = {"dataset_factory": ""}


class _AnonymousIterators:
    """Those of a session that are still in use."""

    def __init__(self) -> None:
        self.living: weakref.WeakSet[DatasetIterator] = weakref.WeakSet()

    def shut_down(self) -> None:
        for iterator in list(self.living):
            iterator.shut_down()


@register
class AnonymousIterator(IteratorOp):
    """A new iterator each time that it runs."""

    signature = "-> handle: resource"
    attrs = STRUCTURE

    def run(self, context: Context, op: Operation) -> DatasetIterator:
        iterator = DatasetIterator(op)
        context.resource(_AnonymousIterators, _AnonymousIterators).living.add(iterator)
        return iterator


@register
class MakeIterator(IteratorOp):
    signature = "dataset: variant, iterator: resource ->"
    blocks = True

    def run(self, context: Context, op: Operation, dataset: Value, iterator: DatasetIterator) -> None:
        context.exclusively(iterator, lambda: iterator.start(context, dataset))


class GivesElement(Op):
    attrs = STRUCTURE

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return op.attrs["output_shapes"]


@register
class IteratorGetNext(GivesElement, IteratorOp):
    aliases = ("IteratorGetNextSync",)
    signature = "iterator: resource -> components: output_types"
    blocks = True

    def run(self, context: Context, op: Operation, iterator: DatasetIterator) -> Element:
        if (element := iterator.next(context)) is None:
            raise errors.OutOfRangeError.of("End of sequence")
        return element


@register
class IteratorGetNextAsOptional(IteratorOp):
    """An optional is a list of no element or one."""

    signature = "iterator: resource -> optional: variant"
    attrs = STRUCTURE
    blocks = True

    def run(self, context: Context, op: Operation, iterator: DatasetIterator) -> Value:
        return Items() if (element := iterator.next(context)) is None else Items((Items(element),))


@register
class OptionalHasValue(DatasetOp):
    signature = "optional: variant -> has_value: bool"

    def kernel(self, op: Operation, optional: Value) -> Value:
        return bool(optional)


@register
class OptionalGetValue(GivesElement, DatasetOp):
    signature = "optional: variant -> components: output_types"

    def kernel(self, op: Operation, optional: Value) -> Element:
        if not optional:
            raise ValueError("The given optional does not have a value.")
        return optional[0]


@register
class IteratorToStringHandle(IteratorOp):
    signature = "resource_handle: resource -> string_handle: string"

    def run(self, context: Context, op: Operation, iterator: DatasetIterator) -> Value:
        handle = iterator.op.name.encode()
        context.resource(DatasetIterator, dict)[handle] = iterator
        return np.array(handle, object)


@register
class IteratorFromStringHandleV2(IteratorOp):
    aliases = ("IteratorFromStringHandle",)
    signature = "string_handle: string -> resource_handle: resource"
    attrs = STRUCTURE

    def run(self, context: Context, op: Operation, handle: Value) -> DatasetIterator:
        iterator = context.resource(DatasetIterator, dict).get(single_string(handle))
        if iterator is None:
            raise errors.NotFoundError.of(f"{handle} is not the handle of an iterator in this session")
        found, wanted = iterator.op.attrs, op.attrs
        if found["output_types"] != wanted["output_types"] or not all(
            map(shapes.compatible, found["output_shapes"], wanted["output_shapes"])
        ):
            raise ValueError(
                f"Expected an iterator of {wanted['output_types']} with shapes {wanted['output_shapes']}, "
                f"but got one of {found['output_types']} with shapes {found['output_shapes']}"
            )
        return iterator


@register
class SerializeIteratorToStrings(IteratorOp):
    """Ours. TensorFlow's SerializeIterator gives a variant that only its own kernels can read."""

    signature = "resource_handle: resource -> serialized: string"
    blocks = True

    def shape(self, op: Operation) -> Dims:
        return (None,)

    def run(self, context: Context, op: Operation, iterator: DatasetIterator) -> Value:
        return context.exclusively(iterator, lambda: positions.saved_position(iterator.started(context, "Save")))


@register
class DeserializeIteratorFromStrings(IteratorOp):
    """Ours."""

    signature = "resource_handle: resource, serialized: string ->"
    blocks = True

    def run(self, context: Context, op: Operation, iterator: DatasetIterator, position: Value) -> None:
        context.exclusively(iterator, lambda: iterator.restore(context, position))


# Ops that read a whole dataset


@contextmanager
def _elements(context: Context, dataset: Value) -> Iterator[Iterator[Element]]:
    def polled() -> Element | None:
        context.poll()
        return cursor.read_element()

    cursor = Elements(open_cursor(rewrites.rewritten(nodes.as_node(dataset)), _scope(context)))
    try:
        yield iter(polled, None)
    finally:
        cursor.close()


class Draining(DatasetOp):
    repeatable = False
    blocks = True


@register
class DatasetToSingleElement(GivesElement, Draining):
    signature = "dataset: variant -> components: output_types"

    def run(self, context: Context, op: Operation, dataset: Value) -> Element:
        with _elements(context, dataset) as elements:
            if (element := next(elements, None)) is None:
                raise ValueError("Dataset was empty.")
            if next(elements, None) is not None:
                raise ValueError("Dataset had more than one element.")
        return element


@register
class ReduceDataset(GivesElement, Draining):
    signature = "input_dataset: variant, initial_state: Tstate, other_arguments: Targuments -> components: output_types"
    attrs = f"{STRUCTURE}; f: object; Tstate: list(type); Targuments: list(type); use_inter_op_parallelism: bool = True"
    functions = {"f": "other_arguments"}

    def run(self, context: Context, op: Operation, *inputs: Value) -> Element:
        given = self.arguments(op, inputs)
        state, callee = given.initial_state, Callee(given.f, _scope(context))
        with _elements(context, given.source) as elements:
            for element in elements:
                state = callee(state + element)
        return state


@register
class DatasetToTFRecord(Draining):
    aliases = ("ExperimentalDatasetToTFRecord",)
    signature = "input_dataset: variant, filename: string, compression_type: string ->"
    element_effects = Effects.CALLS

    def run(self, context: Context, op: Operation, dataset: Value, filename: Value, compression: Value) -> None:
        writer = records.RecordWriter(local_path(single_string(filename)), single_string(compression).decode())
        with closing(writer), _elements(context, dataset) as elements:
            for (record,) in elements:
                writer.write(single_string(record))
