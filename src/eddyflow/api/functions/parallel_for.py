"""`pfor` and Jacobians: counted loops with independent iterations, which the compiler batches where that pays."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from eddyflow.api.control_flow.loops import counted_loop
from eddyflow.api.framework.gradients import gradients
from eddyflow.graph import Operation, Tensor, TensorLike, as_dtype, dtypes, name_scope, nest, shapes
from eddyflow.graph.clone import Cloner, inner_ops
from eddyflow.ops import cast, constant, convert, raw, shape_of

# The gradient for each source, or None, given a target and the gradient that comes into it.
Pullback = Callable[[Tensor, Tensor], Sequence[Any]]


def stack_iterations(count: Any, body: Callable[[Tensor], Any]) -> Any:
    """`body(i)` for each i below `count`, stacked. A None in its result stays, and an op is run in each iteration."""
    returned: list[Any] = []

    def step(i: Tensor, state: tuple[()]) -> tuple[Any, list[Tensor]]:
        returned[:] = [body(i)]
        return state, [_as_row(leaf) for leaf in nest.flatten(returned[0]) if leaf is not None]

    stacked = iter(counted_loop(count, step, ())[1])
    leaves = []
    for leaf in nest.flatten(returned[0]):
        rows = None if leaf is None else next(stacked)
        leaves.append(rows.op if rows is not None and isinstance(leaf, Operation) else rows)
    return nest.pack_sequence_as(returned[0], leaves)


def _as_row(leaf: Any) -> Tensor:
    if not isinstance(leaf, Operation):
        return convert(leaf)
    with leaf.graph.control_dependencies([leaf]):
        return constant(True)


class PForConfig:
    """Lets an iteration of `pfor` see a value of all iterations."""

    def __init__(self, count: Tensor, index: Tensor) -> None:
        self._count, self._index = count, index

    def reduce_concat(self, x: Tensor) -> Tensor:
        """`x` of every iteration, stacked. It is computed in a loop of its own, so it may not be random."""
        graph, outside = x.graph, self._index.op.block.parent
        assert outside is not None

        def is_in_body(op: Operation) -> bool:
            if op.block.encloses(outside):
                return False
            if any(each.definition.effect or each.definition.has_state for each in (op, *inner_ops(op))):
                raise NotImplementedError(f"A reduction in pfor cannot depend on '{op.name}' ({op.type})")
            return True

        def again(i: Tensor) -> Tensor:
            cloner = Cloner(graph, {self._index: i})
            (copy,) = cloner.rebuild([x], also=is_in_body)
            for op in cloner.ops:
                is_in_body(op)
            return copy

        with graph.inside(outside):
            return stack_iterations(self._count, again)

    def reduce_mean(self, x: Tensor) -> Tensor:
        """The mean of `x` over all iterations."""
        return raw.Mean(self.reduce_concat(x), 0)

    def reduce_sum(self, x: Tensor) -> Tensor:
        """The sum of `x` over all iterations."""
        return raw.Sum(self.reduce_concat(x), 0)


def _check_batch_size(parallel_iterations: int | None) -> None:
    """It only bounds memory, which the compiler does by itself."""
    if parallel_iterations is not None and parallel_iterations < 1:
        raise ValueError("`parallel_iterations` has to be 1 or more, or None.")


def pfor(loop_fn: Callable[..., Any], iters: int | Tensor, parallel_iterations: int | None = None) -> Any:
    """`loop_fn(i)` for each i below `iters`, stacked. Any op, loop or branch may be used in it."""
    _check_batch_size(parallel_iterations)
    with name_scope(None, "pfor", [iters]):
        count = cast(iters, dtypes.int32)
        if "pfor_config" in inspect.signature(loop_fn).parameters:
            return stack_iterations(count, lambda i: loop_fn(i, pfor_config=PForConfig(count, i)))
        return stack_iterations(count, loop_fn)


def for_loop(
    loop_fn: Callable[[Tensor], Any], loop_fn_dtypes: Any, iters: int | Tensor, parallel_iterations: int | None = None
) -> Any:
    """As `pfor`, with the results in the structure of `loop_fn_dtypes`."""
    stacked = nest.flatten(pfor(loop_fn, iters, parallel_iterations))
    for rows, dtype in zip(stacked, nest.flatten(loop_fn_dtypes)):
        if rows is not None and rows.dtype is not as_dtype(dtype).base_dtype:
            raise ValueError(f"loop_fn returns {rows.dtype.name} where loop_fn_dtypes says {dtype!r}")
    return nest.pack_sequence_as(loop_fn_dtypes, stacked)


def _size(sizes: Tensor, dims: shapes.Dims) -> Tensor:
    count = shapes.element_count(dims)
    return raw.Prod(sizes, 0) if count is None else constant(count)


def _unit(position: Tensor, count: Tensor, like: Tensor) -> Tensor:
    return cast(raw.Equal(raw.Range(0, count, 1), position), like.dtype)


def jacobians(target: Any, sources: Sequence[TensorLike], pullback: Pullback) -> list[Tensor | None]:
    """For each source, the gradients of all of the target's elements, in a tensor of both their shapes."""
    target = convert(target)
    sizes = shape_of(target)
    count = _size(sizes, target.dims)
    stacked = stack_iterations(count, lambda i: list(pullback(target, raw.Reshape(_unit(i, count, target), sizes))))
    found: list[Tensor | None] = []
    for rows, source in zip(stacked, map(convert, sources)):
        if rows is not None:
            rows = raw.Reshape(rows, raw.ConcatV2([sizes, shape_of(source)], 0))
            if target.dims is not None and source.dims is not None:
                rows.set_shape(target.dims + source.dims)
        found.append(rows)
    return found


def batched_jacobian(target: Any, source: TensorLike, pullback: Pullback) -> Tensor | None:
    """The Jacobian of each row of the target for the same row of the source. Rows must not depend on other rows."""
    target, value = convert(target), convert(source)
    if () in (target.dims, value.dims) or not shapes.compatible(target.shape[:1].sizes, value.shape[:1].sizes):
        raise ValueError(
            f"The target, of shape {target.shape}, and the source, of shape {value.shape}, differ in batch size."
        )
    sizes, source_sizes = shape_of(target), shape_of(value)
    count = _size(sizes[1:], target.shape[1:].sizes)

    def column(i: Tensor) -> Any:
        return pullback(target, raw.BroadcastTo(raw.Reshape(_unit(i, count, target), sizes[1:]), sizes))[0]

    columns = stack_iterations(count, column)
    if columns is None:
        return None
    columns = raw.Reshape(columns, [count, sizes[0], _size(source_sizes[1:], value.shape[1:].sizes)])
    result = raw.Reshape(raw.Transpose(columns, [1, 0, 2]), raw.ConcatV2([sizes, source_sizes[1:]], 0))
    if target.dims is not None and value.dims is not None:
        result.set_shape(target.dims + value.dims[1:])
    return result


def jacobian(output: Tensor, inputs: Any, use_pfor: bool = True, parallel_iterations: int | None = None) -> Any:
    """The Jacobian of `output` for each of a nest of `inputs`, or None where it does not depend on one."""
    del use_pfor  # A hint: both ways are the same loop.
    _check_batch_size(parallel_iterations)
    sources = nest.flatten(inputs)
    with name_scope(None, "jacobian", [output]):
        return nest.pack_sequence_as(inputs, jacobians(output, sources, lambda y, seed: gradients(y, sources, seed)))


def batch_jacobian(
    output: Tensor, inp: TensorLike, use_pfor: bool = True, parallel_iterations: int | None = None
) -> Tensor | None:
    """The Jacobian of `output[k]` for `inp[k]`, for each k, or None if the output does not depend on the input."""
    del use_pfor  # A hint: both ways are the same loop.
    _check_batch_size(parallel_iterations)
    with name_scope(None, "batch_jacobian", [output]):
        return batched_jacobian(output, inp, lambda y, seed: gradients(y, [inp], seed))
