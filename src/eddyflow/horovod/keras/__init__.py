"""`import horovod.keras as hvd`. Its collectives take and give NumPy values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eddyflow.horovod import collectives
from eddyflow.horovod.collectives import Average, Compression, Sum  # noqa: F401
from eddyflow.horovod.job import *  # noqa: F403
from eddyflow.horovod.keras import callbacks  # noqa: F401
from eddyflow.keras.backend import get_session
from eddyflow.keras.borrowing import load_keras

_keras = load_keras()


def _distributed(
    kind: Any,
    name: str | None = None,
    compression: Any = Compression.none,
    sparse_as_dense: bool = False,
    backward_passes_per_step: int = 1,
    op: Any = Average,
    gradient_predivide_factor: float = 1.0,
) -> Any:
    """A subclass of the same name, so that a saved model also loads without Horovod."""
    reduced = collectives.gradient_reducer(
        name or f"Distributed{kind.__name__}",
        compression,
        sparse_as_dense,
        backward_passes_per_step,
        op,
        gradient_predivide_factor,
    )
    return type(kind.__name__, (kind,), {"get_gradients": lambda self, *args: reduced(kind.get_gradients(self, *args))})


def DistributedOptimizer(
    optimizer: Any,
    name: str | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    sparse_as_dense: bool = False,
    gradient_predivide_factor: float = 1.0,
    op: Any = Average,
    backward_passes_per_step: int = 1,
) -> Any:
    """An optimizer like this one, whose gradients are the average over all ranks."""
    del device_dense, device_sparse  # Placement does not change a result.
    if type(backward_passes_per_step) is float and gradient_predivide_factor == 1:
        # A count is never a float, so this caller has the two numbers in each other's places.
        gradient_predivide_factor, backward_passes_per_step = backward_passes_per_step, 1
    if not hasattr(optimizer, "get_updates"):
        raise ValueError(f"Expected a Keras optimizer, not {optimizer!r}. For tf.train's, use horovod.tensorflow.")
    return _distributed(
        type(optimizer), name, compression, sparse_as_dense, backward_passes_per_step, op, gradient_predivide_factor
    ).from_config(optimizer.get_config())


def _loader(models: Any, optimizers: Any) -> Callable[..., Any]:
    def load_model(
        filepath: Any, custom_optimizers: Any = None, custom_objects: Any = None, compression: Any = Compression.none
    ) -> Any:
        """A saved model whose optimizer is distributed, with the optimizer's state restored."""
        own = [kind for kind in vars(optimizers).values() if isinstance(kind, type) and hasattr(kind, "get_updates")]
        # Keras looks up its own optimizers in lower case.
        classes = {
            key: _distributed(kind, compression=compression)
            for kind in (*own, *(custom_optimizers or ()))
            for key in (kind.__name__, kind.__name__.lower())
        }
        return models.load_model(filepath, custom_objects={**classes, **(custom_objects or {})})

    return load_model


load_model = _loader(_keras.models, _keras.optimizers)


def _run(fetch: Any) -> Any:
    return get_session().run(fetch)


def broadcast_global_variables(root_rank: int) -> None:
    _run(collectives.broadcast_global_variables(root_rank))


def allreduce(
    value: Any,
    name: str | None = None,
    average: bool | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    op: Any = None,
    compression: Any = Compression.none,
    **options: Any,
) -> Any:
    options.update(prescale_factor=prescale_factor, postscale_factor=postscale_factor, op=op, compression=compression)
    return _run(collectives.allreduce(value, average, name=name, **options))


def allgather(value: Any, name: str | None = None) -> Any:
    return _run(collectives.allgather(value, name))


def broadcast(value: Any, root_rank: int, name: str | None = None) -> Any:
    return _run(collectives.broadcast(value, root_rank, name))
