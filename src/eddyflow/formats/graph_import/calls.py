"""Nodes that call functions: While, If, Case and plain calls. The functions are inlined."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from eddyflow.formats import limits, protos
from eddyflow.formats.graph_import.source import Node, Source
from eddyflow.graph import Construct, Graph, Operation, Tensor, dtypes, shapes
from eddyflow.ops import cast, raw
from eddyflow.ops.core.control import BranchBuilder, LoopBuilder

if TYPE_CHECKING:
    from eddyflow.formats.graph_import.builder import Builder


def add(builder: Builder, node: Node, inputs: list[Tensor]) -> None:
    _BUILDERS.get(node.type, _call)(builder, node, inputs)


def _call(builder: Builder, node: Node, inputs: list[Tensor]) -> None:
    direct = protos.NameAttrList(name=node.type, attr=dict(node.proto.attr))
    results, effects = builder.shared.call(
        node.attr("f") if node.type in TYPES else direct,
        inputs,
        node,
        builder.names[node.name],
        builder.graph.building.controls,
    )
    with builder.graph.control_dependencies(effects):
        builder.named(node, results)
    _keep_handles(builder, node, results, effects)


def _keep_handles(builder: Builder, node: Node, values: Sequence[Tensor], waits: list[Operation]) -> None:
    """An output that is a variable's handle is that variable, and not a copy of its value."""
    for index, (dtype, value) in enumerate(zip(builder.shared.library.types(node, outputs=True) or [], values)):
        if dtype is dtypes.resource and value.is_live:
            builder.values[node.name, index], builder.waits[node.name] = value, waits


@contextmanager
def _or_nothing(graph: Graph, construct: Construct) -> Iterator[None]:
    """Leave no half-built construct behind."""
    try:
        yield
    except Exception:
        for block in construct.blocks:
            graph.discard(block)
        raise


def _checked(results: Sequence[Tensor], like: Sequence[Tensor]) -> None:
    if [tensor.dtype.base_dtype for tensor in results] != [tensor.dtype.base_dtype for tensor in like]:
        raise TypeError("its functions' results do not have the right types")


def _truth(value: Tensor) -> Tensor:
    if value.dims not in ((), None):
        return raw.Size(value) > 0
    return cast(value, dtypes.bool)


def _after(graph: Graph, effects: list[Operation], results: list[Tensor]) -> list[Tensor]:
    with graph.control_dependencies(effects):
        return [raw.Identity(tensor) for tensor in results] if effects else results


def _unchanged(builder: Builder, target: Any) -> list[bool]:
    """For each argument of a loop's body, whether it is returned as it came."""
    library = builder.shared.library
    function = library.functions[target.name]
    source, results = Source.of_function(function, target.attr, library)

    def origin(name: str) -> str:
        for _ in source.nodes:
            node = source.nodes.get(name)
            if node is None or node.type != "Identity" or (node.controls and not node.passes_handle):
                break
            name = node.inputs[0][0]
        return name

    return [origin(name) == arg.name for (name, _), arg in zip(results, function.signature.input_arg, strict=True)]


def _while(builder: Builder, node: Node, inputs: list[Tensor]) -> None:
    graph, name, call = builder.graph, builder.names[node.name], builder.shared.call
    unchanged = _unchanged(builder, node.attr("body"))
    declared = node.attr("output_shapes", []) or [None] * len(inputs)
    inputs = [graph.visible(tensor) for tensor in inputs]
    loop = LoopBuilder(graph, name)
    with _or_nothing(graph, loop.loop):
        params = [
            loop.carry(start, start.dims if same else dims if shapes.compatible(dims, start.dims) else None)
            for start, same, dims in zip(inputs, unchanged, declared, strict=True)
        ]
        arguments = [start if same else param for start, same, param in zip(inputs, unchanged, params)]
        with loop.test():
            (more,), effects = call(node.attr("cond"), arguments, node, name)
            (more,) = _after(graph, effects, [_truth(more)])
        with loop.body():
            results, body_effects = call(node.attr("body"), arguments, node, name)
            results = [
                param if same else _after(graph, body_effects, [result])[0]
                for param, same, result in zip(params, unchanged, results)
            ]
        _checked(results, params)
        for param, same in zip(params, unchanged):
            param.variable_op = param.variable_op if same else None
        op = loop.finish(more, results)[0].op
    builder.bind(node, op)
    builder.ops[node.name] += body_effects
    _keep_handles(
        builder,
        node,
        [start if same else out for start, same, out in zip(inputs, unchanged, op.outputs)],
        [op, *body_effects],
    )


def _branch(builder: Builder, node: Node, inputs: list[Tensor]) -> None:
    graph, name = builder.graph, builder.names[node.name]
    selector, *arguments = [graph.visible(tensor) for tensor in inputs]
    is_case = node.type.endswith("Case")
    targets = node.attr("branches") if is_case else [node.attr("then_branch"), node.attr("else_branch")]
    if not 2 <= len(targets) <= limits.BLOCK_DEPTH:
        raise ValueError(f"it must have from 2 to {limits.BLOCK_DEPTH} branches")
    all_effects: list[Operation] = []

    def call(position: int) -> list[Tensor]:
        results, effects = builder.shared.call(targets[position], arguments, node, name)
        all_effects.extend(effects)
        return _after(graph, effects, results)

    def choose(position: int, label: str) -> Operation:
        """The branch at `position` or a later one. The last is also taken for any index that names none."""
        predicate = raw.Equal(selector, position) if is_case else _truth(selector)
        branch = BranchBuilder(graph, label)
        branch.branch.fetchable = True
        with _or_nothing(graph, branch.branch):
            with branch.arm(True):
                first = call(position)
            with branch.arm(False):
                is_last = position + 2 == len(targets)
                second = call(position + 1) if is_last else choose(position + 1, graph.unique_name("case")).outputs
            _checked(first, second)
            return branch.finish(predicate, first, second)

    builder.bind(node, choose(0, name))
    builder.ops[node.name] += all_effects


_BUILDERS = {
    **dict.fromkeys(["While", "StatelessWhile"], _while),
    **dict.fromkeys(["If", "StatelessIf", "Case", "StatelessCase"], _branch),
}
TYPES = {*_BUILDERS, "PartitionedCall", "StatefulPartitionedCall"}
