"""What compiling costs, counted."""

import itertools
import threading
from unittest import mock

import numpy as np
import pytest
from native import agree, assert_close, compiled_units, fed, session

import eddyflow.v1 as tf
from eddyflow.compiler.backends.cpu.codegen import kernel_calls
from eddyflow.runtime import native, runner


def kernels_written(steps):
    x, feeds = fed(4, steps, 24)
    h, weights = x[:, 0], tf.constant(np.eye(24, dtype=np.float32) / 2)
    for step in range(1, steps):
        h = tf.tanh(tf.matmul(h, weights) + x[:, step])
    with mock.patch.object(kernel_calls, "_writer", wraps=kernel_calls._writer) as writer:
        agree(h, feeds)
    return writer.call_count


def test_an_unrolled_cell_is_written_once(monkeypatch):
    monkeypatch.setenv("EDDYFLOW_DEBUG", "")  # The verifier writes every kernel, to check the keys.
    monkeypatch.setenv("EDDYFLOW_CACHE", "")
    assert kernels_written(40) == kernels_written(5)


def test_lengths_of_0_and_1_do_not_multiply_compilations():
    random, table = np.random.RandomState(0), tf.constant(np.arange(40.0).reshape(10, 4))
    fields = [tf.placeholder(tf.int32, [None]) for _ in range(6)]
    rows = [tf.gather(table, field) for field in fields]
    fetches = [tf.add_n([tf.reduce_sum(each, 0) for each in rows]), tf.concat(rows, 0) * 2, tf.reduce_max(rows[0], 0)]
    compiled, interpreted = session("compile"), session("interpret")
    with compiled_units() as units:
        for _ in range(100):
            feeds = {field: random.randint(0, 10, random.randint(0, 5)) for field in fields}
            np.testing.assert_equal(compiled.run(fetches, feeds), interpreted.run(fetches, feeds))
    assert len(units) <= 7


def test_code_for_short_feeds_broadcasts_and_refuses_as_the_interpreter_does():
    a, b, c = (tf.placeholder(tf.float32, [None]) for _ in range(3))
    fetches, compiled, interpreted = [a + b, tf.reduce_sum(c)], session("compile"), session("interpret")
    for sizes in [(2, 2, 7), (3, 3, 8), (4, 4, 9), (1, 5, 0), (6, 1, 1), (1, 0, 3), (0, 0, 1), (1, 1, 4)]:
        feeds = {tensor: np.arange(size) + 1 for tensor, size in zip((a, b, c), sizes)}
        assert_close(compiled.run(fetches, feeds), interpreted.run(fetches, feeds))
    with pytest.raises(tf.errors.InvalidArgumentError):
        compiled.run(fetches, {a: [], b: [1, 2], c: [1]})


def test_the_interpreter_goes_on_while_the_compiler_works_and_the_switch_does_not_move(monkeypatch):
    monkeypatch.setattr(runner, "_WORK_TO_COMPILE", 400)
    monkeypatch.setattr(runner, "_WORK_PER_STEP", 0)
    x, feeds = fed(3)
    y, real, switches = tf.tanh(x) + 1, native.compiled, []
    for is_slow in (False, True):
        started, go, running = threading.Event(), threading.Event(), session("auto")

        def compile(*args, started=started, go=go):
            started.set()
            assert go.wait(30)
            return real(*args)

        monkeypatch.setattr(native, "compiled", compile)
        with mock.patch.object(
            runner.Runner, "_interpret", autospec=True, side_effect=runner.Runner._interpret
        ) as runs:
            for _ in range(20):  # Past half of the work, but short of all of it.
                running.run(y, feeds)
            assert started.wait(30)
            threading.Timer(0.1 if is_slow else 0, go.set).start()
            for _ in range(20):
                running.run(y, feeds)
        switches.append(runs.call_count)
    assert 20 < switches[0] == switches[1] < 40


class TestPlanCache:
    @pytest.fixture(autouse=True)
    def cache(self, tmp_path, monkeypatch):
        monkeypatch.setenv("EDDYFLOW_CACHE", str(tmp_path))
        monkeypatch.setenv("EDDYFLOW_DEBUG", "")

    def outcome(self, scale=2.0, axis=0, function=np.sin, rows=3, index=1, threads=2):
        """The results of a graph built anew, and whether it had to be lowered."""
        tf.reset_default_graph()
        x, feeds = fed(rows, 3)
        at, w = tf.placeholder(tf.int32, []), tf.Variable(np.ones((3, 3), np.float32))
        with mock.patch("eddyflow.api.control_flow.callbacks._tokens", itertools.count()):  # As in a new process.
            h = tf.reshape(tf.py_func(function, [x], tf.float32), [-1, 3])
        for _ in range(15):
            h = tf.tanh(tf.matmul(h, w) * (np.float32([1, 2, 3]) * scale / 9))
        fetches = [tf.cumsum(h, axis), tf.gather(h, at, name="pick"), w.assign_add(w), tf.constant("text")]
        running = session("compile", threads)
        with compiled_units() as units:
            found = running.run(fetches, {**feeds, at: index})
        expected = session("interpret").run(fetches, {**feeds, at: index})
        assert_close(found[:3], expected[:3])
        assert found[3] == b"text"
        return bool(units)

    def test_the_same_plan_is_not_lowered_again_and_calls_its_own_functions(self):
        assert [self.outcome(), self.outcome(), self.outcome(function=np.cos)] == [True, False, False]

    def test_any_change_makes_another_entry(self):
        self.outcome()
        assert self.outcome(scale=3.0) and self.outcome(axis=1) and self.outcome(rows=4) and self.outcome(threads=3)

    def test_an_error_names_the_op_of_the_present_graph(self):
        self.outcome()
        with pytest.raises(tf.errors.InvalidArgumentError) as caught:
            self.outcome(index=9)
        assert caught.value.op is tf.get_default_graph().get_operation_by_name("pick")


@pytest.mark.parametrize(("rows", "trains", "interpreted"), [(4000, True, 0), (4, True, 1), (4000, False, 1)])
def test_a_heavy_training_step_is_never_interpreted(rows, trains, interpreted):
    x = tf.placeholder(tf.float32, [None, 500])
    loss = tf.reduce_mean(tf.tanh(tf.tanh(x * tf.Variable(1.0))))
    step = tf.train.GradientDescentOptimizer(0.1).minimize(loss) if trains else loss
    running = session("auto")
    with mock.patch.object(runner.Runner, "_interpret", autospec=True, side_effect=runner.Runner._interpret) as runs:
        running.run(step, {x: np.ones((rows, 500))})
    assert runs.call_count == interpreted


@pytest.mark.parametrize(("rows", "interpreted"), [(200, 1), (4, 3)])
def test_a_training_step_that_would_soon_be_hot_is_interpreted_once(rows, interpreted):
    x = tf.placeholder(tf.float32, [None, 500])
    step = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_mean(tf.tanh(tf.tanh(x * tf.Variable(1.0)))))
    running = session("auto")
    with mock.patch.object(runner.Runner, "_interpret", autospec=True, side_effect=runner.Runner._interpret) as runs:
        for _ in range(3):
            running.run(step, {x: np.ones((rows, 500))})
    assert runs.call_count == interpreted
