"""The code for each node that has no regions."""

from __future__ import annotations

from typing import Any

from eddyflow.compiler.backends.cpu.codegen import arithmetic
from eddyflow.compiler.backends.cpu.codegen.buffers import Buffer, Frame, Operands, kind_of
from eddyflow.compiler.backends.cpu.codegen.gemm import Product
from eddyflow.compiler.backends.cpu.codegen.kernels import Loops, Reduce
from eddyflow.compiler.backends.cpu.codegen.llvm_text import NULL, Reg, memory_type, word
from eddyflow.compiler.backends.cpu.codegen.loop_nest import evaluate
from eddyflow.compiler.backends.cpu.codegen.transposes import Transpose
from eddyflow.compiler.backends.cpu.fusion.expressions import walk
from eddyflow.compiler.backends.cpu.fusion.producer import Piece
from eddyflow.compiler.backends.cpu.liveness import COSTLY, MIN_SHARED_WORK
from eddyflow.compiler.backends.cpu.runtime import abi
from eddyflow.compiler.ir import polynomials
from eddyflow.compiler.ir.nodes import REF, Node, Value, estimated_count, static_count

Dying = dict[Value, Buffer]  # The buffers that this node is the last to use. It removes those that it takes over.

_MAX_INLINE_WORK = 600  # Cycles. A call would cost a smaller kernel in a loop too much.
SHARED_PARAMETERS = "ptr noalias %args, i64 %first, i64 %last"


class Nodes(Frame):
    is_worker = False  # Threads share this function already, so it starts none.

    def node(self, node: Node, dying: Dying, following: Node | None) -> None:
        """`following` is the next node that has code."""
        self.source = node.attrs["source"]
        if node.outs and node.out in self.fusion.aliases:
            base, offset = self.fusion.aliases[node.out]
            self.pointers[node.out] = self.code.offset(
                self.pointer(base), memory_type(base.dtype), evaluate(self, offset.get(None, {}))
            )
        elif node not in self.fusion.kernels:
            getattr(self, "_" + node.op)(node, dying)
        elif node.out.dtype == REF:
            self._references(node, dying)
        else:
            # A result that goes straight to the variable that it came from may use that variable's memory.
            writes = following is not None and following.op == "write" and following.args[0] is node.out
            self._kernel(node, dying, self.table_entry(following.attrs["cell"]) if writes else NULL)  # type: ignore[union-attr]

    # Kernels

    def _kernel(self, node: Node, dying: Dying, cell: Reg) -> None:
        kernel = self.fusion.kernels[node]
        buffers = [self._target(node, out, dying, cell if out is node.out else NULL) for out in kernel.outs]
        for piece in kernel.pieces:
            result = self._piece(node, piece, [buffer.pointer for buffer in buffers])
        if node.out.shape:
            self.buffers.update(zip(kernel.outs, buffers))
        else:
            self.scalars[node.out] = result

    def _target(self, node: Node, out: Value, dying: Dying, cell: Reg) -> Buffer:
        if not out.shape:
            return Buffer(NULL)
        if node.attrs.get("in_place"):
            return Buffer(self.pointer(node.args[0]))
        if node.op == "update" or (node.op == "contract" and len(node.args) > 2):
            base, loads = node.args[0 if node.op == "update" else 2], self.fusion.kernels[node].loads
            read_too = self.fusion.owner(base) in self.liveness.owners([load.value for load in loads])
            return self.writable(base, {} if read_too else dying, NULL if read_too else cell)
        return self._reused(node, out, dying, cell) or self.allocate(out)

    def _reused(self, node: Node, out: Value, dying: Dying, cell: Reg) -> Buffer | None:
        """The memory of an operand that a map reads for the last time, each element just where it writes."""
        kernel = self.fusion.kernels[node]
        candidates = (
            [
                load.value
                for load in kernel.loads
                if load.value in dying and load.value.shape == out.shape and load.value.dtype == out.dtype
            ]
            if node.op == "map"
            else []
        )
        for value in sorted(candidates, key=lambda value: value.op not in ("read", "param")):
            if not all(
                load.value is value and load.address.same(kernel.pieces[0].address)
                for load in kernel.loads
                if self.fusion.owner(load.value) is value
            ):
                continue
            buffer = dying[value]
            if buffer.unique:
                return dying.pop(value)
            if buffer.slot is not None and (cell != NULL or not self.fits_stack(out)):
                slot = self.new_slot()
                return Buffer(
                    self.allocated("ef_reuse", slot, buffer.slot, buffer.pointer, word(self.byte_count(out)), cell),
                    slot,
                )
        return None

    def _piece(self, node: Node, piece: Piece, outs: list[Reg]) -> Any:
        code, count = self.code, static_count(piece.domain)
        if count == 0 and node.op != "reduce":
            return None
        loops: Loops = (
            Reduce(node, piece, code.target)
            if node.op == "reduce"
            else Product(node, piece, code.target)
            if node.op == "contract"
            else Transpose(node, piece)
        )
        per_element = self.liveness.element_work(node, piece.exprs)
        if isinstance(loops, Product):  # With few rows, reading the right operand takes longer than the arithmetic.
            per_element *= max(4 // loops.rows, 1)
        work = estimated_count(piece.domain) * per_element // 32
        if not loops.axes or (self.loops and count is not None and work <= _MAX_INLINE_WORK):
            return loops.write(self, outs, None)
        # Moving a cheap kernel's data to another core's cache takes as long as the kernel would.
        least = MIN_SHARED_WORK * (
            1 if node.op == "contract" or any(e.kind in COSTLY for e in walk(piece.exprs)) else 4
        )
        if isinstance(loops, Product) and loops.rows == 1:  # Each core's share of the matrix stays in its own cache.
            least //= 2
        shared = not self.is_worker and loops.split is not None and (count is None or work >= least)
        callee = Operands(code.module, self)
        targets = [callee.receive(out if node.out.shape else self.details) for out in outs]
        result = loops.write(callee, targets, ("%first", "%last") if shared else None)
        if result is not None:
            callee.code.store(callee.code.convert("zext", result, memory_type(node.out.dtype)), targets[0])
        callee.code.do("ret i32 0")
        function = code.module.define(SHARED_PARAMETERS, callee.code, attributes="noinline")
        args = self.pass_operands(callee)
        if not shared:
            code.do(f"call i32 {function}({args}, i64 0, i64 0)")
        else:
            units = code.divide(code.add(evaluate(self, loops.extent), loops.unit - 1), loops.unit)
            terms: polynomials.Poly = {(): per_element}
            for size in piece.domain:
                terms = polynomials.multiply(terms, polynomials.of(size))
            small = code.less(evaluate(self, terms), 32 * least)
            self.unit.threaded.add(node)
            code.call(
                "void", "ef_parallel", self.run, Reg("ptr", function), args, word(units), code.select(small, word(0), 1)
            )
        if result is None:
            return None
        self.from_memory(node.out, self.details)
        return self.scalars[node.out]

    def pass_operands(self, callee: Operands) -> Reg:
        args = self.words(len(callee.passed))
        for position, operand in enumerate(callee.passed):
            self.code.store(operand, self.code.offset(args, "i64", position))
        return args

    def _references(self, node: Node, dying: Dying) -> None:
        """A tensor of references is only ever made empty, or has one element read or set."""
        code, out = self.code, node.out
        if node.op == "update":
            buffer = self.buffers[out] = self.writable(node.args[0], dying)
            element = code.offset(buffer.pointer, "ptr", self.scalar(node.args[2]).text)
            code.call("void", "ef_drop", element)
            self.move(element, self.hold(node.args[1], dying).slot)  # type: ignore[arg-type]
        elif out.shape:
            self.buffers[out] = self.on_heap(out)
        else:
            self.buffers[out] = Buffer(NULL, slot := self.new_slot())
            code.call(
                "void", "ef_share", slot, code.offset(self.pointer(node.args[0]), "ptr", self.scalar(node.args[1]).text)
            )

    # Other nodes

    def _map(self, node: Node, dying: Dying) -> None:
        self.scalars[node.out] = arithmetic.apply(
            self.code, node.attrs["fn"], [self.scalar(arg) for arg in node.args], node.args[-1].dtype, node.out.dtype
        )

    def _assume(self, node: Node, dying: Dying) -> None:
        self.scalars[node.out] = self.scalar(node.args[0])

    def _check(self, node: Node, dying: Dying) -> None:
        self.require(self.scalar(node.args[0]), self.site(node), [self.scalar(arg) for arg in node.args[1:]])

    def _pack(self, node: Node, dying: Dying) -> None:
        buffer = self.buffers[node.out] = self.allocate(node.out)
        for position, item in enumerate(node.args):
            self.code.store(self.to_memory(item), self.code.offset(buffer.pointer, memory_type(item.dtype), position))

    def _empty(self, node: Node, dying: Dying) -> None:
        marks = node.attrs.get("zeroed")  # Changed in place wherever they are passed, so never copied by value.
        buffer = self.buffers[node.out] = self.on_heap(node.out) if marks else self.allocate(node.out)
        if marks:
            self.code.clear(buffer.pointer, self.byte_count(node.out))

    def _absent(self, node: Node, dying: Dying) -> None:
        self.buffers[node.out] = Buffer(NULL)

    def _routine(self, node: Node, dying: Dying) -> None:
        buffer = self.buffers[node.out] = self.allocate(node.out)
        self.code.call(
            "void",
            "ef_" + node.attrs["name"],
            buffer.pointer,
            *(self.pointer(arg) if arg.shape else self.scalar(arg) for arg in node.args),
        )

    def _resize(self, node: Node, dying: Dying) -> None:
        code, base, out = self.code, node.args[0], node.out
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
                    word(int(node.attrs["zeroed"] and not held.unique)),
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
        if held.unique and node.attrs["zeroed"]:
            code.clear(code.offset(self.pointer(out), "i8", old), code.add(new, code.mul(old, -1)))

    def _box(self, node: Node, dying: Dying) -> None:
        held = self.hold(node.args[0], dying)
        self.buffers[node.outs[0]] = Buffer(NULL, held.slot)
        self.scalars[node.outs[1]] = self.code.convert("ptrtoint", held.pointer, "i64")

    def _unbox(self, node: Node, dying: Dying) -> None:
        held = self.hold(node.args[0], dying)
        self.buffers[node.out] = Buffer(self.code.convert("inttoptr", self.scalar(node.args[1]), "ptr"), held.slot)

    def _mark(self, node: Node, dying: Dying) -> None:
        place = self.code.offset(self.pointer(node.args[0]), "i8", self.scalar(node.args[1]).text)
        self.from_memory(node.out, place)
        self.code.store(Reg("i8", "1"), place)

    def _is_set(self, node: Node, dying: Dying) -> None:
        self.scalars[node.out] = self.code.binary(
            "icmp ne", self.code.load("ptr", self.table_entry(node.attrs["cell"])), NULL
        )

    def _read(self, node: Node, dying: Dying) -> None:
        code, cell = self.code, self.table_entry(node.attrs["cell"])
        data = code.load("ptr", code.offset(cell, "ptr", 1))
        if not node.out.shape:
            self.from_memory(node.out, data)
            return
        self.buffers[node.out] = Buffer(data, slot := self.new_slot())
        code.call("void", "ef_share", slot, cell)

    def _write(self, node: Node, dying: Dying) -> None:
        value = node.args[0]
        if value.shape:
            slot, data = self.slot(value), self.pointer(value)
            self.buffer(value).unique &= self.buffer(value).on_stack
        else:
            slot, data = self.no_slot, self.words(1)
            self.code.store(self.to_memory(value), data)
        self.allocated("ef_write", self.table_entry(node.attrs["cell"]), slot, data, word(self.byte_count(value)))

    def describe(self, value: Value, words: Reg, position: int, slot: Reg) -> None:
        """Write a tensor's or object's `abi.passing_words`. The first is an uncounted copy of the slot."""
        code = self.code
        parts = [code.load("ptr", slot)] + [word(self.size(size)) for size in value.shape]
        parts[1:1] = [self.pointer(value)] if value.shape else []
        for offset, part in enumerate(parts, position):
            code.store(part, code.offset(words, "i64", offset))

    def _host(self, node: Node, dying: Dying) -> None:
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
