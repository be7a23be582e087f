"""Op families and their gradients, with an open batch size, on ONNX Runtime."""

import numpy as np
import pytest
from onnx_checks import check_export, normal

import eddyflow.v1 as tf


def positive_definite(x):
    return tf.matmul(x, x, transpose_b=True) + tf.eye(int(x.shape[-1]))


def ids(x, count):
    return tf.argmax(x[..., :count], -1, output_type=tf.int32)


def sparse_labels(x):
    places = tf.where(x[:, :3, 0] > -0.5)
    return tf.SparseTensor(places, tf.gather_nd(ids(x, 3), places), tf.shape(x, out_type=tf.int64)[:2])


def time_major(x):
    return tf.transpose(x, [1, 0, 2]), tf.range(tf.shape(x)[0]) % 2 + 5


# Each takes a [batch, 6, 6] tensor.
DIFFERENTIABLE = {
    "arithmetic": lambda x: [tf.log1p(tf.abs(x)), tf.expm1(x), x % 0.7, tf.atan2(x, x[:, ::-1]), tf.erfc(x), x**2],
    "activations": lambda x: [f(x) for f in (tf.nn.relu6, tf.nn.elu, tf.nn.selu, tf.nn.softplus, tf.nn.log_softmax)],
    "broadcasting": lambda x: x * x[:, :1] + x[:1] * tf.reduce_mean(x, [1, 2], keepdims=True),
    "slices": lambda x: [x[::-1, 1:5:2, None, -1], x[tf.shape(x)[0] - 1, ..., 2:], tf.slice(x, [0, 1, 2], [-1, 2, -1])],
    "joining": lambda x: [
        *tf.split(tf.concat([x, x], 1), [2, -1], 1),
        tf.stack(tf.unstack(x, axis=2)),
        tf.tile(x, [2, 1, 1]),
    ],
    "padding": lambda x: [tf.pad(x, [[0, 0], [1, 2], [3, 0]], mode) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")],
    "gathers": lambda x: [
        tf.gather(x, [[1, 1], [0, 5]], axis=2),
        tf.gather(x, ids(x, 6), batch_dims=1),
        tf.boolean_mask(x, x > 0),
    ],
    "segments": lambda x: [tf.unsorted_segment_sum(x, ids(x, 4) - 1, 3), tf.segment_max(x[0], [0, 0, 1, 3, 3, 3])],
    "reductions": lambda x: [
        tf.reduce_max(x, 0),
        tf.reduce_logsumexp(x, [1, 2]),
        tf.cumsum(x, 1, True),
        tf.cumprod(x, 2, reverse=True),
    ],
    "sorting": lambda x: [tf.nn.top_k(x, 3)[0], tf.reverse_sequence(x, tf.range(tf.shape(x)[0]), 1, 0)],
    "inverse": lambda x: [tf.linalg.inv(positive_definite(x)), tf.linalg.solve(x[:, ::-1] + 4 * tf.eye(6)[::-1], x)],
    "cholesky": lambda x: [tf.cholesky_solve(tf.cholesky(positive_definite(x)), x), tf.linalg.det(x[:, :3, :3])],
    "convolution": lambda x: tf.nn.conv2d(x[..., None], tf.reshape(x[0], [3, 3, 1, 4]), [1, 2, 2, 1], "SAME"),
    "depthwise": lambda x: tf.nn.depthwise_conv2d(
        tf.stack([x, -x], -1), tf.reshape(x[0], [3, 3, 2, 2]), [1] * 4, "VALID"
    ),
    "dilated": lambda x: tf.nn.atrous_conv2d(x[..., None], normal(2, 2, 1, 3), 2, "SAME"),
    "pooling": lambda x: [
        pool(x[..., None], [1, 3, 3, 1], [1, 2, 2, 1], "SAME") for pool in (tf.nn.max_pool, tf.nn.avg_pool)
    ],
    "resizing": lambda x: [tf.image.resize_images(x[..., None], [9, 4], method) for method in range(3)],
}
OTHERS = {
    "integers": lambda x: [
        (ids(x, 6) - 3) // 2,
        (ids(x, 6) - 3) % 4,
        tf.one_hot(ids(x, 6), 4, axis=1),
        tf.bincount(ids(x, 6)),
    ],
    "searching": lambda x: [
        *tf.unique(ids(x, 6)[0]),
        tf.searchsorted(tf.sort(x[:, 0]), x[:, 1]),
        tf.nn.in_top_k(x[0], ids(x, 6)[0], 2),
    ],
    "partitions": lambda x: tf.dynamic_partition(x, ids(x, 2), 2),
    "determinant": lambda x: tf.linalg.slogdet(tf.cast(x, tf.float64)),
    "response": lambda x: tf.nn.lrn(x[:, None], 2, 1.5, 0.3, 0.6),
    "boxes": lambda x: [
        tf.image.crop_and_resize(x[..., None], tf.sigmoid(x[0, :, :4]) * 1.2, [0] * 6, [3, 2]),
        tf.image.non_max_suppression(tf.sigmoid(x[0, :, :4]), x[0, :, 5], 4, 0.1),
    ],
    "spectrum": lambda x: [tf.abs(tf.signal.rfft(x, [8])), tf.signal.dct(x), tf.signal.irfft(tf.signal.rfft(x) * 2j)],
    "complex": lambda x: tf.angle(tf.signal.ifft(tf.signal.fft(tf.complex(x, 1.0))[:, 1:] / (2 + 1j))),
    "ctc_loss": lambda x: tf.nn.ctc_loss(sparse_labels(x), *time_major(x)),
    "ctc_decoding": lambda x: tf.sparse.to_dense(tf.nn.ctc_greedy_decoder(*time_major(x))[0][0], -1),
}


@pytest.mark.parametrize("name", [*DIFFERENTIABLE, *OTHERS])
def test_family(name, tmp_path):
    x = tf.placeholder(tf.float32, [None, 6, 6])
    outputs = tf.nest.flatten({**DIFFERENTIABLE, **OTHERS}[name](x))
    if name in DIFFERENTIABLE:
        outputs += tf.gradients([tf.sin(y) for y in outputs], x)
    check_export(tmp_path, [x], outputs, [normal(1, 6, 6)], [normal(3, 6, 6)], tolerance=1e-3)


def test_no_transpose_is_left_between_convolutions(tmp_path):
    image = x = tf.placeholder(tf.float32, [None, None, None, 3])
    for _ in range(2):
        y = tf.nn.relu(tf.layers.batch_normalization(tf.layers.conv2d(x, 4, 3, 2, "same"), fused=True))
        gate = tf.sigmoid(tf.layers.conv2d(tf.reduce_mean(y, [1, 2], keepdims=True), 4, 1))
        x = tf.concat([y * gate, tf.layers.average_pooling2d(y, 2, 1, "same")[..., :2]], 3)
        x = tf.layers.conv2d_transpose(tf.pad(x, [[0, 0], [1, 1], [0, 1], [0, 0]]), 4, 2, 2)
    nodes = check_export(tmp_path, [image], x, [normal(1, 8, 7, 3)], [normal(2, 5, 6, 3)])
    assert (nodes["Transpose"], nodes["BatchNormalization"], nodes["ConvTranspose"]) == (2, 2, 2)


def test_layer_normalisation_is_one_node(tmp_path):
    x = tf.placeholder(tf.float32, [None, None, 8])
    mean = tf.reduce_mean(x, -1, keepdims=True)
    by_hand = (x - mean) * tf.rsqrt(tf.reduce_mean(tf.square(x - mean), -1, keepdims=True) + 1e-3)
    by_library = tf.nn.batch_normalization(
        2 * x, *tf.nn.moments(2 * x, [2], keep_dims=True), normal(8), normal(8) + 2, 0.1
    )
    nodes = check_export(tmp_path, [x], [by_hand, by_library], [normal(2, 3, 8)])
    assert (nodes["LayerNormalization"], nodes["ReduceMean"]) == (2, 0)


def test_random_draws_have_the_right_distributions(tmp_path):
    count = tf.placeholder(tf.int32, [])
    uniform = [tf.random_uniform([count]) for _ in range(2)]
    moments = [
        tf.reduce_mean(uniform[0] * uniform[1]),
        tf.reduce_mean(tf.square(tf.truncated_normal([count]))),
        tf.reduce_mean(tf.cast(tf.random_uniform([count], 0, 2, tf.int32), tf.float32)),
        tf.reduce_mean(tf.cast(tf.multinomial(np.log([[0.2, 0.8]]), count), tf.float32)),
    ]
    check_export(tmp_path, [count], moments, [20_000], tolerance=0.03)


def test_feature_columns_with_tables_and_sparse_lookups(tmp_path):
    columns, words = tf.feature_column, tf.placeholder(tf.string, [None, 2])
    vocabulary = columns.categorical_column_with_vocabulary_list("words", ["a", "b", "c"])
    y = columns.input_layer(
        {"words": words}, [columns.embedding_column(vocabulary, 3), columns.indicator_column(vocabulary)]
    )
    check_export(tmp_path, [words], y, [[["c", "a"]]], [[["", ""], ["b", "unknown"], ["a", ""]]])
