import numpy as np
import pytest
from op_table import Case, check, floats, table
from scipy import special

import eddyflow.v1 as tf

X, ROWS, IDS = floats(2, 3, 4), floats(5, 2), np.int32([0, 0, 2, 2, 2])
SHUFFLED = np.int32([2, 0, -1, 2, 0])
REDUCTIONS = {
    "sum": np.sum,
    "mean": np.mean,
    "prod": np.prod,
    "max": np.max,
    "min": np.min,
    "logsumexp": special.logsumexp,
    "std": np.std,
}


def reduction_cases(name, reference):
    function = getattr(tf.math, f"reduce_{name}")
    return [
        Case(
            name,
            lambda x: [function(x), function(x, -2), function(x, (0, 2), keepdims=True)],
            [X],
            lambda x: [reference(x), reference(x, -2), reference(x, (0, 2), keepdims=True)],
        ),
        Case(f"{name}_fed_axes", function, [X, [2, -3]], reference(X, (2, 0)), order=1, unknown_rank=True),
    ]


def grouped(reduce, ids, empty):
    return lambda rows: [reduce(rows[ids == i], 0) if (ids == i).any() else [empty] * 2 for i in range(3)]


def segment_case(name, empty):
    return Case(
        f"segment_{name}",
        lambda x: getattr(tf, f"segment_{name}")(x, IDS),
        [ROWS],
        grouped(REDUCTIONS[name], IDS, empty),
    )


def unsorted_case(name, empty):
    return Case(
        f"unsorted_{name}",
        lambda x: getattr(tf, f"unsorted_segment_{name}")(x, SHUFFLED, 3),
        [ROWS],
        grouped(REDUCTIONS[name], SHUFFLED, empty),
        order=0 if abs(empty) > 1 else 2,
        unknown_rank=True,
    )


CASES = [
    *(case for pair in REDUCTIONS.items() for case in reduction_cases(*pair)),
    Case("prod_with_zeros", lambda x: tf.reduce_prod(x, 1), [[[0.0, 2, 3], [0, 0, 3]]], [0, 0], order=1),
    Case(
        "of_nothing",
        lambda x: [tf.reduce_sum(x, 0), tf.reduce_max(x, 0), tf.reduce_mean(x, 0)],
        [np.ones((0, 1))],
        [[0], [-np.inf], [np.nan]],
        order=0,
    ),
    Case("integer_mean", lambda x: tf.reduce_mean(x, 1), [[[1, 2], [-1, -2]]], [1, -1]),
    Case("integer_mean_wraps", tf.reduce_mean, [np.uint8([200, 100])], 22),
    Case(
        "logical",
        lambda x: [tf.reduce_all(x > -0.9, 1), tf.reduce_any(x > 0.9), tf.count_nonzero(x > 0, 2)],
        [X],
        lambda x: [(x > -0.9).all(1), (x > 0.9).any(), (x > 0).sum(2)],
    ),
    Case("positions", lambda x: [tf.argmax(x), tf.argmin(x, -1)], [X], lambda x: [x.argmax(0), x.argmin(-1)]),
    Case(
        "cumsum",
        lambda x: [tf.cumsum(x, 1), tf.cumsum(x, -1, exclusive=True, reverse=True)],
        [X],
        lambda x: [x.cumsum(1), x.sum(-1, keepdims=True) - x.cumsum(-1)],
    ),
    Case(
        "cumprod",
        lambda x: [tf.cumprod(x, 1), tf.cumprod(x, exclusive=True)],
        [X],
        lambda x: [x.cumprod(1), x.cumprod(0) / x],
    ),
    Case("cumulative_logsumexp", tf.math.cumulative_logsumexp, [ROWS], np.logaddexp.accumulate),
    Case("range", tf.range, [7, -2, -3], [7, 4, 1]),
    Case("linspace", tf.linspace, [np.float32(1), np.float32(2), 3], [1, 1.5, 2]),
    *map(segment_case, ["sum", "mean", "prod", "max", "min"], [0, 0, 1, 0, 0]),
    *map(unsorted_case, ["sum", "mean", "prod", "max"], [0, 0, 1, np.finfo(float).min]),
    Case(
        "sparse_segments",
        lambda x: [
            tf.sparse_segment_mean(x, [4, 0, 0], [0, 0, 1]),
            tf.sparse_segment_sqrt_n(x, [4, 0], [1, 1], num_segments=3),
        ],
        [ROWS],
        lambda x: [[(x[4] + x[0]) / 2, x[0]], [[0, 0], (x[4] + x[0]) / 2**0.5, [0, 0]]],
    ),
    Case(
        "top_k",
        lambda x: tf.nn.top_k(x, 2),
        [X],
        lambda x: [-np.sort(-x)[..., :2], np.argsort(-x)[..., :2]],
        unknown_rank=True,
    ),
    Case(
        "top_k_of_long_rows_with_ties",
        lambda x: tf.nn.top_k(x, 150).indices,
        [np.rint(9 * floats(2, 900))],
        lambda x: np.argsort(-x, kind="stable")[:, :150],
    ),
    Case("top_k_with_nan", lambda x: tf.nn.top_k(x, 3).indices, [np.float32([1, np.inf, np.nan, 2])], [2, 1, 3]),
    Case(
        "sort",
        lambda x: [tf.sort(x, 1), tf.argsort(x, 0, "DESCENDING")],
        [X],
        lambda x: [np.sort(x, 1), np.argsort(-x, 0)],
    ),
    Case("sort_extreme_integers", tf.sort, [[0, -(2**31), 2**31 - 1]], [-(2**31), 0, 2**31 - 1]),
    Case("nth_element", lambda x: tf.contrib.nn.nth_element(x, 1, reverse=True), [X], lambda x: np.sort(x)[..., -2]),
    Case(
        "in_top_k",
        lambda x, y: tf.nn.in_top_k(x, y, 1),
        [np.float32([[1, 1, 0]] * 3), [1, 2, -1]],
        [True, False, False],
    ),
    Case(
        "searchsorted",
        lambda x, y: [tf.searchsorted(x, y), tf.searchsorted(x, y, "right")],
        [[1, 3, 3], [3, 9]],
        [[1, 3], [3, 3]],
    ),
    Case(
        "bincount",
        lambda x, w: [tf.bincount(x, minlength=4), tf.bincount(x, w, maxlength=2)],
        [IDS, floats(5)],
        lambda x, w: [[2, 0, 3, 0], [w[:2].sum(), 0]],
    ),
    Case("confusion_matrix", tf.confusion_matrix, [[0, 1, 1], [1, 1, 1]], [[0, 1], [0, 2]]),
    Case(
        "histogram",
        lambda x: [tf.histogram_fixed_width(x, [0, 3], 3), tf.histogram_fixed_width_bins(x, [0, 3], 3)],
        [np.float32([-1, 0.5, 2, 9])],
        [[2, 0, 2], [0, 0, 2, 2]],
    ),
    Case("clip_by_value", lambda x: tf.clip_by_value(x, -0.5, 0.2), [X], lambda x: x.clip(-0.5, 0.2)),
    Case(
        "clip_by_norm",
        lambda x: tf.clip_by_norm(x, 0.7, [1]),
        [ROWS],
        lambda x: x * np.minimum(1, 0.7 / np.linalg.norm(x, axis=1, keepdims=True)),
    ),
    Case("l2_normalize", lambda x: tf.nn.l2_normalize(x, 0), [ROWS], lambda x: x / np.linalg.norm(x, axis=0)),
]


HOST_OPS = {
    "sum_fed_axes": "BroadcastTo Sum",
    "mean_fed_axes": "BroadcastTo Mean",
    "prod_fed_axes": "BroadcastTo Prod Transpose",
    "max_fed_axes": "BroadcastTo Max Sum",
    "min_fed_axes": "BroadcastTo Min Sum",
    "logsumexp_fed_axes": "BroadcastTo Max Sum",
    "std_fed_axes": "BroadcastTo Mean",
    "nth_element": "NthElement",
    "histogram": "HistogramFixedWidth",
}


@table(CASES, HOST_OPS)
def test_op(case):
    check(case)


def test_global_clipping_keeps_gaps_and_sparse_gradients():
    sparse = tf.IndexedSlices(tf.constant([[4.0]]), tf.constant([1]), tf.constant([2, 1]))
    (dense, gap, rows), norm = tf.clip_by_global_norm([tf.constant([3.0]), None, sparse], 1.0)
    assert gap is None and rows.indices is sparse.indices
    assert tf.Session().run([dense[0], rows.values[0, 0], norm]) == pytest.approx([0.6, 0.8, 5])


@pytest.mark.parametrize(
    "build",
    [
        lambda ids: tf.segment_sum([1.0, 2.0], ids),
        lambda ids: tf.unsorted_segment_sum([1.0, 2.0], ids, 3),
        lambda ids: tf.sparse_segment_sum([1.0, 2.0], ids - 2, [0, 0]),
        lambda ids: tf.reduce_sum([1.0, 2.0], ids),
        lambda ids: tf.range(ids[0], ids[1]),
        lambda ids: tf.nn.top_k([1.0, 2.0], ids[0]),
        lambda ids: tf.bincount(-ids),
        lambda ids: tf.confusion_matrix(ids, ids, 2),
    ],
)
def test_bad_indices_are_an_error(build, tier):
    ids = tf.placeholder(tf.int32, [2])
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.Session().run(build(ids), {ids: [3, 1]})


def test_a_full_reduction_of_unknown_rank_is_a_scalar():
    assert tf.reduce_sum(tf.placeholder(tf.float32)).shape == []
