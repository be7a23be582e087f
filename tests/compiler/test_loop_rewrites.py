"""Passes that change how a loop stores its results and multiplies its matrices."""

import numpy as np
import pytest
from native import agree, fed, session

import eddyflow.v1 as tf
from eddyflow.compiler.ir.nodes import Concat, Contract, Map, Reshape, While


def nodes(unit, kind):
    return [node for node in unit.fusion.root.all_of(kind) if unit.liveness.runs(node)]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 1, 0)])
def test_a_scan_writes_its_results_where_they_end_up(reverse, order):
    x, feeds = fed(9, 5, 12)
    unit = agree(tf.transpose(tf.scan(lambda a, b: tf.sin(a) + b, x, reverse=reverse), order), feeds)
    assert not nodes(unit, Concat)
    assert isinstance(unit.fusion.root.outputs[0].node, Reshape) == (order[2] == 2)


def test_results_joined_on_both_sides_and_along_another_axis():
    x, feeds = fed(9, 5, 12)
    scans = [tf.scan(lambda a, b, k=k: tf.sin(a) + k * b, x, x[0]) for k in (1, 2, 3)]
    agree([tf.concat([x[:2], scans[0], x], 0), tf.concat(scans[1:], 2)[::-1]], feeds)


@pytest.mark.parametrize("batch, steps", [(1, 37), (3, 16), (8, 5), (20, 4)])
def test_a_recurrent_gradient_skips_the_inputs_columns_and_saves_up_small_batches(batch, steps):
    (x, feeds), (w, more) = fed(steps, batch, 32), fed(96, 64)
    states = tf.scan(lambda h, row: tf.tanh(tf.concat([row, h], 1) @ w / 8), x, tf.zeros([batch, 64]))
    products = nodes(agree(tf.gradients(states**2, w), {**feeds, **more}), Contract)
    assert sorted({np.prod(node.out.shape) for node in products}) == [batch * 64, 96 * 64]
    assert any(node.region.kind == "arm" for node in products) == (batch <= 8)


def test_a_loop_with_two_limits_is_counted():
    n, limit = tf.placeholder(tf.int32, []), tf.placeholder(tf.int32, [])
    y = tf.while_loop(lambda i, _: i < n, lambda i, y: (i + 2, y * 1.5), [1, 1.0], maximum_iterations=limit)
    for sizes in [(9, 3), (9, 30), (-1, 3), (9, 0)]:
        assert nodes(agree(y, dict(zip((n, limit), sizes))), While)[0].trips is not None


def test_an_item_read_again_by_an_outer_loop_is_still_an_error():
    x, feeds = fed(4, 3)
    rows = tf.TensorArray(tf.float32, 4).unstack(x)
    total = tf.foldl(lambda a, _: tf.foldl(lambda b, i: b + rows.read(i), tf.range(4), a), tf.range(2), x[0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="twice"):
        session("compile").run(total, feeds)


def test_maps_of_one_shape_share_a_kernel():
    x, feeds = fed(3, 40, 40)

    def body(i, a, b):
        square = a * a
        return i + 1, tf.sin(square + b), tf.where(square < b, a, b + x[2])

    unit = agree(tf.while_loop(lambda i, *_: i < 3, body, [0, x[0], x[1]]), feeds)
    assert [len(unit.fusion.results(node)) for node in nodes(unit, Map) if node.out.shape] == [2]


def test_rolls_and_powers_of_a_half():
    x, feeds = fed(5, 6, 20)
    rolls = [tf.roll(x, shift, axis) for shift, axis in [(3, 2), (-7, 1), (20, -1), ([1, 2, -4], [0, 2, 2])]]
    agree([rolls, [tf.abs(x) ** power for power in (0.5, -0.5, 1.5, -1.5)]], feeds)


def test_gamma_and_categorical_draws_are_the_interpreters():
    alphas = tf.placeholder_with_default(np.array([[0.05, 0.7], [1, 1.2], [30, -2]]), [3, 2])
    logits, feeds = fed(3, 700)
    draws = [tf.random_gamma([300], alphas, dtype=tf.float64, seed=1), tf.random_gamma([], 2.5, seed=2)]
    draws += [tf.multinomial(logits, 40, seed=3), tf.random_poisson(3.0, [], seed=4)]
    interpreted, compiled = session("interpret"), session("compile")
    for _ in range(2):
        for found, expected in zip(compiled.run(draws, feeds), interpreted.run(draws, feeds)):
            np.testing.assert_allclose(found, expected, 1e-6)


@pytest.mark.parametrize("shape", [(1, 1), (6, 6), (9, 4), (3, 7)])
def test_small_qr_factorisations(shape):
    x, feeds = fed(*shape)
    agree([tf.qr(x), tf.qr(x * 1e30, full_matrices=True), tf.qr(tf.matrix_band_part(x, 0, -1)), tf.qr(0 * x)], feeds)


@pytest.mark.parametrize("size", [100, 330, 730])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_matrix_that_a_loop_applies_to_a_vector(size, transposed):
    a, feeds = fed(size, size)
    steps = tf.scan(lambda v, _: tf.nn.l2_normalize(tf.matmul(a, v, transposed)), tf.range(3), a[:, :1])
    agree(steps, feeds)
