"""Rarer cells, layers, tables and variables: their names and their values."""

import numpy as np
import tensorflow as tf
from record import emit
from tensorflow.contrib.rnn.python.ops import rnn_cell


def report(name, result):
    """Gives each new variable fixed values, runs `result`, and starts a new graph."""
    with tf.Session() as sess:
        variables = sorted(tf.global_variables(), key=lambda variable: variable.name)
        for number, variable in enumerate(variables):
            size = variable.shape.num_elements()
            variable.load(np.sin(number + np.arange(size)).reshape(variable.shape))
        emit(name, [[[each.op.name, each.shape.as_list()] for each in variables], sess.run(result)])
    tf.reset_default_graph()


STEPS = np.cos(np.arange(24, dtype=np.float32)).reshape(2, 2, 6)
FULL = dict(use_peepholes=True, cell_clip=0.6, num_proj=2, proj_clip=0.5)
for name, make in [
    ("layer_norm", lambda: rnn_cell.LayerNormLSTMCell(4, layer_norm=True, **FULL)),
    ("no_layer_norm", lambda: rnn_cell.LayerNormLSTMCell(4)),
    ("weight_norm", lambda: rnn_cell.WeightNormLSTMCell(4, **FULL)),
    ("groups", lambda: tf.contrib.rnn.GLSTMCell(4, num_proj=2, number_of_groups=2)),
    ("intersection", lambda: tf.contrib.rnn.IntersectionRNNCell(4, num_in_proj=4)),
    ("minimal", lambda: rnn_cell.MinimalRNNCell(4)),
    ("chaos_free", lambda: rnn_cell.CFNCell(4)),
]:
    report(name, tf.nn.dynamic_rnn(make(), tf.constant(STEPS), dtype=tf.float32)[0])

report("legacy_relu", tf.contrib.layers.legacy_relu(STEPS, 3))
report("partitions", tf.create_partitioned_variables([5, 2], [2, 1], tf.zeros_initializer()))
clip = tf.contrib.slim.adaptive_clipping_fn(static_max_norm=2.0)
report("adaptive_clipping", clip([(tf.constant([30.0, 40.0]), None)])[0][0])
report("unique_labels", list(tf.nn.ctc_unique_labels([[3, 4, 4, 3], [2, 0, 1, 2]])))
for pool in (tf.nn.fractional_max_pool, tf.nn.fractional_avg_pool):
    for flag in (False, True):
        images = tf.constant(np.cos(np.arange(70, dtype=np.float32)).reshape(1, 7, 5, 2))
        pooled = pool(images, [1, 1.7, 1.4, 1], pseudo_random=flag, overlapping=flag, deterministic=True, seed=3, seed2=4)
        report("%s_%s" % (pool.__name__, flag), [list(pooled), tf.gradients(tf.square(pooled[0]), images)])

for name, keys, empty, deleted in [("ints", [11, 19, 27, 4], 0, -1), ("strings", list("abcd"), "", "$"),
                                   ("vectors", [[1, 2], [2, 1], [5, 5], [0, 7]], [0, 0], [-1, -1])]:
    keys = tf.constant(keys, tf.string if name == "strings" else tf.int64)
    table = tf.lookup.experimental.DenseHashTable(keys.dtype, tf.int64, -1, empty, deleted, initial_num_buckets=4)
    with tf.Session() as sess:
        sess.run(table.insert(keys[:2], tf.constant([1, 2], tf.int64)))
        sess.run(table.insert(keys[2:], tf.constant([3, 4], tf.int64)))
        sess.run(table.remove(keys[1:2]))
        emit("dense_table_" + name, sess.run([table.lookup(keys), table.size(), list(table.export())]))
