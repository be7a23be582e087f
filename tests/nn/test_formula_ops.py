import itertools

import numpy as np
import pytest
from op_table import Case, check, floats, table

import eddyflow.v1 as tf
from eddyflow.ops import raw

X, IMAGE = floats(3, 4, low=-8, high=8), floats(2, 2, 3, 4)
SCALE, OFFSET, MEAN, VARIANCE = floats(4), floats(4, seed=1), floats(4, seed=2), floats(4, low=0.5)


def log_softmax(x, axis=-1):
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def normalized(x, scale, offset, mean=None, variance=None):
    mean, variance = (x.mean((0, 1, 2)), x.var((0, 1, 2))) if mean is None else (mean, variance)
    return (x - mean) / np.sqrt(variance + 0.001) * scale + offset


def local_response(x):
    nearby = np.stack([np.square(x[..., max(c - 1, 0) : c + 2]).sum(-1) for c in range(x.shape[-1])], -1)
    return x / (2 + 0.5 * nearby) ** 0.75


def channels_first_norm(x, scale, offset):
    y = tf.nn.fused_batch_norm(tf.transpose(x, [0, 3, 1, 2]), scale, offset, data_format="NCHW")[0]
    return tf.transpose(y, [0, 2, 3, 1])


def ctc_by_enumeration(logits):
    """The loss of the labels [0, 0], from every path."""
    scores = log_softmax(logits[:, 0])
    paths = [
        path
        for path in itertools.product(range(3), repeat=len(scores))
        if [label for label, _ in itertools.groupby(path) if label != 2] == [0, 0]
    ]
    return [-np.log(sum(np.exp(scores[range(len(scores)), path].sum()) for path in paths))]


CASES = [
    Case("relu", tf.nn.relu, [X], lambda x: np.maximum(x, 0)),
    Case("relu_of_integers", tf.nn.relu, [[-1, 2]], [0, 2]),
    Case("relu6", tf.nn.relu6, [X], lambda x: np.clip(x, 0, 6)),
    Case("leaky_relu", lambda x: tf.nn.leaky_relu(x, 0.25), [X], lambda x: np.maximum(x, x / 4)),
    Case("elu", tf.nn.elu, [X], lambda x: np.where(x < 0, np.expm1(x), x), order=3),
    Case("selu", tf.nn.selu, [X], lambda x: 1.05070098735548 * np.where(x < 0, 1.67326324235438 * np.expm1(x), x)),
    Case("softplus", tf.nn.softplus, [X], lambda x: np.logaddexp(x, 0), order=3),
    Case("softplus_far_out", tf.nn.softplus, [np.float32([-200, 200])], [0, 200]),
    Case("softsign", tf.nn.softsign, [X], lambda x: x / (1 + abs(x))),
    Case("bias_add", tf.nn.bias_add, [IMAGE, SCALE], np.add, unknown_rank=True),
    Case(
        "bias_add_nchw",
        lambda x, b: tf.nn.bias_add(x, b, "NCHW"),
        [IMAGE, floats(2)],
        lambda x, b: x + b[:, None, None],
    ),
    Case("softmax", tf.nn.softmax, [X], lambda x: np.exp(log_softmax(x))),
    Case(
        "log_softmax_on_axis",
        lambda x: tf.nn.log_softmax(x, 1),
        [IMAGE],
        lambda x: log_softmax(x, 1),
        unknown_rank=True,
    ),
    Case(
        "cross_entropy",
        tf.nn.softmax_cross_entropy_with_logits_v2,
        [np.exp(log_softmax(floats(3, 4))), X],
        lambda y, x: -(y * log_softmax(x)).sum(1),
        order=0,
    ),
    Case(
        "cross_entropy_gradients",
        lambda y, x: tf.nn.softmax_cross_entropy_with_logits_v2(tf.nn.softmax(y), x),
        [floats(3, 4), X],
    ),
    Case(
        "sparse_cross_entropy",
        lambda y, x: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=x),
        [[3, 0, 1], X],
        lambda y, x: -log_softmax(x)[range(3), y],
        order=3,
        unknown_rank=True,
    ),
    Case(
        "sigmoid_cross_entropy",
        lambda y, x: tf.nn.sigmoid_cross_entropy_with_logits(labels=y, logits=x),
        [floats(3, low=0), [-2.0, 0.0, 3.0]],
        lambda y, x: np.logaddexp(x, 0) - x * y,
    ),
    Case("l2_loss", tf.nn.l2_loss, [X], lambda x: np.sum(x * x) / 2),
    Case(
        "batch_norm_training",
        lambda *args: tf.nn.fused_batch_norm(*args)[0],
        [IMAGE, SCALE, OFFSET],
        normalized,
        order=3,
    ),
    Case("batch_norm_nchw", channels_first_norm, [IMAGE, SCALE, OFFSET], normalized),
    Case(
        "batch_norm_statistics",
        lambda *args: tf.nn.fused_batch_norm(*args)[1:],
        [IMAGE, SCALE, OFFSET],
        lambda x, *_: (x.mean((0, 1, 2)), x.var((0, 1, 2), ddof=1)),
        order=0,
    ),
    Case(
        "batch_norm_inference",
        lambda *args: raw.FusedBatchNorm(*args, MEAN, VARIANCE, epsilon=0.001, is_training=False)[0],
        [IMAGE, SCALE, OFFSET],
        lambda *args: normalized(*args, MEAN, VARIANCE),
    ),
    Case(
        "global_normalization",
        lambda x, scale, offset, mean, variance: raw.BatchNormWithGlobalNormalization(
            x, mean, variance, offset, scale, variance_epsilon=0.001, scale_after_normalization=True
        ),
        [IMAGE, SCALE, OFFSET, MEAN, VARIANCE],
        normalized,
        order=1,
    ),
    Case("lrn", lambda x: tf.nn.lrn(x, 1, 2, 0.5, 0.75), [IMAGE], local_response),
    Case(
        "ctc_loss",
        lambda x: tf.nn.ctc_loss(tf.SparseTensor([[0, 0], [0, 1]], [0, 0], [1, 2]), x, [5]),
        [floats(5, 1, 3)],
        ctc_by_enumeration,
        order=1,
    ),
]


@table(CASES)
def test_op(case):
    check(case)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: tf.nn.bias_add(x, np.ones(1)),
        lambda x: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=[0, -1, 0], logits=x),
        lambda x: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=[0], logits=x),
        lambda x: tf.nn.ctc_loss(tf.SparseTensor([[0, 0], [0, 1]], [0, 1], [1, 2]), x[:, None], [1]),
        lambda x: tf.nn.ctc_greedy_decoder(x[:, None], [4])[1],
        lambda x: tf.losses.mean_squared_error(x, x, tf.placeholder_with_default(tf.ones([4]), None)),
    ],
)
def test_misfit_is_an_error_at_run_time(build):
    x = tf.placeholder(tf.float64, [None, None])
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError):
        session.run(build(x), {x: X})


def test_block_ops_agree_with_the_cells():
    rnn, x, c, h = tf.contrib.rnn, tf.constant(floats(3, 2, 4)), floats(2, 3), floats(2, 3, seed=1)
    lstm, gru = rnn.LSTMBlockFusedCell(3, cell_clip=0.4, use_peephole=True), rnn.GRUBlockCell(3)
    outputs, gru_output = lstm(x, (tf.constant(c), tf.constant(h)))[0], gru(x[0], tf.constant(h))[0]
    (kernel, bias, *peepholes), (w_ru, b_ru, w_c, b_c) = lstm.weights, gru.weights
    rest, options = (c, h, kernel, *peepholes, bias), {"cell_clip": 0.4, "use_peephole": True}
    pairs = [
        (raw.BlockLSTM(3, x, *rest, **options)[-1], outputs),
        (raw.LSTMBlockCell(x[0], *rest, **options)[-1], outputs[0]),
        (raw.GRUBlockCell(x[0], h, w_ru, w_c, b_ru, b_c)[-1], gru_output),
    ]
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for pair in session.run(pairs):
            np.testing.assert_allclose(*pair, atol=1e-6)
