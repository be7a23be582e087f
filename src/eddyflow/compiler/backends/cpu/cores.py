"""How many cores this process may keep busy."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS, _MEMBERSHIPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    """Those that it may be scheduled on, or fewer under a container's quota of CPU time."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([visible, *(math.ceil(quota) for quota in _quotas())])


def thread_count(configured: int) -> int:
    """`intra_op_parallelism_threads`, or else OMP_NUM_THREADS, or else one for each core that we may use."""
    from_environment = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    wanted = configured if configured > 0 else int(from_environment) if from_environment.isdigit() else 0
    return wanted or usable_cores()


def _quotas() -> Iterator[float]:
    """In cores. The limit of each group above ours applies too."""
    for folder in _groups():
        with suppress(OSError, ValueError):  # It has no limit, or "max".
            if (folder / "cpu.max").exists():
                quota, period = map(int, (folder / "cpu.max").read_text().split())
            else:
                quota, period = (int((folder / f"cpu.cfs_{name}_us").read_text()) for name in ("quota", "period"))
            if quota > 0 and period > 0:
                yield quota / period


def _groups() -> Iterator[Path]:
    try:
        memberships = _MEMBERSHIPS.read_text().splitlines()
    except OSError:
        return
    for line in memberships:
        _, controllers, path = line.split(":", 2)
        if controllers == "" or "cpu" in controllers.split(","):  # Version 2 has one tree, and version 1 several.
            group = Path(path.lstrip("/"))
            yield from (_CGROUPS / controllers / each for each in (group, *group.parents))
