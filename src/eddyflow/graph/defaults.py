"""The default graph and session of each thread."""

from __future__ import annotations

import threading
from typing import Any


class _Stacks(threading.local):
    def __init__(self) -> None:
        self.graphs: list[Any] = []
        self.sessions: list[Any] = []


stacks = _Stacks()


class pushed:
    """Keeps an item on a stack. A class, as are the other contexts that every new op enters, for speed."""

    __slots__ = ("_item", "_stack", "enforce_nesting")  # Programs set the last, and nesting is never enforced.

    def __init__(self, stack: list[Any], item: Any) -> None:
        self._stack, self._item = stack, item

    def __enter__(self) -> Any:
        self._stack.append(self._item)
        return self._item

    def __exit__(self, *exception: Any) -> None:
        # Interactive sessions close in any order, so the item need not be on top.
        stack, position = self._stack, len(self._stack) - 1
        while position > 0 and stack[position] is not self._item:
            position -= 1
        if stack and stack[position] is self._item:
            del stack[position]


def get_default_session() -> Any:
    """The session that is the default in this thread, or None."""
    return stacks.sessions[-1] if stacks.sessions else None
