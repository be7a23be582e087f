"""Traces, signatures, methods and the order of effects."""

import numpy as np
import pytest

import eddyflow.v1 as tf


def run(fetches, feeds=None):
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run(fetches, feeds)


def test_python_runs_once_for_each_signature():
    traces = []

    @tf.function
    def scaled(x, factor=2):
        traces.append(x.shape.as_list())
        return x * factor

    calls = [scaled(tf.ones([2])), scaled(x=np.full(2, 3, np.float32), factor=2), scaled(tf.ones([1]), 5)]
    assert [each.tolist() for each in run(calls)] == [[2, 2], [6, 6], [5]] and traces == [[2], [1]]


def test_effects_run_in_program_order_in_every_call(tier):
    v = tf.Variable(1.0)

    @tf.function
    def step(x):
        before = v.value()
        for _ in range(tf.constant(2)):
            if x > 0:
                v.assign(v * 2)
        v.assign_add(x)
        return before * x

    x = tf.constant(1.0)
    first, second = step(x), step(tf.constant(-1.0))
    assert run([first, second, v]) == [1, -5, 4]
    assert run([second, v]) == [-1, 0]
    assert run([tf.gradients(first, x), v]) == [[1], 5]


def test_a_call_in_a_loop_is_not_copied_outside_it(tier):
    double = tf.function(lambda x: x * 2)
    looped = tf.while_loop(lambda x: x < 5, double, [1])
    assert run([looped, double(tf.constant(4))]) == [8, 8]


def test_input_signature():
    @tf.function(input_signature=[tf.TensorSpec([None], tf.float32), {"k": tf.TensorSpec([], tf.int32)}])
    def head(x, options, scale=2.0):
        assert x.shape.as_list() == [None]
        return x[: options["k"]] * scale

    assert [each.tolist() for each in run([head([1, 2, 3], {"k": 2}), head(tf.ones([1]), {"k": 1})])] == [[2, 4], [2]]
    for wrong in ([[1.0]], tf.ones([2], tf.int32)):
        with pytest.raises(ValueError, match="incompatible with input_signature"):
            head(wrong, {"k": 1})
    assert [spec.name for spec in tf.nest.flatten(head.get_concrete_function().structured_input_signature[0][:2])] == [
        "x",
        "options",
    ]


class Counter:
    def __init__(self):
        self.__total = None

    @tf.function
    def add(self, x):
        if self.__total is None:
            self.__total = tf.Variable(0.0)
        return self.__total.assign_add(x)


class Doubler(Counter):
    @tf.function
    def add(self, x):
        if x > 0:
            x = super().add(x * 2)
        return x


def test_methods_have_traces_and_variables_for_each_instance():
    a, b, one = Counter(), Doubler(), tf.constant(1.0)
    assert run([a.add(one), b.add(one), a.add(one), b.add(one), a.add(5.0)]) == [1, 2, 2, 4, 7]
    assert len(tf.global_variables()) == 2


def test_a_second_trace_may_not_create_variables():
    make = tf.function(lambda x: tf.Variable(1.0) * x)
    make(tf.ones([1]))
    with pytest.raises(ValueError, match="create variables on non-first call"):
        make(tf.ones([2]))


def test_concrete_functions():
    w = tf.Variable(3.0)

    @tf.function
    def scaled(x, y, negate):
        tf.summary.scalar("y", y)
        return {"out": -x * w if negate else x * y}

    concrete = scaled.get_concrete_function(tf.TensorSpec([None]), tf.TensorSpec([], name="by"), True)
    assert concrete.output_shapes["out"].as_list() == [None] and concrete.variables == (w,)
    assert tf.summary.merge_all() is None
    assert run(concrete(tf.ones([2]), by=tf.constant(1.0)))["out"].tolist() == [-3, -3]
    assert run(concrete.outputs[0], {concrete.inputs[0]: [2]}).tolist() == [-6]
    with pytest.raises(ValueError, match="incompatible"):
        concrete(tf.ones([2, 2]), 1.0)


def test_training_steps_in_a_python_loop_survive_export(tier):
    w, optimizer = tf.Variable(1.0), tf.train.MomentumOptimizer(0.25, 0.0)

    @tf.function
    def train(steps):
        for _ in range(steps):
            with tf.GradientTape() as tape:
                loss = w * w
            optimizer.apply_gradients([(tape.gradient(loss, w), w)])
        return w

    train(tf.constant(1))
    tf.identity(train(tf.constant(3)), name="trained")
    assert run("trained:0") == 0.125
    saved = tf.train.export_meta_graph()
    with tf.Graph().as_default():
        tf.train.import_meta_graph(saved)
        assert run("trained:0") == 0.125


def test_py_function_sees_values_and_has_gradients_of_any_order(tier):
    calls = []

    def power(x, n, text):
        calls.append(text.numpy())
        y = tf.ones_like(x)
        while tf.reduce_sum(y) < 1000 and len(calls) and n > 0:
            y, n = y * x, n - 1
        return tf.while_loop(lambda i, _: i < 1, lambda i, z: (i + 1, z * x), [0, y])[1], int(tf.size(x))

    x = tf.constant([2.0, 3.0])
    y, size = tf.py_function(power, [x, 2, "a"], [tf.float32, tf.int32])
    slope = tf.gradients(y, x)[0]
    found = run([y, slope, tf.gradients(slope, x)[0], size])
    assert [each.tolist() for each in found] == [[8, 27], [12, 27], [12, 18], 2] and calls == [b"a"]


def test_py_function_is_differentiated_in_a_loop(tier):
    x = tf.constant(2.0)
    square = lambda y: tf.reshape(tf.py_function(lambda value: value * value, [y], tf.float32), [])  # noqa: E731
    y = tf.while_loop(lambda y: y < 10, square, [x])
    assert run([y, tf.gradients(y, x)]) == [16, [32]]
