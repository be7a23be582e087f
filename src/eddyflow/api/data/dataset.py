"""Dataset: its sources and transformations."""

from __future__ import annotations

import functools
import itertools
import os
import secrets
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from eddyflow.api.data import elements, iterators
from eddyflow.api.framework.specs import TensorSpec
from eddyflow.api.numerical import random
from eddyflow.graph import Tensor, TensorShape, dtypes, nest, shapes, static_dims, static_value
from eddyflow.io_ops import streams
from eddyflow.io_ops.datasets import Scope
from eddyflow.io_ops.draws import random_words
from eddyflow.io_ops.streams import Stream
from eddyflow.ops import cast, convert, raw
from eddyflow.ops.conversion import string_array
from eddyflow.ops.core.callbacks import as_op_error

AUTOTUNE = -1
Start = Callable[[Scope], Stream]


def whole_number(value: Any, name: str) -> Tensor:
    return convert(value, dtypes.int64, name)


def seeds_of(seed: Any) -> list[Tensor]:
    """Two zeros ask for a different order every time."""
    pair = (random.get_seed(0)[0], seed) if hasattr(seed, "graph") else random.get_seed(seed)
    return [whole_number(0 if each is None else each, "seed") for each in pair]


class Options:
    """Hints on threads and rewrites, which have no effect: elements always come in their defined order."""

    def __init__(self) -> None:
        self.experimental_deterministic = self.experimental_slack = self.experimental_stateful_whitelist = None
        self.experimental_optimization = SimpleNamespace(map_vectorization=SimpleNamespace())
        self.experimental_threading, self.experimental_distribute, self.experimental_stats = (
            SimpleNamespace() for _ in range(3)
        )


class Dataset(elements.Structured):
    """`start(scope)` gives a pass over the elements, using the values of `tensors`.

    If there are `columns`, the pass gives only row numbers into them. Shuffling, repeating and the like then move
    plain integers, and a batch is one `take` for each column.
    """

    def __init__(
        self, element_spec: Any, tensors: Iterable[Tensor], start: Start, columns: Sequence[Tensor] = ()
    ) -> None:
        self.element_spec, self._tensors = element_spec, list(dict.fromkeys(tensors))
        self._start, self._columns = start, columns
        self._start_epoch = start  # What `repeat` calls.

    def _elements(self, scope: Scope) -> Stream:
        if not self._columns:
            return self._start(scope)
        columns = [scope[column] for column in self._columns]
        return map(lambda row: tuple([column[row, ...] for column in columns]), self._start(scope))

    def _source(self) -> Tensor:
        return raw.Pipeline(self._tensors, start=self._elements)

    @staticmethod
    def _from_source(source: Tensor, element_spec: Any) -> Dataset:
        return Dataset(element_spec, [source], lambda scope: scope[source](scope.run))

    def _then(self, spec: Any, tensors: Iterable[Tensor], change: Callable[[Scope, Stream], Stream]) -> Dataset:
        return Dataset(spec, [*self._tensors, *tensors], lambda scope: change(scope, self._elements(scope)))

    def _reordered(self, tensors: Iterable[Tensor], start: Start) -> Dataset:
        """A dataset that picks among this one's items without looking at them."""
        return Dataset(self.element_spec, [*self._tensors, *tensors], start, self._columns)

    def _without_errors(self) -> Dataset:
        return self._then(
            self.element_spec,
            [],
            lambda scope, stream: streams.without_errors(stream, lambda: scope.run.context.poll()),
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} shapes: {self.output_shapes}, types: {self.output_types}>"

    def __iter__(self) -> Any:
        raise RuntimeError("Iterating over a Dataset needs eager mode. Use make_one_shot_iterator().get_next().")

    make_one_shot_iterator = iterators.make_one_shot_iterator
    make_initializable_iterator = iterators.make_initializable_iterator

    # Sources

    @staticmethod
    def from_tensors(tensors: Any) -> Dataset:
        spec, flat = elements.take_apart(tensors)
        return Dataset(spec, flat, lambda scope: iter([tuple(scope[tensor] for tensor in flat)]))

    @staticmethod
    def from_tensor_slices(tensors: Any) -> Dataset:
        spec, flat = elements.take_apart(tensors)
        functools.reduce(
            shapes.merge_size, (leaf.shape.with_rank_at_least(1).dimension(0).value for leaf in nest.flatten(spec))
        )
        if len(flat) != len(nest.flatten(spec)):
            return Dataset.from_tensors(elements.assemble(spec, flat)).unbatch()
        return Dataset(
            elements.reshaped(spec, lambda shape: shape[1:]),
            flat,
            lambda scope: iter(range(streams.row_count([scope[each] for each in flat]))),
            flat,
        )

    @staticmethod
    def from_sparse_tensor_slices(sparse_tensor: Any) -> Dataset:
        return Dataset.from_tensor_slices(sparse_tensor).map(lambda row: (row.indices, row.values, row.dense_shape))

    @staticmethod
    def from_generator(
        generator: Callable[..., Any], output_types: Any, output_shapes: Any = None, args: Any = None
    ) -> Dataset:
        if not callable(generator):
            raise TypeError("`generator` must be callable.")
        spec, arguments = elements.from_parts(output_types, output_shapes), [convert(each) for each in args or ()]
        leaves = nest.flatten(spec)

        def start(scope: Scope) -> Stream:
            def items() -> Stream:
                try:
                    for item in generator(*(np.array(scope[each])[()] for each in arguments)):
                        yield [item]
                except Exception as error:
                    raise as_op_error(error) from error

            return map(lambda item: tuple(map(_yielded, nest.flatten_up_to(spec, *item), leaves)), items())

        return Dataset(spec, arguments, start)

    @staticmethod
    def range(*args: Any) -> Dataset:
        if not 1 <= len(args) <= 3:
            raise ValueError(f"Dataset.range takes one to three arguments, not {args}")
        bounds = [whole_number(each, "range") for each in args]
        return Dataset(
            TensorSpec((), dtypes.int64),
            bounds,
            lambda scope: map(lambda number: (np.array(number, np.int64),), range(*(scope[each] for each in bounds))),
        )

    @staticmethod
    def zip(datasets: Any) -> Dataset:
        parts = nest.flatten(datasets)
        if isinstance(datasets, list) or not all(isinstance(part, Dataset) for part in parts):
            raise TypeError("The argument to Dataset.zip must be a tuple or dict of Datasets.")
        return Dataset(
            nest.map_structure(lambda part: part.element_spec, datasets),
            (tensor for part in parts for tensor in part._tensors),
            lambda scope: map(lambda *items: sum(items, ()), *(p._elements(scope) for p in parts)),
        )

    @staticmethod
    def list_files(file_pattern: Any, shuffle: bool | None = None, seed: Any = None) -> Dataset:
        names = raw.MatchingFiles(file_pattern)
        count = raw.Size(names, out_type=dtypes.int64)
        with names.graph.control_dependencies([raw.Assert(count > 0, ["No files matched pattern:", file_pattern])]):
            files = Dataset.from_tensor_slices(raw.Identity(names))
        return files.shuffle(raw.Maximum(count, 1), seed) if shuffle or shuffle is None else files

    # Choosing and ordering elements

    def repeat(self, count: Any = None) -> Dataset:
        count = whole_number(-1 if count is None else count, "count")
        return self._reordered(
            [count], lambda scope: streams.repeated(lambda: self._start_epoch(scope), int(scope[count]))
        )

    def shuffle(self, buffer_size: Any, seed: Any = None, reshuffle_each_iteration: bool | None = None) -> Dataset:
        size, seeds = whole_number(buffer_size, "buffer_size"), seeds_of(seed)

        def start(scope: Scope, continued: bool = False) -> Stream:
            # For TensorFlow's order, one random stream goes on directly under `repeat`, and elsewhere seeds each pass.
            pair = [int(scope[each]) for each in seeds]
            if reshuffle_each_iteration is False:
                words = random_words(*(pair if any(pair) else scope.kept.setdefault(start, [secrets.randbits(64), 1])))
            else:
                words = scope.run.state.setdefault((start, *pair), random_words(*pair))
                words = words if continued else random_words(next(words), next(words))
            return streams.shuffled(self._start(scope), scope.positive(size, "buffer_size"), words)

        result = self._reordered([size, *seeds], start)
        result._start_epoch = functools.partial(start, continued=True)
        return result

    def take(self, count: Any) -> Dataset:
        count = whole_number(count, "count")
        return self._reordered(
            [count],
            lambda scope: streams.sliced(self._start(scope), stop=np.inf if scope[count] < 0 else int(scope[count])),
        )

    def skip(self, count: Any) -> Dataset:
        count = whole_number(count, "count")
        return self._reordered(
            [count],
            lambda scope: iter(()) if scope[count] < 0 else streams.sliced(self._start(scope), int(scope[count])),
        )

    def shard(self, num_shards: Any, index: Any) -> Dataset:
        count, index = whole_number(num_shards, "num_shards"), whole_number(index, "index")

        def start(scope: Scope) -> Stream:
            if not 0 <= scope[index] < scope[count]:
                raise ValueError(f"index must be in [0, num_shards), but they are {scope[index]} and {scope[count]}")
            return streams.sliced(self._start(scope), int(scope[index]), step=int(scope[count]))

        return self._reordered([count, index], start)

    def cache(self, filename: Any = "") -> Dataset:
        """The elements are kept in memory, with or without a file name."""

        def start(scope: Scope) -> Stream:
            if start in scope.kept:
                return iter(scope.kept[start])
            done = functools.partial(scope.kept.__setitem__, start)
            return streams.recorded(self._start(scope), done, keep=int if self._columns else streams.frozen_element)

        return self._reordered([], start)

    def prefetch(self, buffer_size: Any) -> Dataset:
        """Elements are computed when they are asked for, so this changes nothing."""
        return self._reordered([], self._start)

    def concatenate(self, dataset: Dataset) -> Dataset:
        return Dataset(
            elements.widened(self.element_spec, dataset.element_spec),
            self._tensors + dataset._tensors,
            lambda scope: streams.chained(part._elements(scope) for part in (self, dataset)),
        )

    def enumerate(self, start: Any = 0) -> Dataset:
        return Dataset.zip((Dataset.range(start, dtypes.int64.max), self))

    # Grouping elements

    def _chunks(self, batch_size: Any, drop_remainder: Any) -> tuple[list[Tensor], Any, Callable[..., Stream]]:
        """The tensors that batching needs, the static batch size, and a function that cuts a stream into lists."""
        size, whole = whole_number(batch_size, "batch_size"), convert(drop_remainder, dtypes.bool, "drop_remainder")
        return (
            [size, whole],
            static_value(size) if static_value(whole) else None,
            lambda scope, stream: streams.chunks(stream, scope.positive(size, "Batch size"), bool(scope[whole])),
        )

    def batch(self, batch_size: Any, drop_remainder: Any = False) -> Dataset:
        tensors, size, cut = self._chunks(batch_size, drop_remainder)
        widths = elements.widths(self.element_spec)

        def start(scope: Scope) -> Stream:
            chunks, columns = cut(scope, self._start(scope)), [scope[column] for column in self._columns]
            if not columns:
                return map(lambda chunk: streams.batched(chunk, widths), chunks)
            return map(lambda rows: tuple([column.take(rows, 0) for column in columns]), map(np.array, chunks))

        return Dataset(
            elements.reshaped(self.element_spec, TensorShape([size]).concatenate), self._tensors + tensors, start
        )

    def padded_batch(
        self, batch_size: Any, padded_shapes: Any, padding_values: Any = None, drop_remainder: Any = False
    ) -> Dataset:
        spec, leaves = self.element_spec, nest.flatten(self.element_spec)
        if set(elements.widths(spec)) != {1}:
            raise TypeError("Batching of padded sparse tensors is not supported")
        tensors, size, cut = self._chunks(batch_size, drop_remainder)
        targets = list(map(_padded_shape, nest.flatten_up_to(spec, padded_shapes), leaves))
        given = [None] * len(leaves) if padding_values is None else nest.flatten_up_to(spec, padding_values)
        fills = list(map(_padding_value, given, leaves))

        def pad(scope: Scope, chunk: list[Any]) -> tuple[Any, ...]:
            return tuple(
                streams.padded(column, scope[target].tolist(), scope[fill])
                for column, target, fill in zip(zip(*chunk), targets, fills)
            )

        result = [
            TensorSpec(TensorShape([size]).concatenate(static_dims(target)), leaf.dtype)
            for target, leaf in zip(targets, leaves)
        ]
        return self._then(
            nest.pack_sequence_as(spec, result),
            tensors + targets + fills,
            lambda scope, stream: map(functools.partial(pad, scope), cut(scope, stream)),
        )

    def unbatch(self) -> Dataset:
        widths = elements.widths(self.element_spec)
        return self._then(
            elements.reshaped(self.element_spec, lambda shape: shape.with_rank_at_least(1)[1:]),
            [],
            lambda _, stream: streams.chained(map(streams.unbatched, stream, itertools.repeat(widths))),
        )

    def window(self, size: Any, shift: Any = None, stride: Any = 1, drop_remainder: Any = False) -> Dataset:
        numbers = {
            label: whole_number(value, label)
            for label, value in {"size": size, "shift": size if shift is None else shift, "stride": stride}.items()
        }
        whole, widths = convert(drop_remainder, dtypes.bool), elements.widths(self.element_spec)

        def split(window: list[Any]) -> tuple[Any, ...]:
            parts = zip(*(streams.by_leaf(element, widths) for element in window))
            return tuple(streams.replay(part) for part in parts)

        def start(scope: Scope, stream: Stream) -> Stream:
            size, shift, stride = (scope.positive(tensor, f"Window {label}") for label, tensor in numbers.items())
            return map(split, streams.windows(stream, size, shift, stride, bool(scope[whole])))

        spec = nest.map_structure(elements.DatasetSpec, self.element_spec)
        return self._then(spec, [*numbers.values(), whole], start)

    # Functions of elements

    def map(self, map_func: Callable[..., Any], num_parallel_calls: Any = None) -> Dataset:
        function, spec = elements.trace(map_func, self.element_spec, "map")
        return self._then(spec, function.captured, lambda scope, stream: map(scope.caller(function), stream))

    def filter(self, predicate: Callable[..., Any]) -> Dataset:
        function = elements.trace_scalar(predicate, self.element_spec, "filter", dtypes.bool)

        def start(scope: Scope, stream: Stream) -> Stream:
            call = scope.caller(function)
            return filter(lambda element: call(element)[0].item(), stream)

        return self._then(self.element_spec, function.captured, start)

    map_with_legacy_function, filter_with_legacy_function = map, filter

    def _nested(self, map_func: Callable[..., Any], label: str) -> tuple[Any, list[Tensor], Callable[..., Stream]]:
        """For a function that gives datasets: their spec, the tensors it needs, and a stream of their streams."""
        function, spec = elements.trace(map_func, self.element_spec, label)
        if not isinstance(spec, elements.DatasetSpec):
            raise TypeError(f"The function given to {label} must return a Dataset, not {spec}")
        return (
            spec.element_spec,
            function.captured,
            lambda scope, stream: map(lambda result: result[0](scope.run), map(scope.caller(function), stream)),
        )

    def flat_map(self, map_func: Callable[..., Any]) -> Dataset:
        spec, tensors, opened = self._nested(map_func, "flat_map")
        return self._then(spec, tensors, lambda scope, stream: streams.chained(opened(scope, stream)))

    def interleave(
        self,
        map_func: Callable[..., Any],
        cycle_length: Any = AUTOTUNE,
        block_length: Any = 1,
        num_parallel_calls: Any = None,
    ) -> Dataset:
        spec, tensors, opened = self._nested(map_func, "interleave")
        cycle, block = whole_number(cycle_length, "cycle_length"), whole_number(block_length, "block_length")
        return self._then(
            spec,
            [*tensors, cycle, block],
            lambda scope, stream: streams.interleaved(
                opened(scope, stream),
                (os.cpu_count() or 1) if scope[cycle] == AUTOTUNE else scope.positive(cycle, "cycle_length"),
                scope.positive(block, "block_length"),
            ),
        )

    def reduce(self, initial_state: Any, reduce_func: Callable[..., Any]) -> Any:
        state_spec, initial = elements.take_apart(initial_state)
        function, result = elements.trace_with_state(reduce_func, state_spec, self.element_spec, "reduce")

        def start(scope: Scope, stream: Stream) -> Stream:
            call = scope.caller(function)
            yield functools.reduce(
                lambda state, element: call(state + element), stream, tuple(scope[tensor] for tensor in initial)
            )

        total = self._then(elements.widened(state_spec, result), initial + function.captured, start)
        return iterators.get_single_element(total)

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        if not isinstance(result := transformation_func(self), Dataset):
            raise TypeError(f"`transformation_func` must return a Dataset. Got {result}.")
        return result

    def options(self) -> Options:
        return Options()

    def with_options(self, options: Options) -> Dataset:
        return self


elements.DatasetSpec.value_type = Dataset


def _yielded(value: Any, spec: TensorSpec) -> np.ndarray:
    try:
        array = string_array(value) if spec.dtype is dtypes.string else np.array(value, spec.dtype.numpy)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"The generator yielded a value that is not {spec.dtype.name}: {error}") from None
    if not shapes.compatible(array.shape, spec.shape.sizes):
        raise ValueError(f"The generator yielded a value of shape {array.shape} where {spec.shape} was expected.")
    return array


def _padded_shape(shape: Any, spec: TensorSpec) -> Tensor:
    if not isinstance(shape, Tensor):
        sizes = shape.as_list() if isinstance(shape, TensorShape) else shape if nest.is_nested(shape) else [shape]
        sizes = [
            getattr(size, "value", size) if not isinstance(size, Tensor) else cast(size, dtypes.int64) for size in sizes
        ]
        shape = whole_number([-1 if size is None else size for size in sizes], "padded_shape")
    target = static_dims(shape)
    if target is not None and spec.shape.rank is not None:
        if len(target) != spec.shape.rank or any(
            None not in pair and pair[0] < pair[1] for pair in zip(target, spec.shape.sizes)
        ):
            raise ValueError(f"The padded shape {shapes.show(target)} does not fit a component of shape {spec.shape}.")
    return shape


def _padding_value(value: Any, spec: TensorSpec) -> Tensor:
    if value is None:
        value = np.array(b"" if spec.dtype is dtypes.string else 0, spec.dtype.numpy)
    tensor = convert(value, name="padding_value", preferred_dtype=spec.dtype)
    if not tensor.shape.is_compatible_with(()):
        raise ValueError(f"Padding value should be a scalar, but is not: {tensor}")
    if tensor.dtype.base_dtype is not spec.dtype:
        raise TypeError(f"Padding value tensor ({tensor}) does not match output type: {spec.dtype}")
    return tensor
