"""Arguments at the edges: large sizes, types that follow from the op, axes out of range, shapes that must agree."""

import tracemalloc

import numpy as np
import pytest

import eddyflow.v1 as tf
from eddyflow.ops.sampling import random as random_ops

LARGE = 2**32 + 3


def run(fetches, feeds=None):
    with tf.Session() as session:
        return session.run(fetches, feeds)


@pytest.mark.parametrize("shape", [[LARGE, 2], tf.TensorShape([LARGE, 2]), np.array([LARGE, 2])], ids=repr)
@pytest.mark.parametrize(
    "make", [tf.zeros, tf.random_uniform, tf.ones_initializer(), lambda shape: tf.broadcast_to(1.0, shape)]
)
def test_large_sizes_do_not_wrap(make, shape):
    assert make(shape).shape.as_list() == [LARGE, 2]


def test_a_size_too_large_for_int32_is_not_given_as_one():
    x = tf.placeholder(tf.float32, [LARGE])
    assert tf.get_static_value(tf.shape(x)) is tf.get_static_value(tf.size(x)) is None
    assert tf.get_static_value(tf.size(x, out_type=tf.int64)) == LARGE
    with pytest.raises(ValueError, match="too large"):
        tf.convert_to_tensor(x.shape, tf.int32)


def test_a_list_of_tensors_takes_the_type_that_is_wanted():
    whole = tf.constant(2)
    assert run(tf.constant([0.5, 0.5]) + [whole, 3]).tolist() == [2.5, 3.5]
    assert run(tf.add(tf.ones([1, 2], tf.float64), [[whole, tf.constant(0.5)]])).tolist() == [[3, 1.5]]
    with pytest.raises(TypeError):
        tf.reshape(tf.ones([4]), [whole, whole / 1])


@pytest.mark.parametrize(
    "along",
    [
        lambda x, axis: tf.sort(x, axis),
        lambda x, axis: tf.nn.log_softmax(x, axis),
        lambda x, axis: tf.signal.fftshift(x, [axis]),
        lambda x, axis: tf.tensordot(x, x, [[axis], [axis]]),
    ],
)
def test_axes_are_checked_when_the_rank_is_unknown(along):
    x, value = tf.placeholder(tf.float32), np.float32([[3, 1], [2, 5]])
    np.testing.assert_allclose(run(along(x, -2), {x: value}), run(along(tf.constant(value), 0)))
    for axis in (2, -3):
        with pytest.raises(tf.errors.InvalidArgumentError, match="axis_in_range"):
            run(along(x, axis), {x: value})


def test_confusion_matrix_pairs_only_equal_shapes():
    labels = tf.placeholder(tf.int32)
    assert run(tf.confusion_matrix(labels, [1, 1]), {labels: [[0], [1]]}).tolist() == [[0, 1], [0, 1]]
    with pytest.raises(ValueError):
        tf.confusion_matrix(np.zeros((2, 3)), np.zeros((3, 2)))


def test_a_resizable_variable_keeps_to_its_declared_shape(tier):
    rows = tf.Variable(np.zeros((1, 2), np.float32), shape=[None, 2], use_resource=True)
    value = tf.placeholder(tf.float32)
    with tf.Session() as session:
        for _ in range(2):
            session.run(rows.initializer)
            session.run(rows.assign(tf.concat([rows, [[1, 2]]], 0)))
            assert session.run(rows).tolist() == [[0, 0], [1, 2]]
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(rows.assign(value), {value: np.ones((2, 3))})


def test_a_tensor_proto_holds_only_the_values_given():
    proto = tf.make_tensor_proto(1.5, shape=[2, 3])
    assert list(proto.float_val) == [1.5]
    assert tf.make_ndarray(proto).tolist() == [[1.5] * 3] * 2
    assert list(tf.make_tensor_proto(np.uint16([1, 2])).int_val) == [1, 2]
    assert tf.make_tensor_proto([1, 2], tf.quint8).dtype == tf.quint8.as_datatype_enum


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64])
@pytest.mark.parametrize("draw", [tf.random_uniform, tf.random_normal, tf.truncated_normal])
def test_drawing_in_parts_changes_no_number(draw, dtype, monkeypatch):
    monkeypatch.setenv("EDDYFLOW_MODE", "interpret")
    numbers = draw([67], dtype=dtype, seed=3)
    whole = run(numbers)
    monkeypatch.setattr(random_ops, "_PART", 8)
    np.testing.assert_array_equal(run(numbers), whole)


@pytest.mark.parametrize("initializer", ["glorot_uniform", "random_normal", "truncated_normal"])
def test_an_initializer_holds_at_most_two_copies(initializer, monkeypatch):
    monkeypatch.setenv("EDDYFLOW_MODE", "interpret")
    table = tf.get_variable("table", [16000, 128], initializer=getattr(tf.initializers, initializer)())
    with tf.Session() as session:
        tracemalloc.start()
        session.run(table.initializer)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2.3 * 16000 * 128 * 4


def test_generated_functions_take_attributes_in_tensorflows_order():
    from eddyflow.v1.python.ops import gen_nn_ops

    image = np.arange(4.0).reshape(1, 2, 2, 1)
    assert run(gen_nn_ops.max_pool(image, [1, 2, 2, 1], [1, 1, 1, 1], "VALID")).item() == 3
    assert run(gen_nn_ops.conv2d(image, np.ones((2, 2, 1, 1)), [1] * 4, "VALID", True, [], "NHWC")).item() == 6


def test_roll_takes_one_shift_for_each_axis(tier):
    shift = tf.placeholder(tf.int32)
    with pytest.raises(tf.errors.InvalidArgumentError, match="same size"):
        run(tf.roll([[1, 2], [3, 4]], shift, [0, 1]), {shift: [1]})


def test_smart_case_builds_only_what_can_run():
    x = tf.placeholder(tf.int32, [])
    pairs = [(x > 1, lambda: x), (tf.constant(False), pytest.fail), (True, lambda: -x)]
    assert run(tf.contrib.framework.smart_case(pairs, pytest.fail), {x: 1}) == -1


@pytest.mark.parametrize("bits", [16, 32])
def test_byte_order_is_big_endian_unless_marked(bits):
    texts = [
        text.encode(f"utf-{bits}-{order}") for text, order in [("a€", "be"), ("\ufeffa€", "be"), ("\ufeffa€", "le")]
    ]
    assert run(tf.strings.unicode_transcode(texts, f"UTF-{bits}", "UTF-8")).tolist() == ["a€".encode()] * 3


def test_compact_diagonals_are_three():
    with pytest.raises(ValueError):
        tf.linalg.tridiagonal_solve(np.ones((4, 5)), np.ones((5, 1)))


def test_glimpse_is_centred_whatever_the_noise():
    image = np.arange(1.0, 10, dtype="f").reshape(1, 3, 3, 1)
    glimpse = tf.compat.v2.image.extract_glimpse(image, [2, 2], [[0, 0]], False, False, noise="zero")
    assert run(glimpse).ravel().tolist() == [0, 0, 0, 1]


def test_saver_without_variables_writes_the_graph(tmp_path):
    tf.constant(3, name="x")
    with tf.Session() as session:
        assert tf.train.Saver(allow_empty=True).save(session, str(tmp_path / "model")) is None
    with tf.Graph().as_default():
        tf.train.import_meta_graph(str(tmp_path / "model.meta"))
        assert run("x:0") == 3


@pytest.mark.parametrize(
    "make",
    [
        lambda: tf.linalg.tridiagonal_solve(np.ones((4, 7)), np.ones(4), "matrix"),
        lambda: tf.linalg.tridiagonal_solve([np.ones(4), np.ones(4), np.ones(6)], np.ones(4), "sequence"),
        lambda: tf.batch_to_space_nd(tf.ones([1, 2, 2, 1]), [-1, 1], [[0, 0], [0, 0]]),
    ],
)
def test_sizes_that_do_not_fit_are_refused(make):
    with pytest.raises(ValueError):
        make()


def test_an_empty_tridiagonal_system():
    assert run(tf.linalg.tridiagonal_solve(np.ones((3, 0)), np.ones((0, 2)))).shape == (0, 2)


def test_a_constant_initializer_of_version_2_does_not_repeat_its_last_value():
    assert run(tf.compat.v2.constant_initializer([1, 2, 3, 4])([2, 2])).tolist() == [[1, 2], [3, 4]]
    with pytest.raises(TypeError, match="do not fill"):
        tf.compat.v2.constant_initializer([1, 2, 3])([2, 2])


def test_an_operand_that_cannot_be_a_tensor_may_have_its_own_operator():
    class Doubler:
        def __rmul__(self, other):
            return other * 2

    assert run(tf.constant(3) * Doubler()) == 6
    with pytest.raises(TypeError, match="int32"):
        tf.constant(3) * 0.5


def test_one_unknown_size_of_a_sparse_reshape_follows_from_the_others():
    size = tf.placeholder(tf.int64, [])
    assert tf.sparse.reshape(tf.SparseTensor([[0, 0, 0]], [1], [2, 3, 4]), [2, size]).shape.as_list() == [2, 12]


def test_raw_ops_take_the_names_that_their_arguments_have_in_python():
    ops = tf.raw_ops
    assert run([ops.Any(input=[False, True], axis=0), ops.Select(condition=False, x=1, y=2)]) == [True, 2]
    assert ops.Squeeze(input=ops.ExpandDims(input=[[1, 2]], axis=2), axis=[0]).shape.as_list() == [2, 1]


def test_a_negative_row_of_an_inplace_op_counts_from_the_end():
    assert run(tf.raw_ops.InplaceAdd(x=[[0], [0]], i=[-1], v=[[5]])).tolist() == [[0], [5]]


def test_the_second_version_of_control_flow():
    from eddyflow.v1.python.ops import cond_v2, while_v2

    (limited,) = while_v2.while_loop(lambda i: i < 9, lambda i: [i + 1], [0], None, 1, 4)
    assert run(cond_v2.cond_v2(limited > 3, lambda: [limited], lambda: [-limited])) == [4]


@pytest.mark.parametrize(
    ("rows", "inner_shape", "shape"),
    [([], None, [0]), ([[]], None, [1, None]), ([], (0, 5), [0, 5]), ([[1, 2], [3, 4]], (2, 2), [2, 2])],
)
def test_the_shape_of_a_ragged_constant_with_no_ragged_axis(rows, inner_shape, shape):
    assert tf.ragged.constant(rows, inner_shape=inner_shape).shape.as_list() == shape


def test_an_infinite_logit_leaves_its_row_of_sparsemax_undefined():
    found = run(tf.contrib.sparsemax.sparsemax([[0, np.inf, 0], [0, -np.inf, 0]]))
    np.testing.assert_array_equal(found, [[np.nan] * 3, [0.5, 0, 0.5]])


def test_a_loop_or_a_branch_may_have_an_empty_name():
    count = tf.while_loop(lambda i: i < 3, lambda i: i + 1, [0], name="")
    assert run(tf.cond(count > 2, lambda: count, lambda: 0, name="")) == 3


def test_an_exclusive_smart_case_builds_no_branch_that_cannot_be_taken():
    pairs = [(False, pytest.fail), (tf.constant(3) < 1, pytest.fail)]
    assert run(tf.contrib.framework.smart_case(pairs, default=lambda: tf.constant(7), exclusive=True)) == 7


def test_a_named_call_of_a_defun_has_outputs_of_that_name():
    from eddyflow.v1.python.framework.function import Defun

    Defun()(lambda x: (x + 1, x * 5))(2, name="both")
    assert run(["both:0", "both:1"]) == [3, 10]


def test_a_safe_lookup_of_sparse_ids_whose_rank_is_unknown():
    ids = tf.SparseTensor([[0, 0]], [1], tf.placeholder_with_default(np.int64([2, 1]), None))
    assert run(tf.nn.safe_embedding_lookup_sparse(tf.constant([[1.0], [5.0]]), ids)).tolist() == [[5], [0]]
