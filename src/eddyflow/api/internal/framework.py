"""Small functions of `tensorflow.python.framework`, `python.layers.utils` and tf.contrib.framework."""

from __future__ import annotations

import itertools
import re
from abc import ABC
from collections.abc import Callable
from typing import Any

from eddyflow.api.control_flow.branches import case, cond
from eddyflow.api.control_flow.checks import assert_equal
from eddyflow.api.framework.graphs import convert_to_tensor, convert_to_tensor_or_indexed_slices, with_dependencies
from eddyflow.graph import (
    Composite,
    Dimension,
    Graph,
    Loop,
    Operation,
    Tensor,
    TensorLike,
    TensorShape,
    defaults,
    get_default_graph,
    graph_of,
    static_value,
)
from eddyflow.ops import convert, raw, shape_of

uid = itertools.count().__next__
_dense_types: list[type] = []


def register_dense_tensor_like_type(tensor_type: type) -> None:
    _dense_types.append(tensor_type)


class CompositeTensor(ABC):  # noqa: B024
    """Our values of several tensors count as instances. A library's subclass counts as a tensor."""

    is_tensor_like = True


CompositeTensor.register(Composite)


def register_symbolic_tensor_type(cls: Any) -> None:
    """Let objects of a library's class, which converts to a tensor, pass between Keras layers."""
    cls.is_tensor_like = True


def is_dense_tensor_like(t: Any) -> bool:
    return isinstance(t, (TensorLike, *_dense_types)) and not isinstance(t, Composite)


def as_graph_element(obj: Any) -> Any:
    return obj._as_graph_element() if callable(getattr(obj, "_as_graph_element", None)) else None


def internal_convert_to_tensor(
    value: Any,
    dtype: Any = None,
    name: str | None = None,
    as_ref: bool = False,
    preferred_dtype: Any = None,
    ctx: Any = None,
) -> Tensor:
    del ctx  # There is no eager context.
    if as_ref and hasattr(value, "_ref"):
        value = value._ref()
    return convert_to_tensor(value, dtype, name, preferred_dtype)


def convert_n_to_tensor(values: Any, dtype: Any = None, name: str | None = None, preferred_dtype: Any = None) -> Any:
    return [convert_to_tensor(value, dtype, name and f"{name}_{i}", preferred_dtype) for i, value in enumerate(values)]


def convert_n_to_tensor_or_indexed_slices(values: Any, dtype: Any = None, name: str | None = None) -> list[Any]:
    return [
        None if value is None else convert_to_tensor_or_indexed_slices(value, dtype, name and f"{name}_{i}")
        for i, value in enumerate(values)
    ]


def get_graph_from_inputs(op_input_list: Any, graph: Graph | None = None) -> Graph:
    """The graph that the given ops and tensors belong to, or the default graph if there are none."""
    return graph or graph_of(op_input_list)


def has_default_graph() -> bool:
    return bool(defaults.stacks.graphs)


def get_name_scope() -> str:
    """The default graph's current name scope."""
    return get_default_graph().get_name_scope()


def get_placeholders(graph: Graph) -> list[Tensor]:
    """The output of each placeholder op in `graph`."""
    return [op.outputs[0] for op in graph.get_operations() if op.type == "Placeholder"]


def strip_name_scope(name: str, export_scope: str | None) -> str:
    """A tensor's or op's name without the given scope at its front."""
    return re.sub(rf"^(\^|loc:@|){re.escape(export_scope.rstrip('/'))}/+", r"\1", name) if export_scope else name


def prepend_name_scope(name: str, import_scope: str | None) -> str:
    """A tensor's or op's name with a scope put in front."""
    return re.sub(r"^(\^|loc:@|)", rf"\g<1>{import_scope.rstrip('/')}/", name) if import_scope else name


def is_in_while_loop(op: Operation) -> bool:
    return op.block.enclosing_loop() is not None


def containing_loop(ctxt: Any, stop_ctxt: Any = None) -> Any:
    """The innermost loop at or around a control flow context, unless `stop_ctxt` comes first."""
    while not (ctxt is None or ctxt is stop_ctxt or isinstance(ctxt, Loop)):
        ctxt = ctxt.parent.owner
    return ctxt


def is_in_cond(op: Operation) -> bool:
    return any(block.owner is not None and not isinstance(block.owner, Loop) for block in op.block.chain())


def as_shape(shape: Any) -> TensorShape:
    return TensorShape(shape)


def as_dimension(value: Any) -> Dimension:
    return Dimension(value)


def shape_of_sizes(*sizes: Any) -> TensorShape:
    return TensorShape(sizes)


def unknown_shape(rank: int | None = None, ndims: int | None = None) -> TensorShape:
    return TensorShape(None).with_rank(ndims if rank is None else rank)


def with_shape(expected_shape: Any, tensor: Any) -> Tensor:
    """`tensor`, checked to have the shape `expected_shape`."""
    if not isinstance(expected_shape, TensorLike):
        tensor.shape.assert_is_compatible_with(expected_shape)
    return with_dependencies([assert_equal(convert(expected_shape), shape_of(tensor))], tensor)


def with_same_shape(expected_tensor: Any, tensor: Any) -> Tensor:
    """`tensor`, checked to have the shape of `expected_tensor`."""
    tensor = convert(tensor)
    tensor.shape.assert_is_compatible_with(convert(expected_tensor).shape)
    return with_shape(shape_of(expected_tensor), tensor)


def reduce_sum_n(tensors: Any, name: str | None = None) -> Tensor:
    """The elementwise sum of a list of tensors."""
    return raw.AddN([raw.Sum(tensor, raw.Range(0, raw.Rank(tensor), 1)) for tensor in tensors], name=name)


def smart_constant_value(pred: Any) -> Any:
    """A condition's value, or None if only a run can tell."""
    if isinstance(pred, TensorLike):
        return static_value(convert(pred))
    if pred not in (0, 1):
        raise TypeError(f"pred must be a tensor, a bool, 0 or 1, not {pred!r}")
    return bool(pred)


def smart_cond(pred: Any, true_fn: Any = None, false_fn: Any = None, name: str | None = None) -> Any:
    """`tf.cond`, except that only one branch is built if the condition is already known."""
    known = smart_constant_value(pred)
    return cond(pred, true_fn, false_fn, name=name) if known is None else static_cond(known, true_fn, false_fn)


def static_cond(pred: Any, fn1: Callable[[], Any], fn2: Callable[[], Any]) -> Any:
    """`fn1()` if the Python value `pred` is true, and otherwise `fn2()`."""
    return fn1() if pred else fn2()


def smart_case(pred_fn_pairs: Any, default: Any = None, exclusive: bool = False, name: str = "smart_case") -> Any:
    """`tf.case` for conditions that may be Python bools. Branches that cannot be taken are not built."""
    pairs = pred_fn_pairs.items() if isinstance(pred_fn_pairs, dict) else pred_fn_pairs
    if exclusive:
        possible = [(convert(pred), function) for pred, function in pairs if smart_constant_value(pred) in (None, True)]
        if not any(smart_constant_value(pred) for pred, _ in possible):
            return case(possible, default, exclusive, name=name)
        return case(possible, exclusive=True, name=name)
    undecided = []
    for pred, function in pairs:
        known = smart_constant_value(pred)
        if known is None:
            undecided.append((pred, function))
        elif known:
            default = function
            break
    return case(undecided, default, name=name)


def conv_output_length(input_length: Any, filter_size: int, padding: str, stride: int, dilation: int = 1) -> Any:
    if input_length is None:
        return None
    reach = (filter_size - 1) * dilation
    return (input_length + {"same": 0, "valid": -reach, "full": reach}[padding] + stride - 1) // stride


def deconv_output_length(input_length: Any, filter_size: int, padding: str, stride: int) -> Any:
    extra = {"same": 0, "valid": max(filter_size - stride, 0), "full": 2 - stride - filter_size}[padding]
    return None if input_length is None else input_length * stride + extra


def concat_sizes(prefix: Any, suffix: Any, static: bool = False) -> Any:
    """The shape that is `prefix` followed by `suffix`, each a size, a shape or a tensor of either."""
    parts = [part if isinstance(part, TensorLike) else TensorShape(part).as_list() for part in (prefix, suffix)]
    if not static:
        return raw.ConcatV2([raw.Reshape(convert(part, "int32"), [-1]) for part in parts], 0)
    sizes: list[Any] = []
    for part in parts:
        known = static_value(convert(part)) if isinstance(part, TensorLike) else None
        sizes += part if isinstance(part, list) else [None] if known is None else known.reshape(-1).tolist()
    return sizes
