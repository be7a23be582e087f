import numpy as np
import pytest

import eddyflow.v1 as tf

integrate = tf.contrib.integrate
TIMES = np.array([0, 0.4, 1.5])


@pytest.mark.parametrize(
    "solve",
    [
        lambda *problem: integrate.odeint(*problem, rtol=1e-8),
        lambda *problem: integrate.odeint_fixed(*problem, dt=0.05),
        lambda *problem: integrate.odeint_fixed(*problem, dt=0.005, method="midpoint"),
    ],
)
def test_decay_and_its_derivatives_by_the_rate(solve, tier):
    rate = tf.placeholder(tf.float64, [])
    y = solve(lambda y, t: -rate * t * y, np.ones(1), TIMES)
    [first] = tf.gradients(y[-1], rate)
    [second] = tf.gradients(first, rate)
    values, *derivatives = tf.Session().run([y, first, second], {rate: 0.7})
    exact, factor = np.exp(-0.35 * TIMES**2), -(TIMES[-1] ** 2) / 2
    np.testing.assert_allclose(values[:, 0], exact, rtol=1e-4)
    np.testing.assert_allclose(derivatives, [factor * exact[-1], factor**2 * exact[-1]], rtol=1e-4)


def test_the_full_output_describes_each_attempt():
    y, info = tf.Session().run(integrate.odeint(lambda y, t: 1j * y, 1 + 0j, TIMES, full_output=True))
    np.testing.assert_allclose(y, np.exp(1j * TIMES), atol=1e-5)
    assert info["num_func_evals"] == 6 * len(info["error_ratio"]) + 1 and info["integrate_points"][-1] >= TIMES[-1]


@pytest.mark.parametrize(
    "times, options, message", [([1.0, 0.0], {}, "increasing"), ([0.0, 9.0], {"max_num_steps": 2}, "max_num_steps")]
)
def test_a_problem_that_cannot_be_solved_is_an_error(times, options, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        tf.Session().run(integrate.odeint(lambda y, t: y, 1.0, times, method="dopri5", options=options))
