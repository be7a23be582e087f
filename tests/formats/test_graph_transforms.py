"""Rewrites of frozen graphs: each must keep the answer, and leave the ops that it promises."""

from collections import Counter

import numpy as np
import pytest
from eddyflow.v1.python.tools.optimize_for_inference_lib import optimize_for_inference
from eddyflow.v1.tools.graph_transforms import TransformGraph

import eddyflow.v1 as tf

IMAGE = np.sin(np.arange(18, dtype=np.float32)).reshape(1, 3, 3, 2)


def frozen(convolve=tf.nn.conv2d, fused=True, reads_convolution=False):
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.identity(tf.placeholder(tf.float32, [1, 3, 3, 2]) + 1, "x")
        h = convolve(x, tf.Variable(np.cos(np.arange(16, dtype=np.float32)).reshape(2, 2, 2, 2)), [1] * 4, "VALID")
        spread = tf.random_uniform_initializer(0.5, 2, seed=1)
        y = tf.layers.batch_normalization(
            h, fused=fused, gamma_initializer=spread, moving_mean_initializer=spread, moving_variance_initializer=spread
        )
        tf.nn.tanh(y + h if reads_convolution else y, "y")
        session.run(tf.global_variables_initializer())
        return tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])


def ops_left(before, after):
    answers = []
    for graph_def in (before, after):
        with tf.Graph().as_default():
            answers += tf.Session().run(tf.import_graph_def(graph_def, {"x:0": tf.constant(IMAGE)}, ["y:0"]))
    np.testing.assert_allclose(*answers, atol=1e-5)
    assert answers[0].any()
    return Counter(node.op for node in after.node)


@pytest.mark.parametrize("convolve, op", [(tf.nn.conv2d, "Conv2D"), (tf.nn.depthwise_conv2d, "DepthwiseConv2dNative")])
def test_batch_normalization_folds_into_the_weights(convolve, op):
    before = frozen(convolve)
    after = optimize_for_inference(before, ["x"], ["y"], tf.float32.as_datatype_enum)
    assert ops_left(before, after) == {"Placeholder": 1, "Const": 2, op: 1, "BiasAdd": 1, "Tanh": 1}


def test_convolution_with_another_reader_keeps_its_weights():
    before = frozen(reads_convolution=True)
    assert "BiasAdd" not in ops_left(before, optimize_for_inference(before, ["x"], ["y"], [1]))


def test_listed_transforms_run_in_turn():
    before = frozen(fused=False)
    transforms = 'strip_unused_nodes(type=float, shape="1,3,3,2") fold_constants(ignore_errors=true) fold_batch_norms'
    tidying = "remove_nodes(op=Identity, op=CheckNumerics) merge_duplicate_nodes sort_by_execution_order remove_device"
    after = TransformGraph(before, ["x"], ["y:0"], [transforms, tidying, "add_default_attributes"])
    assert ops_left(before, after) == {"Placeholder": 1, "Const": 2, "Conv2D": 1, "AddV2": 1, "Tanh": 1}
    assert [size.size for node in after.node if node.name == "x" for size in node.attr["shape"].shape.dim] == [
        1,
        3,
        3,
        2,
    ]


def test_duplicates_merge_but_random_ops_do_not():
    x = tf.placeholder(tf.float32, [], "x")
    tf.add_n([tf.sin(x * 2), tf.sin(x * 2), tf.random_normal([]), tf.random_normal([])], "y")
    merged = TransformGraph(tf.get_default_graph().as_graph_def(), ["x"], ["y"], ["merge_duplicate_nodes"])
    left = Counter(node.op for node in merged.node)
    assert (left["Sin"], left["RandomStandardNormal"]) == (1, 2)


def test_weights_round_to_the_middles_of_even_steps():
    tf.constant(np.arange(17, dtype=np.float32), name="y")
    (node,) = TransformGraph(tf.get_default_graph().as_graph_def(), [], ["y"], ["round_weights(num_steps=2)"]).node
    assert tf.make_ndarray(node.attr["value"].tensor).tolist() == [4] * 8 + [12] * 9


@pytest.mark.parametrize("text, message", [("quantize_nodes", "is not among"), ("remove_nodes(op=", "Cannot read")])
def test_transform_that_we_lack_is_named(text, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        TransformGraph(tf.GraphDef(), [], [], [text])
