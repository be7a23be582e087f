"""Loops that run once for each part of their batch."""

import numpy as np
import pytest
from matrix_loops import matrix_loop
from native import agree, assert_close, compiled_units, fed, session
from random_programs.forcing import cutting_every_loop

import eddyflow.v1 as tf
from eddyflow.compiler.ir.nodes import While


def split_loops(unit):
    return sum(loop.independent for loop in unit.fusion.root.all_of(While))


def ragged_lstm(batch):
    x, lengths = tf.placeholder(tf.float32, [batch, 30, 16]), tf.placeholder(tf.int32, [batch])
    cell = tf.nn.rnn_cell.LSTMCell(32, initializer=tf.random_normal_initializer(stddev=0.2, seed=1))
    outputs = tf.nn.dynamic_rnn(cell, x, lengths, dtype=tf.float32)[0]

    def feeds(rows):
        random = np.random.default_rng(rows)
        return {x: random.normal(size=(rows, 30, 16)), lengths: random.integers(0, 31, rows)}

    return [outputs, tf.gradients(outputs**2, [x, *tf.trainable_variables()])], feeds


def test_both_passes_of_a_recurrent_network_are_split_and_threads_change_no_bit():
    fetches, feeds = ragged_lstm(16)
    assert split_loops(agree(fetches, feeds(16))) == 2
    one, two = (tf.nest.flatten(session("compile", threads).run(fetches, feeds(16))) for threads in (1, 2))
    assert all(map(np.array_equal, one, two))


def test_a_batch_of_unknown_size(monkeypatch):
    monkeypatch.setattr("eddyflow.runtime.specialize._MAX_STATIC_VALUES", 0)
    (fetches, feeds), compiled, interpreted = ragged_lstm(None), session("compile"), session("interpret")
    with compiled_units() as units:
        for rows in (2, 7, 9, 23):
            assert_close(compiled.run(fetches, feeds(rows)), interpreted.run(fetches, feeds(rows)))
    assert list(map(split_loops, units)) == [2]


def test_a_loop_over_tensor_arrays_is_split():
    x, feeds = fed(200, 32, 64)
    rows = tf.TensorArray(tf.float32, 200).unstack(x)

    def body(i, h, kept):
        return i + 1, tf.tanh(h + rows.read(i)), kept.write(i, h)

    kept = tf.while_loop(
        lambda i, *_: i < 200, body, [0, x[0], tf.TensorArray(tf.float32, 200)], maximum_iterations=900
    )
    assert split_loops(agree(kept[2].stack(), feeds)) == 1


def test_rows_that_meet_are_not_split():
    x, feeds = fed(200, 32, 64)
    y = tf.scan(lambda h, row: tf.tanh(h + row - tf.reduce_mean(h)), x)
    assert split_loops(agree(y, feeds)) == 0


def test_an_error_in_a_split_loop_gives_its_iteration():
    x, feeds = fed(300, 32, 64)
    y = tf.while_loop(lambda i, _: i < 400, lambda i, h: (i + 1, tf.tanh(h + x[i])), [0, x[0]], name="steps")
    with compiled_units() as units, pytest.raises(tf.errors.InvalidArgumentError, match="iteration 300 of 'steps'"):
        session("compile").run(y, feeds)
    assert split_loops(units[-1]) == 1


def test_a_timeout_stops_every_part():
    x, feeds = fed(32, 64)
    y = tf.while_loop(lambda i, _: i < 2**31 - 1, lambda i, h: (i + 1, tf.sin(h + x)), [0, x])
    with compiled_units() as units, pytest.raises(tf.errors.DeadlineExceededError):
        session("compile").run(y, feeds, options=tf.RunOptions(timeout_in_ms=500))
    assert split_loops(units[-1]) == 1


def test_a_small_result_keeps_its_stack_memory_while_the_parts_fill_it():
    x, feeds = fed(64, 3)

    def body(i, h):
        def inner(j, g, kept):
            return j + 1, g + x + tf.reduce_sum(x[0]), kept.write(j, h)

        _, g, kept = tf.while_loop(lambda j, *_: j < 1, inner, [0, x, tf.TensorArray(tf.float32, 1)])
        return i + 1, g / 9 + tf.reduce_mean(kept.stack())

    y = tf.while_loop(lambda i, _: i < 3, body, [0, x])[1]
    for seed in range(6):
        with cutting_every_loop(np.random.default_rng(seed)):
            assert split_loops(agree(y, feeds))


@pytest.mark.parametrize("seed", range(40))
def test_any_cut_that_is_allowed_gives_the_same_results(seed):
    random = np.random.default_rng(seed)
    with cutting_every_loop(random):
        agree(*matrix_loop(random, seed % 2), 1e-9)
