import numpy as np
import pytest

import eddyflow.v1 as tf
from eddyflow.inspect.numerics import NumericsCheck
from eddyflow.runtime import watching


@pytest.fixture
def session():
    watching.WATCHERS.append(NumericsCheck())
    try:
        opened = tf.Session()
    finally:
        watching.WATCHERS.pop()
    with opened:
        yield opened


def failure(session, *args):
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        session.run(*args)
    return str(caught.value)


def test_the_first_op_is_named_with_its_iteration_and_inputs(session):
    def body(i, total):
        x = tf.subtract(tf.range(10.0, 0.0, -1.0) * 100, tf.cast(i, tf.float32), name="x")
        return i + 1, total + tf.reduce_sum(tf.log(x))

    text = failure(session, tf.while_loop(lambda i, _: i < 1000, body, [0, 0.0], name="steps"))
    assert "Log made -inf at [9] (1 of 10 elements)" in text
    assert "steps/x: float32[10], 0.0 at [9], from 0.0 to 900.0" in text
    assert "created at test_numerics.py:" in text and "iteration 100 of 'steps'" in text


def test_a_gradient_names_its_forward_op_and_spoils_no_variable(session):
    v = tf.Variable([4.0, 0.0])
    root = tf.sqrt(v, name="root")
    train = tf.train.GradientDescentOptimizer(0.1).minimize(root)
    session.run(v.initializer)
    text = failure(session, train)
    assert "made inf at [1]" in text and f"in the gradient of Sqrt 'root', created at {root.op.where}" in text
    assert session.run(v).tolist() == [4, 0]


def test_an_infinity_that_the_user_gave_is_let_through_until_it_makes_a_nan(session):
    x = tf.placeholder(tf.float32, [2], name="x")
    masked = x + [0, -np.inf]
    assert session.run(tf.exp(tf.map_fn(lambda each: each * 2, masked)), {x: [0, 0]}).tolist() == [1, 0]
    assert "Mul made nan at [1]" in failure(session, masked * 0, {x: [0, 0]})
    assert "The fed value holds nan at [1]" in failure(session, masked, {x: [0, np.nan]})


def test_the_flag(command, tier):
    source = "import tensorflow as tf\nprint(tf.Session().run(tf.exp(100.0)))"
    assert command("run", "-c", source).stdout == "inf\n"
    done = command("run", "--check-numerics", "-c", source)
    assert done.returncode == 1 and "Exp made inf" in done.stderr and "float32 = 100.0" in done.stderr
