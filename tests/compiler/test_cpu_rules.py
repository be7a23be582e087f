"""Small decompositions, non-max suppression, CTC, Poisson draws and float16, as native code."""

import numpy as np
import pytest
from native import agree, compiled_units, fed, session

import eddyflow.v1 as tf
from eddyflow.compiler.backends.cpu.target import host_target
from eddyflow.compiler.ir.nodes import HostCall
from eddyflow.ops import raw


@pytest.fixture(autouse=True)
def no_host_calls():
    with compiled_units() as units:
        yield
    assert units and not [node.why for unit in units for node in unit.fusion.root.all_of(HostCall)]


def both(fetches, feeds=None):
    return [tf.nest.flatten(session(mode).run(fetches, feeds)) for mode in ("compile", "interpret")]


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (5, 3, 3), (9, 4), (2, 3, 7), (8, 8)])
def test_small_decompositions_have_the_interpreters_signs(shape):
    x, feeds = fed(*shape, dtype=np.float64)
    square = x[..., : min(shape[-2:]), : min(shape[-2:])]
    agree([tf.svd(x), tf.svd(x * 1e200, compute_uv=False), tf.self_adjoint_eig(square)], feeds, 1e-11)


@pytest.mark.parametrize("matrix", [np.zeros((3, 3)), np.ones((4, 2)), np.eye(3), np.outer([1, 2], [3, 0, 5, 1])])
def test_a_deficient_matrix_still_gets_orthogonal_vectors(matrix):
    x = tf.placeholder(tf.float32, matrix.shape)
    s, u, v = session("compile").run(tf.svd(x, full_matrices=True), {x: matrix})
    np.testing.assert_allclose(u[:, : len(s)] * s @ v[:, : len(s)].T, matrix, atol=1e-5)
    for side in (u, v):
        np.testing.assert_allclose(side.T @ side, np.eye(len(side)), atol=1e-6)


def test_a_matrix_with_a_nan_gives_nans():
    x = tf.placeholder(tf.float32, [2, 2])
    results = session("compile").run([*tf.svd(x), *tf.self_adjoint_eig(x)], {x: [[1, 0], [np.nan, 2]]})
    assert all(np.isnan(each).all() for each in results)


@pytest.mark.parametrize("count, limit", [(0, 3), (1, 0), (5, 9), (700, 150)])
def test_non_max_suppression(count, limit):
    random = np.random.default_rng(count)
    corners = random.uniform(0, 10, (count, 2))
    boxes, scores = tf.placeholder(tf.float32, [None, 4]), tf.placeholder(tf.float32, [None])
    feeds = {
        boxes: np.hstack([corners, corners + random.uniform(-2, 2, (count, 2))]),
        scores: random.integers(0, 20, count) / 2,
    }
    feeds[scores][:1] = np.nan
    some = tf.boolean_mask(boxes, scores > 4), tf.boolean_mask(scores, scores > 4)
    fetches = [
        tf.image.non_max_suppression(boxes, scores, limit, 0.2),
        tf.image.non_max_suppression(*some, limit, 0.5),
        tf.image.non_max_suppression_padded(boxes, scores, limit, 0.1, 3.0, True),
        tf.image.non_max_suppression_with_scores(boxes, scores, limit, 0.3, 1.0),
    ]
    for found, expected in zip(*both(fetches, feeds)):
        np.testing.assert_array_equal(found, expected)


def ctc(rows, lengths, **attrs):
    logits, feeds = fed(9, len(rows), 5)
    indices = np.array([(row, at) for row, labels in enumerate(rows) for at in range(len(labels))])
    return list(raw.CTCLoss(logits, indices, np.int32(sum(rows, [])), np.int32(lengths), **attrs)), feeds


@pytest.mark.parametrize("collapses, merges", [(False, True), (True, True), (False, False)])
def test_ctc_loss(collapses, merges):
    rows, lengths = [[0, 1, 1, 3], [], [2, 2, 2], [1, 4, 4], [0, 1, 2], [3]], [9, 4, 3, 1, 2, 0]
    attrs = dict(
        preprocess_collapse_repeated=collapses, ctc_merge_repeated=merges, ignore_longer_outputs_than_inputs=True
    )
    for found, expected in zip(*both(*ctc(rows, lengths, **attrs))):
        np.testing.assert_allclose(found, expected, 1e-6, 1e-7)


@pytest.mark.parametrize(
    "labels, length, message",
    [
        ([0, 4, 1], 9, "labels must be in"),
        ([-1], 9, "labels must be in"),
        ([0, 1], 1, "Not enough time"),
        ([0], 10, "between 0 and 9"),
    ],
)
def test_bad_ctc_labels(labels, length, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        session("compile").run(*ctc([labels], [length]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_poisson_draws_are_the_interpreters(dtype):
    rates = np.array([[0, 0.3, 9.9], [10, 4000, np.inf]], dtype)
    draws = tf.random_poisson(rates, [200], dtype, seed=1)
    compiled, interpreted = session("compile"), session("interpret")
    for _ in range(2):
        np.testing.assert_array_equal(compiled.run(draws), interpreted.run(draws))


@pytest.mark.parametrize("target", ["", "sse2"])
def test_every_float16_converts_exactly(target, monkeypatch):
    if target and not host_target().is_x86:
        pytest.skip("this is no x86 processor")
    monkeypatch.setenv("EDDYFLOW_TARGET", target)
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        ties = (halves[1:].astype("f") + halves[:-1].astype("f")) / 2
        singles = np.concatenate(
            [ties, np.nextafter(ties, 0), ties * np.float32(1.0001), np.float32([65520, 1e9, 1e-9])]
        )
        rounded = singles.astype(np.float16)
    x, y = tf.placeholder(tf.float16, halves.shape), tf.placeholder(tf.float32, singles.shape)
    wide, narrow = session("compile").run([tf.cast(x, tf.float32), tf.cast(y, tf.float16)], {x: halves, y: singles})
    np.testing.assert_array_equal(wide, halves.astype("f"))
    np.testing.assert_array_equal(narrow, rounded)


def test_a_float16_network_trains_in_native_code():
    (x, feeds), random = fed(6, 8, 8, 3, dtype=np.float16), np.random.default_rng(0)
    filter, w = (tf.Variable(random.normal(size=shape).astype(np.float16) / 6) for shape in ((3, 3, 3, 4), (64, 64)))
    h = tf.reshape(tf.nn.max_pool(tf.nn.relu(tf.nn.conv2d(x, filter, 1, "SAME")), 2, 2, "SAME"), [6, 64])
    h = tf.foldl(lambda h, _: tf.tanh(h @ w + 0.1), tf.range(3), h)
    loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits_v2(labels=tf.nn.softmax(h[::-1]), logits=h))
    agree([loss, tf.argmax(x[0, 0], 1), tf.gradients(loss, [filter, w]), tf.gather(w.assign_add(w), [3])], feeds, 2e-2)
