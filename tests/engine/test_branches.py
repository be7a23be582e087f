import collections

import pytest

import eddyflow.v1 as tf


@pytest.mark.parametrize(
    "result, strict, wanted",
    [
        (1, False, 1),
        ([1], False, 1),
        ([[1]], False, 1),
        ([1], True, [1]),
        ((1, 2), False, (1, 2)),
        ({"a": 1}, False, {"a": 1}),
    ],
)
def test_the_result_has_tensorflows_structure(run, result, strict, wanted):
    found = run(tf.cond(tf.constant(True), lambda: result, lambda: result, strict))
    tf.nest.assert_same_structure(found, wanted)
    assert found == wanted


def test_an_op_as_a_result_runs_and_gives_the_predicate(run):
    v, taken = tf.Variable(0), tf.placeholder(tf.bool)
    result = tf.cond(taken, lambda: v.assign(5).op, tf.no_op)
    assert [run([result, v], {taken: value}) for value in (True, False)] == [[True, 5], [False, 0]]


def test_the_static_shape_is_what_both_branches_share():
    def shape(first, second):
        return tf.cond(tf.constant(True), lambda: tf.ones(first), lambda: tf.ones(second)).shape

    assert shape([2, 3], [4, 3]).as_list() == [None, 3] and shape([2], []).rank is None


def rows(*dense_shape):
    return tf.IndexedSlices(tf.ones([1]), tf.constant([0]), *dense_shape)


@pytest.mark.parametrize(
    "error, predicate, if_true, if_false",
    [
        (TypeError, True, lambda: 1, lambda: 2),
        (TypeError, [1], lambda: 1, lambda: 2),
        (ValueError, [True, False], lambda: 1, lambda: 2),
        (ValueError, [True], lambda: 1, lambda: 2.0),
        (ValueError, [True], lambda: None, lambda: None),
        (ValueError, [True], lambda: (1, 2), lambda: (1, 2, 3)),
        (ValueError, [True], rows, lambda: rows(tf.constant([3]))),
        (TypeError, [True], lambda: 1, 2),
    ],
)
def test_a_cond_that_cannot_work_is_refused(error, predicate, if_true, if_false):
    with pytest.raises(error):
        tf.cond(predicate, if_true, if_false)


def test_a_predicate_of_unknown_shape_is_checked_when_it_runs(run):
    taken = tf.placeholder(tf.bool)
    with pytest.raises(tf.errors.InvalidArgumentError, match="shape"):
        run(tf.cond(taken, lambda: 1, lambda: 2), {taken: [True, False]})


@pytest.fixture
def leaky_cond():
    """A predicate, a cond, and a tensor from inside its true branch."""
    taken, inner = tf.placeholder(tf.bool, []), []

    def if_true():
        inner.append(tf.constant(2) + 1)
        return inner[0] * 2

    return taken, tf.cond(taken, if_true, lambda: 0), inner[0]


def test_a_branchs_tensor_has_a_value_outside_only_if_taken(run, leaky_cond):
    taken, _, inner = leaky_cond
    assert run(inner + 1, {taken: True}) == 4
    with pytest.raises(tf.errors.InvalidArgumentError, match="not taken"):
        run(inner + 1, {taken: False})


def test_a_branchs_tensor_can_be_fed_but_not_fetched(run, leaky_cond):
    taken, result, inner = leaky_cond
    assert run(result, {taken: True, inner: 5}) == 10
    with pytest.raises(ValueError, match="not fetchable"):
        run(inner, {taken: True})


def test_case_takes_the_first_true_predicate(run):
    x = tf.placeholder(tf.int32, [])
    pairs = [(x > 5, lambda: 1), (x > 2, lambda: 2)]
    assert [run(tf.case(pairs, lambda: 3), {x: value}) for value in (9, 4, 0)] == [1, 2, 3]
    with pytest.raises(tf.errors.InvalidArgumentError, match="More than one"):
        run(tf.case(pairs, lambda: 3, exclusive=True), {x: 9})
    with pytest.raises(tf.errors.InvalidArgumentError, match="no default"):
        run(tf.case(pairs), {x: 0})


def test_case_orders_a_dict_by_name(run):
    assert run(tf.case({tf.constant(True, name="b"): lambda: 1, tf.constant(True, name="a"): lambda: 2})) == 2


def test_a_case_of_one_op_still_checks_its_predicate(run):
    taken = tf.placeholder(tf.bool, [])
    only = tf.case([(taken, tf.no_op)])
    assert run(only, {taken: True}) is None
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(only, {taken: False})


def test_switch_case_falls_back_on_its_default_or_last_branch(run):
    index, branches = tf.placeholder(tf.int32, []), [lambda k=k: [k] for k in range(5)]
    chosen = [tf.switch_case(index, branches), tf.switch_case(index, dict(enumerate(branches)), lambda: [9])]
    assert [run(chosen, {index: k}) for k in (0, 3, 5, -1)] == [[[0], [0]], [[3], [3]], [[4], [9]], [[4], [9]]]
    with pytest.raises(ValueError, match="numbered"):
        tf.switch_case(index, {0: branches[0], 2: branches[1]})


def test_a_named_tuple_of_one_is_unpacked_unless_strict(run):
    single = collections.namedtuple("Single", "a")
    results = [
        tf.cond(tf.constant(True), lambda: single(tf.constant(1)), lambda: single(tf.constant(3)), strict=strict)
        for strict in (False, True)
    ]
    assert run(results) == [1, single(1)]


def test_rows_with_indices_of_two_types(run):
    rows = [tf.IndexedSlices(tf.constant([k]), tf.constant([k], kind)) for k, kind in enumerate([tf.int32, tf.int64])]
    indices = run(tf.cond(tf.constant(True), lambda: rows[0], lambda: rows[1]).indices)
    assert indices.dtype == "int64" and indices.tolist() == [0]
