"""The code for each node that has no regions."""

from __future__ import annotations

from collections.abc import Sequence

from eddyflow.compiler.backends.cpu.codegen import arithmetic
from eddyflow.compiler.backends.cpu.codegen.buffers import Buffer, Dying, kind_of
from eddyflow.compiler.backends.cpu.codegen.kernel_calls import KernelCalls
from eddyflow.compiler.backends.cpu.codegen.llvm_text import NULL, Reg, memory_type, word
from eddyflow.compiler.backends.cpu.codegen.loop_nest import evaluate
from eddyflow.compiler.backends.cpu.nodes import Memorize, Recall, Version
from eddyflow.compiler.backends.cpu.runtime import abi
from eddyflow.compiler.ir import nodes
from eddyflow.compiler.ir.nodes import Map, Node, Update, View, WriteVariable
from eddyflow.compiler.ir.values import REF, Value


class Nodes(KernelCalls):
    def node(self, node: Node, dying: Dying, writes: Sequence[WriteVariable]) -> None:
        """`writes` are those that come straight after the node."""
        self.source = node.source
        if self.fusion.is_alias(node):
            base, offset = self.fusion.aliases[node.out]
            self.pointers[node.out] = self.code.offset(
                self.pointer(base), memory_type(base.dtype), evaluate(self, offset.get(None, {}))
            )
        elif node not in self.fusion.kernels:
            self._plain(node, dying)
        elif node.out.dtype == REF:
            self._references(node, dying)
        else:
            self.kernel(node, dying, {write.value: write.cell for write in reversed(writes)})

    def _plain(self, node: Node, dying: Dying) -> None:
        code = self.code
        match node:
            case Map():
                operands = list(map(self.scalar, node.operands))
                self.scalars[node.out] = arithmetic.apply(
                    code, node.fn, operands, node.operands[-1].dtype, node.out.dtype
                )
            case nodes.Assume():
                self.scalars[node.out] = self.scalar(node.x)
            case nodes.Check():
                self.require(self.scalar(node.condition), self.site(node), list(map(self.scalar, node.shown)))
            case nodes.Pack():
                buffer = self.buffers[node.out] = self.allocate(node.out)
                for position, item in enumerate(node.items):
                    code.store(self.to_memory(item), code.offset(buffer.pointer, memory_type(item.dtype), position))
            case nodes.Empty(zeroed=True):  # Changed in place wherever it is passed, so never copied by value.
                buffer = self.buffers[node.out] = self.on_heap(node.out)
                code.clear(buffer.pointer, self.byte_count(node.out))
            case nodes.Empty():
                self.buffers[node.out] = self.allocate(node.out)
            case nodes.Absent():
                self.buffers[node.out] = Buffer(NULL)
            case nodes.RandomBits():
                buffer = self.buffers[node.out] = self.allocate(node.out)
                code.call("void", "ef_philox", buffer.pointer, *map(self.scalar, node.args))
            case nodes.Resize():
                self._resize(node, dying)
            case nodes.Box():
                held, (owner, address) = self.hold(node.x, dying), node.outs
                self.buffers[owner] = Buffer(NULL, held.slot)
                self.scalars[address] = code.convert("ptrtoint", held.pointer, "i64")
            case nodes.Unbox():
                held = self.hold(node.owner, dying)
                self.buffers[node.out] = Buffer(code.convert("inttoptr", self.scalar(node.address), "ptr"), held.slot)
            case nodes.Mark():
                place = code.offset(self.pointer(node.marks), "i8", self.scalar(node.index).text)
                self.from_memory(node.out, place)
                code.store(Reg("i8", "1"), place)
            case nodes.IsInitialized():
                self.scalars[node.out] = code.binary("icmp ne", code.load("ptr", self.binding(node.cell)), NULL)
            case nodes.ReadVariable():
                self._read(node)
            case WriteVariable():
                self._write(node)
            case Version():
                self.scalars[node.out] = code.load("i64", code.offset(self.binding(node.cell), "i64", 2))
            case Recall():
                (found, tensor), slot = node.outs, self.new_slot()
                data = code.call("ptr", "ef_recall", slot, self.binding(node.recipe), self.scalar(node.stamp))
                self.scalars[found], self.buffers[tensor] = code.binary("icmp ne", data, NULL), Buffer(data, slot)
            case Memorize():
                held = self.hold(node.value, dying)
                assert held.slot is not None
                code.call(
                    "void", "ef_memorize", self.binding(node.recipe), held.slot, held.pointer, self.scalar(node.stamp)
                )
            case nodes.HostCall():
                self._host(node)
            case _:
                raise TypeError(f"There is no code for a {type(node).__name__} node")

    def _references(self, node: Node, dying: Dying) -> None:
        """A tensor of references is only ever made empty, or has one element read or set."""
        code, out = self.code, node.out
        if isinstance(node, Update):
            buffer = self.buffers[out] = self.writable(node.base, dying)
            element = code.offset(buffer.pointer, "ptr", self.scalar(node.starts[0]).text)
            code.call("void", "ef_drop", element)
            self.move(element, self.hold(node.value, dying).slot)  # type: ignore[arg-type]
        elif out.shape:
            self.buffers[out] = self.on_heap(out)
        else:
            assert isinstance(node, View)
            self.buffers[out] = Buffer(NULL, slot := self.new_slot())
            code.call(
                "void", "ef_share", slot, code.offset(self.pointer(node.base), "ptr", self.scalar(node.starts[0]).text)
            )

    def _resize(self, node: nodes.Resize, dying: Dying) -> None:
        code, base, out = self.code, node.base, node.out
        held = self.hold(base, dying)
        assert held.slot is not None
        old, new = self.byte_count(out, (base.shape[0], *out.shape[1:])), self.byte_count(out)

        def grow() -> list[Reg]:
            return [
                self.allocated(
                    "ef_resize",
                    held.slot,  # type: ignore[arg-type]
                    held.pointer,
                    word(old),
                    word(new),
                    kind_of(out),
                    word(int(node.zeroed and not held.unique)),
                )
            ]

        if held.unique:
            end = code.load("i64", code.offset(code.load("ptr", held.slot), "i64", 1))
            room = code.binary("sub", end, code.convert("ptrtoint", held.pointer, "i64"))
            enough = code.binary("icmp ule", word(new), room)
        else:
            enough = code.binary("icmp eq", word(old), word(new))
        self.buffers[out] = Buffer(
            code.unless(enough, grow, [held.pointer], rare=True)[0], held.slot, unique=held.unique
        )
        if held.unique and node.zeroed:
            code.clear(code.offset(self.pointer(out), "i8", old), code.add(new, code.mul(old, -1)))

    def _read(self, node: nodes.ReadVariable) -> None:
        code, cell = self.code, self.binding(node.cell)
        data = code.load("ptr", code.offset(cell, "ptr", 1))
        if not node.out.shape:
            self.from_memory(node.out, data)
            return
        self.buffers[node.out] = Buffer(data, slot := self.new_slot())
        code.call("void", "ef_share", slot, cell)

    def _write(self, node: WriteVariable) -> None:
        value = node.value
        if value.shape:
            slot, data = self.slot(value), self.pointer(value)
            self.buffer(value).unique &= self.buffer(value).on_stack
        else:
            slot, data = self.no_slot, self.words(1)
            self.code.store(self.to_memory(value), data)
        self.allocated("ef_write", self.binding(node.cell), slot, data, word(self.byte_count(value)))

    def describe(self, value: Value, words: Reg, position: int, slot: Reg) -> None:
        """Write a tensor's or object's `abi.passing_words`. The first is an uncounted copy of the slot."""
        code = self.code
        parts = [code.load("ptr", slot)] + [word(self.size(size)) for size in value.shape]
        parts[1:1] = [self.pointer(value)] if value.shape else []
        for offset, part in enumerate(parts, position):
            code.store(part, code.offset(words, "i64", offset))

    def _host(self, node: nodes.HostCall) -> None:
        """Python reads the args from words, and writes each result's after them: a slot's word is its address."""
        code = self.code
        words = self.words(sum(map(abi.passing_words, [*node.args, *node.outs])))
        position = 0
        for arg in node.args:
            if arg.shape or arg.dtype == REF:
                self.buffer(arg).unique &= self.buffer(arg).on_stack
                self.describe(arg, words, position, self.slot(arg))
            else:
                code.store(self.to_memory(arg), code.offset(words, "i64", position))
            position += abi.passing_words(arg)
        places, slots = {}, {}
        for out in node.outs:
            places[out] = code.offset(words, "i64", position)
            if out.shape or out.dtype == REF:
                slots[out] = self.new_slot()
                code.store(slots[out], places[out])
            position += abi.passing_words(out)
        site = self.site(node)
        self.require(code.call("i1", "ef_call", self.run, word(site), words), site)
        for out, place in places.items():
            if out in slots:
                data = code.load("ptr", code.offset(place, "i64", 1)) if out.shape else NULL
                self.buffers[out] = Buffer(data, slots[out], unique=bool(out.shape))
            else:
                self.from_memory(out, place)
