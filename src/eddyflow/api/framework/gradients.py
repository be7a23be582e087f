"""`tf.gradients` and the ways to change what it gives."""

from __future__ import annotations

import enum
import functools
import inspect
from collections.abc import Callable
from typing import Any

from eddyflow import autodiff
from eddyflow.api.control_flow.loops import counted_loop
from eddyflow.api.framework.wrapping import listed
from eddyflow.graph import GraphKeys, Tensor, get_default_graph, graph_of, name_scope, nest
from eddyflow.graph.function import tracing
from eddyflow.ops import IndexedSlices, convert, ones_like, raw, shape_of, zeros_like


class AggregationMethod:
    """Accepted and ignored: these only chose how TensorFlow scheduled a sum."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


class UnconnectedGradients(enum.Enum):
    """What `tf.gradients` gives for a tensor that the result does not depend on: None or zeros."""

    NONE = "none"
    ZERO = "zero"


def _source(x: Any) -> Tensor:
    """A variable is differentiated at its own op, which all its reads lead to."""
    return x._ref() if hasattr(x, "_ref") else convert(x)


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Any]:
    """The gradient of the sum of `ys` with respect to each of `xs`."""
    del colocate_gradients_with_ops  # Everything runs on one device.
    # Gradients use the values that the forward pass read, and their sums have one order.
    del gate_gradients, aggregation_method
    ys, xs = listed(ys), listed(xs)
    weights = [None] * len(ys) if grad_ys is None else listed(grad_ys)
    if len(weights) != len(ys):
        raise ValueError(f"Passed {len(weights)} grad_ys for {len(ys)} ys")
    zero_if_none = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    with name_scope(name, "gradients", [*ys, *xs]):
        outputs, sources = [convert(y, name="y") for y in ys], [_source(x) for x in xs]
        stops = [] if stop_gradients is None else map(_source, listed(stop_gradients))
        seeds = [_seed(y, weight) for y, weight in zip(outputs, weights)]
        found = autodiff.gradients(outputs, seeds, sources, stops) if ys else [None] * len(xs)
        return [zeros_like(x) if grad is None and zero_if_none else grad for x, grad in zip(sources, found)]


def _seed(y: Tensor, weight: Any) -> Any:
    if weight is None:
        if y.dtype.is_complex:
            raise TypeError(f"The gradient of the complex tensor {y} needs grad_ys")
        return ones_like(y)
    if isinstance(weight, IndexedSlices):
        return weight
    seed = convert(weight, preferred_dtype=y.dtype)
    if seed.dtype.base_dtype is not y.dtype.base_dtype:
        raise TypeError(f"grad_ys holds {seed}, whose type does not match that of {y}")
    return raw.Identity(seed, name="grad_ys")


def hessians(
    ys: Any,
    xs: Any,
    name: str = "hessians",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
) -> list[Tensor]:
    """For each x, the second derivatives of the sum of `ys`, in a tensor of x's shape twice over."""
    del colocate_gradients_with_ops  # Everything runs on one device.
    # Gradients use the values that the forward pass read, and their sums have one order.
    del gate_gradients, aggregation_method
    xs = listed(xs)
    with name_scope(name, "hessians", [*listed(ys), *xs]):
        return [_hessian(x, grad) for x, grad in zip(xs, gradients(ys, xs))]


def _hessian(x: Any, grad: Any) -> Tensor:
    if grad is None:
        raise ValueError(f"ys do not depend on {x}, so they have no Hessian with respect to it")
    flat, source = raw.Reshape(grad, [-1]), convert(x)

    def row(i: Tensor, state: Any) -> tuple[Any, Any]:
        return state, gradients(raw.ReadRow(flat, i), x, unconnected_gradients="zero")[0]

    result = raw.Reshape(counted_loop(raw.Size(source), row, ())[1], raw.ConcatV2([shape_of(source)] * 2, 0))
    result.set_shape(source.dims and source.dims * 2)
    return result


def stop_gradient(input: Any, name: str | None = None) -> Tensor:
    """The value of `input`, which gradients treat as a constant."""
    return raw.StopGradient(input, name=name)


class RegisterGradient:
    """Decorates a function `(op, *grads)`, for an op type or for a name used in `gradient_override_map`."""

    def __init__(self, op_type: str) -> None:
        if not isinstance(op_type, str):
            raise TypeError("op_type must be a string")
        self._op_type = op_type

    def __call__(self, function: Any) -> Any:
        if self._op_type in autodiff.REGISTERED:
            raise KeyError(f"A gradient is already registered under the name '{self._op_type}'")
        autodiff.REGISTERED[self._op_type] = function
        return function


def NotDifferentiable(op_type: str) -> None:
    """Declare that no gradient passes through ops of this type."""
    RegisterGradient(op_type)(None)


def custom_gradient(f: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a function that returns its result and a function for that result's gradient."""

    @functools.wraps(f)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        if kwargs:
            raise ValueError("A function with a custom gradient takes no keyword arguments")
        inputs = [convert(arg) for arg in args]
        first_id = (inputs[0].graph if inputs else get_default_graph()).version
        result, gradient_fn = f(*inputs)
        outputs = [convert(leaf) for leaf in nest.flatten(result)]
        variables = _variables_used(outputs, inputs, first_id)
        parameters = inspect.signature(gradient_fn).parameters
        if not ("variables" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())):
            if any(type(variable).__name__ == "ResourceVariable" for variable in variables):
                raise TypeError(
                    f"{f.__name__} uses the variables {variables}, so its gradient function must take "
                    "the keyword argument `variables`"
                )
            variables = []

        def gradient(_op: Any, *grads: Any) -> list[Any]:
            if variables:
                of_inputs, of_variables = gradient_fn(*grads[: len(outputs)], variables=variables)
            else:
                of_inputs, of_variables = gradient_fn(*grads[: len(outputs)]), []
            return [None] * len(outputs) + nest.flatten(of_inputs) + list(of_variables)

        joined = raw.IdentityN([*outputs, *inputs, *variables])
        joined[0].op.gradient_override = gradient
        return nest.pack_sequence_as(result, joined[: len(outputs)])

    return decorated


def grad_pass_through(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, with the gradient of the identity."""

    def gradient(*grads: Any, variables: Any = None) -> Any:
        return grads if variables is None else (grads, [None] * len(variables))

    return custom_gradient(lambda *args: (f(*args), gradient))


def recompute_grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, whose gradient computes `f`'s inner tensors again so that they need not be kept.

    Unlike in TensorFlow, `f` is called once, and the gradient sees the same random draws and variable values.
    """

    @functools.wraps(f)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        with tracing(graph_of([*args, *kwargs.values()])) as trace:
            result = f(*args, **kwargs)
        autodiff.mark_for_recomputation(trace.built)
        return result

    return decorated


def recompute_layer_grad(
    fn: Callable[..., Any] | None = None, use_data_dep: object = None, tupleize_grads: bool = False
) -> Callable[..., Any]:
    """`contrib.layers.recompute_grad`. As `fn` is called once, an `is_recomputing` argument is always False."""
    del use_data_dep, tupleize_grads  # They only chose how TensorFlow ordered the recomputation.
    if fn is None:
        return recompute_layer_grad
    if "is_recomputing" in inspect.signature(fn).parameters:
        fn = functools.wraps(fn)(functools.partial(fn, is_recomputing=False))
    return recompute_grad(fn)


def _variables_used(outputs: list[Tensor], inputs: list[Tensor], first_id: int) -> list[Any]:
    """The trainable variables that ops made after `first_id` read on the way to `outputs`."""
    used, seen, pending = set(), set(inputs), list(outputs)
    while pending:
        tensor = pending.pop()
        if tensor in seen:
            continue
        seen.add(tensor)
        op = tensor.op
        if tensor.is_live:
            used.add(tensor.variable_op)
        elif op._id > first_id:
            pending += op.inputs
            pending += [result for block in getattr(op.construct, "blocks", ()) for result in block.results]
    return [v for v in outputs[0].graph.get_collection(GraphKeys.TRAINABLE_VARIABLES) if v.op in used]
