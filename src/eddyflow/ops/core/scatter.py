"""Writes to part of a variable."""

from __future__ import annotations

from typing import Any

import numpy as np

from eddyflow.graph import Dims, Operation, Value, errors, register, shapes
from eddyflow.ops.array.gathering import check_indices, nd_dims, scatter_into
from eddyflow.ops.core.variables import PartialUpdate, Update


def _divide(array: Value, rows: Value, updates: Value) -> None:
    if array.dtype.kind not in "iu":
        np.divide.at(array, rows, updates)
        return
    if not updates.all():
        raise ValueError("Integer division by zero")
    touched, places = np.unique(rows, return_inverse=True)
    part = array[touched]
    for place, update in zip(places, updates):
        part[place] = (part[place] - np.fmod(part[place], update)) // update  # Rounds toward zero.
    array[touched] = part


_COMBINE: dict[str, Any] = {
    "Update": np.ndarray.__setitem__,
    "Add": np.add.at,
    "Sub": np.subtract.at,
    "Mul": np.multiply.at,
    "Div": _divide,
    "Min": np.minimum.at,
    "Max": np.maximum.at,
}


class Scatter(PartialUpdate):
    """Combines `updates` into the rows at `indices`, in order. A scalar goes to every entry of those rows."""

    def __init__(self, kind: str, resource: bool) -> None:
        self.type, self.kind = f"{'Resource' * resource}Scatter{kind}", kind
        accepted = {"Update": "type", "Min": "real", "Max": "real"}.get(kind, "number")
        if resource:
            self.signature = "resource: Ref(dtype), indices: Tindices, updates: dtype ->"
            self.attrs = f"dtype: {accepted}; Tindices: index"
        else:
            self.signature = "ref: Ref(T), indices: Tindices, updates: T -> output_ref: Ref(T)"
            self.attrs = f"T: {accepted}; Tindices: index; use_locking: bool = {kind == 'Update'}"

    def _check(self, ref: Dims, indices: Dims, updates: Dims) -> None:
        if ref == ():
            raise ValueError("The variable must be at least a vector")
        if ref is not None and indices is not None and updates != ():
            if not shapes.compatible(wanted := (*indices, *ref[1:]), updates):
                raise ValueError(
                    f"updates must be a scalar or have shape {shapes.show(wanted)}, not {shapes.show(updates)}"
                )

    def shape(self, op: Operation) -> Dims:
        self._check(*(tensor.dims for tensor in op.inputs))
        return op.inputs[0].dims

    def overwrite(self, op: Operation, old: Value, indices: Value, updates: Value) -> None:
        self._check(old.shape, indices.shape, updates.shape)
        check_indices(indices, len(old))
        rows = indices.reshape(-1)
        updates = np.broadcast_to(updates, indices.shape + old.shape[1:]).reshape(rows.shape + old.shape[1:])
        _COMBINE[self.kind](old, rows, updates)


class ScatterEntries(PartialUpdate):
    """As Scatter, with each row of `indices` holding coordinates along several axes."""

    def __init__(self, kind: str, combine: np.ufunc | None, resource: bool) -> None:
        self.type, self.combine = f"{'Resource' * resource}ScatterNd{kind}", combine
        self.signature = "ref: Ref(T), indices: Tindices, updates: T ->" + ("" if resource else " output_ref: Ref(T)")
        self.attrs = (
            f"T: {'number' if combine else 'type'}; Tindices: index; use_locking: bool = {resource or combine is None}"
        )

    def shape(self, op: Operation) -> Dims:
        ref, indices, updates = (tensor.dims for tensor in op.inputs)
        shapes.merge(nd_dims(ref, indices), updates)
        return ref

    def overwrite(self, op: Operation, old: Value, indices: Value, updates: Value) -> None:
        scatter_into(old, indices, updates, self.combine)


for _resource in (False, True):
    for _kind in _COMBINE:
        register(Scatter(_kind, _resource))
    for _kind, _combine in (
        ("Update", None),
        ("Add", np.add),
        ("Sub", np.subtract),
        ("Max", np.maximum),
        ("Min", np.minimum),
    ):
        register(ScatterEntries(_kind, _combine, _resource))


@register
class CountUpTo(Update):
    aliases = ("ResourceCountUpTo",)
    signature = "ref: Ref(T) -> output: T"
    attrs = "limit: int; T: index"

    def shape(self, op: Operation) -> Dims:
        return shapes.with_rank(op.inputs[0].dims, 0)

    def kernel(self, op: Operation, old: Value) -> Any:
        if old >= op.attrs["limit"]:
            raise errors.OutOfRangeError.of(f"Reached limit of {op.attrs['limit']}")
        return old + 1, old
