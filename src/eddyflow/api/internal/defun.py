"""`function.Defun`. The function's ops are built in place at each call, which gives the same values."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from eddyflow.graph import name_scope, nest
from eddyflow.ops import convert, raw


def Defun(
    *input_types: Any, grad_func: Any = None, python_grad_func: Any = None, func_name: str | None = None, **hints: Any
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`grad_func` takes the inputs and then the outputs' gradients; `python_grad_func` takes the op and then those."""
    del hints  # They steer inlining and placement.

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*args: Any, name: str | None = None, **call_hints: Any) -> Any:
            del call_hints  # They steer inlining and placement.
            if input_types and len(args) != len(input_types):
                raise ValueError(f"{function.__name__} takes {len(input_types)} arguments, but got {len(args)}")
            with name_scope(name, func_name or function.__name__.strip("_<>"), args) as scope:
                inputs = [convert(arg, dtype) for arg, dtype in zip(args, input_types or [None] * len(args))]
                outputs = [convert(output) for output in nest.flatten(function(*inputs))]
                if grad_func or python_grad_func:
                    outputs = with_gradient(inputs, outputs)
                if name and outputs:  # A named call is one op, whose outputs a program may look up.
                    outputs = raw.IdentityN(outputs, name=scope)
            return outputs[0] if len(outputs) == 1 else tuple(outputs)

        return call

    def with_gradient(inputs: list[Any], outputs: list[Any]) -> list[Any]:
        def gradient(_op: Any, *grads: Any) -> list[Any]:
            grads, seen = grads[: len(outputs)], SimpleNamespace(inputs=inputs, outputs=outputs)
            found = grad_func(*inputs, *grads) if grad_func else python_grad_func(seen, *grads)
            return [*[None] * len(outputs), *nest.flatten(found)]

        passed = raw.IdentityN([*map(raw.StopGradient, outputs), *inputs])
        passed[0].op.gradient_override = gradient
        return passed[: len(outputs)]

    return decorate
