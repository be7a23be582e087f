"""Python's operators on tensors. Variables share them through `install`."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from eddyflow.graph import Tensor, TensorLike, dtypes, name_scope
from eddyflow.ops.build import apply, cast, convert, raw
from eddyflow.ops.overrides import Overriding


def true_divide(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Division as Python 3 does it: integers become floats that can hold them."""
    if x.dtype.base_dtype is y.dtype.base_dtype and x.dtype.is_integer:
        wide = dtypes.float32 if x.dtype.size <= 2 else dtypes.float64
        x, y = cast(x, wide), cast(y, wide)
    return raw.RealDiv(x, y, name=name)


def old_divide(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Division as Python 2 did it."""
    return apply("FloorDiv" if x.dtype.is_integer else "RealDiv", x, y, name=name)


def _matrix_product(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    batched = x.rank is None or y.rank is None or x.rank > 2 or y.rank > 2
    return apply("BatchMatMulV2" if batched else "MatMul", x, y, name=name)


def _exclusive_or(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    return raw.LogicalAnd(raw.LogicalOr(x, y), raw.LogicalNot(raw.LogicalAnd(x, y)), name=name)


def _add(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    return apply("Add" if x.dtype.base_dtype is dtypes.string else "AddV2", x, y, name=name)


_BINARY: dict[str, Callable[..., Tensor]] = {
    "add": _add,
    "sub": raw.Sub,
    "mul": raw.Mul,
    "truediv": true_divide,
    "div": old_divide,
    "floordiv": raw.FloorDiv,
    "mod": raw.FloorMod,
    "pow": raw.Pow,
    "matmul": _matrix_product,
    "and": raw.LogicalAnd,
    "or": raw.LogicalOr,
    "xor": _exclusive_or,
}
_PLAIN = {"lt": "Less", "le": "LessEqual", "gt": "Greater", "ge": "GreaterEqual", "neg": "Neg", "invert": "LogicalNot"}


def _has_own_operator(value: object, name: str) -> bool:
    """That of a number or an array would only hide why it cannot be a tensor."""
    owner = next((cls for cls in type(value).__mro__ if name in vars(cls)), object)
    return owner.__module__ not in ("builtins", "numpy")


def _binary(label: str, function: Callable[..., Tensor], reflected: bool) -> Callable[..., Any]:
    def method(self: Any, other: Any) -> Any:
        if isinstance(other, TensorLike) and not hasattr(type(other), "_as_tensor") and not isinstance(other, Tensor):
            return NotImplemented  # A SparseTensor has its own reflected operators.
        if isinstance(other, Overriding):
            return other._elementwise(method, [self, other])
        with name_scope(None, label, [self, other]) as scope:
            mine = convert(self)
            dtype = None if isinstance(other, TensorLike) else mine.dtype
            try:
                theirs = convert(other, dtype, "x" if reflected else "y")
            except TypeError:
                if reflected or not _has_own_operator(other, f"__r{label}__"):
                    raise
                return NotImplemented
            return function(theirs, mine, name=scope) if reflected else function(mine, theirs, name=scope)

    return method


def _plain(op_type: str) -> Callable[..., Tensor]:
    return lambda *operands: apply(op_type, *operands)


def _absolute(self: Any) -> Tensor:
    if self.dtype.is_complex:
        return raw.ComplexAbs(self, Tout=self.dtype.real_dtype, name="Abs")
    return raw.Abs(self)


def _subscript(self: Any, key: Any) -> Tensor:
    return import_module("eddyflow.ops.subscript").subscript(self, key)


def _numpy_function(self: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """Programs for early TensorFlow, where NumPy took a tensor for an opaque scalar, call `np.ones_like` on one."""
    op_type = {np.ones_like: "OnesLike", np.zeros_like: "ZerosLike"}.get(function)
    if op_type and len(args) == 1 and not kwargs:
        return apply(op_type, self)
    return function.__wrapped__(*args, **kwargs)


def install(cls: type) -> None:
    methods = {label: _plain(op_type) for label, op_type in _PLAIN.items()}
    for label, function in _BINARY.items():
        methods[label], methods["r" + label] = _binary(label, function, False), _binary(label, function, True)
    methods.update(abs=_absolute, getitem=_subscript, array_function=_numpy_function)
    for label, method in methods.items():
        setattr(cls, f"__{label}__", method)


install(Tensor)
