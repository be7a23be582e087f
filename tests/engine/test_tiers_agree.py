"""Programs aimed at the compiler's shortcuts: writing in place, hoisting, counting trips and sharing out iterations.

Each is an expression over a square matrix `x` of size `n`, an integer `k`, and two variables `v` and `w` like `x`.
"""

import numpy as np
import pytest
from engine_helpers import after, repeat

import eddyflow.v1 as tf


def last(count, step, *state):
    return repeat(count, step, *state)[1:]


def put(x, i, row):
    return tf.concat([x[:i], row[None], x[i + 1 :]], 0)


def array(size=0, **options):
    return tf.TensorArray(tf.float64, size, dynamic_size=True, clear_after_read=False, **options)


def count(start, going, step):
    """The last value of a counter, and how many steps it took."""
    return tf.while_loop(lambda i, _: going(i), lambda i, steps: (step(i), steps + 1), [start, 0])


PROGRAMS = """
last(k, lambda i, a, b: (b, put(a, i % n, b[0] + 1)), x, x)
last(k, lambda i, a, b: (put(a, i % n, a[i % n] + b[0]), a), x, x * 2)
last(k, lambda i, a, b: [put(a, i % n, b[-1] + 1)] * 2, x, x)
last(k, lambda i, a, row: (put(a, 0, row + 1), a[0]), x, x[1]) + [x]
last(k, lambda i, a: put(x, i % n, a[0] * 2), x)
last(k, lambda i, a: put(a, i % n, a[:, i % n]), x)
last(k, lambda i, a: put(a, i - 2, x[0]), x)
last(k, lambda i, a: put(a, i + n - 2, x[0]), x)
last(k, lambda i, a: tf.concat([a[1:], a[:1] + 1], 0), x)
last(k, lambda i, a, b: (tf.concat([a, b[-1:] + 1], 0), tf.concat([a, x[:1]], 0)), x, x)
last(k, lambda i, a: tf.concat([a[:-1], a[-2:] * 2], 0), x)
last(k, lambda i, a: tf.concat([a, a[:, :1] + 1], 1), x)
last(k, lambda i, a: a[1:] + 1, x)
last(k, lambda i, a: tf.transpose(a) + a[::-1], x)
last(k, lambda i, a: tf.transpose(a), x[:2])
last(k, lambda i, a: a - a[0], x)
last(k, lambda i, a: a + x, x[:1, :1])
last(k, lambda i, a: a + tf.matmul(a, x / 9), x)
last(k, lambda i, a: a + tf.matmul(x / 9, a, transpose_b=True), x)
last(k, lambda i, a, b: (a + tf.matmul(x, x), a * b), x, x)
last(k, lambda i, a: tf.cond(i % 2 < 1, lambda: put(a, 0, a[1] + 1), lambda: a) + a, x)
last(k, lambda i, a: last(2, lambda j, b: put(b, j, a[1 - j] + 1), a), x)
last(k, lambda i, a: tf.tensor_scatter_add(a, [[1], [0], [1]], a[:3]), x)
last(k, lambda i, a: tf.tensor_scatter_update(a, [[1], [0]], a[:2]), x)
[v[1:].assign(v[:-1]), v[:, :-1].assign(v[:, 1:]), v[::-1].assign(v)]
[v.assign(tf.transpose(v)), v.assign_add(v[::-1]), v.assign_sub(tf.matmul(v, v) / 99)]
[(old := tf.identity(v)), v.assign(w), w.assign(old), v[0].assign(7.0)]
[v.assign(x), w.assign(v), v[0].assign(1.0), w[1].assign(2.0), x]
[v[0], tf.reshape(v, [-1]), v[0].assign(v[0] + 1).op]
[tf.scatter_update(v, [1, 0], v[:2]), tf.scatter_add(w, [0, 0, 1], w[:3]).op, tf.scatter_nd_add(v, [[0, k]], [1.0]).op]
last(k, lambda i, a: after(v[i % n].assign(a[0] + 1), a * 1.5), v)
last(k, lambda i, a: after(v[0].assign(a[1] + v[0]), v), x)
last(k, lambda i, a: after(v.assign(a), put(a, 0, a[0] + 1)), x)
last(k, lambda i, a: a + tf.cond(i > 0, lambda: v[0].assign(a[0]), lambda: w) * v, x)
last(k, lambda i, a: after(tf.assign(v, tf.concat([v, x[:1]], 0), validate_shape=False), a + 1), 0)
last(k, lambda i, a: a + tf.gather(x, 5 * k - 4), x[0])
last(k, lambda i, a: a + 7 // k, 0)
last(k, lambda i, a: a + tf.reshape(x, [k, -1])[0, 0], x[0, 0])
last(k, lambda i, a: a + tf.reduce_sum(tf.ones([k - 1], tf.float64)), x[0, 0])
last(3, lambda i, a: tf.cond(k > 0, lambda: a + 7 % k, lambda: a), 0)
last(3, lambda i, a: tf.cond(k < n, lambda: a + x[k], lambda: a), x[0])
last(3, lambda i, a: tf.cond(k > 1, lambda: a + x[:k - 2, 0], lambda: a), x[0])
last(k, lambda i, a: a + x[0, :2], x[0])
count(k, lambda i: i <= 9, lambda i: i + 4) + count(k, lambda i: i >= -7, lambda i: i - 3)
count(k, lambda i: i > 9, lambda i: i + 1) + count(k, lambda i: i < -7, lambda i: i - 1)
count(k, lambda i: tf.not_equal(i, 9), lambda i: 1 + i) + count(0, lambda i: i < k - i, lambda i: i + 1)
count(2**31 - 9 + k, lambda i: i > 0, lambda i: i + 2) + count(k, lambda i: i < 2**31 - 2**29, lambda i: i + 2**29)
count(tf.cast(k, tf.int8), lambda i: i > 0, lambda i: i + 50)
count(tf.to_float(k), lambda i: i < 7, lambda i: i + 0.3)
count(tf.to_int64(k), lambda i: i < 2**62, lambda i: i + 2**60) + count(k, lambda i: (i < 9) & (4 > i), lambda i: i + 1)
count(0, lambda i: tf.cast(i, tf.float64) < v[0, 0] + 4, lambda i: after(v[0, 0].assign(v[0, 0] - 1), i + 1))
count(0, lambda i: after(v.assign_add(x), i < k), lambda i: i + 1)
tf.map_fn(lambda i: tf.reduce_sum(tf.tanh(x * x[i])), tf.range(n) + k - 1, tf.float64)
tf.map_fn(lambda row: tf.reduce_sum(last(tf.to_int32(row[0] * 3), lambda j, a: tf.sin(a + row), x)), x)
tf.map_fn(lambda row: row[:tf.to_int32(row[0] > 0) * k], x)
last(n, lambda i, a: put(a, i, tf.reduce_sum(tf.sin(x * a[i - 1]), 0) / 99), x)
last(n, lambda i, a: tf.tensor_scatter_add(a, [[i * k % n]], tf.reduce_sum(tf.sin(x * x[i]), 0)[None]), x)
last(n, lambda i, a: a.write(i * k, tf.reduce_sum(tf.sin(x * x[i]))), array())[0].stack()
last(k + 2, lambda i, a: a.write(2 * i, x[:i]), array(infer_shape=False))[0].concat()
last(k + 2, lambda i, a: a.write(2 * i, x[i % n]), array(1))[0].stack()
last(k, lambda i, a: a.write(i, x[0, :i]), array(1))[0].read(k // 2)
last(k + 3, lambda i, a: tf.cond(i % 2 > 0, lambda: a.write(i, x[0]), lambda: a), array(2))[0].stack()
last(k, lambda i, a, b: (b.write(i, a.stack()[0] + 1), a), *[array(element_shape=[]).write(9, 1.0)] * 2)[0].stack()
array(infer_shape=False).write(0, x).write(1, x[0]).write(2, x[0, 0]).read(k)
array().unstack(x).write(k + n - 1, x[0]).gather([k, n])
tf.gradients(last(k, lambda i, a: tf.concat([tf.sin(a), a[:1]], 0), x), x)
tf.gradients(last(k, lambda i, a: a + x[:, :1] * x, x[:1, :1]), x)
tf.gradients(last(k, lambda i, a: after(v[0].assign(a[0]), tf.sin(a * v[i % 2])), x), [x, v])
tf.gradients(last(k, lambda i, a: tf.cond(a[0, 0] > 0, lambda: -tf.exp(a / 9), lambda: tf.square(a[1:])), x), x)
tf.gradients(last(k, lambda i, a: a * tf.reduce_sum(tf.gather(v, tf.range(i % 3))), x), v)
last(k, lambda i, a, text: (a * 2, text + tf.as_string(i)), tf.cast(x, tf.float16), "")
last(k, lambda i, a: a * a, tf.complex(x, x) / 2)
tf.while_loop(lambda a: tf.rank(a) < k, lambda a: a[None] + 1, [x[0, 0]], [tf.TensorShape(None)])
tf.cond(k > 1, lambda: x, lambda: x[0]) * 2
last(k, lambda i, a: tf.reshape(tf.py_func(lambda b: b[::-1], [a], tf.float64), tf.shape(a)) + a, x)
last(k, lambda i, a: a + tf.random_normal(tf.shape(a), dtype=tf.float64, seed=1), x)
last(k, lambda i, a: tf.maximum(a, tf.log(x)) * 0, x) + [tf.reduce_max(tf.sqrt(x), 0), tf.log(x) > 0]
""".strip().splitlines()


def outcomes(program, size, is_static, ks):
    """Each run's results with the variables after it, or its error."""
    start, found = np.random.RandomState(size).uniform(-1, 1, [size, size]), []
    with tf.Graph().as_default(), tf.Session() as session:
        x, k = tf.placeholder(tf.float64, [size if is_static else None] * 2), tf.placeholder(tf.int32, [])
        v, w = tf.Variable(start.T), tf.Variable(-start)
        fetches = eval(program, {**globals(), "after": after, "x": x, "k": k, "v": v, "w": w, "n": tf.shape(x)[0]})
        session.run([v.initializer, w.initializer])
        for value in ks:
            try:
                found.append(tf.nest.flatten(session.run([fetches, v, w], {x: start, k: value})))
            except tf.errors.OpError as error:
                found.append([type(error).__name__])
                session.run([v.initializer, w.initializer])
    return found


def assert_tiers_agree(monkeypatch, program, size, is_static, ks=(3, 0, 1, 2, 5, -1)):
    found = []
    for tier in ("compile", "interpret"):
        monkeypatch.setenv("EDDYFLOW_MODE", tier)
        found.append(outcomes(program, size, is_static, ks))
    for k, native, interpreted in zip(ks, *found):
        assert list(map(np.shape, native)) == list(map(np.shape, interpreted)), f"k = {k}"
        for a, b in zip(native, interpreted):
            if np.asarray(b).dtype.kind in "fc":
                np.testing.assert_allclose(a, b, rtol=1e-7, atol=1e-9, err_msg=f"k = {k}")
            else:
                np.testing.assert_array_equal(a, b, err_msg=f"k = {k}")


@pytest.mark.parametrize("program", PROGRAMS)
def test_tiers_agree(monkeypatch, program):
    assert_tiers_agree(monkeypatch, program, 37, is_static=False)
