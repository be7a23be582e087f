import math
import sys

import numpy as np
import pytest
from op_table import Case, check, complexes, floats, table
from scipy import special

import eddyflow.v1 as tf

X, ROW = floats(2, 3), floats(3, seed=1)
POSITIVE, POSITIVE_ROW = floats(2, 3, low=0.3, high=2), floats(3, low=0.3, high=2, seed=1)
Z, W = complexes(2, 3), complexes(3, seed=1)
INTEGERS, DIVISORS = np.int32([7, -7, 7, -7, 0]), np.int32([2, 2, -2, -2, 5])

UNARY = {
    "negative": np.negative,
    "abs": np.abs,
    "sign": np.sign,
    "square": np.square,
    "exp": np.exp,
    "expm1": np.expm1,
    "log1p": np.log1p,
    "reciprocal": np.reciprocal,
    "sigmoid": special.expit,
    "log_sigmoid": special.log_expit,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "atanh": np.arctanh,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "erf": special.erf,
    "erfc": special.erfc,
    "lgamma": special.gammaln,
    "bessel_i0": special.i0,
    "bessel_i1": special.i1,
}
BINARY = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.mod,
    "pow": np.power,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "atan2": np.arctan2,
    "squared_difference": lambda x, y: (x - y) ** 2,
    "xlogy": special.xlogy,
    "xdivy": np.divide,
    "divide_no_nan": np.divide,
    "multiply_no_nan": np.multiply,
    "less": np.less,
    "greater_equal": np.greater_equal,
    "not_equal": np.not_equal,
}
CASES = [
    *(Case(name, getattr(tf.math, name), [X], reference) for name, reference in UNARY.items()),
    *(Case(name, getattr(tf.math, name), [POSITIVE, POSITIVE_ROW], reference) for name, reference in BINARY.items()),
    Case(
        "roots",
        lambda x: [tf.sqrt(x), tf.rsqrt(x), tf.log(x), tf.acosh(x + 1)],
        [POSITIVE],
        lambda x: [x**0.5, x**-0.5, np.log(x), np.arccosh(x + 1)],
        order=3,
    ),
    Case("digamma", tf.digamma, [POSITIVE], special.digamma),
    Case(
        "igamma",
        lambda a, x: [tf.igamma(a, x), tf.igammac(a, x)],
        [POSITIVE, POSITIVE_ROW],
        lambda a, x: [special.gammainc(a, x), special.gammaincc(a, x)],
        order=1,
    ),
    Case(
        "betainc",
        lambda x: tf.betainc(np.float64(2), np.float64(3), x),
        [POSITIVE / 3],
        lambda x: special.betainc(2, 3, x),
    ),
    Case("both_broadcast", tf.multiply, [floats(2, 1), floats(1, 3)], np.multiply, unknown_rank=True),
    Case("add_n", lambda x, y: tf.add_n([x, y, x]), [X, POSITIVE], lambda x, y: 2 * x + y),
    Case("polyval", lambda x, c: tf.math.polyval([2.0, c, 1.0], x), [X, ROW], lambda x, c: 2 * x * x + c * x + 1),
    Case("select_rows", lambda x, y: tf.where([True, False], x, y), [X, POSITIVE], lambda x, y: [x[0], y[1]]),
    Case("select_broadcast", lambda x, y: tf.where_v2(x > 0, x, y), [X, ROW], lambda x, y: np.where(x > 0, x, y)),
    Case(
        "clip_op",
        lambda x, low: tf.raw_ops.ClipByValue(t=x, clip_value_min=low, clip_value_max=np.float64(0.5)),
        [X, np.float64(-0.3)],
        lambda x, low: np.clip(x, low, 0.5),
    ),
    Case(
        "integer_division",
        lambda x, y: [x // y, x % y, tf.truncatediv(x, y), tf.truncatemod(x, y)],
        [INTEGERS, DIVISORS],
        [[3, -4, -4, 3, 0], [1, 1, -1, -1, 0], [3, -3, -3, 3, 0], [1, -1, 1, -1, 0]],
    ),
    Case(
        "bits",
        lambda x, y: [tf.bitwise.bitwise_and(x, y), tf.bitwise.invert(x), tf.bitwise.left_shift(x, y)],
        [INTEGERS, DIVISORS],
        lambda x, y: [x & y, ~x, x << np.maximum(y, 0)],
    ),
    Case(
        "casts",
        lambda x: [tf.cast(x, tf.int32), tf.cast(x, tf.bool), tf.saturate_cast(x, tf.uint8)],
        [np.float32([-1.9, 0, 300.5])],
        [[-1, 0, 300], [True, False, True], [0, 0, 255]],
    ),
    Case("strings", lambda x: [x + "!", tf.equal(x, "a")], [[b"a", b"b"]], [[b"a!", b"b!"], [True, False]]),
    Case(
        "complex_parts",
        lambda z: [tf.real(z), tf.imag(z), tf.abs(z), tf.angle(z), tf.conj(z)],
        [Z],
        lambda z: [z.real, z.imag, abs(z), np.angle(z), z.conj()],
    ),
    Case("complex", tf.complex, [X, ROW], lambda x, y: x + 1j * y),
    Case("complex_arithmetic", lambda z, w: [z * w, z / w, z**w], [Z, W], lambda z, w: [z * w, z / w, z**w]),
    *(Case(f"complex_{name}", getattr(tf, name), [Z]) for name in "exp log sqrt rsqrt reciprocal tanh sigmoid".split()),
]


HOST_OPS = {
    "lgamma": "Polygamma",
    "bessel_i0": "BesselI0e BesselI1e",
    "bessel_i1": "BesselI0e BesselI1e",
    "digamma": "Polygamma",
    "igamma": "Igamma IgammaGradA Igammac",
    "betainc": "Betainc",
}


@table(CASES, HOST_OPS)
def test_op(case):
    check(case)


@pytest.mark.parametrize("dtype, tolerance", [(np.float32, 2e-5), (np.float64, 2e-13)])
@pytest.mark.parametrize(
    "function, reference",
    [(tf.erf, special.erf), (tf.erfc, special.erfc), (tf.lgamma, special.gammaln), (tf.digamma, special.digamma)],
)
def test_special_functions_keep_their_relative_precision(function, reference, dtype, tolerance, tier):
    x = np.concatenate([np.linspace(-8.95, 8.95, 180), [1e-12, 0.499, 0.501, 1e6]]).astype(dtype)
    fed = tf.placeholder(dtype, [None])
    np.testing.assert_allclose(
        tf.Session().run(function(fed), {fed: x}),
        reference(x.astype(float)),
        rtol=tolerance,
        atol=0 if reference in (special.erf, special.erfc) else 1e-14,
    )


def test_only_the_rarer_special_functions_need_scipy(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.special", None)
    x = tf.placeholder(tf.float64, [])
    assert tf.Session().run([tf.erf(x), tf.lgamma(x)], {x: 0.7}) == pytest.approx([math.erf(0.7), math.lgamma(0.7)])
    with pytest.raises(tf.errors.UnimplementedError, match="SciPy"):
        tf.Session().run(tf.igamma(x, x), {x: 0.7})


@pytest.mark.parametrize("function", [tf.sqrt, tf.rsqrt, tf.reciprocal])
def test_an_unused_singular_point_gives_no_nan(function, tier):
    x = tf.placeholder(tf.float32, [2])
    [grad] = tf.gradients(tf.where(x > 0, function(x), x), x)
    assert tf.Session().run(grad, {x: [0, 1]})[0] == 1


@pytest.mark.parametrize("function", [tf.floordiv, tf.mod, tf.truncatediv, lambda x, y: x ** (y - 1)])
def test_impossible_integer_arithmetic_is_an_error(function, tier):
    y = tf.placeholder(tf.int32, [])
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.Session().run(function(tf.constant([1, 2]), y), {y: 0})


def test_shapes_that_do_not_fit_are_an_error(tier):
    x, y = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.float32, [None])
    for result, other in [(x + y, [1, 2, 3]), (tf.add_n([x, y]), [1]), (tf.where(x > 0, x, y), [1])]:
        with pytest.raises(tf.errors.InvalidArgumentError):
            tf.Session().run(result, {x: [1, 2], y: other})


def test_functions_take_arguments_by_name():
    result = tf.subtract(y=1.0, x=3.0, name="difference")
    assert (result.name, tf.Session().run(result)) == ("difference:0", 2)


def test_sparse_tensors_stay_sparse():
    result = tf.Session().run(tf.cast(tf.abs(tf.SparseTensor([[1]], [-2.5], [3])), tf.int32))
    assert (result.indices.tolist(), result.values.tolist()) == ([[1]], [2])
