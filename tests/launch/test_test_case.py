"""tf.test: each assertion passes on what it should, and fails on what it should not."""

import sys

import numpy as np
import pytest

import eddyflow.v1 as tf


class TestAssertions(tf.test.TestCase):
    def test_each_assertion_tells_right_from_wrong(self):
        x = tf.constant([1.0, 2.0])
        for name, right, wrong in [
            ("AllEqual", (x, [1, 2]), (x, [[1, 2]])),
            ("AllEqual", (tf.constant(["a"]), ["a"]), ([b"a"], [b"b"])),
            ("AllEqual", ([np.nan], [np.nan]), ([np.nan], [0])),
            ("NotAllEqual", (x, [1, 3]), (x, x)),
            ("AllClose", ({"a": [x, 1]}, {"a": [[1, 2 + 1e-7], 1]}), ({"a": [x, 1]}, {"a": [[1, 2.1], 1]})),
            ("AllClose", ({"a": 1}, {"a": 1}), ({"a": 1}, {"b": 1})),
            ("AllClose", (x, [1.1, 2.5], 0, np.array([0.2, 0.6])), (x, [1.5, 2.1], 0, np.array([0.2, 0.6]))),
            ("NotAllClose", (x, x + 1), (x, x)),
            ("AllCloseAccordingToType", (np.float16(1), 1.0005), (np.float32(1), 1.0005)),
            ("AllGreater", (x, 0), (x, 1)),
            ("AllGreaterEqual", (x, 1), ([np.nan], 1)),
            ("AllLess", (x, 3), (x, 2)),
            ("AllLessEqual", (x, 2), (x, 1)),
            ("AllInRange", (x, 1, 2), (x, 1, 2, True)),
            ("AllInSet", (x, {1, 2}), (x, {1})),
            ("Near", (1, 1.1, 0.2), (1, 1.3, 0.2)),
            ("ArrayNear", (x, [1, 2.1], 0.2), (x, [1], 0.2)),
            ("NDArrayNear", (x, x, 0.1), (x, x + 1, 0.1)),
            ("DTypeEqual", (x, np.float32), (x, tf.int32)),
            ("ShapeEqual", (np.ones(2), x), (np.ones(3), x)),
            ("DeviceEqual", ("/cpu:0", "/device:CPU:0"), ("/cpu:0", "/gpu:0")),
            ("ProtoEquals", ("name: 'a'", tf.NodeDef(name="a")), ("name: 'b'", tf.NodeDef(name="a"))),
        ]:
            assertion = getattr(self, "assert" + name)
            assertion(*right)
            with pytest.raises(AssertionError):
                assertion(*wrong)

    def test_cached_session_keeps_variables(self):
        v = tf.Variable(3)
        self.evaluate(v.initializer)
        with self.test_session():
            assert v.eval() == 3
        with self.session(), self.assertRaisesOpError("uninitialized"):
            v.eval()

    def test_checked_thread_reports_its_error(self):
        thread = self.checkedThread(lambda: 1 / 0)
        thread.start()
        with pytest.raises(AssertionError, match="division by zero"):
            thread.join()

    def test_captures_a_stream(self):
        with self.captureWritesToStream(sys.__stderr__) as captured:
            print("seen", file=sys.__stderr__)
        assert captured.contents() == "seen\n"


def test_gradient_checker_finds_a_wrong_gradient():
    x = tf.constant([1.0, 2.0], tf.float64)
    with tf.Session():
        symbolic, numeric = tf.test.compute_gradient(x, [2], x[:1] * x[1:], [1], np.array([3.0, 5.0]))
        np.testing.assert_allclose([symbolic, numeric], [[[5], [3]]] * 2)
        assert tf.test.compute_gradient_error(x, [2], tf.sin(x), [2]) < 1e-6
        assert tf.test.compute_gradient_error([x], [[2]], x + tf.stop_gradient(x), [2]) == pytest.approx(1)
