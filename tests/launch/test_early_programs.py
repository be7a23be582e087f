"""What programs written for versions before 1.15 rely on."""

import numpy as np
import pytest

import eddyflow.v1 as tf


def test_private_helpers_of_a_copied_raw_rnn():
    from eddyflow.v1.python.eager import context
    from eddyflow.v1.python.ops.rnn import _maybe_tensor_shape_from_tensor
    from eddyflow.v1.python.ops.rnn_cell_impl import _like_rnncell

    assert context.in_graph_mode()
    assert _like_rnncell(tf.nn.rnn_cell.GRUCell(2))
    assert not _like_rnncell(lambda inputs, state: (inputs, state))
    assert _maybe_tensor_shape_from_tensor(tf.constant([2, 3])).as_list() == [2, 3]
    assert _maybe_tensor_shape_from_tensor(tf.shape(tf.placeholder(tf.float32, [None, 3]))).ndims is None


def test_numpy_fills_like_a_tensor():
    x = tf.placeholder(tf.int32, [None])
    with tf.Session() as session:
        found = session.run([tf.equal(x, np.ones_like(x)), np.zeros_like(x)], {x: [1, 2]})
    assert [value.tolist() for value in found] == [[True, False], [0, 0]]


@pytest.mark.parametrize(
    "function",
    [np.sum, np.asarray, lambda x: np.concatenate([x, x]), lambda x: np.dot(x, x), lambda x: np.ones_like(x, float)],
)
def test_other_numpy_functions_refuse_a_tensor(function):
    with pytest.raises(NotImplementedError, match="symbolic tensor"):
        function(tf.constant([1.0, 2.0]))


def test_numpy_still_reads_the_shape_of_a_tensor():
    assert np.shape(tf.zeros([2, 3])).as_list() == [2, 3]
