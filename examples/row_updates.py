"""A loop that updates one row of a large variable in each iteration. In native code, a row costs a row."""

import numpy as np
import tensorflow as tf

ROWS, WIDTH = 20_000, 16
totals = tf.Variable(tf.zeros([ROWS, WIDTH]))
rows = tf.placeholder(tf.int32, [None])
updates = tf.placeholder(tf.float32, [None, WIDTH])


def step(i):
    write = totals[rows[i]].assign(totals[rows[i]] + updates[i])
    with tf.control_dependencies([write]):  # An assign runs only if something waits for it.
        return i + 1


loop = tf.while_loop(lambda i: i < tf.size(rows), step, [0])

with tf.Session() as session:
    session.run(totals.initializer)
    session.run(loop, {rows: np.arange(2000) % 500 * 40, updates: np.ones([2000, WIDTH])})
    table = session.run(totals)
    print(f"{np.count_nonzero(table[:, 0])} rows hold {table.max():.0f}")
