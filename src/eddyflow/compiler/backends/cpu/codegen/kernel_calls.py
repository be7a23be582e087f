"""Running a fused kernel: finding memory for its results, and writing it inline, as a call or for threads."""

from __future__ import annotations

from eddyflow.compiler.backends.cpu import cost_model
from eddyflow.compiler.backends.cpu.codegen.buffers import Buffer, Dying, Frame, Operands
from eddyflow.compiler.backends.cpu.codegen.gemm import GemmWriter
from eddyflow.compiler.backends.cpu.codegen.kernels import KernelWriter, ReduceWriter
from eddyflow.compiler.backends.cpu.codegen.llvm_text import NULL, Reg, memory_type, word
from eddyflow.compiler.backends.cpu.codegen.loop_nest import evaluate
from eddyflow.compiler.backends.cpu.codegen.transposes import TransposeWriter
from eddyflow.compiler.backends.cpu.fusion.expressions import walk
from eddyflow.compiler.backends.cpu.fusion.producer import LoopNest, overwritten_args
from eddyflow.compiler.backends.cpu.target import Target
from eddyflow.compiler.ir import polynomials
from eddyflow.compiler.ir.nodes import Contract, Map, Node, ReadVariable, Reduce, Update
from eddyflow.compiler.ir.values import Value, estimated_count, static_count

SHARED_PARAMETERS = "ptr noalias %args, i64 %first, i64 %last"


class KernelCalls(Frame):
    is_worker = False  # Threads share this function already, so it starts none.

    def kernel(self, node: Node, dying: Dying, cell: Reg) -> None:
        kernel = self.fusion.kernels[node]
        buffers = [self._target(node, out, dying, cell if out is node.out else NULL) for out in kernel.outs]
        for nest in kernel.nests:
            result = self._loop_nest(node, nest, [buffer.pointer for buffer in buffers])
        if node.out.shape:
            self.buffers.update(zip(kernel.outs, buffers))
        elif result is not None:
            self.scalars[node.out] = result

    def _target(self, node: Node, out: Value, dying: Dying, cell: Reg) -> Buffer:
        if not out.shape:
            return Buffer(NULL)
        if isinstance(node, Update) and node.in_place:
            return Buffer(self.pointer(node.base))
        for base in overwritten_args(node):
            read_too = self.fusion.owner(base) in self.liveness.owners(self.fusion.kernels[node].reads)
            return self.writable(base, {} if read_too else dying, NULL if read_too else cell)
        return self._reused(node, out, dying, cell) or self.allocate(out)

    def _reused(self, node: Node, out: Value, dying: Dying, cell: Reg) -> Buffer | None:
        """The memory of an operand that a map reads for the last time, each element just where it writes."""
        kernel = self.fusion.kernels[node]
        if not isinstance(node, Map):
            return None
        candidates = [
            each for each in kernel.reads if each in dying and (each.shape, each.dtype) == (out.shape, out.dtype)
        ]
        for value in sorted(candidates, key=lambda value: not (value.is_param or isinstance(value.node, ReadVariable))):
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
        loops = _writer(node, nest, code.target)
        per_element, least = cost_model.element_work(node, nest.exprs), cost_model.MIN_SHARED_WORK
        if isinstance(loops, GemmWriter):
            # With few rows, reading the right operand takes longer than the arithmetic.
            per_element *= max(cost_model.MIN_PRODUCT_ROWS // loops.rows, 1)
            if loops.rows == 1:  # Each core's share of the matrix stays in its own cache.
                least //= 2
        elif not any(expr.kind in cost_model.COSTLY for expr in walk(nest.exprs)):
            least *= cost_model.CHEAP_KERNEL_PATIENCE
        work = estimated_count(nest.domain) * per_element // cost_model.FINE
        if not loops.axes or (self.loops and count is not None and work <= cost_model.MAX_INLINE_WORK):
            return loops.write(self, outs, None)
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
            for size in nest.domain:
                terms = polynomials.multiply(terms, polynomials.of(size))
            small = code.less(evaluate(self, terms), cost_model.FINE * least)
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


def _writer(node: Node, nest: LoopNest, target: Target) -> KernelWriter:
    if isinstance(node, Reduce):
        return ReduceWriter(node, nest, target)
    if isinstance(node, Contract):
        return GemmWriter(node, nest, target)
    return TransposeWriter(node, nest)
