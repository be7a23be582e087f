"""`tf.data.experimental` and `tf.contrib.data`. Most of these return a function for `Dataset.apply`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from eddyflow.api.data import elements
from eddyflow.api.data.dataset import Dataset, seeds_of, whole_number
from eddyflow.api.framework.specs import SparseTensorSpec, TensorSpec
from eddyflow.api.io import parsing
from eddyflow.api.numerical.random import stateless_categorical
from eddyflow.graph import Tensor, TensorShape, dtypes, nest, static_dims
from eddyflow.io_ops import streams
from eddyflow.io_ops.datasets import Scope
from eddyflow.io_ops.draws import random_words
from eddyflow.io_ops.streams import Stream
from eddyflow.ops import cast, convert, raw

Transformation = Callable[[Dataset], Dataset]
_KEY = TensorSpec((), dtypes.int64)
_PRIOR_COUNT = 10  # What each class starts from when resampling, so that the first elements do not sway it.


def Counter(start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64) -> Dataset:
    first, step = convert(start, dtype), convert(step, dtype)
    return Dataset(
        TensorSpec((), dtype),
        [first, step],
        lambda scope: (
            (np.array(value, first.dtype.numpy),) for value in itertools.count(scope[first].item(), scope[step].item())
        ),
    )


def RandomDataset(seed: Any = None) -> Dataset:
    seeds = seeds_of(seed)
    return Dataset(
        _KEY,
        seeds,
        lambda scope: ((np.array(word, np.int64),) for word in random_words(*(int(scope[each]) for each in seeds))),
    )


def choose_from_datasets(datasets: Sequence[Dataset], choice_dataset: Dataset) -> Dataset:
    if not _KEY.is_compatible_with(choice_dataset.element_spec):
        raise TypeError("`choice_dataset` must be a dataset of scalar int64 tensors.")
    spec = datasets[0].element_spec
    for dataset in datasets:
        spec = elements.widened(spec, dataset.element_spec)
    tensors = [tensor for each in datasets for tensor in each._tensors]
    return choice_dataset._then(
        spec,
        tensors,
        lambda scope, choices: streams.chosen(
            [each._elements(scope) for each in datasets], map(lambda choice: int(choice[0]), choices)
        ),
    )


def sample_from_datasets(datasets: Sequence[Dataset], weights: Any = None, seed: Any = None) -> Dataset:
    if not isinstance(weights, Dataset):
        weights = convert([1.0] * len(datasets) if weights is None else weights, name="weights")
        if not weights.shape.is_compatible_with([len(datasets)]):
            raise ValueError("`weights` must be a vector of length `len(datasets)`.")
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
    return lambda dataset: dataset.map(map_func).batch(batch_size, drop_remainder)


def shuffle_and_repeat(buffer_size: Any, count: Any = None, seed: Any = None) -> Transformation:
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def parallel_interleave(
    map_func: Callable[..., Any],
    cycle_length: Any,
    block_length: Any = 1,
    sloppy: Any = False,
    buffer_output_elements: Any = None,
    prefetch_input_elements: Any = None,
) -> Transformation:
    return lambda dataset: dataset.interleave(map_func, cycle_length, block_length)


def batch_and_drop_remainder(batch_size: Any) -> Transformation:
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(batch_size: Any, padded_shapes: Any, padding_values: Any = None) -> Transformation:
    return lambda dataset: dataset.padded_batch(batch_size, padded_shapes, padding_values, drop_remainder=True)


def sliding_window_batch(
    window_size: Any, stride: Any = None, window_shift: Any = None, window_stride: Any = 1
) -> Transformation:
    def apply(dataset: Dataset) -> Dataset:
        shift = next((each for each in (window_shift, stride) if each is not None), 1)
        return dataset.window(window_size, shift, window_stride, drop_remainder=True).flat_map(
            lambda *parts: Dataset.zip(nest.pack_sequence_as(dataset.element_spec, nest.flatten(parts))).batch(
                window_size, drop_remainder=True
            )
        )

    return apply


def enumerate_dataset(start: Any = 0) -> Transformation:
    return lambda dataset: dataset.enumerate(start)


def unbatch() -> Transformation:
    return Dataset.unbatch


def ignore_errors() -> Transformation:
    return Dataset._without_errors


def prefetch_to_device(device: Any, buffer_size: Any = None) -> Transformation:
    return lambda dataset: dataset


def copy_to_device(target_device: Any, source_device: Any = None) -> Transformation:
    return prefetch_to_device(target_device)


def parse_example_dataset(features: dict[str, Any], num_parallel_calls: Any = 1) -> Transformation:
    return lambda dataset: dataset.map(lambda batch: parsing.parse_example(batch, features))


def assert_element_shape(expected_shapes: Any) -> Transformation:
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
    def start(scope: Scope, stream: Stream) -> Stream:
        seen: set[bytes] = set()

        def is_new(element: tuple[Any, ...]) -> bool:
            count = len(seen)
            seen.add(element[0].item() if element[0].dtype == object else element[0].tobytes())
            return len(seen) > count

        return filter(is_new, stream)

    def apply(dataset: Dataset) -> Dataset:
        if dataset.output_types not in (dtypes.int32, dtypes.int64, dtypes.string):
            raise TypeError("unique() takes a dataset of one int32, int64 or string component.")
        return dataset._then(dataset.element_spec, [], start)

    return apply


def take_while(predicate: Callable[..., Any]) -> Transformation:
    def apply(dataset: Dataset) -> Dataset:
        function = elements.trace_scalar(predicate, dataset.element_spec, "take_while", dtypes.bool)

        def start(scope: Scope, stream: Stream) -> Stream:
            call = scope.caller(function)
            return itertools.takewhile(lambda element: call(element)[0].item(), stream)

        return dataset._then(dataset.element_spec, function.captured, start)

    return apply


def scan(initial_state: Any, scan_func: Callable[..., Any]) -> Transformation:
    def state_of(result: Any) -> Any:
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError("The scan function must return a pair: the new state and the output.")
        return result[0]

    def apply(dataset: Dataset) -> Dataset:
        spec, initial = elements.take_apart(initial_state)
        function, result = elements.trace_with_state(scan_func, spec, dataset.element_spec, "scan", state_of)

        def start(scope: Scope, stream: Stream) -> Stream:
            state, call = [scope[tensor] for tensor in initial], scope.caller(function)

            def step(element: tuple[Any, ...]) -> tuple[Any, ...]:
                results = call([*state, *element])
                state[:] = streams.frozen_element(results[: len(state)])
                return results[len(state) :]

            return map(step, stream)

        return dataset._then(result[1], initial + function.captured, start)

    return apply


def rejection_resample(
    class_func: Callable[..., Any], target_dist: Any, initial_dist: Any = None, seed: Any = None
) -> Transformation:
    """Pairs of a class and an element, thinned to `target_dist`. Without `initial_dist`, classes are counted."""

    def apply(dataset: Dataset) -> Dataset:
        classes, seeds = dataset.map(class_func), seeds_of(seed)
        target = convert(target_dist)
        given = [] if initial_dist is None else [convert(initial_dist)]

        def start(scope: Scope, stream: Stream) -> Stream:
            words = random_words(*(int(scope[each]) for each in seeds))
            seen = np.array(scope[given[0]] if given else np.full(len(scope[target]), _PRIOR_COUNT), float)

            def is_kept(element: tuple[Any, ...]) -> bool:
                label = int(element[0])
                if not 0 <= label < len(seen):
                    raise ValueError(f"The class {label} is not in [0, {len(seen)})")
                if not given:
                    seen[label] += 1
                wanted = np.divide(scope[target], seen, np.zeros_like(seen), where=seen > 0)
                return next(words) / 2**32 * wanted.max() < wanted[label]

            return filter(is_kept, stream)

        pairs = Dataset.zip((classes, dataset))
        return pairs._then(pairs.element_spec, [target, *given, *seeds], start)

    return apply


def reduce_dataset(dataset: Dataset, reducer: Reducer) -> Any:
    return reducer.finalize_func(dataset.reduce(reducer.init_func(convert(0, dtypes.int64)), reducer.reduce_func))


def _grouped(dataset: Dataset, key_func: Callable[..., Any], size_func: Callable[..., Any]) -> Dataset:
    """Pairs of a key and a dataset of elements that have it."""
    key = elements.trace_scalar(
        lambda *args: whole_number(key_func(*args), "key"), dataset.element_spec, "key_func", dtypes.int64
    )
    size = elements.trace_scalar(lambda key: whole_number(size_func(key), "size"), _KEY, "window_size", dtypes.int64)

    def start(scope: Scope, stream: Stream) -> Stream:
        key_of, size_of = scope.caller(key), scope.caller(size)
        groups = streams.grouped(
            stream,
            lambda element: int(key_of(element)[0]),
            lambda number: int(size_of([np.array(number, np.int64)])[0]),
        )
        return map(lambda group: (np.array(group[0], np.int64), streams.replay(group[1])), groups)

    return dataset._then((_KEY, elements.DatasetSpec(dataset.element_spec)), key.captured + size.captured, start)


def group_by_window(
    key_func: Callable[..., Any],
    reduce_func: Callable[..., Any],
    window_size: Any = None,
    window_size_func: Callable[..., Any] | None = None,
) -> Transformation:
    if (window_size is None) == (window_size_func is None):
        raise ValueError("Must pass either window_size or window_size_func.")
    size_func = window_size_func or (lambda _: window_size)
    return lambda dataset: _grouped(dataset, key_func, size_func).flat_map(reduce_func)


class Reducer(NamedTuple):
    init_func: Callable[..., Any]
    reduce_func: Callable[..., Any]
    finalize_func: Callable[..., Any]


def group_by_reducer(key_func: Callable[..., Any], reducer: Reducer) -> Transformation:
    return lambda dataset: (
        _grouped(dataset, key_func, lambda _: dtypes.int64.max)
        .map(lambda key, group: group.reduce(reducer.init_func(key), reducer.reduce_func))
        .map(reducer.finalize_func)
    )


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
    if len(bucket_batch_sizes) != len(bucket_boundaries) + 1:
        raise ValueError("len(bucket_batch_sizes) must equal len(bucket_boundaries) + 1")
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
    def apply(dataset: Dataset) -> Dataset:
        limits = whole_number(
            [-1 if size is None else size for size in row_shape] if isinstance(row_shape, (list, tuple)) else row_shape,
            "row_shape",
        )
        tensors, _, cut = dataset._chunks(batch_size, False)

        def merged(rows: list[Any], sizes: list[int]) -> tuple[Any, ...]:
            present = streams.padded([np.ones(row.shape, bool) for (row,) in rows], sizes, False)
            return np.argwhere(present), np.concatenate([row.ravel() for (row,) in rows]), np.array(present.shape)

        spec = SparseTensorSpec(TensorShape([None]).concatenate(static_dims(limits)), dataset.output_types)
        return dataset._then(
            spec,
            [*tensors, limits],
            lambda scope, stream: map(merged, cut(scope, stream), itertools.repeat(scope[limits].tolist())),
        )

    return apply
