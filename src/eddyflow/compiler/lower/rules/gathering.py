"""Picking and placing elements by index tensors."""

from __future__ import annotations

from typing import Any

from eddyflow.compiler.ir import arrays, maps, views
from eddyflow.compiler.ir.builder import as_index, assume, check
from eddyflow.compiler.ir.refusals import InvalidShapes, NotNative
from eddyflow.compiler.ir.values import BOOL, I64, MAX_SIZE, Shape, Value
from eddyflow.compiler.lower.registry import checked_axis, checked_size, known_axis, rule, scalar, shape_from
from eddyflow.compiler.lower.rules.loops import flat, true_places
from eddyflow.compiler.lower.rules.shaping import expand, stack
from eddyflow.graph import Operation, errors

_MODES = {
    "Update": "set",
    "Add": "add",
    "Sub": "sub",
    "Mul": "mul",
    "Min": "min",
    "Max": "max",
    "Sum": "add",
    "Prod": "mul",
}


def _mode(op: Operation) -> str:
    return next(mode for suffix, mode in _MODES.items() if op.type.endswith(suffix))


def gather(x: Value, indices: Value, axis: int, batch: int = 0) -> Value:
    for a, b in zip(x.shape[:batch], indices.shape):
        maps.same_size(a, b)
    shape = (*x.shape[:axis], *indices.shape[batch:], *x.shape[axis + 1 :])
    after = axis + indices.rank - batch
    picks = arrays.checked_indices(indices, x.shape[axis])
    picks = views.spread(picks, shape, [*range(batch), *range(axis, after)])
    return views.view(x, shape, [*views.whole(axis), (picks, ()), *views.whole(x.rank - axis - 1, after)])


def take(x: Value, rows: Value) -> Value:
    """The rows of `x` with these int64 numbers, which are known to be in range."""
    shape = (*rows.shape, *x.shape[1:])
    picks = views.spread(rows, shape, range(rows.rank))
    return views.view(x, shape, [(picks, ()), *views.whole(x.rank - 1, rows.rank)])


def take_along_last(x: Value, places: Value) -> Value:
    """From each row of `x`, the entries at that row's `places`, which are known to be in range."""
    return views.view(x, places.shape, [*views.whole(x.rank - 1), (maps.cast(places, I64), ())])


@rule("GatherV2 Gather ResourceGather")
def _gather(op: Operation, x: Value, indices: Value, *given: Value) -> Value:
    batch = op.attrs.get("batch_dims", 0)
    if batch < 0:
        batch += indices.rank
    axis = known_axis(given[0], x.rank) if given else checked_axis(batch, x.rank)
    if not 0 <= batch <= min(axis, indices.rank):
        raise InvalidShapes("batch_dims is out of range")
    return gather(x, indices, axis, batch)


def coordinates(x: Value, indices: Value) -> tuple[Shape, views.Addressing]:
    """The shape and the addressing of the parts of `x` that rows of coordinates pick."""
    *outer, depth = indices.shape or (0,)
    if not isinstance(depth, int) or not 0 < depth <= x.rank:
        raise NotNative("the number of coordinates is not known")
    shape = (*outer, *x.shape[depth:])
    columns = [views.reshape(views.part(indices, len(outer), k, 1), tuple(outer)) for k in range(depth)]
    starts = [
        (views.spread(arrays.checked_indices(column, size), shape, range(len(outer))), ())
        for column, size in zip(columns, x.shape)
    ]
    return shape, [*starts, *views.whole(x.rank - depth, len(outer))]


@rule("GatherNd ResourceGatherNd")
def _gather_nd(op: Operation, x: Value, indices: Value) -> Value:
    return views.view(x, *coordinates(x, indices))


@rule("""TensorScatterUpdate TensorScatterAdd TensorScatterSub ScatterNdNonAliasingAdd ScatterNdUpdate ScatterNdAdd
         ScatterNdSub ResourceScatterNdUpdate ResourceScatterNdAdd ResourceScatterNdSub""")
def _scatter_into(op: Operation, x: Value, indices: Value, updates: Value, mode: str = "") -> Value:
    shape, addressing = coordinates(x, indices)
    return arrays.update(x, maps.same_shape(updates, shape), addressing, mode or _mode(op))


@rule("ScatterNd")
def _scatter_nd(op: Operation, indices: Value, updates: Value, shape: Value) -> Value:
    return _scatter_into(op, views.zeros(updates.dtype, shape_from(shape)), indices, updates, "add")


def scatter_rows(x: Value, rows: Value, updates: Value, mode: str) -> Value:
    picks = views.spread(rows, updates.shape, range(rows.rank))
    return arrays.update(x, updates, [(picks, ()), *views.whole(x.rank - 1, rows.rank)], mode)


@rule(" ".join(f"{kind}Scatter{mode}" for kind in ("", "Resource") for mode in "Update Add Sub Mul Min Max".split()))
def _scatter(op: Operation, x: Value, indices: Value, updates: Value) -> Value:
    shape = (*indices.shape, *x.shape[1:])
    updates = maps.same_shape(updates, shape) if updates.shape else views.fill(updates, shape)
    return scatter_rows(x, arrays.checked_indices(indices, x.shape[0]), updates, _mode(op))


@rule("OneHot")
def _one_hot(op: Operation, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    axis = checked_axis(op.attrs["axis"], indices.rank + 1)
    shape = (*indices.shape[:axis], checked_size(maps.to_size(scalar(depth))), *indices.shape[axis:])
    hit = maps.equal(maps.cast(expand(indices, axis), I64), views.positions(shape, axis))
    return maps.select(hit, scalar(on), scalar(off))


@rule("Where")
def _where(op: Operation, condition: Value) -> Value:
    if not condition.shape:
        raise NotNative("a scalar condition")
    total = views.count_of(condition.shape)
    found, count = true_places(flat(maps.cast(condition, BOOL)))
    check(count <= MAX_SIZE, "{} elements are too many to list", count, error=errors.ResourceExhaustedError)
    rest = views.part(found, 0, 0, assume(count, 0, min(as_index(total).hi, MAX_SIZE)))
    columns = []
    for size in reversed(condition.shape[1:]):
        columns.append(rest % size)
        rest = rest // size
    return stack([rest, *reversed(columns)], 1)


@rule("CountUpTo ResourceCountUpTo")
def _count_up_to(op: Operation, old: Value) -> Any:
    check(scalar(old) < op.attrs["limit"], f"Reached limit of {op.attrs['limit']}", error=errors.OutOfRangeError)
    return old + 1, old
