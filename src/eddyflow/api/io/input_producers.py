"""Input producers and `tf.train.batch`: queues that come with their runners."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from eddyflow.api.array.sparse_tensor import SparseTensor, convert_to_tensor_or_sparse_tensor
from eddyflow.api.control_flow import branches
from eddyflow.api.framework import graphs
from eddyflow.api.io import queues
from eddyflow.api.io.queue_runners import QueueRunner, add_queue_runner
from eddyflow.api.numerical import random
from eddyflow.api.state import assign
from eddyflow.api.state.variables import Variable
from eddyflow.api.summary import summaries
from eddyflow.graph import GraphKeys, Tensor, TensorShape, dtypes, name_scope, nest
from eddyflow.ops import cast, constant, convert, raw


def _local_variable(value: Tensor, name: str, **options: Any) -> Any:
    return Variable(value, name=name, trainable=False, collections=[GraphKeys.LOCAL_VARIABLES], **options)


def match_filenames_once(pattern: Any, name: str | None = None) -> Any:
    """A local variable that holds the paths that match `pattern` when it is initialised."""
    with name_scope(name, "matching_filenames", [pattern]) as scope:
        return _local_variable(raw.MatchingFiles(pattern), scope, validate_shape=False)


def limit_epochs(tensor: Any, num_epochs: int | None = None, name: str | None = None) -> Tensor:
    """The value of `tensor` for `num_epochs` evaluations, and then an OutOfRangeError."""
    if num_epochs is None:
        return tensor
    if num_epochs <= 0:
        raise ValueError(f"num_epochs must be > 0 not {num_epochs}.")
    with name_scope(name, "limit_epochs", [tensor]) as scope:
        epochs = _local_variable(constant(0, dtypes.int64), "epochs")
        with graphs.control_dependencies([assign.count_up_to(epochs, num_epochs)]):
            return raw.Identity(tensor, name=scope)


def _fill(
    queue: queues.QueueBase, enqueue_ops: list[Any], tag: str | None, capacity: int, floor: int = 0, **options: Any
) -> None:
    add_queue_runner(QueueRunner(queue, enqueue_ops, **options))
    if tag is not None:
        summaries.scalar(tag, cast(raw.Maximum(queue.size() - floor, 0), dtypes.float32) / (capacity - floor))


def input_producer(
    input_tensor: Any,
    element_shape: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    summary_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> queues.FIFOQueue:
    """A queue that a queue runner fills with the rows of a tensor, epoch after epoch."""
    with name_scope(name, "input_producer", [input_tensor]) as scope:
        rows = convert(input_tensor, name="input_tensor")
        shape = rows.shape[1:].merge_with(element_shape)
        if not shape.is_fully_defined():
            raise ValueError("The shape of `input_tensor` is not fully known, so `element_shape` is needed.")
        rows = limit_epochs(random.random_shuffle(rows, seed=seed) if shuffle else rows, num_epochs)
        queue = queues.FIFOQueue(capacity, [rows.dtype.base_dtype], [shape], shared_name=shared_name, name=scope)
        _fill(queue, [queue.enqueue_many([rows])], summary_name, capacity, cancel_op=cancel_op)
        return queue


def string_input_producer(
    string_tensor: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> queues.FIFOQueue:
    """A queue that a queue runner fills with the strings of a vector, epoch after epoch."""
    problem = "string_input_producer got no strings to produce."
    with name_scope(name, "input_producer", [string_tensor]) as scope:
        strings = convert(string_tensor, dtypes.string)
        if strings.shape.num_elements() == 0:
            raise ValueError(problem)
        strings = graphs.with_dependencies([raw.Assert(raw.Size(strings) > 0, [problem])], strings)
        return input_producer(
            strings,
            [],
            num_epochs,
            shuffle,
            seed,
            capacity,
            shared_name,
            f"fraction_of_{capacity}_full",
            scope,
            cancel_op,
        )


def range_input_producer(
    limit: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> queues.FIFOQueue:
    """A queue that a queue runner fills with the integers below `limit`, epoch after epoch."""
    with name_scope(name, "input_producer", [limit]) as scope:
        return input_producer(
            raw.Range(0, limit, 1),
            [],
            num_epochs,
            shuffle,
            seed,
            capacity,
            shared_name,
            f"fraction_of_{capacity}_full",
            scope,
        )


def slice_input_producer(
    tensor_list: Sequence[Any],
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """One row of each tensor in `tensor_list` at a time, at a position that comes from a queue."""
    with name_scope(name, "input_producer", tensor_list):
        if not (tensors := [convert(each) for each in tensor_list]):
            raise ValueError("slice_input_producer got an empty list of tensors.")
        row = range_input_producer(raw.Shape(tensors[0])[0], num_epochs, shuffle, seed, capacity, shared_name).dequeue()
        return [raw.GatherV2(tensor, row, 0) for tensor in tensors]


def storable(value: Any, many: bool) -> Tensor:
    """What a queue holds for a value that may be sparse. `restored` undoes this for a batch."""
    if not isinstance(value, SparseTensor):
        return value
    return (raw.SerializeManySparse if many else raw.SerializeSparse)(*value._components())


def restored(batch: Tensor, like: Any, many: bool) -> Any:
    if not isinstance(like, SparseTensor):
        return batch
    indices, values, sizes = raw.DeserializeManySparse(batch, dtype=like.dtype)
    if (rank := like.shape.rank) is not None:
        indices.set_shape([None, rank + 1 - many])
        sizes.set_shape([rank + 1 - many])
    return SparseTensor(indices, values, sizes)


def _enqueue_kept(queue: queues.QueueBase, tensors: list[Tensor], many: bool, keep: Any) -> Any:
    enqueue = queue.enqueue_many if many else queue.enqueue
    if keep is True:
        return enqueue(tensors)
    if (keep := convert(keep, dtypes.bool)).rank == 0:
        return branches.cond(keep, lambda: enqueue(tensors), graphs.no_op)
    if keep.rank != 1 or not many:
        raise ValueError("`keep_input` must be a scalar, or with enqueue_many a vector")
    return enqueue([raw.GatherV2(tensor, raw.Where(keep)[:, 0], 0) for tensor in tensors])


def _padded_shape(first: TensorShape, second: TensorShape) -> TensorShape:
    """One source's static size says nothing about another's, when they are to be padded."""
    rank = second.rank if first.rank is None else first.rank
    return first.with_rank(rank).most_specific_compatible_shape(second.with_rank(rank)) if rank is not None else first


def _batch(
    name: str,
    examples: Sequence[Any],
    batch_size: Any,
    capacity: int = 32,
    keep_input: Any = True,
    num_threads: int = 1,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    min_after_dequeue: int | None = None,
    seed: int | None = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
) -> Any:
    """Each of `examples` is a list or dict of tensors, which gets `num_threads` threads."""
    make_queue: Any = queues.PaddingFIFOQueue if dynamic_pad else queues.FIFOQueue
    if (floor := min_after_dequeue) is not None:
        if capacity <= floor:
            raise ValueError(f"capacity {capacity} must be bigger than min_after_dequeue {floor}.")
        make_queue = functools.partial(queues.RandomShuffleQueue, min_after_dequeue=floor, seed=seed)
    keys = sorted(examples[0], key=str) if examples and isinstance(examples[0], Mapping) else None
    if keys and any(not isinstance(each, Mapping) or each.keys() != set(keys) for each in examples):
        raise ValueError(f"All the dictionaries to batch must have the same keys as the first, {keys}.")
    given = [[each[key] for key in keys] if keys else list(each) for each in examples]
    if not given or not given[0]:
        raise ValueError("Expected at least one tensor to batch.")
    with name_scope(name, None, given) as scope:
        given = [[convert_to_tensor_or_sparse_tensor(value) for value in each] for each in given]
        stored = [[storable(value, enqueue_many) for value in each] for each in given]
        types = [tensor.dtype.base_dtype for tensor in stored[0]]
        if any([tensor.dtype.base_dtype for tensor in each] != types for each in stored):
            raise TypeError(f"Every list of tensors must have the types {types}")
        if shapes is None:
            many = int(enqueue_many)
            rows = [[tensor.shape.with_rank_at_least(many)[many:] for tensor in each] for each in stored]
            combined = _padded_shape if dynamic_pad else TensorShape.merge_with
            shapes = [functools.reduce(combined, column) for column in zip(*rows)]
        queue = make_queue(capacity=capacity, dtypes=types, shapes=shapes, shared_name=shared_name)
        enqueue_ops = [_enqueue_kept(queue, each, enqueue_many, keep_input) for each in stored]
        tag = f"fraction_of_{capacity}_full" if floor is None else f"fraction_over_{floor}_of_{capacity - floor}_full"
        _fill(queue, enqueue_ops * num_threads, tag, capacity, floor or 0)
        batch = (queue.dequeue_up_to if allow_smaller_final_batch else queue.dequeue_many)(batch_size, name=scope)
        batch = [restored(tensor, like, enqueue_many) for tensor, like in zip(nest.flatten(batch), given[0])]
    return dict(zip(keys, batch)) if keys else batch if types[1:] else batch[0]


# A star marks a parameter without a default.


def batch(
    tensors: Any,
    batch_size: Any,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Batches of `tensors`, gathered in order through a queue that a queue runner fills."""
    return _batch(
        name or "batch",
        [tensors],
        batch_size=batch_size,
        num_threads=num_threads,
        capacity=capacity,
        enqueue_many=enqueue_many,
        shapes=shapes,
        dynamic_pad=dynamic_pad,
        allow_smaller_final_batch=allow_smaller_final_batch,
        shared_name=shared_name,
    )


def batch_join(
    tensors_list: Sequence[Any],
    batch_size: Any,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """As `batch`, with one thread for each source in `tensors_list`."""
    return _batch(
        name or "batch_join",
        tensors_list,
        batch_size=batch_size,
        capacity=capacity,
        enqueue_many=enqueue_many,
        shapes=shapes,
        dynamic_pad=dynamic_pad,
        allow_smaller_final_batch=allow_smaller_final_batch,
        shared_name=shared_name,
    )


def maybe_batch(
    tensors: Any,
    keep_input: Any,
    batch_size: Any,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """As `batch`, but only of the examples for which `keep_input` is true."""
    return _batch(
        name or "batch",
        [tensors],
        keep_input=keep_input,
        batch_size=batch_size,
        num_threads=num_threads,
        capacity=capacity,
        enqueue_many=enqueue_many,
        shapes=shapes,
        dynamic_pad=dynamic_pad,
        allow_smaller_final_batch=allow_smaller_final_batch,
        shared_name=shared_name,
    )


def maybe_batch_join(
    tensors_list: Sequence[Any],
    keep_input: Any,
    batch_size: Any,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """As `batch_join`, but only of the examples for which `keep_input` is true."""
    return _batch(
        name or "batch_join",
        tensors_list,
        keep_input=keep_input,
        batch_size=batch_size,
        capacity=capacity,
        enqueue_many=enqueue_many,
        shapes=shapes,
        dynamic_pad=dynamic_pad,
        allow_smaller_final_batch=allow_smaller_final_batch,
        shared_name=shared_name,
    )


def shuffle_batch(
    tensors: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int | None,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Batches of `tensors`, drawn at random from a queue that a queue runner fills."""
    return _batch(
        name or "shuffle_batch",
        [tensors],
        batch_size=batch_size,
        capacity=capacity,
        min_after_dequeue=min_after_dequeue,
        num_threads=num_threads,
        seed=seed,
        enqueue_many=enqueue_many,
        shapes=shapes,
        allow_smaller_final_batch=allow_smaller_final_batch,
        shared_name=shared_name,
    )


def shuffle_batch_join(
    tensors_list: Sequence[Any],
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int | None,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """As `shuffle_batch`, with one thread for each source in `tensors_list`."""
    return _batch(
        name or "shuffle_batch_join",
        tensors_list,
        batch_size=batch_size,
        capacity=capacity,
        min_after_dequeue=min_after_dequeue,
        seed=seed,
        enqueue_many=enqueue_many,
        shapes=shapes,
        allow_smaller_final_batch=allow_smaller_final_batch,
        shared_name=shared_name,
    )


def maybe_shuffle_batch(
    tensors: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int | None,
    keep_input: Any,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """As `shuffle_batch`, but only of the examples for which `keep_input` is true."""
    return _batch(
        name or "shuffle_batch",
        [tensors],
        batch_size=batch_size,
        capacity=capacity,
        min_after_dequeue=min_after_dequeue,
        keep_input=keep_input,
        num_threads=num_threads,
        seed=seed,
        enqueue_many=enqueue_many,
        shapes=shapes,
        allow_smaller_final_batch=allow_smaller_final_batch,
        shared_name=shared_name,
    )


def maybe_shuffle_batch_join(
    tensors_list: Sequence[Any],
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int | None,
    keep_input: Any,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """As `shuffle_batch_join`, but only of the examples for which `keep_input` is true."""
    return _batch(
        name or "shuffle_batch_join",
        tensors_list,
        batch_size=batch_size,
        capacity=capacity,
        min_after_dequeue=min_after_dequeue,
        keep_input=keep_input,
        seed=seed,
        enqueue_many=enqueue_many,
        shapes=shapes,
        allow_smaller_final_batch=allow_smaller_final_batch,
        shared_name=shared_name,
    )
