import numpy as np
import pytest
import scipy.linalg
from op_table import Case, check, complexes, floats, table

import eddyflow.v1 as tf

la = tf.linalg
SQUARE, RHS = floats(2, 3, 3) + 2 * np.eye(3), floats(2, 3, 2)
TALL, WIDE, COMPLEX = floats(2, 4, 3), floats(2, 3, 4), complexes(2, 3, 3) + 2 * np.eye(3)


def adjoint(x):
    return x.mT.conj()


def gram(x):
    return tf.matmul(x, x, adjoint_b=True)


def ridge(a, b):
    return np.linalg.solve(a.mT @ a + 0.1 * np.eye(a.shape[-1]), a.mT @ b)


def einsum_case(equation, *inputs):
    return Case(
        equation,
        lambda *xs: tf.einsum(equation, *xs),
        inputs,
        lambda *xs: np.einsum(equation, *xs),
        order=1,
        unknown_rank="." not in equation,
    )


def singular_parts(x):
    """Without the signs, which are arbitrary."""
    return [abs(part) for part in la.svd(x)]


def numpy_singular_parts(x):
    u, s, vh = np.linalg.svd(x, full_matrices=False)
    return s, abs(u), abs(vh.mT)


CASES = [
    Case(
        "matmul",
        lambda a, b: [a @ b, tf.matmul(a, b, True), tf.matmul(a, b, False, True), tf.matmul(a, b, 1, 1)],
        [complexes(2, 2), complexes(2, 2, seed=1)],
        lambda a, b: [a @ b, a.T @ b, a @ b.T, a.T @ b.T],
    ),
    Case(
        "batch_matmul",
        lambda a, b: [a @ b, tf.matmul(a, b, adjoint_a=True, transpose_b=True)],
        [COMPLEX, complexes(3, 3)],
        lambda a, b: [a @ b, adjoint(a) @ b.T],
        unknown_rank=True,
    ),
    Case("matvec", la.matvec, [TALL, floats(3)], np.matmul),
    Case("cross", tf.cross, [floats(2, 3), floats(2, 3, seed=1)], np.cross),
    Case(
        "tensordot",
        lambda a, b: [tf.tensordot(a, b, [[2, 0], [1, 0]]), tf.tensordot(a, b[0], 1)],
        [TALL, WIDE],
        lambda a, b: [np.tensordot(a, b, [[2, 0], [1, 0]]), np.tensordot(a, b[0], 1)],
        order=1,
        unknown_rank=True,
    ),
    einsum_case("bij,bkj->bki", COMPLEX, complexes(2, 2, 3)),
    einsum_case("bij,j,kj->kbi", TALL, floats(3), TALL[0]),
    einsum_case("i,j", floats(2), floats(3)),
    einsum_case("bii->b", SQUARE),
    einsum_case("...ij,jk", TALL, RHS[0]),
    einsum_case("abc,acb", TALL, WIDE),
    Case(
        "inverse",
        lambda a: [la.inv(a), la.inv(a, adjoint=True)],
        [COMPLEX],
        lambda a: [np.linalg.inv(a), np.linalg.inv(adjoint(a))],
        unknown_rank=True,
    ),
    Case(
        "determinant",
        lambda a: [la.det(a / 2), *la.slogdet(a)],
        [COMPLEX],
        lambda a: [np.linalg.det(a / 2), *np.linalg.slogdet(a)],
    ),
    Case(
        "cholesky",
        lambda a: [la.cholesky(gram(a)), la.logdet(gram(a))],
        [COMPLEX],
        lambda a: [np.linalg.cholesky(a @ adjoint(a)), 2 * np.linalg.slogdet(a)[1]],
    ),
    Case(
        "solve",
        lambda a, b: [la.solve(a, b), la.solve(a, b, adjoint=True)],
        [COMPLEX, complexes(2, 3, 1)],
        lambda a, b: [np.linalg.solve(a, b), np.linalg.solve(adjoint(a), b)],
    ),
    Case(
        "triangular",
        lambda a, b: [la.triangular_solve(a, b), la.triangular_solve(a, b, False, True)],
        [SQUARE, RHS],
        lambda a, b: [np.linalg.solve(np.tril(a), b), np.linalg.solve(np.triu(a).mT, b)],
    ),
    Case(
        "large_triangular",
        la.triangular_solve,
        [floats(70, 70) + 9 * np.eye(70), floats(70, 2)],
        lambda a, b: np.linalg.solve(np.tril(a), b),
        order=0,
    ),
    Case("lstsq_tall", lambda a, b: la.lstsq(a, b, 0.1), [TALL, floats(2, 4, 1)], ridge),
    Case("lstsq_wide", lambda a, b: la.lstsq(a, b, 0.1), [WIDE, RHS], ridge),
    Case(
        "lstsq_deficient",
        lambda a, b: la.lstsq(a, b, fast=False),
        [np.ones((3, 2)), RHS[0]],
        lambda a, b: np.linalg.lstsq(a, b)[0],
        order=0,
    ),
    Case(
        "tridiagonal",
        lambda a, b: la.tridiagonal_solve(a, b, "matrix"),
        [SQUARE, RHS],
        lambda a, b: np.linalg.solve(np.triu(np.tril(a, 1), -1), b),
        order=1,
    ),
    Case(
        "tridiagonal_by_rows",
        lambda a, b: la.tridiagonal_solve(a, b, "matrix", transpose_rhs=True),
        [SQUARE, RHS.mT],
        lambda a, b: np.linalg.solve(np.triu(np.tril(a, 1), -1), b.mT).mT,
        order=1,
    ),
    Case("qr_tall", la.qr, [TALL], np.linalg.qr),
    Case("qr_wide", la.qr, [WIDE], np.linalg.qr),
    Case("svd_tall", singular_parts, [TALL], numpy_singular_parts),
    Case("svd_wide", singular_parts, [WIDE], numpy_singular_parts),
    Case("pinv", lambda a: [la.pinv(a), la.matrix_rank(a)], [TALL], lambda a: [np.linalg.pinv(a), [3, 3]], order=1),
    Case(
        "eigh",
        lambda a: [la.eigvalsh(a), abs(la.eigh(a)[1])],
        [SQUARE],
        lambda a: [np.linalg.eigvalsh(a), abs(np.linalg.eigh(a)[1])],
    ),
    Case("lu", lambda a: la.lu(a).lu, [SQUARE[0, ::-1]], lambda a: scipy.linalg.lu_factor(a)[0], order=0),
    Case("expm", la.expm, [SQUARE], scipy.linalg.expm),
    Case("sqrtm", lambda a: la.sqrtm(a) @ la.sqrtm(a), [SQUARE], SQUARE, order=1),
    Case(
        "diagonals",
        lambda a: [la.diag_part(a), la.diag(a[0]), la.trace(a), la.band_part(a, 1, 0)],
        [TALL],
        lambda a: [a.diagonal(0, 1, 2), a[0, :, None] * np.eye(3), a.trace(0, 1, 2), np.tril(np.triu(a, -1))],
    ),
    Case("set_diag", la.set_diag, [floats(3, 2), floats(2)], lambda a, d: [[d[0], a[0, 1]], [a[1, 0], d[1]], a[2]]),
    Case("tensor_diag", lambda a: [tf.diag(a[0]), tf.diag_part(tf.diag(a))], [RHS[0]], lambda a: [np.diag(a[0]), a]),
    Case(
        "other_diagonals",
        lambda a: [la.diag(a[0], k=1), la.diag_part(a, k=(-1, 0))],
        [SQUARE[0]],
        lambda a: [np.diag(a[0], 1), [a.diagonal(), [*a.diagonal(-1), 0]]],
    ),
    Case("eye", lambda n: tf.eye(n, 3, [2]), [2], [np.eye(2, 3)] * 2),
    Case(
        "norms",
        lambda a: [tf.norm(a), tf.norm(a, 3, 1), *(tf.norm(a, order, (2, 1)) for order in (1, 2, np.inf))],
        [TALL],
        lambda a: [
            np.linalg.norm(a),
            np.linalg.norm(a, 3, 1),
            *(np.linalg.norm(a, order, (2, 1)) for order in (1, 2, np.inf)),
        ],
    ),
]


HOST_OPS = {
    "cross": "Cross",
    "lstsq_deficient": "MatrixSolveLs",
    "qr_tall": "Qr",
    "qr_wide": "Qr",
    "lu": "Lu",
    "expm": "MatrixExponential",
    "sqrtm": "MatrixSquareRoot",
    "tensor_diag": "Diag DiagPart",
    "other_diagonals": "MatrixDiagPartV2 MatrixDiagV2 MatrixSetDiagV2",
}


@table(CASES, HOST_OPS)
def test_op(case):
    check(case)


@pytest.mark.parametrize("build", [la.inv, la.cholesky, lambda a: la.solve(a, a), lambda a: la.triangular_solve(a, a)])
def test_a_singular_matrix_is_an_error(build, tier):
    a = tf.placeholder(tf.float32, [2, 2])
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.Session().run(build(a), {a: [[1, 0], [0, 0]]})


@pytest.mark.parametrize("equation", ["ij,jk->il", "ij,jk->ii", "ijk,jk", "ij", "ij,ij", "i1,jk"])
def test_an_equation_that_does_not_fit_is_an_error(equation):
    with pytest.raises(ValueError):
        tf.einsum(equation, tf.ones([2, 3]), tf.ones([3, 4]))


@pytest.mark.parametrize(
    "build, dense",
    [
        (lambda: la.LinearOperatorFullMatrix(SQUARE), SQUARE),
        (lambda: la.LinearOperatorLowerTriangular(SQUARE), np.tril(SQUARE)),
        (lambda: la.LinearOperatorDiag(SQUARE[:, 0]), SQUARE[:, 0, None] * np.eye(3)),
        (lambda: la.LinearOperatorIdentity(3, dtype=tf.float64), np.eye(3)),
    ],
)
def test_an_operator_acts_as_its_matrix(build, dense):
    operator, x = build(), RHS[0]
    results = [operator.to_dense(), operator.matmul(x, adjoint=True), operator.solve(x), operator.determinant()]
    assert operator.shape == dense.shape
    for result, wanted in zip(
        tf.Session().run(results), [dense, dense.mT @ x, np.linalg.solve(dense, x), np.linalg.det(dense)]
    ):
        np.testing.assert_allclose(result, wanted)


@pytest.mark.parametrize("shape", [(3, 2), (2, 2, 3)])
def test_gradient_of_a_full_svd_with_one_spare_vector(shape):
    start = floats(*shape)
    x = tf.constant(start)
    _, u, v = la.svd(x, full_matrices=True)
    loss = sum(tf.reduce_sum(abs(side) * floats(*side.shape.as_list())) for side in (u, v))
    with tf.Session():
        assert tf.test.compute_gradient_error(x, shape, loss, (), x_init_value=start, delta=1e-6) < 1e-6
