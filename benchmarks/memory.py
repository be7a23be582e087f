"""Resident memory of long loops, of a gradient's tapes, and of many runs and sessions. Linux only.

python benchmarks/memory.py [long_loop lstm_tapes many_runs many_sessions]
"""

import gc
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import eddyflow.v1 as tf


def megabytes(field="VmRSS"):
    gc.collect()
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def peak_growth(action):
    before = megabytes()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    action()
    return megabytes("VmHWM") - before


def long_loop():
    count = tf.placeholder(tf.int32, [])
    loop = tf.while_loop(lambda i, _: i < count, lambda i, x: (i + 1, tf.sin(tf.reverse(x, [0]))), [0, tf.ones([64])])
    with tf.Session() as session:
        for _ in range(2):
            session.run(loop, {count: 100_000})
        growth = peak_growth(lambda: session.run(loop, {count: 10_000_000}))
    return f"10 million iterations raise the peak by {growth:.1f} MB"


def lstm_tapes():
    batch, steps, features, units = 32, 2000, 64, 128
    x = tf.placeholder(tf.float32, [None, batch, features])
    state = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(units), x, dtype=tf.float32, time_major=True)[1]
    gradients, data = tf.gradients(state.h, tf.trainable_variables()), np.ones([steps, batch, features], np.float32)
    # A backward step reads the input and the last output, four gates, the last cell state, and tanh of the new one.
    read = 4 * steps * batch * (features + 7 * units) / 1e6
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for length in range(2, 8):  # Short runs compile the code, and leave no large buffers to be reused.
            session.run(gradients, {x: data[:length]})
        growth = peak_growth(lambda: session.run(gradients, {x: data}))
    return f"an LSTM's gradient holds {growth:.0f} MB, {growth / read:.2f} times the {read:.0f} MB that it reads"


def _training_step():
    x, weights = tf.placeholder(tf.float32, [None, 8]), tf.Variable(tf.eye(8))
    loss = tf.reduce_sum(tf.scan(lambda h, row: tf.tanh(h @ weights + row), x, tf.zeros([1, 8])) ** 2)
    return [loss, tf.train.AdamOptimizer().minimize(loss)], x


def _growth(action, warm_up, count):
    marks = []
    for repeats in (warm_up, count):
        for index in range(repeats):
            action(index)
        marks.append(megabytes())
    return f"{marks[0]:.1f} MB before and {marks[1]:.1f} MB after"


def many_runs():
    step, x = _training_step()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        found = _growth(lambda index: session.run(step, {x: np.ones([2 + index % 5, 8])}), 20_000, 1_000_000)
    return f"a million training steps: {found}"


def many_sessions():
    def use_one(_):
        with tf.Graph().as_default(), tf.Session() as session:
            step, x = _training_step()
            session.run(tf.global_variables_initializer())
            session.run(step, {x: np.ones([20, 8])})

    return f"a thousand graphs and sessions: {_growth(use_one, 100, 1000)}"


if __name__ == "__main__":
    names = sys.argv[1:] or ["long_loop", "lstm_tapes", "many_runs", "many_sessions"]
    os.environ["EDDYFLOW_MODE"] = "compile"
    if len(names) == 1:
        print(globals()[names[0]]())
    else:
        for name in names:  # In a process each, so that none uses memory that another has freed.
            subprocess.run([sys.executable, __file__, name], check=True)
