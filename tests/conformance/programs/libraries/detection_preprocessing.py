"""Patterns from detectors' input code: a randomly selected augmentation, a branch for empty masks, and matching."""
import numpy as np
import tensorflow as tf
from record import emit, raises
from tensorflow.python.ops import control_flow_ops

sess = tf.Session()
selector, image, boxes = tf.placeholder(tf.int32, []), tf.constant([1.0, 2.0]), tf.constant([10.0])
cases = []
for case in range(3):
    x, y = [control_flow_ops.switch(t, tf.equal(selector, case))[1] for t in (image, boxes)]
    cases.append((x * case + y, y - tf.reduce_sum(x) * case))
merged = [control_flow_ops.merge(list(column))[0] for column in zip(*cases)]
emit("one test for each switch", [sess.run(merged, {selector: case}) for case in range(3)])

masks, size, empty = tf.ones([3, 2, 2]), tf.stack([5, tf.constant(1)]), tf.placeholder(tf.bool, [])
resized = tf.cond(empty, lambda: tf.reshape(masks, [-1, size[0], size[1]]), lambda: masks * 2)
emit("impossible reshape, not taken", [resized.shape.ndims, sess.run(resized, {empty: False})])
with raises("impossible reshape, taken", tf.errors.InvalidArgumentError):
    sess.run(resized, {empty: True})

distances = tf.constant(np.random.RandomState(0).rand(4, 3), tf.float32)
for rows, top_k in [(-1, -1), (2, -1), (4, 1), (0, -1), (3, 0)]:
    emit("match %d %d" % (rows, top_k), sess.run(list(tf.contrib.image.bipartite_match(distances, rows, top_k))))
