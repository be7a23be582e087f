"""The reverse walk over ops, and the gradients of While and If.

The gradient of a construct is another construct, whose blocks undo the forward ones (see residuals.py).
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from eddyflow.autodiff.adoption import adopted_by
from eddyflow.autodiff.cotangents import Cotangents
from eddyflow.autodiff.paths import Paths, stopped_in_loops
from eddyflow.autodiff.rematerialization import Rematerializer
from eddyflow.autodiff.residuals import Residuals
from eddyflow.autodiff.rules import input_gradients
from eddyflow.autodiff.splices import is_splice, splice_gradients
from eddyflow.graph import Block, Branch, Construct, Graph, Loop, Operation, Role, Tensor
from eddyflow.graph.building import Using
from eddyflow.ops import IndexedSlices, raw, shape_of, zeros_like
from eddyflow.ops.core import lists
from eddyflow.ops.core.control import BranchBuilder, LoopBuilder, passed_on
from eddyflow.ops.core.tapes import tape


def gradients(ys: Sequence[Tensor], grad_ys: Sequence[Any], xs: Sequence[Tensor], stops: Iterable[Tensor]) -> list[Any]:
    """For each x: the gradient of the sum of `ys` weighted by `grad_ys`, or None if there is no path."""
    outer = {block for y in ys for block in y.op.block.chain()}
    paths = Paths(xs, ys, set(stops), outer)
    walk = _Walk(ys[0].graph, xs, paths)
    for x in walk.on_path.intersection(xs):
        if (loop := x.op.block.enclosing_loop()) is not None and loop.test not in outer:
            raise ValueError(
                f"Cannot differentiate with respect to '{x.name}' from outside the loop '{loop.name}' that computes it."
            )
    cotangents = Cotangents()
    for y, grad in zip(ys, grad_ys):
        walk.add(cotangents, y, grad)
    ops = {
        t.op.attrs["construct"].op if t.op.definition.role is Role.TAPE else t.op
        for t in walk.on_path
        if t.op.block in outer
    }
    walk.run(ops, cotangents)
    for x in stopped_in_loops([x for x in xs if walk.found[x] is None and x.op.block in outer], ys, paths):
        walk.found[x] = zeros_like(x)
    return [grad if (grad := walk.found[x]) is None or x.op.block in outer else _out_of_branch(grad) for x in xs]


def _out_of_branch(grad: Any) -> Any:
    """The gradient for a tensor of a branch, which like that tensor has a value only if the branch is taken."""
    if isinstance(grad, IndexedSlices):
        return grad._with_components([grad.graph.visible(part) for part in grad._components()])
    return grad.graph.visible(grad)


class _Walk:
    def __init__(self, graph: Graph, xs: Sequence[Tensor], paths: Paths) -> None:
        self.graph, self.paths = graph, paths
        self.stops, self.on_path = paths.stops, paths.between
        self.found: dict[Tensor, Any] = dict.fromkeys(xs)
        # The gradients of tapes, by the block of the taped tensor: (tensor, gradient list, index).
        self.seeds: dict[Block, list[tuple[Tensor, Tensor, Any]]] = defaultdict(list)
        self.seeded: set[Construct] = set()
        self.rematerializers: dict[tuple[object, Block, Block], Rematerializer] = {}

    def add(self, cotangents: Cotangents, tensor: Tensor, grad: Any) -> None:
        if grad is not None and tensor in self.on_path:
            cotangents.add(tensor, grad)

    def run(self, ops: Iterable[Operation], cotangents: Cotangents) -> None:
        pending = set(ops)  # A branch may take some of them over.
        for op in sorted(pending, key=lambda op: -op._id):
            if op not in pending:
                continue
            pending.remove(op)
            if op.construct is not None:
                self._construct(op, cotangents, pending)
            elif op.definition.role is not Role.TAPE and any(output in cotangents for output in op.outputs):
                grads = [self._finish(output, cotangents) for output in op.outputs]
                if any(grad is not None for grad in grads) and not self.on_path.isdisjoint(op.inputs):
                    for tensor, grad in self._input_gradients(op, grads):
                        self.add(cotangents, tensor, grad)

    def _input_gradients(self, op: Operation, grads: list[Any]) -> Iterable[tuple[Tensor, Any]]:
        if is_splice(op) and not any(tensor in self.found or tensor in self.stops for tensor in op.inputs):
            return splice_gradients(op, grads[0])
        with Using(self.graph, stand_in=self._stand_in(op, grads)):
            return zip(op.inputs, input_gradients(op, grads))

    def _stand_in(self, op: Operation, grads: list[Any]) -> Callable[[Tensor], Tensor] | None:
        """What gives the op's gradient its forward values, if they are not the originals."""
        building = self.graph.building
        key = op.recompute_region, op.block, building.block
        if op.recompute_region is not None and key not in self.rematerializers:
            first = next(grad for grad in grads if grad is not None)
            if first.dtype.kind != "O":
                self.rematerializers[key] = Rematerializer(op, getattr(first, "values", first))
        return self.rematerializers.get(key, building.stand_in)

    def _finish(self, tensor: Tensor, cotangents: Cotangents) -> Any:
        """The tensor's whole gradient, or None if it must go no further."""
        grad = cotangents.take(tensor)
        if tensor in self.found:
            self.found[tensor] = grad
        return None if tensor in self.stops else grad

    def _construct(self, op: Operation, cotangents: Cotangents, pending: set[Operation]) -> None:
        construct = op.construct
        tapes = list(construct.tapes.items())  # Taking a gradient may add to them.
        taped = [(inner, cotangents.take_dense(items)) for inner, items in tapes if items in cotangents]
        if not taped and construct not in self.seeded and not any(output in cotangents for output in op.outputs):
            return
        with self.graph.name_scope(op.name + "_grad") as scope, Using(self.graph, gradient_of=op):
            grads = [self._finish(output, cotangents) for output in op.outputs]
            if isinstance(construct, Branch):
                self._seed(construct, taped, 0)
                self._branch(construct, grads, cotangents, scope, pending)
            elif construct.back_prop:
                self._loop(construct, grads, taped, cotangents, scope)

    def _seed(self, construct: Construct, taped: list[tuple[Tensor, Tensor]], index: Any) -> None:
        for inner, grad in taped:
            self.seeds[inner.op.block].append((inner, grad, index))
            for block in inner.op.block.chain():
                if block.owner is construct:
                    break
                self.seeded.add(block.owner)  # type: ignore[arg-type]

    def _undo(self, blocks: tuple[Block, ...], ops: set[Operation], cotangents: Cotangents) -> None:
        """Walk the ops of forward blocks backwards. Carries keep their totals."""
        for block in blocks:
            for inner, grad, index in self.seeds.pop(block, ()):
                self.add(cotangents, inner, lists.get_or_zeros(grad, index, inner))
        self.run([op for op in ops if op.definition.role is not Role.LOOP_PARAM], cotangents)

    def _loop(
        self, loop: Loop, grads: list[Any], taped: list[tuple[Tensor, Tensor]], outer: Cotangents, scope: str
    ) -> None:
        graph, here = self.graph, self.graph.building.block
        builder = LoopBuilder(graph, scope)
        carried = [k for k, param in enumerate(loop.params) if param in self.on_path]
        last = Cotangents()
        for k in carried:
            if grads[k] is not None:
                last.add(loop.op.outputs[k], grads[k])
        incoming = [builder.carry(last.take_dense(loop.op.outputs[k]), loop.params[k].dims) for k in carried]
        captured: list[Tensor] = []

        def inherit(tensor: Tensor) -> Tensor:
            with graph.inside(here):
                start = outer.take_dense(tensor)
            captured.append(tensor)
            return builder.carry(start, tensor.dims)

        count = graph.visible(loop.op.outputs[-1])
        with builder.test():
            more = builder.index < count
        with builder.body():
            residuals = Residuals(builder.loop.body, loop.blocks, count - 1 - builder.index)
            ops = {*loop.test.ops, *loop.body.ops}
            cotangents = Cotangents(ops, inherit)
            self._seed(loop, taped, residuals.index)
            for k, grad in zip(carried, incoming):
                self.add(cotangents, loop.body.results[k], grad)
            self._undo(loop.blocks, ops, cotangents)
            results = [cotangents.take_dense(loop.params[k]) for k in carried]
            sparse = _take_sparse(cotangents)
            summed = {tensor: cotangents.take_dense(tensor) for tensor in cotangents.tensors()}
            results += [summed[tensor] for tensor in captured]
        outputs = builder.finish(more, results)
        for tensor, grad in zip([loop.op.inputs[k] for k in carried] + captured, outputs):
            self.add(outer, tensor, grad)
        _add_taped_rows(sparse, builder.loop, outer)

    def _branch(self, branch: Branch, grads: list[Any], outer: Cotangents, scope: str, pending: set[Operation]) -> None:
        graph, here = self.graph, self.graph.building.block
        builder = BranchBuilder(graph, scope)
        starts: dict[Tensor, Tensor] = {}

        def inherit(tensor: Tensor) -> Tensor:
            if tensor not in starts:
                with graph.inside(here):
                    starts[tensor] = outer.take_dense(tensor)
            return starts[tensor]

        sparse, summed = [], []
        for forward, backward in zip(branch.blocks, builder.branch.blocks):
            with graph.inside(backward):
                adopted = adopted_by(forward, pending, self.paths, lambda t: t in outer or t in self.found)
                pending -= adopted
                Residuals(backward, (forward,)).adopts = bool(adopted)
                ops = {*forward.ops, *adopted}
                cotangents = Cotangents(ops, inherit)
                for result, grad in zip(forward.results, grads):
                    self.add(cotangents, result, grad)
                self._undo((forward,), ops, cotangents)
                sparse += _take_sparse(cotangents)
                summed.append({tensor: cotangents.take_dense(tensor) for tensor in cotangents.tensors()})
        if_true, if_false = ([arm.get(tensor, start) for tensor, start in starts.items()] for arm in summed)
        for tensor, grad in zip(starts, builder.finish(branch.op.inputs[0], if_true, if_false).outputs):
            grad.dims = tensor.dims
            outer.add(tensor, grad)
        _add_taped_rows(sparse, builder.branch, outer)


def _take_sparse(cotangents: Cotangents) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Each outside tensor whose gradient is only rows, with those rows and their indices as tensors of this block."""
    found = [(tensor, cotangents.take(tensor)) for tensor in cotangents.tensors() if cotangents.is_sparse(tensor)]
    return [(tensor, passed_on(rows.values), passed_on(rows.indices)) for tensor, rows in found]


def _add_taped_rows(sparse: list[tuple[Tensor, Tensor, Tensor]], backward: Construct, outer: Cotangents) -> None:
    """Rows stay rows: those of every iteration are joined into one IndexedSlices."""
    for tensor, values, indices in sparse:
        shape = shape_of(tensor)
        all_values = raw.ListConcat(tape(values, backward), shape[1:], dtype=values.dtype)[0]
        all_indices = raw.ListConcat(tape(indices, backward), shape[:0], dtype=indices.dtype)[0]
        all_values.set_shape(tensor.dims and (None, *tensor.dims[1:]))
        all_indices.set_shape([None])
        outer.add(tensor, IndexedSlices(all_values, all_indices, shape))
