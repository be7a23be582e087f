"""Writing scopes as an ONNX model, without the nodes that no output needs."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Hashable, Iterable
from contextlib import ExitStack
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import helper, numpy_helper

import eddyflow
from eddyflow.exporting.onnx.arrays import key_of
from eddyflow.exporting.onnx.graph import Node, Scope, Value
from eddyflow.formats import atomic

_OPSETS = {"": 18, "ai.onnx.ml": 2}
_IR_VERSION = 8
_MAX_INLINE_BYTES = 2**31 - 2**26  # A protobuf must stay below 2 GiB, and the nodes need room too.
_MIN_EXTERNAL_BYTES = 1024
_ALIGNMENT = 2**16  # So that a runtime can map each tensor into memory.


def write_model(root: Scope, path: str) -> None:
    """Weights over 2 GB go to the file `path + ".data"`. A failure leaves neither file."""
    writer = _Writer(root)
    graph = writer.graph(root, "main")
    model = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid(domain, _OPSETS[domain]) for domain in sorted(writer.domains)],
        ir_version=_IR_VERSION,
        producer_name="eddyflow",
        producer_version=eddyflow.__version__,
    )
    is_large = sum(array.nbytes for array in writer.constants.values()) > _MAX_INLINE_BYTES
    with ExitStack() as stack:
        file = stack.enter_context(atomic.replacing(path))
        data = stack.enter_context(atomic.replacing(path + ".data")) if is_large else None
        for name, array in writer.constants.items():
            if data is None or array.nbytes < _MIN_EXTERNAL_BYTES or array.dtype.kind == "O":
                model.graph.initializer.append(numpy_helper.from_array(array, name))
            else:
                model.graph.initializer.append(_external(name, array, data, os.path.basename(path) + ".data"))
        file.write(model.SerializeToString())


def _external(name: str, array: np.ndarray, file: BinaryIO, location: str) -> onnx.TensorProto:
    offset = file.seek(-(-file.tell() // _ALIGNMENT) * _ALIGNMENT)
    file.write(np.ascontiguousarray(array).data)
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = onnx.TensorProto(name=name, dims=array.shape, data_type=kind, data_location=onnx.TensorProto.EXTERNAL)
    for key, value in {"location": location, "offset": offset, "length": array.nbytes}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


class _Writer:
    def __init__(self, root: Scope) -> None:
        self.constants: dict[str, np.ndarray] = {}
        self.domains = {""}
        self._names: dict[Hashable, str] = {key_of(value): value.name for value in (*root.inputs, *root.outputs)}
        self._taken = Counter(self._names.values())
        self._root, self._live = root, _needed_nodes(root.outputs)

    def _fresh(self, wanted: str) -> str:
        name = wanted
        while self._taken[name]:
            name = f"{wanted}_{self._taken[wanted]}"
            self._taken[wanted] += 1
        self._taken[name] += 1
        return name

    def _name(self, value: Value | None) -> str:
        if value is None:
            return ""
        key = key_of(value)
        if key not in self._names:
            if value.const is not None:
                self._names[key] = self._fresh(value.name or "constant")
                self.constants[self._names[key]] = value.const
            else:
                self._names[key] = self._fresh("carry" if value.node is None else value.node.source)
        return self._names[key]

    def _described(self, value: Value, names_sizes: bool = False) -> onnx.ValueInfoProto:
        name, kind = self._name(value), helper.np_dtype_to_tensor_dtype(value.dtype)
        if value.is_sequence:
            return helper.make_tensor_sequence_value_info(name, kind, None)
        # Each open size has a name of its own, since a runtime may assume that sizes of one name are equal.
        dims = [f"{name}_size{axis}" if size is None and names_sizes else size for axis, size in enumerate(value.dims)]
        return helper.make_tensor_value_info(name, kind, dims)

    def graph(self, scope: Scope, name: str) -> onnx.GraphProto:
        inputs = [self._described(value, names_sizes=scope is self._root) for value in scope.inputs]
        nodes = [self._node(node) for node in scope.nodes if node in self._live]
        return helper.make_graph(nodes, name, inputs, [self._described(value) for value in scope.outputs])

    def _node(self, node: Node) -> onnx.NodeProto:
        inputs, outputs = list(map(self._name, node.inputs)), list(map(self._name, node.outputs))
        attrs: dict[str, Any] = {
            key: self.graph(value, f"{outputs[0]}/{key}") if isinstance(value, Scope) else value
            for key, value in node.attrs.items()
        }
        self.domains.add(str(node.attrs.get("domain", "")))
        return helper.make_node(node.op_type, inputs, outputs, outputs[0], **attrs)


def _needed_nodes(outputs: Iterable[Value]) -> set[Node]:
    live: set[Node] = set()
    pending: list[Value | None] = list(outputs)
    while pending:
        value = pending.pop()
        if value is not None and value.node is not None and value.node not in live:
            live.add(value.node)
            pending += value.node.inputs
            pending += [out for each in value.node.attrs.values() if isinstance(each, Scope) for out in each.outputs]
    return live
