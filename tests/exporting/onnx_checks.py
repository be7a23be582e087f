"""Exporting part of the default graph, and comparing ONNX Runtime's results with the session's."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime

import eddyflow
import eddyflow.v1 as tf


def runtime_for(path):
    onnx.checker.check_model(str(path), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(str(path), options)


def check_export(folder, inputs, outputs, *feed_lists, tolerance=2e-4):
    """Each of `feed_lists` has a value for each input. Returns the counts of the main graph's node types."""
    path = folder / "model.onnx"
    named = {f"x{at}": tensor for at, tensor in enumerate(inputs)}
    outputs = [tf.convert_to_tensor(tensor) for tensor in tf.nest.flatten(outputs)]
    with tf.Session() as session:
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        eddyflow.export(session, named, {f"y{at}": tensor for at, tensor in enumerate(outputs)}, path)
        runtime = runtime_for(path)
        for values in feed_lists:
            arrays = [np.array(value, tensor.dtype.as_numpy_dtype, order="C") for tensor, value in zip(inputs, values)]
            expected = session.run(outputs, dict(zip(inputs, arrays)))
            for found, wanted in zip(runtime.run(None, dict(zip(named, arrays))), expected, strict=True):
                assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
                np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)
    return Counter(node.op_type for node in onnx.load(path).graph.node)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)
