"""Copying ops, with their loops and branches, onto other inputs."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from eddyflow.graph import definition, edges, shapes
from eddyflow.graph.blocks import Block, Branch, Construct, Loop
from eddyflow.graph.building import Using
from eddyflow.graph.graph import Graph
from eddyflow.graph.shapes import Dims
from eddyflow.graph.static import static_value
from eddyflow.graph.tensor import Operation, Tensor


def inner_ops(op: Operation) -> list[Operation]:
    """The ops in the blocks of a While or If, at any depth. Other ops have none."""
    return [] if op.construct is None else [each for block in op.construct.blocks for each in block.all_ops()]


def recorded_construct(op: Operation) -> Construct | None:
    """For a tape: the loop or branch in which its input lies."""
    return op.attrs.get("construct")


def used_tensors(op: Operation) -> list[Tensor]:
    """The op's inputs, and for a While or If also the tensors from outside that its blocks use."""
    inner = inner_ops(op)
    used = [tensor for each in (op, *inner) for tensor in each.inputs]
    for construct in [each.construct for each in (op, *inner) if each.construct is not None]:
        used += [tensor for block in construct.blocks for tensor in block.results]
        used += [construct.predicate] if isinstance(construct, Loop) else []
    inside = set(inner)
    return [tensor for tensor in dict.fromkeys(used) if tensor.op not in inside]


def producers(op: Operation, stops: Container[Tensor]) -> Iterator[Operation]:
    """The ops whose results `op` uses, other than through `stops`. A tape comes from its loop or branch."""
    if (construct := recorded_construct(op)) is not None:
        yield construct.op
    else:
        yield from (tensor.op for tensor in used_tensors(op) if tensor not in stops)


class Cloner:
    """Copies ops into the block of `graph` that is being built. `tensors` and `ops` map originals to copies.

    `rename` gives a copy's name, within the current name scope, from the original's full name. A copy waits for
    the copies of what the original waits for, and for those other ops that `keeps_waiting_for` accepts.
    """

    def __init__(
        self,
        graph: Graph,
        replacements: Mapping[Tensor, Tensor] | None = None,
        rename: Callable[[str], str] = str,
        keeps_waiting_for: Callable[[Operation], bool] = bool,
    ) -> None:
        self.graph, self._rename, self._keeps_waiting_for = graph, rename, keeps_waiting_for
        self.tensors: dict[Tensor, Tensor] = {}
        self.ops: dict[Operation, Operation] = {}
        self._replaced: set[Tensor] = set()
        self._scopes: list[tuple[str, str]] = []  # The old and new name of each construct that is being copied.
        # While this holds, what `set_shape` said of an original also holds of its copy.
        self._same_sizes = True
        for old, new in (replacements or {}).items():
            self.replace(old, new)

    def __getitem__(self, tensor: Tensor) -> Tensor:
        return self.tensors.get(tensor, tensor)

    def replace(self, old: Tensor, new: Tensor) -> None:
        """Let copies use `new` where their originals use `old`."""
        if old.dtype.base_dtype is not new.dtype.base_dtype:
            raise ValueError(f"{old} cannot be replaced by {new}, which is of another type")
        if shapes.widen(old.dims, new.dims) != old.dims:
            self._same_sizes = False
        self._bind(old, new)
        self._replaced.add(old)

    def copy(self, ops: Iterable[Operation]) -> None:
        """Copy these ops, in their order of creation. A While or If comes with everything in it."""
        ops = sorted(ops, key=lambda op: op._id)
        for op in ops:
            self._copy(op)
        # Last, since an edge that was added later may lead to an op that comes later.
        originals = [each for op in ops for each in (op, *inner_ops(op)) if each in self.ops]
        for op in originals:
            waited = [
                self.ops.get(first, first)
                for first in op.control_inputs
                if first in self.ops or self._keeps_waiting_for(first)
            ]
            copy = self.ops[op]
            copy.control_inputs = list(dict.fromkeys(copy.control_inputs + waited))
        copied = set(originals)
        for second, first in edges.ordered_steps(self.graph):
            if second in copied:
                edges.order_step(self.ops[second], self.ops.get(first, first))

    def rebuild(self, targets: Sequence[Tensor], also: Callable[[Operation], bool] | None = None) -> list[Tensor]:
        """The targets computed again. Copies the ops on the way that depend on a replacement, or that `also` picks."""
        waits: dict[Operation, list[Operation]] = {}
        pending = [target.op for target in targets if target not in self.tensors]
        while pending:
            op = pending.pop()
            if op not in waits and op not in self.ops:
                controls = [first for each in (op, *inner_ops(op)) for first in each.control_inputs]
                outside = [edges.siblings(op, first)[1] for first in controls]
                waits[op] = [*producers(op, self.tensors), *(first for first in outside if first not in (op, None))]
                pending += waits[op]
        changed: set[Operation] = set()
        for op in sorted(waits, key=lambda op: op._id):
            if (
                any(source in changed or source in self.ops for source in waits[op])
                or any(self[tensor] is not tensor for tensor in used_tensors(op))
                or (also is not None and any(map(also, (op, *inner_ops(op)))))
            ):
                changed.add(op)
        self.copy(changed)
        return [self[target] for target in targets]

    def _bind(self, old: Tensor, new: Tensor) -> None:
        self.tensors[old] = new
        if self._same_sizes and old.dtype.is_integer and (known := static_value(old)) is not None:
            self._same_sizes = np.array_equal(known, static_value(new))

    def _name(self, name: str) -> str:
        """The full name for the copy of what is called `name`."""
        for old, new in reversed(self._scopes):
            if name.startswith(old + "/"):
                return self.graph.free_name(new + name.removeprefix(old))
        return self.graph.unique_name(self._rename(name)) + "/"

    def _copy(self, op: Operation) -> None:
        if isinstance(op.construct, Loop):
            self._copy_loop(op, op.construct)
        elif isinstance(op.construct, Branch):
            self._copy_branch(op, op.construct)
        elif (construct := recorded_construct(op)) is not None:
            self._copy_tape(op, construct)
        elif (reader := op.attrs.get("reader")) is not None:
            self._copy_read(op, reader)
        else:
            self._add(op, self._inputs(op), dict(op.attrs), self._name(op.name))

    def _inputs(self, op: Operation) -> list[Tensor]:
        inputs = [self[tensor] for tensor in op.inputs]
        for position in op.definition.spec.refs:
            if inputs[position].variable_op is None:  # Only the variable's value was replaced.
                inputs[position] = op.inputs[position]
        return [self.graph.visible(tensor) for tensor in inputs]

    def _add(self, op: Operation, inputs: list[Tensor], attrs: dict[str, Any], name: str) -> Operation:
        types = [tensor.dtype for tensor in op.outputs]
        copy = self.graph.add_op(op.definition, op.type, inputs, attrs, name, types, capture=False)
        self.ops[op] = copy
        copy.origin, copy.gradient_of = op.origin, op.gradient_of
        copy.recompute_region = op.recompute_region
        copy.device = copy.device or op.device
        copy.gradient_override = self._gradient_for_copy(op) if callable(op.gradient_override) else op.gradient_override
        for old, new in zip(op.outputs, copy.outputs):
            if self._same_sizes and shapes.compatible(old.dims, new.dims):
                new.dims, new.element = shapes.merge(old.dims, new.dims), old.element
            new.element = new.element or old.element
            if old.variable_op is not None and new.variable_op is None:
                new.variable_op = self[old.variable_op.outputs[0]].variable_op or old.variable_op
                new.is_live = old.is_live and inputs[0].is_live
            if old not in self._replaced:
                self._bind(old, new)
        return copy

    def _gradient_for_copy(self, op: Operation) -> Callable[..., Any]:
        """A custom gradient may close over the original's tensors, for which it must now get the copies."""
        graph, home = self.graph, self.graph.building.block

        def stand_in(tensor: Tensor) -> Tensor:
            if tensor not in self.tensors and tensor.op._id < op._id and tensor.op.block is op.block:
                with graph.inside(home), Using(graph, stand_in=None):
                    self.rebuild([tensor])
            return self[tensor]

        def gradient(copy: Operation, *grads: Tensor) -> list[Any]:
            outer, given = graph.building.stand_in, {*copy.inputs, *grads}

            def chained(tensor: Tensor) -> Tensor:
                if tensor in given:
                    return tensor
                return stand_in(tensor) if outer is None else outer(stand_in(tensor))

            with Using(graph, stand_in=chained):
                found = op.gradient_override(copy, *grads)
            found = found if isinstance(found, (list, tuple)) else [found]
            return [chained(grad) if isinstance(grad, Tensor) else grad for grad in found]

        return gradient

    def _copy_tape(self, op: Operation, construct: Construct) -> None:
        if construct.op in self.ops:
            copied, inner = self.ops[construct.op].construct, self[op.inputs[0]]
            with self.graph.inside(copied.parent):
                tape = self._add(op, [inner], {**op.attrs, "construct": copied}, self._name(op.name))
            copied.tapes[inner] = tape.outputs[0]

    def _copy_read(self, op: Operation, reader: Operation) -> None:
        """The value that `reader` got from a variable."""
        variable = self[op.inputs[0]]
        if reader in self.ops and variable.is_live:
            self._add(op, [variable], {**op.attrs, "reader": self.ops[reader]}, self._name(op.name))
        elif variable is not op.inputs[0] or not op.block.encloses(self.graph.building.block):
            self.tensors[op.outputs[0]] = self._identity(variable)

    def _copy_block(self, old: Block, new: Block, results: Sequence[Tensor]) -> list[Tensor]:
        with self.graph.inside(new):
            for op in sorted(old.ops, key=lambda op: op._id):
                if self.ops.get(op) is None or self.ops[op].block is not new:
                    self._copy(op)
            found = [self.graph.visible(self[tensor]) for tensor in results]
            return [self._identity(tensor) if tensor.is_live else tensor for tensor in found]  # Results are values.

    def _identity(self, tensor: Tensor) -> Tensor:
        identity: Any = definition.find("Identity")
        return self.graph.add_op(identity, "Identity", [tensor], {}).outputs[0]

    def _copy_branch(self, op: Operation, old: Branch) -> None:
        new = Branch(self.graph.building.block, self._name(old.name)[:-1])
        inputs = self._inputs(op)
        self._scopes.append((old.name, new.name))
        for arm, copied in zip(old.blocks, new.blocks):
            copied.results = self._copy_block(arm, copied, arm.results)
        self._scopes.pop()
        self._finish(op, new, inputs)
        if not self._same_sizes:
            for output, a, b in zip(new.op.outputs, *(arm.results for arm in new.blocks)):
                output.dims, output.element = shapes.widen(a.dims, b.dims), a.element

    def _copy_loop(self, op: Operation, old: Loop) -> None:
        name, starts = self._name(old.name)[:-1], self._inputs(op)
        dims = [param.dims if self._same_sizes else start.dims for param, start in zip(old.params, starts)]
        self._scopes.append((old.name, name))
        while True:  # On inputs of other sizes, the carries' shapes must settle anew.
            new = self._loop_blocks(old, name, dims)
            wider = [shapes.widen(sizes, result.dims) for sizes, result in zip(dims, new.body.results)]
            if self._same_sizes or wider == dims:
                break
            for block in new.blocks:
                self.graph.discard(block)
            dims = wider
        self._scopes.pop()
        self._finish(op, new, starts)
        if not self._same_sizes:
            for output, sizes in zip(new.op.outputs, [*dims, ()]):
                output.dims = sizes

    def _loop_blocks(self, old: Loop, name: str, dims: list[Dims]) -> Loop:
        new = Loop(self.graph.building.block, name)
        new.back_prop = old.back_prop
        with self.graph.inside(new.test):
            for leaf, sizes in zip([old.index, *old.params], [(), *dims]):
                self._copy(leaf.op)
                self.ops[leaf.op].outputs[0].dims = sizes
        new.index, *new.params = [self.ops[leaf.op].outputs[0] for leaf in (old.index, *old.params)]
        (new.predicate,) = self._copy_block(old.test, new.test, [old.predicate])
        new.body.results = self._copy_block(old.body, new.body, old.body.results)
        return new

    def _finish(self, op: Operation, construct: Construct, inputs: list[Tensor]) -> None:
        construct.fetchable = op.construct.fetchable
        construct.op = self._add(op, inputs, dict(op.attrs), self.graph.free_name(construct.name))
        construct.op.construct = construct
