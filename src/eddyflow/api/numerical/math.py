"""Elementwise arithmetic, comparisons, casts and complex numbers."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from eddyflow import ops
from eddyflow.api.framework.annotations import TensorInput
from eddyflow.graph import Composite, Tensor, as_dtype, dtypes, name_scope, shapes
from eddyflow.ops import IndexedSlices, convert, raw, zeros_like
from eddyflow.ops.build import dtype_of
from eddyflow.ops.operators import old_divide, true_divide
from eddyflow.ops.overrides import overridable


def _is_sparse(x: Any) -> bool:
    return isinstance(x, Composite) and hasattr(x, "dense_shape")


def _with_values(x: Any, values: Tensor) -> Any:
    return type(x)(values=values, indices=x.indices, dense_shape=x.dense_shape)


def _keeping_sparsity(dense: Callable[..., Tensor], x: Any, name: str | None) -> Any:
    """Apply a function that maps zero to zero, so that a SparseTensor stays one."""
    if _is_sparse(x) and not isinstance(x, IndexedSlices):
        return _with_values(x, dense(x.values, name=name))
    return dense(x, name=name)


def _abs(x: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "Abs", [x]) as scope:
        x = convert(x, name="x")
        return raw.ComplexAbs(x, Tout=x.dtype.real_dtype, name=scope) if x.dtype.is_complex else raw.Abs(x, name=scope)


@overridable
def abs(x: TensorInput, name: str | None = None) -> Any:
    """The absolute value of each element, which is real for a complex one. A SparseTensor stays sparse."""
    return _keeping_sparsity(_abs, x, name)


def negative(x: TensorInput, name: str | None = None) -> Any:
    """The negation of each element. A SparseTensor stays sparse."""
    return _keeping_sparsity(raw.Neg, x, name)


def sign(x: TensorInput, name: str | None = None) -> Any:
    """-1, 0 or 1 by the sign of each element. NaN gives NaN, where TensorFlow gives 0."""
    return _keeping_sparsity(raw.Sign, x, name)


def square(x: TensorInput, name: str | None = None) -> Any:
    """The square of each element. A SparseTensor stays sparse."""
    return _keeping_sparsity(raw.Square, x, name)


def sqrt(x: TensorInput, name: str | None = None) -> Any:
    """The square root of each element. A SparseTensor stays sparse."""
    return _keeping_sparsity(raw.Sqrt, x, name)


def tanh(x: TensorInput, name: str | None = None) -> Any:
    """The hyperbolic tangent of each element. A SparseTensor stays sparse."""
    return _keeping_sparsity(raw.Tanh, x, name)


def erf(x: TensorInput, name: str | None = None) -> Any:
    """The Gauss error function of each element. A SparseTensor stays sparse."""
    return _keeping_sparsity(raw.Erf, x, name)


def exp(x: TensorInput, name: str | None = None) -> Tensor:
    """`e ** x`, elementwise."""
    return raw.Exp(x, name=name)


def expm1(x: TensorInput, name: str | None = None) -> Tensor:
    """`exp(x) - 1`, elementwise, and accurate near zero."""
    return raw.Expm1(x, name=name)


def log(x: TensorInput, name: str | None = None) -> Tensor:
    """The natural logarithm, elementwise."""
    return raw.Log(x, name=name)


def log1p(x: TensorInput, name: str | None = None) -> Tensor:
    """`log(1 + x)`, elementwise, and accurate near zero."""
    return raw.Log1p(x, name=name)


def rsqrt(x: TensorInput, name: str | None = None) -> Tensor:
    """`1 / sqrt(x)`, elementwise."""
    return raw.Rsqrt(x, name=name)


def reciprocal(x: TensorInput, name: str | None = None) -> Tensor:
    """`1 / x`, elementwise."""
    return raw.Reciprocal(x, name=name)


def sigmoid(x: TensorInput, name: str | None = None) -> Tensor:
    """`1 / (1 + exp(-x))`, elementwise."""
    return raw.Sigmoid(x, name=name)


def sin(x: TensorInput, name: str | None = None) -> Tensor:
    """The sine of each angle, which is in radians."""
    return raw.Sin(x, name=name)


def cos(x: TensorInput, name: str | None = None) -> Tensor:
    """The cosine of each angle, which is in radians."""
    return raw.Cos(x, name=name)


def tan(x: TensorInput, name: str | None = None) -> Tensor:
    """The tangent of each angle, which is in radians."""
    return raw.Tan(x, name=name)


def asin(x: TensorInput, name: str | None = None) -> Tensor:
    """The inverse sine of each element, in radians."""
    return raw.Asin(x, name=name)


def acos(x: TensorInput, name: str | None = None) -> Tensor:
    """The inverse cosine of each element, in radians."""
    return raw.Acos(x, name=name)


def atan(x: TensorInput, name: str | None = None) -> Tensor:
    """The inverse tangent of each element, in radians."""
    return raw.Atan(x, name=name)


def sinh(x: TensorInput, name: str | None = None) -> Tensor:
    """The hyperbolic sine of each element."""
    return raw.Sinh(x, name=name)


def cosh(x: TensorInput, name: str | None = None) -> Tensor:
    """The hyperbolic cosine of each element."""
    return raw.Cosh(x, name=name)


def asinh(x: TensorInput, name: str | None = None) -> Tensor:
    """The inverse hyperbolic sine of each element."""
    return raw.Asinh(x, name=name)


def acosh(x: TensorInput, name: str | None = None) -> Tensor:
    """The inverse hyperbolic cosine of each element."""
    return raw.Acosh(x, name=name)


def atanh(x: TensorInput, name: str | None = None) -> Tensor:
    """The inverse hyperbolic tangent of each element."""
    return raw.Atanh(x, name=name)


def floor(x: TensorInput, name: str | None = None) -> Tensor:
    """Each element rounded down to a whole number, in the same dtype."""
    return raw.Floor(x, name=name)


def ceil(x: TensorInput, name: str | None = None) -> Tensor:
    """Each element rounded up to a whole number, in the same dtype."""
    return raw.Ceil(x, name=name)


def rint(x: TensorInput, name: str | None = None) -> Tensor:
    """Each floating-point element rounded to the nearest whole number. Halves go to the even one."""
    return raw.Rint(x, name=name)


def is_nan(x: TensorInput, name: str | None = None) -> Tensor:
    """Whether each element is NaN."""
    return raw.IsNan(x, name=name)


def is_inf(x: TensorInput, name: str | None = None) -> Tensor:
    """Whether each element is an infinity."""
    return raw.IsInf(x, name=name)


def is_finite(x: TensorInput, name: str | None = None) -> Tensor:
    """Whether each element is neither NaN nor an infinity."""
    return raw.IsFinite(x, name=name)


def logical_not(x: TensorInput, name: str | None = None) -> Tensor:
    """The opposite of each bool."""
    return raw.LogicalNot(x, name=name)


def add(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """`x + y`, elementwise, with broadcasting."""
    return raw.Add(x, y, name=name)


def subtract(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """`x - y`, elementwise, with broadcasting."""
    return raw.Sub(x, y, name=name)


def multiply(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """`x * y`, elementwise, with broadcasting."""
    return raw.Mul(x, y, name=name)


def pow(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """`x ** y`, elementwise, with broadcasting."""
    return raw.Pow(x, y, name=name)


def maximum(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """The larger of `x` and `y`, elementwise. NaN on either side gives NaN, unlike in TensorFlow."""
    return raw.Maximum(x, y, name=name)


def minimum(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """The smaller of `x` and `y`, elementwise. NaN on either side gives NaN, unlike in TensorFlow."""
    return raw.Minimum(x, y, name=name)


def squared_difference(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """`(x - y) ** 2`, elementwise, with broadcasting."""
    return raw.SquaredDifference(x, y, name=name)


def realdiv(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """`x / y` of floating-point or complex numbers, elementwise."""
    return raw.RealDiv(x, y, name=name)


def floor_div(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """`x / y` rounded down, elementwise, as a single op."""
    return raw.FloorDiv(x, y, name=name)


def floormod(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """The remainder of `x / y` rounded down, which has the sign of `y`."""
    return raw.FloorMod(x, y, name=name)


def truncatediv(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """`x / y` of integers, rounded toward zero."""
    return raw.TruncateDiv(x, y, name=name)


def truncatemod(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """The remainder of `x / y` rounded toward zero, which has the sign of `x`."""
    return raw.TruncateMod(x, y, name=name)


def xlogy(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """`x * log(y)`, elementwise, but zero wherever `x` is zero."""
    return raw.Xlogy(x, y, name=name)


def xdivy(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """`x / y`, elementwise, but zero wherever `x` is zero."""
    return raw.Xdivy(x, y, name=name)


def equal(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """Whether `x == y`, elementwise, with broadcasting."""
    return raw.Equal(x, y, name=name)


def not_equal(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """Whether `x != y`, elementwise, with broadcasting."""
    return raw.NotEqual(x, y, name=name)


def less(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """Whether `x < y`, elementwise, with broadcasting."""
    return raw.Less(x, y, name=name)


def less_equal(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """Whether `x <= y`, elementwise, with broadcasting."""
    return raw.LessEqual(x, y, name=name)


def greater(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """Whether `x > y`, elementwise, with broadcasting."""
    return raw.Greater(x, y, name=name)


def greater_equal(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """Whether `x >= y`, elementwise, with broadcasting."""
    return raw.GreaterEqual(x, y, name=name)


def logical_and(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """Whether both `x` and `y` are true, elementwise."""
    return raw.LogicalAnd(x, y, name=name)


def logical_or(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """Whether at least one of `x` and `y` is true, elementwise."""
    return raw.LogicalOr(x, y, name=name)


def bitwise_and(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """`x & y` of integers, elementwise."""
    return raw.BitwiseAnd(x, y, name=name)


def bitwise_or(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """`x | y` of integers, elementwise."""
    return raw.BitwiseOr(x, y, name=name)


def bitwise_xor(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """`x ^ y` of integers, elementwise."""
    return raw.BitwiseXor(x, y, name=name)


def left_shift(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """The bits of each integer `x` moved `y` places to the left."""
    return raw.LeftShift(x, y, name=name)


def right_shift(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """The bits of each integer `x` moved `y` places to the right, keeping its sign."""
    return raw.RightShift(x, y, name=name)


def invert(x: TensorInput, name: str | None = None) -> Tensor:
    """Each integer with all its bits flipped."""
    return raw.Invert(x, name=name)


def population_count(x: TensorInput, name: str | None = None) -> Tensor:
    """The number of bits that are set in each integer."""
    return raw.PopulationCount(x, name=name)


def atan2(y: TensorInput, x: TensorInput, name: str | None = None) -> Tensor:
    """The angle of each point `(x, y)`, in radians from -pi to pi."""
    return raw.Atan2(y, x, name=name)


def nextafter(x1: TensorInput, x2: TensorInput, name: str | None = None) -> Tensor:
    """The floating-point number next to `x1` in the direction of `x2`, elementwise."""
    return raw.NextAfter(x1, x2, name=name)


def approximate_equal(x: TensorInput, y: TensorInput, tolerance: float = 1e-05, name: str | None = None) -> Tensor:
    """Whether `abs(x - y) < tolerance`, elementwise."""
    return raw.ApproximateEqual(x, y, tolerance=tolerance, name=name)


def same_type(**values: Any) -> list[Tensor]:
    """The values as tensors named by their keywords. Plain ones take the dtype of the first tensor."""
    dtype, tensors = dtype_of(list(values.values())), []
    for name, value in values.items():
        tensors.append(convert(value, None if dtype_of(value) else dtype, name))
        dtype = dtype or tensors[0].dtype
    return tensors


@overridable
def truediv(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """`x / y`, elementwise, with integers first converted to floating point."""
    with name_scope(name, "truediv", [x, y]) as scope:
        x, y = same_type(x=x, y=y)
        return true_divide(x, y, name=scope)


@overridable
def div(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """`x / y` as in Python 2: integers are rounded down and floating-point numbers are not."""
    with name_scope(name, "div", [x, y]) as scope:
        x, y = same_type(x=x, y=y)
        return old_divide(x, y, name=scope)


@overridable
def floordiv(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """`x / y` rounded down, elementwise, as `x // y` gives it."""
    with name_scope(name, "floordiv", [x, y]) as scope:
        x, y = same_type(x=x, y=y)
        return raw.FloorDiv(x, y, name=scope)


@overridable
def div_no_nan(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """`x / y`, elementwise, but zero wherever `y` is zero."""
    with name_scope(name, "div_no_nan", [x, y]) as scope:
        x, y = same_type(x=x, y=y)
        return raw.DivNoNan(x, y, name=scope)


@overridable
def multiply_no_nan(x: TensorInput, y: TensorInput, name: str | None = None) -> Tensor:
    """`x * y`, elementwise, except that a zero in `y` also cancels a NaN or an infinity in `x`."""
    with name_scope(name, "multiply_no_nan", [x, y]) as scope:
        x, y = same_type(x=x, y=y)
        return raw.MulNoNan(x, y, name=scope)


def divide(x: Any, y: Any, name: str | None = None) -> Any:
    """As in TensorFlow 1, plain numbers without a name give a plain number."""
    return x / y if name is None else truediv(x, y, name)


def reciprocal_no_nan(x: Any, name: str | None = None) -> Tensor:
    """`1 / x`, elementwise, but zero wherever `x` is zero."""
    return raw.DivNoNan(1, convert(x), name=name or "reciprocal_no_nan")


def logical_xor(x: Any, y: Any, name: str | None = "LogicalXor") -> Tensor:
    """Whether exactly one of `x` and `y` is true, elementwise."""
    return raw.LogicalAnd(raw.LogicalOr(x, y), raw.LogicalNot(raw.LogicalAnd(x, y)), name=name)


@overridable
def round(x: Any, name: str | None = None) -> Tensor:
    """Each element rounded to the nearest whole number. Halves go to the even one."""
    x = convert(x, name="x")
    return x if x.dtype.is_integer else raw.Round(x, name=name)


@overridable
def log_sigmoid(x: Any, name: str | None = None) -> Tensor:
    """`log(sigmoid(x))`, elementwise and without overflow."""
    with name_scope(name, "LogSigmoid", [x]) as scope:
        return raw.Neg(raw.Softplus(-convert(x, name="x")), name=scope)


def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Any:
    """A tensor or an IndexedSlices multiplied by a scalar."""
    scalar = convert(scalar, dtype_of(x), "scalar")
    if scalar.rank != 0:
        raise ValueError(f"Only scalar multiply works, got shape {scalar.shape}")
    if isinstance(x, IndexedSlices):
        return _with_values(x, raw.Mul(scalar, x.values, name=name))
    return raw.Mul(scalar, x, name=name)


def _summands(inputs: Any) -> list[Tensor]:
    if not isinstance(inputs, (list, tuple)) or not inputs:
        raise ValueError("`inputs` takes a non-empty list of tensors that agree in dtype and shape.")
    return [convert(each) for each in inputs]


@overridable
def add_n(inputs: Any, name: str | None = None) -> Tensor:
    """The elementwise sum of a list of tensors of one shape."""
    tensors = _summands(inputs)
    if len(tensors) > 1:
        return raw.AddN(tensors, name=name)
    return raw.Identity(tensors[0], name=name) if name else tensors[0]


def accumulate_n(inputs: Any, shape: Any = None, tensor_dtype: Any = None, name: str | None = None) -> Tensor:
    """The elementwise sum of a list of tensors of one shape, which `shape` and `tensor_dtype` may state."""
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


@overridable
def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """`x` converted to `dtype`. A floating-point number loses its fraction on the way to an integer."""
    if isinstance(x, Tensor) and x.dtype is as_dtype(dtype).base_dtype:
        return x
    with name_scope(name, "Cast", [x]) as scope:
        if _is_sparse(x):
            return _with_values(x, ops.cast(x.values, dtype, scope))
        return ops.cast(convert(x, name="x"), dtype, scope)


def to_float(x: TensorInput, name: str | None = "ToFloat") -> Any:
    """`x` cast to float32."""
    return cast(x, dtypes.float32, name)


def to_double(x: TensorInput, name: str | None = "ToDouble") -> Any:
    """`x` cast to float64."""
    return cast(x, dtypes.float64, name)


def to_int32(x: TensorInput, name: str | None = "ToInt32") -> Any:
    """`x` cast to int32."""
    return cast(x, dtypes.int32, name)


def to_int64(x: TensorInput, name: str | None = "ToInt64") -> Any:
    """`x` cast to int64."""
    return cast(x, dtypes.int64, name)


def to_complex64(x: TensorInput, name: str | None = "ToComplex64") -> Any:
    """`x` cast to complex64."""
    return cast(x, dtypes.complex64, name)


def to_complex128(x: TensorInput, name: str | None = "ToComplex128") -> Any:
    """`x` cast to complex128."""
    return cast(x, dtypes.complex128, name)


@overridable
def saturate_cast(value: Any, dtype: Any, name: str | None = None) -> Tensor:
    """`value` brought within the range of `dtype`, and then converted to it."""
    with name_scope(name, "saturate_cast", [value]) as scope:
        value, dtype = convert(value, name="value"), as_dtype(dtype).base_dtype
        if float(value.dtype.min) < float(dtype.min):
            value = raw.Maximum(value, dtype.min)
        if float(value.dtype.max) > float(dtype.max):
            value = raw.Minimum(value, dtype.max)
        return ops.cast(value, dtype, scope)


@overridable
def complex(real: Any, imag: Any, name: str | None = None) -> Tensor:
    """Complex numbers from their real and imaginary parts."""
    with name_scope(name, "Complex", [real, imag]) as scope:
        real, imag = same_type(real=real, imag=imag)
        wide = real.dtype.base_dtype is dtypes.float64
        return raw.Complex(real, imag, Tout=dtypes.complex128 if wide else dtypes.complex64, name=scope)


def _part(op_type: str, input: TensorInput, name: str | None, of_real: Callable[[Tensor], Tensor]) -> Tensor:
    with name_scope(name, op_type, [input]) as scope:
        x = convert(input, name="input")
        return getattr(raw, op_type)(x, Tout=x.dtype.real_dtype, name=scope) if x.dtype.is_complex else of_real(x)


@overridable
def real(input: TensorInput, name: str | None = None) -> Tensor:
    """The real part of each element."""
    return _part("Real", input, name, of_real=lambda x: x)


@overridable
def imag(input: TensorInput, name: str | None = None) -> Tensor:
    """The imaginary part of each element, which is zero for a real tensor."""
    return _part("Imag", input, name, of_real=zeros_like)


@overridable
def angle(input: TensorInput, name: str | None = None) -> Tensor:
    """The argument of each complex element, in radians. As in TensorFlow 1, any real number gives zero."""
    return _part("Angle", input, name, of_real=zeros_like)


@overridable
def conj(x: Any, name: str | None = None) -> Tensor:
    """The complex conjugate of each element. A real tensor stays as it is."""
    x = convert(x, name="x")
    if x.dtype.kind not in "iufc":
        raise TypeError(f"Expected a numeric tensor, but got one of type {x.dtype.name}")
    return raw.Conj(x, name=name) if x.dtype.is_complex else x
