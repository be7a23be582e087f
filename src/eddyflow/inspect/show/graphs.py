"""Describing a meta graph: its signatures, inputs, outputs, variables and loops, and the ops that we lack."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from google.protobuf.message import DecodeError

from eddyflow.api.saving import saved_models
from eddyflow.formats import protos
from eddyflow.formats.graph_import import import_graph
from eddyflow.formats.nodes import split_input
from eddyflow.graph import Graph, Loop, Operation, Role, Tensor, as_dtype, definition, shapes
from eddyflow.inspect import interface
from eddyflow.inspect.outline import Signatures
from eddyflow.inspect.show.report import Report
from eddyflow.inspect.show.variables import Variable, add_variables
from eddyflow.inspect.targets import counted


def add_meta_graph(report: Report, meta_graph: Any, variables: bool = True) -> None:
    for key, signature in sorted(meta_graph.signature_def.items()):
        report.add(
            f"Signature {key} ({signature.method_name})" if signature.method_name else f"Signature {key}",
            [
                [side, name, info.name or "(sparse)", _type_name(info.dtype), _shape_text(info)]
                for side, name, info in _entries(signature)
            ],
        )
    assets = saved_models.assets_of(meta_graph)
    report.add_if_any("Assets", [[asset.filename, asset.tensor_info.name] for asset in assets])
    graph, nodes = Graph(), meta_graph.graph_def.node
    unbound = {name for node in nodes for name, _ in map(split_input, node.input) if name.startswith("$unbound")}
    if unbound:
        report.add("Inputs that input_map must bind", [[name] for name in sorted(unbound)])
        return
    import_graph(graph, meta_graph.graph_def, op_list=meta_graph.meta_info_def.stripped_op_list)
    report.graphs.append((graph, _signatures(graph, meta_graph)))
    ops = graph.get_operations()
    report.add("Inputs", [[*_row(each), "optional" if each.op.inputs else ""] for each in interface.inputs(ops)])
    outputs, actions = interface.ends(ops)
    report.add("Outputs (what no other node uses)", map(_row, outputs))
    report.add_if_any("Ops to run", [[op.name, op.imported_as or op.type] for op in actions])
    if variables:
        stored = [op for op in ops if op.definition.role is Role.VARIABLE and op.outputs[0].variable_op is op]
        listed = [Variable(op.name, *_type_of(op.outputs[0]), suffix=":0") for op in stored]
        add_variables(report, listed, trainable(meta_graph))
    report.add("Loops", [_loop_row(op) for op in ops if isinstance(op.construct, Loop)])
    report.add("Unsupported ops (a run fails only if it needs one)", _unsupported_rows(ops, len(nodes)))


def trainable(meta_graph: Any) -> set[str]:
    """The names of a meta graph's trainable variables."""
    names = set()
    if "trainable_variables" in meta_graph.collection_def:
        for data in meta_graph.collection_def["trainable_variables"].bytes_list.value:
            with suppress(DecodeError):
                names.add(protos.VariableDef.FromString(data).variable_name.removesuffix(":0"))
    return names


def _entries(signature: Any) -> list[tuple[str, str, Any]]:
    sides = ("input", signature.inputs), ("output", signature.outputs)
    return [(side, name, info) for side, infos in sides for name, info in sorted(infos.items())]


def _signatures(graph: Graph, meta_graph: Any) -> Signatures:
    found = defaultdict(list)
    for key, signature in sorted(meta_graph.signature_def.items()):
        for side, name, info in _entries(signature):
            with suppress(KeyError, ValueError, TypeError):  # It may be sparse, or name an op.
                tensor = graph.get_tensor_by_name(info.name)
                found[key].append((side, name, tensor))
    return found


def _type_name(number: int) -> str:
    with suppress(TypeError):
        return as_dtype(number).name
    return "unknown"


def _shape_text(info: Any) -> str:
    return shapes.show(shapes.as_dims(info.tensor_shape))


def _type_of(tensor: Tensor) -> tuple[str, shapes.Dims]:
    return tensor.dtype.base_dtype.name, tensor.dims


def _row(tensor: Tensor) -> list[str]:
    return [tensor.name, tensor.dtype.base_dtype.name, shapes.show(tensor.dims)]


def _loop_row(op: Operation) -> list[str]:
    loop, outer = op.construct, op.block.enclosing_loop()
    body = [each for each in loop.body.all_ops() if each.imported_as and not interface.is_flow_node(each)]
    return [
        op.name,
        counted(len(loop.params), "loop variable"),
        f"{counted(len(body), 'op')} in the body",
        f"inside {outer.op.name}" if outer else "",
    ]


def _unsupported_rows(ops: Sequence[Operation], total: int) -> list[list[str]]:
    lacking = defaultdict(list)
    for op in ops:
        if isinstance(op.definition, definition.Unsupported):
            lacking[op.definition.type].append(op)
    return [
        [name, f"{len(found)} of {total} nodes", f"such as {found[0].name}", getattr(found[0].definition, "reason", "")]
        for name, found in sorted(lacking.items())
    ]
