"""Gradients skip untaken work, replace rows in place, and recompute what they are asked to."""

import tracemalloc

import numpy as np
import pytest
from engine_helpers import repeat

import eddyflow.v1 as tf
from eddyflow.graph import Op
from eddyflow.ops.build import definition_of


@pytest.fixture
def products(monkeypatch):
    """A list that gets an entry for each matrix product, on the interpreter."""
    monkeypatch.setenv("EDDYFLOW_MODE", "interpret")
    calls, definition = [], definition_of("MatMul")
    monkeypatch.setattr(definition, "run", lambda *args: (calls.append(1), Op.run(definition, *args))[1], raising=False)
    return calls


def dense_head(x, w):
    return tf.reduce_sum(tf.tanh(tf.matmul(tf.tanh(tf.matmul(x, w)), w)))


def recurrent_head(x, w):
    return tf.reduce_sum(repeat(3, lambda i, y: tf.tanh(tf.matmul(y, w)), x)[1])


def once(head, use, x, w):
    return tf.reduce_sum(x) + use(head(x, w))


def in_each_iteration(head, use, x, w):
    return repeat(3, lambda i, y, loss: (tf.sin(y), loss + use(head(y, w))), x, 0.0)[2]


def in_inner_branch(head, use, x, w):
    value = head(x, w)
    return tf.reduce_sum(x) + tf.cond(x[0, 0] > 0, lambda: use(value), lambda: 1.0)


PLACES = [
    (dense_head, once),
    (dense_head, in_each_iteration),
    (dense_head, in_inner_branch),
    (recurrent_head, once),
    (recurrent_head, in_inner_branch),
]


def with_and_without_branch(head, place):
    taken, x, w = tf.placeholder(tf.bool, []), tf.Variable([[0.5, 2.0]]), tf.Variable([[0.1, -0.4], [0.7, 0.2]])
    branched = place(head, lambda value: tf.cond(taken, lambda: value * value, lambda: 0.0), x, w)
    masked = place(head, lambda value: tf.cast(taken, tf.float32) * value * value, x, w)
    return taken, *([loss, *tf.gradients(loss, [x, w])] for loss in (branched, masked))


@pytest.mark.parametrize("head, place", PLACES)
def test_work_that_one_branch_uses_has_the_right_gradient(head, place, run):
    taken, branched, masked = with_and_without_branch(head, place)
    second = [tf.gradients(tf.square(each[2]), tf.global_variables()) for each in (branched, masked)]
    for flag in (True, False):
        for found, wanted in zip(*run([branched + second[0], masked + second[1]], {taken: flag})):
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(*run([branched[2], masked[2]], {taken: flag}), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("head, place", PLACES)
@pytest.mark.parametrize("first_fetch", [0, 1])
def test_untaken_work_and_its_gradient_do_not_run(head, place, first_fetch, products):
    taken, branched, masked = with_and_without_branch(head, place)
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    session.run(branched[first_fetch:], {taken: False})
    assert not products
    session.run(branched[first_fetch:], {taken: True})
    count = len(products)
    session.run(masked[first_fetch:], {taken: True})
    assert len(products) == 2 * count


def test_the_gradient_of_untaken_work_is_zero_even_where_that_work_is_not_finite(run):
    x = tf.constant(-1.0)
    root = tf.sqrt(x)
    assert run(tf.gradients(tf.cond(x > 0, lambda: root, lambda: 2 * x), x)) == [2]


def test_a_lookup_before_an_untaken_branch_still_gives_its_rows(run):
    table = tf.Variable(tf.ones([5, 2]))
    rows = tf.gather(table, [1, 3]) * 2
    (gradient,) = run(tf.gradients(tf.cond(tf.constant(False), lambda: tf.reduce_sum(rows), lambda: 0.0), table))
    assert gradient.indices.tolist() == [1, 3] and not gradient.values.any()


def test_a_loop_that_reads_a_variable_stays_before_a_write(run):
    w = tf.Variable(2.0)
    power = repeat(3, lambda i, y: y * w, 1.0)[1]
    with tf.control_dependencies([tf.assign(w, 5.0)]):
        chosen = tf.cond(tf.constant(True), lambda: power, lambda: 0.0)
    assert run(chosen) == 8


@pytest.mark.parametrize("i, j", [(1, 2), (0, 1), (3, 4), (2, 2), (4, 5), (-1, 0), (-3, -2), (1, 3)])
@pytest.mark.parametrize("axis", [0, 1])
def test_the_gradient_of_a_splice(i, j, axis, run):
    x, start, stop = tf.constant(np.arange(16.0).reshape(4, 4)), *(tf.placeholder(tf.int32, []) for _ in range(2))
    before = (slice(None),) * axis
    parts = [x[(*before, slice(start))], tf.square(x[(*before, slice(1))]), x[(*before, slice(stop, None))]]
    spliced, plain = tf.concat(parts, axis), tf.concat([tf.identity(part) for part in parts], axis)
    slopes = [tf.gradients(tf.sin(tf.cumsum(y, axis)), x)[0] for y in (spliced, plain)]
    second = [tf.gradients(tf.square(slope), x)[0] for slope in slopes]
    for pair in run([slopes, second], {start: i, stop: j}):
        np.testing.assert_allclose(*pair, atol=1e-8)


def test_a_splice_of_equal_length_adds_no_long_slice_into_zeros():
    x, i = tf.placeholder(tf.float32, [9]), tf.placeholder(tf.int32, [])
    y = tf.concat([x[:i], [1.0], x[i + 1 :]], 0)
    y.set_shape(x.shape)
    tf.gradients(y, x)
    assert "StridedSliceAdd" not in {op.type for op in x.graph.get_operations()}


def deep_network(wrap, x, depth):
    def block(x, seed):
        w = tf.Variable(0.9)
        for _ in range(depth):
            x = tf.sin(x * w)
        return tf.nn.dropout(x, rate=0.1, seed=seed) * tf.assign_add(tf.Variable(0.0, trainable=False), 1.0)

    count = len(tf.trainable_variables())
    for seed in range(1, 7):
        x = wrap(block)(x, seed=seed)
    return tf.reduce_sum(x * x), tf.trainable_variables()[count:]


@pytest.mark.parametrize("in_loop", [False, True])
def test_recompute_grad_changes_no_result(in_loop, run):
    def slopes(wrap):
        x = tf.linspace(0.1, 1.0, 20)
        if in_loop:
            loss = repeat(2, lambda i, y: x * deep_network(wrap, y, 2)[0], x)[1]
        else:
            loss = deep_network(wrap, x, 2)[0]
        (first,) = tf.gradients(loss, x)
        return first, tf.gradients(first, x)[0]

    found, wanted = run([slopes(tf.recompute_grad), slopes(lambda f: f)])
    np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("wrap", ["recompute_grad", "contrib"])
def test_recompute_grad_saves_memory(wrap, monkeypatch):
    monkeypatch.setenv("EDDYFLOW_MODE", "interpret")

    def peak(wrap):
        gradients, session = tf.gradients(*deep_network(wrap, tf.linspace(0.0, 1.0, 20_000), 12)), tf.Session()
        session.run(tf.global_variables_initializer())
        session.run(gradients)
        tracemalloc.start()
        try:
            session.run(gradients)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    recompute = tf.contrib.layers.recompute_grad(use_data_dep=True) if wrap == "contrib" else tf.recompute_grad
    assert peak(recompute) < 0.45 * peak(lambda f: f)
