"""Whatever goes wrong in a run, the process lives and the session can go on."""

import importlib.util
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from engine_helpers import after, noted, repeat

import eddyflow.v1 as tf

ENDLESS = """
import signal
import eddyflow.v1 as tf
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it as ignored.
v, limit = tf.Variable(tf.zeros([1000], tf.int64)), tf.placeholder(tf.int64, [])
loop = tf.while_loop(lambda n: n < limit, lambda n: v.assign(v + 1)[0], [tf.constant(0, tf.int64)])
with tf.Session() as session:
    session.run(v.initializer)
    session.run(loop, {limit: 1})
    try:
        print("running", flush=True)
        session.run(loop, {limit: 2**62})
    except KeyboardInterrupt:
        values = session.run(v)
        print(len(set(values)), session.run(loop, {limit: values[0] + 5}) - values[0])
"""

TAPE_WITHOUT_END = """
import resource, eddyflow.v1 as tf
x, limit = tf.placeholder(tf.float32, [2**20]), tf.placeholder(tf.int32, [])
y = tf.while_loop(lambda i, y: i < limit, lambda i, y: (i + 1, y * y), [0, x])[1]
# A second derivative, since a first one would turn to checkpoints.
slope, ones = tf.gradients(tf.gradients(y, x), x)[0][0], [1.0] * 2**20
with tf.Session() as session:
    session.run(slope, {x: ones, limit: 2})
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**28,) * 2)
    for _ in range(3):
        try:
            session.run(slope, {x: ones, limit: 10**6})
        except tf.errors.ResourceExhaustedError:
            print(session.run(slope, {x: ones, limit: 3}))
"""


def endless_loop(start=()):
    return tf.while_loop(lambda x: x < 2, tf.cos, [after(tf.group(start), 0.0)])


def test_ctrl_c_stops_a_loop_between_writes(tier):
    with subprocess.Popen([sys.executable, "-c", ENDLESS], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "running\n"
            time.sleep(0.3)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0] == "1 5\n"
        finally:
            child.kill()


@pytest.mark.parametrize(
    "endless",
    [endless_loop, lambda: repeat(2, lambda i, _: endless_loop(), 0.0), lambda: tf.FIFOQueue(1, tf.float32).dequeue()],
)
def test_a_timeout_stops_a_run(session, endless):
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(endless(), options=tf.RunOptions(timeout_in_ms=50))
    assert session.run(repeat(3, lambda i: [])) == [3]


def test_a_sessions_own_timeout_stops_a_run(tier):
    with tf.Session(config=tf.ConfigProto(operation_timeout_in_ms=50)) as session:
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(endless_loop())


def test_closing_a_session_cancels_its_runs(session):
    started = threading.Event()
    loop = endless_loop(tf.py_func(started.set, [], []))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(session.run, loop, options=tf.RunOptions(timeout_in_ms=60_000))
        started.wait(60)
        session.close()
        assert isinstance(running.exception(), tf.errors.CancelledError)


def test_a_failed_write_leaves_the_variable_whole(run, session):
    v, rows = tf.Variable(tf.zeros([300, 2])), tf.placeholder(tf.int32, [None, 2])
    loop = repeat(tf.shape(rows)[0], lambda i, _: tf.scatter_add(v, rows[i], tf.ones([2, 2]))[0, 0], 0.0)
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(loop, {rows: [[0, 1], [2, 300]]})
    assert session.run(v)[:4, 0].tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize(
    "build",
    [
        lambda n: tf.random_uniform([n, n]),
        lambda n: tf.fill([n, n, n], tf.to_float(n)),
        lambda n: tf.zeros([n] * 4),
        lambda n: tf.tile(tf.ones([4, 4]), [n, n]),
        lambda n: tf.pad(tf.ones([1, 1]), [[0, n], [0, n]]),
        lambda n: tf.range(tf.to_int64(n) ** 2),
    ],
)
def test_a_size_beyond_memory_is_an_error(session, build):
    size = tf.placeholder(tf.int32, [])
    result = build(size)
    with pytest.raises((tf.errors.ResourceExhaustedError, tf.errors.InvalidArgumentError)):
        session.run(result, {size: 2**28})
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run([result, tf.zeros([size])], {size: -1})
    assert session.run(result, {size: 2}).size >= 4


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_a_tape_that_outgrows_memory_is_an_error_and_is_freed(tier):
    assert subprocess.check_output([sys.executable, "-c", TAPE_WITHOUT_END], text=True).split() == ["56.0"] * 3


@pytest.mark.parametrize("divide", [tf.floordiv, tf.floormod, tf.truncatediv, tf.truncatemod])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_division_cannot_trap(session, divide, dtype):
    x, y = tf.placeholder(dtype, [None]), tf.placeholder(dtype, [])
    result, least = divide(x, y), np.iinfo(dtype).min
    with pytest.raises(tf.errors.InvalidArgumentError, match="zero"):
        session.run(result, {x: [1], y: 0})
    assert set(session.run(result, {x: [least] * 19, y: -1})) <= {0, least}


def test_a_static_shape_that_proves_false_cannot_crash(session):
    count, values = tf.constant(5000), tf.placeholder(tf.float32, [None])
    promised = values * 2
    promised.set_shape([5000])
    for fetch, feeds in [(promised + 1, {values: [1, 2]}), (tf.ones([count]) * 4, {count: 2})]:
        try:
            assert session.run(tf.reduce_sum(fetch), feeds) == 8
        except tf.errors.InvalidArgumentError as error:
            assert "shape" in error.message


def test_a_feed_may_lie_at_any_address(session):
    x = tf.placeholder(tf.float64, [None, 64])
    misaligned = np.frombuffer(b"-" + np.ones([64, 64]).tobytes(), offset=1).reshape(64, 64)
    for value in (misaligned, np.broadcast_to(1.0, [64, 64]), np.ones([64, 64])[::-1]):
        assert session.run(tf.reduce_sum(tf.matmul(x, x) + x), {x: value}) == 65 * 64**2


def test_many_threads_lose_no_update(run, session):
    total, x = tf.Variable(tf.zeros([200], tf.int32)), tf.placeholder(tf.int32, [None])
    add, spread = total.assign_add(tf.ones([200], tf.int32)).op, tf.reduce_max(total) - tf.reduce_min(total)
    squares = tf.map_fn(tf.square, x)
    run(total)

    def work(worker):
        for step in range(100):
            session.run(add)
            values = np.arange(step % 7) + worker
            assert session.run(spread) == 0 and session.run(squares, {x: values}).tolist() == list(values**2)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert set(session.run(total)) == {600}


def test_a_py_func_may_run_its_own_session(run, session):
    v = tf.Variable([0] * 300)
    bump = v[0].assign(v[0] + 10).op

    def step(i, total):
        with tf.control_dependencies([v[0].assign(v[0] + 1)]):
            return total + after(tf.py_func(lambda: session.run(bump), [], []), v)[0]

    assert run(repeat(3, step, 0)[1]) == 11 + 22 + 33


def test_a_py_func_may_run_the_plan_that_called_it(session):
    n = tf.placeholder(tf.int32, [])

    def one_less(value):
        return session.run(factorial, {n: value - 1})

    factorial = tf.cond(n > 0, lambda: n * tf.reshape(tf.py_func(one_less, [n], tf.int32), []), lambda: 1)
    assert session.run(factorial, {n: 5}) == 120


def test_effects_before_an_error_have_happened_and_later_ones_have_not(run):
    log = []
    with pytest.raises(tf.errors.InvalidArgumentError, match="iteration 2"):
        run(repeat(5, lambda i, _: after(tf.group(tf.Assert(i < 2, [i]), noted(log, i)), 0), 0))
    assert log == [0, 1]


@pytest.mark.parametrize("model, size", [("wide", 2000), ("chain", 2000), ("branches", 300), ("nested", 10)])
def test_large_graphs_build_differentiate_and_run(tier, model, size):
    found = importlib.util.spec_from_file_location("scale", Path(__file__).parents[2] / "benchmarks" / "scale.py")
    scale = importlib.util.module_from_spec(found)
    found.loader.exec_module(scale)
    ops, _ = scale.measure(getattr(scale, model), size)  # Checks the gradient.
    assert ops < 40 * size
