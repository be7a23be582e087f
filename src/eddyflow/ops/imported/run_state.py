"""The mutable arrays and stacks of imported graphs, which TensorFlow's gradient loops rely on.

Each lives for one run, in its handle. Our own TensorArrays and tapes are values instead (see `lists.py`).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eddyflow.graph import Dims, DType, Op, Operation, Tensor, Value, register, shapes
from eddyflow.ops.build import raw
from eddyflow.ops.core import lists

_FLOW = np.zeros((), np.float32)  # A token whose only job is to order the ops on an array.


@dataclass(eq=False)
class MutableArray:
    dtype: DType
    size: int
    growable: bool
    dims: Dims
    forward: MutableArray | None = None  # In a gradient array, writes add up and a hole is zeros like the forward item.
    items: dict[int, np.ndarray] = field(default_factory=dict)
    gradients: dict[str, MutableArray] = field(default_factory=dict)

    def write(self, index: int, value: np.ndarray) -> None:
        if index < 0 or (index >= self.size and not self.growable):
            raise ValueError(lists.BAD_WRITE.format(index, self.size))
        if index in self.items and self.forward is None:
            raise ValueError(lists.WRITTEN_TWICE.format(index))
        self.size = max(self.size, index + 1)
        self.items[index] = np.array(self.items[index] + value if index in self.items else value, self.dtype.numpy)

    def read(self, index: int, dims: Dims = None) -> np.ndarray:
        if index in self.items:
            return self.items[index]
        if self.forward is not None:
            return np.zeros_like(self.forward.read(index, dims))
        if not 0 <= index < self.size:
            raise ValueError(lists.BAD_READ.format(index, self.size))
        shape = next(filter(shapes.is_known, [self.dims, dims, *(item.shape for item in self.items.values())]), None)
        if shape is None:
            raise ValueError(lists.UNWRITTEN.format(index))
        return np.zeros(shape, self.dtype.numpy)


class Stateful(Op):
    effect = True
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return ()


@register
class TensorArrayV3(Stateful):
    signature = "size: int32 -> handle: resource, flow: float32"
    attrs = """dtype: type; element_shape: shape = None; dynamic_size: bool = False; clear_after_read: bool = True;
        identical_element_shapes: bool = False; tensor_array_name: string = ''"""

    def kernel(self, op: Operation, size: Value) -> Any:
        if size < 0:
            raise ValueError(lists.NEGATIVE_SIZE.format(size))
        return MutableArray(op.attrs["dtype"], int(size), op.attrs["dynamic_size"], op.attrs["element_shape"]), _FLOW


@register
class TensorArrayGradV3(Stateful):
    """The array that gathers another's gradient. Each call of `tf.gradients` names one by its `source`."""

    signature = "handle: resource, flow_in: float32 -> grad_handle: resource, flow_out: float32"
    attrs = "source: string"

    def kernel(self, op: Operation, array: MutableArray, flow: Value) -> Any:
        empty = MutableArray(array.dtype, array.size, True, array.dims, array)
        return array.gradients.setdefault(op.attrs["source"], empty), _FLOW


def _gradient_array(op: Operation, flow: Tensor) -> list[Tensor]:
    scopes = op.graph.get_name_scope().split("/")
    last = max((i for i, scope in enumerate(scopes) if scope.startswith("gradients")), default=0)
    # The suffix sets our source apart from those in the file, whose scope may have had the same name.
    return raw.TensorArrayGradV3(op.inputs[0], flow, source="/".join([*scopes[: last + 1], "added"]))


class Reads(Stateful):
    differentiable = True
    inverse = ""

    def shape(self, op: Operation) -> Dims:
        return None

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        handle, flow = _gradient_array(op, op.inputs[2])
        return None, None, getattr(raw, self.inverse)(handle, op.inputs[1], grad, flow)


class Writes(Stateful):
    differentiable = True
    inverse = ""

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        handle, flow = _gradient_array(op, grad + op.outputs[0])
        value = getattr(raw, self.inverse)(handle, op.inputs[1], flow, dtype=op.attrs["T"])
        value.set_shape(op.inputs[2].dims)
        return None, None, value, grad


@register
class TensorArrayReadV3(Reads):
    signature = "handle: resource, index: int32, flow_in: float32 -> value: dtype"
    inverse = "TensorArrayWriteV3"

    def kernel(self, op: Operation, array: MutableArray, index: Value, flow: Value) -> Value:
        return array.read(int(index), op.outputs[0].dims)


@register
class TensorArrayWriteV3(Writes):
    signature = "handle: resource, index: int32, value: T, flow_in: float32 -> flow_out: float32"
    inverse = "TensorArrayReadV3"

    def kernel(self, op: Operation, array: MutableArray, index: Value, value: Value, flow: Value) -> Value:
        array.write(int(index), value)
        return _FLOW


@register
class TensorArrayGatherV3(Reads):
    signature = "handle: resource, indices: int32, flow_in: float32 -> value: dtype"
    attrs = "element_shape: shape = None"
    inverse = "TensorArrayScatterV3"

    def shape(self, op: Operation) -> Dims:
        dims = op.attrs["element_shape"]
        return None if dims is None else (shapes.element_count(op.inputs[1].dims), *dims)

    def kernel(self, op: Operation, array: MutableArray, indices: Value, flow: Value) -> Value:
        dims = shapes.merge(op.attrs["element_shape"], array.dims)
        if not len(indices):
            return np.zeros([0, *(size or 0 for size in dims or ())], array.dtype.numpy)
        return np.stack([array.read(index, dims) for index in indices.tolist()])


@register
class TensorArrayScatterV3(Writes):
    signature = "handle: resource, indices: int32, value: T, flow_in: float32 -> flow_out: float32"
    inverse = "TensorArrayGatherV3"

    def kernel(self, op: Operation, array: MutableArray, indices: Value, rows: Value, flow: Value) -> Value:
        for index, row in zip(indices.tolist(), rows, strict=True):
            array.write(index, row)
        return _FLOW


@register
class TensorArrayConcatV3(Reads):
    signature = "handle: resource, flow_in: float32 -> value: dtype, lengths: int64"
    attrs = "element_shape_except0: shape = None"
    takes_missing_gradients = True

    def kernel(self, op: Operation, array: MutableArray, flow: Value) -> Any:
        pieces = [array.read(index) for index in range(array.size)]
        empty = np.zeros([0, *(size or 0 for size in op.attrs["element_shape_except0"] or ())], array.dtype.numpy)
        return np.concatenate(pieces or [empty]), np.array([len(piece) for piece in pieces], np.int64)

    def gradient(self, op: Operation, grad: Tensor, unused: Any) -> Any:  # type: ignore[override]
        handle, flow = _gradient_array(op, op.inputs[1])
        return None, raw.TensorArraySplitV3(handle, grad, op.outputs[1], flow)


@register
class TensorArraySplitV3(Writes):
    signature = "handle: resource, value: T, lengths: int64, flow_in: float32 -> flow_out: float32"

    def kernel(self, op: Operation, array: MutableArray, value: Value, lengths: Value, flow: Value) -> Value:
        if lengths.sum() != len(value) or (lengths < 0).any():
            raise ValueError(f"The lengths {lengths} do not add up to the value's {len(value)} rows")
        for index, (end, length) in enumerate(zip(np.cumsum(lengths), lengths)):
            array.write(index, value[end - length : end])
        return _FLOW

    def gradient(self, op: Operation, grad: Tensor) -> Any:
        joined = raw.TensorArrayConcatV3(*_gradient_array(op, grad + op.outputs[0]), dtype=op.attrs["T"])[0]
        return None, joined, None, grad


@register
class TensorArraySizeV3(Stateful):
    signature = "handle: resource, flow_in: float32 -> size: int32"

    def kernel(self, op: Operation, array: MutableArray, flow: Value) -> Value:
        return array.size


@register
class TensorArrayCloseV3(Stateful):
    aliases = ("StackCloseV2",)
    signature = "handle: resource ->"

    def kernel(self, op: Operation, handle: Value) -> None:
        pass


@dataclass(eq=False)
class MutableStack:
    limit: int
    items: list[Value] = field(default_factory=list)


@register
class StackV2(Stateful):
    signature = "max_size: int32 -> handle: resource"
    attrs = "elem_type: type; stack_name: string = ''"

    def kernel(self, op: Operation, max_size: Value) -> Any:
        return MutableStack(int(max_size))


@register
class StackPushV2(Stateful):
    signature = "handle: resource, elem: T -> output: T"
    attrs = "swap_memory: bool = False"

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return [op.inputs[1].dims]

    def kernel(self, op: Operation, stack: MutableStack, value: Value) -> Value:
        if 0 <= stack.limit <= len(stack.items):
            raise ValueError(f"The stack overflowed its max_size of {stack.limit}")
        stack.items.append(value.copy() if isinstance(value, np.ndarray) else value)  # Its buffer may be reused.
        return value


@register
class StackPopV2(Stateful):
    signature = "handle: resource -> elem: elem_type"

    def shape(self, op: Operation) -> Dims:
        return None

    def kernel(self, op: Operation, stack: MutableStack) -> Value:
        if not stack.items:
            raise ValueError("Cannot pop from an empty stack")
        return stack.items.pop()
