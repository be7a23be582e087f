"""Pruning, lazy branches, and the order of effects."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from engine_helpers import after, noted, repeat

import eddyflow
import eddyflow.v1 as tf

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_an_op_runs_once_however_many_need_it(run):
    log = []
    shared = after(noted(log, 1), 2.0)
    assert run([shared + 1, shared * 2, shared]) == [3, 4, 2]
    assert log == [1]


def test_a_loop_is_pruned_per_output(run, session):
    v = tf.Variable(0)
    count, written = repeat(3, lambda i, _: tf.assign_add(v, 1), 0)
    assert run([count, v]) == [3, 0]
    assert session.run([written, v]) == [3, 3]


def test_a_branch_is_pruned_per_output(run, session):
    v = tf.Variable(0)
    plain, written = tf.cond(v < 1, lambda: (5, tf.assign_add(v, 1)), lambda: (6, 0))
    assert run([plain, v]) == [5, 0]
    assert session.run([written, v]) == [1, 1]


def test_a_placeholder_of_a_pruned_output_need_not_be_fed(run):
    x = tf.placeholder(tf.int32, [])
    assert run(repeat(3, lambda i, total: total + x, 0)[0]) == 3


@pytest.mark.parametrize("idle", [lambda v: v.assign_add(1), lambda v: tf.identity(v.assign_add(1)) + 1])
@pytest.mark.parametrize("use_resource", [False, True])
def test_an_assign_that_nothing_waits_for_warns_once(run, session, idle, use_resource):
    v = tf.Variable(0, use_resource=use_resource)
    (count,) = repeat(3, lambda i: (idle(v), [])[1])
    with pytest.warns(UserWarning, match="never runs.*control_dependencies") as caught:
        assert run([count, v]) == [3, 0]
    assert [warning.filename for warning in caught] == [__file__]
    assert session.run(count + 1) == 4


def test_waiting_from_outside_runs_an_inner_op_whenever_its_block_runs(run):
    v, updates = tf.Variable(0), []

    def count_it():
        updates.append(tf.assign_add(v, 1))
        return 0

    count, _ = repeat(5, lambda i, _: tf.cond(i % 2 < 1, count_it, lambda: 0), 0)
    seen = after(updates[0], v)
    assert run([count, v]) == [5, 0]
    assert run(seen) == 3


def test_pure_work_for_one_branch_runs_only_there(run):
    index = tf.placeholder(tf.int32, [])
    picked = tf.gather(tf.Variable([1.0, 2.0]), index)
    result = tf.cond(index < 2, lambda: picked, lambda: -1.0)
    assert [run(result, {index: i}) for i in (1, 9)] == [2, -1]
    with pytest.raises(tf.errors.InvalidArgumentError):
        run([result, picked], {index: 9})


def test_a_read_does_not_move_into_a_branch_past_a_write(run):
    v = tf.Variable(1.0)
    before = v * 2
    write = v.assign(10.0)
    assert run([tf.cond(tf.constant(True), lambda: before, lambda: 0.0), write]) == [2, 10]


def test_an_effect_built_outside_a_branch_runs_either_way(run):
    v = tf.Variable(0)
    write = v.assign_add(1)
    assert run([tf.cond(tf.constant(False), lambda: write, lambda: -1), v]) == [-1, 1]


def test_a_placeholder_of_an_untaken_branch_must_be_fed(run):
    x = tf.placeholder(tf.float32, [], "wanted")
    with pytest.raises(tf.errors.InvalidArgumentError, match="wanted"):
        run(tf.cond(tf.constant(False), lambda: x, lambda: 0.0))


def test_effects_follow_creation_order_not_fetch_order(run):
    log = []
    notes = [noted(log, k) for k in range(4)]
    run(notes[::-1])
    assert log == [0, 1, 2, 3]


def test_identical_writes_and_draws_are_not_merged(run):
    v = tf.Variable(0)
    assert run([v.assign_add(1), v.assign_add(1)]) == [1, 2]
    assert len(set(run([tf.random_uniform([]), tf.random_uniform([])]))) == 2


def test_a_dequeue_lets_a_later_enqueue_go_ahead(run):
    queue = tf.FIFOQueue(1, tf.int32, [()])
    taken, put = queue.dequeue(), queue.enqueue(7)
    assert run([taken, put])[0] == 7
    run(queue.enqueue(3))
    assert [run([taken, put])[0] for _ in range(2)] == [3, 7]  # Nothing waits now, so this can be native.


def test_iterations_are_sequential(run):
    log = []
    run(tf.map_fn(lambda x: after(noted(log, x), x), tf.range(40), parallel_iterations=32))
    assert log == list(range(40))


def test_a_variable_is_read_when_its_user_runs(run):
    v = tf.Variable(1)
    aliases = [v, v.value(), tf.convert_to_tensor(v), v.graph.get_tensor_by_name("Variable/read:0")]
    early, write = v + 0, v.assign(5)
    assert run([early, write, [alias + 0 for alias in aliases]]) == [1, 5, [5] * 4]


def test_a_variable_is_read_anew_in_each_iteration(run):
    v = tf.Variable(1)
    assert run(repeat(4, lambda i, total: total + after(v.assign(v * 2), v), 0)[1]) == 2 + 4 + 8 + 16


def test_a_fetched_variable_is_read_last(run):
    step = tf.Variable(0)
    assert run([step, step.assign_add(1).op]) == [1, None]


def test_other_tensors_keep_their_values(run):
    v = tf.Variable([1, 2])
    kept = [tf.identity(v), v.read_value(), repeat(2, lambda i, same: same, v)[1], v.assign([1, 2])]
    values, _ = run([kept, v[0].assign(9)])
    np.testing.assert_array_equal(values, [[1, 2]] * 4)


def test_an_assigns_result_can_be_assigned_to(run):
    v = tf.Variable(1)
    chained = tf.assign_add(tf.assign(v, 10), 1)
    assert run([repeat(3, lambda i, same: tf.assign_add(same, 1), chained)[1], v]) == [14, 14]


def test_a_loop_variable_that_stops_being_the_variable_cannot_be_assigned_to():
    with pytest.raises(ValueError, match="only in the first iteration"):
        repeat(3, lambda i, x: tf.assign_add(x, 1) * 2, tf.Variable(1))


def test_run_after_reorders_existing_ops_in_an_open_session(run):
    v = tf.Variable(1)
    doubled, write = v * 2, v.assign(10)
    assert run([doubled, write]) == [2, 10]
    eddyflow.run_after(doubled, write)
    assert run([doubled, write]) == [20, 10]
    assert run(doubled) == 20


def test_run_after_delays_every_effect_of_a_step_but_only_in_runs_that_need_it(run):
    v = tf.Variable(1)
    doubled = v * 2
    step = tf.group(v.assign(doubled))
    eddyflow.run_after(step, v.assign(10))
    assert run([step, v])[1] == 20
    assert run([doubled, v]) == [2, 1]


def test_run_after_leaves_what_both_steps_need_first(run):
    log = []
    shared = noted(log, 0)
    second = tf.group(shared, repeat(2, lambda i, _: after(noted(log, 2), 0), 0)[1])
    eddyflow.run_after(second, tf.group(shared, noted(log, 1)))
    run(second)
    assert log == [0, 1, 2, 2]


def test_run_after_is_kept_in_a_meta_graph():
    v = tf.Variable(1)
    inner = []
    repeat(1, lambda i: inner.extend([i + 1, i + 2]) or [])
    eddyflow.run_after(*inner)
    eddyflow.run_after(tf.group(v.assign(v * 2), name="step"), v.assign(10))
    saved = tf.train.export_meta_graph()
    with tf.Graph().as_default(), tf.Session() as session:
        tf.train.import_meta_graph(saved)
        session.run(tf.global_variables_initializer())
        assert session.run(["step", tf.global_variables()])[1] == [20]


def test_run_after_orders_a_loop_and_ops_inside_one(run):
    log, inner = [], []

    def step(i):
        inner.extend([noted(log, 1), noted(log, 2)])
        return []

    (count,) = repeat(2, step)
    eddyflow.run_after(inner[0], inner[1])
    eddyflow.run_after(inner[1], noted(log, 0))
    run(after(inner[0], count))
    assert log == [0, 2, 1, 2, 1]


@pytest.mark.parametrize("seed", range(4))
def test_edges_come_first_and_then_creation_order(run, seed):
    random, log, always = np.random.default_rng(seed), [], tf.placeholder_with_default(True, [])
    forms = [
        lambda k: noted(log, k),
        lambda k: tf.cond(always, lambda: noted(log, k), tf.no_op).op,
        lambda k: repeat(1, lambda i, _: after(noted(log, k), 0), 0)[1].op,
    ]
    ops, ranks = [forms[random.integers(3)](k) for k in range(12)], random.permutation(12)
    edges = [(a, b) for a, b in random.integers(0, 12, [25, 2]) if ranks[a] > ranks[b]]
    for second, first in edges:
        eddyflow.run_after(ops[second], ops[first])
    run(ops)
    wanted = []
    while len(wanted) < 12:
        wanted.append(min(k for k in range(12) if k not in wanted and all(b in wanted for a, b in edges if a == k)))
    assert log == wanted


def test_a_cycle_is_listed_and_changes_nothing(run):
    first = tf.identity(1, name="first")
    last = tf.identity(repeat(2, lambda i, x: x + first, 0)[1], name="last")
    with pytest.raises(ValueError, match="cycle.*'first'.*'while'.*'last'.*'first'"):
        eddyflow.run_after(first, last)
    assert first.op.control_inputs == [] and run(last) == 2


def test_control_dependencies_around_an_existing_op_warn():
    x, write = tf.constant(1.0), tf.Variable(0).assign(1)
    with pytest.warns(UserWarning, match="no effect.*run_after") as caught:
        with tf.control_dependencies([write]):
            y = x
    assert caught[0].filename == __file__ and y.op.control_inputs == []
    for harmless in ([], None):
        with tf.control_dependencies(harmless):
            pass


def test_a_graph_that_grows_with_each_run_warns_once(monkeypatch):
    monkeypatch.setenv("EDDYFLOW_MODE", "interpret")
    rate, many = tf.Variable(0.0), [tf.Variable(0.0) for _ in range(60)]
    with tf.Session() as session:
        for variable in many:
            session.run(variable.assign(1.0))
        with pytest.warns(UserWarning, match="keeps growing.*placeholder") as caught:
            for step in range(120):
                session.run(rate.assign(step))
    assert [warning.filename for warning in caught] == [__file__]


def test_threads_build_in_their_own_scopes():
    graph, names = tf.get_default_graph(), []
    with tf.name_scope("main"), tf.control_dependencies([tf.no_op()]):
        thread = threading.Thread(target=lambda: names.append(tf.no_op()))
        thread.start()
        thread.join()
    assert (names[0].graph, names[0].name, names[0].control_inputs) == (graph, "NoOp", [])


SEEDED_TRAINING = """
import hashlib, eddyflow.v1 as tf
tf.set_random_seed(1)
x = tf.random_normal([8, 12, 5])
states = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(6), tf.nn.dropout(x, rate=0.2), dtype=tf.float32)[0]
train = tf.train.AdamOptimizer().minimize(tf.reduce_mean(tf.square(states - 1)))
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(40):
        session.run(train)
    print(hashlib.sha1(b"".join(v.tobytes() for v in session.run(tf.trainable_variables()))).hexdigest())
"""


def test_each_execution_gives_the_same_bits(tmp_path):
    def execute(hash_seed):
        settings = {"EDDYFLOW_MODE": "auto", "XDG_CACHE_HOME": str(tmp_path), "PYTHONHASHSEED": hash_seed}
        return subprocess.check_output([sys.executable, "-c", SEEDED_TRAINING], env={**os.environ, **settings})

    assert execute("1") == execute("2")
