"""Variables and whole-value assigns.

A variable op's output, and its `/read`, are *live*: each consumer reads the variable when it runs.
An op that writes variables is a pure function from their old values to their new ones (see `Op.kernel`);
the plan does the reading and writing around it.
"""

from __future__ import annotations

from typing import Any

from eddyflow.graph import Dims, Op, Operation, Role, Value, register, shapes
from eddyflow.ops.core.basic import SameValue

UNINITIALIZED = "Attempting to use uninitialized value {}. Run its initializer, or restore it, first."


@register
class VariableV2(Op):
    """Both kinds of variable. An imported VarHandleOp, too, gives a ref of the variable's dtype and shape."""

    role = Role.VARIABLE
    aliases = ("Variable", "VarHandleOp")
    signature = "-> ref: Ref(dtype)"
    attrs = "shape: shape; container: string = ''; shared_name: string = ''"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return op.attrs["shape"]

    def created(self, op: Operation) -> None:
        by_name, name = op.graph.extras.setdefault(VariableV2, {}), _storage_name(op)
        if name not in by_name or by_name[name].name == op.name:  # An op of the same name has been discarded.
            by_name[name] = op
        first = by_name[name]
        if first.outputs[0].dtype != op.outputs[0].dtype or not shapes.compatible(first.attrs["shape"], self.shape(op)):
            raise ValueError(f"The variable '{first.name}' has the same shared_name, but another dtype or shape")
        op.outputs[0].variable_op, op.outputs[0].is_live = first, True


def _storage_name(op: Operation) -> tuple[str, str]:
    """Variables with one such name are one variable. Importing a graph under a prefix gives it variables of its own."""
    shared = op.attrs["shared_name"]
    is_own_name = not shared or op.name.endswith("/" + shared)
    return op.attrs["container"], op.name if is_own_name else shared


@register
class ReadVariableOp(SameValue):
    signature = "resource: dtype -> value: dtype"


@register
class ValueRead(SameValue):
    """Ours: the value that the op `reader` got from the live variable at its input `position`."""

    role = Role.VALUE_READ
    attrs = "reader: object; position: int"


@register
class IsVariableInitialized(Op):
    """The plan answers this itself, without reading the variable."""

    role = Role.INITIALIZATION_TEST
    aliases = ("VarIsInitializedOp",)
    signature = "ref: dtype -> is_initialized: bool"
    effect = True
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return ()


class Update(Op):
    """An op that writes the variables at its Ref inputs. A Ref output stands for the first of them."""

    attrs = "use_locking: bool = False"
    effect = True
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return op.inputs[0].dims

    def created(self, op: Operation) -> None:
        for position in self.spec.refs:
            if op.inputs[position].variable_op is None:
                raise TypeError(f"Input {position} must be a variable, not '{op.inputs[position].name}'")
        if op.outputs and op.outputs[0].dtype._is_ref_dtype:
            op.outputs[0].variable_op = op.inputs[0].variable_op


class PartialUpdate(Update):
    """An update that leaves most of each variable as it is. Its Ref inputs come first."""

    updates_in_place = True

    def overwrite(self, op: Operation, *inputs: Any, **unused: Any) -> None:
        """Change the arrays at the Ref inputs, each in one NumPy call and only after all checks have passed."""
        raise NotImplementedError

    def kernel(self, op: Operation, *inputs: Value) -> Any:
        count = len(self.spec.refs)
        copies = [old.copy() for old in inputs[:count]]
        self.overwrite(op, *copies, *inputs[count:])
        return copies if count > 1 else copies[0]


@register
class Assign(Update):
    moves_item = True
    signature = "ref: Ref(T), value: T -> output_ref: Ref(T)"
    attrs = "validate_shape: bool = True; use_locking: bool = True"
    reads_variables = False

    def shape(self, op: Operation) -> Dims:
        old, new = (tensor.dims for tensor in op.inputs)
        return shapes.merge(old, new) if op.attrs.get("validate_shape", True) else new

    def kernel(self, op: Operation, old: None, value: Value) -> Value:
        return value


@register
class AssignVariableOp(Assign):
    signature = "resource: Ref(dtype), value: dtype ->"
    attrs = ""


class Accumulate(Update):
    def __init__(self, type: str, subtract: bool, resource: bool) -> None:
        self.type, self.subtract = type, subtract
        if resource:
            self.signature, self.attrs = "resource: Ref(dtype), value: dtype ->", "dtype: number"
        else:
            self.signature = "ref: Ref(T), value: T -> output_ref: Ref(T)"
            self.attrs = "T: number; use_locking: bool = False"

    def shape(self, op: Operation) -> Dims:
        return shapes.merge(op.inputs[0].dims, op.inputs[1].dims)

    def kernel(self, op: Operation, old: Value, value: Value) -> Any:
        if old.shape != value.shape:
            raise ValueError(f"The variable and the update must have one shape, but have {old.shape} and {value.shape}")
        return old - value if self.subtract else old + value


register(Accumulate("AssignAdd", subtract=False, resource=False))
register(Accumulate("AssignSub", subtract=True, resource=False))
register(Accumulate("AssignAddVariableOp", subtract=False, resource=True))
register(Accumulate("AssignSubVariableOp", subtract=True, resource=True))
