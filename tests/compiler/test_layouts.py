"""Loops whose tensors are stored with their long axis last."""

import numpy as np
import pytest
from matrix_loops import matrix_loop
from native import agree, assert_close, compiled_units, fed, session
from random_programs.forcing import any_layout, cutting_every_loop

import eddyflow.v1 as tf
from eddyflow.compiler.ir.nodes import While


def carried_shapes(unit):
    (loop,) = [node for node in unit.fusion.root.all_of(While) if node.name == "steps"]
    return [out.shape for out in loop.outs if out.shape]


def steps(change, start):
    return tf.while_loop(lambda i, _: i < 40, lambda i, x: (i + 1, change(x)), [0, start], name="steps")[1]


def lorenz(points):
    x, y, z = tf.unstack(points, 3, axis=1)
    return points + 0.001 * tf.stack([10 * (y - x), x * (28 - z) - y, x * y - 3 * z], 1)


def test_short_rows_become_long_ones():
    x, feeds = fed(509, 3)
    assert carried_shapes(agree(steps(lorenz, x), feeds)) == [(3, 509)]


def test_a_gradient_through_short_rows():
    x, feeds = fed(67, 3, dtype=np.float64)
    y = steps(lambda p: p + 0.01 * tf.reduce_mean(tf.nn.l2_normalize(p - p[:, None] + 1, 2), 1), x)
    agree([y, tf.gradients(tf.sin(y), x)], feeds, 1e-9)


def test_an_unknown_number_of_rows(monkeypatch):
    monkeypatch.setattr("eddyflow.compiler.backends.cpu.cost_model.MIN_RELAID_WORK", 0)
    x = tf.placeholder(tf.float32, [None, 3])
    y, compiled, interpreted = steps(lorenz, x), session("compile"), session("interpret")
    with compiled_units() as units:
        for rows in (20, 21, 22, 100, 2, 7):
            feeds = {x: np.random.default_rng(rows).normal(size=(rows, 3))}
            assert_close(compiled.run(y, feeds), interpreted.run(y, feeds))
    ((first, last),) = carried_shapes(units[-1])
    assert first == 3 and not isinstance(last, int)


def test_a_loop_that_works_row_by_row_is_left_alone():
    x, feeds = fed(509, 3)

    def body(i, x):
        return i + 1, tf.tensor_scatter_nd_update(x, [[i % 509]], [tf.sin(x[(i - 1) % 509])])

    y = tf.while_loop(lambda i, _: i < 9000, body, [0, x], name="steps")[1]
    assert carried_shapes(agree(y, feeds)) == [(509, 3)]


@pytest.mark.parametrize("seed", range(40))
def test_any_layout_gives_the_same_results(seed):
    random = np.random.default_rng(seed)
    with any_layout(random), cutting_every_loop(random):
        agree(*matrix_loop(random, seed % 2), 1e-9)
