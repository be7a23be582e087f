"""`tf.distribute`'s default strategy, in which the program is the only replica. There is no other."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from eddyflow.api.framework.graphs import group
from eddyflow.api.numerical.reductions import reduce_mean, reduce_sum
from eddyflow.graph import Operation, Tensor
from eddyflow.ops import constant, raw

Result = TypeVar("Result")


class ReduceOp(enum.Enum):
    """How the values of replicas are combined."""

    SUM, MEAN = "SUM", "MEAN"


class DefaultStrategy:
    """Runs a function once, and combines one value into itself."""

    num_replicas_in_sync = 1

    def scope(self) -> AbstractContextManager[DefaultStrategy]:
        return nullcontext(self)

    def run(
        self, fn: Callable[..., Result], args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Result:
        return fn(*args, **(kwargs or {}))

    experimental_run_v2 = run

    def experimental_local_results(self, value: Result) -> tuple[Result]:
        return (value,)

    unwrap = experimental_local_results

    def group(self, value: Any, name: str | None = None) -> Operation:
        return group(value, name=name)

    def reduce(self, reduce_op: ReduceOp | str, value: Tensor, axis: int | None = None) -> Tensor:
        """`value` itself, or with an `axis`, its sum or mean along that."""
        operation = ReduceOp(reduce_op.upper() if isinstance(reduce_op, str) else reduce_op)
        if axis is None:
            return value
        return reduce_sum(value, axis) if operation is ReduceOp.SUM else reduce_mean(value, axis)


class ReplicaContext:
    """The place of the one replica."""

    num_replicas_in_sync = 1
    strategy = DefaultStrategy()

    @property
    def replica_id_in_sync_group(self) -> Tensor:
        return constant(0)

    def merge_call(
        self, merge_fn: Callable[..., Result], args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Result:
        return merge_fn(self.strategy, *args, **(kwargs or {}))

    def all_reduce(self, reduce_op: ReduceOp | str, value: Tensor) -> Tensor:
        return self.strategy.reduce(reduce_op, value)


def get_strategy() -> DefaultStrategy:
    """The default strategy."""
    return ReplicaContext.strategy


def get_replica_context() -> ReplicaContext:
    """The context of the one replica."""
    return ReplicaContext()


def should_run_distribute_coordinator(config: Any) -> bool:
    """No: only a strategy for several workers needs a coordinator."""
    del config  # It cannot hold such a strategy, since none can be made.
    return False


def all_sum(tensors: Sequence[Tensor]) -> list[Tensor]:
    """NCCL's all-reduce over the towers of one graph: the sum of `tensors`, once for each."""
    total = raw.AddN(list(tensors))
    return [raw.Identity(total) for _ in tensors]


class TpuContext:
    """What libraries ask to learn whether they build for a TPU. They never do."""

    number_of_shards: int | None = None


def get_tpu_context() -> TpuContext:
    """A context with no shards."""
    return TpuContext()


def cross_replica_sum(x: Tensor, group_assignment: Any = None, name: str | None = None) -> Tensor:
    """The sum over the one replica."""
    del group_assignment  # There is one group.
    return raw.Identity(x, name=name)
