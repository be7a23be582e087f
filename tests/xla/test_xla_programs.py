"""What runs as one XLA program, against the interpreter."""

import os
from unittest import mock

import numpy as np
import pytest

import eddyflow.v1 as tf
from eddyflow.inspect.placement import only_program

RANDOM = np.random.default_rng(0)


def fed(*shape, dtype=np.float64):
    return tf.placeholder(dtype, shape), RANDOM.uniform(-1, 1, [5 if n is None else n for n in shape]).astype(dtype)


def agree(fetches, *feeds):
    """Each run must be one program, and give what the interpreter gives. Returns the programs."""
    with mock.patch.dict(os.environ, EDDYFLOW_BACKEND="cpu", EDDYFLOW_MODE="interpret"):
        reference = tf.Session()
    with mock.patch.dict(os.environ, EDDYFLOW_MODE="auto"):
        session = tf.Session()
    for each in (session, reference):
        each.run(tf.global_variables_initializer())
    session._engine.mode, programs = "compile", []
    for feed in feeds or [{}]:
        for found, wanted in zip(session.run(fetches, feed), reference.run(fetches, feed), strict=True):
            assert np.shape(found) == np.shape(wanted)
            if wanted is not None:
                assert found.dtype == wanted.dtype
                np.testing.assert_allclose(found, wanted, rtol=2e-5, atol=2e-6)
        assert (compiled := only_program(session, fetches, feed)) is not None
        programs.append(compiled.program)
    return programs


def test_slices_are_slices():
    (x, value), at = fed(6, 8, 4), tf.placeholder(tf.int32, [])
    parts = [x[::-2, 1:7:3], tf.transpose(x)[at], tf.tile(x[at, :, None], [1, 3, 1]), tf.reshape(x, [2, 3, 8, 2, 2])]
    parts += tf.gradients([tf.sin(part) for part in parts], x)
    (program,) = agree(parts, {x: value, at: 2})
    text = program.exported("cuda").mlir_module()
    assert "dynamic_slice" in text and "gather" not in text and "scatter" not in text


def test_tapes_grow_to_fit_and_leave_no_trace_of_the_attempts():
    x, calls = tf.placeholder(tf.float64, []), tf.Variable(0)

    def body(y):
        with tf.control_dependencies([calls.assign_add(1)]):
            return y * x + 1e-3 * tf.random_uniform([], dtype=tf.float64, seed=1)

    y = tf.while_loop(lambda y: y < 10, body, [tf.ones_like(x)])
    programs = agree([y, *tf.gradients(y, x), calls], {x: 1.5}, {x: 1.01}, {x: 1.5})
    assert programs[-1].compilations == 2


def test_nested_loops_of_unknown_length_to_second_order():
    (x, value), count = fed(300), tf.placeholder(tf.int32, [])

    def outer(i, y):
        y = tf.while_loop(lambda j, _: j <= i, lambda j, y: (j + 1, tf.sin(y) * x), [0, y])[1]
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: tf.tanh(y) + x, lambda: y)

    y = tf.while_loop(lambda i, _: i < count, outer, [0, x])[1]
    (slope,) = tf.gradients(y, x)
    agree([y, slope, *tf.gradients(slope**2, x)], {x: value, count: 3}, {x: value, count: 0})


def test_sizes_that_depend_on_the_data_are_padded():
    (x, value), count = fed(9, 4), tf.placeholder(tf.int32, [])
    kept = tf.boolean_mask(x, x[:, 0] > 0)
    joined = tf.concat([kept[::-1], x[:count], tf.ones([count, 4], tf.float64)], 0)
    grown = tf.while_loop(lambda y: tf.shape(y)[1] < count, lambda y: tf.concat([y, y[:, -1:] * 2], 1), [x[:, :1]])
    fetches = [
        joined,
        tf.reshape(tf.transpose(joined), [-1]),
        tf.reduce_max(joined, 0),
        tf.cumsum(joined, reverse=True),
    ]
    fetches += [tf.matmul(joined, joined, True), grown, *tf.unique_with_counts(tf.floor(kept[:, 1] * 3))]
    fetches += [tf.sort(kept[:, 2]), *tf.dynamic_partition(x, tf.cast(x[:, 1] > 0, tf.int32), 2)]
    agree(fetches, {x: value, count: 3}, {x: -abs(value), count: 0}, {x: -value, count: 100})


def test_many_feed_shapes_share_a_few_programs():
    x, weights = tf.placeholder(tf.float64, [None, None, 3]), tf.Variable(RANDOM.normal(size=(3, 3)))
    states = tf.scan(lambda h, frame: tf.tanh(h @ weights + frame), x)
    loss = tf.reduce_mean(tf.nn.softmax(states, 1) * x)
    fetches = [loss, states, tf.train.GradientDescentOptimizer(0.1).minimize(loss)]
    programs = agree(fetches, *({x: RANDOM.normal(size=(n, 2 + n % 3, 3))} for n in range(9, 17)))
    assert len(set(programs)) <= 4


def test_seeded_streams_are_the_same():
    draws = [
        draw([7, 5], dtype=dtype, seed=3)
        for draw in (tf.random_uniform, tf.random_normal, tf.truncated_normal)
        for dtype in (tf.float32, tf.float64)
    ]
    agree([*draws, tf.random_shuffle(tf.range(20), seed=4), tf.multinomial([[0.0, 1, 2]], 9, seed=5)], {}, {})


@pytest.mark.parametrize("indices", [[3, 0, 3, 5, 3, 0], [1, 2, 4, 0, 5, 3]])
def test_sparse_updates(indices):
    table, total, picks = tf.Variable(fed(7, 3)[1]), tf.Variable(np.ones((7, 3))), tf.placeholder(tf.int32, [6])
    rate = np.float64(0.1)
    direct = tf.raw_ops.SparseApplyAdagrad(var=table, accum=total, lr=rate, grad=fed(6, 3)[1], indices=picks)
    with tf.control_dependencies([direct]):
        step = tf.train.AdagradOptimizer(rate).minimize(tf.reduce_sum(tf.gather(table, picks) ** 2), var_list=[table])
    agree([step, table, total], {picks: indices}, {picks: indices[::-1]})


def test_the_ctc_loss():
    (logits, value), where = fed(9, 4, 5), tf.placeholder(tf.int64, [None, 2])
    labels = tf.SparseTensor(where, [1, 1, 3, 0, 4, 2, 0, 1], [4, 3])
    fetches = []
    for options in ({}, {"preprocess_collapse_repeated": True, "ctc_merge_repeated": False}):
        loss = tf.nn.ctc_loss(labels, logits, [9, 6, 2, 4], ignore_longer_outputs_than_inputs=True, **options)
        fetches += [loss, *tf.gradients(loss, logits)]
    places = [[0, 0], [0, 1], [0, 2], [1, 0], [1, 1], [2, 0], [2, 1], [2, 2]]
    agree(fetches, {logits: value, where: places})


def test_factorizations_and_transforms():
    (a, value), (image, pixels) = fed(2, 4, 4), fed(2, 7, 6, 2, dtype=np.float32)
    definite = tf.matmul(a, a, True) + tf.eye(4, dtype=a.dtype)
    fetches = [tf.cholesky(definite), tf.matrix_solve(a, definite, True), tf.linalg.inv(a), *tf.linalg.slogdet(a)]
    fetches += [tf.svd(a, compute_uv=False), tf.linalg.eigh(definite)[0], abs(tf.qr(a)[1]), *tf.linalg.lu(a)]
    fetches += [tf.signal.irfft2d(tf.signal.rfft2d(image) * 1j), tf.searchsorted(tf.sort(a[0]), a[1])]
    pooled = [pool(image, [1, 3, 2, 1], [1, 2, 1, 1], "SAME") for pool in (tf.nn.max_pool, tf.nn.avg_pool)]
    pooled.append(tf.nn.depthwise_conv2d(image, pixels[:, :3, :2], [1, 2, 2, 1], "SAME"))
    agree([*fetches, *pooled, *tf.gradients([y**2 for y in pooled], image)], {a: value, image: pixels})
