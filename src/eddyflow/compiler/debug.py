"""The settings that let a developer watch the compiler and switch its passes off.

EDDYFLOW_DEBUG=plan,ir,llvm,hlo,time,verify    what to write to standard error, and whether to run the verifier
EDDYFLOW_SKIP_PASS=assign_layouts              passes to leave out
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

TOPICS = ("plan", "ir", "llvm", "hlo", "time", "verify")


def _listed(setting: str) -> list[str]:
    return os.environ.get(setting, "").replace(",", " ").split()


def is_on(topic: str) -> bool:
    topics = _listed("EDDYFLOW_DEBUG")
    for each in topics:
        if each not in TOPICS:
            raise ValueError(f"EDDYFLOW_DEBUG takes any of {', '.join(TOPICS)}, not {each!r}")
    return topic in topics


def skipped_passes() -> list[str]:
    return _listed("EDDYFLOW_SKIP_PASS")


def show(topic: str, title: str, text: Callable[[], str]) -> None:
    """Write `text()` under a heading, if the topic was asked for."""
    if is_on(topic):
        print(f"; ---- {topic}: {title}\n{text()}", file=sys.stderr)


@contextmanager
def timed(stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    if is_on("time"):
        print(f"; {1e3 * (time.perf_counter() - start):9.1f} ms  {stage}", file=sys.stderr)
