"""Calling one op's NumPy kernel, for the interpreter and for native code's host calls."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Operation, Tensor, Value, errors

_NUMPY_MISMATCH = re.compile(r"operands could not be broadcast together with shapes|shape mismatch: .* is between")


def as_op_error(error: Exception, op: Operation) -> Exception:
    """The error that the user sees for one raised by `op`."""
    if isinstance(error, errors.OpError):
        error.op = error.op or op
        return error
    if isinstance(error, MemoryError) or "array is too big" in str(error) or "Maximum allowed" in str(error):
        return errors.out_of_memory(str(error), op)
    if isinstance(error, (ValueError, IndexError, ArithmeticError, TypeError)):
        text = _NUMPY_MISMATCH.sub("Incompatible shapes:", str(error))
        return errors.InvalidArgumentError.of(text.strip(), op)
    if isinstance(error, NotImplementedError):
        return errors.UnimplementedError.of(str(error), op)
    return error


def _run(context: Any, op: Operation, inputs: Sequence[Value]) -> Value:
    definition = op.definition
    if definition.blocks:
        return context.without_variables(definition.run, context, op, *inputs)
    return definition.run(context, op, *inputs)


def call_kernel(context: Any, op: Operation, inputs: Sequence[Value], outputs: Sequence[Tensor]) -> list[Value]:
    """The kernel's results as arrays of the declared dtypes."""
    definition = op.definition
    if context.journal is not None and definition.is_external:
        results = context.journal.call(op, lambda: _run(context, op, inputs))
    else:
        results = _run(context, op, inputs)
    if len(outputs) == 1 and not definition.returns_many:
        dtype = outputs[0].dtype
        return [results if dtype.kind == "O" else np.asarray(results, dtype.numpy)]
    if outputs and len(results) != len(outputs):
        raise ValueError(f"Expected {len(outputs)} results, but got {len(results)}")
    return [
        value if like.dtype.kind == "O" else np.asarray(value, like.dtype.numpy)
        for value, like in zip(results if outputs else (), outputs)
    ]
