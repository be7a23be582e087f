"""Computing elements in a thread of their own, while the consumer does something else."""

from __future__ import annotations

import os
import queue
import threading
from collections import deque
from contextlib import suppress
from dataclasses import replace

import numpy as np

from eddyflow.data import nodes
from eddyflow.data.blocks import Block
from eddyflow.data.cursors.base import Caller, Cursor, Scope, open_cursor, reads
from eddyflow.data.effects import Effects
from eddyflow.data.threads import IDLE_SECONDS, start_thread, wait_for
from eddyflow.graph import errors
from eddyflow.runtime.locks import POLL_SECONDS

_AUTOTUNED_SIZE = 2


class _Signal:
    """Wakes a waiting thread. Unlike an Event, it is safe against Ctrl-C."""

    def __init__(self) -> None:
        self._tokens: queue.SimpleQueue[None] = queue.SimpleQueue()

    def send(self) -> None:
        if self._tokens.empty():
            self._tokens.put(None)

    def wait(self, seconds: float) -> bool:
        with suppress(queue.Empty):
            self._tokens.get(timeout=seconds)
            return True
        return False


class _Link:
    """What a cursor and its thread share in one process."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self.thread: threading.Thread | None = None
        self.producing = threading.Lock()  # Held by the thread, so that there are never two.
        self.has_room, self.has_item = _Signal(), _Signal()
        self.should_stop = False


class Prefetchers:
    """A session's prefetching cursors that have a thread."""

    def __init__(self) -> None:
        self.running: set[PrefetchCursor] = set()

    def shut_down(self) -> None:
        cursors = list(self.running)
        for cursor in cursors:
            cursor.shut_down()
        wait_for([cursor.link.thread for cursor in cursors if cursor.link and cursor.link.thread])


@reads(nodes.Prefetch)
class PrefetchCursor(Cursor):
    """Only the thread appends to `buffer`, and only the consumer takes from it."""

    transient = ("link",)
    link: _Link | None = None

    def __init__(self, node: nodes.Prefetch, scope: Scope) -> None:
        super().__init__(node, scope)
        self.producer = Caller()
        self.source = open_cursor(node.source, replace(scope.inner(), caller=self.producer))
        self.buffer: deque[tuple[int, Block | BaseException | None]] = deque()  # Each after the count before it.
        self.produced = 0
        self.has_ended = False
        self.block_size = 0

    def produce(self, wanted: int) -> Block | None:
        # Fixed by the first read, so that blocks are cut in the same places whichever thread is quicker.
        self.block_size = self.block_size or (wanted if self.node.effects is Effects.NONE else 1)
        link = self._running_link()
        while not self.buffer:
            if not link.has_item.wait(POLL_SECONDS):
                self.scope.caller.poll()
                link = self._running_link()
        if (item := self.buffer[0][1]) is None:
            return None
        self.buffer.popleft()
        link.has_room.send()
        if isinstance(item, BaseException):
            raise item
        return item

    def _running_link(self) -> _Link:
        if self.link is None or self.link.process != os.getpid():
            self.link = _Link()
        link = self.link
        if not (self.has_ended or link.producing.locked() or (link.thread and link.thread.is_alive())):
            if self.producer.is_cancelled:
                raise errors.CancelledError.of("The iterator was closed.")
            link.should_stop, self.producer.context = False, self.scope.caller.context.detached()
            link.thread = start_thread(self._serve, "prefetch")
        return link

    def _has_room(self) -> bool:
        try:
            (before, _), (_, last) = self.buffer[0], self.buffer[-1]
        except IndexError:
            return True
        size = _AUTOTUNED_SIZE * self.block_size if self.node.size == nodes.AUTOTUNE else self.node.size
        # What caused an error may be put right before the next read, so nothing is computed past one.
        return isinstance(last, Block) and self.produced - before + self.block_size <= size

    def _serve(self) -> None:
        link = self.link
        if link is None or not link.producing.acquire(blocking=False):
            return
        running: set[PrefetchCursor] = set()
        try:
            running = self.producer.context.resource(Prefetchers, Prefetchers).running
            running.add(self)
            with np.errstate(all="ignore"):
                while not (link.should_stop or self.has_ended):
                    if self._has_room():
                        self._produce_one()
                        link.has_item.send()
                    elif not link.has_room.wait(IDLE_SECONDS):
                        break
        except errors.CancelledError:
            pass  # The session was closed, as the consumer will find.
        finally:
            running.discard(self)
            link.producing.release()
            if self.producer.is_cancelled:
                self.source.close()

    def _produce_one(self) -> None:
        item: Block | BaseException | None
        try:
            item = self.source.read(self.block_size)
        except BaseException as error:
            item = error
        self.buffer.append((self.produced, item))
        self.produced += item.count if isinstance(item, Block) else 1
        self.has_ended = item is None

    def pause(self) -> None:
        if (link := self.link) is not None and link.process == os.getpid():
            link.should_stop = True
            link.has_room.send()
            while link.thread is not None and link.thread.is_alive():
                link.thread.join(POLL_SECONDS)
                self.scope.caller.poll()

    def shut_down(self) -> None:
        self.producer.is_cancelled = True
        if (link := self.link) is not None:
            link.should_stop = True
            link.has_room.send()

    def close(self) -> None:
        """Waits briefly for the element in progress, so that a generator seldom runs beside its successor."""
        self.shut_down()
        if self.link is not None and self.link.thread is not None:
            wait_for([self.link.thread])
        if self.link is None or not self.link.producing.locked():
            self.source.close()
