"""Small models that run on TensorFlow and on eddyflow alike. Each takes the `tf` module and a [None, 3] input."""

import numpy as np

DATA = np.sin(np.arange(12, dtype=np.float32)).reshape(4, 3)


def weights(tf, name="w", shape=(3, 3), **options):
    values = np.cos(np.arange(np.prod(shape), dtype=np.float32) + len(name)).reshape(shape) / 2
    return tf.get_variable(name, initializer=values, **options)


def repeat(tf, count, step, start, **options):
    return tf.while_loop(lambda i, _: i < count, lambda i, h: (i + 1, step(i, h)), [0, start], **options)[1]


def plain(tf, x):
    return tf.nn.softmax(tf.matmul(x, weights(tf)) + weights(tf, "bias", (3,))) * x


def resource(tf, x):
    w = weights(tf, use_resource=True)
    return repeat(tf, 2, lambda i, h: tf.tanh(tf.matmul(h, w)) + tf.gather(w, i), x)


def loop(tf, x):
    w = weights(tf)
    return repeat(tf, 3, lambda i, h: tf.tanh(tf.matmul(h, w)) + x[i], x)


def nested_loops(tf, x):
    w = weights(tf)
    return repeat(tf, 3, lambda i, h: repeat(tf, i, lambda j, g: tf.sin(tf.matmul(g, w)), h) * 1.5, x)


def branches(tf, x):
    w, total = weights(tf), tf.reduce_sum(x)
    h = tf.cond(total > 0, lambda: tf.cond(total > 100, lambda: x * x, lambda: tf.exp(tf.matmul(x, w))), lambda: -x)
    return tf.case([(total < -5, lambda: h + 1), (total < 5, lambda: tf.sin(h))], lambda: h)


def branch_in_loop(tf, x):
    w = weights(tf)
    return repeat(tf, 4, lambda i, h: tf.cond(tf.equal(i % 2, 0), lambda: tf.tanh(tf.matmul(h, w)), lambda: h * h), x)


def loop_in_branch(tf, x):
    w = weights(tf)
    return tf.cond(x[0, 1] > 0, lambda: repeat(tf, 2, lambda i, h: tf.sin(tf.matmul(h, w)), x), lambda: x * 2)


def scan(tf, x):
    w = weights(tf)
    states = tf.scan(lambda h, row: tf.tanh(tf.linalg.matvec(w, h)) + row, x, tf.ones([3]))
    return tf.map_fn(lambda row: row * tf.reduce_sum(row), states)


def rnn(tf, x):
    cell = tf.nn.rnn_cell.GRUCell(2, kernel_initializer=tf.random_uniform_initializer(-1, 1, seed=1))
    return tf.nn.dynamic_rnn(cell, tf.stack([x, -x]), [4, 2], dtype=tf.float32)[0]


def arrays(tf, x):
    array = tf.TensorArray(tf.float32, 4, clear_after_read=False).scatter([2, 0, 3, 1], x * weights(tf, "w", (3,)))
    pieces = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)
    pieces = pieces.write(0, array.gather([3, 1])).write(1, tf.square(array.stack()))
    return pieces.concat() * array.read(2)


def growing(tf, x):
    w = weights(tf)
    return repeat(
        tf,
        2,
        lambda i, h: tf.concat([h, tf.matmul(h, w)], 0),
        x,
        shape_invariants=[tf.TensorShape([]), tf.TensorShape([None, 3])],
    )


def embedding_in_loop(tf, x):
    table = weights(tf, "table", (5, 3))
    return repeat(tf, 3, lambda i, h: tf.tanh(h + tf.gather(table, [i, 4, i, 0])), x)


def partitioned(tf, x):
    w = tf.get_variable(
        "w",
        [3, 200],
        partitioner=tf.fixed_size_partitioner(3, axis=1),
        initializer=tf.random_normal_initializer(seed=3),
    )
    return tf.matmul(x, w)[:, ::50]


def counter_in_loop(tf, x):
    calls = tf.get_variable("calls", initializer=0.0, trainable=False)

    def step(i, h):
        count = tf.cond(i > 0, lambda: tf.assign_add(calls, 1.0), lambda: tf.assign(calls, 2.0))
        with tf.control_dependencies([count]):
            return tf.sin(h * tf.stop_gradient(calls + 0))

    return repeat(tf, 3, step, x * weights(tf, "w", (3,)), parallel_iterations=1)


MODELS = [
    plain,
    resource,
    loop,
    nested_loops,
    branches,
    branch_in_loop,
    loop_in_branch,
    scan,
    rnn,
    arrays,
    growing,
    embedding_in_loop,
    partitioned,
    counter_in_loop,
]


def build(tf, model):
    """Adds the tensors `x`, `out`, `loss` and `grad`, and the op `train`, to the default graph."""
    x = tf.placeholder(tf.float32, [None, 3], name="x")
    with tf.name_scope("model"):
        out = model(tf, x)
    loss = tf.reduce_sum(tf.square(tf.identity(out, name="out")), name="loss")
    tf.identity(tf.gradients(loss, x)[0], name="grad")
    tf.group(tf.train.MomentumOptimizer(0.01, 0.5).minimize(loss), name="train")


def observe(session):
    """The output and gradient, and the loss after two steps of training."""
    feed = {"x:0": DATA}
    seen = session.run(["out:0", "grad:0"], feed)
    for _ in range(2):
        session.run("train", feed)
    return seen + [session.run("loss:0", feed)]
