"""`tf.scan`, `tf.map_fn`, `tf.foldl` and `tf.foldr`: loops over the first axis."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from eddyflow.api.control_flow.loops import counted_loop
from eddyflow.api.control_flow.structures import as_leaf
from eddyflow.graph import Composite, Tensor, as_dtype, name_scope, nest, shapes
from eddyflow.ops import IndexedSlices, convert, raw, shape_of
from eddyflow.ops.core.control import passed_on


class _Rows:
    """A nest of tensors that are walked together along their first axis."""

    def __init__(self, function: Any, elems: Any) -> None:
        if not callable(function):
            raise TypeError("fn must be callable.")
        self.structure = elems
        if any(isinstance(leaf, Composite) and not isinstance(leaf, IndexedSlices) for leaf in nest.flatten(elems)):
            raise TypeError(f"elems must hold dense tensors, but is {elems!r}")
        # A variable is read once, before the loop.
        self.tensors = [passed_on(leaf, name="elem") for leaf in nest.flatten(elems)]
        self.length = None
        for tensor in self.tensors:
            if tensor.dims == ():
                raise ValueError(f"elems must have at least one dimension, but holds the scalar {tensor}")
            self.length = shapes.merge_size(self.length, tensor.dims and tensor.dims[0])
        if self.length is None:
            # The longest, so that lengths that differ are an error at the end of the shortest.
            self.count = reduce(raw.Maximum, [raw.ReadRow(shape_of(tensor), 0) for tensor in self.tensors])
        else:
            self.count = convert(self.length)
            self.tensors = [
                tensor
                if not tensor.dims or tensor.dims[0] is not None
                else raw.EnsureShape(tensor, shape=(self.length, *tensor.dims[1:]))
                for tensor in self.tensors
            ]

    def at(self, position: Any, reverse: bool = False) -> Any:
        index = self.count - 1 - position if reverse else position
        return nest.pack_sequence_as(self.structure, [raw.ReadRow(tensor, index) for tensor in self.tensors])


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
) -> Any:
    """The results of `fn` on each row of `elems`, stacked.

    The rows are taken as if one after another, whatever `parallel_iterations` says.
    """
    del parallel_iterations, swap_memory  # Iterations behave as if in turn, and all memory is the host's.
    del infer_shape  # Results of differing shapes could not be stacked anyway.
    with name_scope(name, "map", [nest.flatten(elems)]):
        rows = _Rows(fn, elems)
        if dtype is None:
            dtype = nest.pack_sequence_as(elems, [tensor.dtype for tensor in rows.tensors])

        def step(i: Tensor, state: Any) -> tuple[Any, Any]:
            result = fn(rows.at(i))
            nest.assert_same_structure(dtype, result, check_types=False)
            outputs = []
            for leaf, wanted in zip(nest.flatten(result), map(as_dtype, nest.flatten(dtype))):
                outputs.append(convert(leaf, preferred_dtype=wanted))
                if outputs[-1].dtype.base_dtype is not wanted.base_dtype:
                    raise ValueError(
                        f"fn returns {outputs[-1].dtype.name} where map_fn expects {wanted.name}. "
                        "Give the types of its results as `dtype`."
                    )
            return state, outputs

        return nest.pack_sequence_as(dtype, counted_loop(rows.count, step, (), back_prop=back_prop)[1])


def vectorized_map(fn: Callable[[Any], Any], elems: Any) -> Any:
    """The results of `fn` on each row of `elems`, stacked. The rows must not depend on each other."""
    with name_scope(None, "vectorized_map", [nest.flatten(elems)]):
        rows = _Rows(fn, elems)
        return counted_loop(rows.count, lambda i, state: (state, fn(rows.at(i))), ())[1]


def _accumulate(
    fn: Callable[[Any, Any], Any], rows: _Rows, initializer: Any, reverse: bool, back_prop: bool, keep: bool
) -> tuple[Any, Any, Any]:
    """The first accumulator, the last, and (if `keep`) those after each step."""
    skipped = int(initializer is None)
    if skipped and rows.length == 0:
        raise ValueError("With no initializer, elems must have at least one row")
    first = rows.at(0, reverse) if skipped else initializer

    def step(i: Tensor, state: Any) -> tuple[Any, Any]:
        result = fn(state, rows.at(i + 1 if skipped else i, reverse))
        nest.assert_same_structure(state, result, check_types=False)
        leaves = [as_leaf(new, old.dtype) for old, new in zip(nest.flatten(state), nest.flatten(result))]
        result = nest.pack_sequence_as(state, leaves)
        return result, result if keep else ()

    return first, *counted_loop(rows.count - skipped if skipped else rows.count, step, first, back_prop=back_prop)


def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Every value of `accumulator = fn(accumulator, row)` over the rows of `elems`, stacked."""
    del parallel_iterations, swap_memory  # Iterations behave as if in turn, and all memory is the host's.
    del infer_shape  # Results of differing shapes could not be stacked anyway.
    with name_scope(name, "scan", [nest.flatten(elems)]):
        rows = _Rows(fn, elems)
        first, _, later = _accumulate(fn, rows, initializer, reverse, back_prop, keep=True)
        results = []
        for head, stacked in zip(nest.flatten(first), nest.flatten(later)):
            if initializer is None:
                head = raw.ExpandDims(head if back_prop else raw.StopGradient(head), 0)
                if not shapes.is_known(head.dims):
                    # With a single row there were no steps to tell the shape of their results.
                    stacked = raw.Reshape(stacked, raw.ConcatV2([[rows.count - 1], shape_of(head)[1:]], 0))
                stacked = raw.ConcatV2([head, stacked], 0)
            results.append(raw.ReverseV2(stacked, [0]) if reverse else stacked)
            results[-1].set_shape(stacked.dims and (rows.length, *stacked.dims[1:]))
        return nest.pack_sequence_as(first, results)


def foldl(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """The last value of `accumulator = fn(accumulator, row)` over the rows of `elems`, from first to last."""
    del parallel_iterations, swap_memory  # Iterations behave as if in turn, and all memory is the host's.
    with name_scope(name, "foldl", [nest.flatten(elems)]):
        return _accumulate(fn, _Rows(fn, elems), initializer, False, back_prop, keep=False)[1]


def foldr(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """The last value of `accumulator = fn(accumulator, row)` over the rows of `elems`, from last to first."""
    del parallel_iterations, swap_memory  # Iterations behave as if in turn, and all memory is the host's.
    with name_scope(name, "foldr", [nest.flatten(elems)]):
        return _accumulate(fn, _Rows(fn, elems), initializer, True, back_prop, keep=False)[1]
