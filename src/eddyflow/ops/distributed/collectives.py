"""Horovod's collectives. Each takes any number of tensors of one dtype, which travel together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.graph import Context, Dims, Op, Operation, Tensor, Value, register, shapes
from eddyflow.ops.build import raw, shape_of
from eddyflow.ops.distributed import communicator


class Collective(Op):
    signature = "tensor: N*T -> output: N*T"
    effect = blocks = True
    free_axes = 0  # How many leading axes may differ in size between ranks.

    def shapes(self, op: Operation) -> Sequence[Dims]:
        return [tensor.dims for tensor in op.inputs]

    def run(self, context: Context, op: Operation, *values: Value) -> Any:
        job, arrays = communicator.current(), [np.asarray(value) for value in values]
        sizes = " ".join(
            shapes.show((None,) * min(self.free_axes, array.ndim) + array.shape[self.free_axes :]) for array in arrays
        )
        source = f" from rank {op.attrs['root_rank']}" if "root_rank" in op.attrs else ""
        with job.agreed(
            f"{op.type} '{op.name}'{source} of {op.attrs['T'].name} {sizes}", context.poll, self.summand(arrays)
        ):
            return self.exchange(job, op, arrays)

    def exchange(self, job: communicator.Alone, op: Operation, arrays: list[Value]) -> list[Value]:
        raise NotImplementedError

    def summand(self, arrays: list[Value]) -> communicator.Summand | None:
        """What a rank that has joined contributes zeros to, if it can take part."""
        return None


@register
class HorovodAllreduce(Collective):
    attrs = "T: number"

    def exchange(self, job: communicator.Alone, op: Operation, arrays: list[Value]) -> list[Value]:
        return job.summed(arrays)

    def summand(self, arrays: list[Value]) -> communicator.Summand:
        return communicator.Summand(arrays[0].dtype, sum(array.size for array in arrays))

    def gradient(self, op: Operation, *grads: Tensor) -> Any:
        return raw.HorovodAllreduce(grads)


@register
class HorovodAllgather(Collective):
    free_axes = 1

    def shapes(self, op: Operation) -> Sequence[Dims]:
        if any(tensor.dims == () for tensor in op.inputs):
            raise ValueError("allgather joins tensors along their first axis, which a scalar lacks")
        return [tensor.dims and (None, *tensor.dims[1:]) for tensor in op.inputs]

    def exchange(self, job: communicator.Alone, op: Operation, arrays: list[Value]) -> list[Value]:
        return [np.concatenate(parts) for parts in zip(*job.gathered(arrays))]

    def gradient(self, op: Operation, *grads: Tensor) -> Any:
        rank = communicator.current().rank
        counts = raw.HorovodAllgather([shape_of(tensor)[:1] for tensor in op.inputs])
        starts = [raw.Sum(rows[:rank], 0) for rows in counts]
        mine = [
            total[start : start + rows[rank]] for total, start, rows in zip(raw.HorovodAllreduce(grads), starts, counts)
        ]
        for grad, tensor in zip(mine, op.inputs):
            grad.set_shape(tensor.dims)
        return mine


@register
class HorovodJoin(Op):
    signature = "-> output: int32"
    effect = blocks = True
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return ()

    def run(self, context: Context, op: Operation) -> int:
        return communicator.current().idle_until_all(context.poll)


@register
class HorovodBroadcast(Collective):
    attrs = "root_rank: int"

    def exchange(self, job: communicator.Alone, op: Operation, arrays: list[Value]) -> list[Value]:
        if not 0 <= op.attrs["root_rank"] < job.size:
            raise ValueError(f"root_rank = {op.attrs['root_rank']} is not in [0, {job.size})")
        return job.broadcast(arrays, op.attrs["root_rank"])

    def gradient(self, op: Operation, *grads: Tensor) -> Any:
        # The other ranks' zeros still depend on the sum, so that every rank takes part in it.
        weight = int(communicator.current().rank == op.attrs["root_rank"])
        return [total * weight for total in raw.HorovodAllreduce(grads)]
