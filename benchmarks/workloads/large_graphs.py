"""Training graphs of thousands of ops, on whatever `import tensorflow` gives. Prints a JSON line.

eddyflow run large_graphs.py unrolled_lstm|transformer
"""

import json
import sys
import time

import numpy as np
from measure import tensorflow_1

tf = tensorflow_1()


def unrolled_lstm(x):
    outputs = tf.nn.static_rnn(tf.nn.rnn_cell.LSTMCell(64), tf.unstack(tf.tile(x, [1, 3, 1]), axis=1), dtype=tf.float32)
    return tf.stack(outputs[0])


def transformer(x):
    def normalized(x):
        mean, variance = tf.nn.moments(x, [-1], keep_dims=True)
        return (x - mean) * tf.rsqrt(variance + 1e-5) * tf.Variable(tf.ones([64])) + tf.Variable(tf.zeros([64]))

    def heads(x):
        return tf.transpose(tf.reshape(tf.layers.dense(x, 64), [16, 32, 4, 16]), [0, 2, 1, 3])

    for _ in range(8):
        weights = tf.nn.softmax(tf.matmul(heads(x), heads(x), transpose_b=True) / 4)
        mixed = tf.reshape(tf.transpose(weights @ heads(x), [0, 2, 1, 3]), [16, 32, 64])
        x = normalized(x + tf.layers.dense(mixed, 64))
        x = normalized(x + tf.layers.dense(tf.layers.dense(x, 128, tf.nn.relu), 64))
    return x


def main():
    start = time.perf_counter()
    x = tf.placeholder(tf.float32, [16, 32, 64])
    loss = tf.reduce_mean(tf.square(globals()[sys.argv[1]](x) - 1))
    step, feed = tf.train.AdamOptimizer().minimize(loss), {x: np.random.RandomState(0).randn(16, 32, 64)}
    ops, seconds = len(tf.get_default_graph().get_operations()), []
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(step, feed)
        first = time.perf_counter() - start
        for _ in range(400):
            start = time.perf_counter()
            session.run(step, feed)
            seconds.append(time.perf_counter() - start)
    print(json.dumps({"ops": ops, "first": first, "longest": max(seconds), "warm": np.median(seconds[-50:])}))


if __name__ == "__main__":
    main()
