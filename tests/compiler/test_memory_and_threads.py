import gc
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from native import agree, compiled_units, fed, session

import eddyflow.v1 as tf
from eddyflow.compiler.backends.cpu.cores import thread_count
from eddyflow.compiler.backends.cpu.runtime import cache, jit
from eddyflow.compiler.ir.nodes import While


def python(source, **environment):
    """Runs in a new process, where the allocator has nothing cached."""
    done = subprocess.run(
        [sys.executable, "-c", "import numpy as np, eddyflow.v1 as tf\n" + textwrap.dedent(source)],
        env={**os.environ, "EDDYFLOW_MODE": "compile", **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_loop_without_a_gradient_needs_no_more_memory_as_it_runs_longer():
    held = python("""
        from eddyflow.compiler.backends.cpu.runtime.jit import runtime
        n = tf.placeholder(tf.int32, [])
        x = tf.constant(0.5)
        y = tf.while_loop(lambda i, h: i < n, lambda i, h: (i + 1, h * x + 1), [0, tf.zeros([2000])])[1]
        tf.gradients(y, x)
        session = tf.Session()
        for count in (10, 10**6):
            session.run(y, {n: count})
            print(runtime().memory_held.value)""")
    assert held[0] == held[1]


def test_failed_runs_leak_nothing():
    x, feeds = fed(300, 300)
    limit = tf.placeholder(tf.int32, [])
    y = tf.while_loop(lambda i, h: i < limit, lambda i, h: (i + 1, tf.concat([h, tf.tanh(x[i])[None]], 0)), [0, x])[1]
    slope, running, held = tf.gradients(y * y, x), session("compile"), []
    for _ in range(6):
        with pytest.raises(tf.errors.InvalidArgumentError):
            running.run(slope, {**feeds, limit: 301})
        gc.collect()
        held.append(jit.runtime().memory_held.value)
    assert held[2] == held[-1]


def independent_rows(x, row=lambda i: i):
    def body(i, array):
        return i + 1, array.write(i, tf.foldl(lambda a, _: tf.tanh(a @ x[row(i)]), tf.range(20), x[i]))

    return tf.while_loop(lambda i, _: i < 16, body, [0, tf.TensorArray(tf.float32, 16)])[1].stack()


def threaded_loops(unit):
    return [node for node in unit.threaded if isinstance(node, While)]


def test_independent_iterations_are_shared_and_give_the_same_bits():
    x, feeds = fed(16, 24, 24)
    fetches = [independent_rows(x), tf.map_fn(lambda m: tf.linalg.inv(m @ m + 9), x)]
    one, several = session("compile", threads=1), session("compile")
    with compiled_units() as units:
        for a, b in zip(one.run(fetches, feeds), several.run(fetches, feeds)):
            np.testing.assert_array_equal(a, b)
    assert len(threaded_loops(units[-1])) == 2


def test_iterations_that_see_each_other_are_not_shared():
    x, feeds = fed(64, 40, 40)
    recurrence = tf.while_loop(
        lambda i, _: i < 64,
        lambda i, s: (i + 1, tf.tensor_scatter_nd_update(s, [[i]], [tf.tanh(s[i - 1] @ s[i] / 40)])),
        [1, x],
    )[1]
    assert not threaded_loops(agree(recurrence, feeds, 1e-4))


def test_the_first_failing_iteration_is_the_one_reported():
    x, feeds = fed(16, 24, 24)
    rows, running = independent_rows(x, lambda i: i * 4), session("compile")
    for _ in range(20):
        with pytest.raises(tf.errors.InvalidArgumentError, match="iteration 4 of 'while'"):
            running.run(rows, feeds)


def test_thread_counts_follow_the_settings(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(6)), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert (thread_count(0), thread_count(4), thread_count(99)) == (6, 4, 99)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert (thread_count(0), thread_count(4)) == (2, 4)


def test_the_pool_survives_fork_and_then_sleeps():
    assert python("""
        import os, time
        x = tf.placeholder(tf.float32, [500, 500])
        total, session, ones = tf.reduce_sum(x @ x), tf.Session(), np.ones([500, 500], np.float32)
        first = session.run(total, {x: ones})
        if not (child := os.fork()):
            os._exit(int(any(session.run(total, {x: ones}) != first for _ in range(5))))
        print(os.waitpid(child, 0)[1])
        if os.path.isdir("/proc/self/task"):
            os.chdir("/proc/self/task")
            states = lambda: [open(f"{task}/stat").read().split()[2] for task in os.listdir()]
            while states().count("R") > 1:  # If a thread spins for ever, the test times out.
                time.sleep(0.05)""") == ["0"]


class TestCache:
    PROGRAM = """
        from unittest import mock
        import llvmlite.binding as llvm
        with mock.patch.object(llvm, "parse_assembly", wraps=llvm.parse_assembly) as parse:
            print(tf.Session().run(tf.while_loop(lambda i: i * i < 50, lambda i: i + 1, [0])), parse.call_count)"""

    def test_code_is_reused_and_a_damaged_entry_is_made_again(self, tmp_path):
        assert python(self.PROGRAM, EDDYFLOW_CACHE=str(tmp_path)) == ["8", "2"]
        assert python(self.PROGRAM, EDDYFLOW_CACHE=str(tmp_path)) == ["8", "0"]
        assert (tmp_path / "code").stat().st_mode & 0o077 == 0
        for entry in (tmp_path / "code").iterdir():
            entry.write_bytes(entry.read_bytes()[:-9])
        assert python(self.PROGRAM, EDDYFLOW_CACHE=str(tmp_path)) == ["8", "2"]

    def test_a_folder_that_cannot_be_made_or_that_others_can_write_is_not_used(self, tmp_path, monkeypatch):
        (tmp_path / "file").write_text("")
        (tmp_path / "code").mkdir()
        (tmp_path / "code").chmod(0o777)
        for folder in (tmp_path / "file", tmp_path):
            monkeypatch.setenv("EDDYFLOW_CACHE", str(folder))
            cache.store("00000000", b"code")
            assert cache.load("00000000") is None

    def test_the_oldest_entries_go_when_it_is_full(self, tmp_path, monkeypatch):
        monkeypatch.setenv("EDDYFLOW_CACHE", str(tmp_path))
        monkeypatch.setattr(cache, "MAX_BYTES", 3500)
        for number in range(6):
            cache.store(f"{number:08}", bytes(1000))
            os.utime(cache.folder() / f"{number:08}.o", (number, number))
        assert [cache.load(f"{number:08}") is not None for number in range(6)] == [False] * 3 + [True] * 3


def _moved_to_native_code(value):
    """Two variables that the interpreter gave one constant's memory, and that native code has since read."""
    constant = tf.constant(value)
    first, second, running = tf.Variable(constant), tf.Variable(constant), session("interpret")
    running._engine.mode = "compile"
    assert running.run(first[0] + second[0]) == 2 * value[0]
    return running, constant, first, second


def test_a_large_variable_is_not_copied_for_native_code_to_read_it():
    held = jit.runtime().memory_held
    before = held.value
    running, *_ = _moved_to_native_code(np.ones(3 * 2**23, np.float32))
    assert held.value - before < 2**20 and not running._closed


@pytest.mark.parametrize(
    "write",
    [
        lambda v: v.assign_add(tf.ones_like(v)),
        lambda v: v.assign(tf.fill(v.shape, 2.0)),
        lambda v: tf.scatter_add(v, [0], [1.0]),
        lambda v: tf.scatter_div(v, [0], [0.5]),
        lambda v: tf.while_loop(lambda x: x < 2, lambda x: v[0].assign(x + 1)[0], [1.0]),
    ],
)
def test_writing_a_variable_leaves_the_array_that_it_was_lent(write):
    running, constant, first, second = _moved_to_native_code(np.ones(2**18, np.float32))
    running.run(second)[:] = 7
    running.run(write(first))
    assert [each[0] for each in running.run([first, second, constant])] == [2, 1, 1]
