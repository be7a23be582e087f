"""`control_flow_ops.switch` and `merge`, for scripts that call them directly.

A switch's output is its input behind a check of the predicate. A merge first moves everything that depends on such
checks into branches, and then picks the input whose checks hold.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from eddyflow.graph import Block, Composite, Graph, Operation, Role, Tensor, dtypes, edges, name_scope
from eddyflow.ops import constant, convert, raw, zeros_like
from eddyflow.ops.core.control import BranchBuilder

Guard = frozenset[tuple[Tensor, bool]]  # The predicates, and their values, under which an op runs.
_TESTS = {"Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual", "LogicalAnd", "LogicalOr", "LogicalNot"}


def _guards(graph: Graph) -> dict[Operation, Guard]:
    return graph.extras.setdefault(_guards, {})


def _expression(tensor: Tensor) -> Any:
    """A key that is equal for two copies of one test."""
    op = tensor.op
    if op.definition.role is Role.CONSTANT:
        return tensor.dtype, tensor.dims, repr(op.attrs["value"].tolist())
    if op.type in _TESTS and not op.control_inputs and not any(each.is_live for each in op.inputs):
        return op.type, *map(_expression, op.inputs)
    return tensor


def switch(data: Any, pred: Any, dtype: Any = None, name: str | None = None) -> tuple[Any, Any]:
    """`data` if `pred` is false, and `data` if it is true. Using the other one outside a `merge` is an error."""
    if isinstance(data, Composite):
        if_false, if_true = zip(*(switch(part, pred, name=name) for part in data._components()))
        return data._with_components(list(if_false)), data._with_components(list(if_true))
    with name_scope(name, "Switch", [data, pred]) as scope:
        data, pred = convert(data, dtype), convert(pred, dtypes.bool)
        graph = data.graph
        pred, sides = graph.visible(pred), []
        # Switches that each build the same test must end up in one branch.
        seen = graph.extras.setdefault(switch, {})
        pred = seen.setdefault((graph.building.block, pred.op.block, _expression(pred)), pred)
        for taken in (False, True):
            check = raw.Assert(raw.Equal(pred, taken), [f"The {taken} output of '{scope[:-1]}' has no value"])
            _learn_guards(graph.building.block)
            _guards(graph)[check] |= {(pred, taken)}
            with graph.control_dependencies([check]):
                sides.append(raw.Identity(data, name=str(taken).lower()))
            sides[-1].variable_op = data.variable_op
            sides[-1].op.gradient_override = partial(_gradient_of_side, pred, taken)
        return sides[0], sides[1]


def _gradient_of_side(pred: Tensor, taken: bool, op: Operation, grad: Tensor) -> Tensor:
    """The output that has no value passes no gradient on."""
    del op  # The gradient has its shape already.
    return raw.SelectV2(raw.Equal(pred, taken), grad, zeros_like(grad))


def merge(inputs: Sequence[Any], name: str | None = None) -> tuple[Tensor, Tensor]:
    """The first of `inputs` that has a value, and its position."""
    if not inputs or any(value is None for value in inputs):
        raise ValueError(f"merge needs at least one input, and none may be None: {inputs}")
    if all(isinstance(value, Composite) for value in inputs):
        merged = [merge(parts, name) for parts in zip(*(value._components() for value in inputs), strict=True)]
        return inputs[0]._with_components([part for part, _ in merged]), merged[0][1]
    with name_scope(name, "Merge", inputs) as scope:
        tensors = [convert(value) for value in inputs]
        if len({tensor.dtype.base_dtype for tensor in tensors}) > 1:
            raise TypeError(f"The inputs of merge must have one type: {tensors}")
        graph, block = tensors[0].graph, tensors[0].graph.building.block
        known = _learn_guards(block)
        guards = [known.get(tensor.op, frozenset()) for tensor in tensors]
        common = frozenset.intersection(*guards)
        _enclose(graph, block, frozenset.union(*guards) - common, common)
        first = len(block.ops)
        results = _first_alive(graph, list(enumerate(tensors)), [guard - common for guard in guards])
        results = raw.IdentityN(results, name=scope)
        known.update({op: common for op in block.ops[first:] if op.definition.role is not Role.TAPE})
        return results[0], results[1]


def _learn_guards(block: Block) -> dict[Operation, Guard]:
    known = _guards(block.ops[0].graph) if block.ops else {}
    for op in block.ops:
        if op not in known:
            sources = [*op.control_inputs, *(tensor.op for tensor in op.inputs), *edges.sources_of(op)]
            known[op] = frozenset().union(*(known.get(source, ()) for source in sources))
    return known


def _in_order(guard: Guard) -> list[tuple[Tensor, bool]]:
    return sorted(guard, key=lambda condition: (condition[0].op._id, condition[0].value_index, condition[1]))


def _enclose(graph: Graph, block: Block, conditions: Guard, outer: Guard) -> None:
    """Move the ops of `block` that need one of `conditions` into an If on its predicate."""
    known = _guards(graph)

    def needs(op: Operation, condition: tuple[Tensor, bool]) -> bool:
        return condition in known.get(op.attrs["construct"].op if op.definition.role is Role.TAPE else op, ())

    for predicate in dict.fromkeys(predicate for predicate, _ in _in_order(conditions)):
        arms = [[op for op in block.ops if needs(op, (predicate, taken))] for taken in (True, False)]
        moved = {*arms[0], *arms[1]}
        if not moved:
            continue
        staying = [op for op in block.ops if op not in moved]
        if len(moved) < sum(map(len, arms)) or any(moved.intersection(edges.sources_of(op)) for op in staying):
            raise NotImplementedError(f"The switches on '{predicate.name}' do not nest as branches do. Use tf.cond.")
        with graph.inside(block):
            builder = BranchBuilder(graph, graph.unique_name("guarded"))
            builder.branch.fetchable = True
            block.ops[:] = staying
            for arm, ops, taken in zip(builder.branch.blocks, arms, (True, False)):
                _move(ops, arm)
                _enclose(graph, arm, conditions - {(predicate, True), (predicate, False)}, outer | {(predicate, taken)})
            known[builder.finish(predicate, [], [])] = outer
        graph.edits += 1


def _move(ops: list[Operation], block: Block) -> None:
    block.ops += ops
    for op in ops:
        op.block = block
        if op.construct is not None:
            op.construct.parent = block
            for inner in op.construct.blocks:
                inner.parent = inner.parent if inner.parent.owner is op.construct else block
    for op in block.all_ops():
        for inner in op.construct.blocks if op.construct is not None else ():
            inner.depth = inner.parent.depth + 1


def _first_alive(graph: Graph, inputs: list[tuple[int, Tensor]], guards: list[Guard]) -> list[Tensor]:
    if len(inputs) == 1 or not guards[0]:
        return [graph.visible(inputs[0][1]), constant(inputs[0][0])]
    predicate, builder, results = _in_order(guards[0])[0][0], BranchBuilder(graph, graph.unique_name("pick")), []
    for taken in (True, False):
        alive = [i for i, guard in enumerate(guards) if (predicate, not taken) not in guard] or [0]
        with builder.arm(taken):
            results.append(
                _first_alive(graph, [inputs[i] for i in alive], [guards[i] - {(predicate, taken)} for i in alive])
            )
    return builder.finish(predicate, *results).outputs
