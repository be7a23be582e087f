import traceback

import numpy as np
import pytest

import eddyflow.v1 as tf

# Each goes wrong when k, the product of the two loops' counters, is large enough. x has six elements.
FAULTS = {
    "index": (lambda k, x: x[k], 6, ["StridedSlice", "ndex 6", "size 6"]),
    "gather": (lambda k, x: tf.gather(x, [0, k]), 6, ["GatherV2", "6 is not in [0, 6)"]),
    "broadcast": (lambda k, x: x[: k + 2] + x[:2], 1, ["Incompatible shapes", "3", "2"]),
    "reshape": (lambda k, x: tf.reshape(x, [k + 1, -1]), 3, ["Reshape", "6 values"]),
    "label": (
        lambda k, x: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=[0, k], logits=[x, x]),
        6,
        ["label value of 6", "[0, 6)", "one column for each class"],
    ),
    "bias": (lambda k, x: tf.nn.bias_add(x[None, :2], x[: k + 2]), 1, ["has 3 for 2"]),
    "array": (lambda k, x: tf.TensorArray(tf.float32, 6).write(k, 1.0).stack(), 6, ["index 6", "dynamic_size"]),
    "memory": (
        lambda k, x: tf.cumsum(tf.cumsum(x[0] + tf.zeros([k * 2**20, 2**20]), 1)),
        1,
        ["Out of memory: Unable to allocate 4", "smaller batches"],
    ),
}


@pytest.mark.parametrize("build, iteration, words", FAULTS.values(), ids=FAULTS)
def test_an_error_gives_the_op_line_values_and_iterations(tier, build, iteration, words):
    x = tf.placeholder(tf.float32, [None])

    def outer(i, total):
        return i + 1, tf.while_loop(
            lambda j, _: j < 9, lambda j, part: (j + 1, part + tf.reduce_sum(build(i * j, x))), [0, total], name="inner"
        )[1]

    with tf.Session() as session, pytest.raises(tf.errors.OpError) as caught:
        session.run(tf.while_loop(lambda i, _: i < 5, outer, [0, 0.0], name="outer"), {x: np.ones(6)})
    text = str(caught.value)
    for word in [
        *words,
        f"created at test_error_texts.py:{build.__code__.co_firstlineno}\n",
        f"iteration 1 of 'outer'\n  in iteration {iteration} of 'outer/inner'",
    ]:
        assert word in text


def test_an_error_in_a_gradient_names_the_forward_op(tier):
    x, upstream = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.float32, [None])
    y = tf.sin(x, name="wave")
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError) as caught:
        session.run(tf.gradients(y, x, upstream), {x: [1, 2], upstream: [1, 2, 3]})
    assert f"in the gradient of Sin 'wave', created at {y.op.where}" in str(caught.value)


@pytest.mark.parametrize("asked", ["0", "1"])
def test_our_frames_are_hidden_unless_asked_for(tier, monkeypatch, asked):
    monkeypatch.setenv("EDDYFLOW_TRACEBACK", asked)
    index = tf.placeholder(tf.int32, [])
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError) as caught:
        session.run(tf.gather([1, 2], index), {index: 2})
    files = {frame.filename for frame in traceback.extract_tb(caught.tb)}
    assert (files == {__file__}) == (asked == "0")
