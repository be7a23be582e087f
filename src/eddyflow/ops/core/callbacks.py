"""Ops that call the user's Python code or ask the clock."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from eddyflow.graph import Dims, DType, Graph, Op, Operation, Value, dtypes, errors, register
from eddyflow.ops.conversion import string_array

_ERRORS = (
    ((ValueError, TypeError), errors.InvalidArgumentError),
    (StopIteration, errors.OutOfRangeError),
    (MemoryError, errors.ResourceExhaustedError),
    (NotImplementedError, errors.UnimplementedError),
)


def as_op_error(error: Exception) -> errors.OpError:
    """The error that a run reports for an exception in the user's code."""
    kind = next((kind for raised, kind in _ERRORS if isinstance(error, raised)), errors.UnknownError)
    return kind.of(f"{type(error).__name__}: {error}")


def _given(value: Value, dtype: DType) -> Any:
    return value if dtype is dtypes.variant else np.array(value)[()]


def _returned(value: Any, dtype: DType, position: int) -> Value:
    """A copy of one result, which must already have the declared type."""
    if dtype is dtypes.variant:
        return value
    array = np.array(value)
    if dtype is dtypes.string and (array.dtype.kind in "OSU" or array.size == 0):
        try:
            return string_array(value)
        except TypeError as error:
            raise ValueError(f"{error}, in value {position} returned by the function") from None
    if array.dtype != dtype.numpy:
        raise ValueError(f"Value {position} returned by the function is {array.dtype}, but {dtype.name} was declared")
    return array


@register
class PyFunc(Op):
    aliases = ("PyFuncStateless",)
    signature = "input: Tin -> output: Tout"
    attrs = "token: string; Tin: list(type); Tout: list(type); function: object = None"
    effect = blocks = True
    differentiable = False

    def with_python_attrs(self, graph: Graph, attrs: dict[str, Any]) -> dict[str, Any]:
        functions = graph.extras.setdefault(PyFunc, {})  # By token.
        if attrs.get("function") is not None:
            functions[attrs["token"]] = attrs["function"]
        return {**attrs, "function": functions.get(attrs.get("token"))}

    def kernel(self, op: Operation, *inputs: Value) -> Value:
        function = op.attrs["function"]
        if function is None:
            raise ValueError(f"The Python function '{op.attrs['token']}' is not part of a saved graph")
        try:
            result = function(*(_given(value, tensor.dtype) for value, tensor in zip(inputs, op.inputs)))
        except Exception as error:
            raise as_op_error(error) from error
        results = [] if result is None else result if isinstance(result, (list, tuple)) else [result]
        if len(results) != len(op.outputs):
            raise ValueError(f"The function returns {len(results)} values, but {len(op.outputs)} were declared")
        return [_returned(value, output.dtype, output.value_index) for value, output in zip(results, op.outputs)]


@register
class EagerPyFunc(PyFunc):
    """`tf.py_function` gives this a gradient of its own, and a last output that holds what that needs."""

    attrs = PyFunc.attrs + "; is_async: bool = False"
    differentiable = True


@register
class Timestamp(Op):
    signature = "-> ts: float64"
    effect = True
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return ()

    def kernel(self, op: Operation) -> Value:
        return time.time()
