"""The ops of `tf.data`.

A dataset is Python code, not a chain of ops. One Pipeline op takes every tensor that the code needs, and gives a
`Source`: a function that starts a pass over the elements. Iterators hold such a pass.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from eddyflow.graph import Context, Dims, Op, Operation, Tensor, Value, errors, register, shapes
from eddyflow.io_ops.streams import Stream, frozen
from eddyflow.ops.conversion import single_string


class Pass:
    """What lasts from one initialisation of an iterator to the next."""

    def __init__(self, context: Context) -> None:
        self.context = context  # That of the run that is asking for an element.
        self.state: dict[Any, Any] = {}  # Random streams, which outlive an epoch.


Source = Callable[[Pass], Stream]


class Function(NamedTuple):
    """A traced function: a part of the user's graph, from placeholders to results."""

    params: list[Tensor]
    results: list[Tensor]
    captured: list[Tensor]  # Tensors from outside, whose values are fixed when the iterator is initialised.
    effects: list[Operation]  # Checks, prints and writes, which run even if no result needs them.


class Scope:
    """A dataset's view of a pass: the values of its tensors, by subscript, and what it has `kept` for them."""

    def __init__(self, run: Pass, values: dict[Tensor, Value], kept: dict[Any, Any]) -> None:
        self.run, self.values, self.kept = run, values, kept

    def __getitem__(self, tensor: Tensor) -> Value:
        return self.values[tensor]

    def positive(self, tensor: Tensor, label: str) -> int:
        if self[tensor] <= 0:
            raise ValueError(f"{label} must be greater than zero.")
        return int(self[tensor])

    def caller(self, function: Function) -> Callable[[Sequence[Value]], tuple[Value, ...]]:
        params, results, run = function.params, function.results, self.run
        if set(results) <= set(params) and not function.effects:
            places = [params.index(result) for result in results]
            return lambda element: tuple([element[place] for place in places])
        keys, fixed = params + function.captured, [self[tensor] for tensor in function.captured]
        fetches: list[Any] = [*results, *function.effects]
        return lambda element: tuple(run.context.evaluate(fetches, dict(zip(keys, (*element, *fixed))))[: len(results)])


def _from_python(op: Operation, attr: str) -> Any:
    if op.attrs[attr] is None:
        raise errors.UnimplementedError.of(
            "A tf.data pipeline cannot be run from a graph file. Feed the outputs of "
            "its IteratorGetNext op, or build the dataset again."
        )
    return op.attrs[attr]


class DataOp(Op):
    effect = True
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return ()


@register
class Pipeline(DataOp):
    signature = "arguments: T -> handle: variant"
    attrs = "T: list(type); start: object = None"

    def kernel(self, op: Operation, *arguments: Value) -> Source:
        start, values = _from_python(op, "start"), dict(zip(op.inputs, map(frozen, arguments)))
        kept: dict[Any, Any] = {}
        return lambda run: start(Scope(run, values, kept))


class _Iterator:
    def __init__(self, op: Operation) -> None:
        self.op, self.lock = op, threading.RLock()
        self.stream: Stream | None = None

    def start(self, context: Context, source: Source) -> None:
        with self.lock:
            self.run = Pass(context)
            self.stream = source(self.run)

    def next(self, context: Context) -> Any:
        with self.lock:
            if self.stream is None and self.op.type == "OneShotIterator":
                self.start(context, context.evaluate([_from_python(self.op, "dataset")], {})[0])
            if self.stream is None:
                raise errors.FailedPreconditionError.of(
                    "GetNext() failed because the iterator has not been initialized. Run its initializer first."
                )
            self.run.context = context
            return next(self.stream, None)


_STRUCTURE = "output_types: list(type) = []; output_shapes: list(shape) = []"


@register
class IteratorV2(DataOp):
    aliases = ("Iterator",)
    signature = "-> handle: resource"
    attrs = f"{_STRUCTURE}; shared_name: string = ''; container: string = ''"

    def run(self, context: Context, op: Operation) -> Value:
        return context.resource(("iterator", op.attrs["shared_name"] or op), lambda: _Iterator(op))


@register
class OneShotIterator(IteratorV2):
    attrs = IteratorV2.attrs + "; dataset: object = None"


@register
class MakeIterator(DataOp):
    signature = "dataset: variant, iterator: resource ->"
    blocks = True

    def run(self, context: Context, op: Operation, source: Source, iterator: _Iterator) -> None:
        iterator.start(context, source)


@register
class IteratorGetNext(DataOp):
    aliases = ("IteratorGetNextSync",)
    signature = "iterator: resource -> components: output_types"
    attrs = _STRUCTURE
    blocks = True

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return op.attrs["output_shapes"]

    def run(self, context: Context, op: Operation, iterator: _Iterator) -> Any:
        if (element := iterator.next(context)) is None:
            raise errors.OutOfRangeError.of("End of sequence")
        return element


@register
class IteratorGetNextAsOptional(DataOp):
    """The optional is a list of no element or one."""

    signature = "iterator: resource -> optional: variant"
    attrs = _STRUCTURE
    blocks = True

    def run(self, context: Context, op: Operation, iterator: _Iterator) -> Value:
        return [] if (element := iterator.next(context)) is None else [element]


@register
class OptionalHasValue(DataOp):
    signature = "optional: variant -> has_value: bool"

    def kernel(self, op: Operation, optional: Value) -> Value:
        return bool(optional)


@register
class OptionalGetValue(IteratorGetNext):
    signature = "optional: variant -> components: output_types"

    def run(self, context: Context, op: Operation, optional: Value) -> Any:
        if not optional:
            raise ValueError("The given optional does not have a value.")
        return optional[0]


@register
class DatasetToSingleElement(IteratorGetNext):
    signature = "dataset: variant -> components: output_types"

    def run(self, context: Context, op: Operation, source: Any) -> Any:
        stream = source(Pass(context))
        if (element := next(stream, None)) is None:
            raise ValueError("Dataset was empty.")
        if next(stream, None) is not None:
            raise ValueError("Dataset had more than one element.")
        return element


@register
class IteratorToStringHandle(DataOp):
    signature = "resource_handle: resource -> string_handle: string"

    def run(self, context: Context, op: Operation, iterator: _Iterator) -> Value:
        handle = iterator.op.name.encode()
        context.resource(_Iterator, dict)[handle] = iterator
        return np.array(handle, object)


@register
class IteratorFromStringHandleV2(DataOp):
    aliases = ("IteratorFromStringHandle",)
    signature = "string_handle: string -> resource_handle: resource"
    attrs = _STRUCTURE

    def run(self, context: Context, op: Operation, handle: Value) -> Value:
        iterator = context.resource(_Iterator, dict).get(single_string(handle))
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
