"""Kernels at sizes that reach their tiles, tails and threads, on each kind of processor."""

import math
import platform
import sys
from pathlib import Path

import numpy as np
import pytest
from native import agree, assert_close, compiled_units, fed, host_calls_in_loops, session

import eddyflow
import eddyflow.v1 as tf
from eddyflow.compiler.backends.cpu.backend import CpuBackend
from eddyflow.compiler.backends.cpu.runtime import jit
from eddyflow.compiler.backends.cpu.runtime.machine_code import object_code
from eddyflow.compiler.backends.cpu.target import host_target
from eddyflow.compiler.lower.programs import lower_plan
from eddyflow.plan import make_plan
from eddyflow.plan.signature import ArrayType


def mixed_kernels(x, w):
    """Maps, reductions, products, transposes and gathers, in and out of a loop."""
    h = tf.scan(lambda h, row: tf.tanh(tf.matmul(h, w) + row), x[:, None], tf.zeros_like(x[:1]))[:, 0]
    y = tf.exp(-tf.abs(h @ w)) + tf.log(1 + x * x) + tf.sin(x)
    return [
        y,
        tf.argmax(x, 0),
        tf.argmin(x, 1),
        tf.reduce_max(y, 1),
        tf.reduce_sum(y),
        tf.transpose(y),
        tf.gather(y, tf.argmax(x, 1), axis=1),
        tf.gradients(y, [x, w]),
    ]


@pytest.mark.parametrize("target", ["", "avx2", "sse2"])
@pytest.mark.parametrize("varying", [False, True])
def test_each_vector_width_gives_the_same_results(target, varying, monkeypatch):
    if target and (platform.machine() != "x86_64" or not host_target().has(target)):
        pytest.skip(f"this processor has no {target}")
    monkeypatch.setenv("EDDYFLOW_TARGET", target)
    x, w = tf.placeholder(tf.float32, [None, None]), tf.placeholder(tf.float32, [None, None])
    fetches, compiled, interpreted = mixed_kernels(x, w), session("compile"), session("interpret")
    if varying:
        monkeypatch.setattr("eddyflow.runtime.specialize._MAX_STATIC_VALUES", 0)
    for rows, size in [(37, 75), (5, 3), (16, 64)] if varying else [(37, 75)]:
        random = np.random.default_rng(size)
        feeds = {x: random.normal(size=(rows, size)), w: random.normal(size=(size, size)) / size}
        assert_close(compiled.run(fetches, feeds), interpreted.run(fetches, feeds), 1e-4)


def test_code_for_aarch64_is_emitted(monkeypatch):
    monkeypatch.setenv("EDDYFLOW_TARGET", "neon")
    (x, _), (w, _), target = fed(37, 75), fed(75, 75), host_target()
    plan = make_plan(x.graph, tf.nest.flatten(mixed_kernels(x, w)), [x, w])
    types, backend = [ArrayType(np.dtype("f4"), each.dims) for each in (x, w)], CpuBackend(target)
    module = backend.generate(lower_plan(plan, {}, types, backend)).module
    for code in (
        object_code(module.text(), target, module.to_optimize),
        object_code(jit.runtime_text(target), target, ()),
    ):
        assert code[18:20] == b"\xb7\x00" or code[4:8] == b"\x0c\x00\x00\x01"  # The machine, in ELF or Mach-O.


@pytest.mark.parametrize(
    "sizes", [(1, 130, 70), (7, 33, 1), (100, 300, 333), (120, 260, 256), (8, 70, 2050), (3, 300, 520)]
)
def test_products_of_every_layout(sizes):
    rows, inner, columns = sizes
    fetches, feeds = [], {}
    for flip_a in (False, True):
        for flip_b in (False, True):
            (a, first), (b, second) = (
                fed(*(rows, inner)[:: -1 if flip_a else 1]),
                fed(*(inner, columns)[:: -1 if flip_b else 1]),
            )
            fetches.append(tf.matmul(a, b, flip_a, flip_b))
            feeds.update({**first, **second})
    agree(fetches, feeds)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_inline_functions_are_accurate_everywhere(dtype):
    magnitudes = np.geomspace(np.finfo(dtype).tiny * 16, np.finfo(dtype).max / 16, 20001)
    values = np.concatenate(
        [
            magnitudes,
            -magnitudes,
            np.linspace(-760, 760, 40001),
            np.linspace(-2, 2, 20001),
            [0, np.inf, -np.inf, np.nan],
        ]
    ).astype(dtype)
    x, names = tf.placeholder(dtype, values.shape), "exp expm1 log log1p tanh sin cos".split()
    found = session("compile").run([getattr(tf, name)(x) for name in names], {x: values})
    for name, result in zip(names, found):
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(values.astype(np.float64)).astype(dtype)
        np.testing.assert_allclose(result, expected, 4 * np.finfo(dtype).eps, np.finfo(dtype).tiny * 4, err_msg=name)


def test_powers_and_the_error_function_are_accurate():
    special = [0, -0.0, 1, -1, -2, 0.5, 3, np.inf, -np.inf, np.nan]
    values = np.concatenate([special, np.linspace(-5, 5, 400), np.geomspace(1e-8, 50, 90)]).astype(np.float32)
    x = tf.placeholder(tf.float32, values.shape)
    powers, errors = session("compile").run([tf.pow(x[:, None], x), tf.erf(x)], {x: values})
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(powers, values[:, None] ** values, 3e-7, 1e-37)
    np.testing.assert_allclose(errors, [math.erf(value) for value in values], 4e-7)


@pytest.mark.parametrize("exponent", [0.5, -0.5, 1.5, -1.5])
def test_half_powers_of_zero_and_infinity_are_positive(tier, exponent):
    x = tf.placeholder(tf.float32, [4])
    found = tf.Session().run(x**exponent, {x: [-np.inf, np.inf, -0.0, 0.0]})
    assert found.tolist() == ([np.inf, np.inf, 0, 0] if exponent > 0 else [0, 0, np.inf, np.inf])
    assert not np.signbit(found).any()


def test_a_long_sum_of_floats_stays_accurate():
    x = tf.placeholder(tf.float32, [None])
    assert session("compile").run(tf.reduce_sum(x), {x: np.full(2 * 10**7, 0.1)}) == pytest.approx(2e6, rel=3e-5)


@pytest.mark.parametrize(
    "name",
    """concat_filter depth_filter row_update nested_experts gru_stream kalman_gradient
                                    ode_gradient viterbi collatz_map lstm_train""".split(),
)
def test_the_benchmark_loops_never_call_python(name, monkeypatch):
    monkeypatch.syspath_prepend(Path(eddyflow.__file__).parents[2] / "benchmarks" / "workloads")
    monkeypatch.setitem(sys.modules, "tensorflow", tf)
    fetches, feeds = getattr(__import__("graphs"), name)()
    running = session("compile")
    with compiled_units() as units:
        assert np.isfinite(running.run(fetches, feeds)[0]).all()
    assert not host_calls_in_loops(units[0])


@pytest.mark.parametrize("channels", [2, 3, 4, 5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
def test_one_channel_of_interleaved_data(channels, dtype):
    x, feeds = fed(203, channels, dtype=dtype)
    agree([x[:, 0] * x[:, -1], tf.reduce_max(x, 1), tf.cast(tf.reduce_any(x > 0, 1), tf.int32)], feeds)
