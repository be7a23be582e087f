"""Orthogonal kernels, the configs of cells, and control flow over functions."""

import numpy as np
import pytest
from eddyflow.v1.python.ops import custom_gradient, functional_ops, math_ops, resources

import eddyflow.v1 as tf


@pytest.mark.parametrize(
    ("kind", "taps"),
    [("delta_orthogonal", [3, 2]), ("orthogonal_1d", [4]), ("orthogonal_2d", [3, 3]), ("orthogonal_3d", [2, 2, 2])],
)
def test_an_orthogonal_kernel_keeps_norms(kind, taps):
    kernel = getattr(tf.contrib.framework, f"convolutional_{kind}")(gain=2.0, seed=1)([*taps, 3, 5])
    x = np.random.default_rng(0).normal(size=[1, *[4] * len(taps), 3]).astype(np.float32)
    y = tf.nn.convolution(tf.pad(x, [[0, 0], *[[3, 3]] * len(taps), [0, 0]]), kernel, "VALID")
    weights, y = tf.Session().run([kernel, y])
    assert weights.shape == (*taps, 3, 5)
    np.testing.assert_allclose(np.linalg.norm(y), 2 * np.linalg.norm(x), rtol=1e-5)


def test_a_cell_is_rebuilt_from_its_config():
    cells = tf.nn.rnn_cell
    cell = cells.DropoutWrapper(cells.MultiRNNCell([cells.LSTMCell(3, num_proj=2), cells.GRUCell(4)]), 0.5)
    copy = cells.DropoutWrapper.from_config(cell.get_config())
    assert copy.state_size == ((3, 2), 4) and copy.wrapped_cell is not cell.wrapped_cell
    assert copy.get_config() == cell.get_config() and cell.get_config()["input_keep_prob"] == 0.5


def test_control_flow_over_functions(tier):
    (total,) = functional_ops.For(10, 0, -3, [0], lambda i, total: total + i)
    _, doubled = functional_ops.While([3, 1.0], lambda n, x: n, lambda n, x: (n - 1, 2 * x))
    (chosen,) = functional_ops.If("", [total], lambda x: x, lambda x: -x)
    assert tf.Session().run([total, doubled, chosen]) == [22, 8, -22]


def test_helpers_of_gradients():
    used, behind = tf.Variable(1.0), tf.Variable(2.0)
    x = behind * 2
    assert custom_gradient.get_dependent_variables([x], [x * used]) == [used]
    assert tf.Session().run(math_ops.reduced_shape([2, 3, 4], [0, -1])).tolist() == [1, 3, 1]


def test_resources_are_reported_until_they_are_made():
    variable = tf.Variable(1.0, name="counter")
    resources.register_resource(variable.value(), variable.initializer, tf.is_variable_initialized(variable))
    with tf.Session() as session:
        assert session.run(resources.report_uninitialized_resources()).tolist() == [b"counter/read:0"]
        session.run(resources.initialize_resources(resources.shared_resources()))
        assert session.run(resources.report_uninitialized_resources()).size == 0
