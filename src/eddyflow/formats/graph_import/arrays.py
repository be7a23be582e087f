"""TensorArray and TensorList nodes as our list ops, which compile to native code.

An array qualifies if its flow passes from op to op as a value would: the flow then becomes the list. Others, such as
those with gradient arrays, stay mutable (see `ops/imported/run_state.py`).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from eddyflow.formats.foreign import own_op_of_function
from eddyflow.formats.graph_import.source import Node, Ref, Source
from eddyflow.graph import Dims, Element, Tensor, dtypes, shapes, static_dims, static_value
from eddyflow.ops import cast, raw
from eddyflow.ops.core import lists
from eddyflow.ops.core.control import LoopBuilder

if TYPE_CHECKING:
    from eddyflow.formats.graph_import.builder import Builder

_WRITERS = {"TensorArrayWriteV3", "TensorArrayScatterV3"}
_READERS = {"TensorArrayReadV3", "TensorArrayGatherV3", "TensorArraySizeV3", "TensorArrayConcatV3"}
_HANDLE_ROUTERS = {"Enter", "Switch", "Identity"}
_FLOW_ROUTERS = {*_HANDLE_ROUTERS, "Merge", "Exit", "NextIteration"}


def nodes_on_lists(source: Source) -> dict[Node, bool]:
    """The nodes of the arrays that qualify, and for each whether all items of its array have one static shape."""
    found = {}
    for array in source.nodes.values():
        if array.proto.op != "TensorArrayV3":
            continue
        handles, users = _spread(source, (array.name, 0), _HANDLE_ROUTERS)
        flows, takers = _spread(source, (array.name, 1), _FLOW_ROUTERS | _WRITERS)
        merges = [source.nodes[name] for name, _ in flows if source.nodes[name].type == "Merge"]
        takers |= {source.nodes[name] for name, _ in flows if source.nodes[name].type in _WRITERS}
        if (
            users == takers
            and all(set(merge.inputs) <= flows for merge in merges)
            and all(
                user.type in _WRITERS | _READERS
                and user.inputs[0] in handles
                and user.inputs[-1] in flows
                and not flows.intersection(user.inputs[:-1])
                for user in users
            )
        ):
            found.update(dict.fromkeys([array, *users], sum(user.type in _WRITERS for user in users) == 1))
    return found


def lists_go_forward(graph_def: Any) -> bool:
    """Whether all that a file does with TensorLists is to fill and read them."""
    functions = [function for function in graph_def.library.function if own_op_of_function(function) is None]
    nodes = [*graph_def.node, *(node for function in functions for node in function.node_def)]
    sums = (node.attr["T"].type for node in nodes if node.op in ("ZerosLike", "AddN") and "T" in node.attr)
    return (
        int(dtypes.variant) not in sums
        and not any(map(_may_overwrite, functions))
        and all(node.op in LIST_TYPES for node in nodes if node.op.startswith("TensorList"))
    )


def _may_overwrite(function: Any) -> bool:
    """Whether it sets an item at a constant index, as the body of a loop that keeps only its last output does."""
    constants = {node.name for node in function.node_def if node.op == "Const"}
    return any(
        index.partition(":")[0] in constants
        for node in function.node_def
        if node.op == "TensorListSetItem"
        for index in node.input[1:2]
    )


def _spread(source: Source, start: Ref, through: set[str]) -> tuple[set[Ref], set[Node]]:
    """The outputs that `start` reaches through nodes of the given types, and the other nodes that use them."""
    reached, users, pending = {start}, set(), [start]
    while pending:
        name, output = pending.pop()
        for index, user, _ in source.uses(source.nodes[name]):
            if index == output and user.type not in through:
                users.add(user)
            elif index == output:
                fresh = {(user.name, side) for side in range(2 if user.type == "Switch" else 1)} - reached
                reached |= fresh
                pending += fresh
    return reached, users


def add(builder: Builder, node: Node, inputs: list[Tensor]) -> None:
    if node.type in LIST_TYPES:
        builder.named(node, LIST_TYPES[node.type](node, *inputs))
    elif node.type == "TensorArrayV3":
        element = Element(node.attr("dtype"), node.attr("element_shape", None))
        builder.bypass(node, [raw.ListNew(inputs[0], element=element, growable=node.attr("dynamic_size", False))] * 2)
    else:
        builder.named(node, _on_array(node, inputs[-1], inputs[1:-1], builder.as_lists[node]))


def _on_array(node: Node, items: Tensor, inputs: list[Tensor], uniform: bool) -> list[Tensor]:
    match node.type:
        case "TensorArrayWriteV3":
            return [raw.ListSet(_knowing(items, inputs[1].dims if uniform else None), *inputs)]
        case "TensorArrayScatterV3":
            return [_scatter(_knowing(items, _row_dims(inputs[1]) if uniform else None), *inputs)]
        case "TensorArrayReadV3":
            return [lists.get(items, *inputs)]
        case "TensorArrayGatherV3":
            return [_gather(_knowing(items, node.attr("element_shape", None)), *inputs)]
        case "TensorArraySizeV3":
            return [raw.ListSize(items)]
    return _concat(items, node.attr("element_shape_except0", None))


def _row_dims(rows: Tensor) -> Dims:
    return None if rows.dims is None else rows.dims[1:]


def _knowing(items: Tensor, dims: Dims) -> Tensor:
    """The list, with more known about its items' shape."""
    merged = shapes.merge(items.element.dims, dims)
    if merged != items.element.dims:
        items = raw.Identity(items)
        items.element = Element(items.element.dtype, merged)
    return items


def _plain(tensor: Tensor) -> Tensor:
    while tensor.op.type == "Identity":
        tensor = tensor.op.inputs[0]
    return tensor


def _count_up_to(indices: Tensor) -> Any:
    """`n`, as a tensor or a number, if `indices` are known to be 0, 1, ..., n - 1. Otherwise None."""
    op, value = _plain(indices).op, static_value(indices)
    if op.type == "Range" and static_value(op.inputs[0]) == 0 and static_value(op.inputs[2]) == 1:
        return _plain(op.inputs[1])
    return len(value) if value is not None and np.array_equal(value, np.arange(value.size)) else None


def _repeat(count: Any, items: Tensor, step: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """`items = step(i, items)` for each `i` below `count`."""
    loop = LoopBuilder(items.graph, items.graph.unique_name("each"))
    carried = loop.carry(items)
    with loop.test():
        more = loop.index < count
    with loop.body():
        result = step(loop.index, carried)
    return loop.finish(more, [result])[0]


def _scatter(items: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
    if _count_up_to(indices) is not None:
        return raw.ListUnstack(items, rows)
    return _repeat(
        raw.Size(indices), items, lambda i, items: raw.ListSet(items, raw.ReadRow(indices, i), raw.ReadRow(rows, i))
    )


def _picked(items: Tensor, count: Any, index_at: Callable[[Tensor], Tensor]) -> Tensor:
    empty = raw.ListNew(count, element=items.element, growable=True)
    return _repeat(count, empty, lambda i, result: raw.ListSet(result, i, lists.get(items, index_at(i))))


def _gather(items: Tensor, indices: Tensor) -> Tensor:
    count = _count_up_to(indices)
    if not (isinstance(count, Tensor) and count.op.type == "ListSize" and _plain(count.op.inputs[0]) is _plain(items)):
        items = _picked(items, raw.Size(indices), lambda i: raw.ReadRow(indices, i))
    return lists.stack(items, shapes.element_count(indices.dims))


def _concat(items: Tensor, row_dims: Dims) -> list[Tensor]:
    joined, lengths = raw.ListConcat(items, [size or 0 for size in row_dims or ()], dtype=items.element.dtype)
    return [joined, cast(lengths, dtypes.int64)]


def _given_dims(shape: Tensor) -> Dims:
    """An `element_shape` input, in which a scalar -1 means any shape."""
    return static_dims(shape) if shape.rank == 1 else None


def _new(node: Node, shape: Tensor, size: Any) -> Tensor:
    return raw.ListNew(size, element=Element(node.attr("element_dtype"), _given_dims(shape)), growable=True)


LIST_TYPES: dict[str, Callable[..., list[Tensor]]] = {
    "EmptyTensorList": lambda node, shape, limit: [_new(node, shape, 0)],
    "TensorListReserve": lambda node, shape, size: [_new(node, shape, size)],
    "TensorListFromTensor": lambda node, rows, shape: [raw.ListUnstack(_new(node, shape, 0), rows)],
    "TensorListLength": lambda node, items: [raw.ListSize(items)],
    "TensorListGetItem": lambda node, items, index, shape: [lists.get(_knowing(items, _given_dims(shape)), index)],
    "TensorListSetItem": lambda node, items, index, item: [raw.ListSet(items, index, item)],
    "TensorListPushBack": lambda node, items, item: [raw.ListSet(items, raw.ListSize(items), item)],
    "TensorListStack": lambda node, items, shape: [lists.stack(_knowing(items, _given_dims(shape)))],
    "TensorListGather": lambda node, items, indices, shape: [_gather(_knowing(items, _given_dims(shape)), indices)],
    "TensorListScatterIntoExistingList": lambda node, items, rows, indices: [_scatter(items, indices, rows)],
    "TensorListConcatV2": lambda node, items, shape, leading: _concat(items, (_given_dims(shape) or ())[1:]),
}
