"""What the elementwise ops have in common, so that each is a row: its type, its function and its derivative."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Tensor, Value, register, shapes
from eddyflow.ops.build import raw, sum_to

# (gradient of the output, *inputs, output) -> one gradient per input, before broadcasting is undone.
Derivative = Callable[..., Any]

UNARY = "x: T -> y: T"
BINARY = "x: T, y: T -> z: T"


class Elementwise(Op):
    derivative: Derivative | None = None
    elementwise = True

    def shape(self, op: Operation) -> Dims:
        return reduce(shapes.broadcast, (tensor.dims for tensor in op.inputs))

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        if self.derivative is None:
            return super().gradient(op, grad)
        parts = self.derivative(grad, *op.inputs, op.outputs[0])
        if len(op.inputs) == 1:
            return [parts]
        return [None if part is None else unbroadcast(part, op, position) for position, part in enumerate(parts)]


class Primitive(Elementwise):
    """Computed by a NumPy function. The compiler knows the common ones by name."""

    function: Callable[..., Value]

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        return self.function(*inputs)


class Derived(Elementwise):
    """Computed by a formula over primitives, which the compiler traces."""

    function: Callable[..., Value]

    def formula(self, xp: Any, op: Operation, *inputs: Any) -> Any:
        return self.function(xp, *inputs)


def _definer(kind: type[Primitive | Derived]) -> Callable[..., None]:
    def define(
        types: str,
        signature: str,
        dtypes: str,
        function: Callable[..., Value],
        derivative: Derivative | None = None,
        differentiable: bool = True,
    ) -> None:
        """`types` is the op type followed by its aliases, and `dtypes` the class of T followed by other attrs."""
        definition = kind()
        definition.type, *aliases = types.split()
        definition.aliases, definition.signature = tuple(aliases), signature
        definition.attrs = f"T: {dtypes}" if dtypes else ""
        definition.function, definition.derivative, definition.differentiable = function, derivative, differentiable
        register(definition)

    return define


primitive, derived = _definer(Primitive), _definer(Derived)


def unbroadcast(grad: Tensor, op: Operation, position: int) -> Tensor:
    """`grad`, which has the shape of the op's output, summed down to that of one input."""
    x = op.inputs[position]
    if all(other is x or _covers(x.dims, other.dims) for other in op.inputs):
        return grad
    return sum_to(grad, x)


def _covers(dims: Dims, other: Dims) -> bool:
    """Whether broadcasting against `other` surely leaves a shape of `dims` as it is."""
    if other == ():
        return True
    if dims is None or other is None or len(other) > len(dims):
        return False
    return all(theirs == 1 or mine not in (None, 1) for mine, theirs in zip(reversed(dims), reversed(other)))


def conj(x: Tensor) -> Tensor:
    return raw.Conj(x) if x.dtype.is_complex else x


def scalar(value: Any, like: Any) -> np.ndarray:
    """`value` in the dtype of the tensor `like`."""
    return np.array(value, like.dtype.numpy)
