"""Finding where native code spends its time.

While `Sampler.active` is set, new code keeps the number of the op that it is running in a word. A thread looks at
those words now and then. That thread is native too: one that needed the GIL would only look when it was let go.
"""

from __future__ import annotations

import ctypes
import threading
import time
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from eddyflow.compiler.backends.cpu.codegen.llvm_text import word
from eddyflow.compiler.backends.cpu.runtime import abi, jit
from eddyflow.compiler.backends.cpu.runtime.machine_code import object_code
from eddyflow.compiler.backends.cpu.target import host_target
from eddyflow.compiler.ir.nodes import HostCall, Node, Region
from eddyflow.compiler.ir.values import I64, Value

_PAUSE_MICROSECONDS = 250
_MAX_PROGRAMS, _MAX_PLACES = 1024, 2**22
_LINE = 8  # Words. Each program's mark has a cache line to itself.

# Until `count` is negative: charge the time since the last look to the place that each mark names.
_WATCH = f"""
declare i32 @usleep(i32)
declare i32 @clock_gettime(i32, ptr)
define internal i64 @now() {{
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 {time.CLOCK_MONOTONIC}, ptr %time)
  %seconds = load i64, ptr %time
  %nanos_at = getelementptr i64, ptr %time, i64 1
  %nanos = load i64, ptr %nanos_at
  %scaled = mul i64 %seconds, 1000000000
  %sum = add i64 %scaled, %nanos
  ret i64 %sum
}}
define void @entry(ptr %count_at, ptr %marks, ptr %totals) {{
entry:
  %began = call i64 @now()
  br label %sleep
sleep:
  %before = phi i64 [%began, %entry], [%now, %next]
  call i32 @usleep(i32 {_PAUSE_MICROSECONDS})
  %now = call i64 @now()
  %passed = sub i64 %now, %before
  %count = load volatile i64, ptr %count_at
  %stopped = icmp slt i64 %count, 0
  br i1 %stopped, label %done, label %next
next:
  %program = phi i64 [0, %sleep], [%following, %charge]
  %more = icmp slt i64 %program, %count
  br i1 %more, label %charge, label %sleep
charge:
  %mark_at = getelementptr [{_LINE} x i64], ptr %marks, i64 %program
  %mark = load volatile i64, ptr %mark_at
  %total_at = getelementptr i64, ptr %totals, i64 %mark
  %total = load i64, ptr %total_at
  %sum = add i64 %total, %passed
  store i64 %sum, ptr %total_at
  %following = add i64 %program, 1
  br label %next
done:
  ret void
}}"""


class Sampler:
    active: ClassVar[Sampler | None] = None

    def __init__(self) -> None:
        self._places: dict[Any, int] = {None: 0}  # By (graph op, whether it is a host call). 0 is outside native code.
        self._nanoseconds = np.zeros(_MAX_PLACES, np.int64)
        self._marks = np.zeros((_MAX_PROGRAMS, _LINE), np.int64)
        self._programs, self._count = 0, ctypes.c_int64()
        self._lock = threading.Lock()
        target = host_target()
        library = jit.runtime().link(object_code(f'target triple = "{target.triple}"\n{_WATCH}', target, ()))
        watch = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)
        self._thread = threading.Thread(
            daemon=True,
            name="eddyflow sampler",
            target=lambda: watch(library["entry"])(
                ctypes.addressof(self._count), self._marks.ctypes.data, self._nanoseconds.ctypes.data
            ),
        )
        self._thread.start()

    def new_mark(self, root: Region) -> Value:
        """A program's word, in the guise of a constant, since code can find those."""
        mark = Value(I64, (_LINE,), root)
        with self._lock:
            mark.const = self._marks[self._programs % _MAX_PROGRAMS]
            self._programs += 1
            self._count.value = min(self._programs, _MAX_PROGRAMS)
        return mark

    def number(self, node: Node | None) -> int:
        place = None if node is None or node.source is None else (node.source, isinstance(node, HostCall))
        with self._lock:
            number = self._places.setdefault(place, len(self._places))
        return number if number < _MAX_PLACES else 0

    def stop(self) -> Iterator[tuple[Any, bool, float]]:
        """Each op that was seen running, whether that was in a host call, and for how many seconds."""
        self._count.value = -1
        self._thread.join()
        totals = zip(self._places, self._nanoseconds.tolist())
        return ((place[0], place[1], spent / 1e9) for place, spent in totals if place and spent)


class Marker:
    """Writes one function's stores to its program's mark."""

    def __init__(self, sampler: Sampler, function: Any) -> None:
        self._sampler, code, caller = sampler, function.code, function.caller
        self._code = code
        self._mark: Value = caller.marker._mark if caller else sampler.new_mark(function.fusion.root)
        self._pointer = function.pointer(self._mark)
        if caller:
            # Of the threads that share a loop only one marks, or they would fight over the word.
            first = code.load("i64", code.offset(function.run, "i64", abi.THREAD))
            is_first = code.binary("icmp eq", code.call("i64", "pthread_self"), first)
            self._pointer = code.select(is_first, self._pointer, code.stack(8))

    def at(self, node: Node | None) -> None:
        self._code.do(f"store volatile {word(self._sampler.number(node))}, {self._pointer}")
