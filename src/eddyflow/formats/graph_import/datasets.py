"""Dataset ops whose attributes are functions. Each function is inlined on placeholders, as if it had been traced."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from eddyflow.formats.graph_import.source import Node
from eddyflow.graph import Dims, DType, Op, Tensor, as_dtype
from eddyflow.graph.element_function import ElementFunction, trace_elements
from eddyflow.ops import raw

if TYPE_CHECKING:
    from eddyflow.formats.graph_import.builder import Builder

_TAKE_ELEMENTS = ("predicate", "f", "key_func")  # Functions whose last arguments before the captures are an element.


def with_functions(
    builder: Builder, node: Node, found: Op, attrs: dict[str, Any], inputs: list[Tensor]
) -> list[Tensor]:
    """Put ElementFunctions into `attrs`. Returns the op's inputs, with the tensors that those capture."""
    by_argument = _by_argument(found, attrs, inputs)
    for attr, argument in found.functions.items():
        if attr in attrs:
            element_dims = _element_dims(inputs[0]) if attr in _TAKE_ELEMENTS else []
            attrs[attr] = _traced(builder, node, attrs[attr], by_argument.get(argument, []), element_dims)
            by_argument[argument] = attrs[attr].captured
    for arg in found.spec.inputs:
        if arg.type_list_attr:
            attrs[arg.type_list_attr] = [tensor.dtype for tensor in by_argument[arg.name]]
    return [tensor for arg in found.spec.inputs for tensor in by_argument[arg.name]]


def _by_argument(found: Op, attrs: dict[str, Any], inputs: list[Tensor]) -> dict[str, list[Tensor]]:
    # An empty list may have been stripped from the attributes.
    lists: dict[str, Any] = {arg.type_list_attr: [] for arg in found.spec.inputs}
    counts = {arg.name: len(arg.dtypes({**lists, **attrs})) for arg in found.spec.inputs}
    if sum(counts.values()) != len(inputs):
        raise ValueError("its inputs do not fit its attributes")
    remaining = iter(inputs)
    return {name: [next(remaining) for _ in range(count)] for name, count in counts.items()}


def _element_dims(dataset: Tensor) -> list[Dims]:
    return dataset.op.attrs.get("output_shapes", [])


def _traced(builder: Builder, node: Node, target: Any, captured: list[Tensor], dims: list[Dims]) -> ElementFunction:
    shared, graph = builder.shared, builder.graph
    types: list[DType] = [as_dtype(arg.type) for arg in shared.library.functions[target.name].signature.input_arg]
    types = types[: len(types) - len(captured)]
    known: list[Dims] = [*[None] * len(types), *dims][len(dims) :]
    scope = graph.unique_name(f"{builder.names[node.name]}_function")

    def build(params: list[Tensor]) -> list[Tensor]:
        results, effects = shared.call(target, [*params, *captured], node, scope)
        with graph.control_dependencies(effects):
            return [raw.Identity(each) for each in results] if effects else results

    with graph.name_scope(f"{scope}/"):
        return trace_elements(graph, list(zip(types, known)), build)
