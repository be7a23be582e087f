"""What compiling costs, counted."""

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
