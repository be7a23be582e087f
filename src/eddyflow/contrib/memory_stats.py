"""`tf.contrib.memory_stats`. TensorFlow gives these for a GPU's allocator; here they are the process's."""

from __future__ import annotations

import os
import resource
import sys
from collections.abc import Callable

import numpy as np

import eddyflow.v1 as tf
from eddyflow.graph import Tensor


def _measured(measure: Callable[[], int], name: str) -> Tensor:
    return tf.reshape(tf.py_func(lambda: np.int64(measure()), [], tf.int64), [], name)


def _peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def MaxBytesInUse() -> Tensor:
    """The most memory that the process has held, as of the run."""
    return _measured(_peak, "MaxBytesInUse")


def BytesLimit() -> Tensor:
    """The machine's memory."""
    return _measured(lambda: os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), "BytesLimit")
