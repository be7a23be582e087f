"""Running an op's NumPy kernel from native code."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

from eddyflow.compiler.ir.values import Value
from eddyflow.compiler.lower import flatten, host_calls, tensor_lists
from eddyflow.compiler.lower.flatten import OBJECT, Spec
from eddyflow.graph import Dims, Operation, Tensor
from eddyflow.graph.definition import find
from eddyflow.plan.signature import is_native


@dataclass(eq=False)
class HostConstant:
    """A constant that only Python can hold, such as a string."""

    value: Any


def as_value(item: Any) -> Any:
    return host_calls.to_object(partial(_same, item.value)) if isinstance(item, HostConstant) else item


def _same(value: Any) -> Any:
    return value


def _known(item: Any) -> Any:
    if isinstance(item, HostConstant):
        return item.value
    return item.const if isinstance(item, Value) else None


def call(op: Operation, inputs: Sequence[Any], outputs: Sequence[Tensor], why: str) -> list[Value]:
    specs = _result_specs(op, inputs, outputs)
    return _call(partial(_call_kernel, op, outputs), inputs, specs, why)


def update_in_place(op: Operation, others: Sequence[Any], why: str) -> None:
    """`others` are the op's inputs after its variables."""
    _call(partial(_update_in_place, op), others, [], why)


# Host calls are partials of functions like these, and not closures, so that the plan's cache can pickle them.


def _call_kernel(op: Operation, outputs: Sequence[Tensor], context: Any, values: list[Any]) -> Sequence[Any]:
    return context.call_kernel(op, values, outputs)


def _update_in_place(op: Operation, context: Any, values: list[Any]) -> Sequence[Any]:
    context.update_in_place(op, values)
    return []


def _with_constants(
    function: Callable[[Any, list[Any]], Sequence[Any]], fixed: dict[int, Any], context: Any, *arrays: Any
) -> Sequence[Any]:
    given = iter(arrays)
    return function(context, [fixed[at] if at in fixed else next(given) for at in range(len(fixed) + len(arrays))])


def read_variable(variable: Operation, context: Any) -> Sequence[Any]:
    return [context.cell(variable).get()]


def write_variable(variable: Operation, writer: Operation, context: Any, value: Any) -> Sequence[Any]:
    context.write(variable, value, writer)
    return []


def _call(
    function: Callable[[Any, list[Any]], Sequence[Any]], inputs: Sequence[Any], specs: Sequence[Spec], why: str
) -> list[Value]:
    """Constants stay on the Python side."""
    fixed = {at: known for at, x in enumerate(inputs) if (known := _known(x)) is not None or x is None}
    args = [
        tensor_lists.to_object(x) if isinstance(x, flatten.TensorList) else x
        for at, x in enumerate(inputs)
        if at not in fixed
    ]
    return host_calls.call(partial(_with_constants, function, fixed), args, specs, why)


def _result_specs(op: Operation, inputs: Sequence[Any], outputs: Sequence[Tensor]) -> list[Spec]:
    """Sizes come from the op's shape rule alone, since nothing checks what a user gave to `set_shape`."""
    inferred = dict(zip(op.outputs, _inferred(op, inputs) or ()))
    specs = []
    for tensor in outputs:
        dims = tensor.dims if tensor.value_index < 0 else inferred.get(tensor)
        if dims is None and tensor.dims is not None and not tensor.is_live:
            dims = (None,) * len(tensor.dims)
        specs.append(Spec(tensor.dtype.numpy, tuple(dims)) if is_native(tensor) and dims is not None else OBJECT)
    return specs


def fits_shape_rule(op: Operation, inputs: Sequence[Any]) -> bool:
    return _inferred(op, inputs) is not None


def _inferred(op: Operation, inputs: Sequence[Any]) -> Sequence[Dims] | None:
    """The op's shape rule, asked again with what is known now. None if it refuses the inputs."""
    sharper = copy.copy(op)
    sharper.inputs = []
    for tensor, x in zip(op.inputs, inputs[1:] if op.definition.has_state else inputs):
        if tensor.dtype.kind == "O":
            sharper.inputs.append(tensor)  # A rule may look at the op that made a resource.
            continue
        known = _known(x)
        op_type = "Placeholder" if known is None else "Const"
        source: Any = SimpleNamespace(type=op_type, attrs={"value": known}, inputs=[], definition=find(op_type))
        stand_in = Tensor(source, 0, tensor.dtype)
        if known is not None:
            stand_in.dims = known.shape
        elif isinstance(x, Value) and not flatten.is_object(x):
            stand_in.dims = flatten.spec_of(x).shape
        sharper.inputs.append(stand_in)
    try:
        found = op.definition.shapes(sharper)
    except (ValueError, IndexError, TypeError):
        return None  # The kernel will report it.
    return [dims and tuple(None if size is None else int(size) for size in dims) for dims in found]
