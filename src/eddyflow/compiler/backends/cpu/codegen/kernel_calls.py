"""Running a fused kernel: finding memory for its results, and writing it inline, as a call or for threads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from eddyflow.compiler import debug
from eddyflow.compiler.backends.cpu import cost_model
from eddyflow.compiler.backends.cpu.codegen.buffers import Buffer, Dying, Frame, Operands
from eddyflow.compiler.backends.cpu.codegen.gemm import GemmWriter
from eddyflow.compiler.backends.cpu.codegen.kernel_keys import KeyedNest, Shares, Written
from eddyflow.compiler.backends.cpu.codegen.kernels import KernelWriter, ReduceWriter
from eddyflow.compiler.backends.cpu.codegen.llvm_text import NULL, Index, Reg, literal, memory_type, word
from eddyflow.compiler.backends.cpu.codegen.loop_nest import Scope, evaluate
from eddyflow.compiler.backends.cpu.codegen.transposes import TransposeWriter
from eddyflow.compiler.backends.cpu.fusion.expressions import walk
from eddyflow.compiler.backends.cpu.fusion.producer import LoopNest, overwritten_args
from eddyflow.compiler.backends.cpu.target import Target
from eddyflow.compiler.ir import polynomials
from eddyflow.compiler.ir.nodes import Contract, Map, Node, ReadVariable, Reduce, Update
from eddyflow.compiler.ir.values import UNKNOWN_SIZE, Value, estimated_count, static_count

SHARED_PARAMETERS = "ptr noalias %args, i64 %first, i64 %last"


class KernelCalls(Frame):
    is_worker = False  # Threads share this function already, so it starts none.

    def kernel(self, node: Node, dying: Dying, cells: Mapping[Value, int]) -> None:
        """`cells` are the variables that results go straight to. One that came from there may use that memory."""
        kernel = self.fusion.kernels[node]
        buffers = [self._target(node, out, dying, cells.get(out)) for out in kernel.outs]
        for nest in kernel.nests:
            result = self._loop_nest(node, nest, [buffer.pointer for buffer in buffers])
        if node.out.shape:
            self.buffers.update(zip(kernel.outs, buffers))
        elif result is not None:
            self.scalars[node.out] = result

    def _target(self, node: Node, out: Value, dying: Dying, variable: int | None) -> Buffer:
        cell = NULL if variable is None else self.binding(variable)
        if not out.shape:
            return Buffer(NULL)
        if isinstance(node, Update) and node.in_place:
            return Buffer(self.pointer(node.base))
        for base in overwritten_args(node):
            read_too = self.fusion.owner(base) in self.liveness.owners(self.fusion.kernels[node].reads)
            return self.writable(base, {} if read_too else dying, NULL if read_too else cell)
        return self._reused(node, out, dying, variable) or self.allocate(out)

    def _reused(self, node: Node, out: Value, dying: Dying, variable: int | None) -> Buffer | None:
        """The memory of an operand that a map reads for the last time, each element just where it writes."""
        kernel = self.fusion.kernels[node]
        if not isinstance(node, Map) or kernel.product is not None:
            return None
        candidates = [
            each for each in kernel.reads if each in dying and (each.shape, each.dtype) == (out.shape, out.dtype)
        ]
        cell = NULL if variable is None else self.binding(variable)

        def rank(value: Value) -> int:
            if isinstance(value.node, ReadVariable):
                return 0 if value.node.cell == variable else 3  # Another variable still holds its memory.
            return 1 if value.is_param else 2

        for value in sorted(candidates, key=rank):
            if not all(
                load.value is value and load.address.same(kernel.nests[0].address)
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

    def _loop_nest(self, node: Node, nest: LoopNest, outs: list[Reg]) -> Reg | None:
        """Returns the result if it is a scalar."""
        code, count = self.code, static_count(nest.domain)
        if count == 0 and not isinstance(node, Reduce):
            return None
        if count is not None and count > 1 and (not self.loops or _is_long_to_write(nest, count)):
            self._call_repeated(node, nest, outs if node.out.shape else [self.details])
        else:
            loops = _writer(node, nest, code.target)
            work = estimated_count(nest.domain) * _sharing(loops).per_element // cost_model.FINE
            if not loops.axes or (self.loops and count is not None and work <= cost_model.MAX_INLINE_WORK):
                return loops.write(self, outs, None)
            self._call(node, *self._define(node, loops, self, outs if node.out.shape else [self.details]))
        if node.out.shape:
            return None
        self.from_memory(node.out, self.details)
        return self.scalars[node.out]

    def _call_repeated(self, node: Node, nest: LoopNest, outs: list[Reg]) -> None:
        keyed = KeyedNest(self, node, nest, outs)
        key = keyed.key, self.is_worker
        known = self.unit.written.get(key)
        if known is None or debug.is_on("verify"):
            function, passed, shares = self._define(
                node, _writer(node, keyed.nest, self.code.target), keyed, keyed.outs
            )
            written = Written(function, [keyed.operands[operand] for operand in passed], shares)
            assert known in (None, written), f"Two kernels for {node.source} differ in what their key leaves out"
            known = self.unit.written[key] = written
        operands = list(keyed.operands)
        self._call(node, known.function, [operands[at] for at in known.operands], known.shares)

    def _define(
        self, node: Node, loops: KernelWriter, scope: Scope, outs: list[Reg]
    ) -> tuple[str, list[Reg], Shares | None]:
        """Write a nest as a function. Returns its name, its operands, and how threads share it if they do."""
        code, (per_element, least) = self.code, _sharing(loops)
        least = cost_model.least_shared(least, self.unit.threads)
        work: polynomials.Poly = {(): per_element}
        for size in loops.nest.domain:
            work = polynomials.multiply(work, polynomials.of(size))
        known_work, shares = polynomials.as_int(work), None
        is_large = known_work is None or known_work // cost_model.FINE >= least
        if is_large and not self.is_worker and loops.split is not None:
            loops.spread(self.unit.threads)
            units = loops.units(self)
            cycles = code.divide(evaluate(self, work), cost_model.FINE)
            most = code.divide(cycles, cost_model.MIN_SHARE)
            if known_work is None:
                most = code.select(code.less(cycles, least), 0, word(most)).text
            estimate = estimated_count(loops.nest.domain) * per_element // (cost_model.FINE * cost_model.MIN_SHARE)
            shares = Shares(units, most, min(units if isinstance(units, int) else UNKNOWN_SIZE, estimate))
        callee = Operands(code.module, scope)
        callee.code.hides_counters = True
        targets = list(map(callee.receive, outs))
        result = loops.write(callee, targets, None if shares is None else ("%first", "%last"))
        if result is not None:
            callee.code.store(callee.code.convert("zext", result, memory_type(node.out.dtype)), targets[0])
        callee.code.do("ret i32 0")
        return code.module.define(SHARED_PARAMETERS, callee.code, attributes="noinline"), list(callee.passed), shares

    def _call(self, node: Node, function: str, operands: list[Reg], shares: Shares | None) -> None:
        args = self._in_words(operands)
        if shares is None:
            self.code.do(f"call i32 {function}({args}, i64 0, i64 0)")
            return
        self.unit.threaded[node] = shares.estimate
        self.in_parallel(function, args, shares.units, shares.most, is_loop=False)

    def in_parallel(self, function: str, args: Reg, units: Index, most: Index, is_loop: bool) -> None:
        """Call a function over a range of units, on at most `most` threads."""
        task = Reg("ptr", function), args, word(units), word(most), literal(is_loop, "i1")
        self.code.call("void", "ef_parallel", self.run, *task)

    def pass_operands(self, callee: Operands) -> Reg:
        return self._in_words(list(callee.passed))

    def _in_words(self, operands: list[Reg]) -> Reg:
        args = self.words(len(operands))
        for position, operand in enumerate(operands):
            self.code.store(operand, self.code.offset(args, "i64", position))
        return args


class _Sharing(NamedTuple):
    per_element: int  # Work, in `cost_model.FINE` parts of a cycle.
    least: int  # The cycles from which threads share the kernel.


def _sharing(loops: KernelWriter) -> _Sharing:
    per_element, least = cost_model.element_work(loops.nest), cost_model.MIN_SHARED_WORK
    if isinstance(loops, GemmWriter):
        # With few rows, reading the right operand takes longer than the arithmetic.
        per_element *= max(cost_model.MIN_PRODUCT_ROWS // loops.plan.rows, 1)
        if loops.plan.rows == 1:  # Each core's share of the matrix stays in its own cache.
            least //= 2
    elif not any(expr.kind in cost_model.COSTLY for expr in walk(loops.nest.exprs)):
        least *= cost_model.CHEAP_KERNEL_PATIENCE
    return _Sharing(per_element, least)


def _is_long_to_write(nest: LoopNest, count: int) -> bool:
    """Whether a nest in a loop is worth looking up. It must be too large to be written inline."""
    work = count * cost_model.element_work(nest) // cost_model.FINE
    return bool(nest.summed or nest.offsets) and work > cost_model.MAX_INLINE_WORK


def _writer(node: Node, nest: LoopNest, target: Target) -> KernelWriter:
    if isinstance(node, Reduce):
        return ReduceWriter(node, nest, target)
    if nest.summed:
        return GemmWriter(nest, isinstance(node, Contract) and node.addend is not None, target)
    return TransposeWriter(node, nest)
