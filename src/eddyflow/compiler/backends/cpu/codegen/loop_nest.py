"""A kernel's loop nest: its axes, its addresses, and the evaluation of expressions on one vector of elements."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from eddyflow.compiler.backends.cpu.codegen import arithmetic
from eddyflow.compiler.backends.cpu.codegen.llvm_text import (
    Code,
    Index,
    Reg,
    lane_numbers,
    literal,
    mangled,
    memory_type,
    vector,
    word,
)
from eddyflow.compiler.backends.cpu.fusion.expressions import Affine, Expr, walk
from eddyflow.compiler.backends.cpu.fusion.producer import LoopNest
from eddyflow.compiler.ir import polynomials
from eddyflow.compiler.ir.polynomials import Poly
from eddyflow.compiler.ir.values import Value

Cursor = dict[Affine, Index]  # Each address, as far as the enclosing loops have fixed it.
_SHORT_STRIDES = (2, 3, 4)  # It is quicker to load what lies between such elements too, and then to drop it.


class Scope(Protocol):
    """The function that a kernel is written into."""

    code: Code

    def scalar(self, value: Value) -> Reg: ...

    def pointer(self, value: Value) -> Reg: ...


def evaluate(scope: Scope, terms: Poly) -> Index:
    total: Index = 0
    for term, coefficient in polynomials.ordered(terms):
        product: Index = coefficient
        for unknown in term:
            product = scope.code.mul(scope.scalar(unknown).text, product)
        total = scope.code.add(total, product)
    return total


@dataclass(eq=False)
class Axis:
    size: Poly
    strides: dict[Affine, Poly]
    role: Any  # Only axes of one role are merged.

    @property
    def known_size(self) -> int | None:
        return polynomials.as_int(self.size)

    def stride(self, address: Affine) -> int | None:
        return polynomials.as_int(self.strides[address])


def merged_axes(nest: LoopNest, roles: Sequence[Any]) -> list[Axis]:
    """The domain's axes, with neighbours joined wherever every address runs straight through both."""
    addresses = addresses_of(nest)
    axes: list[Axis] = []
    for number, (size, role) in enumerate(zip(nest.domain, roles)):
        if size == 1:
            continue
        axis = Axis(polynomials.of(size), {address: address.get(number, {}) for address in addresses}, role)
        last = axes[-1] if axes else None
        if (
            last
            and last.role == role
            and all(
                last.strides[address] == polynomials.multiply(stride, axis.size)
                for address, stride in axis.strides.items()
            )
        ):
            axis.size = polynomials.multiply(axes.pop().size, axis.size)
        axes.append(axis)
    return axes


def addresses_of(nest: LoopNest) -> list[Affine]:
    exprs = walk([*nest.exprs, *nest.address.gathers])
    return [nest.address, *(expr.address for expr in exprs if expr.address is not None)]


def varies(expr: Expr, axis: Axis) -> bool:
    return any(each.address is not None and axis.strides[each.address] for each in walk([expr]))


def lanes_for(code: Code, nest: LoopNest, axis: Axis) -> int:
    """As many as fill a register with the widest floats, or if there are none, with the result."""
    floats = [expr.dtype for expr in walk(nest.exprs) if expr.dtype.kind == "f" and varies(expr, axis)]
    return min(map(code.target.lanes, floats or [nest.exprs[0].dtype]))


class NestWriter:
    """`chunk` is (first, last) in a kernel whose work can be split: the range of units that this call does."""

    def __init__(self, scope: Scope, nest: LoopNest, axes: list[Axis], chunk: tuple[Index, Index] | None) -> None:
        self.scope, self.code, self.chunk = scope, scope.code, chunk
        self.origin: Cursor = {address: evaluate(scope, address.get(None, {})) for address in addresses_of(nest)}
        self.sizes = {axis: evaluate(scope, axis.size) for axis in axes}
        self.strides = {
            axis: {address: evaluate(scope, stride) for address, stride in axis.strides.items() if stride}
            for axis in axes
        }
        self.weights = {
            (address, expr): evaluate(scope, address[expr]) for address in self.origin for expr in address.gathers
        }

    def advance(self, cursor: Cursor, axis: Axis | None, index: Index) -> Cursor:
        if axis is None or index == 0:
            return cursor
        code, moved = self.code, dict(cursor)
        steps = {stride: code.mul(index, stride) for stride in dict.fromkeys(self.strides[axis].values())}
        sums: dict[Any, Index] = {}
        for address, stride in self.strides[axis].items():
            key = (cursor[address], steps[stride])
            moved[address] = sums[key] = sums[key] if key in sums else code.add(*key)
        return moved

    def span(self, axis: Axis, unit: int, split: bool) -> tuple[Index, Index]:
        """The part of an axis that this call covers."""
        if not split or self.chunk is None:
            return 0, self.sizes[axis]
        first, last = (self.code.mul(each, unit) for each in self.chunk)
        return first, last if unit == 1 else self.code.minimum(last, self.sizes[axis])

    def loops(
        self,
        axes: Sequence[Axis],
        cursor: Cursor,
        body: Callable[[Cursor, list[Reg]], Any],
        carried: Sequence[Reg] = (),
        unroll: int = 1,
        split: Axis | None = None,
    ) -> list[Reg]:
        """The innermost loops are written out as long as that makes at most `unroll` copies of the body."""
        if not axes:
            return body(cursor, list(carried))
        copies = math.prod(axis.known_size or unroll + 1 for axis in axes)
        return self.code.loop(
            *self.span(axes[0], 1, axes[0] is split),
            1,
            lambda i, values: self.loops(axes[1:], self.advance(cursor, axes[0], i), body, values, unroll, split),
            carried,
            unroll if copies <= unroll else 1,
        )

    def vectors(
        self,
        axis: Axis,
        span: tuple[Index, Index],
        width: int,
        cursor: Cursor,
        body: Callable[[Lanes, list[Reg]], Any],
        carried: Sequence[Reg] = (),
        unroll: int = 1,
    ) -> list[Reg]:
        """Cover a span of an axis. A known remainder gets a narrower vector, unless vectors are carried."""
        code, (start, stop) = self.code, span

        def step(index: Index, values: list[Reg], lanes: int = width, masked: bool = False) -> Any:
            mask = self.mask(index, stop, lanes) if masked else None
            return body(Lanes(self, self.advance(cursor, axis, index), axis, lanes, mask, index), values)

        if isinstance(start, int) and isinstance(stop, int):
            rest = (stop - start) % width
            carried = code.loop(start, stop - rest, width, step, carried, unroll)
            return (step(stop - rest, carried, width if carried else rest, bool(carried)) or []) if rest else carried
        if code.target.has("avx512f"):  # Masks cost next to nothing there, and one copy compiles faster than two.
            return code.loop(start, stop, width, lambda i, values: step(i, values, masked=True), carried)
        whole = code.add(start, code.mul(code.divide(code.add(stop, code.mul(start, -1)), width), width))
        carried = code.loop(start, whole, width, step, carried)
        return code.loop(whole, stop, width, lambda i, values: step(i, values, masked=True), carried)

    def mask(self, index: Index, stop: Index, width: int) -> Reg:
        code = self.code
        left = code.minimum(code.add(stop, code.mul(index, -1)), width)
        count = literal(left, "i32") if isinstance(left, int) else code.convert("trunc", word(left), "i32")
        return code.binary("icmp slt", lane_numbers(range(width)), code.splat(count, width))


class Lanes:
    """`width` neighbouring elements along `axis`, or with a width of 0, one element."""

    def __init__(
        self,
        writer: NestWriter,
        cursor: Cursor,
        axis: Axis | None = None,
        width: int = 0,
        mask: Reg | None = None,
        index: Index = 0,
    ) -> None:
        self.writer, self.code, self.cursor, self.mask, self.index = writer, writer.code, cursor, mask, index
        self.width = width
        self.strides = writer.strides[axis] if axis is not None and width else {}
        self._values: dict[Expr, Reg] = {}

    def give(self, expr: Expr, value: Reg) -> None:
        self._values[expr] = value

    def value(self, expr: Expr) -> Reg:
        return self.code.splat(self.narrowest(expr), self.width)

    def narrowest(self, expr: Expr) -> Reg:
        """A scalar, if the lanes agree."""
        if expr not in self._values:
            code, scope = self.code, self.writer.scope
            if expr.kind == "scalar":
                found = scope.scalar(expr.value)
            elif expr.kind == "index":
                base, spread = self._position(expr.address)
                found = (
                    word(base)
                    if spread is None
                    else code.binary("add", self._offsets(spread), code.splat(word(base), self.width))
                )
            elif expr.kind == "load":
                found = self.load(scope.pointer(expr.value), expr.address, expr.dtype)
            else:
                args = [self.narrowest(arg) for arg in expr.args]
                width = max(arg.width for arg in args)
                found = arithmetic.apply(
                    code, expr.kind, [code.splat(arg, width) for arg in args], expr.args[-1].dtype, expr.dtype
                )
            self._values[expr] = found
        return self._values[expr]

    def _position(self, address: Affine) -> tuple[Index, Any]:
        """The first lane's position, and how the lanes differ: None, a stride, or a vector of offsets."""
        code, base = self.code, self.cursor[address]
        spread: Index | Reg | None = self.strides.get(address)
        for expr in address.gathers:
            index, weight = self.narrowest(expr), self.writer.weights[address, expr]
            if not index.width:
                base = code.add(base, code.mul(index.text, weight))
                continue
            scaled = index if weight == 1 else code.binary("mul", index, code.splat(word(weight), self.width))
            spread = scaled if spread is None else code.binary("add", scaled, self._offsets(spread))
        return base, spread

    def _offsets(self, spread: Any) -> Reg:
        if isinstance(spread, Reg):
            return spread
        if isinstance(spread, int):
            return lane_numbers([lane * spread for lane in range(self.width)], "i64")
        return self.code.binary(
            "mul", lane_numbers(range(self.width), "i64"), self.code.splat(word(spread), self.width)
        )

    def _pointers(self, first: Reg, element: str, spread: Any) -> Reg:
        return self.code.op(vector("ptr", self.width), f"getelementptr {element}, {first}, {self._offsets(spread)}")

    def _mask(self) -> Reg:
        return self.mask or literal(1, vector("i1", self.width))

    def load(self, pointer: Reg, address: Affine, dtype: np.dtype) -> Reg:
        code, element = self.code, memory_type(dtype)
        base, spread = self._position(address)
        first, type_ = code.offset(pointer, element, base), vector(element, self.width)
        nothing, plain = Reg(type_, "zeroinitializer"), self.mask is None and not isinstance(spread, Reg)
        if spread is None or (spread == 1 and plain):
            found = code.load(element if spread is None else type_, first)
        elif spread == 1:
            found = code.call(type_, f"llvm.masked.load.{mangled(type_)}.p0", first, self._mask(), nothing)
        elif spread == -1 and plain:
            found = code.load(type_, code.offset(first, element, 1 - self.width))
            found = code.shuffle(found, found, range(self.width)[::-1])
        elif plain and spread in _SHORT_STRIDES and self.width > 2:  # Such as one channel of an image.
            found = code.load(vector(element, (self.width - 1) * spread + 1), first)
            found = code.shuffle(found, found, range(0, self.width * spread, spread))
        elif plain:  # Separate loads beat the gather instruction on most processors.
            found = code.from_lanes(
                [code.load(element, code.offset(first, element, code.mul(lane, spread))) for lane in range(self.width)]
            )
        elif self.mask is None and not code.target.has("avx512f"):
            places = (code.offset(first, element, code.extract(spread, lane).text) for lane in range(self.width))
            found = code.from_lanes([code.load(element, place) for place in places])
        else:
            pointers = self._pointers(first, element, spread)
            found = code.call(
                type_, f"llvm.masked.gather.{mangled(type_)}.{mangled(pointers.type)}", pointers, self._mask(), nothing
            )
        return code.binary("icmp ne", found, 0) if dtype.kind == "b" else found

    def address(self, load: Expr) -> Reg:
        """Where a load's first lane lies."""
        pointer = self.writer.scope.pointer(load.value)
        return self.code.offset(pointer, memory_type(load.dtype), self._position(load.address)[0])

    def store(self, pointer: Reg, address: Affine, value: Reg, offset: Index = 0) -> None:
        code = self.code
        value = code.convert("zext", value, "i8") if value.element == "i1" else value
        base, spread = self._position(address)
        first = code.offset(code.offset(pointer, value.element, base), value.element, offset)
        if not self.width or (spread == 1 and self.mask is None):
            code.store(value, first)
        elif spread == 1:
            code.call("void", f"llvm.masked.store.{mangled(value.type)}.p0", value, first, self._mask())
        elif self.mask is None:
            for lane in range(self.width):
                code.store(code.extract(value, lane), code.offset(first, value.element, code.mul(lane, spread)))
        else:
            pointers = self._pointers(first, value.element, spread)
            code.call(
                "void",
                f"llvm.masked.scatter.{mangled(value.type)}.{mangled(pointers.type)}",
                value,
                pointers,
                self._mask(),
            )
