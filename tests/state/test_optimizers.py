import numpy as np
import pytest

import eddyflow.v1 as tf
from eddyflow.ops import raw

train, opt = tf.train, tf.contrib.opt

# The weights that TensorFlow 1.15.5 reaches with a dense gradient, and with a sparse one.
OPTIMIZERS = {
    "sgd": (lambda: train.GradientDescentOptimizer(0.1), [-1.5, -0.32, 0.96], [-1.5, -0.32, 0.96]),
    "nesterov": (
        lambda: train.MomentumOptimizer(0.1, 0.9, use_nesterov=True),
        [0.939, -0.1112, 0.2072],
        [-0.6, -0.1112, 0.3336],
    ),
    "adam": (lambda: train.AdamOptimizer(0.1), [-2.2812, -0.3404, 1.2518], [-2.2812, -0.3404, 1.2518]),
    "adagrad": (lambda: train.AdagradOptimizer(0.1), [-2.4, -0.3436, 1.3325], [-2.4, -0.3436, 1.3325]),
    "adadelta": (
        lambda: train.AdadeltaOptimizer(1.0, epsilon=0.01),
        [-2.0532, 0.0104, 0.6904],
        [-2.0532, 0.0104, 0.6918],
    ),
    "rmsprop": (
        lambda: train.RMSPropOptimizer(0.1, momentum=0.5, centered=True),
        [-1.9438, -0.2564, 0.9246],
        [-2.1822, -0.2666, 0.9758],
    ),
    "ftrl": (
        lambda: train.FtrlOptimizer(0.3, -0.3, 0.2, 0.1, 0.1, l2_shrinkage_regularization_strength=0.2),
        [-1.1843, 0.0, 0.2685],
        [-1.2578, 0.0357, 0.286],
    ),
    "proximal": (
        lambda: train.ProximalAdagradOptimizer(0.3, 0.1, 0.2, 0.1),
        [-2.1626, 0.0, 0.9348],
        [-2.1876, -0.0134, 0.963],
    ),
    "dual": (
        lambda: train.AdagradDAOptimizer(0.3, train.get_global_step(), 0.1, 0.1, 0.1),
        [0.2883, -0.0, -0.2048],
        [0.296, 0.0654, -0.2021],
    ),
    "lazy": (lambda: opt.LazyAdamOptimizer(0.1), [-2.2812, -0.3404, 1.2518], [-2.4, -0.3404, 1.3144]),
    "nadam": (lambda: opt.NadamOptimizer(0.1), [-2.2031, -0.2458, 1.1362], [-2.31, -0.2458, 1.195]),
    "adamax": (lambda: opt.AdaMaxOptimizer(0.1), [-2.3226, -0.3811, 1.2893], [-2.4, -0.3811, 1.3323]),
}


def started():
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return session


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_steps_inside_a_loop_match_tensorflow(tier, name, sparse):
    make, *expected = OPTIMIZERS[name]
    w, step = tf.Variable([-2.5, -0.5, 1.5], use_resource=len(name) % 2), train.get_or_create_global_step()
    rows, ends = tf.constant([0, 0, 2, 1, 2, 1]), tf.constant([0, 3, 4, 6])

    def body(i):
        loss = tf.reduce_sum(tf.gather(w if sparse else w * 1, rows[ends[i] : ends[i + 1]]) ** 2)
        with tf.control_dependencies([make().minimize(loss, step)]):
            return i + 1

    loop = tf.while_loop(lambda i: i < 3, body, [0])
    with started() as session:
        session.run(loop)
        np.testing.assert_allclose(session.run(w), expected[sparse], atol=2e-4)
        assert train.global_step(session, step) == 3


def test_a_sparse_apply_op_steps_once_for_each_occurrence_of_a_row(tier):
    w, velocity = tf.Variable([0.0, 0.0]), tf.Variable([0.0, 0.0])
    step = raw.SparseApplyMomentum(w, velocity, 1.0, [1.0, 1.0], [1, 1], 0.5)
    with started() as session:
        assert session.run(step).tolist() == [0, -2.5]


def test_a_gradient_of_the_wrong_shape_is_refused_and_changes_nothing(tier):
    w, grad = tf.Variable([1.0, 2.0]), tf.placeholder(tf.float32, [None])
    step = train.GradientDescentOptimizer(1.0).apply_gradients([(grad, w)])
    with started() as session:
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(step, {grad: [1]})
        assert session.run(w).tolist() == [1, 2]


def test_a_subclass_gets_slots_and_summed_rows():
    class Squares(train.Optimizer):
        def _create_slots(self, var_list):
            for var in var_list:
                self._zeros_slot(var, "squares", self._name)

        def _apply_sparse(self, grad, var):
            return tf.scatter_add(self.get_slot(var, "squares"), grad.indices, grad.values**2)

    w, optimizer = tf.Variable([1.0, 1.0], name="w"), Squares(False, "Mine")
    step = optimizer.minimize(tf.reduce_sum(tf.gather(w, [1, 1])))
    with started() as session:
        session.run(step)
        assert {v.name: session.run(v).tolist() for v in optimizer.variables()} == {"w/Mine:0": [0, 4]}


def test_weight_decay_is_apart_from_the_gradient():
    decayed, kept = tf.Variable(2.0), tf.Variable(2.0)
    step = opt.MomentumWOptimizer(0.25, 0.1, 0.9).minimize(decayed**2 + kept**2, decay_var_list=[decayed])
    with started() as session:
        session.run(step)
        assert session.run([decayed, kept]) == pytest.approx([1.1, 1.6])


@pytest.mark.parametrize(
    "schedule, expected",
    [
        (lambda step: train.exponential_decay(1.0, step, 4, 0.5, staircase=True), [1, 0.5, 0.25]),
        (lambda step: train.natural_exp_decay(1.0, step, 5, 1.0), [1, np.exp(-1), np.exp(-2)]),
        (lambda step: train.inverse_time_decay(1.0, step, 5, 1.0), [1, 1 / 2, 1 / 3]),
        (lambda step: train.polynomial_decay(1.0, step, 8, 0.2), [1, 0.5, 0.2]),
        (lambda step: train.polynomial_decay(1.0, step, 8, 0.2, cycle=True), [1, 0.5, 0.5]),
        (lambda step: train.cosine_decay(1.0, step, 10, 0.2), [1, 0.6, 0.2]),
        (lambda step: train.cosine_decay_restarts(1.0, step, 2, 3.0, 0.5), [1, 0.25, 0.25 * np.cos(np.pi / 18) ** 2]),
        (lambda step: train.linear_cosine_decay(1.0, step, 10, beta=0.1), [1.1, 0.35, 0.1]),
        (lambda step: train.noisy_linear_cosine_decay(1.0, step, 10, 0.0, beta=0.1), [1.1, 0.35, 0.1]),
        (lambda step: train.piecewise_constant(step, [0, 5], [3.0, 2.0, 1.0]), [3, 2, 1]),
    ],
)
def test_schedules(schedule, expected):
    step = tf.placeholder(tf.int64, [])
    rate = schedule(step)
    with tf.Session() as session:
        assert [session.run(rate, {step: value}) for value in (0, 5, 10)] == pytest.approx(expected, abs=1e-6)


def test_moving_averages_of_a_variable_and_of_a_debiased_tensor(tier):
    v = tf.Variable(1.0, name="v")
    doubled, averages = tf.multiply(v, 2.0, name="doubled"), train.ExponentialMovingAverage(0.75, zero_debias=True)
    update = averages.apply([v, doubled])
    with started() as session:
        v.load(5.0, session)
        session.run(update)
        assert session.run([averages.average(v), averages.average(doubled)]) == [2, 10]
    assert averages.variables_to_restore()["v/ExponentialMovingAverage"] is v


def test_the_swapping_saver_stores_averages_under_the_variables_names(tmp_path):
    w, optimizer = tf.Variable(1.0, name="w"), opt.MovingAverageOptimizer(train.GradientDescentOptimizer(1.0), 0.5)
    step = optimizer.minimize(w * 4)
    with started() as session:
        session.run(step)
        path = optimizer.swapping_saver().save(session, str(tmp_path / "model"))
    assert (train.load_variable(path, "w"), train.load_variable(path, "w/ExponentialMovingAverage")) == (-1, -3)


def test_scipy_respects_bounds_and_constraints():
    x, seen = tf.Variable([3.0, 4.0, 5.0], dtype=tf.float64), []
    loss = tf.reduce_sum((x - 1) ** 2)
    optimizer = opt.ScipyOptimizerInterface(
        loss, equalities=[x[2] - 3], var_to_bounds={x: ([2, 0, 0], 9)}, method="SLSQP"
    )
    with started() as session:
        optimizer.minimize(session, fetches=[loss], loss_callback=seen.append)
        np.testing.assert_allclose(session.run(x), [2, 1, 3], atol=1e-4)
    assert (seen[0], seen[-1]) == pytest.approx((29, 5))
