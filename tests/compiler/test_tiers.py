"""When code moves from the interpreter to the compiler, and what comes with it."""

import numpy as np
import pytest
from native import assert_close, compiled_units, fed, session

import eddyflow.v1 as tf
from eddyflow.compiler.backends.cpu import backend
from eddyflow.runtime import runner


def test_a_plan_that_runs_once_is_not_compiled():
    x, feeds = fed(4)
    with compiled_units() as units:
        session("auto").run(tf.while_loop(lambda i, h: i < 5, lambda i, h: (i + 1, h * x), [0, x]), feeds)
    assert not units


def test_heavy_work_before_a_short_loop_does_not_make_it_hot():
    x, feeds = fed(2000, 2000)
    with compiled_units() as units:
        session("auto").run(tf.map_fn(tf.reduce_sum, (x * x + x)[:3]), feeds)
    assert not units


def test_a_plan_that_runs_often_is_compiled_once():
    x, feeds = fed(4)
    y, running = x * 2 + 1, session("auto")
    with compiled_units() as units:
        results = [running.run(y, feeds) for _ in range(3000)]
    assert len(units) == 1
    np.testing.assert_array_equal(results[0], results[-1])


def test_a_long_loop_with_effects_goes_on_natively_with_its_arrays_and_tapes():
    x, feeds = fed(3, dtype=np.float64)
    calls = tf.Variable(0)

    def body(i, h, kept, ragged):
        with tf.control_dependencies([tf.assign_add(calls, 1)]):
            h = tf.cond(i % 3 > 0, lambda: tf.sin(h + x), lambda: h * 0.5)
        return i + 1, h, kept.write(i, h), ragged.write(i, h[: i % 3])

    arrays = [tf.TensorArray(tf.float64, 900), tf.TensorArray(tf.float64, 0, dynamic_size=True, infer_shape=False)]
    _, _, kept, ragged = tf.while_loop(lambda i, *_: i < 900, body, [0, x, *arrays])
    fetches = [kept.stack(), ragged.concat(), tf.gradients(kept.stack(), x), calls]
    expected = session("interpret").run(fetches, feeds)
    with compiled_units() as units:
        found = session("auto").run(fetches, feeds)
    assert units and found[-1] == 900
    assert_close(found, expected, 1e-9)


@pytest.mark.parametrize("mode", ["auto", "compile"])
def test_an_error_gives_the_iteration_and_keeps_earlier_writes(mode):
    table, count = tf.constant(np.arange(5000)), tf.Variable(0, dtype=tf.int64)
    loop = tf.while_loop(lambda i: i < 6000, lambda i: tf.tuple([i + 1, count.assign(table[i])])[0], [0], name="scan")
    running = session(mode)
    with pytest.raises(tf.errors.InvalidArgumentError, match="iteration 5000 of 'scan'"):
        running.run(loop)
    assert running.run(count) == 4999


def test_many_lengths_compile_a_few_times():
    x = tf.placeholder(tf.float32, [None, None, 3])
    outputs = tf.nn.dynamic_rnn(
        tf.nn.rnn_cell.GRUCell(5, kernel_initializer=tf.ones_initializer()), x, dtype=tf.float32
    )[0]
    fetches, compiled, interpreted = [outputs, tf.gradients(outputs, x)], session("compile"), session("interpret")
    with compiled_units() as units:
        for length in range(1, 201):
            feeds = {x: np.random.default_rng(length).normal(size=(4, length, 3)) * 0.1}
            found = compiled.run(fetches, feeds)
            if length % 67 == 0:
                assert_close(found, interpreted.run(fetches, feeds), 1e-3)
    assert len(units) <= 3


def test_a_variable_may_change_shape_under_compiled_code():
    log = tf.Variable([1.0, 2.0])
    total, running = tf.reduce_sum(log * 2), session("compile")
    assert running.run(total) == 6
    running.run(tf.assign(log, [1.0, 2.0, 3.0], validate_shape=False))
    assert running.run(total) == 12


def test_a_fetch_keeps_its_value_when_the_variable_is_updated_in_place():
    table = tf.Variable(tf.zeros([20000]))
    update, running = table.assign_add(tf.ones([20000])), session("compile")
    first = running.run(update)
    first[0] = 7
    assert running.run(update)[:2].tolist() == [2, 2] and first[:2].tolist() == [7, 1]


def test_a_fault_in_the_compiler_costs_only_speed(monkeypatch):
    monkeypatch.setattr(backend, "optimize", lambda *args: 1 / 0)
    total = tf.while_loop(lambda i: i < 2000, lambda i: i + 1, [0])
    with pytest.warns(RuntimeWarning, match="could not compile"):
        assert session("auto").run(total) == 2000
    with pytest.raises(ZeroDivisionError):
        session("compile").run(total)


def test_a_sparse_gradient_from_a_branch_that_the_interpreted_part_never_took(monkeypatch):
    monkeypatch.setattr(runner, "_WORK_TO_COMPILE", 200)
    monkeypatch.setattr(runner, "_WORK_PER_STEP", 0)
    (x, feeds), runs = fed(8, 5, 2, known=False), tf.Variable(0)
    with tf.control_dependencies([runs.assign_add(1)]):  # After an effect, a run cannot start again as native code.
        rows = tf.identity(x)

    def step(row):
        return tf.cond(row[0, 0] > 100, lambda: tf.sin(tf.reduce_sum(tf.gather(row, 1))), lambda: 0.0)

    slopes = tf.gradients(tf.map_fn(step, rows), x)
    assert_close(session("auto").run(slopes, feeds), session("interpret").run(slopes, feeds))


def test_a_slice_of_unknown_rank_takes_bounds_that_are_known_only_at_run_time(tier):
    x, start = tf.placeholder(tf.float32), tf.placeholder(tf.int32, [])
    assert tf.Session().run(x[start:][::2], {x: np.arange(6), start: 1}).tolist() == [1, 3, 5]
    assert tf.Session().run(x[start], {x: np.arange(6), start: 4}) == 4
