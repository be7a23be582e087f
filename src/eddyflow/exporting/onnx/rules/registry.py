"""The table of rules. A rule takes an op and its inputs, and gives its output or a list of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from eddyflow.exporting.onnx.arrays import Array
from eddyflow.exporting.onnx.graph import Unexportable
from eddyflow.graph import Operation

RULES: dict[str, Callable[..., Any]] = {}
_Rule = TypeVar("_Rule", bound=Callable[..., Any])


def rule(op_types: str) -> Callable[[_Rule], _Rule]:
    """Register a function of `(op, *inputs)` for each of the types."""

    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(op_types.split(), function))
        return function

    return register


def plain_rule(op_types: str) -> Callable[[_Rule], _Rule]:
    """As `rule`, for a function of the inputs alone."""

    def register(function: _Rule) -> _Rule:
        rule(op_types)(lambda _, *inputs: function(*inputs))
        return function

    return register


def known(x: Array, what: str) -> np.ndarray:
    if x.const is None:
        raise Unexportable(f"{what} must be constant")
    return x.const


def known_axis(x: Array) -> int:
    return int(known(x, "its axis").item())


def known_sizes(dims: tuple[int | None, ...], what: str) -> list[int]:
    if None in dims:
        raise Unexportable(f"{what} must be known")
    return [size for size in dims if size is not None]


def result_type(op: Operation, position: int = 0) -> np.dtype:
    return op.outputs[position].dtype.numpy
