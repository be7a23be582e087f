"""`import horovod.tensorflow as hvd`."""

from __future__ import annotations

from typing import Any

from typing_extensions import override

import eddyflow.v1 as tf
from eddyflow.contrib.optimizers import WrappingOptimizer
from eddyflow.horovod import collectives
from eddyflow.horovod.collectives import *  # noqa: F403
from eddyflow.horovod.job import *  # noqa: F403


class BroadcastGlobalVariablesHook(tf.train.SessionRunHook):  # type: ignore[name-defined]
    """Gives every rank the variables of `root_rank`, once they are initialised or restored."""

    def __init__(self, root_rank: int, device: str = "") -> None:
        del device  # Placement does not change a result.
        self.root_rank = root_rank
        self.bcast_op: Any = None

    def begin(self) -> None:
        if self.bcast_op is None or self.bcast_op.graph is not tf.get_default_graph():  # type: ignore[attr-defined]
            self.bcast_op = collectives.broadcast_global_variables(self.root_rank)

    @override
    def after_create_session(self, session: Any, coord: Any) -> None:
        session.run(self.bcast_op)


class DistributedOptimizer(WrappingOptimizer):
    """An optimizer whose `compute_gradients` gives the average over all ranks."""

    def __init__(
        self,
        optimizer: Any,
        name: str | None = None,
        use_locking: bool = False,
        device_dense: str = "",
        device_sparse: str = "",
        compression: Any = collectives.Compression.none,
        sparse_as_dense: bool = False,
        backward_passes_per_step: int = 1,
        op: Any = collectives.Average,
        gradient_predivide_factor: float = 1.0,
    ) -> None:
        del device_dense, device_sparse  # Placement does not change a result.
        if not hasattr(optimizer, "compute_gradients"):
            raise ValueError(f"Expected a tf.train optimizer, not {optimizer!r}. For Keras, use horovod.keras.")
        super().__init__(optimizer, name or f"Distributed{type(optimizer).__name__}", use_locking)
        self._reduced = collectives.gradient_reducer(
            self._name, compression, sparse_as_dense, backward_passes_per_step, op, gradient_predivide_factor
        )

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        grads, variables = zip(*super().compute_gradients(*args, **kwargs))
        return list(zip(self._reduced(grads), variables))
