"""Undoing the bookkeeping of a loop body that must be traced again with wider shapes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class Journal:
    """Records changes while a trace is open, and otherwise just makes them."""

    def __init__(self) -> None:
        self._undo: list[Callable[[], Any]] = []
        self._open = 0
        self._paused = False

    @property
    def tracing(self) -> bool:
        """Whether the current code may be called again. True even while paused."""
        return self._open > 0

    def on_rollback(self, undo: Callable[[], Any]) -> None:
        """Call `undo` if the open trace is dropped, even while paused. The latest is called first."""
        if self._open:
            self._undo.append(undo)

    def put(self, table: dict[Any, Any], key: Any, value: Any) -> None:
        if self._open and not self._paused:
            old = {key: table[key]} if key in table else None
            self._undo.append(lambda: table.update(old) if old else table.pop(key, None))
        table[key] = value

    def append(self, items: list[Any], value: Any) -> None:
        if self._open and not self._paused:
            self._undo.append(lambda: _remove_last(items, value))
        items.append(value)

    @contextmanager
    def trace(self) -> Iterator[Callable[[], None]]:
        """Yields a function that undoes everything recorded since the start."""
        start, was_paused = len(self._undo), self._paused

        def roll_back() -> None:
            while len(self._undo) > start:
                self._undo.pop()()

        self._open, self._paused = self._open + 1, False
        try:
            yield roll_back
        finally:
            self._open, self._paused = self._open - 1, was_paused
            if not self._open or was_paused:
                del self._undo[start:]

    @contextmanager
    def paused(self) -> Iterator[None]:
        was_paused, self._paused = self._paused, True
        try:
            yield
        finally:
            self._paused = was_paused


def _remove_last(items: list[Any], value: Any) -> None:
    for position in range(len(items) - 1, -1, -1):
        if items[position] is value:
            del items[position]
            return
