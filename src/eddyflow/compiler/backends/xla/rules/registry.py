"""The table of this back end's rules."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from eddyflow.compiler.ir.refusals import NotNative
from eddyflow.compiler.ir.values import Value
from eddyflow.compiler.lower import rules
from eddyflow.compiler.lower.registry import Rule
from eddyflow.compiler.lower.rules import complexes
from eddyflow.graph import Operation

RULES: dict[str, Rule] = {}
_Rule = TypeVar("_Rule", bound=Rule)


def rule(op_types: str) -> Callable[[_Rule], _Rule]:
    """Where the function refuses by NotNative, the shared rule has its turn."""

    def add(function: _Rule) -> _Rule:
        def or_shared(op: Operation, *inputs: Value) -> object:
            try:
                return function(op, *inputs)
            except NotNative:
                is_complex = any(tensor.dtype.is_complex for tensor in (*op.inputs, *op.outputs))
                shared = complexes.expansion(op) if is_complex else rules.RULES.get(op.type)
                if shared is None:
                    raise
            return shared(op, *inputs)

        RULES.update(dict.fromkeys(op_types.split(), or_shared))
        return function

    return add
