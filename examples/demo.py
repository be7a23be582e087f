"""A recurrent filter written with assigns in a while_loop, interpreted and then as native code."""

import os
import time

import numpy as np
import tensorflow as tf

LENGTH = 10_000
CLEAN = np.sin(np.linspace(0, 12, LENGTH))
NOISY = (CLEAN + np.random.RandomState(0).randn(LENGTH)).astype(np.float32)

signal = tf.placeholder(tf.float32, [LENGTH])
smooth = tf.Variable(tf.zeros([LENGTH]))


def step(t):
    write = smooth[t].assign(0.98 * smooth[t - 1] + 0.02 * signal[t])
    with tf.control_dependencies([write]):
        return t + 1


loop = tf.while_loop(lambda t: t < LENGTH, step, [1])


def timed(mode, runs):
    os.environ["EDDYFLOW_MODE"] = mode  # Left alone, a session moves hot loops to native code by itself.
    with tf.Session() as session:
        session.run(smooth.initializer)
        seconds = []
        for _ in range(runs):
            start = time.perf_counter()
            session.run(loop, {signal: NOISY})
            seconds.append(time.perf_counter() - start)
        return session.run(smooth), seconds


def sketch(values):
    levels = np.interp(values[:: LENGTH // 70], [-1.2, 1.2], [0, 7]).round().astype(int)
    return "".join("_.-~=*^'"[level] for level in levels)


interpreted, (slow,) = timed("interpret", runs=1)
native, (first, *later) = timed("compile", runs=4)
np.testing.assert_allclose(native, interpreted, atol=1e-4)
print(f"smooth[t] = 0.98 * smooth[t - 1] + 0.02 * signal[t], for {LENGTH:,} samples\n")
print(f"signal  {sketch(NOISY)}  noise {np.std(NOISY - CLEAN):.2f}")
print(f"smooth  {sketch(native)}  noise {np.std(native - CLEAN):.2f}\n")
print(f"interpreted {slow * 1e3:9.2f} ms")
print(f"native      {min(later) * 1e3:9.2f} ms, after a first run of {first * 1e3:.0f} ms that compiled the loop")
