"""Ragged tensors against nested Python lists. The conformance program `ragged_basics` has TensorFlow's answers."""

import numpy as np
import pytest

import eddyflow.v1 as tf

ROWS = [[3, 1, 4, 1], [], [5, 9, 2], [6]]
DEEP = [[[1, 2], [3]], [], [[4], [], [5, 6, 7]]]


def evaluate(function, *lists):
    """`function` of fed ragged tensors, so that nothing is known while the graph is built."""
    values = [tf.ragged.constant_value(each, np.int32) for each in lists]
    fed = [tf.ragged.placeholder(tf.int32, value.ragged_rank, []) for value in values]
    with tf.Session() as session:
        result = session.run(function(*fed), dict(zip(fed, values)))
    return result.to_list() if isinstance(result, tf.ragged.RaggedTensorValue) else result.tolist()


def test_slices_are_pythons():
    for start in (None, -5, -1, 2):
        for stop in (None, -2, 0, 9):
            for step in (None, -2, 3):
                cut = slice(start, stop, step)
                assert evaluate(lambda x, cut=cut: x[cut, cut], ROWS) == [row[cut] for row in ROWS[cut]]


CASES = {
    "row": (lambda x: x[-1, 2], DEEP, [5, 6, 7]),
    "innermost": (lambda x: x[..., :1], DEEP, [[[1], [3]], [], [[4], [], [5]]]),
    "new axis": (lambda x: x[:, None, 3:], ROWS, [[[1]], [[]], [[]], [[]]]),
    "reverse": (lambda x: tf.reverse(x, [0, 1]), ROWS, [[6], [2, 9, 5], [], [1, 4, 1, 3]]),
    "by row": (lambda x: tf.constant([[[1]], [[2]], [[3]]]) * x, DEEP, [[[1, 2], [3]], [], [[12], [], [15, 18, 21]]]),
    "new rows": (lambda x: x[2:] + [[[0]], [[10]]], ROWS, [[[5, 9, 2], [6]], [[15, 19, 12], [16]]]),
    "sum down": (lambda x: tf.reduce_sum(x, 0), DEEP, [[5, 2], [3], [5, 6, 7]]),
    "sum across": (lambda x: tf.reduce_sum(x, [1, 2], keepdims=True), DEEP, [[[6]], [[0]], [[22]]]),
    "any": (lambda x: tf.reduce_any(x > 5, 1), ROWS, [False, False, True, True]),
    "segments": (lambda x: tf.unsorted_segment_max(x, [1, 1, 1, -1], 2), ROWS, [[], [5, 9, 4, 1]]),
    "gather": (lambda x: tf.gather(x, [[3], [1]]), ROWS, [[[6]], [[]]]),
    "as indices": (lambda x: tf.gather(tf.range(10) * 2, x), ROWS, [[6, 2, 8, 2], [], [10, 18, 4], [12]]),
    "within rows": (lambda x: tf.batch_gather(x, x[:, 1:2] % 2), ROWS, [[1], [], [9], []]),
    "mask": (lambda x: tf.boolean_mask(x, x > 4), DEEP, [5, 6, 7]),
    "where": (lambda x: tf.where(x > 3, x, -x), ROWS, [[-3, -1, 4, -1], [], [5, 9, -2], [6]]),
    "places": (lambda x: tf.where(x > 5), DEEP, [[2, 2, 1], [2, 2, 2]]),
    "concat": (lambda x: tf.concat([x[:1], x[:1] * 2], 2), DEEP, [[[1, 2, 2, 4], [3, 6]]]),
    "stack": (lambda x: tf.stack([x[:2], x[2:]], 1), ROWS, [[[3, 1, 4, 1], [5, 9, 2]], [[], [6]]]),
    "tile": (lambda x: tf.tile(x[:1], [2, 1, 2]), DEEP, [[[1, 2, 1, 2], [3, 3]]] * 2),
    "partitions": (lambda x: tf.ragged.stack_dynamic_partitions(x[0], [2, 0, 2, 0], 3), ROWS, [[1, 1], [], [3, 4]]),
    "padded and back": (lambda x: tf.RaggedTensor.from_tensor(x.to_tensor(-1), padding=-1), ROWS, ROWS),
    "text": (
        lambda x: tf.strings.reduce_join(tf.as_string(x), 1, separator="-"),
        ROWS,
        [b"3-1-4-1", b"", b"5-9-2", b"6"],
    ),
    "unicode": (lambda x: tf.strings.unicode_decode(tf.strings.unicode_encode(x, "UTF-8"), "UTF-8"), DEEP, DEEP),
    "ngrams": (lambda x: tf.strings.ngrams(tf.as_string(x), 3), ROWS, [[b"3 1 4", b"1 4 1"], [], [b"5 9 2"], []]),
    "loop": (
        lambda x: tf.while_loop(lambda r: tf.size(r) > 2, lambda r: [r[:, 1:]], [x], return_same_structure=True)[0],
        ROWS,
        [[1], [], [], []],
    ),
    "branch": (lambda x: tf.cond(x.nrows() > 3, lambda: x[3:], lambda: x), ROWS, [[6]]),
}


@pytest.mark.parametrize("name", CASES)
def test_function(name, tier):
    function, rows, expected = CASES[name]
    assert evaluate(function, rows) == expected


def test_padding_has_a_gradient(tier):
    values = tf.constant([1.0, 2.0, 3.0])
    padded = tf.RaggedTensor.from_row_lengths(values, [2, 0, 1]).to_tensor(7.0)
    (gradient,) = tf.gradients(tf.square(padded), values)
    assert tf.Session().run(tf.convert_to_tensor(gradient)).tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + x[::-1],
        lambda x: x + [1, 2],
        lambda x: tf.ragged.map_flat_values(tf.add, x, x[::-1]),
        lambda x: tf.RaggedTensor.from_row_splits(x.values, [0, 9]),
        lambda x: tf.RaggedTensor.from_value_rowids(x.values[:2], x.values[:2]),
        lambda x: tf.batch_gather(x, x),
    ],
)
def test_rows_that_do_not_fit_are_an_error(function):
    with pytest.raises(tf.errors.InvalidArgumentError):
        evaluate(function, ROWS)


def test_other_functions_say_what_to_do():
    with pytest.raises(TypeError, match="map_flat_values"):
        tf.nn.softmax(tf.ragged.constant([[1.0], []]))
