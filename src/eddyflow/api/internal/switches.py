"""Versions, and the switches between TensorFlow 1's and 2's behaviour. Only the former exists here."""

from __future__ import annotations

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from datetime import date
from typing import Any

VERSION = "1.15.5"
GIT_VERSION = COMPILER_VERSION = "eddyflow"
GRAPH_DEF_VERSION, GRAPH_DEF_VERSION_MIN_CONSUMER, GRAPH_DEF_VERSION_MIN_PRODUCER = 134, 0, 0


def no_change(*args: Any, **kwargs: Any) -> None:
    """Ask for what already holds."""


def no_context(*args: Any, **kwargs: Any) -> AbstractContextManager[None]:
    return nullcontext()


def always() -> bool:
    return True


def never() -> bool:
    return False


def forward_compatible(year: int, month: int, day: int) -> bool:
    return date(year, month, day) < date(2019, 8, 21)


def get_data_files_path() -> str:
    """The folder of the calling module."""
    return os.path.dirname(sys._getframe(1).f_code.co_filename)


def get_path_to_datafile(path: str) -> str:
    return os.path.join(os.path.dirname(sys._getframe(1).f_code.co_filename), path)
