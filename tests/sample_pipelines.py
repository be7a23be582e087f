"""Small pipelines over the numbers below 8, with their elements, and the means to read them."""

import numpy as np

import eddyflow.v1 as tf
from eddyflow.graph import nest

Dataset, extra = tf.data.Dataset, tf.data.experimental


def drain(session, item, most=None):
    """The elements as plain lists, with "error" for each one that fails."""
    found = []
    while len(found) != most:
        try:
            found.append(nest.map_structure(lambda value: np.asarray(value).tolist(), session.run(item)))
        except tf.errors.OutOfRangeError:
            break
        except tf.errors.InvalidArgumentError:
            found.append("error")
    return found


def elements(dataset):
    with tf.Session() as session:
        return drain(session, dataset.make_one_shot_iterator().get_next())


def failing_at_two(number):
    with tf.control_dependencies([tf.assert_none_equal(number, np.int64(2))]):
        return tf.identity(number)


def draw(_):
    return tf.random_uniform([], 0, 100, tf.int32, seed=1)


def sparse(number):
    return tf.SparseTensor([[number]], [number], [number + 1])


PIPELINES = {
    # The seeded orders are TensorFlow 1.15's.
    "shuffle": (lambda d: d.shuffle(8, seed=3), [4, 2, 1, 0, 3, 6, 5, 7]),
    "shuffle_repeat": (lambda d: d.shuffle(3, seed=3).repeat(2), [2, 0, 3, 5, 6, 7, 4, 1, 1, 3, 2, 5, 0, 7, 4, 6]),
    "shuffle_once": (lambda d: d.shuffle(8, 3, False).repeat(2), [7, 4, 6, 3, 0, 1, 2, 5] * 2),
    "shuffle_cache": (lambda d: d.shuffle(8, 3).cache().repeat(2), [4, 2, 1, 0, 3, 6, 5, 7] * 2),
    "slices": (lambda d: d.skip(1).shard(2, 1).take(2).enumerate(5), [(5, 2), (6, 4)]),
    "empty_forever": (lambda d: d.take(0).repeat(), []),
    "batch": (lambda d: d.batch(3, drop_remainder=True), [[0, 1, 2], [3, 4, 5]]),
    "unbatch": (lambda d: d.batch(3).unbatch(), list(range(8))),
    "strings": (lambda d: d.take(2).map(tf.as_string).batch(2), [[b"0", b"1"]]),
    "padded_strings": (lambda d: d.take(2).map(tf.as_string).padded_batch(2, []), [[b"0", b"1"]]),
    "padded": (lambda d: d.take(3).map(tf.range).padded_batch(3, [None], np.int64(9)), [[[9, 9], [0, 9], [0, 1]]]),
    "window": (lambda d: d.window(2, 3, 2).flat_map(lambda window: window.batch(2)), [[0, 2], [3, 5], [6]]),
    "window_sums": (lambda d: d.window(3).map(lambda window: window.reduce(np.int64(0), tf.add)), [3, 12, 13]),
    "interleave": (lambda d: d.take(5).interleave(Dataset.range, 2, 2), [0, 0, 1, 0, 1, 2, 0, 1, 2, 3]),
    "nested_capture": (
        lambda d: d.take(2).flat_map(lambda i: Dataset.range(2).map(lambda j: 10 * i + j)),
        [0, 1, 10, 11],
    ),
    "sparse_batch": (lambda d: d.take(2).map(sparse).batch(2).map(tf.sparse.to_dense), [[[0, 0], [0, 1]]]),
    "sparse_unbatch": (lambda d: d.take(2).map(sparse).batch(2).unbatch().map(tf.sparse.to_dense), [[0, 0], [0, 1]]),
    "after_an_error": (lambda d: d.take(4).map(failing_at_two).repeat(2).take(5), [0, 1, "error", 3, 0, 1]),
    "ignore_errors": (lambda d: d.take(4).map(failing_at_two).apply(extra.ignore_errors()), [0, 1, 3]),
    "growing_scan": (
        lambda d: d.take(3).apply(
            extra.scan(tf.zeros([0], tf.int64), lambda seen, i: (tf.concat([seen, [i]], 0), seen))
        ),
        [[], [0], [0, 1]],
    ),
    "take_while_unique": (
        lambda d: d.apply(extra.take_while(lambda i: i < 5)).map(lambda i: i // 2).apply(extra.unique()),
        [0, 1, 2],
    ),
    "group_by_window": (
        lambda d: d.apply(extra.group_by_window(lambda i: i % 3, lambda _, group: group.batch(2), 2)),
        [[0, 3], [1, 4], [2, 5], [6], [7]],
    ),
    "buckets": (
        lambda d: d.take(4).map(tf.range).apply(extra.bucket_by_sequence_length(tf.size, [2], [2, 2])),
        [[[0], [0]], [[0, 1, 0], [0, 1, 2]]],
    ),
    "choose": (lambda d: extra.choose_from_datasets([d.take(1), d.skip(5)], Dataset.range(2).repeat()), [0, 5, 6, 7]),
    "failed_batch": (lambda d: d.map(failing_at_two).batch(4), ["error", [4, 5, 6, 7]]),
    "failed_padded_batch": (lambda d: d.map(failing_at_two).padded_batch(4, []), ["error", [3, 4, 5, 6], [7]]),
    "failed_window": (
        lambda d: d.take(6).map(failing_at_two).window(2).flat_map(lambda w: w.batch(2)),
        [[0, 1], "error", [4, 5]],
    ),
    "failed_zip": (
        lambda d: Dataset.zip((d, d.take(4).map(failing_at_two), d)),
        [(0, 0, 0), (1, 1, 1), "error", (3, 3, 2)],
    ),
    "prefetch": (lambda d: d.take(4).map(failing_at_two).prefetch(3).repeat(2), [0, 1, "error", 3] * 2),
    "parallel_map": (lambda d: d.map(tf.square, 4).filter(lambda x: x > 9).batch(3), [[16, 25, 36], [49]]),
    "concatenate": (lambda d: d.skip(6).concatenate(d.take(1)), [6, 7, 0]),
    "draws": (lambda d: d.take(3).map(draw).repeat(2), [27, 77, 38, 40, 31, 93]),
    "zipped_draws": (lambda d: Dataset.zip((d.take(2).map(draw),) * 2), [(27, 27), (77, 77)]),
    "nested_draws": (lambda d: d.take(2).flat_map(lambda _: Dataset.range(2).map(draw)), [27, 77, 38, 40]),
    "draws_in_a_branch": (
        lambda d: d.map(lambda i: tf.cond(i % 2 > 0, lambda: draw(i), lambda: -1)).batch(8),
        [[-1, 27, -1, 77, -1, 38, -1, 40]],
    ),
    "nested_shuffle": (
        lambda d: d.take(1).flat_map(lambda _: Dataset.range(5).shuffle(5, 3)).repeat(2),
        [4, 3, 2, 1, 0, 3, 4, 1, 2, 0],
    ),
    "group_by_reducer": (
        lambda d: d.apply(extra.group_by_reducer(lambda i: i % 3, extra.Reducer(lambda key: key, tf.add, tf.negative))),
        [-9, -13, -9],
    ),
    "ragged": (
        lambda d: (
            d.take(3)
            .map(lambda i: tf.RaggedTensor.from_row_lengths(tf.range(i), [i, 0]))
            .batch(2)
            .unbatch()
            .map(lambda rows: rows.to_tensor())
        ),
        [[[], []], [[0], [0]], [[0, 1], [0, 0]]],
    ),
    "sparse_of_dense": (
        lambda d: d.take(3).map(tf.range).apply(extra.dense_to_sparse_batch(3, [2])).map(lambda rows: rows.indices),
        [[[1, 0], [2, 0], [2, 1]]],
    ),
    "sample": (
        lambda d: extra.sample_from_datasets([d.take(2), d.skip(6)], [0.3, 0.7]).batch(4).map(tf.sort),
        [[0, 1, 6, 7]],
    ),
}
