"""Descriptions of a cluster. They only label ops: every op of a graph runs in the process that holds it."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NoReturn

_VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")


class ClusterSpec:
    """The addresses of the tasks of each job. It only describes: eddyflow starts no cluster."""

    def __init__(self, cluster: Any) -> None:
        if isinstance(cluster, ClusterSpec):
            cluster = cluster.as_dict()
        if not isinstance(cluster, dict) or not all(isinstance(t, (list, tuple, dict)) for t in cluster.values()):
            raise TypeError("cluster must map each job's name to a list of addresses, or to a dict of them by task")
        self._tasks: dict[str, dict[int, str]] = {
            job: dict(tasks if isinstance(tasks, dict) else enumerate(tasks)) for job, tasks in cluster.items()
        }

    def __bool__(self) -> bool:
        return bool(self._tasks)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClusterSpec) and self._tasks == other._tasks

    def __repr__(self) -> str:
        return f"ClusterSpec({self.as_dict()!r})"

    @property
    def jobs(self) -> list[str]:
        return list(self._tasks)

    def _job(self, job_name: str) -> dict[int, str]:
        if job_name not in self._tasks:
            raise ValueError(f"No such job in cluster: {job_name!r}")
        return self._tasks[job_name]

    def num_tasks(self, job_name: str) -> int:
        return len(self._job(job_name))

    def task_indices(self, job_name: str) -> list[int]:
        return sorted(self._job(job_name))

    def task_address(self, job_name: str, task_index: int) -> str:
        if task_index not in self._job(job_name):
            raise ValueError(f"No task with index {task_index!r} in job {job_name!r}")
        return self._tasks[job_name][task_index]

    def job_tasks(self, job_name: str) -> list[str | None]:
        tasks = self._job(job_name)
        return [tasks.get(index) for index in range(max(tasks, default=-1) + 1)]

    def as_dict(self) -> dict[str, Any]:
        return {
            job: dict(tasks) if None in self.job_tasks(job) else self.job_tasks(job)
            for job, tasks in self._tasks.items()
        }


class Server:
    """Raises NotImplementedError, since eddyflow has no parameter servers. Use `horovod.tensorflow`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        del args, kwargs  # No server can be started, as the next line says.
        self.create_local_server()

    @staticmethod
    def create_local_server(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            "tf.train.Server is not supported: eddyflow has no parameter servers. To train on several processes or "
            "hosts, use `import horovod.tensorflow as hvd` and start the script with "
            "`mpiexec -n 2 eddyflow run train.py` (see docs/scaling.md). For one process, use tf.Session()."
        )


def replica_device_setter(
    ps_tasks: int = 0,
    ps_device: str = "/job:ps",
    worker_device: str = "/job:worker",
    merge_devices: bool = True,
    cluster: Any = None,
    ps_ops: Any = None,
    ps_strategy: Any = None,
) -> Callable[[Any], str] | None:
    """A device function that labels variables with the parameter servers in turn, and other ops with the worker."""
    if cluster is not None:
        ps_tasks = len(ClusterSpec(cluster).as_dict().get(ps_device.partition("job:")[2].partition("/")[0], ()))
    if not ps_tasks:
        return None
    tasks = itertools.cycle(range(ps_tasks))

    def device(op: Any) -> str:
        if op.device and (not merge_devices or "/job:" in op.device):
            return op.device
        if op.type not in (ps_ops or _VARIABLE_OPS):
            return (worker_device or "") + op.device
        if "job:" not in ps_device:
            return op.device or ps_device
        return f"{ps_device}/task:{ps_strategy(op) if ps_strategy else next(tasks)}{op.device}"

    return device
