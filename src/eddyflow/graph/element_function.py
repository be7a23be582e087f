"""A function that a dataset applies to its elements, as the attribute of a dataset op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

from eddyflow.graph.definition import Role
from eddyflow.graph.dtypes import DType
from eddyflow.graph.function import Function, tracing
from eddyflow.graph.graph import Graph
from eddyflow.graph.shapes import Dims
from eddyflow.graph.tensor import Operation, Tensor


class ElementFunction(Function):
    """Its ops lie in the graph's root block, after placeholders that stand for its arguments."""

    @cached_property
    def captured(self) -> list[Tensor]:
        """The tensors whose values are fixed when the dataset op runs. Variables are read at each call instead."""
        return [
            tensor for tensor in self.captures if tensor.op.definition.role is not Role.CONSTANT and not tensor.is_live
        ]

    @cached_property
    def targets(self) -> list[Operation]:
        """The checks, prints and writes that no result needs, and that run all the same."""
        return [op for op in self.ops if op.definition.effect and not any(each.consumers() for each in op.outputs)]


def trace_elements(
    graph: Graph, arguments: Sequence[tuple[DType, Dims]], build: Callable[[list[Tensor]], Sequence[Tensor]]
) -> ElementFunction:
    """Call `build` on placeholders of the given types and shapes. It returns the function's results."""
    with graph.init_scope():
        params = [
            graph.create_op("Placeholder", [], name=f"args_{number}", attrs={"dtype": dtype, "shape": dims}).outputs[0]
            for number, (dtype, dims) in enumerate(arguments)
        ]
        graph.extras.setdefault(ElementFunction, set()).update(param.op for param in params)
        with tracing(graph) as trace:
            results = build(params)
    graph.extras[ElementFunction].update(trace.built)
    return ElementFunction(trace, params, results)


def traced_ops(graph: Graph) -> set[Operation]:
    """The placeholders and the ops of all of a graph's element functions."""
    return graph.extras.get(ElementFunction, set())


def functions_of(op: Operation) -> dict[str, ElementFunction]:
    return {name: value for name, value in op.attrs.items() if isinstance(value, ElementFunction)}
