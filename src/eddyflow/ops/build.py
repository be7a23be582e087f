"""Building ops: `raw.MatMul(a, b, transpose_a=True)`, conversion to tensors, and helpers for gradients."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from eddyflow.graph import DType, Graph, Tensor, TensorLike, as_dtype, dtypes, get_default_graph, graph_of, shapes
from eddyflow.graph.definition import Op, find
from eddyflow.graph.signature import REQUIRED, Arg
from eddyflow.ops.conversion import exceeds_int32, to_array
from eddyflow.ops.expansions import Expansion, revised
from eddyflow.ops.overrides import Overriding, overriding

# By the class of an input's type: the kinds of NumPy array outside it that TensorFlow casts to the default type.
_TAKEN_AS_DEFAULT = {"index": "fu", "integer": "f"}
# Users' own conversions: (priority, class, function(value, dtype, name, as_ref)), lowest priority first.
conversions: list[tuple[int, Any, Callable[..., Any]]] = []


def constant(
    value: Any, dtype: Any = None, shape: Any = None, name: str | None = "Const", verify_shape: bool = False
) -> Tensor:
    """A Const. With `shape`, a short value is filled out with its last element."""
    if isinstance(value, TensorLike) or _holds_tensor(value):
        raise TypeError(f"tf.constant takes plain values, not tensors: {value!r}. Use tf.convert_to_tensor.")
    dtype = None if dtype is None else as_dtype(dtype).base_dtype
    array = to_array(value, dtype)
    if shape is not None:
        array = _filled_out(array, tuple(int(size) for size in shapes.as_dims(shape)), verify_shape)
    return const_op(get_default_graph(), array, name, dtype)


def const_op(graph: Graph, array: np.ndarray, name: str | None = None, dtype: DType | None = None) -> Tensor:
    """A Const that holds `array` itself, which must not change afterwards. Only a quantized type needs `dtype`."""
    array.flags.writeable = False
    dtype = dtype or as_dtype(array.dtype)
    attrs = {"value": array, "dtype": dtype}
    return graph.add_op(definition_of("Const"), "Const", [], attrs, name, [dtype]).outputs[0]


def _filled_out(array: np.ndarray, dims: tuple[int, ...], verify: bool) -> np.ndarray:
    count = math.prod(dims)
    if verify and array.shape != dims:
        raise TypeError(f"Expected a value of shape {dims}, but got {array.shape}")
    if array.size > count and array.size != 1:
        raise ValueError(f"Too many elements provided: shape {dims} takes at most {count}, but got {array.size}")
    if array.size == count:
        return array.reshape(dims)
    flat = array.reshape(-1)
    filled = np.full(count, flat[-1] if flat.size else b"" if array.dtype == object else 0, array.dtype)
    filled[: flat.size] = flat[:count]
    return filled.reshape(dims)


def _holds_tensor(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and dtype_of(value) is not None


def dtype_of(value: Any) -> DType | None:
    """The base dtype of a tensor or variable, or of the first one in a nested list. None for plain values."""
    if isinstance(value, TensorLike):
        return value.dtype.base_dtype
    if isinstance(value, (list, tuple)):
        for item in value:
            if not isinstance(item, (int, float)) and (found := dtype_of(item)) is not None:
                return found
    return None


def convert(value: Any, dtype: Any = None, name: str | None = None, preferred_dtype: Any = None) -> Tensor:
    """`tf.convert_to_tensor`. A TensorLike other than a Tensor provides `_as_tensor()`."""
    wanted = None if dtype is None else as_dtype(dtype).base_dtype
    if not isinstance(value, Tensor):
        if wanted is None and preferred_dtype is not None and dtype_of(value) is None:
            if _suits(value, as_dtype(preferred_dtype)):
                with suppress(TypeError, ValueError):
                    return convert(value, preferred_dtype, name)
        value = _new_tensor(value, wanted, name)
    if wanted is not None and value.dtype.base_dtype is not wanted:
        raise ValueError(f"Tensor conversion requested dtype {wanted.name}, but {value!r} is {value.dtype.name}.")
    return value


def _suits(value: Any, dtype: DType) -> bool:
    """Whether a plain value may take a dtype that was only preferred. Large sizes must not wrap round."""
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind != dtype.kind:
        return False
    return dtype is not dtypes.int32 or not exceeds_int32(value)


def _new_tensor(value: Any, dtype: DType | None, name: str | None) -> Tensor:
    for _, kind, function in conversions:
        if isinstance(value, kind):
            if (found := function(value, dtype=dtype, name=name, as_ref=False)) is not NotImplemented:
                return found
    if isinstance(value, TensorLike):
        return value._as_tensor()
    if isinstance(value, Overriding):
        raise TypeError(
            f"This function does not take a {type(value).__name__}. Pad it with `to_tensor()`, or apply the function "
            "to its values with tf.ragged.map_flat_values."
        )
    if _holds_tensor(value):
        items = list(value) if dtype in (None, dtype_of(value)) else _with_tensors_cast(value, dtype)
        return raw.Pack(items, name=name or "packed")
    return const_op(get_default_graph(), to_array(value, dtype), name, dtype)


def _with_tensors_cast(value: Any, dtype: Any) -> Any:
    """TensorFlow casts the tensors of a nested list if the first is not of the type wanted, but never a lone one."""
    if isinstance(value, TensorLike):
        return value if value.dtype.base_dtype is dtype else cast(value, dtype)
    return [_with_tensors_cast(item, dtype) for item in value] if _holds_tensor(value) else value


def target(value: Any) -> Tensor:
    """The tensor through which an op writes the variable that `value` stands for."""
    tensor = value._ref() if hasattr(value, "_ref") else value
    if not isinstance(tensor, Tensor) or tensor.variable_op is None:
        raise TypeError(f"Only a variable, or the result of an assign, can be written to, not {value!r}")
    return tensor


def definition_of(op_type: str) -> Op:
    found = find(op_type)
    if found is None:
        raise NotImplementedError(f"The op {op_type} is not supported")
    return found


def apply(op_type: str, *inputs: Any, name: str | None = None, **attrs: Any) -> Any:
    """Build an op. Returns its output, a list if it has several, or the Operation if it has none.

    Inputs come in the signature's order or by name, with a Python list for a list argument. Plain values
    take the dtype of the tensors that share their type attribute. An attribute given as None is left out.
    """
    definition = definition_of(op_type)
    spec = definition.spec
    if len(inputs) != len(spec.inputs):
        missing = [arg.name for arg in spec.inputs[len(inputs) :] if arg.name not in attrs]
        if missing or len(inputs) > len(spec.inputs):
            raise TypeError(f"{op_type} takes the inputs {[arg.name for arg in spec.inputs]}")
        inputs += tuple(attrs.pop(arg.name) for arg in spec.inputs[len(inputs) :])
    if not attrs.keys() <= spec.attrs.keys():
        definition = revised(definition, attrs)
        spec = definition.spec
        if unknown := attrs.keys() - spec.attrs.keys():
            raise TypeError(f"{op_type} has no attribute {sorted(unknown)}")
    if definition.elementwise and (special := overriding(inputs)) is not None:
        return special._elementwise(partial(apply, op_type, name=name, **attrs), inputs)
    attrs = {key: value for key, value in attrs.items() if value is not None or spec.attrs[key].kind == "shape"}
    graph = graph_of(inputs)
    with graph.as_default(), graph.name_scope(name or op_type) as scope:
        flat = _converted(op_type, definition, inputs, attrs)
        if definition.shape_only and len(flat) == 1 and _is_residual(flat[0]):
            # Measured where the value is made, so that a gradient's tape holds the shape and not the value.
            with graph.inside(flat[0].op.block):
                return graph.add_op(definition, op_type, flat, attrs, scope).outputs[0]
        has_one_output = len(spec.outputs) == 1 and not spec.outputs[0].is_list
        if isinstance(definition, Expansion):
            outputs = definition.build(attrs, flat)
            return raw.Identity(outputs[0], name=scope) if has_one_output else outputs
        op = graph.add_op(definition, op_type, flat, attrs, scope)
    if has_one_output:
        return op.outputs[0]
    return list(op.outputs) if spec.outputs else op


def _is_residual(tensor: Tensor) -> bool:
    home = tensor.op.block
    return home.parent is not None and any(
        block.residuals is not None and home in block.residuals.forward for block in tensor.graph.building.block.chain()
    )


def _converted(op_type: str, definition: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> list[Tensor]:
    spec = definition.spec
    known = {key: as_dtype(attrs[key]).base_dtype for arg in spec.inputs if (key := arg.type_attr) in attrs}
    for arg, value in zip(spec.inputs, inputs):
        if arg.type_attr and arg.type_attr not in known and (dtype := dtype_of(value)) is not None:
            known[arg.type_attr] = dtype

    def one(arg: Arg, value: Any, name: str, dtype: DType | None = None) -> Tensor:
        if arg.is_ref:
            return target(value)
        if isinstance(value, TensorLike):
            return convert(value, name=name)  # A wrong dtype is reported against the signature.
        default = spec.attrs[arg.type_attr].default if arg.type_attr else REQUIRED
        if default is not REQUIRED and isinstance(value, np.ndarray):
            if value.dtype.kind in _TAKEN_AS_DEFAULT.get(spec.attrs[arg.type_attr].kind, ""):
                value = value.astype(default.numpy)
        try:
            tensor = convert(
                value, dtype or arg.dtype or known.get(arg.type_attr), name, None if default is REQUIRED else default
            )
        except TypeError as error:
            raise TypeError(f"{error}, for input '{arg.name}' of {op_type}") from None
        if arg.type_attr:
            known.setdefault(arg.type_attr, tensor.dtype.base_dtype)
        return tensor

    flat = []
    for arg, value in zip(spec.inputs, inputs):
        if not arg.is_list:
            flat.append(one(arg, value, arg.name))
            continue
        if not isinstance(value, (list, tuple)):
            raise TypeError(f"Input '{arg.name}' of {op_type} must be a list, not {value!r}")
        types = attrs.get(arg.type_list_attr) or [None] * len(value)
        tensors = [one(arg, item, f"{arg.name}_{i}", dtype) for i, (item, dtype) in enumerate(zip(value, types))]
        attrs[arg.count_attr or arg.type_list_attr] = len(value) if arg.count_attr else [t.dtype for t in tensors]
        flat += tensors
    return flat


class _Raw:
    """Every op type as a function: `raw.Add(x, y, name="sum")`."""

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type.startswith("__"):
            raise AttributeError(op_type)
        function = self.__dict__[op_type] = partial(apply, op_type)
        return function


raw = _Raw()


def cast(x: Any, dtype: Any, name: str | None = None) -> Tensor:
    x, dtype = convert(x), as_dtype(dtype).base_dtype
    return x if x.dtype.base_dtype is dtype else raw.Cast(x, DstT=dtype, name=name)


def shape_of(x: Any, dtype: DType = dtypes.int32) -> Tensor:
    """The shape of `x` as a tensor: a constant if it is static."""
    x = convert(x)
    if shapes.is_known(x.dims) and (dtype is dtypes.int64 or max(x.dims, default=0) < 2**31):
        return const_op(x.graph, np.array(x.dims, dtype.numpy), "Shape")
    return raw.Shape(x, out_type=dtype)


def _filled_like(x: Any, value: Any, name: str) -> Tensor:
    x = convert(x)
    result = raw.Fill(shape_of(x), np.array(value, x.dtype.numpy), name=name)
    result.set_shape(x.dims)
    return result


def zeros_like(x: Any) -> Tensor:
    """Zeros that depend on the shape of `x` but not on its value. For a list: one with nothing set."""
    if isinstance(x, Tensor) and x.element is not None:
        return raw.ListNew(0, element=x.element, growable=True)
    return _filled_like(x, b"" if dtype_of(x) is dtypes.string else 0, "zeros")


def ones_like(x: Any) -> Tensor:
    return _filled_like(x, 1, "ones")


def sum_to(grad: Tensor, x: Tensor) -> Tensor:
    """The gradient of broadcasting `x`: `grad` summed down to the shape of `x`."""
    if shapes.is_known(x.dims) and x.dims == grad.dims:
        return grad
    result = raw.SumTo(grad, shape_of(x))
    result.set_shape(x.dims)
    return result
