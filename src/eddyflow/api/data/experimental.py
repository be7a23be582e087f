"""`tf.data.experimental` and `tf.contrib.data`. Most of these return a function for `Dataset.apply`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from eddyflow.api.autograph.conversion import where_needed
from eddyflow.api.data import elements
from eddyflow.api.data.dataset import AUTOTUNE, Dataset, batch_arguments, built, seeds_of, trace_nested, whole_number
from eddyflow.api.data.element_specs import DatasetSpec
from eddyflow.api.framework.specs import SparseTensorSpec, TensorSpec
from eddyflow.api.io import parsing
from eddyflow.api.numerical.random import stateless_categorical
from eddyflow.data.rewrites import INFINITE, UNKNOWN
from eddyflow.graph import Tensor, TensorShape, dtypes, nest, static_dims
from eddyflow.graph.element_function import ElementFunction
from eddyflow.ops import cast, convert, raw

INFINITE_CARDINALITY, UNKNOWN_CARDINALITY = INFINITE, UNKNOWN
Transformation = Callable[[Dataset], Dataset]
_KEY = TensorSpec((), dtypes.int64)
_PRIOR_COUNT = 10  # What each class starts from when resampling, so that the first elements do not sway it.


def Counter(start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64) -> Dataset:
    """The endless numbers from `start`, `step` apart."""
    first, step = convert(start, dtype), convert(step, dtype)
    return Dataset.from_tensors(0).repeat().enumerate().map(lambda number, _: first + cast(number, dtype) * step)


def RandomDataset(seed: Any = None) -> Dataset:
    """Endless random int64 numbers below 2**32."""
    return built("RandomDataset", _KEY, *seeds_of(seed))


def cardinality(dataset: Dataset) -> Tensor:
    """The number of elements, or INFINITE_CARDINALITY, or UNKNOWN_CARDINALITY if only reading them would tell."""
    return raw.DatasetCardinality(dataset._variant_tensor)


def to_variant(dataset: Dataset) -> Tensor:
    """The variant tensor that holds `dataset`."""
    return dataset._variant_tensor


def from_variant(variant: Tensor, structure: Any) -> Dataset:
    """The dataset that a variant tensor holds, with elements like `structure`."""
    return Dataset(structure, variant)


def choose_from_datasets(datasets: Sequence[Dataset], choice_dataset: Dataset) -> Dataset:
    """For each choice, the next element of that dataset, unless it has ended."""
    if not _KEY.is_compatible_with(choice_dataset.element_spec):
        raise TypeError("Each element of `choice_dataset` has to be one int64 scalar.")
    spec = functools.reduce(elements.widened, [dataset.element_spec for dataset in datasets])
    return built("DirectedInterleaveDataset", spec, choice_dataset, list(datasets))


def sample_from_datasets(datasets: Sequence[Dataset], weights: Any = None, seed: Any = None) -> Dataset:
    """Elements of the datasets, picked at random by `weights`, until all have ended."""
    if not isinstance(weights, Dataset):
        weights = convert([1.0] * len(datasets) if weights is None else weights, name="weights")
        if not weights.shape.is_compatible_with([len(datasets)]):
            raise ValueError("`weights` needs one number for each dataset.")
        weights = Dataset.from_tensors(weights).repeat()

    def choice(shares: Tensor, key: Tensor) -> Tensor:
        return stateless_categorical(raw.Log(shares)[None], 1, key)[0, 0]

    return choose_from_datasets(datasets, Dataset.zip((weights, RandomDataset(seed).batch(2))).map(choice))


def map_and_batch(
    map_func: Callable[..., Any],
    batch_size: Any,
    num_parallel_batches: Any = None,
    drop_remainder: Any = False,
    num_parallel_calls: Any = None,
) -> Transformation:
    """A parallel `map` followed by `batch`."""
    if num_parallel_batches is not None and num_parallel_calls is not None:
        raise ValueError("Give `num_parallel_batches` or `num_parallel_calls`, and leave the other out.")
    calls = AUTOTUNE if num_parallel_calls is None else num_parallel_calls

    def apply(dataset: Dataset) -> Dataset:
        function, spec = elements.trace(map_func, dataset.element_spec, "map_and_batch")
        size, whole, known_size = batch_arguments(batch_size, drop_remainder)
        inputs = dataset, function.captured, size, cast(calls, dtypes.int64), whole
        return built(
            "MapAndBatchDataset", elements.batched(spec, known_size), *inputs, f=function, preserve_cardinality=True
        )

    return apply


def shuffle_and_repeat(buffer_size: Any, count: Any = None, seed: Any = None) -> Transformation:
    """`shuffle` followed by `repeat`."""
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def parallel_interleave(
    map_func: Callable[..., Any],
    cycle_length: Any,
    block_length: Any = 1,
    sloppy: Any = False,
    buffer_output_elements: Any = None,
    prefetch_input_elements: Any = None,
) -> Transformation:
    """`interleave`, always in its defined order."""
    del sloppy, buffer_output_elements, prefetch_input_elements  # Hints: the defined order is always allowed.
    return lambda dataset: dataset.interleave(map_func, cycle_length, block_length)


def batch_and_drop_remainder(batch_size: Any) -> Transformation:
    """`batch` without a last short batch."""
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(batch_size: Any, padded_shapes: Any, padding_values: Any = None) -> Transformation:
    """`padded_batch` without a last short batch."""
    return lambda dataset: dataset.padded_batch(batch_size, padded_shapes, padding_values, drop_remainder=True)


def sliding_window_batch(
    window_size: Any, stride: Any = None, window_shift: Any = None, window_stride: Any = 1
) -> Transformation:
    """Whole windows of the elements, stacked."""

    def apply(dataset: Dataset) -> Dataset:
        shift = next((each for each in (window_shift, stride) if each is not None), 1)
        return dataset.window(window_size, shift, window_stride, drop_remainder=True).flat_map(
            lambda *parts: Dataset.zip(nest.pack_sequence_as(dataset.element_spec, nest.flatten(parts))).batch(
                window_size, drop_remainder=True
            )
        )

    return apply


def enumerate_dataset(start: Any = 0) -> Transformation:
    """Pairs of a count from `start` and an element."""
    return lambda dataset: dataset.enumerate(start)


def unbatch() -> Transformation:
    """The slices of each element along its first axis."""
    return Dataset.unbatch


def ignore_errors() -> Transformation:
    """Leave out the elements that fail."""
    return lambda dataset: built("IgnoreErrorsDataset", dataset.element_spec, dataset)


def prefetch_to_device(device: Any, buffer_size: Any = None) -> Transformation:
    """`prefetch`."""
    del device  # Pipelines run on the CPU.
    return lambda dataset: dataset.prefetch(buffer_size)


def copy_to_device(target_device: Any, source_device: Any = None) -> Transformation:
    """Leave the dataset as it is."""
    del target_device, source_device  # Pipelines run on the CPU.
    return lambda dataset: dataset


def parse_example_dataset(features: dict[str, Any], num_parallel_calls: Any = 1) -> Transformation:
    """`parse_example` on each batch of records."""
    return lambda dataset: dataset.map(lambda batch: parsing.parse_example(batch, features), num_parallel_calls)


def assert_element_shape(expected_shapes: Any) -> Transformation:
    """Check the shapes of each element, and make them static."""

    def apply(dataset: Dataset) -> Dataset:
        spec = dataset.element_spec
        return dataset.map(
            lambda *parts: nest.pack_sequence_as(
                spec,
                [
                    raw.EnsureShape(tensor, shape=shape)
                    for tensor, shape in zip(nest.flatten(parts), nest.flatten_up_to(spec, expected_shapes))
                ],
            )
        )

    return apply


def unique() -> Transformation:
    """Leave out the elements that have come before."""

    def apply(dataset: Dataset) -> Dataset:
        if dataset.output_types not in (dtypes.int32, dtypes.int64, dtypes.string):
            raise TypeError("unique() takes a dataset of one int32, int64 or string component.")
        return built("UniqueDataset", dataset.element_spec, dataset)

    return apply


def take_while(predicate: Callable[..., Any]) -> Transformation:
    """The elements before the first for which `predicate` does not hold."""

    def apply(dataset: Dataset) -> Dataset:
        function = elements.trace_scalar(predicate, dataset.element_spec, "take_while", dtypes.bool)
        return built("TakeWhileDataset", dataset.element_spec, dataset, function.captured, predicate=function)

    return apply


def scan(initial_state: Any, scan_func: Callable[..., Any]) -> Transformation:
    """The outputs of `state, output = scan_func(state, element)`."""

    def state_of(result: Any) -> Any:
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError("`scan_func` has to return two things: the new state and the output.")
        return result[0]

    def apply(dataset: Dataset) -> Dataset:
        spec, initial = elements.take_apart(initial_state)
        function, result = elements.trace_with_state(scan_func, spec, dataset.element_spec, "scan", state_of)
        return built(
            "ScanDataset", result[1], dataset, initial, function.captured, f=function, preserve_cardinality=True
        )

    return apply


def rejection_resample(
    class_func: Callable[..., Any], target_dist: Any, initial_dist: Any = None, seed: Any = None
) -> Transformation:
    """Pairs of a class and an element, thinned to `target_dist`. Without `initial_dist`, classes are counted."""

    def apply(dataset: Dataset) -> Dataset:
        target = cast(target_dist, dtypes.float64)
        prior = raw.Fill(raw.Shape(target), np.float64(_PRIOR_COUNT))

        def judge(seen: Tensor, item: tuple[Any, ...]) -> tuple[Any, ...]:
            label, element, word = item
            if initial_dist is None:
                seen = raw.TensorScatterAdd(seen, raw.Reshape(label, [1, 1]), np.ones(1))
            wanted = raw.DivNoNan(target, seen)
            is_kept = cast(word, dtypes.float64) / 2**32 * raw.Max(wanted, 0) < raw.GatherV2(wanted, label, 0)
            return seen, (is_kept, (label, element))

        judging = scan(prior if initial_dist is None else cast(initial_dist, dtypes.float64), judge)
        judged = Dataset.zip((dataset.map(class_func), dataset, RandomDataset(seed))).apply(judging)
        return judged.filter(lambda is_kept, _: is_kept).map(lambda _, pair: pair)

    return apply


def reduce_dataset(dataset: Dataset, reducer: Reducer) -> Any:
    """What `reducer` makes of all the elements."""
    return reducer.finalize_func(dataset.reduce(reducer.init_func(convert(0, dtypes.int64)), reducer.reduce_func))


def _traced_number(function: Callable[..., Any], spec: Any, label: str) -> ElementFunction:
    return elements.trace_scalar(
        lambda *args: whole_number(where_needed(function)(*args), label), spec, label, dtypes.int64
    )


def _with_functions(op_type: str, spec: Any, dataset: Dataset, **functions: ElementFunction) -> Dataset:
    return built(op_type, spec, dataset, *(function.captured for function in functions.values()), **functions)


def group_by_window(
    key_func: Callable[..., Any],
    reduce_func: Callable[..., Any],
    window_size: Any = None,
    window_size_func: Callable[..., Any] | None = None,
) -> Transformation:
    """The elements of `reduce_func(key, window)`, for each window of elements with one key as it fills up."""
    if (window_size is None) == (window_size_func is None):
        raise ValueError("Must pass either window_size or window_size_func.")
    size_func = window_size_func or (lambda _: window_size)

    def apply(dataset: Dataset) -> Dataset:
        key = _traced_number(key_func, dataset.element_spec, "key_func")
        reduce, spec = trace_nested(reduce_func, (_KEY, DatasetSpec(dataset.element_spec)), "reduce_func")
        size = _traced_number(size_func, _KEY, "window_size")
        functions = {"key_func": key, "reduce_func": reduce, "window_size_func": size}
        return _with_functions("GroupByWindowDataset", spec, dataset, **functions)

    return apply


class Reducer(NamedTuple):
    """The functions that start a state from a key, add an element to it, and make a result of it."""

    init_func: Callable[..., Any]
    reduce_func: Callable[..., Any]
    finalize_func: Callable[..., Any]


def group_by_reducer(key_func: Callable[..., Any], reducer: Reducer) -> Transformation:
    """What `reducer` makes of the elements with each key, in the order of the keys."""

    def apply(dataset: Dataset) -> Dataset:
        key = _traced_number(key_func, dataset.element_spec, "key_func")
        initial, first_state = elements.trace(reducer.init_func, _KEY, "init_func")
        reduce, state = elements.trace_with_state(reducer.reduce_func, first_state, dataset.element_spec, "reduce_func")
        finalize, spec = elements.trace(reducer.finalize_func, elements.widened(first_state, state), "finalize_func")
        functions = {"key_func": key, "init_func": initial, "reduce_func": reduce, "finalize_func": finalize}
        return _with_functions("GroupByReducerDataset", spec, dataset, **functions)

    return apply


def bucket_by_sequence_length(
    element_length_func: Callable[..., Any],
    bucket_boundaries: Sequence[int],
    bucket_batch_sizes: Sequence[int],
    padded_shapes: Any = None,
    padding_values: Any = None,
    pad_to_bucket_boundary: bool = False,
    no_padding: bool = False,
    drop_remainder: bool = False,
) -> Transformation:
    """Padded batches of elements whose lengths lie between the same two boundaries."""
    if len(bucket_batch_sizes) != len(bucket_boundaries) + 1:
        raise ValueError("`bucket_batch_sizes` needs exactly one entry more than `bucket_boundaries`.")
    boundaries = np.array(bucket_boundaries, np.int64)

    def bucket(*element: Any) -> Tensor:
        return raw.Sum(cast(cast(element_length_func(*element), dtypes.int64) >= boundaries, dtypes.int64), 0)

    def batch_size(key: Tensor) -> Tensor:
        return raw.GatherV2(np.array(bucket_batch_sizes, np.int64), key, 0)

    def batch(key: Tensor, group: Dataset) -> Dataset:
        if no_padding:
            return group.batch(batch_size(key), drop_remainder)
        length = raw.GatherV2(boundaries - 1, key, 0) if pad_to_bucket_boundary else None
        spec = group.element_spec
        targets = [
            [length if size is None else size for size in TensorShape(shape).as_list()]
            for shape in nest.flatten_up_to(spec, padded_shapes or group.output_shapes)
        ]
        return group.padded_batch(batch_size(key), nest.pack_sequence_as(spec, targets), padding_values, drop_remainder)

    return group_by_window(bucket, batch, window_size_func=batch_size)


def dense_to_sparse_batch(batch_size: Any, row_shape: Any) -> Transformation:
    """Consecutive dense elements as the rows of a SparseTensor."""

    def apply(dataset: Dataset) -> Dataset:
        limits = whole_number(
            [-1 if size is None else size for size in row_shape] if isinstance(row_shape, (list, tuple)) else row_shape,
            "row_shape",
        )
        if not isinstance(dataset.output_types, dtypes.DType):
            raise TypeError("dense_to_sparse_batch takes a dataset whose elements are single tensors.")
        spec = SparseTensorSpec(TensorShape([None]).concatenate(static_dims(limits)), dataset.output_types)
        return built("DenseToSparseBatchDataset", spec, dataset, whole_number(batch_size, "batch_size"), limits)

    return apply
