"""Ops whose rule no row of an op table reaches: each must match its kernel, with no call to Python."""

import numpy as np
import pytest
from native import agree, fed

import eddyflow.v1 as tf
from eddyflow.compiler.ir.nodes import HostCall
from eddyflow.ops import raw


def bits(x):
    return tf.cast(x * 100, tf.int32)


def positive_definite(x):
    return tf.matmul(x, x, transpose_b=True) + tf.eye(3)


def variable():
    return tf.Variable(np.arange(9, dtype=np.float32).reshape(3, 3))


def crops(x):
    return tf.image.crop_and_resize(x[None, :, :, None], [[0, 0.1, 0.9, 1]], [0], [2, 2])


def sparse_step(x):
    return raw.SparseApplyAdagrad(variable(), tf.Variable(tf.ones([3, 3])), 0.1, x, [2, 0, 2])


def written_out_of_order(x, **options):
    def write(i, items):
        return i + 1, items.write(2 - i, x[i] * x[i])

    return tf.while_loop(lambda i, _: i < 3, write, [0, tf.TensorArray(tf.float32, 3, **options)])[1]


def read_at_computed_places(x):
    items = tf.TensorArray(tf.float32, 3).unstack(x)
    return tf.map_fn(items.read, tf.argsort(x[0]), tf.float32)


FORMS = {
    "LogicalOr": lambda x: (x > 0.5) | (x < -0.5),
    "LessEqual": lambda x: x <= x[1],
    "BitwiseOr": lambda x: tf.bitwise.bitwise_or(bits(x), 5),
    "BitwiseXor": lambda x: tf.bitwise.bitwise_xor(bits(x), 5),
    "Rint": lambda x: tf.rint(x * 3),
    "IsNan": lambda x: tf.is_nan(tf.sqrt(x)),
    "IsInf": lambda x: tf.is_inf(1 / tf.nn.relu(x)),
    "Bitcast": lambda x: tf.bitcast(x, tf.int32),
    "ShapeN": lambda x: raw.ShapeN([x, x[0]]),
    "ZerosLike": raw.ZerosLike,
    "OnesLike": raw.OnesLike,
    "IdentityN": lambda x: tf.identity_n([x, -x]),
    "ConjugateTranspose": lambda x: raw.ConjugateTranspose(x, [1, 0]),
    "Concat": lambda x: raw.Concat(1, [x, -x]),
    "BroadcastGradientArgs": lambda x: raw.BroadcastGradientArgs(tf.shape(x), [3]),
    "CropAndResize": crops,
    "CropAndResizeGradImage": lambda x: tf.gradients(crops(x), x),
    "MatrixInverse": lambda x: tf.linalg.inv(positive_definite(x)),
    "MatrixDeterminant": tf.linalg.det,
    "LogMatrixDeterminant": tf.linalg.slogdet,
    "Qr": tf.qr,
    "Cholesky": lambda x: tf.cholesky(positive_definite(x)),
    "Assign": lambda x: tf.assign(variable(), x),
    "AssignSub": lambda x: tf.assign_sub(variable(), x),
    "ScatterMul": lambda x: tf.scatter_mul(variable(), [2, 0, 2], x),
    "StridedSliceAssign": lambda x: variable()[::2].assign(x[1:]),
    "CountUpTo": lambda _: tf.count_up_to(tf.Variable(4), 9),
    "SparseApplyAdagrad": sparse_step,
    "RandomGamma": lambda x: tf.random_gamma([2], tf.abs(x) + 0.1, seed=1),
    "ListSize": lambda x: written_out_of_order(x).size(),
    "ListConcat": lambda x: written_out_of_order(x, infer_shape=False).concat(),
    "MarkRead": read_at_computed_places,
    "ListAdd": lambda x: tf.gradients(read_at_computed_places(x) ** 2, x),
    "ListSet": lambda x: tf.gradients(written_out_of_order(x).stack() ** 2, x),
}


@pytest.mark.parametrize("op_type", FORMS)
def test_the_op_is_native(op_type):
    x, feeds = fed(3, 3)
    results = [tf.cast(result, tf.float64) for result in tf.nest.flatten(FORMS[op_type](x))]
    assert op_type in {op.type for op in tf.get_default_graph().get_operations()}
    assert not [node.why for node in agree(results, feeds).fusion.root.all_of(HostCall)]
