"""How many bytes a run's tapes may take."""

from __future__ import annotations

import functools
import math
import os
import resource
from pathlib import Path

_DEFAULT_SHARE = 0.25  # A tape that grows is briefly held twice, and the model needs room too.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_LARGEST = 2**60


def tape_budget() -> int:
    """`EDDYFLOW_TAPE_MB` in bytes, or else a quarter of the memory that the process may use."""
    text = os.environ.get("EDDYFLOW_TAPE_MB")
    if not text:
        return int(_usable_memory() * _DEFAULT_SHARE)
    try:
        megabytes = float(text)
    except ValueError:
        megabytes = math.nan
    if not megabytes >= 0:
        raise ValueError(f"EDDYFLOW_TAPE_MB must be a number of megabytes, not {text!r}")
    return int(min(megabytes * 2**20, _LARGEST))


@functools.cache
def _usable_memory() -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        limits.append(address_space)
    for path in map(Path, _CONTAINER_LIMITS):
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits)
