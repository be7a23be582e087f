"""Recognising a loop nest that has been written before, so that repeated structure is written and compiled once.

Two nests have one key if they differ only in which values they use, and in where within those tensors they start.
Each step of an unrolled cell then calls the same few functions, with its own pointers.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import fields, replace
from typing import NamedTuple

from eddyflow.compiler.backends.cpu.codegen.llvm_text import Index, Reg, memory_type
from eddyflow.compiler.backends.cpu.codegen.loop_nest import Scope
from eddyflow.compiler.backends.cpu.fusion.expressions import Affine, Expr
from eddyflow.compiler.backends.cpu.fusion.producer import LoopNest
from eddyflow.compiler.ir import polynomials
from eddyflow.compiler.ir.nodes import Node
from eddyflow.compiler.ir.values import Value


class Shares(NamedTuple):
    """How threads share a kernel."""

    units: Index
    most: Index  # The most shares that its work pays for.
    estimate: int  # Of the lesser of those two.


class Written(NamedTuple):
    """How to call a function that was written for a nest of static size."""

    function: str
    operands: list[int]  # Positions in `KeyedNest.operands`.
    shares: Shares | None


def _start(address: Affine) -> int:
    return address.get(None, {}).get((), 0)


def _moved_back(address: Affine, distance: int) -> Affine:
    moved = Affine(address)
    if distance:
        moved.add({None: {(): 1}}, {(): -distance})
    return moved


class KeyedNest:
    """A copy of `nest` whose addresses start at 0, with the pointers moved to match. It serves as a `Scope`."""

    def __init__(self, scope: Scope, node: Node, nest: LoopNest, outs: list[Reg]) -> None:
        self.code, self._scope = scope.code, scope
        self._pointers: dict[Value, Reg] = {}
        self._starts: dict[Value, int] = {}
        self._copies: dict[Expr, Expr] = {}
        self._numbers: dict[object, int] = {}
        self.operands: dict[Reg, int] = {}

        start = _start(nest.address)
        self.outs = [self.code.offset(out, memory_type(expr.dtype), start) for out, expr in zip(outs, nest.exprs)]
        self.nest = replace(nest, exprs=list(map(self._copy, nest.exprs)), address=self._address(nest.address, start))
        self.key: tuple[object, ...] = (
            type(node),
            *(getattr(node, name) for name in node.ATTRIBUTES),
            tuple(arg.rank for arg in node.args),
            tuple((out.dtype, out.rank, out.lo, out.hi) for out in node.outs),
            tuple(map(self._operand, self.outs)),
            *(self._describe(getattr(self.nest, field.name)) for field in fields(nest)),
        )

    def scalar(self, value: Value) -> Reg:
        return self._scope.scalar(value)

    def pointer(self, value: Value) -> Reg:
        return self._pointers.get(value) or self._scope.pointer(value)

    def _copy(self, expr: Expr) -> Expr:
        if expr not in self._copies:
            start = 0
            if expr.kind == "load":
                start = self._starts.setdefault(expr.value, _start(expr.address))
                if expr.value not in self._pointers:
                    whole = self._scope.pointer(expr.value)
                    self._pointers[expr.value] = self.code.offset(whole, memory_type(expr.dtype), start)
            address = None if expr.address is None else self._address(expr.address, start)
            self._copies[expr] = Expr(expr.kind, expr.dtype, list(map(self._copy, expr.args)), expr.value, address)
        return self._copies[expr]

    def _address(self, address: Affine, start: int) -> Affine:
        copied = Affine({self._copy(key) if isinstance(key, Expr) else key: each for key, each in address.items()})
        return _moved_back(copied, start)

    def _operand(self, operand: Reg) -> Hashable:
        return self.operands.setdefault(operand, len(self.operands)) if operand.text[0] == "%" else operand

    def _describe(self, part: object) -> Hashable:
        if part is None or isinstance(part, (int, str)):
            return part
        if isinstance(part, (list, tuple)):
            return tuple(map(self._describe, part))
        if isinstance(part, Affine):
            return tuple((self._describe(key), self._describe(each)) for key, each in part.items())
        if isinstance(part, dict):
            known = polynomials.as_int(part)
            return known if known is not None else self._describe(polynomials.ordered(part))
        if not isinstance(part, (Expr, Value)):
            return part
        if part in self._numbers:
            return "again", self._numbers[part]
        self._numbers[part] = len(self._numbers)
        if isinstance(part, Expr):
            return tuple(map(self._describe, vars(part).values()))
        return part.dtype, self._operand(self.pointer(part) if part.shape else self.scalar(part))
