"""Slots: variables that hold an optimizer's or an average's state for another variable, and are named after it."""

from __future__ import annotations

from typing import Any

from eddyflow.api.state.initializers import Zeros
from eddyflow.api.state.variable_scope import get_variable, variable_scope
from eddyflow.api.state.variables import ResourceVariable, SaveSliceInfo, Variable, former_names
from eddyflow.graph import shapes
from eddyflow.ops import convert, raw


def _create(primary: Any, name: str, initializer: Any, shape: Any, dtype: Any, validate_shape: bool) -> Variable:
    with variable_scope(None, f"{primary.op.name}/{name}", [primary]) as scope:
        scope.set_partitioner(None)
        use_resource = isinstance(primary, ResourceVariable) if isinstance(primary, Variable) else None
        slot = get_variable(
            "", shape, dtype, initializer, trainable=False, validate_shape=validate_shape, use_resource=use_resource
        )
    part = getattr(primary, "_save_slice_info", None)
    if part is not None and slot.shape.ndims == len(part.full_shape):
        # TensorFlow drops as many characters as the primary's name has. Within a variable scope, which comes first in
        # the slot's name, that leaves a piece of the primary's behind: "w/part_0/Ftrl" in place of "w/Ftrl".
        saved_as = f"{part.full_name}/{slot.op.name[len(primary.op.name) + 1 :]}"
        slot._set_save_slice_info(SaveSliceInfo(saved_as, part.full_shape, part.var_offset, part.var_shape))
        former_names(slot.graph)[saved_as] = part.full_name + slot.op.name.rpartition(primary.op.name)[2]
    return slot


def create_slot(primary: Any, val: Any, name: str, colocate_with_primary: bool = True) -> Variable:
    del colocate_with_primary  # Everything runs on one device.
    val = convert(val)
    return _create(primary, name, val, None, val.dtype, shapes.is_known(val.dims))


def create_slot_with_initializer(
    primary: Any, initializer: Any, shape: Any, dtype: Any, name: str, colocate_with_primary: bool = True
) -> Variable:
    del colocate_with_primary  # Everything runs on one device.
    known = shapes.is_known(shapes.as_dims(shape))
    return _create(primary, name, initializer, shape if callable(initializer) else None, dtype, known)


def create_filled_slot(primary: Any, initializer: Any, name: str, dtype: Any = None) -> Variable:
    """A slot of the shape of `primary`, even if that is only known at run time."""
    dtype = dtype or primary.dtype.base_dtype
    if primary.shape.is_fully_defined():
        return create_slot_with_initializer(primary, initializer, primary.shape, dtype, name)
    value = primary.initialized_value() if isinstance(primary, Variable) else primary
    return _create(primary, name, initializer(raw.Shape(value), dtype), None, dtype, False)


def create_zeros_slot(primary: Any, name: str, dtype: Any = None, colocate_with_primary: bool = True) -> Variable:
    del colocate_with_primary  # Everything runs on one device.
    return create_filled_slot(primary, Zeros(), name, dtype)
