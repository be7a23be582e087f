"""The text of one LLVM function, and of the module around it."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from eddyflow.compiler.backends.cpu.target import Target

Index = int | str  # An i64: a Python int, or the name of a register.

_GLOBAL = re.compile(r"@([\w.]+)")
_SOURCE_LENGTH = 60_000  # Characters, which LLVM takes about 50 ms over. Each object file costs a few more.


class Reg(NamedTuple):
    """An operand. It prints with its type, as most instructions want it."""

    type: str
    text: str

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def width(self) -> int:
        """The number of lanes, or 0 for a scalar."""
        return int(self.type[1 : self.type.index(" ")]) if self.type[0] == "<" else 0

    @property
    def element(self) -> str:
        return self.type[self.type.rindex(" ") + 1 : -1] if self.type[0] == "<" else self.type


def register_type(dtype: np.dtype) -> str:
    if dtype.kind == "f" and dtype.itemsize > 2:
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def memory_type(dtype: np.dtype) -> str:
    return "i8" if dtype.kind == "b" else register_type(dtype)


def vector(element: str, width: int) -> str:
    return f"<{width} x {element}>" if width else element


def mangled(type: str) -> str:
    """A type as the names of intrinsics spell it."""
    operand = Reg(type, "")
    element = {"float": "f32", "double": "f64", "ptr": "p0"}.get(operand.element, operand.element)
    return f"v{operand.width}{element}" if operand.width else element


def literal(value: Any, type: str) -> Reg:
    element = Reg(type, "").element
    if element in ("float", "double"):
        number = float(np.float32(value)) if element == "float" else float(value)
        text = "0x" + struct.pack(">d", number).hex().upper()
    elif isinstance(value, complex):
        text = str(np.complex64(value).view(np.int64))
    elif element == "i1":
        text = "true" if value else "false"
    else:
        text = str(int(value))
    return Reg(type, text if element == type else f"splat ({element} {text})")


def lane_numbers(numbers: Sequence[int], element: str = "i32") -> Reg:
    return Reg(vector(element, len(numbers)), "<" + ", ".join(f"{element} {number}" for number in numbers) + ">")


class Source(NamedTuple):
    """The text of one object file."""

    text: str
    to_optimize: tuple[str, ...] = ()
    runs_once: bool = False  # It has no loop, so time spent on making it quick would not be won back.

    @property
    def effort(self) -> int:
        return len(self.text) // 10 if self.runs_once else len(self.text)


class Module:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.declarations: dict[str, str] = {}
        self._functions: dict[str, str] = {}  # Names by text, so that kernels of one structure are compiled once.
        self.to_optimize: list[str] = []

    def define(self, parameters: str, code: Code, name: str = "", optimize: bool = False, attributes: str = "") -> str:
        text = f"({parameters}) nounwind {attributes} {{\n{code.text()}\n}}"
        if text not in self._functions:
            self._functions[text] = name or f"kernel{len(self._functions)}"
            if optimize:
                self.to_optimize.append(self._functions[text])
        return "@" + self._functions[text]

    def text(self) -> str:
        return self._text(list(self._functions.items()))

    def sources(self) -> list[Source]:
        """The module in pieces, which LLVM can compile side by side and the cache can keep apart."""
        sources, kernels = [], []
        for text, name in self._functions.items():
            if name == "entry" and name not in self.to_optimize:
                sources.append(Source(self._text([(text, name)]), runs_once=True))
            else:
                kernels.append((text, name))
        length = 0
        pieces: list[list[tuple[str, str]]] = []
        for text, name in kernels:
            if not pieces or length > _SOURCE_LENGTH:
                pieces.append([])
                length = 0
            pieces[-1].append((text, name))
            length += len(text)
        optimized = set(self.to_optimize)
        return sources + [
            Source(self._text(piece), tuple(name for _, name in piece if name in optimized)) for piece in pieces
        ]

    def _text(self, functions: Sequence[tuple[str, str]]) -> str:
        definitions = "\n".join(f"define i32 @{name}{text}" for text, name in functions)
        used = set(_GLOBAL.findall(definitions)).difference(name for _, name in functions)
        return "\n".join(
            [
                f'target triple = "{self.target.triple}"',
                *(
                    self.declarations.get(name) or f"declare i32 @{name}(ptr, i64, i64) nounwind"
                    for name in sorted(used)
                ),
                definitions,
                '!0 = !{!"branch_weights", i32 2000, i32 1}',
                "",
            ]
        )


class Code:
    def __init__(self, module: Module) -> None:
        self.module, self.target = module, module.target
        self.prologue: list[str] = []
        self.lines: list[str] = []
        self.block = "start"
        self._count = 0
        # LLVM spends a third of its time on strength reduction, which needs to see how a loop's counter steps.
        self.hides_counters = False

    def text(self) -> str:
        return "\n".join(["entry:", *self.prologue, "br label %start", "start:", *self.lines])

    def name(self) -> str:
        self._count += 1
        return f"%r{self._count}"

    def do(self, text: str) -> None:
        self.lines.append(text)

    def op(self, type: str, text: str, early: bool = False) -> Reg:
        """An instruction with a result. An `early` one goes at the start of the function."""
        name = self.name()
        (self.prologue if early else self.lines).append(f"{name} = {text}")
        return Reg(type, name)

    def binary(self, instruction: str, a: Reg, b: Any) -> Reg:
        b = b if isinstance(b, Reg) else literal(b, a.type)
        return self.op(vector("i1", a.width) if "cmp" in instruction else a.type, f"{instruction} {a}, {b.text}")

    def select(self, condition: Reg, a: Any, b: Any) -> Reg:
        type = (a if isinstance(a, Reg) else b).type
        a, b = (each if isinstance(each, Reg) else literal(each, type) for each in (a, b))
        return self.op(type, f"select {condition}, {a}, {b}")

    def convert(self, instruction: str, x: Reg, element: str) -> Reg:
        type = vector(element, x.width)
        return x if type == x.type else self.op(type, f"{instruction} {x} to {type}")

    def call(self, type: str, name: str, *args: Reg, flags: str = "") -> Reg:
        self.module.declarations.setdefault(
            name, f"declare {type} @{name}({', '.join(arg.type for arg in args)}) nounwind"
        )
        text = f"call {flags} {type} @{name}({', '.join(map(str, args))})"
        if type != "void":
            return self.op(type, text)
        self.do(text)
        return Reg("void", "")

    def intrinsic(self, name: str, *args: Reg) -> Reg:
        return self.call(args[0].type, f"llvm.{name}.{mangled(args[0].type)}", *args)

    def splat(self, x: Reg, width: int) -> Reg:
        type = vector(x.type, width)
        if x.width or not width:
            return x
        if x.text[0] != "%":
            return Reg(type, f"splat ({x})")
        first = self.op(type, f"insertelement {type} poison, {x}, i64 0")
        return self.op(type, f"shufflevector {first}, {type} poison, <{width} x i32> zeroinitializer")

    def shuffle(self, a: Reg, b: Reg, lanes: Sequence[int]) -> Reg:
        return self.op(vector(a.element, len(lanes)), f"shufflevector {a}, {b}, {lane_numbers(lanes)}")

    def extract(self, x: Reg, lane: int) -> Reg:
        return self.op(x.element, f"extractelement {x}, i64 {lane}")

    def from_lanes(self, lanes: Sequence[Reg]) -> Reg:
        result = Reg(vector(lanes[0].type, len(lanes)), "poison")
        for number, lane in enumerate(lanes):
            result = self.op(result.type, f"insertelement {result}, {lane}, i64 {number}")
        return result

    # Indices and memory

    def add(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        if 0 in (a, b):
            return b if a == 0 else a
        return self.op("i64", f"add i64 {a}, {b}").text

    def mul(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        if 0 in (a, b):
            return 0
        if 1 in (a, b):
            return b if a == 1 else a
        return self.op("i64", f"mul i64 {a}, {b}").text

    def minimum(self, a: Index, b: Index) -> Index:
        return min(a, b) if isinstance(a, int) and isinstance(b, int) else self.intrinsic("smin", word(a), word(b)).text

    def maximum(self, a: Index, b: Index) -> Index:
        return max(a, b) if isinstance(a, int) and isinstance(b, int) else self.intrinsic("smax", word(a), word(b)).text

    def subtract(self, a: Index, b: Index) -> Index:
        return self.add(a, -b) if isinstance(b, int) else self.op("i64", f"sub i64 {a}, {b}").text

    def divide(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return a // b
        return a if b == 1 else self.op("i64", f"udiv i64 {a}, {b}").text

    def choose(self, condition: Reg, a: Index, b: Index) -> Index:
        return self.select(condition, word(a), word(b)).text

    def less(self, a: Index, b: Index) -> Reg:
        return self.op("i1", f"icmp slt i64 {a}, {b}")

    def offset(self, pointer: Reg, element: str, index: Index) -> Reg:
        return pointer if index == 0 else self.op("ptr", f"getelementptr {element}, {pointer}, i64 {index}")

    def load(self, type: str, pointer: Reg) -> Reg:
        return self.op(type, f"load {type}, {pointer}, align 1")

    def store(self, value: Reg, pointer: Reg) -> None:
        self.do(f"store {value}, {pointer}, align 1")

    def prefetch(self, pointer: Reg, to_first_cache: bool = True) -> None:
        read, locality, data = (Reg("i32", flag) for flag in ("0", "3" if to_first_cache else "2", "1"))
        self.call("void", "llvm.prefetch.p0", pointer, read, locality, data)

    def stack(self, size: int) -> Reg:
        return self.op("ptr", f"alloca [{max(size, 1)} x i8], align {64 if size >= 64 else 16}", early=True)

    def copy(self, target: Reg, source: Reg, size: Index) -> None:
        self.call("void", "llvm.memcpy.p0.p0.i64", target, source, word(size), Reg("i1", "false"))

    def clear(self, target: Reg, size: Index) -> None:
        self.call("void", "llvm.memset.p0.i64", target, Reg("i8", "0"), word(size), Reg("i1", "false"))

    # Control

    def label(self) -> str:
        return "b" + self.name()[2:]

    def start(self, label: str) -> None:
        self.do(label + ":")
        self.block = label

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, condition: Reg, if_true: str, if_false: str, *, likely: bool = False) -> None:
        self.do(f"br {condition}, label %{if_true}, label %{if_false}" + (", !prof !0" if likely else ""))

    def phi(self, *incoming: tuple[Reg, str]) -> Reg:
        type = incoming[0][0].type
        return self.op(type, f"phi {type} " + ", ".join(f"[{value.text}, %{block}]" for value, block in incoming))

    def open_phis(self, starts: Sequence[Reg], origin: str) -> tuple[list[Reg], Callable[[Sequence[Reg]], None]]:
        """Phis at the head of a loop, and a function that adds the values from the current block."""
        first = len(self.lines)
        phis = [self.phi((start, origin)) for start in starts]

        def close(values: Sequence[Reg]) -> None:
            for position, value in enumerate(values, first):
                self.lines[position] += f", [{value.text}, %{self.block}]"

        return phis, close

    def loop(
        self,
        start: Index,
        stop: Index,
        step: int,
        body: Callable[[Index, list[Reg]], Any],
        carried: Sequence[Reg] = (),
        unroll: int = 1,
        is_hot: bool = False,
    ) -> list[Reg]:
        """`carried = body(i, carried)`. A loop of at most `unroll` iterations is written out.

        One that `is_hot` is bound by its instructions, and so never hides its counter.
        """
        known = isinstance(start, int) and isinstance(stop, int)
        if isinstance(start, int) and isinstance(stop, int) and len(range(start, stop, step)) <= unroll:
            for number in range(start, stop, step):
                carried = body(number, list(carried)) or []
            return list(carried)
        origin, head, done = self.block, self.label(), self.label()
        self.jump(head) if known else self.branch(self.less(start, stop), head, done)
        self.start(head)
        (index, *phis), close = self.open_phis([word(start), *carried], origin)
        results = body(index.text, phis) or []
        following = self.op("i64", f"add nsw {index}, {step}")
        if self.hides_counters and not is_hot:
            following = self.op("i64", f'call i64 asm "", "=r,0"({following}) nounwind memory(none)')
        close([following, *results])
        end = self.block
        self.branch(self.less(following.text, stop), head, done)
        self.start(done)
        return results if known else [self.phi((old, origin), (new, end)) for old, new in zip(carried, results)]

    def advance_until(self, start: Index, stop: Index, body: Callable[[Index], Index]) -> None:
        """`i = body(i)`, for as long as it is below `stop`."""
        origin, head, done = self.block, self.label(), self.label()
        self.branch(self.less(start, stop), head, done)
        self.start(head)
        (index,), close = self.open_phis([word(start)], origin)
        following = body(index.text)
        close([word(following)])
        self.branch(self.less(following, stop), head, done)
        self.start(done)

    def unless(
        self, condition: Reg, body: Callable[[], Any], carried: Sequence[Reg] = (), rare: bool = False
    ) -> list[Reg]:
        """`carried = body()` if the condition is false."""
        origin, inside, done = self.block, self.label(), self.label()
        self.branch(condition, done, inside, likely=rare)
        self.start(inside)
        results, end = body() or [], self.block
        self.jump(done)
        self.start(done)
        return [self.phi((old, origin), (new, end)) for old, new in zip(carried, results)]


def word(index: Index) -> Reg:
    return Reg("i64", str(index))


NULL = Reg("ptr", "null")
