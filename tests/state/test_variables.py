import numpy as np
import pytest

import eddyflow.v1 as tf


def run(fetches, feeds=None):
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run(fetches, feeds)


def names():
    return [variable.op.name for variable in tf.global_variables()]


def growing_loop(make):
    """A loop whose body is traced twice. `make()` gives a number to append."""
    return tf.while_loop(lambda x: tf.size(x) < 3, lambda x: tf.concat([x, [make()]], 0), [tf.zeros([1])])


@pytest.mark.parametrize("resource, dtype", [(False, "float32_ref"), (True, "float32")])
def test_a_variable_has_tensorflows_ops_and_reports_its_kind(resource, dtype):
    v = tf.Variable([1.0], name="v", use_resource=resource)
    assert [op.name for op in v.graph.get_operations()] == ["v/initial_value", "v", "v/Assign", "v/read"]
    assert (v.dtype.name, isinstance(v, tf.Variable)) == (dtype, True)


def test_load_adds_no_op_and_a_proto_finds_the_same_variable():
    v = tf.Variable([1.0, 2.0], trainable=False)
    twin = tf.Variable.from_proto(v.to_proto())
    v.graph.finalize()
    with tf.Session() as session:
        v.load([3, 4])
        assert session.run(twin).tolist() == [3, 4]
    assert not twin.trainable


def test_an_initializer_runs_alone_when_the_variable_it_reads_has_no_value():
    base = tf.Variable(2.0)
    derived = tf.Variable(tf.Variable(base * 3) + 1)
    with tf.Session() as session:
        session.run(derived.initializer)
        assert session.run([derived, tf.is_variable_initialized(base)]) == [7, False]


def test_an_initial_value_with_a_loop_and_a_branch_is_copied_out_of_a_body():
    def body(i, total):
        power = tf.while_loop(lambda x: x < 20, lambda x: tf.cond(x < 4, lambda: x * 2, lambda: x * 3), [1])
        return i + 1, total + tf.Variable(power)

    assert run(tf.while_loop(lambda i, _: i < 2, body, [0, 0])[1]) == 72


def test_a_long_initial_value_is_copied_without_recursion():
    def branch():
        value = tf.constant(0)
        for _ in range(1500):
            value += 1
        return tf.Variable(value).read_value()

    assert run(tf.cond(tf.placeholder_with_default(True, []), branch, lambda: 0)) == 1500


@pytest.mark.parametrize("through", [lambda x: x + 1, lambda x: tf.cond(tf.constant(True), lambda: x, lambda: 0)])
def test_an_initial_value_cannot_depend_on_the_loop(through):
    with pytest.raises(ValueError, match="'while/v' depends on loop variable 1"):
        tf.while_loop(lambda i, x: i < 1, lambda i, x: (i + 1, tf.Variable(through(x), name="v") + 0), [0, 0])


def test_a_body_that_is_traced_again_reuses_its_variables():
    def make():
        with tf.variable_scope(None, "layer"):
            w = tf.get_variable("w", initializer=2.0, regularizer=tf.square)
        return w + tf.Variable(3.0) + tf.Variable(4.0)

    result = growing_loop(make)
    assert names() == ["layer/w", "while/Variable", "while/Variable_1"]
    assert run([result, tf.add_n(tf.get_collection("regularization_losses"))])[1] == 4
    assert run(result).tolist() == [0, 9, 9]
    with pytest.raises(ValueError, match="already exists"), tf.variable_scope("layer"):
        tf.get_variable("w", [])


def test_a_template_keeps_its_scope_when_a_body_is_traced_again():
    def weight():
        return tf.get_variable("w", [], initializer=tf.ones_initializer())

    outside = tf.make_template("t", weight)
    growing_loop(lambda: outside() + outside() + tf.make_template("t", weight)())
    assert names() == ["t/w", "t_1/w"]


def test_a_template_refuses_new_trainable_variables_after_its_first_call():
    template = tf.make_template("t", lambda: tf.Variable(1.0))
    template()
    with pytest.raises(ValueError, match="get_variable"):
        template()


@pytest.mark.parametrize("shared_optimizer", [False, True])
def test_slots_are_made_once_in_a_body_that_is_traced_again(shared_optimizer):
    w, outside = tf.Variable(1.0, name="w"), tf.train.AdamOptimizer()

    def make():
        with tf.control_dependencies([(outside if shared_optimizer else tf.train.AdamOptimizer()).minimize(w * w)]):
            return w.read_value()

    result = growing_loop(make)
    assert names() == ["w", "while/beta1_power", "while/beta2_power", "w/Adam", "w/Adam_1"]
    np.testing.assert_allclose(run(result), [0, 0.999, 0.998], atol=1e-5)


def test_default_scope_names_count_within_their_parent():
    def opened():
        with tf.variable_scope(None, "l") as scope:
            return scope.name

    with tf.variable_scope("a") as a:
        found = [opened()]
        with tf.variable_scope(a):
            found.append(opened())
        found.append(opened())
    with tf.variable_scope("a"):
        found.append(opened())
    assert found == ["a/l", "a/l_1", "a/l_1", "a/l"]


def test_custom_getters_and_creators_nest():
    def adding(amount):
        return lambda getter, name, **options: getter(name, **options) * 10 + amount

    def frozen(create, **options):
        return create(**{**options, "trainable": False})

    with tf.variable_creator_scope(frozen), tf.variable_scope("a", custom_getter=adding(2)):
        with tf.variable_scope("b", custom_getter=adding(3)):
            value = tf.get_variable("v", initializer=1.0)
    assert (run(value), tf.trainable_variables()) == (123, [])


def test_a_partitioned_variable_reads_writes_and_trains_as_a_whole():
    start = np.arange(10, dtype=np.float32).reshape(5, 2)
    whole = tf.get_variable("p", initializer=start, partitioner=tf.fixed_size_partitioner(2))
    assert [part._save_slice_info.spec for part in whole] == ["5 2 0,3:0,2", "5 2 3,2:0,2"]
    optimizer = tf.train.MomentumOptimizer(1.0, 0.0)
    with tf.control_dependencies(whole.assign_add(start)):
        train = optimizer.minimize(tf.reduce_sum(whole), var_list=[whole])
    with tf.control_dependencies([train]):
        after = whole.as_tensor()
    np.testing.assert_array_equal(run(after), 2 * start - 1)
    assert optimizer.get_slot(list(whole)[1], "momentum")._save_slice_info.full_name == "p/Momentum"


@pytest.mark.parametrize(
    "partitioner, parts",
    [(tf.variable_axis_size_partitioner(64), 3), (tf.min_max_variable_partitioner(8, min_slice_size=80), 2)],
)
def test_partitioners_go_by_size(partitioner, parts):
    assert len(tf.get_variable("p", [10, 4], partitioner=partitioner)) == parts


@pytest.mark.parametrize(
    "scatter, expected",
    [
        (tf.scatter_update, [2, 8, 3]),
        (tf.scatter_add, [-5, 8, 14]),
        (tf.scatter_sub, [-9, 8, 4]),
        (tf.scatter_mul, [-14, 8, 54]),
        (tf.scatter_div, [-3, 8, 1]),
        (tf.scatter_min, [-7, 8, 2]),
        (tf.scatter_max, [2, 8, 9]),
    ],
)
def test_scatters_apply_repeated_rows_in_order(tier, scatter, expected):
    v, rows = tf.Variable([-7, 8, 9]), tf.placeholder(tf.int32, [3])
    result = scatter(v, rows, [2, 2, 3])
    assert run(result, {rows: [0, 2, 2]}).tolist() == expected
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(result, {rows: [0, -1, 2]})


def test_batch_scatter_update_and_scalar_updates(tier):
    v = tf.Variable(tf.zeros([2, 3]))
    assert run(tf.batch_scatter_update(v, [[2], [0]], [[1.0], [2.0]])).tolist() == [[0, 0, 1], [2, 0, 0]]
    assert run(tf.scatter_add(v, [1], 5.0)).tolist() == [[0, 0, 0], [5, 5, 5]]


@pytest.mark.parametrize(
    "initializer, variance",
    [
        (tf.glorot_uniform_initializer(seed=1), 1 / 150),
        (tf.glorot_normal_initializer(seed=1), 1 / 150),
        (tf.initializers.he_normal(seed=1), 2 / 100),
        (tf.initializers.lecun_uniform(seed=1), 1 / 100),
        (tf.variance_scaling_initializer(3, "fan_out", "untruncated_normal", seed=1), 3 / 200),
        (tf.uniform_unit_scaling_initializer(2, seed=1), 4 / 100),
        (tf.random_normal_initializer(0, 3, seed=1), 9),
        (tf.contrib.layers.xavier_initializer(seed=1), 1 / 150),
        (tf.orthogonal_initializer(seed=1), 1 / 200),
    ],
)
def test_random_initializers_have_their_variance(initializer, variance):
    copy = type(initializer).from_config(initializer.get_config())
    assert run(tf.get_variable("w", [100, 200], initializer=copy)).var() == pytest.approx(variance, rel=0.05)


def test_plain_initializers():
    assert run(tf.initializers.identity(2.0)([2, 3])).tolist() == [[2, 0, 0], [0, 2, 0]]
    assert run(tf.constant_initializer([1, 2])([2, 2])).tolist() == [[1, 2], [2, 2]]
    assert run(tf.get_variable("big", [2000], tf.int64, tf.ones_initializer)).sum() == 2000
