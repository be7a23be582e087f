"""Elementwise arithmetic, comparisons, casts and complex numbers."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from eddyflow import ops
from eddyflow.api.framework.wrapping import op_function
from eddyflow.graph import Composite, DType, Tensor, as_dtype, dtypes, name_scope, shapes
from eddyflow.ops import IndexedSlices, convert, raw, zeros_like
from eddyflow.ops.build import dtype_of
from eddyflow.ops.operators import old_divide, true_divide


def _is_sparse(x: Any) -> bool:
    return isinstance(x, Composite) and hasattr(x, "dense_shape")


def _with_values(x: Any, values: Tensor) -> Any:
    return type(x)(values=values, indices=x.indices, dense_shape=x.dense_shape)


def _keeping_sparsity(dense: Callable[..., Tensor]) -> Callable[..., Any]:
    """For a function that maps zero to zero: a SparseTensor stays one."""

    def function(x: Any, name: str | None = None) -> Any:
        if _is_sparse(x) and not isinstance(x, IndexedSlices):
            return _with_values(x, dense(x.values, name=name))
        return dense(x, name=name)

    function.__name__ = function.__qualname__ = dense.__name__.lstrip("_")
    return function


def _abs(x: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "Abs", [x]) as scope:
        x = convert(x, name="x")
        return raw.ComplexAbs(x, Tout=x.dtype.real_dtype, name=scope) if x.dtype.is_complex else raw.Abs(x, name=scope)


abs = _keeping_sparsity(_abs)
negative, sign, square, sqrt, tanh, erf = (
    _keeping_sparsity(op_function(op_type, "x")) for op_type in "Neg Sign Square Sqrt Tanh Erf".split()
)
exp, expm1, log, log1p, rsqrt, reciprocal, sigmoid = (
    op_function(op_type, "x") for op_type in "Exp Expm1 Log Log1p Rsqrt Reciprocal Sigmoid".split()
)
sin, cos, tan, asin, acos, atan = (op_function(op_type, "x") for op_type in "Sin Cos Tan Asin Acos Atan".split())
sinh, cosh, asinh, acosh, atanh = (op_function(op_type, "x") for op_type in "Sinh Cosh Asinh Acosh Atanh".split())
floor, ceil, rint, is_nan, is_inf, is_finite, logical_not = (
    op_function(op_type, "x") for op_type in "Floor Ceil Rint IsNan IsInf IsFinite LogicalNot".split()
)
add, subtract, multiply, pow, maximum, minimum, squared_difference = (
    op_function(op_type, "x y") for op_type in "Add Sub Mul Pow Maximum Minimum SquaredDifference".split()
)
realdiv, floor_div, floormod, truncatediv, truncatemod, xlogy, xdivy = (
    op_function(op_type, "x y") for op_type in "RealDiv FloorDiv FloorMod TruncateDiv TruncateMod Xlogy Xdivy".split()
)
equal, not_equal, less, less_equal, greater, greater_equal = (
    op_function(op_type, "x y") for op_type in "Equal NotEqual Less LessEqual Greater GreaterEqual".split()
)
logical_and, logical_or = op_function("LogicalAnd", "x y"), op_function("LogicalOr", "x y")
bitwise_and, bitwise_or, bitwise_xor, left_shift, right_shift = (
    op_function(op_type, "x y") for op_type in "BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift".split()
)
invert, population_count = op_function("Invert", "x"), op_function("PopulationCount", "x")
atan2, nextafter = op_function("Atan2", "y x"), op_function("NextAfter", "x1 x2")
approximate_equal = op_function("ApproximateEqual", "x y", tolerance=1e-5)


def same_type(**values: Any) -> list[Tensor]:
    """The values as tensors named by their keywords. Plain ones take the dtype of the first tensor."""
    dtype, tensors = dtype_of(list(values.values())), []
    for name, value in values.items():
        tensors.append(convert(value, None if dtype_of(value) else dtype, name))
        dtype = dtype or tensors[0].dtype
    return tensors


def _scoped(default_name: str, build: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def function(x: Any, y: Any, name: str | None = None) -> Tensor:
        with name_scope(name, default_name, [x, y]) as scope:
            return build(*same_type(x=x, y=y), name=scope)

    function.__name__ = function.__qualname__ = default_name
    return function


truediv, div, floordiv = _scoped("truediv", true_divide), _scoped("div", old_divide), _scoped("floordiv", raw.FloorDiv)
div_no_nan, multiply_no_nan = _scoped("div_no_nan", raw.DivNoNan), _scoped("multiply_no_nan", raw.MulNoNan)


def divide(x: Any, y: Any, name: str | None = None) -> Any:
    """As in TensorFlow 1, plain numbers without a name give a plain number."""
    return x / y if name is None else truediv(x, y, name)


def reciprocal_no_nan(x: Any, name: str | None = None) -> Tensor:
    return raw.DivNoNan(1, convert(x), name=name or "reciprocal_no_nan")


def logical_xor(x: Any, y: Any, name: str | None = "LogicalXor") -> Tensor:
    return raw.LogicalAnd(raw.LogicalOr(x, y), raw.LogicalNot(raw.LogicalAnd(x, y)), name=name)


def round(x: Any, name: str | None = None) -> Tensor:
    x = convert(x, name="x")
    return x if x.dtype.is_integer else raw.Round(x, name=name)


def log_sigmoid(x: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "LogSigmoid", [x]) as scope:
        return raw.Neg(raw.Softplus(-convert(x, name="x")), name=scope)


def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Any:
    scalar = convert(scalar, dtype_of(x), "scalar")
    if scalar.rank != 0:
        raise ValueError(f"Only scalar multiply works, got shape {scalar.shape}")
    if isinstance(x, IndexedSlices):
        return _with_values(x, raw.Mul(scalar, x.values, name=name))
    return raw.Mul(scalar, x, name=name)


def _summands(inputs: Any) -> list[Tensor]:
    if not isinstance(inputs, (list, tuple)) or not inputs:
        raise ValueError("inputs must be a list of at least one tensor, all with the same dtype and shape")
    return [convert(each) for each in inputs]


def add_n(inputs: Any, name: str | None = None) -> Tensor:
    tensors = _summands(inputs)
    if len(tensors) > 1:
        return raw.AddN(tensors, name=name)
    return raw.Identity(tensors[0], name=name) if name else tensors[0]


def accumulate_n(inputs: Any, shape: Any = None, tensor_dtype: Any = None, name: str | None = None) -> Tensor:
    tensors = _summands(inputs)
    if tensor_dtype is not None and as_dtype(tensor_dtype) is not tensors[0].dtype.base_dtype:
        raise TypeError(f"tensor_dtype is {tensor_dtype}, but the inputs are of type {tensors[0].dtype}")
    dims = reduce(shapes.merge, (tensor.dims for tensor in tensors), shapes.as_dims(shape))
    return add_n(tensors, name) if len(tensors) == 1 else raw.AccumulateNV2(tensors, shape=dims, name=name)


def polyval(coeffs: Any, x: Any, name: str | None = None) -> Tensor:
    """The polynomial with `coeffs`, highest power first, at `x`."""
    with name_scope(name, "polyval", [*coeffs, x]):
        x = convert(x, name="x")
        terms = [convert(each, preferred_dtype=x.dtype) for each in coeffs]
        return reduce(lambda total, term: term + total * x, terms) if terms else zeros_like(x)


def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    if isinstance(x, Tensor) and x.dtype is as_dtype(dtype).base_dtype:
        return x
    with name_scope(name, "Cast", [x]) as scope:
        if _is_sparse(x):
            return _with_values(x, ops.cast(x.values, dtype, scope))
        return ops.cast(convert(x, name="x"), dtype, scope)


def _caster(dtype: DType, default_name: str) -> Callable[..., Any]:
    def function(x: Any, name: str | None = default_name) -> Any:
        return cast(x, dtype, name)

    return function


to_float, to_double = _caster(dtypes.float32, "ToFloat"), _caster(dtypes.float64, "ToDouble")
to_int32, to_int64 = _caster(dtypes.int32, "ToInt32"), _caster(dtypes.int64, "ToInt64")
to_complex64, to_complex128 = _caster(dtypes.complex64, "ToComplex64"), _caster(dtypes.complex128, "ToComplex128")


def saturate_cast(value: Any, dtype: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "saturate_cast", [value]) as scope:
        value, dtype = convert(value, name="value"), as_dtype(dtype).base_dtype
        if float(value.dtype.min) < float(dtype.min):
            value = raw.Maximum(value, dtype.min)
        if float(value.dtype.max) > float(dtype.max):
            value = raw.Minimum(value, dtype.max)
        return ops.cast(value, dtype, scope)


def complex(real: Any, imag: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "Complex", [real, imag]) as scope:
        real, imag = same_type(real=real, imag=imag)
        wide = real.dtype.base_dtype is dtypes.float64
        return raw.Complex(real, imag, Tout=dtypes.complex128 if wide else dtypes.complex64, name=scope)


def _part(op_type: str, of_real: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def function(input: Any, name: str | None = None) -> Tensor:
        with name_scope(name, op_type, [input]) as scope:
            x = convert(input, name="input")
            return getattr(raw, op_type)(x, Tout=x.dtype.real_dtype, name=scope) if x.dtype.is_complex else of_real(x)

    return function


real, imag = _part("Real", lambda x: x), _part("Imag", zeros_like)
angle = _part("Angle", zeros_like)  # TensorFlow 1 gives zero for negative real numbers too.


def conj(x: Any, name: str | None = None) -> Tensor:
    x = convert(x, name="x")
    if x.dtype.kind not in "iufc":
        raise TypeError(f"Expected a numeric tensor, but got one of type {x.dtype.name}")
    return raw.Conj(x, name=name) if x.dtype.is_complex else x
