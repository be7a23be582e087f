"""The processes of an MPI job, and exchanges of arrays among them.

Before each exchange the ranks compare what they are about to do, and a rank that exits says so in the same way.
A disagreement is therefore an error on every rank, where MPI alone would hang or mix up data.
"""

from __future__ import annotations

import atexit
import hashlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from eddyflow.graph import errors

_LAUNCHED_SIZE = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
_LEAVING, _IDLE = 0, 2  # The digest of a description is odd.
_SPIN_SECONDS = 0.005  # Ranks in step arrive within this time; a longer wait sleeps and frees the core.
_FUSED_BYTES = 64 << 20


class Summand(NamedTuple):
    dtype: np.dtype
    size: int


class Alone:
    """A job of one process."""

    rank = local_rank = cross_rank = 0
    size = local_size = cross_size = 1

    @contextmanager
    def agreed(
        self, description: str, poll: Callable[[], None] = lambda: None, summand: Summand | None = None
    ) -> Iterator[None]:
        """Enter once every rank has arrived with the same description. All exchanges happen in here.

        Ranks that are in `idle_until_all` take part only in a sum, to which they add zeros like `summand`.
        """
        yield

    def idle_until_all(self, poll: Callable[[], None]) -> int:
        """Add zeros to the others' sums until every rank has come here. Returns the rank that came last."""
        return 0

    def summed(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        return list(arrays)

    def gathered(self, value: Any) -> list[Any]:
        return [value]

    def broadcast(self, value: Any, root: int) -> Any:
        return value

    def leave(self) -> None:
        pass


class Job(Alone):
    def __init__(self, mpi: Any, comm: Any) -> None:
        from mpi4py.util.pkl5 import Intracomm  # Sends pickled arrays of any size without copying them.

        self.mpi, self.comm = mpi, Intracomm(comm.Dup())
        self.rank, self.size = comm.rank, comm.size
        host = comm.Split_type(mpi.COMM_TYPE_SHARED, key=self.rank)
        across = comm.Split(host.rank, self.rank)
        self.local_rank, self.local_size = host.rank, host.size
        self.cross_rank, self.cross_size = across.rank, across.size
        host.Free()
        across.Free()
        self._half_sum = mpi.Op.Create(_add_halves, commute=True)
        self._lock = threading.Lock()
        self._ended = ""  # Why there can be no more exchanges.
        self._pending: Any = None  # The comparison under way, with its buffers. An interrupted one never completes.

    def _digests(self, mine: int, poll: Callable[[], None]) -> np.ndarray:
        sent, received = np.array([mine], np.uint64), np.empty(self.size, np.uint64)
        request = self.comm.Iallgather(sent, received)
        self._pending, start = (request, sent, received), time.monotonic()
        while not request.Test():
            poll()
            waited = time.monotonic() - start
            time.sleep(0 if waited < _SPIN_SECONDS else min(waited / 50, 0.01))
        self._pending = None
        return received

    @contextmanager
    def agreed(
        self, description: str, poll: Callable[[], None] = lambda: None, summand: Summand | None = None
    ) -> Iterator[None]:
        digest = int.from_bytes(hashlib.blake2b(description.encode(), digest_size=8).digest()) | 1
        with self._lock:
            digests = self._meet(digest, poll)
            if (digests != digest).any():
                self._settle(digests, description, summand)
            yield

    def idle_until_all(self, poll: Callable[[], None]) -> int:
        with self._lock:
            last = np.ones(self.size, bool)
            while (working := (digests := self._meet(_IDLE, poll)) != _IDLE).any():
                last = working
                summand = self._settle(digests, "join", None)
                self.summed([np.zeros(summand.size, summand.dtype)])
            return int(np.flatnonzero(last)[-1])

    def _meet(self, digest: int, poll: Callable[[], None]) -> np.ndarray:
        """What each rank is about to do."""
        if self._pending is not None:
            self._ended = "an earlier collective was interrupted"
        if not self._ended:
            digests = self._digests(digest, poll)
            if gone := np.flatnonzero(digests == _LEAVING).tolist():
                self._ended = f"rank {', '.join(map(str, gone))} has exited"
        if self._ended:
            raise errors.UnknownError.of(f"Horovod has been shut down: {self._ended}.")
        return digests

    def _settle(self, digests: np.ndarray, description: str, summand: Summand | None) -> Summand:
        """Ranks differ. That is an error on all of them, unless some are idle and the rest agree on a sum."""
        descriptions, summands = zip(*self.gathered((description, summand)))
        working = np.flatnonzero(digests != _IDLE)
        if len(set(digests[working])) == 1 and summands[working[0]] is not None:
            return summands[working[0]]
        lines = [f"\n  rank {descriptions.index(text)}: {text}" for text in dict.fromkeys(descriptions)]
        raise errors.FailedPreconditionError.of(
            "Mismatched collectives: every rank must run the same ones, in the same order, with the same dtypes and "
            "shapes. A rank in join() takes part in allreduce alone." + "".join(lines)
        )

    def summed(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The sums over all ranks. The arrays, which have one dtype, travel as one buffer."""
        fused = np.concatenate([array.reshape(-1) for array in arrays])
        step = _FUSED_BYTES // fused.itemsize
        for start in range(0, fused.size, step):
            piece = fused[start : start + step]
            if fused.dtype == np.float16:
                self.comm.Allreduce(self.mpi.IN_PLACE, piece.view(np.uint16), self._half_sum)
            else:
                self.comm.Allreduce(self.mpi.IN_PLACE, piece, self.mpi.SUM)
        pieces = np.split(fused, np.cumsum([array.size for array in arrays])[:-1])
        return [piece.reshape(array.shape) for piece, array in zip(pieces, arrays)]

    def gathered(self, value: Any) -> list[Any]:
        return self.comm.allgather(value)

    def broadcast(self, value: Any, root: int) -> Any:
        return self.comm.bcast(value if self.rank == root else None, root)

    def leave(self) -> None:
        """Tell the others, at their next collective or at their own exit."""
        if self._pending is not None:
            self.abort("a collective was interrupted")
        if not self._ended:
            self._ended = "this rank has left the job"
            self._digests(_LEAVING, lambda: None)

    def abort(self, reason: str) -> None:
        print(f"Rank {self.rank} is ending the job: {reason}.", file=sys.stderr, flush=True)
        sys.stdout.flush()
        time.sleep(0.2)  # mpiexec drops output that it has not yet passed on.
        self.mpi.COMM_WORLD.Abort(1)


def _add_halves(source: Any, total: Any, datatype: Any) -> None:
    """MPI has no sum of 16-bit floats."""
    np.frombuffer(total, np.float16)[...] += np.frombuffer(source, np.float16)


_joined: list[Alone] = []


def current() -> Alone:
    if not _joined:
        raise ValueError("Horovod has not been initialized; use hvd.init().")
    return _joined[0]


def is_joined() -> bool:
    return bool(_joined)


def join(comm: Any = None) -> None:
    """Join the job that started this process. `comm` is a communicator or a list of ranks to use in its place."""
    if _joined:
        return
    launched = max(int(os.environ.get(name, 1)) for name in _LAUNCHED_SIZE)
    if launched == 1 and int(os.environ.get("HOROVOD_SIZE", 1)) > 1 and "PMIX_RANK" not in os.environ:
        raise RuntimeError(
            f"HOROVOD_SIZE is {os.environ['HOROVOD_SIZE']}, but MPI did not start this process, so it would train "
            "alone as rank 0. Gloo is not supported: start the job with mpiexec, or with `horovodrun --mpi`."
        )
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # The second means that mpi4py found no MPI library.
        if launched > 1 or comm or "PMIX_RANK" in os.environ:
            raise ImportError("Running under mpiexec needs MPI for Python: pip install mpi4py mpich") from error
        _joined.append(Alone())
        return
    if launched > MPI.COMM_WORLD.size:
        raise RuntimeError(
            f"mpiexec started {launched} processes, but MPI sees {MPI.COMM_WORLD.size}. mpiexec and "
            f"the library that mpi4py loaded ({MPI.get_vendor()[0]}) must come from the same MPI."
        )
    if isinstance(comm, (list, tuple)):
        if comm and MPI.COMM_WORLD.rank not in comm:
            raise ValueError(f"This process has rank {MPI.COMM_WORLD.rank}, which is not among {comm}")
        comm = MPI.COMM_WORLD.Create_group(MPI.COMM_WORLD.group.Incl(comm)) if comm else None
    comm = MPI.COMM_WORLD if comm is None else comm
    if comm.size == 1:
        _joined.append(Alone())
        return
    job, report = Job(MPI, comm), sys.excepthook

    def report_and_abort(kind: Any, error: BaseException, traceback: Any) -> None:
        report(kind, error, traceback)
        job.abort(f"it failed with {kind.__name__}")

    sys.excepthook = report_and_abort
    atexit.register(leave)
    _joined.append(job)


def supports_threads() -> bool:
    job = current()
    return not isinstance(job, Job) or job.mpi.Query_thread() == job.mpi.THREAD_MULTIPLE


def leave() -> None:
    if _joined:
        _joined.pop().leave()
