import copy

import numpy as np
import pytest

import eddyflow.v1 as tf


def names(variables=None):
    return [variable.op.name for variable in (tf.global_variables() if variables is None else variables)]


def test_default_names_count_up_and_reuse_takes_the_first():
    x = tf.ones([1, 2])
    for options in ({}, {}, {"reuse": True}):
        tf.layers.dense(x, 2, use_bias=False, **options)
    assert names() == ["dense/kernel", "dense_1/kernel"]


def test_a_layer_keeps_the_scope_of_its_first_call():
    layer = tf.layers.Dense(2, use_bias=False)
    for scope in "ab":
        with tf.variable_scope(scope):
            layer(tf.ones([1, 2]))
    assert names() == names(layer.weights) == ["a/dense/kernel"]
    with pytest.raises(ValueError, match="axis -1"):
        layer(tf.ones([1, 3]))


def test_a_name_is_not_taken_twice():
    tf.layers.dense(tf.ones([1, 2]), 2, name="head")
    with pytest.raises(ValueError, match="already exists"):
        tf.layers.dense(tf.ones([1, 2]), 2, name="head")


def test_layers_keep_their_names_when_a_body_is_traced_again():
    outer = tf.layers.Dense(2, use_bias=False, kernel_regularizer=tf.nn.l2_loss)

    def body(rows):
        return tf.concat([rows, tf.layers.dense(outer(rows[-1:]), 2, use_bias=False)], 0)

    rows = tf.while_loop(lambda rows: tf.shape(rows)[0] < 3, body, [tf.ones([1, 2])])
    assert names() == ["dense/kernel", "dense_1/kernel"]
    assert names(outer.weights) == ["dense/kernel"]
    assert len(tf.losses.get_regularization_losses()) == 1
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        assert session.run(rows).shape == (3, 2)


def test_a_copied_cell_has_its_own_variables():
    cell = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.DropoutWrapper(tf.nn.rnn_cell.BasicRNNCell(2), tf.ones([]))])
    twin = copy.deepcopy(cell)
    for scope, each in (("a", cell), ("b", twin)):
        tf.nn.dynamic_rnn(each, tf.ones([1, 2, 2]), dtype=tf.float32, scope=scope)
    assert names(twin.weights) == [f"b/multi_rnn_cell/cell_0/basic_rnn_cell/{name}" for name in ("kernel", "bias")]


def test_output_shape_is_found_without_making_variables():
    layer = tf.layers.Conv2D(3, 3, strides=2, padding="same")
    assert layer.compute_output_shape([None, 7, 8, 2]).as_list() == [None, 4, 4, 3]
    assert not layer.built and not names()


def test_batch_norm_built_in_a_loop_updates_in_each_iteration():
    def body(i, x):
        return i + 1, x + 0 * tf.layers.batch_normalization(x, momentum=0.5, training=True)

    tf.while_loop(lambda i, _: i < 3, body, [0, tf.ones([2, 1])])
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        step = tf.no_op()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(step)
        assert session.run("batch_normalization/moving_mean:0") == [0.875]


@pytest.mark.parametrize(
    "direction, first_name",
    [
        ("unidirectional", "cudnn_lstm/rnn/multi_rnn_cell/cell_0/cudnn_compatible_lstm_cell/kernel"),
        (
            "bidirectional",
            "cudnn_lstm/stack_bidirectional_rnn/cell_0/bidirectional_rnn/fw/cudnn_compatible_lstm_cell/kernel",
        ),
    ],
)
def test_cudnn_layer_is_its_compatible_cells(direction, first_name):
    x, rnn = tf.random_normal([4, 2, 3], seed=1), tf.contrib.cudnn_rnn
    layer = rnn.CudnnLSTM(2, 3, direction=direction)
    h, c = (tf.random_normal(shape) for shape in layer.state_shape(2))
    outputs, (last_h, _) = layer(x, (h, c))
    cells = [rnn.CudnnCompatibleLSTMCell(3) for _ in range(h.shape[0])]
    states = [tf.nn.rnn_cell.LSTMStateTuple(c[k], h[k]) for k in range(len(cells))]
    with tf.variable_scope("cudnn_lstm", reuse=True):
        if direction == "bidirectional":
            expected, *_, final = tf.contrib.rnn.stack_bidirectional_dynamic_rnn(
                cells[::2], cells[1::2], x, states[::2], states[1::2], time_major=True
            )
        else:
            expected, final = tf.nn.dynamic_rnn(
                tf.nn.rnn_cell.MultiRNNCell(cells), x, None, tuple(states), time_major=True
            )
    assert names(layer.weights)[0] == first_name
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for pair in session.run([(outputs, expected), (last_h[-1], final[-1].h)]):
            np.testing.assert_allclose(*pair, atol=1e-6)
