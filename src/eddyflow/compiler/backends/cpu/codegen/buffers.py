"""A function's registers and memory: where each value is, and who must free it.

A tensor on the heap is held through a slot in the function's frame (see library/buffers.ll). Whatever the
slots hold when the function fails is released then, so no path can leak.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from eddyflow.compiler.backends.cpu.codegen.kernel_keys import Written
from eddyflow.compiler.backends.cpu.codegen.llvm_text import (
    NULL,
    Code,
    Index,
    Module,
    Reg,
    literal,
    memory_type,
    register_type,
    word,
)
from eddyflow.compiler.backends.cpu.codegen.loop_nest import evaluate
from eddyflow.compiler.backends.cpu.fusion.producer import Fusion
from eddyflow.compiler.backends.cpu.liveness import Liveness
from eddyflow.compiler.backends.cpu.nodes import Recipe
from eddyflow.compiler.backends.cpu.runtime import abi
from eddyflow.compiler.ir import polynomials
from eddyflow.compiler.ir.nodes import Check, HostCall, Node
from eddyflow.compiler.ir.values import F16, REF, Shape, Size, Value, static_count
from eddyflow.graph import Operation

# The largest tensors that live on the stack: within a loop, outside one, and as a carry or a branch's result.
_STACK_IN_LOOP, _STACK_OUTSIDE, _BY_VALUE = 4096, 256, 1024
_SURELY_MODEST = 2**24
_NO_SIZE = (word(0),)


@dataclass
class Buffer:
    pointer: Reg
    slot: Reg | None = None  # None for memory that outlives the run, or is on the stack.
    on_stack: bool = False
    unique: bool = False  # Nothing else is known to refer to it.


Dying = dict[Value, Buffer]  # The buffers that a node is the last to use. It removes those that it takes over.


class Unit:
    """What the functions of one compiled plan share."""

    def __init__(self, module: Module, fusion: Fusion, threads: int) -> None:
        self.threads = threads
        self.module, self.fusion, self.liveness = module, fusion, Liveness(fusion)
        self.bindings: dict[Value | Recipe | int, int] = {}  # The place of each constant, memo and cell in the table.
        self.sites: list[abi.Site] = [abi.Site(None, None, [])]
        self.threaded: dict[
            Node, int
        ] = {}  # The loops and kernels that threads may share, and in about how many parts.
        self.written: dict[Hashable, Written] = {}  # By `KeyedNest.key`.


def kind_of(value: Value) -> Reg:
    return word(abi.SLOTS if value.dtype == REF else abi.PLAIN)


def static_bytes(value: Value) -> int | None:
    count = static_count(value.shape)
    return None if count is None or value.dtype == REF else count * value.dtype.itemsize


def known_bytes(value: Value) -> int:
    size = static_bytes(value)
    assert size is not None
    return size


def is_by_value(value: Value) -> bool:
    size = static_bytes(value)
    return size is not None and size <= _BY_VALUE


class Operands:
    """A function that takes what it needs from its caller through an array of words."""

    def __init__(self, module: Module, caller: Any) -> None:
        self.code, self.caller = Code(module), caller
        self.passed: dict[Reg, Reg] = {}
        self.scalars: dict[Value, Reg] = {}

    def receive(self, outer: Reg) -> Reg:
        if outer.text[0] != "%":
            return outer
        if outer not in self.passed:
            place = self.code.op("ptr", f"getelementptr i64, ptr %args, i64 {len(self.passed)}", early=True)
            self.passed[outer] = self.code.op(outer.type, f"load {outer.type}, {place}", early=True)
        return self.passed[outer]

    def scalar(self, value: Value) -> Reg:
        if value.const is not None:
            known = value.const.view(np.uint16) if value.dtype == F16 else value.const
            return literal(known.item(), register_type(value.dtype))
        return self.scalars.get(value) or self.receive(self.caller.scalar(value))

    def pointer(self, value: Value) -> Reg:
        return self.receive(self.caller.pointer(value))


class Frame(Operands):
    def __init__(self, unit: Unit, caller: Frame | None) -> None:
        super().__init__(unit.module, caller)
        self.unit, self.fusion, self.liveness = unit, unit.fusion, unit.liveness
        self.run: Reg = Reg("ptr", "%run") if caller is None else self.receive(caller.run)
        self.failure_rank: Index = 0 if caller is None else "%first"
        self.buffers: dict[Value, Buffer] = {}
        self.pointers: dict[Value, Reg] = {}  # For values that lie within another's buffer.
        self.loops: list[tuple[str | None, Reg]] = (
            [] if caller is None else [(name, self.receive(position)) for name, position in caller.loops]
        )
        self.source: Operation | None = None  # The graph op that a failure is laid to.
        self.in_use: set[Reg] = set()
        self.reserved: list[Reg] = []
        self._stack: dict[int, list[Reg]] = defaultdict(list)
        self._slots = 0
        self._words = 1
        self._exits: dict[Any, str] = {}
        self._cold: list[str] = []
        self.details = self.code.stack(8 * abi.DETAIL_WORDS)
        self.no_slot = self.new_slot()

    # Values

    def binding(self, key: Value | Recipe | int) -> Reg:
        code, position = self.code, self.unit.bindings.setdefault(key, len(self.unit.bindings))
        table = code.load("ptr", code.offset(self.run, "i64", abi.TABLE))
        return code.load("ptr", code.offset(table, "i64", position))

    def buffer(self, value: Value) -> Buffer:
        """The buffer that a value lies in."""
        owner = self.fusion.owner(value)
        if owner in self.buffers:
            return self.buffers[owner]
        if owner.const is not None:
            return Buffer(NULL)
        outer = self.caller.buffer(owner)
        return Buffer(self.receive(outer.pointer), outer.slot and self.receive(outer.slot), outer.on_stack)

    def pointer(self, value: Value) -> Reg:
        if value in self.pointers:
            return self.pointers[value]
        if value in self.buffers:
            return self.buffers[value].pointer
        if value.const is None:
            return super().pointer(value)
        if value not in self.pointers:
            lines, self.code.lines = self.code.lines, self.code.prologue
            self.pointers[value], self.code.lines = self.binding(value), lines
        return self.pointers[value]

    def size(self, size: Size) -> Index:
        return size if isinstance(size, int) else self.scalar(size).text

    def byte_count(self, value: Value, shape: Shape | None = None) -> Index:
        """Too large a product gives a size that no allocation can meet."""
        shape, code = value.shape if shape is None else shape, self.code
        terms: polynomials.Poly = {(): value.dtype.itemsize}
        for size in shape:
            terms = polynomials.multiply(terms, {(size,): 1} if not isinstance(size, int) else polynomials.of(size))
        if polynomials.bounds(terms)[1] < 2**63:
            return evaluate(self, terms)
        total = word(value.dtype.itemsize)
        for size in shape:
            pair = code.call("{i64, i1}", "llvm.umul.with.overflow.i64", total, word(self.size(size)))
            total = code.select(code.op("i1", f"extractvalue {pair}, 1"), -1, code.op("i64", f"extractvalue {pair}, 0"))
        return total.text

    def words(self, count: int) -> Reg:
        """Scratch words for the arguments of one call."""
        self._words = max(self._words, count)
        return Reg("ptr", "%words")

    def to_memory(self, value: Value) -> Reg:
        """A scalar in the form that memory holds."""
        return self.code.convert("zext", self.scalar(value), memory_type(value.dtype))

    def from_memory(self, value: Value, pointer: Reg) -> None:
        loaded = self.code.load(memory_type(value.dtype), pointer)
        self.scalars[value] = self.code.binary("icmp ne", loaded, 0) if value.dtype.kind == "b" else loaded

    # Failure

    def site(self, node: Check | HostCall | None) -> int:
        source = self.source if node is None else node.source
        self.unit.sites.append(abi.Site(node, source, [name for name, _ in self.loops]))
        return len(self.unit.sites) - 1

    def require(self, condition: Reg, site: int | None = None, shown: Any = _NO_SIZE) -> None:
        """Leave the function unless the condition holds. With no `site`, the reason is a lack of memory."""
        code = self.code
        key = site or tuple(self.loops)
        if key not in self._exits:
            self._exits[key] = code.label()
            lines, code.lines = code.lines, self._cold
            code.do(self._exits[key] + ":")
            positions = [position for _, position in self.loops[: abi.SHOWN_LOOPS]]
            for at, value in [
                *enumerate([word(site or self.site(None)), *shown]),
                *enumerate(positions, 1 + abi.SHOWN_VALUES),
            ]:
                code.store(value, code.offset(self.details, "i64", at))
            code.jump("failed")
            code.lines = lines
        following = code.label()
        code.branch(condition, following, self._exits[key], likely=True)
        code.start(following)

    def allocated(self, function: str, *args: Reg) -> Reg:
        pointer = self.code.call("ptr", function, *args)
        self.require(self.code.binary("icmp ne", pointer, NULL))
        return pointer

    def finish(self, leave: Any = None) -> None:
        """Write the returns. `leave` writes what precedes each."""
        code = self.code
        code.prologue[:0] = [f"%frame = alloca [{self._slots} x ptr]", f"%words = alloca [{self._words} x i64]"]
        lines, code.lines = code.lines, code.prologue
        code.clear(Reg("ptr", "%frame"), 8 * self._slots)
        code.lines = lines
        for status in (0, 1):
            if status:
                code.lines += self._cold
                code.start("failed")
                code.call("void", "ef_fail", self.run, word(self.failure_rank), self.details)
                code.jump("unwind")
                code.start("unwind")
                code.call("void", "ef_drop_all", Reg("ptr", "%frame"), word(self._slots))
            if leave is not None:
                leave()
            code.do(f"ret i32 {status}")

    # Memory

    def new_slot(self) -> Reg:
        self._slots += 1
        return self.code.op("ptr", f"getelementptr ptr, ptr %frame, i64 {self._slots - 1}", early=True)

    def slot(self, value: Value) -> Reg:
        return self.buffer(value).slot or self.no_slot

    def on_stack(self, size: int) -> Buffer:
        pointer = next(
            (each for each in self._stack[size] if each not in self.in_use and each not in self.reserved), None
        )
        if pointer is None:
            # Addresses a whole number of pages apart would look alike to the processor's store buffer.
            pointer = self.code.stack(size + 192 if size >= 1024 else size)
            self._stack[size].append(pointer)
        self.in_use.add(pointer)
        return Buffer(pointer, on_stack=True, unique=True)

    def on_heap(self, value: Value) -> Buffer:
        slot, size = self.new_slot(), self.byte_count(value)
        pointer = self.code.call("ptr", "ef_alloc", slot, word(size), kind_of(value))
        # Small allocations share one exit. One that may be too large by itself is named, with its size.
        own_exit = () if isinstance(size, int) and size < _SURELY_MODEST else (self.site(None), [word(size)])
        self.require(self.code.binary("icmp ne", pointer, NULL), *own_exit)
        return Buffer(pointer, slot, unique=True)

    def fits_stack(self, value: Value) -> bool:
        size = static_bytes(value)
        return size is not None and size <= (_STACK_IN_LOOP if self.loops else _STACK_OUTSIDE)

    def allocate(self, value: Value) -> Buffer:
        return self.on_stack(known_bytes(value)) if self.fits_stack(value) else self.on_heap(value)

    def release(self, buffer: Buffer) -> None:
        if buffer.slot is not None:
            self.code.call("void", "ef_drop", buffer.slot)
        if buffer.on_stack:
            self.in_use.discard(buffer.pointer)

    def move(self, target: Reg, source: Reg) -> None:
        if target != source:
            self.code.store(self.code.load("ptr", source), target)
            self.code.store(NULL, source)

    def hold(self, value: Value, dying: Dying) -> Buffer:
        """A reference of the caller's own to a value, on the heap. If the value is `dying`, this takes its place."""
        buffer, owner = self.buffer(value), self.fusion.owner(value)
        pointer = self.pointer(value) if value.shape else NULL
        if buffer.on_stack:
            held = self.on_heap(value)
            self.code.copy(held.pointer, pointer, self.byte_count(value))
            return held
        if owner in dying and buffer.slot is not None:
            return Buffer(pointer, dying.pop(owner).slot, unique=buffer.unique)
        buffer.unique, slot = False, self.new_slot()
        if buffer.slot is not None:
            self.code.call("void", "ef_share", slot, buffer.slot)
        return Buffer(pointer, slot)

    def writable(self, value: Value, dying: Dying, cell: Reg = NULL) -> Buffer:
        """Memory with the value in it that may be overwritten. `cell` is a variable that will then be given it."""
        buffer, owner = self.buffer(value), self.fusion.owner(value)
        if owner in dying and buffer.on_stack and self.pointer(value) == buffer.pointer:
            return dying.pop(owner)
        if self.fits_stack(value) and (owner not in dying or buffer.slot is None):
            copy = self.allocate(value)
            self.code.copy(copy.pointer, self.pointer(value), self.byte_count(value))
            return copy
        return self.own(self.hold(value, dying), value, cell)

    def own(self, held: Buffer, value: Value, cell: Reg = NULL) -> Buffer:
        if held.unique:
            return held
        assert held.slot is not None
        pointer = self.allocated("ef_own", held.slot, held.pointer, word(self.byte_count(value)), kind_of(value), cell)
        return Buffer(pointer, held.slot, unique=cell == NULL)
