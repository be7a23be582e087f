"""Time loops with small products on one thread, with and without the pass `batch_iterations`.

eddyflow run benchmarks/batching.py
"""

import os
import time

import numpy as np
import tensorflow as tf
from tensorflow.python.ops.parallel_for import gradients


def normal(*shape):
    return tf.Variable((np.random.default_rng(0).normal(size=shape) / shape[-1] ** 0.5).astype(np.float32))


def mapped(count, rows, width):
    first, second = normal(width, width), normal(width, width)
    return tf.map_fn(lambda x: tf.tanh(x @ first) @ second, normal(count, rows, width))


def mapped_columns(count, columns, width):
    matrix = normal(width, width)
    return tf.map_fn(lambda x: tf.tanh(matrix @ x), normal(count, width, columns))


def recurrence(count, rows, width):
    of_input, of_state = normal(width, width), normal(width, width)
    return tf.scan(lambda h, x: tf.tanh(x @ of_input + h @ of_state), normal(count, rows, width))


def recurrent_jacobian(count, rows, width):
    x, matrix = normal(count, rows, width), normal(width, width)
    return gradients.jacobian(tf.scan(lambda h, row: tf.tanh(row + h @ matrix), x)[-1], x)


CASES = [
    *((mapped, 500, 1, width) for width in (64, 96, 128, 512)),
    *((mapped, 100, rows, width) for rows, width in ((2, 256), (2, 384), (4, 384), (8, 384))),
    *((mapped, count, 1, 128) for count in (4, 8, 30, 5003)),
    *((mapped_columns, 100, columns, width) for columns, width in ((1, 128), (4, 384))),
    *((recurrence, 300, rows, width) for rows, width in ((1, 64), (1, 96), (1, 256), (4, 384))),
    *((recurrent_jacobian, 10, 1, width) for width in (64, 96, 256)),
]


def runner(skipped, fetch):
    os.environ.update(EDDYFLOW_MODE="compile", EDDYFLOW_SKIP_PASS=skipped)
    session = tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=1))
    session.run(tf.global_variables_initializer())
    session.run(fetch)
    return lambda: session.run(fetch)


def seconds(run):
    start = time.thread_time()
    run()
    return time.thread_time() - start


print("| Loop | Iterations | Rows | Width | Plain, µs | Batched, µs |\n|---|--:|--:|--:|--:|--:|")
for build, *sizes in CASES:
    with tf.Graph().as_default():
        fetch = build(*sizes)
        runs = [runner("batch_iterations", fetch), runner("", fetch)]
        least = np.min([[seconds(run) for run in runs] for _ in range(15)], axis=0) * 1e6
        print("|", " | ".join(map(str, [build.__name__, *sizes, *least.astype(int)])), "|", flush=True)
