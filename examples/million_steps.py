"""The gradient of an LSTM through a million steps of generated input, with 256 MB for tapes.

Whole tapes would take about 95 GB. Nothing in the model asks for checkpoints.
An argument gives another number of steps.
"""

import os
import resource
import sys
import time

os.environ.setdefault("EDDYFLOW_TAPE_MB", "256")

import numpy as np

import eddyflow.v1 as tf

steps = tf.placeholder(tf.int32, [])
cell = tf.nn.rnn_cell.LSTMCell(96, initializer=tf.random_normal_initializer(stddev=0.05, seed=1))


def body(t, state, loss):
    signal = tf.nn.dropout(tf.random_normal([32, 4], seed=3), rate=0.2, seed=2)
    output, state = cell(signal, state)
    return t + 1, state, loss + tf.reduce_mean(tf.square(output - 0.1))


# The loop may stop early, so its trip count is not known beforehand.
start = [0, cell.zero_state(32, tf.float32), 0.0]
loss = tf.while_loop(lambda t, _, loss: (t < steps) & (loss < 1e9), body, start)[2]
gradient = tf.gradients(loss, cell.trainable_variables)[0]

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for count in (500, 500, 500, int(sys.argv[1]) if sys.argv[1:] else 1_000_000):
        began = time.perf_counter()
        norm = np.linalg.norm(session.run(gradient, {steps: count})) / count
        each = (time.perf_counter() - began) / count * 1e6
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        print(f"{count} steps: gradient of {norm:.4f} a step, {each:.0f} us a step, {peak:.0f} MB at most")
