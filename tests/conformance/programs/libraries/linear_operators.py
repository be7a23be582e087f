"""Every kind of LinearOperator, and a library's own subclass, against each of the methods."""
import numpy as np
import tensorflow as tf
from record import emit, raises
from tensorflow.python.ops.linalg import linear_operator_addition, linear_operator_util

la = tf.linalg


def wave(*shape):
    return tf.constant(np.sin(np.arange(1, 1 + np.prod(shape)) ** 2 * 0.7).reshape(shape))


class Reversal(la.LinearOperator):
    def __init__(self):
        super(Reversal, self).__init__(tf.float64, [], is_non_singular=True)

    def _shape(self):
        return tf.TensorShape([4, 4])

    def _shape_tensor(self):
        return tf.constant([4, 4])

    def _matmul(self, x, adjoint=False, adjoint_arg=False):
        return (la.adjoint(x) if adjoint_arg else x)[..., ::-1, :]


diag, full, tril = la.LinearOperatorDiag(2 + wave(3, 2)), la.LinearOperatorFullMatrix(wave(2, 2)), la.LinearOperatorLowerTriangular(wave(4, 4))
blocks = la.LinearOperatorBlockDiag([diag, full])
operators = {
    "adjoint": la.LinearOperatorAdjoint(tril),
    "blocks": blocks,
    "circulant": la.LinearOperatorCirculant(tf.complex(2 + wave(4), wave(4)), tf.complex128),
    "composition": la.LinearOperatorComposition([blocks, tril]),
    "householder": la.LinearOperatorHouseholder(wave(4)),
    "identity": la.LinearOperatorIdentity(4, [3], tf.float64),
    "inversion": la.LinearOperatorInversion(tril),
    "kronecker": la.LinearOperatorKronecker([diag, full]),
    "low_rank": la.LinearOperatorLowRankUpdate(tril, wave(3, 4, 2), wave(2), wave(4, 2)),
    "own": Reversal(),
    "sum": linear_operator_addition.add_operators([tril, la.LinearOperatorScaledIdentity(4, wave(1)[0])])[0],
    "toeplitz": la.LinearOperatorToeplitz(wave(4), tf.concat([wave(1), wave(3)], 0)),
}
with tf.Session() as session:
    for name, operator in sorted(operators.items()):
        x = tf.cast(wave(3, 4, 2), operator.dtype)
        results = [operator.to_dense(), operator.matmul(x), operator.matmul(x, adjoint=True), operator.solve(x, adjoint=True),
                   operator.log_abs_determinant(), operator.diag_part(), operator.shape_tensor()]
        emit(name, session.run(results) + [operator.shape.as_list(), bool(operator.is_square)])
    emit("zeros", session.run(la.LinearOperatorZeros(2, 3, is_self_adjoint=False, is_square=False).to_dense()))
    emit("diagonal", [type(diag.matmul(diag)).__name__, session.run(diag.inverse().to_dense()), diag.is_self_adjoint])
    emit("broadcast", session.run(linear_operator_util.matrix_triangular_solve_with_broadcast(wave(2, 2), wave(3, 2, 1), False)))
    session.run([diag.assert_positive_definite(), full.assert_non_singular(), diag.assert_self_adjoint()])
    for name, check in [("singular", la.LinearOperatorFullMatrix([[1.0, 2.0], [2.0, 4.0]]).assert_non_singular),
                        ("asymmetric", full.assert_self_adjoint), ("indefinite", la.LinearOperatorDiag([1.0, -1.0]).assert_positive_definite)]:
        with raises(name, tf.errors.InvalidArgumentError):
            session.run(check())
