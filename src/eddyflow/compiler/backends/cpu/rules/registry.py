"""The table of the CPU's own lowering rules."""

from __future__ import annotations

from collections.abc import Callable

from eddyflow.compiler.lower.registry import Rule

RULES: dict[str, Rule] = {}


def rule(op_types: str) -> Callable[[Rule], Rule]:
    def add(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types.split(), function))
        return function

    return add
