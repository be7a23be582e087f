"""Matrix products."""

from __future__ import annotations

from eddyflow.compiler.ir import maps, views
from eddyflow.compiler.ir.builder import pure
from eddyflow.compiler.ir.high_level import MatMul
from eddyflow.compiler.ir.refusals import InvalidShapes
from eddyflow.compiler.ir.values import F16, F32, Value
from eddyflow.compiler.ir.views import swapped
from eddyflow.compiler.lower.registry import rule
from eddyflow.graph import Operation


def matmul(a: Value, b: Value) -> Value:
    if a.dtype == F16:
        return maps.cast(matmul(maps.cast(a, F32), maps.cast(b, F32)), F16)
    if a.rank < 2 or b.rank < 2:
        raise InvalidShapes("not matrices")
    inner = maps.same_size(a.shape[-1], b.shape[-2], "Matrix size-incompatible: the inner sizes are {} and {}")
    rows, columns = a.shape[-2], b.shape[-1]
    batch = maps.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a = maps.broadcast_to(views.relabel(a, (*a.shape[:-1], inner)), (*batch, rows, inner))
    b = views.relabel(b, (*b.shape[:-2], inner, columns))
    shape = (*batch, rows, columns)
    if all(views.is_tiny(a.dtype, each) for each in (a.shape, b.shape, shape)) and 0 not in a.shape:
        return views.pack(views.items(a) @ views.items(b), a.dtype)
    return pure(MatMul(a, b), a.dtype, shape)


@rule("MatMul BatchMatMul BatchMatMulV2")
def _matmul(op: Operation, a: Value, b: Value) -> Value:
    flags = ("transpose_a", "transpose_b") if op.type == "MatMul" else ("adj_x", "adj_y")
    if min(a.rank, b.rank) < 2 or (op.type == "MatMul" and max(a.rank, b.rank) > 2):
        raise InvalidShapes("not matrices")
    if op.type == "BatchMatMul":
        b = maps.same_shape(b, (*a.shape[:-2], *b.shape[-2:]))
    return matmul(*(swapped(x) if op.attrs[flag] else x for x, flag in zip((a, b), flags)))
