"""Batching queued examples with others of their kind, as tf.contrib.training does."""

from __future__ import annotations

from typing import Any

import eddyflow.v1 as tf
from eddyflow.api.io.input_producers import restored, storable


def bucket(
    tensors: Any,
    which_bucket: Any,
    batch_size: Any,
    num_buckets: int,
    num_threads: int = 1,
    capacity: int = 32,
    bucket_capacities: Any = None,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    keep_input: Any = True,
    shared_name: str | None = None,
    name: str | None = None,
) -> tuple[Any, Any]:
    """A bucket's number and a batch from it. Each bucket has a queue, whose batches go on to a common one."""
    sizes, capacities = (
        list(value) if isinstance(value, (list, tuple)) else [value] * num_buckets
        for value in (batch_size, bucket_capacities or capacity)
    )
    if len(sizes) != num_buckets or len(capacities) != num_buckets:
        raise ValueError("A list of batch sizes or capacities must have an entry for each bucket.")
    parts = [tensors[key] for key in sorted(tensors)] if isinstance(tensors, dict) else list(tensors)
    with tf.name_scope(name, "bucket", parts):
        given, number = list(map(tf.convert_to_tensor_or_sparse_tensor, parts)), tf.cast(which_bucket, tf.int32)
        parts = [storable(each, many=False) for each in given]
        types, shapes = [part.dtype for part in parts], shapes or [part.shape for part in parts]
        kind = tf.PaddingFIFOQueue if dynamic_pad else tf.FIFOQueue
        queues = [kind(room, types, shapes) for room in capacities]
        batches = tf.FIFOQueue(capacity, [tf.int32, *types], shared_name=shared_name)
        put = tf.cond(
            tf.convert_to_tensor(keep_input), lambda: tf.QueueBase.from_list(number, queues).enqueue(parts), tf.no_op
        )
        close, cancel = (tf.group([queue.close(pending) for queue in queues]) for pending in (False, True))
        tf.train.add_queue_runner(tf.train.QueueRunner(queues[0], [put] * num_threads, close, cancel))
        takes = [queue.dequeue_up_to if allow_smaller_final_batch else queue.dequeue_many for queue in queues]
        moves = [batches.enqueue([k, *tf.nest.flatten(take(size))]) for k, (take, size) in enumerate(zip(takes, sizes))]
        tf.train.add_queue_runner(tf.train.QueueRunner(batches, moves))
        number, *batch = batches.dequeue()
        number.set_shape([])
        rows = batch_size if isinstance(batch_size, int) and not allow_smaller_final_batch else None
        for part, shape in zip(batch, shapes):
            part.set_shape(tf.TensorShape([rows]).concatenate(shape))
        batch = [restored(part, like, many=False) for part, like in zip(batch, given)]
        return number, dict(zip(sorted(tensors), batch)) if isinstance(tensors, dict) else batch


def bucket_by_sequence_length(
    input_length: Any, tensors: Any, batch_size: Any, bucket_boundaries: Any, *args: Any, **kwargs: Any
) -> tuple[Any, Any]:
    """The lengths of a batch, and the batch. The other arguments are those of `bucket`, from `num_threads` on."""
    if args[3:]:
        raise TypeError("Give `shapes` and the arguments after it by name.")
    length, boundaries = tf.cast(input_length, tf.int32), tf.cast(bucket_boundaries, tf.int32)
    parts = [tensors[key] for key in sorted(tensors)] if isinstance(tensors, dict) else list(tensors)
    if kwargs.get("shapes") is not None:
        kwargs["shapes"] = [(), *kwargs["shapes"]]
    number, count = tf.count_nonzero(length >= boundaries), int(boundaries.shape[0]) + 1
    _, (lengths, *batch) = bucket([tf.reshape(length, []), *parts], number, batch_size, count, *args, **kwargs)
    return lengths, dict(zip(sorted(tensors), batch)) if isinstance(tensors, dict) else batch
