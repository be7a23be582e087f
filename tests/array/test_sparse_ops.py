"""Sparse ops against the same work on dense arrays."""

import numpy as np
import pytest
from op_table import Case, check, floats, table

import eddyflow.v1 as tf

PLACES, OTHER_PLACES = [[0, 1], [0, 3], [2, 0], [2, 1]], [[0, 1], [1, 1], [2, 2]]
V, W, M = floats(4), floats(3), floats(3, 4, low=0.5, high=2)
A, B = np.zeros((2, 3, 4))
A[tuple(np.transpose(PLACES))], B[tuple(np.transpose(OTHER_PLACES))] = V, W
POWERS = np.exp(A) * (A != 0)


def row(name, function, expected, **options):
    """`function` takes the sparse forms of A and B, and M. Sparse results are compared as dense ones."""

    def build(v, w, m):
        result = function(tf.SparseTensor(PLACES, v, [3, 4]), tf.SparseTensor(OTHER_PLACES, w, [3, 4]), m)
        return tf.sparse.to_dense(result) if isinstance(result, tf.SparseTensor) else result

    return Case(name, build, [V, W, M], expected, **options)


HOST_OPS = {
    "add": "SparseAdd SparseAddGrad",
    "add_dense": "SparseTensorDenseAdd",
    "multiply": "SparseDenseCwiseMul",
    "divide": "SparseDenseCwiseDiv",
    "maximum": "SparseSparseMaximum",
    "sum": "SparseReduceSum",
    "max": "SparseReduceMax",
    "softmax": "SparseSoftmax UniqueV2",
    "transpose": "SparseReorder",
    "reshape": "SparseReshape",
    "concat": "SparseConcat",
    "split": "SparseSplit",
    "slice": "SparseSlice",
    "fill_rows": "SparseFillEmptyRows",
    "serialize": "SparseToDense",
}


@table(
    [
        row("to_dense", lambda a, b, m: tf.sparse.to_dense(a, m[0, 0]), np.where(A, A, M[0, 0])),
        row("add", lambda a, b, m: tf.sparse.add(a, b), A + B),
        row("add_dense", lambda a, b, m: tf.sparse.add(m, a), A + M),
        row("multiply", lambda a, b, m: a * m[:, :1], A * M[:, :1]),
        row("divide", lambda a, b, m: a / m[0], A / M[0]),
        row("maximum", lambda a, b, m: tf.sparse.maximum(a, b), np.maximum(A, B), order=0),
        row("matmul", lambda a, b, m: tf.sparse.matmul(a, m, adjoint_b=True), A @ M.T),
        row("matmul_adjoint", lambda a, b, m: tf.sparse.matmul(a, m, adjoint_a=True), A.T @ M),
        row("sum", lambda a, b, m: tf.sparse.reduce_sum(a, -1), A.sum(1)),
        row("max", lambda a, b, m: tf.sparse.reduce_max(a, 1), [V[:2].max(), 0, V[2:].max()], order=0),
        row("softmax", lambda a, b, m: tf.sparse.softmax(a), POWERS / np.maximum(POWERS.sum(1, keepdims=True), 1e-9)),
        row("transpose", lambda a, b, m: tf.sparse.transpose(a), A.T),
        row("reshape", lambda a, b, m: tf.sparse.reshape(a, [2, -1]), A.reshape(2, 6)),
        row("expand_dims", lambda a, b, m: tf.sparse.expand_dims(a, 1), A[:, None]),
        row("concat", lambda a, b, m: tf.sparse.concat(1, [a, b]), np.hstack([A, B])),
        row("split", lambda a, b, m: tf.sparse.split(sp_input=a, num_split=3, axis=1)[0], A[:, :2]),
        row("slice", lambda a, b, m: tf.sparse.slice(a, [1, 1], [9, 2]), A[1:, 1:3]),
        row("fill_rows", lambda a, b, m: tf.sparse.fill_empty_rows(a, m[0, 0])[0], [A[0], [M[0, 0], 0, 0, 0], A[2]]),
        row(
            "serialize", lambda a, b, m: tf.deserialize_many_sparse(tf.serialize_many_sparse(a), tf.float64), A, order=0
        ),
    ],
    HOST_OPS,
)
def test_op(case):
    check(case)


def dense(sparse, default=0):
    return tf.Session().run(tf.sparse.to_dense(sparse, default)).tolist()


def test_feeding_and_fetching():
    fed = tf.sparse_placeholder(tf.int32, [None, 2])
    value = tf.Session().run(fed * 2, {fed: ([[1, 0]], [4], [3, 2])})
    assert isinstance(value, tf.SparseTensorValue)
    assert [part.tolist() for part in value] == [[[1, 0]], [8], [3, 2]]


def test_a_sparse_tensor_passes_through_a_loop():
    start = tf.SparseTensor([[1]], [1], [2])
    _, end = tf.while_loop(lambda i, s: i < 3, lambda i, s: (i + 1, s * 2), [0, start])
    assert dense(end) == [0, 8]


@pytest.mark.parametrize("indices, fault", [([[1], [0]], "order"), ([[1], [1]], "repeated"), ([[0], [2]], "bounds")])
def test_bad_coordinates_are_refused(indices, fault):
    with pytest.raises(tf.errors.InvalidArgumentError, match=fault):
        dense(tf.SparseTensor(indices, [1, 2], [2]))


def test_sets():
    a, b = [[3, 1, 1], [4, 5, 6]], tf.sparse.from_dense([[1, 2], [0, 0]])
    assert dense(tf.sets.union(a, b)) == [[1, 2, 3], [4, 5, 6]]
    assert dense(tf.sets.intersection(a, b)) == [[1], [0]]
    assert dense(tf.sets.difference(a, b, aminusb=False)) == [[2], [0]]
    assert tf.Session().run(tf.sets.size(b)).tolist() == [2, 0]


def test_edit_distance():
    guesses, truths = (tf.string_split(words, "") for words in (["kitten", "", "a"], ["sitting", "ab", ""]))
    assert tf.Session().run(tf.edit_distance(guesses, truths, normalize=False)).tolist() == [3, 2, 1]
    assert tf.Session().run(tf.edit_distance(guesses, truths)).tolist() == pytest.approx([3 / 7, 1, np.inf])


def test_crosses():
    columns = [tf.constant([["a", "b"]]), tf.SparseTensor([[0, 0]], [3], [1, 1])]
    assert dense(tf.sparse.cross(columns), "") == [[b"3_X_a", b"3_X_b"]]
    assert dense(tf.sparse.cross_hashed(columns)) == [[4855451275547336152, 3302797561873708220]]  # TensorFlow's.
