"""Threads that fill queues, and the Coordinator that stops them together."""

from __future__ import annotations

import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from eddyflow.api.platform import logs
from eddyflow.api.sessions.session import Session
from eddyflow.formats import protos
from eddyflow.graph import GraphKeys, Operation, errors, get_default_graph, get_default_session


class Coordinator:
    """Lets threads ask each other to stop, and passes the first one's exception to `join`."""

    def __init__(self, clean_stop_exception_types: Any = None) -> None:
        self._clean = tuple(
            (errors.OutOfRangeError,) if clean_stop_exception_types is None else clean_stop_exception_types
        )
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._threads: set[threading.Thread] = set()
        self._error: BaseException | None = None
        self.joined = False

    def request_stop(self, ex: Any = None) -> None:
        """The first error given, as an exception or `sys.exc_info()`, is raised again by `join`."""
        error = ex[1] if isinstance(ex, tuple) else ex
        error = None if isinstance(error, self._clean) else error
        with self._lock:
            if self.joined and error is not None:
                raise error
            if not self._stop.is_set() and error is not None:
                logs.info("Error reported to Coordinator: %s, %s", type(error), error)
                self._error = error if isinstance(error, BaseException) else ValueError(f"Not an exception: {error!r}")
            self._stop.set()

    def clear_stop(self) -> None:
        with self._lock:
            self.joined, self._error = False, None
            self._stop.clear()

    def should_stop(self) -> bool:
        return self._stop.is_set()

    def wait_for_stop(self, timeout: float | None = None) -> bool:
        return self._stop.wait(timeout)

    @contextmanager
    def stop_on_exception(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.request_stop(sys.exc_info())

    def register_thread(self, thread: threading.Thread) -> None:
        with self._lock:
            self._threads.add(thread)

    def raise_requested_exception(self) -> None:
        if self._error is not None:
            raise self._error

    def join(
        self,
        threads: Iterable[threading.Thread] | None = None,
        stop_grace_period_secs: float = 120,
        ignore_live_threads: bool = False,
    ) -> None:
        with self._lock:
            waiting = self._threads | set(threads or ())
        deadline = float("inf")
        while (alive := [thread for thread in waiting if thread.is_alive()]) and time.monotonic() < deadline:
            if self.should_stop():
                deadline = min(deadline, time.monotonic() + stop_grace_period_secs)
            alive[0].join(0.05)
        with self._lock:
            self.joined, self._threads = True, set()
        self.raise_requested_exception()
        if alive and not ignore_live_threads:
            raise RuntimeError("Coordinator stopped with threads still running: " + " ".join(t.name for t in alive))


class LooperThread(threading.Thread):
    """Calls `run_loop` again and again, `timer_interval_secs` apart, until the coordinator stops."""

    def __init__(
        self,
        coord: Coordinator,
        timer_interval_secs: float | None,
        target: Callable[..., Any] | None = None,
        args: Any = None,
        kwargs: Any = None,
    ) -> None:
        if not isinstance(coord, Coordinator):
            raise ValueError(f"'coord' argument must be a Coordinator: {coord}")
        if target is None and (args or kwargs):
            raise ValueError("`args` and `kwargs` are passed to `target`, which was not given.")
        super().__init__(daemon=True)
        self._coord, self._interval, self._work = coord, timer_interval_secs or 0, (target, args or (), kwargs or {})
        coord.register_thread(self)

    @staticmethod
    def loop(
        coord: Coordinator,
        timer_interval_secs: float | None,
        target: Callable[..., Any],
        args: Any = None,
        kwargs: Any = None,
    ) -> LooperThread:
        looper = LooperThread(coord, timer_interval_secs, target, args, kwargs)
        looper.start()
        return looper

    def run(self) -> None:
        with self._coord.stop_on_exception():
            self.start_loop()
            due = time.monotonic()
            while not self._coord.wait_for_stop(due - time.monotonic()):
                due += self._interval
                self.run_loop()
            self.stop_loop()

    def start_loop(self) -> None:
        """Called when the thread starts."""

    def stop_loop(self) -> None:
        """Called when the thread stops."""

    def run_loop(self) -> None:
        target, args, kwargs = self._work
        if target is not None:
            target(*args, **kwargs)


class QueueRunner:
    """One thread for each enqueue op. The last to run out of input closes the queue."""

    def __init__(
        self,
        queue: Any = None,
        enqueue_ops: Any = None,
        close_op: Any = None,
        cancel_op: Any = None,
        queue_closed_exception_types: Any = None,
        queue_runner_def: Any = None,
        import_scope: str | None = None,
    ) -> None:
        if (proto := queue_runner_def) is not None:
            queue, close_op, cancel_op, *enqueue_ops = (
                get_default_graph().as_graph_element(f"{import_scope}/{name}" if import_scope else name)
                for name in (proto.queue_name, proto.close_op_name, proto.cancel_op_name, *proto.enqueue_op_name)
            )
            codes = proto.queue_closed_exception_types
            queue_closed_exception_types = [errors.exception_type_from_error_code(code) for code in codes]
        if not queue or not enqueue_ops:
            raise ValueError("Must provide queue and enqueue_ops.")
        self.queue, self.enqueue_ops = queue, list(enqueue_ops)
        self.close_op = queue.close() if close_op is None else close_op
        self.cancel_op = queue.close(cancel_pending_enqueues=True) if cancel_op is None else cancel_op
        self.queue_closed_exception_types = tuple(queue_closed_exception_types or ()) or (errors.OutOfRangeError,)
        self.exceptions_raised: list[Exception] = []
        self._lock = threading.Lock()
        self._runs_per_session: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    # Subclasses, such as the one behind Estimator's numpy_input_fn, read TensorFlow's private attributes.
    _queue = property(lambda self: self.queue)
    _enqueue_ops = property(lambda self: self.enqueue_ops)
    _close_op = property(lambda self: self.close_op)
    _cancel_op = property(lambda self: self.cancel_op)
    _queue_closed_exception_types = property(lambda self: self.queue_closed_exception_types)

    @property
    def name(self) -> str:
        return self.queue.name

    def create_threads(
        self, sess: Any, coord: Coordinator | None = None, daemon: bool = False, start: bool = False
    ) -> list[threading.Thread]:
        with self._lock:
            if self._runs_per_session.get(sess):
                return []
            self._runs_per_session[sess], self.exceptions_raised = len(self.enqueue_ops), []
        threads = [
            threading.Thread(
                target=self._fill,
                args=(sess, op, coord),
                daemon=daemon,
                name=f"QueueRunnerThread-{self.name}-{getattr(op, 'name', op)}",
            )
            for op in self.enqueue_ops
        ]
        if coord is not None:
            threads.append(
                threading.Thread(
                    target=self._close_on_stop,
                    args=(sess, self.cancel_op, coord),
                    daemon=daemon,
                    name=f"QueueRunnerThread-{self.name}-close_on_stop",
                )
            )
        for thread in threads:
            if coord is not None:
                coord.register_thread(thread)
            if start:
                thread.start()
        return threads

    def _fill(self, sess: Any, enqueue_op: Any, coord: Coordinator | None) -> None:
        exhausted = False
        try:
            enqueue = _enqueuer(sess, enqueue_op)
            while coord is None or not coord.should_stop():
                enqueue()
        except self.queue_closed_exception_types:
            exhausted = True
        except Exception as error:
            if getattr(sess, "_closed", False):
                return  # Scripts often close the session under their threads, which is no fault of the input.
            if coord is None:
                self.exceptions_raised.append(error)
                raise
            coord.request_stop(error)
        finally:
            with self._lock:
                self._runs_per_session[sess] -= 1
                last = not self._runs_per_session[sess]
        if exhausted and last:
            _run_unless_closed(sess, self.close_op)

    def _close_on_stop(self, sess: Any, cancel_op: Any, coord: Coordinator) -> None:
        coord.register_thread(threading.current_thread())
        coord.wait_for_stop()
        _run_unless_closed(sess, cancel_op)

    def to_proto(self, export_scope: str | None = None) -> Any:
        prefix = f"{export_scope.rstrip('/')}/" if export_scope else ""
        if not self.name.startswith(prefix):
            return None
        queue, close, cancel, *enqueues = (
            each.name.removeprefix(prefix) for each in (self.queue, self.close_op, self.cancel_op, *self.enqueue_ops)
        )
        return protos.QueueRunnerDef(
            queue_name=queue,
            close_op_name=close,
            cancel_op_name=cancel,
            enqueue_op_name=enqueues,
            queue_closed_exception_types=[kind.error_code for kind in self.queue_closed_exception_types],
        )

    @staticmethod
    def from_proto(queue_runner_def: Any, import_scope: str | None = None) -> QueueRunner:
        return QueueRunner(queue_runner_def=queue_runner_def, import_scope=import_scope)


def _enqueuer(sess: Any, enqueue_op: Any) -> Callable[[], Any]:
    """What to call in order to enqueue more. A session of the user's own class sees every run."""
    from eddyflow.data.queue_feeding import BlockFeeder

    is_plain = getattr(sess.run, "__func__", None) is Session.run and isinstance(enqueue_op, Operation)
    feeder = BlockFeeder.of(sess._engine, enqueue_op) if is_plain else None
    return feeder or partial(sess.run, enqueue_op)


def _run_unless_closed(sess: Any, op: Any) -> None:
    with suppress(RuntimeError, errors.CancelledError):
        sess.run(op)


def add_queue_runner(qr: QueueRunner, collection: str = GraphKeys.QUEUE_RUNNERS) -> None:
    """Put a QueueRunner in the collection where `start_queue_runners` finds it."""
    get_default_graph().add_to_collection(collection, qr)


def start_queue_runners(
    sess: Any = None,
    coord: Coordinator | None = None,
    daemon: bool = True,
    start: bool = True,
    collection: str = GraphKeys.QUEUE_RUNNERS,
) -> list[threading.Thread]:
    """Start the threads of every QueueRunner in a collection, and return them."""
    if (sess := sess or get_default_session()) is None:
        raise ValueError("Cannot start queue runners: there is no default session. Pass `sess=`.")
    if hasattr(sess, "run_step_fn"):
        return []  # A monitored session has started them already.
    return [
        thread
        for runner in sess.graph.get_collection(collection)
        for thread in runner.create_threads(sess, coord=coord, daemon=daemon, start=start)
    ]
