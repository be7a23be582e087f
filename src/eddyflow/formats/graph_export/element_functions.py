"""Which ops belong to a dataset's functions, and so go into the graph's library and not among its nodes."""

from __future__ import annotations

from eddyflow.graph import Graph, Operation, dtypes
from eddyflow.graph.clone import inner_ops, producers
from eddyflow.graph.element_function import ElementFunction, traced_ops


def ops_of_functions(graph: Graph) -> set[Operation]:
    """Those that were traced and that nothing outside a function has come to use."""
    traced = traced_ops(graph)
    if not traced:
        return set()
    hidden = traced.union(*map(inner_ops, traced))
    users = [op for op in graph.root.ops if op not in hidden]
    for op in users:
        for used in (*producers(op, ()), *op.control_inputs):
            if used in hidden:
                hidden.remove(used)
                users.append(used)
    return hidden


def body_of(function: ElementFunction, may_capture: bool) -> list[Operation] | None:
    """The ops that a FunctionDef of `function` holds, in order.

    One that may not capture holds everything upstream too. If that has state, there is no such FunctionDef.
    """
    own = set(function.ops)
    body = list(dict.fromkeys([*(tensor.op for tensor in function.results), *function.targets]))
    body = [op for op in body if op in own or op.type == "Const" or not may_capture]
    seen = set(body)
    for op in body:
        if not may_capture and any(tensor.is_live or tensor.dtype is dtypes.resource for tensor in op.outputs):
            return None
        nested = [each for value in op.attrs.values() if isinstance(value, ElementFunction) for each in value.captures]
        waited = [first for each in (op, *inner_ops(op)) for first in each.control_inputs]
        if not may_capture and any(tensor.is_live for tensor in nested):
            return None
        for used in (*producers(op, ()), *waited):
            is_inside = used in own or used.type == "Const" or not may_capture
            if is_inside and used not in seen and used.block is op.graph.root:
                seen.add(used)
                body.append(used)
    return sorted(body, key=lambda op: op._id)
