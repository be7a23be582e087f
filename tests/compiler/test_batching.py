"""The pass that computes a loop's small products for many iterations at once."""

from unittest import mock

import numpy as np
import pytest
from native import agree, fed, session

import eddyflow.v1 as tf
from eddyflow.compiler.ir import arrays, builder, maps, views
from eddyflow.compiler.ir.control_flow import Loop
from eddyflow.compiler.ir.high_level import MatMul
from eddyflow.compiler.ir.nodes import Check, Program, While
from eddyflow.compiler.ir.values import F32
from eddyflow.compiler.ir.verifier import verify
from eddyflow.compiler.passes.batching import batch_iterations, cost, rewrite

WIDTH = 96


def after_the_pass(trips, rows=1, width=WIDTH):
    """`h = tanh(x[i] @ w + h @ w)`, with a check in each iteration."""
    with builder.building(Program()) as program:
        x, w = builder.param(F32, (trips, rows, width)), builder.param(F32, (width, width))
        loop = Loop("loop", trips)
        h = loop.carry(views.zeros(F32, (rows, width)), (rows, width))
        with builder.inside(loop.body):
            first, second = (builder.pure(MatMul(a, w), F32, h.shape) for a in (views.row(x, loop.index), h))
            loop.set_next(h, maps.apply("tanh", first + second))
            builder.check(arrays.reduce("max", first) < 10, "Too large")
        loop.finish()
        program.outputs = [loop.last(h)]
        batch_iterations(program)
        verify(program, "batching")
    return program


def products(program):
    """The rows of each product, and the trip counts of the loops around it."""
    return [
        (node.a.shape[0], [region.owner.known_trips for region in node.region.chain() if region.kind == "body"])
        for node in program.all_of(MatMul)
    ]


def test_a_product_that_needs_no_earlier_iteration_leaves_the_loop_and_its_check_stays():
    program = after_the_pass(100)
    assert products(program) == [(100, []), (1, [100])]
    assert [check.region.owner for check in program.all_of(Check)] == program.all_of(While)


def test_a_long_loop_is_cut_into_chunks():
    assert products(after_the_pass(1_000_000)) == [(250, [4000]), (1, [250, 4000])]


@pytest.mark.parametrize("sizes", [(3,), (100, 16), (100, 1, 16)])
def test_few_iterations_tall_products_and_small_matrices_are_left_alone(sizes):
    assert all(loops == [sizes[0]] for _, loops in products(after_the_pass(*sizes)))


@pytest.fixture
def batches():
    with mock.patch.object(rewrite, "Vectorizer", wraps=rewrite.Vectorizer) as spy:
        yield spy


def matrix(seed):
    return tf.Variable(np.random.default_rng(seed).normal(size=[WIDTH, WIDTH]).astype(np.float32) / 10)


def test_gradients_for_each_example_through_a_branch(batches):
    (x, feeds), first, second = fed(263, WIDTH), matrix(0), matrix(1)

    def norm(row):
        hidden = tf.tanh(first @ row[:, None])
        hidden = tf.cond(row[0] > 0, lambda: hidden * hidden, lambda: -hidden)
        return tf.global_norm(tf.gradients(tf.reduce_logsumexp(tf.transpose(hidden) @ second), [first, second]))

    agree(tf.map_fn(norm, x), feeds, 1e-4)
    assert batches.called


def test_the_jacobian_of_a_recurrent_network(batches):
    x, feeds = fed(1, 3, 2)
    state = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(WIDTH), x, sequence_length=[2], dtype=tf.float32)[1]
    jacobian = tf.python.ops.parallel_for.batch_jacobian(state, x)
    interpreted, compiled = session("interpret"), session("compile")
    for variable in tf.global_variables():
        variable.load(interpreted.run(variable), compiled)
    np.testing.assert_allclose(compiled.run(jacobian, feeds), interpreted.run(jacobian, feeds), atol=1e-6)
    assert batches.called


def test_trip_counts_that_only_the_run_knows(batches):
    (x, feeds), w, count = fed(600, 1, WIDTH), matrix(0), tf.placeholder(tf.int32, [])
    last = tf.while_loop(lambda i, _: i < count, lambda i, h: (i + 1, h / 2 + x[i] @ w), [0, tf.zeros([1, WIDTH])])
    interpreted, compiled = session("interpret"), session("compile")
    for trips in (0, 1, 257, 600):
        found, wanted = (each.run(last, {**feeds, count: trips}) for each in (compiled, interpreted))
        assert found[0] == trips
        np.testing.assert_allclose(found[1], wanted[1], atol=1e-5)
    assert batches.called


def test_a_bad_index_fails_in_its_own_iteration_after_the_earlier_effects(batches):
    table, w, done, picks = matrix(0), tf.constant(np.eye(WIDTH, dtype=np.float32)), tf.Variable(0), np.arange(600) % 9
    picks[[300, 301]] = 2**30, -(2**30)
    indices = tf.placeholder(tf.int64, [600])

    def step(index):
        product = tf.gather(table, index)[None] @ w
        with tf.control_dependencies([product]), tf.control_dependencies([done.assign_add(1)]):
            return tf.identity(product)

    rows, compiled = tf.map_fn(step, indices, tf.float32), session("compile")
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"(?s){2**30}.*iteration 300"):
        compiled.run(rows, {indices: picks})
    assert compiled.run(done) == 300 and batches.called


def inner_loop(x, i):
    return tf.scan(lambda h, row: tf.sin(h + row), x, reverse=True) + tf.foldl(lambda a, b: a * b, tf.ones_like(x))


def convolved(x, i):
    image, filters = tf.reshape(x, [1, 3, 2, 2]), np.arange(16, dtype=np.float32).reshape(2, 2, 2, 2)
    return tf.gradients(tf.square(tf.nn.conv2d(image, filters, [1] * 4, "SAME")), image)[0]


TABLE = np.arange(60, dtype=np.float32).reshape(5, 3, 4)
BODIES = [
    inner_loop,
    convolved,
    lambda x, i: tf.concat([x[::-1], tf.pad(x, [[1, 0], [0, 0]]), TABLE[0]], 0),
    lambda x, i: tf.gather(x, tf.argmax(x, 0) % 2) + tf.constant(TABLE)[4 - i, 0],
    lambda x, i: tf.tensor_scatter_add(TABLE[1], [[i % 3], [0]], x[:2]) + tf.cumsum(x, 1, reverse=True),
    lambda x, i: tf.stack([x[0, 0], 1.0, x[i % 3, 1]]) * tf.reduce_max(x, 1),
    lambda x, i: tf.matmul(TABLE, x, transpose_b=True) + tf.matmul(x, TABLE, transpose_b=True),
    lambda x, i: tf.matmul(TABLE[0], x, transpose_a=True) + tf.matmul(x, x, transpose_a=True),
    lambda x, i: tf.cond(i < 2, lambda: tf.constant(TABLE)[i + 3], lambda: x * 2),
    lambda x, i: tf.cond(tf.Variable(False), lambda: tf.sin(x), lambda: tf.ones_like(x)),
]


@pytest.mark.parametrize("size", [2, 5])
def test_each_kind_of_node_is_batched_right(size):
    def everything(ahead):
        results = [out for node in ahead.nodes for out in node.outs if out.dtype == F32]
        if ahead.loop.known_trips == 5:
            assert ahead.loop.carries[-1].next.node.value in results
            return cost.Batch(ahead.nodes, results, size)

    x, feeds = fed(5, 3, 4)
    fetches = [tf.map_fn(lambda pair, body=body: body(*pair), (x, tf.range(5)), tf.float32) for body in BODIES]
    with mock.patch.object(cost, "best_batch", everything):
        agree(fetches, feeds)
