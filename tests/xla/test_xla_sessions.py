"""Errors, variables, cuts and settings with the XLA back end."""

import gc
import inspect
import threading
import time
import weakref
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import eddyflow
import eddyflow.v1 as tf
from eddyflow.compiler.backends.xla import program, settings
from eddyflow.inspect import placement
from eddyflow.runtime import backends
from eddyflow.runtime.offload import cutting


def started(**options):
    session = tf.Session(**options)
    session.run(tf.global_variables_initializer())
    return session


def layout(session, fetches):
    return "\n".join(placement.as_run(session._engine.runner(fetches, [])))


@pytest.fixture
def copies(monkeypatch):
    """Counts the variables that are copied to or from the device."""
    found = []
    for name in ("get", "set"):
        original = getattr(program.DeviceStorage, name)
        monkeypatch.setattr(
            program.DeviceStorage, name, lambda *args, name=name, call=original: found.append(name) or call(*args)
        )
    return found


def test_a_bad_index_names_its_line_and_stops_later_writes():
    order, table, count = tf.placeholder(tf.int32, [6]), tf.Variable(np.zeros((4, 20))), tf.Variable(0)
    line = inspect.currentframe().f_lineno + 4

    def body(i):
        with tf.control_dependencies([count.assign_add(1)]):
            written = tf.scatter_add(table, order[i : i + 1], tf.ones([1, 20], tf.float64))
        with tf.control_dependencies([written]):
            return i + 1

    loop, session = tf.while_loop(lambda i: i < 6, body, [0], name="walk"), started()
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"Index 4 is not in \[0, 4\)") as caught:
        session.run(loop, {order: [0, 1, 4, 3, 3, -1]})
    assert f"{__file__.rpartition('/')[2]}:{line}" in str(caught.value)
    assert [iteration for _, iteration in caught.value.iterations] == [2]
    assert placement.only_program(session, loop, {order: None})
    assert session.run(count) == 3 and session.run(table)[:, 0].tolist() == [1, 1, 0, 0]


def test_an_assertion_shows_its_data_and_ends_a_loop_that_would_not_end():
    def body(x):
        with tf.control_dependencies([tf.Assert(x[0] < 8, ["too large:", x])]):
            return x * 2

    loop, session = tf.while_loop(lambda x: x[0] > 0, body, [tf.constant([1.0, 3.0])]), started()
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"too large:.*8 24"):
        session.run(loop)
    assert placement.only_program(session, loop)


def test_a_timeout_or_close_stops_an_endless_loop():
    rounds = tf.Variable(7.0)
    loop, session = tf.while_loop(lambda x: x > 0, lambda x: tf.sin(rounds.assign_add(1)) + 2, [1.0]), started()
    for _ in range(3):  # The first may be spent compiling.
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(loop, options=tf.RunOptions(timeout_in_ms=200))
    assert session.run(rounds) == 7
    threading.Timer(0.2, session.close).start()
    with pytest.raises(tf.errors.CancelledError):
        session.run(loop)


def test_variables_stay_on_the_device_and_are_updated_in_place(copies):
    weights = tf.Variable(np.ones((64, 64), np.float32))
    step, session = tf.train.GradientDescentOptimizer(0.25).minimize(tf.reduce_sum(weights**2)), started()
    session.run(step)
    storage = session._engine.cell(weights.op).on_device
    address, copies[:] = storage.array.unsafe_buffer_pointer(), []
    for _ in range(3):
        session.run(step)
    assert not copies and storage.array.unsafe_buffer_pointer() == address
    fetched = session.run(weights)
    session.run(step)
    assert copies == ["get"] and (fetched == 1 / 16).all()
    weights.load(fetched * 32, session)
    session.run(step)
    assert (session.run(weights) == 1).all()


def test_a_variable_that_is_not_set():
    variable, go = tf.Variable(np.ones(20)), tf.placeholder(tf.bool, [])
    maybe, doubled = tf.cond(go, lambda: variable.assign(np.ones(20))[0], lambda: np.float64(0)), variable * 2
    session = tf.Session()
    session.run(maybe, {go: False})
    with pytest.raises(tf.errors.FailedPreconditionError, match="uninitialized"):
        session.run(doubled)
    session.run(maybe, {go: True})
    assert (session.run(doubled) == 2).all()


def test_a_pipeline_and_summaries_leave_the_step_whole(copies):
    x = tf.data.make_one_shot_iterator(tf.data.Dataset.from_tensor_slices(np.ones((99, 3))).batch(4)).get_next()
    for _ in range(2):
        x = tf.layers.dense(x, 3)
        tf.summary.histogram("x", x)
    fetches = [tf.train.AdamOptimizer().minimize(tf.reduce_sum(x**2)), tf.summary.merge_all()]
    explained, session = eddyflow.explain(fetches), started()
    session.run(fetches)
    copies.clear()
    assert len(tf.Summary.FromString(session.run(fetches)[1]).value) == 2 and not copies
    for text in (explained, layout(session, fetches)):
        assert text.count("one XLA program") == 1 and "2. one XLA program" in text
        assert "as it acts outside the run" in text and "copied to the host: dense/BiasAdd" in text


def test_a_print_between_a_loop_and_its_gradient():
    weights = tf.Variable(np.eye(3) / 2)
    y = tf.while_loop(lambda i, y: i < 4, lambda i, y: (i + 1, y @ weights), [0, tf.ones([1, 3], tf.float64)])[1]
    slope, session = tf.gradients(tf.Print(y, [y]) ** 2, weights), started()
    np.testing.assert_allclose(session.run(slope)[0], 1 / 16)
    assert layout(session, slope).count("one XLA program") == 2


def test_tapes_go_to_the_host_for_a_gradient_that_calls_python():
    @tf.custom_gradient
    def halved(x):
        return x / 2, lambda grad: tf.reshape(tf.py_func(lambda grad: grad / 2, [grad], tf.float64), [3])

    def body(i, y):
        y = tf.while_loop(lambda j, y: j < 2, lambda j, y: (j + 1, y * x), [0, y])[1]
        return i + 1, tf.cond(i > 0, lambda: halved(y * x), lambda: y)

    x = tf.Variable(np.array([1.0, 2.0, 3.0]))
    slope, session = (
        tf.gradients(tf.while_loop(lambda i, y: i < 3, body, [0, tf.ones([3], tf.float64)])[1], x),
        started(),
    )
    assert session.run(slope)[0].tolist() == [2, 2 * 2**7, 2 * 3**7]
    assert "1. one XLA program" in layout(session, slope)


def test_closing_a_session_frees_the_device_at_once():
    weights = tf.Variable(np.ones(99))
    step, session = weights.assign(tf.sin(weights)), started()
    session.run([step, tf.as_string(step)])
    session.run(step)
    array = weakref.ref(session._engine.cell(weights.op).on_device.array)
    gc.disable()
    try:
        session.close()
        deadline = time.monotonic() + 20
        while array() is not None and time.monotonic() < deadline:  # The thread that compiled may not have ended yet.
            time.sleep(0.01)
        assert array() is None
    finally:
        gc.enable()


def test_python_in_a_loop_sees_and_changes_variables_on_the_device():
    total = tf.Variable(np.ones(20))
    double, session = total.assign(total * 2), started()

    def body(i):
        with tf.control_dependencies([total.assign_add(np.ones(20))]):
            with tf.control_dependencies([tf.py_func(lambda: session.run(double), [], tf.float64)]):
                return i + 1

    session.run(double)
    session.run(tf.while_loop(lambda i: i < 3, body, [0]))
    assert (session.run(total) == 30).all()


def test_running_out_of_memory_loses_no_variable():
    size, count = tf.placeholder(tf.int64, []), tf.Variable(1)
    step, huge, session = count.assign_add(1), tf.cumsum(tf.ones([size, 2**10])), started()
    with pytest.raises(tf.errors.ResourceExhaustedError):
        session.run([huge, step], {size: 2**30})
    rows, count = session.run([huge, step], {size: 70})
    assert (rows[-1, 0], count) == (70, 2)


def test_jax_keeps_its_settings_and_programs_are_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("EDDYFLOW_CACHE", str(tmp_path))
    monkeypatch.setattr(settings, "_WORTH_CACHING", 0)
    before, x = dict(jax.config.values), tf.placeholder(tf.float64, [])
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        assert tf.Session().run(x + 1, {x: 1e-12}) == 1 + 1e-12
    kept = set((tmp_path / "xla").iterdir())
    with jax._src.config.persistent_cache_min_compile_time_secs(0):
        assert jax.jit(lambda y: y * 3)(np.float64(2)).dtype == np.float32
    assert kept and set((tmp_path / "xla").iterdir()) == kept and jax.config.values == before


@pytest.mark.parametrize(("setting", "precision"), [("", "HIGHEST"), ("1", "HIGH")])
def test_products_keep_their_precision_unless_asked(setting, precision, monkeypatch):
    monkeypatch.setenv("EDDYFLOW_TF32", setting)
    x, session = tf.placeholder(tf.float32, [3, 3]), tf.Session()
    session.run(y := x @ x, feed := {x: np.eye(3)})
    assert (
        f"[{precision}, {precision}]" in placement.only_program(session, y, feed).program.exported("cuda").mlir_module()
    )


def test_the_default_back_end_never_imports_jax_and_a_missing_one_is_named(command, monkeypatch):
    monkeypatch.delenv("EDDYFLOW_BACKEND")
    source = "import sys, tensorflow as tf; tf.Session().run(tf.ones(9) + 1); tf.test.is_gpu_available()"
    assert command("run", "-c", f"{source}; print('jax' in sys.modules)").stdout == "False\n"
    monkeypatch.setenv("EDDYFLOW_BACKEND", "xla")
    monkeypatch.setattr(settings, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"pip install 'eddyflow\[xla\]'"):
        tf.Session()


def test_the_profile_says_what_ran_where(command):
    source = "import tensorflow as tf; x = tf.random_uniform([9, 9]); tf.Session().run(tf.as_string(x @ x))"
    report = command("run", "--backend", "xla", "--profile", "-c", source).stderr
    assert "1. one XLA program" in report and "as it handles string values" in report and "(324 bytes)" in report


def test_programs_see_and_choose_gpus(monkeypatch):
    client = SimpleNamespace(platform_version="cuda 13000")
    traits = {"platform": "gpu", "device_kind": "Card", "compute_capability": "8.6", "client": client}
    cards = [SimpleNamespace(id=number, memory_stats=lambda: {"bytes_limit": 5}, **traits) for number in range(3)]
    monkeypatch.setattr(jax, "local_devices", lambda: cards)
    monkeypatch.setattr(backends, "defaults", backends._Defaults())
    assert tf.test.is_gpu_available(True, (8, 0)) and not tf.test.is_gpu_available(True, (9, 0))
    assert [each.name for each in tf.Session().list_devices()][-1] == "/device:GPU:2"
    config = tf.ConfigProto(gpu_options=tf.GPUOptions(visible_device_list="2"))
    assert tf.Session(config=config)._engine.xla.device is cards[2]
    assert tf.Session(config=tf.ConfigProto(device_count={"GPU": 0}))._engine.xla is None
    tf.config.experimental.set_visible_devices(tf.config.experimental.list_physical_devices("GPU")[1], "GPU")
    assert tf.Session()._engine.xla.device is cards[1] and len(tf.config.experimental.list_logical_devices("GPU")) == 1
    config.gpu_options.visible_device_list = "3"
    with pytest.raises(tf.errors.InvalidArgumentError, match="numbered 0 to 2"):
        tf.Session(config=config)


def test_a_table_that_asks_for_the_cpu_stays_there():
    with tf.device("/cpu:0"):
        table = tf.get_variable("table", [50, 4])
        rows = tf.nn.embedding_lookup(table, tf.placeholder(tf.int32, [3], "ids"))
    step = tf.train.GradientDescentOptimizer(1).minimize(tf.layers.dense(rows, 2))
    session = tf.Session()
    plan = session._engine.runner([step], [tf.get_default_graph().get_tensor_by_name("ids:0")]).plan
    pieces = cutting.cut(plan, cutting.plain_reasons(plan, obeys_placement=True))
    assert [bool(piece.reasons) for piece in pieces] == [True, False, True]
    assert not any(getattr(each, "cell", None) is table.op for each in pieces[1].plan.steps)
