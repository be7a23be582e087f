"""Rules for sorting, segments, sampling and rearranging: each must match its kernel, with no call to Python."""

import numpy as np
import pytest
from native import compiled_units, session
from op_table import Case, check, floats, table

import eddyflow.v1 as tf
from eddyflow.compiler.ir.nodes import HostCall
from eddyflow.graph import nest
from eddyflow.ops.build import raw

INF, NAN = np.inf, np.nan


@pytest.fixture(autouse=True)
def no_host_calls():
    with compiled_units() as units:
        yield
    assert not [
        (site.source.type, site.node.why) for unit in units for site in unit.sites if isinstance(site.node, HostCall)
    ]


def ints(*shape, low=0, high=10, dtype=np.int32):
    return np.random.default_rng(shape).integers(low, high, shape, dtype)


def i32(*values):
    return np.array(values, np.int32)


def f32(values):
    return np.array(values, np.float32)


def row(name, function, *inputs, order=0, **options):
    return Case(name, function, inputs, order=order, **options)


def outcome(tier, function, values, hidden=0, runs=1):
    """The results of some runs, or the error's class. Only the run can tell the first `hidden` sizes of each input."""
    with tf.Graph().as_default():
        feeds, inputs = {}, []
        for value in map(np.asarray, values):
            sizes = [tf.placeholder(tf.int32, []) for _ in value.shape[:hidden]]
            source = tf.placeholder(value.dtype, [None] * value.ndim)
            feeds.update({source: value, **dict(zip(sizes, value.shape))})
            inputs.append(tf.slice(source, [0] * value.ndim, [*sizes, *value.shape[hidden:]]) if sizes else source)
        outputs = nest.flatten(function(*inputs))
        with session(tier) as opened:
            try:
                return [value for _ in range(runs) for value in opened.run(outputs, feeds)]
            except tf.errors.OpError as error:
                return type(error)


def assert_tiers_agree(function, values, hidden=0, runs=1):
    expected, actual = (outcome(tier, function, values, hidden, runs) for tier in ("interpret", "compile"))
    for value, wanted in zip(actual, expected, strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(value, wanted, rtol=1e-5, atol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(value, wanted, strict=True)


ODD = np.resize([0.0, -0.0, NAN, 1, -INF, INF, -2, NAN, 1, -NAN, 3], 300)
SORTED_IDS, IDS = i32(0, 0, 2, 2, 2, 5), i32(3, -1, 0, 3, 1, 0)
ENTRIES = np.array([[0, 1], [0, 3], [2, 0], [2, 1], [4, 3]])


def sorted_segments(x, ids):
    return [getattr(tf, f"segment_{kind}")(x, ids) for kind in ("sum", "prod", "max", "min", "mean")]


def unsorted_segments(x, ids, count):
    return [getattr(tf, f"unsorted_segment_{kind}")(x, ids, count) for kind in ("sum", "prod", "max", "min")]


def sparse_segments(x, indices, ids):
    return [
        getattr(tf, f"sparse_segment_{kind}")(x, indices, ids, num_segments=count)
        for kind, count in (("sum", None), ("mean", 8), ("sqrt_n", None))
    ]


def sparse_product(indices, values, b, shape=(5, 4), **adjoints):
    return raw.SparseTensorDenseMatMul(indices, values, np.array(shape), b, **adjoints)


def to_dense(indices, values, validate=True):
    return raw.SparseToDense(
        tf.reshape(indices, [tf.shape(indices)[0], 2]),
        np.array([5, 4]),
        values,
        tf.constant(7, values.dtype),
        validate_indices=validate,
    )


def bounds(rows, values):
    return [tf.searchsorted(rows, values, side) for side in ("left", "right")]


def mirrors(x, before, after):
    return [tf.pad(x, [[1, 0], [before, after]], mode) for mode in ("REFLECT", "SYMMETRIC")]


def diagonals(x, diagonal):
    padding = tf.constant(2, x.dtype)
    return (
        raw.MatrixDiagV2(diagonal, 0, -1, -1, padding),
        raw.MatrixDiagPartV2(x, 0, padding),
        raw.MatrixSetDiagV2(x, diagonal, 0),
    )


def stateless(size, first, second):
    seed, shape = tf.stack([first, second]), [size, 3]
    return (
        tf.random.stateless_uniform(shape, seed),
        tf.random.stateless_normal(shape, seed, dtype=tf.float64),
        tf.random.stateless_uniform(shape, seed, -5, 90, tf.int64),
        tf.random.stateless_truncated_normal(shape, seed),
        tf.random.stateless_categorical(floats(2, 5), size, seed),
    )


def resizes(x, size=(7, 3), **options):
    return [resize(x, size, **options) for resize in (tf.image.resize_bilinear, tf.image.resize_nearest_neighbor)]


def with_gradients(function):
    def both(x):
        outputs = function(x)
        return outputs, [tf.gradients(tf.sin(y), x) for y in outputs]

    return both


def pooled_twice(x, weights):
    (grad,) = tf.gradients(tf.square(tf.nn.max_pool(x, 3, 2, "SAME")), x)
    return tf.gradients(grad * weights, x)


CASES = [
    row("unique", tf.unique_with_counts, ints(200, low=-30, high=30)),
    row("unique_short", lambda x: tf.unique(x, tf.int64), np.array([2**40, 1, 2**40])),
    row("unique_odd_floats", tf.unique_with_counts, f32(ODD[:30])),
    row("unique_bools", tf.unique, ints(20) > 4),
    row("unique_nothing", tf.unique_with_counts, ints(0)),
    row("top_k_few", lambda x: tf.nn.top_k(x, 3), floats(2, 40), order=1),
    row("top_k_many", lambda x: tf.nn.top_k(x, 70), ints(2, 2, 500, high=40)),
    row("top_k_at_run_time", tf.nn.top_k, floats(3, 400), np.int32(9), order=1),
    row("top_k_none", tf.nn.top_k, floats(3, 4), np.int32(0)),
    row("top_k_no_rows", tf.nn.top_k, floats(0, 4), np.int32(2)),
    row("top_k_no_columns", tf.nn.top_k, floats(3, 0), np.int32(0)),
    row("top_k_odd_floats", tf.nn.top_k, f32(ODD), np.int32(290)),
    row("top_k_bytes", tf.nn.top_k, ints(2, 90, high=256, dtype=np.uint8), np.int32(80)),
    row("top_k_wide_integers", tf.nn.top_k, ints(99, low=-(2**63), high=2**63, dtype=np.int64), np.int32(99)),
    row("sort", lambda x: [tf.sort(x), tf.argsort(x, 0, stable=True)], np.round(floats(257, 3), 1)),
    row(
        "in_top_k",
        tf.nn.in_top_k,
        f32([[1, 2, 2], [3, 2, 1], [NAN, 1, 0], [0, 1, 2], [0, 1, 2]]),
        i32(1, 2, 1, 3, -1),
        np.int32(1),
    ),
    row("bounds", bounds, np.sort(ints(3, 11)), ints(3, 20, low=-1, high=12)),
    row("bounds_odd_floats", bounds, np.sort(ODD[None, :11]), ODD[None, :11]),
    row("bounds_in_nothing", bounds, floats(2, 0), floats(2, 3)),
    row("bucketize", lambda x: raw.Bucketize(x, boundaries=[-0.5, 0.0, 0.0, 1.0]), ODD[:12].reshape(3, 4)),
    row("segments", sorted_segments, floats(6, 3), SORTED_IDS, order=1),
    row("segments_of_integers", sorted_segments, ints(6, low=-9), SORTED_IDS),
    row("segments_of_nothing", sorted_segments, floats(0, 3), ints(0)),
    row("unsorted_segments", unsorted_segments, floats(2, 3, 2), IDS.reshape(2, 3), np.int32(5), order=1),
    row("unsorted_segments_odd_floats", unsorted_segments, ODD[:6], IDS, np.int32(5)),
    row("sparse_segments", sparse_segments, floats(4, 3), ints(6, high=4), SORTED_IDS, order=1),
    row(
        "sparse_segment_gradients",
        lambda *xs: [raw.SparseSegmentMeanGrad(*xs, 4), raw.SparseSegmentSqrtNGrad(*xs, 4)],
        floats(6, 3),
        ints(6, high=4),
        SORTED_IDS,
    ),
    row("bincount", lambda x: tf.bincount(x, maxlength=7), ints(30)),
    row("bincount_weighted", raw.Bincount, ints(5, 6), np.int32(7), floats(5, 6)),
    row("sparse_product", sparse_product, ENTRIES, floats(5), floats(4, 3), order=1),
    row(
        "sparse_product_adjoint",
        lambda *xs: sparse_product(*xs, adjoint_a=True, adjoint_b=True),
        ENTRIES,
        floats(5),
        floats(3, 5),
    ),
    row("sparse_product_of_nothing", sparse_product, ENTRIES[:0], floats(0), floats(4, 3)),
    row("to_dense", to_dense, ENTRIES, floats(5), order=1),
    row("to_dense_unordered", lambda *xs: to_dense(*xs, validate=False), ENTRIES[[3, 1, 3]], ints(3)),
    row("to_dense_vector", lambda x: raw.SparseToDense(x, [9], True, False), i32(1, 4, 5)),
    row(
        "partition", lambda x, labels: tf.dynamic_partition(x, labels, 4), floats(3, 5, 2), ints(3, 5, high=3), order=1
    ),
    row("partition_nothing", lambda x, labels: tf.dynamic_partition(x, labels, 2), floats(0), ints(0)),
    row(
        "stitch",
        lambda a, b, x, y: tf.dynamic_stitch([a, b], [x, y]),
        i32(5, 0, 2),
        np.int32(2),
        floats(3, 2),
        floats(2),
    ),
    row("invert_permutation", tf.invert_permutation, np.argsort(floats(20))),
    row("gather_tree", raw.GatherTree, ints(5, 3, 4), ints(5, 3, 4, high=4), i32(9, 0, 3), np.int32(2)),
    row("concat_offset", lambda axis, *xs: raw.ConcatOffset(axis, xs), np.int32(-1), i32(2, 3), i32(2, 5), i32(2, 1)),
    row("broadcast_args", lambda a, b: raw.BroadcastArgs([a, 1, b], [b, a]), np.int32(1), np.int32(0)),
    row("integer_power", tf.pow, ints(4, 1, low=-9), ints(5, high=40)),
    row("integer_power_scalar", tf.pow, np.int64(-3), np.int64(39)),
    row("integer_power_of_nothing", tf.pow, ints(0), np.int32(-1)),
    row("float_range", tf.range, *f32([2, -1, -0.1]), tolerance=0),
    row("float_range_empty", tf.range, *f32([2, 2, 1])),
    row("logsumexp", lambda x: tf.math.cumulative_logsumexp(x, 1, reverse=True), floats(3, 5), order=1),
    row(
        "logsumexp_odd_floats",
        lambda x: tf.math.cumulative_logsumexp(x, exclusive=True),
        np.array([-INF, -INF, 1, 1, INF, INF, NAN, 0]),
    ),
    row("diagonals", diagonals, floats(2, 3, 4), floats(2, 3), order=1),
    row("mirror_pad", mirrors, floats(3, 4), np.int32(3), np.int32(2), order=1),
    row(
        "space_to_batch",
        lambda x, pad: tf.space_to_batch_nd(x, [2, 3], [[pad, 0], [0, 2]]),
        floats(2, 3, 4, 2),
        np.int32(1),
        order=1,
    ),
    row("batch_to_space", lambda x: tf.batch_to_space(x, [[0, 1], [2, 0]], 2), floats(8, 2, 3, 1)),
    row(
        "patches",
        lambda x: tf.extract_image_patches(x, [1, 2, 3, 1], [1, 2, 1, 1], [1, 1, 2, 1], "SAME"),
        floats(2, 5, 6, 2),
        order=1,
    ),
    row(
        "depthwise",
        lambda x, w: tf.nn.depthwise_conv2d_native(x, tf.reshape(w, [2, 3, 2, 3]), [1, 2, 2, 1], "SAME"),
        floats(2, 5, 4, 2),
        floats(36),
        order=1,
    ),
    row("max_pool_second_gradient", pooled_twice, np.round(floats(2, 5, 4, 2), 1), floats(2, 5, 4, 2)),
    row("digamma", tf.digamma, floats(20, low=-4, high=20)),
    row("stateless", stateless, np.int32(11), np.int32(-3), np.int32(8)),
    row("stateless_nothing", stateless, np.int32(0), np.int64(2**40), np.int64(-1)),
]

RESIZES = [
    row("resize", with_gradients(resizes), f32(floats(2, 4, 5, 3))),
    row("resize_corners", with_gradients(lambda x: resizes(x, (40, 1), align_corners=True)), f32(floats(2, 3, 5, 1))),
    row("resize_bytes", lambda x: resizes(x, half_pixel_centers=True), ints(2, 4, 5, 3, high=256, dtype=np.uint8)),
    row(
        "resize_smoothly",
        lambda x: [tf.image.resize_bicubic(x, (7, 3)), tf.image.resize_area(x, (2, 2))],
        floats(2, 4, 25, 2),
    ),
]


@table(CASES + RESIZES)
def test_rule(case):
    check(case)


@table(CASES)
def test_sizes_known_only_to_the_run(case):
    assert_tiers_agree(case.function, case.inputs, hidden=4)


@table(RESIZES)
def test_resizing_a_batch_of_any_size(case):
    assert_tiers_agree(case.function, case.inputs, hidden=1)


BAD_INPUTS = [
    row("k_too_large", tf.nn.top_k, floats(2, 4), np.int32(5)),
    row("k_negative", tf.nn.top_k, floats(2, 4), np.int32(-1)),
    row("no_classes", lambda x, y: tf.nn.in_top_k(x, y, 1), f32(floats(2, 0)), i32(0, 0)),
    row("rows_differ", bounds, floats(2, 3), floats(3, 3)),
    row("ids_unsorted", tf.segment_sum, floats(3), i32(0, 2, 1)),
    row("id_negative", tf.segment_max, floats(3), i32(-1, 0, 1)),
    row("too_few_ids", tf.segment_mean, floats(3), i32(0, 1)),
    row("id_too_large", tf.unsorted_segment_min, floats(2), i32(0, 3), np.int32(3)),
    row("segments_negative", tf.unsorted_segment_prod, floats(2), i32(-1, -1), np.int32(-1)),
    row("row_too_large", tf.sparse_segment_sum, floats(3, 2), i32(0, 3), i32(0, 1)),
    row("row_negative", tf.sparse_segment_mean, floats(3, 2), i32(0, -1), i32(0, 1)),
    row("count_negative", tf.bincount, i32(1, -1)),
    row("too_few_weights", raw.Bincount, i32(1, 2, 0), np.int32(3), floats(2)),
    row("entry_outside", sparse_product, ENTRIES + [0, 1], floats(5), floats(4, 3)),
    row("inner_sizes_differ", sparse_product, ENTRIES, floats(5), floats(3, 3)),
    row("entry_repeated", to_dense, ENTRIES[[0, 1, 1]], floats(3)),
    row("entry_negative", to_dense, ENTRIES - 1, floats(5)),
    row("no_such_partition", lambda x, labels: tf.dynamic_partition(x, labels, 2), floats(2), i32(0, 2)),
    row("stitch_negative", lambda labels, x: tf.dynamic_stitch([labels], [x]), i32(1, -1), floats(2)),
    row("not_a_permutation", tf.invert_permutation, i32(0, 2, 2)),
    row("permutation_outside", tf.invert_permutation, i32(0, 3, 1)),
    row("parent_outside", raw.GatherTree, ints(3, 1, 2), np.full((3, 1, 2), 2, np.int32), i32(3), np.int32(0)),
    row("no_such_axis", lambda axis, *xs: raw.ConcatOffset(axis, xs), np.int32(2), i32(2, 3), i32(2, 5)),
    row("no_broadcast", lambda a, b: raw.BroadcastArgs([a], [b]), np.int32(2), np.int32(3)),
    row("negative_power", tf.pow, i32(2, 2), i32(1, -1)),
    row("range_backwards", tf.range, *f32([2, 1, 1])),
    row("range_of_nan", tf.range, *f32([0, NAN, 1])),
    row("range_without_end", tf.range, *f32([0, INF, 1])),
    row("diagonal_too_short", diagonals, floats(3, 3), floats(2)),
    row("mirror_too_wide", mirrors, floats(3, 4), np.int32(4), np.int32(0)),
    row("block_does_not_divide", lambda x: tf.space_to_batch_nd(x, [2], [[0, 0]]), floats(1, 3)),
    row("crop_too_large", lambda x, crop: tf.batch_to_space_nd(x, [2], [[crop, 0]]), floats(2, 3), np.int32(7)),
    row("negative_size", lambda size: tf.truncated_normal([size]), np.int32(-1)),
]


@table(BAD_INPUTS)
def test_bad_input(case):
    for tier in ("interpret", "compile"):
        assert outcome(tier, case.function, case.inputs, hidden=4) is tf.errors.InvalidArgumentError


@pytest.mark.parametrize("hidden", [0, 2])
@pytest.mark.parametrize("shape", [(0, 2), (5, 0), (1, 3), (3, 1), (301, 3)])
def test_random_streams(shape, hidden):
    def draw(x):
        normals = [tf.truncated_normal(tf.shape(x), dtype=dtype, seed=3) for dtype in (tf.float32, tf.float64)]
        return normals, tf.random_shuffle(x, seed=4)

    assert_tiers_agree(draw, [floats(*shape)], hidden, runs=2)


@pytest.mark.parametrize(
    "optimizer",
    [
        tf.train.AdamOptimizer,
        tf.train.AdagradOptimizer,
        tf.train.RMSPropOptimizer,
        tf.train.FtrlOptimizer,
        tf.train.AdadeltaOptimizer,
    ],
)
def test_training_an_embedding(optimizer):
    def step(ids):
        embedding = tf.Variable(f32(floats(10, 6)))
        with tf.control_dependencies([optimizer(0.1).minimize(tf.reduce_sum(tf.sin(tf.gather(embedding, ids))))]):
            return embedding.read_value()

    assert_tiers_agree(step, [ints(12)], runs=2)


@pytest.mark.parametrize("row_shape", [(), (3,), (4, 5)])
def test_sparse_apply_updates_a_repeated_row_each_time(row_shape):
    def step(grad, indices):
        var, momentum = (tf.Variable(floats(5, *row_shape, seed=seed)) for seed in (1, 2))
        rate = tf.constant(0.5, tf.float64)
        with tf.control_dependencies([raw.SparseApplyMomentum(var, momentum, rate, grad, indices, rate)]):
            return var.read_value(), momentum.read_value()

    assert_tiers_agree(step, [floats(6, *row_shape), i32(4, 0, 4, 2, 4, 0)], hidden=1, runs=2)
    assert outcome("compile", step, [floats(2, *row_shape), i32(0, 5)]) is tf.errors.InvalidArgumentError
