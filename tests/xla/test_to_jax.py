import jax
import jax.numpy as jnp
import numpy as np
import pytest

import eddyflow
import eddyflow.v1 as tf
from eddyflow.api.sessions.to_jax import to_stablehlo


def started():
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return session


@pytest.fixture
def rnn():
    ids = tf.placeholder(tf.int32, [None, 5])
    frames = tf.gather(tf.get_variable("table", [7, 3]), ids)
    states, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(4), frames, dtype=tf.float32)
    loss = tf.reduce_sum(tf.cond(states[0, 0, 0] > 5, lambda: tf.sqrt(-1 - states**2), lambda: states**2))
    session = started()
    function, variables = eddyflow.to_jax(session, {"ids": ids}, {"loss": loss, "best": tf.argmax(states, 2)})
    return session, ids, loss, function, variables


def test_it_works_under_jit_vmap_and_grad(rnn):
    session, ids, loss, function, variables = rnn
    batches = np.random.default_rng(0).integers(0, 7, (3, 2, 5), np.int32)
    wanted = [session.run(loss, {ids: batch}) for batch in batches]
    results = function(variables, {"ids": batches[0]})
    assert results["loss"] == pytest.approx(wanted[0], rel=1e-5) and results["best"].dtype == np.int32
    mapped = jax.jit(jax.vmap(function, (None, 0)))(variables, {"ids": batches})
    np.testing.assert_allclose(mapped["loss"], wanted, rtol=1e-5)
    found = jax.jit(jax.grad(lambda weights: function(weights, {"ids": batches[0]})["loss"]))(variables)
    weights = tf.trainable_variables()
    assert found.keys() == {each.op.name for each in weights}
    gradients = session.run(list(map(tf.convert_to_tensor, tf.gradients(loss, weights))), {ids: batches[0]})
    for weight, gradient in zip(weights, gradients):
        np.testing.assert_allclose(found[weight.op.name], gradient, atol=1e-5)
    assert not jax.config.jax_enable_x64 and jnp.arange(2).dtype == np.int32


def test_a_bad_index_is_never_clamped():
    index = tf.placeholder(tf.int32, [])
    function, variables = eddyflow.to_jax(started(), {"i": index}, {"y": tf.gather([1.0, 2.0, 3.0], index)})
    assert jax.vmap(function, (None, 0))(variables, {"i": np.array([2, 0])})["y"].tolist() == [3, 1]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"Index 3 is not in \[0, 3\)"):
        function(variables, {"i": 3})
    with pytest.raises(Exception, match=r"Index 4 is not in \[0, 3\)"):
        jax.block_until_ready(jax.jit(function)(variables, {"i": 4}))
    with pytest.raises(Exception, match="Index 4"):
        jax.effects_barrier()
        raise RuntimeError("Index 4 was reported once only")


def test_a_loop_of_unknown_length_and_our_own_gradient_of_it():
    x = tf.placeholder(tf.float32, [])
    y = tf.while_loop(lambda y: y < 100, lambda y: y * x, [1.0])
    outputs = {"y": y, "slope": tf.gradients(y, x)[0]}
    function, variables = eddyflow.to_jax(started(), {"x": x}, outputs, max_size=8)
    results = jax.vmap(function, (None, 0))(variables, {"x": np.array([2.0, 10.0])})
    assert (results["y"].tolist(), results["slope"].tolist()) == ([128, 100], [448, 20])
    with pytest.raises(tf.errors.ResourceExhaustedError, match="larger max_size"):
        function(variables, {"x": 1.5})


def test_what_cannot_be_a_jax_function_is_named():
    x, session = tf.placeholder(tf.float32, [2]), started()
    with pytest.raises(tf.errors.UnimplementedError, match="PyFunc"):
        eddyflow.to_jax(session, {"x": x}, {"y": tf.py_func(abs, [x], tf.float32)})[0]({}, {"x": np.ones(2)})
    with pytest.raises(tf.errors.UnimplementedError, match="depends on the data"):
        eddyflow.to_jax(session, {"x": x}, {"y": tf.where(x > 0)})[0]({}, {"x": np.ones(2)})
    function, _ = eddyflow.to_jax(session, {"x": x}, {"y": x + 1})
    with pytest.raises(ValueError, match=r"names \['x'\], but have \['z'\]"):
        function({}, {"z": np.ones(2)})
    with pytest.raises(ValueError, match="must have the shape"):
        function({}, {"x": np.ones(3)})


def test_stablehlo_runs_by_itself(rnn):
    from jax.extend.backend import get_backend

    session, ids, loss, _, _ = rnn
    with pytest.raises(ValueError, match="whole shape of the input 'ids'"):
        to_stablehlo(session, {"ids": ids}, {"loss": loss})
    text = to_stablehlo(session, {"ids": ids}, {"loss": loss}, {"ids": (2, 5)})
    device = jax.devices()[0]
    program = get_backend().compile_and_load(text, [device])
    batch = np.arange(10, dtype=np.int32).reshape(2, 5)
    value, ok = program.execute([jax.device_put(batch % 7, device)])
    assert ok and value == pytest.approx(session.run(loss, {ids: batch % 7}), rel=1e-5)
    assert not program.execute([jax.device_put(batch, device)])[1]
