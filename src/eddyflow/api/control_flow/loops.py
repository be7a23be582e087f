"""`tf.while_loop`, and the counted loop that scan, map_fn and dynamic_rnn are built on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from eddyflow.api.control_flow.structures import DTypeMismatch, as_leaf, components, is_same_kind, own_output, packed
from eddyflow.graph import (
    Composite,
    Dims,
    Graph,
    Tensor,
    TensorShape,
    dtypes,
    get_default_graph,
    name_scope,
    nest,
    shapes,
    static_value,
)
from eddyflow.ops import cast, convert, raw
from eddyflow.ops.core import lists
from eddyflow.ops.core.control import LoopBuilder, passed_on
from eddyflow.ops.core.tapes import tape

# Builds one iteration from the carries. Returns the predicate and the new carries, both in the loop's blocks.
Trace = Callable[[LoopBuilder, Any], tuple[Tensor, Any]]


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: Any = None,
    return_same_structure: bool = False,
) -> Any:
    """Repeat `body` while `cond` holds. Iterations behave as if sequential, whatever `parallel_iterations` says."""
    del swap_memory  # All memory is the host's.
    if not callable(cond) or not callable(body):
        raise TypeError("cond and body must be callable.")
    if not nest.is_nested(loop_vars) or not len(loop_vars):
        raise ValueError(f"loop_vars must be a list or tuple that is not empty, but is {loop_vars!r}")
    if parallel_iterations < 1:
        raise TypeError("parallel_iterations must be a positive integer.")
    # With maximum_iterations, TensorFlow takes and gives a single loop variable without the list around it.
    unwrap = len(loop_vars) == 1 and maximum_iterations is not None
    if unwrap and shape_invariants is not None and not nest.is_same_structure(loop_vars, shape_invariants):
        shape_invariants = [shape_invariants]
    returned: list[Any] = []

    def trace(builder: LoopBuilder, state: Any) -> tuple[Tensor, Any]:
        with builder.test():
            predicate = _predicate(cond(*state))
            if limit is not None:
                predicate = raw.LogicalAnd(cast(builder.index, limit.dtype) < limit, predicate)
        with builder.body():
            result = body(*state)
        is_bare = not nest.is_nested(result) or (len(loop_vars) == 1 and nest.is_same_structure(state[0], result))
        returned[:] = [[result] if is_bare else result]
        return predicate, returned[0]

    with name_scope(name or None, "while", [nest.flatten(loop_vars)]) as scope:
        limit = None if maximum_iterations is None else convert(maximum_iterations, name="maximum_iterations")
        if limit is not None and limit.dims not in ((), None):
            raise ValueError(f"maximum_iterations must be a scalar, but has the shape {limit.shape}")
        _, outputs = _build(scope, trace, loop_vars, shape_invariants, back_prop)
    result = nest.pack_sequence_as(returned[0], outputs)
    return result[0] if unwrap or (len(outputs) == 1 and not return_same_structure) else result


def counted_loop(
    count: Any,
    step: Callable[[Tensor, Any], tuple[Any, Any]],
    state: Any,
    name: str | None = None,
    back_prop: bool = True,
) -> tuple[Any, Any]:
    """Run `state, outputs = step(i, state)` for i below `count`. Returns the last state and the outputs, stacked."""
    emitted: list[Any] = []

    def trace(builder: LoopBuilder, current: Any) -> tuple[Tensor, Any]:
        with builder.test():
            predicate = builder.index < count
        with builder.body():
            following, outputs = step(builder.index, current)
            emitted[:] = [outputs, [passed_on(leaf) for leaf in nest.flatten(outputs)]]
        return predicate, following

    with name_scope(name, "while", [count, nest.flatten(state)]) as scope:
        count = cast(count, dtypes.int32)
        builder, final = _build(scope, trace, state, None, back_prop)
        length = static_value(count)
        stacked = [
            lists.stack(tape(leaf, builder.loop), length if length is None else max(int(length), 0))
            for leaf in emitted[1]
        ]
    return nest.pack_sequence_as(state, final), nest.pack_sequence_as(emitted[0], stacked)


def _predicate(value: Any) -> Tensor:
    predicate = convert(value)
    if predicate.dtype.base_dtype is not dtypes.bool:
        raise TypeError(f"A loop's condition must be of type bool, but is {predicate}")
    if predicate.dims not in ((), None):
        raise ValueError(f"A loop's condition must be a scalar, but is {predicate}")
    return predicate


def _build(scope: str, trace: Trace, state: Any, invariants: Any, back_prop: bool) -> tuple[LoopBuilder, list[Any]]:
    """Trace the loop, again with wider shapes while a carry changes size. Returns the final carries as flat leaves."""
    graph = get_default_graph()
    leaves = [as_leaf(leaf) for leaf in nest.flatten(state)]
    starts = components(leaves)
    dims = [start.dims for start in starts] if invariants is None else _declared(state, leaves, invariants)
    while True:
        with graph.journal.trace() as roll_back:
            builder = LoopBuilder(graph, scope)
            builder.loop.back_prop = back_prop
            params = [builder.carry(start, sizes) for start, sizes in zip(starts, dims)]
            predicate, result = trace(builder, packed(state, leaves, params))
            with builder.body():
                new_leaves = _next_leaves(state, leaves, result)
            results = components(new_leaves)
            wider = [
                _widened(scope, k, sizes, param, new, invariants is not None)
                for k, (sizes, param, new) in enumerate(zip(dims, params, results))
            ]
            if wider == dims:
                break
            _drop(graph, builder, roll_back)
            dims = wider
    outputs = [own_output(output, "Exit") for output in builder.finish(predicate, results)[:-1]]
    for output, sizes in zip(outputs, dims):
        output.dims = sizes  # Whatever set_shape said in the body.
    return builder, nest.flatten(packed(leaves, new_leaves, outputs))


def _drop(graph: Graph, builder: LoopBuilder, roll_back: Callable[[], None]) -> None:
    for block in builder.loop.blocks:
        graph.discard(block)
    roll_back()


def _declared(state: Any, leaves: Sequence[Any], invariants: Any) -> list[Dims]:
    if nest.is_nested(invariants) and len(invariants) != len(state):
        raise ValueError(f"There are {len(state)} loop variables, but {len(invariants)} shape invariants")
    dims = []
    for leaf, declared in zip(leaves, nest.flatten_up_to(state, invariants)):
        declared = getattr(declared, "shape", declared)
        if isinstance(leaf, Composite):
            dims += leaf._invariants(declared)
            continue
        dims.append(leaf.dims if declared is None else TensorShape(declared).sizes)
        if shapes.widen(dims[-1], leaf.dims) != dims[-1]:
            raise ValueError(f"The shape invariant {shapes.show(dims[-1])} does not fit the first value, {leaf}")
    return dims


def _next_leaves(state: Any, leaves: Sequence[Any], result: Any) -> list[Any]:
    nest.assert_same_structure(state, result, check_types=False)
    found = []
    for old, new in zip(leaves, nest.flatten(result)):
        if isinstance(old, Composite) and not is_same_kind(old, new):
            raise TypeError(f"A loop variable starts as {old}, but becomes {new}")
        found.append(new if isinstance(old, Composite) else convert(new, preferred_dtype=old.dtype))
    return found


def _widened(scope: str, position: int, dims: Dims, param: Tensor, new: Tensor, declared: bool) -> Dims:
    """The shape that carry `position` needs, given that it was traced with `dims` and became `new`."""
    label = f"Loop variable {position} of '{scope[:-1]}'"
    origin = f"\n  The new value comes from '{new.op.name}', created at {new.op.where}."
    if new.dtype.base_dtype is not param.dtype:
        raise DTypeMismatch(
            f"{label} starts as {param.dtype.name}, but is {new.dtype.name} after one iteration.{origin}"
        )
    wider = shapes.widen(dims, new.dims)
    if declared and wider != dims:
        raise ValueError(
            f"{label} is declared {shapes.show(dims)} in shape_invariants, but is {new.shape} after one "
            f"iteration.{origin}\n  To let it vary, declare it as "
            f"TensorShape({wider and list(wider)}), or leave shape_invariants out."
        )
    if dims is not None and new.dims is not None and len(dims) != len(new.dims):
        raise ValueError(
            f"{label} starts with the shape {shapes.show(dims)}, but is {new.shape} after one "
            f"iteration. Its rank may change only if shape_invariants says TensorShape(None).{origin}"
        )
    return wider
