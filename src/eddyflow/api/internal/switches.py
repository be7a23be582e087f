"""Switches and questions of mode, for modes of which there is only one here."""

from __future__ import annotations

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from datetime import date
from typing import Any


def no_change(*args: Any, **kwargs: Any) -> None:
    """Ask for what already holds."""


def no_context(*args: Any, **kwargs: Any) -> AbstractContextManager[None]:
    """A context that changes nothing, in place of one that only gives a hint."""
    del args, kwargs  # The contexts that this stands for have nothing to switch.
    return nullcontext()


def always() -> bool:
    """Return True: the mode that is asked about is always on."""
    return True


def never() -> bool:
    """Return False: the mode or feature that is asked about is never on."""
    return False


def forward_compatible(year: int, month: int, day: int) -> bool:
    """Whether the date lies before TensorFlow 1.15's compatibility horizon, 21 August 2019."""
    return date(year, month, day) < date(2019, 8, 21)


def get_data_files_path() -> str:
    """The folder of the calling module."""
    return os.path.dirname(sys._getframe(1).f_code.co_filename)


def get_path_to_datafile(path: str) -> str:
    """`path` taken from the folder of the calling module."""
    return os.path.join(os.path.dirname(sys._getframe(1).f_code.co_filename), path)
