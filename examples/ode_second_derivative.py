"""The first and second derivative of an adaptive ODE solver's result, whose number of steps depends on the data."""

import numpy as np
import tensorflow as tf

import eddyflow

END, TOLERANCE = 2.0, 1e-8
rate = tf.placeholder(tf.float64, [])
step_sizes = []


def slope(y):
    return rate * y * (1 - y)  # Logistic growth.


def step(t, y, h):
    """Bogacki and Shampine's pair: a step of order 3, checked against one of order 2."""
    h = tf.minimum(h, END - t)
    k1 = slope(y)
    k2 = slope(y + h / 2 * k1)
    k3 = slope(y + 3 * h / 4 * k2)
    proposed = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
    error = tf.abs(h * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * slope(proposed)) / 72)
    step_sizes.append(h)
    t, y = tf.cond(error <= TOLERANCE, lambda: (t + h, proposed), lambda: (t, y))
    return t, y, tf.stop_gradient(h * tf.clip_by_value(0.9 * (TOLERANCE / error) ** (1 / 3), 0.2, 5.0))


y = tf.while_loop(lambda t, *_: t < END, step, [np.float64(0.0), np.float64(0.1), np.float64(0.5)])[1]
(first,) = tf.gradients(y, rate)
(second,) = tf.gradients(first, rate)

with tf.Session() as session:
    *found, sizes = session.run([y, first, second, eddyflow.history(step_sizes[0])], {rate: 1.5})
exact = 1 / (1 + 9 * np.exp(-1.5 * END))
print(f"{len(sizes)} steps")
print("solver", *(f"{value:.4f}" for value in found))
print(f"exact  {exact:.4f} {END * exact * (1 - exact):.4f} {END**2 * exact * (1 - exact) * (1 - 2 * exact):.4f}")
