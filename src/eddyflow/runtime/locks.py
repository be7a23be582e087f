"""Reader-writer locks over sets of variables or resources, which an interrupt cannot leave held.

A claim names all that it reads and writes and is granted whole, so claims cannot deadlock with each other. Taking
one is a single dict insertion and giving it up a single removal. Python handles signals between such operations and
never within one, so

    try:
        table.acquire(claim)
        ...
    finally:
        table.holders.pop(claim, None)
        claim.wake_waiters()

is right wherever a KeyboardInterrupt lands. The removal must be written out, since a handler may run on entry to any
Python function. A wake-up that an interrupt cuts off only costs time, as waiters look again every `POLL_SECONDS`.
"""

from __future__ import annotations

import os
from _thread import LockType, allocate_lock
from collections.abc import Callable, Hashable
from threading import get_ident
from typing import NamedTuple
from weakref import WeakSet

POLL_SECONDS = 0.02


class Access(NamedTuple):
    """`used` includes `written`."""

    used: frozenset[Hashable]
    written: frozenset[Hashable]

    def conflicts_with(self, other: Access) -> bool:
        return not (self.written.isdisjoint(other.used) and other.written.isdisjoint(self.used))


class Claim:
    """One thread's wish for some access."""

    __slots__ = ("access", "waiters")

    def __init__(self, access: Access) -> None:
        self.access = access
        self.waiters: list[LockType] = []

    def wake_waiters(self) -> None:
        while self.waiters:
            self.waiters.pop().release()


class LockTable:
    """Claims that conflict are granted in the order of their arrival.

    A thread never waits for itself. A signal handler or a finaliser that starts a run in the middle of another has
    the variables as that one has left them so far, since the outer run cannot go on until the inner one ends.
    """

    def __init__(self) -> None:
        # Each maps a claim to its thread, in order of arrival.
        self.holders: dict[Claim, int] = {}
        self._queue: dict[Claim, int] = {}
        _tables.add(self)

    def acquire(self, claim: Claim, poll: Callable[[], None]) -> None:
        """`poll` is called while waiting, and may raise to give up."""
        self.holders[claim] = get_ident()
        if len(self.holders) > 1 or self._queue:
            self._contend(claim, poll)

    def _contend(self, claim: Claim, poll: Callable[[], None]) -> None:
        # A claim enters `holders` before it looks, so of two that conflict the later always sees the earlier.
        thread = get_ident()
        try:
            while (blocker := self._blocker(claim, thread)) is not None:
                self._queue[claim] = thread
                del self.holders[claim]
                self._wait_for(blocker)
                poll()
                self.holders[claim] = thread
        finally:
            self._queue.pop(claim, None)

    def _blocker(self, claim: Claim, thread: int) -> Claim | None:
        queued = _ahead_of(claim, self._queue)
        ahead = _ahead_of(claim, self.holders)
        # Those in the queue may be waiting for this thread's outer run, so an inner one passes them.
        if thread not in ahead.values() and thread not in queued.values():
            ahead |= queued
        for other, owner in reversed(ahead.items()):
            if owner != thread and other.access.conflicts_with(claim.access):
                return other
        return None

    def _wait_for(self, blocker: Claim) -> None:
        signal = allocate_lock()
        signal.acquire()
        blocker.waiters.append(signal)
        if blocker in self._queue or blocker in self.holders:
            signal.acquire(timeout=POLL_SECONDS)

    def forget_other_threads(self) -> None:
        for claims in (self.holders, self._queue):
            for claim, owner in claims.copy().items():
                if owner != get_ident():
                    del claims[claim]


def _ahead_of(claim: Claim, claims: dict[Claim, int]) -> dict[Claim, int]:
    ahead = {}
    for other, owner in claims.copy().items():
        if other is claim:
            break
        ahead[other] = owner
    return ahead


_tables: WeakSet[LockTable] = WeakSet()


def _after_fork() -> None:
    for table in _tables:
        table.forget_other_threads()


os.register_at_fork(after_in_child=_after_fork)
