"""Collectives on tensors and variables."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from eddyflow.api.framework import graphs
from eddyflow.api.state import variable_sets
from eddyflow.graph import Operation, Tensor, dtypes, name_scope
from eddyflow.horovod.job import size
from eddyflow.ops import IndexedSlices, cast, convert, raw

__all__ = [
    "Average",
    "Compression",
    "Sum",
    "allgather",
    "allreduce",
    "broadcast",
    "broadcast_global_variables",
    "broadcast_variables",
    "grouped_allreduce",
    "join",
]


class ReduceOp(enum.Enum):
    Average, Sum = range(2)


Average, Sum = ReduceOp


class NoneCompressor:
    @staticmethod
    def compress(tensor: Tensor) -> tuple[Tensor, Any]:
        return tensor, tensor.dtype

    @staticmethod
    def decompress(tensor: Tensor, ctx: Any) -> Tensor:
        return cast(tensor, ctx)


class FP16Compressor(NoneCompressor):
    @staticmethod
    def compress(tensor: Tensor) -> tuple[Tensor, Any]:
        return cast(tensor, dtypes.float16) if tensor.dtype.is_floating else tensor, tensor.dtype


class Compression:
    none, fp16 = NoneCompressor, FP16Compressor


def _fused(collective: Callable[[list[Tensor]], list[Tensor]], tensors: Sequence[Any]) -> list[Tensor]:
    """`collective` of each tensor, with one op for each dtype."""
    results = [convert(tensor) for tensor in tensors]
    for dtype in dict.fromkeys(tensor.dtype.base_dtype for tensor in results):
        places = [place for place, tensor in enumerate(results) if tensor.dtype.base_dtype is dtype]
        for place, result in zip(places, collective([results[place] for place in places])):
            results[place] = result
    return results


def grouped_allreduce(
    tensors: Sequence[Any],
    average: bool | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    name: str | None = None,
) -> list[Any]:
    """The average, or the sum, of each tensor over all ranks. IndexedSlices stay sparse, and None stays None."""
    del device_dense, device_sparse  # Placement does not change a result.
    if op not in (None, Average, Sum) or (op is not None and average is not None):
        raise ValueError("Pass either `average`, or an `op` of hvd.Average or hvd.Sum.")
    averaged = op is not Sum and (average is None or average)

    def scaled(tensor: Tensor, factor: float) -> Tensor:
        return tensor if factor == 1 else tensor * factor

    def finished(total: Tensor) -> Tensor:
        return scaled(total / size() if averaged else total, postscale_factor)

    results = list(tensors)
    sparse = {place: each for place, each in enumerate(results) if isinstance(each, IndexedSlices)}
    with name_scope(name, "allreduce", results):
        dense = {
            place: compression.compress(scaled(convert(each), prescale_factor))
            for place, each in enumerate(results)
            if each is not None and place not in sparse
        }
        totals = _fused(raw.HorovodAllreduce, [tensor for tensor, _ in dense.values()])
        for (place, (_, context)), total in zip(dense.items(), totals):
            results[place] = finished(compression.decompress(total, context))
        parts = [part for each in sparse.values() for part in (scaled(each.values, prescale_factor), each.indices)]
        gathered = _fused(raw.HorovodAllgather, parts)
        for (place, each), values, indices in zip(sparse.items(), gathered[::2], gathered[1::2]):
            results[place] = IndexedSlices(finished(values), indices, each.dense_shape)
    return results


def allreduce(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    """`grouped_allreduce` of one tensor."""
    return grouped_allreduce([tensor], *args, **kwargs)[0]


def allgather(tensor: Any, name: str | None = None) -> Tensor:
    """All ranks' tensors joined along the first axis, in which they may differ."""
    return raw.HorovodAllgather([tensor], name=name)[0]


def broadcast(tensor: Any, root_rank: int, name: str | None = None) -> Tensor:
    return raw.HorovodBroadcast([tensor], root_rank=root_rank, name=name)[0]


def join() -> Tensor:
    """Run this when a rank's data ends. It adds zeros to the others' sums until all have, and gives the last rank."""
    return raw.HorovodJoin()


def broadcast_variables(variables: Any, root_rank: int) -> Operation:
    variables = list(variables)
    values = _fused(partial(raw.HorovodBroadcast, root_rank=root_rank), variables)
    return graphs.group([variable.assign(value) for variable, value in zip(variables, values)])


def broadcast_global_variables(root_rank: int) -> Operation:
    return broadcast_variables(variable_sets.global_variables(), root_rank)


def gradient_reducer(
    name: str,
    compression: Any,
    sparse_as_dense: bool,
    backward_passes_per_step: int,
    op: ReduceOp,
    gradient_predivide_factor: float,
) -> Callable[[Sequence[Any]], list[Any]]:
    """What a distributed optimizer does to its gradients."""
    if backward_passes_per_step != 1:
        raise NotImplementedError(
            f"backward_passes_per_step is {backward_passes_per_step}, and only 1 is supported. If that was meant as "
            "gradient_predivide_factor, pass it by name."
        )

    def reduced(grads: Sequence[Any]) -> list[Any]:
        if size() == 1:
            return list(grads)
        if sparse_as_dense:
            grads = [None if grad is None else convert(grad) for grad in grads]
        return grouped_allreduce(
            grads,
            compression=compression,
            op=op,
            prescale_factor=1 / gradient_predivide_factor,
            postscale_factor=gradient_predivide_factor,
            name=f"{name}_Allreduce",
        )

    return reduced
