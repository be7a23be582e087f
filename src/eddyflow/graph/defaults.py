"""The default graph and session of each thread."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _Stacks(threading.local):
    def __init__(self) -> None:
        self.graphs: list[Any] = []
        self.sessions: list[Any] = []


stacks = _Stacks()


@contextmanager
def pushed(stack: list[Any], item: Any) -> Iterator[Any]:
    stack.append(item)
    try:
        yield item
    finally:
        # Interactive sessions close in any order, so the item need not be on top.
        for position in range(len(stack) - 1, -1, -1):
            if stack[position] is item:
                del stack[position]
                break


def get_default_session() -> Any:
    return stacks.sessions[-1] if stacks.sessions else None
