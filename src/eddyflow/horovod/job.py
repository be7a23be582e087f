"""Joining the job, and this process's place in it."""

from __future__ import annotations

from typing import Any

from eddyflow.ops.distributed import communicator

__all__ = [
    "allgather_object",
    "broadcast_object",
    "cross_rank",
    "cross_size",
    "gloo_built",
    "gloo_enabled",
    "init",
    "is_initialized",
    "local_rank",
    "local_size",
    "mpi_built",
    "mpi_enabled",
    "mpi_threads_supported",
    "nccl_built",
    "rocm_built",
    "ccl_built",
    "cuda_built",
    "ddl_built",
    "rank",
    "shutdown",
    "size",
]

init, shutdown, is_initialized = communicator.join, communicator.leave, communicator.is_joined


def rank() -> int:
    return communicator.current().rank


def size() -> int:
    return communicator.current().size


def local_rank() -> int:
    return communicator.current().local_rank


def local_size() -> int:
    return communicator.current().local_size


def cross_rank() -> int:
    return communicator.current().cross_rank


def cross_size() -> int:
    return communicator.current().cross_size


def mpi_built() -> bool:
    return True


def nccl_built() -> bool:
    return False


mpi_enabled, gloo_built, gloo_enabled = mpi_built, nccl_built, nccl_built
ccl_built = cuda_built = ddl_built = rocm_built = nccl_built


def mpi_threads_supported() -> bool:
    """Whether the program may use mpi4py itself, from any thread, beside these collectives."""
    return communicator.supports_threads()


def broadcast_object(obj: Any, root_rank: int = 0, session: Any = None, name: str | None = None) -> Any:
    """The object of `root_rank`, on every rank."""
    del session  # Objects travel outside any graph.
    job = communicator.current()
    if not 0 <= root_rank < job.size:
        raise ValueError(f"root_rank = {root_rank} is not in [0, {job.size})")
    with job.agreed(f"broadcast_object {name or ''} from rank {root_rank}"):
        return job.broadcast(obj, root_rank)


def allgather_object(obj: Any, session: Any = None, name: str | None = None) -> list[Any]:
    """The objects of all ranks, in their order."""
    del session  # Objects travel outside any graph.
    job = communicator.current()
    with job.agreed(f"allgather_object {name or ''}"):
        return job.gathered(obj)
