import collections

import numpy as np
import pytest
from engine_helpers import repeat

import eddyflow
import eddyflow.v1 as tf

Pair = collections.namedtuple("Pair", "a b")


@pytest.mark.parametrize(
    "body, state, options, wanted",
    [
        (lambda i: i + 1, [0], {}, 3),
        (lambda i: (i + 1,), [0], {}, 3),
        (lambda i: i + 1, (0,), {"return_same_structure": True}, [3]),
        (lambda i: i + 1, [0], {"maximum_iterations": 2}, 2),
        (lambda i, j: (i + 1, j), [0, 7], {}, (3, 7)),
        (lambda i, j: Pair(i + 1, j), Pair(0, 7), {}, Pair(3, 7)),
        (lambda i, j: [i + 1, {"k": j["k"] + b"!"}], [0, {"k": "a"}], {}, [3, {"k": b"a!!!"}]),
        (lambda p: [Pair(p.a + 1, p.b)], [Pair(0, 7)], {}, [Pair(3, 7)]),
        (lambda p: Pair(p.a + 1, p.b), [Pair(0, 7)], {"maximum_iterations": 9}, Pair(3, 7)),
        (lambda d: {"k": d["k"] + 1}, [{"k": 0}], {"maximum_iterations": np.int64(0)}, {"k": 0}),
    ],
)
def test_the_result_has_tensorflows_structure(run, body, state, options, wanted):
    found = run(tf.while_loop(lambda *state: tf.nest.flatten(state)[0] < 3, body, state, **options))
    tf.nest.assert_same_structure(found, wanted)
    assert found == wanted


@pytest.mark.parametrize(
    "error, cond, body, state",
    [
        (ValueError, lambda: True, lambda: [], []),
        (TypeError, lambda i: i, lambda i: i, [0]),
        (ValueError, lambda i: [True, True], lambda i: i, [0]),
        (ValueError, lambda i, j: True, lambda i, j: [i], [0, 0]),
        (TypeError, lambda i: True, lambda i: tf.cast(i, tf.float32), [0]),
        (ValueError, lambda i: True, lambda i: i[None], [0]),
    ],
)
def test_a_loop_that_cannot_work_is_refused(error, cond, body, state):
    with pytest.raises(error):
        tf.while_loop(cond, body, state)


def test_a_body_may_use_what_the_condition_computed(run):
    gaps = []

    def going(x):
        gaps.append(10 - x)
        return gaps[0] > 1

    assert run(tf.while_loop(going, lambda x: x + gaps[0] // 2, [0])) == 9


def test_declared_invariants_set_the_static_shapes():
    def shapes(invariant):
        return tf.while_loop(lambda _: False, lambda x: x, [tf.ones([2])], [invariant]).shape

    assert shapes(tf.TensorShape([None])).as_list() == [None]
    assert shapes(tf.TensorShape(None)).rank is None
    assert shapes(None) == [2]
    with pytest.raises(ValueError, match="does not fit"):
        shapes(tf.TensorShape([3]))
    with pytest.raises(ValueError, match=r"declare it as TensorShape\(\[None\]\)"):
        tf.while_loop(lambda x: True, lambda x: tf.tile(x, [2]), [tf.ones([2])], [tf.TensorShape([2])])


def test_a_declared_unknown_rank_may_change(run):
    grown = tf.while_loop(lambda x: tf.rank(x) < 3, lambda x: tf.stack([x, x]), [1.0], [tf.TensorShape(None)])
    np.testing.assert_array_equal(run(grown), np.ones([2, 2, 2]))


def test_a_body_is_traced_again_only_while_shapes_change(run):
    traces = []

    def step(i, rows, same):
        traces.append(rows.shape.as_list())
        weight = tf.get_variable("weight", initializer=2.0)
        row = tf.multiply(rows[-1:], weight + tf.Variable(0.0, name="bias"), name="row")
        tf.add_to_collection("rows", row)
        return tf.concat([rows, row], 0), same

    _, rows, same = repeat(3, step, tf.ones([1, 2]), tf.ones([4]))
    assert traces == [[1, 2], [None, 2]] and rows.shape.as_list() == [None, 2] and same.shape == [4]
    assert [row.name for row in tf.get_collection("rows")] == ["while/row:0"]
    assert len(tf.global_variables()) == 2
    np.testing.assert_array_equal(run(rows)[:, 0], [1, 2, 4, 8])


def test_a_tensor_from_a_dropped_trace_is_refused(run):
    seen = []

    def step(i, x):
        seen.append(tf.size(x))
        return tf.tile(x, [2])

    repeat(3, step, tf.ones([1]))
    assert run(eddyflow.history(seen[-1])).tolist() == [1, 2, 4]
    for use in (eddyflow.history, tf.identity):
        with pytest.raises(ValueError, match="left over from a first call"):
            use(seen[0])


def test_a_body_that_raises_leaves_the_graph_usable(run):
    x = tf.constant(1)
    with pytest.raises(ZeroDivisionError):
        repeat(3, lambda i, y: (y + x) * (1 // 0), 0)
    assert run(repeat(3, lambda i, y: y + x, 0)[1]) == 3
    assert "While" in {node.op for node in x.graph.as_graph_def().node}


def test_sparse_values_are_loop_variables(run):
    sparse = tf.SparseTensor([[0, 1]], [2.0], [1, 3])
    rows = tf.IndexedSlices(tf.ones([1, 2]), tf.constant([1]), tf.constant([3, 2]))
    _, sparse, rows = run(
        repeat(
            2,
            lambda i, s, r: (tf.sparse.concat(0, [s, s]), tf.IndexedSlices(r.values * 2, r.indices, r.dense_shape)),
            sparse,
            rows,
        )
    )
    assert sparse.indices.tolist() == [[k, 1] for k in range(4)] and sparse.dense_shape.tolist() == [4, 3]
    assert (rows.values.tolist(), rows.indices.tolist(), rows.dense_shape.tolist()) == ([[4, 4]], [1], [3, 2])


def test_a_variable_made_in_a_body_is_made_once_outside(run):
    def step(i, total):
        return total + tf.get_variable("w", initializer=2.0, regularizer=lambda w: w * w)

    total = repeat(3, step, 0.0)[1]
    assert run([total, tf.losses.get_regularization_loss()]) == [6, 4]


def test_an_initial_value_cannot_depend_on_a_loop_variable():
    with pytest.raises(ValueError, match="moving"):
        repeat(3, lambda i: tf.Variable(i + 1, name="moving"))


def test_an_initializer_may_read_an_uninitialised_variable(session):
    second = tf.Variable(tf.Variable(3.0) * 2)
    session.run(second.initializer)
    assert session.run(second) == 6


def test_a_slice_assign_broadcasts(run):
    v = tf.Variable(tf.zeros([3, 2]))
    assert run(v[1:].assign([1.0, 2.0])).tolist() == [[0, 0], [1, 2], [1, 2]]


def test_a_counter_picks_a_variable_by_its_name(run):
    def step(j, x):
        return x * tf.get_variable(f"scale{eddyflow.index(j, 3)}", initializer=2.0)

    y = repeat(2, step, 1.0)[1]
    value, gradient = run([y, tf.convert_to_tensor(tf.gradients(y, tf.trainable_variables())[0])])
    assert (value, gradient.tolist()) == (4, [2, 2, 0])
    with pytest.raises(ValueError, match="eddyflow.index"):
        repeat(2, lambda j: tf.get_variable(f"plain{j}", []))


def test_history_stacks_each_loop_around_a_tensor(run):
    inner = []

    def cell(i, j):
        inner.append(10 * i + j)
        return []

    repeat(2, lambda i: repeat(3, lambda j: cell(i, j))[1:])
    assert run(eddyflow.history(inner[0])).tolist() == [[0, 1, 2], [10, 11, 12]]
    with pytest.raises(ValueError, match="eddyflow.history"):
        run(inner[0])
    with pytest.raises(ValueError, match="eddyflow.history"):
        inner[0] + 1
    with pytest.raises(ValueError, match="may not be fed"):
        run(tf.constant(0), {inner[0]: 1})
    with pytest.raises(ValueError, match="no history"):
        eddyflow.history(tf.constant(0))


def test_history_holds_zeros_where_a_branch_was_not_taken(run):
    inner = []

    def odd(i):
        inner.append(i * 2)
        return 0

    repeat(4, lambda i, _: tf.cond(i % 2 > 0, lambda: odd(i), lambda: 0), 0)
    assert run(eddyflow.history(inner[0])).tolist() == [0, 2, 0, 6]


def test_an_error_names_the_line_and_each_iteration(run):
    table = tf.range(7)
    total = repeat(5, lambda i, x: repeat(3, lambda j, y: y + tf.gather(table, 3 * i + j), x)[1], 0)[1]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)7.*test_loops.py:\d+.*iteration 2.*iteration 1"):
        run(total)


ROWS = np.array([1, 2, 3], np.int32)


@pytest.mark.parametrize(
    "build, wanted",
    [
        (lambda: tf.map_fn(lambda x: x * x, ROWS), [1, 4, 9]),
        (lambda: tf.map_fn(lambda x: x[0] * x[1], (ROWS, ROWS + 1), tf.int32), [2, 6, 12]),
        (lambda: tf.map_fn(lambda x: (x, x > 1), ROWS, (tf.int32, tf.bool)), [[1, 2, 3], [0, 1, 1]]),
        (lambda: tf.map_fn(lambda x: x + "!", np.array(["a", "b"], object)), [b"a!", b"b!"]),
        (lambda: tf.map_fn(lambda x: [x, x], ROWS[:0], [tf.int32] * 2), [[], []]),
        (lambda: tf.vectorized_map(lambda x: x * 2, ROWS), [2, 4, 6]),
        (lambda: tf.scan(tf.add, ROWS), [1, 3, 6]),
        (lambda: tf.scan(tf.add, ROWS[:1]), [1]),
        (lambda: tf.scan(tf.add, ROWS, reverse=True), [6, 5, 3]),
        (lambda: tf.scan(tf.add, ROWS[:0], 0), []),
        (lambda: tf.scan(lambda a, x: (a[1], a[0] + x), ROWS, (0, 1)), [[1, 1, 3], [1, 3, 4]]),
        (lambda: tf.foldl(lambda a, x: a * 2 + x, ROWS), 11),
        (lambda: tf.foldr(lambda a, x: a * 2 + x, ROWS, 10), 97),
        (lambda: tf.foldl(lambda a, x: a.write(3 - x, x), ROWS, tf.TensorArray(tf.int32, 3)).stack(), [3, 2, 1]),
    ],
)
def test_functional_ops(run, build, wanted):
    assert np.array(run(build())).tolist() == wanted


def test_functional_ops_keep_static_shapes():
    known, unknown = tf.placeholder(tf.float32, [3, 2]), tf.placeholder(tf.float32, [None, 2])
    assert tf.map_fn(tf.reduce_sum, known).shape == [3]
    assert tf.map_fn(tf.add_n, [unknown, known], tf.float32).shape == [3, 2]
    assert tf.scan(tf.add, unknown).shape.as_list() == [None, 2]


@pytest.mark.parametrize("first_size", [None, 2])
@pytest.mark.parametrize("length", [1, 3])
def test_elems_of_different_lengths_are_an_error(run, first_size, length):
    a, b = tf.placeholder(tf.float32, [first_size]), tf.placeholder(tf.float32, [None])
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(tf.map_fn(tf.add_n, [a, b], tf.float32), {a: np.ones(2), b: np.ones(length)})


def test_map_fn_refuses_results_that_do_not_fit(run):
    with pytest.raises(ValueError, match="dtype"):
        tf.map_fn(tf.to_float, ROWS)
    with pytest.raises(tf.errors.InvalidArgumentError, match="one shape"):
        run(tf.map_fn(tf.range, ROWS))
