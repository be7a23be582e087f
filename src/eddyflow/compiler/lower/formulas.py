"""The namespace `xp` that an op's formula is traced with: the part of NumPy that has a native form."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_size, check, constant
from eddyflow.compiler.ir.refusals import InvalidShapes, NotNative
from eddyflow.compiler.ir.values import BOOL, F64, I64, Value, limits
from eddyflow.compiler.lower.registry import checked_axis, checked_shape
from eddyflow.compiler.lower.rules import elementwise, gathering, matmul, reductions, shaping, slicing
from eddyflow.graph import Operation
from eddyflow.plan.signature import NATIVE_DTYPES


class Traced:
    """An array in a formula. A `weak` one is a size, which like a Python int takes its neighbour's dtype."""

    __array_ufunc__ = None

    def __init__(self, value: Value, weak: bool = False) -> None:
        self.value, self.weak = value, weak
        self.dtype, self.ndim = value.dtype, value.rank

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(size if isinstance(size, int) else Traced(size, weak=True) for size in self.value.shape)

    @property
    def size(self) -> Any:
        count = views.count_of(self.value.shape)
        return count if isinstance(count, int) else Traced(count, weak=True)

    def __bool__(self) -> bool:
        if self.value.const is None:
            raise NotNative("a formula branches on a value")
        return bool(self.value.const)

    def __getitem__(self, key: Any) -> Traced:
        index = [
            slice(*map(_size, (entry.start, entry.stop, entry.step))) if isinstance(entry, slice) else _size(entry)
            for entry in (key if isinstance(key, tuple) else (key,))
        ]
        return Traced(views.view(self.value, *slicing.locate(self.value.shape, index)))

    def __getattr__(self, name: str) -> Any:
        if name not in ("sum", "mean", "max", "min", "prod", "any", "all"):
            raise NotNative(f"a formula uses .{name}")
        return lambda *args, **options: getattr(xp, name)(self, *args, **options)

    def astype(self, dtype: Any, copy: bool = True) -> Traced:
        del copy  # A traced value never changes.
        return Traced(_cast(self, np.dtype(dtype)))

    def reshape(self, *shape: Any) -> Traced:
        return xp.reshape(self, shape[0] if len(shape) == 1 and isinstance(shape[0], (tuple, list)) else shape)


def _size(size: Any) -> Any:
    if isinstance(size, Traced):
        if size.ndim or size.dtype.kind not in "iu":
            raise NotNative("a formula indexes by an array")
        return maps.to_size(size.value)
    return size if size is None or size is ... else int(size)


def _cast(x: Any, dtype: np.dtype) -> Value:
    if dtype not in NATIVE_DTYPES or dtype.kind == "c":
        raise NotNative(f"the type {dtype}")
    return maps.cast(x.value, dtype) if isinstance(x, Traced) else constant(np.asarray(x).astype(dtype))


def _value(x: Any) -> Value:
    return x.value if isinstance(x, Traced) else _cast(x, np.asarray(x).dtype)


def _promoted(operands: Sequence[Any], inexact: bool = False) -> list[Value]:
    def stand_in(x: Any) -> Any:
        if not isinstance(x, Traced):
            return x
        return x.dtype.type(0).item() if x.weak else x.dtype

    dtype = np.result_type(*map(stand_in, operands))
    return [_cast(x, F64 if inexact and dtype.kind != "f" else dtype) for x in operands]


def _lifted(function: Callable[..., Value], inexact: bool = False) -> Callable[..., Traced]:
    def call(*operands: Any) -> Traced:
        weak = all(x.weak if isinstance(x, Traced) else isinstance(x, (int, float)) for x in operands)
        return Traced(function(*_promoted(operands, inexact)), weak)

    return call


def _mapped(fn: str, inexact: bool = False) -> Callable[..., Traced]:
    return _lifted(lambda *args: maps.apply(fn, *args), inexact)


def _axes(x: Value, axis: Any) -> list[int]:
    if axis is None:
        return list(range(x.rank))
    found = axis if isinstance(axis, (tuple, list, range)) else [axis]
    return [checked_axis(each, x.rank) for each in found]


def _reduction(fn: str) -> Callable[..., Traced]:
    def call(x: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Traced:
        value = _value(x) if dtype is None else _cast(x, np.dtype(dtype))
        if fn in ("and", "or"):
            value = maps.cast(value, BOOL)
        elif fn in ("add", "mul") and value.dtype.kind != "f" and dtype is None:
            value = maps.cast(value, I64)
        return Traced(arrays.reduce(fn, value, _axes(value, axis), keepdims))

    return call


class _Namespace:
    def __init__(self) -> None:
        functions = {fn: _mapped(fn, True) for fn in "exp expm1 log log1p sqrt tanh sin cos floor ceil rint".split()}
        functions.update(
            abs=_mapped("abs"),
            maximum=_mapped("max"),
            minimum=_mapped("min"),
            sign=_lifted(elementwise.sign),
            square=_lifted(lambda x: x * x),
            isnan=_lifted(elementwise.is_nan),
            isinf=_lifted(elementwise.is_inf),
            isfinite=_lifted(elementwise.is_finite),
            matmul=_lifted(matmul.matmul),
            asarray=_lifted(lambda x: x),
            clip=_lifted(lambda x, low, high: maps.minimum(maps.maximum(x, low), high)),
            sum=_reduction("add"),
            prod=_reduction("mul"),
            max=_reduction("max"),
            min=_reduction("min"),
            any=_reduction("or"),
            all=_reduction("and"),
        )
        vars(self).update(functions)

    def __getattr__(self, name: str) -> Any:
        raise NotNative(f"a formula uses xp.{name}")

    def require(self, condition: Any, message: str, *shown: Any) -> None:
        holds = _cast(condition, BOOL)
        values = [
            arrays.reduce("max", maps.select(holds, constant(limits(I64)[0], I64), each)) if each.shape else each
            for each in (_cast(each, I64) for each in shown)
        ]
        check(arrays.reduce("and", holds), message if shown else message.replace("{", "{{").replace("}", "}}"), *values)

    def where(self, condition: Any, a: Any, b: Any) -> Traced:
        return Traced(maps.select(_cast(condition, BOOL), *_promoted([a, b])))

    def mean(self, x: Any, axis: Any = None, keepdims: bool = False) -> Traced:
        (value,) = _promoted([x], inexact=True)
        return Traced(reductions.mean(value, _axes(value, axis), keepdims))

    def argmax(self, x: Traced, axis: int) -> Traced:
        return Traced(arrays.position("argmax", x.value, checked_axis(axis, x.ndim)))

    def argmin(self, x: Traced, axis: int) -> Traced:
        return Traced(arrays.position("argmin", x.value, checked_axis(axis, x.ndim)))

    def cumsum(self, x: Traced, axis: int) -> Traced:
        return Traced(reductions.accumulate("add", x.value, checked_axis(axis, x.ndim)))

    def reshape(self, x: Any, shape: Sequence[Any]) -> Traced:
        return Traced(shaping.reshape(_value(x), [_size(size) for size in shape]))

    def transpose(self, x: Traced, axes: Sequence[int] | None = None) -> Traced:
        return Traced(shaping.transpose(x.value, range(x.ndim)[::-1] if axes is None else _axes(x.value, list(axes))))

    def expand_dims(self, x: Traced, axis: int) -> Traced:
        return Traced(shaping.expand(x.value, checked_axis(axis, x.ndim + 1)))

    def squeeze(self, x: Traced, axis: Any) -> Traced:
        axes = _axes(x.value, axis)
        return self.reshape(x, [size for at, size in enumerate(x.shape) if at not in axes])

    def broadcast_to(self, x: Any, shape: Sequence[Any]) -> Traced:
        return Traced(maps.broadcast_to(_value(x), checked_shape([_size(size) for size in shape])))

    def concatenate(self, parts: Sequence[Any], axis: int = 0) -> Traced:
        values = _promoted(parts)
        return Traced(shaping.concat(values, checked_axis(axis, values[0].rank)))

    def stack(self, parts: Sequence[Any], axis: int = 0) -> Traced:
        return Traced(shaping.stack(_promoted(parts), axis))

    def arange(self, count: Any, dtype: Any = I64) -> Traced:
        return Traced(views.iota(as_size(maps.maximum(_size(count), 0)))).astype(dtype)

    def zeros_like(self, x: Traced) -> Traced:
        return Traced(views.zeros(x.dtype, x.value.shape))

    def ones_like(self, x: Traced) -> Traced:
        return Traced(views.fill(constant(1, x.dtype), x.value.shape))

    def take(self, x: Any, indices: Any, axis: int) -> Traced:
        value = _value(x)
        return Traced(gathering.gather(value, _value(indices), checked_axis(axis, value.rank)))

    def take_along_axis(self, x: Traced, indices: Traced, axis: int) -> Traced:
        last = x.ndim - 1
        if checked_axis(axis, x.ndim) != last:
            raise NotNative("a formula takes along another axis than the last")
        return Traced(gathering.gather(x.value, indices.value, last, batch=last))


xp: Any = _Namespace()


def _install() -> None:
    binary = {
        "add": _mapped("add"),
        "sub": _mapped("sub"),
        "mul": _mapped("mul"),
        "truediv": _mapped("div", True),
        "floordiv": _lifted(maps.floor_divide),
        "mod": _lifted(maps.floor_mod),
        "pow": _lifted(maps.power),
        "and": _mapped("and"),
        "or": _mapped("or"),
        "xor": _mapped("xor"),
        "matmul": xp.matmul,
    }
    methods = {
        **binary,
        **{f"r{name}": lambda a, b, f=function: f(b, a) for name, function in binary.items()},
        **{name: _mapped(name) for name in ("lt", "le", "eq", "ne", "neg", "abs")},
        "invert": _mapped("not"),
        "gt": _lifted(lambda a, b: a > b),
        "ge": _lifted(lambda a, b: a >= b),
    }
    for name, method in methods.items():
        setattr(Traced, f"__{name}__", method)


_install()


def trace(op: Operation, inputs: Sequence[Value | None], dtypes: Sequence[np.dtype]) -> list[Value]:
    try:
        results = op.definition.formula(xp, op, *(x if x is None else Traced(x) for x in inputs))
    except ValueError as error:  # As from a kernel, this is how a formula refuses its inputs.
        raise InvalidShapes(str(error)) from None
    except (TypeError, AttributeError, IndexError, OverflowError) as error:
        if type(op.definition).__module__.startswith("eddyflow."):
            raise
        # A user's formula may use any part of NumPy.
        raise NotNative(f"its formula cannot be traced ({error})") from None
    return [_cast(x, dtype) for x, dtype in zip(results if op.definition.returns_many else [results], dtypes)]
