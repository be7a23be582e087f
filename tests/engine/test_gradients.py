import numpy as np
import pytest
from engine_helpers import after, repeat

import eddyflow
import eddyflow.v1 as tf


def slope(y, x):
    return tf.gradients(y, x)[0]


def array(size):
    return tf.TensorArray(tf.float64, size, clear_after_read=False)


def through_history(x):
    seen = []

    def step(i, y):
        seen.append(y * x)
        return seen[0]

    repeat(4, step, x)
    return eddyflow.history(seen[0])[3]


def through_leak(x):
    inner = []
    tf.cond(x > 0, lambda: (inner.append(x * x * x), x)[1], lambda: x)
    return inner[0] * x * x


def through_rows(x):
    table = tf.stack([x, x * x])
    return repeat(3, lambda i, y: y * tf.gather(table, [(i + 1) % 2])[0], np.float64(1))[1]


def through_the_condition(x):
    products = []

    def going(i, y):
        products.append(y * x)
        return i < 4

    return tf.while_loop(going, lambda i, y: (i + 1, products[0]), [0, x])[1]


def inside_a_branch(x):
    y = repeat(5, lambda i, y: y * x, x)[1]
    return tf.cond(x > 0, lambda: slope(y, x) / 6, lambda: x)


def inside_another_loop(x):
    cube = repeat(2, lambda i, y: tf.cond(x > 0, lambda: y * x, lambda: y), x)[1]
    return repeat(2, lambda i, y: y * slope(cube, x) / 3, x)[1]


def through_sparse_carry(x):
    start = tf.IndexedSlices(x[None], tf.constant([1]), tf.constant([2]))
    rows = repeat(4, lambda i, r: tf.IndexedSlices(r.values * x, r.indices, r.dense_shape), start)[1]
    return tf.reduce_sum(rows)


def through_nested_rows(x):
    table, picks = tf.stack([x, x * x]), np.zeros([1, 2], np.int64)
    return repeat(
        2,
        lambda i, y: (
            y * tf.reduce_sum(tf.map_fn(lambda k: tf.gather(table, picks + k), np.ones(3, np.int64), tf.float64)) / 6
        ),
        x,
    )[1]


FIFTH_POWERS = {
    "condition": through_the_condition,
    "inside a branch": inside_a_branch,
    "inside another loop": inside_another_loop,
    "sparse carry": through_sparse_carry,
    "nested rows": through_nested_rows,
    "swapped carries": lambda x: repeat(3, lambda i, a, b: (b, a * b), x, x)[2],
    "array made in a loop": lambda x: repeat(
        2, lambda i, y: y * tf.reduce_prod(repeat(2, lambda j, a: a.write(j, x), array(2))[1].stack()), x
    )[1],
    "array out of a branch": lambda x: tf.cond(x > 0, lambda: array(1).write(0, x**5), lambda: array(2)).read(0),
    "hessian": lambda x: tf.hessians(repeat(6, lambda i, y: y * x, x)[1], x)[0] / 42,
    "complex": lambda x: tf.abs(repeat(5, lambda i, y: y * tf.complex(x * 0.6, x * 0.8), np.complex128(1))[1]),
    "loop": lambda x: repeat(4, lambda i, y: y * x, x)[1],
    "trips from data": lambda x: tf.while_loop(lambda y: y < 7, lambda y: y * x, [x]),
    "nested": lambda x: repeat(2, lambda i, y: repeat(2, lambda j, z: z * x, y)[1], x)[1],
    "ragged nesting": lambda x: repeat(3, lambda i, y: repeat(i, lambda j, z: z * x, y)[1], x * x)[1],
    "cond in loop": lambda x: repeat(8, lambda i, y: tf.cond(i % 2 < 1, lambda: y * x, lambda: y), x)[1],
    "loop in cond": lambda x: tf.cond(x > 0, lambda: repeat(4, lambda i, y: y * x, x)[1], lambda: x),
    "scan": lambda x: tf.scan(tf.multiply, tf.fill([5], x))[-1],
    "map_fn": lambda x: tf.reduce_prod(tf.map_fn(tf.square, tf.fill([2], x))) * x,
    "array": lambda x: repeat(4, lambda i, a: a.write(i + 1, a.read(i) * x), array(5).write(0, x))[1].read(4),
    "split and concat": lambda x: tf.reduce_prod(array(2).split(tf.fill([5], x), [2, 3]).concat()),
    "growing": lambda x: repeat(4, lambda i, y: tf.concat([y, y[-1:] * x], 0), x[None])[1][-1],
    "inner gradient": lambda x: repeat(2, lambda i, y: y * slope(x * x * x, x) / 3, x)[1],
    "inner loop's gradient": lambda x: repeat(1, lambda i, y: slope(repeat(5, lambda j, z: z * y, y)[1], y) / 6, x)[1],
    "history": through_history,
    "leak from a branch": through_leak,
    "sparse rows": through_rows,
}


@pytest.mark.parametrize("name", FIFTH_POWERS)
def test_three_derivatives(run, name):
    x = tf.placeholder(tf.float64, [])
    found = [FIFTH_POWERS[name](x)]
    for _ in range(3):
        found.append(slope(found[-1], x))
    np.testing.assert_allclose(run(found, {x: 1.5}), [1.5**5, 5 * 1.5**4, 20 * 1.5**3, 60 * 1.5**2])


def test_no_trips_and_an_untaken_branch_give_zero(run):
    x = tf.constant(-1.0)
    ys = [repeat(0, lambda i, y: y * x, 1.0)[1], tf.cond(x > 0, lambda: tf.sqrt(x), lambda: 1.0)]
    assert run([slope(y, x) for y in ys]) == [0, 0]


@pytest.mark.parametrize(
    "build",
    [
        lambda x: tf.while_loop(lambda y: y < 9, lambda y: y * x, [x], back_prop=False),
        lambda x: tf.map_fn(tf.square, x[None], back_prop=False),
        lambda x: repeat(2, lambda i, y: y * tf.stop_gradient(x), 1.0)[1],
        lambda x: repeat(2, lambda i, y, other: (y * x, other), x, 1.0)[2],
        lambda x: tf.cond(x > 0, lambda: 1.0, lambda: 2.0),
        lambda x: tf.cast(tf.cast(x, tf.int32), tf.float32),
        lambda x: tf.Variable(0.0).assign(x),
    ],
)
def test_no_path_gives_none(build):
    x = tf.constant(2.0)
    assert slope(build(x), x) is None


def test_a_gradient_uses_the_values_that_the_forward_pass_read(run):
    w = tf.Variable(2.0)

    def step(i, y):
        product = y * w
        return after(w.assign_add(1.0), product)

    y = repeat(3, step, 1.0)[1]
    assert run([y, slope(y, w), w]) == [2 * 3 * 4, 3 * 4 + 2 * 4 + 2 * 3, 5]


def test_the_forward_loop_is_not_run_again(run):
    x = tf.constant(1.0)
    y = repeat(3, lambda i, y: y * tf.random_uniform([], 1, 2), x)[1]
    value, gradient = run([y, slope(y, x)])
    assert gradient == pytest.approx(value)


def test_gathered_rows_stay_sparse_through_loops_and_branches(run):
    table = tf.Variable(tf.ones([100, 2]))
    y = repeat(4, lambda i, y: y + tf.cond(i > 1, lambda: tf.reduce_sum(tf.gather(table, [i])), lambda: 0.0), 0.0)[1]
    rows = run(slope(y, table))
    assert (sorted(rows.indices), rows.values.tolist(), rows.dense_shape.tolist()) == ([2, 3], [[1, 1]] * 2, [100, 2])
    assert isinstance(slope(y + table[0], table), tf.Tensor)


def test_a_gradient_for_a_tensor_of_a_branch_but_not_of_a_loop(run):
    x, inner = tf.placeholder(tf.float32, []), []

    def squared(*unused):
        inner.append(x + 1)
        return inner[-1] * inner[-1]

    gradient = slope(tf.cond(x > 0, lambda: tf.cond(x > 1, squared, lambda: x), lambda: x), inner[0])
    assert run(gradient, {x: 2}) == 6
    with pytest.raises(tf.errors.InvalidArgumentError, match="not taken"):
        run(gradient, {x: 0.5})
    with pytest.raises(ValueError, match="outside the loop"):
        slope(repeat(2, squared, 0.0)[1], inner[1])


def test_training_inside_a_branch_and_a_loop(run):
    w, optimizer = tf.Variable(1.0), tf.train.MomentumOptimizer(0.25, 0.0)
    loss = repeat(1, lambda i, y: y * w, w)[1]
    assert run([tf.cond(w > 0, lambda: optimizer.minimize(loss), tf.no_op), w]) == [True, 0.5]
    assert run([repeat(3, lambda i, _: after(optimizer.minimize(w * w), 0), 0), w])[1] == 0.125


def test_arguments(run):
    x, unused = tf.constant([1.0, 2.0]), tf.constant([1.0])
    doubled = x * 2
    assert np.array(
        run(
            [
                tf.gradients([x * x, x], x, grad_ys=[[10.0, 1.0], None])[0],
                *tf.gradients(x * doubled, [x, doubled], stop_gradients=doubled),
            ]
        )
    ).tolist() == [[21, 5], [2, 4], [1, 2]]
    assert run(tf.gradients(x, unused, unconnected_gradients="zero")) == [0]
    with pytest.raises(TypeError):
        tf.gradients(x, x, grad_ys=tf.constant([1, 2]))
    with pytest.raises(ValueError):
        tf.gradients([x, x], x, grad_ys=[x])


def test_hessians(run):
    x = tf.constant([[1.0, 2.0]])
    (hessian,) = tf.hessians(tf.reduce_prod(x) + x[0, 0] ** 3, x)
    assert hessian.shape == [1, 2, 1, 2]
    np.testing.assert_allclose(run(hessian).reshape(2, 2), [[6, 1], [1, 0]], rtol=1e-6)


def test_a_custom_gradient_in_a_loop_sees_its_forward_values(run):
    @tf.custom_gradient
    def doubled(x):
        return x * 2, lambda grad: grad * x

    x = tf.constant(3.0)
    assert run(slope(repeat(2, lambda i, y: doubled(y), x)[1], x)) == 3 * 6


def test_a_custom_gradient_gives_those_of_its_variables(run):
    w = tf.Variable(2.0, use_resource=True)

    @tf.custom_gradient
    def scaled(x):
        return x * w, lambda grad, variables: (grad, [grad * 7 for _ in variables])

    assert run(slope(scaled(3.0), w)) == 7


@tf.RegisterGradient("EngineTestsReversed")
def reversed_gradient(op, grad):
    return -grad * op.inputs[0]


def test_an_overridden_gradient(run):
    x = tf.constant(3.0)
    with x.graph.gradient_override_map({"Identity": "EngineTestsReversed"}):
        y = tf.identity(x)
    assert run(slope(y, x)) == -3


def test_an_override_leaves_the_plumbing_of_loops_alone(run):
    x = tf.constant([3.0])
    with x.graph.gradient_override_map({"Identity": "EngineTestsReversed"}):
        y = tf.map_fn(tf.square, tf.cond(x[0] > 0, lambda: x * 2, lambda: x))
    assert run(slope(y, x)) == [24]


def test_an_op_without_a_gradient_is_named():
    x = tf.constant(1.0)
    with x.graph.gradient_override_map({"Identity": "NeverRegistered"}):
        y = tf.identity(x, name="odd")
    with pytest.raises(LookupError, match="odd.*test_gradients.py"):
        slope(y, x)
