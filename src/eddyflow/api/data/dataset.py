"""Dataset: its sources and transformations. Each adds one of TensorFlow's dataset ops to the graph."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eddyflow.api.data import elements, iterators
from eddyflow.api.data.element_specs import DatasetSpec
from eddyflow.api.data.options import Options
from eddyflow.api.framework.specs import TensorSpec
from eddyflow.api.numerical import random
from eddyflow.data.nodes import AUTOTUNE
from eddyflow.graph import Composite, Dims, Tensor, TensorShape, dtypes, nest, shapes, static_dims, static_value
from eddyflow.graph.element_function import ElementFunction
from eddyflow.graph.errors import OperatorNotAllowedInGraphError
from eddyflow.ops import cast, convert, raw
from eddyflow.ops.build import apply, definition_of
from eddyflow.ops.conversion import string_array


def whole_number(value: Any, name: str) -> Tensor:
    return convert(value, dtypes.int64, name)


def seeds_of(seed: Any) -> list[Tensor]:
    """Two zeros ask for a different order every time."""
    pair = (random.get_seed(0)[0], seed) if hasattr(seed, "graph") else random.get_seed(seed)
    return [whole_number(0 if each is None else each, "seed") for each in pair]


def built(op_type: str, spec: Any, *inputs: Any, **attrs: Any) -> Dataset:
    """The dataset of elements like `spec` that an op gives."""
    declared, sources = definition_of(op_type).spec.attrs, [x for x in nest.flatten(inputs) if isinstance(x, Dataset)]
    attrs.update({name: value for name, value in elements.structure_attrs(spec).items() if name in declared})
    tensors = [[_variant(item) for item in each] if isinstance(each, list) else _variant(each) for each in inputs]
    result = Dataset(spec, apply(op_type, *tensors, **attrs))
    result._sources = sources
    return result


def _variant(value: Any) -> Any:
    return value._variant_tensor if isinstance(value, Dataset) else value


def trace_nested(function: Callable[..., Any], spec: Any, label: str) -> tuple[ElementFunction, Any]:
    """For a function that gives a dataset: the traced function, and the spec of that dataset's elements."""
    traced, result = elements.trace(function, spec, label)
    if not isinstance(result, DatasetSpec):
        raise TypeError(f"The function given to {label} must return a Dataset, not {result}")
    return traced, result.element_spec


class _NotIterable(RuntimeError, OperatorNotAllowedInGraphError):
    """TensorFlow raises the first of these, and the second has AutoGraph convert the caller."""


class Dataset(elements.Structured, Composite):
    """A sequence of elements that all have the structure `element_spec`. Make one with a `from_...` method."""

    def __init__(self, element_spec: Any, variant_tensor: Tensor) -> None:
        self.element_spec, self._variant_tensor = element_spec, variant_tensor
        self._sources: list[Dataset] = []
        self._options = Options()

    def _inputs(self) -> list[Dataset]:
        return self._sources

    def _components(self) -> list[Tensor]:
        return [self._variant_tensor]

    def _with_components(self, tensors: list[Tensor]) -> Dataset:
        return Dataset(self.element_spec, tensors[0])

    def _invariants(self, declared: Any) -> list[Dims]:
        del declared  # A dataset is always one scalar.
        return [()]

    def _either(self, other: Dataset) -> Dataset:
        return Dataset(elements.widened(self.element_spec, other.element_spec), self._variant_tensor)

    def _with_same_elements(self, op_type: str, *inputs: Any, **attrs: Any) -> Dataset:
        return built(op_type, self.element_spec, self, *inputs, **attrs)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} shapes: {self.output_shapes}, types: {self.output_types}>"

    def __iter__(self) -> Any:
        raise _NotIterable(
            "Iterating over a Dataset needs a tf.function or eager mode. Use make_one_shot_iterator().get_next()."
        )

    def _anonymous_iterator(self) -> iterators.Iterator:
        """What a `for` in a tf.function reads."""
        return iterators.anonymous_iterator(self)

    def make_one_shot_iterator(self) -> iterators.Iterator:
        """An iterator that initialises itself when it is first used."""
        return iterators.make_one_shot_iterator(self)

    def make_initializable_iterator(self, shared_name: str | None = None) -> iterators.Iterator:
        """An iterator that starts, or starts again, when its `initializer` runs."""
        return iterators.make_initializable_iterator(self, shared_name)

    # Sources

    @staticmethod
    def from_tensors(tensors: Any) -> Dataset:
        """One element."""
        spec, flat = elements.take_apart(tensors)
        return built("TensorDataset", spec, flat)

    @staticmethod
    def from_tensor_slices(tensors: Any) -> Dataset:
        """The slices of a structure of tensors along their first axis."""
        spec, flat = elements.take_apart(tensors, by_rows=True)
        return built("TensorSliceDataset", elements.unbatched(spec), flat)

    @staticmethod
    def from_sparse_tensor_slices(sparse_tensor: Any) -> Dataset:
        """The indices, values and shape of each row of a SparseTensor."""
        return Dataset.from_tensor_slices(sparse_tensor).map(lambda row: (row.indices, row.values, row.dense_shape))

    @staticmethod
    def from_generator(
        generator: Callable[..., Any], output_types: Any, output_shapes: Any = None, args: Any = None
    ) -> Dataset:
        """What `generator(*args)` yields. It is called anew for each pass, and is not stored in a graph file."""
        if not callable(generator):
            raise TypeError("`generator` must be callable.")
        spec, arguments = elements.from_parts(output_types, output_shapes), [convert(each) for each in args or ()]
        element_of = functools.partial(_yielded_element, spec, nest.flatten(spec))
        return built("PythonGeneratorDataset", spec, arguments, items=generator, convert=element_of)

    @staticmethod
    def range(*args: Any) -> Dataset:
        """The int64 numbers of Python's `range`."""
        if not 1 <= len(args) <= 3:
            raise ValueError(f"Dataset.range takes one to three arguments, not {args}")
        bounds = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
        return built(
            "RangeDataset", TensorSpec((), dtypes.int64), *map(whole_number, bounds, ("start", "stop", "step"))
        )

    @staticmethod
    def zip(datasets: Any) -> Dataset:
        """One element of each dataset in a tuple or dict, until one of them ends."""
        parts = nest.flatten(datasets)
        if isinstance(datasets, list) or not all(isinstance(part, Dataset) for part in parts):
            raise TypeError("Dataset.zip takes its datasets in a tuple or a dict.")
        return built("ZipDataset", nest.map_structure(lambda part: part.element_spec, datasets), parts)

    @staticmethod
    def list_files(file_pattern: Any, shuffle: bool | None = None, seed: Any = None) -> Dataset:
        """The names of the files that match, shuffled unless `shuffle` is False."""
        names = raw.MatchingFiles(file_pattern)
        count = raw.Size(names, out_type=dtypes.int64)
        with names.graph.control_dependencies([raw.Assert(count > 0, ["No files matched pattern:", file_pattern])]):
            files = Dataset.from_tensor_slices(raw.Identity(names))
        return files.shuffle(raw.Maximum(count, 1), seed) if shuffle or shuffle is None else files

    # Choosing and ordering elements

    def repeat(self, count: Any = None) -> Dataset:
        """The elements `count` times over, or for ever."""
        return self._with_same_elements("RepeatDataset", whole_number(-1 if count is None else count, "count"))

    def shuffle(self, buffer_size: Any, seed: Any = None, reshuffle_each_iteration: bool | None = None) -> Dataset:
        """Each element drawn at random from the next `buffer_size`. A seed gives TensorFlow's order."""
        size, reshuffles = whole_number(buffer_size, "buffer_size"), reshuffle_each_iteration in (None, True)
        return self._with_same_elements("ShuffleDataset", size, *seeds_of(seed), reshuffle_each_iteration=reshuffles)

    def take(self, count: Any) -> Dataset:
        """The first `count` elements, or all if that is negative."""
        return self._with_same_elements("TakeDataset", whole_number(count, "count"))

    def skip(self, count: Any) -> Dataset:
        """The elements after the first `count`, or none if that is negative."""
        return self._with_same_elements("SkipDataset", whole_number(count, "count"))

    def shard(self, num_shards: Any, index: Any) -> Dataset:
        """The elements whose position leaves `index` when divided by `num_shards`."""
        count, index = whole_number(num_shards, "num_shards"), whole_number(index, "index")
        return self._with_same_elements("ShardDataset", count, index)

    def cache(self, filename: Any = "") -> Dataset:
        """Keep the elements, in memory or in files that start with `filename`, once a pass has read them all."""
        name = os.fspath(filename) if isinstance(filename, os.PathLike) else filename
        return self._with_same_elements("CacheDataset", convert(name, dtypes.string, "filename"))

    def prefetch(self, buffer_size: Any) -> Dataset:
        """Compute up to `buffer_size` elements ahead in another thread, unless they depend on variables or queues."""
        size = whole_number(AUTOTUNE if buffer_size is None else buffer_size, "buffer_size")
        return self._with_same_elements("PrefetchDataset", size)

    def concatenate(self, dataset: Dataset) -> Dataset:
        """These elements, and then those of `dataset`."""
        return built("ConcatenateDataset", elements.widened(self.element_spec, dataset.element_spec), self, dataset)

    def enumerate(self, start: Any = 0) -> Dataset:
        """Pairs of a count from `start` and an element."""
        return Dataset.zip((Dataset.range(start, dtypes.int64.max), self))

    # Grouping elements

    def batch(self, batch_size: Any, drop_remainder: Any = False) -> Dataset:
        """Consecutive elements, stacked."""
        size, whole, known_size = batch_arguments(batch_size, drop_remainder)
        return built("BatchDatasetV2", elements.batched(self.element_spec, known_size), self, size, whole)

    def padded_batch(
        self, batch_size: Any, padded_shapes: Any, padding_values: Any = None, drop_remainder: Any = False
    ) -> Dataset:
        """Consecutive elements, padded and stacked. An unknown size becomes the largest in the batch."""
        spec, leaves = self.element_spec, nest.flatten(self.element_spec)
        if not elements.is_dense(spec):
            raise TypeError("padded_batch cannot pad sparse tensors or other composite ones.")
        size, whole, known_size = batch_arguments(batch_size, drop_remainder)
        targets = list(map(_padded_shape, nest.flatten_up_to(spec, padded_shapes), leaves))
        given = [None] * len(leaves) if padding_values is None else nest.flatten_up_to(spec, padding_values)
        padded = [TensorSpec(static_dims(target), leaf.dtype) for target, leaf in zip(targets, leaves)]
        result = elements.batched(nest.pack_sequence_as(spec, padded), known_size)
        return built(
            "PaddedBatchDatasetV2", result, self, size, targets, list(map(_padding_value, given, leaves)), whole
        )

    def unbatch(self) -> Dataset:
        """The slices of each element along its first axis."""
        spec, source = elements.unbatched(self.element_spec), self
        if not elements.is_dense(spec):
            function, _ = elements.trace(lambda element: element, (self.element_spec,), "unbatch", by_rows=True)
            source = self._with_same_elements("MapDataset", function.captured, f=function)
        return built("UnbatchDataset", spec, source)

    def window(self, size: Any, shift: Any = None, stride: Any = 1, drop_remainder: Any = False) -> Dataset:
        """Datasets of `size` elements that are `stride` apart, one for each part. Windows start `shift` apart."""
        numbers = map(whole_number, (size, size if shift is None else shift, stride), ("size", "shift", "stride"))
        spec = nest.map_structure(DatasetSpec, self.element_spec)
        return built("WindowDataset", spec, self, *numbers, convert(drop_remainder, dtypes.bool, "drop_remainder"))

    # Functions of elements

    def map(self, map_func: Callable[..., Any], num_parallel_calls: Any = None) -> Dataset:
        """What `map_func` makes of each element. Order is kept, and a stateful `py_func` runs one call at a time."""
        function, spec = elements.trace(map_func, self.element_spec, "map")
        if num_parallel_calls is None:
            return built("MapDataset", spec, self, function.captured, f=function)
        calls = cast(num_parallel_calls, dtypes.int32, "num_parallel_calls")
        return built("ParallelMapDataset", spec, self, function.captured, calls, f=function)

    def filter(self, predicate: Callable[..., Any]) -> Dataset:
        """The elements for which `predicate` holds."""
        function = elements.trace_scalar(predicate, self.element_spec, "filter", dtypes.bool)
        return self._with_same_elements("FilterDataset", function.captured, predicate=function)

    map_with_legacy_function, filter_with_legacy_function = map, filter

    def flat_map(self, map_func: Callable[..., Any]) -> Dataset:
        """The elements of the dataset that `map_func` makes of each element, one dataset after another."""
        function, spec = trace_nested(map_func, self.element_spec, "flat_map")
        return built("FlatMapDataset", spec, self, function.captured, f=function)

    def interleave(
        self,
        map_func: Callable[..., Any],
        cycle_length: Any = AUTOTUNE,
        block_length: Any = 1,
        num_parallel_calls: Any = None,
    ) -> Dataset:
        """As `flat_map`, but taking `block_length` elements in turn from each of `cycle_length` datasets."""
        function, spec = trace_nested(map_func, self.element_spec, "interleave")
        inputs = [self, function.captured, *map(whole_number, (cycle_length, block_length), ("cycle", "block"))]
        if num_parallel_calls is None:
            return built("InterleaveDataset", spec, *inputs, f=function)
        calls = cast(num_parallel_calls, dtypes.int64, "num_parallel_calls")
        return built("ParallelInterleaveDatasetV2", spec, *inputs, calls, f=function)

    def reduce(self, initial_state: Any, reduce_func: Callable[..., Any]) -> Any:
        """The state after `state = reduce_func(state, element)` for every element."""
        state_spec, initial = elements.take_apart(initial_state)
        function, result = elements.trace_with_state(reduce_func, state_spec, self.element_spec, "reduce")
        spec = elements.widened(state_spec, result)
        attrs = elements.structure_attrs(spec)
        return elements.assemble(
            spec, raw.ReduceDataset(self._variant_tensor, initial, function.captured, f=function, **attrs)
        )

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        """`transformation_func(self)`, so that other transformations can stand in a chain of calls."""
        if not isinstance(result := transformation_func(self), Dataset):
            raise TypeError(f"`transformation_func` must return a Dataset. Got {result}.")
        return result

    def options(self) -> Options:
        """The options given to this dataset and to those that it is made from."""
        return functools.reduce(Options.merge, [*(each.options() for each in self._sources), self._options], Options())

    def with_options(self, options: Options) -> Dataset:
        """The same dataset with further options, which are hints that change nothing here."""
        result = Dataset(self.element_spec, self._variant_tensor)
        result._sources, result._options = [self], options
        return result


DatasetSpec.value_type = Dataset


def batch_arguments(batch_size: Any, drop_remainder: Any) -> tuple[Tensor, Tensor, int | None]:
    """The two tensors, and the size of every batch if that is known."""
    size, whole = whole_number(batch_size, "batch_size"), convert(drop_remainder, dtypes.bool, "drop_remainder")
    return size, whole, static_value(size) if static_value(whole) else None


def _yielded_element(spec: Any, leaves: Sequence[TensorSpec], item: Any) -> tuple[np.ndarray, ...]:
    return tuple(map(_yielded, nest.flatten_up_to(spec, item), leaves))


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
        raise ValueError(f"Only a scalar can serve as padding, not {tensor}")
    if tensor.dtype.base_dtype is not spec.dtype:
        raise TypeError(f"Elements of dtype {spec.dtype} cannot be padded with {tensor}.")
    return tensor
