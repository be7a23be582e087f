"""GradientTape, pfor and Jacobians."""

import numpy as np
import pytest

import eddyflow.v1 as tf

parallel_for = tf.python.ops.parallel_for


def run(fetches, feeds=None):
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run(fetches, feeds)


def test_a_tape_sees_only_what_it_records_and_watches():
    x, other, w, fixed = tf.constant(3.0), tf.constant(5.0), tf.Variable(2.0), tf.Variable(1.0, trainable=False)
    before = x * x
    with tf.GradientTape(persistent=True) as tape:
        early = x * 7
        tape.watch(x)
        middle = x * w
        with tape.stop_recording():
            unseen = x * 100
        y = middle * other * fixed + before + early + unseen
    found = tape.gradient(y, {"x": x, "w": w, "middle": middle, "other": other, "fixed": fixed})
    assert found.pop("other") is None and found.pop("fixed") is None and tape.watched_variables() == (w,)
    assert run(found) == {"x": 10, "w": 15, "middle": 5}
    assert tape.gradient(y * 2, x) is None and run(tape.gradient(y, other, unconnected_gradients="zero")) == 0


def test_a_tape_that_is_not_persistent_is_used_once():
    w = tf.Variable(2.0)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        y = w * w
    assert tape.gradient(y, w) is None
    with pytest.raises(RuntimeError, match="only be called once"):
        tape.gradient(y, w)


def test_nested_tapes_pass_through_loops_and_branches(tier):
    w = tf.Variable(2.0)
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            y = tf.while_loop(lambda y: y < 10, lambda y: tf.cond(y > 0, lambda: y * w, lambda: y), [1.0])
        slope = inner.gradient(y, w)
    assert run([y, slope, outer.gradient(slope, w)]) == [16, 32, 48]


def test_jacobians_through_a_loop(tier):
    x = tf.placeholder(tf.float32, [None, 2])
    matrix = np.array([[1, 2], [3, 4]], np.float32)
    y = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y @ matrix), [0, x])[1]
    whole, none = parallel_for.jacobian(y, [x, tf.constant(1.0)])
    whole, batched = run([whole, parallel_for.batch_jacobian(y, x)], {x: np.ones([3, 2])})
    np.testing.assert_array_equal(batched, [(matrix @ matrix).T] * 3)
    np.testing.assert_array_equal(whole, np.einsum("ac,bd->abcd", np.eye(3), batched[0]))
    assert none is None


def test_pfor_gives_gradients_for_each_example_and_reduces_across_them(tier):
    x, w = tf.constant([[1.0, 2.0], [3.0, 6.0]]), tf.Variable([1.0, 1.0])

    def example(i, pfor_config):
        row = x[i] * 1.0
        return {"grad": tf.gradients(tf.reduce_sum(row * w) ** 2, w)[0], "off": row - pfor_config.reduce_mean(row)}

    found = run(parallel_for.pfor(example, 2))
    assert found["grad"].tolist() == [[6, 12], [54, 108]] and found["off"].tolist() == [[-1, -2], [1, 2]]
    assert run(parallel_for.for_loop(lambda i: w[i] * 2, w.dtype, 2)).tolist() == [2, 2]
    with pytest.raises(NotImplementedError, match="RandomUniform"):
        parallel_for.pfor(lambda i, pfor_config: pfor_config.reduce_sum(tf.random.uniform([])), 2)
