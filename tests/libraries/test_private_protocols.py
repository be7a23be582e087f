"""The private parts of TensorFlow that libraries build on."""

import json

import numpy as np
import pytest
import scipy.stats
from eddyflow.v1.python.framework import ops

import eddyflow.v1 as tf


def test_module_walks_its_attributes():
    inner, outer = tf.Module(), tf.Module()
    inner.weight, inner.back = tf.Variable(1.0, name="weight"), outer
    outer.parts, outer.bias, outer.hidden = {"a": [inner, inner.weight]}, tf.Variable(0.0, False), tf.Variable(2.0)
    outer._TF_MODULE_IGNORED_PROPERTIES = frozenset(["hidden"])
    assert outer.variables == (outer.bias, inner.weight) and outer.trainable_variables == (inner.weight,)
    assert outer.submodules == (inner,)
    paths = [path for path, _ in outer._flatten(predicate=lambda leaf: leaf is inner.weight, with_path=True)]
    assert paths == [("parts", "a", 1), ("parts", "a", 0, "weight")]


def test_our_gradients_can_be_called_and_wrapped(monkeypatch):
    monkeypatch.setattr("eddyflow.autodiff.REGISTERED", registered := {})
    monkeypatch.setattr("eddyflow.autodiff.rules.REGISTERED", registered)
    x = tf.constant([-1.0, 2.0])
    y, row = tf.nn.relu(x), x[1]
    ops.RegisterGradient("Doubled")(lambda op, grad: 2 * tf.python.ops.nn_grad._ReluGrad(op, grad))
    with tf.get_default_graph().gradient_override_map({"Relu": "Doubled"}):
        doubled = tf.nn.relu(x)
    found = [tf.gradients(doubled, x)[0], ops.get_gradient_function(row.op)(row.op, tf.constant(5.0))[0]]
    found.append(ops._gradient_registry.lookup("Relu")(y.op, tf.constant([3.0, 3.0])))
    assert [each.tolist() for each in tf.Session().run(found)] == [[0, 2], [0, 5], [0, 3]]
    assert {"Relu", "Doubled"} < set(ops._gradient_registry.list())
    with pytest.raises(LookupError, match="Nothing"):
        ops._gradient_registry.lookup("Nothing")


def test_traced_run_times_each_iteration_and_gives_a_timeline(tier):
    counter = tf.Variable(0)
    loop = tf.while_loop(lambda i: i < 3, lambda i: tf.add(i, 1, name="step"), [counter.assign_add(1)])
    session, metadata = tf.Session(), tf.RunMetadata()
    session.run(counter.initializer)
    for _ in range(2):
        assert session.run(loop, options=tf.RunOptions(trace_level="FULL_TRACE"), run_metadata=metadata) == 3
    trace = json.loads(tf.python.client.timeline.Timeline(metadata.step_stats).generate_chrome_trace_format())
    steps = [event for event in trace["traceEvents"] if event["args"]["name"] == "while/step"]
    assert [(event["name"], event["ph"]) for event in steps] == [("Add", "X")] and session.run(counter) == 2


def test_profiler_hook_traces_only_the_steps_that_are_due(tmp_path):
    step = tf.train.get_or_create_global_step().assign_add(1)
    options = tf.RunOptions()
    with tf.train.MonitoredSession(hooks=[tf.train.ProfilerHook(2, output_dir=str(tmp_path))]) as session:
        for _ in range(5):
            session.run(step, options=options)
    assert sorted(path.name for path in tmp_path.glob("timeline*")) == ["timeline-2.json", "timeline-4.json"]
    assert not options.trace_level


def test_memory_statistics_are_those_of_the_process():
    stats = tf.contrib.memory_stats
    peak, limit = tf.Session().run([stats.MaxBytesInUse(), stats.BytesLimit()])
    assert 2**20 < peak < limit


def test_object_checkpoint_holds_a_mutable_table(tmp_path):
    table, key = tf.contrib.lookup.MutableHashTable(tf.string, tf.int64, -1), tf.constant(["k"])
    checkpoint = tf.train.Checkpoint(counts=table)
    with tf.Session() as session:
        session.run(table.insert(key, tf.constant([8], tf.int64)))
        path = checkpoint.save(tmp_path / "model")
    assert "counts/.ATTRIBUTES/table-keys" in dict(tf.train.list_variables(path))
    with tf.Session() as session:
        checkpoint.restore(path).assert_consumed().initialize_or_restore()
        assert session.run(table.lookup(key)) == [8]


def test_module_takes_a_read_only_property_only_at_its_own_value():
    x = tf.placeholder(tf.float32, [None, 2])
    module = type("Wrapper", (tf.Module,), {"shape": property(lambda self: x.shape)})()
    module.shape = x.shape
    with pytest.raises(AttributeError):
        module.shape = tf.TensorShape([3])


def test_truncated_normal_draws_have_the_right_moments_even_far_in_a_tail():
    low, high = np.float32([-1, 9, -np.inf]), np.float32([2, 11, -3])
    draws = tf.Session().run(
        tf.python.ops.random_ops.parameterized_truncated_normal([3, 4000], 1.0, 1.0, low, high, seed=1)
    )
    assert (draws.min(1) >= low).all() and (draws.max(1) <= high).all()
    exact = scipy.stats.truncnorm(low - 1, high - 1, 1)
    np.testing.assert_allclose([draws.mean(1), draws.std(1)], [exact.mean(), exact.std()], rtol=0.06)
