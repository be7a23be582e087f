import numpy as np
import pytest
from engine_helpers import repeat

import eddyflow.v1 as tf


def array(size=2, **options):
    return tf.TensorArray(tf.float32, size, **options)


@pytest.mark.parametrize(
    "build, wanted",
    [
        (lambda: array().write(1, 5).write(0, 4).stack(), [4, 5]),
        (lambda: array().write(0, 4).stack(), [4, 0]),
        (lambda: array().write(0, [4]).concat(), [4, 0]),
        (lambda: array(element_shape=[2]).read(1), [0, 0]),
        (lambda: array(0, element_shape=[2]).stack(), np.zeros([0, 2])),
        (lambda: array(0, element_shape=[1, 2]).concat(), np.zeros([0, 2])),
        (lambda: array(0, dynamic_size=True).write(2, 1).stack(), [0, 0, 1]),
        (lambda: array(0, dynamic_size=True).unstack([1, 2, 3]).size(), 3),
        (lambda: array(3).unstack([1, 2]).identity().stack(), [1, 2, 0]),
        (lambda: array().scatter([1, 0], [[1], [2]]).gather([0]), [[2]]),
        (lambda: array(infer_shape=False).write(0, [1]).write(1, [2, 3]).concat(), [1, 2, 3]),
        (lambda: array().split([1, 2, 3], [1, 2]).read(1), [2, 3]),
        (lambda: array(None, flow=array().write(1, 7).flow).read(1), 7),
        (lambda: array().write(0, 1).flow, 0),
        (lambda: tf.TensorArray(tf.string, 1).write(0, "a").stack(), [b"a"]),
        (
            lambda: tf.cond([False], lambda: array(1).unstack([[1]]), lambda: array().unstack([[1, 2]] * 2)).stack(),
            [[1, 2], [1, 2]],
        ),
    ],
)
def test_values(run, build, wanted):
    found = run(build())
    assert np.shape(found) == np.shape(wanted) and found.tolist() == np.array(wanted).tolist()


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: array(-1).size(), "negative"),
        (lambda: array().write(2, 1).size(), "cannot grow"),
        (lambda: array().write(-1, 1).stack(), "index -1"),
        (lambda: array().write(0, 1).write(0, 1).flow, "already been written"),
        (lambda: array().write(0, 1).read(2), "index 2"),
        (lambda: array().read(0), "not yet been written"),
        (lambda: array().unstack([1, 2, 3]).stack(), "cannot grow"),
        (lambda: array(infer_shape=False).write(0, [1]).write(1, [2, 3]).stack(), "one shape"),
        (lambda: array().split([1, 2, 3], [1, 1]).stack(), "add up"),
        (lambda: array().split([1, 2, 3], [4, -1]).stack(), "add up"),
        (lambda: array(3).split([1, 2], [1, 1]).stack(), "each item"),
        (lambda: array().scatter(tf.placeholder_with_default([0], [None]), [1, 2]).stack(), "out of bounds"),
    ],
)
def test_faults_when_run(run, build, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        run(build())


@pytest.mark.parametrize(
    "build, error",
    [
        (lambda: array(None), ValueError),
        (lambda: array([2]), ValueError),
        (lambda: array().read(0.5), TypeError),
        (lambda: array().read([0]), ValueError),
        (lambda: array().write(0, tf.constant(1)), ValueError),
        (lambda: array().write(0, [1]).write(1, [1, 2]), ValueError),
        (lambda: array().scatter([0], [1, 2]), ValueError),
    ],
)
def test_faults_when_built(build, error):
    with pytest.raises(error):
        build()


def test_an_item_is_read_twice_only_if_it_is_not_cleared(run):
    kept, cleared = array(clear_after_read=False).write(0, 1), array().write(0, 1)
    assert run([kept.read(0), kept.read(0)]) == [1, 1]
    first = cleared.read(0)
    assert [run(first), run(first)] == [1, 1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="twice"):
        run([first, cleared.read(0)])


def test_static_shapes():
    filled = repeat(2, lambda i, items: items.write(i, [1, 2, 3]), array())[1]
    assert filled.read(0).shape == [3] and filled.stack().shape.as_list() == [None, 3]
    assert array().split([1, 2, 3, 4], [2, 2]).read(0).shape == [2]
    assert array(infer_shape=False).write(0, [1]).read(0).shape.rank is None


def test_an_older_version_keeps_its_items(run):
    start = array().write(0, 1)
    assert np.array(run([start.write(1, 2).stack(), start.write(1, 3).stack(), start.stack()])).tolist() == [
        [1, 2],
        [1, 3],
        [1, 0],
    ]


def test_a_control_edge_cannot_show_another_versions_write():
    start = array()
    written = start.write(0, 1)
    with tf.control_dependencies([written.flow]):
        written.write(1, 2).stack()
        with pytest.raises(ValueError, match="array that the write returned"):
            start.read(0)
