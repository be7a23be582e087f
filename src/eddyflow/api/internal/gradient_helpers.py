"""Private functions that gradients written against TensorFlow call."""

from __future__ import annotations

from typing import Any

from eddyflow.api.framework.gradients import gradients
from eddyflow.api.state.variables import Variable, variable_of
from eddyflow.graph import Operation, Tensor, dtypes, nest
from eddyflow.ops import IndexedSlices, cast, convert, raw, shape_of
from eddyflow.ops.sizes import from_the_front


def reduced_shape(input_shape: Any, axes: Any) -> Tensor:
    """The shape that a reduction over `axes` gives if it keeps them."""
    sizes = cast(input_shape, dtypes.int32)
    places = raw.Reshape(from_the_front(axes, raw.Size(sizes)), [-1, 1])
    return raw.TensorScatterUpdate(sizes, places, raw.Fill(shape_of(places)[:1], 1))


def as_indexed_slices(x: Any, optimize: bool = True) -> IndexedSlices:
    """A tensor as the slices that are all of its rows."""
    del optimize  # A static shape is always used.
    if isinstance(x, IndexedSlices):
        return x
    sizes = shape_of(x)
    return IndexedSlices(convert(x), raw.Range(0, sizes[0], 1), sizes)


def hessian_vector_product(ys: Any, xs: list[Any], v: list[Any]) -> list[Any]:
    """The Hessian of the sum of `ys` times the vector whose parts are `v`, without forming the Hessian."""
    if len(xs) != len(v):
        raise ValueError("`v` needs one entry for each of `xs`.")
    pairs = zip(gradients(ys, xs), v)
    return gradients([grad * raw.StopGradient(part) for grad, part in pairs if grad is not None], xs)


def get_dependent_variables(input_ops: Any, output_ops: Any) -> list[Variable]:
    """The variables that a gradient of the outputs reaches without passing through the inputs."""
    inputs = {each for each in nest.flatten(input_ops) if isinstance(each, Tensor)}
    pending, seen = [convert(each) for each in nest.flatten(output_ops)], dict[Operation, None]()
    while pending:
        tensor = pending.pop()
        if tensor not in inputs and tensor.op not in seen:
            seen[tensor.op] = None
            pending += tensor.op.inputs if tensor.op.definition.differentiable else []
    found = (variable_of(op.outputs[0]) for op in seen if op.outputs[0].variable_op is op)
    return [variable for variable in found if isinstance(variable, Variable)]


def variable_shape(handle: Any, out_type: Any = dtypes.int32) -> Tensor:
    """The shape of the variable that `handle` stands for."""
    return shape_of(handle, dtypes.as_dtype(out_type))
