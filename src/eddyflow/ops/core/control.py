"""While and If, and builders that take flat lists of tensors. The plan runs these ops; they have no kernels."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from eddyflow.graph import Branch, Dims, Element, Graph, Loop, Op, Operation, Role, Tensor, dtypes, register, shapes
from eddyflow.ops.build import raw


@register
class While(Op):
    """See `graph.Loop`."""

    role = Role.LOOP


@register
class If(Op):
    """See `graph.Branch`."""

    role = Role.BRANCH


@register
class LoopParam(Op):
    """A carry's value at the start of an iteration."""

    role = Role.LOOP_PARAM


@register
class LoopIndex(Op):
    """The number of the iteration, from 0."""

    role = Role.LOOP_INDEX
    differentiable = False


_SAME: Any = object()


class LoopBuilder:
    """Builds a While in the current block: add carries, build in `test()` and `body()`, then `finish`.

    Carries may be added at any time before that. Shapes are not checked here.
    """

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph = graph
        self.loop = Loop(graph.building.block, name.rstrip("/"))
        self.starts: list[Tensor] = []
        with self.test():
            self.index = self.loop.index = self._leaf(LoopIndex(), "iteration", dtypes.int32, ())

    def test(self) -> AbstractContextManager[None]:
        return self.graph.inside(self.loop.test)

    def body(self) -> AbstractContextManager[None]:
        return self.graph.inside(self.loop.body)

    def _leaf(self, definition: Op, name: str, dtype: Any, dims: Dims) -> Tensor:
        tensor = self.graph.add_op(definition, type(definition).__name__, [], {}, name, [dtype]).outputs[0]
        tensor.dims = dims
        return tensor

    def carry(self, start: Tensor, dims: Dims = _SAME) -> Tensor:
        """Add a carry, and return its value at the start of an iteration."""
        with self.test():
            param = self._leaf(LoopParam(), "carry", start.dtype.base_dtype, start.dims if dims is _SAME else dims)
        param.op.attrs["position"] = len(self.starts)
        param.element, param.variable_op = start.element, start.variable_op
        self.starts.append(start)
        self.loop.params.append(param)
        return param

    def finish(self, predicate: Tensor, results: Sequence[Tensor]) -> list[Tensor]:
        """The carries' last values, followed by the trip count."""
        loop, graph = self.loop, self.graph
        with self.test():
            loop.predicate = _result(graph, predicate)
        with self.body():
            loop.body.results = [_result(graph, tensor) for tensor in results]
        types = [param.dtype for param in loop.params] + [dtypes.int32]
        loop.op = op = graph.add_op(While(), "While", self.starts, {}, graph.free_name(loop.name), types)
        op.construct = loop
        op.outputs[-1].dims = ()
        for output, param, result in zip(op.outputs, loop.params, loop.body.results):
            output.dims, output.element = param.dims, _refined(param.element, result.element)
            if result.variable_op is param.variable_op:
                output.variable_op = param.variable_op
            elif param.variable_op is not None:
                _refuse_writes_through(param)
        return list(op.outputs)


def passed_on(value: Any, name: str | None = None) -> Tensor:
    """An Identity of our own making, which a user's `gradient_override_map` for that type must not touch."""
    tensor = raw.Identity(value, name=name)
    tensor.op.gradient_override = None
    return tensor


def _result(graph: Graph, tensor: Tensor) -> Tensor:
    """A block's result. A variable is read here, so that the read has an op and a place in the order."""
    tensor = graph.visible(tensor)
    if not tensor.is_live:
        return tensor
    value = passed_on(tensor)
    value.variable_op = tensor.variable_op
    return value


def _refuse_writes_through(param: Tensor) -> None:
    """A carry that only starts as a variable is a plain value, so nothing may have assigned to it."""
    pending = [param]
    while pending:
        tensor = pending.pop()
        for op in tensor.consumers():
            if any(op.inputs[position] is tensor for position in op.definition.spec.refs):
                raise ValueError(
                    f"'{op.name}', created at {op.where}, assigns to a loop variable that stands for "
                    f"'{param.variable_op.name}' only in the first iteration. Return the assign's "
                    "result for that loop variable, or assign to the variable itself."
                )
            if isinstance(op.construct, Loop):
                pending += [inner for inner, start in zip(op.construct.params, op.inputs) if start is tensor]
        tensor.variable_op = None


def _refined(old: Element | None, new: Element | None) -> Element | None:
    """A list often learns its items' shape from the first write, inside the loop."""
    return new if old is None or old.dims is None else old


class BranchBuilder:
    """Builds an If in the current block: build in `arm(True)` and `arm(False)`, then `finish`."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph = graph
        self.branch = Branch(graph.building.block, name.rstrip("/"))

    def arm(self, taken_when: bool) -> AbstractContextManager[None]:
        return self.graph.inside(self.branch.blocks[not taken_when])

    def finish(self, predicate: Tensor, if_true: Sequence[Tensor], if_false: Sequence[Tensor]) -> Operation:
        branch, graph = self.branch, self.graph
        for block, results in zip(branch.blocks, (if_true, if_false)):
            with graph.inside(block):
                block.results = [_result(graph, tensor) for tensor in results]
        types = [tensor.dtype.base_dtype for tensor in if_true]
        branch.op = op = graph.add_op(If(), "If", [predicate], {}, graph.free_name(branch.name), types)
        op.construct = branch
        for output, a, b in zip(op.outputs, branch.blocks[0].results, branch.blocks[1].results):
            output.dims, output.element = shapes.widen(a.dims, b.dims), _refined(a.element, b.element)
            if a.variable_op is b.variable_op:
                output.variable_op = a.variable_op
        return op
