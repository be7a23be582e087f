"""Shaping, slicing, gathering and rearranging ops against NumPy and finite differences."""

import numpy as np
import pytest
from op_table import Case, check, floats, table

import eddyflow.v1 as tf

X, M, V, IMAGE = floats(2, 3, 4), floats(3, 4), floats(4), floats(1, 4, 6, 4)


def both(name, function, *inputs, **options):
    """A row for a function that reads the same on tensors and on arrays."""
    return Case(name, function, inputs, function, **options)


def changed(array, index, values, combine=np.add):
    result = array.copy()
    combine.at(result, index, values)
    return result


SHAPING = [
    Case("fill", lambda n, c: tf.fill([n, 2], c), [3, floats()], lambda n, c: np.full((n, 2), c)),
    Case("like", lambda m: [tf.zeros_like(m), tf.ones_like(m, tf.int32)], [M], [M * 0, np.ones((3, 4), int)]),
    Case("reshape", lambda x: tf.reshape(x, [-1, 6]), [X], X.reshape(4, 6), unknown_rank=True),
    Case("reshape_empty", lambda z: tf.reshape(z, [0, -1]), [np.zeros((0, 3))], np.zeros((0, 3)), order=0),
    Case("expand_squeeze", lambda m: tf.squeeze(tf.expand_dims(m[:1], -1), 0), [M], M[0, :, None]),
    Case("transpose", lambda x: tf.transpose(x, [1, 2, 0]), [X], X.transpose(1, 2, 0)),
    Case("transpose_all", tf.transpose, [X], X.T, unknown_rank=True),
    Case("broadcast_to", lambda m: tf.broadcast_to(m[:, :1], [2, 3, 5]), [M], np.broadcast_to(M[:, :1], (2, 3, 5))),
    Case("stack", lambda a, b: tf.stack([a, b], -1), [M, -M], np.stack([M, -M], -1)),
    Case("unstack", lambda m: tf.unstack(m, 4, 1)[2], [M], M[:, 2]),
    Case("concat", lambda a, b: tf.concat([a, b, a], -1), [M, M[:, :0]], np.hstack([M, M]), unknown_rank=True),
    Case("concat_fed_axis", lambda a, axis: tf.concat([a, a * a], axis), [M, 1], np.hstack([M, M * M])),
    Case("split", lambda m: tf.split(m, 2, 1), [M], np.split(M, 2, 1)),
    Case("split_sizes", lambda m, n: tf.split(m, [n, -1], 0), [M, 1], [M[:1], M[1:]]),
    Case("tile", lambda m, n: tf.tile(m, [n, 3]), [M, 2], np.tile(M, (2, 3))),
    Case(
        "pad",
        lambda m: tf.pad(m, [[1, 0], [2, 3]], constant_values=7),
        [M],
        np.pad(M, [[1, 0], [2, 3]], constant_values=7),
    ),
    Case("reverse", lambda x: tf.reverse(x, [0, -1]), [X], X[::-1, :, ::-1]),
    Case("meshgrid", tf.meshgrid, [V, floats(2)], np.meshgrid),
    Case("sequence_mask", tf.sequence_mask, [[1, 0, 2]], [[True, False], [False, False], [True, True]]),
]

SLICING = [
    both("index", lambda x, i: x[i, -1], X, 1, unknown_rank=True),
    both("steps", lambda x: x[::-1, 2:0:-1, 1::2], X),
    both("ellipsis", lambda x: x[None, ..., 1, None], X),
    both("fed_bounds", lambda x, i: x[:, i : i + 5, :-i], X, 1),
    both("empty", lambda x: x[:, 2:1], X),
    both("overlapping", lambda v: v[1:] * v[:-1] + v[0], V),
    both("mask", lambda m: m[m > 0], M),
    Case("slice", lambda x, i: tf.slice(x, [0, i, 1], [1, -1, 2]), [X, 1], X[:1, 1:, 1:3]),
    Case(
        "slice_gradient",
        lambda v: tf.raw_ops.StridedSliceGrad(shape=[6], begin=[1], end=[5], strides=[1], dy=v),
        [V],
        np.pad(V, 1),
    ),
]

GATHERING = [
    Case("rows", tf.gather, [M, [[2, 0], [2, 2]]], lambda m, i: m[i], unknown_rank=True),
    Case("columns", lambda x, i: tf.gather(x, i, axis=-2), [X, [2, 0, 2]], X[:, [2, 0, 2]], unknown_rank=True),
    Case("plane", lambda x, i: tf.gather(x, i, axis=2), [X, 3], X[..., 3]),
    Case("batch", tf.batch_gather, [M, [[0, 0], [3, 1], [2, 1]]], lambda m, i: np.take_along_axis(m, i, 1)),
    Case("nd", tf.gather_nd, [X, [[1, 2], [0, 0], [1, 2]]], X[[1, 0, 1], [2, 0, 2]]),
    Case("nd_batch", lambda m, i: tf.gather_nd(m, i, batch_dims=1), [M, [[3], [0], [1]]], M[range(3), [3, 0, 1]]),
    Case("scatter", lambda i, m: tf.scatter_nd(i, m, [2, 4]), [[[1], [0], [1]], M], [M[1], M[0] + M[2]]),
    Case("update", tf.tensor_scatter_update, [M, [[1]], V[None]], [M[0], V, M[2]]),
    Case("subtract", tf.tensor_scatter_sub, [V, [[1], [1]], floats(2)], changed(V, [1, 1], floats(2), np.subtract)),
    Case("one_hot", lambda i: tf.one_hot(i, 2, 5, -5, axis=0), [[1, -1, 0]], [[-5, -5, 5], [5, -5, -5]]),
    Case("where", lambda m: tf.where(m > 0), [M], np.argwhere(M > 0)),
    Case("partition", lambda m, p: tf.dynamic_partition(m, p, 2), [M, [1, 0, 1]], [M[1:2], M[::2]]),
    Case("stitch", lambda a, b: tf.dynamic_stitch([[2, 0, 3], 1], [a, b]), [M, V], [M[1], V, M[0], M[2]]),
    Case("unique", tf.unique_with_counts, [[7, 2, 7, 1]], [[7, 2, 1], [0, 1, 0, 2], [2, 1, 1]]),
    Case("setdiff", tf.setdiff1d, [[7, 2, 7, 1], [2]], [[7, 7, 1], [0, 2, 3]]),
    Case("repeat", lambda m, n: tf.repeat(m, n, 0), [M, [2, 0, 1]], lambda m, n: np.repeat(m, n, 0)),
    Case("unravel", tf.unravel_index, [[5, 2], [2, 4]], [[1, 0], [1, 2]]),
]

REARRANGING = [
    Case("roll", lambda m, n: tf.roll(m, n, [0, -1]), [M, [1, -6]], np.roll(M, (1, -6), (0, 1))),
    Case(
        "reverse_sequence",
        lambda m, n: tf.reverse_sequence(m, n, 1),
        [M, [4, 0, 2]],
        [M[0, ::-1], M[1], M[2, [1, 0, 2, 3]]],
    ),
    *(
        Case(mode, lambda m, mode=mode: tf.pad(m, [[2, 1], [0, 3]], mode), [M], np.pad(M, [[2, 1], [0, 3]], mode))
        for mode in ("reflect", "symmetric")
    ),
    Case("space_to_depth", lambda x: tf.space_to_depth(x, 2)[0, 1, 2], [IMAGE], IMAGE[0, 2:, 4:].ravel()),
    Case("depth_to_space", lambda x: tf.depth_to_space(x, 2)[0, 2:4, :2, 0], [IMAGE], IMAGE[0, 1, 0].reshape(2, 2)),
    Case(
        "space_to_batch", lambda x: tf.space_to_batch_nd(x, [2, 3], [[0, 0], [0, 0]])[4], [IMAGE], IMAGE[0, 1::2, 1::3]
    ),
    Case(
        "batch_to_space",
        lambda x: tf.batch_to_space_nd(x, [2], [[1, 0]]),
        [X],
        X.transpose(1, 0, 2).reshape(1, 6, 4)[:, 1:],
    ),
    Case(
        "patches",
        lambda x: tf.extract_image_patches(x, [1, 2, 2, 1], [1] * 4, [1, 2, 1, 1], "SAME")[0, 1, 0],
        [IMAGE],
        IMAGE[0, 0:3:2, :2].ravel(),
    ),
    Case("bitcast", lambda n: tf.bitcast(n, tf.uint8), [[258]], [[2, 1, 0, 0]]),
    Case("fake_quant", lambda x: tf.fake_quant_with_min_max_args(x, 0, 3, 2), [np.float32([-1, 1.4, 9])], [0, 1, 3]),
]


HOST_OPS = {
    "reshape_empty": "Reshape",
    "concat_fed_axis": "ConcatV2 SplitV",
    "setdiff": "ListDiff",
    "unravel": "UnravelIndex",
    "bitcast": "Bitcast",
}


@table(SHAPING + SLICING + GATHERING + REARRANGING, HOST_OPS)
def test_op(case):
    check(case)


@pytest.mark.parametrize(
    "build, bad",
    [
        (lambda k: tf.constant(M)[k], 3),
        (lambda k: tf.constant(M)[::k], 0),
        (lambda k: tf.slice(M, [k, 0], [2, 1]), 2),
        (lambda k: tf.gather(M, k), -1),
        (lambda k: tf.gather_nd(M, [[0, k]]), 4),
        (lambda k: tf.scatter_nd([[k]], [1], [2]), -1),
        (lambda k: tf.reshape(M, [k, -1]), 5),
        (lambda k: tf.fill([k], 1), -1),
        (lambda k: tf.split(M, [k, 1]), 1),
        (lambda k: tf.pad(V, [[k, 0]], "REFLECT"), 4),
        (lambda k: tf.reverse_sequence(M, [k, 1, 1], 1), 5),
        (lambda k: tf.dynamic_partition(V, [0, 0, 0, k], 2), 2),
    ],
)
def test_a_bad_index_or_size_fails_the_run(build, bad):
    k = tf.placeholder(tf.int32, [])
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError):
        session.run(build(k), {k: bad})


def test_partly_known_shapes_carry_through():
    x = tf.placeholder(tf.float32, [None, 4, 6])
    batch = tf.shape(x)[0]
    assert tf.reshape(x, [batch, 2, 12]).shape.as_list() == [None, 2, 12]
    assert tf.zeros(tf.shape(x)[1:]).shape.as_list() == [4, 6]
    assert tf.concat([x, x[..., ::4]], -1).shape.as_list() == [None, 4, 8]
    assert tf.boolean_mask(x, x[:, :, 0] > 0).shape.as_list() == [None, 6]


@pytest.mark.parametrize("use_resource", [False, True])
def test_slice_assign_broadcasts(use_resource):
    v = tf.Variable(np.zeros((2, 3), np.int32), use_resource=use_resource)
    with tf.Session() as session:
        session.run(v.initializer)
        assert session.run(v[:, 1].assign(7)).tolist() == [[0, 7, 0], [0, 7, 0]]
        session.run(tf.assign(v[1], [[[1, 2, 3]]]))
        assert session.run(v).tolist() == [[0, 7, 0], [1, 2, 3]]
    with pytest.raises(ValueError, match="Cannot assign"):
        v[0].assign([1, 2])


def test_only_gathered_rows_have_a_sparse_gradient():
    m = tf.constant(M)
    kinds = [type(tf.gradients(y, m)[0]) for y in (tf.gather(m, [1]), m[1], tf.boolean_mask(m, [True] * 3))]
    assert kinds == [tf.IndexedSlices, tf.Tensor, tf.Tensor]


def test_ops_of_imported_gradient_graphs():
    axes = tf.raw_ops.BroadcastGradientArgs(s0=[2, 1, 3], s1=[3])
    offsets = tf.raw_ops.ConcatOffset(concat_dim=1, shape=[[2, 3], [2, 5]])
    found = tf.Session().run([*axes, *offsets])
    assert [each.tolist() for each in found] == [[1], [0, 1], [0, 0], [0, 3]]
