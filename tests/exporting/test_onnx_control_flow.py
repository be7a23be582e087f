"""Loops, branches, TensorArrays and their gradients, on ONNX Runtime."""

import numpy as np
import pytest
from onnx_checks import check_export, normal

import eddyflow
import eddyflow.v1 as tf


def recurrent_network(x, w):
    lengths = tf.range(tf.shape(x)[0]) % 2 + tf.shape(x)[1] - 1
    return tf.nn.bidirectional_dynamic_rnn(
        *(tf.nn.rnn_cell.GRUCell(3) for _ in range(2)), x * w[0], lengths, dtype=tf.float32
    )[0]


def nested_loops_with_a_branch(x, w):
    def row(frames):
        def step(j, h):
            return j + 1, tf.cond(frames[j, 0] > 0, lambda: tf.tanh(h @ w + frames[j]), lambda: h / 2)

        return tf.while_loop(lambda j, h: (j < tf.shape(frames)[0]) & (h[0, 0] < 0.9), step, [0, frames[:1] / 9])[1]

    return tf.map_fn(row, x)


def growing_state(x, w):
    def step(i, rows):
        return i + 1, tf.concat([rows, tf.tanh(tf.reduce_mean(rows, 0, keepdims=True) @ w)], 0)

    return tf.while_loop(lambda i, _: i < tf.shape(x)[1] - 2, step, [0, x[:, 0]])[1]


def array_that_is_read_back(x, w):
    items = tf.TensorArray(tf.float32, 0, dynamic_size=True, clear_after_read=False).write(0, x[:, 0])

    def step(i, items):
        return i + 1, items.write(i, tf.sin(items.read(i // 2) @ w + items.read(i - 1)))

    return tf.while_loop(lambda i, _: i < tf.shape(x)[1], step, [1, items])[1].stack()


def items_of_different_lengths(x, w):
    items = tf.TensorArray(tf.float32, tf.shape(x)[1], infer_shape=False)
    body = lambda i, items: (i + 1, items.write(i, x[0, : i + 1] @ w))  # noqa: E731
    return tf.while_loop(lambda i, _: i < tf.shape(x)[1], body, [0, items])[1].concat()


def lookups_and_history(x, w):
    seen = []

    def step(h, frame):
        seen.append(tf.gather(w, tf.argmax(frame, 1)) * h)
        return tf.sin(seen[-1] + frame)

    return tf.scan(step, tf.transpose(x, [1, 0, 2]))[-1], eddyflow.history(seen[-1])


@pytest.mark.parametrize(
    "model",
    [
        recurrent_network,
        nested_loops_with_a_branch,
        growing_state,
        array_that_is_read_back,
        items_of_different_lengths,
        lookups_and_history,
    ],
)
def test_model_and_its_gradient(model, tmp_path):
    x, w = tf.placeholder(tf.float32, [None, None, 3]), tf.Variable(normal(3, 3))
    outputs = tf.nest.flatten(model(x, w))
    outputs += tf.gradients([tf.sin(y) for y in outputs], [x, w])
    assert check_export(tmp_path, [x], outputs, [normal(1, 2, 3)], [normal(3, 6, 3)])["Loop"]


def test_a_second_derivative_through_a_loop(tmp_path):
    x, count = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.int32, [])
    y = tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, tf.sin(y) * x), [0, x])[1]
    check_export(tmp_path, [x, count], tf.gradients(tf.gradients(y, x), x), [normal(2), 0], [normal(3), 4])


def test_a_beam_search_decoder(tmp_path):
    seq2seq, source = tf.contrib.seq2seq, tf.placeholder(tf.float32, [None, None, 4])
    tf.set_random_seed(3)
    batch, memory = tf.shape(source)[0], seq2seq.tile_batch(source, 3)
    cell = seq2seq.AttentionWrapper(tf.nn.rnn_cell.LSTMCell(4), seq2seq.LuongAttention(4, memory))
    decoder = seq2seq.BeamSearchDecoder(
        cell, normal(7, 4), tf.fill([batch], 1), 2, cell.zero_state(batch * 3, tf.float32), 3, tf.layers.Dense(7), 0.6
    )
    decoded, _, lengths = seq2seq.dynamic_decode(decoder, maximum_iterations=6)
    outputs = [decoded.predicted_ids, decoded.beam_search_decoder_output.scores, lengths]
    check_export(tmp_path, [source], outputs, [normal(1, 5, 4)], [normal(3, 2, 4)])


def test_a_variable_written_in_a_loop_starts_afresh_in_each_run(tmp_path):
    x, table = tf.placeholder(tf.float32, [None, 2]), tf.Variable(np.ones([4, 2], np.float32))

    def step(i):
        with tf.control_dependencies([table[i].assign(x[i] * 2)]):
            return i + 1

    with tf.control_dependencies([tf.while_loop(lambda i: i < tf.shape(x)[0], step, [0])]):
        result = table.read_value()
    with pytest.warns(UserWarning, match="has no state"):
        check_export(tmp_path, [x], result, [normal(1, 2)], [normal(3, 2)])
