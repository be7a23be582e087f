"""Copying, walking and rewiring ops, with loops and branches among them."""

import numpy as np
import pytest
from engine_helpers import after, noted, repeat

import eddyflow.v1 as tf
from eddyflow.graph.function import Function, tracing

ge = tf.contrib.graph_editor


def looped(x, scale):
    def step(i, y):
        return tf.cond(tf.equal(i % 2, 0), lambda: tf.sin(y) * scale, lambda: y * x)

    return tf.reduce_sum(tf.scan(lambda a, b: a * b + 1, repeat(3, step, x)[1]))


def with_gradients(x, scale):
    y = looped(x, scale)
    slope, of_scale = tf.gradients(y, [x, scale])
    return [y, slope, of_scale, tf.gradients(slope, x)[0]]


def assert_close(found, wanted):
    for a, b in zip(found, wanted, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5)


def test_loops_branches_and_their_gradients_are_copied(run):
    x, other, scale = tf.constant([0.5, 1.5]), tf.constant([0.3, -0.7]), tf.Variable(1.25)
    copied = ge.graph_replace(with_gradients(x, scale), {x: other})
    wanted = with_gradients(other, scale)
    assert_close(*run([[*copied, tf.gradients(copied[0], other)[0]], [*wanted, wanted[1]]]))


def test_a_variable_can_be_replaced_under_a_gradient(run):
    x, scale = tf.constant([0.5, 1.5]), tf.Variable(1.25)
    two = tf.constant(2.0)
    assert_close(*run([ge.graph_replace(with_gradients(x, scale), {scale: two}), with_gradients(x, two)]))


def test_a_copied_loop_takes_the_shapes_of_its_new_inputs(run):
    x = tf.ones([2])
    copied = ge.graph_replace(repeat(3, lambda i, y: y * 2, x)[1], {x: tf.ones([5])})
    assert copied.shape.as_list() == [5] and run(copied).tolist() == [8] * 5


def test_the_custom_gradient_of_a_copy_sees_the_copys_values(run):
    @tf.custom_gradient
    def square(x):
        twice = 2 * x
        return x * x, lambda grad: grad * twice

    x, other = tf.constant(3.0), tf.constant(5.0)
    plain, in_loop = ge.graph_replace([square(x), repeat(2, lambda i, y: square(y), x)[1]], {x: other})
    assert run([tf.gradients(plain, other), tf.gradients(in_loop, other)]) == [[10], [500]]


def test_an_inlined_function_repeats_its_effects_but_not_its_callers_edges(run):
    log, param, outside = [], tf.placeholder_with_default(2, []), tf.constant(10)
    with tf.control_dependencies([noted(log, -1)]), tracing(tf.get_default_graph()) as trace:
        result = repeat(param, lambda i, total: after(noted(log, i), total + outside), 0)[1]
    function = Function(trace, [param], [result])
    assert function.captures == [outside] and [op.type for op in function.effects] == ["PyFunc"]
    (copy,), effects = function.inline([tf.constant(3)])
    assert run(copy) == 30 and log == [0, 1, 2] and effects != function.effects


def test_walks_take_a_loop_as_one_op():
    x, unused = tf.constant(2.0, name="x"), tf.constant(1.0)
    y = tf.negative(repeat(3, lambda i, total: total * x, 1.0)[1], name="y")
    between = ge.get_walks_intersection_ops([x.op], [y.op])
    assert [op.type for op in between if op.type != "Identity"] == ["Const", "While", "Neg"]
    assert unused.op not in ge.get_backward_walk_ops(y) and ge.sgv(between[1:]).input_index(x) >= 0
    before_loop = ge.select.get_within_boundary_ops(tf.get_default_graph(), x.op, [between[1]], inclusive=False)
    assert before_loop == [x.op]
    assert tf.gradients(y, x)[0].op in ge.get_forward_walk_ops([x])


def test_a_view_is_copied_into_another_graph():
    x = tf.constant(2.0)
    with tf.name_scope("part"):
        y = repeat(3, lambda i, total: total * x, 1.0)[1]
    other = tf.Graph()
    view, info = ge.copy(ge.sgv_scope("part", tf.get_default_graph()), other, "copy", "part")
    assert info.transformed(y).name.startswith("copy/while") and info.original(info.transformed(y)) is y
    assert tf.Session(graph=other).run(info.transformed(y), {view.inputs[0]: 3}) == 27


def test_rerouting_to_a_later_tensor_keeps_values_and_gradients(run):
    x = tf.constant(2.0)
    y = repeat(2, lambda i, total: total * x, 1.0)[1] + x
    assert run(y) == 6
    z = tf.constant(1.0)
    assert ge.reroute_ts([z * 3], [x]) == 2
    assert run([y, tf.gradients(y, z)]) == [12, [21]]


def test_rerouting_into_a_cycle_changes_nothing(run):
    x = tf.constant(2.0)
    y = x * x + 1
    with pytest.raises(ValueError, match="cycle"):
        ge.reroute_ts([y], [x])
    assert run(y) == 5


def test_a_list_or_array_indexed_by_a_tensor_names_the_fix():
    for index in (tf.constant(1), tf.Variable(1)):
        with pytest.raises(TypeError, match="tf.gather"):
            [1, 2][index]
    with pytest.raises(NotImplementedError, match="tf.gather"):
        np.ones([2, 2])[0, tf.constant(1)]
