"""A control dependency between two ops that already exist, in a session that is already open."""

import tensorflow as tf

import eddyflow

calls = tf.Variable(0)
x = tf.placeholder(tf.float32)
prediction = 3.0 * x + 1.0  # Say that a library built this, and we want to count its runs.
count = tf.assign_add(calls, 1)

with tf.Session() as session:
    session.run(calls.initializer)
    session.run(prediction, {x: 1.0})
    print("counted before", session.run(calls))
    eddyflow.run_after(prediction, count)
    for value in range(3):
        session.run(prediction, {x: value})
    print("counted after", session.run(calls))
