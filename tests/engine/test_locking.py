"""Runs of several threads, and runs that signals break into."""

import multiprocessing
import random
import signal
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import eddyflow.v1 as tf
from eddyflow.runtime import jobs, native

BRIEF = tf.RunOptions(timeout_in_ms=60)


def forever(step):
    def body(x):
        with tf.control_dependencies([step()]):
            return x + 0

    return tf.while_loop(lambda x: x < 1, body, [tf.placeholder_with_default(0.0, [])])


@pytest.fixture
def occupied(tier):
    """A function that starts an endless run on another thread, and returns its session once it holds its claim."""
    sessions = []

    def start(fetch):
        session = tf.Session()
        session.run(tf.global_variables_initializer())
        sessions.append((session, pool.submit(session.run, fetch)))
        while not session._engine.variable_locks.holders:
            time.sleep(0.001)
        return session

    with ThreadPoolExecutor() as pool:
        yield start
        for session, future in sessions:
            session.close()
            assert isinstance(future.exception(30), tf.errors.CancelledError)


@pytest.fixture
def on_alarm():
    previous = signal.getsignal(signal.SIGALRM)
    yield lambda handler: signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)


def test_a_run_waits_only_for_the_variables_that_it_uses(occupied):
    written, read, other = tf.Variable(0.0), tf.Variable(2.0), tf.Variable(5.0)
    session = occupied(forever(lambda: written.assign_add(read * tf.random_normal([]))))
    assert session.run(other.assign_add(read)) == 7
    for blocked in (written, read.assign(1.0)):
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(blocked, options=BRIEF)
    assert session.run(read) == 2


def test_closing_ends_a_wait_for_a_variable(occupied):
    count = tf.Variable(0.0)
    session = occupied(forever(lambda: count.assign_add(1.0)))
    threading.Timer(0.1, session.close).start()
    with pytest.raises(tf.errors.CancelledError):
        session.run(count)


def test_threads_lose_no_update_and_see_no_run_half_done(tier):
    a, b = tf.Variable(np.zeros(20000)), tf.Variable(np.zeros(20000))
    step, gap = tf.group(a.assign(a + 1), b.assign(b + 1)), tf.reduce_max(tf.abs(a - b))
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            gaps = list(pool.map(lambda fetch: [session.run(fetch) for _ in range(150)], [step, step, step, gap]))[-1]
    finally:
        sys.setswitchinterval(interval)
    assert not any(gaps) and (session.run(a) == 450).all()


def test_a_signal_handler_may_run_while_its_thread_holds_the_variables(tier, on_alarm):
    count, seen = tf.Variable(0.0), []
    loop = forever(lambda: count.assign_add(1.0))
    session = tf.Session()
    session.run(count.initializer)

    def handler(number, frame):
        seen.append(session.run(count))
        if seen[-1]:
            raise KeyboardInterrupt
        signal.setitimer(signal.ITIMER_REAL, 0.05)

    on_alarm(handler)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        session.run(loop)
    assert session.run(count) == seen[-1] > 0


def test_a_timeout_needs_no_loop(tier):
    slow = tf.py_func(lambda: time.sleep(0.1) or np.float32(1), [], tf.float32)
    with pytest.raises(tf.errors.DeadlineExceededError):
        tf.Session().run(slow + 1, options=BRIEF)


def long_chain():
    """Some seconds of products with no loop, and a variable that is set after them."""
    w, ended = tf.Variable(np.eye(600, dtype=np.float32)), tf.Variable(False)
    y = w
    for _ in range(300):
        y = tf.matmul(y, w)
    return ended, ended.assign(y[0, 0] > 0)


@pytest.mark.parametrize("error", [tf.errors.DeadlineExceededError, tf.errors.CancelledError])
def test_a_step_with_no_loop_stops_between_its_kernels(tier, error):
    (ended, step), session = long_chain(), tf.Session()
    session.run(tf.global_variables_initializer())
    cell = session._engine.cell(ended.op)
    while tier == "compile" and not cell.attached:  # Until the code is ready, it is the wait for it that ends.
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(step, options=BRIEF)
    if error is tf.errors.CancelledError:
        threading.Timer(0.05, session.close).start()
    with pytest.raises(error):
        session.run(step, options=BRIEF if error is tf.errors.DeadlineExceededError else None)
    assert not cell.get()


@pytest.mark.parametrize("row", [lambda value: value, lambda value: tf.reshape(value, [8])], ids=["unranked", "ranked"])
def test_a_call_to_python_between_a_lookup_and_its_update_copies_no_table(monkeypatch, row):
    monkeypatch.setenv("EDDYFLOW_MODE", "compile")
    table, ids = tf.Variable(tf.zeros([5000, 8])), tf.placeholder(tf.int32, [30])
    rows = tf.gather(table, ids)
    step = tf.scatter_update(table, ids, rows + row(tf.py_func(lambda: np.ones(8, np.float32), [], tf.float32))).op
    session, addresses = tf.Session(), set()
    session.run(table.initializer)
    for _ in range(3):
        session.run(step, {ids: range(30)})
        addresses.add(session._engine.cell(table.op).get().ctypes.data)
    assert len(addresses) == 1 and session.run(table).sum() == 3 * 30 * 8


@pytest.fixture
def slow_compiler(monkeypatch):
    """Compiling starts, and then waits until the test sets `go`."""
    started, go, calls, real = threading.Event(), threading.Event(), [], native.compiled
    monkeypatch.setenv("EDDYFLOW_MODE", "compile")
    monkeypatch.setattr(native, "compiled", lambda *args: (calls.append(started.set()), go.wait(30), real(*args))[-1])
    yield started, go, calls
    go.set()


def test_a_run_that_gives_up_on_the_compiler_leaves_the_code_for_the_next(slow_compiler):
    _, go, calls = slow_compiler
    session, three = tf.Session(), tf.constant(1) + 2
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(three, options=BRIEF)
    go.set()
    assert session.run(three) == 3 and len(calls) == 1


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_child_forked_during_a_compilation_can_compile(slow_compiler):
    started, go, _ = slow_compiler
    two, three = tf.constant(1) + 1, tf.constant(1) + 2
    other = threading.Thread(target=tf.Session().run, args=(two,))
    other.start()
    started.wait()
    threading.Timer(0.1, go.set).start()
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(int(tf.Session().run(three))))
    child.start()
    child.join(30)
    child.kill()
    other.join()
    assert child.exitcode == 3


def test_a_job_runs_once_for_all_who_wait():
    calls = []
    job = jobs.Job(lambda: calls.append(time.sleep(0.02)) or 7)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(job.wait, [lambda: None] * 3))
    assert job.result() == 7 and len(calls) == 1


def test_interrupts_leave_the_session_usable_and_the_variables_whole(tier, on_alarm):
    dense, half = tf.Variable(np.zeros(30000, np.float32)), tf.Variable(np.zeros([3, 64], np.float16))
    text = tf.py_func(lambda: b"one", [], tf.string)
    one = tf.reshape(tf.py_func(lambda word: np.float32(len(word) - 2), [text], tf.float32), [])
    step = [dense.assign(dense + one), tf.scatter_update(half, [0, 1, 2], tf.cast(dense[0] % 512, tf.float16)).op]
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    session.run(step), session.run([dense, half])
    errors, dice = np.geterr(), random.Random(0)
    on_alarm(signal.default_int_handler)
    with ThreadPoolExecutor(1) as pool:
        for _ in range(400):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, dice.uniform(1e-5, 1e-3))
                for _ in range(10**5):
                    session.run(step)
            assert not session._engine.variable_locks.holders
            assert all(np.ptp(value) == 0 for value in pool.submit(session.run, [dense, half]).result())
    assert np.geterr() == errors


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.complex128])
def test_a_variable_does_not_keep_the_fed_array(tier, dtype):
    value, kept, fed = tf.placeholder(dtype, [5000]), tf.Variable(np.zeros(5000, dtype)), np.ones(5000, dtype)
    session = tf.Session()
    session.run(kept.assign(value).op, {value: fed})
    fed[:] = -1
    assert (session.run(kept) == 1).all()


UPDATES = {
    "scatter": lambda v, row: tf.scatter_add(v, [3], row[None]),
    "scatter_nd": lambda v, row: tf.scatter_nd_add(v, [[3]], row[None]),
    "slice": lambda v, row: v[3].assign(v[3] + row),
}


@pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)
def test_a_numpy_kernel_updates_rows_in_place(tier, update):
    table = tf.Variable(tf.zeros([100000, 8], tf.float16))
    before = tf.identity(table)
    step = update(table, tf.ones([8], tf.float16)).op
    session = tf.Session()
    session.run(table.initializer)
    assert not session.run([before, step])[0].any()
    session.run(step)
    tracemalloc.start()
    session.run(step)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000 and session.run(table).sum() == 24


def test_shared_names_make_one_resource_in_each_container(tier):
    def handle():
        return tf.raw_ops.VarHandleOp(shape=[], dtype=tf.float32, shared_name="x")

    first, second = handle(), handle()
    with tf.container("other"):
        apart = handle()
    with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=first, value=3.0)]):
        read = tf.raw_ops.ReadVariableOp(resource=second, dtype=tf.float32)
        is_set = tf.raw_ops.IsVariableInitialized(ref=apart)
    assert tf.Session().run([read, is_set]) == [3, False]
    with pytest.raises(ValueError, match="same shared_name"):
        tf.raw_ops.VarHandleOp(shape=[2], dtype=tf.float32, shared_name="x")


def test_a_dict_of_fetches_may_have_any_keys():
    a, b = tf.constant(1), tf.constant(2)
    assert tf.Session().run({a: b, 0: {"x": a, None: [b]}}) == {a: 2, 0: {"x": 1, None: [2]}}


def test_a_training_loop_with_a_dataset_and_a_saver_survives_interrupts(command):
    done = command("run", str(Path(__file__).with_name("interrupted_training.py")), "250")
    assert done.stdout.startswith("survived 250"), done.stderr
