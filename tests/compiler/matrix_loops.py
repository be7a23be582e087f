"""Random loops over a square matrix, for the passes that rearrange a loop's axes."""

import numpy as np
from native import fed

import eddyflow.v1 as tf


def inner_loop(h, c):
    return tf.while_loop(lambda j, _: j < 2, lambda j, g: (j + 1, tf.sin(g) + c.row), [0, h])[1]


# Changes of a 12 x 12 tensor. Some keep its rows apart, some its columns, and some neither.
STEPS = [
    lambda h, c: tf.tanh(h + c.row),
    lambda h, c: h @ c.w / 4,
    lambda h, c: c.w @ h / 4,
    lambda h, c: h * tf.transpose(c.w),
    lambda h, c: tf.transpose(tf.sin(tf.transpose(h)) + c.w),
    lambda h, c: tf.transpose(h),
    lambda h, c: h - tf.reduce_mean(h, 0),
    lambda h, c: h - tf.reduce_max(h, 1, keepdims=True),
    lambda h, c: tf.nn.softmax(h),
    lambda h, c: h[::-1],
    lambda h, c: h + c.w[::-1],
    lambda h, c: tf.concat([h[:, 5:], c.row[:, :5]], 1),
    lambda h, c: tf.concat([h[:6], h[:6]], 0),
    lambda h, c: tf.reshape(tf.sin(tf.reshape(h, [-1, 4])), [12, 12]),
    lambda h, c: tf.reshape(tf.nn.softmax(tf.reshape(h, [4, 36])), [12, 12]),
    lambda h, c: tf.reshape(tf.transpose(tf.reshape(h, [3, 4, 12]), [1, 0, 2]), [12, 12]),
    lambda h, c: h + tf.gather(c.w, tf.argmax(h, 1)),
    lambda h, c: tf.gather(h, tf.argmax(c.row, 1)),
    lambda h, c: h + tf.cast(tf.range(12), tf.float64)[:, None] / 12,
    lambda h, c: h + tf.linalg.diag_part(h)[:, None],
    lambda h, c: tf.pad(h[:, 1:], [[0, 0], [1, 0]]),
    lambda h, c: tf.cumsum(h, 1) / 4,
    lambda h, c: tf.cond(c.i < 2, lambda: h * c.w, lambda: c.row),
    lambda h, c: tf.where(c.row[:, 0] > 0, h, c.w),
    inner_loop,
]
TOTALS = [
    lambda total, h, c: total + tf.matmul(h, c.row, transpose_a=True),
    lambda total, h, c: 0.5 * total - tf.reduce_mean(h, 0),
    lambda total, h, c: total + tf.reduce_sum(h),
    lambda total, h, c: total + tf.reduce_sum(h, 0) + 1,
    lambda total, h, c: total + tf.square(tf.reduce_sum(h, 0)),
    lambda total, h, c: tf.cond(c.i < 2, lambda: total + tf.reduce_sum(h, 0), lambda: total),
    lambda total, h, c: tf.cond(tf.reduce_sum(h) < 0.3, lambda: total + 1, lambda: total),
    lambda total, h, c: total + c.w,
]


def matrix_loop(random, differentiated):
    """Fetches and feeds."""
    (x, feeds), (w, more) = fed(4, 12, 12, dtype=np.float64), fed(12, 12, dtype=np.float64)
    steps, add = random.choice(STEPS, random.integers(1, 4)), random.choice(TOTALS)

    def body(i, h, total, kept):
        context = type("Context", (), {"i": i, "row": x[i], "w": w})
        for step in steps:
            h = step(h, context)
        return i + 1, h, add(total, h, context), kept.write(i, h)

    _, last, total, kept = tf.while_loop(lambda i, *_: i < 4, body, [0, x[0], w, tf.TensorArray(tf.float64, 4)])
    slopes = tf.gradients([tf.sin(kept.stack()), total], [x, w]) if differentiated else []
    return [last, total, kept.stack(), *map(tf.convert_to_tensor, slopes)], {**feeds, **more}
