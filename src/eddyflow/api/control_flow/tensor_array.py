"""`tf.TensorArray`, as a thin object around a list tensor."""

from __future__ import annotations

import copy
from typing import Any, NoReturn

from typing_extensions import override

from eddyflow.api.control_flow.loops import counted_loop
from eddyflow.graph import (
    Composite,
    Dims,
    DType,
    Element,
    Operation,
    Tensor,
    TensorShape,
    as_dtype,
    dtypes,
    name_scope,
    shapes,
    static_value,
)
from eddyflow.ops import cast, convert, raw, shape_of
from eddyflow.ops.core import lists
from eddyflow.ops.core.control import passed_on


class TensorArray(Composite):
    """A list of tensors, each written once. Every method that changes it returns the changed array."""

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Any = None,
        flow: Any = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        # The flow is the whole array, and there is one device.
        del tensor_array_name, handle, colocate_with_first_write_call
        self.dtype: DType = as_dtype(dtype).base_dtype
        self.dynamic_size, self._infer_shape = bool(dynamic_size), infer_shape
        # Shared with the arrays that follow from this one, which all learn the shape from the first write.
        self._dims: list[Dims] = [shapes.as_dims(element_shape)]
        self._marks: Tensor | None = None
        self._writes: set[Operation] = set()  # Of all the arrays that follow from the same first one.
        if flow is not None:
            self.flow = flow
            self._dims[0] = shapes.merge(self._dims[0], flow.element.dims)
            return
        if size is None:
            raise ValueError("A TensorArray needs a size, unless it is made from the flow of another")
        with name_scope(name, "TensorArray", [size]) as scope:
            size = _integers(size, "size", 0)
            self.flow = raw.ListNew(
                size, element=Element(self.dtype, self._dims[0]), growable=self.dynamic_size, name=scope
            )
            if clear_after_read is None or clear_after_read:
                self._marks = raw.ReadMarks(size)

    @property
    def handle(self) -> Tensor:
        return self.flow

    @property
    def element_shape(self) -> TensorShape:
        return TensorShape(self._dims[0])

    @property
    def graph(self) -> Any:
        return self.flow.graph

    def _components(self) -> list[Tensor]:
        return [self.flow]

    def _with_components(self, tensors: list[Tensor]) -> TensorArray:
        other = copy.copy(self)
        other.flow = tensors[0]
        if self._marks is not None and not self._marks.op.block.encloses(other.flow.op.block):
            other._marks = None  # It was made inside the loop or branch that it now leaves.
        return other

    @override
    def _invariants(self, declared: Any) -> list[Dims]:
        return [()]

    def _either(self, other: TensorArray) -> TensorArray:
        if self._dims is other._dims:
            return self
        either = copy.copy(self)
        known = [dims for dims in (self._dims[0], other._dims[0]) if dims is not None] or [None]
        either._dims, either._marks = [shapes.widen(known[0], known[-1])], None
        return either

    def _written(self, flow: Tensor) -> TensorArray:
        self._writes.add(flow.op)
        return self._with_components([flow])

    def _refuse_waiting_for_other_versions(self) -> None:
        """TensorFlow's arrays share their storage, so an edge can show one the write that made another."""
        for write in self._writes.intersection(self.graph.building.controls):
            op = self.flow.op
            while op._id > write._id and op.type in ("ListSet", "ListUnstack", "Identity"):
                op = op.inputs[0].op
            if op._id < write._id:
                raise ValueError(
                    f"This TensorArray does not hold the item that was written at {write.where}, whatever "
                    "the control dependencies. Go on from the array that the write returned."
                )

    def _list(self) -> Tensor:
        """The flow, knowing all that has been learnt of the items' shape."""
        self._refuse_waiting_for_other_versions()
        if self.flow.element.dims == self._dims[0]:
            return self.flow
        items = passed_on(self.flow)
        items.element = Element(self.dtype, self._dims[0])
        return items

    def _learn(self, dims: Dims) -> None:
        if not shapes.compatible(self._dims[0], dims):
            raise ValueError(
                f"Inconsistent shapes: the TensorArray holds {self.element_shape}, but is given "
                f"{shapes.show(dims)}. Pass infer_shape=False if its items differ in shape."
            )
        if self._infer_shape:
            known, shared = self._dims[0], self._dims
            self.graph.journal.on_rollback(lambda: shared.__setitem__(0, known))
            shared[0] = shapes.merge(known, dims)

    def _item(self, value: Any) -> Tensor:
        item = convert(value, name="value", preferred_dtype=self.dtype)
        if item.dtype.base_dtype is not self.dtype:
            raise ValueError(f"The TensorArray holds {self.dtype.name}, but is given {item}")
        return item

    def identity(self) -> TensorArray:
        return self._with_components([passed_on(self.flow)])

    def size(self, name: str | None = None) -> Tensor:
        return raw.ListSize(self._list(), name=name)

    def read(self, index: Any, name: str | None = None) -> Tensor:
        with name_scope(name, "TensorArrayRead", [self.flow, index]) as scope:
            index = _integers(index, "index", 0)
            marked = [] if self._marks is None else [raw.MarkRead(self._marks, index)]
            with self.graph.control_dependencies(marked):
                return lists.get(self._list(), index, name=scope)

    def write(self, index: Any, value: Any, name: str | None = None) -> TensorArray:
        with name_scope(name, "TensorArrayWrite", [self.flow, index, value]) as scope:
            item = self._item(value)
            self._learn(item.dims)
            return self._written(raw.ListSet(self._list(), _integers(index, "index", 0), item, name=scope))

    def stack(self, name: str | None = None) -> Tensor:
        with name_scope(name, "TensorArrayStack", [self.flow]):
            return lists.stack(self._list())

    def unstack(self, value: Any, name: str | None = None) -> TensorArray:
        with name_scope(name, "TensorArrayUnstack", [self.flow, value]):
            rows = self._item(value)
            self._learn(rows.shape.with_rank_at_least(1)[1:].sizes)
            return self._written(raw.ListUnstack(self._list(), rows))

    def gather(self, indices: Any, name: str | None = None) -> Tensor:
        with name_scope(name, "TensorArrayGather", [self.flow, indices]):
            indices, items = _integers(indices, "indices", 1), self._list()
            return counted_loop(raw.Size(indices), lambda i, _: ((), lists.get(items, raw.ReadRow(indices, i))), ())[1]

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> TensorArray:
        with name_scope(name, "TensorArrayScatter", [self.flow, indices, value]):
            indices, rows = _integers(indices, "indices", 1), passed_on(self._item(value))
            shapes.merge_size(indices.dims[0], rows.shape.with_rank_at_least(1).dimension(0).value)
            count = raw.Maximum(raw.Size(indices), shape_of(rows)[0])  # So that too few of either is an error.
            return counted_loop(
                count, lambda i, array: (array.write(raw.ReadRow(indices, i), raw.ReadRow(rows, i)), ()), self
            )[0]

    def concat(self, name: str | None = None) -> Tensor:
        with name_scope(name, "TensorArrayConcat", [self.flow]):
            if self._dims[0] and shapes.is_known(self._dims[0]) and all(self._dims[0]):
                return raw.Reshape(self.stack(), [-1, *self._dims[0][1:]])  # Items that were not written are zeros.
            row_shape = [size or 0 for size in (self._dims[0] or ())[1:]]
            return raw.ListConcat(self._list(), row_shape, dtype=self.dtype)[0]

    def split(self, value: Any, lengths: Any, name: str | None = None) -> TensorArray:
        with name_scope(name, "TensorArraySplit", [self.flow, value, lengths]):
            whole, lengths = passed_on(self._item(value)), _integers(lengths, "lengths", 1)
            known = static_value(lengths)
            if whole.dims and known is not None and len(set(known.tolist())) == 1 and known[0] >= 0:
                self._learn((int(known[0]), *whole.dims[1:]))
            ends = raw.Cumsum(lengths, 0)
            adds_up = raw.Equal(raw.Sum(lengths, 0), shape_of(whole)[0]) & raw.All(lengths >= 0, 0)
            fits = raw.Assert(
                adds_up & (raw.Size(lengths) >= self.size()),
                ["There must be a length for each item, and they must add up to the value's first size:", lengths],
            )
            with self.graph.control_dependencies([fits]):
                return counted_loop(
                    raw.Size(lengths),
                    lambda i, array: (array.write(i, whole[ends[i] - lengths[i] : ends[i]]), ()),
                    self,
                )[0]

    def grad(self, source: str, flow: Tensor | None = None, name: str | None = None) -> NoReturn:
        """Not supported: the gradient of a TensorArray is a value here, and not a second array to write to."""
        del source, flow, name
        raise NotImplementedError("TensorArray.grad is not supported. Differentiate with tf.gradients.")

    def close(self, name: str | None = None) -> Operation:
        return raw.NoOp(name=name)

    def mark_used(self) -> None:
        """TensorFlow logs results of writes that are never used. Nothing does here."""


def _integers(value: Any, label: str, rank: int) -> Tensor:
    tensor = convert(value, name=label, preferred_dtype=dtypes.int32)
    if not tensor.dtype.is_integer:
        raise TypeError(f"A TensorArray's {label} must be of an integer type, but is {tensor}")
    dims = shapes.with_rank(tensor.dims, rank)
    return cast(tensor if tensor.dims is not None else raw.EnsureShape(tensor, shape=dims), dtypes.int32)
