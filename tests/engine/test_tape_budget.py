"""Loop gradients under a budget for tapes equal those with whole tapes, and no effect happens twice."""

import tracemalloc

import numpy as np
import pytest
from engine_helpers import after, noted, repeat

import eddyflow
import eddyflow.v1 as tf
from eddyflow.runtime import restart, runner


def weights():
    return tf.Variable(np.linspace(-0.9, 0.8, 9, dtype=np.float32).reshape(3, 3))


def rows(count=2):
    """A tensor whose first size only the run knows."""
    return tf.placeholder_with_default(np.linspace(-1, 1, 3 * count, dtype=np.float32).reshape(count, 3), [None, 3])


def layer(x, w):
    return tf.tanh(tf.matmul(x, w) + 0.3)


def trip_count_from_data_with_dropout(log):
    w, x = weights(), rows()

    def body(x, total):
        x = layer(tf.nn.dropout(x, rate=0.2, seed=1), w)
        return x, total + tf.reduce_mean(tf.square(x)) + 0.1

    total = tf.while_loop(lambda x, total: total < 9 + tf.random_uniform([], seed=2), body, [x, 0.0])[1]
    return total, tf.gradients(total, [w, x])


def variables_written_in_the_loop(log):
    w, table, calls = weights(), tf.Variable(tf.ones([3, 3])), tf.Variable(0.0)

    def step(i, x):
        changed = tf.scatter_add(table, i % 3, tf.stop_gradient(0.1 * x[0]))
        return tf.sin(tf.matmul(x, w * changed) + 0.01 * tf.assign_add(calls, 1.0))

    y = repeat(20, step, rows())[1]
    return tf.gradients(y, w), table, calls


def python_called_before_and_in_the_loop(log):
    w = weights()

    def count(i):
        log.append(int(i))
        return np.float32(len(log) / 20)

    def scale(i):
        return tf.reshape(tf.py_func(count, [i], tf.float32), [])

    def step(i, x):
        return layer(tf.cond(i % 3 > 0, lambda: x * scale(i), lambda: after(noted(log, -i), x)), w)

    return tf.gradients(repeat(20, step, rows() * scale(100))[1], w)


def nested_loops_with_effects_in_the_inner_test(log):
    w = weights()

    def draw():
        log.append(len(log))
        return np.float32(len(log) % 3)

    def outer(i, x):
        scaled = w * tf.cos(x[0])

        def more(j, x):
            return j < 4 + tf.reshape(tf.py_func(draw, [], tf.float32), []) + tf.random_uniform([], seed=3)

        return tf.while_loop(more, lambda j, x: (j + 1, layer(x, scaled)), [0.0, x])[1]

    return tf.gradients(repeat(7, outer, rows())[1], w)


def loop_in_a_branch_with_two_gradients(log):
    w, x = weights(), rows()
    y = tf.cond(x[0, 0] < 0, lambda: repeat(20, lambda i, y: layer(y, 2 * w), x + 1)[1], lambda: x)
    return tf.gradients(y, w), tf.gradients(y * y, x)


def rnn_over_an_embedding(log):
    table, ids = weights(), tf.constant(np.arange(40).reshape(20, 2) % 3)
    cell = tf.nn.rnn_cell.GRUCell(3, kernel_initializer=tf.random_normal_initializer(seed=1))
    outputs = tf.scan(lambda state, each: cell(tf.gather(table, each), state)[1], ids, tf.zeros([2, 3]))
    sparse, kernel = tf.gradients(outputs, [table, cell.trainable_variables[0]])
    return sparse.values, sparse.indices, kernel


def growing_state_and_history(log):
    w, inner = weights(), []

    def step(i, x):
        inner.append(layer(tf.reduce_mean(x, 0, keepdims=True), w))
        return tf.concat([x, inner[-1]], 0)

    y = repeat(15, step, rows())[1]
    return tf.gradients(y, w), eddyflow.history(inner[-1])


def array_that_is_read_back(log):
    w, items = weights(), tf.TensorArray(tf.float32, 16, clear_after_read=False).write(0, tf.ones([1, 3]))
    body = lambda i, items: (i + 1, items.write(i, layer(items.read(i // 2) * items.read(i - 1), w)))  # noqa: E731
    return tf.gradients(tf.while_loop(lambda i, _: i < 16, body, [1, items])[1].stack(), w)


def training_steps_in_a_loop(log):
    w = weights()

    def train(i):
        loss = tf.reduce_sum(repeat(5 * i, lambda j, x: layer(x, w), tf.ones([2, 3]))[1])
        with tf.control_dependencies([tf.train.GradientDescentOptimizer(0.1).minimize(loss), noted(log, i)]):
            return i + 1

    return tf.while_loop(lambda i: i < 4, train, [0]), w


PROGRAMS = [
    trip_count_from_data_with_dropout,
    variables_written_in_the_loop,
    python_called_before_and_in_the_loop,
    nested_loops_with_effects_in_the_inner_test,
    loop_in_a_branch_with_two_gradients,
    rnn_over_an_embedding,
    growing_state_and_history,
    array_that_is_read_back,
    training_steps_in_a_loop,
]


@pytest.fixture
def rewrites(monkeypatch):
    """The plans that were given checkpoints."""
    plans, bound_tapes = [], runner.bound_tapes
    monkeypatch.setattr(runner, "bound_tapes", lambda plan, budget: (plans.append(plan), bound_tapes(plan, budget)))
    return plans


def two_runs(program):
    log = []
    with tf.Graph().as_default(), tf.Session() as session:
        fetches = program(log)
        session.run(tf.global_variables_initializer())
        return tf.nest.flatten([session.run(fetches) for _ in range(2)]), log


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_small_budget_changes_nothing(program, tier, rewrites, monkeypatch):
    with monkeypatch.context() as reference:
        reference.setenv("EDDYFLOW_MODE", "interpret")
        expected, expected_log = two_runs(program)
    assert not rewrites
    monkeypatch.setenv("EDDYFLOW_TAPE_MB", "0.0002")
    found, log = two_runs(program)
    assert len(rewrites) == 1 and log == expected_log
    for value, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(value, wanted, rtol=1e-3, atol=1e-5)


def test_a_second_derivative_keeps_whole_tapes(monkeypatch, rewrites):
    monkeypatch.setenv("EDDYFLOW_TAPE_MB", "0")
    x = tf.constant(1.1)
    (slope,) = tf.gradients(repeat(3, lambda i, y: y * y, x)[1], x)
    assert tf.Session().run(tf.gradients(slope, x)[0]) == pytest.approx(56 * 1.1**6, rel=1e-5)
    assert not rewrites


@pytest.mark.parametrize("outer, inner", [(1, 400), (2, 200), (100, 4)])
def test_memory_stays_near_the_budget(outer, inner, monkeypatch):
    monkeypatch.setenv("EDDYFLOW_MODE", "interpret")
    monkeypatch.setenv("EDDYFLOW_TAPE_MB", "8")
    x = tf.ones([25_000])  # Whole tapes would take 120 MB.

    def steps(i, y):
        return repeat(inner, lambda j, y: tf.sin(tf.sin(tf.sin(y))), y)[1]

    gradient, session = tf.gradients(repeat(outer, steps, x)[1], x), tf.Session()
    tracemalloc.start()
    try:
        session.run(gradient)
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()


def test_a_variable_that_python_changes_meanwhile_is_an_error(monkeypatch):
    monkeypatch.setenv("EDDYFLOW_TAPE_MB", "0")
    w, session = tf.Variable(1.0, name="w"), tf.Session()
    bump = tf.assign_add(w, 1.0)
    y = repeat(5, lambda i, y: tf.sin(w * y) + tf.py_func(lambda: session.run(bump), [], tf.float32), 1.0)[1]
    session.run(w.initializer)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Other code changed 'w'"):
        session.run(tf.gradients(y, w))


def test_a_run_that_cannot_start_again_says_so_and_the_next_one_works(monkeypatch):
    monkeypatch.setenv("EDDYFLOW_TAPE_MB", "0.0002")
    monkeypatch.setattr(restart, "_MAX_STREAMED_BYTES", 0)
    fetches, session = training_steps_in_a_loop([]), tf.Session()
    session.run(tf.global_variables_initializer())
    with pytest.raises(tf.errors.ResourceExhaustedError, match="EDDYFLOW_TAPE_MB"):
        session.run(fetches)
    assert session.run(fetches)[0] == 4


@pytest.mark.parametrize("text", ["1GB", "-1", "nan"])
def test_a_budget_must_be_a_number(text, monkeypatch):
    monkeypatch.setenv("EDDYFLOW_TAPE_MB", text)
    with pytest.raises(ValueError, match="EDDYFLOW_TAPE_MB must be a number"):
        tf.Session()


def test_a_tape_too_long_to_allocate_is_not_an_error(monkeypatch, rewrites):
    monkeypatch.setenv("EDDYFLOW_MODE", "compile")
    monkeypatch.setenv("EDDYFLOW_TAPE_MB", "1")
    x, count = tf.placeholder(tf.float32, [2**16]), tf.placeholder(tf.int32, [])
    slope = tf.gradients(repeat(count, lambda i, y: after(tf.Assert(i < 9, ["far enough"]), y * y), x)[1], x)
    with pytest.raises(tf.errors.InvalidArgumentError, match="far enough"):
        tf.Session().run(slope, {x: np.ones(2**16), count: 2**30})
    assert rewrites


def test_running_out_of_memory_after_the_loop_repeats_no_effect():
    log, x = [], tf.constant(0.5)
    (slope,) = tf.gradients(repeat(3, lambda i, y: y * y, x)[1], x)
    with pytest.raises(tf.errors.ResourceExhaustedError):
        tf.Session().run(tf.fill(after(noted(log, slope), [2**30, 2**20]), 1.0))
    assert len(log) == 1
