import collections

import numpy as np
import pytest
from engine_helpers import after, noted, repeat

import eddyflow.v1 as tf

Pair = collections.namedtuple("Pair", "a b")


def test_fetches_keep_their_structure(session):
    one = tf.constant(1, name="one")
    fetches = [one, ("one:0", "one"), Pair(one.op, {"k": [one]}), collections.OrderedDict(z=one, a=one)]
    for _ in range(2):
        found = session.run(fetches)
        assert found == [1, (1, None), Pair(None, {"k": [1]}), {"z": 1, "a": 1}]
        assert isinstance(found[0], np.int32) and isinstance(found[2], Pair) and list(found[3]) == ["z", "a"]
        assert [session.run(one), session.run([one]), session.run((one,)), session.run([])] == [1, [1], (1,), []]


@pytest.mark.parametrize(
    "fetch, error",
    [(None, TypeError), (1, TypeError), (np.ones(2), TypeError), ("missing:0", ValueError), ("Const:1", ValueError)],
)
def test_bad_fetches(session, fetch, error):
    with pytest.raises(error, match="Fetch argument"):
        session.run([tf.constant(1), fetch])


def test_keys_may_be_names_nests_and_any_tensor(run):
    a, b, v = tf.placeholder(tf.float32, name="a"), tf.constant(2.0), tf.Variable(3.0)
    looped = repeat(2, lambda i, x: x + b, a)[1]
    assert run(looped * v, {"a:0": 1}) == 15
    assert run(looped * v, {Pair(a, b): [1, 10], v: 2}) == 42
    assert run(looped * v, {looped: 7}) == 21


def test_sparse_values_are_fed_and_fetched(session):
    x = tf.sparse_placeholder(tf.float32)
    value = session.run(x, {x: tf.SparseTensorValue([[1]], [2.0], [3])})
    assert [part.tolist() for part in value] == [[[1]], [2], [3]]


@pytest.mark.parametrize(
    "value, error", [([1, 2, 3], ValueError), ([[1], [1, 2]], ValueError), ("ab", ValueError), (2**40, TypeError)]
)
def test_bad_values(session, value, error):
    x = tf.placeholder(tf.int32, [2])
    with pytest.raises(error):
        session.run(x, {x: value})


def test_bad_keys(session):
    x = tf.placeholder(tf.int32, name="x")
    for feeds in ({"x": 1}, {x: x}, [(x, 1)], {tf.Graph().create_op("NoOp", []): 1}):
        with pytest.raises(TypeError):
            session.run(x, feeds)


def test_fetches_and_feeds_share_no_storage_with_the_session(session):
    x, v, fixed = tf.placeholder(tf.float32, [500]), tf.Variable(tf.zeros([500])), tf.constant(np.ones(500))
    fed = np.ones(500, np.float32)
    for array in (*session.run([v.assign(x), v, x, fixed], {x: fed}), fed):
        assert array.sum() == 500
        array[:] = 7
    before = session.run(v)
    assert [array.sum() for array in (*session.run([v[0].assign(0.0), fixed]), before)] == [499, 500, 500]


def test_sessions_have_their_own_variables(session):
    v = tf.Variable(1, name="mine")
    session.run(v.initializer)
    with tf.Session() as other, pytest.raises(tf.errors.FailedPreconditionError, match="mine"):
        other.run(v + 1)


def test_make_callable(session):
    x = tf.placeholder(tf.int32, name="x")
    call = session.make_callable({"twice": x * 2}, ["x:0"])
    assert [call(1), call(2)] == [{"twice": 2}, {"twice": 4}]
    with pytest.raises(ValueError):
        session.make_callable("missing:0")


def test_default_sessions(tier):
    one = tf.constant(1)
    first, second = tf.InteractiveSession(), tf.InteractiveSession()
    first.close()
    assert tf.get_default_session() is second and one.eval() == 1
    second.close()
    with pytest.raises(ValueError, match="no default session"):
        one.eval()


@pytest.mark.parametrize("close", [tf.Session.close, lambda session: tf.Session.reset("")])
def test_a_closed_session_refuses_to_run(session, close):
    one = tf.constant(1)
    session.run(one)
    close(session)
    with pytest.raises(RuntimeError, match="closed"):
        session.run(one)


def test_a_partial_run_does_each_thing_once(session):
    a, b, log = tf.placeholder(tf.float32, []), tf.placeholder(tf.float32, []), []
    note = noted(log, a)
    drawn = after(note, a + tf.random_uniform([]))
    first, second = drawn * 2, after(note, drawn * b)
    handle = session.partial_run_setup([first, second], [a, b])
    with pytest.raises(tf.errors.InvalidArgumentError, match="not been fed"):
        session.partial_run(handle, second, {a: 1})
    value = session.partial_run(handle, first, {a: 1})
    assert session.partial_run(handle, [second], {b: 4}) == [value * 2] and log == [1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="already"):
        session.partial_run(handle, first)


def test_a_partial_run_takes_the_gradient_of_an_earlier_part(session):
    x, weight, w = tf.placeholder(tf.float32, []), tf.placeholder(tf.float32, []), tf.Variable(2.0)
    y = repeat(3, lambda i, y: y * tf.random_uniform([], 1, 2), x * w)[1]
    (gradient,) = tf.gradients(y, x, weight)
    session.run(w.initializer)
    handle = session.partial_run_setup([y, gradient], [x, weight])
    value = session.partial_run(handle, y, {x: 1})
    session.run(w.assign(100.0))
    assert session.partial_run(handle, gradient, {weight: 3}) == pytest.approx(3 * value)


def test_a_handle_keeps_a_tensor_between_runs(session):
    handle = session.run(tf.get_session_handle(tf.constant([1.0, 2.0])))
    holder, tensor = tf.get_session_tensor(handle.handle, tf.float32)
    x = tf.placeholder(tf.float32)
    assert handle.eval().tolist() == [1, 2]
    assert session.run(tensor + x, {holder: handle.handle, x: handle}).tolist() == [2, 4]
    key, deleter = tf.delete_session_tensor(handle.handle)
    session.run(deleter, {key: handle.get_raw_handle()})
    with pytest.raises(tf.errors.InvalidArgumentError, match="no tensor"):
        session.run(tensor, {holder: handle.handle})


def test_a_name_scope_can_be_entered_twice():
    scope = tf.name_scope("layer")
    with scope as first, scope as inner:
        assert (first, inner, tf.no_op().name) == ("layer/", "layer/layer/", "layer/layer/NoOp")
    with scope as second, tf.name_scope(first):
        assert (second, tf.no_op().name) == ("layer_1/", "layer/NoOp")
    assert isinstance(scope, tf.name_scope) and scope.name == "layer"


def test_a_bad_name_changes_nothing():
    with pytest.raises(ValueError, match="not a valid scope name"), tf.name_scope("two words"):
        pass
    assert tf.no_op().name == "NoOp"
    tf.reset_default_graph()


def test_a_partial_run_takes_sparse_tensors():
    sparse = tf.sparse_placeholder(tf.float32, [2])
    doubled = sparse * 2.0
    with tf.Session() as session:
        handle = session.partial_run_setup([doubled], [sparse])
        assert session.partial_run(handle, doubled, {sparse: ([[1]], [3.0])}).values.tolist() == [6]


def test_a_programs_own_type_is_fed_to_a_partial_run(session):
    from eddyflow.api.sessions.call import register_session_run_conversion_functions

    class Pair:
        parts = tf.placeholder(tf.int32), tf.placeholder(tf.int32)

    register_session_run_conversion_functions(
        Pair, lambda pair: (pair.parts, list), lambda pair, value: zip(pair.parts, value), lambda pair: list(pair.parts)
    )
    pair, total = Pair(), tf.add(*Pair.parts)
    assert session.partial_run(session.partial_run_setup(total, pair), total, {pair: (2, 3)}) == 5
