"""Op tests as table rows.

    CASES = [Case("add", tf.add, [floats(2, 3), floats(3)], np.add), ...]

    @table(CASES)
    def test_op(case):
        check(case)

A row is run with static shapes and with unknown sizes, on both tiers. Its values are compared with the
reference, its inferred shapes with the actual ones, and its gradients with finite differences.
Compiled code may call Python only for the op types that the row allows.
"""

import os
import zlib
from collections.abc import Callable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
import pytest
from xla_padding import on_xla

import eddyflow.v1 as tf
from eddyflow.compiler.lower import host_ops
from eddyflow.compiler.lower.flatten import is_object
from eddyflow.graph import nest
from eddyflow.plan.signature import is_native

# Setting EDDYFLOW_MODE narrows the table tests to that tier.
TIERS = [os.environ["EDDYFLOW_MODE"]] if "EDDYFLOW_MODE" in os.environ else ["interpret", "compile"]
# One row in this many also runs on the XLA back end. With EDDYFLOW_BACKEND=xla they all do, and on nothing else.
XLA_SAMPLE = 80
if os.environ.get("EDDYFLOW_BACKEND") == "xla":
    TIERS, XLA_SAMPLE = [], 1


@dataclass
class Case:
    name: str
    function: Callable  # Takes one tensor per input, and returns a tensor or a structure of them.
    inputs: Sequence  # Arrays, which are fed. Arguments that must be static belong inside `function`.
    reference: object = None  # A NumPy function of the inputs, or the expected value itself.
    order: int = 2  # How many derivatives to check, with respect to the float64 and complex128 inputs.
    tolerance: float = 1e-6
    unknown_sizes: bool = True  # False for a function that needs static sizes.
    unknown_rank: bool = False  # True to run it with inputs of unknown rank too.
    host_ops: str = ""  # The op types that compiled code may run in Python, for its values or its gradients.


def floats(*shape, low=-1.0, high=1.0, seed=0):
    """Repeatable float64 samples. Give `seed` to tell two of one shape apart."""
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape)


def complexes(*shape, seed=0):
    return floats(*shape, seed=seed) + 1j * floats(*shape, seed=seed + 1000)


def table(cases, host_ops=None):
    """`host_ops` gives that field for rows by their names, since many rows are made by comprehensions."""
    cases = [replace(case, host_ops=(host_ops or {}).get(case.name, case.host_ops)) for case in cases]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def built(case):
    """A row's outputs, with static shapes, and their feeds."""
    values = [_as_array(value) for value in case.inputs]
    inputs = [tf.placeholder(value.dtype, value.shape) for value in values]
    return nest.flatten(case.function(*inputs)), dict(zip(inputs, values))


def check(case):
    values = [_as_array(value) for value in case.inputs]
    layouts = [[value.shape for value in values]]
    if case.unknown_sizes and any(value.ndim for value in values):
        layouts.append([[None] * value.ndim for value in values])
    if case.unknown_rank:
        layouts.append([None] * len(values))
    expected = None
    for layout in layouts:
        with tf.Graph().as_default():
            inputs = [tf.placeholder(value.dtype, shape) for value, shape in zip(values, layout)]
            feeds = dict(zip(inputs, values))
            outputs = nest.flatten(case.function(*inputs))
            with _session("interpret") as session:
                if expected is None:
                    _check_reference(case, values, session.run(outputs, feeds))
                fetches = outputs + _checked_gradients(case, session, outputs, feeds)
                expected = expected or session.run(fetches, feeds)
            for tier in TIERS:
                with (
                    _session(tier) as session,
                    _host_ops_limited(case, layout == [None] * len(values) and bool(values)),
                ):
                    _compare(case, fetches, session.run(fetches, feeds), expected, f"{tier}, input shapes {layout}")
            if zlib.crc32(case.name.encode()) % XLA_SAMPLE == 0 and None not in layout:
                with on_xla(padded=layout is not layouts[0]), tf.Session() as session:
                    _compare(case, fetches, session.run(fetches, feeds), expected, f"XLA, input shapes {layout}")


def _as_array(value):
    array = np.asarray(value)
    if array.dtype.kind in "SU":
        return np.array(value, object)
    plain_integers = array.dtype == np.int64 and not isinstance(value, (np.ndarray, np.generic))
    return array.astype(np.int32) if plain_integers else array


def _session(tier):
    with mock.patch.dict(os.environ, EDDYFLOW_MODE=tier, EDDYFLOW_BACKEND="cpu"):
        return tf.Session()


@contextmanager
def _host_ops_limited(case, unknown_rank):
    """Without this, a broken lowering rule that refuses its op would go unnoticed."""
    found, real = set(), host_ops.call

    def call(op, inputs, *rest):
        # Text and complex128 have no native form at all, nor has the unranked result of an earlier host call.
        tensors = (*op.inputs, *op.outputs)
        if not unknown_rank and all(map(is_native, tensors)) and not any(map(is_object, inputs)):
            found.add(op.type)
        return real(op, inputs, *rest)

    with mock.patch.object(host_ops, "call", call):
        yield
    found -= {"Assert", *case.host_ops.split()}  # A failed assert is worded in Python.
    assert not found, f"{case.name} runs these in Python, but its row does not say so: {sorted(found)}"


def _assert_same(actual, expected, tolerance, label):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, f"{label}: shape {actual.shape}, expected {expected.shape}"
    if actual.dtype.kind in "fc":
        tolerance = max(tolerance, 100 * float(np.finfo(actual.dtype).eps))
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, err_msg=label)
    else:
        assert actual.tolist() == expected.tolist(), label


def _check_reference(case, values, results):
    if case.reference is None:
        return
    wanted = case.reference(*values) if callable(case.reference) else case.reference
    wanted = [wanted] if len(results) == 1 else list(wanted)
    assert len(wanted) == len(results)
    for position, (result, value) in enumerate(zip(results, wanted)):
        _assert_same(result, value, case.tolerance, f"output {position} against the reference")


def _compare(case, fetches, results, expected, label):
    assert len(results) == len(expected), label
    for tensor, result, value in zip(fetches, results, expected):
        assert tensor.shape.is_compatible_with(np.shape(result)), f"{tensor} has shape {np.shape(result)} ({label})"
        if tensor.dtype.base_dtype != tf.string:
            assert result.dtype == tensor.dtype.as_numpy_dtype, f"{tensor} has dtype {result.dtype} ({label})"
        _assert_same(result, value, case.tolerance, f"{tensor.name} ({label})")


def _noise(rng, like):
    noise = rng.uniform(-1, 1, np.shape(like))
    return noise + 1j * rng.uniform(-1, 1, np.shape(like)) if np.iscomplexobj(like) else noise


def _checked_gradients(case, session, outputs, feeds):
    """Gradients of each order, each checked against a central difference along a random direction per input."""
    rng, step = np.random.default_rng(zlib.crc32(case.name.encode())), 1e-6
    sources = [tensor for tensor, value in feeds.items() if value.dtype in (np.float64, np.complex128)]
    found = []
    for order in range(1, case.order + 1):
        outputs = [tensor for tensor in outputs if tensor.dtype.is_floating or tensor.dtype.is_complex]
        if not outputs or not sources:
            break
        # The sine makes the incoming gradient depend on the inputs, so that a linear op has a second order too.
        terms = [
            tf.reduce_sum(tf.sin(tf.real(tensor * _noise(rng, value))))
            for tensor, value in zip(outputs, session.run(outputs, feeds))
        ]
        loss = tf.add_n([tf.cast(term, tf.float64) for term in terms])
        outputs = [
            tf.zeros_like(source) if grad is None else tf.convert_to_tensor(grad)
            for source, grad in zip(sources, tf.gradients(loss, sources))
        ]
        for source, grad in zip(sources, session.run(outputs, feeds)):
            label = f"gradient of order {order} for input {list(feeds).index(source)}"
            assert grad.shape == feeds[source].shape, label
            direction = _noise(rng, grad)
            up, down = (
                session.run(loss, {**feeds, source: feeds[source] + sign * step * direction}) for sign in (1, -1)
            )
            _assert_same(np.vdot(grad, direction).real, (up - down) / (2 * step), max(case.tolerance, 1e-5), label)
        found += outputs
    return found
