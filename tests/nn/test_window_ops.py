import itertools

import numpy as np
import pytest
from op_table import Case, check, floats, table

import eddyflow.v1 as tf
from eddyflow.ops import raw
from eddyflow.ops.nn.windows import window_axes


def slide(x, taps, strides, same, reduce, rates=None):
    """`reduce(values [batch, tap, channel], the taps inside the input)` of each window, by plain loops."""
    sizes, rates = np.array(x.shape[1:-1]), np.array(rates or [1] * len(taps))
    spans, strides = (np.array(taps) - 1) * rates + 1, np.array(strides)
    counts = -(-sizes // strides) if same else (sizes - spans) // strides + 1
    before = np.maximum((counts - 1) * strides + spans - sizes, 0) // 2
    results = []
    for place in np.ndindex(*counts):
        reads = {tap: place * strides + tap * rates - before for tap in np.ndindex(*taps)}
        reads = {tap: at for tap, at in reads.items() if ((at >= 0) & (at < sizes)).all()}
        results.append(reduce(np.stack([x[(slice(None), *at)] for at in reads.values()], 1), list(reads)))
    return np.stack(results, 1).reshape(len(x), *counts, -1)


def convolved(strides, same, rates=None, formula="ntc,tco->no"):
    def reference(x, w):
        def dot(values, taps):
            return np.einsum(formula, values, np.array([w[tap] for tap in taps])).reshape(len(x), -1)

        return slide(x, w.shape[:-2], strides, same, dot, rates)

    return reference


def pooled(function, taps, strides, same):
    return lambda x: slide(x, taps, strides, same, lambda values, _: function(values, 1))


def channels_first(function):
    return lambda x, *rest: tf.transpose(function(tf.transpose(x, [0, 3, 1, 2]), *rest), [0, 2, 3, 1])


IMAGE, KERNEL, CUBE = floats(2, 5, 6, 2), floats(3, 2, 2, 3), floats(1, 3, 4, 3, 2)
WINDOW = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
MAXIMA = pooled(np.max, (3, 2), (2, 2), True)
CASES = [
    Case(
        "conv2d_same", lambda x, w: tf.nn.conv2d(x, w, [1, 2, 4, 1], "SAME"), [IMAGE, KERNEL], convolved((2, 4), True)
    ),
    Case(
        "conv2d_dilated",
        lambda x, w: tf.nn.atrous_conv2d(x, w, 2, "VALID"),
        [IMAGE, KERNEL],
        convolved((1, 1), False, (2, 2)),
    ),
    Case(
        "conv2d_explicit",
        lambda x, w: tf.nn.conv2d(x, w, 1, [[0, 0], [2, 0], [0, 1], [0, 0]]),
        [IMAGE, KERNEL],
        lambda x, w: convolved((1, 1), False)(np.pad(x, [[0, 0], [2, 0], [0, 1], [0, 0]]), w),
        order=1,
    ),
    Case(
        "conv2d_nchw",
        channels_first(lambda x, w: tf.nn.conv2d(x, w, [1, 1, 2, 1], "SAME", data_format="NCHW")),
        [IMAGE, KERNEL],
        convolved((2, 1), True),
        order=1,
    ),
    Case(
        "conv1d",
        lambda x, w: tf.nn.conv1d(x, w, 2, "SAME"),
        [floats(2, 7, 2), floats(3, 2, 2)],
        convolved((2,), True),
        order=1,
    ),
    Case(
        "conv3d",
        lambda x, w: tf.nn.conv3d(x, w, [1, 2, 1, 2, 1], "SAME"),
        [CUBE, floats(2, 2, 2, 2, 2)],
        convolved((2, 1, 2), True),
    ),
    Case(
        "depthwise",
        lambda x, w: tf.nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"),
        [IMAGE, KERNEL],
        convolved((2, 2), True, formula="ntc,tco->nco"),
    ),
    Case("transposed", lambda y, w: tf.nn.conv2d_transpose(y, w, [2, 5, 6, 2], 2), [floats(2, 3, 3, 3), KERNEL]),
    Case("max_pool", lambda x: tf.nn.max_pool(x, **WINDOW), [IMAGE], MAXIMA, order=3),
    Case("max_pool_v2", lambda x: raw.MaxPoolV2(x, **WINDOW), [IMAGE], MAXIMA),
    Case("max_pool_with_argmax", lambda x: tf.nn.max_pool_with_argmax(x, **WINDOW).output, [IMAGE], MAXIMA),
    Case("max_pool_nchw", channels_first(lambda x: tf.nn.max_pool(x, [3, 2], 2, "SAME", "NCHW")), [IMAGE], MAXIMA),
    Case("max_pool3d", lambda x: tf.nn.max_pool3d(x, 2, 1, "VALID"), [CUBE], pooled(np.max, [2] * 3, [1] * 3, False)),
    Case("avg_pool", lambda x: tf.nn.avg_pool(x, **WINDOW), [IMAGE], pooled(np.mean, (3, 2), (2, 2), True)),
    Case("avg_pool3d", lambda x: tf.nn.avg_pool3d(x, 2, 2, "SAME"), [CUBE], pooled(np.mean, [2] * 3, [2] * 3, True)),
    Case(
        "dilated_pool",
        lambda x: tf.nn.pool(x, [2, 2], "AVG", "VALID", [2, 3]),
        [IMAGE],
        lambda x: slide(x, (2, 2), (1, 1), False, lambda values, _: values.mean(1), (2, 3)),
        order=1,
    ),
    Case(
        "dilation2d",
        lambda x, w: tf.nn.dilation2d(x, w, [1, 2, 1, 1], [1] * 4, "SAME"),
        [IMAGE, floats(2, 3, 2)],
        lambda x, w: slide(x, (2, 3), (2, 1), True, lambda values, taps: (values + [w[t] for t in taps]).max(1)),
        order=1,
    ),
    Case(
        "empty_batch",
        lambda x, w: tf.nn.max_pool(tf.nn.conv2d(x, w, 1, "SAME"), 2, 2, "VALID"),
        [floats(0, 4, 4, 2), KERNEL],
        np.zeros((0, 2, 2, 3)),
        order=1,
    ),
]


HOST_OPS = {
    "max_pool_with_argmax": "MaxPoolGradWithArgmax MaxPoolWithArgmax",
    "dilation2d": "Dilation2D Dilation2DBackpropFilter Dilation2DBackpropInput",
    "groups": "Conv2D Conv2DBackpropFilter Conv2DBackpropInput",
}


@table(CASES, HOST_OPS)
def test_op(case):
    check(case)


@pytest.mark.parametrize("stride", [1, 2])
def test_wide_convolutions_agree_on_both_tiers(stride, monkeypatch):
    """Native code packs these filters and gradients into panels."""
    x, w = tf.placeholder(tf.float64, [None, 9, None, 128]), tf.constant(floats(3, 2, 128, 128))
    y = tf.nn.conv2d(x, w, stride, "SAME")
    fetches, results = [y, *tf.gradients(tf.square(y), [x, w])], []
    for mode in ("interpret", "compile"):
        monkeypatch.setenv("EDDYFLOW_MODE", mode)
        with tf.Session() as session:  # The third size compiles as a run-time one.
            results.append([each for n in (7, 2, 3) for each in session.run(fetches, {x: floats(n, 9, n + 1, 128)})])
    for expected, found in zip(*results):
        np.testing.assert_allclose(found, expected, atol=1e-8)


def test_same_padding_is_never_negative():
    for size, taps, stride in itertools.product(range(1, 9), range(1, 5), range(1, 6)):
        (axis,) = window_axes({"strides": [1, stride, 1], "padding": "SAME"}, [size], [taps])
        total = max((axis.output - 1) * stride + taps - size, 0)
        assert (axis.before, axis.after, axis.output) == (total // 2, total - total // 2, -(-size // stride))


def test_first_of_equal_maxima_takes_the_gradient():
    x = tf.ones([1, 2, 2, 1])
    with tf.Session() as session:
        assert session.run(tf.gradients(tf.nn.max_pool(x, 2, 2, "VALID"), x))[0].ravel().tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize(
    "strides, padding, complaint",
    [
        ([2, 1, 1, 1], "SAME", "batch and channel"),
        ([1, 0, 1, 1], "SAME", "positive"),
        (1, "same", "padding must be"),
        ([1, 1, 1], "SAME", "length"),
        (1, [[0, 0], [-1, 0], [0, 0], [0, 0]], "not negative"),
    ],
)
def test_bad_window_is_refused(strides, padding, complaint):
    with pytest.raises(ValueError, match=complaint):
        tf.nn.conv2d(IMAGE, KERNEL, strides, padding)


def test_sizes_are_checked_at_run_time():
    x = tf.placeholder(tf.float64)
    with tf.Session() as session:
        for misfit in (
            tf.nn.conv2d(x, floats(1, 1, 3, 1), 1, "SAME"),
            tf.nn.conv2d_transpose(x, floats(1, 1, 1, 2), [2, 20, 20, 1], 2),
        ):
            with pytest.raises(tf.errors.InvalidArgumentError):
                session.run(misfit, {x: IMAGE})


def _in_groups(x, filter):
    pairs = zip(tf.split(x, 3, -1), tf.split(filter, 3, -1))
    return tf.concat([tf.nn.conv2d(part, weights, [1, 2], "SAME") for part, weights in pairs], -1)


def test_grouped_convolution():
    x, filter = floats(2, 4, 5, 6), floats(2, 3, 2, 9)
    with tf.Session() as session:
        expected = session.run(_in_groups(x, filter))
    check(Case("groups", lambda x, filter: tf.nn.conv2d(x, filter, [1, 2], "SAME"), [x, filter], expected))
    with pytest.raises(ValueError, match="cannot be shared among 3 groups"):
        tf.nn.conv2d(x, floats(1, 1, 2, 4), 1, "SAME")


def test_the_op_pools_over_channels(tier):
    window = [1, 1, 1, 3]
    pooled = tf.raw_ops.MaxPool(
        input=tf.reshape(tf.range(12.0), [1, 1, 2, 6]), ksize=window, strides=window, padding="SAME"
    )
    assert tf.Session().run(pooled).tolist() == [[[[2, 5], [8, 11]]]]
