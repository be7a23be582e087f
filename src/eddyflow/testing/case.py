"""`tf.test.TestCase`."""

from __future__ import annotations

import dataclasses
import os
import random
import re
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
from absl.testing import absltest

import eddyflow.v1 as tf
from eddyflow.api.ragged.tensor import RaggedTensor, is_ragged
from eddyflow.graph import defaults, nest
from eddyflow.testing.environment import get_temp_dir

SEED = 87654321


class _CheckedThread(threading.Thread):
    """A thread whose exception fails the test that joins it."""

    def __init__(self, target: Callable[..., Any], args: Any, kwargs: Any) -> None:
        super().__init__(target=target, args=args or (), kwargs=kwargs)
        self.error: Exception | None = None
        self.joined = False

    def run(self) -> None:
        try:
            super().run()
        except Exception as error:
            self.error = error

    def join(self, timeout: float | None = None) -> None:
        super().join(timeout)
        self.joined = True
        if self.error is not None:
            raise AssertionError(f"Error in checkedThread: {self.error}") from self.error


def _as_bytes(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "OSU":
        return array
    return np.vectorize(lambda item: item.encode() if isinstance(item, str) else item, [object])(array)


def _as_lists(value: Any) -> Any:
    """A ragged value, an array or nested lists, as nested lists with bytes for text."""
    if is_ragged(value):
        value = value.to_list()
    elif isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, (list, tuple)):
        return [_as_lists(item) for item in value]
    return value.encode() if isinstance(value, str) else value


def _is_symbolic(value: Any) -> bool:
    return tf.is_tensor(value) or isinstance(value, RaggedTensor)


def _named_parts(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return vars(value)
    return value._asdict() if hasattr(value, "_asdict") else value


class TestCase(absltest.TestCase):
    """Each test gets a new default graph and fixed seeds. Assertions on arrays take tensors too."""

    _cached: Any = None  # The shared session, with the arguments that made it.
    _temp_dir: str | None = None

    def setUp(self) -> None:
        super().setUp()
        self._close_cached_session()
        random.seed(SEED)
        np.random.seed(SEED)
        defaults.stacks.graphs.clear()
        tf.reset_default_graph()
        tf.set_random_seed(SEED)
        if self._testMethodName == "test_session":
            self.skipTest("Not a test.")

    # Sessions

    def _close_cached_session(self) -> None:
        if self._cached is not None:
            self._cached.session.close()
            self._cached = None

    @contextmanager
    def session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = False, force_gpu: bool = False
    ) -> Iterator[Any]:
        del use_gpu, force_gpu  # Everything runs on one device.
        with tf.Session(graph=graph, config=config) as session:
            yield session

    @contextmanager
    def cached_session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = False, force_gpu: bool = False
    ) -> Iterator[Any]:
        """One session for the whole test, so that variables keep their values from one block to the next."""
        del use_gpu, force_gpu  # Everything runs on one device.
        if self._cached is None:
            self._cached = SimpleNamespace(session=tf.Session(graph=graph, config=config), graph=graph)
            self.addCleanup(self._close_cached_session)
        elif graph is not self._cached.graph:
            raise ValueError("The cached session was made for another graph. Use self.session(graph=...).")
        with self._cached.session.graph.as_default(), self._cached.session.as_default():
            yield self._cached.session

    def test_session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = False, force_gpu: bool = False
    ) -> Any:
        del use_gpu, force_gpu  # Everything runs on one device.
        return self.cached_session(graph, config) if graph is None else self.session(graph, config)

    def evaluate(self, tensors: Any) -> Any:
        if (session := tf.get_default_session()) is not None:
            return session.run(tensors)
        with self.cached_session() as session:
            return session.run(tensors)

    # Files, streams and threads

    def get_temp_dir(self) -> str:
        self._temp_dir = self._temp_dir or tempfile.mkdtemp(dir=get_temp_dir())
        return self._temp_dir

    @contextmanager
    def captureWritesToStream(self, stream: Any) -> Iterator[Any]:
        path = os.path.join(tempfile.mkdtemp(dir=self.get_temp_dir()), "captured")

        def contents() -> str:
            stream.flush()
            with open(path) as file:
                return file.read()

        stream.flush()
        original = os.dup(stream.fileno())
        try:
            with open(path, "w") as file:
                os.dup2(file.fileno(), stream.fileno())
            yield SimpleNamespace(contents=contents)
        finally:
            stream.flush()
            os.dup2(original, stream.fileno())
            os.close(original)

    def checkedThread(self, target: Callable[..., Any], args: Any = None, kwargs: Any = None) -> threading.Thread:
        thread = _CheckedThread(target, args, kwargs)
        self.addCleanup(lambda: self.assertTrue(thread.joined, "A checked thread was never joined."))
        return thread

    # Arrays

    def _evaluated(self, *values: Any) -> Any:
        """`values` with their tensors evaluated, all in one run."""
        leaves = nest.flatten(values)
        if not (tensors := [leaf for leaf in leaves if _is_symbolic(leaf)]):
            return values
        results = iter(self.evaluate(tensors))
        return nest.pack_sequence_as(values, [next(results) if _is_symbolic(leaf) else leaf for leaf in leaves])

    def _GetNdArray(self, a: Any) -> np.ndarray:
        (value,) = self._evaluated(a)
        try:
            return np.asarray(value)
        except ValueError:  # Its rows differ in length.
            return np.fromiter(value, object)

    def _assert_same_shape(self, a: np.ndarray, b: np.ndarray, msg: Any) -> None:
        self.assertEqual(a.shape, b.shape, f"Shape mismatch: expected {a.shape}, got {b.shape}. {msg or ''}")

    def _assert_close(self, a: Any, b: Any, rtol: float, atol: float, place: str, msg: Any) -> None:
        if is_ragged(a) or is_ragged(b):
            a, b = _as_lists(a), _as_lists(b)
        a, b = _named_parts(a), _named_parts(b)
        if isinstance(a, Mapping) != isinstance(b, Mapping):
            raise ValueError(f"Can't compare a dict with something else, at a{place} and b{place}. {msg or ''}")
        if isinstance(a, Mapping):
            self.assertCountEqual(a, b, f"The keys of a{place} and b{place} differ. {msg or ''}")
            keys: Any = a
        else:
            x, y = self._GetNdArray(a), self._GetNdArray(b)
            message = f"a{place} and b{place} do not match. {msg or ''}"
            if object not in (x.dtype, y.dtype) or not isinstance(a, (list, tuple)):
                self._assert_same_shape(x, y, msg)
                x, y = (each.astype(complex) if each.dtype == object else each for each in (x, y))
                if np.ndim(rtol) or np.ndim(atol):  # NumPy's assertion cannot print such tolerances.
                    self.assertTrue(np.allclose(x, y, rtol, atol, equal_nan=True), f"{message}\na: {x}\nb: {y}")
                else:
                    np.testing.assert_allclose(x, y, rtol, atol, err_msg=message)
                return
            self.assertEqual(len(a), len(b), message)
            keys = range(len(a))
        for key in keys:
            self._assert_close(a[key], b[key], rtol, atol, f"{place}[{key!r}]", msg)

    def assertAllClose(self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: Any = None) -> None:
        a, b = self._evaluated(a, b)
        self._assert_close(a, b, rtol, atol, "", msg)

    def assertAllCloseAccordingToType(
        self,
        a: Any,
        b: Any,
        rtol: float = 1e-6,
        atol: float = 1e-6,
        float_rtol: float = 1e-6,
        float_atol: float = 1e-6,
        half_rtol: float = 1e-3,
        half_atol: float = 1e-3,
        bfloat16_rtol: float = 1e-2,
        bfloat16_atol: float = 1e-2,
        msg: Any = None,
    ) -> None:
        del bfloat16_rtol, bfloat16_atol  # No result has that type.
        a, b = map(self._GetNdArray, self._evaluated(a, b))
        single = float_rtol, float_atol
        by_type = {"float32": single, "complex64": single, "float16": (half_rtol, half_atol)}
        rtol, atol = np.max([(rtol, atol), *(by_type.get(each.dtype.name, (0, 0)) for each in (a, b))], axis=0)
        self.assertAllClose(a, b, rtol, atol, msg)

    def assertAllEqual(self, a: Any, b: Any, msg: Any = None) -> None:
        if is_ragged(a) or is_ragged(b):
            a, b = self._evaluated(a, b)
            self.assertEqual(_as_lists(a), _as_lists(b), msg)
            if is_ragged(a) and is_ragged(b):
                self.assertEqual(a.ragged_rank, b.ragged_rank, msg)
            return
        a, b = map(self._GetNdArray, self._evaluated(a, b))
        self._assert_same_shape(a, b, msg)
        np.testing.assert_array_equal(_as_bytes(a), _as_bytes(b), err_msg=msg or "")

    def assertNotAllClose(self, a: Any, b: Any, **kwargs: Any) -> None:
        with self.assertRaises(AssertionError, msg="Expected a difference, but every element is close"):
            self.assertAllClose(a, b, **kwargs)

    def assertNotAllEqual(self, a: Any, b: Any, msg: Any = None) -> None:
        with self.assertRaises(AssertionError, msg=f"Expected a difference, but every element is equal. {msg or ''}"):
            self.assertAllEqual(a, b)

    def _assert_all(self, a: Any, holds: Callable[[np.ndarray], Any], wanted: str) -> None:
        array = self._GetNdArray(a)
        if (wrong := array[~holds(array)]).size:
            self.fail(f"{wrong.size} of {array.size} elements are not {wanted}: {wrong}")

    def assertAllGreater(self, a: Any, comparison_target: Any) -> None:
        self._assert_all(a, lambda x: x > comparison_target, f"greater than {comparison_target}")

    def assertAllGreaterEqual(self, a: Any, comparison_target: Any) -> None:
        self._assert_all(a, lambda x: x >= comparison_target, f"at least {comparison_target}")

    def assertAllLess(self, a: Any, comparison_target: Any) -> None:
        self._assert_all(a, lambda x: x < comparison_target, f"less than {comparison_target}")

    def assertAllLessEqual(self, a: Any, comparison_target: Any) -> None:
        self._assert_all(a, lambda x: x <= comparison_target, f"at most {comparison_target}")

    def assertAllInRange(
        self,
        target: Any,
        lower_bound: Any,
        upper_bound: Any,
        open_lower_bound: bool = False,
        open_upper_bound: bool = False,
    ) -> None:
        target = self._GetNdArray(target)
        (self.assertAllGreater if open_lower_bound else self.assertAllGreaterEqual)(target, lower_bound)
        (self.assertAllLess if open_upper_bound else self.assertAllLessEqual)(target, upper_bound)

    def assertAllInSet(self, target: Any, expected_set: Any) -> None:
        self._assert_all(target, lambda x: np.isin(x, list(expected_set)), f"in {expected_set}")

    def assertNear(self, f1: Any, f2: Any, err: float, msg: Any = None) -> None:
        f1, f2 = self._evaluated(f1, f2)
        self.assertTrue(f1 == f2 or abs(f1 - f2) <= err, f"{f1} != {f2} +/- {err} {msg or ''}")

    def assertArrayNear(self, farray1: Any, farray2: Any, err: float, msg: Any = None) -> None:
        farray1, farray2 = self._evaluated(farray1, farray2)
        self.assertEqual(len(farray1), len(farray2), msg)
        for f1, f2 in zip(farray1, farray2):
            self.assertNear(f1, f2, err, msg)

    def assertNDArrayNear(self, ndarray1: Any, ndarray2: Any, err: float, msg: Any = None) -> None:
        self.assertLess(np.linalg.norm(np.subtract(*self._evaluated(ndarray1, ndarray2))), err, msg)

    def assertDTypeEqual(self, target: Any, expected_dtype: Any) -> None:
        self.assertEqual(self._GetNdArray(target).dtype, getattr(expected_dtype, "as_numpy_dtype", expected_dtype))

    def assertShapeEqual(self, np_array: Any, tf_tensor: Any, msg: Any = None) -> None:
        if not isinstance(np_array, (np.ndarray, np.generic)) or not tf.is_tensor(tf_tensor):
            raise TypeError("assertShapeEqual takes a NumPy array and then a tensor")
        self.assertEqual(list(np_array.shape), tf_tensor.shape.as_list(), msg)

    # Errors, devices and protobufs

    @contextmanager
    def assertRaisesWithPredicateMatch(  # type: ignore[override]
        self, exception_type: Any, expected_err_re_or_predicate: Any
    ) -> Any:
        expected = expected_err_re_or_predicate
        with self.assertRaises(exception_type) as caught:
            yield
        matches = expected(caught.exception) if callable(expected) else re.search(expected, str(caught.exception))
        self.assertTrue(matches, f"{caught.exception!r} does not match {expected!r}")

    def assertRaisesOpError(self, expected_err_re_or_predicate: Any) -> Any:
        return self.assertRaisesWithPredicateMatch(tf.errors.OpError, expected_err_re_or_predicate)

    def assertDeviceEqual(self, device1: Any, device2: Any, msg: Any = None) -> None:
        first, second = (
            tf.DeviceSpec.from_string(each or "") if not hasattr(each, "to_string") else each
            for each in (device1, device2)
        )
        self.assertEqual(first.to_string(), second.to_string(), msg)

    def assertProtoEquals(self, expected_message_maybe_ascii: Any, message: Any, msg: Any = None) -> None:
        from google.protobuf import text_format

        expected = expected_message_maybe_ascii
        if isinstance(expected, str):
            expected = text_format.Merge(expected, type(message)())
        self.assertMultiLineEqual(str(expected), str(message), msg)

    def assertProtoEqualsVersion(
        self, expected: str, actual: Any, producer: int | None = None, min_consumer: int = 0, msg: Any = None
    ) -> None:
        producer = tf.GRAPH_DEF_VERSION if producer is None else producer
        versions = f"versions {{ producer: {producer} min_consumer: {min_consumer} }}"
        self.assertProtoEquals(f"{versions} {expected}", actual, msg)

    assertItemsEqual = absltest.TestCase.assertCountEqual
    assertRaisesRegexp = absltest.TestCase.assertRaisesRegex
