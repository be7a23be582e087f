import numpy as np
import pytest

import eddyflow
import eddyflow.v1 as tf


def summed(term, count=3):
    """The sum of `term(j, index)` over a loop."""

    def body(j, total):
        return j + 1, total + term(j, eddyflow.index(j, count))

    return tf.while_loop(lambda j, _: j < count, body, [0, 0.0])[1]


@pytest.fixture
def session():
    with tf.Session() as session:
        yield session


def initialized(session, fetches):
    session.run(tf.global_variables_initializer())
    return session.run(fetches)


def test_members_are_named_as_a_python_loop_would_name_them():
    def term(_, outer):
        return summed(lambda _, inner: tf.get_variable(f"b{outer}/l{inner:02d}/w{outer}", []), count=2)

    summed(term)
    summed(lambda _, index: tf.Variable(1.0, name=f"v{index}") + 0)
    nested, plain = tf.global_variables()
    assert nested.shape == (3, 2)
    assert nested.bank_members()[3] == ("b1/l01/w1", (1, 1))
    assert [name for name, _ in plain.bank_members()] == ["v0", "v1", "v2"]
    assert not hasattr(tf.Variable(0), "bank_members")


def test_each_member_is_initialized_as_it_would_be_alone(session, tier):
    seeded = tf.glorot_uniform_initializer(seed=3)
    summed(
        lambda j, index: tf.reduce_sum(
            [
                tf.get_variable(f"drawn{index}", [4, 4], initializer=tf.orthogonal_initializer()),
                tf.get_variable(f"seeded{index}", [4, 4], initializer=seeded),
                tf.Variable(tf.fill([4, 4], tf.cast(j, tf.float32)), name=f"own{index}"),
            ]
        )
    )
    tf.get_variable("alone", [4, 4], initializer=seeded)
    drawn, repeated, own, alone = initialized(session, tf.global_variables())
    np.testing.assert_allclose(drawn @ drawn.transpose(0, 2, 1), [np.eye(4)] * 3, atol=1e-5)
    assert not np.allclose(drawn[0], drawn[1])
    np.testing.assert_array_equal(repeated, [alone] * 3)
    assert own[:, 0, 0].tolist() == [0, 1, 2]


def test_training_touches_only_the_picked_member_and_slots_are_banks(session, tier):
    j = tf.placeholder(tf.int32, [])
    w = tf.get_variable(
        f"w{eddyflow.index(j, 3)}",
        [2],
        initializer=tf.ones_initializer(),
        constraint=lambda member: member / tf.reduce_max(member),
    )
    optimizer = tf.train.MomentumOptimizer(0.25, 0.9)
    train = optimizer.minimize(tf.reduce_sum(w * [2.0, 3.0]), var_list=[w])
    initialized(session, [])
    session.run(train, {j: 1})
    assert session.run(w.bank).tolist() == [[1, 1], [1, 0.5], [1, 1]]
    assert session.run(optimizer.get_slot(w, "momentum"), {j: 1}).tolist() == [2, 3]
    assert optimizer.get_slot(w.bank, "momentum").bank_members()[2] == ("w2/Momentum", (2,))
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(w, {j: 3})


def test_a_regularizer_sees_each_member(session):
    summed(
        lambda _, index: tf.reduce_sum(
            tf.get_variable(f"w{index}", initializer=[3.0, 4.0], regularizer=tf.norm)
            + tf.get_variable(f"b{index}", [2], regularizer=tf.no_regularizer)
        )
    )
    (penalty,) = tf.get_collection("regularization_losses")
    slope = tf.convert_to_tensor(tf.gradients(penalty, tf.global_variables())[0])
    value, slope = initialized(session, [penalty, slope])
    assert value == pytest.approx(15)
    np.testing.assert_allclose(slope, [[0.6, 0.8]] * 3, rtol=1e-6)


def test_a_layers_regularizer_adds_to_its_scopes(session):
    with tf.variable_scope("net", regularizer=tf.reduce_sum, initializer=tf.constant_initializer(2.0)):
        summed(
            lambda _, index: tf.reduce_sum(
                tf.layers.dense(tf.ones([1, 1]), 1, use_bias=False, kernel_regularizer=tf.nn.l2_loss, name=f"l{index}")
            )
        )
    assert initialized(session, tf.losses.get_regularization_loss()) == 3 * (2 + 2)


def test_a_bank_is_shared_across_loops_and_by_a_members_plain_name(session, tier):
    def term(j, index):
        with tf.variable_scope(f"layer{index}", reuse=tf.AUTO_REUSE):
            return tf.assign_add(tf.get_variable("count", initializer=0.0), tf.cast(j, tf.float32))

    first, second = summed(term), summed(term)
    with tf.variable_scope("layer2", reuse=True):
        last = tf.get_variable("count", [])
    assert initialized(session, [first, second]) == [3, 6]
    assert (session.run(last), len(tf.global_variables())) == (4, 1)


def test_a_bank_survives_a_second_trace():
    def body(j, x):
        return j + 1, tf.concat([x, tf.get_variable(f"w{eddyflow.index(j, 2)}", [1])], 0)

    tf.while_loop(lambda j, _: j < 2, body, [0, tf.zeros([1])])
    assert [variable.shape for variable in tf.global_variables()] == [(2, 1)]


def test_the_gradient_for_a_member_is_refused_rather_than_missing():
    w = tf.get_variable(f"w{eddyflow.index(tf.constant(1), 3)}", [])
    with pytest.raises(TypeError, match="member.bank"):
        tf.gradients(w * 2, [w])


def test_bad_uses_are_errors():
    j = tf.constant(0)
    tf.get_variable("w1", [])
    with pytest.raises(ValueError, match="w1, which already exists"):
        tf.get_variable(f"w{eddyflow.index(j, 3)}", [])
    with pytest.raises(ValueError, match="eddyflow.index"):
        tf.get_variable(f"w{j}", [])
    with pytest.raises(ValueError, match="share a name"):
        tf.get_variable(f"u{eddyflow.index(j, 12)}{eddyflow.index(j + 1, 12)}", [])
    with pytest.raises(TypeError, match="int32"):
        eddyflow.index(tf.constant(0.0), 3)
    with pytest.raises(ValueError, match="positive"):
        eddyflow.index(j, 0)
    assert eddyflow.index(2, 3) == 2
