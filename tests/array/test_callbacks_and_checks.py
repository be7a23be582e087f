"""Python callbacks, printing, run-time checks, nests and specs."""

import collections
import sys

import numpy as np
import pytest

import eddyflow.v1 as tf

nest = tf.contrib.framework.nest


def run(fetches, feeds=None):
    with tf.Session() as session:
        return session.run(fetches, feeds)


def test_a_callback_may_change_its_arguments():
    def clear(values):
        values[:] = 0
        return values

    x = tf.constant([1, 2])
    assert run(tf.py_func(clear, [x], tf.int32) + x).tolist() == [1, 2]


def test_an_error_in_a_callback_keeps_its_cause():
    with pytest.raises(tf.errors.UnknownError) as caught:
        run(tf.py_func(lambda: {}["missing"], [], tf.int32))
    assert isinstance(caught.value.__cause__, KeyError)


@pytest.mark.parametrize("result", [1.5, None, (np.int32(1), np.int32(2))])
def test_a_callback_must_return_what_was_declared(result):
    with pytest.raises(tf.errors.InvalidArgumentError, match="declared"):
        run(tf.py_func(lambda: result, [], tf.int32))


def test_py_function_takes_numpy_and_tensor_code():
    assert run(tf.py_function(lambda text: len(text.numpy()), ["abc"], tf.int32)) == 3
    assert run(tf.py_function(lambda x: tf.reduce_sum(x) + 1, [[1.0, 2.0]], tf.float32)) == 4


def test_print_stops_after_first_n(capsys):
    printed = tf.Print(1, [[[1.5, 2, 3], [4, 5, 6]], "a"], "x:", first_n=2, summarize=4)
    with tf.Session() as session:
        assert [session.run(printed) for _ in range(3)] == [1, 1, 1]
    assert capsys.readouterr().err == "x:[[1.5 2 3][4...]...][a]\n" * 2


def test_print_shows_structures(capsys):
    run(tf.print("at", {"k": tf.range(10)}, tf.eye(2), output_stream=sys.stdout, summarize=2))
    assert capsys.readouterr().out == "at {'k': [0 1 ... 8 9]} [[1 0]\n [0 1]]\n"


@pytest.mark.parametrize(
    "build, good, bad",
    [
        (lambda x: tf.assert_equal(x, 1.0), [1, 1], [1, 2]),
        (lambda x: tf.assert_positive(x), [1], [0]),
        (lambda x: tf.assert_near(x, 1.0, atol=0.1), [1.05], [1.2]),
        (lambda x: tf.assert_rank_in(x, [0, 2]), [[1]], [1]),
        (lambda x: tf.debugging.assert_shapes([(x, (..., "N", "N"))]), [[1]], [[1, 2]]),
        (lambda x: tf.ensure_shape(x, [None, 2]), [[1, 2]], [1, 2]),
        (lambda x: tf.check_numerics(x, "x"), [1], [np.inf]),
        (lambda x: tf.Assert(tf.is_non_decreasing(x), [x]), [1, 1], [2, 1]),
    ],
)
def test_a_check_fails_only_on_bad_values(build, good, bad):
    x = tf.placeholder(tf.float32)
    check = build(x)
    run(check, {x: good})
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(check, {x: bad})


def test_a_check_that_cannot_hold_fails_at_once():
    with pytest.raises(tf.errors.InvalidArgumentError, match="sizes"):
        tf.assert_less([1, 5], 2, message="sizes")
    with pytest.raises(ValueError, match="rank"):
        tf.assert_rank([1], 2)


def test_added_checks_name_the_first_bad_tensor():
    x = tf.placeholder(tf.float32)
    tf.exp(tf.log(x, name="culprit"))
    with pytest.raises(tf.errors.InvalidArgumentError, match="culprit:0 : Tensor had NaN"):
        run(tf.add_check_numerics_ops(), {x: -1})


def test_nest_paths_and_shallow_maps():
    pair = collections.namedtuple("Pair", "a b")
    assert nest.flatten_with_joined_string_paths({"k": pair(1, [2])}) == [("k/a", 1), ("k/b/0", 2)]
    assert nest.map_structure_up_to(pair(0, 0), len, pair([1, 2], [])) == pair(2, 0)
    with pytest.raises(TypeError):
        nest.flatten_up_to([0, 0], (1, 2))


def test_nest_expands_composites_on_request():
    sparse = tf.SparseTensor([[0]], [1], [2])
    assert nest.flatten([sparse]) == [sparse]
    (copy,) = nest.map_structure(tf.identity, [sparse], expand_composites=True)
    assert copy.values.op.inputs[0] is sparse.values


def test_specs():
    device = tf.DeviceSpec.from_string("/job:a/gpu:0").make_merged_spec(tf.DeviceSpec(task=2))
    assert device.to_string() == "/job:a/task:2/device:GPU:0"
    assert tf.TensorSpec([None, 2]).is_compatible_with(tf.zeros([3, 2]))
    assert not tf.TensorSpec([None, 2]).is_compatible_with(tf.zeros([3, 2], tf.int32))
