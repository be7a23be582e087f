"""Products, convolutions and factorisations at sizes where they are blocked, transformed or kept between runs."""

import re
import threading

import numpy as np
import pytest
from native import agree, assert_close, compiled_units, fed, session

import eddyflow.v1 as tf
from eddyflow.compiler.backends.cpu.expand import winograd
from eddyflow.compiler.backends.cpu.nodes import Recall, Transform
from eddyflow.compiler.ir.nodes import HostCall


def count(unit, kind):
    return len(unit.fusion.root.all_of(kind))


@pytest.fixture(params=[False, True], ids=["static", "varying"])
def varying(request, monkeypatch):
    if request.param:
        monkeypatch.setattr("eddyflow.runtime.specialize._MAX_STATIC_VALUES", 0)
    return request.param


@pytest.mark.parametrize("sizes", [(601, 1300, 53), (31, 2501, 210), (1500, 200, 96)])
def test_blocked_products(sizes, varying):
    rows, inner, columns = sizes
    (a, first), (b, second) = fed(rows, inner), fed(inner, columns)
    y = a @ b
    agree([y, tf.gradients(y * y, [a, b])], {**first, **second})


def test_an_empty_sum_of_unknown_length_gives_zeros():
    x, feeds = fed(900, 40)
    kept = tf.boolean_mask(x, x[:, 0] > 100)
    assert not session("compile").run(tf.matmul(kept, kept, transpose_a=True), feeds).any()


@pytest.mark.parametrize("threads", [2, 3, 7])
def test_any_number_of_threads_covers_a_product_that_is_split_along_two_axes(threads, monkeypatch):
    monkeypatch.setattr("eddyflow.compiler.backends.cpu.backend.usable_cores", lambda: threads)
    (a, first), (b, second) = fed(5, 47, 300), fed(5, 300, 90)
    feeds = {**first, **second}
    assert_close(session("compile", threads).run(a @ b, feeds), first[a] @ second[b])


@pytest.fixture(params=["_SMALL", "_LARGE"])
def any_winograd_pays(request, monkeypatch):
    """Which scheme pays, if either, depends on the processor."""
    scheme = getattr(winograd, request.param)
    for name in ("_SMALL", "_LARGE"):
        monkeypatch.setattr(winograd, name, scheme)
    for name in ("_TRANSFORM_COST", "_FILTER_READ_COST", "_FILTER_TRANSFORM_COST"):
        monkeypatch.setattr(winograd, name, 0)


@pytest.mark.parametrize(
    "shape, outputs, padding",
    [
        ((3, 30, 37, 40), 48, "SAME"),
        ((1, 26, 21, 160), 128, "VALID"),
        ((8, 16, 16, 64), 32, [[0, 0], [2, 0], [1, 3], [0, 0]]),
    ],
)
def test_winograd_convolutions_and_their_gradients(shape, outputs, padding, any_winograd_pays):
    (x, first), (w, second) = fed(*shape), fed(3, 3, shape[-1], outputs)
    y = tf.nn.conv2d(x, w, 1, padding)
    assert count(agree([y, tf.gradients(tf.sin(y / 20), [x, w])], {**first, **second}, 2e-5), Transform) >= 5


def test_a_winograd_convolution_of_any_batch(any_winograd_pays):
    x, w = tf.placeholder(tf.float32, [None, 20, 20, 32]), np.random.default_rng(0).normal(size=(3, 3, 32, 32))
    y, compiled, interpreted = tf.nn.conv2d(x, w.astype("f"), 1, "SAME"), session("compile"), session("interpret")
    with compiled_units() as units:
        for batch in (2, 3, 5, 4):
            feeds = {x: np.random.default_rng(batch).normal(size=(batch, 20, 20, 32))}
            assert_close(compiled.run(y, feeds), interpreted.run(y, feeds), 2e-5)
    assert count(units[-1], Transform) == 3


@pytest.mark.parametrize(("channels", "transforms"), [(16, 0), (64, 3)])
def test_winograd_is_chosen_for_many_channels(channels, transforms):
    x, feeds = fed(1, 56, 56, channels)
    y = tf.nn.conv2d(x, tf.Variable(tf.ones([3, 3, channels, channels])), 1, "SAME")
    assert count(agree(y, feeds, 2e-5), Transform) == transforms


@pytest.fixture
def layer():
    x, feeds = fed(20, 128)
    w = tf.Variable(np.random.default_rng(1).normal(size=(128, 512)).astype("f"))
    return x @ w, w, feeds[x], feeds


def test_packed_weights_follow_every_kind_of_write(layer):
    y, w, x, feeds = layer
    loop = tf.while_loop(lambda i: i < 3, lambda i: tf.tuple([i + 1], control_inputs=[w[i].assign(w[i] * 3)])[0], [0])
    in_python = tf.scatter_div(w, [5], tf.fill([1, 512], 4.0))
    running = session("compile")
    for write in [
        tf.no_op(),
        w.assign(w * 2),
        tf.scatter_add(w, [3], tf.ones([1, 512])),
        loop,
        in_python,
        w.initializer,
    ]:
        running.run(write)
        with compiled_units() as units:
            for _ in range(2):
                assert_close(running.run(y, feeds), x @ running.run(w))
        assert not units or count(units[0], Recall) == 1


def test_weights_are_packed_once(layer):
    """Changing a variable's memory behind the engine's back shows whether it is read again."""
    y, w, x, feeds = layer
    running = session("compile")
    first = running.run(y, feeds)
    cell = running._engine.cell(w.op).native
    version = cell.words[2]
    cell.own()[...] = 0
    cell.words[2] = version
    np.testing.assert_array_equal(running.run(y, feeds), first)
    cell.words[2] += 1
    assert not running.run(y, feeds).any()


def test_readers_see_whole_weights_while_another_thread_writes():
    w = tf.Variable(tf.ones([128, 512]))
    y, step, running = tf.ones([20, 128]) @ w, w.assign(w + 1), session("compile")
    seen = []
    readers = [threading.Thread(target=lambda: seen.extend(running.run(y) for _ in range(60))) for _ in range(3)]
    for reader in readers:
        reader.start()
    for _ in range(40):
        running.run(step)
    for reader in readers:
        reader.join()
    assert len(seen) == 180 and all(each.min() == each.max() for each in seen)
    assert running.run(y)[0, 0] == 41 * 128


@pytest.mark.parametrize("shape", [(49, 49), (2, 131, 131)])
def test_blocked_cholesky_and_solves(shape, varying):
    (root, first), (b, second) = fed(*shape, dtype=np.float64), fed(*shape[:-1], 7, dtype=np.float64)
    a = tf.matmul(root, root, adjoint_b=True) + tf.eye(shape[-1], dtype=tf.float64)
    unread = np.triu(np.full(shape[-2:], np.nan), 1)
    factor = tf.cholesky(a + unread)
    solves = [tf.matrix_triangular_solve(factor + unread, b, adjoint=adjoint) for adjoint in (False, True)]
    solves.append(tf.matrix_triangular_solve(a, b[..., :1], lower=False))
    assert not count(agree([factor, solves], {**first, **second}, 1e-9), HostCall)


def test_a_large_matrix_that_is_not_positive_is_an_error():
    x = tf.placeholder(tf.float32, [70, 70])
    with pytest.raises(tf.errors.InvalidArgumentError, match="not positive definite"):
        session("compile").run(tf.cholesky(x), {x: np.diag([1] * 60 + [-1] * 10)})


def epilogues(unit):
    return sum(kernel.product is not None for kernel in unit.fusion.kernels.values())


@pytest.mark.parametrize("sizes", [(130, 70, 256), (301, 1100, 144)])
def test_bias_activation_and_residual_are_applied_to_each_tile(sizes, varying):
    rows, inner, columns = sizes
    (x, first), (residual, second) = fed(rows, inner), fed(rows, columns)
    w = np.random.default_rng(0).normal(size=(inner, columns)).astype("f")
    product = x @ w / 20 + w[0]
    assert epilogues(agree(product * tf.tanh(product + residual), {**first, **second})) == 1


def test_an_epilogue_writes_into_the_next_convolutions_padding():
    x, feeds = fed(2, 40, 40, 8)
    first, second = (np.random.default_rng(0).normal(size=(3, 3, n, 16)).astype("f") for n in (8, 16))
    y = tf.nn.conv2d(tf.nn.relu(tf.nn.conv2d(x, first, 1, "SAME")), second, 1, "SAME")
    assert epilogues(agree(y, feeds)) == 1


@pytest.mark.parametrize(
    "use", [lambda p: p + tf.transpose(p), lambda p: [p + 1, p], lambda p: p[1:] + 1, lambda p: p[:-1] + 1]
)
def test_a_product_that_is_read_in_another_order_or_twice_keeps_its_memory(use):
    x, feeds = fed(128, 128)
    assert epilogues(agree(use(x @ x), feeds)) == 0


@pytest.mark.parametrize("size, stride", [(1, 2), (3, 1), (5, 2)])
def test_convolutions_of_small_images_with_many_outputs(size, stride):
    (x, first), (w, second) = fed(2, 9, 7, 5), fed(size, size, 5, 260)
    y = tf.nn.conv2d(x, w, stride, "SAME")
    agree([y, tf.gradients(y * y, [x, w])], {**first, **second})


@pytest.mark.parametrize("optimizer", [tf.train.AdamOptimizer, tf.train.RMSPropOptimizer, tf.train.AdadeltaOptimizer])
def test_an_optimizer_updates_a_variable_and_its_slots_in_place_in_one_kernel(optimizer):
    w, (slope, feeds) = tf.Variable(tf.ones([300, 300])), fed(300, 300)
    step, variables = optimizer(0.1).apply_gradients([(slope, w)]), tf.global_variables()
    compiled, interpreted, places = session("compile"), session("interpret"), []
    with compiled_units() as units:
        for _ in range(3):
            compiled.run(step, feeds)
            interpreted.run(step, feeds)
            places.append([compiled._engine.cell(each.op).native.words[1] for each in variables if each.shape.rank])
    assert places[0] == places[1] == places[2]
    assert [len(kernel.outs) for kernel in units[0].fusion.kernels.values()] == [3]
    assert_close(compiled.run(variables), interpreted.run(variables))


def test_a_run_does_not_stop_between_overwriting_a_variable_and_noting_that():
    w = tf.Variable(tf.ones([2000, 2000]))
    text = agree(w.assign(tf.sin(w)).op).module.text()
    assert re.findall(r"call.*@ef_(reuse|write|checkpoint)", text) == ["reuse", "write", "checkpoint"]


def test_the_gradient_of_a_tile_of_five_axes_keeps_its_static_shape():
    x, feeds = fed(1, 3, 2, 4, 5)
    unit = agree(tf.gradients(tf.sin(tf.tile(x, [4, 1, 2, 1, 1])), x), feeds)
    assert unit.fusion.root.outputs[0].shape == (1, 3, 2, 4, 5)
