"""Graph files with quantized constants, and with op types and attributes from TensorFlow 2."""

import numpy as np
import pytest

import eddyflow.v1 as tf
from eddyflow.formats.nodes import make_node


def imported(op_type, inputs, **attrs):
    """The outputs of one node with constant inputs, read from a file."""
    with tf.Graph().as_default() as graph:
        names = [tf.constant(value).op.name for value in inputs]
    graph_def = graph.as_graph_def()
    graph_def.node.append(make_node("node", op_type, names, **attrs))
    return tf.import_graph_def(graph_def, return_elements=["node"])[0].outputs


def test_quantized_weights_go_through_a_file(tier):
    tf.dequantize(tf.constant([0, 51, 255], tf.quint8, name="codes"), 0.0, 5.0, name="weights")
    graph_def = tf.get_default_graph().as_graph_def()
    assert graph_def.node[0].attr["value"].tensor.dtype == tf.quint8.as_datatype_enum
    with tf.Graph().as_default():
        (weights,) = tf.import_graph_def(graph_def, return_elements=["weights:0"])
        np.testing.assert_allclose(tf.Session().run(weights), [0, 1, 5], rtol=1e-6)


def test_a_later_op_becomes_ops_that_tensorflow_1_has(tier):
    (product,) = imported("Einsum", [[[1.0, 2.0]], [[3.0, 4.0]]], equation="ij,kj->ik", N=2, T=tf.float32)
    assert tf.Session().run(product).tolist() == [[11]]
    assert "Einsum" not in {op.type for op in tf.get_default_graph().get_operations()}


@pytest.mark.parametrize(("blank", "labels"), [(-1, [0, 1]), (0, [1, 2])])
def test_a_later_attribute_counts_even_if_it_is_zero(blank, labels):
    outputs = imported("CTCGreedyDecoder", [np.eye(3, dtype=np.float32)[:, None], [3]], blank_index=blank)
    assert tf.Session().run(outputs[1]).tolist() == labels


def test_a_later_attribute_with_its_default_leaves_the_op_as_it_is():
    values, _ = imported("TopKV2", [[1.0, 2.0], 1], Tk=tf.int32, index_type=tf.int32)
    assert values.op.type == "TopKV2" and "index_type" not in values.op.node_def.attr
